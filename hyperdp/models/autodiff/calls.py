"""A query as a function from arrays to arrays, and its derivatives as more such calls.

torch and JAX each need only run a `QueryCall` on their own tensors and hand its `backward` their gradients.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.models.autodiff.derivatives import TOO_HIGH, LogPartition, Tables

Step = Literal["value", "marginals", "gradient", "curvature", "slopes", "of marginals"]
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
        direction[name] = values.astype(np.float64).reshape(model._given[name].shape)
    return direction


@dataclasses.dataclass(frozen=True, eq=False)
class QueryCall:
    """Its arrays are the arguments `keys` of `build`, then any weights, then any direction.

    `tables` maps the position of each argument that has a gradient to the name of its table.
    `shapes` gives those of a value or of marginals; any other result is like one of the call's arrays.
    A bridge whose backward calls are sure to get the same arrays passes a list as `kept`, to build only once.
    """

    build: Callable[..., Any]
    keys: tuple[str, ...]
    tables: Mapping[int, str]
    query: type[LogPartition]
    options: Mapping[str, Any]
    shapes: Callable[[], list[tuple[int, ...]]]
    step: Step = "value"
    marginals: tuple[str, ...] = ()
    kept: list[LogPartition] | None = None

    @property
    def likes(self) -> Sequence[int] | None:
        """For each result, the position of the array whose shape and dtype it has."""
        if self.step in ("value", "marginals"):
            return None
        return [len(self.keys)] if self.step == "slopes" else list(self.tables)

    @property
    def direction(self) -> int | None:
        """Where the direction starts among the arrays of a second derivative."""
        return len(self.keys) + 1 if self.step in ("curvature", "slopes") else None

    def run(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        query = self._query(arrays)
        if self.step == "value":
            return [np.array(query.value)]
        if self.step == "marginals":
            found = query.model.marginals(*self.marginals, **query.options)
            return [getattr(found, name) for name in self.marginals]
        with np.errstate(invalid="ignore"):  # a gradient that has overflowed is passed on, for loss scaling
            return self._derivative(query, arrays)

    def _derivative(self, query: LogPartition, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        model, names, rest = query.model, tuple(self.tables.values()), arrays[len(self.keys) :]
        for name in set(names) - model._given.keys():
            raise InputError(f"this model has no gradient for {name}: detach it")

        direction: Tables = {}
        if self.step != "gradient":
            along = (self.marginals, rest) if self.step == "of marginals" else (names, rest[1:])
            if (finite := _finite_direction(model, dict(zip(*along, strict=True)))) is None:
                return [np.full(arrays[k].shape, np.nan) for k in self.likes or ()]
            direction = finite

        def chained(tables: Tables) -> Tables:
            """From derivatives by log scores to those by the tables as given."""
            if model._space == "cost":
                return {name: -table for name, table in tables.items()}
            if model._space != "probability":
                return tables
            return {
                k: np.divide(x, model._given[k], out=0 * x, where=model._given[k] > 0)
                for k, x in tables.items()
            }

        if self.step == "of marginals":
            found = query.curvature(np.ones(model._batch.count), direction)
        elif self.step == "gradient":
            found = query.gradient(rest[0].astype(np.float64).ravel())
        else:
            weights, scaled = rest[0].astype(np.float64).ravel(), chained(direction)
            if self.step == "slopes":
                each = map(query.gradient, np.eye(len(weights)))
                slopes = [sum(np.vdot(x[name], scaled[name]) for name in names) for x in each]
                return [np.reshape(np.array(slopes), rest[0].shape)]
            found = query.curvature(weights, scaled)
            if model._space == "probability":
                found = {name: found[name] - x * scaled[name] for name, x in query.gradient(weights).items()}
        found = chained(found)
        return [np.reshape(found[name], arrays[k].shape) for k, name in self.tables.items()]

    def _query(self, arrays: Sequence[NDArray[Any]]) -> LogPartition:
        if self.kept:
            query = copy.copy(self.kept[0])
            query.names = tuple(self.tables.values())
            return query
        given = dict(zip(self.keys, arrays, strict=False))
        options = {**self.options, **({"structure": given.pop("structure")} if "structure" in given else {})}
        query = self.query(self.build(**given), tuple(self.tables.values()), **options)
        if self.kept is not None:
            self.kept.append(query)
        return query

    def backward(
        self, apply: Apply, tensors: Sequence[Any], grads: Sequence[Any], wanted: Sequence[bool]
    ) -> list[Any]:
        """A gradient or None for each tensor, from those of the results."""
        following: dict[Step, Step] = {
            "value": "gradient",
            "marginals": "of marginals",
            "gradient": "curvature",
        }
        if (first := self.direction) is not None and not any(wanted[:first]):
            # Both are linear in the direction. The Hessian is symmetric, and slopes transpose to a gradient.
            if self.step == "curvature":
                return [None] * first + list(apply(self, [*tensors[:first], *grads]))
            gradient = dataclasses.replace(self, step="gradient")
            return [None] * first + list(apply(gradient, [*tensors[: first - 1], *grads]))
        if self.step not in following:
            raise InputError(TOO_HIGH)
        call, found = dataclasses.replace(self, step=following[self.step]), {}
        if self.step != "gradient":
            call = dataclasses.replace(call, tables={k: name for k, name in self.tables.items() if wanted[k]})
        elif wanted[-1]:
            (found[len(self.keys)],) = apply(dataclasses.replace(self, step="slopes"), [*tensors, *grads])
        found.update(zip(call.tables, apply(call, [*tensors, *grads]), strict=True))
        return [found.get(k) for k in range(len(tensors))]
