"""The protocol of emission families, and the part of it that numeric families share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.learn.families.family import AtBound, Family
from hyperdp.learn.families.observations import Columns, as_numeric_table
from hyperdp.semirings.semiring import Floats


class Emissions(ABC):
    """What each state emits. A family of your own needs only `log_density` and `updated`.

    No method changes the family; those that learn return a new one.
    """

    @abstractmethod
    def log_density(self, data: Any) -> Floats:
        """The (T, N) log density of each frame in each state; 0 for a missing frame."""

    @abstractmethod
    def updated(self, data: Any, weights: Floats, smoothing: float = 0.0) -> Self:
        """The M-step: the family that maximises `(weights * log_density(data)).sum()`."""

    def adapted(self, X: Any) -> Self:
        """With what depends on the raw observations alone, such as their symbols or their scale."""
        return self

    def digest(self, X: Any) -> Any:
        """The frames of this part of the data that `adapted` must see, or None if a sample will do."""
        return None if type(self).adapted is Emissions.adapted else X

    def encode(self, X: Any) -> Any:
        """The `data` that the other methods take: by default X itself, as floats if it holds objects."""
        array = np.asarray(X)
        try:
            return as_numeric_table(array).reshape(array.shape) if array.dtype == object else array
        except InputError:
            return array

    def features(self, data: Any) -> Floats:
        """A standardised (T, K) table without NaN, in which to look for clusters to start from."""
        array = np.asarray(data)
        if array.dtype.kind not in "biuf":
            array = np.unique(array.astype(str), return_inverse=True)[1].reshape(array.shape)
        return Columns(array).standardised

    def started(self, data: Any, weights: Floats) -> Self:
        """With every unset parameter estimated from these (T, N) soft assignments."""
        return self.updated(data, weights)

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[Any]:
        """An observation for each of `states`."""
        raise InputError(f"{type(self).__name__} cannot be sampled; define its sample(states, rng)")

    def at_bound(self) -> AtBound | None:
        """The first learned parameter that is held at a bound, which makes a fit degenerate."""
        return None

    @property
    def locations(self) -> Floats | None:
        """(N, K) means, by which a fit sorts the states of a built-in family; None leaves their order."""
        return None

    @property
    def n_parameters(self) -> int:
        """How many numbers are free to be learned."""
        raise InputError(f"{type(self).__name__} does not count its parameters; define its n_parameters")

    @property
    def n_states(self) -> int | None:
        """The number of states, or None if any will do."""
        return None

    @property
    def is_complete(self) -> bool:
        """Whether every parameter has a value: by default, whether no attribute is None."""
        return all(value is not None for value in vars(self).values())


class AdditiveEmissions(Emissions):
    """A family whose M-step needs only sums over the frames, so it can be fitted to a Dask bag.

    In place of `updated`, it has `statistics` and `estimated`.
    """

    @abstractmethod
    def statistics(self, data: Any, weights: Floats) -> Any:
        """An array, or a tuple or dict of them, whose sum over parts of the data is that of the whole."""

    @abstractmethod
    def estimated(self, statistics: Any, smoothing: float = 0.0) -> Self:
        """The M-step, from the statistics of all the data."""

    def updated(self, data: Any, weights: Floats, smoothing: float = 0.0) -> Self:
        return self.estimated(self.statistics(data, weights), smoothing)


def is_additive(family: Emissions) -> TypeGuard[AdditiveEmissions]:
    """A subclass that overrides `updated` has an M-step of its own, whatever statistics it inherits."""
    return type(family).updated is AdditiveEmissions.updated


class Numeric(Family, AdditiveEmissions):
    """A family over one or more numeric features. Samples are (T, F)."""

    @abstractmethod
    def _encoded(self, X: Any) -> Columns: ...

    @abstractmethod
    def _pooled(self, data: Any) -> dict[str, Floats]:
        """The parameters of one state that emits all the data."""

    @property
    def n_features(self) -> int | None:
        return next((value.shape[1] for value in self._given().values()), None)

    def encode(self, X: Any) -> Any:
        data = self._encoded(X)
        if self.n_features not in (None, data.n_features):
            raise InputError(f"X has {data.n_features} features; {type(self).__name__} has {self.n_features}")
        return data

    def features(self, data: Columns) -> Floats:
        return data.standardised

    def started(self, data: Any, weights: Floats) -> Self:
        states = weights.shape[1]
        self._require_states(states)
        if self.is_complete:
            return self
        # A state that the weights leave out keeps the pooled values.
        pooled = {name: np.stack([value] * states) for name, value in self._pooled(data).items()}
        held = self._filled(**pooled).replace(frozen=tuple(self._given()))
        return held.updated(data, weights).replace(frozen=self.frozen)
