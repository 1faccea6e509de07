"""Backtracing: follows a best path from the root, by recomputing which alternative each head took.

One bit for each item, its mark, says whether it is on the path.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Literal

from hyperdp import jit
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.shapes import Dense, Factor, Slot, StageShape, Sum
from hyperdp.passes.kernels.stage import method_for, unless_no_steps
from hyperdp.semirings import Semiring

Record = Literal["picks", "choices", "ordinals"]
"""What each head on a path writes: its picks; a row of `Derivations`; or its address and ordinal."""


def trace(
    numbers: jit.Pointer,
    context: jit.Pointer,
    family: Semiring,
    shape: StageShape,
    port: Slot,
    record: Record,
) -> None:
    machine = Machine(numbers, context, family)
    rows = None if record == "picks" else RowWriter(machine, port)
    tracers = [Tracer(method_for(machine, shape.step, x), record, rows) for x in shape.blocks]
    with unless_no_steps(machine, shape):
        for number, step in Cursor(machine).blocks(shape, backward=True, is_quick=True):
            tracer = tracers[number]
            for head in tracer.marked_heads(step):
                ordinal, item = tracer.method.choose(head, tracer.take), tracer.method.block.head
                tracer.pick(item, head)
                if rows and record == "ordinals":
                    rows.append([head.number(item.at), ordinal])
        for tracer in tracers:
            tracer.hand_over()
    if rows:
        rows.close()


class RowWriter:
    """Appends rows of integers to a port. Those beyond its `room` are only counted."""

    def __init__(self, machine: Machine, port: Slot, room: jit.Value | None = None) -> None:
        self._context, self._room = machine.context, room
        self._array, self._count = (
            machine.port(port, "i64")[0],
            jit.Variable([machine.context[Field.RECORDED]]),
        )

    def append(self, row: Sequence[jit.Operand]) -> None:
        with contextlib.nullcontext() if self._room is None else jit.when(self._count.value < self._room):
            (self._array + self._count.value * len(row)).store_vectors([*map(jit.constant, row)], 1)
        self._count.value += 1

    def close(self) -> None:
        self._context[Field.RECORDED] = self._count.value


def marks(machine: Machine) -> jit.Pointer:
    return machine.planes[machine.backward].viewed_as("i64")


def mark(machine: Machine, address: jit.Operand) -> None:
    cell, words = jit.constant(address), marks(machine)
    words[cell >> 6] = words[cell >> 6] | 1 << (cell & 63)


def is_marked(machine: Machine, address: jit.Operand) -> jit.Value:
    cell = jit.constant(address)
    return (marks(machine)[cell >> 6] >> (cell & 63) & 1) != 0


class Tracer:
    """Backtraces one block. In a recurrent block, the marks for the next step stay in a register."""

    carries_marks = True

    def __init__(self, method: Plain, record: Record, rows: RowWriter | None) -> None:
        self._rows, picks = rows if record == "choices" else None, record == "picks"
        self.method, shortcut = method, method.block.shortcut
        is_recurrent = self.carries_marks and isinstance(shortcut, Dense) and shortcut.is_recurrent
        self._source = (
            method.block.sums[0].varying[shortcut.vector]
            if isinstance(shortcut, Dense) and is_recurrent
            else None
        )
        self._carried = jit.Variable([0])
        if self._source:  # revisits are not counted in the register, so assume one
            method.machine.context[Field.REVISITS] += 1
        factors = [
            method.block.head,
            *(x for s in method.block.sums for x in s.common + s.varying + s.running),
        ]
        self._ports = {x.pick: method.machine.port(x.pick.port, "i64") for x in factors if x.pick and picks}

    def marked_heads(self, step: Cursor) -> Iterator[Cursor]:
        block, words = self.method.block, marks(step.machine)
        lane = block.lane
        if lane is None or block.head.at.stride(lane.name) != 1:
            for point in step.within((*block.loops, *([lane] if lane else []))):
                for head in point.given(block.when):
                    with jit.when(is_marked(step.machine, head.number(block.head.at))):
                        yield head
            return
        for outer in step.within(block.loops):
            start, stop = outer.span(lane)
            with jit.loop(start, 1 if self._source else stop, 64) as first:
                cell = jit.constant(outer.at(lane.name, first).number(block.head.at))
                ahead = words[cell >> 6] >> (cell & 63) | words[(cell >> 6) + 1] << 1 << (~cell & 63)
                bits = ahead & jit.constant(-1) >> (64 - jit.minimum(stop - first, 64)) | self._carried.value
                self._carried.value = 0
                for lane_number in _set_bits(bits):
                    yield from outer.at(lane.name, first + lane_number).given(block.when)

    def take(self, clause: Sum, at: Cursor) -> None:
        if self._rows:
            self._rows.append([at.number(x) for x in clause.origin])
        for factor in clause.common + clause.varying:
            if factor is self._source:
                self._carried.value |= 1 << jit.constant(at.position[clause.loops[0].name])
            elif factor.is_item:
                self.reach(at, at.number(factor.at))
                if factor.column:
                    at.machine.context[Field.COLUMN] = at.number(factor.column)
            else:
                self.pick(factor, at)
        for factor in clause.running:
            if factor.pick in self._ports:
                (loop,) = clause.loops
                with jit.loop(0, at.position[loop.name] + 1) as position:
                    self.pick(factor, at.at(loop.name, position))

    def reach(self, at: Cursor, cell: jit.Operand) -> None:
        if self._rows:
            at.machine.context[Field.REVISITS] += is_marked(at.machine, cell).to_int()
        mark(at.machine, cell)

    def pick(self, factor: Factor, at: Cursor) -> None:
        if factor.pick and factor.pick in self._ports:
            cell, strides = self._ports[factor.pick]
            for axis, coordinate in enumerate(factor.pick.row):
                cell = cell.after_bytes(strides.fixed(axis) * at.number(coordinate))
            cell[0] = at.number(factor.pick.column)

    def hand_over(self) -> None:
        """Write the marks that are still in the register to memory, for the earlier stages."""
        for source in _set_bits(self._carried.value) if self._source else ():
            at = self.method.at_first_step().at(self.method.block.sums[0].loops[0].name, source)
            mark(at.machine, at.number(self._source.at))  # type: ignore[union-attr]


def _set_bits(word: jit.Value) -> Iterator[jit.Value]:
    left = jit.Variable([word])
    with jit.forever() as leave:
        leave(left.value.equals(0))
        yield jit.lowest_bit(left.value)
        left.value &= left.value - 1
