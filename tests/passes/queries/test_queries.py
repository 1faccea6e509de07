"""k-best, samples and statistics on random graphs, against enumeration."""

import collections

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax

import hyperdp as hd
from hyperdp.display.core.posteriors import Posteriors
from tests.passes.plain import ALGEBRAS, LABELS, Widest, irregular, regular, small

CHARTS = [(irregular, seed) for seed in range(4)] + [(regular, 1)]


@pytest.fixture(params=CHARTS, ids=lambda case: f"{case[0].__name__}{case[1]}")
def chart(request):
    plain, rng = small(*request.param)
    paths = plain.derivations(plain.nodes[-1])
    return (
        plain.builder.finish(),
        paths,
        [[x for k in path for x in plain.edges[k][2]] for path in paths],
        rng,
    )


def multiset(edges):
    return tuple(sorted(edges))


@pytest.mark.parametrize(
    "algebra", [x for x in ALGEBRAS if x.ring.selective and x.ring is not Widest], ids=lambda x: x.ring.name
)
def test_kbest_lists_every_derivation_once_and_in_order(chart, algebra):
    (graph, paths, labels, rng), ring = chart, algebra.ring
    scores = algebra.draw(rng, LABELS)
    weights = [algebra.product(scores[used].tolist()) for used in labels]
    possible = [
        (multiset(path), weight)
        for path, weight in zip(paths, weights, strict=True)
        if weight != algebra.zero
    ]
    expected = sorted((weight for _, weight in possible), reverse=algebra.plus is not min)
    lazy = hd.transform(graph, scores, weight_type=ring)
    for given in (lazy, np.asarray(lazy)):
        found = hd.kbest(graph, given, 10**9, weight_type=ring)
        np.testing.assert_allclose(
            [path.score for path in found], np.array(expected, float), rtol=1e-9, atol=1e-12
        )
        assert collections.Counter(multiset(path.uses) for path in found) == collections.Counter(
            x for x, _ in possible
        )
        assert len({tuple(path.uses) for path in found}) == len(found)
        for k in (0, 1, 3, 7):
            assert [x.uses.tolist() for x in hd.kbest(graph, given, k, ring)] == [
                x.uses.tolist() for x in found[:k]
            ]
        for path in found[:5]:
            assert hd.score(path, given, ring) == pytest.approx(path.score)
        if found:
            assert list(found[0].edges) == list(hd.best_path(graph, given, ring).edges)


def test_tied_paths_keep_their_order_whatever_k_is():
    model = hd.chain(np.zeros((7, 3)), np.zeros((3, 3)))
    everything = [tuple(x.states) for x in model.kbest(5000)]
    assert len(set(everything)) == len(everything) == 3**7
    for k in (1, 2, 10, 100):
        assert [tuple(x.states) for x in model.kbest(k)] == everything[:k]


def test_samples_follow_the_distribution(chart):
    graph, paths, labels, rng = chart
    scores, n = rng.normal(size=LABELS), 1500
    expected = collections.Counter()
    for path, chance in zip(paths, np.exp(log_softmax([scores[used].sum() for used in labels])), strict=True):
        expected[multiset(path)] += chance
    weights = hd.transform(graph, np.exp(scores), weight_type=hd.Real)
    drawn = hd.sample(graph, weights, n, seed=1)
    by_choices = {}
    seen = collections.Counter(by_choices.setdefault(x.choices.tobytes(), x) for x in drawn)
    counts = collections.Counter()
    for path, count in seen.items():
        counts[multiset(path.uses)] += count
    assert set(counts) <= set(expected)
    assert (
        min(
            stats.binomtest(counts[path], n, min(chance, 1)).pvalue
            for path, chance in expected.most_common(20)
        )
        > 1e-4
    )
    assert hd.score(drawn[0], weights) == pytest.approx(drawn[0].score)
    assert hd.sample(graph, weights, 3, seed=1)[2].uses.tolist() == drawn[2].uses.tolist()


def test_statistics_agree_with_enumeration(chart):
    graph, paths, labels, rng = chart
    p, q, features = rng.normal(size=(3, LABELS))
    log_p, log_q = (log_softmax([x[used].sum() for used in labels]) for x in (p, q))
    chances, weights, other = np.exp(log_p), hd.transform(graph, p, hd.Log), hd.transform(graph, q, hd.Log)
    assert hd.entropy(graph, weights) == pytest.approx(-chances @ log_p)
    assert hd.cross_entropy(graph, weights, other) == pytest.approx(-chances @ log_q)
    assert hd.kl(graph, weights, np.asarray(other)) == pytest.approx(chances @ (log_p - log_q))
    expected = chances @ [features[used].sum() for used in labels]
    assert hd.expectation(graph, weights, hd.transform(graph, features)) == pytest.approx(expected)
    assert hd.expectation(graph, weights, np.ones(len(graph.edges))) == pytest.approx(
        chances @ list(map(len, paths))
    )
    assert hd.count(graph) == hd.count(graph, weights) == len(paths)
    uses = np.array([np.bincount(used, minlength=LABELS) for used in labels])
    assert hd.min_risk(graph, weights).score == pytest.approx((uses @ (chances @ uses)).max())


def test_kl_is_infinite_even_if_the_forbidden_path_is_too_unlikely_for_a_float():
    p, q = (hd.chain([[0, x], [0, 0]], np.zeros((2, 2))) for x in (-5000, -np.inf))
    assert p.kl(q) == np.inf
    assert q.kl(p) == pytest.approx(0, abs=1e-12)


def test_a_huge_feature_of_an_unlikely_segment_is_not_cut_off():
    duration, features = np.zeros((2, 37)), np.zeros((2, 37))
    duration[:, 1:], features[0, 36] = -1000, 1e30
    duration[0, 36] = -60
    model = hd.semi_markov(np.zeros((37, 2)), np.full((2, 2), -np.log(2)), duration)
    assert model.expectation(duration=features) == pytest.approx(1e30 * np.exp(-60) / 2)


def test_a_derivation_that_doubles_at_each_step_is_refused():
    c = hd.ChartBuilder(np.arange(71), np.arange(1))
    c.init(0)
    for item in range(70):
        c.set_t(item + 1, item, item)
    graph = c.finish()
    with pytest.raises(hd.InputError, match="counting each use"):
        hd.kbest(graph, hd.transform(graph, [0.0]), 2, hd.LogViterbi)


@pytest.mark.parametrize("bad", [-1, 1.5, None])
def test_a_bad_count_is_refused(bad):
    model = hd.chain(np.zeros((3, 2)), np.zeros((2, 2)))
    for query in (model.kbest, model.sample):
        with pytest.raises(hd.InputError, match="a whole number, at least 0"):
            query(bad)
    with pytest.raises(hd.InputError, match="GB"):
        model.sample(10**12)


def test_item_marginals_are_inside_times_outside():
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=shape) for shape in [(9, 3), (3, 3), (3, 2)]]
    batch = hd.semi_markov(*tables, tail=-np.ones(3), censor="right", lengths=[4, 5])
    found, single = batch.item_marginals(), batch[1]
    graph = single.graph
    expected = np.exp(hd.marginals(graph, single.weights) - single.log_partition())
    for name, mine in ("begin", found.begin[4:]), ("long", found.long[4:]), ("last", found.last[1]):
        np.testing.assert_allclose(
            mine, expected[graph.node_ids(np.asarray(getattr(graph.items, name)))], atol=1e-12
        )


def choices(steps):
    """A chart that takes one of two edges at each step."""
    ids, at = hd.Labels(edge=(steps, 2)), hd.Items(after=(steps + 1,))
    c = hd.ChartBuilder(at, ids)
    c.init(at.after[0])
    with c.repeat(steps) as t:
        c.set_t(at.after[t + 1], at.after[t], labels=ids.edge[t, hd.Axis(2)])
    return c.finish()


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_probabilities_beyond_the_range_of_a_float_keep_their_paths_and_posteriors(scale):
    graph, weights = choices(400), np.tile([scale, 3 * scale], 400)
    assert [(x.edge_ids % 2).sum() for x in hd.kbest(graph, weights, 2, hd.Viterbi)] == [400, 399]
    (drawn,) = hd.sample(graph, weights, 1, 0, hd.Real)
    assert stats.binomtest(int((drawn.edge_ids % 2).sum()), 400, 0.75).pvalue > 1e-4
    assert hd.entropy(graph, weights, hd.Real) == pytest.approx(400 * stats.entropy([1, 3]))
    for given in weights, hd.transform(graph, weights.reshape(-1, 2)):
        for ring, share in (hd.Real, 1 / 4), (hd.Viterbi, 1 / 3):
            assert Posteriors(graph, given, ring).of_edge(graph.edges[0]) == pytest.approx(share)


@pytest.mark.parametrize(("second", "scores"), [(1, [1e300, 1e-300]), (1e300, [np.inf, 1])])
def test_kbest_scores_a_path_far_below_the_best(second, scores):
    found = hd.kbest(choices(2), [1e300, 1e-300, second, 0], 2, hd.Viterbi)
    np.testing.assert_allclose([x.score for x in found], scores)


def test_sums_that_overflow_are_refused():
    graph, weights = choices(3), np.tile([0.9e308, 1e308], 3)
    for query, given, ring in [
        (hd.best_path, weights, hd.LogViterbi),
        (hd.best_path, weights, hd.Tropical),
        (hd.best_path, -weights, hd.Tropical),
        (hd.inside, weights, hd.Log),
        (hd.entropy, weights, hd.Log),
    ]:
        with pytest.raises(hd.InputError, match=r"too (large|extreme).*float64"):
            query(graph, given, ring)


@pytest.mark.parametrize("mask", [np.finfo(np.longdouble).min, -(10**400)], ids=["long double", "integer"])
def test_a_mask_beyond_the_range_of_float64_forbids(mask):
    graph, weights = choices(1), np.array([mask, 1])
    for given in weights, hd.transform(graph, weights[None]):
        assert hd.edge_marginals(graph, given, weight_type=hd.Log).tolist() == [-np.inf, pytest.approx(1)]
        assert hd.count(graph, given, hd.Log) == 1
        assert hd.score(hd.best_path(graph, given, hd.LogViterbi), given, hd.LogViterbi) == 1


@pytest.mark.skipif(np.finfo(np.longdouble).maxexp <= 1024, reason="a long double is a float64 here")
def test_a_probability_that_float64_would_round_to_zero_is_refused():
    with pytest.raises(hd.InputError, match=r"weights\[0\].*too small for float64"):
        hd.best_path(choices(1), np.full(2, np.finfo(np.longdouble).tiny), hd.Viterbi)


@pytest.mark.parametrize(
    ("ring", "steps", "total"),
    [
        (hd.Real, [1e-200, 1e-200, 1e300], 1e-100),
        (hd.Viterbi, [1e200, 1e200, 1e-300], 1e100),
        (hd.Log, [-6e14, -6e14, 9e14], -3e14),
    ],
)
def test_a_chart_that_left_the_range_of_floats_is_not_trusted(ring, steps, total):
    c = hd.ChartBuilder(np.arange(4), np.arange(3))
    c.init(0)
    for k in range(3):
        c.set_t(k + 1, k, labels=k)
    graph = c.finish()
    charts = hd.inside(graph, steps, ring), hd.outside(graph, steps, None, ring)
    np.testing.assert_allclose(hd.marginals(graph, steps, *charts, ring), [total] * 4, rtol=1e-12)
