"""Log densities and weighted moments of normal distributions, for all states at once.

Both are linear in x and x², so each is one product with a table made once. That subtracts numbers
as large as (mean - centre)² / variance, so a state for which this is large is redone from x - mean.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from hyperdp.learn.families.family import Floats, ratio
from hyperdp.learn.families.observations import Columns, Design

LOG_2PI = np.log(2 * np.pi)
# Up to this many variances from the centre, eleven digits survive.
FAR = 1e5
# The products of all pairs of features are kept for at most this many features.
MOST_PAIRED = 12


class Independent(Columns):
    """Observations for diagonal covariances: `mean` and `variance` are (N, F)."""

    @cached_property
    def _design(self) -> Design:
        return Design(self, self.centred, self.centred**2)

    def log_density(self, mean: Floats, variance: Floats) -> Floats:
        offset, norm = mean - self.centre, LOG_2PI + np.log(variance)
        distance = offset**2 / variance
        result = self._design.combine(-0.5 * (norm + distance), offset / variance, -0.5 / variance)
        for state in np.flatnonzero(distance.max(axis=1) > FAR):
            terms = (self.values - mean[state]) ** 2 / variance[state] + norm[state]
            result[:, state] = self.zeroed(terms) @ np.full(self.n_features, -0.5)
        return result

    def moments(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Each state's count, mean and variance of each feature."""
        count, offset, square = self._design.averages(weights)
        mean, variance = self.centre + offset, square - offset**2
        for state in np.flatnonzero((offset**2 > FAR * variance).any(axis=1)):
            apart = self.zeroed(self.values - mean[state])
            error = ratio(weights[:, state] @ apart, count[state])
            mean[state] += error
            variance[state] = ratio(weights[:, state] @ apart**2, count[state]) - error**2
        return count, mean, variance


class Correlated(Independent):
    """Observations for full covariances, which are (N, F, F), in blocks that miss the same features."""

    @cached_property
    def _blocks(self) -> list[_Block]:
        if not self.has_gaps:
            return [_Block(self, slice(None), np.ones(self.n_features, bool))]
        order = np.lexsort(self.observed.T)
        changes = np.flatnonzero(np.diff(self.observed[order], axis=0).any(axis=1)) + 1
        groups = [(rows, self.observed[rows[0]]) for rows in np.split(order, changes)]
        return [_Block(self, rows, seen) for rows, seen in groups if seen.any()]

    def log_density(self, mean: Floats, variance: Floats) -> Floats:
        if not self.has_gaps:
            return self._blocks[0].log_density(mean, variance)
        result = np.zeros((len(self.values), len(mean)))
        for block in self._blocks:
            seen = block.seen
            result[block.rows] = block.log_density(mean[:, seen], variance[:, seen][:, :, seen])
        return result

    def joint_moments(self, weights: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, ...]:
        """Each state's count, mean and covariance; missing features are expected under those given."""
        count, new_mean, scatter = np.zeros(len(mean)), np.zeros_like(mean), np.zeros_like(covariance)
        for block in self._blocks:
            its_count, its_mean, its_covariance = block.completed_moments(weights, mean, covariance)
            share, apart = ratio(its_count, count + its_count), its_mean - new_mean
            scatter += its_count[:, None, None] * its_covariance + (share * count)[:, None, None] * outer(
                apart
            )
            new_mean += share[:, None] * apart
            count += its_count
        return count, new_mean, ratio(scatter, count[:, None, None])


def outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


class _Block:
    """The frames `rows`, in which exactly the features `seen` are observed."""

    def __init__(self, columns: Columns, rows: Any, seen: Any) -> None:
        self.rows, self.seen = rows, seen
        self._values = np.ascontiguousarray(columns.values[rows][:, seen].T)
        self._centre = columns.centre[seen]
        self._pairs = i, j = np.triu_indices(len(self._values))
        self._design: Floats | None = None
        if len(self._values) <= MOST_PAIRED:
            x = self._values - self._centre[:, None]
            self._design = np.vstack([np.ones(x.shape[1]), x, x[i] * x[j]])

    def log_density(self, mean: Floats, covariance: Floats) -> Floats:
        root = np.linalg.cholesky(covariance)
        whiten = np.linalg.inv(root)
        norm = mean.shape[1] * LOG_2PI + 2 * np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        if self._design is None:
            result, far = np.empty((self._values.shape[1], len(mean))), np.arange(len(mean))
        else:
            (i, j), offset, precision = self._pairs, mean - self._centre, whiten.mT @ whiten
            linear = np.einsum("nij,nj->ni", precision, offset)
            constant = -0.5 * (norm + (linear * offset).sum(axis=1))
            quadratic = precision[:, i, j] * np.where(i == j, -0.5, -1.0)
            result = self._design.T @ np.column_stack([constant, linear, quadratic]).T
            reach = offset**2 + np.einsum("nii->ni", covariance)
            far = np.flatnonzero(np.einsum("nii,ni->n", precision, reach) > FAR)
        for state in far:
            white = whiten[state] @ (self._values - mean[state][:, None])
            result[:, state] = -0.5 * (norm[state] + np.einsum("ft,ft->t", white, white))
        return result

    def moments(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        states, features = weights.shape[1], len(self._values)
        covariance = np.empty((states, features, features))
        if self._design is None:
            count, far = weights.sum(axis=0), np.arange(states)
            mean = ratio((self._values @ weights).T, count[:, None])
        else:
            (i, j), sums = self._pairs, (self._design @ weights).T
            count, (offset, products) = sums[:, 0], np.hsplit(ratio(sums[:, 1:], sums[:, :1]), [features])
            covariance[:, i, j] = covariance[:, j, i] = products - offset[:, i] * offset[:, j]
            mean = self._centre + offset
            far = np.flatnonzero((offset**2 > FAR * np.einsum("nii->ni", covariance)).any(axis=1))
        for state in far:
            apart, share = self._values - mean[state][:, None], ratio(weights[:, state], count[state])
            error = apart @ share
            mean[state] += error
            covariance[state] = (apart * share) @ apart.T - np.outer(error, error)
        return count, mean, covariance

    def completed_moments(self, weights: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, ...]:
        """The moments of all features, by regression of the missing ones on those that are seen."""
        count, seen_mean, seen_covariance = self.moments(weights[self.rows])
        if self.seen.all():
            return count, seen_mean, seen_covariance
        across = covariance[:, self.seen]
        slope = np.linalg.solve(across[:, :, self.seen], across).mT
        return (
            count,
            mean + np.einsum("nfs,ns->nf", slope, seen_mean - mean[:, self.seen]),
            slope @ seen_covariance @ slope.mT + covariance - slope @ across,
        )
