"""Follows a best path back from the root, by finding again the alternative that each head took.

One bit for each item marks those on the path. The first alternative that gives the head's weight
wins, which is how ties are broken.
"""

from __future__ import annotations

from collections.abc import Iterator

from hyperdp import jit
from hyperdp.passes.kernels.frame import Field, Status
from hyperdp.passes.kernels.machine import Cursor, Machine
from hyperdp.passes.kernels.plain import Plain
from hyperdp.passes.kernels.shapes import Block, Factor, StageShape, Sum
from hyperdp.passes.kernels.stage import method_for
from hyperdp.passes.kernels.terms import Run, finished
from hyperdp.passes.kernels.window import MovingWindow
from hyperdp.semirings import Semiring


def trace(
    numbers: jit.Pointer, frame: jit.Pointer, family: Semiring, shape: StageShape, record: bool
) -> None:
    """With `record`, each head on the path appends its address and its alternative's ordinal."""
    machine = Machine(numbers, frame, family)
    for step in machine.steps(shape, backward=True):
        for block in reversed(shape.blocks):
            for head in _marked_heads(block, step):
                ordinal = _choose(method_for(machine, shape.step, block), head)
                _pick(block.head, head)
                if record:
                    choices, count = jit.Pointer(frame[Field.CHOICES], "i64"), frame[Field.RECORDED]
                    choices[2 * count], choices[2 * count + 1] = head.number(block.head.at), ordinal
                    frame[Field.RECORDED] = count + 1


def marks(machine: Machine) -> jit.Pointer:
    return machine.planes[machine.backward].viewed_as("i64")


def mark(machine: Machine, address: jit.Operand) -> None:
    cell, words = jit.constant(address), marks(machine)
    words[cell >> 6] = words[cell >> 6] | 1 << (cell & 63)


def _marked_heads(block: Block, step: Cursor) -> Iterator[Cursor]:
    words, lane = marks(step.machine), block.lane
    if lane is None or block.head.at.stride(lane.name) != 1:
        for head in step.within((*block.loops, *([lane] if lane else []))):
            cell = jit.constant(head.number(block.head.at))
            with jit.when((words[cell >> 6] >> (cell & 63) & 1) != 0):
                yield head
        return
    for outer in step.within(block.loops):
        start, stop = outer.span(lane)
        with jit.loop(start, stop, 64) as first:
            cell = jit.constant(outer.at(lane.name, first).number(block.head.at))
            ahead = words[cell >> 6] >> (cell & 63) | words[(cell >> 6) + 1] << 1 << (~cell & 63)
            left = jit.Variable([ahead & jit.constant(-1) >> (64 - jit.minimum(stop - first, 64))])
            with jit.forever() as leave:
                leave(left.value.equals(0))
                yield outer.at(lane.name, first + jit.lowest_bit(left.value))
                left.value &= left.value - 1


def _choose(method: Plain, head: Cursor) -> jit.Value:
    """Takes the head's alternative, and returns its ordinal."""
    ring, block, best = method.ring, method.block, head.read(method.block.head.at)
    if isinstance(method, MovingWindow):  # there is but one, and it was multiplied in another order
        _take(block.sums[0], head.at(method.loop.name, method.length - 1))
        return jit.constant(0)
    head = method.band_of(head)
    ordinal = jit.Variable([sum(start for start, _ in head.limits.values())])
    with jit.block() as chosen:
        for clause in block.sums:
            run = Run(clause, head)
            for at in head.within(clause.loops):
                with jit.when(ring.same(ring.settle(finished(clause, at, run.term(at))), best)):
                    _take(clause, at)
                    chosen(True)
                run.settle()
                ordinal.value += 1
        head.machine.flag(Status.OVERFLOW)
    return ordinal.value


def _take(clause: Sum, at: Cursor) -> None:
    for factor in clause.common + clause.varying:
        if factor.is_item:
            mark(at.machine, at.number(factor.at))
        else:
            _pick(factor, at)
    for factor in clause.running:
        if factor.pick:
            (loop,) = clause.loops
            with jit.loop(0, at.position[loop.name] + 1) as position:
                _pick(factor, at.at(loop.name, position))


def _pick(factor: Factor, at: Cursor) -> None:
    if factor.pick:
        address, strides = at.machine.port(factor.pick.port)
        for axis, coordinate in enumerate(factor.pick.row):
            address += strides.fixed(axis) * at.number(coordinate)
        jit.Pointer(address, "i64")[0] = at.number(factor.pick.column)
