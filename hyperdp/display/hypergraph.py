"""Draws any hypergraph, in the style that a formatter gives."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from hyperdp.display import style
from hyperdp.display.drawing import Drawing
from hyperdp.display.formatters import HypergraphFormatter, HypergraphPathFormatter, Membership, Paths
from hyperdp.display.text import Attrs, dot_attrs
from hyperdp.errors import InputError
from hyperdp.graph import Edge, Hypergraph, Node


def draw(
    graph: Hypergraph,
    edge_labels: Any = None,
    vertex_labels: Any = None,
    paths: Paths | None = None,
    formatter: HypergraphFormatter | None = None,
    *,
    max_edges: int | None = 300,
) -> Drawing:
    """A picture of `graph`, with labels indexed by edge id and by node id, and `paths` marked.

    A graph with more than `max_edges` hyperedges shows that many, from the root down in the order of the
    formatter's `edge_priority`, and says so in a caption. `None` draws all, however long the layout takes.
    """
    formatter = formatter or HypergraphPathFormatter(graph)
    if edge_labels is not None:
        formatter.edge_labels = _one_each("edge_labels", edge_labels, len(graph.edges), "hyperedges")
    if vertex_labels is not None:
        formatter.vertex_labels = _one_each("vertex_labels", vertex_labels, len(graph.nodes), "nodes")
    if paths is not None:
        if not isinstance(formatter, HypergraphPathFormatter):
            raise InputError(
                f"{type(formatter).__name__} cannot mark paths; derive it from HypergraphPathFormatter"
            )
        formatter.set_paths(paths)
    nodes, edges, captions = _select(graph, formatter, max_edges)

    # Lines run from head to tail, as the ranks do, with the arrow at the head.
    edge_attrs = style.EDGE | {"dir": "back"}
    drawing = Drawing("hypergraph", node_attr=dot_attrs(style.NODE), edge_attr=dot_attrs(edge_attrs))
    memberships = {}
    for node in nodes:
        drawing.node(
            _name(node), **dot_attrs({"label": formatter.label(node)} | formatter.hypernode_attrs(node))
        )
        memberships[_name(node)] = formatter.hypernode_subgraph(node)
    for edge in edges:
        if formatter.show_hyperedges or len(edge.tail) != 1:
            _add_junction(drawing, edge, formatter)
            memberships[_name(edge)] = formatter.hyperedge_subgraph(edge)
        else:
            attrs: Attrs = {"label": formatter.edge_label(edge) or None} | formatter.hyperedge_attrs(edge)
            drawing.edge(_name(edge.head), _name(edge.tail[0]), **dot_attrs(attrs))
    _add_subgraphs(drawing, memberships, formatter)

    # Last, or each subgraph would inherit the legend.
    attrs = style.GRAPH | {"ranksep": 0.4, "nodesep": 0.2} | formatter.graph_attrs()
    drawing.attr(**dot_attrs(style.with_legend(attrs, formatter.scale, formatter.path_names, captions)))
    return drawing


def _one_each(argument: str, labels: Any, count: int, parts: str) -> Any:
    if isinstance(labels, Sized) and not isinstance(labels, Mapping) and len(labels) != count:
        raise InputError(f"{argument} has {len(labels)} entries; the graph has {count} {parts}, one for each")
    return labels


def _select(
    graph: Hypergraph, formatter: HypergraphFormatter, max_edges: int | None
) -> tuple[Iterable[Node], Iterable[Edge], list[str]]:
    """The nodes and hyperedges to draw, and a caption if those are not all."""
    if max_edges is not None and max_edges < 1:
        raise InputError(f"max_edges is {max_edges}; it must be at least 1, or None for all")
    if max_edges is None or (len(graph.edges) <= max_edges and len(graph.nodes) <= 3 * max_edges):
        return graph.nodes, graph.edges, []
    node_ids, edge_ids = _grow_from_root(graph, formatter, max_edges)
    caption = (
        f"{len(edge_ids):,} of {len(graph.edges):,} hyperedges and {len(node_ids):,} of "
        f"{len(graph.nodes):,} nodes; max_edges= shows more"
    )
    return graph.nodes_at(np.array(node_ids, int)), graph.edges_at(np.array(edge_ids, int)), [caption]


def _grow_from_root(
    graph: Hypergraph, formatter: HypergraphFormatter, limit: int
) -> tuple[list[int], list[int]]:
    """Best first, listing only the hyperedges into the nodes that it keeps.

    Among equals the nearest wins, where a step down and a step to the next alternative count alike,
    so that neither one wide node nor one deep path takes the whole picture.
    """
    nodes: set[int] = set()
    edges: list[int] = []
    frontier: list[tuple[float, int, int, list[int]]] = []

    def reach(node: int, distance: int) -> None:
        nodes.add(node)
        table = graph.edge_table([node])
        priority = formatter.edge_priority(table)
        for further, row in enumerate(np.argsort(-priority, kind="stable")[:limit], distance + 1):
            heapq.heappush(
                frontier, (-priority[row], further, int(table.ids[row]), table.tails[row].tolist())
            )

    reach(graph.root.id, 0)
    while frontier and len(edges) < limit:
        _, distance, edge, tails = heapq.heappop(frontier)
        edges.append(edge)
        for tail in tails:
            if tail >= 0 and tail not in nodes:
                reach(tail, distance)
    return sorted(nodes), sorted(edges)


def _add_junction(drawing: Drawing, edge: Edge, formatter: HypergraphFormatter) -> None:
    junction = _name(edge)
    lines = formatter.hyperedge_attrs(edge)
    drawing.node(
        junction, **dot_attrs({"label": formatter.edge_label(edge)} | formatter.hyperedge_node_attrs(edge))
    )
    drawing.edge(_name(edge.head), junction, **dot_attrs(lines))
    for tail in edge.tail:
        drawing.edge(junction, _name(tail), **dot_attrs({"dir": "none"} | lines))


def _add_subgraphs(
    drawing: Drawing, memberships: dict[str, Membership], formatter: HypergraphFormatter
) -> None:
    subgraphs = defaultdict(list)
    for member, membership in memberships.items():
        for name, key in membership:
            subgraphs[name].append((key, member))
    for index, (name, members) in enumerate(subgraphs.items()):
        attrs = {"fontname": style.FONT, "color": style.OUTLINE, "tooltip": " "} | formatter.subgraph_format(
            name
        )
        kind = "cluster" if str(name).startswith("cluster") else "group"
        subgraph = Drawing(f"{kind}{index}", graph_attr=dot_attrs(attrs))
        for _, member in members:
            subgraph.node(member)
        ordered = sorted(pair for pair in members if pair[0] is not None)
        for (_, first), (_, second) in itertools.pairwise(ordered):
            subgraph.edge(first, second, style="invis")
        drawing.subgraph(subgraph)


def _name(part: Node | Edge) -> str:
    """Names in DOT are made from ids, so that no label is ever read as a port or a keyword."""
    return f"node{part.id}" if isinstance(part, Node) else f"edge{part.id}"
