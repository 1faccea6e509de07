import collections

import numpy as np
import pytest

import hyperdp as hd
from tests.passes.plain import ALGEBRAS, LABELS, irregular, regular, small

CHARTS = [(irregular, seed) for seed in range(6)] + [(regular, seed) for seed in (0, 1, 6)]


def same(found, expected):
    found = np.asarray(found)
    if found.dtype.kind in "Oib":
        assert found.tolist() == expected
    else:
        np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-9, atol=1e-12)


@pytest.fixture(params=CHARTS, ids=lambda case: f"{case[0].__name__}{case[1]}")
def chart(request):
    return small(*request.param)


def test_nodes_and_edges_are_those_that_were_stated(chart):
    plain, _ = chart
    graph = plain.builder.finish()
    assert graph.node_labeling.tolist() == plain.nodes
    listed = [
        (
            edge.head.label,
            tuple(x.label for x in edge.tail),
            tuple(x for x in np.ravel(edge.label) if x != -1),
        )
        for edge in graph.edges
    ]
    assert listed == plain.edges
    assert [edge.id for node in graph.nodes for edge in node.edges] == list(range(len(plain.edges)))
    assert graph.labeling.tolist() == [edge.label for edge in graph.edges]


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=lambda algebra: algebra.ring.name)
def test_every_pass_agrees_with_enumeration(chart, algebra):
    plain, rng = chart
    graph, ring, root = plain.builder.finish(), algebra.ring, plain.nodes[-1]
    scores = algebra.draw(rng, LABELS)
    values = [tuple(x) if isinstance(x, list) else x for x in scores.tolist()]
    edge_weights = [algebra.product(values[k] for k in labels) for _, _, labels in plain.edges]

    def weigh(edges):
        return algebra.product(edge_weights[k] for k in edges)

    def listed(weights):
        return [list(x) if isinstance(x, tuple) else x for x in weights]

    paths = plain.derivations(root)
    inside = [algebra.sum(map(weigh, plain.derivations(node))) for node in plain.nodes]
    outside = [algebra.sum(map(weigh, plain.contexts(root, node))) for node in plain.nodes]
    by_edge = [
        algebra.sum(weigh(p) for p in paths for used in p if used == k) for k in range(len(plain.edges))
    ]
    by_label = [
        algebra.sum(
            value
            for value, (_, _, labels) in zip(by_edge, plain.edges, strict=True)
            for x in labels
            if x == k
        )
        for k in range(LABELS)
    ]

    lazy = hd.transform(graph, scores, weight_type=ring)
    same(lazy, listed(edge_weights))
    for weights in (lazy, np.asarray(lazy)):
        same(found_inside := hd.inside(graph, weights, weight_type=ring), listed(inside))
        same(found_outside := hd.outside(graph, weights, weight_type=ring), listed(outside))
        products = listed(map(algebra.times, inside, outside))
        same(hd.marginals(graph, weights, weight_type=ring), products)
        same(hd.marginals(graph, weights, found_inside, found_outside, weight_type=ring), products)
        same(
            found_edges := hd.edge_marginals(graph, weights, found_inside, weight_type=ring), listed(by_edge)
        )
        if ring.selective and inside[-1] == algebra.zero:
            with pytest.raises(hd.NoPathError):
                hd.best_path(graph, weights, weight_type=ring)
        elif ring.selective:
            path = hd.best_path(graph, weights, weight_type=ring)
            (derivation,) = (p for p in paths if set(p) == {edge.id for edge in path.edges})
            same([path.score, weigh(derivation), hd.score(path, weights, weight_type=ring)], [inside[-1]] * 3)
    gathered = hd.inverse_transform(graph, found_edges, weight_type=ring)
    if isinstance(gathered, dict):
        gathered = np.concatenate([x.reshape(-1, *ring.value_shape) for x in gathered.values()])
    same(gathered, listed(by_label))


def test_the_posterior_pass_gives_the_expected_use_of_each_label(chart):
    plain, rng = chart
    graph, scores = plain.builder.finish(), rng.normal(size=LABELS)
    uses = [[x for k in path for x in plain.edges[k][2]] for path in plain.derivations(plain.nodes[-1])]
    weights = np.exp([scores[labels].sum() for labels in uses])
    expected = np.zeros(LABELS)
    for labels, weight in zip(uses, weights, strict=True):
        for label, count in collections.Counter(labels).items():
            expected[label] += count * weight / weights.sum()
    grids = {name: np.asarray(grid) for name, grid in vars(graph.labels).items() if not name.startswith("_")}
    found = hd.Distribution(graph, **{name: scores[ids] for name, ids in grids.items()}).marginals(
        on_empty="skip"
    )
    for name, ids in grids.items():
        np.testing.assert_allclose(getattr(found, name), expected[ids], atol=1e-12)
