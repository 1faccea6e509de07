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
    graph, scores, _, _ = hd.from_networkx(network, "absent")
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
