"""Lays a chart out as a table, if it is one grid whose items depend only on their neighbours."""

from __future__ import annotations

from hyperdp.display.core.text import text_width
from hyperdp.display.graphs.formatters import HypergraphFormatter
from hyperdp.graph import Edge, Node

# In points.
_ROW_PITCH = 68
_GAP = 34
_NARROWEST = 54
# The most rows that a trellis line may cross, and the column spacing, in node widths for each row crossed,
# that keeps it clear of other nodes.
_STEEPEST, _CLEARANCE = 6, 0.75


def grid_places(nodes: list[Node], edges: list[Edge], formatter: HypergraphFormatter) -> dict[int, str]:
    """A Graphviz position for each node id; none unless the nodes form a table, as in edit distance.

    If each hyperedge takes one step along the first axis, as in a tagger, that axis runs from left to right.
    A formatter that sets the direction of the ranks, or groups the nodes, keeps the ranked layout.
    """
    if not edges or formatter.show_hyperedges or "rankdir" in formatter.graph_attrs():
        return {}
    graph = nodes[0].graph
    located = {node.id: graph.items.locate(int(graph.listing.item_of_node[node.id])) for node in nodes}
    is_table = len({name for name, _ in located.values()}) == 1 and len(located[nodes[0].id][1]) == 2
    if not is_table or any(map(formatter.hypernode_subgraph, nodes)):
        return {}
    cells = {node: index for node, (_, index) in located.items()}
    steps = {(edge.head.id, edge.tail[0].id) for edge in edges if len(edge.tail) == 1}
    # Parallel hyperedges would hide each other.
    if len(steps) < len(edges):
        return {}
    moves = [(cells[head][0] - cells[tail][0], cells[head][1] - cells[tail][1]) for head, tail in steps]
    reach = max(abs(distance) for move in moves for distance in move)
    width = max(text_width(map(formatter.label, nodes)), _NARROWEST)
    is_trellis = all(time == 1 for time, _ in moves) and not any(map(formatter.edge_label, edges))
    if is_trellis and reach <= _STEEPEST:
        cells = {node: (state, time) for node, (time, state) in cells.items()}
    elif reach > 1:  # a long hyperedge would run through other nodes
        return {}
    pitch = max(width + _GAP, _CLEARANCE * reach * width)
    return {node: f"{column * pitch:g},{-row * _ROW_PITCH:g}" for node, (row, column) in cells.items()}
