"""A vector times a table that every step reuses: the transitions of a chain, the rules of a grammar."""

from __future__ import annotations

from collections.abc import Iterator

from hyperdp import jit
from hyperdp.passes.kernels.context import Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.packed_matrix import PackedMatrix
from hyperdp.passes.kernels.methods.plain import Plain, Take
from hyperdp.passes.kernels.shapes import STEP, Block, Dense, Loop
from hyperdp.passes.kernels.terms import finished
from hyperdp.passes.kernels.thread_group import ThreadGroup
from hyperdp.semirings import Weight


class Banded(Plain):
    """Skips the zeros outside each SIMD vector's band, so banded and left-to-right tables cost little.

    The entries of the input vector are the sources, and the heads are the targets.
    """

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block)
        assert block.lane is not None
        self.shape, self.is_shared, (self.sum,) = shape, shape.is_shared, block.sums
        self.vector, self.table = self.sum.varying[shape.vector], self.sum.varying[1 - shape.vector]
        self.team, source = (
            ThreadGroup(machine.context, shape.is_shared and machine.team.is_shared),
            self.sum.loops[0],
        )
        self.targets = PackedMatrix(machine, self.team, block.lane, source, block.width, shape.target_bands)
        self.sources = PackedMatrix(
            machine, self.team, source, block.lane, shape.source_width, shape.source_bands
        )

    def prepare(self, backward: bool) -> None:
        self.targets.find_bands(self.block.tile, lambda at: at.read(self.table.at))

    def heads(self, step: Cursor, tile: int) -> Iterator[list[Cursor]]:
        for outer in step.within(self.block.loops):
            yield from map(self.targets.banded, self.targets.tiles(outer, tile))

    def band_of(self, head: Cursor) -> Cursor:
        return self.targets.banded([head])[0]

    def before_first(self) -> Cursor:
        return Cursor(self.machine).at(STEP, self.first_step - 1)


class Small(Banded):
    """For a table that fits one tile, in a semiring of one float: a branch-free argmax over the sources."""

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block, shape)
        self.sources = PackedMatrix(
            machine, self.team, self.sources.lane, self.sources.other, shape.source_width, None
        )
        self._count = Cursor(machine).span(self.sources.lane)[1]
        self._is_narrow = isinstance(self._count, int) and block.tile == 1
        self._choices = machine.scratch(shape.choices).viewed_as("i64") + -self.first_step
        self._previous = jit.Variable(self.ring.zeros(), block.width)

    def prepare(self, backward: bool) -> None:
        super().prepare(backward)
        if not self._is_narrow:
            self.sources.pack(
                self.shape.backward, self.shape.source_tile, lambda at: at.read(self.table.at)[0]
            )

    def before_inside(self) -> None:
        if self._is_narrow and self.shape.is_recurrent:
            self._previous.set(self.targets.tile_at(self.before_first(), 0, 1)[0].read(self.block.head.at))

    def inside(self, step: Cursor) -> None:
        """Keep the row that the next step reads in a register, which is quicker than a store and a load."""
        if not (self._is_narrow and self.shape.is_recurrent):
            super().inside(step)
            return
        (heads,), row = self.targets.tile_at(step, 0, 1), self._previous.value
        terms = [
            self.ring.multiply((row.lane(k),), at.read(self.table.at)) for k, at in self._each_source(heads)
        ]
        best = finished(self.sum, heads, self.ring.sum(terms))
        self._previous.set(best)
        self.set_heads([heads], [[best]])
        if self.ring.selective:  # backpointers are free here: the step is bound by latency
            self._choices[step.position[STEP]] = self._firsts(
                [finished(self.sum, heads, x) for x in terms], best
            )

    def choose(self, head: Cursor, take: Take) -> jit.Value:
        source, count = self._first_of_every_head(head) if self._is_narrow else self._first(head), self._count
        with jit.otherwise(source < count, likely=True) as (found, lost):
            with found:
                take(self.sum, head.at(self.sources.lane.name, source))
            with lost:
                self.machine.flag(Status.OVERFLOW)
        return source

    def _first(self, head: Cursor) -> jit.Value:
        tile, best = self.sources.tile_at(head, 0, self.shape.source_tile), head.read(self.block.head.at)
        column = self.sources.packed(self.shape.backward, tile, head.position[self.targets.lane.name])
        bits = jit.constant(0)
        for k, (at, entries) in enumerate(zip(tile, column, strict=True)):
            bits |= jit.bits_of(self.ring.same(self._term(at, (entries,)), best) & at.mask) << k * at.width
        return jit.lowest_bit(bits)

    def _first_of_every_head(self, head: Cursor) -> jit.Value:
        """Compute the backpointers of all heads and then select, so that steps can overlap."""
        if self.shape.is_recurrent:
            firsts = self._choices[head.position[STEP]]
        else:
            (heads,) = self.targets.tile_at(head, 0, 1)
            terms = [self._term(at, at.read(self.table.at)) for _, at in self._each_source(heads)]
            firsts = self._firsts(terms, heads.read(self.block.head.at))
        return firsts >> head.position[self.targets.lane.name] * 8 & 0xFF

    def _firsts(self, terms: list[Weight], best: Weight) -> jit.Value:
        """Backpointers, a byte for each head: the first term that equals its weight."""
        first = jit.constant(len(terms))
        for k, term in reversed(list(enumerate(terms))):
            first = jit.select(self.ring.same(term, best), k, first)
        return jit.bytes_of(first)

    def _term(self, at: Cursor, entry: Weight) -> Weight:
        return finished(self.sum, at, self.ring.multiply(at.read(self.vector.at), entry))

    def _each_source(self, heads: Cursor) -> list[tuple[int, Cursor]]:
        assert isinstance(self._count, int)
        return [(k, heads.at(self.sources.lane.name, k)) for k in range(self._count)]
