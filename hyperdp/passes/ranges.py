"""Bounds on the values that an index can take."""

from __future__ import annotations

from dataclasses import dataclass

from hyperdp.graph.affine import Affine, Axis, Lookup


@dataclass(frozen=True)
class Sizes:
    """`fixed` sizes are the same for the whole batch; `lengths` map to the most that they may be."""

    fixed: dict[Affine, int]
    lengths: dict[Affine, int]

    def range_of(self, x: Affine) -> tuple[int, int]:
        """No value is below the first or above the second."""
        low = high = x.constant
        for atom, coefficient in x.terms.items():
            if isinstance(atom, Lookup):
                ends = atom.index.low, atom.index.high
            elif isinstance(atom, Axis):
                starts, stops = ([self.range_of(y) for y in bounds] for bounds in (atom.starts, atom.stops))
                ends = max(start for start, _ in starts), min(stop for _, stop in stops) - 1
            else:
                ends = (self.fixed[atom],) * 2 if atom in self.fixed else (1, self.lengths[atom])
            low += min(coefficient * end for end in ends)
            high += max(coefficient * end for end in ends)
        return low, high

    def count(self, axis: Axis) -> int | None:
        """The number of values that an axis takes, if that never changes."""
        if any(variable not in self.fixed for bound in axis.bounds for variable in bound.variables()):
            return None
        return int(axis.span(self.fixed)[1])

    def most(self, axis: Axis) -> int:
        """No more values than this."""
        low, high = self.range_of(axis)
        return max(high - low + 1, 0)
