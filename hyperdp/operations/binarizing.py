"""The same derivations, with at most two tails on each edge."""

from __future__ import annotations

import math

import numpy as np

from hyperdp.graph import Hypergraph, Items
from hyperdp.graph.grids import count_of, tables_of
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import ABSENT
from hyperdp.operations.forest import BYTES_AN_EDGE, Alternatives, Forest, padded, trimmed


def binarize(graph: Hypergraph) -> Hypergraph:
    """Rewrite a graph so that each edge has at most two tails.

    An edge `a <- b c d` becomes `a <- p d`, which keeps the label, and `p <- b c`, which has none. Edges that
    start with the same tails share their new nodes. O(edges log edges).

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.

    Returns
    -------
    Hypergraph
        A graph with the same derivations, which the same scores weigh.
    """
    require_graph(graph)
    forest = trimmed(graph, graph.listing.edges(None, BYTES_AN_EDGE), "the root has no derivation")
    parts, added, places = forest.alternatives, [], forest.positions()
    first_item = next_item = count_of(forest.items)
    needed_at = []
    while any(len(_wide(part)) for part in parts):
        wide = [_wide(part) for part in parts]
        starts = [padded(part.tails[rows], 2)[:, :2] for part, rows in zip(parts, wide, strict=True)]
        users = [places[part.heads[rows]] for part, rows in zip(parts, wide, strict=True)]
        pairs, which = np.unique(np.concatenate(starts), axis=0, return_inverse=True)
        new = next_item + np.arange(len(pairs))
        added.append(Alternatives(0, new, pairs, pairs[:, :0], pairs[:, :0], pairs[:, :0]))
        needed_at.append(np.full(len(pairs), len(forest.nodes)))
        np.minimum.at(needed_at[-1], which.ravel(), np.concatenate(users))
        joined = np.split(new[which.ravel()], np.cumsum([len(rows) for rows in wide])[:-1])
        parts, next_item = list(map(_shortened, parts, wide, joined)), next_item + len(pairs)
    # A new node comes just before the first node that needs it.
    nodes = np.concatenate([np.arange(first_item, next_item), forest.nodes])
    order = np.argsort(np.concatenate([*needed_at, np.arange(len(forest.nodes))]), kind="stable")
    forest = forest._replace(nodes=nodes[order], alternatives=parts + added)
    return (_with_items(forest, next_item - first_item) if added else forest).graph()


def _wide(part: Alternatives) -> Ids:
    return np.flatnonzero((part.tails[:, 2:] != ABSENT).any(axis=1))


def _shortened(part: Alternatives, rows: Ids, joined: Ids) -> Alternatives:
    """Replace the first two tails of these rows by the items `joined`."""
    if not len(rows):
        return part
    tails = part.tails[:, :-1].copy()
    tails[rows] = np.column_stack([joined, part.tails[rows, 2:]])
    return part._replace(tails=tails)


def _with_items(forest: Forest, count: int) -> Forest:
    """Add `count` items after the existing ones, which keep their ids and names."""
    shapes, public = {name: table.shape for name, table in tables_of(forest.items).items()}, forest.public
    if list(shapes) == ["item"]:  # an array of ids, whose items are named by number
        rows, *rest = shapes["item"]
        shapes["item"] = (rows + -(-count // math.prod(rest)), *rest)
    else:
        name = "partial"
        while name in shapes:
            name += "_"
        shapes[name] = (count,)
    if public is not None:
        public = np.concatenate([public, public[-1] + 1 + np.arange(count)])
    items, names = Items(**shapes), forest.names
    if names is not None:
        names = [*names, *(f"partial[{k}]" for k in range(count_of(items) - len(names)))]
    return forest._replace(items=items, public=public, names=names)
