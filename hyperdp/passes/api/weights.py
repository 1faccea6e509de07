"""Converts the weights that a user passes to a graph and tables that the kernels can read."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Items, Labels, Weights
from hyperdp.graph.checks.proof import take_as_valid
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.listing import Edges
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, NARROW, Ids, Rows, stage_of
from hyperdp.graph.rules import ABSENT, Operand
from hyperdp.graph.symbolic.affine import affine
from hyperdp.graph.weights import per_edge, plain_only, required
from hyperdp.semirings import Semiring, Viterbi
from hyperdp.semirings.semiring import Arrays, as_float64, first_entry

PER_EDGE = "weights"


class Weighed(NamedTuple):
    """One table for each grid of labels; with `by_edge`, one table with a weight for each edge."""

    ring: Semiring
    tables: Arrays
    by_edge: bool


def weighed(graph: Hypergraph, weights: Any, weight_type: Semiring | None) -> Weighed:
    require_graph(graph)
    if not isinstance(weights, Weights):
        ring = required(weight_type)
        return Weighed(ring, _in_range({PER_EDGE: per_edge(graph, "weights", weights, ring)}, ring), True)
    if weights.graph is not graph and not weights.graph.is_like(graph):
        raise InputError("weights belong to another graph")
    ring = required(weight_type or weights.weight_type)
    declared = weights.weight_type
    if declared is not None and (declared.one, declared.zero) != (ring.one, ring.zero):
        raise InputError(f"weights were declared as {declared}, and cannot be read as {ring}")
    if graph.program.has_scores:
        return Weighed(ring, {PER_EDGE: np.asarray(Weights(graph, weights.tables(ring), ring))}, True)
    return Weighed(ring, _in_range(plain_only(graph, weights.tables(ring), ring), ring), False)


def _in_range(tables: Arrays, ring: Semiring) -> Arrays:
    """Raise if a long double would round to the semiring's zero, which would forbid its edges."""
    for name, table in tables.items():
        if table.itemsize > 8 and ring.zero == 0 and (lost := (table != 0) & (as_float64(table) == 0)).any():
            raise InputError(f"{first_entry(name, table, lost)}, too small for float64; pass log scores")
    return tables


def logs_of(table: NDArray[Any]) -> NDArray[np.float64]:
    """The logs of probabilities, taken before a long double is rounded. NaN for a negative one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return as_float64(np.log(table if table.itemsize > 8 else as_float64(table)))


def checked_logs(tables: Arrays) -> Arrays:
    """Tables of `Real` or `Viterbi` weights as log scores."""
    for name, table in tables.items():
        Viterbi.check(name, table)
    return {name: logs_of(table) for name, table in tables.items()}


def listed(graph: Hypergraph) -> Hypergraph:
    """The same nodes and edges as CSR, with node ids for items and edge ids for labels."""
    key = ("listed", *graph.sizes.values(), *(x.tobytes() for x in graph.inputs.values()))
    if graph.program.memo.get("listed", [None])[0] != key:
        graph.program.memo["listed"] = (
            key,
            subgraph(graph, np.arange(len(graph.nodes)), graph.listing.edges()),
        )
    return graph.program.memo["listed"][1]  # type: ignore[no-any-return]


def subgraph(graph: Hypergraph, nodes: Ids, pieces: list[Edges]) -> Hypergraph:
    """The CSR graph of these sorted nodes and their edges, both renumbered from 0."""
    listing = graph.listing
    table = listing.table(pieces)
    heads, tails = (
        np.searchsorted(nodes, table.heads),
        np.where(table.tails < 0, ABSENT, np.searchsorted(nodes, table.tails)),
    )
    counts = np.bincount(heads, minlength=len(nodes))
    first = np.concatenate([[0], np.cumsum(counts)])
    wide = np.bincount(heads, (tails[:, NARROW:] >= 0).any(axis=1), len(nodes)) > 0
    counts[listing.is_leaf[nodes]] = LEAF
    cuts = [0, *np.flatnonzero(np.diff(wide)) + 1, len(nodes)]
    stages = []
    for start, stop in itertools.pairwise(cuts):
        edges = np.arange(first[start], first[stop])
        columns = [column for column in tails[edges].T if (column >= 0).any()]
        stages.append(stage_of(Rows(np.arange(start, stop), counts[start:stop], columns, [edges], [])))
    root = Operand("node", (affine(int(np.searchsorted(nodes, graph.root.id))),))
    program = Program(Items(node=len(nodes)), Labels(**{PER_EDGE: len(heads)}), tuple(stages), root)
    take_as_valid(program)
    return Hypergraph(program)
