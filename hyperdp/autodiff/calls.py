"""A query as a function from arrays to arrays, and its derivatives as more such calls.

torch and JAX each need only run a `QueryCall` on their own tensors and hand its `backward` their gradients.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hyperdp.autodiff.derivatives import TOO_HIGH, LogPartition, Tables
from hyperdp.errors import InputError

MODEL = "model"
Step = Literal["value", "marginals", "gradient", "hvp", "jvp", "of marginals"]
Apply = Callable[["QueryCall", Sequence[Any]], Sequence[Any]]


def check_range(results: Sequence[NDArray[Any]], dtype: Any, largest: float) -> None:
    """For values and marginals. A gradient may overflow, since loss scaling looks for that."""
    for result in results:
        if (beyond := np.isfinite(result) & (np.abs(result) > largest)).any():
            raise InputError(
                f"the result holds {result[beyond][0]:g}, which {dtype} cannot; pass a table as float32"
            )


def _finite_direction(model: Any, given: Mapping[str, NDArray[Any]]) -> Tables | None:
    """In the shapes that the model holds. None if it is NaN or infinite at an entry that a structure uses."""
    direction = {}
    for name, values in given.items():
        if (overflowed := ~np.isfinite(values)).any():
            if getattr(model.marginals(name, on_empty="skip"), name).reshape(values.shape)[overflowed].any():
                return None
            values = np.where(overflowed, 0.0, values)
        direction[name] = values.astype(np.float64).reshape(model.given[name].shape)
    return direction


@dataclasses.dataclass(frozen=True, eq=False)
class QueryCall:
    """Its arrays are the `count` arguments from which `make` builds the query, then weights and a direction.

    `tables` maps the position of each argument that has a gradient to its owner and its name. The owner is
    `MODEL`, or an option of the query. `shapes` gives those of a value or of marginals; any other result is
    like one of the call's arrays. A bridge whose backward calls are sure to get the same arrays passes a
    list as `kept`, to build only once.
    """

    make: Callable[[Sequence[NDArray[Any]]], LogPartition]
    count: int
    tables: Mapping[int, tuple[str, str]]
    shapes: Callable[[], list[tuple[int, ...]]]
    step: Step = "value"
    marginals: tuple[str, ...] = ()
    kept: list[LogPartition] | None = None

    @property
    def likes(self) -> Sequence[int] | None:
        """For each result, the position of the array whose shape and dtype it has."""
        if self.step in ("value", "marginals"):
            return None
        return [self.count] if self.step == "jvp" else list(self.tables)

    @property
    def direction(self) -> int | None:
        """Where the direction starts among the arrays of a second derivative."""
        return self.count + 1 if self.step in ("hvp", "jvp") else None

    def run(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        query = self.kept[0] if self.kept else self.make(arrays)
        if self.kept == []:
            self.kept.append(query)
        if self.step == "value":
            return [np.array(query.value)]
        if self.step == "marginals":
            found = query.model.marginals(*self.marginals, **query.options)
            return [getattr(found, name) for name in self.marginals]
        with np.errstate(invalid="ignore"):  # a gradient that has overflowed is passed on, for loss scaling
            return self._derivative(query, arrays)

    def _derivative(self, query: LogPartition, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        model, rest, names = query.model, arrays[self.count :], self._names_of(MODEL)
        space, given = model.to_scores, model.given
        for name in set(names) - given.keys():
            raise InputError(f"this model has no gradient for {name}: detach it")
        if self.direction is not None and len(names) < len(self.tables):
            raise InputError(TOO_HIGH)

        direction: Tables = {}
        if self.step != "gradient":
            along = (self.marginals, rest) if self.step == "of marginals" else (names, rest[1:])
            if (finite := _finite_direction(model, dict(zip(*along, strict=True)))) is None:
                return [np.full(arrays[k].shape, np.nan) for k in self.likes or ()]
            direction = finite

        def by_given(tables: Tables) -> Tables:
            """From derivatives by log scores to those by the tables as given."""
            return dict(space.vjp(given, {name: tables[name] for name in names}))

        is_by_marginals = self.step == "of marginals"
        weights = np.ones(model.batch.count) if is_by_marginals else rest[0].astype(np.float64).ravel()
        if is_by_marginals:
            found = by_given(query.hvp(weights, names, direction))
        elif self.step == "gradient":
            found = by_given(query.gradient(weights, names)) if names else {}
        elif self.step == "jvp":
            each = (by_given(query.gradient(row, names)) for row in np.eye(len(weights)))
            slopes = [sum(np.vdot(x[name], direction[name]) for name in names) for x in each]
            return [np.reshape(np.array(slopes), rest[0].shape)]
        else:
            found = by_given(query.hvp(weights, names, space.jvp(given, direction)))
            if not space.is_linear:
                gradient = query.gradient(weights, names)
                bend = space.hvp(given, {name: gradient[name] for name in names}, direction)
                found = {name: found[name] + bend[name] for name in names}
        options = {owner for owner, _ in self.tables.values()} - {MODEL}
        owned = {MODEL: found} | {x: query.option_gradient(weights, x, self._names_of(x)) for x in options}
        return [np.reshape(owned[owner][name], arrays[k].shape) for k, (owner, name) in self.tables.items()]

    def _names_of(self, owner: str) -> tuple[str, ...]:
        return tuple(name for x, name in self.tables.values() if x == owner)

    def backward(
        self, apply: Apply, tensors: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        """A gradient or None for each tensor, from those of the results."""
        following: dict[Step, Step] = {
            "value": "gradient",
            "marginals": "of marginals",
            "gradient": "hvp",
        }
        if (first := self.direction) is not None and not any(wanted[:first]):
            # Both are linear in the direction. The Hessian is symmetric, and a jvp transposes to a gradient.
            if self.step == "hvp":
                return [None] * first + list(apply(self, [*tensors[:first], *grads]))
            gradient = dataclasses.replace(self, step="gradient")
            return [None] * first + list(apply(gradient, [*tensors[: first - 1], *grads]))
        if self.step not in following:
            raise InputError(TOO_HIGH)
        call, found = dataclasses.replace(self, step=following[self.step]), {}
        if self.step != "gradient":
            call = dataclasses.replace(call, tables={k: name for k, name in self.tables.items() if wanted[k]})
        elif wanted[-1]:
            (found[self.count],) = apply(dataclasses.replace(self, step="jvp"), [*tensors, *grads])
        found.update(zip(call.tables, apply(call, [*tensors, *grads]), strict=True))
        return [found.get(k) for k in range(len(tensors))]
