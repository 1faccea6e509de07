"""Interval analysis: bounds on the values that an index can take."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from hyperdp.errors import ChartError
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Stage
from hyperdp.graph.symbolic.affine import LARGEST, Affine, Axis, Lookup, affine
from hyperdp.graph.symbolic.formulas import LARGEST_WHOLE, Formula, Term
from hyperdp.graph.symbolic.operators import COMPARISONS


@dataclass(frozen=True)
class Sizes:
    """`fixed` sizes are the same for the whole batch; `lengths` map to the most that they may be."""

    fixed: dict[Affine, int]
    lengths: dict[Affine, int]
    _axes: dict[Axis, tuple[int, int]] = field(default_factory=dict, compare=False, repr=False)

    def range_of(self, x: Affine) -> tuple[int, int]:
        """A lower and an upper bound on `x`, both included."""
        low = high = x.constant
        for atom, coefficient in x.terms.items():
            ends = [coefficient * end for end in self._ends(atom)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def count(self, axis: Axis) -> int | None:
        """The number of values that an axis takes, if that never changes."""
        if any(variable not in self.fixed for bound in axis.bounds for variable in bound.variables()):
            return None
        if any(isinstance(atom, Term) for bound in axis.bounds for atom in bound.terms):
            return None
        try:
            return int(axis.span(self.fixed)[1])
        except ChartError:  # a lookup out of range, which a valid chart never reaches
            return None

    def most(self, *axes: Axis) -> int:
        """An upper bound on the number of points of these axes."""
        return math.prod(max(high - low + 1, 0) for low, high in map(self._ends, axes))

    def most_edges(self, stage: Stage) -> int:
        return sum(self.most(stage.step, *r.loops, *r.axes, *x.axes) for r in stage.rules for x in r.clauses)

    def _ends(self, atom: Affine) -> tuple[int, int]:
        if isinstance(atom, Lookup):
            return atom.index.low, atom.index.high
        if isinstance(atom, Term):
            return self._ends_of_term(atom.formula)
        if not isinstance(atom, Axis):
            return (self.fixed[atom],) * 2 if atom in self.fixed else (atom.least, self.lengths[atom])  # type: ignore[attr-defined]
        if atom not in self._axes:
            starts, stops = ([self.range_of(y) for y in bounds] for bounds in (atom.starts, atom.stops))
            self._axes[atom] = max(start for start, _ in starts), min(stop for _, stop in stops) - 1
        return self._axes[atom]

    def _ends_of_term(self, found: Formula) -> tuple[int, int]:
        if found.op == "//" and found.args[1].op == "number" and (divisor := found.args[1].args[0]) > 0:
            low, high = self.range_of(found.args[0].as_index())
            return low // divisor, high // divisor
        return -LARGEST_WHOLE, LARGEST_WHOLE

    def require_small(self, expressions: Iterable[Affine]) -> None:
        for x in expressions:
            reach = sum(abs(c) * max(1, *map(abs, self._ends(atom))) for atom, c in x.terms.items())
            if abs(x.constant) + reach > LARGEST:
                raise ChartError(f"{x} is too large: the terms of an index or a bound must stay within 2**60")
            self.require_small(atom.at for atom in x.terms if isinstance(atom, Lookup))


def may_wrap_round(program: Program, largest_size: int) -> bool:
    """Whether an integer comparison may overflow int64, and so disagree with a proof over the integers."""
    comparisons = (x for x in program.subformulas if x.op in COMPARISONS)
    compared = (affine(side) for x in comparisons for side in x.args if side.kind == "whole")
    try:
        Sizes({}, dict.fromkeys(program.sizes, largest_size)).require_small(compared)
    except ChartError:
        return True
    return False


def require_small_indices(program: Program, sizes: Iterable[int]) -> None:
    """Raise if an index or a bound may overflow int64, since the proof assumes exact integers."""
    if (largest := max([1, *sizes])) > program.memo.get("small up to", 0):
        ranges = Sizes({}, dict.fromkeys(program.sizes, largest))
        ranges.require_small([*program.sizes, *program.expressions()])
        program.memo["small up to"] = largest
