"""Plain floats, whole lanes and tables in place, each against the plain kernel."""

import tracemalloc

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from hyperdp.passes.compile.plan import without_shortcuts
from hyperdp.passes.queries import inference
from hyperdp.passes.runtime import attempts
from hyperdp.semirings.narrow import FLOAT_SUMS, WHOLE_SCORES
from tests.passes.compile.test_shortcuts import scores
from tests.recurrence.inputs import arguments_for, reals_of

BITS = np.log(2)


@pytest.fixture
def runs(monkeypatch):
    """Lets short work try the quicker ways, and lists the routine and the status of each run."""
    found, run_batch = [], inference.run_batch

    def recorded(routine, *rest):
        found.append((routine, run_batch(routine, *rest)))
        return found[-1][1]

    monkeypatch.setattr(attempts, "LEAST_NANOSECONDS", 0)
    monkeypatch.setattr(attempts, "_NANOSECONDS_A_SCORE", 0)
    monkeypatch.setattr(inference, "run_batch", recorded)
    return found


def sums_stand_in_floats(model, runs):
    """Checks the sums, and returns whether the marginals needed no second run."""
    found = model.marginals(on_empty="skip")
    (routine, status), log_z = runs[0], model.log_partition()
    assert routine.ring in FLOAT_SUMS.values()
    with without_shortcuts():
        plain = model.marginals(on_empty="skip")
    np.testing.assert_allclose(
        [found.log_partition, log_z], [plain.log_partition] * 2, rtol=1e-13, atol=1e-13
    )
    for name, expected in plain.by_name().items():
        np.testing.assert_allclose(getattr(found, name), expected, rtol=1e-10, atol=1e-13)
    return not status


def best_stands_in_whole_lanes(model, runs):
    found = model.best(on_empty="skip")
    routine, status = runs[0]
    with without_shortcuts():
        plain = model.best(on_empty="skip")
    assert found.score == plain.score
    np.testing.assert_array_equal(found.choices, plain.choices)
    return routine.ring is WHOLE_SCORES and not status


def with_scores(name, kind, n):
    arguments, rng = arguments_for(name, n), np.random.default_rng(0)
    return arguments | {k: scores(kind, rng, *np.shape(arguments[k])) for k in reals_of(arguments)}


@pytest.mark.parametrize("kind", ["usual", "thousands", "forbidden", "masked", "tied"])
@pytest.mark.parametrize("name", ["affine_alignment", "nussinov", "lattice"])
def test_sums_in_plain_floats(runs, name, kind):
    stands = sums_stand_in_floats(getattr(gallery, name)(**with_scores(name, kind, 41)), runs)
    assert stands == (kind != "thousands")


@pytest.mark.parametrize(("spread", "stands"), [(1, True), (30, False)])
def test_computed_scores_in_plain_floats(runs, spread, stands):
    x, y = spread * np.random.default_rng(0).normal(size=(2, 60))
    assert sums_stand_in_floats(gallery.banded_dtw(x, y, 20), runs) == stands


@hd.recurrence(left="T", right="T")
def roads(left, right):
    """Two roads of two tracks each. A path never leaves its track."""
    T = len(left)
    L, R = hd.grid(T + 1, 2), hd.grid(T + 1, 2)
    for k in range(2):
        L[0, k], R[0, k] = 0, 0
    for t in range(T):
        for k in range(2):
            L[t + 1, k], R[t + 1, k] = L[t, k] + left[t], R[t, k] + right[t]
    return hd.max(L[T, 0], L[T, 1], R[T, 0], R[T, 1])


def two_roads(score):
    return roads(score[..., 0], score[..., 1])


@pytest.mark.parametrize(
    ("bits", "stands"),
    [
        pytest.param([-99] * 7 + [99] * 7, True, id="down to the floor and back"),
        pytest.param([-99] * 8 + [99] * 8, False, id="below the floor and back"),
        pytest.param([-99] * 12 + [99] * 12, False, id="below every float and back"),
        pytest.param([-99] * 9 + [99], True, id="below the floor for good"),
        pytest.param([99] * 9 + [-99] * 9, True, id="up to the ceiling and back"),
        pytest.param([99] * 10 + [-99] * 10, False, id="above the ceiling and back"),
        pytest.param([600, 600, *[-99] * 12], False, id="above every float and back"),
        pytest.param([-101, 101], False, id="a score below its floor"),
        pytest.param([1100, *[-99] * 11], False, id="a score above every float"),
    ],
)
def test_sums_at_the_edges_of_the_range_of_floats(runs, bits, stands):
    score = np.column_stack([np.zeros(len(bits)), BITS * np.array(bits)])
    assert sums_stand_in_floats(two_roads(score), runs) == stands


def test_one_sequence_out_of_range_costs_the_batch_no_digit(runs):
    score = np.random.default_rng(0).normal(size=(40, 30, 2))
    score[33] -= 50
    assert not sums_stand_in_floats(two_roads(score), runs)


@pytest.mark.parametrize("kind", ["usual", "thousands", "forbidden", "masked", "tied"])
@pytest.mark.parametrize("name", ["knapsack", "nussinov"])
def test_whole_scores(runs, name, kind):
    arguments = {k: np.round(x) for k, x in with_scores(name, kind, 70).items()}
    assert best_stands_in_whole_lanes(getattr(gallery, name)(**arguments), runs)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bits", [15, 16, 17, 18, 19, 23, 24, 25, 31, 32])
def test_whole_scores_at_the_edge_of_each_range(runs, sign, bits):
    score = np.full((32, 2), sign * (2.0**bits - 1))
    score[17, 1] += 1
    assert best_stands_in_whole_lanes(model := two_roads(score), runs) == (bits <= 17)
    assert model.best().score == 32 * sign * (2**bits - 1) + 1


def test_a_late_fraction_is_not_taken_for_whole(runs):
    score = np.ones((32, 2))
    score[-1, -1] += 2.0**-30
    assert not best_stands_in_whole_lanes(two_roads(score), runs)


@hd.recurrence(score="T")
def doubling(score):
    A = hd.grid(len(score) + 1)
    A[0] = 0
    for t in range(len(score)):
        A[t + 1] = A[t] + A[t] + score[t]
    return A[len(score)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("T", [21, 22, 25, 30])
def test_whole_scores_that_double_at_each_step(runs, sign, T):
    assert best_stands_in_whole_lanes(model := doubling(np.full(T, sign)), runs) == (T == 21)
    assert model.best().score == sign * (2**T - 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["usual", "thousands", "forbidden", "masked"])
def test_tables_in_place(runs, kind, dtype):
    blank, emit = scores(kind, np.random.default_rng(0), 2, 3, 50, 37).astype(dtype)
    model = gallery.transducer(blank, emit[0], lengths={"T": [50, 3, 41], "U": [37, 37, 20]})
    found = model.best(on_empty="skip")
    assert [(len(routine.plan.in_place), status) for routine, status in runs] == [(2, 0)]
    with without_shortcuts():
        plain = model.best(on_empty="skip")
    np.testing.assert_array_equal(found.score, plain.score)
    np.testing.assert_array_equal(found.entries("emit"), plain.entries("emit"))


def test_a_score_too_large_to_read_in_place_is_copied():
    assert gallery.transducer([[1e305]], [[0.5]]).best().score == 1e305


@hd.recurrence(gain="T T")
def segments(gain):
    F = hd.grid(len(gain) + 1)
    F[0] = 0
    for t in range(len(gain)):
        F[t + 1] = hd.max(F[s] + gain[t, s] for s in range(t + 1))
    return F[len(gain)]


@pytest.mark.parametrize("query", ["best", "log_partition", "item_marginals"])
def test_a_large_table_is_not_copied(runs, query):
    gain = np.random.default_rng(0).normal(-9, size=(2100, 2100))
    getattr(segments(gain), query)()
    tracemalloc.start()
    getattr(segments(gain), query)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < gain.nbytes / 20
    assert max(routine.plane for routine, _ in runs) < gain.size / 20


def test_marginals_from_a_table_in_place():
    model = segments(np.random.default_rng(0).normal(-9, size=(2100, 2100)))
    found = model.item_marginals().F
    with without_shortcuts():
        np.testing.assert_allclose(found, model.item_marginals().F, rtol=1e-10, atol=1e-13)
