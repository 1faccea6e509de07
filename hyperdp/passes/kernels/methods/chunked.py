"""Sums over segments in block floating point, a chunk of start positions at a time.

Once a chunk lies in the past, the weight from each of its starts to the chunk's end is final, and is stored
as plain floats with one shared exponent. The chunk's contribution at any later step is then a dot product
with the durations, times the frames since its end. Only the starts in the newest, unfinished chunk are summed
in (mantissa, exponent) pairs.

The cut-off is that of `CutOff`, tested once a chunk.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator

from hyperdp import jit
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.methods.block_floating_point import (
    BOOST,
    LARGEST_RATE,
    boosted,
    is_doubtful,
    unboosted,
)
from hyperdp.passes.kernels.methods.cutoff import Segments
from hyperdp.passes.kernels.methods.packed_matrix import total_of
from hyperdp.passes.kernels.shapes import STEP, Sum
from hyperdp.passes.kernels.terms import Run, credit
from hyperdp.semirings import Weight, scaled
from hyperdp.semirings.builtin import Mass

NEGLIGIBLE = 2.0**-64
"""Posteriors up to this may be dropped: a million steps of a thousand heads lose less than 1e-10 in all."""

_UNIT = 200.0
"""Posteriors are accumulated times 2**_UNIT, which keeps each of their factors within float range."""


class Row(enum.IntEnum):
    """The vectors stored for a chunk. Its boosted starts follow, the newest first."""

    TOP = 0
    FRAMES = 1  # a pair: the product of the chunk's frames
    OPEN = 3  # a pair: the sum over all segments begun by the chunk's end, without durations
    STARTS = 5


class Chunked(Segments):
    least_mass = NEGLIGIBLE

    def prepare(self, backward: bool) -> None:
        zero = jit.constant(0.0).spread(self.block.width)
        for head in self.vectors():
            top = jit.Variable([scaled.LOWEST], head.width)
            with jit.countdown(0, self.longest) as d:
                top.value = jit.maximum(self.ring.normalise(self.duration(head, d))[1], top.value)
                self._later(head, d).store(0, top.value)
            with jit.loop(0, self.longest + self.shape.chunk) as d:
                self._floats(head, d).store(0, zero)
                self._counts(head, d).store(0, zero)
            with jit.loop(0, self.longest) as d:
                self._floats(head, d).store(
                    0, boosted(self.ring.normalise(self.duration(head, d)), top.value)
                )

    # Forward.

    def before_inside(self) -> None:
        for head in self.vectors():
            self._chunk(head, -1).store_vectors(self.ring.zeros(), head.width, Row.OPEN)
            with jit.loop(self.oldest, self.first_step) as position:
                self._seal(head.at(STEP, position))

    def sums(self, clause: Sum, tile: list[Cursor]) -> list[Weight]:
        if clause is not self.sum:
            return super().sums(clause, tile)
        (head,), ring = tile, self.ring
        total = jit.Variable(ring.zeros(), head.width)
        with jit.when(jit.constant(head.span(self.loop)[1]) > 0):
            self._seal(head)
            run = Run(clause, head)
            # The newest start depends on the previous step, so add it last and let the others overlap.
            newest = run.term(head.at(self.loop.name, 0))
            self._in_pairs(head, run, 1, self._fresh(head), lambda _, term: self.accumulate(total, [term]))

            def may_matter(bound: Weight) -> jit.Value:
                return ~ring.negligible(bound, total.get(), run.get(), jit.constant(self.longest)) & head.mask

            for chunk, d in self._chunks(head, run, may_matter):
                dot = total_of(self._products(head, chunk, d))
                with jit.otherwise(jit.any_lane(is_doubtful(dot) & head.mask), likely=False) as (
                    exactly,
                    quickly,
                ):
                    with exactly:
                        self._whole_chunk(head, run, d, lambda _, term: self.accumulate(total, [term]))
                    with quickly:
                        self.accumulate(
                            total, [ring.multiply(unboosted(dot, self._tops(head, chunk)), run.get())]
                        )
            self.accumulate(total, [newest])
        return [total.get()]

    def _seal(self, head: Cursor) -> None:
        """At the first step of a chunk, convert the previous chunk to block floating point and store it."""
        ring, width = self.ring, head.width
        for number, end in self._just_ended(head):
            run = Run(self.sum, head)
            cursors = [end.at(self.loop.name, k) for k in range(self.shape.chunk)]
            starts = [ring.product([*at.read_all(self.starts), run.extend(at)]) for at in cursors]
            starts = (
                list(map(ring.normalise, starts)) if len(self.starts) + len(self.sum.running) > 2 else starts
            )
            top = functools.reduce(
                jit.maximum, [exponent for _, exponent in starts], jit.constant(scaled.LOWEST)
            )
            floats, frames = [boosted(start, top) for start in starts], ring.normalise(run.get())
            older = ring.multiply(self._chunk(head, number - 1).vectors(2, width, Row.OPEN), frames)
            begun = ring.normalise(ring.add(older, unboosted(total_of(floats), top + BOOST)))
            self._chunk(head, number).store_vectors((top, *frames, *begun, *floats), width)

    # Backward. A chunk's posteriors accumulate in scratch, and are flushed when the pass reaches its end.

    def before_posterior(self) -> None:
        chunks = jit.minimum(
            jit.constant(self.end_step - self.oldest) // self.shape.chunk + 1,
            self.machine.number(self.shape.ring) // self.shape.chunk,
        )
        for head in self.vectors():
            with jit.loop(0, chunks) as number:
                self._forget(head, number)

    def posterior(self, step: Cursor) -> None:
        super().posterior(step)
        self._hand_on(step)

    def after_posterior(self) -> None:
        with jit.countdown(self.oldest, self.first_step) as position:
            self._hand_on(Cursor(self.machine).at(STEP, position))

    def finish(self) -> None:
        for head in self.vectors():
            with jit.loop(0, self.longest) as d:
                at = head.at(self.loop.name, d)
                credit(at, self.durations, self._plain(at, self._counts(head, d).load(0, head.width)))

    def hand_down(self, clause: Sum, head: Cursor, mass: jit.Value) -> jit.Value:
        if clause is not self.sum:
            return super().hand_down(clause, head, mass)
        ring, width, size = self.ring, head.width, self.shape.chunk
        fresh = head.limited(self.loop, 0, self._fresh(head))
        run, rate, live = Run(clause, head), self.rate(clause, head, mass), mass > 0.0
        total = self.hand_to_terms(clause, fresh, mass, run)
        newest, visited = self._age(head) // size - 1, jit.Variable([0])

        def posterior(weight: Weight, shift: float = 0.0) -> jit.Value:
            mantissa, exponent = ring.multiply(weight, rate)
            return jit.select(live, jit.scale(mantissa, exponent + shift), 0.0)

        for chunk, d in self._chunks(head, run, lambda bound: posterior(bound) > NEGLIGIBLE):
            gathered, subtotal = self._gathered(head, newest - visited.value), jit.Variable([0.0], width)

            def gather(k: jit.Operand, probability: jit.Value) -> None:
                for cell in (gathered + k * width, self._counts(head, d + k)):  # noqa: B023
                    cell.store(0, cell.load(0, width) + probability)

            def gather_exactly(position: jit.Operand, term: Weight) -> None:
                gather(position - d, posterior(term, _UNIT))  # noqa: B023
                subtotal.value += posterior(term, _UNIT)  # noqa: B023

            scale = posterior((run.get()[0], run.get()[1] + self._tops(head, chunk)), _UNIT - 2 * BOOST)
            with jit.otherwise(
                jit.any_lane(scale > LARGEST_RATE * 2 ** (_UNIT - 2 * BOOST)), likely=False
            ) as (exactly, quickly):
                with exactly:
                    self._whole_chunk(head, run, d, gather_exactly)
                with quickly:
                    products = self._products(head, chunk, d)
                    for k, product in enumerate(products):
                        gather(k, product * scale)
                    subtotal.value = total_of(products) * scale
            gathered.store_vectors(subtotal.get(), width, size + 1)
            visited.value += 1
        older = jit.Variable([0.0], width)
        with jit.loop(newest + 1 - visited.value, newest + 1) as number:
            passing, subtotal_of_step = self._gathered(head, number).vectors(2, width, size)
            self._gathered(head, number).store_vectors([passing + older.value], width, size)
            older.value += subtotal_of_step
        beyond = self._plain(head, older.value)
        run.hand_back(fresh, Mass, (beyond,))
        return total + beyond

    def _hand_on(self, step: Cursor) -> None:
        """If a chunk has just ended, add its accumulated posteriors to its starts and frames.

        A frame gets the posterior of every segment that covers it.
        """
        size = self.shape.chunk
        for number, end in self._just_ended(step):
            for head in self.vectors(end):
                *starts, passing = self._gathered(head, number).vectors(size + 1, head.width)
                for k in reversed(range(size)):
                    at, passing = head.at(self.loop.name, k), passing + starts[k]
                    credit(at, self.starts, self._plain(at, starts[k]))
                    credit(at, self.sum.running, self._plain(at, passing))
                self._forget(head, number)

    def _forget(self, head: Cursor, number: jit.Operand) -> None:
        self._gathered(head, number).store_vectors([jit.constant(0.0)] * (self.shape.chunk + 1), head.width)

    def _plain(self, at: Cursor, gathered: jit.Value) -> jit.Value:
        return at.only_real(Mass, (gathered * 2.0**-_UNIT,))[0]

    # Shared by the forward and backward passes.

    def _age(self, at: Cursor) -> jit.Value:
        return jit.constant(at.position[STEP] - self.oldest)

    def _fresh(self, head: Cursor) -> jit.Value:
        """How many alternatives start in the unfinished chunk."""
        return jit.minimum((self._age(head) & self.shape.chunk - 1) + 1, head.span(self.loop)[1])

    def _just_ended(self, at: Cursor) -> Iterator[tuple[jit.Value, Cursor]]:
        """The number of the chunk that ended with the step before, if one did, and a cursor at that step."""
        age = self._age(at)
        with jit.when((age & self.shape.chunk - 1).equals(0) & (age > 0), likely=False):
            yield age // self.shape.chunk - 1, at.at(STEP, at.position[STEP] - 1)

    def _chunks(
        self, head: Cursor, run: Run, may_matter: Callable[[Weight], jit.Value]
    ) -> Iterator[tuple[jit.Pointer, jit.Value]]:
        """Loop over finished chunks, newest first, until the cut-off.

        Yields each with its first alternative, and extends `run` by its frames.
        """
        size, age = self.shape.chunk, self._age(head)
        with jit.block() as stop, jit.loop((age & size - 1) + 1, head.span(self.loop)[1], size) as d:
            chunk = self._chunk(head, (age - d) >> size.bit_length() - 1)
            longer = jit.constant(2.0), self._later(head, d).load(0, head.width)
            stop(
                ~jit.any_lane(
                    may_matter(self.ring.product([run.get(), chunk.vectors(2, head.width, Row.OPEN), longer]))
                )
            )
            before = run.get()
            yield chunk, d
            run.set(self.ring.normalise(self.ring.multiply(before, chunk.vectors(2, head.width, Row.FRAMES))))

    def _products(self, head: Cursor, chunk: jit.Pointer, d: jit.Value) -> list[jit.Value]:
        starts = chunk.vectors(self.shape.chunk, head.width, Row.STARTS)
        return [
            x * y for x, y in zip(starts, self._floats(head, d).vectors(len(starts), head.width), strict=True)
        ]

    def _tops(self, head: Cursor, chunk: jit.Pointer) -> jit.Value:
        return chunk.load(Row.TOP, head.width) + self._later(head, 0).load(0, head.width)

    def _whole_chunk(
        self, head: Cursor, run: Run, d: jit.Value, use: Callable[[jit.Value, Weight], None]
    ) -> None:
        self._in_pairs(head, run, d, jit.minimum(d + self.shape.chunk, head.span(self.loop)[1]), use)

    def _in_pairs(
        self,
        head: Cursor,
        run: Run,
        start: jit.Operand,
        stop: jit.Value,
        use: Callable[[jit.Value, Weight], None],
    ) -> None:
        with jit.loop(start, stop) as d:
            use(d, run.term(head.at(self.loop.name, d)))

    # Scratch.

    def _later(self, head: Cursor, d: jit.Operand) -> jit.Pointer:
        """The largest exponent among the durations from d on."""
        return self.by_length(self.machine.scratch(self.shape.later), head, d)

    def _floats(self, head: Cursor, d: jit.Operand) -> jit.Pointer:
        return self.by_length(self.machine.scratch(self.shape.floats), head, d)

    def _counts(self, head: Cursor, d: jit.Operand) -> jit.Pointer:
        return self.by_length(self.machine.scratch(self.shape.counts), head, d)

    def _gathered(self, head: Cursor, number: jit.Operand) -> jit.Pointer:
        """A chunk's accumulators: one for each start, one for segments that span it, one step subtotal."""
        slot = jit.constant(number) & self.machine.number(self.shape.ring) // self.shape.chunk - 1
        return self.by_length(self.machine.scratch(self.shape.recent), head, slot * (self.shape.chunk + 2))

    def _chunk(self, head: Cursor, number: jit.Operand) -> jit.Pointer:
        """A chunk's storage. All are kept if a backward pass follows; otherwise they share a ring buffer."""
        machine, shape = self.machine, self.shape
        slot = (
            machine.number(shape.ring) // shape.chunk - 1 | machine.context.fixed(Field.KEEP)
        ) & number + 1
        first = head.position[self.lane.name] * machine.number(shape.chunk_count)
        return machine.scratch(shape.chunks) + (first + slot * head.width) * (Row.STARTS + shape.chunk)
