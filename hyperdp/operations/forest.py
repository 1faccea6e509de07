"""A graph as plain arrays of ids, which an operation can edit and turn back into a graph."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import NoPathError
from hyperdp.graph import Hypergraph, Inputs, transform
from hyperdp.graph.checks.demands import Region, entries_read
from hyperdp.graph.grids import Space, shapes_of
from hyperdp.graph.labeling import plain_labels, prefixes
from hyperdp.graph.listing import Edges
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, NARROW, Formulas, Ids, Rows, reads_of, stage_of
from hyperdp.graph.rules import ABSENT, BY_ID, DROPPED, Clause, Operand, Placed
from hyperdp.graph.symbolic.affine import affine
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.passes import edge_marginals
from hyperdp.passes.api.weights import subgraph
from hyperdp.semirings import Boolean

BYTES_AN_EDGE = 400
"""The peak memory of an operation, from listing the edges to building the new graph."""


class Alternatives(NamedTuple):
    """One row of item ids and label ids for each alternative, padded with `ABSENT`.

    A head takes its alternatives in the order of their `clause`, and each clause has its own running product
    and its own formulas. `values` has a column for each of their axes.
    """

    clause: int
    heads: Ids
    tails: Ids
    labels: Ids
    running: Ids
    values: Ids
    formulas: Formulas = Formulas()


class Forest(NamedTuple):
    """`nodes` holds item ids in the order of definition, and `leaves` those of them that are leaves.

    The labels and the inputs are those of `source`.
    """

    source: Hypergraph
    items: Space
    nodes: Ids
    leaves: Ids
    root: int
    alternatives: list[Alternatives]
    public: Ids | None = None
    names: Sequence[Any] | None = None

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
            kinds = zip(
                *((part.tails, part.labels, part.running, part.values) for part in parts), strict=True
            )
            clauses.append((heads[order], [_stacked(kind)[order] for kind in kinds], parts[0].formulas))
        # Wide edges get stages of their own, so that they do not pad the rest.
        is_wide = np.zeros(len(self.nodes), bool)
        for heads, tables, _ in clauses:
            for table in tables[:3]:
                is_wide[heads[(table[:, NARROW:] != ABSENT).any(axis=1)]] = True
        is_leaf, stages = np.isin(self.nodes, self.leaves), []
        for start, stop in itertools.pairwise([0, *np.flatnonzero(np.diff(is_wide)) + 1, len(self.nodes)]):
            rows = [self._rows(start, stop, *clause) for clause in clauses]
            rows = rows or [Rows(self.nodes[start:stop], np.zeros(stop - start, np.int64), [], [], [])]
            rows[0].counts[is_leaf[start:stop]] = LEAF
            stages.append(stage_of(*rows))
        name, index = self.items.locate(self.root)
        root = Operand(name, tuple(map(affine, index)))
        source = self.source
        inputs = Inputs(**shapes_of(source.program.inputs, source.sizes))
        program = Program(
            self.items, source.labels, tuple(stages), root, self.public, inputs, names=self.names
        )
        values = {name: source.inputs[name] for name in program.deciding}
        return Hypergraph(program, None, values, open_labels=source.open_labels)

    def _rows(self, start: int, stop: int, heads: Ids, tables: list[Ids], formulas: Formulas) -> Rows:
        first = np.searchsorted(heads, np.arange(start, stop + 1))
        *kinds, values = (list(table[first[0] : first[-1]].T) for table in tables)
        tails, labels, running = ([x for x in kind if (x != ABSENT).any()] for kind in kinds)
        return Rows(self.nodes[start:stop], np.diff(first), tails, labels, running, values, formulas)


def padded(table: Ids, width: int) -> Ids:
    """The table, padded with `ABSENT` to at least `width` columns."""
    return np.pad(table, [(0, 0), (0, max(width - table.shape[1], 0))], constant_values=ABSENT)


def _stacked(tables: tuple[Ids, ...]) -> Ids:
    width = max(table.shape[1] for table in tables)
    return np.concatenate([padded(table, width) for table in tables])


def kept(pieces: list[Edges], ids: Ids, mask: NDArray[np.bool_]) -> list[Edges]:
    """The edges that `mask` keeps. It has one entry for each of the sorted edge ids `ids`."""
    chosen = (piece.take(mask[np.searchsorted(ids, piece.ids)]) for piece in pieces)
    return [piece for piece in chosen if len(piece.ids)]


def trimmed(graph: Hypergraph, pieces: list[Edges], if_empty: str) -> Forest:
    """Keep only the nodes and edges on some derivation of the root that uses these edges alone."""
    listing = graph.listing

    def touched(heads: Ids, tails: Ids) -> Ids:
        return np.unique(np.concatenate([[graph.root.id], heads, tails[tails >= 0]]))

    table = listing.table(pieces)
    part = subgraph(graph, touched(table.heads, table.tails), pieces)
    used = edge_marginals(part, transform(part, np.ones(len(table.ids))), weight_type=Boolean)
    if not used.any() and not listing.is_leaf[graph.root.id]:
        raise NoPathError(if_empty)
    nodes = touched(table.heads[used], table.tails[used])
    clauses = _clauses_of(graph)
    alternatives = [_alternatives(graph, x, *clauses[x.clause]) for x in kept(pieces, table.ids, used)]
    leaves = nodes[listing.is_leaf[nodes]]
    # A stored leaf has no condition, so one that depends on the tables becomes an edge with no tails.
    for rule, heads in listing.rules:
        for clause in rule.clauses:
            if clause.leaf and clauses[clause][1].when:
                points = heads.take(np.isin(heads.source, leaves))
                alternatives.append(
                    _alternatives(graph, Edges(clause, points, points.source), *clauses[clause])
                )
                leaves = np.setdiff1d(leaves, points.source)
    item_of, program = listing.item_of_node, graph.program
    root = int(item_of[graph.root.id])
    return Forest(
        graph, graph.items, item_of[nodes], item_of[leaves], root, alternatives, program.public, program.names
    )


def _clauses_of(graph: Hypergraph) -> dict[Clause, tuple[int, Formulas]]:
    """Each clause's number in a `Forest`, and its formulas. Clauses without formulas share numbers."""
    program = graph.program
    formulas = {at.clause: _formulas_of(at, graph) for at in program.clauses}
    own_numbers, clauses = itertools.count(len(formulas)), {}
    for rule in program.rules:
        computes = any(any(formulas[x]) for x in rule.clauses)
        runs = any(x.running for x in rule.clauses)
        for position, clause in enumerate(rule.clauses):
            clauses[clause] = next(own_numbers) if computes else position if runs else 0, formulas[clause]
    return clauses


def _formulas_of(at: Placed, graph: Hypergraph) -> Formulas:
    """The formulas to keep. Sizes and integer inputs are fixed, so only conditions on tables can fail."""
    clause = at.clause
    when = [x for x in at.rule.when + clause.when if any(y.kind == "real" for y in _entries_in(x))]
    indices = [formula(x) for operand in clause.operands for x in operand.index]
    reads = reads_of(clause) if at.rule.head.grid == BY_ID else [x for x in indices if _entries_in(x)]
    kinds = [tuple(x.substitute(graph.sizes) for x in kind) for kind in (clause.scores, when, reads)]
    axes = tuple(axis for axis in at.axes if any(x.uses(axis) for kind in kinds for x in kind))
    return Formulas(axes, *kinds)


def _entries_in(found: Formula) -> list[Formula]:
    return [node for node, _ in entries_read(found, Region()) if node.op == "read"]


def _alternatives(graph: Hypergraph, edges: Edges, clause: int, formulas: Formulas) -> Alternatives:
    heads, labels = graph.listing.item_of_node[edges.points.source], plain_labels(edges, graph.labels)
    tails = edges.points.id_columns(edges.clause.tails, graph.items)
    columns = [edges.points.bindings[axis] for axis in formulas.axes]
    values = np.array(columns, np.int64).reshape(len(columns), len(heads)).T
    if not edges.clause.running:
        return Alternatives(clause, heads, tails, labels, labels[:, :0], values, formulas)
    # Removed edges still contribute to a running product, so they stay as dropped alternatives.
    run = prefixes(edges, graph.labels)
    all_tails, all_labels = (
        np.full((len(run.labels), width), ABSENT) for width in (max(tails.shape[1], 1), labels.shape[1])
    )
    all_tails[:, 0] = DROPPED
    all_tails[run.last], all_labels[run.last] = padded(tails, 1), labels
    # Kernels evaluate formulas for those too, so each borrows the axis values of the next kept edge.
    following = np.repeat(np.arange(len(heads)), np.diff(run.last, prepend=-1))
    return Alternatives(
        clause, heads[following], all_tails, all_labels, run.labels, values[following], formulas
    )
