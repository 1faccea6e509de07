"""Running products that slide with the step: segments, whose weight is start × frames × duration."""

from __future__ import annotations

from collections.abc import Iterator

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.shapes import STEP, Block, Loop, Sliding, Sum
from hyperdp.passes.kernels.terms import Run
from hyperdp.semirings import Weight

_TERMS_A_TEST = 8


class Segments(Plain):
    """Alternative d at step t is the segment that starts at position t - d.

    Its `starts` and its running factors depend on that position alone, and its `durations` on d alone.
    """

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Sliding) -> None:
        super().__init__(machine, step, block)
        assert block.lane is not None
        self.shape, self.lane, self.sum = shape, block.lane, block.sums[shape.clause]
        (self.loop,) = self.sum.loops
        self.starts = [x for x in self.sum.varying if x.at.uses(STEP)]
        self.durations = [x for x in self.sum.varying if not x.at.uses(STEP)]
        self.longest = machine.number(shape.longest)
        self.oldest = self.first_step + 1 - self.at_first_step().span(self.loop)[1]
        """The earliest position at which a segment of this stage can start."""

    def vectors(self, at: Cursor | None = None) -> Iterator[Cursor]:
        return (head for (head,) in (at or Cursor(self.machine)).vectors(self.lane, self.block.width))

    def duration(self, head: Cursor, d: jit.Operand) -> Weight:
        return self.ring.product(head.at(self.loop.name, d).read_all(self.durations))

    def by_length(self, table: jit.Pointer, head: Cursor, d: jit.Operand) -> jit.Pointer:
        """Entry d of a scratch table that has `shape.rows` vectors for each vector of heads."""
        return table + (head.position[self.lane.name] * self.machine.number(self.shape.rows) + d * head.width)


class CutOff(Segments):
    """Branch and bound: stops once no longer segment can win, so the cost follows the actual segment lengths.

    open[u] = (open[u - 1] + start[u]) × frame[u] covers every segment begun by position u, without its
    duration. So all alternatives from d on come to at most run × open[t - d] × (the best duration from d on).
    """

    def prepare(self, backward: bool) -> None:
        for head in self.vectors():
            best = jit.Variable(self.ring.zeros(), head.width)
            self._later(head, self.longest).store(0, best.value)
            with jit.countdown(0, self.longest) as d:
                best.set(self.ring.add(best.get(), self.duration(head, d)))
                self._later(head, d).store(0, best.value)

    def before_inside(self) -> None:
        for head in self.vectors():
            self._open(head, self.oldest - 1).store(0, self.ring.zeros()[0].spread(head.width))
            with jit.loop(self.oldest, self.first_step) as position:
                self._advance(head.at(STEP, position))

    def sums(self, clause: Sum, tile: list[Cursor]) -> list[Weight]:
        if clause is not self.sum:
            return super().sums(clause, tile)
        (head,), ring = tile, self.ring
        count, run = jit.constant(head.span(self.loop)[1]), Run(clause, head)
        total, whole = jit.Variable(ring.zeros(), head.width), count - (count & _TERMS_A_TEST - 1)
        with jit.when(count > 0), jit.block() as stop:
            self._advance(head)
            with jit.loop(0, whole, _TERMS_A_TEST) as d:
                self.accumulate(
                    total, [run.term(head.at(self.loop.name, d + k)) for k in range(_TERMS_A_TEST)]
                )
                rest = d + _TERMS_A_TEST
                cells = self._open(head, head.position[STEP] - rest), self._later(head, rest)
                bound = ring.product([run.get(), *((cell.load(0, head.width),) for cell in cells)])
                stop(~jit.any_lane(~ring.negligible(bound, total.get(), run.get(), count) & head.mask))
            with jit.loop(whole, count) as d:
                self.accumulate(total, [run.term(head.at(self.loop.name, d))])
        return [total.get()]

    def _advance(self, head: Cursor) -> None:
        ring, at, position = self.ring, head.at(self.loop.name, 0), head.position[STEP]
        begun = ring.add(
            (self._open(head, position - 1).load(0, head.width),), ring.product(at.read_all(self.starts))
        )
        self._open(head, position).store(0, ring.product([begun, *at.read_all(self.sum.running)])[0])

    def _later(self, head: Cursor, d: jit.Operand) -> jit.Pointer:
        return self.by_length(self.machine.scratch(self.shape.later), head, d)

    def _open(self, head: Cursor, position: jit.Operand) -> jit.Pointer:
        slot = jit.constant(position) & self.machine.number(self.shape.ring) - 1
        return self.by_length(self.machine.scratch(self.shape.recent), head, slot)
