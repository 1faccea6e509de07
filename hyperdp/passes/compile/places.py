"""Where one grid lies in storage: by rows, columns or diagonals, and whole, in a band or in a window."""

from __future__ import annotations

from typing import NamedTuple

from hyperdp import jit
from hyperdp.graph import Size
from hyperdp.graph.symbolic.affine import Affine, affine

ORIGIN, LOW, HIGH = Size("origin"), Size("low"), Size("high")
"""A window holds the rows from ORIGIN on. The stretch that is being run sets the rows from LOW to HIGH."""
LEFT, RIGHT = Size("left"), Size("right")
"""Of those rows, only the columns from LEFT to RIGHT need be set."""

_CACHE_PERIOD = 128
"""Rows whose width is a multiple of this many floats compete for the same lines of the cache."""

Band = tuple[int, int]
"""The least and the greatest `j - i` of the entries `[i, j]` that are stored."""

InPlace = tuple[tuple[str, int], ...]
"""The tables that kernels read from the caller's arrays, each with the size of its floats."""


class GridKey(NamedTuple):
    """Identifies a grid in storage: of items, of labels, or of inputs."""

    name: str
    is_item: bool
    is_input: bool = False
    """Whether it is the copy that formulas read, of an integer input or a table."""


class Direction(NamedTuple):
    """A way through a grid: one step along `axis`, and `slope` steps along the `other`."""

    axis: int
    other: int = 0
    slope: int = 0


class Place(NamedTuple):
    """Where a grid lies in storage, as a sequence of rows that are `pitch` floats apart.

    `order` lists its axes from outermost to innermost. With `padded`, each row is a whole number of vectors.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    order: tuple[int, ...]
    size: int
    padded: bool = False
    row_weights: tuple[int, ...] = ()
    """An entry's row is the sum of its coordinates times these. Empty if its rows cannot slide."""
    pitch: int = 0
    overhang: int = 0
    """How far the entries of a row may lie beyond its `pitch`, since a diagonal does not start at 0."""
    is_sheared: bool = False
    band: Band | None = None
    shift: int = 0
    """How far the entry whose coordinates are all 0 lies from `offset`, where a stride is negative."""
    offset: int = 0
    slides: bool = False
    """Whether it is a sliding window that holds only the rows from `ORIGIN` on."""

    @property
    def first(self) -> int:
        return self.offset + self.shift

    def address(self, index: tuple[Affine, ...]) -> Affine:
        return _weighted(index, self.strides) + self.first - ORIGIN * (self.pitch * self.slides)

    def row(self, index: tuple[Affine, ...]) -> Affine:
        return _weighted(index, self.row_weights)

    def column(self, index: tuple[Affine, ...]) -> Affine:
        return _weighted(index, self.strides) - self.row(index) * self.pitch

    def window(self, rows: int) -> Place:
        return self._replace(size=rows * self.pitch + self.overhang, slides=True)


def lanes_for(extent: int | None) -> int:
    """The narrowest vector that holds this many, up to a full one."""
    return jit.LANES if extent is None else min(jit.LANES, 1 << max(extent - 1, 1).bit_length())


def by_rows(shape: tuple[int, ...], inner: int, padded: bool) -> Place:
    order = tuple(sorted(range(len(shape)), key=lambda axis: axis == inner))
    strides, count = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = count
        count *= shape[axis] + (-shape[axis] % lanes_for(shape[axis]) if padded and axis == inner else 0)
    weights = tuple(int(axis == order[0]) for axis in range(len(shape)))
    return Place(shape, tuple(strides), order, count, padded, weights, strides[order[0]] if shape else 0)


def by_diagonals(shape: tuple[int, ...], direction: Direction, band: Band | None) -> Place:
    """Each diagonal is a row: `[i, j]` lies at `(j - slope * i) * pitch + i`. Other axes are outermost."""
    axis, other, slope = direction
    rows, columns = max(shape[axis], 1), max(shape[other], 1)
    first, last = min(-slope * (rows - 1), 0), columns - 1 + max(-slope * (rows - 1), 0)
    pitch = min(rows, (columns - 1) // -slope + 1) if slope < 0 else rows
    if band and slope == 1:
        first, last = band if axis == 0 else (-band[1], -band[0])
    elif band and slope == -1:
        pitch = min(pitch, (band[1] - band[0]) // 2 + 1)
    pitch += -pitch % jit.LANES
    pitch += jit.LANES * (pitch % _CACHE_PERIOD == 0)
    strides = [0] * len(shape)
    strides[axis], strides[other], count = 1 - slope * pitch, pitch, (last - first) * pitch + rows
    for outer in (k for k in reversed(range(len(shape))) if k not in (axis, other)):
        strides[outer], count = count, count * shape[outer]
    weights = (1, 1) if slope == -1 and len(shape) == 2 else ()
    order = tuple(range(len(shape)))
    return Place(
        shape,
        tuple(strides),
        order,
        count,
        False,
        weights,
        pitch,
        max(rows - pitch, 0),
        True,
        band,
        -first * pitch,
    )


def _weighted(index: tuple[Affine, ...], weights: tuple[int, ...]) -> Affine:
    return sum((x * weight for x, weight in zip(index, weights, strict=True)), affine(0))
