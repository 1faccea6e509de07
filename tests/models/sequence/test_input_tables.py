"""Transitions and durations that differ by frame or by sequence, and sparse transitions."""

import itertools

import numpy as np
import pytest
from numpy import inf
from scipy import sparse

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import enumerate_chain, enumerate_semi_markov
from tests.models.sequence.test_semi_markov import pairs_of, rows_of


class TestChainByFrame(DistributionContract):
    test_a_table_spoiled_between_queries_is_checked_again = None  # it spoils frame 0, which no move enters

    def build(self, **tables):
        return hd.chain(**tables, space="log")

    def enumerate(self, **tables):
        return enumerate_chain(**tables)

    def tables(self, rng):
        shapes = {"emission": (5, 3), "transition": (5, 3, 3), "initial": 3, "final": 3}
        return {name: rng.normal(size=shape) for name, shape in shapes.items()}

    def structure(self, best):
        return tuple(best.states.tolist())

    def argument(self, structure):
        return np.array(structure)


class TestDurationsByFrame(TestChainByFrame):
    censor, D, has_tail = None, 3, False
    structure, argument = staticmethod(pairs_of), staticmethod(rows_of)

    def build(self, **tables):
        return hd.semi_markov(**tables, censor=self.censor, space="log")

    def enumerate(self, **tables):
        return enumerate_semi_markov(**tables, censor=self.censor)

    def tables(self, rng):
        tail = {"tail": rng.uniform(-1.5, -0.1, 3)} if self.has_tail else {}
        return {**super().tables(rng), "duration": rng.normal(size=(5, 3, self.D)), **tail}


class TestDurationsByFrameWithTail(TestDurationsByFrame):
    D, has_tail = 2, True


class TestCensoredDurationsByFrame(TestDurationsByFrameWithTail):
    censor = "right"
    test_the_first_alternative_wins_a_tie = None  # a censored stay weighs a rounded sum


LENGTHS = [4, 0, 1, 3]
MODELS = [("chain", None), *(("semi_markov", x) for x in (None, "right", "both"))]


def truth_of(kind, censor, **tables):
    return enumerate_chain(**tables) if kind == "chain" else enumerate_semi_markov(censor, **tables)


def model_of(kind, censor, **tables):
    return hd.chain(**tables) if kind == "chain" else hd.semi_markov(**tables, censor=censor)


@pytest.mark.parametrize(("kind", "censor"), MODELS)
@pytest.mark.parametrize("leading", [(4, 4), (4, 1), (1, 4), (1, 1), (8,), (1,)])
def test_a_batch_broadcasts_its_leading_axes(kind, censor, leading):
    rng, is_packed = np.random.default_rng(0), len(leading) == 1
    tables = {"emission": rng.normal(size=(8, 2) if is_packed else (4, 4, 2))}
    tables["transition"] = rng.normal(size=(*leading, 2, 2))
    shared = {}
    if kind != "chain":
        own = (*leading[:-1], 1) if censor == "both" else leading
        tables["duration"], shared["tail"] = rng.normal(size=(*own, 2, 2)), np.array([-0.5, -1.0])
    for table in tables.values():
        if table.shape[:2] == (4, 4):
            table[np.arange(4) >= np.c_[LENGTHS]] = np.nan

    def part(table, b):
        start, row = (sum(LENGTHS[:b]), table) if is_packed else (0, table[b % len(table)])
        return row if len(row) == 1 else row[start : start + LENGTHS[b]]

    truths = [
        truth_of(kind, censor, **{k: part(x, b) for k, x in tables.items()}, **shared) for b in range(4)
    ]
    model = model_of(kind, censor, **tables, **shared, lengths=LENGTHS)
    assert_close(model.log_partition(), [truth.log_partition for truth in truths])
    assert_close(model.best().score, [truth.best_score for truth in truths])
    assert_close(model.log_prob(model.best()), [truth.log_prob(truth.best) for truth in truths])
    assert_close([single.log_partition() for single in model], model.log_partition())
    for name, table in tables.items():
        expected, features = np.zeros(table.shape), rng.normal(size=table.shape)
        for b, truth in enumerate(truths):
            part(expected, b)[...] += truth.marginals[name]
        assert_close(getattr(model.marginals(), name), expected, name)
        assert_close(model.expectation(**{name: features}).sum(), (expected * features).sum(), name)
    if shared:
        assert_close(model.marginals("tail").tail, sum(truth.marginals["tail"] for truth in truths))
    assert_close(
        model_of(kind, censor, **model.tables, lengths=LENGTHS).log_partition(), model.log_partition()
    )


@pytest.mark.parametrize(("kind", "censor"), MODELS)
@pytest.mark.parametrize("density", [0.0, 0.3, 0.6, 1.0])
def test_a_sparse_transition_forbids_what_it_lacks(kind, censor, density):
    rng = np.random.default_rng(1)
    stored = rng.random((3, 3)) < density
    dense = np.where(stored, rng.integers(-1, 1, (3, 3)), -inf)
    matrix = sparse.coo_array((dense[stored], np.nonzero(stored)), shape=(3, 3))
    tables = {"emission": rng.integers(-1, 1, (4, 3))}
    if kind != "chain":
        tables |= {"duration": rng.normal(size=(3, 2)), "tail": np.full(3, -0.5)}
    truth = truth_of(kind, censor, transition=dense, **tables)
    model = model_of(kind, censor, transition=matrix, **tables)
    assert_close(model.log_partition(), truth.log_partition)
    assert model.count() == len(truth.scores)
    if truth.best is None:
        with pytest.raises(hd.NoPathError, match="position"):
            model.best()
        return
    assert (tuple(model.best().states) if kind == "chain" else pairs_of(model.best())) == truth.best
    assert_close(model.marginals().transition.toarray(), truth.marginals["transition"])
    assert_close(model.marginals().emission, truth.marginals["emission"])
    features = rng.normal(size=(3, 3))
    assert_close(model.expectation(transition=features), (features * truth.marginals["transition"]).sum())
    for structure in itertools.islice(truth.factors, 0, None, 7):
        argument = np.array(structure) if kind == "chain" else rows_of(structure)
        assert_close(model.log_prob(argument), truth.log_prob(structure))
    whole, rows = (
        model_of(kind, censor, transition=dense, **tables),
        [(0, 4, 1), (1, 3, 0), (2, 3, 1), (3, 4, 2)],
    )
    assert_close(model.segment_starts(), whole.segment_starts())
    assert_close(model.segment_prob(rows), whole.segment_prob(rows))
    assert model.draw().svg().count('class="node"') == whole.draw().svg().count('class="node"') > 0


def test_seventy_thousand_sparse_states():
    N = 70_000
    emission = np.zeros((2, N))
    emission[1, -1] = 2
    model = hd.chain(emission, sparse.csr_array((np.zeros(N), (np.arange(N), np.arange(N)))))
    assert model.best().states.tolist() == [N - 1, N - 1]
    assert (model.count(), model.best().score) == (N, 2)
    assert model.log_partition() == pytest.approx(11.156342, abs=1e-6)


def test_a_sparse_table_that_has_lost_its_certain_moves_is_refused():
    P = np.array([[0.0, 1.0], [0.5, 0.5]])
    with np.errstate(divide="ignore"), pytest.raises(hd.InputError, match="stores -inf"):
        hd.chain(np.zeros((2, 2)), sparse.csr_array(np.log(P)))
    assert_close(
        hd.chain(np.ones((3, 2)), sparse.csr_array(P), space="probability").log_partition(), np.log(2)
    )


@pytest.mark.parametrize("form", [sparse.csr_array, lambda P: np.stack([0 * P, P, P]), lambda P: P[None]])
def test_probabilities_in_any_form_need_a_space(form):
    with pytest.raises(hd.InputError, match="ambiguous"):
        hd.chain(np.zeros((3, 2)), form(np.array([[0.0, 1.0], [0.5, 0.5]])))


def test_bad_forms_are_named():
    emission, by_frame = np.zeros((3, 2)), np.zeros((3, 2, 2))
    with pytest.raises(hd.InputError, match=r"transition has shape \(2, 2, 2\).*\(3,\)"):
        hd.chain(emission, by_frame[1:])
    with pytest.raises(hd.InputError, match=r"transition\[1, 0\] is nan"):
        hd.chain(emission, sparse.csr_array([[1, 0], [np.nan, 0]]))
    with pytest.raises(hd.InputError, match="same at every frame"):
        hd.semi_markov(emission, by_frame, by_frame, censor="left")
    by_frame[2] = -inf
    with pytest.raises(hd.NoPathError, match="position 2"):
        hd.chain(emission, by_frame).best()


def test_a_constraint_keeps_tables_by_frame():
    tables = TestCensoredDurationsByFrame().tables(np.random.default_rng(0))
    truth = enumerate_semi_markov("right", **tables)
    expected = np.logaddexp.reduce([float(x) for segments, x in truth.scores.items() if len(segments) <= 2])
    model = hd.constrain(hd.semi_markov(**tables, censor="right"), hd.Automaton.at_most(2))
    assert_close(model.log_partition(), expected)
    assert model.marginals().duration.shape == (5, 3, 2)
