"""A matrix packed for SIMD products, by rows or by columns: lanes along one axis, rows along the other."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor, chunks
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.shapes import STEP, Loop, Slot
from hyperdp.passes.kernels.thread_group import ThreadGroup
from hyperdp.semirings import Weight


class PackedMatrix:
    """`bands` holds the range of nonzero rows for each SIMD vector of columns. A small table has none."""

    def __init__(
        self, machine: Machine, team: ThreadGroup, lane: Loop, other: Loop, width: int, bands: Slot | None
    ) -> None:
        self.machine, self.team, self.lane, self.other, self.width = machine, team, lane, other, width
        self._bands = bands and machine.scratch(bands).viewed_as("i64")

    def tile_at(self, at: Cursor, first: jit.Operand, tile: int) -> list[Cursor]:
        count = Cursor(self.machine).span(self.lane)[1]
        return [at.across(self.lane.name, first + self.width * j, count, self.width) for j in range(tile)]

    def tiles(self, at: Cursor, tile: int, alone: bool = False) -> Iterator[list[Cursor]]:
        """Loop over this thread's share of the tiles, or over all if `alone`.

        The direction alternates between steps, so that the tiles read last are still in the cache.
        """
        size, count = self.width * tile, at.span(self.lane)[1]
        number = (count + size - 1) // size
        start, stop = (0, number) if alone else self.team.share(number)
        with jit.loop(start, stop) as k:
            if STEP in at.position and not isinstance(stop, int):
                k = jit.select((jit.constant(at.position[STEP]) & 1) != 0, start + stop - 1 - k, k)
            yield self.tile_at(at, k * size, tile)

    def find_bands(self, tile: int, read: Callable[[Cursor], Weight]) -> None:
        if self._bands is None:
            return
        ring = self.machine.ring
        for vectors in self.tiles(Cursor(self.machine), tile):
            start, stop = vectors[0].span(self.other)
            for at in vectors:
                low, high = jit.Variable([start]), jit.Variable([stop])
                for end, direction, offset in (low, 1, 0), (high, -1, -1):
                    with jit.forever() as leave:
                        leave(low.value >= high.value)
                        row = read(at.at(self.other.name, end.value + offset))
                        leave(jit.any_lane(~ring.same(row, ring.zeros()) & at.mask))
                        end.value += direction
                is_empty = low.value >= high.value
                self._bands[self._band(at)] = jit.select(is_empty, stop, low.value)
                self._bands[self._band(at) + 1] = jit.select(is_empty, start, high.value)

    def banded(self, tile: list[Cursor]) -> list[Cursor]:
        """The cursors, with the loop over rows limited to the band of the whole tile."""
        if self._bands is None:
            return tile
        start = functools.reduce(jit.minimum, [self._bands[self._band(at)] for at in tile])
        stop = functools.reduce(jit.maximum, [self._bands[self._band(at) + 1] for at in tile])
        return [at.limited(self.other, start, stop) for at in tile]

    def rows(self, tile: list[Cursor]) -> tuple[jit.Operand, jit.Operand]:
        return self.banded(tile)[0].span(self.other)

    def packed(self, floats: Slot, tile: list[Cursor], k: jit.Operand) -> tuple[jit.Value, ...]:
        """Row k of a tile, from the packed copy of the table, which is laid out for sequential reads."""
        return self._row(floats, tile, k).vectors(len(tile), self.width)

    def pack(self, floats: Slot, tile: int, convert: Callable[[Cursor], jit.Value]) -> None:
        for vectors in self.tiles(Cursor(self.machine), tile):
            with jit.loop(*self.rows(vectors)) as k:
                values = [jit.select(at.mask, convert(at.at(self.other.name, k)), 0.0) for at in vectors]
                self._row(floats, vectors, k).store_vectors(values, self.width)

    def times(
        self, floats: Slot, tile: list[Cursor], vector: Callable[[jit.Operand], jit.Value]
    ) -> list[jit.Value]:
        """The vector times the packed table."""
        start, stop = self.rows(tile)
        totals = jit.Variable([-0.0] * len(tile), self.width)  # LLVM knows that adding -0 changes nothing
        for group in chunks(start, stop, 4 if len(tile) <= 4 else 1):
            terms = [[vector(k) * entry for entry in self.packed(floats, tile, k)] for k in group]
            totals.set(
                [total + total_of(column) for total, *column in zip(totals.get(), *terms, strict=True)]
            )
        return list(totals.get())

    def _band(self, at: Cursor) -> jit.Value:
        return jit.constant(at.position[self.lane.name]) >> (self.width.bit_length() - 1) << 1

    def _row(self, floats: Slot, tile: list[Cursor], k: jit.Operand) -> jit.Pointer:
        rows = Cursor(self.machine).span(self.other)[1]
        return self.machine.scratch(floats) + (
            tile[0].position[self.lane.name] * rows + k * self.width * len(tile)
        )


def total_of(products: list[jit.Value]) -> jit.Value:
    """A sum in up to four independent chains, which can compile to fused multiply-adds."""
    count = min(4, (len(products) + 1) // 2)
    chains = [sum(products[k + count :: count], products[k]) for k in range(count)]
    return chains[0] if count == 1 else sum(chains[2::2], chains[0]) + sum(chains[3::2], chains[1])
