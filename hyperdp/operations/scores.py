"""Weights of any ordered kind as log scores, so that operations compare them on one scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Weights, transform
from hyperdp.passes.api.weights import PER_EDGE, checked_logs, weighed
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Tropical, Viterbi
from hyperdp.semirings.semiring import as_float64


def log_scores(
    graph: Hypergraph, weights: Any, weight_type: Semiring | None
) -> tuple[Semiring, Weights | NDArray[np.float64]]:
    """The semiring that the weights were given in, and the weights as log scores, -inf where forbidden."""
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    if ring not in (LogViterbi, Log, Viterbi, Real, Tropical):
        raise InputError(
            f"weights in {ring} cannot be read as scores: use hd.LogViterbi or hd.Log for log scores, "
            "hd.Viterbi or hd.Real for probabilities, or hd.Tropical for costs"
        )
    if ring in (Viterbi, Real):
        logs = checked_logs(tables)
    else:
        logs = {name: as_float64(table) for name, table in tables.items()}
        for name, table in logs.items():
            ring.check(name, table)
            logs[name] = -table if ring is Tropical else table
    return ring, unmasked(logs[PER_EDGE]) if by_edge else transform(graph, logs, LogViterbi)


def with_tails(scores: NDArray[Any], chart: NDArray[Any], tails: NDArray[Any]) -> NDArray[np.float64]:
    """The log score of each edge, plus that of each of its tails in `chart`."""
    return np.asarray(scores + np.where(tails >= 0, chart[tails], 0.0).sum(axis=1))
