"""Gradients and Hessian-vector products of a weighted sum of the sequences' log partitions."""

from __future__ import annotations

import numpy as np

from hyperdp.passes.queries import inference
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.queries.statistics import apart, cleaned
from hyperdp.passes.runtime.batch import Mode
from hyperdp.semirings.dual import Dual, DualOfScores
from hyperdp.semirings.semiring import Arrays, Floats


def gradient(problem: Problem, names: tuple[str, ...], weights: Floats) -> dict[str, Floats]:
    if (weights != weights[:1]).any():
        return _gathered(problem, inference.posteriors(apart(problem, names), names)[1], weights)
    counts = inference.posteriors(problem, names)[1]
    for table in counts.values():
        table *= weights[:1].sum()
    return counts


def covariance(
    problem: Problem, direction: Arrays | None, names: tuple[str, ...], weights: Floats
) -> dict[str, Floats]:
    """A Hessian-vector product; with None, the covariance of each entry's count with a path's score."""
    each, inputs = apart(cleaned(problem), tuple(problem.tables)), problem.batch.inputs
    features = each.tables if direction is None else direction
    other = {
        name: np.array(
            np.broadcast_to(features.get(name, 0.0), problem.tables[name].shape), np.float64
        ).reshape(x.shape)
        for name, x in inputs.items()
        if name in problem.tables and direction is not None
    }
    pairs = {
        name: np.stack([table, np.where(table > -np.inf, features.get(name, 0.0), 0.0)], axis=-1)
        for name, table in each.tables.items()
    }
    ring = DualOfScores if direction is None and problem.batch.graph.program.has_scores else Dual
    return _gathered(
        problem, inference.tangents(each._replace(tables=pairs, other=other), ring, names), weights
    )


def _spread(problem: Problem, name: str, values: Floats) -> Floats:
    """Reshape one value for each sequence to broadcast against a table that is not shared."""
    batch, table = problem.batch, problem.tables[name]
    if not batch.is_batched:
        return values.reshape(())
    if batch.modes[list(problem.tables).index(name)] is Mode.PACKED:
        values = values.repeat(np.diff(batch.starts))
    return values.reshape(-1, *[1] * (table.ndim - 1))


def _gathered(problem: Problem, counts: Arrays, weights: Floats) -> dict[str, Floats]:
    """Each sequence's counts times its weight, and summed where the table is shared."""
    each, found = apart(problem, tuple(counts)), {}
    for (name, table), mode in zip(problem.tables.items(), problem.batch.modes, strict=True):
        if name in counts:
            own = np.asarray(counts[name] * _spread(each, name, weights))
            is_summed = problem.batch.is_batched and mode.is_shared
            found[name] = np.asarray(own.sum(axis=0)).reshape(table.shape) if is_summed else own
    return found


def gradient_for(
    problem: Problem, other: Problem, names: tuple[str, ...], weights: Floats
) -> dict[str, Floats]:
    """`gradient`, laid out as the tables of another problem are, which may share others among sequences."""
    return _gathered(other, inference.posteriors(apart(problem, names), names)[1], weights)
