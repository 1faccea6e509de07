"""A graph as plain arrays of ids, which an operation can edit and turn back into a graph."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import NoPathError
from hyperdp.graph import Hypergraph, transform
from hyperdp.graph.affine import affine
from hyperdp.graph.grids import Space
from hyperdp.graph.labeling import plain_labels, prefixes
from hyperdp.graph.listing import Edges
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, NARROW, Ids, Rows, stage_of
from hyperdp.graph.rules import ABSENT, DROPPED, Operand
from hyperdp.passes import edge_marginals
from hyperdp.passes.weighing import subgraph
from hyperdp.semirings import Boolean

BYTES_AN_EDGE = 400
"""At the peak of an operation, from the listing to the new graph."""


class Alternatives(NamedTuple):
    """One row of item ids and label ids for each alternative, padded with `ABSENT`.

    A head takes its alternatives in the order of their `clause`, and each clause has its own running product.
    """

    clause: int
    heads: Ids
    tails: Ids
    labels: Ids
    running: Ids


class Forest(NamedTuple):
    """`nodes` holds item ids in the order of definition, and `leaves` those of them that are leaves."""

    items: Space
    labels: Space
    nodes: Ids
    leaves: Ids
    root: int
    alternatives: list[Alternatives]
    public: Ids | None = None
    open_labels: bool = False

    def positions(self) -> Ids:
        """The place in `nodes` of each item id."""
        places = np.zeros(self.nodes.max() + 1, np.int64)
        places[self.nodes] = np.arange(len(self.nodes))
        return places

    def graph(self) -> Hypergraph:
        places, clauses = self.positions(), []
        for number in sorted({part.clause for part in self.alternatives}):
            parts = [part for part in self.alternatives if part.clause == number]
            heads = places[np.concatenate([part.heads for part in parts])]
            order = np.argsort(heads, kind="stable")
            kinds = zip(*((part.tails, part.labels, part.running) for part in parts), strict=True)
            clauses.append((heads[order], [_stacked(kind)[order] for kind in kinds]))
        # Wide edges get stages of their own, so that they do not pad the rest.
        is_wide = np.zeros(len(self.nodes), bool)
        for heads, tables in clauses:
            for table in tables:
                is_wide[heads[(table[:, NARROW:] != ABSENT).any(axis=1)]] = True
        is_leaf, stages = np.isin(self.nodes, self.leaves), []
        for start, stop in itertools.pairwise([0, *np.flatnonzero(np.diff(is_wide)) + 1, len(self.nodes)]):
            rows = [self._rows(start, stop, *clause) for clause in clauses or [(self.nodes[:0], [])]]
            rows[0].counts[is_leaf[start:stop]] = LEAF
            stages.append(stage_of(*rows))
        name, index = self.items.locate(self.root)
        root = Operand(name, tuple(map(affine, index)))
        program = Program(self.items, self.labels, tuple(stages), root, self.public)
        return Hypergraph(program, open_labels=self.open_labels)

    def _rows(self, start: int, stop: int, heads: Ids, tables: list[Ids]) -> Rows:
        first = np.searchsorted(heads, np.arange(start, stop + 1))
        columns = [[x for x in table[first[0] : first[-1]].T if (x != ABSENT).any()] for table in tables]
        return Rows(self.nodes[start:stop], np.diff(first), *(columns or [[], [], []]))


def padded(table: Ids, width: int) -> Ids:
    """With at least this many columns."""
    return np.pad(table, [(0, 0), (0, max(width - table.shape[1], 0))], constant_values=ABSENT)


def _stacked(tables: tuple[Ids, ...]) -> Ids:
    width = max(table.shape[1] for table in tables)
    return np.concatenate([padded(table, width) for table in tables])


def kept(pieces: list[Edges], ids: Ids, mask: NDArray[np.bool_]) -> list[Edges]:
    """The edges that `mask` keeps. It has one entry for each of the sorted edge ids `ids`."""
    chosen = (piece.take(mask[np.searchsorted(ids, piece.ids)]) for piece in pieces)
    return [piece for piece in chosen if len(piece.ids)]


def trimmed(graph: Hypergraph, pieces: list[Edges], if_empty: str) -> Forest:
    """What lies on some derivation of the root that uses these edges alone."""
    listing = graph.listing

    def touched(heads: Ids, tails: Ids) -> Ids:
        return np.unique(np.concatenate([[graph.root.id], heads, tails[tails >= 0]]))

    table = listing.table(pieces)
    part = subgraph(graph, touched(table.heads, table.tails), pieces)
    used = edge_marginals(part, transform(part, np.ones(len(table.ids))), weight_type=Boolean)
    if not used.any() and not listing.is_leaf[graph.root.id]:
        raise NoPathError(if_empty)
    nodes = touched(table.heads[used], table.tails[used])
    numbers = {
        clause: number if any(x.running for x in rule.clauses) else 0
        for rule, _ in listing.rules
        for number, clause in enumerate(rule.clauses)
    }
    return Forest(
        graph.items,
        graph.labels,
        listing.item_of_node[nodes],
        listing.item_of_node[nodes[listing.is_leaf[nodes]]],
        int(listing.item_of_node[graph.root.id]),
        [_alternatives(graph, piece, numbers[piece.clause]) for piece in kept(pieces, table.ids, used)],
        graph.program.public,
        graph.open_labels,
    )


def _alternatives(graph: Hypergraph, edges: Edges, clause: int) -> Alternatives:
    heads, labels = graph.listing.item_of_node[edges.points.source], plain_labels(edges, graph.labels)
    tails = edges.points.id_columns(edges.clause.tails, graph.items)
    if not edges.clause.running:
        return Alternatives(clause, heads, tails, labels, labels[:, :0])
    # A running product passes over the edges that are gone, so they stay as dropped alternatives.
    run = prefixes(edges, graph.labels)
    all_tails, all_labels = (
        np.full((len(run.labels), width), ABSENT) for width in (max(tails.shape[1], 1), labels.shape[1])
    )
    all_tails[:, 0] = DROPPED
    all_tails[run.last], all_labels[run.last] = padded(tails, 1), labels
    all_heads = np.repeat(heads, np.diff(run.last, prepend=-1))
    return Alternatives(clause, all_heads, all_tails, all_labels, run.labels)
