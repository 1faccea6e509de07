"""Weights of any ordered kind as log scores, so that operations compare them on one scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Weights, transform
from hyperdp.passes.weighing import PER_EDGE, weighed
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Tropical, Viterbi


def log_scores(
    graph: Hypergraph, weights: Any, weight_type: Semiring | None
) -> tuple[Semiring, Weights | NDArray[np.float64]]:
    """The semiring that the weights were given in, and the same weights as log scores."""
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    if ring not in (LogViterbi, Log, Viterbi, Real, Tropical):
        raise InputError(
            f"weights in {ring} cannot be read as scores: use hd.LogViterbi or hd.Log for log scores, "
            "hd.Viterbi or hd.Real for probabilities, or hd.Tropical for costs"
        )
    logs = {}
    for name, table in tables.items():
        values = table.astype(np.float64, copy=False)
        (Viterbi if ring is Real else ring).check(name, values)
        with np.errstate(divide="ignore"):
            logs[name] = (
                np.log(values) if ring in (Viterbi, Real) else -values if ring is Tropical else values
            )
    return ring, logs[PER_EDGE] if by_edge else transform(graph, logs, LogViterbi)


def with_tails(scores: NDArray[Any], chart: NDArray[Any], tails: NDArray[Any]) -> NDArray[np.float64]:
    """The log score of each edge, plus that of each of its tails in `chart`."""
    return np.asarray(scores + np.where(tails >= 0, chart[tails], 0.0).sum(axis=1))
