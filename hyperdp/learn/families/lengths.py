"""The built-in parametric duration families. Each parameter has one value for each state."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.learn.families.family import parameter
from hyperdp.learn.families.parametric import ParametricDurations
from hyperdp.semirings.semiring import Floats

# A Weibull's log probabilities fall so fast that, beyond this, they would count as impossible.
_LARGEST_LOG_HAZARD = 20.0


class _Shifted(ParametricDurations):
    """A length is `min_length` plus a count."""

    def _extra(self, lengths: Floats) -> Floats:
        return np.maximum(lengths - self._shortest[:, None], 0)


class Geometric(_Shifted):
    """After `min_length` frames, a segment goes on with probability `stay`, as in an HMM.

    >>> Geometric(stay=[0.5, 0.9]).mean
    array([ 2., 10.])
    """

    stay: Any = parameter("probability")

    def log_weight(self, lengths: Floats, stay: Floats) -> Floats:
        return self._extra(lengths) * np.log(stay)

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"stay": 1 - 1 / (means - self._shortest + 1)}

    def _natural_cap(self) -> int:
        return self._least_cap

    def _from_cap(self, weights: Floats, parameters: dict[str, Floats]) -> tuple[Floats, Floats, Floats]:
        stay = np.where(self._longest < np.inf, 0, parameters["stay"])
        return weights[..., 0] - np.log1p(-stay), np.log(stay), np.log1p(-stay)


class ShiftedPoisson(_Shifted):
    """`min_length` plus a Poisson count with mean `rate`."""

    rate: Any = parameter("positive")

    def log_weight(self, lengths: Floats, rate: Floats) -> Floats:
        from scipy.special import gammaln

        extra = self._extra(lengths)
        return np.asarray(extra * np.log(rate) - gammaln(extra + 1))

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"rate": means - self._shortest}


class NegativeBinomial(_Shifted):
    """`min_length` plus a count with mean `rate` and variance `rate + rate² / shape`.

    A `shape` of 1 is geometric, and a large one nearly Poisson.
    """

    rate: Any = parameter("positive")
    shape: Any = parameter("positive", search=(1e-4, 1e4))

    def log_weight(self, lengths: Floats, rate: Floats, shape: Floats) -> Floats:
        from scipy.special import gammaln

        extra = self._extra(lengths)
        return np.asarray(gammaln(extra + shape) - gammaln(extra + 1) - extra * np.log1p(shape / rate))

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"rate": means - self._shortest, "shape": np.ones(len(means))}


class DiscreteGamma(ParametricDurations):
    """In proportion to the gamma density of mean `mu` and variance `mu² / shape`.

    A `shape` of 1, the least, is geometric, as in an HMM. A larger one is more regular, without limit.

    >>> DiscreteGamma(mu=[6, 60], shape=[30, 4]).mean.round(2)
    array([ 6., 60.])
    """

    mu: Any = parameter("positive")
    shape: Any = parameter("at least 1")

    def log_weight(self, lengths: Floats, mu: Floats, shape: Floats) -> Floats:
        relative = lengths / mu
        return np.asarray(shape * (np.log(relative) - (relative - 1)) - np.log(lengths))

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"mu": _exponential_scale(means - self._shortest), "shape": np.ones(len(means))}


class DiscreteWeibull(ParametricDurations):
    """A length exceeds d with probability `exp(-(d / scale) ** shape)`.

    A `shape` of 1, the least, is geometric, as in an HMM. With a larger one, long segments soon end.
    """

    scale: Any = parameter("positive")
    shape: Any = parameter("at least 1")

    def log_weight(self, lengths: Floats, scale: Floats, shape: Floats) -> Floats:
        def log_cumulative_hazard(until: Floats) -> Floats:
            return np.minimum(shape * np.log(until / scale), _LARGEST_LOG_HAZARD)

        in_last_frame = log_cumulative_hazard(lengths) + np.log(-np.expm1(shape * np.log1p(-1 / lengths)))
        ends = np.where(in_last_frame < -36, in_last_frame, np.log(-np.expm1(-np.exp(in_last_frame))))
        return np.asarray(ends - np.exp(log_cumulative_hazard(lengths - 1)))

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"scale": _exponential_scale(means - self._shortest), "shape": np.ones(len(means))}


def _exponential_scale(extra: Floats) -> Floats:
    """That of the geometric distribution whose lengths exceed the shortest by `extra` on average."""
    return 1 / np.log1p(1 / extra)


class LogNormal(ParametricDurations):
    """In proportion to the log-normal density: log lengths have about mean `mu` and deviation `sigma`."""

    mu: Any = parameter(search=(-30, 30))
    sigma: Any = parameter("positive", search=(1e-6, 10))

    def log_weight(self, lengths: Floats, mu: Floats, sigma: Floats) -> Floats:
        logs = np.log(lengths)
        return (logs - mu) ** 2 * (-0.5 / sigma**2) - logs

    def guess(self, means: Floats) -> dict[str, Any]:
        sigma = np.full(len(means), 0.8) if self.sigma is None else self.sigma
        return {"mu": np.log(means) - sigma**2 / 2, "sigma": sigma}
