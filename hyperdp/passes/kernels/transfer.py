"""Copies between callers' arrays and storage. Values are checked here, on their way in."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from hyperdp import jit
from hyperdp.jit.memory import Kind
from hyperdp.passes.kernels.context import Field, Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.shapes import Form, Loop, Transfer
from hyperdp.semirings import Semiring, Weight
from hyperdp.semirings.builtin import LARGE, LogScores, Mass, unmasked

_CONVERTED_TOGETHER = _READ_AHEAD = 512

_LARGEST_SUMMED = 1e300
"""Larger log scores could add up to an infinite exponent, which not every processor turns into NaN."""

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
            self.array.prefetch(first + _READ_AHEAD)
            return self.array.load(first, self.width, at.mask)
        return self.array.load_strided(first, self.stride, at.mask)

    def store(self, at: Cursor, part: int, value: jit.Value) -> None:
        first = at.position[self.loop.name] * self.stride + part
        if isinstance(self.stride, int) or self.width == 1:
            self.array.store(first, value, at.mask)
        else:
            self.array.scatter(first + jit.lane_numbers(self.width) * self.stride, value, at.mask)


def _rows(machine: Machine, shape: Transfer, kind: Kind, of_values: bool = True) -> Iterator[_Row]:
    """Loop over the rows of a transfer. With `of_values`, a last axis may hold the parts of a value."""
    array, strides = machine.port(shape.port, kind)
    loops = [shape.loops[axis] for axis in shape.order]
    last = shape.order[-1]
    contiguous = last == len(shape.order) - 1 and not (of_values and machine.ring.value_shape)
    stride = 1 if contiguous else strides.fixed(last) >> (3 if kind == "f64" else 2)
    for outer in Cursor(machine).within(loops[:-1]):
        machine.team.heed_halt()
        start = sum((strides.fixed(axis) * outer.position[f"x{axis}"] for axis in shape.order[:-1]), 0)
        yield _Row(
            outer, loops[-1], array.after_bytes(start), stride, shape.width if machine.ring.lanes else 1
        )


def load(
    numbers: jit.Pointer,
    context: jit.Pointer,
    family: Semiring,
    shape: Transfer,
    kind: Kind,
    plane: int,
    centred: bool,
) -> None:
    """Copy a table into storage, checking its values and converting them to weights.

    With `centred`, a row's largest score, if it is `LARGE`, is subtracted from it and added to `Field.SHIFT`.
    """
    machine = Machine(numbers, context, family)
    ring, shift = machine.ring, _CompensatedSum(context.viewed_as("f64") + Field.SHIFT)
    wrong = jit.Variable([jit.constant(0) > 0], shape.width if ring.lanes else 1)
    huge = jit.Variable([jit.constant(0) > 0], shape.width if ring.lanes else 1)
    is_by_rows = shape.at.stride(shape.loops[shape.order[-1]].name) is not None
    is_converted = isinstance(ring, LogScores) and is_by_rows and ring.storage == "f64"
    converter = _Converter(machine, shape, plane) if is_converted else None

    def convert(row: _Row, top: jit.Operand) -> None:
        for at in row.vectors():
            value = tuple(row.load(at, part) for part in range(ring.parts))
            for part in value:
                wrong.value |= ~ring.domain.holds(part, jit.floor) & at.mask
            if ring.is_positive_sum:
                huge.value |= value[0] - top > _LARGEST_SUMMED
            if converter:
                converter.write(at, unmasked(value[0]) - top)
            else:
                at.write(shape.at, at.only_real(ring, ring.lift(value)), plane, shape.whole)

    for row in _rows(machine, shape, kind):
        if centred and converter:
            with jit.when(_copy_unless_large(row, converter), likely=False):
                top = _largest(row)
                convert(row, top)
                shift.add(top.lane(0))
        else:
            convert(row, 0.0)
        if converter:
            converter.catch_up(_CONVERTED_TOGETHER)
    if converter:
        converter.catch_up(0)
    shift.save()
    with jit.when(jit.any_lane(wrong.value)):
        machine.flag(Status.BAD_VALUE)
    with jit.when(jit.any_lane(huge.value)):
        machine.flag(Status.OVERFLOW)


def copy(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: Transfer, plane: int) -> None:
    """Copy an input of formulas into storage, bit for bit, whether it holds float64 or int64."""
    for row in _rows(Machine(numbers, context, Mass), shape, "f64", of_values=False):
        for at in row.vectors():
            at.write(shape.at, (row.load(at),), plane)


class _Converter:
    """Converts log scores to weights in batches after they are copied, so short rows still fill vectors."""

    def __init__(self, machine: Machine, shape: Transfer, plane: int) -> None:
        self._machine, self._shape, self._plane = machine, shape, plane
        corner = Cursor(machine)
        for loop in shape.loops:
            corner = corner.at(loop.name, corner.span(loop)[0])
        start = corner.number(shape.at)
        self._converted, self._written = jit.Variable([start]), jit.Variable([start])

    def write(self, at: Cursor, scores: jit.Value) -> None:
        at.write(self._shape.at, (jit.select(at.mask, scores, -math.inf),), self._plane, self._shape.whole)
        self._written.value = at.number(self._shape.at) + jit.minimum(at.count, at.width)

    def catch_up(self, backlog: int) -> None:
        ring, lanes = self._machine.ring, 4 * jit.LANES
        if ring.selective or not isinstance(ring, LogScores):
            return
        with jit.when(self._written.value - self._converted.value > backlog):
            stop = self._written.value - (lanes - 1 if backlog else 0)
            with jit.loop(self._converted.value, stop, lanes) as cell:
                planes = self._machine.planes[self._plane :]
                for plane, part in zip(planes, ring.from_log(planes[0].load(cell, lanes)), strict=False):
                    plane.store(cell, part)
                self._converted.value = cell + lanes


def _copy_unless_large(row: _Row, converter: _Converter) -> jit.Value:
    """Copy the row as it is, and return whether to redo it because it may be invalid or `LARGE`."""
    seen = jit.Variable([jit.constant(0) > 0] * 2, row.width)
    for at in row.vectors():
        scores, (high, near) = row.load(at), seen.get()
        seen.set([high | ~(scores <= LARGE), near | (scores >= -LARGE) & at.mask])
        converter.write(at, unmasked(scores))
    high, near = map(jit.any_lane, seen.get())
    return high | ~near


def _largest(row: _Row) -> jit.Value:
    """The row's largest score, in every lane; 0 if all are forbidden."""
    top = jit.Variable([-math.inf], row.width)
    for at in row.vectors():
        top.value = jit.maximum(jit.select(at.mask, row.load(at), -math.inf), top.value)
    (largest,) = jit.mix_lanes(top.get(), lambda x, y: (jit.maximum(x[0], y[0]),))
    return jit.select(unmasked(largest) > -math.inf, largest, 0.0)


class _CompensatedSum:
    """Compensated summation by TwoSum, so that large offsets of both signs cost no precision."""

    def __init__(self, cells: jit.Pointer) -> None:
        self._cells, self._parts = cells, jit.Variable(cells.vectors(2, 1))

    def add(self, x: jit.Value) -> None:
        high, low = self._parts.get()
        total = high + x
        kept = total - high
        self._parts.set([total, low + ((high - (total - kept)) + (x - kept))])

    def save(self) -> None:
        self._cells.store_vectors(self._parts.get(), 1)


def unload(
    numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: Transfer, result: Result
) -> None:
    """Copy a result from storage to the caller's array."""
    machine = Machine(numbers, context, family)
    for row in _rows(machine, shape, "f64", of_values=result not in ("count", "probability")):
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
