"""The built-in parametric duration families. Each parameter has one value for each state."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.learn.families.family import parameter
from hyperdp.learn.families.parametric import ParametricDurations
from hyperdp.semirings.semiring import Floats

# Caps the log cumulative hazard. Beyond it, a Weibull's log probabilities would count as impossible.
_LARGEST_LOG_HAZARD = 20.0


class _Shifted(ParametricDurations):
    """A length is `min_length` plus a count."""

    def _extra(self, lengths: Floats) -> Floats:
        return np.maximum(lengths - self._shortest[:, None], 0)


class Geometric(_Shifted):
    """Geometric durations, as in an HMM.

    Parameters
    ----------
    stay : array_like of shape (N,), optional
        The probability that a segment goes on, after `min_length` frames. Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.

    Examples
    --------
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
    """Durations of `min_length` plus a Poisson count.

    Parameters
    ----------
    rate : array_like of shape (N,), optional
        The mean of the count. Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.
    """

    rate: Any = parameter("positive")

    def log_weight(self, lengths: Floats, rate: Floats) -> Floats:
        from scipy.special import gammaln

        extra = self._extra(lengths)
        return np.asarray(extra * np.log(rate) - gammaln(extra + 1))

    def guess(self, means: Floats) -> dict[str, Any]:
        return {"rate": means - self._shortest}


class NegativeBinomial(_Shifted):
    """Durations of `min_length` plus a negative binomial count, of variance `rate + rate² / shape`.

    Parameters
    ----------
    rate : array_like of shape (N,), optional
        The mean of the count. Learned if not given.
    shape : array_like of shape (N,), optional
        A shape of 1 is geometric, and a large one nearly Poisson. Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.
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
    """Durations with probabilities proportional to a gamma density, of variance `mu² / shape`.

    Parameters
    ----------
    mu : array_like of shape (N,), optional
        The mean of the density. Learned if not given.
    shape : array_like of shape (N,), optional
        At least 1, which is geometric, as in an HMM. A larger one makes the lengths more regular, without
        limit. Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.

    Examples
    --------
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
    """Discrete Weibull durations: a length exceeds d with probability `exp(-(d / scale) ** shape)`.

    Parameters
    ----------
    scale : array_like of shape (N,), optional
        The scale, in frames. Learned if not given.
    shape : array_like of shape (N,), optional
        At least 1, which is geometric, as in an HMM. With a larger one, the hazard grows with the length.
        Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.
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
    """The scale s of a geometric distribution, `exp(-d / s)`, whose mean is `extra` above its minimum."""
    return 1 / np.log1p(1 / extra)


class LogNormal(ParametricDurations):
    """Durations with probabilities proportional to a log-normal density.

    Parameters
    ----------
    mu, sigma : array_like of shape (N,), optional
        Roughly the mean and the standard deviation of the log lengths. Learned if not given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.
    """

    mu: Any = parameter(search=(-30, 30))
    sigma: Any = parameter("positive", search=(1e-6, 10))

    def log_weight(self, lengths: Floats, mu: Floats, sigma: Floats) -> Floats:
        logs = np.log(lengths)
        return (logs - mu) ** 2 * (-0.5 / sigma**2) - logs

    def guess(self, means: Floats) -> dict[str, Any]:
        sigma = np.full(len(means), 0.8) if self.sigma is None else self.sigma
        return {"mu": np.log(means) - sigma**2 / 2, "sigma": sigma}
