"""A user's model, built from public names alone, keeps every promise of a ready one."""

import re
from pathlib import Path

import numpy as np
import pytest

import hyperdp as hd
from examples import change_point as example
from examples.change_point import change_point
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import Enumeration, entry


class TestChangePoint(DistributionContract):
    def build(self, **tables):
        return change_point(**tables)

    def enumerate(self, **tables):
        frames = range(len(tables["emission"]))
        uses = {change: [entry(tables, "emission", t, int(t >= change)) for t in frames] for change in frames}
        return Enumeration(tables, dict(reversed(uses.items())))

    def tables(self, rng):
        return {"emission": rng.normal(size=(6, 2))}

    def structure(self, best):
        return best.frame

    def argument(self, structure):
        return structure


def test_it_is_short_and_uses_no_private_name():
    text = Path(example.__file__).read_text(encoding="utf-8")
    assert len([line for line in text.splitlines() if line.strip()]) <= 30
    assert not re.search(r"\b_\w|hyperdp\.", text)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_batch_agrees_with_its_sequences(is_packed):
    emission, lengths = np.random.default_rng(0).normal(size=(3, 5, 2)), [5, 2, 4]
    own = [x[:n] for x, n in zip(emission, lengths, strict=True)]
    batch = change_point(np.concatenate(own) if is_packed else emission, lengths)
    alone = [change_point(x) for x in own]
    assert batch.best().frame.tolist() == [x.best().frame for x in alone]
    assert_close(batch.log_prob(batch.best()), [x.log_prob(x.best()) for x in alone])
    assert batch[2].best() == alone[2].best()


def test_it_has_gradients():
    torch = pytest.importorskip("torch")
    emission = torch.randn(2, 4, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def queries(x):
        model = change_point(x, [4, 3])
        assert isinstance(model, hd.Distribution)
        return (
            model.log_partition(),
            model.log_prob(model.best()),
            model.entropy(),
            model.marginals().emission,
        )

    assert torch.autograd.gradcheck(queries, emission.requires_grad_())
