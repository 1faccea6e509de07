"""Named grids of item ids and label ids. The ids are computed, so a grid takes constant memory."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import ChartError
from hyperdp.graph.rules import Operand
from hyperdp.graph.symbolic.affine import LARGEST, Affine, Bindings, Bound, Extreme, Size, affine, least
from hyperdp.graph.symbolic.formulas import Formula, formula, truth
from hyperdp.graph.symbolic.operators import Kind
from hyperdp.limits import require_memory

_FANCY, _SYMBOLIC = (list, range, tuple), (Affine, Extreme, Formula)
Coordinate: TypeAlias = Affine | int


class Table(NamedTuple):
    """One named grid. `start` is its first id, or None while a size is unbound."""

    name: str
    shape: tuple[Any, ...]
    start: int | None

    def id_at(self, index: Sequence[Any]) -> Any:
        offset: Any = 0
        for extent, coordinate in zip(self.shape, index, strict=True):
            offset = offset * extent + coordinate
        return offset + self.start

    def holds(self, ids: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of these ids belong to this grid."""
        return np.asarray((ids >= self.start) & (ids - (self.start or 0) < math.prod(self.shape)))

    def index_of(self, ids: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The coordinates of ids that belong to this grid."""
        return np.unravel_index(ids - (self.start or 0), self.shape) if self.shape else ()


class Dimension(NamedTuple):
    """An axis of a view: its extent, and how one step along it moves each coordinate of the table."""

    extent: Any
    direction: tuple[int, ...]


class Grid:
    """A view of one grid. It slices and transposes like an array, and takes axes as indices."""

    __slots__ = ("dimensions", "origin", "owner", "table")

    def __init__(
        self, owner: Space, table: Table, origin: tuple[Any, ...], dimensions: tuple[Dimension, ...]
    ) -> None:
        self.owner, self.table, self.origin, self.dimensions = owner, table, origin, dimensions

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple([extent for extent, _ in self.dimensions])

    @property
    def ndim(self) -> int:
        return len(self.dimensions)

    @property
    def is_concrete(self) -> bool:
        """Whether it names fixed ids, with no axis or size in it."""
        numbers = self.origin + self.shape
        return self.table.start is not None and {int}.issuperset(map(type, numbers))

    @property
    def T(self) -> Grid:
        return Grid(self.owner, self.table, self.origin, self.dimensions[::-1])

    def transpose(self, *axes: Any) -> Grid:
        order = tuple(np.ravel(axes).astype(int) % self.ndim) if axes else range(self.ndim)[::-1]
        if sorted(order) != list(range(self.ndim)):
            raise ChartError(f"{axes} is not an order of the {self.ndim} axes of {self.table.name}")
        return Grid(self.owner, self.table, self.origin, tuple(self.dimensions[k] for k in order))

    def __len__(self) -> int:
        if not self.dimensions:
            raise TypeError(f"{self!r} is one id and has no length")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __index__(self) -> int:
        if self.dimensions or not self.is_concrete:
            raise TypeError(f"{self!r} is not one fixed id")
        return int(self.table.id_at(self.origin))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        shape = self._fixed_shape()
        require_memory(math.prod(shape), 8, "an array of {} ids")
        return np.asarray(self._ids(np.indices(shape, sparse=True)), dtype)

    def __repr__(self) -> str:
        if self.dimensions:
            return f"<{self.table.name} ids of shape {self.shape}>"
        return describe(self.table.name, self.origin)

    def __getitem__(self, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        origin, kept, dimensions, used = [*self.origin], list[Dimension](), self.dimensions, 0
        for k in keys:
            if k is None:
                kept.append(Dimension(1, (0,) * len(origin)))
                continue
            if k is Ellipsis:
                skipped = dimensions[used:][: len(dimensions) - sum(x is not None for x in keys) + 1]
                kept, used = [*kept, *skipped], used + len(skipped)
                continue
            if used == len(dimensions):
                raise ChartError(f"{self!r} has {self.ndim} axes, but got more indices")
            (extent, direction), used = dimensions[used], used + 1
            if type(k) is slice:
                k, count, step = _sliced(k, extent)
                kept.append(
                    Dimension(count, direction if step == 1 else tuple([step * x for x in direction]))
                )
            elif isinstance(k, _FANCY) or getattr(k, "ndim", False):
                return self._pick(key)
            elif not (type(k) is type(extent) is int and 0 <= k < extent):
                k = self._position(k, extent)
            for axis, move in enumerate(direction):
                if move:
                    origin[axis] += k * move
        view = Grid(self.owner, self.table, tuple(origin), (*kept, *dimensions[used:]))
        return value(view) if type(self.owner) is Inputs and not view.dimensions else view

    def _position(self, key: Any, extent: Any) -> Any:
        if isinstance(key, Affine | Formula):
            return affine(key)
        position = affine(key).constant
        if type(extent) is int and not -extent <= position < extent:
            raise ChartError(f"index {position} is out of range for an axis of {extent} in {self.table.name}")
        return position + extent if position < 0 else position

    def _fixed_shape(self) -> tuple[int, ...]:
        if type(self.owner) is Inputs:
            name = self.table.name
            raise ChartError(f"the input {name} is no array: read one entry, as in inputs.{name}[axis]")
        if not self.is_concrete:
            raise ChartError(
                f"{self!r} has no fixed ids; to index it by a vector, use hd.Index(vector)[axis]"
            )
        return self.shape

    def _pick(self, key: Any) -> NDArray[Any]:
        """Indexing by arrays gives an array of ids."""
        shape = self._fixed_shape()
        try:
            return self._ids([np.broadcast_to(steps, shape)[key] for steps in np.indices(shape, sparse=True)])
        except IndexError as error:
            raise ChartError(f"{self.table.name}: {error}") from None

    def _ids(self, steps: Sequence[NDArray[Any]]) -> NDArray[Any]:
        first = self.table.id_at((0,) * len(self.origin))
        strides = [self.table.id_at(dimension.direction) - first for dimension in self.dimensions]
        return np.asarray(sum(map(operator.mul, steps, strides), self.table.id_at(self.origin)))


def _sliced(key: slice, extent: Any) -> tuple[Any, Bound, int]:
    """The first position, the count and the step of a slice."""
    if type(extent) is int and not (isinstance(key.start, _SYMBOLIC) or isinstance(key.stop, _SYMBOLIC)):
        positions = range(extent)[key]
        return positions.start if positions else 0, len(positions), positions.step
    start, stop = (
        extent + int(x) if isinstance(x, int | np.integer) and x < 0 else x for x in (key.start, key.stop)
    )
    start, stop = (affine(x) if isinstance(x, Formula) else x for x in (start, stop))
    if key.step in (None, 1):
        start = 0 if start is None else start
        return start, least(extent, extent if stop is None else stop) - start, 1
    if key.step == -1:
        start = extent - 1 if start is None else start
        return start, least(start + 1, start + 1 if stop is None else start - stop), -1
    raise ChartError(f"a slice by an axis or a size takes a step of 1 or -1, not {key.step}")


def describe(name: str, index: Sequence[Any]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


class Space:
    """Named grids that share one range of ids, each numbered after the one before."""

    def __init__(self, /, **shapes: Coordinate | Sequence[Coordinate]) -> None:
        extents = {name: _shape_of(name, shape) for name, shape in shapes.items()}
        fixed = all(type(extent) is int for shape in extents.values() for extent in shape)
        starts: list[Any] = [None] * (len(extents) + 1)
        if fixed:
            starts = list(itertools.accumulate(map(math.prod, extents.values()), initial=0))
        if sum(math.prod(max(affine(x).constant, 1) for x in shape) for shape in extents.values()) > LARGEST:
            raise ChartError(f"the grids {extents} are too large: a chart has at most 2**60 ids of a kind")
        self._count: int | None = starts[-1]
        self._tables = {name: Table(name, extents[name], starts[k]) for k, name in enumerate(extents)}
        for name, table in self._tables.items():
            rank = len(table.shape)
            moves = [tuple(int(j == k) for j in range(rank)) for k in range(rank)]
            vars(self)[name] = Grid(self, table, (0,) * rank, tuple(map(Dimension, table.shape, moves)))

    def __getattr__(self, name: str) -> Grid:
        raise AttributeError(
            f"no grid is named {name}; there are: {', '.join(vars(self).get('_tables', ()))}"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{t.name}={t.shape}' for t in self._tables.values())})"

    def locate(self, number: int) -> tuple[str, tuple[int, ...]]:
        """Find the grid that holds an id.

        Parameters
        ----------
        number : int
            The id of an item or a label.

        Returns
        -------
        name : str
            The name of the grid.
        index : tuple of int
            The coordinates in it.
        """
        if not 0 <= number < count_of(self):
            raise ChartError(f"{number} is not an id of {self!r}")
        tables = list(self._tables.values())
        table = tables[bisect.bisect_right(tables, number, key=lambda table: table.start or 0) - 1]
        return table.name, tuple(map(int, np.unravel_index(number - (table.start or 0), table.shape)))


class Items(Space):
    """The items of a chart, as named grids of ids.

    Parameters
    ----------
    **shapes : int, Size or tuple of them
        The shape of each grid, which becomes an attribute. An extent may be a sum, such as `n + 1`.

    Examples
    --------
    >>> at = Items(state=(5, 3), root=())
    >>> at.state[2].shape, int(at.root)
    ((3,), 15)
    """


class Labels(Space):
    """The labels of a chart: one named grid of ids for each table of scores.

    Parameters
    ----------
    **shapes : int, Size or tuple of them
        The shape of each table. Its grid becomes an attribute.

    Examples
    --------
    >>> Labels(emission=(5, 3), transition=(3, 3)).transition[0, 1]
    transition[0, 1]
    """


class Inputs(Space):
    """The integer inputs of a chart, which are given with its tables.

    An entry, such as `inputs.word[t]`, serves as an index, a bound or part of a formula.

    Parameters
    ----------
    **shapes : int, Size or tuple of them
        The shape of each input, which becomes an attribute.
    """

    def __init__(self, /, **shapes: Coordinate | Sequence[Coordinate]) -> None:
        super().__init__(**shapes)
        vars(self).update({name: value(vars(self)[name]) for name, x in self._tables.items() if not x.shape})


# Every public attribute name of a Space is reserved for grids, so its accessors are functions.


def tables_of(space: Space) -> dict[str, Table]:
    return space._tables  # noqa: SLF001


def count_of(space: Space) -> int:
    if (count := space._count) is None:  # noqa: SLF001
        raise ChartError(f"{space!r} has no fixed ids until its sizes are bound")
    return count


def sizes_of(space: Space) -> list[Size]:
    extents = [affine(extent) for table in tables_of(space).values() for extent in table.shape]
    return list(dict.fromkeys(size for extent in extents for size in extent.terms if isinstance(size, Size)))


def shapes_of(space: Space, sizes: Bindings) -> dict[str, tuple[int, ...]]:
    return {
        name: tuple(max(affine(extent).evaluate(sizes), 0) for extent in table.shape)
        for name, table in tables_of(space).items()
    }


def _shape_of(name: str, shape: Any) -> tuple[Coordinate, ...]:
    if name == "locate" or name.startswith("_"):
        raise ChartError(f"{name!r} cannot name a grid")
    extents = [affine(extent) for extent in (shape if isinstance(shape, Sequence) else [shape])]
    for extent in extents:
        if any(not isinstance(atom, Size) or c < 0 for atom, c in extent.terms.items()):
            raise ChartError(f"{name} has the extent {extent}; it must be an integer or a sum of sizes")
        if not extent.terms and extent.constant < 0:
            raise ChartError(f"{name} has the negative extent {extent}")
    return tuple(extent if extent.terms else extent.constant for extent in extents)


class Factors(NamedTuple):
    """Labels whose weights multiply. Those in `running` accumulate along the alternatives."""

    plain: tuple[Any, ...]
    running: tuple[Any, ...]


def factors_of(labels: Any) -> Factors:
    if isinstance(labels, Factors):
        return labels
    return Factors(() if labels is None else (labels,), ())


def value(entry: Grid | Affine) -> Formula:
    """One label or an index as a number, for a computed score or a condition.

    Parameters
    ----------
    entry : Grid or index expression
        One entry of a grid of labels, or an index.

    Returns
    -------
    Formula
        Python's operators and NumPy's functions combine such numbers, as in `-(hd.value(ids.x[i]) - 1) ** 2`.
    """
    if not isinstance(entry, Grid):
        return formula(entry)
    if entry.dimensions or isinstance(entry.owner, Items):
        raise ChartError(f"hd.value takes one label or an index, not {entry!r}")
    kind: Kind = "whole" if isinstance(entry.owner, Inputs) else "real"
    return Formula("read", (Operand(entry.table.name, tuple(map(affine, entry.origin))),), kind)


class When(NamedTuple):
    condition: Formula


def when(condition: Formula) -> Factors:
    """Keep an alternative only where a condition holds.

    Parameters
    ----------
    condition : Formula
        A comparison made with `value`, such as `hd.value(i) == j`.

    Returns
    -------
    Factors
        To pass as `labels`, or within a `product`.
    """
    if not isinstance(condition, Formula):
        raise ChartError(
            f"a condition is made with hd.value, as in hd.value(i) == j; this one is {condition!r}"
        )
    return Factors((When(truth(condition)),), ())


def product(*labels: Any) -> Factors:
    """Weigh an edge by the product of several labels.

    Parameters
    ----------
    *labels
        Label ids, computed scores, or the results of `running` and `when`.

    Returns
    -------
    Factors
        To pass as `labels`.
    """
    parts = [factors_of(part) for part in labels]
    return Factors(sum((part.plain for part in parts), ()), sum((part.running for part in parts), ()))


def running(labels: Any) -> Factors:
    """Weigh alternative j by the cumulative product of `labels[..., : j + 1]`.

    Over an `Axis` that starts above 0, the product still starts at 0.

    Parameters
    ----------
    labels : Grid or array_like of int
        Label ids that vary along the alternatives, such as the frames of a segment.

    Returns
    -------
    Factors
        To pass as `labels`, or within a `product`.
    """
    factors = factors_of(labels)
    if any(isinstance(x, Formula | When) for x in factors.plain):
        raise ChartError("running() takes labels; add a computed score up with .sum(axis)")
    if factors.running:
        raise ChartError("running() cannot hold another running()")
    return Factors((), factors.plain)
