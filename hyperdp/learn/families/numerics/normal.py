"""Log densities and weighted moments of normal distributions, for all states at once.

Both are linear in x and x², so each is one matrix product with a precomputed design matrix. That cancels
terms as large as (mean - centre)² / variance, so a state for which this is large is recomputed from x - mean.
"""

from __future__ import annotations

import operator
from functools import cached_property, reduce
from typing import Any

import numpy as np

from hyperdp.learn.families.family import ratio, states_with
from hyperdp.learn.families.numerics.products import by_frame, by_state
from hyperdp.learn.families.numerics.statistics import Moments
from hyperdp.learn.families.observations import Columns, Design
from hyperdp.semirings.semiring import Floats

LOG_2PI = np.log(2 * np.pi)
# While (mean - centre)² / variance is below this, eleven digits stay accurate.
FAR = 1e5
# The products of all pairs of features are kept for at most this many features.
MOST_PAIRED = 12
# One huge value can move the centre so far that subtracting it loses every digit. So a far state's origin is
# its own weighted mean, and a second pass corrects the rounding error of the first.
_PASSES = 2


class Independent(Columns):
    """Observations for diagonal covariances: `mean` and `variance` are (N, F)."""

    @cached_property
    def _design(self) -> Design:
        return Design(self, self.centred, self.centred**2)

    def log_density(self, mean: Floats, variance: Floats) -> Floats:
        offset, norm = mean - self.centre, LOG_2PI + np.log(variance)
        distance = offset**2 / variance
        result = self._design.combine(-0.5 * (norm + distance), offset / variance, -0.5 / variance)
        for state in states_with(distance > FAR):
            terms = (self.values - mean[state]) ** 2 / variance[state] + norm[state]
            result[:, state] = self.zeroed(terms) @ np.full(self.n_features, -0.5)
        return result

    def moments(self, weights: Floats) -> Moments:
        count, *sums = self._design.sums(weights)
        offset, square = (ratio(each, count) for each in sums)
        origin, variance = self.centre[None].repeat(len(offset), axis=0), square - offset**2
        for state in states_with(offset**2 > FAR * variance):
            origin[state] = 0
            for _ in range(_PASSES):
                origin[state] += ratio(
                    weights[:, state] @ self.zeroed(self.values - origin[state]), count[state]
                )
            apart = self.zeroed(self.values - origin[state])
            offset[state] = ratio(weights[:, state] @ apart, count[state])
            variance[state] = ratio(weights[:, state] @ apart**2, count[state]) - offset[state] ** 2
        return Moments(count, origin, offset, variance)


class Correlated(Independent):
    """Observations for full (N, F, F) covariances, grouped by their pattern of missing features."""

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

    def joint_moments(self, weights: Floats, mean: Floats, covariance: Floats) -> Moments:
        """The weighted moments. Missing features enter by their expectations under these parameters."""
        each = [block.completed_moments(weights, mean, covariance) for block in self._blocks]
        if not each:
            return Moments(np.zeros(len(mean)), mean, np.zeros_like(mean), covariance)
        return reduce(operator.add, each)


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
            result = by_frame(self._design, np.column_stack([constant, linear, quadratic]))
            reach = offset**2 + np.einsum("nii->ni", covariance)
            far = np.flatnonzero(np.einsum("nii,ni->n", precision, reach) > FAR)
        for state in far:
            white = whiten[state] @ (self._values - mean[state][:, None])
            result[:, state] = -0.5 * (norm[state] + np.einsum("ft,ft->t", white, white))
        return result

    def moments(self, weights: Floats) -> Moments:
        states, features = weights.shape[1], len(self._values)
        covariance = np.empty((states, features, features))
        if self._design is None:
            count, far = weights.sum(axis=0), np.arange(states)
            origin, offset = np.zeros((2, states, features))  # set below, since every state counts as far
        else:
            (i, j), sums = self._pairs, by_state(self._design, weights)
            count, (offset, products) = sums[:, 0], np.hsplit(ratio(sums[:, 1:], sums[:, :1]), [features])
            covariance[:, i, j] = covariance[:, j, i] = products - offset[:, i] * offset[:, j]
            origin = np.full((states, features), self._centre)
            far = np.flatnonzero((offset**2 > FAR * np.einsum("nii->ni", covariance)).any(axis=1))
        for state in far:
            share, origin[state] = ratio(weights[:, state], count[state]), 0
            for _ in range(_PASSES):
                origin[state] += (self._values - origin[state][:, None]) @ share
            apart = self._values - origin[state][:, None]
            offset[state] = apart @ share
            covariance[state] = (apart * share) @ apart.T - np.outer(offset[state], offset[state])
        return Moments(count, origin, offset, covariance)

    def completed_moments(self, weights: Floats, mean: Floats, covariance: Floats) -> Moments:
        """The moments of all features, by regression of the missing ones on those that are seen."""
        seen = self.moments(weights[self.rows])
        if self.seen.all():
            return seen
        across = covariance[:, self.seen]
        slope = np.linalg.solve(across[:, :, self.seen], across).mT
        offset = np.einsum("nfs,ns->nf", slope, (seen.origin - mean[:, self.seen]) + seen.offset)
        return Moments(seen.count, mean, offset, slope @ seen.spread @ slope.mT + covariance - slope @ across)
