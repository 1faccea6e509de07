"""Node ids and edge ids: the permutation between a chart's rules and its public numbering.

The passes never need it. It is worked out on first use, in memory proportional to the nodes, and
edges are listed only for the nodes that are asked about.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import TooLargeError
from hyperdp.graph.grids import Space, count_of
from hyperdp.graph.points import Points, ranks_within
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import ABSENT, Clause, Rule
from hyperdp.graph.symbolic.affine import Axis, Bindings
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.limits import require_memory

_BYTES_A_NODE, _BYTES_AN_EDGE = 48, 250
"""Peak memory while listing, including the labels or weights computed from the list."""

_MOST_EDGES = 2**53
"""Edges are counted in floats, which are exact below this."""

_ITEMS_A_NODE = 32
_MOST_EDGES_TO_SHOW = 1_000_000


class EdgeTable(NamedTuple):
    """Edges in the order of their ids: the node id of each head, and of its tails, padded with -1."""

    ids: Ids
    heads: Ids
    tails: Ids


class Edges(NamedTuple):
    """Edges of one clause. `points.source` is the head's node id."""

    clause: Clause
    points: Points
    ids: Ids

    def take(self, rows: Any) -> Edges:
        return Edges(self.clause, self.points.take(rows), self.ids[rows])


def ids_of(pieces: list[Edges]) -> Ids:
    """The ids of all these edges, in order."""
    ids = np.concatenate([piece.ids for piece in pieces] or [np.zeros(0, np.int64)])
    ids.sort()
    return ids


def _numbered(
    outer: Points, rules: list[tuple[Rule, tuple[Axis, ...]]]
) -> tuple[list[tuple[Rule, Points, Ids]], Ids]:
    """Number the heads of some rules, each inside its remaining repeats, within each point of `outer`.

    Returns (rule, heads, the outer point of each head) for each rule, and the number of heads at each outer
    point. A head's `source` is its rank within its outer point.
    """
    outer = outer._replace(source=np.arange(len(outer.source)))
    found, counts = [], np.zeros(len(outer.source), np.int64)
    for _, group in itertools.groupby(rules, lambda x: id(x[1][0] if x[1] else x[0])):
        (rule, nest), *_ = members = list(group)
        if not nest:
            heads = outer.expand(rule.axes).where(rule.when)
            found.append(
                (rule, heads._replace(source=counts[heads.source] + ranks_within(heads.source)), heads.source)
            )
            counts = counts + np.bincount(heads.source, minlength=len(counts))
            continue
        turns = outer.expand(nest[:1])
        inner, each = _numbered(turns, [(rule, nest[1:]) for rule, nest in members])
        totals = np.bincount(turns.source, each, len(counts)).astype(np.int64)
        first = each.cumsum() - each + (counts - totals.cumsum() + totals)[turns.source]
        found += [(x, p._replace(source=p.source + first[turn]), turns.source[turn]) for x, p, turn in inner]
        counts = counts + totals
    return found, counts


class _SparseNodes:
    """Looks up node ids by binary search, for a chart that sets few of its items."""

    def __init__(self, item_of_node: Ids) -> None:
        self._nodes = np.argsort(item_of_node, kind="stable")
        self._items = item_of_node[self._nodes]

    def __getitem__(self, items: Any) -> Any:
        last = np.searchsorted(self._items, items, side="right") - 1
        return np.where(self._items[last] == items, self._nodes[last], -1)


class Listing:
    """The numbering of a bound chart's nodes, and its edges on demand."""

    def __init__(self, program: Program, bindings: Bindings, items: Space, labels: Space) -> None:
        self.items, self.labels = items, labels
        self._stages, self._ranges = program.stages, Sizes({x: bindings[x] for x in program.sizes}, {})
        self._has_gaps = program.has_gaps
        self.rules: list[tuple[Rule, Points]] = []
        """Each rule with the points of its heads, whose `source` is the node id."""
        self.count = 0
        for stage in program.stages:
            heads, counts = _numbered(
                Points.one(bindings), [(x, (stage.step, *x.loops)) for x in stage.rules]
            )
            self.rules += [
                (rule, points._replace(source=points.source + self.count)) for rule, points, _ in heads
            ]
            self.count += int(counts[0])
        require_memory(self.count, _BYTES_A_NODE, "numbering {} nodes")
        self.item_of_node = np.empty(self.count, np.int64)
        self._rule_of_node = np.empty(self.count, np.int32)
        for number, (rule, points) in enumerate(self.rules):
            self.item_of_node[points.source] = points.ids(rule.head, items)
            self._rule_of_node[points.source] = number
        self.item_of_node.flags.writeable = False

    def rule_of(self, node: int) -> Rule:
        return self.rules[int(self._rule_of_node[node])][0]

    @functools.cached_property
    def node_of_item(self) -> Ids | _SparseNodes:
        """The node id of each item; -1 if it is never set, and at the indices `DROPPED` and `ABSENT`."""
        is_sparse = count_of(self.items) > _ITEMS_A_NODE * self.count > 0
        return _SparseNodes(self.item_of_node) if is_sparse else self.node_of_every_item

    @functools.cached_property
    def node_of_every_item(self) -> Ids:
        require_memory(count_of(self.items), 8, "numbering {} items")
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
        """Whether it may have more edges than this, by a bound. Unlike `first_edge`, it lists nothing."""
        return sum(map(self._ranges.most_edges, self._stages)) > edges

    @property
    def has_many_edges(self) -> bool:
        """Whether there are too many edges to display. Alternatives count whatever their conditions."""
        rules = self.rules if self.may_have(_MOST_EDGES_TO_SHOW) else []
        counts = (heads.counts_along(clause.axes).sum() for rule, heads in rules for clause in rule.clauses)
        return bool(sum(counts) > _MOST_EDGES_TO_SHOW)

    def edges(self, nodes: NDArray[Any] | None = None, bytes_each: int = _BYTES_AN_EDGE) -> list[Edges]:
        """The edges into these nodes, or all, by clause. `bytes_each` is the caller's peak per edge."""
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
        next_id = self.first_edge[nodes]
        for clause in rule.clauses:
            if clause.leaf:
                continue
            points = self._kept(clause, rows.expand(clause.axes).where(clause.when))
            ids = next_id[points.source] + ranks_within(points.source)
            next_id = next_id + np.bincount(points.source, minlength=len(nodes))
            if len(ids):
                yield Edges(clause, points._replace(source=nodes[points.source]), ids)

    def _kept(self, clause: Clause, points: Points) -> Points:
        """Remove the alternatives that have a tail that is dropped or never set."""
        for tail in clause.tails if clause.has_dropped or self._has_gaps else ():
            ids = points.ids(tail, self.items)
            points = points.take((ids == ABSENT) | (self.node_of_item[ids] >= 0))
        return points

    def _count(self, clause: Clause, heads: Points) -> Any:
        size = len(heads.source)
        rows = heads._replace(source=np.arange(size))
        if clause.has_dropped or clause.when or self._has_gaps:
            chunks = rows.in_chunks(clause.axes, clause.when)
            return sum(np.bincount(self._kept(clause, x).source, minlength=size) for x in chunks)
        return heads.counts_along(clause.axes) if clause.axes else 1
