"""Whatever a user passes as weights, as a graph and tables that the kernels can read."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Items, Labels, Weights
from hyperdp.graph.affine import affine
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.listing import Edges
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, NARROW, Ids, Rows, stage_of
from hyperdp.graph.rules import ABSENT, Operand
from hyperdp.graph.weights import per_edge, required
from hyperdp.semirings import Semiring
from hyperdp.semirings.semiring import Arrays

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
        return Weighed(ring, {PER_EDGE: per_edge(graph, "weights", weights, ring)}, True)
    if weights.graph is not graph and not weights.graph.is_like(graph):
        raise InputError("weights belong to another graph")
    ring = required(weight_type or weights.weight_type)
    declared = weights.weight_type
    if declared is not None and (declared.one, declared.zero) != (ring.one, ring.zero):
        raise InputError(f"weights were declared as {declared}, and cannot be read as {ring}")
    return Weighed(ring, weights.tables(ring), False)


def listed(graph: Hypergraph) -> Hypergraph:
    """The same nodes and edges as CSR, with node ids for items and edge ids for labels."""
    key = ("listed", *graph.sizes.values())
    if graph.program.memo.get("listed", [None])[0] != key:
        graph.program.memo["listed"] = (
            key,
            subgraph(graph, np.arange(len(graph.nodes)), graph.listing.edges()),
        )
    return graph.program.memo["listed"][1]  # type: ignore[no-any-return]


def subgraph(graph: Hypergraph, nodes: Ids, pieces: list[Edges]) -> Hypergraph:
    """These sorted nodes and their edges, with ranks in place of ids."""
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
    program.memo["proven"] = True
    return Hypergraph(program)
