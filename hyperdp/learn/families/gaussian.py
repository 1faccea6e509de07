"""Gaussian emissions."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Literal, Self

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
    per_state,
)
from hyperdp.learn.families.numerics.floors import collapsed, variance_floor
from hyperdp.learn.families.numerics.normal import Correlated, Independent
from hyperdp.learn.families.numerics.statistics import Least, Moments, outer
from hyperdp.learn.families.observations import Columns
from hyperdp.limits import require_memory
from hyperdp.semirings.semiring import Floats

Covariance = Literal["diag", "full"]

# No correlation matrix comes nearer than this to singular, so that it can still be factored.
LEAST_EIGENVALUE = 1e-12
# Below this, the reciprocal of a variance nears overflow.
LEAST_SCALE = 1e-151


class Gaussian(Numeric):
    """Gaussian emissions, with diagonal or full covariances. Missing features are marginalised.

    Parameters
    ----------
    mean : array_like of shape (N, F) or (N,), optional
        The mean of each state. Learned if not given.
    variance : array_like, optional
        The variances, of shape (N, F) or (N,); or with `covariance="full"`, the covariance matrices, of shape
        (N, F, F). Learned if not given.
    covariance : {"diag", "full"}, default "diag"
        The form of the covariances.
    min_variance : float or array_like of shape (F,), optional
        No variance is learned below this floor. By default it follows from the resolution of the data.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.

    Examples
    --------
    >>> family = Gaussian(mean=[0, 3], variance=[1, 1])
    >>> family.log_density(family.encode([0.5, np.nan])).round(3)
    array([[-1.044, -4.044],
           [ 0.   ,  0.   ]])
    """

    mean: Any = parameter(axes=2)
    variance: Any = parameter(axes=2)
    _: KW_ONLY
    covariance: Covariance = "diag"
    min_variance: Any = None

    def __post_init__(self) -> None:
        if self.covariance not in ("diag", "full"):
            raise InputError(f"covariance is {self.covariance!r}; it must be 'diag' or 'full'")
        super().__post_init__()
        self._agree("features", 1, "mean", "variance")
        if self.min_variance is not None:
            self._set("min_variance", checked("min_variance", self.min_variance, DOMAINS["positive"]))
        if self.variance is not None and self._full:
            _check_covariances(self.variance)
        elif self.variance is not None and self.variance.min() <= 0:
            checked("variance", self.variance, DOMAINS["positive"])

    def adapted(self, X: Any) -> Self:
        return self.replace(min_variance=self._floor(self.encode(X)))

    def digest(self, X: Any) -> None:
        return None

    @may_overflow
    def log_density(self, data: Independent) -> Floats:
        self._require_complete()
        return data.log_density(self.mean, self.variance)

    def statistics(self, data: Any, weights: Floats) -> tuple[Moments, Least]:
        self._require_complete()
        full = self._full
        moments = data.joint_moments(weights, self.mean, self.variance) if full else data.moments(weights)
        return moments, Least(self._floor(data))

    def estimated(self, statistics: tuple[Moments, Least], smoothing: float = 0.0) -> Self:
        moments, floor = statistics
        variance = moments.spread_about(self.mean) if "mean" in self.frozen else moments.spread
        # A variance that was set below the floor may stay there, or the likelihood could fall.
        if self._full:
            variance = _floored(variance, floor.value, self.variance)
        else:
            variance = np.maximum(variance, np.minimum(floor.value, self.variance))
        mean, visited = moments.mean, moments.count > UNVISITED
        if np.count_nonzero(visited) < visited.size:
            mean = np.where(per_state(visited, mean), mean, self.mean)
            variance = np.where(per_state(visited, variance), variance, self.variance)
        return self._learned(mean=mean, variance=variance)

    def sample(self, states: Any, rng: np.random.Generator) -> Floats:
        self._require_complete()
        states = np.asarray(states)
        noise = rng.standard_normal((len(states), self.mean.shape[1]))
        if not self._full:
            return np.asarray(self.mean[states] + noise * np.sqrt(self.variance)[states])
        for state, root in enumerate(np.linalg.cholesky(self.variance)):
            noise[states == state] @= root.T
        return np.asarray(self.mean[states] + noise)

    def degrees_of_freedom(self, name: str) -> int:
        states, features = self.mean.shape
        return int(states * features * ((features + 1) / 2 if name == "variance" and self._full else 1))

    def at_bound(self) -> AtBound | None:
        if "variance" in self.frozen or self.min_variance is None:
            return None
        floor = np.broadcast_to(self.min_variance, self.mean.shape[1:])
        found = (
            _collapsed_covariance(self.variance, floor) if self._full else collapsed(self.variance / floor)
        )
        return None if found is None else AtBound(found[0], "its variance on the floor", found[1])

    @property
    def is_within_bounds(self) -> bool:
        floor = np.broadcast_to(self.min_variance, self.mean.shape[1:])
        if self._full:
            return bool(np.linalg.eigvalsh(self.variance / outer(np.sqrt(floor)[None])).min() >= 1 - 1e-9)
        return bool((self.variance >= floor).all())

    @property
    def locations(self) -> Floats:
        return np.asarray(self.mean)

    @property
    def _full(self) -> bool:
        return self.covariance == "full"

    def _axes(self, name: str) -> int:
        return super()._axes(name) + (name == "variance" and self._full)

    def _encoded(self, X: Any) -> Columns:
        return Correlated(X) if self._full else Independent(X)

    def _pooled(self, data: Columns) -> dict[str, Floats]:
        advice = "X is read as (frames, features)"
        require_memory(
            data.n_features * self._full, 64 * data.n_features, "covariances of {} features", advice
        )
        variance = np.maximum(data.variance, self._floor(data))
        return {"mean": data.centre, "variance": np.diag(variance) if self._full else variance}

    def _floor(self, data: Columns) -> Floats:
        if self.min_variance is None:
            if (least := data.scale.min()) < LEAST_SCALE:
                raise InputError(
                    f"feature {data.scale.argmin()} of X changes by about {least:.1g} from frame to frame, "
                    "so its variance is too small for a float; rescale it"
                )
            return variance_floor(data)
        if self.min_variance.shape not in ((), (data.n_features,)):
            raise InputError(
                f"min_variance has shape {self.min_variance.shape}; it must be one number, "
                f"or one for each of the {data.n_features} features"
            )
        floor: Floats = self.min_variance
        return floor if floor.ndim else np.full(data.n_features, floor)


@may_overflow
def _check_covariances(matrices: Floats) -> None:
    if matrices.shape[1] != matrices.shape[2]:
        raise InputError(f"variance has shape {matrices.shape}; full covariances must be square matrices")
    spread = np.sqrt(np.abs(np.einsum("nii->ni", matrices)))
    correlation = matrices / outer(np.where(spread > 0, spread, 1))
    valid = np.abs(correlation - correlation.mT).max(axis=(1, 2)) < 1e-6
    valid &= np.linalg.eigvalsh(np.nan_to_num(correlation))[:, 0] > LEAST_EIGENVALUE / 100
    if not valid.all():
        raise InputError(f"variance[{np.argmin(valid)}] must be symmetric and positive definite")


def _collapsed_covariance(covariance: Floats, floor: Floats) -> tuple[int, int] | None:
    """The first state with a principal axis on the floor, and the feature that lies most along it."""
    scaled = covariance / outer(np.sqrt(floor)[None])
    for axes in np.linalg.eigh(scaled).eigenvectors:
        if found := collapsed(((scaled @ axes) * axes).sum(axis=1)):
            return found[0], int(np.abs(axes[:, found[1]]).argmax())
    return None


def _floored(covariance: Floats, floor: Floats, before: Floats) -> Floats:
    """Raises the eigenvalues of each covariance to the floor, in units of diag(floor).

    A state whose covariance was already below the floor `before` is raised only that far.
    """
    unit = outer(np.sqrt(floor)[None])
    least = np.clip(np.linalg.eigvalsh(before / unit)[:, :1], LEAST_EIGENVALUE, 1)
    values, vectors = np.linalg.eigh(covariance / unit)
    raised = covariance + unit * ((vectors * np.maximum(least - values, 0)[:, None, :]) @ vectors.mT)
    return np.asarray((raised + raised.mT) / 2 * (1 + LEAST_EIGENVALUE * np.eye(len(floor))))
