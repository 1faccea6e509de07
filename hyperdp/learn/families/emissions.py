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
    """The base class of emission families: the distribution of the observations in each state.

    A family of your own needs only `log_density` and `updated`. No method changes the family; those that
    learn return a new one.
    """

    @abstractmethod
    def log_density(self, data: Any) -> Floats:
        """The log density of each frame in each state.

        Parameters
        ----------
        data : object
            The observations, as `encode` returns them.

        Returns
        -------
        ndarray of shape (T, N)
            The row of a missing frame is 0.
        """

    @abstractmethod
    def updated(self, data: Any, weights: Floats, smoothing: float = 0.0) -> Self:
        """The M-step.

        Parameters
        ----------
        data : object
            The observations, as `encode` returns them.
        weights : ndarray of shape (T, N)
            The posterior of each state at each frame.
        smoothing : float, default 0
            A pseudocount, which a family may ignore.

        Returns
        -------
        Self
            A new family that maximises `(weights * log_density(data)).sum()`.
        """

    def adapted(self, X: Any) -> Self:
        """A copy with the settings that depend only on the raw data, such as its symbols or its scale."""
        return self

    def digest(self, X: Any) -> Any:
        """The frames of `X`, one partition, that `adapted` must see; or None if a subsample will do."""
        return None if type(self).adapted is Emissions.adapted else X

    def encode(self, X: Any) -> Any:
        """Converts raw observations to the form that the other methods take.

        Parameters
        ----------
        X : array_like of shape (T,) or (T, F)
            The observations.

        Returns
        -------
        object
            By default `X` as an array, converted to floats if it holds numbers as objects.
        """
        array = np.asarray(X)
        try:
            return as_numeric_table(array).reshape(array.shape) if array.dtype == object else array
        except InputError:
            return array

    def features(self, data: Any) -> Floats:
        """A standardised (T, K) array without NaN, which is clustered to initialise EM."""
        array = np.asarray(data)
        if array.dtype.kind not in "biuf":
            array = np.unique(array.astype(str), return_inverse=True)[1].reshape(array.shape)
        return Columns(array).standardised

    def started(self, data: Any, weights: Floats) -> Self:
        """A copy to start EM from, with each unset parameter estimated from (T, N) soft assignments."""
        return self.updated(data, weights)

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[Any]:
        """Draws observations.

        Parameters
        ----------
        states : array_like of int
            The state of each frame.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray
            An observation for each of `states`.
        """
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
        """The number of free parameters, for AIC and BIC."""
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
    """An emission family with additive sufficient statistics, which can be fitted to a Dask bag.

    Define `log_density`, and `statistics` and `estimated` in place of `updated`.
    """

    @abstractmethod
    def statistics(self, data: Any, weights: Floats) -> Any:
        """The expected sufficient statistics of one part of the data.

        Parameters
        ----------
        data : object
            The observations, as `encode` returns them.
        weights : ndarray of shape (T, N)
            The posterior of each state at each frame.

        Returns
        -------
        ndarray, or a tuple or dict of them
            Their sum over the parts must equal the statistics of all the data.
        """

    @abstractmethod
    def estimated(self, statistics: Any, smoothing: float = 0.0) -> Self:
        """The M-step.

        Parameters
        ----------
        statistics : object
            The sum of `statistics` over all the data.
        smoothing : float, default 0
            A pseudocount, which a family may ignore.

        Returns
        -------
        Self
            A new family.
        """

    def updated(self, data: Any, weights: Floats, smoothing: float = 0.0) -> Self:
        return self.estimated(self.statistics(data, weights), smoothing)


def is_additive(family: Emissions) -> TypeGuard[AdditiveEmissions]:
    """Whether the M-step goes through `statistics`. It does not in a subclass that overrides `updated`."""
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
