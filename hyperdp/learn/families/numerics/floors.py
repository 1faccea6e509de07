"""Variance floors, and the test for states that have collapsed onto them."""

from __future__ import annotations

import numpy as np

from hyperdp.learn.families.observations import Columns
from hyperdp.semirings.semiring import Floats

# For values that are not rounded, the floor is this fraction of the square of `Columns.scale`.
RELATIVE_FLOOR = 1e-6
# The reciprocal of a smaller variance nears overflow.
LEAST_FLOOR = 1e-305
# In units of the floor: a variance up to the first is on it, and one beyond the second is clear of it.
ON_FLOOR, CLEAR = 1 + 1e-4, 2.0


def variance_floor(data: Columns) -> Floats:
    """For each feature, the variance at which a normal density gives one rounded value probability 1.

    Any narrower, and a state would gain likelihood from the rounding alone.
    """
    steps = np.array([_resolution(x[seen]) for x, seen in zip(data.values.T, data.observed.T, strict=True)])
    return np.asarray(np.maximum(steps**2 / (2 * np.pi), RELATIVE_FLOOR * data.scale**2).clip(LEAST_FLOOR))


def collapsed(variances: Floats) -> tuple[int, int] | None:
    """The first state and direction whose variance is on the floor, from (N, K) multiples of the floor.

    A direction in which every state is near the floor does not count: the data itself has no more spread.
    """
    found = np.argwhere((variances <= ON_FLOOR) & (variances.max(axis=0) > CLEAR))
    return (int(found[0, 0]), int(found[0, 1])) if len(found) else None


def _resolution(column: Floats) -> float:
    """The rounding step: the lower quartile of the gaps between distinct values, robust to imputed ones."""
    values = np.unique(column)
    gaps = np.diff(values)
    gaps = gaps[gaps > 1e-14 * np.abs(values[1:])]
    return float(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else 0.0
