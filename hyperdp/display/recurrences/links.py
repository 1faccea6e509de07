"""The lines of a recurrence's picture, each from a tail of a hyperedge to its head."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.display.core.entries import is_internal
from hyperdp.display.core.posteriors import Posteriors
from hyperdp.graph import Hypergraph, Path, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats


class Shares(NamedTuple):
    """Item ids, and the expected uses of the hyperedge that joins them."""

    tails: Ids
    heads: Ids
    uses: Floats


class Links(NamedTuple):
    """Item ids, and the row of the path's choices that each link comes from."""

    tails: Ids
    heads: Ids
    choices: Ids


def links_of(path: Path) -> Links:
    """The (tail, head) pairs of a path. A nested choice is skipped: its tails link to the enclosing item."""
    found, heads = [np.zeros((3, 0), np.int64)], path.derivations.heads
    for at, points in path.derivations.taken:
        for tail in at.clause.tails:
            found.append(np.stack([points.ids(tail, path.graph.items), heads[points.source], points.source]))
    tails, heads, choices = np.concatenate(found, axis=1)
    return Links(tails, _holders(path.graph, tails, heads), choices)


def all_links(graph: Hypergraph, weights: Weights) -> Shares:
    """A link for each tail of each hyperedge, with its marginal; no links if the graph is large."""
    if not graph.is_small or graph.listing.has_many_edges:
        return Shares(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    edges, items = graph.edge_table(), graph.listing.item_of_node
    rows, places = np.nonzero(edges.tails >= 0)
    tails = items[edges.tails[rows, places]]
    heads = _holders(graph, tails, items[edges.heads[rows]])
    return Shares(tails, heads, Posteriors(graph, weights, Log).of_edges(edges)[rows])


def readers(graph: Hypergraph, links: Links | Shares) -> Ids:
    """The heads that read an item of the user's grids."""
    return links.heads[~_are_internal(graph, links.tails)]


def _holders(graph: Hypergraph, tails: Ids, heads: Ids) -> Ids:
    """`heads`, with each internal item replaced by the item that reads it."""
    inner = _are_internal(graph, tails)
    nested, first = np.unique(tails[inner], return_index=True)
    holders, heads = heads[inner][first], heads.copy()
    while (is_nested := np.isin(heads, nested)).any():
        heads[is_nested] = holders[np.searchsorted(nested, heads[is_nested])]
    return heads


def _are_internal(graph: Hypergraph, items: Ids) -> NDArray[np.bool_]:
    found = np.zeros(len(items), bool)
    for name, table in tables_of(graph.items).items():
        if is_internal(name):
            found |= table.holds(items)
    return found
