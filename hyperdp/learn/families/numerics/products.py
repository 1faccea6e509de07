"""Matrix products over the frames, in pieces that BLAS runs on one thread.

Threads gain little on such thin matrices, and on a busy machine their waiting costs ten times the product.
"""

from __future__ import annotations

import numpy as np

from hyperdp.semirings.semiring import Floats

_ON_ONE_THREAD = 2**18
"""The most multiply-adds that OpenBLAS runs on one thread."""

_FEWEST_FRAMES = 128


def by_frame(design: Floats, coefficients: Floats) -> Floats:
    """`design.T @ coefficients.T`: (K, T) and (N, K) give (T, N)."""
    result = np.empty((design.shape[1], len(coefficients)))
    for piece in _pieces(len(result), coefficients.size):
        np.matmul(design[:, piece].T, coefficients.T, out=result[piece])
    return result


def by_state(design: Floats, weights: Floats) -> Floats:
    """`(design @ weights).T`: (K, T) and (T, N) give (N, K)."""
    first, *others = (
        design[:, x] @ weights[x] for x in _pieces(len(weights), len(design) * weights.shape[1])
    )
    return sum(others, first).T


def _pieces(frames: int, work_a_frame: int) -> list[slice]:
    size = _ON_ONE_THREAD // max(work_a_frame, 1)
    if size >= frames or size < _FEWEST_FRAMES:
        return [slice(None)]
    return [slice(start, start + size) for start in range(0, frames, size)]
