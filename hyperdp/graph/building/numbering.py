"""The ids that a user passes to a builder, as views of grids or as checked arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.grids import Dimension, Grid, Items, Labels, Space, count_of, describe, tables_of
from hyperdp.graph.rows import MISSING, Ids, Rows, stage_of
from hyperdp.graph.rules import Stage


def integers(what: str, values: Any) -> Ids:
    try:
        array = np.asarray(values)
    except ValueError as error:
        if isinstance(error, ChartError):
            raise
        raise ChartError(f"{what} is not an array of ids; for tails of several lengths, use set()") from error
    if array.dtype == object and all(isinstance(x, Grid | int | np.integer) for x in array.flat):
        numbers = [x.__index__() for x in array.flat]
        if (largest := max(numbers, key=abs, default=0)).bit_length() > 63:
            raise ChartError(f"{what} holds {largest}, which is out of range")
        return np.array(numbers, np.int64).reshape(array.shape)
    if array.size and array.dtype.kind not in "iu":
        raise ChartError(f"{what} has dtype {array.dtype}; ids are integers")
    if array.dtype == np.uint64 and array.max(initial=0) >> np.uint64(63):
        raise ChartError(f"{what} holds {array.max()}, which is out of range")
    return array.astype(np.int64, copy=False)


class Numbering:
    """The items or the labels of one chart.

    An array of ids that counts up from 0 becomes a grid of its shape. Other item ids are stored by
    their rank among `public`, so gaps cost nothing; other label ids index a flat table of scores.
    """

    def __init__(self, kind: type[Items | Labels], ids: Any) -> None:
        self.noun = "item" if kind is Items else "label"
        self.public: Ids | None = None
        self.is_open = ids is None and kind is Labels
        if isinstance(ids, Space):
            if not isinstance(ids, kind):
                raise ChartError(f"the {self.noun}s of a chart must be {kind.__name__}, not {ids!r}")
            self.space: Space = ids
            return
        array = integers(f"the array of {self.noun}s", [] if self.is_open else ids)
        if not array.ndim and array:
            raise ChartError(
                f"the {self.noun}s must be an array of ids, such as np.arange({array}), not one number"
            )
        if array.min(initial=0) < 0:
            raise ChartError(f"the {self.noun} id {array.min()} is negative")
        if self.is_open:
            self.space = Labels()
            return
        shape: tuple[int, ...] = array.shape
        if not np.array_equal(array.ravel(), np.arange(array.size)):
            self.public = np.unique(array) if kind is Items else None
            shape = (array.max() + 1 if self.public is None else len(self.public),)
        self.space = Items(item=shape) if kind is Items else Labels(scores=shape)

    def stored(self, ids: Ids) -> tuple[Ids, Any]:
        """The internal ids, and a mask of those out of range. -1 and `MISSING` pass through."""
        if self.is_open and ids.max(initial=-1) >= count_of(self.space):
            self.space = Labels(scores=int(ids.max()) + 1)
        if self.public is None:
            if ids.min(initial=0) >= -1 and ids.max(initial=-1) < count_of(self.space):
                return ids, False
            return ids, ((ids < -1) | (ids >= count_of(self.space))) & (ids != MISSING)
        special = (ids == -1) | (ids == MISSING)
        ranks = np.searchsorted(self.public, ids).clip(max=len(self.public) - 1)
        return np.where(special, ids, ranks), (self.public[ranks] != ids) & ~special

    def checked(self, what: str, values: Any) -> Ids:
        given = integers(what, self.own(values))
        ids, wrong = self.stored(given)
        if np.any(wrong):
            index = np.unravel_index(np.argmax(wrong), given.shape)
            raise ChartError(f"{describe(what, index)} is {given[index]}, {self.out_of_range()}")
        return ids

    def out_of_range(self) -> str:
        if self.public is not None:
            return "which is not one of the chart's items"
        return f"out of range for {count_of(self.space)} {self.noun}s"

    def own(self, values: Any) -> Any:
        if isinstance(values, Grid) and values.owner is not self.space:
            raise ChartError(f"{values!r} is not among this chart's {self.noun}s")
        return values

    def view(self, what: str, values: Any) -> Grid | Ids:
        """A view of one grid where the ids are evenly spaced in it, and otherwise the checked ids."""
        if isinstance(values, Grid):
            return self.own(values)  # type: ignore[no-any-return]
        ids = self.checked(what, values)
        if not ids.size or ids.min() < 0:
            return ids
        name, origin = self.space.locate(int(ids.flat[0]))
        dimensions = []
        for axis, extent in enumerate(ids.shape):
            second = tuple(int(k == axis and extent > 1) for k in range(ids.ndim))
            other_name, neighbour = self.space.locate(int(ids[second]))
            if other_name != name:
                return ids
            dimensions.append(Dimension(extent, tuple(b - a for a, b in zip(origin, neighbour, strict=True))))
        table = tables_of(self.space)[name]
        for k, extent in enumerate(table.shape):
            reach = [(count - 1) * direction[k] for count, direction in dimensions]
            if (
                origin[k] + sum(x for x in reach if x < 0) < 0
                or origin[k] + sum(x for x in reach if x > 0) >= extent
            ):
                return ids
        grid = Grid(self.space, table, origin, tuple(dimensions))
        return grid if np.array_equal(np.asarray(grid), ids) else ids


def checked_stage(rows: Rows, items: Numbering, labels: Numbering) -> Stage:
    """Check the user's ids in these rows, convert them to internal ids, and build a CSR stage."""
    heads, wrong = items.stored(rows.heads)
    if np.any(wrong := wrong | (heads < 0)):
        raise ChartError(f"item {rows.heads[np.argmax(wrong)]} is set, {items.out_of_range()}")

    def checked(numbering: Numbering, noun: str, column: Ids) -> Ids:
        ids, wrong = numbering.stored(column)
        if np.any(wrong):
            edge = np.argmax(wrong)
            head = np.repeat(rows.heads, np.maximum(rows.counts, 0))[edge]
            raise ChartError(f"item {head} has the {noun} {column[edge]}, {numbering.out_of_range()}")
        return ids

    tails = [checked(items, "tail", column) for column in rows.tails]
    plain, running = ([checked(labels, "label", column) for column in kind] for kind in rows[3:5])
    return stage_of(Rows(heads, rows.counts, tails, plain, running))
