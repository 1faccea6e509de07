import numpy as np
import pytest

import hyperdp as hd
from hyperdp.graph import listing
from tests.operations.derivations import labels_used, of_chart, of_graph
from tests.passes.plain import LABELS, irregular, regular, small

CHARTS = [(irregular, 0), (irregular, 1), (irregular, 2), (regular, 0)]


def cases(make, seed):
    chart, rng = small(make, seed)
    return chart, chart.builder.finish(), chart.derivations(chart.nodes[-1]), rng


def assert_keeps(smaller, chart, graph, derivations):
    edges = sorted({k for found in derivations for k in found})
    assert of_graph(smaller) == of_chart(chart, derivations)
    assert [edge.label for edge in smaller.edges] == [graph.edges[k].label for k in edges]
    items = {chart.nodes[-1]} | {tail for k in edges for tail in chart.edges[k][1]}
    assert [(x.label, x.name) for x in smaller.nodes] == [
        (x.label, x.name) for x in graph.nodes if x.label in items
    ]


def diamond():
    c = hd.ChartBuilder(np.arange(4), np.arange(4))
    c.init(0)
    c.set_t(1, 0, labels=0)
    c.set_t(2, 0, labels=1)
    c.set_t(3, [1, 2], labels=[2, 3])
    return c.finish()


@pytest.mark.parametrize(("make", "seed"), CHARTS)
def test_filter_keeps_exactly_the_allowed_derivations(make, seed):
    chart, graph, derivations, rng = cases(make, seed)
    for _ in range(8):
        mask = rng.random(len(graph.edges)) < 0.8
        if allowed := [found for found in derivations if mask[found].all()]:
            assert_keeps(hd.filter(graph, mask), chart, graph, allowed)
        else:
            with pytest.raises(hd.NoPathError, match="mask"):
                hd.filter(graph, mask)


@pytest.mark.parametrize(("make", "seed"), CHARTS)
def test_a_beam_keeps_the_edges_whose_best_path_is_within_it(make, seed):
    chart, graph, derivations, rng = cases(make, seed)
    scores = rng.normal(size=LABELS)
    totals = np.array([scores[labels_used(chart, found)].sum() for found in derivations])
    for beam in (0, 1.0, 3.0, np.inf):
        near = {
            k
            for found, x in zip(derivations, totals, strict=True)
            if x >= totals.max() - beam - 1e-9
            for k in found
        }
        smaller = hd.prune(graph, hd.transform(graph, scores), hd.LogViterbi, beam=beam)
        assert_keeps(smaller, chart, graph, [found for found in derivations if near.issuperset(found)])
    assert hd.best_path(smaller, hd.transform(smaller, scores), hd.LogViterbi).score == pytest.approx(
        totals.max()
    )


@pytest.mark.parametrize(("make", "seed"), [(irregular, 0), (regular, 0)])
def test_a_posterior_threshold_keeps_the_edges_that_are_used_that_often(make, seed):
    chart, graph, derivations, rng = cases(make, seed)
    scores, uses = rng.normal(size=LABELS), np.zeros(len(graph.edges))
    masses = np.exp([scores[labels_used(chart, found)].sum() for found in derivations])
    for found, mass in zip(derivations, masses, strict=True):
        np.add.at(uses, found, mass / masses.sum())
    for threshold in (0, 0.02, 0.1):
        smaller = hd.prune(graph, hd.transform(graph, scores), hd.Log, posterior=threshold)
        assert_keeps(smaller, chart, graph, [x for x in derivations if (uses[x] >= threshold).all()])


def test_running_products_of_several_clauses_stay_apart():
    ids, at = hd.Labels(a=3, b=3), hd.Items(x=3, root=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.x)
    j, k = hd.Axis(1, 3), hd.Axis(3)
    c.set(at.root, [[at.x[j]], [at.x[0]], [at.x[k]]], [hd.running(ids.a[j]), ids.a[2], hd.running(ids.b[k])])
    smaller = hd.filter(c.finish(), [0, 1, 1, 1, 0, 1])
    assert smaller.labeling.tolist() == [(0, 1, 2), 2, (3,), (3, 4, 5)]
    weights = hd.transform(smaller, [2, 3, 5, 7, 11, 13], hd.Real)
    assert hd.inside(smaller, weights)[-1] == 30 + 5 + 7 + 1001


def test_scores_costs_probabilities_and_weights_by_edge_prune_alike():
    graph, scores = diamond(), np.array([-1.0, -2.0, 0.0, -0.5])
    for values, ring in [(scores, hd.Log), (-scores, hd.Tropical), (np.exp(scores), hd.Viterbi)]:
        for weights in (values, hd.transform(graph, values)):
            assert hd.prune(graph, weights, ring, beam=1.4).labeling.tolist() == [0, 2]
            assert len(hd.prune(graph, weights, ring, beam=1.6).edges) == 4


def test_an_endless_beam_still_drops_forbidden_edges():
    graph = diamond()
    for weights in ([0, 0, -1e30, 0], hd.transform(graph, [0, 0, -1e30, 0])):
        assert hd.prune(graph, weights, hd.Log, beam=np.inf).node_labeling.tolist() == [0, 2, 3]


def test_a_beam_of_zero_keeps_the_best_path_whatever_the_rounding():
    c = hd.ChartBuilder(np.arange(4), np.arange(3))
    c.init(0)
    for k in range(3):
        c.set_t(k + 1, k, labels=k)
    graph = c.finish()
    assert len(hd.prune(graph, [1e14, -1e14, 0.1], hd.LogViterbi, beam=0).edges) == 3


def test_pruning_a_large_chart_lists_only_the_edges_of_surviving_nodes(monkeypatch):
    ids, at = hd.Labels(move=(200, 100, 100)), hd.Items(state=(201, 100))
    c = hd.ChartBuilder(at, ids)
    c.init(at.state[0])
    with c.repeat(200) as t:
        c.set_t(at.state[t + 1], at.state[t][None, :], labels=ids.move[t])
    graph, scores = c.finish(), np.random.default_rng(0).normal(size=(200, 100, 100))
    listed = []
    monkeypatch.setattr(listing, "require_memory", lambda count, *_: listed.append(count))
    smaller = hd.prune(graph, hd.transform(graph, scores), hd.LogViterbi, beam=0.1)
    before, after = (hd.best_path(g, hd.transform(g, scores), hd.LogViterbi) for g in (graph, smaller))
    assert after.labeling.tolist() == before.labeling.tolist()
    assert max(listed) <= len(graph.edges) // 40


def test_nothing_left_is_an_error():
    with pytest.raises(hd.NoPathError, match="lower it"):
        hd.prune(diamond(), np.zeros(4), hd.Log, posterior=0.6)
    with pytest.raises(hd.NoPathError, match="nothing reaches"):
        hd.prune(diamond(), np.full(4, -np.inf), hd.Log, beam=1)
    with pytest.raises(hd.NoPathError, match="mask"):
        hd.filter(diamond(), np.zeros(4, bool))


def test_a_root_that_is_a_leaf_survives():
    c = hd.ChartBuilder(np.arange(2))
    c.init(0)
    c.set_t(1, 0)
    assert hd.filter(c.finish(root=0), [True]).node_labeling.tolist() == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: hd.filter(g, [True]), "one entry per edge"),
        (lambda g: hd.filter(g, [0, 1, 2, 3]), r"mask\[2\] is 2"),
        (lambda g: hd.filter(g, hd.transform(hd.filter(g, [1, 0, 1, 0]), np.ones(4))), "another graph"),
        (lambda g: hd.filter(None, []), "must be a Hypergraph"),
        (lambda g: hd.prune(g, np.zeros(4), hd.Log), "exactly one"),
        (lambda g: hd.prune(g, np.zeros(4), beam=1), "no default"),
        (lambda g: hd.prune(g, np.zeros(4), hd.Log, beam=np.nan), "beam is nan"),
        (lambda g: hd.prune(g, np.zeros(4), hd.Log, posterior=-3), "posterior is -3"),
        (lambda g: hd.prune(g, np.ones(4), hd.Counting, beam=1), "cannot be read as scores"),
        (lambda g: hd.prune(g, -np.ones(4), hd.Real, beam=1), "not negative"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(hd.InputError, match=message):
        call(diamond())


def test_a_mask_for_other_sizes_is_refused_though_it_has_as_many_edges():
    shape = hd.Size("rows"), hd.Size("columns")
    at, ids = hd.Items(row=shape[:1], root=()), hd.Labels(cell=shape)
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.row, labels=ids.cell)
    c.set_t(at.root, at.row[0], labels=ids.cell[0, 0])
    chart = c.finish()
    mask = hd.transform(chart.bind(rows=2, columns=3), np.ones((2, 3), bool), hd.Boolean)
    with pytest.raises(hd.InputError, match="another graph"):
        hd.filter(chart.bind(rows=3, columns=2), mask)
