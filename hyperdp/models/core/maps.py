"""Table maps: differentiable functions from a user's tables to those that a chart reads."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hyperdp.errors import InputError
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

Tables = dict[str, Floats]
Names = tuple[str, ...]
_FIRST_MARK = 2.0**40
"""Entries are numbered from here, so that no arithmetic on one gives another's number."""
STEP = 1e-5
"""Of a central difference, in log scores."""


class TableMap:
    """A differentiable function from a user's tables to the chart's tables of log scores.

    A subclass defines `forward`, `jvp` and `vjp`. Each takes and returns dicts of arrays by name, and its
    first argument is the user's tables.
    A map that only moves entries about is shorter as a `Gather`.
    """

    is_linear: ClassVar[bool] = False

    def forward(self, tables: Arrays) -> Arrays:
        """The chart's tables. Any others in the result are ignored."""
        raise NotImplementedError(f"{type(self).__name__} must define forward for this query")

    def jvp(self, tables: Arrays, tangents: Arrays) -> Arrays:
        """Jacobian-vector product: how the chart's tables change as the user's change by `tangents`."""
        raise NotImplementedError(f"{type(self).__name__} must define jvp for this query")

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        """Vector-Jacobian product: a gradient by the user's tables, from one by the chart's.

        It may overwrite the `cotangents`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define vjp for this query")

    def hvp(self, tables: Arrays, cotangents: Tables, tangents: Arrays) -> Tables:
        """Hessian-vector product: how `vjp` changes along `tangents`. By default, a central difference.

        A table that is missing from the result has no change.
        """
        return {} if self.is_linear else central_difference(self, tables, cotangents, tangents, STEP)

    def maxima(self, tables: Arrays, values: Tables) -> Tables:
        """Max-marginals by the user's entries, from those by the chart's."""
        raise InputError(
            f"{type(self).__name__} computes scores from entries, so those have no max-marginals"
        )

    def outputs(self, names: Names) -> Names | None:
        """The chart's tables that depend on these of the user's, or None for all. Only those reach `vjp`."""
        return None

    def then(self, second: TableMap) -> TableMap:
        """The composition that applies this map first."""
        return self if second is IDENTITY else Composed(self, second)


def central_difference(
    table_map: TableMap, tables: Arrays, cotangents: Tables, tangents: Arrays, step: float
) -> Tables:
    """`hvp`, from two calls of `vjp` at which no entry has moved by more than `step`."""
    if not (size := max((np.abs(x).max(initial=0) for x in tangents.values()), default=0)):
        return {}

    def gradient(by: float) -> Tables:
        moved = {name: as_float64(tables[name]) + by / size * x for name, x in tangents.items()}
        return table_map.vjp({**tables, **moved}, copied(cotangents))

    ahead, behind = gradient(step), gradient(-step)
    return {name: (ahead[name] - behind[name]) * (size / (2 * step)) for name in ahead}


def copied(tables: Arrays) -> Tables:
    return {name: np.array(table) for name, table in tables.items()}


class Composed(TableMap):
    """One map after another, differentiated by the chain rule."""

    def __init__(self, first: TableMap, second: TableMap) -> None:
        self.first, self.second = first, second

    def forward(self, tables: Arrays) -> Arrays:
        return self.second.forward(self.first.forward(tables))

    def jvp(self, tables: Arrays, tangents: Arrays) -> Arrays:
        return self.second.jvp(self.first.forward(tables), self.first.jvp(tables, tangents))

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        return self.first.vjp(tables, self.second.vjp(self.first.forward(tables), cotangents))

    def hvp(self, tables: Arrays, cotangents: Tables, tangents: Arrays) -> Tables:
        middle = self.first.forward(tables)
        pulled = self.second.vjp(middle, copied(cotangents))
        of_first = self.first.hvp(tables, pulled, tangents)
        of_second = self.second.hvp(middle, cotangents, self.first.jvp(tables, tangents))
        found = self.first.vjp(tables, {k: of_second.get(k, np.zeros(x.shape)) for k, x in pulled.items()})
        return {name: table + of_first.get(name, 0.0) for name, table in found.items()}

    def maxima(self, tables: Arrays, values: Tables) -> Tables:
        return self.first.maxima(tables, self.second.maxima(self.first.forward(tables), values))

    def outputs(self, names: Names) -> Names | None:
        middle = self.first.outputs(names)
        return None if middle is None else self.second.outputs(middle)


class Gather(TableMap):
    """A map that copies entries to other places, and may fill the rest with 0 or -inf.

    A subclass sets `sources` and defines `select`; the derivatives follow from those.
    A table that `sources` does not replace reaches the chart as it is.

    Examples
    --------
    >>> class Symmetric(Gather):
    ...     sources = {"pair": "upper"}
    ...     def select(self, name, table):
    ...         return np.triu(table) + np.triu(table, 1).T
    >>> Symmetric().vjp({"upper": np.zeros((2, 2))}, {"pair": np.ones((2, 2))})
    {'upper': array([[1., 2.],
           [0., 1.]])}
    """

    is_linear = True
    sources: Mapping[str, str] = {}
    """For each table that it makes, the user's table that it is made from."""

    def select(self, name: str, table: Floats) -> Floats:
        """The chart's table `name`, from its source."""
        raise NotImplementedError(f"{type(self).__name__} must define select for this query")

    def scatter(self, name: str, values: Floats, into: Floats, add: np.ufunc) -> None:
        """The adjoint of `select`: adds each value to the entry that it was copied from."""
        is_copy, origins = self._origins(name, into)
        add.at(into.reshape(-1), origins, values[is_copy])

    def forward(self, tables: Arrays) -> Arrays:
        return {**tables, **{name: self.select(name, tables[x]) for name, x in self.sources.items()}}

    def jvp(self, tables: Arrays, tangents: Arrays) -> Arrays:
        for name, source in self.sources.items() if type(self).scatter is Gather.scatter else ():
            self._origins(name, tables[source])  # which checks `select`
        made = {name: self.select(name, tangents[x]) for name, x in self.sources.items()}
        return {**tangents, **{name: np.where(x == -np.inf, 0.0, x) for name, x in made.items()}}

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        return self._scattered(tables, cotangents, np.add)

    def maxima(self, tables: Arrays, values: Tables) -> Tables:
        return self._scattered(tables, values, np.maximum)

    def outputs(self, names: Names) -> Names:
        made = [name for name, source in self.sources.items() if source in names and name not in names]
        return (*names, *made)

    def then(self, second: TableMap) -> TableMap:
        return second if self is IDENTITY else super().then(second)

    def _origins(self, name: str, source: Floats) -> tuple[Any, Any]:
        """Which entries of a table are copies, and the flat position of each in its source."""
        marks = np.asarray(
            self.select(name, _FIRST_MARK + np.arange(source.size, dtype=float).reshape(source.shape))
        )
        positions = marks[is_copy := (marks != 0) & (marks != -np.inf)] - _FIRST_MARK
        if positions.size and not 0 <= positions.min() <= positions.max() < source.size:
            raise InputError(
                f"{type(self).__name__}.select must only copy entries, or fill with 0 or -inf; "
                "for arithmetic, subclass hd.TableMap"
            )
        return is_copy, positions.astype(np.int64)

    def _scattered(self, tables: Arrays, values: Tables, add: np.ufunc) -> Tables:
        found = {name: x for name, x in values.items() if name not in self.sources}
        for name, source in self.sources.items():
            if name in values:
                if source not in found:
                    shape = tables[source].shape
                    found[source] = np.zeros(shape) if add is np.add else np.full(shape, -np.inf)
                self.scatter(name, values[name], found[source], add)
        return found


class _Identity(Gather):
    def __reduce__(self) -> str:
        return "IDENTITY"


IDENTITY = _Identity()


@functools.lru_cache(256)
def blank(shape: tuple[int, ...]) -> Floats:
    """Stands for a table that a map will make, where only its shape is needed. It takes no memory."""
    return np.broadcast_to(0.0, shape)
