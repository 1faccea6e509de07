"""A vector times a reused table in block floating point: plain multiply-adds under one exponent."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.banded import Banded
from hyperdp.passes.kernels.methods.block_floating_point import LARGEST_RATE, boosted, is_doubtful, unboosted
from hyperdp.passes.kernels.shapes import Block, Dense, Loop
from hyperdp.passes.kernels.terms import credit, finished
from hyperdp.semirings import Weight, scaled
from hyperdp.semirings.builtin import Mass

STEPS_A_PRODUCT = 64
"""The table's expected counts are buffered for this many steps, and then added as one matrix product."""


def largest(exponents: Iterable[jit.Value]) -> jit.Value:
    """The maximum over all lanes of all the vectors, broadcast to every lane."""
    top = functools.reduce(jit.maximum, [*exponents, jit.constant(scaled.LOWEST)])
    return jit.mix_lanes((top,), lambda x, y: (jit.maximum(x[0], y[0]),))[0]


class SharedExponent(Banded):
    """Block floating point products. A vector of heads that may lose precision is recomputed in pairs."""

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block, shape)
        self._tops, self._stride = machine.scratch(shape.tops), machine.number(shape.stride)
        own = machine.own(shape.own)
        self._gathered, self.floats = own.viewed_as("i64"), own + jit.LANES
        self._vectors = self.floats + self._stride
        self._rates = self._vectors + self._stride * STEPS_A_PRODUCT

    def prepare(self, backward: bool) -> None:
        super().prepare(backward)
        targets, shape = self.targets, self.shape
        for tile in targets.tiles(Cursor(self.machine), self.block.tile):
            tops = jit.Variable([scaled.LOWEST] * len(tile), targets.width)
            with jit.loop(*targets.rows(tile)) as k:
                exponents = [at.at(targets.other.name, k).read(self.table.at)[1] for at in tile]
                tops.set(list(map(jit.maximum, exponents, tops.get())))
            (self._tops + tile[0].position[targets.lane.name]).store_vectors(tops.get(), targets.width)
        targets.pack(
            shape.forward, self.block.tile, lambda at: boosted(at.read(self.table.at), self._top(at))
        )
        if backward:
            self.team.barrier()
            self.sources.find_bands(shape.source_tile, lambda at: at.read(self.table.at))
            self.sources.pack(shape.backward, shape.source_tile, self._relative)
            self._gathered[0] = 0
            for tile in targets.tiles(Cursor(self.machine), shape.count_tile):
                with jit.loop(*targets.rows(tile)) as k:
                    self._counts(tile[0], k).store_vectors(Mass.zeros() * len(tile), targets.width)

    def inside(self, step: Cursor) -> None:
        if self.shape.target_bands is None:  # with so few sources, pairs are as quick
            super().inside(step)
            return
        for outer in step.within(self.block.loops):
            top = self._convert(outer, self.floats, boosted)
            for tile in self.targets.tiles(outer, self.block.tile):
                totals = self.targets.times(self.shape.forward, tile, self.floats.load)
                sums = [
                    finished(self.sum, at, unboosted(x, top + self._top(at)))
                    for at, x in zip(tile, totals, strict=True)
                ]
                self.set_heads(tile, [sums])
                self._redo(tile, [jit.any_lane(is_doubtful(total)) for total in totals])

    def _redo(self, tile: list[Cursor], doubts: list[jit.Value]) -> None:
        with jit.when(functools.reduce(operator.or_, doubts), likely=False):
            bits = sum((doubt.to_int() << k for k, doubt in enumerate(doubts)), jit.constant(0))
            with jit.loop(0, len(tile), unroll=False) as k, jit.when((bits >> k & 1) != 0):
                first = tile[0].position[self.targets.lane.name] + k * self.targets.width
                one = self.targets.banded(self.targets.tile_at(tile[0], first, 1))
                self.set_heads(one, [self.clause(self.sum, one)])

    def posterior(self, step: Cursor) -> None:
        """Backward pass: source p receives vector[p] * table[p, s] * rate[s] from each head s."""
        for outer in step.within(self.block.loops):
            vector, rates = (x + self._gathered[0] * self._stride for x in (self._vectors, self._rates))
            top = self._convert(outer, vector, lambda x, top: jit.scale(x[0], x[1] - top))
            for (head,) in outer.vectors(self.targets.lane, self.block.width):
                rates.store(head.position[self.targets.lane.name], self._rate(head, top))
            self.team.barrier()
            for tile in self.sources.tiles(outer, self.shape.source_tile):
                for at, total in zip(
                    tile, self.sources.times(self.shape.backward, tile, rates.load), strict=True
                ):
                    share = total * vector.load(at.position[self.sources.lane.name], at.width)
                    credit(at, [self.vector], at.only_real(Mass, (share,))[0])
            self._gathered[0] += 1
            with jit.when(self._gathered[0].equals(STEPS_A_PRODUCT), likely=False):
                self._count()
            if self.block.loops:
                self.team.barrier()

    def _rate(self, head: Cursor, top: jit.Value) -> jit.Value:
        """Each head's rate as a float. If it is too large, the head is handled in pairs and gets 0."""
        mass = self.mass(head)
        mantissa, exponent = self.rate(self.sum, head, mass)
        rate = jit.Variable(
            [jit.select(mass > 0.0, jit.scale(mantissa, exponent + (top + self._top(head))), 0.0)]
        )
        is_hard = rate.value > LARGEST_RATE
        with self.team.leader():
            credit(head, self.sum.common, mass)
        with jit.when(jit.any_lane(is_hard), likely=False):
            rate.value = jit.select(is_hard, 0.0, rate.value)
            with self.team.leader():
                self.hand_down(self.sum, self.band_of(head), jit.select(is_hard, mass, 0.0))
        return rate.value

    def finish(self) -> None:
        self._count()
        self.team.barrier()
        with self.team.leader():
            for tile in self.targets.tiles(Cursor(self.machine), self.shape.count_tile, alone=True):
                with jit.loop(*self.targets.rows(tile)) as k:
                    for at in (at.at(self.sources.lane.name, k) for at in tile):
                        counts = self._counts(at, k).load(0, at.width) * self._relative(at)
                        credit(at, [self.table], at.only_real(Mass, (counts,))[0])

    def _top(self, at: Cursor) -> jit.Value:
        """The largest exponent in the table's column."""
        name = self.targets.lane.name
        return self._tops.load(at.position[name], at.width if at.axis == name else 1)

    def _relative(self, at: Cursor) -> jit.Value:
        mantissa, exponent = at.read(self.table.at)
        return jit.scale(mantissa, exponent - self._top(at))

    def _convert(
        self, at: Cursor, floats: jit.Pointer, convert: Callable[[Weight, jit.Value], jit.Value]
    ) -> jit.Value:
        """Writes the vector as plain floats, and returns the exponent that they share."""
        sources = self.sources
        tops = jit.Variable([scaled.LOWEST], sources.width)
        for (source,) in at.vectors(sources.lane, sources.width):
            tops.value = jit.maximum(source.only_real(self.ring, source.read(self.vector.at))[1], tops.value)
        top = largest(tops.get())
        for (source,) in at.vectors(sources.lane, sources.width):
            floats.store(source.position[sources.lane.name], convert(source.read(self.vector.at), top))
        return top if self.block.width == sources.width else top.lane(0)

    def _counts(self, at: Cursor, source: jit.Operand) -> jit.Pointer:
        return self.machine.scratch(self.shape.counts) + (
            source * self._stride + at.position[self.targets.lane.name]
        )

    def _count(self) -> None:
        """counts += vectorsᵀ · rates, over the steps gathered so far."""
        targets, rows = self.targets, 4 if jit.vector_registers() > 16 else 2
        for tile in targets.tiles(Cursor(self.machine), self.shape.count_tile):
            with jit.loop(*targets.rows(tile), rows) as first:
                cells = [self._counts(at, first + row) for row in range(rows) for at in tile]
                totals = jit.Variable([cell.load(0, targets.width) for cell in cells])
                with jit.loop(0, self._gathered[0]) as step:
                    start = step * self._stride
                    rates = (self._rates + (start + tile[0].position[targets.lane.name])).vectors(
                        len(tile), targets.width
                    )
                    terms = [
                        self._vectors[start + first + row] * rate for row in range(rows) for rate in rates
                    ]
                    totals.set([total + term for total, term in zip(totals.get(), terms, strict=True)])
                for cell, total in zip(cells, totals.get(), strict=True):
                    cell.store(0, total)
        self._gathered[0] = 0
