"""The outside pass, for any semiring: it never divides and never stops early."""

from __future__ import annotations

import itertools

from hyperdp import jit
from hyperdp.passes.kernels.machine import Cursor, Machine
from hyperdp.passes.kernels.shapes import Block, StageShape, Sum
from hyperdp.passes.kernels.terms import Run, alternatives, term_lanes, unless_empty
from hyperdp.semirings import Semiring, Weight


def outside(
    numbers: jit.Pointer, frame: jit.Pointer, family: Semiring, shape: StageShape, labels: bool
) -> None:
    """With `labels`, each label gets its marginal: the sum over the paths through the edges that use it."""
    machine = Machine(numbers, frame, family)
    for step in machine.steps(shape, backward=True):
        for block in reversed(shape.blocks):
            for (head,) in step.heads(block):
                above = head.read(block.head.at, machine.backward)
                for clause in block.sums:
                    with unless_empty(clause, head):
                        _hand_down(block, clause, head, above, labels)


def _hand_down(block: Block, clause: Sum, head: Cursor, above: Weight, labels: bool) -> None:
    ring, run, factors = head.machine.ring, Run(clause, head), clause.common + clause.varying

    def times(x: Weight, y: Weight) -> Weight:
        return ring.settle(ring.multiply(x, y)) if len(factors) > 64 else ring.multiply(x, y)

    for group in alternatives(clause, head, term_lanes(block, clause, head)):
        for at in group:
            weights = at.read_all(factors)
            start = ring.multiply(above, run.extend(at)) if clause.running else above
            before = list(itertools.accumulate(weights[:-1], times, initial=start))
            after = list(itertools.accumulate(reversed(weights[1:]), times))[::-1]
            whole = ring.product([before[-1], *weights[-1:]])
            for k, factor in enumerate(factors):
                if factor.is_item or labels:
                    weight = ring.product([before[k], *after[k : k + 1]]) if factor.is_item else whole
                    at.credit(ring, factor.at, at.only_real(ring, weight))
            if labels and clause.running:
                run.remember(at, at.only_real(ring, whole))
            run.settle()
    if labels and clause.running:
        run.hand_back(head, ring, ring.zeros())
