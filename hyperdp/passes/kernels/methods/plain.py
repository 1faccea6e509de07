"""The reference implementation of the passes over one block. Each faster method overrides a part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from hyperdp import jit
from hyperdp.passes.kernels.context import Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.shapes import STEP, Block, Loop, Sum
from hyperdp.passes.kernels.terms import Run, alternatives, applying, credit, finished, term_lanes
from hyperdp.semirings import Weight, scaled
from hyperdp.semirings.builtin import Mass

Take = Callable[[Sum, Cursor], None]
"""Records the alternative at a cursor as part of the best path."""


class Plain:
    """The passes over one block. The hooks run in the order of their definition below.

    `inside` and `posterior` run once for each step.
    """

    least_mass = 0.0
    """The backward pass skips heads whose posterior is no more than this."""

    is_shared = False
    """Whether every member of a team runs this block, and not the leader alone."""

    def __init__(self, machine: Machine, step: Loop, block: Block) -> None:
        self.machine, self.ring, self.block = machine, machine.ring, block
        self.first_step, self.end_step = Cursor(machine).span(step)
        self.tile = block.tile if self.ring.planes == 1 else 1
        self.peel = block.is_long and self.ring.planes == 1  # beside wider weights, masks cost little

    def prepare(self, backward: bool) -> None:
        """Preprocess the tables that all steps reuse. It runs again whenever they change."""

    def before_inside(self) -> None: ...

    def inside(self, step: Cursor) -> None:
        for tile in self.heads(step, self.tile):
            self.set_heads(tile, [self.clause(clause, tile) for clause in self.block.without_shared()])

    def before_posterior(self) -> None: ...

    def posterior(self, step: Cursor) -> None:
        """Backward pass: splits each node's marginal among its incoming hyperedges, in plain floats."""
        for (head,) in self.heads(step, 1):
            mass = self.mass(head)
            with jit.when(jit.any_lane(mass > self.least_mass)):
                shared = self.block.shared
                known = head.knowing([self.block.head, *shared])
                for clause, own in zip(self.block.sums, self.block.without_shared(), strict=True):
                    for at in applying(clause, known):
                        total = self.hand_down(
                            clause, at, at.only_real(Mass, (mass,))[0] if clause.when else mass
                        )
                        credit(at, own.common, total if len(self.block.sums) > 1 else mass)
                credit(head, shared, mass)

    def after_posterior(self) -> None: ...

    def finish(self) -> None:
        """Add the counts that were accumulated in scratch to those of the reused tables."""

    def choose(self, head: Cursor, take: Take) -> jit.Value:
        """Backtrace one head: take the first alternative that equals its weight, and return its ordinal."""
        best, chosen = head.read(self.block.head.at), jit.Variable([0])
        with jit.block() as done:
            for clause, at, term, ordinal in self.scan(head):
                with jit.when(self.ring.same(self.ring.normalise(term), best)):
                    take(clause, at)
                    chosen.value = ordinal
                    done(True)
            self.machine.flag(Status.OVERFLOW)
        return chosen.value

    def scan(self, head: Cursor) -> Iterator[tuple[Sum, Cursor, Weight, jit.Value]]:
        """The alternatives of one head in order, each with its whole weight and its ordinal."""
        head = self.band_of(head)
        ordinal = jit.Variable([sum(start for start, _ in head.limits.values())])
        for clause in self.block.sums:
            for live in applying(clause, head) if clause.when else [head]:
                run = Run(clause, live)
                for alternative in live.within(clause.loops):
                    for at in alternative.given(clause.each):
                        yield clause, at, finished(clause, at, run.term(at)), ordinal.value
                    run.normalise()
                    ordinal.value += 1

    # Helpers, which the faster methods override.

    def at_first_step(self) -> Cursor:
        return Cursor(self.machine).at(STEP, self.first_step)

    def heads(self, step: Cursor, tile: int) -> Iterator[list[Cursor]]:
        if self.is_shared and self.block.is_wide and (lane := self.block.lane):
            start, stop = step.span(lane)
            first, last = self.machine.team.share(jit.maximum(stop - start, 0))
            step = step.limited(lane, start + first, start + last)
        return step.heads(self.block, tile, self.peel)

    def band_of(self, head: Cursor) -> Cursor:
        """The cursor, limited to exclude alternatives that are known to weigh zero."""
        return head

    def set_heads(self, tile: list[Cursor], clauses: list[list[Weight]]) -> None:
        for at, *totals in zip(tile, *clauses, strict=True):
            weight = self.ring.product([self.ring.sum(totals), *at.read_all(self.block.shared)])
            self.set_head(at, self.ring.normalise(weight))

    def set_head(self, at: Cursor, weight: Weight) -> None:
        at.write(self.block.head.at, weight, whole=self.block.whole)

    def clause(self, clause: Sum, tile: list[Cursor]) -> list[Weight]:
        results = [jit.Variable(self.ring.zeros(), at.width) for at in tile]
        for first in applying(clause, tile[0]):
            live = [first, *tile[1:]]  # a tile with conditions is one vector
            for result, at, total in zip(results, live, self.sums(clause, live), strict=True):
                weight = finished(clause, at, total)
                result.set(at.only_real(self.ring, weight) if clause.when else weight)
        return [result.get() for result in results]

    def sums(self, clause: Sum, tile: list[Cursor]) -> list[Weight]:
        """The sum of the alternatives for each vector of heads, without the common factors."""
        first, ring = tile[0], self.ring
        lanes = term_lanes(self.block, clause, first)
        totals = [jit.Variable(ring.zeros(), max(lanes, at.width)) for at in tile]
        runs = [Run(clause, at) for at in tile]
        together = 1 if first.width == 1 else 4 if len(tile) <= 2 else 2 if len(tile) <= 4 else 1
        for group in alternatives(clause, first, lanes, together, self.peel):
            for total, run, at in zip(totals, runs, tile, strict=True):
                if lanes > 1 or clause.each:
                    terms = [x.only_real(ring, run.term(x)) for x in group]
                else:
                    terms = [run.term(replace(at, position=x.position | at.position)) for x in group]
                self.accumulate(total, terms)
                run.normalise()
        if lanes == 1:
            return [total.get() for total in totals]
        return [tuple(part.lane(0) for part in jit.mix_lanes(totals[0].get(), ring.add))]

    def accumulate(self, total: jit.Variable, terms: list[Weight]) -> None:
        """Add terms to a total. The total comes in last, to shorten the loop-carried dependency."""
        ring = self.ring
        total.set(
            ring.add(total.get(), ring.sum(terms)) if ring.selective else ring.sum([total.get(), *terms])
        )

    def mass(self, head: Cursor) -> jit.Value:
        return head.only_real(Mass, head.read(self.block.head.at, self.machine.backward, 1))[0]

    def rate(self, clause: Sum, head: Cursor, mass: jit.Value) -> Weight:
        """The factor that turns a term's weight into its posterior. It is undefined where `mass` is 0."""
        ((mantissa, exponent),) = head.read_all([self.block.head])
        per_mass = self.ring.product([(1.0 / mantissa, -exponent), *head.read_all(clause.common)])
        return mass * per_mass[0], per_mass[1]  # the mass comes last: it is on the critical path

    def probability(self, at: Cursor, term: Weight, rate: Weight, live: jit.Value) -> jit.Value:
        return jit.select(live, scaled.to_float(self.ring.multiply(term, rate)), 0.0)

    def hand_down(self, clause: Sum, head: Cursor, mass: jit.Value) -> jit.Value:
        """Add each term's posterior to its varying and running factors, and return the sum of them."""
        run = Run(clause, head)
        total = self.hand_to_terms(clause, head, mass, run)
        if clause.running:
            run.hand_back(head, Mass, Mass.zeros())
        return total

    def hand_to_terms(self, clause: Sum, head: Cursor, mass: jit.Value, run: Run) -> jit.Value:
        lanes, rate = term_lanes(self.block, clause, head), self.rate(clause, head, mass)
        total = jit.Variable([0.0], max(lanes, head.width))
        for group in alternatives(clause, head, lanes, peel=self.peel):
            for at in group:
                live = at.mask if lanes > 1 else (mass > 0.0) & at.mask if clause.each else mass > 0.0
                probability = self.probability(at, run.term(at), rate, live)
                credit(at, clause.varying, probability)
                total.value += probability
                if clause.running:
                    run.remember(at, (probability,))
            run.normalise()
        return jit.mix_lanes(total.get(), Mass.add)[0].lane(0) if lanes > 1 else total.value
