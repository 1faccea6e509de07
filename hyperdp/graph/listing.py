"""Node ids and edge ids: the permutation between a chart's rules and its public numbering.

The passes never need it. It is worked out on first use, in memory proportional to the nodes, and
edges are listed only for the nodes that are asked about.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import TooLargeError
from hyperdp.graph.affine import Bindings
from hyperdp.graph.grids import Space, count_of
from hyperdp.graph.points import Points, ranks_within
from hyperdp.graph.program import Program
from hyperdp.graph.ranges import Sizes
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import ABSENT, DROPPED, Clause, Rule
from hyperdp.limits import require_memory

_BYTES_A_NODE, _BYTES_AN_EDGE = 48, 250
"""At the peak of a listing, with the labels or the weights that follow it."""

_MOST_EDGES = 2**53
"""Edges are counted in floats, which are exact below this."""


class EdgeTable(NamedTuple):
    """Edges in the order of their ids: the node id of each head, and of its tails, padded with -1."""

    ids: Ids
    heads: Ids
    tails: Ids


class Edges(NamedTuple):
    """Edges of one clause. `points.source` is the head's node id.

    `ordinals` counts a node's alternatives as kernels do, the dropped ones included.
    """

    clause: Clause
    points: Points
    ids: Ids
    ordinals: Ids

    def take(self, rows: Any) -> Edges:
        return Edges(self.clause, self.points.take(rows), self.ids[rows], self.ordinals[rows])


def ids_of(pieces: list[Edges]) -> Ids:
    """The ids of all these edges, in order."""
    ids = np.concatenate([piece.ids for piece in pieces] or [np.zeros(0, np.int64)])
    ids.sort()
    return ids


class Listing:
    def __init__(self, program: Program, sizes: Bindings, items: Space, labels: Space) -> None:
        require_memory(count_of(items), 8, "numbering {} items")
        self.items, self.labels = items, labels
        self._stages, self._ranges = program.stages, Sizes(dict(sizes), {})
        self.rules: list[tuple[Rule, Points]] = []
        """Each rule with the points of its heads, whose `source` is the node id."""
        self.count = 0
        for stage in program.stages:
            steps = Points.one(sizes).expand([stage.step])
            steps = steps._replace(source=np.arange(len(steps.source)))
            heads = [steps.expand(rule.axes) for rule in stage.rules]
            counts = np.stack([np.bincount(h.source, minlength=len(steps.source)) for h in heads], axis=1)
            first = self.count + np.cumsum(counts).reshape(counts.shape) - counts
            for k, (rule, points) in enumerate(zip(stage.rules, heads, strict=True)):
                nodes = first[points.source, k] + ranks_within(points.source)
                self.rules.append((rule, points._replace(source=nodes)))
            self.count += int(counts.sum())
        require_memory(self.count, _BYTES_A_NODE, "numbering {} nodes")
        self.item_of_node = np.empty(self.count, np.int64)
        self._rule_of_node = np.empty(self.count, np.int32)
        for number, (rule, points) in enumerate(self.rules):
            self.item_of_node[points.source] = points.ids(rule.head, items)
            self._rule_of_node[points.source] = number
        self.item_of_node.flags.writeable = False

    @functools.cached_property
    def node_of_item(self) -> Ids:
        """-1 for an item that is never set, and at the indices `DROPPED` and `ABSENT`."""
        nodes = np.full(count_of(self.items) - ABSENT, -1)
        nodes[self.item_of_node] = np.arange(self.count)
        return nodes

    @functools.cached_property
    def is_leaf(self) -> NDArray[np.bool_]:
        leaves = np.zeros(self.count, bool)
        for rule, heads in self.rules:
            for clause in rule.clauses:
                if clause.leaf:
                    leaves[heads.source] = self._count(clause, heads)
        return leaves

    @functools.cached_property
    def first_edge(self) -> Ids:
        """The id of each node's first edge, and then the number of edges."""
        counts = np.zeros(self.count + 1)
        for rule, heads in self.rules:
            for clause in rule.clauses:
                if not clause.leaf:
                    counts[heads.source + 1] += self._count(clause, heads)
        if counts.sum() >= _MOST_EDGES:
            raise TooLargeError(f"numbering would take {counts.sum():.1e} edge ids; the most is 2**53")
        return np.cumsum(counts, dtype=np.int64)

    def may_have(self, edges: int) -> bool:
        """False if there are surely no more edges than this. Unlike `first_edge`, it lists nothing."""
        return sum(map(self._ranges.most_edges, self._stages)) > edges

    def edges(self, nodes: NDArray[Any] | None = None, bytes_each: int = _BYTES_AN_EDGE) -> list[Edges]:
        """The edges into these nodes, or all edges, clause by clause. `bytes_each` is the caller's peak."""
        nodes = np.arange(self.count) if nodes is None else np.unique(nodes)
        total = int((self.first_edge[nodes + 1] - self.first_edge[nodes]).sum())
        require_memory(total, bytes_each, "listing {} edges")
        order = np.argsort(self._rule_of_node[nodes], kind="stable")
        numbers, starts = np.unique(self._rule_of_node[nodes[order]], return_index=True)
        pieces: list[Edges] = []
        for number, mine in zip(numbers, np.split(nodes[order], starts[1:]), strict=False):
            rule, heads = self.rules[number]
            pieces += self._edges_of(rule, heads.take(np.searchsorted(heads.source, mine)))
        return pieces

    def edges_by_id(self, ids: Ids) -> list[Edges]:
        pieces = self.edges(np.searchsorted(self.first_edge, ids, side="right") - 1)
        return [piece.take(np.isin(piece.ids, ids)) for piece in pieces]

    def tails(self, edges: Edges) -> list[Ids]:
        """One column of node ids for each tail, with -1 where an edge has fewer."""
        return [self.node_of_item[edges.points.ids(tail, self.items)] for tail in edges.clause.tails]

    def table(self, pieces: list[Edges]) -> EdgeTable:
        ids = ids_of(pieces)
        heads = np.empty_like(ids)
        tails = np.full((len(ids), max((len(piece.clause.tails) for piece in pieces), default=0)), -1)
        for piece in pieces:
            rows = np.searchsorted(ids, piece.ids)
            heads[rows] = piece.points.source
            for k, column in enumerate(self.tails(piece)):
                tails[rows, k] = column
        return EdgeTable(ids, heads, tails)

    def _edges_of(self, rule: Rule, heads: Points) -> Iterator[Edges]:
        nodes, rows = heads.source, heads._replace(source=np.arange(len(heads.source)))
        next_id, next_ordinal = self.first_edge[nodes], np.zeros(len(nodes), np.int64)
        for clause in rule.clauses:
            if clause.leaf:
                continue
            stored = rows.expand(clause.axes)
            kept = self._kept(clause, stored)
            points = stored.take(kept)
            ordinals = (next_ordinal[stored.source] + ranks_within(stored.source))[kept]
            ids = next_id[points.source] + ranks_within(points.source)
            next_id = next_id + np.bincount(points.source, minlength=len(nodes))
            next_ordinal = next_ordinal + np.bincount(stored.source, minlength=len(nodes))
            if len(ids):
                yield Edges(clause, points._replace(source=nodes[points.source]), ids, ordinals)

    def _kept(self, clause: Clause, points: Points) -> Any:
        if not clause.has_dropped:
            return slice(None)
        return np.logical_and.reduce([points.ids(tail, self.items) != DROPPED for tail in clause.tails])

    def _count(self, clause: Clause, heads: Points) -> Any:
        if not clause.axes:
            return 1
        size = len(heads.source)
        rows = heads._replace(source=np.arange(size))
        if clause.has_dropped:
            stored = rows.expand(clause.axes)
            return np.bincount(stored.source[self._kept(clause, stored)], minlength=size)
        # Only an axis that bounds another must be spelled out; the extents of the rest multiply.
        points, counts = rows, np.ones(size)
        for axis in clause.axes:
            if not counts.all():  # where an axis is empty, the bounds of later ones may be out of range
                points, counts = points.take(counts > 0), counts[counts > 0]
            extents = points.extent(axis)[1]
            if any(x.uses(axis) for other in clause.axes for x in other.bounds):
                points, counts = points.expand([axis]), np.repeat(counts, extents)
            else:
                counts = counts * extents
        return np.bincount(points.source, counts, size)
