"""Runs a list of kernels for each sequence of a batch, and the small steps between passes."""

from __future__ import annotations

import contextlib
import enum
from typing import Literal

from hyperdp import jit
from hyperdp.passes.kernels.context import ONE, ZERO, Field, Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.shapes import Form, Loop, Slot
from hyperdp.passes.kernels.thread_group import ThreadGroup
from hyperdp.passes.kernels.trace import mark, marks
from hyperdp.passes.kernels.walk import Plane
from hyperdp.semirings import Semiring
from hyperdp.semirings.builtin import Mass
from hyperdp.semirings.dual import inverse

Backward = Literal["marks", "mass", "outside", "tangents", "walk"]
"""What the backward planes hold: path bits, posteriors, outside weights, dual numbers, or a walk's counts."""


class Total(enum.IntEnum):
    """The columns of a sequence's row of results. The weight of the root is SHIFT + WHOLE + ROOT.

    SHIFT is the sum of the offsets that centring subtracted. WHOLE is the integer part of a log sum, kept
    separate so that subtracting the sum from a path's score loses no digits.
    """

    SHIFT = 0
    FIRST_CHOICE = enum.auto()
    RECORDED = enum.auto()
    REVISITS = enum.auto()  # so far, in this part of the batch
    EXISTS = enum.auto()  # whether the root has a derivation, even one that underflows
    WHOLE = enum.auto()
    ROOT = enum.auto()  # one column for each part of a value


def drive(routine: jit.Pointer, context: jit.Pointer, lengths: int, skips_empty: bool, flush: bool) -> None:
    """Interpret a routine: one phase first, one for each sequence, and one last.

    `routine` holds the bounds of the three phases, then (kernel, numbers, is shared) for each call.
    """
    team = ThreadGroup(context, True)

    def run(phase: int) -> None:
        with jit.loop(routine[phase], routine[phase + 1], 3) as k:
            team.heed_halt()
            jit.give_up((context[Field.STATUS] & Status.INEXACT) != 0)
            is_shared = routine[k + 2] != 0
            with jit.when(is_shared):
                team.barrier()
            with jit.when(is_shared | context[Field.RANK].equals(0)):
                jit.call_kernel(routine[k], routine[k + 1], context.address)

    longest = [context[Field.LENGTHS + k] for k in range(lengths)]
    with jit.denormals_as_zero() if flush else contextlib.nullcontext(), jit.body():
        with jit.loop(context[Field.FIRST_DRAW], context[Field.STOP_DRAW]) as draw:
            context[Field.DRAW] = draw
            run(0)
        with jit.loop(context[Field.FIRST], context[Field.STOP]) as sequence:
            context[Field.SEQUENCE], context[Field.SHIFT], context[Field.SHIFT_REST] = sequence, 0, 0
            context[Field.FIRST_CHOICE] = context[Field.RECORDED]
            with jit.when(context[Field.ALL_LENGTHS] != 0):
                row = jit.Pointer(context[Field.ALL_LENGTHS], "i64") + sequence * lengths
                for k in range(lengths):
                    context[Field.LENGTHS + k] = row[k]
            with jit.block() as skip:
                for k in range(lengths * skips_empty):
                    skip(context[Field.LENGTHS + k] < 1)
                run(1)
            if lengths:
                context[Field.START] += context[Field.LENGTHS]
        for k, length in enumerate(longest):
            context[Field.LENGTHS + k] = length
        run(2)


def constants(numbers: jit.Pointer, context: jit.Pointer, family: Semiring) -> None:
    at = Cursor(Machine(numbers, context, family))
    at.write(Form(ONE), at.machine.ring.ones())
    at.write(Form(ZERO), at.machine.ring.zeros())


def clear(
    numbers: jit.Pointer,
    context: jit.Pointer,
    family: Semiring,
    start: Form,
    stops: tuple[Form, ...],
    what: Backward | None,
) -> None:
    """Zero the backward planes, or the weights if `what` is None, over a vector-aligned range."""
    machine = Machine(numbers, context, family)
    first, last = map(jit.constant, Cursor(machine).span(Loop("cell", (start,), stops)))
    if what == "marks":
        with jit.loop(first >> 6, (last >> 6) + 1) as word:
            marks(machine)[word] = 0
        return
    zeros = (Mass if what in ("mass", "walk") else machine.ring).zeros()
    planes = machine.planes[(machine.backward if what else 0) + (Plane.TOP_TWO if what == "walk" else 0) :]
    with jit.loop(first, last, jit.LANES) as cell:
        machine.team.heed_halt()
        for plane, zero in zip(planes, zeros, strict=False):
            plane.store(cell, zero.spread(jit.LANES))


def seed(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, root: Form, what: Backward) -> None:
    """Starts a backward pass at the root. Paths and posteriors start only if the root has a derivation."""
    at = Cursor(Machine(numbers, context, family))
    ring = at.machine.ring
    if what == "outside":
        at.write(root, ring.ones(), at.machine.backward)
        return
    weight = at.read(root)
    with jit.when(~ring.same(weight, ring.zeros())):
        if what == "marks":
            mark(at.machine, at.number(root))
        elif what == "tangents":
            at.write(root, ring.normalise(inverse(weight)), at.machine.backward)
        else:
            at.write(root, Mass.ones(), at.machine.backward)
            for exponent in weight[1:]:
                with jit.when(~(abs(exponent) < 2.0**52)):  # exponents are no longer whole numbers
                    at.machine.flag(Status.OVERFLOW)


def report(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, root: Form, port: Slot) -> None:
    """Write this sequence's row of `Total`."""
    at = Cursor(Machine(numbers, context, family))
    row = at.machine.port(port)[0]
    row[Total.SHIFT], row[Total.RECORDED] = (
        sum((context.viewed_as("f64") + Field.SHIFT).vectors(2, 1)),
        context[Field.RECORDED].to_float(),
    )
    row[Total.FIRST_CHOICE] = context[Field.FIRST_CHOICE].to_float()
    row[Total.REVISITS] = context[Field.REVISITS].to_float()
    row[Total.EXISTS] = (~at.machine.ring.same(at.read(root), at.machine.ring.zeros())).to_int().to_float()
    row[Total.WHOLE], rest = at.machine.ring.lower_apart(at.read(root))
    for part, value in enumerate(rest):
        row[Total.ROOT + part] = value
