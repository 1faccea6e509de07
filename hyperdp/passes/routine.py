"""Compiled calls in three phases, and the storage that they run in."""

from __future__ import annotations

import array
import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.passes import threads
from hyperdp.passes.batch import Mode
from hyperdp.passes.kernels.driver import drive
from hyperdp.passes.kernels.frame import Field, Port
from hyperdp.passes.plan import Call, Plan
from hyperdp.semirings import Semiring

_MOST_KEPT = 2**25
"""Floats of storage that a thread keeps between calls. Fresh pages can cost more than the pass."""

_kept = threading.local()
_MEMORY, _STATUS, _LENGTHS = int(Field.MEMORY), int(Field.STATUS), int(Field.LENGTHS)


class Routine:
    """Runs `before` once, `each` for every sequence and `after` once, in `planes` planes of storage.

    `ports` gives the role, the grid and the layout of each array that a run takes.
    """

    def __init__(
        self,
        plan: Plan,
        ring: Semiring,
        planes: int,
        ports: Sequence[tuple[str, str, Mode]],
        before: Sequence[Call],
        each: Sequence[Call],
        after: Sequence[Call],
    ) -> None:
        self.plan, phases = plan, [[plan.constants(), *before], each, after]
        self._calls = calls = [call for phase in phases for call in phase]
        self._numbers = np.array([x for call in calls for x in call.numbers.values], np.int64)
        starts = itertools.accumulate(
            (8 * len(x.numbers.values) for x in calls), initial=self._numbers.ctypes.data
        )
        rows = [
            (x.compiled(ring).address, start, x.is_shared) for x, start in zip(calls, starts, strict=False)
        ]
        ends = itertools.accumulate((3 * len(phase) for phase in phases), initial=len(phases) + 1)
        self._code = array.array("q", [*ends, *itertools.chain(*rows)])
        self._address = self._code.buffer_info()[0]
        self._drive = jit.compile_kernel(drive, len(plan.program.lengths), ring.is_positive_sum).run

        layout = plan.layout
        # Planes a multiple of 4 KB apart would compete for the same lines of cache.
        plane = layout.cells.size + -layout.cells.size % 512 + 168
        self._own, self._own_size = plane * planes + layout.scratch.size, layout.own.size
        slots = [plan.port(role, name) for role, name, _ in ports]
        self._blank = blank = array.array("q", bytes(8 * plan.frame_size))
        blank[Field.PLANE], blank[Field.SCRATCH], blank[Field.OWN] = plane, plane * planes, self._own
        blank[Field.STOP] = blank[Field.TEAM] = 1
        blank[Field.KEEP] = -(planes > ring.planes)
        for number, (slot, (_, _, mode)) in enumerate(zip(slots, ports, strict=True), len(blank)):
            blank[slot + Port.ARRAY], blank[slot + Port.SKIP] = number, mode in (Mode.PADDED, Mode.BROADCAST)
            blank[slot + Port.PER_SEQUENCE], blank[slot + Port.PER_FRAME] = (
                mode is Mode.PADDED,
                mode is Mode.PACKED,
            )

        self.is_shared = any(call.is_shared for call in calls)
        self.sums = [k for k, (role, _, mode) in enumerate(ports) if role == "result" and mode.is_shared]
        """The ports of results that add up over the sequences."""
        shared = [name for role, name, mode in ports if role == "scores" and mode.is_shared]
        self.nanoseconds_to_start = planes * sum(math.prod(layout.labels[name].shape) for name in shared)
        self.nanoseconds_a_frame = planes * plan.nanoseconds / plan.capacity

    def frame(self, arrays: Sequence[NDArray[Any]], lengths: Sequence[int]) -> array.array[int]:
        """A frame for one sequence. The caller must keep the arrays alive."""
        frame = self._blank + array.array("q", [*map(id, arrays)])
        for k, length in enumerate(lengths, _LENGTHS):
            frame[k] = length
        return frame

    def run(self, frame: array.array[int], team: int = 1) -> int:
        """Returns the `Status`. With a `team`, that many threads share the largest blocks."""
        _alive, frame[_MEMORY], _ = _storage(self._own + team * self._own_size)
        if team == 1:
            self._drive(self._address, frame.buffer_info()[0])
        else:
            self._run_together(frame, team)
        return frame[_STATUS]

    def _run_together(self, frame: array.array[int], team: int) -> None:
        counter = np.zeros(32, np.int64)  # the middle entry has a line of cache to itself
        frame[Field.TEAM], frame[Field.COUNTER] = team, counter[16:].ctypes.data
        frame[Field.YIELD] = threads.yield_address()
        frames = [frame, *(frame[:] for _ in range(1, team))]

        def work(rank: int) -> None:
            frames[rank][Field.RANK] = rank
            frames[rank][Field.OWN] += rank * self._own_size
            self._drive(self._address, frames[rank].buffer_info()[0])

        threads.together(team, work, release=lambda: counter.fill(2**62))


def _storage(floats: int) -> tuple[NDArray[np.float64], int, int]:
    """An array, its first address on a line of cache, and its floats from there: at least `floats`."""
    found: tuple[NDArray[np.float64], int, int] | None = getattr(_kept, "storage", None)
    if found is None or found[2] < floats:
        fresh = np.empty(floats + jit.LANES)
        found = fresh, fresh.ctypes.data + -fresh.ctypes.data % 64, floats
        if floats <= _MOST_KEPT:
            _kept.storage = found
    return found
