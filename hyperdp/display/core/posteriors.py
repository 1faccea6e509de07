"""The posteriors of the few nodes and hyperedges that a picture shows, with no array over all hyperedges."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Edge, EdgeTable, Hypergraph, Weights
from hyperdp.graph.rows import Ids
from hyperdp.graph.weights import weigh
from hyperdp.operations.scores import with_tails
from hyperdp.passes import inside, outside
from hyperdp.passes.api.weights import PER_EDGE, checked_logs, weighed
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Viterbi
from hyperdp.semirings.semiring import Floats

_IN_LOGS = {Real: Log, Log: Log, Viterbi: LogViterbi, LogViterbi: LogViterbi}


class Posteriors:
    """Marginals divided by the total at the root. Inside and outside run in logs, to avoid underflow."""

    def __init__(self, graph: Hypergraph, weights: Any, weight_type: Semiring) -> None:
        if weight_type not in _IN_LOGS:
            raise InputError(
                f"weight_type is {weight_type}; posteriors need Real, Log, Viterbi or LogViterbi"
            )
        given, tables, self.by_edge = weighed(graph, weights, weight_type)
        self.graph, self.ring = graph, _IN_LOGS[given]
        self.tables = tables if self.ring is given else checked_logs(tables)
        logs = self.tables[PER_EDGE] if self.by_edge else Weights(graph, self.tables, self.ring)
        self.inside: Floats = inside(graph, logs, self.ring)
        self.outside: Floats = outside(graph, logs, self.inside, self.ring)
        self.total = float(self.inside[graph.root.id])
        self._known: dict[int, float] = {}
        if self.total == -np.inf:
            raise NoPathError("the root weighs zero, so there are no posteriors to draw")

    def of_nodes(self, ids: ArrayLike) -> Floats:
        """The posteriors of the nodes with these ids."""
        ids = np.asarray(ids)
        return self._share(self.inside[ids] + self.outside[ids])

    def of_edges(self, edges: EdgeTable) -> Floats:
        """The posterior of each row of an edge table."""
        below = with_tails(self._weigh(edges.ids), self.inside, edges.tails)
        return self._share(self.outside[edges.heads] + below)

    def of_edge(self, edge: Edge) -> float:
        """The posterior of one hyperedge. It is cached, since several hooks ask for it."""
        if edge.id not in self._known:
            tails = np.array([[tail.id for tail in edge.tail]], dtype=np.int64)
            row = EdgeTable(np.array([edge.id]), np.array([edge.head.id]), tails)
            self._known[edge.id] = self.of_edges(row).item()
        return self._known[edge.id]

    def of_arcs(self, tails: Collection[int], heads: Collection[int]) -> Iterator[tuple[int, int, float]]:
        """The tail, head and posterior of each hyperedge into `heads` whose first tail is among `tails`."""
        edges = self.graph.edge_table(list(heads))
        shown = np.isin(edges.tails[:, :1], list(tails)).any(axis=1)
        edges = EdgeTable(*(column[shown] for column in edges))
        firsts = edges.tails[:, :1].ravel()
        return zip(firsts.tolist(), edges.heads.tolist(), self.of_edges(edges).tolist(), strict=True)

    def _weigh(self, ids: Ids) -> Floats:
        if self.by_edge:
            return unmasked(self.tables[PER_EDGE][ids])
        return weigh(self.graph, self.graph.listing.edges_by_id(ids), self.ring, self.tables)

    def _share(self, log_marginals: Floats) -> Floats:
        shares: Floats = np.exp(log_marginals - self.total)
        return shares
