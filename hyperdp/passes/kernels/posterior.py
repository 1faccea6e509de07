"""The posterior pass: each head hands its probability down to its alternatives, in plain floats."""

from __future__ import annotations

from hyperdp import jit
from hyperdp.passes.kernels.machine import Cursor, Machine
from hyperdp.passes.kernels.shapes import Block, Factor, StageShape, Sum
from hyperdp.passes.kernels.terms import Run, alternatives, term_lanes, unless_empty
from hyperdp.semirings import Semiring, Weight, scaled
from hyperdp.semirings.builtin import Mass


def posterior(numbers: jit.Pointer, frame: jit.Pointer, family: Semiring, shape: StageShape) -> None:
    machine = Machine(numbers, frame, family)
    for step in machine.steps(shape, backward=True):
        for block in reversed(shape.blocks):
            for (head,) in step.heads(block):
                (mass,) = head.only_real(Mass, head.read(block.head.at, machine.backward, 1))
                with jit.when(jit.any_lane(mass > 0.0)):
                    for clause in block.sums:
                        with unless_empty(clause, head):
                            _hand_down(block, clause, head, mass)


def share(block: Block, clause: Sum, head: Cursor, mass: jit.Value) -> Weight:
    """What turns a term's weight into its posterior. Lanes without mass hold rubbish."""
    mantissa, exponent = head.read(block.head.at)
    return head.machine.ring.product([(mass / mantissa, -exponent), *head.read_all(clause.common)])


def credit(at: Cursor, factors: tuple[Factor, ...], probability: jit.Value) -> None:
    for factor in factors:
        at.credit(Mass, factor.at, (probability,))


def _hand_down(block: Block, clause: Sum, head: Cursor, mass: jit.Value) -> None:
    ring, lanes = head.machine.ring, term_lanes(block, clause, head)
    rate, run, total = (
        share(block, clause, head, mass),
        Run(clause, head),
        jit.Variable([0.0], max(lanes, head.width)),
    )
    for group in alternatives(clause, head, lanes, 4 if clause.running and head.width > 1 else 1):
        for at in group:
            live = at.mask if lanes > 1 else mass > 0.0
            probability = jit.select(live, scaled.to_float(ring.multiply(run.term(at), rate)), 0.0)
            credit(at, clause.varying, probability)
            total.value += probability
            if clause.running:
                _remembered(clause, head).store(at.position[clause.loops[0].name] * head.width, probability)
        run.settle()
    if clause.running:
        _credit_run(clause, head)
    if len(block.sums) > 1:
        mass = jit.mix_lanes(total.get(), Mass.add)[0].lane(0) if lanes > 1 else total.value
    credit(head, clause.common, mass)


def _remembered(clause: Sum, head: Cursor) -> jit.Pointer:
    assert clause.scratch is not None
    return head.machine.planes[0] + head.machine.number(clause.scratch)


def _credit_run(clause: Sum, head: Cursor) -> None:
    """Position j of a running product is part of alternative j and of every later one."""
    (loop,) = clause.loops
    start, stop = head.span(loop)
    later = jit.Variable([0.0], head.width)
    with jit.countdown(start, stop) as position:
        later.value += _remembered(clause, head).load(position * head.width, head.width)
        credit(head.at(loop.name, position), clause.running, later.value)
    with jit.when(jit.any_lane(later.value > 0.0)), jit.loop(0, start) as position:
        credit(head.at(loop.name, position), clause.running, later.value)
