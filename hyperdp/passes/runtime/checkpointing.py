"""Checkpointing: runs a long sequence a stretch at a time, so that its storage is small and stays in cache.

The forward pass saves only the rows that each stretch starts from. A backward pass recomputes each stretch
from those.
"""

from __future__ import annotations

import array
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.passes.compile.plan import Plan
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.driver import Backward
from hyperdp.passes.kernels.walk import Plane, State
from hyperdp.passes.runtime.batch import Mode
from hyperdp.passes.runtime.routine import Phases, Routine
from hyperdp.semirings import Semiring

SHIFT, _DRAWS = slice(Field.SHIFT, Field.SHIFT_REST + 1), slice(Field.FIRST_DRAW, Field.STOP_DRAW + 1)
ALL_COLUMNS = range(-(2**61), 2**61)
_CORNER = 2**12
"""Within this many rows of its ends, a wavefront is too narrow for a team."""
_WHOLE_WALK = ("wipe", "back_closing", "back_main", "back_opening")

Rows = list[NDArray[Any]]
"""Some rows of each sliding grid in each plane, as words."""


class Overlap(NamedTuple):
    """The parts of storage that consecutive stretches share: the `ends` of one are the next `starts`."""

    starts: list[slice]
    ends: list[slice]


def _nbytes(parts: list[slice]) -> int:
    return sum(8 * (part.stop - part.start) for part in parts)


class Stretched(Routine):
    """A routine that checkpoints its long sequences."""

    def __init__(
        self,
        plan: Plan,
        ring: Semiring,
        backward: Backward | None,
        ports: Sequence[tuple[str, str, Mode]],
        phases: Phases,
    ) -> None:
        super().__init__(plan, ring, backward, ports, phases)
        assert plan.timeline is not None
        self.timeline, self._short = plan.timeline, self.code([[], phases.each(), []])
        cells = self._shared_cells(0), self._shared_cells(self.timeline.stretch)
        self.back = Overlap(*(self._flowing_back(x, ring.planes) for x in cells))
        self.carried = functools.cache(
            lambda rows: self._planes(self._shared_cells(rows), range(ring.planes))
        )
        """Where the weights lie that are needed after this many rows of a stretch."""
        self.lengths = slice(Field.LENGTHS, Field.LENGTHS + len(plan.sizes.lengths))

    def end(self, lengths: Iterable[Any]) -> Any:
        """The number of rows for these lengths, each of which may be an array."""
        sizes = self.plan.sizes
        return self.timeline.end.evaluate(sizes.fixed | dict(zip(sizes.lengths, lengths, strict=True)))

    def require_checkpoints(self, count: int) -> None:
        if self.backward:
            require_memory(count, _nbytes(self.carried(0)), "the checkpoints of {} stretches")

    @functools.cached_property
    def item_cells(self) -> tuple[Ids, Ids]:
        """Of grids stored by rows: the items that are needed after a stretch, and those of its last row."""
        stop, every, last = self.timeline.reach + self.timeline.stretch, [], []
        for grid, reach in self.timeline.grids.items():
            if grid.is_item and reach:
                place = self.plan.place(grid)
                one_row = np.indices(
                    [1 if w else n for n, w in zip(place.shape, place.row_weights, strict=True)]
                )
                columns = place.offset + np.tensordot(place.strides, one_row, 1).ravel()
                every.append((np.arange(stop - reach, stop)[:, None] * place.pitch + columns).ravel())
                last.append((stop - 1) * place.pitch + columns)
        return np.concatenate(every), np.concatenate(last)

    def _shared_cells(self, rows: int) -> list[range]:
        """Of each window, what later rows read once this many rows of a stretch are set."""
        stop = self.timeline.reach + rows
        places = [(self.plan.place(grid), reach) for grid, reach in self.timeline.grids.items() if reach]
        return [
            range(x.offset + (stop - reach) * x.pitch, x.offset + stop * x.pitch + x.overhang)
            for x, reach in places
        ]

    def _flowing_back(self, cells: list[range], first_plane: int) -> list[slice]:
        if self.backward == "walk":  # samples are interleaved, so each also saves the non-sliding grids
            cells = cells + [
                range(x.offset, x.offset + x.size) for x in self.plan.layout.items.values() if not x.slides
            ]
        marks = self._planes([range(x.start >> 6, x.stop + 63 >> 6) for x in cells], [first_plane])
        if self.backward == "walk":
            return marks + self._planes(cells, [first_plane + Plane.USES])
        return marks if self.backward == "marks" else self._planes(cells, [first_plane])

    def _planes(self, cells: list[range], planes: Sequence[int]) -> list[slice]:
        return [slice(k * self.plane + x.start, k * self.plane + x.stop) for k in planes for x in cells]

    def execute(
        self, context: array.array[int], storage: NDArray[np.float64], team: int, lengths: Ids | None
    ) -> None:
        first, stop, longest = context[Field.FIRST], context[Field.STOP], context[self.lengths]
        each = np.tile(longest, (stop - first, 1)) if lengths is None else lengths[first:stop]
        is_long = (self.end(each.T) > self.timeline.stretch) & (
            each.all(axis=1) | (not self.plan.program.skips_empty)
        )
        course = Course(self, context, storage, team)
        course.run("before")
        for sequence in [*(np.flatnonzero(is_long) + first).tolist(), stop]:
            course.move_to(range(self.timeline.stretch))
            context[Field.FIRST], context[Field.STOP] = first, sequence  # the short ones before it
            self.launch(self._short, context, team)
            if sequence == stop:
                break
            context[Field.SEQUENCE], context[Field.FIRST_CHOICE] = sequence, context[Field.RECORDED]
            context[self.lengths], first = array.array("q", each[sequence - stop]), sequence + 1
            course.forward()
            course.backward()
            context[Field.START] += context[Field.LENGTHS]
            context[self.lengths] = longest
        course.run("after")


class Course:
    """Runs the phases of a routine on the context's sequence. Without a timeline that is a single stretch."""

    def __init__(
        self, routine: Routine, context: array.array[int], storage: NDArray[np.float64], team: int = 1
    ) -> None:
        self._routine, self._context, self._team = routine, context, team
        self._stretched = routine if isinstance(routine, Stretched) else None
        self._words, self._checkpoints = storage.view(np.int64), dict[int, Rows]({-1: []})
        """By stretch, the rows that the next one starts from."""
        self._weights = storage.view(np.int32) if routine.ring.storage == "s32" else self._words
        self._end = 0

    def run(self, *phases: str, is_alone: bool = False) -> None:
        self._context[Field.STOP] = 0
        self._routine.run_phases(phases, self._context, 1 if is_alone else self._team)

    def move_to(self, rows: range, columns: range = ALL_COLUMNS) -> None:
        assert self._stretched is not None
        origin, at = rows.start - self._stretched.timeline.reach, self._stretched.lengths.stop
        self._context[at : at + 5] = array.array(
            "q", [origin, rows.start, rows.stop, columns.start, columns.stop]
        )

    def forward(self, *then: str) -> None:
        self._context[SHIFT], self._checkpoints = array.array("q", [0, 0]), {-1: []}
        if not (routine := self._stretched):
            self.run("blank", "begin", "load", "opening", "main", "closing", *then)
            return
        stretch = routine.timeline.stretch
        slab = routine.timeline.slab if self._team == 1 else stretch  # a team takes long to start
        self._end = routine.end(self._context[routine.lengths])
        last = max(math.ceil(self._end / stretch) - 1, 0)
        routine.require_checkpoints(last)
        # The last stretch is run whole, since the backward pass starts in it.
        starts = [low for k in range(last) for low in range(k * stretch, (k + 1) * stretch, slab)]
        first, *others = itertools.starmap(
            range, itertools.pairwise([*starts, last * stretch, (last + 1) * stretch])
        )
        self.move_to(first)
        self.run("blank", "begin", "load", "opening", "main")
        for before, rows in itertools.pairwise([first, *others]):
            weights = [self._weights[part] for part in routine.carried(len(before))]
            is_kept = routine.backward is not None and rows.start % stretch == 0
            if is_kept or routine.plan.has_gaps:
                weights = [part.copy() for part in weights]
            if is_kept:
                self._checkpoints[rows.start // stretch - 1] = weights
            self._compute(rows, weights)
        self.run("closing", *then)

    def backward(self) -> None:
        assert self._stretched is not None
        overlap, shift = self._stretched.back, self._context[SHIFT]
        self.run("clear", "wipe", "back_closing", "back_main")
        for number in reversed(range(max(self._checkpoints) + 1)):
            self.run("store")
            carried = self._read(overlap.starts)
            self._recompute(number, self._cone() if any(map(np.any, carried)) else ALL_COLUMNS)
            self.run("wipe")
            write(self._words, overlap.ends, carried)
            self.run("back_main")
        self._context[SHIFT] = shift
        self.run("back_opening", "store", "end")

    def walk(self, state: NDArray[np.float64], draws: int) -> float:
        """Run `draws` walks down from the root, and return the most uses that one counted in a stretch."""
        last = max(self._checkpoints) + 1
        if not (self._stretched and last):
            self._run_draws(0, draws, *_WHOLE_WALK)
            return float(state[State.USE])
        overlap, most, carried = self._stretched.back, 0.0, dict[int, tuple[Rows, Ids]]()
        require_memory(draws, _nbytes(overlap.starts) + state.nbytes, "{} samples", "ask for fewer")
        for number in reversed(range(last + 1)):
            if number < last:
                self._recompute(number, ALL_COLUMNS)
            for draw in range(draws):
                self._run_draws(draw, draw + 1, "wipe", *["back_closing"] * (number == last))
                if number < last:
                    rows, state.view(np.int64)[:] = carried[draw]
                    write(self._words, overlap.ends, rows)
                    state[State.USE] = 0
                self._run_draws(draw, draw + 1, "back_main", *["back_opening"] * (number == 0))
                carried[draw] = self._read(overlap.starts), state.view(np.int64).copy()
                most = max(most, state[State.USE])
        return most

    def _run_draws(self, first: int, stop: int, *phases: str) -> None:
        self._context[_DRAWS] = array.array("q", [first, stop])
        self.run(*phases)
        self._context[_DRAWS] = array.array("q", [0, 1])

    def _cone(self) -> range:
        """The columns of a stretch that the path can reach from the item at which it enters."""
        assert self._stretched is not None
        timeline, column = self._stretched.timeline, self._context[Field.COLUMN]
        if timeline.cone is None or self._stretched.backward != "marks":
            return ALL_COLUMNS
        left, right = (timeline.stretch * side for side in timeline.cone)
        return range(column - left, column + right + 1)

    def _recompute(self, number: int, columns: range) -> None:
        assert self._stretched is not None
        stretch = self._stretched.timeline.stretch
        self._compute(range(number * stretch, (number + 1) * stretch), self._checkpoints[number - 1], columns)

    def _compute(self, rows: range, weights: Rows, columns: range = ALL_COLUMNS) -> None:
        """The inside pass over some rows, which follow these weights unless they are the first."""
        assert self._stretched is not None
        self.move_to(rows, columns)
        if self._stretched.plan.has_gaps:
            self.run("blank")
        if rows.start:
            write(self._weights, self._stretched.carried(0), weights)
        phases = ("load", *["opening"] * (rows.start == 0), "main")
        is_narrow = columns is not ALL_COLUMNS or min(rows.stop, self._end - rows.start) < _CORNER
        self.run(*phases, is_alone=is_narrow and self._stretched.timeline.cone is not None)

    def _read(self, parts: list[slice]) -> Rows:
        return [self._words[part].copy() for part in parts]


def write(storage: NDArray[Any], parts: list[slice], rows: Rows) -> None:
    for part, words in zip(parts, rows, strict=True):
        storage[part] = words
