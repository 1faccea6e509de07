"""Gamma emissions."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from hyperdp.learn.families.emissions import Numeric
from hyperdp.learn.families.family import UNVISITED, may_overflow, parameter, ratio
from hyperdp.learn.families.observations import Columns, Design
from hyperdp.semirings.semiring import Floats

# The counterpart of a variance floor: no standard deviation is learned below 0.1% of its mean.
GREATEST_SHAPE = 1e6
# From the first guesses below, Newton's method reaches full precision in this many steps.
STEPS = 6


class _Amounts(Columns):
    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.require(self.values > 0, "positive, for gamma emissions")
        self.design = Design(self, self.values, np.log(self.values))


class Gamma(Numeric):
    """Positive amounts, independent across features: `shape` and `scale` are (N, F)."""

    shape: Any = parameter("positive", axes=2)
    scale: Any = parameter("positive", axes=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._agree("features", 1, "shape", "scale")

    @may_overflow
    def log_density(self, data: _Amounts) -> Floats:
        from scipy.special import gammaln

        self._require_complete()
        norm = gammaln(self.shape) + self.shape * np.log(self.scale)
        return data.design.combine(-norm, -1 / self.scale, self.shape - 1)

    def statistics(self, data: _Amounts, weights: Floats) -> tuple[Floats, ...]:
        return data.design.sums(weights)

    def estimated(self, statistics: tuple[Floats, ...], smoothing: float = 0.0) -> Self:
        self._require_complete()
        count, total, total_log = statistics
        mean, mean_log = ratio(total, count), ratio(total_log, count)
        visited = (count > UNVISITED) & (mean > 0)
        mean, shape = np.where(visited, mean, 1), self.shape
        if "scale" in self.frozen:
            shape = _inverse_digamma(np.where(visited, mean_log - np.log(self.scale), 0))
        elif "shape" not in self.frozen:
            shape = np.minimum(_free_shape(np.log(mean) - mean_log), np.maximum(GREATEST_SHAPE, shape))
        return self._learned(
            shape=np.where(visited, shape, self.shape), scale=np.where(visited, mean / shape, self.scale)
        )

    def sample(self, states: Any, rng: np.random.Generator) -> Floats:
        self._require_complete()
        # A small shape gives draws that round to 0, which the family could not then score.
        return np.asarray(np.maximum(rng.gamma(self.shape[states], self.scale[states]), np.finfo(float).tiny))

    def _encoded(self, X: Any) -> Columns:
        return _Amounts(X)

    def _pooled(self, data: Columns) -> dict[str, Floats]:
        return {"shape": np.ones(data.n_features), "scale": np.where(data.centre > 0, data.centre, 1.0)}


def _free_shape(gap: Floats) -> Floats:
    """Solves log(shape) - digamma(shape) = gap, by Newton's method on 1 / shape."""
    from scipy.special import digamma, zeta

    gap = np.maximum(gap, 1e-10)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(STEPS):
        shape = 1 / (1 / shape + (np.log(shape) - digamma(shape) - gap) / (shape - shape**2 * zeta(2, shape)))
    return np.asarray(shape)


def _inverse_digamma(value: Floats) -> Floats:
    from scipy.special import digamma, zeta

    shape = np.where(value > -2.22, np.exp(value) + 0.5, -1 / (np.minimum(value, -2.22) + np.euler_gamma))
    for _ in range(STEPS):
        shape = shape - (digamma(shape) - value) / zeta(2, shape)
    return shape
