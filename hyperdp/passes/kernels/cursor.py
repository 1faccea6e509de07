"""A position in the loop nest of a kernel, and the evaluation of addresses and formulas there.

The two are mutually recursive: an index may hold a formula, and a formula reads tables at indices.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hyperdp import jit
from hyperdp.graph.symbolic.calculus import gradient, has_derivative, of_other, tangent
from hyperdp.graph.symbolic.formulas import LARGEST_SCORE, Formula, formula
from hyperdp.passes.kernels.context import ONE, Field, Status
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.operators import OPERATORS
from hyperdp.passes.kernels.shapes import (
    STEP,
    Block,
    Computed,
    Entry,
    Factor,
    Fetch,
    Form,
    InPlaceEntry,
    Loop,
    Number,
    StageShape,
)
from hyperdp.semirings import Semiring, Weight
from hyperdp.semirings.builtin import FORBIDDEN, LogScores


@dataclass(frozen=True, eq=False)
class Cursor:
    """A point in the loop nest. Along `axis` it covers `width` lanes, of which the first `count` are active.

    Under a condition, only the lanes in `live` are active, and at least one is. Methods that yield emit a
    loop or a branch, and yield once from inside it.
    """

    machine: Machine
    position: dict[str, jit.Operand] = field(default_factory=dict)
    axis: str | None = None
    width: int = 1
    count: jit.Operand = 1
    limits: dict[str, tuple[jit.Operand, jit.Operand]] = field(default_factory=dict)
    live: jit.Value | None = None
    known: dict[Factor, Weight] = field(default_factory=dict)
    """Weights that have been read at this point already."""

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
        return jit.FirstLanes(self.count, self.width) if self.live is None else self.live

    @property
    def is_full(self) -> bool:
        """Whether every lane is known to be active, so that nothing needs a mask."""
        return self.live is None and isinstance(self.count, int)

    def lanes(self) -> list[Cursor]:
        """A scalar cursor for each lane."""
        if self.axis is None:
            return [self]
        alone = replace(self, axis=None, width=1, count=1, live=None, known={})
        return [alone.at(self.axis, self.position[self.axis] + k) for k in range(self.width)]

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

    def steps(self, shape: StageShape, backward: bool = False, is_quick: bool = False) -> Iterator[Cursor]:
        """Loop over a stage's steps. Each checks for a halt and counts as progress.

        With `is_quick`, for passes along one path, no step checks and all are counted at the end.
        """
        start, stop = self.span(shape.step)
        with (jit.countdown if backward else jit.loop)(start, stop) as step:
            if not is_quick:
                self.machine.team.heed_halt()
                self.machine.context[Field.STEPS] += 1
            yield self.at(STEP, step)
        if is_quick:
            self.machine.context[Field.STEPS] += jit.maximum(stop - start, 0)

    def blocks(
        self, shape: StageShape, backward: bool = False, is_quick: bool = False
    ) -> Iterator[tuple[int, Cursor]]:
        """Loop over the steps and any inner repeats, and yield each block's number and a cursor."""

        def within(at: Cursor, numbers: Sequence[int], depth: int) -> Iterator[tuple[int, Cursor]]:
            for loops, group in itertools.groupby(numbers, lambda k: shape.blocks[k].nest[depth : depth + 1]):
                if not loops:
                    yield from ((number, at) for number in group)
                    continue
                self.machine.team.heed_halt()
                with (jit.countdown if backward else jit.loop)(*at.span(loops[0])) as turn:
                    yield from within(at.at(loops[0].name, turn), list(group), depth + 1)

        for step in self.steps(shape, backward, is_quick):
            yield from within(step, range(len(shape.blocks))[:: -1 if backward else 1], 0)

    def within(self, loops: Sequence[Loop]) -> Iterator[Cursor]:
        if not loops:
            yield self
            return
        with jit.loop(*self.span(loops[0])) as value:
            yield from self.at(loops[0].name, value).within(loops[1:])

    def vectors(self, loop: Loop, width: int, tile: int = 1, peel: bool = False) -> Iterator[list[Cursor]]:
        """A vectorised loop, `tile` vectors at a time. The last ones may be partly or wholly masked.

        With `peel`, the full tiles have a loop of their own, without masks.
        """
        start, stop = self.span(loop)
        if peel and width > 1:
            rest = start + jit.maximum(stop - start, 0) // (width * tile) * (width * tile)
            with jit.loop(start, rest, width * tile) as first:
                each = (self.across(loop.name, first + width * k, stop, width) for k in range(tile))
                yield [replace(at, count=width) for at in each]
            start, tile = rest, 1
        with jit.loop(start, stop, width * tile) as first:
            yield [self.across(loop.name, first + width * k, stop, width) for k in range(tile)]

    def heads(self, block: Block, tile: int = 1, peel: bool = False) -> Iterator[list[Cursor]]:
        for outer in self.within(block.loops):
            if block.loops:
                self.machine.team.heed_halt()
            width, tile = (block.width, tile) if self.machine.ring.lanes else (1, 1)
            tiles = [[outer]] if block.lane is None else outer.vectors(block.lane, width, tile, peel)
            for first, *others in tiles:  # a tile with conditions is one vector
                yield from ([at, *others] for at in first.given(block.when))

    # Addresses.

    def number(self, form: Form) -> jit.Operand:
        """The form's value in the first lane."""
        return self._evaluate(form, None)

    def in_each_lane(self, form: Form) -> jit.Operand:
        return self._evaluate(form, self.axis)

    def as_floats(self, form: Form) -> jit.Value:
        """`in_each_lane`, for values that floats hold exactly. It spares the conversion of a vector."""
        if not (step := form.step(self.axis)):
            return jit.constant(self.in_each_lane(form)).to_float()
        return self._offsets(step).to_float() + jit.constant(self.number(form)).to_float()

    def _offsets(self, step: list[Number]) -> jit.Value:
        return jit.lane_numbers(self.width) * sum(map(self.machine.number, step))

    def _evaluate(self, form: Form, axis: str | None) -> jit.Operand:
        if step := form.step(axis):
            return self._offsets(step) + self.number(form)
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
            return self.machine.length(atom)
        return self.position[atom] + jit.lane_numbers(self.width) if atom == axis else self.position[atom]

    def load(self, array: jit.Pointer, form: Form, axis: str | None, masked: bool = False) -> jit.Value:
        """Load or gather at an address. Storage is padded at its end, so a contiguous load needs no mask."""
        stride, step = form.stride(axis), form.step(axis)
        mask = self.mask if masked and not self.is_full else None
        self._verify(form)
        if stride is not None:
            return array.load(self.number(form), self.width if stride else 1, mask)
        if step == [-1]:
            return array.load_reversed(self.number(form), self.width, mask)
        if self.is_full:  # scalar addresses cost less than a vector of them
            return jit.from_lanes([array[lane.number(form)] for lane in self.lanes()])
        if step is None:
            return array.gather(jit.constant(self._evaluate(form, axis)), self.mask)
        return array.load_strided(self.number(form), sum(map(self.machine.number, step)), self.mask)

    def load_in_place(self, entry: InPlaceEntry) -> jit.Value:
        *row, last = entry.forms
        array, strides = self.machine.table(entry.port, entry.kind, len(entry.forms))

        def start(value_of: Callable[[Form], jit.Operand]) -> jit.Value:
            return sum(
                (stride * value_of(x) for stride, x in zip(strides, row, strict=True)), jit.constant(0)
            )

        if self.axis is None or not any(x.uses(self.axis) for x in row):
            return self.load(array + start(self.number), last, self.axis, masked=True)
        if self.is_full:
            return jit.from_lanes([array[start(at.number) + at.number(last)] for at in self.lanes()])
        return array.gather(start(self.in_each_lane) + self.in_each_lane(last), self.mask)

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
        return [
            self.known.get(x) or (self.read(x.at) if x.score is None else weight_of(x.score, self))
            for x in factors
        ]

    def knowing(self, factors: Sequence[Factor]) -> Cursor:
        """The same point, at which these factors are read once and for all."""
        return replace(self, known=dict(zip(factors, self.read_all(factors), strict=True)))

    def write(self, form: Form, weight: Weight, plane: int = 0, whole: bool = False) -> None:
        self._verify(form)
        for array, part in zip(self.machine.planes[plane:], weight, strict=False):
            if form.stride(self.axis) is None:
                array.scatter(
                    jit.constant(self._evaluate(form, self.axis)), part.spread(self.width), self.mask
                )
            elif whole or self.is_full or self.width == 1:
                array.store(self.number(form), part.spread(self.width))
            else:
                store = array.store if self.machine.team.is_shared else array.blend
                store(self.number(form), part.spread(self.width), self.mask)

    def only_real(self, ring: Semiring, weight: Weight) -> Weight:
        """The weight, with the semiring's zero in the inactive lanes."""
        if self.width == 1 or self.is_full:
            return weight
        return tuple(
            jit.select(self.mask, part, zero) for part, zero in zip(weight, ring.zeros(), strict=True)
        )

    def credit(self, ring: Semiring, form: Form, weight: Weight) -> None:
        """Scatter-add a weight, which must be zero in the inactive lanes, into the backward planes."""
        plane, stride = self.machine.backward, form.stride(self.axis)
        if stride == 1 or self.width == 1:
            self.write(
                form, ring.normalise(ring.add(self.read(form, plane, ring.planes), weight)), plane, whole=True
            )
            return
        if stride is None and self.is_full:
            for k, at in enumerate(self.lanes()):
                at.credit(ring, form, tuple(part.lane(k) for part in weight))
            return
        if stride == 0:
            cells, weight = (
                self.number(form),
                jit.mix_lanes(tuple(x.spread(self.width) for x in weight), ring.add),
            )
        else:  # two lanes may have the same address, so add one lane at a time
            cells = jit.select(self.mask, self._evaluate(form, self.axis), ONE)
        for lane in range(1 if stride == 0 else self.width):
            cell = Cursor(self.machine, {"cell": jit.constant(cells).lane(lane)})
            cell.credit(ring, Form(0, ((1, "cell"),)), tuple(part.lane(lane) for part in weight))


class Evaluator(NamedTuple):
    """Emits formulas at a cursor, each subexpression once. It is a `calculus.Scope`.

    No operation is fused with another, so a score has the same bits in one lane as in eight. Backtracing
    relies on that.
    """

    at: Cursor
    known: ChainMap[Formula, jit.Value]

    @classmethod
    def of(cls, at: Cursor) -> Evaluator:
        return cls(at, ChainMap())

    def given(self, conditions: Sequence[Formula]) -> Iterator[Evaluator]:
        """Branch on the conditions: the body runs if they hold in some lane, with the other lanes masked."""
        if not conditions:
            yield self
            return
        live = self.value(conditions[0]).spread(self.at.width) & self.at.mask
        with jit.when(jit.any_lane(live)):
            yield from Evaluator(self.at.only(live), self.known.new_child()).given(conditions[1:])

    def over(self, loop: Loop, body: Formula) -> Iterator[Evaluator]:
        for at in self.at.within([loop]):
            inner = Evaluator(at, self.known.new_child())
            inner.value(body)  # hoisted, so that the loops of its derivative reuse it
            yield inner

    def value(self, node: Formula) -> jit.Value:
        if node not in self.known:
            self.known[node] = self._compute(node)
        return self.known[node]

    def _compute(self, node: Formula) -> jit.Value:
        op, args, at = node.op, node.args, self.at
        if op == "number":
            return jit.constant(args[0]) != 0 if node.kind == "truth" else jit.constant(args[0])
        if op == "index":
            return jit.constant(at.in_each_lane(args[0]))
        if op == "real" and args[0].op == "index" and args[0].args[1]:
            return at.as_floats(args[0].args[0])
        if op == "read" and isinstance(args[0], InPlaceEntry):
            return at.load_in_place(args[0])
        if op in ("read", "other"):
            values = at.machine.planes[op == "other"].viewed_as("i64" if node.kind == "whole" else "f64")
            return at.load(values, args[0].at, at.axis)
        if op == "sum":
            total = self._variable(node)
            for inner in self.over(*args):
                total.value = jit.exactly("+", total.value, inner.value(args[1]))
            return total.value
        if op in ("where", "and", "or") and any(x.op in ("read", "other", "index") for x in _branches(node)):
            return self._lazily(node)
        return OPERATORS[op](*map(self.value, args))

    def _lazily(self, node: Formula) -> jit.Value:
        """A branch that may read memory is computed only in the lanes that take it."""
        test, *others = node.args
        choices = {"where": others, "and": [*others, formula(False)], "or": [formula(True), *others]}[node.op]
        result = self._variable(node)
        for condition, choice in zip((test, ~test), choices, strict=True):
            for inner in self.given([condition]):
                chosen = inner.value(choice)
                result.value = jit.select(self.value(condition), chosen, result.value)
        return result.value

    def _variable(self, node: Formula) -> jit.Variable:
        zero = jit.constant(0) > 0 if node.kind == "truth" else 0 if node.kind == "whole" else 0.0
        axis = self.at.axis
        return jit.Variable([zero], self.at.width if axis is not None and node.uses(axis) else 1)


def _branches(node: Formula) -> Iterator[Formula]:
    return (x for part in node.args[1:] for x in part.nodes)


def weight_of(score: Formula, at: Cursor) -> Weight:
    """A computed log score as a weight of the semiring. NaN or +inf sets `BAD_VALUE`, and weighs zero."""
    ring, evaluator = at.machine.ring, Evaluator.of(at)
    value = evaluator.value(score)
    checked = jit.Variable([value], value.lanes)
    with jit.when(jit.any_lane(~(abs(value) < -FORBIDDEN)), likely=False):
        with jit.when(jit.any_lane(~(value < LARGEST_SCORE) & at.mask), likely=False):
            at.machine.flag(Status.BAD_VALUE)
        checked.value = jit.select((value > FORBIDDEN) & (value < LARGEST_SCORE), value, -math.inf)
    if isinstance(ring, LogScores) and ring.of_score == ("score",):
        return ring.from_log(checked.value)
    allowed = checked.value > -math.inf
    if not ring.of_score:
        return tuple(
            jit.select(allowed, one, zero) for one, zero in zip(ring.ones(), ring.zeros(), strict=True)
        )
    parts: dict[str, Callable[[], jit.Operand]] = {
        "score": lambda: checked.value,
        "allowed": lambda: jit.select(allowed, 0.0, -math.inf),
        "feature": lambda: jit.select(allowed, value, 0.0),
        "tangent": lambda: jit.select(allowed, evaluator.value(tangent(score)), 0.0),
        "other": lambda: evaluator.value(of_other(score)),
        "zero": lambda: 0.0,
    }
    return ring.lift(tuple(jit.constant(parts[name]()) for name in ring.of_score))


def derivatives(score: Formula, at: Cursor) -> Iterator[tuple[Entry, Formula, Evaluator]]:
    """Each real entry that a score reads, the derivative with respect to it, and where to evaluate that."""
    if has_derivative(score) and not isinstance(score.args[0], InPlaceEntry):
        evaluator = Evaluator.of(at)
        evaluator.value(score)
        yield from gradient(score, evaluator)


def chunks(start: jit.Operand, stop: jit.Operand, size: int) -> Iterator[list[jit.Operand]]:
    """A loop unrolled `size` times, then a remainder loop. With constant bounds it is fully unrolled."""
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
