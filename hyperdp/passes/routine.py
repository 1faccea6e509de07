"""Compiled calls in three phases, and the storage that they run in."""

from __future__ import annotations

import array
import itertools
import math
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.passes import threads
from hyperdp.passes.kernels.driver import drive
from hyperdp.passes.kernels.frame import Field
from hyperdp.passes.plan import Call, Plan
from hyperdp.semirings import Semiring

_MOST_KEPT = 2**25
"""Floats of storage that a thread keeps between calls. Fresh pages can cost more than the pass."""

_kept = threading.local()
_MEMORY, _SCRATCH, _OWN, _STATUS = map(int, (Field.MEMORY, Field.SCRATCH, Field.OWN, Field.STATUS))


class Bound(NamedTuple):
    """A caller's array, and how many bytes it advances for each sequence and each frame before that."""

    array: NDArray[Any]
    per_sequence: int = 0
    per_frame: int = 0
    skip: int = 0
    """Leading axes that are not the grid's."""


class Routine:
    """Runs `before` once, `each` for every sequence and `after` once, in `planes` planes of storage.

    `shared` names the tables that `before` loads.
    """

    def __init__(
        self,
        plan: Plan,
        ring: Semiring,
        planes: int,
        before: Sequence[Call],
        each: Sequence[Call],
        after: Sequence[Call],
        shared: Iterable[str] = (),
    ) -> None:
        phases = [[plan.constants(), *before], each, after]
        self._calls = calls = [call for phase in phases for call in phase]
        self._numbers = np.array([x for call in calls for x in call.numbers.values], np.int64)
        starts = itertools.accumulate(
            (8 * len(call.numbers.values) for call in calls), initial=self._numbers.ctypes.data
        )
        rows = [
            (x.compiled(ring).address, start, x.is_shared) for x, start in zip(calls, starts, strict=False)
        ]
        ends = itertools.accumulate((3 * len(phase) for phase in phases), initial=len(phases) + 1)
        self._code = array.array("q", [*ends, *itertools.chain(*rows)])
        self._drive = jit.compile_kernel(drive, len(plan.program.lengths), ring.is_positive_sum).run
        self.ports, self.is_shared = plan.ports, any(call.is_shared for call in calls)
        layout = plan.layout
        self.nanoseconds_a_frame = plan.nanoseconds / plan.capacity * planes
        self.nanoseconds_to_start = sum(math.prod(layout.labels[name].shape) for name in shared) * planes
        # Planes a multiple of 4 KB apart would compete for the same lines of cache.
        plane = layout.cells.size + -layout.cells.size % 512 + 168
        self._scratch, self._own = plane * planes, plane * planes + layout.scratch.size
        self._own_size = layout.own.size
        self._blank = [0] * plan.frame_size
        self._blank[Field.PLANE], self._blank[Field.STOP], self._blank[Field.TEAM] = plane, 1, 1

    def frame(self, arrays: Iterable[tuple[str, str, Bound]]) -> list[int]:
        """A frame for one sequence, with a port for each (role, grid, array)."""
        frame = self._blank.copy()
        for role, name, (values, per_sequence, per_frame, skip) in arrays:
            port = self.ports.get((role, name))
            if port is not None:
                strides = values.strides[skip:]
                frame[port : port + 3 + len(strides)] = values.ctypes.data, per_sequence, per_frame, *strides
        return frame

    def run(self, frame: list[int], team: int = 1) -> int:
        """Returns the `Status`. With a `team`, that many threads share the largest blocks."""
        storage, address = _storage(self._own + team * self._own_size)
        record = array.array("q", frame)
        record[_MEMORY], record[_SCRATCH], record[_OWN] = (
            address,
            address + 8 * self._scratch,
            address + 8 * self._own,
        )
        if team == 1:
            self._drive(self._code.buffer_info()[0], record.buffer_info()[0])
        else:
            self._run_together(record, team)
        del storage
        return record[_STATUS]

    def _run_together(self, record: array.array[int], team: int) -> None:
        counter = np.zeros(32, np.int64)  # the middle entry has a line of cache to itself
        record[Field.TEAM], record[Field.COUNTER], record[Field.YIELD] = (
            team,
            counter[16:].ctypes.data,
            threads.yield_address(),
        )
        records = [record, *(record[:] for _ in range(1, team))]

        def work(rank: int) -> None:
            records[rank][Field.RANK] = rank
            records[rank][Field.OWN] += 8 * rank * self._own_size
            self._drive(self._code.buffer_info()[0], records[rank].buffer_info()[0])

        threads.together(team, work, release=lambda: counter.fill(2**62))


def _storage(floats: int) -> tuple[NDArray[np.float64], int]:
    """An array of at least this size, and its first address on a line of cache."""
    found: tuple[NDArray[np.float64], int] | None = getattr(_kept, "storage", None)
    if found is None or len(found[0]) < floats + jit.LANES:
        fresh = np.empty(floats + jit.LANES)
        found = fresh, fresh.ctypes.data + -fresh.ctypes.data % 64
        if floats <= _MOST_KEPT:
            _kept.storage = found
    return found
