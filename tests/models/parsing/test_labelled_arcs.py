import itertools

import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import Enumeration, entry
from tests.models.tree_oracles import enumerate_eisner


class TestLabelled:
    single_root = True

    def problem(self, seed, n=3):
        rng = np.random.default_rng(seed)
        tables = {
            "arc": np.where(rng.random((n + 1, n + 1, 2)) < 0.2, -np.inf, rng.normal(size=(n + 1, n + 1, 2)))
        }
        trees = enumerate_eisner(np.zeros((n + 1, n + 1)), self.single_root).scores
        factors = {
            tuple(zip(heads, labels, strict=True)): [
                entry(tables, "arc", heads[word], word + 1, labels[word]) for word in range(n)
            ]
            for heads in trees
            for labels in itertools.product(range(2), repeat=n)
        }
        return tables["arc"], Enumeration(tables, factors)

    def structure(self, best):
        return tuple(zip(best.heads.tolist(), best.labels.tolist(), strict=True))

    @pytest.mark.parametrize("seed", range(4))
    def test_queries_agree_with_enumeration(self, seed):
        arc, truth = self.problem(seed)
        model = hd.eisner(arc, labelled=True, single_root=self.single_root)
        DistributionContract.assert_agrees(self, model, truth)
        assert model.count() == len(truth.scores)
        assert [self.structure(x) for x in model.kbest(5)] == sorted(truth.scores, key=truth.scores.get)[
            :-6:-1
        ]
        assert_close(model.log_prob(list(truth.factors)), [truth.log_prob(x) for x in truth.factors])

    def test_a_padded_batch_with_large_offsets_agrees_with_enumeration(self):
        (long, first), (short, second) = self.problem(0), self.problem(1, n=2)
        arc = np.stack([long, np.pad(short, [(0, 1), (0, 1), (0, 0)], constant_values=np.nan)]) + 1000
        model = hd.eisner(arc, labelled=True, single_root=self.single_root, lengths=[3, 2])
        assert_close(model.log_prob(model.best()), [x.log_prob(x.best) for x in (first, second)])
        assert model.best().labels[1, 2] == -1


class TestLabelledWithManyRoots(TestLabelled):
    single_root = False


def test_bad_input_is_refused_by_name():
    with pytest.raises(hd.InputError, match=r"words \+ 1, labels\)"):
        hd.eisner(np.zeros((3, 3)), labelled=True)
    model = hd.eisner(np.zeros((3, 3, 2)), labelled=True)
    with pytest.raises(hd.InputError, match=r"\(head, label\)"):
        model.log_prob([0, 1])
    with pytest.raises(hd.InputError, match=r"labels\[1\] is 2"):
        model.log_prob([[0, 1], [1, 2]])
