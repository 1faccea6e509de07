"""Poisson emissions."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.learn.families.emissions import Numeric
from hyperdp.learn.families.family import UNVISITED, may_overflow, parameter, ratio, states_with
from hyperdp.learn.families.observations import Columns, Design
from hyperdp.semirings.semiring import Floats

# A floor on the rates, so that a state that has seen only zeros keeps every count possible. It costs almost
# no likelihood, so a rate on it is not degenerate.
LEAST_RATE = 1e-10
# The terms of a log density are about `rate * log(rate)` and cancel. Up to this rate, ten decimals are
# accurate.
LARGE_RATE = 1e4


class _Counts(Columns):
    def __init__(self, X: Any) -> None:
        from scipy.special import gammaln

        super().__init__(X)
        self.require((self.values >= 0) & (self.values == np.floor(self.values)), "a count: 0, 1, 2, ...")
        self.design = Design(self, self.values, gammaln(self.values + 1))

    @cached_property
    def at_own_rate(self) -> Floats:
        """The log probability of each count k at rate k, by Stirling's series if k is large."""
        from scipy.special import gammaln, xlogy

        small, large = np.minimum(self.values, 1000), np.maximum(self.values, 1000)
        series = -0.5 * np.log(2 * np.pi * large) - (1 - 1 / (30 * large**2)) / (12 * large)
        exact: Floats = xlogy(small, small) - small - gammaln(small + 1)
        return np.where(self.values < 1000, exact, series)


class Poisson(Numeric):
    """Poisson emissions, for counts. The features are independent given the state.

    Parameters
    ----------
    rate : array_like of shape (N, F) or (N,), optional
        The mean count of each state and feature. Learned if not given.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.

    Examples
    --------
    >>> family = Poisson(rate=[1, 5])
    >>> family.log_density(family.encode([0, 4])).round(2)
    array([[-1.  , -5.  ],
           [-4.18, -1.74]])
    """

    rate: Any = parameter("positive", axes=2)

    @may_overflow
    def log_density(self, data: _Counts) -> Floats:
        self._require_complete()
        result = data.design.combine(-self.rate, np.log(self.rate), np.full(self.rate.shape, -1.0))
        for state in states_with(self.rate > LARGE_RATE):
            terms = data.at_own_rate - _half_deviance(data.values, self.rate[state])
            result[:, state] = data.zeroed(terms).sum(axis=1)
        return result

    def statistics(self, data: _Counts, weights: Floats) -> tuple[Floats, ...]:
        return data.design.sums(weights)[:2]

    def estimated(self, statistics: tuple[Floats, ...], smoothing: float = 0.0) -> Self:
        self._require_complete()
        count, total = statistics
        rate = np.maximum(ratio(total, count), np.minimum(LEAST_RATE, self.rate))
        return self._learned(rate=np.where(count > UNVISITED, rate, self.rate))

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[np.int64]:
        self._require_complete()
        if self.rate.max() > 1e18:
            raise InputError(f"a rate is {self.rate.max():g}; counts that large do not fit in integers")
        return np.asarray(rng.poisson(self.rate[states]))

    @property
    def locations(self) -> Floats:
        return np.asarray(self.rate)

    def _encoded(self, X: Any) -> Columns:
        return _Counts(X)

    def _pooled(self, data: Columns) -> dict[str, Floats]:
        return {"rate": np.maximum(data.centre, LEAST_RATE)}


def _half_deviance(counts: Floats, rate: Floats) -> Floats:
    """`counts * log(counts / rate) - counts + rate`, without cancellation where the two are close."""
    from scipy.special import xlogy

    apart = counts - rate
    share = apart / (counts + rate)
    series = share * apart + 2 * counts * share**3 * np.polyval(1 / np.arange(9.0, 2, -2), share**2)
    return np.where(np.abs(share) < 0.02, series, xlogy(counts, counts / rate) - apart)
