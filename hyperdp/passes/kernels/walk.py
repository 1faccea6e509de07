"""Walks down one derivation from the root, choosing afresh at each use of an item: for samples and k-best.

It visits the marked heads as a backtrace does, and counts how often each is used. Uses are numbered in the
order of the visits, so a use's number depends only on earlier choices. A detour is a use that takes another
alternative than the best.
"""

from __future__ import annotations

import enum
import math
from typing import Literal

from hyperdp import jit
from hyperdp.passes.kernels.context import Field, Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.methods.window import MovingWindow
from hyperdp.passes.kernels.shapes import Form, Slot, StageShape
from hyperdp.passes.kernels.stage import method_for, unless_no_steps
from hyperdp.passes.kernels.terms import applying
from hyperdp.passes.kernels.trace import Record, RowWriter, Tracer, is_marked, mark
from hyperdp.semirings import Semiring, scaled

Walk = Literal["sample", "rank"]
MOST_USES = 2**27
_GAMMA = 0x9E3779B97F4A7C15 - 2**64


class Plane(enum.IntEnum):
    """The backward planes after the marks. The last two cache an item's two best alternatives."""

    USES = 1
    TOP_TWO = enum.auto()  # 0 if unknown; else 1 + the best ordinal, and the second best times 2**32
    SLACK = enum.auto()  # the loss of the second best alternative


class State(enum.IntEnum):
    """The fields of a float array that the stages of a walk share with its caller."""

    USE = 0  # the number of the next use
    ROOM = enum.auto()  # capacity, in rows, of the arrays of choices and of detours
    LOG_PROBABILITY = enum.auto()  # of the sample so far
    SEED = enum.auto()  # of all the samples, as an integer
    GENERATOR = enum.auto()  # this sample's generator state, so that samples can be interleaved
    FORCED = enum.auto()  # the offset of the next forced detour in this array
    LAST_FORCED = enum.auto()  # the number of the last forced use
    LAST_LOSS = enum.auto()  # the loss of that detour
    LIMIT = enum.auto()  # only detours that lose less than this are reported
    DETOURS = enum.auto()  # how many have been reported
    ROUTE = enum.auto()  # (use, ordinal) for each forced detour follows, and then -1


def begin_walk(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, root: Form, port: Slot) -> None:
    at = Cursor(Machine(numbers, context, family))
    state = at.machine.port(port)[0]
    state[State.USE] = state[State.LOG_PROBABILITY] = state[State.DETOURS] = 0.0
    state[State.FORCED], context[Field.FIRST_CHOICE] = float(State.ROUTE), context[Field.RECORDED]
    words = state.viewed_as("i64")
    words[State.GENERATOR] = words[State.SEED] + _scrambled(context[Field.DRAW] * _GAMMA)
    _use(at.machine, at.number(root))


def end_walk(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, state: Slot, walks: Slot) -> None:
    """Writes where the walk's choices lie, and its log probability."""
    machine = Machine(numbers, context, family)
    ends = [context[field].to_float() for field in (Field.FIRST_CHOICE, Field.RECORDED)]
    chance = machine.port(state)[0][State.LOG_PROBABILITY]
    machine.port(walks)[0].store_vectors([*ends, chance], 1)


def walk(
    numbers: jit.Pointer,
    context: jit.Pointer,
    family: Semiring,
    shape: StageShape,
    kind: Walk,
    ports: tuple[Slot, Slot, Slot],
    record: Record,
) -> None:
    """The `ports` are the state, the detours that may come next, and the choices."""
    machine = Machine(numbers, context, family)
    state, detours = (machine.port(port)[0] for port in ports[:2])
    rows = None if record == "picks" else RowWriter(machine, ports[2], state[State.ROOM].to_int())
    chooser = _Sampler(state) if kind == "sample" else _Ranker(state, detours)
    walkers = [_Walker(method_for(machine, shape.step, x), record, rows) for x in shape.blocks]
    use = jit.Variable([state[State.USE].to_int()])
    with unless_no_steps(machine, shape):
        for number, step in Cursor(machine).blocks(shape, backward=True, is_quick=True):
            walker = walkers[number]
            for head in walker.marked_heads(step):
                item = walker.method.block.head
                walker.pick(item, head)
                uses = _plane(machine, Plane.USES)[head.number(item.at)]
                with jit.loop(0, jit.minimum(uses, MOST_USES - use.value)):
                    is_forced = isinstance(walker.method, MovingWindow)
                    ordinal = jit.constant(0) if is_forced else chooser.choose(walker.method, head, use.value)
                    walker.follow(head, ordinal)
                    use.value += 1
    if rows:
        rows.close()
    state[State.USE] = use.value.to_float()


def _plane(machine: Machine, plane: Plane) -> jit.Pointer:
    return machine.planes[machine.backward + plane].viewed_as("f64" if plane is Plane.SLACK else "i64")


def _use(machine: Machine, cell: jit.Operand) -> None:
    uses = _plane(machine, Plane.USES)
    with jit.otherwise(is_marked(machine, cell), likely=False) as (again, first):
        with again:
            uses[cell] += 1
        with first:
            uses[cell] = 1
    mark(machine, cell)


class _Walker(Tracer):
    carries_marks = False

    def reach(self, at: Cursor, cell: jit.Operand) -> None:
        _use(at.machine, cell)

    def follow(self, head: Cursor, ordinal: jit.Value) -> None:
        """Takes the alternative with this ordinal."""
        left = jit.Variable([ordinal])
        with jit.block() as done:
            for clause in self.method.block.sums:
                heads = applying(clause, head) if clause.when else [head]
                for outer in (x for live in heads for x in live.within(clause.loops[:-1])):
                    start, stop = outer.span(clause.loops[-1]) if clause.loops else (0, 1)
                    with jit.when(left.value < stop - start):
                        self.take(
                            clause,
                            outer.at(clause.loops[-1].name, start + left.value) if clause.loops else outer,
                        )
                        done(True)
                    left.value -= jit.maximum(stop - start, 0)
            head.machine.flag(Status.OVERFLOW)


class _Sampler:
    """Ancestral sampling: draws each alternative in proportion to its inside weight."""

    def __init__(self, state: jit.Pointer) -> None:
        self._state = state

    def choose(self, method: Plain, head: Cursor, use: jit.Value) -> jit.Value:
        mantissa, exponent = head.read(method.block.head.at)
        rate, left, chosen = (
            (1.0 / mantissa, -exponent),
            jit.Variable([self._uniform()]),
            jit.Variable([2**62, 1.0]),
        )
        with jit.block() as done:
            for _, _, term, ordinal in method.scan(head):
                probability = scaled.to_float(method.ring.multiply(term, rate))
                # If rounding leaves the total short of 1, the last possible alternative takes the rest.
                chosen.set(
                    [
                        jit.select(probability > 0.0, new, old)
                        for new, old in zip((ordinal, probability), chosen.get(), strict=True)
                    ]
                )
                left.value -= probability
                done(left.value < 0.0)
        ordinal, probability = chosen.get()
        self._state[State.LOG_PROBABILITY] += jit.log(probability)
        return ordinal

    def _uniform(self) -> jit.Value:
        """From [0, 1)."""
        words = self._state.viewed_as("i64")
        words[State.GENERATOR] += _GAMMA
        return (_scrambled(words[State.GENERATOR]) >> 11).to_float() * 2.0**-53


def _scrambled(bits: jit.Value) -> jit.Value:
    """The output function of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> shift) * (factor - 2**64)
    return bits ^ bits >> 31


class _Ranker:
    """Takes the best alternative, except at the forced detours.

    From the last of those on, it reports each use's next best alternative as a candidate: (use, ordinal,
    loss).
    """

    def __init__(self, state: jit.Pointer, detours: jit.Pointer) -> None:
        self._state, self._detours = state, detours

    def choose(self, method: Plain, head: Cursor, use: jit.Value) -> jit.Value:
        state, cell, number = self._state, head.number(method.block.head.at), use.to_float()
        top_two, slack = _plane(method.machine, Plane.TOP_TWO), _plane(method.machine, Plane.SLACK)
        with jit.when(top_two[cell].equals(0), likely=False):
            loss, best = self._next_best(method, head, jit.constant(-math.inf), jit.constant(-1))
            slack[cell], second = self._next_best(method, head, loss, best)
            top_two[cell] = best + 1 | second << 32
        ordinal, forced = jit.Variable([(top_two[cell] & 2**32 - 1) - 1]), state[State.FORCED].to_int()
        with jit.when(state[forced].equals(number), likely=False):
            ordinal.value, state[State.FORCED] = state[forced + 1].to_int(), state[State.FORCED] + 2.0
            with jit.when(number.equals(state[State.LAST_FORCED])):
                self._report(number, *self._next_best(method, head, state[State.LAST_LOSS], ordinal.value))
        with jit.when((number > state[State.LAST_FORCED]) & (slack[cell] < state[State.LIMIT]), likely=False):
            self._report(number, slack[cell], top_two[cell] >> 32)
        return ordinal.value

    def _report(self, use: jit.Value, loss: jit.Value, ordinal: jit.Value) -> None:
        count = self._state[State.DETOURS]
        with jit.when(count < self._state[State.ROOM]):
            (self._detours + 3 * count.to_int()).store_vectors([use, ordinal.to_float(), loss], 1)
        self._state[State.DETOURS] = count + 1.0

    @staticmethod
    def _next_best(method: Plain, head: Cursor, loss: jit.Value, ordinal: jit.Value) -> tuple[jit.Value, ...]:
        """The (loss, ordinal) that follows this one, or an infinite loss."""
        best, found = head.read(method.block.head.at), jit.Variable([math.inf, 0])
        for _, _, term, number in method.scan(head):
            mine = method.ring.loss(best, method.ring.normalise(term))
            is_next = ((mine > loss) | mine.equals(loss) & (number > ordinal)) & (mine < found.value)
            found.set(
                [jit.select(is_next, new, old) for new, old in zip((mine, number), found.get(), strict=True)]
            )
        return found.get()
