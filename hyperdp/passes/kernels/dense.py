"""A vector times a table that every step reuses: the transitions of a chain, the rules of a grammar."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from hyperdp import jit
from hyperdp.passes.kernels.boosted import LARGEST_RATE, boosted, is_doubtful, unboosted
from hyperdp.passes.kernels.machine import Cursor, Machine, chunks
from hyperdp.passes.kernels.plain import Plain, credit
from hyperdp.passes.kernels.shapes import STEP, Block, Dense, Loop, Slot
from hyperdp.passes.kernels.team import Team
from hyperdp.semirings import Weight, scaled
from hyperdp.semirings.builtin import Mass

STEPS_A_PRODUCT = 64
"""The counts of the table are gathered over this many steps, and then added as one matrix product."""


class _Side:
    """The table with lanes along one loop, and for each vector its band along the other loop."""

    def __init__(
        self, machine: Machine, team: Team, lane: Loop, other: Loop, width: int, bands: Slot
    ) -> None:
        self.machine, self.team, self.lane, self.other, self.width = machine, team, lane, other, width
        self._bands = machine.scratch(bands).viewed_as("i64")

    def tiles(self, at: Cursor, tile: int) -> Iterator[list[Cursor]]:
        """This member's share. A large table is read to and fro, so that its end is still cached."""
        size, count = self.width * tile, at.span(self.lane)[1]
        start, stop = self.team.share((count + size - 1) // size)
        with jit.loop(start, stop) as k:
            if self.team.is_shared and STEP in at.position:
                k = jit.select((jit.constant(at.position[STEP]) & 1) != 0, start + stop - 1 - k, k)
            yield [
                at.across(self.lane.name, k * size + self.width * j, count, self.width) for j in range(tile)
            ]

    def find_bands(self, tile: int, read: Callable[[Cursor], Weight]) -> None:
        ring = self.machine.ring
        for vectors in self.tiles(Cursor(self.machine), tile):
            start, stop = vectors[0].span(self.other)
            bands = [jit.Variable([stop, start]) for _ in vectors]
            with jit.loop(start, stop) as k:
                for at, band in zip(vectors, bands, strict=True):
                    used = jit.any_lane(~ring.same(read(at.at(self.other.name, k)), ring.zeros()) & at.mask)
                    low, high = band.get()
                    band.set([jit.select(used, jit.minimum(low, k), low), jit.select(used, k + 1, high)])
            for at, band in zip(vectors, bands, strict=True):
                self._bands[self._band(at)], self._bands[self._band(at) + 1] = band.get()

    def banded(self, tile: list[Cursor]) -> list[Cursor]:
        """The cursors, with the other loop kept to the band of the whole tile."""
        start = functools.reduce(jit.minimum, [self._bands[self._band(at)] for at in tile])
        stop = functools.reduce(jit.maximum, [self._bands[self._band(at) + 1] for at in tile])
        return [at.limited(self.other, start, stop) for at in tile]

    def _band(self, at: Cursor) -> jit.Value:
        return jit.constant(at.position[self.lane.name]) >> (self.width.bit_length() - 1) << 1

    def packed(self, floats: Slot, tile: list[Cursor], k: jit.Operand) -> jit.Pointer:
        """Row k of a tile in a copy of the table that is laid out tile by tile, to be read as one stream."""
        rows = Cursor(self.machine).span(self.other)[1]
        return self.machine.scratch(floats) + (
            tile[0].position[self.lane.name] * rows + k * self.width * len(tile)
        )

    def pack(self, floats: Slot, tile: int, convert: Callable[[Cursor], jit.Value]) -> None:
        for vectors in self.tiles(Cursor(self.machine), tile):
            with jit.loop(*self.banded(vectors)[0].span(self.other)) as k:
                for j, at in enumerate(vectors):
                    value = jit.select(at.mask, convert(at.at(self.other.name, k)), 0.0)
                    self.packed(floats, vectors, k).store(j * self.width, value)

    def times(self, floats: Slot, tile: list[Cursor], vector: jit.Pointer) -> list[jit.Value]:
        totals = jit.Variable([0.0] * len(tile), self.width)
        for group in chunks(*self.banded(tile)[0].span(self.other), 4 if len(tile) <= 4 else 1):
            rows = [(vector[k], self.packed(floats, tile, k)) for k in group]
            terms = [[x * row.load(j * self.width, self.width) for x, row in rows] for j in range(len(tile))]
            totals.set([total + sum(new[1:], new[0]) for total, new in zip(totals.get(), terms, strict=True)])
        return list(totals.get())


class Banded(Plain):
    """Skips the zeros that lie outside each vector's band, so banded and left-to-right tables cost little."""

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block)
        assert block.lane is not None
        self.shape, (self.sum,) = shape, block.sums
        self.vector, self.table = self.sum.varying[shape.vector], self.sum.varying[1 - shape.vector]
        self.is_shared = shape.is_shared
        team = Team(machine.frame, shape.is_shared and machine.team.is_shared)
        self.targets = _Side(machine, team, block.lane, self.sum.loops[0], block.width, shape.target_bands)

    def prepare(self, backward: bool) -> None:
        self.targets.find_bands(self.block.tile, lambda at: at.read(self.table.at))

    def heads(self, step: Cursor, tile: int) -> Iterator[list[Cursor]]:
        for outer in step.within(self.block.loops):
            yield from map(self.targets.banded, self.targets.tiles(outer, tile))

    def band_of(self, head: Cursor) -> Cursor:
        return self.targets.banded([head])[0]


class SharedExponent(Banded):
    """Sums of products by plain multiply-adds; a vector that could lose a digit is redone in pairs."""

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block, shape)
        self.sources = _Side(
            machine, self.targets.team, self.targets.other, self.targets.lane, jit.LANES, shape.source_bands
        )
        self._tops = machine.scratch(shape.tops)
        own = machine.own(shape.own)
        self._gathered, self._stride = own.viewed_as("i64"), machine.number(shape.stride)
        self._vector = own + jit.LANES
        self._vectors = self._vector + self._stride
        self._rates = self._vectors + self._stride * STEPS_A_PRODUCT

    def prepare(self, backward: bool) -> None:
        super().prepare(backward)
        targets, shape = self.targets, self.shape
        for tile in targets.tiles(Cursor(self.machine), self.block.tile):
            tops = jit.Variable([scaled.LOWEST] * len(tile), targets.width)
            with jit.loop(*targets.banded(tile)[0].span(targets.other)) as k:
                exponents = [at.at(targets.other.name, k).read(self.table.at)[1] for at in tile]
                tops.set(list(map(jit.maximum, exponents, tops.get())))
            for at, top in zip(tile, tops.get(), strict=True):
                self._tops.store(at.position[targets.lane.name], top)
        targets.pack(
            shape.forward, self.block.tile, lambda at: boosted(at.read(self.table.at), self._top(at))
        )
        if backward:
            self.targets.team.meet()
            self.sources.find_bands(shape.source_tile, lambda at: at.read(self.table.at))
            self.sources.pack(shape.backward, shape.source_tile, self._relative)
            self._gathered[0] = 0
            for tile in targets.tiles(Cursor(self.machine), shape.count_tile):
                with jit.loop(*targets.banded(tile)[0].span(targets.other)) as k:
                    for at in tile:
                        self._counts(at, k).store(0, jit.constant(0.0).spread(at.width))

    def inside(self, step: Cursor) -> None:
        for outer in step.within(self.block.loops):
            top = self._convert(outer, self._vector, boosted)
            for tile in self.targets.tiles(outer, self.block.tile):
                totals = self.targets.times(self.shape.forward, tile, self._vector)
                sums = [unboosted(x, top + self._top(at)) for at, x in zip(tile, totals, strict=True)]
                self.set_heads(
                    tile,
                    [
                        [
                            self.ring.product([x, *at.read_all(self.sum.common)])
                            for at, x in zip(tile, sums, strict=True)
                        ]
                    ],
                )
                self._redo(tile, totals)

    def _redo(self, tile: list[Cursor], totals: list[jit.Value]) -> None:
        doubts = [jit.any_lane(is_doubtful(total)) for total in totals]
        with jit.when(functools.reduce(lambda x, y: x | y, doubts), likely=False):
            bits = sum((doubt.to_int() << j for j, doubt in enumerate(doubts)), jit.constant(0))
            lane, first = self.targets.lane, tile[0]
            with jit.loop(0, len(tile), unroll=False) as j, jit.when((bits >> j & 1) != 0):
                at = first.across(
                    lane.name, first.position[lane.name] + j * first.width, first.span(lane)[1], first.width
                )
                one = self.targets.banded([at])
                self.set_heads(one, [self.clause(self.sum, one)])

    def posterior(self, step: Cursor) -> None:
        team, lane = self.targets.team, self.targets.lane
        for outer in step.within(self.block.loops):
            vector, rates = (x + self._gathered[0] * self._stride for x in (self._vectors, self._rates))
            top = self._convert(outer, vector, lambda x, top: jit.scale(x[0], x[1] - top))
            for (head,) in outer.vectors(lane, self.block.width):
                mass = self.mass(head)
                mantissa, exponent = self.rate(self.sum, head, mass)
                rate = jit.select(mass > 0.0, jit.scale(mantissa, exponent + (top + self._top(head))), 0.0)
                is_hard = rate > LARGEST_RATE
                rates.store(head.position[lane.name], jit.select(is_hard, 0.0, rate))
                with team.leader():
                    credit(head, self.sum.common, mass)
                    with jit.when(jit.any_lane(is_hard), likely=False):
                        self.hand_down(self.sum, self.band_of(head), jit.select(is_hard, mass, 0.0))
            team.meet()
            for tile in self.sources.tiles(outer, self.shape.source_tile):
                for at, total in zip(tile, self.sources.times(self.shape.backward, tile, rates), strict=True):
                    share = total * vector.load(at.position[self.sources.lane.name], at.width)
                    credit(at, [self.vector], at.only_real(Mass, (share,))[0])
            self._gathered[0] += 1
            with jit.when(self._gathered[0].equals(STEPS_A_PRODUCT), likely=False):
                self._count()
            if self.block.loops:
                team.meet()

    def finish(self) -> None:
        self._count()
        self.targets.team.meet()
        with self.targets.team.leader():
            for (head,) in Cursor(self.machine).vectors(self.targets.lane, self.block.width):
                for at in self.band_of(head).within(self.sum.loops):
                    counts = self._counts(at, at.position[self.sources.lane.name]).load(0, at.width)
                    credit(at, [self.table], at.only_real(Mass, (counts * self._relative(at),))[0])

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
        largest = jit.Variable([scaled.LOWEST], jit.LANES)
        for (source,) in at.vectors(self.sources.lane, jit.LANES):
            largest.value = jit.maximum(
                source.only_real(self.ring, source.read(self.vector.at))[1], largest.value
            )
        (top,) = jit.mix_lanes(largest.get(), lambda x, y: (jit.maximum(x[0], y[0]),))
        for (source,) in at.vectors(self.sources.lane, jit.LANES):
            floats.store(source.position[self.sources.lane.name], convert(source.read(self.vector.at), top))
        return top if self.block.width == jit.LANES else top.lane(0)

    def _counts(self, at: Cursor, source: jit.Operand) -> jit.Pointer:
        return self.machine.scratch(self.shape.counts) + (
            source * self._stride + at.position[self.targets.lane.name]
        )

    def _count(self) -> None:
        """counts += vectorsᵀ · rates, over the steps gathered so far."""
        targets, rows = self.targets, 4 if jit.vector_registers() > 16 else 2
        for tile in targets.tiles(Cursor(self.machine), self.shape.count_tile):
            with jit.loop(*targets.banded(tile)[0].span(targets.other), rows) as first:
                cells = [self._counts(at, first + row) for row in range(rows) for at in tile]
                totals = jit.Variable([cell.load(0, targets.width) for cell in cells])
                with jit.loop(0, self._gathered[0]) as step:
                    start = step * self._stride
                    rates = [
                        self._rates.load(start + at.position[targets.lane.name], at.width) for at in tile
                    ]
                    terms = [
                        self._vectors[start + first + row] * rate for row in range(rows) for rate in rates
                    ]
                    totals.set([total + term for total, term in zip(totals.get(), terms, strict=True)])
                for cell, total in zip(cells, totals.get(), strict=True):
                    cell.store(0, total)
        self._gathered[0] = 0
