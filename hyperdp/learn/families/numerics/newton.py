"""Newton's method on many small, independent problems at once."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from hyperdp.semirings.semiring import Floats

SPACING = 1e-3
LONGEST_STEP = 2.0
MOST_STEPS = 60
# A problem is solved when the next step promises less than this.
LEAST_GAIN = 1e-12
# A step is rounded to this many bits, and to this grid. Finite differences magnify rounding errors, so
# without it, weights that differ in their last digit would give maxima that differ in their fifth.
STEP_BITS, GRID = 10, 2.0**-28


def maximise(
    terms: Callable[[list[Floats]], Floats], weights: Floats, start: Floats, low: Floats, high: Floats
) -> Floats:
    """For each of the N rows of `start`, a local maximum within the bounds that is no worse than it.

    The objective is the sum of K `terms` times the (N, K) `weights`. `terms` takes P coordinates that
    broadcast to (3, ..., 3, N), and gives values of the shape (3, ..., 3, N, K).
    Each varies along one axis only, so a term in one coordinate is computed 3 times, not 3^P.
    """
    size = start.shape[1]
    offsets, slopes, curvatures = _stencil(size)
    low, high = np.minimum(low, start), np.maximum(high, start)

    def around(point: Floats) -> tuple[Floats, Floats]:
        """The terms at the point, and how far the objective rises to each point of the stencil."""
        values = terms([x + offset for x, offset in zip(point.T, offsets, strict=True)])
        values = values.reshape(-1, *weights.shape)
        middle = values[3**size // 2]
        return middle, np.vecdot(values - middle, weights).T

    point, (here, rise) = start, around(start)
    reach = np.full(len(point), LONGEST_STEP)
    for _ in range(MOST_STEPS):
        rise[~np.isfinite(rise).all(axis=1)] = 0
        gradient, hessian = rise @ slopes, (rise @ curvatures).reshape(-1, size, size)
        free = np.where(gradient > 0, point < high, point > low)
        step = _uphill(gradient * free, hessian * (free[:, :, None] & free[:, None, :]))
        length = np.maximum(np.abs(step).max(axis=1), 1e-300)
        step *= (np.minimum(reach, length) / length)[:, None]
        moving = (gradient * step).sum(axis=1) > LEAST_GAIN
        if not moving.any():
            break
        trial = np.clip(point + _rounded(step), low, high)
        there, its_rise = around(trial)
        better = moving & (np.vecdot(there - here, weights) > 0)
        point = np.where(better[:, None], trial, point)
        here, rise = np.where(better[:, None], there, here), np.where(better[:, None], its_rise, rise)
        # A step shorter than the stencil fails only on rounding error, so there is no more to gain.
        length = np.minimum(reach, length)
        reach = np.where(better, np.minimum(2 * reach, LONGEST_STEP), length / 4 * (length > SPACING))
    return point


def _rounded(step: Floats) -> Floats:
    unit = np.maximum(np.ldexp(1.0, np.frexp(step)[1] - STEP_BITS), GRID)
    return np.asarray(np.rint(step / unit) * unit)


def _uphill(gradient: Floats, hessian: Floats) -> Floats:
    """Newton's step, with the Hessian's eigenvalues made negative so that it is an ascent direction."""
    curvature, axes = np.linalg.eigh(hessian)
    along = (gradient[:, None, :] @ axes) / np.maximum(np.abs(curvature), 1e-10)[:, None, :]
    return np.asarray((axes * along).sum(axis=2))


@functools.cache
def _stencil(size: int) -> tuple[list[Floats], Floats, Floats]:
    """The offsets of a grid of 3^size points, and the weights of central differences on it."""
    line = np.array([-SPACING, 0, SPACING])
    by_order = [np.array([0.0, 1, 0]), line / (2 * SPACING**2), np.array([1, -2, 1]) / SPACING**2]

    def weights(*axes: int) -> Floats:
        return np.asarray(functools.reduce(np.kron, [by_order[axes.count(axis)] for axis in range(size)]))

    return (
        [line.reshape(3, *[1] * (size - axis)) for axis in range(size)],
        np.column_stack([weights(i) for i in range(size)]),
        np.column_stack([weights(i, j) for i in range(size) for j in range(size)]),
    )
