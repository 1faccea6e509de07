"""Compiled calls in three phases, and the storage that they run in."""

from __future__ import annotations

import array
import itertools
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.passes.kernels.driver import drive
from hyperdp.passes.kernels.frame import Field, Status
from hyperdp.passes.plan import Call, Plan
from hyperdp.semirings import Semiring

_MOST_KEPT = 2**25
"""Floats of storage that a thread keeps between calls. Fresh pages can cost more than the pass."""

_kept = threading.local()


class Bound(NamedTuple):
    """A caller's array, and how many bytes it advances for each sequence and each frame before that."""

    array: NDArray[Any]
    per_sequence: int = 0
    per_frame: int = 0
    skip: int = 0
    """Leading axes that are not the grid's."""


class Routine:
    """Runs `before` once, `each` for every sequence and `after` once, in `planes` planes of storage."""

    def __init__(
        self,
        plan: Plan,
        ring: Semiring,
        planes: int,
        before: Sequence[Call],
        each: Sequence[Call],
        after: Sequence[Call],
    ) -> None:
        phases = [[plan.constants(), *before], each, after]
        self._calls = calls = [call for phase in phases for call in phase]
        self._numbers = np.array([x for call in calls for x in call.numbers.values], np.int64)
        starts = itertools.accumulate(
            (8 * len(call.numbers.values) for call in calls), initial=self._numbers.ctypes.data
        )
        pairs = [
            x
            for call, start in zip(calls, starts, strict=False)
            for x in (call.compiled(ring).address, start)
        ]
        ends = itertools.accumulate((2 * len(phase) for phase in phases), initial=len(phases) + 1)
        self._code = array.array("q", [*ends, *pairs])
        self._drive = jit.compile_kernel(drive, len(plan.program.lengths)).run
        self.ports = plan.ports
        # Planes a multiple of 4 KB apart would compete for the same lines of cache.
        plane = plan.layout.size + -plan.layout.size % 512 + 168
        self._floats = plane * planes
        self._blank = [0] * plan.frame_size
        self._blank[Field.PLANE], self._blank[Field.STOP] = plane, 1

    def frame(self, arrays: Iterable[tuple[str, str, Bound]]) -> list[int]:
        """A frame for one sequence, with a port for each (role, grid, array)."""
        frame = self._blank.copy()
        for role, name, (values, per_sequence, per_frame, skip) in arrays:
            port = self.ports.get((role, name))
            if port is not None:
                strides = values.strides[skip:]
                frame[port : port + 3 + len(strides)] = values.ctypes.data, per_sequence, per_frame, *strides
        return frame

    def run(self, frame: list[int]) -> Status:
        storage, address = _storage(self._floats)
        record = array.array("q", frame)
        record[Field.MEMORY] = address
        self._drive(self._code.buffer_info()[0], record.buffer_info()[0])
        del storage
        return record[Field.STATUS]  # type: ignore[return-value]


def _storage(floats: int) -> tuple[NDArray[np.float64], int]:
    """An array of at least this size, and its first address on a line of cache."""
    found: tuple[NDArray[np.float64], int] | None = getattr(_kept, "storage", None)
    if found is None or len(found[0]) < floats + jit.LANES:
        fresh = np.empty(floats + jit.LANES)
        found = fresh, fresh.ctypes.data + -fresh.ctypes.data % 64
        if floats <= _MOST_KEPT:
            _kept.storage = found
    return found
