"""Copies between callers' arrays and storage. Values are checked here, on their way in."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from hyperdp import jit
from hyperdp.jit.memory import Kind
from hyperdp.passes.kernels.frame import Field, Status
from hyperdp.passes.kernels.machine import Cursor, Machine
from hyperdp.passes.kernels.shapes import Form, Loop, Transfer
from hyperdp.semirings import Semiring, Weight
from hyperdp.semirings.builtin import LogScores, unmasked

Result = Literal["inside", "outside", "marginal", "count", "probability"]


class _Row(NamedTuple):
    """The innermost axis of a transfer, and where it lies in the caller's array."""

    outer: Cursor
    loop: Loop
    array: jit.Pointer
    stride: jit.Operand
    width: int

    def vectors(self) -> Iterator[Cursor]:
        return (at for (at,) in self.outer.vectors(self.loop, self.width))

    def load(self, at: Cursor, part: int = 0) -> jit.Value:
        first = at.position[self.loop.name] * self.stride + part
        if isinstance(self.stride, int) or self.width == 1:
            return self.array.load(first, self.width, at.mask)
        return self.array.gather(first + jit.lane_numbers(self.width) * self.stride, at.mask)

    def store(self, at: Cursor, part: int, value: jit.Value) -> None:
        first = at.position[self.loop.name] * self.stride + part
        if isinstance(self.stride, int) or self.width == 1:
            self.array.store(first, value, at.mask)
        else:
            self.array.scatter(first + jit.lane_numbers(self.width) * self.stride, value, at.mask)


def _rows(machine: Machine, shape: Transfer, kind: Kind) -> Iterator[_Row]:
    address, strides = machine.port(shape.port)
    loops = [Loop(f"x{axis}", (Form(0),), (shape.extents[axis],)) for axis in shape.order]
    last = shape.order[-1]
    contiguous = last == len(shape.order) - 1 and not machine.ring.value_shape
    stride = 1 if contiguous else strides.fixed(last) >> (3 if kind == "f64" else 2)
    for outer in Cursor(machine).within(loops[:-1]):
        start = sum((strides.fixed(axis) * outer.position[f"x{axis}"] for axis in shape.order[:-1]), address)
        yield _Row(
            outer, loops[-1], jit.Pointer(start, kind), stride, shape.width if machine.ring.lanes else 1
        )


def load(
    numbers: jit.Pointer,
    frame: jit.Pointer,
    family: Semiring,
    shape: Transfer,
    kind: Kind,
    plane: int,
    centred: bool,
) -> None:
    """With `centred`, each row's largest score is taken out of the row and added to the frame's shift."""
    machine = Machine(numbers, frame, family)
    ring, parts = machine.ring, math.prod(family.value_shape)
    wrong = jit.Variable([jit.constant(0) > 0], shape.width if ring.lanes else 1)
    shift = _CompensatedSum()
    for row in _rows(machine, shape, kind):
        top = _largest(row) if centred else None
        for at in row.vectors():
            value = tuple(row.load(at, part) for part in range(parts))
            for part in value:
                wrong.value |= ~ring.domain.holds(part, jit.floor) & at.mask
            weight = (
                ring.from_log(unmasked(value[0]) - top)
                if top is not None and isinstance(ring, LogScores)
                else ring.lift(value)
            )
            at.write(shape.at, at.only_real(ring, weight), plane, shape.whole)
        if top is not None:
            shift.add(top.lane(0))
    if centred:
        floats = frame.viewed_as("f64")
        floats[Field.SHIFT] += shift.total()
    with jit.when(jit.any_lane(wrong.value)):
        machine.flag(Status.BAD_VALUE)


def _largest(row: _Row) -> jit.Value:
    """In every lane; 0 for a row that is all forbidden."""
    top = jit.Variable([-math.inf], row.width)
    for at in row.vectors():
        top.value = jit.maximum(jit.select(at.mask, row.load(at), -math.inf), top.value)
    (largest,) = jit.mix_lanes(top.get(), lambda x, y: (jit.maximum(x[0], y[0]),))
    return jit.select(unmasked(largest) > -math.inf, largest, 0.0)


class _CompensatedSum:
    """Keeps what each addition rounds away, so large offsets of both signs swallow no digits."""

    def __init__(self) -> None:
        self._parts = jit.Variable([0.0, 0.0])

    def add(self, x: jit.Value) -> None:
        high, low = self._parts.get()
        total = high + x
        kept = total - high
        self._parts.set([total, low + ((high - (total - kept)) + (x - kept))])

    def total(self) -> jit.Value:
        high, low = self._parts.get()
        return high + low


def unload(
    numbers: jit.Pointer, frame: jit.Pointer, family: Semiring, shape: Transfer, result: Result
) -> None:
    machine = Machine(numbers, frame, family)
    for row in _rows(machine, shape, "f64"):
        for at in row.vectors():
            for part, value in enumerate(_result(at, shape.at, result)):
                row.store(at, part, value)


def _result(at: Cursor, cell: Form, result: Result) -> Weight:
    ring, backward = at.machine.ring, at.machine.backward
    if result in ("count", "probability"):
        (mass,) = at.read(cell, backward, 1)
        return (mass if result == "count" else jit.minimum(mass, 1.0),)
    planes = {"inside": [0], "outside": [backward], "marginal": [0, backward]}[result]
    return ring.lower(functools.reduce(ring.multiply, [at.read(cell, plane) for plane in planes]))
