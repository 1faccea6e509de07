"""The inside pass: each head is the sum of its alternatives."""

from __future__ import annotations

from dataclasses import replace

from hyperdp import jit
from hyperdp.passes.kernels.machine import Cursor, Machine
from hyperdp.passes.kernels.shapes import Block, StageShape, Sum
from hyperdp.passes.kernels.terms import Run, alternatives, finished, term_lanes, unless_empty
from hyperdp.semirings import Semiring, Weight


def inside(numbers: jit.Pointer, frame: jit.Pointer, family: Semiring, shape: StageShape) -> None:
    machine = Machine(numbers, frame, family)
    ring = machine.ring
    for step in machine.steps(shape):
        for block in shape.blocks:
            for tile in step.heads(block, block.tile if ring.planes == 1 else 1):
                totals = [_clause(block, clause, tile) for clause in block.sums]
                for k, at in enumerate(tile):
                    total = ring.settle(ring.sum([clause[k] for clause in totals]))
                    at.write(block.head.at, total, whole=block.whole)


def _clause(block: Block, clause: Sum, tile: list[Cursor]) -> list[Weight]:
    ring = tile[0].machine.ring
    results = [jit.Variable(ring.zeros(), at.width) for at in tile]
    with unless_empty(clause, tile[0]):
        for result, at, total in zip(results, tile, _sums(block, clause, tile), strict=True):
            result.set(finished(clause, at, total))
    return [result.get() for result in results]


def _sums(block: Block, clause: Sum, tile: list[Cursor]) -> list[Weight]:
    first = tile[0]
    ring, lanes = first.machine.ring, term_lanes(block, clause, first)
    totals = [jit.Variable(ring.zeros(), max(lanes, at.width)) for at in tile]
    runs = [Run(clause, at) for at in tile]
    together = 1 if first.width == 1 else 4 if len(tile) <= 2 else 2 if len(tile) <= 4 else 1
    for group in alternatives(clause, first, lanes, together):
        for total, run, at in zip(totals, runs, tile, strict=True):
            if lanes > 1:
                terms = [x.only_real(ring, run.term(x)) for x in group]
            else:
                terms = [run.term(replace(at, position=x.position | at.position)) for x in group]
            total.set(
                ring.add(total.get(), ring.sum(terms)) if ring.selective else ring.sum([total.get(), *terms])
            )
            run.settle()
    if lanes == 1:
        return [total.get() for total in totals]
    return [tuple(part.lane(0) for part in jit.mix_lanes(totals[0].get(), ring.add))]
