"""The outside pass, for any semiring: it never divides and never stops early."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

from hyperdp import jit
from hyperdp.graph.symbolic.calculus import tangent
from hyperdp.passes.kernels.cursor import Cursor, derivatives
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.operators import chain
from hyperdp.passes.kernels.shapes import Block, Factor, StageShape, Sum
from hyperdp.passes.kernels.terms import Give, Run, alternatives, applying, credit, term_lanes
from hyperdp.semirings import Semiring, Weight
from hyperdp.semirings.builtin import Mass

ForLabels = Literal["nothing", "totals", "tangents"]


def outside(
    numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: StageShape, labels: ForLabels
) -> None:
    machine = Machine(numbers, context, family)
    give = {"nothing": None, "totals": _give_totals, "tangents": _give_tangents}[labels]
    for number, step in Cursor(machine).blocks(shape, backward=True):
        block = shape.blocks[number]
        for (head,) in step.heads(block):
            above = head.read(block.head.at, machine.backward)
            for clause in block.sums:
                for at in applying(clause, head):
                    _hand_down(block, clause, at, above, give)


def _hand_down(block: Block, clause: Sum, head: Cursor, above: Weight, give: Give | None) -> None:
    """Add to each tail the head's outside weight, `above`, times all the other factors of the edge."""
    ring, run, factors = head.machine.ring, Run(clause, head), clause.common + clause.varying

    def times(x: Weight, y: Weight) -> Weight:
        return ring.normalise(ring.multiply(x, y)) if len(factors) > 64 else ring.multiply(x, y)

    for group in alternatives(clause, head, term_lanes(block, clause, head)):
        for at in group:
            weights = at.read_all(factors)
            start = ring.multiply(above, run.extend(at)) if clause.running else above
            before = list(itertools.accumulate(weights[:-1], times, initial=start))
            after = list(itertools.accumulate(reversed(weights[1:]), times))[::-1]
            whole = at.only_real(ring, ring.product([before[-1], *weights[-1:]]))
            for k, factor in enumerate(factors):
                if factor.is_item:
                    at.credit(
                        ring, factor.at, at.only_real(ring, ring.product([before[k], *after[k : k + 1]]))
                    )
            if give:
                give(at, [factor for factor in factors if not factor.is_item], whole)
            if give and clause.running:
                run.remember(at, whole)
            run.normalise()
    if give and clause.running:
        run.hand_back(head, ring, ring.zeros(), give)


def _give_totals(at: Cursor, labels: Sequence[Factor], paths: Weight) -> None:
    """Add to each entry the total weight of the paths through the edges that use it."""
    ring = at.machine.ring
    for label in labels:
        if label.score is None:
            at.credit(ring, label.at, paths)
            continue
        for entry, _, inner in derivatives(label.score, at):
            inner.at.credit(ring, entry.label, inner.at.only_real(ring, paths))


def _give_tangents(at: Cursor, labels: Sequence[Factor], paths: Weight) -> None:
    """Add to each entry the derivative of its marginal. `paths` is a posterior and its derivative."""
    posterior, change = (jit.scale(part, paths[1]) for part in paths[::2])
    credit(at, labels, change)
    for score in [x.score for x in labels if x.score is not None and "tangent" in at.machine.ring.of_score]:
        for entry, slope, inner in derivatives(score, at):
            bend = chain(posterior, inner.value(tangent(slope)))
            inner.at.credit(Mass, entry.label, inner.at.only_real(Mass, (bend,)))
