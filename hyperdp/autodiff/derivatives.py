"""The queries that have derivatives, in NumPy. Derivatives are by the log scores of the model's tables."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.passes.queries import derivatives
from hyperdp.passes.queries.statistics import cleaned
from hyperdp.semirings.semiring import Floats

Tables = dict[str, Floats]
Names = tuple[str, ...]
TOO_HIGH = (
    "this derivative is not implemented: log_partition, log_prob and the best score have two, "
    "and marginals, entropies and expectations have one"
)


class LogPartition:
    """`weights` has one entry for each value, and derivatives are those of the weighted sum.

    A result has at least the tables that `names` lists.
    """

    def __init__(self, model: Any, **options: Any) -> None:
        self.model, self.options = model, options

    @functools.cached_property
    def value(self) -> Any:
        return self.model.log_partition()

    def gradient(self, weights: Floats, names: Names) -> Tables:
        return _expected(self.model, self.model, weights, names)

    def hvp(self, weights: Floats, names: Names, direction: Tables) -> Tables:
        """The Hessian times `direction`."""
        model = self.model
        found = self._covariance(model.push_forward(direction), weights, names)
        if model.map.is_linear:
            return found
        posterior = derivatives.gradient(model.problem(), model.needed_for(names), weights)
        return _plus(found, model.map_hvp(posterior, direction))

    def option_gradient(self, weights: Floats, option: str, names: Names) -> Tables:
        """The gradient by the arrays within one option, as they were given."""
        raise InputError(f"this query has no gradient for {option}: detach it")

    def _covariance(self, features: Any, weights: Floats, names: Names) -> Tables:
        """Of each entry's use with a sum of features on the chart's tables; with None, with the score."""
        model = self.model
        return dict(
            model.pull_back(
                derivatives.covariance(model.problem(), features, model.needed_for(names), weights)
            )
        )

    def _possible(self, weights: Floats) -> Floats:
        return np.where(np.isfinite(np.ravel(self.value)), weights, 0.0)


class Entropy(LogPartition):
    @functools.cached_property
    def value(self) -> Any:
        return self.model.entropy(**self.options)

    def gradient(self, weights: Floats, names: Names) -> Tables:
        return self._covariance(None, -weights, names)

    def hvp(self, weights: Floats, names: Names, direction: Tables) -> Tables:
        raise InputError(TOO_HIGH)


class Expectation(Entropy):
    """The option `features` has them by the name of their table."""

    @functools.cached_property
    def value(self) -> Any:
        return self.model.expectation(on_empty=self.options["on_empty"], **self.options["features"])

    def gradient(self, weights: Floats, names: Names) -> Tables:
        features = self.model.features(self.options["features"])
        finite = {name: np.where(np.isfinite(x), x, 0.0) for name, x in features.items()}  # those in use are
        return LogPartition.hvp(self, weights, names, finite)

    def option_gradient(self, weights: Floats, option: str, names: Names) -> Tables:
        uses, found = LogPartition.gradient(self, weights, names), {}
        for name in names:
            table, shape = self.model.codec.decode_table(name, uses[name]), self.options[option][name].shape
            table = table if isinstance(table, np.ndarray) else table.toarray()
            extents = (1,) * (table.ndim - len(shape)) + shape
            found[name] = table.sum(tuple(k for k, extent in enumerate(extents) if extent == 1))
        return found


class CrossEntropy(Entropy):
    """The log partition of the option `other`, less the expectation of its score under the model."""

    @functools.cached_property
    def value(self) -> Any:
        return self.model.cross_entropy(**self.options)

    def gradient(self, weights: Floats, names: Names) -> Tables:
        scores = {k: np.where(x > -np.inf, x, 0.0) for k, x in cleaned(self._other.problem()).tables.items()}
        return self._covariance(scores, -self._possible(weights), names)

    def option_gradient(self, weights: Floats, option: str, names: Names) -> Tables:
        other, has_paths = self._other, np.isfinite(np.ravel(self.model.log_partition()))
        weights = self._possible(weights) * has_paths
        found = _plus(_expected(other, other, weights, names), _expected(self.model, other, -weights, names))
        return dict(other.to_scores.vjp(other.given, {name: found[name] for name in names}))

    @property
    def _other(self) -> Any:
        if self.model.batch.graph.program.has_scores:
            raise InputError(
                "kl and cross_entropy have no gradient where scores are computed from the tables"
            )
        return self.options["other"]


class Divergence(CrossEntropy):
    """The cross-entropy less the entropy."""

    @functools.cached_property
    def value(self) -> Any:
        return self.model.kl(**self.options)

    def gradient(self, weights: Floats, names: Names) -> Tables:
        return _plus(
            super().gradient(weights, names), Entropy.gradient(self, -self._possible(weights), names)
        )


class BestScore(LogPartition):
    """The option `score` is the value, if the caller has decoded already."""

    @functools.cached_property
    def value(self) -> Any:
        return self._structure.score if self.options["score"] is None else self.options["score"]

    def gradient(self, weights: Floats, names: Names) -> Tables:
        return dict(self.model.score_gradient(self._structure, self._of_score(weights)))

    def hvp(self, weights: Floats, names: Names, direction: Tables) -> Tables:
        return dict(self.model.score_gradient(self._structure, self._of_score(weights), direction))

    @functools.cached_property
    def _structure(self) -> Any:
        return self.model.best(on_empty=self.options["on_empty"])

    def _of_score(self, weights: Floats) -> Floats:
        """The weight of the structure's log score in the weighted sum of the values."""
        return self._possible(-weights if self.model.is_cost else weights)


class LogProb(BestScore):
    """The score of the option `structure`, less the log partition. The option `form` is its keyword."""

    @functools.cached_property
    def value(self) -> Any:
        return self.model.log_prob(**{self.options["form"]: self.options["structure"]})

    def gradient(self, weights: Floats, names: Names) -> Tables:
        of_sum = LogPartition.gradient(self, self._of_sum(weights), names)
        return _plus(of_sum, super().gradient(weights, names))

    def hvp(self, weights: Floats, names: Names, direction: Tables) -> Tables:
        of_sum = LogPartition.hvp(self, self._of_sum(weights), names, direction)
        return _plus(of_sum, super().hvp(weights, names, direction))

    @functools.cached_property
    def _structure(self) -> Any:
        return self.model.codec.named(self.options["form"], self.options["structure"])

    def _of_score(self, weights: Floats) -> Floats:
        return self._possible(weights)

    def _of_sum(self, weights: Floats) -> Floats:
        weights = -self._possible(weights)
        return weights if self.model.batched else weights.sum(keepdims=True)


def _expected(model: Any, owner: Any, weights: Floats, names: Names) -> Tables:
    """The weighted expected uses of entries under `model`, by the tables of `owner`, which has its chart."""
    problem, needed = model.problem(), owner.needed_for(names)
    if model is owner:
        return dict(owner.pull_back(derivatives.gradient(problem, needed, weights)))
    return dict(owner.pull_back(derivatives.gradient_for(problem, owner.problem(), needed, weights)))


def _plus(first: Tables, second: Tables) -> Tables:
    return {name: np.asarray(x + second[name]) if name in second else x for name, x in first.items()}
