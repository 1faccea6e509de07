"""The points of an iteration domain, enumerated as NumPy arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import ChartError
from hyperdp.graph.grids import Space, describe, tables_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import BY_ID, Operand
from hyperdp.graph.symbolic.affine import Affine, Axis, Bindings
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.limits import require_memory

_POINTS_AT_ONCE = 2**16
"""Few enough for their arrays to stay in the cache."""


class Points(NamedTuple):
    """`bindings` holds an array for each axis and an integer for each size.

    `source` is a tag for each point, such as a node id, which `take` and `expand` carry along.
    """

    bindings: dict[Any, Any]
    source: Ids

    @classmethod
    def one(cls, sizes: Bindings) -> Points:
        """The single point of a domain with no axes."""
        return cls(dict(sizes), np.zeros(1, np.int64))

    def take(self, rows: Any) -> Points:
        chosen = {key: value[rows] if _varies(value) else value for key, value in self.bindings.items()}
        return Points(chosen, self.source[rows])

    def extent(self, axis: Axis) -> tuple[Ids, Ids]:
        """The first value of `axis` at each point, and the number of values."""
        start, count = axis.span(self.bindings) if len(self.source) else (0, 0)
        return np.broadcast_to(start, self.source.shape), np.broadcast_to(count, self.source.shape)

    def expand(self, axes: Iterable[Axis]) -> Points:
        """Replace each point by one for every value of these nested axes."""
        points = self
        for axis in axes:
            start, count = points.extent(axis)
            # Each point gets a number for each axis, and four more while they are worked out.
            arrays = sum(isinstance(x, Axis) for x in points.bindings) + 5
            require_memory(count.sum(dtype=float), 8 * arrays, "listing {} nodes or edges")
            rows = np.repeat(np.arange(len(count)), count)
            points = points.take(rows)
            points.bindings[axis] = np.arange(len(rows)) - (np.cumsum(count) - count - start)[rows]
        return points

    def in_chunks(self, axes: Sequence[Axis], conditions: Sequence[Formula] = ()) -> Iterator[Points]:
        """`expand(axes).where(conditions)`, in order and a bounded number of points at a time."""
        if not axes:
            yield self.where(conditions)
            return
        ends = self.extent(axes[0])[1].cumsum(dtype=float)
        cuts = np.flatnonzero(np.diff(ends // _POINTS_AT_ONCE)) + 1
        for start, stop in itertools.pairwise([0, *cuts.tolist(), len(ends)]):
            yield from self.take(slice(start, stop)).expand(axes[:1]).in_chunks(axes[1:], conditions)

    def counts_along(self, axes: Sequence[Axis]) -> NDArray[np.float64]:
        """For each point, how many points `expand(axes)` would give.

        Only an axis that bounds another is enumerated.
        """
        size = len(self.source)
        points, counts = self._replace(source=np.arange(size)), np.ones(size)
        for axis in axes:
            if not counts.all():  # where an axis is empty, the bounds of later ones may be out of range
                points, counts = points.take(counts > 0), counts[counts > 0]
            extents = points.extent(axis)[1]
            if any(x.uses(axis) for other in axes for x in other.bounds):
                points, counts = points.expand([axis]), np.repeat(counts, extents)
            else:
                counts = counts * extents
        return np.asarray(np.bincount(points.source, counts, size), np.float64)

    def values(self, found: Formula | Affine) -> NDArray[Any]:
        """The value of an expression at each point."""
        values = found.evaluate(self.bindings) if len(self.source) else np.zeros(0, np.int64)
        return values if _varies(values) else np.full(self.source.shape, values)

    def where(self, conditions: Iterable[Formula]) -> Points:
        points = self
        for condition in conditions:
            points = points.take(points.values(condition).astype(bool))
        return points

    # As a `calculus.Scope`.

    def given(self, conditions: Sequence[Formula]) -> Iterator[Points]:
        yield self.where(conditions)

    def over(self, axis: Axis, body: Formula) -> Iterator[Points]:
        yield self.expand([axis])

    def ids(self, operand: Operand, space: Space) -> Ids:
        """The id that `operand` names at each point."""
        if not len(self.source):
            return self.source
        index = [np.broadcast_to(x.evaluate(self.bindings), self.source.shape) for x in operand.index]
        if operand.grid == BY_ID:
            return index[0]
        table = tables_of(space)[operand.grid]
        for coordinate, extent in zip(index, table.shape, strict=True):
            if coordinate.min() < 0 or coordinate.max() >= extent:
                row = np.argmax((coordinate < 0) | (coordinate >= extent))
                where = describe(operand.grid, [x[row] for x in index])
                raise ChartError(f"{where} is out of range: {operand.grid} has shape {table.shape}")
        return np.broadcast_to(table.id_at(index), self.source.shape)

    def id_columns(self, operands: Sequence[Operand], space: Space) -> Ids:
        """One row for each point, one column for each operand."""
        columns = [self.ids(operand, space) for operand in operands]
        return np.array(columns, np.int64).reshape(len(columns), len(self.source)).T


def _varies(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


def ranks_within(groups: NDArray[Any]) -> Ids:
    """0, 1, 2, ... along each run of equal, sorted numbers."""
    positions = np.arange(len(groups))
    return positions - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, positions, 0))
