import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import hyperdp as hd
from tests.operations.derivations import described
from tests.passes.plain import LABELS, irregular, regular, small


def random_dag(seed):
    rng = np.random.default_rng(seed)
    names = [f"n{k}" for k in rng.permutation(12)]
    network = nx.DiGraph()
    network.add_nodes_from(sorted(names))
    pairs = [(a, b) for k, a in enumerate(names) for b in names[k + 1 :] if rng.random() < 0.3]
    network.add_weighted_edges_from((a, b, rng.normal()) for a, b in pairs)
    return network


@pytest.mark.parametrize("seed", range(8))
def test_the_best_path_is_the_longest_path_of_networkx(seed):
    network = random_dag(seed)
    graph, scores, nodes, edges = hd.from_networkx(network, sources=network, targets=network)
    path = hd.best_path(graph, hd.transform(graph, scores), hd.LogViterbi)
    longest = nx.dag_longest_path(network)
    assert path.score == pytest.approx(nx.dag_longest_path_length(network))
    assert [nodes[k] for k in path.node_ids[:-1]] == longest
    assert [edges[k] for k in path.labeling if k >= 0] == list(nx.utils.pairwise(longest))


@pytest.mark.parametrize("seed", range(3))
def test_paths_run_from_any_source_to_any_sink_by_default(seed):
    network = random_dag(seed)
    graph, scores, _, _ = hd.from_networkx(network, "absent", 1.0)
    sinks = [x for x in network if not network.out_degree(x)]
    paths = [p for x in network if not network.in_degree(x) for p in nx.all_simple_paths(network, x, sinks)]
    assert hd.inside(graph, hd.transform(graph, scores), hd.Real)[graph.root.id] == len(paths)


def arcs(_):
    c = hd.ChartBuilder(np.arange(5), np.arange(LABELS))
    c.init(0)
    c.set_t(1, [0, 0], labels=[3, 2])
    c.set_t(2, [-1])
    c.set_t(3, [1, 0, 1, 2], labels=[4, -1, 6, 7])
    c.set_t(4, 3)
    return c.finish(root=3)


@pytest.mark.parametrize("make", [arcs, irregular, regular])
@pytest.mark.parametrize("seed", range(3))
def test_a_round_trip_keeps_ids_tails_and_weights(make, seed):
    graph = arcs(seed) if make is arcs else small(make, seed)[0].builder.finish()
    weights = hd.transform(graph, np.random.default_rng(seed).normal(size=LABELS), hd.LogViterbi)
    network = hd.to_networkx(graph, weights)
    back, scores, nodes, edges = hd.from_networkx(network)
    is_direct = all(len(edge.tail) == 1 for edge in graph.edges)
    assert len(network) == len(graph.nodes) + (0 if is_direct else len(graph.edges))
    assert is_direct or nx.bipartite.is_bipartite(network)
    assert [x[:2] for x in described(back)[1]] == [x[:2] for x in described(graph)[1]]
    assert described(back)[2:] == described(graph)[2:]
    assert [(network.nodes[x]["label"], network.nodes[x]["name"]) for x in nodes] == described(graph)[0]
    assert [(network.edges if is_direct else network.nodes)[x]["label"] for x in edges] == list(
        graph.labeling
    )
    assert np.array_equal(scores, weights)


def test_a_cycle_is_named():
    with pytest.raises(hd.ChartError, match="cycle: 'b' -> 'c' -> 'b'"):
        hd.from_networkx(nx.DiGraph(["ab", "bc", "cb"]))


def test_bad_networks_are_named():
    with pytest.raises(hd.InputError, match="must be a networkx DiGraph"):
        hd.from_networkx(nx.path_graph(3))
    with pytest.raises(hd.InputError, match="no target"):
        hd.from_networkx(nx.DiGraph())
    with pytest.raises(hd.InputError, match="targets holds 'z'"):
        hd.from_networkx(nx.DiGraph(["ab"]), targets=["z"])
    with pytest.raises(hd.InputError, match="attribute 'weight'"):
        hd.from_networkx(nx.DiGraph([("a", "b", {"weight": "heavy"})]))
    forked = nx.DiGraph(["ea", "eb"])
    forked.nodes["e"]["hyperedge"] = True
    with pytest.raises(hd.ChartError, match="must lead to one node"):
        hd.from_networkx(forked)
    with pytest.raises(hd.InputError, match="is no arc"):
        hd.to_networkx(small(irregular, 0)[0].builder.finish(), bipartite=False)


def test_importing_hyperdp_imports_neither_networkx_nor_scipy():
    code = "import sys, hyperdp; assert not {'networkx', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("anywhere", [False, True])
def test_a_path_among_several_targets_reads_as_the_networks_own(anywhere):
    network = nx.DiGraph()
    network.add_weighted_edges_from([("a", "b", 3), ("a", "c", 1), ("z", "a", -1)])
    dag = hd.from_networkx(network, **({"sources": network, "targets": network} if anywhere else {}))
    path = hd.best_path(dag.graph, hd.transform(dag.graph, dag.scores), hd.LogViterbi)
    assert dag.nodes_on(path) == ["z", "a", "b"][anywhere:]
    assert dag.edges_on(path) == [("z", "a"), ("a", "b")][anywhere:]


def roads(kind=nx.DiGraph):
    return kind([(a, b, {"km": km}) for a, b, km in [("a", "b", 2), ("b", "d", 3), ("a", "d", 7)]])


def shortest(dag):
    path = hd.best_path(dag.graph, hd.transform(dag.graph, dag.scores), hd.Tropical)
    return path.score, dag.edges_on(path)


@pytest.mark.parametrize(
    ("weight", "length"),
    [
        ("km", 5),
        (None, 1),
        (lambda u, v, data: data["km"], 5),
        (lambda u, v, data: data["km"] + (u == "b" and v == "d"), 6),
        (lambda u, v, data: None if v == "b" else data["km"], 7),
    ],
)
def test_a_weight_is_read_as_networkx_reads_it(weight, length):
    assert nx.shortest_path_length(roads(), "a", "d", weight) == length
    assert shortest(hd.from_networkx(roads(), weight))[0] == length


@pytest.mark.parametrize("weight", ["km", lambda u, v, data: data["km"]])
def test_each_parallel_arc_has_its_own_weight(weight):
    network = roads(nx.MultiDiGraph)
    network.add_edge("a", "d", "tunnel", km=4)
    assert shortest(hd.from_networkx(network, weight)) == (4, [("a", "d", "tunnel")])


def test_a_function_weighs_a_hyperedge_by_its_tails_in_order():
    network = nx.DiGraph([("a", "e", {"position": 1}), ("b", "e", {"position": 0}), ("e", "c")])
    network.add_node("e", hyperedge=True, km=3)
    dag = hd.from_networkx(network, lambda *edge: {(("b", "a"), "c"): edge[2]["km"]}[edge[:2]])
    assert dag.scores.tolist() == [3]


def test_a_missing_weight_needs_a_default_unless_the_network_is_unweighted():
    network = roads()
    assert shortest(hd.from_networkx(network))[0] == 1
    with pytest.raises(hd.InputError, match=r"'a' -> 'b' has no 'kms' among its attributes \{'km': 2\}"):
        hd.from_networkx(network, "kms")
    network.edges["a", "d"]["weight"] = 0.5
    with pytest.raises(hd.InputError, match="'a' -> 'b' has no 'weight'"):
        hd.from_networkx(network)
    assert shortest(hd.from_networkx(network, default=0.125))[0] == 0.25


def test_the_root_and_leaves_of_a_tree_are_not_taken_for_marks():
    tree = nx.DiGraph([("top", "left", {"weight": 3}), ("top", "right", {"weight": 2})], root="top")
    nx.set_node_attributes(tree, {"top": False, "left": True, "right": True}, "leaf")
    assert shortest(hd.from_networkx(tree)) == (2, [("top", "right")])


def test_a_node_that_is_a_tuple_is_not_taken_for_several():
    network = nx.DiGraph([(0, (0, 1)), (1, (0, 1))])
    with pytest.raises(hd.InputError, match=r"such as \[\(0, 1\)\]"):
        hd.from_networkx(network, targets=(0, 1))


def test_a_weight_of_several_numbers_is_refused():
    with pytest.raises(hd.InputError, match="one number for each arc"):
        hd.from_networkx(roads(), lambda u, v, data: [1, 2])
