import gzip

import conllu
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from tests.models.contract import assert_close
from tests.models.tree_contract import ParserContract, TiesInAnyOrder
from tests.models.tree_oracles import enumerate_eisner, is_projective

X = -np.inf


class TestSingleRoot(TiesInAnyOrder, ParserContract):
    main, maskable, single_root = "arc", ("arc",), True

    def build(self, **tables):
        return hd.eisner(**tables, single_root=self.single_root)

    def enumerate(self, arc):
        return enumerate_eisner(arc, self.single_root)

    def tables(self, rng, n=4):
        return {"arc": rng.normal(size=(n + 1, n + 1))}

    def structure(self, best):
        return tuple(best.heads[best.heads >= 0].tolist())

    def each(self, best):
        return [tuple(heads[heads >= 0].tolist()) for heads in best.heads]

    def word(self, position):
        return slice(None), position + 1

    def test_log_prob_is_minus_infinity_for_exactly_the_heads_that_are_no_tree(self):
        tables = self.masked(0)
        truth = self.enumerate(**tables)
        batch = self.build(arc=np.broadcast_to(tables["arc"], (len(truth.factors), 5, 5)))
        assert_close(batch.log_prob(list(truth.factors)), [truth.log_prob(heads) for heads in truth.factors])

    @pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300])
    def test_column_zero_and_the_diagonal_may_hold_anything(self, junk):
        tables = self.masked(0)
        truth = self.enumerate(**tables)
        tables["arc"][:, 0] = tables["arc"][range(5), range(5)] = junk
        self.assert_agrees(self.build(**tables), truth)

    @pytest.mark.parametrize("mask", [-1e15, -1e30, np.finfo(float).min])
    def test_a_large_negative_score_forbids(self, mask):
        self.assert_agrees(self.build(**self.masked(1, mask)), self.enumerate(**self.masked(1)))
        tables = self.masked(0)
        tables["arc"][0] = mask
        assert self.build(**tables).log_partition() == -np.inf

    @pytest.mark.parametrize("bad", [np.nan, np.inf])
    def test_nan_and_plus_infinity_are_refused_by_name_and_index(self, bad):
        tables = self.masked(0)
        tables["arc"][3, 1] = bad
        with pytest.raises(ValueError, match=r"arc\[3, 1\]"):
            self.build(**tables).best()

    def test_a_table_spoiled_between_queries_is_checked_again(self):
        tables = self.masked(0)
        model = self.build(**tables)
        model.log_partition()
        tables["arc"][0, 2] = np.nan
        with pytest.raises(ValueError, match=r"arc\[0, 2\]"):
            model.log_partition()


class TestManyRoots(TestSingleRoot):
    single_root = False


def test_huge_float32_scores_keep_their_differences():
    model = hd.eisner(np.array([[X, 3000000.25, 3e6], [X, X, 3e6], [X, 3e6, X]], np.float32))
    best = model.best()
    assert (best.heads.tolist(), best.score, model.count()) == ([0, 1], 6000000.25, 2)
    assert_allclose(
        [model.log_partition(), model.log_prob(best)], [6000000.825939, -0.575939], rtol=0, atol=1e-6
    )
    assert_allclose(
        model.marginals().arc, [[0, 0.562177, 0.437823], [0, 0, 0.562177], [0, 0.437823, 0]], atol=1e-6
    )


@pytest.mark.parametrize(
    ("single_root", "expected"),
    [(False, [([0, 1], 3), ([0, 0], 1.5), ([2, 0], 0.75)]), (True, [([0, 1], 3), ([2, 0], 0.75)])],
)
def test_kbest_stops_when_the_trees_run_out(single_root, expected):
    model = hd.eisner([[X, 1, 0.5], [X, X, 2], [X, 0.25, X]], single_root=single_root)
    assert [(tree.heads.tolist(), tree.score) for tree in model.kbest(6)] == expected


@pytest.mark.parametrize(
    ("single_root", "count", "log_partition", "heads", "score"),
    [(True, 7, 5.707328, [0, 1, 2], 4.5), (False, 12, 7.48111, [0, 1, 0], 6.5)],
)
def test_one_root_and_many_roots_differ(single_root, count, log_partition, heads, score):
    arc = [[X, 3, 0, 2.5], [X, X, 1, 0.25], [X, 0, X, 0.5], [X, 0, 0.75, X]]
    model = hd.eisner(arc, single_root=single_root)
    assert (model.count(), model.best().heads.tolist(), model.best().score) == (count, heads, score)
    assert model.log_partition() == pytest.approx(log_partition, abs=1e-6)


@pytest.mark.parametrize("heads", [[0], [0, 3], [0, -1], [0, 1.5], [0, np.nan]])
def test_log_prob_refuses_heads_that_do_not_fit(heads):
    with pytest.raises(ValueError, match="heads"):
        hd.eisner(np.zeros((3, 3))).log_prob(heads)


@pytest.mark.parametrize(
    ("shape", "lengths"), [((3,), None), ((2, 3), None), ((0, 0), None), ((3, 3), [2]), ((1, 3, 3), [3])]
)
def test_shapes_and_lengths_that_do_not_fit_are_refused(shape, lengths):
    with pytest.raises(ValueError, match="arc has"):
        hd.eisner(np.zeros(shape), lengths=lengths)


def test_oracle_scores_recover_exactly_the_projective_trees_of_a_treebank(data):
    with gzip.open(data / "ud_english_ewt" / "en_ewt-ud-dev.conllu.gz", "rt", encoding="utf-8") as file:
        trees = [
            [x["head"] for x in tokens if isinstance(x["id"], int)] for tokens in conllu.parse_incr(file)
        ]
    lengths = [len(heads) for heads in trees]
    gold = np.full((len(trees), max(lengths)), -1)
    arc = np.zeros((len(trees), max(lengths) + 1, max(lengths) + 1), np.float32)
    for k, heads in enumerate(trees):
        gold[k, : len(heads)], arc[k, heads, range(1, len(heads) + 1)] = heads, 1
    projective = np.array([is_projective(heads) for heads in trees])
    assert 1900 < projective.sum() < len(trees)
    model = hd.eisner(arc, lengths=lengths)
    assert_array_equal((model.best().heads == gold).all(axis=1), projective)
    assert_array_equal(model.log_prob(gold) > -np.inf, projective)
