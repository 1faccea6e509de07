"""The inside and outside charts of a graph, as logs, so that a long chart does not underflow."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.graph import Grid, Hypergraph, Weights
from hyperdp.passes.charts import inside, outside
from hyperdp.passes.queries import Floats
from hyperdp.passes.weighing import PER_EDGE, checked_logs, weighed
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Viterbi

_IN_LOGS = {Real: Log, Log: Log, Viterbi: LogViterbi, LogViterbi: LogViterbi}


class Halves:
    """`inside` and `outside` go by node id, and `total` is at the root. `tables` hold scores in `ring`."""

    def __init__(self, graph: Hypergraph, weights: Any, weight_type: Semiring) -> None:
        if weight_type not in _IN_LOGS:
            raise InputError(
                f"weight_type is {weight_type}; posteriors need Real, Log, Viterbi or LogViterbi"
            )
        given, tables, self.by_edge = weighed(graph, weights, weight_type)
        self.graph, self.at, self.ring = graph, graph.items, _IN_LOGS[given]
        self.tables = tables if self.ring is given else checked_logs(tables)
        logs = self.tables[PER_EDGE] if self.by_edge else Weights(graph, self.tables, self.ring)
        self.inside: Floats = inside(graph, logs, self.ring)
        self.outside: Floats = outside(graph, logs, self.inside, self.ring)
        self.total = float(self.inside[graph.root.id])

    def before(self, items: Grid) -> Floats:
        """The inside scores of a grid of items; -inf for one that is never set."""
        return self._read(self.inside, items)

    def after(self, items: Grid) -> Floats:
        """Their outside scores."""
        return self._read(self.outside, items)

    def _read(self, by_node: Floats, items: Grid) -> Floats:
        nodes = self.graph.node_ids(np.asarray(items))
        return np.where(nodes < 0, -np.inf, by_node[nodes])
