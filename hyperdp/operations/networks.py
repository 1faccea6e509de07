"""To and from networkx: a DAG as itself, and a hypergraph as a bipartite graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import ChartError, InputError
from hyperdp.graph import ChartBuilder, Hypergraph, Path, transform
from hyperdp.graph.hypergraph import require_graph
from hyperdp.limits import require_memory
from hyperdp.passes.api.weights import PER_EDGE, weighed
from hyperdp.semirings import Semiring
from hyperdp.semirings.semiring import as_numbers

_BYTES_A_PART = 1000
"""The memory of one node or edge, in networkx's dicts and our own objects."""

_MARKS = {"label", "name", "leaf"}
"""The attributes that identify a node written by `to_networkx`."""

Weight = str | Callable[[Any, Hashable, dict[str, Any]], float | None] | None


class Imported(NamedTuple):
    """Node i of `graph` is the network's `nodes[i]`. Label j is its `edges[j]`, and weighs `scores[j]`."""

    graph: Hypergraph
    scores: NDArray[Any]
    nodes: list[Hashable]
    edges: list[Hashable]

    def nodes_on(self, path: Path) -> list[Hashable]:
        """The network's nodes on a path.

        Parameters
        ----------
        path : Path
            A path of `graph`.

        Returns
        -------
        list
            Their keys, without the root that joins several targets.
        """
        return [self.nodes[k] for k in path.node_ids if k < len(self.nodes)]

    def edges_on(self, path: Path) -> list[Hashable]:
        """The network's edges on a path.

        Parameters
        ----------
        path : Path
            A path of `graph`.

        Returns
        -------
        list
            Their keys, without the edges that only start or end the path.
        """
        return [self.edges[k] for k in path.labeling if k >= 0]


def to_networkx(
    graph: Hypergraph,
    weights: ArrayLike | None = None,
    weight_type: Semiring | None = None,
    *,
    bipartite: bool | None = None,
) -> Any:
    """Convert a graph to networkx.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like, optional
        If given, each edge gets the attribute "weight".
    weight_type : Semiring, optional
        The semiring of `weights`. Not needed if it was given to `transform`.
    bipartite : bool, optional
        Whether each edge becomes a node `("edge", id)` too. By default it does unless each edge has one tail.

    Returns
    -------
    networkx.MultiDiGraph
        Its arcs run from tails to heads, and its nodes are the node ids.
    """
    import networkx as nx

    require_graph(graph)
    require_memory(len(graph.edges) + len(graph.nodes), _BYTES_A_PART, "a network of {} nodes and edges")
    edges = list(graph.edges)
    hyperedge = next((edge for edge in edges if len(edge.tail) != 1), None)
    if bipartite is None:
        bipartite = hyperedge is not None
    if hyperedge is not None and not bipartite:
        raise InputError(f"{hyperedge} has {len(hyperedge.tail)} tails, so it is no arc: use bipartite=True")
    attributes: list[dict[str, Any]] = [{"edge_id": edge.id, "label": edge.label} for edge in edges]
    if weights is not None:
        for own, weight in zip(attributes, _by_edge(graph, weights, weight_type).tolist(), strict=True):
            own["weight"] = weight
    network = nx.MultiDiGraph(root=graph.root.id)
    for node, is_leaf in zip(graph.nodes, graph.listing.is_leaf.tolist(), strict=True):
        network.add_node(node.id, label=node.label, name=node.name, leaf=is_leaf)
    if bipartite:
        nx.set_node_attributes(network, 0, "bipartite")
    for edge, own in zip(edges, attributes, strict=True):
        if bipartite:
            key = ("edge", edge.id)
            network.add_node(key, hyperedge=True, bipartite=1, **own)
            network.add_edges_from((tail.id, key, {"position": k}) for k, tail in enumerate(edge.tail))
            network.add_edge(key, edge.head.id)
        else:
            network.add_edge(edge.tail[0].id, edge.head.id, edge.id, **own)
    return network


def _by_edge(graph: Hypergraph, weights: Any, weight_type: Semiring | None) -> NDArray[Any]:
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    return tables[PER_EDGE] if by_edge else np.asarray(transform(graph, tables, ring))


def from_networkx(
    network: Any,
    weight: Weight = "weight",
    default: float | None = None,
    *,
    sources: Iterable[Hashable] | None = None,
    targets: Iterable[Hashable] | None = None,
) -> Imported:
    """The graph of the paths from any of `sources` to any of `targets` in a directed acyclic network.

    Parameters
    ----------
    network : networkx.DiGraph or networkx.MultiDiGraph
        A node with `hyperedge=True` is one edge, from its predecessors to its successor.
    weight : str, callable or None
        The attribute that holds an arc's weight, or a function of its tail, its head and its own attributes,
        which returns None to hide the arc. With None, every arc weighs `default`, or else 1.
    default : float, optional
        The weight of an arc that lacks the attribute. Without it such an arc is refused, unless the network
        is unweighted: no arc has the attribute "weight", and each weighs 1.
    sources, targets : collection of nodes, optional
        By default the nodes with no arc in and with no arc out, or the leaves and the root that
        `to_networkx` marked.

    Returns
    -------
    Imported
        The graph, the scores by label, and the network's keys for the nodes and the labels.
    """
    import networkx as nx

    if not isinstance(network, nx.DiGraph):
        raise InputError(f"network must be a networkx DiGraph or MultiDiGraph, not {type(network).__name__}")
    marked = {key for key, is_edge in network.nodes(data="hyperedge") if is_edge}
    nodes = [key for key in _in_order(network, marked) if key not in marked]
    arcs_into = dict(network.reverse(copy=False).adjacency())
    ids = {key: number for number, key in enumerate(nodes)}
    # In other networks "root" and "leaf" mean other things, in a tree the very opposite.
    is_exported = "root" in network.graph and any(network.nodes[key].keys() >= _MARKS for key in nodes)
    if sources is None:
        leaves = nx.get_node_attributes(network, "leaf") if is_exported else {}
        sources = [key for key in nodes if leaves.get(key, not arcs_into[key])]
    if targets is None:
        sinks = [key for key in nodes if not network.out_degree(key)]
        targets = [network.graph["root"]] if is_exported else sinks
    starts, ends = _chosen("sources", sources, ids), _chosen("targets", targets, ids)
    if not ends:
        raise InputError("the network has no target: a path needs a node to end at")
    c = ChartBuilder(np.arange(len(nodes) + (len(ends) > 1)))
    edges, scores, weigh = list[Hashable](), list[Any](), _weigher(network, marked, weight, default)
    for number, key in enumerate(nodes):
        first, tails = len(edges), list[list[int]]()
        for edge, own, attributes in _incoming(network, key, arcs_into[key], marked):
            score = weigh(tuple(own) if edge in marked else own[0], key, attributes)
            if score is not None:
                edges.append(edge)
                scores.append(score)
                tails.append([ids[tail] for tail in own])
        labels = list(range(first, len(edges)))
        if number not in starts:
            c.set(number, tails, labels)
        elif tails:
            c.set(number, [[], *tails], [-1, *labels])
        else:
            c.init(number)
    if len(ends) > 1:
        c.set(len(nodes), [[end] for end in sorted(ends)])
    graph = c.finish(root=min(ends) if len(ends) == 1 else None)
    name = "the result of weight" if callable(weight) else f"the attribute {weight!r}"
    if (table := as_numbers(name, scores)).ndim != 1:
        raise InputError(f"{name} has shape {table.shape[1:]}; it must be one number for each arc")
    return Imported(graph, table, nodes, edges)


def _weigher(
    network: Any, marked: set[Hashable], weight: Weight, default: float | None
) -> Callable[..., Any]:
    """`weight` as a function of an edge's tail, head and attributes."""
    if callable(weight):
        return weight
    attributes = [*(own for _, _, own in network.edges(data=True)), *(network.nodes[key] for key in marked)]
    if weight is None or (weight == "weight" and not any(weight in own for own in attributes)):
        return lambda *_: 1.0 if default is None else default

    def weigh(tail: Any, head: Hashable, own: dict[str, Any]) -> Any:
        if (score := own.get(weight, default)) is None:
            raise InputError(
                f"the arc {tail!r} -> {head!r} has no {weight!r} among its attributes {own}; "
                "name another as weight=, or pass default= for the arcs that lack it"
            )
        return score

    return weigh


def _in_order(network: Any, marked: set[Hashable]) -> list[Hashable]:
    """A topological order that otherwise follows the network's own, so that a round trip keeps node ids."""
    import networkx as nx

    for key in marked:
        heads = [head for _, head in network.out_edges(key)]
        if len(heads) != 1 or heads[0] in marked:
            raise ChartError(f"the hyperedge {key!r} leads to {heads}; it must lead to one node, its head")
    rank = {key: -1 if key in marked else number for number, key in enumerate(network)}
    try:
        return list(nx.lexicographical_topological_sort(network, rank.get))
    except nx.NetworkXUnfeasible:
        cycle = [repr(arc[0]) for arc in nx.find_cycle(network)]
        raise ChartError(f"the network has a cycle: {' -> '.join([*cycle, cycle[0]])}") from None


def _chosen(name: str, keys: Iterable[Hashable], ids: dict[Hashable, int]) -> set[int]:
    if isinstance(keys, str) or not isinstance(keys, Iterable) or (type(keys) is tuple and keys in ids):
        raise InputError(f"{name} must be a collection of nodes, such as [{keys!r}]")
    try:
        return {ids[key] for key in keys}
    except KeyError as error:
        raise InputError(f"{name} holds {error}, which is not a node of the network") from None


def _incoming(
    network: Any, head: Hashable, arcs: dict[Hashable, Any], marked: set[Hashable]
) -> list[tuple[Hashable, list[Hashable], dict[str, Any]]]:
    """The key, the tails and the attributes of each edge. `arcs` is the network's adjacency into `head`."""
    found: list[tuple[Hashable, list[Hashable], dict[str, Any]]] = []
    is_multigraph = network.is_multigraph()
    for tail, data in arcs.items():
        if tail in marked:
            ordered = sorted(network.in_edges(tail, data="position", default=0), key=lambda x: x[2])
            found.append((tail, [own for own, _, _ in ordered], network.nodes[tail]))
        elif is_multigraph:
            found += [((tail, head, key), [tail], attributes) for key, attributes in data.items()]
        else:
            found.append(((tail, head), [tail], data))
    # networkx groups parallel arcs, which would change the order of alternatives and so the winner of a tie.
    return sorted(found, key=lambda edge: edge[2].get("edge_id", 0))
