from collections import Counter

import numpy as np
import pytest

import hyperdp as hd
from tests.operations.derivations import labels_used, of_graph
from tests.passes.plain import LABELS, Plain, small


def wide(items):
    def make(rng):
        chart, ids = (
            Plain(items, np.arange(LABELS)),
            np.ravel(items.x if isinstance(items, hd.Items) else items),
        )
        chart.init(ids[:2])
        for item in ids[2:-1]:
            chart.set(item, [rng.choice(chart.nodes, rng.integers(6)).tolist() for _ in range(2)], [item, -1])
        tails = np.array([chart.nodes[-2:], chart.nodes[:2], chart.nodes[1:3]])
        chart.set_t(ids[-1], *tails, running=[np.array([50, 51])])
        return chart

    return make


@pytest.mark.parametrize("items", [np.arange(6).reshape(2, 3), np.arange(6) * 7, hd.Items(x=6, partial=1)])
def test_binarize_keeps_each_derivation_and_each_name(items):
    chart, _ = small(wide(items), 0)
    graph = chart.builder.finish()
    binary = hd.binarize(graph)
    assert max(len(edge.tail) for edge in binary.edges) == 2
    expected = Counter(tuple(sorted(labels_used(chart, x))) for x in chart.derivations(chart.nodes[-1]))
    found = [sorted(x for _, _, labels in edges for x in labels) for edges in of_graph(binary).elements()]
    assert Counter(map(tuple, found)) == expected
    names = {node.label: node.name for node in graph.nodes}
    assert all(names.get(node.label, node.name) == node.name for node in binary.nodes)
    assert binary.root.label == graph.root.label


def test_edges_that_start_alike_share_a_node_and_keep_the_order_of_their_tails():
    c = hd.ChartBuilder(np.arange(5), np.arange(2))
    c.init([0, 1, 2, 3])
    c.set(4, [[1, 0, 2], [1, 0, 3, 3]], [0, 1])
    binary = hd.binarize(c.finish())
    edges = [(edge.head.label, [x.label for x in edge.tail], edge.label) for edge in binary.edges]
    assert edges == [(5, [1, 0], -1), (6, [5, 3], -1), (4, [5, 2], 0), (4, [6, 3], 1)]
    assert hd.inside(binary, hd.transform(binary, [2, 3]), hd.Real)[-1] == 5


def test_a_root_with_no_derivation_is_an_error():
    c = hd.ChartBuilder(np.arange(2))
    c.init(0)
    c.set_t(1, [-1])
    with pytest.raises(hd.NoPathError):
        hd.binarize(c.finish())
