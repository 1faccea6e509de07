"""The diagonals of a grid that a chart sets, such as a band or a triangle. Only those are stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hyperdp.graph.grids import tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Clause, Operand, Rule
from hyperdp.graph.symbolic.affine import Axis, Size, affine
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.graph.symbolic.inequalities import atoms_of, axis_of, eliminated, equal, with_facts, within
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.places import Band

_MARGIN = 64
"""A band is widened by up to this many diagonals for items that are read but never set."""
_LONG, _MIDDLING = 2**20, 2**10
"""Guards are chosen as if a grid's extents were long, and other lengths such as a band's width middling.

They thus do not depend on the true lengths, and a longer input needs no new kernel.
"""


class Bands:
    """For sizes up to these. A read that may fall outside its band is guarded by a condition."""

    def __init__(self, program: Program, sizes: Sizes) -> None:
        self._program, self._sizes = program, sizes
        extents = atoms_of(affine(x) for grid in tables_of(program.items).values() for x in grid.shape)
        self._long = Sizes(sizes.fixed, {x: _LONG if x in set(extents) else _MIDDLING for x in sizes.lengths})
        self._guards: dict[Operand, Band] = {}

    def of(self, name: str, shape: tuple[int, ...]) -> Band | None:
        program = self._program
        if len(shape) != 2 or any(x.grid == BY_ID for rule in program.rules for x, _ in _items_of(rule)):
            return None
        square = (_LONG, _LONG)
        uses = [
            (operand, clause, _clipped(diagonal, self._sizes, shape), _clipped(diagonal, self._long, square))
            for stage in program.stages
            for rule in stage.rules
            for operand, clause in _items_of(rule)
            if operand.grid == name and (clause is None or program.has_gaps)
            for axes in [(stage.step, *rule.loops, *rule.axes, *(clause.axes if clause else ()))]
            for diagonal in [self._diagonal(operand, axes)]
        ]
        if program.root and program.root.grid == name and program.has_gaps:
            return None
        if not (written := [band for _, clause, band, _ in uses if clause is None and band[0] <= band[1]]):
            return None
        low, high = _hull([if_long for _, clause, _, if_long in uses if clause is None])
        far: list[Operand] = []
        for operand, clause, band, if_long in uses:
            if low - _MARGIN <= if_long[0] and if_long[1] <= high + _MARGIN:
                written.append(band)
            elif clause is not None:
                if any(map(operand.uses, clause.axes)):
                    return None
                far.append(operand)
        self._guards |= dict.fromkeys(far, _hull(written))
        return _hull(written)

    def guarded(self, rule: Rule) -> Rule:
        def tests(clause: Clause) -> Iterator[Formula]:
            for tail in (tail for tail in clause.tails if tail in self._guards):
                (low, high), (i, j) = self._guards[tail], tail.index
                yield from (formula(j - i - low) >= 0, formula(high + i - j) >= 0)

        clauses = tuple(
            replace(x, when=(*x.when, *more)) if (more := [*tests(x)]) else x for x in rule.clauses
        )
        return replace(rule, clauses=clauses)

    def _diagonal(self, operand: Operand, axes: tuple[Axis, ...]) -> Axis | None:
        """The range of `j - i` at an operand `[i, j]`, if the axes around it bound that."""
        memo = self._program.memo.setdefault("diagonals", {})
        if (operand, axes) not in memo:
            diagonal, (i, j) = Axis(0), operand.index
            system = with_facts(within(axes) + equal(diagonal, j - i))
            unknowns = [x for x in atoms_of(system) if x is not diagonal and not isinstance(x, Size)]
            memo[operand, axes] = axis_of(eliminated(system, unknowns) or [], diagonal, "diagonal")
        return memo[operand, axes]  # type: ignore[no-any-return]


def _clipped(diagonal: Axis | None, sizes: Sizes, shape: tuple[int, ...]) -> Band:
    low, high = (-shape[0], shape[1]) if diagonal is None else sizes.range_of(diagonal)
    return max(low, 1 - shape[0]), min(high, shape[1] - 1)


def _items_of(rule: Rule) -> Iterator[tuple[Operand, Clause | None]]:
    """The head, and each tail with its clause."""
    yield rule.head, None
    yield from ((tail, clause) for clause in rule.clauses for tail in clause.tails)


def _hull(bands: list[Band]) -> Band:
    return min(low for low, _ in bands), max(high for _, high in bands)
