"""Initial assignments of frames to states. There are several heuristics, since each fails on some data."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.semirings.semiring import Floats

_SAMPLE = 4096
"""Frames from which centres are found."""


def guesses(features: Floats, sizes: Ids, n: int, rng: np.random.Generator) -> Iterator[tuple[str, Ids]]:
    """Yields a heuristic's name and its assignment, endlessly: five fixed ones, then random ones in turn."""
    widest = max(len(features) / (4 * n), 4)

    def local() -> Floats:
        return _local_averages(features, width=round(3 * (widest / 3) ** rng.random()))

    yield "k-means", _clusters(features, n, rng)
    yield "windows", _clusters(_local_averages(features, round(widest**0.5) + 1), n, rng)
    yield "quantiles", _quantiles(features @ _main_axis(features), n)
    yield "spread", _quantiles(_local_averages(np.square(features).sum(axis=1, keepdims=True), 9)[:, 0], n)
    yield "stretches", np.concatenate([np.arange(size) * n // max(size, 1) for size in sizes])
    while True:
        yield "random centres", _nearest(features, _sample(features, n, rng))
        yield "windows", _clusters(local(), n, rng)
        yield "random cuts", _random_cuts(features @ rng.normal(size=features.shape[1]), n, rng)
        yield "random segments", _random_segments(len(features), n, rng)


def agreeing(guess: Ids, labels: Ids, n: int) -> Ids:
    """Permutes the guess's states to best match the known labels, then overwrites it with those labels."""
    from scipy.optimize import linear_sum_assignment

    known = labels >= 0
    _, names = linear_sum_assignment(pair_counts(guess[known], labels[known], n), maximize=True)
    return np.where(known, labels, names[guess])


def pair_counts(first: Ids, second: Ids, n: int) -> Floats:
    return np.bincount(first * n + second, minlength=n * n).reshape(n, n).astype(np.float64)


def _clusters(features: Floats, n: int, rng: np.random.Generator) -> Ids:
    from scipy.cluster.vq import kmeans2

    sample = _sample(features, min(len(features), _SAMPLE), rng)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster only makes a poor start
        trials = [kmeans2(sample, _far_apart(sample, n, rng), minit="matrix") for _ in range(3)]
    centres, _ = min(trials, key=lambda trial: np.square(sample - trial[0][trial[1]]).sum())
    return _nearest(features, centres)


def _far_apart(points: Floats, n: int, rng: np.random.Generator) -> Floats:
    """k-means++ seeding. Unlike SciPy's, it allows more centres than there are distinct points."""
    centres, distances = [], np.full(len(points), np.inf)
    chances = np.ones(len(points))
    for _ in range(n):
        centres.append(rng.choice(points, p=chances / chances.sum()))
        distances = np.minimum(distances, np.square(points - centres[-1]).sum(axis=1))
        chances = distances + 1e-12
    return np.array(centres)


def _sample(features: Floats, count: int, rng: np.random.Generator) -> Floats:
    return rng.choice(features, count, replace=count > len(features))


def _nearest(features: Floats, centres: Floats) -> Ids:
    nearest: Ids = np.argmax(features @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)
    return nearest


def _local_averages(features: Floats, width: int) -> Floats:
    from scipy.ndimage import uniform_filter1d

    return np.asarray(uniform_filter1d(features, width, axis=0))


def _main_axis(features: Floats) -> Floats:
    return np.asarray(np.linalg.eigh(features.T @ features).eigenvectors[:, -1])


def _quantiles(values: Floats, n: int) -> Ids:
    return np.argsort(np.argsort(values, kind="stable")) * n // len(values)


def _random_cuts(values: Floats, n: int, rng: np.random.Generator) -> Ids:
    return np.searchsorted(np.quantile(values, np.sort(rng.random(n - 1))), values)


def _random_segments(frames: int, n: int, rng: np.random.Generator) -> Ids:
    cuts = np.sort(rng.integers(frames, size=4 * n - 1))
    return rng.permutation(4 * n)[np.searchsorted(cuts, np.arange(frames))] % n
