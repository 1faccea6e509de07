import itertools

import numpy as np
import pytest

import hyperdp as hd
from tests.operations.derivations import labels_used
from tests.passes.plain import LABELS, irregular, regular, small


def twice():
    """The root uses item 1 twice, and each use takes label 0 or label 1."""
    c = hd.ChartBuilder(np.arange(3), np.arange(2))
    c.init(0)
    c.set_t(1, [0, 0], labels=[0, 1])
    c.set_t(2, 1, 1)
    return c.finish()


@pytest.mark.parametrize(("make", "seed"), [(irregular, 0), (irregular, 1), (irregular, 2), (regular, 0)])
def test_the_path_is_the_best_that_meets_the_constraints(make, seed):
    chart, rng = small(make, seed)
    graph = chart.builder.finish()
    uses = np.array(
        [np.bincount(labels_used(chart, x), minlength=LABELS) for x in chart.derivations(chart.nodes[-1])]
    )
    for _ in range(10):
        scores = np.where(rng.random(LABELS) < 0.02, -1e30, rng.normal(size=LABELS))
        a, b = rng.integers(-1, 3, (2, LABELS))
        exactly, at_most = rng.choice(uses @ a), rng.choice(uses @ b)
        counts = [hd.Count(a, exactly=exactly), hd.Count(b, at_most=at_most)]
        weights = hd.transform(graph, scores, hd.LogViterbi)
        allowed = (uses @ a == exactly) & (uses @ b <= at_most) & (uses @ scores > -1e15)
        if not allowed.any():
            with pytest.raises(hd.NoPathError):
                hd.constrained_path(graph, weights, counts)
            continue
        path = hd.constrained_path(graph, weights, counts)
        assert path.score == pytest.approx((uses @ scores)[allowed].max())
        assert hd.score(path, weights) == pytest.approx(path.score)
        assert hd.score(path, hd.transform(graph, a, hd.LogViterbi)) == exactly


def test_two_uses_of_a_node_count_twice_and_may_differ():
    graph = twice()
    weights = hd.transform(graph, [0.5, 0.25], hd.Viterbi)
    for count, labels in enumerate([{0, -1}, {0, 1, -1}, {1, -1}]):
        path = hd.constrained_path(graph, weights, hd.Count([0, 1], exactly=count))
        assert path.score == pytest.approx(0.25 / 2**count)
        assert set(path.labeling.tolist()) == labels


def test_only_whole_paths_meet_a_constraint():
    with pytest.raises(hd.NoPathError, match="none meets the constraints"):
        hd.constrained_path(twice(), np.zeros(3), hd.Count([0, 2], exactly=1), hd.LogViterbi)


def test_tiny_costs_and_coefficients_are_told_apart():
    graph = twice()
    for costs in ([1e-9, 2e-9, 0], [2e-9, 1e-9, 0]):
        assert hd.constrained_path(graph, costs, [], hd.Tropical).score == pytest.approx(2e-9, abs=0)
    count = hd.Count([0, 1e-9], at_least=0.5e-9)
    assert hd.constrained_path(graph, [1, 2, 0], count, hd.Tropical).score == 3


def test_a_dict_of_coefficients_broadcasts_and_may_leave_tables_out():
    chart, rng = small(regular, 0)
    graph = chart.builder.finish()
    weights = hd.transform(graph, rng.normal(size=LABELS), hd.LogViterbi)
    flat = np.zeros(LABELS)
    flat[np.asarray(graph.labels.a[:, 1])] = 1
    assert hd.score(hd.best_path(graph, weights), hd.transform(graph, flat, hd.LogViterbi)) != 1
    by_name, by_id = (
        hd.constrained_path(graph, weights, hd.Count(x, exactly=1)) for x in ({"a": [0, 1, 0]}, flat)
    )
    assert by_name.score == by_id.score


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hd.Count([1, 1]), "either exactly"),
        (lambda: hd.Count([1, 1], at_least=2, at_most=1), "more than at_most"),
        (lambda: hd.Count([1, 1], exactly=np.nan), "must be a number"),
        (lambda: hd.Count([1, np.inf], exactly=1), r"\[1\] is inf"),
        (lambda: hd.Count([1, 2**60 + 1], exactly=1), r"\[1\] is 1.15.*use a larger unit"),
        (lambda: hd.Count([1, 1], at_least=np.inf), "is infinite"),
        (lambda: hd.Count([1, 1, 1], exactly=1), "has shape"),
        (lambda: hd.Count({"score": 1}, exactly=1), "has the table 'score'"),
        (lambda: hd.Count({"scores": [1, 1, 1]}, exactly=1), "must broadcast"),
        (lambda: [[1, 1]], "must be an hd.Count"),
    ],
)
def test_bad_constraints_are_named(make, message):
    with pytest.raises(hd.InputError, match=message):
        hd.constrained_path(twice(), np.zeros(3), make(), hd.LogViterbi)


def test_a_search_that_outlasts_its_time_limit_raises_timeout_error():
    """A subset sum, which presolve cannot settle, and a limit that has passed before the search starts."""
    graph, rng = choices(40), np.random.default_rng(0)
    weights, sizes = hd.transform(graph, rng.normal(size=80), hd.LogViterbi), rng.integers(100, size=(40, 2))
    count = hd.Count(sizes, exactly=sizes[:, 0].sum())
    with pytest.raises(TimeoutError, match="no path was proved the best in 1e-12 s"):
        hd.constrained_path(graph, weights, count, time_limit=1e-12)
    limited, free = (hd.constrained_path(graph, weights, count, time_limit=x) for x in (1e9, None))
    assert limited.score == free.score


@pytest.mark.parametrize("seconds", [0, -1, np.nan, "1"])
def test_a_bad_time_limit_is_named(seconds):
    with pytest.raises(hd.InputError, match="positive number of seconds"):
        hd.constrained_path(twice(), np.zeros(3), [], hd.LogViterbi, time_limit=seconds)


CHOICES = np.array(list(itertools.product([0, 1], repeat=8)))


def choices(steps=8):
    ids, at = hd.Labels(take=(steps, 2)), hd.Items(before=steps + 1)
    c = hd.ChartBuilder(at, ids)
    c.init(at.before[0])
    with c.repeat(steps) as t:
        c.set_t(at.before[t + 1], at.before[t], labels=ids.take[t])
    return c.finish()


def sums(table):
    """For each way to make the eight choices. Integers add up exactly."""
    return table[np.arange(8), CHOICES].sum(axis=1)


def best_score(scores, counts):
    graph = choices(len(scores))
    return hd.constrained_path(graph, hd.transform(graph, {"take": scores}, hd.LogViterbi), counts).score


@pytest.mark.parametrize("largest", [10**8, 10**9, 10**14])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_that_large_coefficients_miss_by_one_is_kept(largest, sign):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scores, sizes = rng.normal(size=(8, 2)), rng.integers(largest, size=(8, 2))
        bound = sums(sizes)[sums(scores).argmax()] - 1
        count = hd.Count(sizes, at_most=bound) if sign > 0 else hd.Count(-sizes, at_least=-bound)
        assert best_score(scores, count) == pytest.approx(sums(scores)[sums(sizes) <= bound].max())


@pytest.mark.parametrize("seed", range(5))
def test_large_coefficients_that_differ_in_their_last_digit_are_told_apart(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(8, 2))
    sizes = 10**12 * rng.integers(-1, 2, (8, 2)) + 2 * rng.integers(3, size=(8, 2))
    total = rng.choice(sums(sizes))
    expected = sums(scores)[sums(sizes) == total].max()
    assert best_score(scores, hd.Count(sizes, exactly=total)) == pytest.approx(expected)
    with pytest.raises(hd.NoPathError):
        best_score(scores, hd.Count(sizes, exactly=total + 1))


def test_fractions_meet_a_bound_up_to_rounding_and_no_further():
    scores, tenths = np.array([[0, 1]] * 8), {"take": [0, 0.1]}
    assert best_score(scores, hd.Count(tenths, exactly=0.3)) == 3
    assert best_score(scores, hd.Count(tenths, at_most=0.3 - 1e-9)) == 2
    assert best_score(scores, hd.Count({"take": [0, 1]}, at_most=0.3 / 0.1)) == 3


@pytest.mark.parametrize("seed", range(5))
def test_a_large_penalty_does_not_drown_small_scores(seed):
    rng = np.random.default_rng(seed)
    scores = 1e-8 * rng.normal(size=(8, 2))
    scores[0, 0] = -1e12
    expected = sums(scores)[CHOICES.sum(axis=1) == 3].max()
    found = best_score(scores, hd.Count({"take": [0, 1]}, exactly=3))
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


def test_unsigned_bounds_do_not_wrap():
    assert best_score(np.array([[1, 0]] * 8), hd.Count({"take": [0, 1]}, at_least=np.uint8(3))) == 5


def test_a_graph_that_is_one_leaf_has_a_count_of_zero():
    c = hd.ChartBuilder(np.arange(1), np.arange(1))
    c.init(0)
    graph = c.finish()
    assert hd.constrained_path(graph, [], hd.Count([1], exactly=0), hd.LogViterbi).score == 0
    with pytest.raises(hd.NoPathError):
        hd.constrained_path(graph, [], hd.Count([1], exactly=1), hd.LogViterbi)
