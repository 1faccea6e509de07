"""`filtered` is the last frame's posterior in each prefix."""

import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import assert_close
from tests.models.oracles import enumerate_chain, enumerate_semi_markov


@pytest.mark.parametrize("kind", ["chain", None, "left", "by frame", "capped"])
def test_filtered_agrees_with_enumeration_of_each_prefix(kind):
    rng, by_frame = np.random.default_rng(0), (5,) * (kind == "by frame")
    tables = {"emission": rng.normal(size=(5, 2)) + 1e6, "transition": rng.normal(size=(*by_frame, 2, 2))}
    tables["initial"], nowhere = rng.normal(size=2), np.full(2, -np.inf)
    if kind == "chain":
        model = hd.chain(**tables, final=nowhere)
    else:
        tables["duration"] = rng.normal(size=(*by_frame, 2, 2))
        tables |= {} if kind == "capped" else {"tail": np.array([-0.3, -1])}
        model = hd.semi_markov(**tables, final=nowhere, censor="left" if kind == "left" else None)
    for t, row in enumerate(model.filtered()):
        first = {name: x[: t + 1] if len(x) == 5 else x for name, x in tables.items()}
        censor = "both" if kind == "left" else "right"
        truth = enumerate_chain(**first) if kind == "chain" else enumerate_semi_markov(censor, **first)
        assert_close(row, truth.marginals["emission"][t])
    assert t == 4


def test_filtered_names_the_first_frame_that_nothing_reaches():
    emission = np.zeros((2, 4, 2))
    emission[1, 2] = -np.inf
    assert_close(hd.chain(emission, np.zeros((2, 2)), lengths=[4, 2]).filtered()[1, :, 0], [0.5, 0.5, 0, 0])
    with pytest.raises(hd.NoPathError, match=r"sequence 1 .* position 2"):
        hd.chain(emission, np.zeros((2, 2))).filtered()


def test_filtered_under_a_constraint_that_holds_in_every_prefix():
    rng = np.random.default_rng(0)
    emission, transition = rng.normal(size=(6, 3)), rng.normal(size=(3, 3))
    model = hd.constrain(hd.chain(emission, transition), hd.Automaton.at_most(2))
    prefixes = [
        hd.constrain(hd.chain(emission[:t], transition), hd.Automaton.at_most(2)) for t in range(1, 7)
    ]
    assert_close(model.filtered(), [x.marginals().emission[-1] for x in prefixes])
