"""Tables of scores for a batch of sequences, matched to a chart's grids."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph import Hypergraph, Length
from hyperdp.graph.affine import Affine, affine
from hyperdp.graph.grids import shapes_of, tables_of
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.semirings.semiring import Arrays


class Mode(enum.IntEnum):
    SHARED = enum.auto()  # one table for all sequences
    BROADCAST = enum.auto()  # the same, with a first axis of size 1
    PADDED = enum.auto()  # a first axis over the sequences
    PACKED = enum.auto()  # the sequences one after another along the first axis

    @property
    def is_shared(self) -> bool:
        return self in (Mode.SHARED, Mode.BROADCAST)


@dataclass(eq=False)
class Batch:
    """`sizes` follow the program's, each length at its longest. `lengths` has a column for each length."""

    graph: Hypergraph
    sizes: tuple[int, ...]
    modes: tuple[Mode, ...]
    count: int
    is_batched: bool
    lengths: Ids | None

    def __post_init__(self) -> None:
        self.is_packed = Mode.PACKED in self.modes
        self.routines: dict[object, Any] = {}
        self._rows: dict[str, tuple[int, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.graph, self.sizes, self.modes, self.count, self.is_batched, self.lengths)

    @functools.cached_property
    def starts(self) -> Ids:
        """The number of frames before each sequence, and then in all."""
        assert self.lengths is not None
        starts = np.zeros(self.count + 1, np.int64)
        np.add.accumulate(self.lengths[:, 0], out=starts[1:])
        return starts

    @functools.cached_property
    def frames(self) -> int:
        return self.count * max(self.longest, default=1) if self.lengths is None else int(self.starts[-1])

    @functools.cached_property
    def extent(self) -> int:
        """The sum of each sequence's greatest length."""
        if self.lengths is None or self.lengths.shape[1] == 1:
            return self.frames
        return int(self.lengths.max(axis=1).sum())

    def steps(self) -> int:
        """How many one pass takes."""
        sizes, stages = self.sizes_of(slice(None)), self.graph.program.stages
        return int(np.broadcast_to(sum(x.step.span(sizes)[1] for x in stages), self.count).sum())

    @functools.cached_property
    def longest(self) -> list[int]:
        return [
            n
            for size, n in zip(self.graph.program.sizes, self.sizes, strict=True)
            if isinstance(size, Length)
        ]

    @property
    def result_mode(self) -> Mode:
        return Mode.PACKED if self.is_packed else Mode.PADDED if self.is_batched else Mode.SHARED

    def rows_of(self, name: str) -> tuple[int, ...]:
        """The shape of a result with one entry for each row of a grid of labels or items."""
        if name not in self._rows:
            program, sizes = self.graph.program, dict(zip(self.graph.program.sizes, self.sizes, strict=True))
            grid = tables_of(program.labels).get(name) or tables_of(program.items)[name]
            rows = tuple([affine(extent).evaluate(sizes) for extent in grid.shape[:-1]])  # type: ignore[arg-type]
            self._rows[name] = _affordable(
                (self.frames, *rows[1:]) if self.is_packed else (self.count,) * self.is_batched + rows
            )
        return self._rows[name]

    def is_like(self, other: Batch) -> bool:
        """Whether it has the same chart, sizes and sequences. Which tables are shared may differ."""
        mine, theirs = ((x.sizes, x.count, x.is_batched, x.is_packed) for x in (self, other))
        first, second = (x.longest if x.lengths is None else x.lengths for x in (self, other))
        return (
            mine == theirs
            and self.graph.program.is_like(other.graph.program)
            and bool(np.equal(first, second).all())
        )

    def mode_of_item(self, name: str) -> Mode:
        first = tables_of(self.graph.program.items)[name].shape[:1]
        is_along = any(isinstance(extent, Length) for extent in first)
        return Mode.PADDED if self.is_packed and not is_along else self.result_mode

    def shape_of_item(self, name: str) -> tuple[int, ...]:
        """The shape of a result with one entry for each item of a grid."""
        sizes: dict[Affine, int] = dict(zip(self.graph.program.sizes, self.sizes, strict=True))
        shape = shapes_of(self.graph.program.items, sizes)[name]
        return _affordable(
            (self.frames, *shape[1:])
            if self.mode_of_item(name) is Mode.PACKED
            else (self.count,) * self.is_batched + shape
        )

    def sizes_of(self, sequence: int | slice) -> dict[Affine, Any]:
        """Integers for one sequence; for a slice, each length is an array."""
        program = self.graph.program
        sizes: dict[Affine, Any] = dict(zip(program.sizes, self.sizes, strict=True))
        if self.lengths is not None:
            chosen = self.lengths[sequence]
            sizes.update(zip(program.lengths, chosen.T if chosen.ndim == 2 else chosen.tolist(), strict=True))
        return sizes

    def bound(self, sequence: int) -> Hypergraph:
        """The graph of one sequence; for an empty one, that of length 1."""
        if self.graph.is_bound:
            return self.graph
        return self.graph.bind(**{repr(size): max(n, 1) for size, n in self.sizes_of(sequence).items()})

    def select(self, tables: Arrays, sequence: int) -> dict[str, NDArray[Any]]:
        """The tables of one sequence, without padding."""
        shapes, chosen = shapes_of(self.graph.program.labels, self.sizes_of(sequence)), {}
        for (name, shape), mode in zip(shapes.items(), self.modes, strict=True):
            if (table := tables.get(name)) is None:
                continue
            if table.ndim > len(shape):
                table = table[sequence if mode is Mode.PADDED else 0, ...]
            elif mode is Mode.PACKED:
                table = table[self.starts[sequence] :]
            corner: Any = (*map(slice, shape), ...)
            chosen[name] = table[corner]
        return chosen

    def used(self, name: str, table: NDArray[Any]) -> NDArray[np.bool_]:
        """Which entries of a table are not padding."""
        program, used = self.graph.program, np.ones(table.shape, bool)
        grids = tables_of(program.labels)
        mode, extents = self.modes[list(grids).index(name)], grids[name].shape
        if self.lengths is None or mode is Mode.PACKED:
            return used
        lengths = self.lengths if mode is Mode.PADDED else self.lengths.max(axis=0, keepdims=True, initial=0)
        sizes: dict[Affine, Any] = dict(zip(program.sizes, self.sizes, strict=True))
        sizes.update(zip(program.lengths, lengths.T, strict=True))
        spread = (slice(None), *[np.newaxis] * len(extents))
        used = used.reshape(len(lengths), *table.shape[table.ndim - len(extents) :])
        used &= (lengths.min(axis=1) > 0)[spread]
        for extent, positions in zip(extents, np.indices(used.shape[1:], sparse=True), strict=True):
            used &= positions < np.broadcast_to(affine(extent).evaluate(sizes), len(lengths))[spread]
        return used.reshape(table.shape)


def _affordable(shape: tuple[int, ...]) -> tuple[int, ...]:
    require_memory(math.prod(shape), 8, "a result of {} entries")
    return shape
