"""Checkpointing: runs a long sequence a stretch at a time, so that its storage is small and stays in cache.

The forward pass saves only the rows that each stretch starts from. A backward pass recomputes each stretch
from those.
"""

from __future__ import annotations

import array
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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

_LENGTH, _STRETCH = int(Field.LENGTHS), slice(Field.LENGTHS + 1, Field.LENGTHS + 4)
_SHIFT, _DRAWS = slice(Field.SHIFT, Field.SHIFT_REST + 1), slice(Field.FIRST_DRAW, Field.STOP_DRAW + 1)
_WHOLE_WALK = ("wipe", "back_closing", "back_main", "back_opening")


class Overlap(NamedTuple):
    """The offsets of the rows that consecutive stretches share: at one's `end`, and the next's `start`."""

    start: Ids
    end: Ids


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
        self.forward = Overlap(*(self._planes(x, range(ring.planes)) for x in self._shared_cells()))
        self.back = Overlap(*(self._flowing_back(x, ring.planes) for x in self._shared_cells()))

    def _shared_cells(self) -> Iterator[Ids]:
        """The cells that a stretch takes from the previous one: where it reads them, then the source."""
        for stop in self.timeline.reach, self.timeline.reach + self.timeline.stretch:
            places = [(self.plan.place(grid), reach) for grid, reach in self.timeline.grids.items()]
            yield np.concatenate(
                [
                    np.arange((stop - reach) * x.strides[0], stop * x.strides[0]) + x.offset
                    for x, reach in places
                ]
            )

    def _flowing_back(self, cells: Ids, first_plane: int) -> Ids:
        if self.backward == "walk":  # samples are interleaved, so each also saves the non-sliding grids
            still = [x for x in self.plan.layout.items.values() if not x.slides]
            cells = np.concatenate([cells, *(x.offset + np.arange(x.size) for x in still)])
            uses = self._planes(cells, [first_plane + Plane.USES])
            return np.concatenate([self._planes(np.unique(cells >> 6), [first_plane]), uses])
        return self._planes(np.unique(cells >> 6) if self.backward == "marks" else cells, [first_plane])

    def _planes(self, cells: Ids, planes: Sequence[int]) -> Ids:
        return np.add.outer(np.multiply(planes, self.plane), cells).ravel()

    def execute(
        self, context: array.array[int], storage: NDArray[np.float64], team: int, lengths: Ids | None
    ) -> None:
        first, stop, longest = context[Field.FIRST], context[Field.STOP], context[_LENGTH]
        each = np.full(stop - first, longest) if lengths is None else lengths[first:stop, 0]
        course = Course(self, context, storage, team)
        course.run("before")
        for sequence in [*(np.flatnonzero(each > self.timeline.stretch) + first).tolist(), stop]:
            course.move_to(0)
            context[Field.FIRST], context[Field.STOP] = first, sequence  # the short ones before it
            self.launch(self._short, context, team)
            if sequence == stop:
                break
            context[Field.SEQUENCE], context[_LENGTH], first = sequence, each[sequence - stop], sequence + 1
            course.forward()
            course.backward()
            context[Field.START] += context[_LENGTH]
            context[_LENGTH] = longest
        course.run("after")


class Course:
    """Runs the phases of a routine on the context's sequence. Without a timeline that is a single stretch."""

    def __init__(
        self, routine: Routine, context: array.array[int], storage: NDArray[np.float64], team: int = 1
    ) -> None:
        self._routine, self._context, self._team = routine, context, team
        self._stretched = routine if isinstance(routine, Stretched) else None
        self._words, self._checkpoints = storage.view(np.int64), list[Ids]()

    def run(self, *phases: str) -> None:
        self._context[Field.STOP] = 0
        self._routine.run_phases(phases, self._context, self._team)

    def move_to(self, number: int) -> None:
        if self._stretched:
            _, _, reach, stretch = self._stretched.timeline
            low = number * stretch
            self._context[_STRETCH] = array.array("q", [low - reach, low, low + stretch])

    def forward(self, *then: str) -> None:
        self._context[_SHIFT], self._checkpoints = array.array("q", [0, 0]), []
        self.move_to(0)
        self.run("begin", "load", "opening", "main")
        if routine := self._stretched:
            stretches = math.ceil(self._context[_LENGTH] / routine.timeline.stretch)
            if routine.backward:
                require_memory(stretches, routine.forward.end.nbytes, "the checkpoints of {} stretches")
            for number in range(1, stretches):
                self._words[routine.forward.start] = rows = self._words[routine.forward.end]
                self._checkpoints += [rows] if routine.backward else []
                self.move_to(number)
                self.run("load", "main")
        self.run("closing", *then)

    def backward(self) -> None:
        assert self._stretched is not None
        overlap, words, shift = self._stretched.back, self._words, self._context[_SHIFT]
        self.run("clear", "wipe", "back_closing", "back_main")
        for number in reversed(range(len(self._checkpoints))):
            self.run("store")
            carried = words[overlap.start]
            self._recompute(number)
            self.run("wipe")
            words[overlap.end] = carried
            self.run("back_main")
        self._context[_SHIFT] = shift
        self.run("back_opening", "store", "end")

    def walk(self, state: NDArray[np.float64], draws: int) -> float:
        """Run `draws` walks down from the root, and return the most uses that one counted in a stretch."""
        words, last = self._words, len(self._checkpoints)
        if not (self._stretched and last):
            self._run_draws(0, draws, *_WHOLE_WALK)
            return float(state[State.USE])
        overlap, most, carried = self._stretched.back, 0.0, dict[int, tuple[Ids, Ids]]()
        require_memory(draws, overlap.start.nbytes + state.nbytes, "{} samples", "ask for fewer")
        for number in reversed(range(last + 1)):
            if number < last:
                self._recompute(number)
            for draw in range(draws):
                self._run_draws(draw, draw + 1, "wipe", *["back_closing"] * (number == last))
                if number < last:
                    words[overlap.end], state.view(np.int64)[:] = carried[draw]
                    state[State.USE] = 0
                self._run_draws(draw, draw + 1, "back_main", *["back_opening"] * (number == 0))
                carried[draw] = words[overlap.start], state.view(np.int64).copy()
                most = max(most, state[State.USE])
        return most

    def _run_draws(self, first: int, stop: int, *phases: str) -> None:
        self._context[_DRAWS] = array.array("q", [first, stop])
        self.run(*phases)
        self._context[_DRAWS] = array.array("q", [0, 1])

    def _recompute(self, number: int) -> None:
        assert self._stretched is not None
        self.move_to(number)
        if number:
            self._words[self._stretched.forward.start] = self._checkpoints[number - 1]
        self.run("load", *["opening"] * (number == 0), "main")
