"""The queries that have derivatives, in NumPy. All are by log scores, for the tables that a model holds."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.models.core.model import SUM
from hyperdp.models.core.structures import named
from hyperdp.passes.queries import derivatives
from hyperdp.semirings.semiring import Arrays, Floats

Tables = dict[str, Floats]
TOO_HIGH = (
    "this derivative is not implemented: log_partition, log_prob and the best score have two, "
    "and marginals and entropy have one"
)


class LogPartition:
    """`weights` has one entry for each value, and derivatives are those of the weighted sum."""

    def __init__(self, model: Any, names: tuple[str, ...], **options: Any) -> None:
        self.model, self.names, self.options = model, names, options

    @functools.cached_property
    def value(self) -> Any:
        return self.model.log_partition()

    def gradient(self, weights: Floats) -> Tables:
        problem = self.model._problem()
        return self._pulled(
            derivatives.gradient(problem, self.model._needed_for(self.names), weights), problem.tables
        )

    def curvature(self, weights: Floats, direction: Tables) -> Tables:
        """The Hessian times `direction`."""
        model, problem, needed = self.model, self.model._problem(), self.model._needed_for(self.names)
        found = self._pulled(
            derivatives.covariance(problem, model._jvp(direction), needed, weights), problem.tables
        )

        posterior = functools.cache(lambda: derivatives.gradient(problem, needed, weights))

        def through(moved: Any) -> Tables:
            counts = {name: x.copy() for name, x in posterior().items()}  # pulling back adds to them
            return dict(moved._vjp(counts, moved._problem().tables, SUM))

        return _less(found, model._hvp(direction, through), -1.0)

    def _pulled(self, counts: Tables, tables: Arrays) -> Tables:
        counts = self.model._vjp(counts, tables, SUM)
        return {name: counts[name] for name in self.names}


class Entropy(LogPartition):
    @functools.cached_property
    def value(self) -> Any:
        return self.model.entropy(**self.options)

    def gradient(self, weights: Floats) -> Tables:
        problem, needed = self.model._problem(), self.model._needed_for(self.names)
        return self._pulled(derivatives.covariance(problem, None, needed, -weights), problem.tables)

    def curvature(self, weights: Floats, direction: Tables) -> Tables:
        raise InputError(TOO_HIGH)


class BestScore(LogPartition):
    """The option `score` is the value, if the caller has decoded already."""

    @functools.cached_property
    def value(self) -> Any:
        return self._structure.score if self.options["score"] is None else self.options["score"]

    def gradient(self, weights: Floats) -> Tables:
        return self._used(self._of_score(weights))

    def _used(self, weights: Floats) -> Tables:
        counts = self.model._score_gradient(self._structure, weights)
        return {name: counts[name] for name in self.names}

    def curvature(self, weights: Floats, direction: Tables) -> Tables:
        structure, weights = self._structure, self._of_score(weights)
        bend = self.model._hvp(direction, lambda moved: moved._score_gradient(structure, weights))
        if self.model._batch.graph.program.has_scores:
            bend = self.model._score_gradient(structure, weights, direction)
        return {name: bend.get(name, np.zeros(self.model._given[name].shape)) for name in self.names}

    @functools.cached_property
    def _structure(self) -> Any:
        return self.model.best(on_empty=self.options["on_empty"])

    def _possible(self, weights: Floats) -> Floats:
        return np.where(np.isfinite(np.ravel(self.value)), weights, 0.0)

    def _of_score(self, weights: Floats) -> Floats:
        """The weight of the structure's log score in the weighted sum of the values."""
        return self._possible(-weights if self.model._space == "cost" else weights)


class LogProb(BestScore):
    """The option `form` says whether `structure` holds states or segments, if the user has said."""

    @functools.cached_property
    def value(self) -> Any:
        form, given = self.options.get("form"), self.options["structure"]
        return self.model.log_prob(**{form or "structure": given})

    def gradient(self, weights: Floats) -> Tables:
        weights = self._possible(weights)
        return _less(self._used(weights), LogPartition.gradient(self, self._by_sequence(weights)))

    def curvature(self, weights: Floats, direction: Tables) -> Tables:
        by_sequence = self._by_sequence(self._possible(weights))
        return _less(
            super().curvature(weights, direction), LogPartition.curvature(self, by_sequence, direction)
        )

    @functools.cached_property
    def _structure(self) -> Any:
        return named(self.options.get("form"), self.options["structure"])

    def _of_score(self, weights: Floats) -> Floats:
        return self._possible(weights)

    def _by_sequence(self, weights: Floats) -> Floats:
        return weights if self.model.batched else weights.sum(keepdims=True)


def _less(first: Tables, second: Tables, factor: float = 1.0) -> Tables:
    return {name: table - factor * second.get(name, 0.0) for name, table in first.items()}
