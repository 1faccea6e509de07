import itertools
import runpy

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from tests.models.contract import assert_close
from tests.models.oracles import enumerate_semi_markov
from tests.models.sequence_contract import SequenceContract

ALTERNATE = [[-inf, 0], [0, -inf]]


def rows_of(segmentation):
    stops = itertools.accumulate(length for _, length in segmentation)
    rows = [(stop - length, stop, state) for stop, (state, length) in zip(stops, segmentation, strict=True)]
    return np.array(rows)


def pairs_of(best):
    return tuple((state, stop - start) for start, stop, state in best.segments.tolist())


class TestSemiMarkov(SequenceContract):
    censor, has_tail, D = None, False, 3

    def build(self, space="log", **tables):
        return hd.semi_markov(**tables, censor=self.censor, space=space)

    def enumerate(self, **tables):
        return enumerate_semi_markov(**tables, censor=self.censor)

    def tables(self, rng, T=5, N=3, D=None):
        shapes = {"emission": (T, N), "transition": (N, N), "duration": (N, D or self.D)}
        tables = {
            name: rng.normal(size=shape) for name, shape in {**shapes, "initial": N, "final": N}.items()
        }
        if self.has_tail:
            tables["tail"] = rng.uniform(-1.5, -0.1, N)
        return tables

    def structure(self, best):
        assert_array_equal(best.states, np.repeat(best.segments[:, 2], np.diff(best.segments[:, :2])[:, 0]))
        return pairs_of(best)

    def argument(self, structure):
        return rows_of(structure)

    @pytest.mark.parametrize(("T", "D"), [(1, 1), (6, 1), (7, 2), (4, 4), (3, 4), (5, 11)])
    def test_any_cap_agrees_with_enumeration(self, T, D):
        self.check(self.tables(np.random.default_rng(D), T=T, N=2, D=D))

    def test_log_prob_reads_states_as_maximal_runs(self):
        tables = self.tables(np.random.default_rng(0), T=5, N=2)
        model, truth = self.build(**tables), self.enumerate(**tables)
        for states in itertools.product(range(2), repeat=5):
            runs = tuple((state, len(list(run))) for state, run in itertools.groupby(states))
            assert_close(model.log_prob(np.array(states)), truth.log_prob(runs))


class TestTail(TestSemiMarkov):
    has_tail, D = True, 2
    maskable = (*TestSemiMarkov.maskable, "tail")


class Censored:
    # A censored stay weighs a rounded sum, so integer tables give no exact ties.
    test_the_first_alternative_wins_a_tie = None


class TestRightCensored(Censored, TestSemiMarkov):
    censor = "right"


class TestLeftCensored(Censored, TestSemiMarkov):
    censor = "left"


class TestBothCensored(Censored, TestSemiMarkov):
    censor = "both"


class TestRightCensoredWithTail(Censored, TestTail):
    censor = "right"


class TestLeftCensoredWithTail(Censored, TestTail):
    censor = "left"


class TestBothCensoredWithTail(Censored, TestTail):
    censor = "both"


@pytest.mark.parametrize("sharpness", [0.01, 1.0, 6.0])
@pytest.mark.parametrize(("T", "N", "D"), [(400, 5, 120), (150, 39, 30), (1000, 8, 20), (60, 3, 200)])
def test_long_sequences_agree_with_the_textbook_loops(textbook, T, N, D, sharpness):
    rng = np.random.default_rng(T)
    truth = np.repeat(rng.integers(0, N, T), rng.integers(1, 25, T))[:T]
    emission = sharpness * (rng.normal(size=(T, N)) + 2 * np.eye(N)[truth] - 2)
    tables = emission, rng.normal(size=(N, N)) - 2, rng.normal(size=(N, D)) - 2, rng.normal(size=N)
    model = hd.semi_markov(*tables)
    best, marginals = model.best(), model.marginals()

    score, states = textbook["viterbi"](*tables)
    assert best.score == pytest.approx(score, rel=1e-12)
    assert_array_equal(best.states, states)
    log_z, *expected = textbook["marginals"](*tables)
    assert model.log_partition() == pytest.approx(log_z, rel=1e-12)
    for name, table in zip(("emission", "transition", "duration"), expected, strict=True):
        assert_allclose(getattr(marginals, name), table, atol=1e-9, err_msg=name)


@pytest.fixture(scope="module")
def textbook(data):
    """The hand-written baseline that lies beside the data folder."""
    path = data.parent / "textbook.py"
    if not path.exists():
        pytest.skip("there is no textbook.py beside HYPERDP_DATA")
    return runpy.run_path(str(path))


@pytest.mark.parametrize("D", [1, 7, 16])
def test_a_tail_is_the_duration_table_written_out(D):
    rng, T, N = np.random.default_rng(D), 150, 4
    emission = rng.normal(size=(T, N)) + 2 * np.eye(N)[np.repeat([0, 2, 1, 3], [60, 5, 45, 40])]
    emission[rng.random((T, N)) < 0.01] = -inf
    transition, duration = rng.normal(size=(N, N)) - 4, rng.normal(size=(N, D))
    # Without censoring a tail may also rise.
    tail, extra = np.array([-0.05, 0.0, 0.05, -0.5]), np.arange(1, T - D + 1)
    short = hd.semi_markov(emission, transition, duration, tail=tail)
    full = hd.semi_markov(
        emission, transition, np.hstack([duration, duration[:, -1:] + tail[:, None] * extra])
    )
    assert_close(short.log_partition(), full.log_partition())
    assert_close(short.best().score, full.best().score)
    assert_array_equal(short.best().states, full.best().states)
    assert_close(short.marginals().emission, full.marginals().emission)
    assert_close(short.marginals().tail, full.marginals().duration[:, D:] @ extra)


@pytest.mark.parametrize("censor", ["right", "both"])
def test_geometric_durations_make_a_chain(censor):
    rng, stay = np.random.default_rng(0), np.array([0.9, 0.5, 0.97])
    emission, initial = rng.normal(size=(300, 3)), np.log([0.2, 0.3, 0.5])
    leave = np.array([[0, 0.4, 0.6], [0.5, 0, 0.5], [0.9, 0.1, 0]])
    duration = (1 - stay[:, None]) * stay[:, None] ** np.arange(5)
    plain = hd.chain(emission, np.log(np.diag(stay) + (1 - stay[:, None]) * leave), initial)
    model = hd.semi_markov(
        np.exp(emission), leave, duration, np.exp(initial), tail=stay, censor=censor, space="probability"
    )
    assert_close(model.log_partition(), plain.log_partition())
    assert_array_equal(model.best().states, plain.best().states)
    assert_close(model.marginals().emission, plain.marginals().emission)


@pytest.mark.parametrize("censor", ["right", "both"])
@pytest.mark.parametrize("T", [1, 2, 4, 5, 50])
def test_normalised_censored_tables_give_a_likelihood(T, censor):
    rng = np.random.default_rng(T)
    transition, initial = np.log(rng.dirichlet(np.ones(3), 3)), np.log(rng.dirichlet(np.ones(3)))
    duration = np.log(rng.dirichlet(np.ones(4), 3))
    model = hd.semi_markov(np.zeros((T, 3)), transition, duration, initial, censor=censor)
    assert model.log_partition() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("censor", ["left", "right", "both"])
def test_censoring_refuses_a_tail_that_does_not_fall(censor):
    with pytest.raises(ValueError, match=r"tail.*1"):
        hd.semi_markov(np.zeros((3, 2)), ALTERNATE, np.zeros((2, 2)), tail=[-1, 0], censor=censor).best()


def test_an_unknown_censor_is_refused():
    with pytest.raises(ValueError, match="censor"):
        hd.semi_markov(np.zeros((3, 2)), ALTERNATE, np.zeros((2, 2)), censor="end").best()


@pytest.mark.parametrize(
    "segments", [[[0, 2, 0]], [[0, 1, 0], [2, 4, 1]], [[0, 3, 0], [2, 4, 1]], [[0, 2, 0], [2, 4, 2]]]
)
def test_log_prob_refuses_segments_that_do_not_tile_the_sequence(segments):
    model = hd.semi_markov(np.zeros((4, 2)), ALTERNATE, np.zeros((2, 3)))
    with pytest.raises(ValueError, match="segments"):
        model.log_prob(np.array(segments))


CAPPED = {"duration": [[-1, -0.5], [-0.5, -1]], "initial": [0, -1]}


def test_a_run_longer_than_the_cap_is_broken_by_another_state():
    model = hd.semi_markov([[0, -3]] * 5, ALTERNATE, **CAPPED)
    assert model.log_partition() == pytest.approx(-4.41109, abs=1e-6)
    assert (model.best().score, pairs_of(model.best())) == (-4.5, ((0, 2), (1, 1), (0, 2)))


def test_a_run_longer_than_the_cap_may_leave_no_path():
    model = hd.semi_markov([[0, -inf]] * 5, ALTERNATE, **CAPPED)
    assert model.log_partition() == -inf
    with pytest.raises(hd.NoPathError, match=r"(position|frame) 2\b"):
        model.best()


def test_a_self_transition_joins_two_segments_of_one_state():
    model = hd.semi_markov([[0, -inf]] * 5, [[-2, 0], [0, -inf]], **CAPPED)
    assert model.log_partition() == pytest.approx(-4.861622, abs=1e-6)
    assert (model.best().score, pairs_of(model.best())) == (-6, ((0, 2), (0, 2), (0, 1)))


@pytest.mark.parametrize(
    ("censor", "log_z", "score"), [(None, -3.415043, -4.006558), ("right", -0.921594, -1.233969)]
)
def test_a_censored_last_segment_weighs_its_survival(censor, log_z, score):
    duration = np.log([[0.02, 0.02, 0.06, 0.9], [0.7, 0.2, 0.05, 0.05]])
    model = hd.semi_markov(
        [[0, -1], [0, -1], [-0.5, 0]], ALTERNATE, duration, np.log([0.5, 0.5]), censor=censor
    )
    assert model.log_partition() == pytest.approx(log_z, abs=1e-6)
    assert model.best().score == pytest.approx(score, abs=1e-6)
    assert pairs_of(model.best()) == ((0, 3),)
