"""Poisson emissions."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.learn.families.emissions import Numeric
from hyperdp.learn.families.family import UNVISITED, Floats, parameter, ratio
from hyperdp.learn.families.observations import Columns, Design

# A state that has seen only zeros keeps every count possible.
LEAST_RATE = 1e-10


class _Counts(Columns):
    def __init__(self, X: Any) -> None:
        from scipy.special import gammaln

        super().__init__(X)
        self.require((self.values >= 0) & (self.values == np.floor(self.values)), "a count: 0, 1, 2, ...")
        self.design = Design(self, self.values, gammaln(self.values + 1))


class Poisson(Numeric):
    """Counts, independent across features: `rate` is (N, F)."""

    rate: Any = parameter("positive", axes=2)

    def log_density(self, data: _Counts) -> Floats:
        self._require_complete()
        return data.design.combine(-self.rate, np.log(self.rate), np.full(self.rate.shape, -1.0))

    def statistics(self, data: _Counts, weights: Floats) -> tuple[Floats, ...]:
        return data.design.sums(weights)[:2]

    def estimated(self, statistics: tuple[Floats, ...], smoothing: float = 0.0) -> Self:
        self._require_complete()
        count, total = statistics
        rate = np.maximum(ratio(total, count), np.minimum(LEAST_RATE, self.rate))
        return self._learned(rate=np.where(count > UNVISITED, rate, self.rate))

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[np.int64]:
        self._require_complete()
        return np.asarray(rng.poisson(self.rate[states]))

    def _encoded(self, X: Any) -> Columns:
        return _Counts(X)

    def _pooled(self, data: Columns) -> dict[str, Floats]:
        return {"rate": np.maximum(data.centre, LEAST_RATE)}
