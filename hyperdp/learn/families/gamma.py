"""Gamma emissions."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families.emissions import Numeric
from hyperdp.learn.families.family import (
    DOMAINS,
    UNVISITED,
    AtBound,
    checked,
    may_overflow,
    parameter,
    ratio,
    states_with,
)
from hyperdp.learn.families.numerics.floors import collapsed, variance_floor
from hyperdp.learn.families.observations import Columns, Design
from hyperdp.semirings.semiring import Floats

# The terms of a log density are about `shape * log(shape)` and cancel. Up to this shape, ten decimals stay
# accurate. A state with a larger one is recomputed from the ratios of the values to its mean.
LARGE_SHAPE = 1e4
# From the first guesses below, Newton's method reaches full precision in this many steps.
STEPS = 6


class _Amounts(Columns):
    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.require(self.values > 0, "positive, for gamma emissions")
        self.logs = np.log(self.values)
        self.design = Design(self, self.values, self.logs)

    def around(self, mean: Floats) -> tuple[Floats, Floats]:
        """For the ratio r of each value to `mean`: r - 1, and r - 1 - log r without cancellation."""
        excess = (self.values - mean) / mean
        logs = np.where(excess > -0.5, np.log1p(np.maximum(excess, -0.5)), self.logs - np.log(mean))
        return self.zeroed(excess), self.zeroed(excess - logs)


class Gamma(Numeric):
    """Gamma emissions, for positive values. The features are independent given the state.

    Parameters
    ----------
    shape, scale : array_like of shape (N, F) or (N,), optional
        The parameters of each state and feature, whose mean is `shape * scale`. Learned if not given.
    max_shape : float or array_like of shape (F,), optional
        No shape is learned above this, so that a state cannot collapse onto one value. By default it follows
        from the resolution of the logs of the data.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.
    """

    shape: Any = parameter("positive", axes=2)
    scale: Any = parameter("positive", axes=2)
    _: KW_ONLY
    max_shape: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._agree("features", 1, "shape", "scale")
        if self.max_shape is not None:
            self._set("max_shape", checked("max_shape", self.max_shape, DOMAINS["positive"]))

    def adapted(self, X: Any) -> Self:
        data = self.encode(X)
        if self.max_shape is None:  # the variance of the logs is about 1 / shape
            return self.replace(max_shape=1 / variance_floor(Columns(data.logs)))
        if self.max_shape.shape not in ((), (data.n_features,)):
            raise InputError(
                f"max_shape has shape {self.max_shape.shape}; it must be one number, "
                f"or one for each of the {data.n_features} features"
            )
        return self

    def digest(self, X: Any) -> None:
        return None

    @may_overflow
    def log_density(self, data: _Amounts) -> Floats:
        from scipy.special import gammaln

        self._require_complete()
        norm = gammaln(self.shape) + self.shape * np.log(self.scale)
        result = data.design.combine(-norm, -1 / self.scale, self.shape - 1)
        for state in states_with(self.shape > LARGE_SHAPE):
            shape, (_, deviance) = self.shape[state], data.around(self.locations[state])
            stirling = 0.5 * np.log(shape / (2 * np.pi)) - 1 / (12 * shape)
            peak = np.where(shape > LARGE_SHAPE, stirling, shape * (np.log(shape) - 1) - gammaln(shape))
            result[:, state] = data.zeroed(peak - shape * deviance - data.logs).sum(axis=1)
        return result

    def statistics(self, data: _Amounts, weights: Floats) -> tuple[Floats, ...]:
        """Weighted sums of 1, the values, their logs, and the two terms of `around` at the current means."""
        self._require_complete()
        count, total, total_log = data.design.sums(weights)
        mean = self.locations
        excess = total / mean - count
        deviance = excess - (total_log - count * np.log(mean))
        for state in states_with(deviance < count / LARGE_SHAPE):
            excess[state], deviance[state] = (weights[:, state] @ x for x in data.around(mean[state]))
        return count, total, total_log, excess, deviance

    def estimated(self, statistics: tuple[Floats, ...], smoothing: float = 0.0) -> Self:
        self._require_complete()
        count, *sums = statistics
        mean, mean_log, excess, deviance = (ratio(x, count) for x in sums)
        visited = (count > UNVISITED) & (mean > 0)
        mean, shape = np.where(visited, mean, 1), self.shape
        if "scale" in self.frozen:
            shape = _inverse_digamma(np.where(visited, mean_log - np.log(self.scale), 0))
        elif "shape" not in self.frozen:
            near = deviance - (excess - np.log1p(np.maximum(excess, -0.5)))
            shape = _free_shape(np.where(np.abs(excess) < 0.5, near, np.log(mean) - mean_log))
            if self.max_shape is not None:
                shape = np.minimum(shape, np.maximum(self.max_shape, self.shape))
        return self._learned(
            shape=np.where(visited, shape, self.shape), scale=np.where(visited, mean / shape, self.scale)
        )

    def at_bound(self) -> AtBound | None:
        if self.frozen or self.max_shape is None:
            return None
        found = collapsed(self.max_shape / self.shape)
        return None if found is None else AtBound(found[0], "its shape at max_shape", found[1])

    @property
    def is_within_bounds(self) -> bool:
        return self.max_shape is None or bool((self.shape <= self.max_shape).all())

    @property
    def locations(self) -> Floats:
        return np.asarray(self.shape * self.scale)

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

    series, gap = 0.5 / np.maximum(gap, 1e-32) + 1 / 6, np.maximum(gap, 0.1 / LARGE_SHAPE)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(STEPS):
        shape = 1 / (1 / shape + (np.log(shape) - digamma(shape) - gap) / (shape - shape**2 * zeta(2, shape)))
    return np.where(series > LARGE_SHAPE, series, shape)


def _inverse_digamma(value: Floats) -> Floats:
    from scipy.special import digamma, zeta

    shape = np.where(value > -2.22, np.exp(value) + 0.5, -1 / (np.minimum(value, -2.22) + np.euler_gamma))
    for _ in range(STEPS):
        shape = shape - (digamma(shape) - value) / zeta(2, shape)
    return shape
