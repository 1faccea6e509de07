"""Emissions that are a mixture of Gaussians in each state."""

from __future__ import annotations

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families.emissions import AdditiveEmissions
from hyperdp.learn.families.family import (
    AtBound,
    Family,
    draw_columns,
    logarithm,
    may_overflow,
    parameter,
    proportions,
    ratio,
)
from hyperdp.learn.families.gaussian import Covariance, Gaussian
from hyperdp.learn.families.observations import Columns
from hyperdp.limits import require_memory
from hyperdp.semirings.semiring import Floats


class GaussianMixture(Family, AdditiveEmissions):
    """Emissions from a mixture of M Gaussians in each state.

    Parameters
    ----------
    n_components : int, optional
        M. By default that of the parameters given, or else 2.
    weights : array_like of shape (N, M), optional
        The mixing proportions. Learned if not given.
    mean : array_like of shape (N, M, F), optional
        The mean of each component. Learned if not given.
    variance : array_like, optional
        Of shape (N, M, F), or (N, M, F, F) with `covariance="full"`. Learned if not given.
    covariance : {"diag", "full"}, default "diag"
        The form of the covariances.
    min_variance : float or array_like of shape (F,), optional
        No variance is learned below this floor. By default it follows from the resolution of the data.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.
    """

    n_components: Any = None
    _: KW_ONLY
    weights: Any = parameter("distribution", axes=2)
    mean: Any = parameter(axes=3)
    variance: Any = parameter(axes=3)
    covariance: Covariance = "diag"
    min_variance: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._agree("components", 1, *self.parameters)
        given = next((value.shape[1] for value in self._given().values()), None)
        count = (given or 2) if self.n_components is None else self.n_components
        if not isinstance(count, int | np.integer) or count < 1 or given not in (None, count):
            right = f"{given}, as in the parameters" if given else "a positive integer"
            raise InputError(f"n_components is {count!r}; it must be {right}")
        self._set("n_components", int(count))
        self._set("min_variance", self._components.min_variance)

    @property
    def n_features(self) -> int | None:
        return self._components.n_features

    def adapted(self, X: Any) -> Self:
        return self.replace(min_variance=self._components.adapted(X).min_variance)

    def digest(self, X: Any) -> None:
        return None

    def encode(self, X: Any) -> Any:
        return self._components.encode(X)

    def features(self, data: Columns) -> Floats:
        return data.standardised

    def started(self, data: Any, weights: Floats) -> Self:
        self._require_states(weights.shape[1])
        if self.is_complete:
            return self
        require_memory(self.n_components, 8 * weights.size, "{} components a state")
        slices = np.hstack([_sliced(data.standardised, each, self.n_components) for each in weights.T])
        even = np.full((weights.shape[1], self.n_components), 1 / self.n_components)
        return self._filled(weights=even, **self._grouped(self._components.started(data, slices)))

    @may_overflow
    def log_density(self, data: Any) -> Floats:
        peak, shares = self._shares(data)
        density = peak + np.log(shares.sum(axis=0))
        if data.has_gaps:
            density[~data.observed.any(axis=1)] = 0
        return np.asarray(density)

    def statistics(self, data: Any, weights: Floats) -> tuple[Floats, Any]:
        _, shares = self._shares(data)
        shares *= weights * data.observed.any(axis=1, keepdims=True) / shares.sum(axis=0)
        by_component = shares.transpose(1, 2, 0).reshape(len(weights), -1)
        return shares.sum(axis=1).T, self._components.statistics(data, by_component)

    def estimated(self, statistics: tuple[Floats, Any], smoothing: float = 0.0) -> Self:
        counts, of_components = statistics
        components = self._grouped(self._components.estimated(of_components))
        return self._learned(weights=proportions(counts, self.weights, smoothing), **components)

    def sample(self, states: Any, rng: np.random.Generator) -> Floats:
        self._require_complete()
        chosen = np.asarray(states) * self.n_components + draw_columns(self.weights, states, rng)
        return self._components.sample(chosen, rng)

    def degrees_of_freedom(self, name: str) -> int:
        return (
            super().degrees_of_freedom(name)
            if name == "weights"
            else self._components.degrees_of_freedom(name)
        )

    def at_bound(self) -> AtBound | None:
        if (found := self._components.at_bound()) is None:
            return None
        return AtBound(found.state // self.n_components, "a component's variance on the floor", found.feature)

    @property
    def is_within_bounds(self) -> bool:
        return self._components.is_within_bounds

    @property
    def locations(self) -> Floats:
        return np.asarray(np.einsum("nm,nmf->nf", self.weights, self.mean))

    @cached_property
    def _components(self) -> Gaussian:
        """All N × M components, as the states of one `Gaussian`."""
        given = {name: value for name, value in self._given().items() if name != "weights"}
        return Gaussian(
            **{name: value.reshape(-1, *value.shape[2:]) for name, value in given.items()},
            covariance=self.covariance,
            min_variance=self.min_variance,
            frozen=tuple(name for name in self.frozen if name in given),
        )

    def _grouped(self, components: Gaussian) -> dict[str, Floats]:
        return {
            name: value.reshape(-1, self.n_components, *value.shape[1:])
            for name, value in components.parameters.items()
        }

    def _shares(self, data: Any) -> tuple[Floats, Floats]:
        """The (T, N) log of the largest weighted density, and the (M, T, N) ratios of each to it."""
        self._require_complete()
        densities = self._components.log_density(data).reshape(-1, *self.weights.shape)
        joint = np.add(densities.transpose(2, 0, 1), logarithm(self.weights).T[:, None, :], order="C")
        peak = joint.max(axis=0)
        joint -= peak
        return peak, np.exp(joint, out=joint)

    def _axes(self, name: str) -> int:
        return super()._axes(name) + (name == "variance" and self.covariance == "full")


def _sliced(points: Floats, weights: Floats, count: int) -> Floats:
    """Splits one state's weights into (T, count) slices of equal mass, along its first principal axis."""
    shares = ratio(weights, weights.sum(), 1 / len(weights))
    apart = points - shares @ points
    direction = np.linalg.eigh((apart.T * shares) @ apart)[1][:, -1]
    order = np.argsort(apart @ direction, kind="stable")
    before = shares[order].cumsum() - shares[order] / 2
    slices = np.zeros((len(points), count))
    slices[order, np.minimum(before * count, count - 1).astype(int)] = shares[order]
    return slices
