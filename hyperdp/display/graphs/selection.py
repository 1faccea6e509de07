"""Chooses the part of a hypergraph to draw, listing only the hyperedges into the nodes that it keeps."""

from __future__ import annotations

import heapq
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.display.core.options import positions_in, threshold_of
from hyperdp.display.graphs.formatters import (
    HypergraphFormatter,
    HypergraphMarginalFormatter,
    HypergraphPathFormatter,
)
from hyperdp.display.graphs.placement import grid_places
from hyperdp.errors import InputError
from hyperdp.graph import Edge, Hypergraph, Node
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory

MaxEdges = int | Literal["auto"] | None


class Capacity(NamedTuple):
    """The most that a picture may hold. `loops` counts the lines beyond those of a tree, which tangle it."""

    edges: float
    loops: float = math.inf


_WHOLE = Capacity(edges=300, loops=60)
_EXCERPT = Capacity(edges=40, loops=16)
_LONGEST_PATHS = 80
_BESIDE_PATHS = 10
_NODES_PER_EDGE = 3
_BYTES_AN_EDGE = 1000


class Selection(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    captions: list[str]

    @property
    def loops(self) -> int:
        return sum(len(edge.tail) for edge in self.edges) - len(self.nodes) + 1


def select(
    graph: Hypergraph,
    formatter: HypergraphFormatter,
    window: Any,
    threshold: float | None,
    max_edges: MaxEdges,
) -> Selection:
    """All that passes `window` and `threshold` or, if that is too much, the part of highest priority."""
    if max_edges not in (None, "auto") and not (isinstance(max_edges, int | np.integer) and max_edges >= 1):
        raise InputError(f"max_edges is {max_edges!r}; it must be at least 1, 'auto', or None for all")
    if max_edges != "auto" and window is None and not threshold:
        count = min(len(graph.edges), max_edges or math.inf)
        require_memory(count, _BYTES_AN_EDGE, "drawing {} hyperedges", "lower max_edges=, or pass window=")
    search = _Search(graph, formatter, window, threshold)
    if max_edges == "auto":
        part, is_whole = search.grow(_WHOLE._replace(loops=math.inf))
        if not is_whole or (part.loops > _WHOLE.loops and not grid_places(part.nodes, part.edges, formatter)):
            part, is_whole = search.excerpt(_EXCERPT), False
    else:
        part, is_whole = search.grow(Capacity(max_edges or math.inf))

    if len(part.edges) == len(graph.edges) and len(part.nodes) == len(graph.nodes):
        return part
    rules = {
        "within the window": window is not None,
        f"posterior {threshold} or more": threshold,
        search.order: not is_whole,
    }
    counts = (
        f"{len(part.edges):,} of {len(graph.edges):,} hyperedges and "
        f"{len(part.nodes):,} of {len(graph.nodes):,} nodes"
    )
    how = ", ".join(rule for rule, applies in rules.items() if applies)
    return part._replace(captions=[how, counts if is_whole else f"{counts}; max_edges= shows more"])


class _Search:
    """Best-first search over the hyperedges, from the root down.

    Ties go to the nearest, where a step down and a step to a node's next hyperedge each count 1. So neither
    one node with many hyperedges nor one deep path takes the whole picture.
    """

    def __init__(
        self, graph: Hypergraph, formatter: HypergraphFormatter, window: Any, threshold: float | None
    ) -> None:
        self._graph, self._formatter = graph, formatter
        self._weighted = formatter if isinstance(formatter, HypergraphMarginalFormatter) else None
        if threshold is not None and not self._weighted:
            raise InputError("threshold needs posteriors: use model.draw(), or a HypergraphMarginalFormatter")
        self._threshold = threshold
        paths = formatter.paths if isinstance(formatter, HypergraphPathFormatter) else []
        self._on_paths = np.unique(np.concatenate([np.zeros(0, np.int64), *(p.edge_ids for p in paths)]))
        self._in_window = _window_mask(graph, window)
        self._starts = self._starting_nodes(threshold_of(threshold, 0.0))
        self._nearest_first = False

    @property
    def order(self) -> str:
        """How the part was chosen, for a caption."""
        if not self._weighted:
            return "the part nearest the root"
        return "the likeliest part" + " near the root" * (self._nearest_first and bool(self._in_window.all()))

    def excerpt(self, budget: Capacity) -> Selection:
        """A readable excerpt, without what is too faint to see. Very long paths show only near the root."""
        self._nearest_first = len(self._on_paths) > _LONGEST_PATHS
        if not self._nearest_first:
            budget = budget._replace(edges=max(budget.edges, len(self._on_paths) + _BESIDE_PATHS))
        if self._weighted and self._threshold is None:
            self._threshold = self._weighted.scale.faintest
        starts = self._starting_nodes(self._threshold or 0.0)
        self._starts = starts[:1] if self._in_window.all() else starts[: int(budget.edges)]
        return self.grow(budget)[0]

    def grow(self, budget: Capacity) -> tuple[Selection, bool]:
        """The selection that fits `budget`, and whether it holds everything that was admitted."""
        nodes: set[int] = set()
        edges: list[int] = []
        frontier: list[tuple[float, int, int, list[int]]] = []
        loops = 0

        def reach(node: int, distance: int) -> None:
            nodes.add(node)
            for further, (priority, edge, tails) in enumerate(self._ways_into(node, budget), distance + 1):
                heapq.heappush(frontier, (0.0 if self._nearest_first else -priority, further, edge, tails))

        for start in map(int, self._starts):
            if start in nodes:
                continue
            if len(nodes) >= _NODES_PER_EDGE * budget.edges:
                return self._selection(nodes, edges), False
            reach(start, 0)
            while frontier:
                if len(edges) >= budget.edges or loops >= budget.loops:
                    return self._selection(nodes, edges), False
                _, distance, edge, tails = heapq.heappop(frontier)
                edges.append(edge)
                for tail in tails:
                    if tail in nodes:
                        loops += 1
                    else:
                        reach(tail, distance)
        return self._selection(nodes, edges), True

    def _ways_into(self, node: int, budget: Capacity) -> list[tuple[float, int, list[int]]]:
        """The priority, id and tails of the admitted hyperedges into `node`, best first."""
        table = self._graph.edge_table([node])
        admitted = np.asarray((self._in_window[table.tails] | (table.tails < 0)).all(axis=1))
        if self._weighted and self._threshold:
            is_likely = self._weighted.posteriors.of_edges(table) >= self._threshold
            admitted &= is_likely | np.isin(table.ids, self._on_paths)
        priority = self._formatter.edge_priority(table)
        rows = np.argsort(-priority, kind="stable")
        rows = rows[admitted[rows]][: int(min(budget.edges + 1, len(rows)))]
        return [
            (priority[r], int(table.ids[r]), [t for t in table.tails[r].tolist() if t >= 0]) for r in rows
        ]

    def _starting_nodes(self, threshold: float) -> Ids:
        """The admitted nodes: the root, then the others from the top down, with the faint ones last."""
        ids = np.flatnonzero(self._in_window)[::-1]
        is_faint = np.zeros(len(ids), bool)
        if self._weighted:
            posterior = self._weighted.posteriors.of_nodes(ids)
            on_paths = np.isin(
                ids, [node for path in self._weighted.paths for node in path.node_ids.tolist()]
            )
            kept = (posterior >= threshold) | on_paths
            ids, is_faint = ids[kept], (posterior < self._weighted.scale.faintest)[kept]
        return ids[np.lexsort((is_faint, ids != self._graph.root.id))]

    def _selection(self, nodes: set[int], edges: list[int]) -> Selection:
        node_ids, edge_ids = (np.array(sorted(ids), np.int64) for ids in (nodes, edges))
        return Selection(list(self._graph.nodes_at(node_ids)), list(self._graph.edges_at(edge_ids)), [])


def _window_mask(graph: Hypergraph, window: Any) -> NDArray[np.bool_]:
    """For each node, whether `window` holds it: a tuple slices the first axis of each grid of items."""
    mask = np.full(len(graph.nodes), window is None)
    if window is None:
        return mask
    if isinstance(window, tuple):
        grids = [getattr(graph.items, name) for name, table in tables_of(graph.items).items() if table.shape]
        rows = positions_in(window, max((grid.shape[0] for grid in grids), default=0))
        items = np.concatenate([np.ravel(np.asarray(grid[rows.start : rows.stop])) for grid in grids])
        nodes = graph.listing.node_of_item[items]
    elif (items := np.asarray(window)).ndim and items.dtype.kind in "iu":
        nodes = graph.node_ids(items)
    else:
        raise InputError(f"window is {window!r}; it must be (start, stop), or items such as at.cell[:5, :5]")
    mask[nodes[nodes >= 0]] = True
    if not mask.any():
        raise InputError("window holds no item that the chart sets")
    return mask
