"""First and second derivatives of a weighted sum of the sequences' log partitions, by the chart's tables."""

from __future__ import annotations

import numpy as np

from hyperdp.passes import queries
from hyperdp.passes.batch import Mode
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.queries import Problem
from hyperdp.passes.statistics import apart, cleaned
from hyperdp.semirings.dual import Dual
from hyperdp.semirings.semiring import Arrays, Floats


def gradient(problem: Problem, names: tuple[str, ...], weights: Floats) -> dict[str, Floats]:
    if (weights != weights[:1]).any():
        return _gathered(problem, queries.posteriors(apart(problem, names), names)[1], weights)
    counts = queries.posteriors(problem, names)[1]
    for table in counts.values():
        table *= weights[:1].sum()
    return counts


def covariance(
    problem: Problem, features: Arrays, names: tuple[str, ...], weights: Floats
) -> dict[str, Floats]:
    """Of each entry's use with the sum of a path's features: the Hessian times the features."""
    each = apart(cleaned(problem), tuple(problem.tables))
    pairs = {
        name: np.stack([table, np.where(table > -np.inf, features.get(name, 0.0), 0.0)], axis=-1)
        for name, table in each.tables.items()
    }
    totals, through = queries.label_totals(each._replace(tables=pairs), Dual, names)
    counts, mean = queries.posteriors(each, names)[1], totals[:, Total.ROOT + 1]
    for name in counts:
        counts[name] *= through[name][..., 1] - _spread(each, name, mean)
    return _gathered(problem, counts, weights)


def _spread(problem: Problem, name: str, values: Floats) -> Floats:
    """One value for each sequence, shaped to multiply a table of which each has its own part."""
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
