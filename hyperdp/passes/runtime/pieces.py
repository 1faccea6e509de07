"""Cuts a long chain into pieces, runs them in lanes and on threads, and verifies that they join.

The cuts depend on the length alone, and each warm-up on the scores alone, so threads change no result.
"""

from __future__ import annotations

import array
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.graph.rows import Ids
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.pieces import Bundle, End, Report, rows_of_report
from hyperdp.passes.runtime import threads
from hyperdp.passes.runtime.jobs import Job, halt
from hyperdp.passes.runtime.routine import storage_for
from hyperdp.semirings.semiring import Floats

LONGEST_PIECE, FIRST_WARM_UP = 1024, 48

_BUNDLES_TO_SHARE, _BUNDLES_A_CALL = 8, 16
_NANOSECONDS_A_BUNDLE = 50_000


class Pieces:
    """The pieces of one sequence. After `run`, `reports` has a column for each, in the order of time."""

    reports: Floats

    def __init__(self, kernel: jit.Kernel, emission: NDArray[Any], tables: Floats, out: NDArray[Any]) -> None:
        self._kernel, self._kept = kernel, (emission, tables, out)
        self.frames, self.states = emission.shape
        self.bundles = _cut(self.frames)
        self._reports = np.empty((len(self.bundles), rows_of_report(self.states), jit.LANES))
        self._copies = -(self.frames - 1) % jit.LANES
        arrays = emission, tables, self.bundles, self._reports, out
        self._arguments = [self.frames, *(x.ctypes.data for x in arrays)]  # as `Argument` lists them

    @property
    def warm_up(self) -> int:
        """The longest of any piece."""
        return int(self.bundles[:, Bundle.WARM_UP].max())

    def run(self, gaps: Callable[[Pieces], Floats | None], tolerance: float) -> bool:
        """Whether all joins have come to lie within `tolerance`, at less cost than the plain pass.

        `gaps` measures each join of the pieces in `reports`, or returns None if no warm-up would help. One
        bundle goes first, which shows at little cost how quickly the chain forgets.
        """
        warm_ups, (*waiting, probe) = self.bundles[:, Bundle.WARM_UP], range(len(self.bundles))
        while True:
            self._launch([probe])
            self.reports = self._reports[-1]
            if (found := gaps(self)) is None:
                return False
            if found.max() <= tolerance:
                break
            warm_ups *= _growth(found.max(), tolerance)
            if warm_ups[0] > min(self.frames // 128, LONGEST_PIECE):
                return False
        while True:
            self._launch(waiting)
            self.reports = self._reports.swapaxes(0, 1).reshape(len(self.reports), -1)[:, self._copies :]
            if (found := gaps(self)) is None:
                return False
            if found.max() <= tolerance:
                return True
            before = np.flatnonzero(found > tolerance) + self._copies
            waiting = np.union1d(before // jit.LANES, (before + 1) // jit.LANES).tolist()
            warm_ups[waiting] *= _growth(found.max(), tolerance)
            if jit.LANES * warm_ups[waiting].sum() > self.frames:
                return False

    def end(self, end: End) -> Floats:
        """A row for each state."""
        return self.reports[len(Report) + end * self.states :][: self.states]

    def _launch(self, numbers: list[int]) -> None:
        if len(numbers) < _BUNDLES_TO_SHARE:
            self._call(numbers)
            return
        size, context = min(len(numbers) // 4, _BUNDLES_A_CALL), array.array("q", bytes(8 * len(Field)))
        firsts = iter(range(0, len(numbers), size))

        def work_on(_rank: int) -> None:
            for first in itertools.takewhile(lambda _: not context[Field.HALT], firsts):
                self._call(numbers[first : first + size])
                context[Field.STEPS] = first

        job = Job(len(numbers) * _NANOSECONDS_A_BUNDLE, lambda: len(numbers))
        with threads.reserved(len(numbers) // size) as workers:
            job.run(lambda: threads.together(workers, work_on, lambda: halt([context])), [context])

    def _call(self, numbers: list[int]) -> None:
        steps = LONGEST_PIECE + 2 * self.warm_up
        scratch = storage_for(2 * steps * self.states * jit.LANES)
        arguments, chosen = (
            array.array("q", [*self._arguments, scratch[1]]),
            array.array("q", [len(numbers), *numbers]),
        )
        self._kernel.run(arguments.buffer_info()[0], chosen.buffer_info()[0])


def _cut(frames: int) -> Ids:
    """A row of `Bundle` for each eight pieces. Together they make the moves into the frames from 1 on.

    If eight does not divide those, the first bundle has pieces of one frame, of which the first are copies.
    """
    eights, left = divmod(frames - 1, jit.LANES)
    count = math.ceil(eights / LONGEST_PIECE)
    ends = np.arange(count + 1) * eights // count
    bundles = np.full((count + 1, Bundle.WARM_UP + 1), FIRST_WARM_UP)
    bundles[1:, Bundle.LENGTH] = lengths = ends[1:] - ends[:-1]
    bundles[1:, : jit.LANES] = (1 + left + jit.LANES * ends[:-1, None]) + lengths[:, None] * np.arange(
        jit.LANES
    )
    bundles[0, : Bundle.WARM_UP] = [*[1] * (jit.LANES - left), *range(1, left + 1), 1]
    return bundles if left else bundles[1:]


def _growth(gap: float, tolerance: float) -> int:
    """By what factor to lengthen a warm-up. A gap shrinks about geometrically with it."""
    return max(math.ceil(1.3 * math.log(tolerance) / math.log(min(gap, 0.01))), 2)
