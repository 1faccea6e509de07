"""What a call of a recurrence returns, on arrays and on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import NoPathError
from hyperdp.graph.grids import tables_of
from hyperdp.models.autodiff.tensors import Differentiable
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.model import OnEmpty, is_below_infinity
from hyperdp.models.results import Marginals
from hyperdp.passes.queries import inference
from hyperdp.passes.runtime.batch import Batch
from hyperdp.recurrence.arguments import stacked
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers

Listed = Mapping[str, list[tuple[int, ...]]]
"""For each argument that was a list of arrays, their shapes."""


class ScoresOrCosts(Distribution[Any]):
    """With costs, the chart holds the tables negated, and results are turned back."""

    def max_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """For each entry of these arguments, or all: the best score or cost of a structure that uses it."""
        found = super().max_marginals(*names, on_empty=on_empty)
        if self._space != "cost":
            return found
        return changed(found, lambda _, x: [-row for row in x] if isinstance(x, list) else -x)

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Any:
        """The possible structure with the most items expected to be right; its `score` is that number."""
        found = super().min_risk(on_empty=on_empty)
        found.score = -found.score if self._space == "cost" else found.score
        return found

    def _decode(self, score: Any, found: Any) -> Any:
        return super()._decode(0.0 - score if self._space == "cost" else score, found)

    def _log_scores(self) -> Arrays:
        plain, inputs = self._batch.graph.program.plain, self._batch.inputs

        def scores(table: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(-as_float64(table)) if self._space == "cost" else table

        return {name: scores(table) if name in plain else inputs[name] for name, table in self._given.items()}


class RecurrenceDistribution(ScoresOrCosts):
    """The structures of a recurrence, each in proportion to exp(score), or to exp(-cost)."""

    def __init__(self, name: str, batch: Batch, tables: Arrays, is_cost: bool, listed: Listed) -> None:
        self.name, self._batch, self._listed = name, batch, listed
        self._space = "cost" if is_cost else "log"
        self._given = {k: np.array(x) if k in batch.inputs else x for k, x in tables.items()}
        for table in batch.graph.program.plain:
            self._forbid_unused_rubbish(table)

    def _forbid_unused_rubbish(self, name: str) -> None:
        """NaN or an infinitely good score is an error only in an entry that some alternative uses."""
        table, is_cost = self._given[name], self._space == "cost"
        if float(as_float64(table).min(initial=0)) > -np.inf if is_cost else is_below_infinity(table):
            return
        scores = self._log_scores()[name]
        if ((is_wrong := ~(scores < np.inf)) & self._batch.used(name, scores)).any():
            self.check()
            inference.name_bad_score(self._batch, {name: scores})
            self._given = {**self._given, name: np.where(is_wrong, np.inf if is_cost else -np.inf, table)}

    def check(self) -> Self:
        """Raises if the recurrence is wrong for these sizes and inputs. Every query does so first."""
        _ = self._batch.may_guess
        return self

    def item_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The expected uses of each item in these grids, or in all. A ragged batch is padded with 0."""
        own = filter(str.isidentifier, tables_of(self._batch.graph.program.items))
        return super().item_marginals(*(names or own), on_empty=on_empty)

    def expectation(self, *, on_empty: OnEmpty = "raise", **features: ArrayLike) -> Any:
        """The sum of `marginals()` times features, each of which is like its argument."""
        for name, parts in features.items():
            if name in self._listed and isinstance(parts, list | tuple):
                arrays = [
                    np.broadcast_to(as_numbers(name, x), shape)
                    for x, shape in zip(parts, self._listed[name], strict=True)
                ]
                features[name] = stacked(arrays, self._given[name].shape[1:])
        return super().expectation(on_empty=on_empty, **features)

    def __repr__(self) -> str:
        return self.name + super().__repr__().removeprefix(type(self).__name__)

    def _as_given(self, name: str, table: NDArray[Any]) -> Any:
        return unpadded(self._listed, name, table) if self.batched else table

    def _no_path(self, sequence: int | None) -> NoPathError:
        if self.graph.is_small and not self.graph.listing.may_have(10**6):
            return super()._no_path(sequence)
        which = "no path exists" if sequence is None else f"sequence {sequence} has no path"
        return NoPathError(f"{which}: nothing reaches the result of {self.name}", sequence)


class TensorRecurrence(Differentiable):
    """The same on tensors. The marginals of an argument that was a list are a list."""

    listed: Listed

    def marginals(self, *names: str, on_empty: str = "raise") -> Marginals:
        return changed(super().marginals(*names, on_empty=on_empty), functools.partial(unpadded, self.listed))


def unpadded(listed: Listed, name: str, table: Any) -> Any:
    if name not in listed:
        return table
    return [table[(k, *map(slice, shape))] for k, shape in enumerate(listed[name])]


def changed(found: Marginals, change: Callable[[str, Floats], Any]) -> Marginals:
    tables = {name: change(name, table) for name, table in found.by_name().items()}
    return Marginals(tables, found.feasible, found.log_partition)
