import math

import numpy as np
import pytest

import hyperdp as hd
from tests.models.tree_contract import ParserContract
from tests.models.tree_oracles import enumerate_cky


class TestCKY(ParserContract):
    main, maskable = "span", ("span",)

    def build(self, **tables):
        return hd.cky(**tables)

    def enumerate(self, span):
        return enumerate_cky(span)

    def tables(self, rng, n=4):
        return {"span": rng.normal(size=(n, n, 2))}

    def word(self, position):
        return position, position

    @pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300, -np.inf])
    def test_the_lower_triangle_may_hold_anything(self, junk):
        tables = self.masked(0)
        truth = self.enumerate(**tables)
        tables["span"][np.tril_indices(4, -1)] = junk
        self.assert_agrees(self.build(**tables), truth)


def test_zero_scores_count_labelled_binary_trees():
    count = math.comb(58, 29) // 30 * 2**59
    assert hd.cky(np.zeros((30, 30, 2))).log_partition() == pytest.approx(math.log(count), rel=1e-13)


def test_a_tree_prints_with_names_and_converts_to_nltk():
    span = np.zeros((3, 3, 2))
    span[0, 1, 1] = 1
    best = hd.cky(span).best()
    assert best.bracketed() == "(0 (1 (0 0) (0 1)) (0 2))"
    assert best.to_nltk(["(", "b", "c"], "XY")[0, 0].leaves() == ["("]
    for names, cause in [(["ab"], "words has 2"), (["abc", "X"], "labels has 1")]:
        with pytest.raises(ValueError, match=cause):
            best.bracketed(*names)


LEAVES = [[0, 0, 0], [1, 1, 0], [2, 2, 0], [3, 3, 0]]


def test_log_prob_takes_spans_in_any_order():
    model = hd.cky(np.zeros((4, 4, 2)))
    assert model.log_prob([*LEAVES, [2, 3, 1], [0, 3, 0], [0, 1, 1]]) == pytest.approx(-math.log(5 * 2**7))


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([[0, 3, 0], [0, 1, 0]], "has 6 rows for 4 words"),
        ([[0, 3, 0], [0, 1, 0], [1, 2, 0]], "not form a binary tree"),
        ([[0, 3, 0], [0, 1, 0], [0, 1, 1]], "not form a binary tree"),
        ([[0, 2, 0], [0, 1, 0], [3, 3, 1]], "not form a binary tree"),
        ([[0, 4, 0], [0, 1, 0], [2, 3, 0]], r"spans\[4\] is \[0, 4, 0\]"),
        ([[0, 3, 2], [0, 1, 0], [2, 3, 0]], "label from 0 to 1"),
        ([[0, 3, 0.5], [0, 1, 0], [2, 3, 0]], r"spans\[4\]"),
    ],
)
def test_log_prob_refuses_spans_that_are_no_tree(spans, cause):
    with pytest.raises(ValueError, match=cause):
        hd.cky(np.zeros((4, 4, 2))).log_prob(LEAVES + spans)


@pytest.mark.parametrize(
    ("shape", "lengths"), [((3, 3), None), ((3, 4, 2), None), ((3, 3, 2), [3]), ((3, 3, 0), None)]
)
def test_a_table_of_the_wrong_shape_is_refused(shape, lengths):
    with pytest.raises(ValueError, match="span has shape"):
        hd.cky(np.zeros(shape), lengths=lengths)
