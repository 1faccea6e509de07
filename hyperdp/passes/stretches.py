"""Runs a long sequence a stretch at a time, so that its storage stays in the cache.

The forward pass keeps only the rows that each stretch starts from. A backward pass computes each
stretch again from those, which is quicker than fetching it from main memory.
"""

from __future__ import annotations

import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rows import Ids
from hyperdp.passes.batch import Mode
from hyperdp.passes.kernels.driver import Backward
from hyperdp.passes.kernels.frame import Field
from hyperdp.passes.plan import Plan
from hyperdp.passes.routine import Phases, Routine
from hyperdp.semirings import Semiring

_LENGTH, _STRETCH = int(Field.LENGTHS), slice(Field.LENGTHS + 1, Field.LENGTHS + 4)
_SHIFT = slice(Field.SHIFT, Field.SHIFT_REST + 1)


class Stretched(Routine):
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
        self._reach, self._stretch, self._is_backward = (
            plan.timeline.reach,
            plan.timeline.stretch,
            backward is not None,
        )
        self._short = self.code([[], phases.each(), []])
        places = [plan.place(grid) for grid in plan.timeline.grids]

        def rows(first: int) -> Ids:
            return np.concatenate(
                [x.offset + first * x.strides[0] + np.arange(self._reach * x.strides[0]) for x in places]
            )

        planes, behind = np.arange(ring.planes)[:, None] * self.plane, ring.planes * self.plane
        self._start, self._end = ((rows(first) + planes).ravel() for first in (0, self._stretch))
        cells = 64 if backward == "marks" else 1
        self._back_start, self._back_end = (
            rows(first)[::cells] // cells + behind for first in (0, self._stretch)
        )

    def execute(
        self, frame: array.array[int], storage: NDArray[np.float64], team: int, lengths: Ids | None
    ) -> None:
        first, stop, words = frame[Field.FIRST], frame[Field.STOP], storage.view(np.int64)
        each = np.full(stop - first, frame[_LENGTH]) if lengths is None else lengths[first:stop, 0]
        longest = frame[_LENGTH]

        def run(*names: str) -> None:
            self.run_phases(names, frame, team)

        def move_to(number: int) -> None:
            low = number * self._stretch
            frame[_STRETCH] = array.array("q", [low - self._reach, low, low + self._stretch])

        frame[Field.STOP] = 0
        run("before")
        for sequence in [*(np.flatnonzero(each > self._stretch) + first).tolist(), stop]:
            move_to(0)
            frame[Field.FIRST], frame[Field.STOP] = first, sequence  # the short ones before it
            self.launch(self._short, frame, team)
            if sequence == stop:
                break
            length = int(each[sequence - stop])
            frame[Field.STOP], frame[Field.SEQUENCE], frame[_LENGTH], first = (
                0,
                sequence,
                length,
                sequence + 1,
            )
            frame[_SHIFT] = array.array("q", [0, 0])
            run("begin", "load", "opening", "main")
            checkpoints = []
            for number in range(1, -(-length // self._stretch)):
                words[self._start] = rows = words[self._end]
                checkpoints += [rows] if self._is_backward else []
                move_to(number)
                run("load", "main")
            run("closing")
            shift = frame[_SHIFT]
            run("clear", "wipe", "back_closing", "back_main")
            for number in reversed(range(len(checkpoints))):
                run("store")
                carried = words[self._back_start]
                checkpoints.pop()
                move_to(number)
                if number:
                    words[self._start] = checkpoints[-1]
                run("load", *["opening"] * (number == 0), "main", "wipe")
                words[self._back_end] = carried
                run("back_main")
            frame[_SHIFT] = shift
            run("back_opening", "store", "end")
            frame[Field.START] += length
            frame[_LENGTH] = longest
        frame[Field.STOP] = 0
        run("after")
