"""A kernel's view of memory: its run-time numbers, the storage, scratch, and the caller's arrays."""

from __future__ import annotations

import contextlib
from typing import Any

from hyperdp import jit
from hyperdp.jit.memory import Kind
from hyperdp.passes.kernels.context import DATA, RANK, SHAPE, STRIDES, Field, Port
from hyperdp.passes.kernels.shapes import (
    SLACK,
    Number,
    Slot,
)
from hyperdp.passes.kernels.thread_group import ThreadGroup
from hyperdp.semirings import Semiring


class Machine:
    """Storage is planes of floats: one for each part of a weight, then those of the backward pass."""

    def __init__(
        self, numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shared: bool = False
    ) -> None:
        self.numbers, self.context, self.team = numbers, context, ThreadGroup(context, shared)
        self.ring = family.within_kernel(context[Field.PARAMETER])
        self.backward = self.ring.planes
        self._at_the_top = jit.Preheader()
        self.alarm = (context + Field.HALT).address
        jit.raise_alarm_at(self.alarm)
        memory, size = jit.Pointer(context[Field.MEMORY]), context[Field.PLANE]
        self.planes = [
            (memory + size * k).fenced(0, jit.minimum(size, context[Field.SCRATCH] - size * k), self.alarm)
            for k in range(2 * self.ring.planes + 3)
        ]
        self._memory, self.planes[0] = self.planes[0], self.planes[0].viewed_as(self.ring.storage)

    def number(self, number: Number) -> jit.Operand:
        if not isinstance(number, Slot):
            return number
        with self._at_the_top():  # LLVM would leave a load that is under a condition in its loop
            return self.numbers.fixed(number.slot)

    def length(self, number: int) -> jit.Value:
        with self._at_the_top():
            return self.context.fixed(Field.LENGTHS + number)

    def scratch(self, offset: Slot) -> jit.Pointer:
        return self._part(Field.SCRATCH, offset)

    def own(self, offset: Slot) -> jit.Pointer:
        return self._part(Field.OWN, offset)

    def _part(self, region: Field, offset: Slot) -> jit.Pointer:
        start = self._memory + (self.context.fixed(region) + self.number(offset))
        return start.fenced(-1, self.size_of(offset) + SLACK, self.alarm)

    def size_of(self, part: Slot) -> jit.Value:
        return self.numbers.fixed(part.slot + 1)

    def port(self, slot: Slot, kind: Kind = "f64") -> tuple[jit.Pointer, jit.Pointer]:
        """A pointer to this sequence's part of a caller's array, and one to the grid's strides."""
        context, port = self.context, self.context + self.number(slot)
        array = jit.Pointer(context.fixed(port.fixed(Port.ARRAY)), "i64")
        strides = jit.Pointer(array.fixed(STRIDES), "i64")
        row = port.fixed(Port.PER_SEQUENCE) * context.fixed(Field.SEQUENCE)
        row += port.fixed(Port.PER_FRAME) * context.fixed(Field.START)
        address, per_draw = jit.Variable([array.fixed(DATA)]), port.fixed(Port.PER_DRAW)
        for axis, position in (0, per_draw * context.fixed(Field.DRAW)), (per_draw, row):
            with jit.when(position != 0):  # an array of no axes has no strides
                address.value += position * strides[axis]
        fence = self._around(array, kind) if jit.IS_CHECKED else None
        return jit.Pointer(address.value, kind, fence), strides + (per_draw + port.fixed(Port.SKIP))

    def _around(self, array: jit.Pointer, kind: Kind) -> jit.Fence:
        shape, strides = (jit.Pointer(array[field], "i64") for field in (SHAPE, STRIDES))
        size = jit.Variable([int(kind[1:]) // 8])
        with jit.loop(0, (array + RANK).viewed_as("i32")[0]) as axis:
            size.value = jit.select(shape[axis] > 0, size.value + (shape[axis] - 1) * strides[axis], -(2**60))
        return jit.Fence(array[DATA], array[DATA] + size.value, self.alarm)

    def if_wanted(self, table: int | None) -> Any:
        """A branch that is skipped unless the caller wants the marginals of the table with this number."""
        if table is None or table >= 63:
            return contextlib.nullcontext()
        with self._at_the_top():
            is_wanted = (self.context.fixed(Field.WANTED) & 1 << table) != 0
        return jit.when(is_wanted)

    def table(self, slot: Slot, kind: Kind, rank: int) -> tuple[jit.Pointer, list[jit.Value]]:
        """A table that is read in place, and the strides of all axes but the last, in elements."""
        with self._at_the_top():
            array, strides = self.port(slot, kind)
            return array, [strides.fixed(k) >> (3 if kind == "f64" else 2) for k in range(rank - 1)]

    def flag(self, status: int) -> None:
        self.context[Field.STATUS] = self.context[Field.STATUS] | status
