import numpy as np
import pytest

import hyperdp as hd
from hyperdp.display import HypergraphFormatter, HypergraphMarginalFormatter, Markup
from hyperdp.display.core.style import path_colour
from hyperdp.errors import InputError
from tests.display.svg import AWKWARD, Picture


def line(length):
    c = hd.ChartBuilder(np.arange(length))
    c.init([0])
    for item in range(1, length):
        c.set(item, [[item - 1]])
    return c.finish()


def parses(n):
    """The binary trees over n words, with a score for each split."""
    at, ids = hd.Items(span=(n, n)), hd.Labels(split=(n, n, n))
    span, split = np.asarray(at.span), np.asarray(ids.split)
    c = hd.ChartBuilder(at, ids)
    c.init(span.diagonal())
    for width in range(1, n):
        for i in range(n - width):
            k = i + width
            c.set_t(span[i, k], span[i, i:k], span[i + 1 : k + 1, k], labels=split[i, i:k, k])
    return c.finish()


@pytest.fixture
def fork():
    """Node 2 is `0 1` or `0 0`; the root is 2 or 1. Its three paths weigh 0.5, 0.3 and 0.2 of the total."""
    c = hd.ChartBuilder(np.arange(4))
    c.init([0, 1])
    c.set(2, [[0, 1], [0, 0]])
    c.set(3, [[2], [1]])
    return c.finish(), np.array([5.0, 3.0, 2.0, 4.0])


def test_a_hyperedge_is_a_junction_between_its_head_and_each_tail(fork):
    assert sorted(name for name, _ in Picture(hd.draw(fork[0])).edges) == [
        *["edge0->node0", "edge0->node1", "edge1->node0", "edge1->node0", "edge2->node2", "edge3->node1"],
        *["node2->edge0", "node2->edge1", "node3->edge2", "node3->edge3"],
    ]


def test_leaves_lie_left_of_the_root():
    assert (np.diff([node.x for node in Picture(hd.draw(line(4))).named("node")]) > 0).all()


def test_nodes_are_named_after_their_items():
    assert {node.text for node in Picture(hd.draw(parses(2))).named("node")} == {
        "span[0, 0]",
        "span[1, 1]",
        "span[0, 1]",
    }


@pytest.mark.parametrize("junctions", [True, False])
def test_labels_show_verbatim(junctions):
    graph = line(len(AWKWARD))
    formatter = HypergraphFormatter(graph, show_hyperedges=junctions)
    picture = Picture(hd.draw(graph, AWKWARD[1:], AWKWARD, formatter=formatter))
    nodes = [picture.nodes[f"node{id}"] for id in range(len(AWKWARD))]
    assert [node.text for node in nodes] == [node.tooltip for node in nodes] == AWKWARD
    edges = picture.named("edge") if junctions else [edge for _, edge in picture.edges]
    assert sorted(edge.text for edge in edges) == sorted(AWKWARD[1:])


def test_text_from_hooks_shows_verbatim_unless_it_is_markup():
    class Hooks(HypergraphFormatter):
        def hypernode_attrs(self, node):
            return {"label": Markup("<<b>x</b>>") if node.id else "<<b>x</b>>"}

        def hypernode_subgraph(self, node):
            return [('cluster "\\', None)]

        def subgraph_format(self, subgraph):
            return {"label": subgraph}

    graph = line(2)
    picture = Picture(hd.draw(graph, formatter=Hooks(graph)))
    assert [node.text for node in picture.named("node")] == ["<<b>x</b>>", "x"]
    assert [cluster.text for cluster in picture.clusters.values()] == ['cluster "\\']


def test_control_characters_are_spelled_out_and_newlines_break_lines():
    picture = Picture(hd.draw(line(3), None, ["a\x00b\x1b", "two\nlines", np.array([3, 1])]))
    assert [node.lines for node in picture.named("node")] == [["a\\x00b\\x1b"], ["two", "lines"], ["3, 1"]]


def test_sort_keys_order_the_nodes_of_a_subgraph():
    class Column(HypergraphFormatter):
        def hypernode_subgraph(self, node):
            return [("leaves", [2, 0, 3, 1][node.id])] if node.id < 4 else []

        def subgraph_format(self, subgraph):
            return {"rank": "same"}

    graph = parses(4)
    nodes = Picture(hd.draw(graph, formatter=Column(graph))).nodes
    assert sorted(range(4), key=lambda id: nodes[f"node{id}"].y) == [1, 3, 0, 2]


def test_paths_are_marked_in_their_own_colours_and_named(fork):
    graph, weights = fork
    best = hd.best_path(graph, weights, weight_type=hd.Viterbi)
    worst = hd.best_path(graph, 1 / weights, weight_type=hd.Viterbi)
    picture = Picture(hd.draw(graph, paths={"<best>": best, "S\\N": worst}))
    colours = {name: edge.outline.get("stroke") for name, edge in picture.edges if name.startswith("node")}
    assert {name for name in colours if colours[name] == path_colour(0)} == {"node3->edge2", "node2->edge0"}
    assert {name for name in colours if colours[name] == path_colour(1)} == {"node3->edge3"}
    assert picture.legend == ["<best>", "S\\N"]


@pytest.mark.parametrize(("weight_type", "convert"), [(hd.Real, np.array), (hd.Log, np.log), (hd.Real, list)])
def test_marginals_are_shares_of_the_total(fork, weight_type, convert):
    graph, weights = fork
    formatter = HypergraphMarginalFormatter(graph, convert(weights), weight_type=weight_type)
    nodes = Picture(hd.draw(graph, formatter=formatter)).nodes
    assert [nodes[f"edge{id}"].value for id in range(4)] == pytest.approx([0.5, 0.3, 0.8, 0.2])
    # The second path uses node 0 twice.
    assert [nodes[f"node{id}"].value for id in range(4)] == pytest.approx([1.1, 0.7, 0.8, 1])


def test_a_users_distribution_shows_its_marginals_and_best_path():
    model = hd.Distribution(parses(4), split=np.random.default_rng(0).normal(size=(4, 4, 4)))
    picture, expected = Picture(model.draw()), model.marginals().split
    junctions = picture.named("edge")
    assert sorted(edge.value for edge in junctions) == pytest.approx(sorted(expected[expected > 0]), rel=1e-3)
    assert sum(edge.outline.get("stroke") == path_colour(0) for edge in junctions) == 3
    assert picture.legend == ["posterior", "0", "1", "best path"]


def test_a_large_chart_keeps_its_best_path_and_says_what_is_missing():
    model = hd.Distribution(parses(30), split=np.random.default_rng(0).normal(size=(30, 30, 30)))
    picture = Picture(model.draw(max_edges=40))
    assert len(picture.named("edge")) == 40
    assert {f"edge{edge.id}" for edge in model.best().edges} <= set(picture.nodes)
    assert picture.legend[-1].startswith("40 of 4,495 hyperedges")


def test_one_wide_node_does_not_take_the_whole_picture():
    picture = Picture(hd.draw(parses(30), max_edges=20))
    heads = {name.partition("->")[0] for name, _ in picture.edges if name.startswith("node")}
    assert len(heads) > 3


def test_no_limit_draws_every_hyperedge():
    assert len(Picture(hd.draw(line(320))).named("edge")) == 40
    assert len(Picture(hd.draw(line(320), max_edges=None)).named("edge")) == 319


def test_subgraphs_do_not_repeat_the_legend(fork):
    class Framed(HypergraphMarginalFormatter):
        def hypernode_subgraph(self, node):
            return [("cluster", None)]

        def graph_attrs(self):
            return {"label": "a <title>"}

    picture = Picture(hd.draw(fork[0], formatter=Framed(*fork, weight_type=hd.Real)))
    assert [cluster.text for cluster in picture.clusters.values()] == [""]
    assert picture.legend[:2] == ["a <title>", "expected uses"]


def test_bad_arguments_are_named(fork):
    graph, weights = fork
    with pytest.raises(InputError, match="vertex_labels has 2 entries; the graph has 4 nodes"):
        hd.draw(graph, None, ["a", "b"])
    with pytest.raises(InputError, match="cannot mark paths"):
        hd.draw(graph, paths=[], formatter=HypergraphFormatter(graph))
    with pytest.raises(InputError, match="max_edges is 0"):
        hd.draw(graph, max_edges=0)
    with pytest.raises(InputError, match="weight_type is Tropical"):
        HypergraphMarginalFormatter(graph, weights, weight_type=hd.Tropical)
    with pytest.raises(InputError, match="negative"):
        HypergraphMarginalFormatter(graph, -weights, weight_type=hd.Real)
    with pytest.raises(hd.NoPathError):
        HypergraphMarginalFormatter(graph, 0 * weights, weight_type=hd.Real)


def test_a_plain_trellis_has_a_column_for_each_time_and_a_row_for_each_state():
    items = np.arange(15).reshape(5, 3)
    c = hd.ChartBuilder(items)
    c.init(items[0])
    for t, state in list(np.ndindex(5, 3))[3:13]:
        c.set_t(items[t, state], items[t - 1])
    graph = c.finish()
    nodes = Picture(hd.draw(graph, vertex_labels=graph.node_labeling)).named("node")
    xs, ys = sorted({node.x for node in nodes}), sorted({node.y for node in nodes})
    assert [3 * xs.index(node.x) + ys.index(node.y) for node in nodes] == [int(node.text) for node in nodes]
