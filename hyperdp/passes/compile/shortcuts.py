"""Recognises the blocks that have a faster method, by their shape alone."""

from __future__ import annotations

from collections.abc import Mapping

from hyperdp import jit
from hyperdp.graph.rules import Clause, Operand, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Opaque
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.passes.compile.layout import tile_for
from hyperdp.passes.compile.numbers import Numbers
from hyperdp.passes.compile.places import lanes_for
from hyperdp.passes.kernels.methods.chunked import Row
from hyperdp.passes.kernels.methods.shared_exponent import STEPS_A_PRODUCT
from hyperdp.passes.kernels.shapes import Block, Dense, Factor, Sliding, Window

_SHORTEST_SLIDE = 16
_MOST_STEPS = 2**39
"""The methods keep scratch for each step. Only a step count that an input bounds can exceed this."""
_ENTRIES_TO_SHARE = 40_000
"""With this many table entries, a step of a dense block is long enough to pay for a thread barrier."""


class Finder:
    """Matches one rule against the faster methods. `tables` collects the tables that it preprocesses."""

    def __init__(
        self,
        numbers: Numbers,
        step: Axis,
        most_steps: int,
        operands: Mapping[Factor, Operand],
        rule: Rule,
        lane: Axis,
        block: Block,
    ) -> None:
        self._numbers, self._rule, self._lane, self._block = numbers, rule, lane, block
        self._step, self._fixed = step, numbers.sizes.fixed
        self._most_steps, self._operands = most_steps, operands
        self._heads = self._count_from_zero(lane)
        self.tables: set[str] = set()

    def shortcut(self) -> Dense | Sliding | Window | None:
        clauses = self._rule.clauses
        if not self._heads or self._most_steps > _MOST_STEPS:
            return None
        if any(factor.score is not None for terms in self._block.sums for factor in terms.varying):
            return None
        if len(clauses) == 1 and (found := self._dense(clauses[0]) or self._window(clauses[0])):
            return found
        return next(filter(None, map(self._sliding, range(len(clauses)))), None)

    def _dense(self, clause: Clause) -> Dense | None:
        """head[s] = sum over p of vector[p] * table[p, s], with one table for all steps."""
        (terms,), reserve = self._block.sums, self._numbers.reserve
        sources = self._count_from_zero(clause.axes[0]) if len(clause.axes) == 1 else 0
        if clause.running or sources < 2 or len(terms.varying) != 2:
            return None
        assert self._block.lane is not None
        vector = int(terms.varying[0].at.uses(self._block.lane.name))
        at, table = terms.varying[vector].at, terms.varying[1 - vector]
        operand = self._operands[table]
        if at.uses(self._block.lane.name) or at.stride(terms.loops[0].name) != 1 or table.is_item:
            return None
        if not operand.uses(self._lane) or not self._is_reused(operand, clause.axes[0]):
            return None
        self.tables.add(operand.grid)
        room = _room(max(self._heads, sources))
        vectors = -(-self._heads // self._block.width)
        count_tile = max(k for k in range(1, jit.vector_registers() // 8 + 1) if self._block.tile % k == 0)
        source_tile = tile_for(-(-sources // jit.LANES))
        is_small = vectors == self._block.tile and sources <= source_tile * jit.LANES
        is_narrow = max(self._heads, sources) <= jit.LANES
        return Dense(
            vector=vector,
            is_small=is_small,
            is_recurrent=is_small
            and sources == self._heads
            and self._is_own_row(terms.varying[vector], clause),
            is_shared=self._heads * sources >= _ENTRIES_TO_SHARE,
            source_width=lanes_for(sources),
            source_tile=source_tile,
            count_tile=vectors if vectors <= jit.vector_registers() // 5 else count_tile,
            stride=self._numbers.slot(max(vectors, source_tile) * jit.LANES if is_small else room),
            target_bands=None if is_narrow else reserve(room),
            source_bands=None if is_narrow else reserve(room),
            choices=reserve(self._most_steps * is_narrow),
            plain=reserve(_room(self._heads) * sources * is_small),
            tops=reserve(room),
            forward=reserve(_room(self._heads) * sources),
            backward=reserve(_room(sources) * self._heads),
            counts=reserve(room * (sources + jit.LANES)),
            own=reserve(jit.LANES + room * (2 * STEPS_A_PRODUCT + 1), is_own=True),
        )

    def _is_own_row(self, vector: Factor, clause: Clause) -> bool:
        """Whether source p at step t is head p at step t - 1."""
        head, source = self._rule.head, self._operands[vector]
        if self._block.loops or not vector.is_item or source.grid != head.grid:
            return False
        earlier = (x.substitute({self._step: self._step - 1, self._lane: clause.axes[0]}) for x in head.index)
        gaps = [(x - y).substitute(self._fixed) for x, y in zip(earlier, source.index, strict=True)]
        return not any(gap.terms or gap.constant for gap in gaps)

    def _sliding(self, number: int) -> Sliding | None:
        """The sum over d of start[t - d] * frames[t - d .. t] * duration[d]."""
        clause, terms, numbers = self._rule.clauses[number], self._block.sums[number], self._numbers
        if not self._slides(clause) or self._start_of(clause.axes[0]) != 0:
            return None
        axis, tables = clause.axes[0], set()
        for factor in terms.varying:
            operand = self._operands[factor]
            if not factor.is_item and self._is_reused(operand, axis):
                tables.add(operand.grid)
            elif not self._moves_with_the_step(operand, axis):
                return None
        longest = numbers.sizes.range_of(axis)[1] + 1
        if longest < _SHORTEST_SLIDE:
            return None
        self.tables |= tables
        chunk, ring = 8 if longest < 96 else 16, 1 << (longest + 48).bit_length()
        rows, chunks = 2 * ring, (self._most_steps + longest + ring) // chunk + 2
        lanes = self._heads + -self._heads % self._block.width
        tables_by_length = {
            name: numbers.reserve(lanes * rows) for name in ("later", "recent", "floats", "counts")
        }
        return Sliding(
            clause=number,
            chunk=chunk,
            longest=numbers.slot(longest),
            ring=numbers.slot(ring),
            rows=numbers.slot(rows),
            chunk_count=numbers.slot(chunks),
            chunks=numbers.reserve(lanes * chunks * (Row.STARTS + chunk)),
            **tables_by_length,
        )

    def _window(self, clause: Clause) -> Window | None:
        """The one alternative is the product of frames[t - L + 1 .. t]."""
        if not self._slides(clause) or clause.formulas:
            return None
        stops = [stop.substitute(self._fixed) for stop in clause.axes[0].stops]
        length = min((stop.constant for stop in stops if not stop.terms), default=0)
        if length < 2 or self._start_of(clause.axes[0]) != length - 1:
            return None
        first_full = max((length - stop.constant for stop in stops if stop.terms), default=-(2**62))
        room = _room(self._heads) * (length + 1) * 2
        return Window(self._numbers.slot(length), self._numbers.slot(first_full), self._numbers.reserve(room))

    def _slides(self, clause: Clause) -> bool:
        """Whether the running product slides: position d at step t is position d + 1 at step t + 1."""
        if not clause.running or self._block.loops:
            return False
        stops = [stop.substitute(self._fixed).terms for stop in clause.axes[0].stops]
        is_steady = all(terms in ({}, {self._step: 1}) for terms in stops)
        return is_steady and all(self._moves_with_the_step(x, clause.axes[0]) for x in clause.running)

    def _moves_with_the_step(self, operand: Operand | Formula, axis: Axis) -> bool:
        if isinstance(operand, Formula):
            return operand.substitute({self._step: self._step + 1, axis: axis + 1}).key == operand.key
        return all(
            x.terms.get(self._step, 0) == -x.terms.get(axis, 0)
            and not any(
                isinstance(atom, Opaque) and (atom.uses(axis) or atom.uses(self._step)) for atom in x.terms
            )
            for x in operand.index
        )

    def _is_reused(self, label: Operand, axis: Axis) -> bool:
        """Whether all steps read the same entries, and those lie in the table even if no step runs."""
        index: list[Affine] = [x.substitute(self._fixed) for x in label.index]
        if any(atom is not axis and atom is not self._lane for x in index for atom in x.terms):
            return False
        shape, ranges = (
            self._numbers.environment.layout.labels[label.grid].shape,
            map(self._numbers.sizes.range_of, index),
        )
        return all(low >= 0 and high < extent for (low, high), extent in zip(ranges, shape, strict=True))

    def _start_of(self, axis: Axis) -> int | None:
        starts = [start.substitute(self._fixed) for start in axis.starts]
        return None if any(start.terms for start in starts) else max(start.constant for start in starts)

    def _count_from_zero(self, axis: Axis) -> int:
        return (self._numbers.sizes.count(axis) or 0) if self._start_of(axis) == 0 else 0


def _room(count: int) -> int:
    """A row's size plus a tile's overrun. Not a multiple of 4 KB, which would alias in the cache."""
    return count + -count % 64 + 72
