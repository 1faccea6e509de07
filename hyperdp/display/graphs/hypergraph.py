"""Draws any hypergraph, in the style that a formatter gives."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sized
from typing import Any

from hyperdp.display.core import style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.entries import Entries, EntryLabels
from hyperdp.display.core.text import Attrs, dot_attrs
from hyperdp.display.graphs.formatters import HypergraphFormatter, HypergraphPathFormatter, Membership, Paths
from hyperdp.display.graphs.placement import grid_places
from hyperdp.display.graphs.selection import MaxEdges, select
from hyperdp.errors import InputError
from hyperdp.graph import Edge, Hypergraph, Node


def draw(
    graph: Hypergraph,
    edge_labels: Any = None,
    vertex_labels: Any = None,
    paths: Paths | None = None,
    formatter: HypergraphFormatter | None = None,
    *,
    entries: Entries = False,
    window: Any = None,
    threshold: float | None = None,
    max_edges: MaxEdges = "auto",
) -> Drawing:
    """Draws a hypergraph.

    If there is too much to show, an excerpt is grown from the root in the order of the formatter's
    `edge_priority`, and a caption says so.

    Parameters
    ----------
    graph : Hypergraph
        A graph whose sizes are bound.
    edge_labels : sequence or mapping, optional
        Texts, indexed by edge id.
    vertex_labels : sequence or mapping, optional
        Texts, indexed by node id. By default, the names of the items.
    paths : Path, iterable of Path or mapping of str to Path, optional
        The paths to mark. The keys of a mapping appear in the legend.
    formatter : HypergraphFormatter, optional
        A style sheet, as an instance.
    entries : bool, str or sequence of str, default False
        Labels each hyperedge with the entries that it uses, in place of `edge_labels`: those of all tables if
        True, or of the tables named.
    window : array_like of items or (int, int), optional
        The items to keep, such as `at.span[:2]`; or `(start, stop)`, which slices the first axis of each
        grid.
    threshold : float, optional
        Hides nodes and hyperedges with a lower posterior, unless a path takes them. It needs a
        `HypergraphMarginalFormatter`.
    max_edges : int, "auto" or None, default "auto"
        The most hyperedges to draw. With "auto", as many as can be read. None draws all, however long the
        layout takes.

    Returns
    -------
    Drawing
        It shows itself in a notebook, and `save` writes it to a file.

    Examples
    --------
    >>> import hyperdp as hd
    >>> c = hd.ChartBuilder(range(3), range(2))
    >>> c.init(0)
    >>> c.set_t(1, 0, labels=0)
    >>> c.set_t(2, 1, labels=1)
    >>> "middle" in draw(c.finish(), vertex_labels=["first", "middle", "last"]).source
    True
    """
    is_plain = formatter is None
    formatter = formatter or HypergraphPathFormatter(graph, show_hyperedges=False)
    if entries:
        if edge_labels is not None:
            raise InputError("entries and edge_labels both label the hyperedges; pass one of them")
        formatter.edge_labels = EntryLabels(graph, entries)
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
    nodes, edges, captions = select(graph, formatter, window, threshold, max_edges)
    places = grid_places(nodes, edges, formatter)
    if is_plain and not places:
        formatter.show_hyperedges = True

    # Lines run from head to tail, as the ranks do, with the arrow at the head.
    edge_attrs = style.EDGE | {"dir": "back"}
    drawing = Drawing("hypergraph", node_attr=dot_attrs(style.NODE), edge_attr=dot_attrs(edge_attrs))
    memberships = {}
    for node in nodes:
        attrs: Attrs = {"label": formatter.label(node), "pos": places.get(node.id)}
        drawing.node(_name(node), **dot_attrs(attrs | formatter.hypernode_attrs(node)))
        memberships[_name(node)] = formatter.hypernode_subgraph(node)
    for edge in edges:
        if formatter.show_hyperedges or len(edge.tail) != 1:
            _add_junction(drawing, edge, formatter)
            memberships[_name(edge)] = formatter.hyperedge_subgraph(edge)
        else:
            attrs = {"label": formatter.edge_label(edge) or None} | _lines(edge, formatter)
            drawing.edge(_name(edge.head), _name(edge.tail[0]), **dot_attrs(attrs))
    _add_subgraphs(drawing, memberships, formatter)

    # Last, or each subgraph would inherit the legend.
    layout: Attrs = {"layout": "nop2"} if places else {"rankdir": "RL", "ranksep": 0.3, "nodesep": 0.2}
    attrs = style.GRAPH | layout | formatter.graph_attrs()
    drawing.attr(**dot_attrs(style.with_legend(attrs, formatter.scale, formatter.path_names, captions)))
    return drawing


def _one_each(argument: str, labels: Any, count: int, parts: str) -> Any:
    if isinstance(labels, Sized) and not isinstance(labels, Mapping) and len(labels) != count:
        raise InputError(f"{argument} has {len(labels)} entries; the graph has {count} {parts}, one for each")
    return labels


def _lines(edge: Edge, formatter: HypergraphFormatter) -> Attrs:
    return {"tooltip": formatter.edge_tooltip(edge)} | formatter.hyperedge_attrs(edge)


def _add_junction(drawing: Drawing, edge: Edge, formatter: HypergraphFormatter) -> None:
    junction = _name(edge)
    lines = _lines(edge, formatter)
    attrs = {"label": formatter.edge_label(edge), "tooltip": formatter.edge_tooltip(edge)}
    drawing.node(junction, **dot_attrs(attrs | formatter.hyperedge_node_attrs(edge)))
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
        attrs: Attrs = {"fontname": style.FONT, "color": style.OUTLINE, "tooltip": " "}
        attrs |= formatter.subgraph_format(name)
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
