"""What every kernel starts from: its numbers, the storage, and a cursor into a stage's loops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from hyperdp import jit
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.jit.memory import Kind
from hyperdp.passes.kernels.context import DATA, ONE, RANK, SHAPE, STRIDES, Field, Port
from hyperdp.passes.kernels.formulas import Evaluator, weight_of
from hyperdp.passes.kernels.shapes import (
    SLACK,
    STEP,
    Block,
    Computed,
    Factor,
    Fetch,
    Form,
    Loop,
    Number,
    Slot,
    StageShape,
)
from hyperdp.passes.kernels.thread_group import ThreadGroup
from hyperdp.semirings import Semiring, Weight


class Machine:
    """Storage is planes of floats: a weight's parts first, then those of what flows backward."""

    def __init__(
        self, numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shared: bool = False
    ) -> None:
        self.numbers, self.context, self.team = numbers, context, ThreadGroup(context, shared)
        self.ring = family.within_kernel(context[Field.PARAMETER])
        self.backward = self.ring.planes
        self.alarm = (context + Field.HALT).address
        jit.raise_alarm_at(self.alarm)
        memory, size = jit.Pointer(context[Field.MEMORY]), context[Field.PLANE]
        self.planes = [
            (memory + size * k).fenced(0, jit.minimum(size, context[Field.SCRATCH] - size * k), self.alarm)
            for k in range(2 * self.ring.planes + 3)
        ]

    def number(self, number: Number) -> jit.Operand:
        return self.numbers.fixed(number.slot) if isinstance(number, Slot) else number

    def scratch(self, offset: Slot) -> jit.Pointer:
        return self._part(Field.SCRATCH, offset)

    def own(self, offset: Slot) -> jit.Pointer:
        return self._part(Field.OWN, offset)

    def _part(self, region: Field, offset: Slot) -> jit.Pointer:
        start = self.planes[0] + (self.context.fixed(region) + self.number(offset))
        return start.fenced(-1, self.size_of(offset) + SLACK, self.alarm)

    def size_of(self, part: Slot) -> jit.Value:
        return self.numbers.fixed(part.slot + 1)

    def port(self, slot: Slot, kind: Kind = "f64") -> tuple[jit.Pointer, jit.Pointer]:
        """This sequence's part of a caller's array, and the strides of the grid's axes."""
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

    def flag(self, status: int) -> None:
        self.context[Field.STATUS] = self.context[Field.STATUS] | status

    def steps(self, shape: StageShape, backward: bool = False, is_quick: bool = False) -> Iterator[Cursor]:
        """Each looks for a halt and counts as progress. Quick ones, along one path, count all at once."""
        at = Cursor(self)
        start, stop = at.span(shape.step)
        with (jit.countdown if backward else jit.loop)(start, stop) as step:
            if not is_quick:
                self.team.heed_halt()
                self.context[Field.STEPS] += 1
            yield at.at(STEP, step)
        if is_quick:
            self.context[Field.STEPS] += jit.maximum(stop - start, 0)

    def blocks(
        self, shape: StageShape, backward: bool = False, is_quick: bool = False
    ) -> Iterator[tuple[int, Cursor]]:
        """The number of each block in turn, from within the steps and its further repeats."""

        def within(at: Cursor, numbers: Sequence[int], depth: int) -> Iterator[tuple[int, Cursor]]:
            for loops, group in itertools.groupby(numbers, lambda k: shape.blocks[k].nest[depth : depth + 1]):
                if not loops:
                    yield from ((number, at) for number in group)
                    continue
                self.team.heed_halt()
                with (jit.countdown if backward else jit.loop)(*at.span(loops[0])) as turn:
                    yield from within(at.at(loops[0].name, turn), list(group), depth + 1)

        for step in self.steps(shape, backward, is_quick):
            yield from within(step, range(len(shape.blocks))[:: -1 if backward else 1], 0)


@dataclass(frozen=True, eq=False)
class Cursor:
    """A point in the loops. Along `axis` it covers `width` lanes, of which the first `count` are real.

    Under a condition, only the lanes that are `live` are real, and at least one is.
    Methods that yield do so from inside the loops that they open.
    """

    machine: Machine
    position: dict[str, jit.Operand] = field(default_factory=dict)
    axis: str | None = None
    width: int = 1
    count: jit.Operand = 1
    limits: dict[str, tuple[jit.Operand, jit.Operand]] = field(default_factory=dict)
    live: jit.Value | None = None

    def at(self, name: str, value: jit.Operand) -> Cursor:
        return replace(self, position=self.position | {name: value})

    def across(self, name: str, first: jit.Operand, stop: jit.Operand, width: int) -> Cursor:
        axis = name if width > 1 else None
        return replace(self.at(name, first), axis=axis, width=width, count=stop - first, live=None)

    def limited(self, loop: Loop, start: jit.Operand, stop: jit.Operand) -> Cursor:
        """The same point, from which `loop` covers only part of its range."""
        return replace(self, limits=self.limits | {loop.name: (start, stop)})

    @property
    def mask(self) -> jit.Value:
        return jit.lane_numbers(self.width) < self.count if self.live is None else self.live

    def only(self, live: jit.Value) -> Cursor:
        return replace(self, live=live)

    def given(self, conditions: Sequence[Formula]) -> Iterator[Cursor]:
        return (inner.at for inner in Evaluator.of(self).given(conditions))

    # Loops.

    def span(self, loop: Loop) -> tuple[jit.Operand, jit.Operand]:
        if loop.name in self.limits:
            return self.limits[loop.name]
        starts, stops = ([self.number(bound) for bound in bounds] for bounds in (loop.starts, loop.stops))
        return functools.reduce(jit.maximum, starts), functools.reduce(jit.minimum, stops)

    def within(self, loops: Sequence[Loop]) -> Iterator[Cursor]:
        if not loops:
            yield self
            return
        with jit.loop(*self.span(loops[0])) as value:
            yield from self.at(loops[0].name, value).within(loops[1:])

    def vectors(self, loop: Loop, width: int, tile: int = 1) -> Iterator[list[Cursor]]:
        """The loop, `tile` vectors at a time. The last vectors may be partly or wholly beyond it."""
        start, stop = self.span(loop)
        with jit.loop(start, stop, width * tile) as first:
            yield [self.across(loop.name, first + width * k, stop, width) for k in range(tile)]

    def heads(self, block: Block, tile: int = 1) -> Iterator[list[Cursor]]:
        for outer in self.within(block.loops):
            if block.loops:
                self.machine.team.heed_halt()
            width, tile = (block.width, tile) if self.machine.ring.lanes else (1, 1)
            for first, *others in [[outer]] if block.lane is None else outer.vectors(block.lane, width, tile):
                yield from (
                    [at, *others] for at in first.given(block.when)
                )  # it has no others, if any conditions

    # Addresses.

    def number(self, form: Form) -> jit.Operand:
        """The form's value in the first lane."""
        return self._evaluate(form, None)

    def in_each_lane(self, form: Form) -> jit.Operand:
        return self._evaluate(form, self.axis)

    def _evaluate(self, form: Form, axis: str | None) -> jit.Operand:
        total = self.machine.number(form.constant)
        for coefficient, atom in form.terms:
            total = total + self.machine.number(coefficient) * self._atom(atom, axis)
        return total

    def _atom(self, atom: str | int | Fetch | Computed, axis: str | None) -> jit.Operand:
        if isinstance(atom, Computed):
            in_one_lane = replace(self, axis=None, width=1, count=1, live=None)
            return Evaluator.of(self if axis and atom.at.uses(axis) else in_one_lane).value(atom.at)
        if isinstance(atom, Fetch):
            machine = self.machine
            vector = jit.Pointer(jit.constant(machine.number(atom.vector)), atom.kind)
            return self.load(
                vector.fenced(0, machine.size_of(atom.vector), machine.alarm), atom.at, axis, True
            )
        if isinstance(atom, int):
            return self.machine.context.fixed(Field.LENGTHS + atom)
        return self.position[atom] + jit.lane_numbers(self.width) if atom == axis else self.position[atom]

    def load(self, array: jit.Pointer, form: Form, axis: str | None, masked: bool = False) -> jit.Value:
        """Storage has slack at its end, so a load of neighbours from it needs no mask."""
        stride = form.stride(axis)
        self._verify(form)
        if stride is None:
            return array.gather(jit.constant(self._evaluate(form, axis)), self.mask)
        return array.load(self.number(form), self.width if stride else 1, self.mask if masked else None)

    def _verify(self, form: Form) -> None:
        if form.grid:
            start = self.machine.number(form.grid)
            fence = jit.Fence(start, start + self.machine.size_of(form.grid), self.machine.alarm)
            fence.verify(jit.constant(self._evaluate(form, self.axis)), 1, self.mask)

    # Weights.

    def read(self, form: Form, plane: int = 0, planes: int | None = None) -> Weight:
        arrays = self.machine.planes[plane:][: planes or self.machine.ring.planes]
        return tuple(self.load(array, form, self.axis) for array in arrays)

    def read_all(self, factors: Sequence[Factor]) -> list[Weight]:
        return [self.read(x.at) if x.score is None else weight_of(x.score, self) for x in factors]

    def write(self, form: Form, weight: Weight, plane: int = 0, whole: bool = False) -> None:
        self._verify(form)
        for array, part in zip(self.machine.planes[plane:], weight, strict=False):
            if form.stride(self.axis) is None:
                array.scatter(
                    jit.constant(self._evaluate(form, self.axis)), part.spread(self.width), self.mask
                )
            else:
                array.store(self.number(form), part.spread(self.width), None if whole else self.mask)

    def only_real(self, ring: Semiring, weight: Weight) -> Weight:
        """The weight, with zero in the lanes that are beyond the loop."""
        if self.width == 1:
            return weight
        return tuple(
            jit.select(self.mask, part, zero) for part, zero in zip(weight, ring.zeros(), strict=True)
        )

    def credit(self, ring: Semiring, form: Form, weight: Weight) -> None:
        """Add a weight, which is zero beyond the loop, into the backward planes."""
        plane, stride = self.machine.backward, form.stride(self.axis)
        if stride == 1 or self.width == 1:
            self.write(
                form, ring.normalise(ring.add(self.read(form, plane, ring.planes), weight)), plane, whole=True
            )
            return
        if stride == 0:
            cells, weight = (
                self.number(form),
                jit.mix_lanes(tuple(x.spread(self.width) for x in weight), ring.add),
            )
        else:  # two lanes may name one cell, so they take turns
            cells = jit.select(self.mask, self._evaluate(form, self.axis), ONE)
        for lane in range(1 if stride == 0 else self.width):
            cell = Cursor(self.machine, {"cell": jit.constant(cells).lane(lane)})
            cell.credit(ring, Form(0, ((1, "cell"),)), tuple(part.lane(lane) for part in weight))


def chunks(start: jit.Operand, stop: jit.Operand, size: int) -> Iterator[list[jit.Operand]]:
    """The positions of a loop, `size` at a time and then one by one; all at once if they are known."""
    if isinstance(start, int) and isinstance(stop, int):
        if start < stop:
            yield list(range(start, stop))
        return
    if size > 1:
        rest = stop - (jit.maximum(stop - start, 0) & size - 1)
        with jit.loop(start, rest, size) as first:
            yield [first + k for k in range(size)]
        start = jit.maximum(start, rest)
    with jit.loop(start, stop) as position:
        yield [position]
