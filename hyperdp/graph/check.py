"""Checks a chart of known sizes point by point, and names what is wrong with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from hyperdp.errors import ChartError, TooLargeError
from hyperdp.graph.affine import Lookup
from hyperdp.graph.listing import Listing
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rules import ABSENT, BY_ID, Clause, Rule

_EDGES_AT_ONCE = 2**20
_MOST_EDGES = 10**11
"""Checking this many takes about an hour."""


def check(program: Program, listing: Listing, name: Callable[[int], str]) -> None:
    """Raise unless each item is set once, before any use, and every index lies in its grid."""
    if not listing.count:
        raise ChartError("the chart sets no item")
    twice = listing.node_of_item[listing.item_of_node] != np.arange(listing.count)
    if twice.any():
        raise ChartError(f"{name(listing.item_of_node[twice.argmax()])} is set twice")
    if listing.may_have(_MOST_EDGES) and (edges := listing.first_edge[-1]) > _MOST_EDGES:
        raise TooLargeError(
            f"the chart is not proved valid, and checking it would take {edges:,} edges one by one; "
            f"the most is {_MOST_EDGES:,}"
        )
    steps = [stage.step for stage in program.stages for _ in stage.rules]
    for step, (rule, heads) in zip(steps, listing.rules, strict=True):
        if rule.head.grid == BY_ID and _rows_are_in_order(rule, heads, listing):
            continue
        # The heads of one rule at one step are set together, so none of them may read another.
        at = heads.bindings[step]
        earliest = np.maximum.accumulate(np.where(np.diff(at, prepend=at[:1] - 1) != 0, heads.source, 0))
        rows = heads._replace(source=np.arange(len(earliest)))
        for clause in rule.clauses:
            for points in _in_chunks(rows, clause):
                for label in clause.labels + clause.running:
                    points.ids(label, listing.labels)
                for tail in clause.tails:
                    items = points.ids(tail, listing.items)
                    nodes = listing.node_of_item[items]
                    early = (items >= 0) & ((nodes < 0) | (nodes >= earliest[points.source]))
                    if early.any():
                        user = listing.item_of_node[heads.source[points.source[early.argmax()]]]
                        raise ChartError(
                            f"{name(items[early.argmax()])} is used before it is set, by {name(user)}"
                        )
            if clause.running and rule.head.grid != BY_ID:
                _check_prefixes(clause, rows, listing)


def _rows_are_in_order(rule: Rule, heads: Points, listing: Listing) -> bool:
    """A quick look at CSR, whose ids are known to be in range: each row's latest tail precedes its head."""
    nodes = listing.node_of_item.astype(np.int32 if listing.count < 2**31 else np.int64)
    nodes[np.flatnonzero(listing.node_of_item[:ABSENT] < 0)] = listing.count
    for clause in rule.clauses:
        counts = heads.extent(clause.axes[0])[1]
        starts = (np.cumsum(counts) - counts)[counts > 0]
        columns = [x.index.values for tail in clause.tails for x in tail.index if isinstance(x, Lookup)]
        if len(starts) and not all(
            (np.maximum.reduceat(nodes.take(x), starts) < heads.source[counts > 0]).all() for x in columns
        ):
            return False
    return True


def _in_chunks(heads: Points, clause: Clause) -> Iterator[Points]:
    size, start = 16, 0
    while start < len(heads.source):
        points = heads.take(slice(start, start + size)).expand(clause.axes)
        yield points
        start += size
        size = max(1, min(8 * size, size * _EDGES_AT_ONCE // (len(points.source) + 1)))


def _check_prefixes(clause: Clause, heads: Points, listing: Listing) -> None:
    """A running product reads from position 0, even where its axis starts later."""
    if any(start.terms or start.constant > 0 for start in clause.axes[0].starts):
        earlier, prefixes = clause.prefixes()
        for points in _in_chunks(heads, Clause((earlier,))):
            for label in prefixes:
                points.ids(label, listing.labels)
