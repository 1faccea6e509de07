"""The posteriors of the few nodes and hyperedges that a picture shows, with no array over all hyperedges."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Edge, EdgeTable, Hypergraph
from hyperdp.graph.rows import Ids
from hyperdp.graph.weights import weigh
from hyperdp.passes import inside, outside
from hyperdp.passes.weighing import PER_EDGE, weighed
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Viterbi

Floats = NDArray[np.float64]


class Posteriors:
    """Marginals divided by the total at the root, read from one inside and one outside chart."""

    def __init__(self, graph: Hypergraph, weights: Any, weight_type: Semiring) -> None:
        if weight_type not in (Real, Log, Viterbi, LogViterbi):
            raise InputError(
                f"weight_type is {weight_type}; posteriors need Real, Log, Viterbi or LogViterbi"
            )
        self._graph = graph
        self._ring, self._tables, self._by_edge = weighed(graph, weights, weight_type)
        self._known: dict[int, float] = {}
        chart = inside(graph, weights, weight_type=weight_type)
        self._inside = self._as_logs(chart)
        self._outside = self._as_logs(outside(graph, weights, chart, weight_type=weight_type))
        self._total = self._inside[graph.root.id]
        if self._total == -np.inf:
            raise NoPathError("the root weighs zero, so there are no posteriors to draw")

    def of_nodes(self, ids: ArrayLike) -> Floats:
        """By node id."""
        ids = np.asarray(ids)
        return self._share(self._inside[ids] + self._outside[ids])

    def of_edges(self, edges: EdgeTable) -> Floats:
        """For each row of an edge table."""
        below = np.where(edges.tails >= 0, self._inside[edges.tails], 0.0).sum(axis=1)
        return self._share(self._outside[edges.heads] + self._as_logs(self._weigh(edges.ids)) + below)

    def of_edge(self, edge: Edge) -> float:
        """For one hyperedge, remembered since several hooks ask."""
        if edge.id not in self._known:
            tails = np.array([[tail.id for tail in edge.tail]], dtype=np.int64)
            row = EdgeTable(np.array([edge.id]), np.array([edge.head.id]), tails)
            self._known[edge.id] = self.of_edges(row).item()
        return self._known[edge.id]

    def _weigh(self, ids: Ids) -> Floats:
        if self._by_edge:
            return self._tables[PER_EDGE][ids]
        return weigh(self._graph, self._graph.listing.edges_by_id(ids), self._ring, self._tables)

    def _share(self, log_marginals: Floats) -> Floats:
        shares: Floats = np.exp(log_marginals - self._total)
        return shares

    def _as_logs(self, values: ArrayLike) -> Floats:
        floats = np.asarray(values, dtype=np.float64)
        if self._ring in (Log, LogViterbi):
            return floats
        if (floats < 0).any():
            raise InputError("a weight is negative; posteriors need weights of zero or more")
        with np.errstate(divide="ignore"):
            return np.log(floats)
