"""The dependence cone of a checkpointed chart: how far sideways a path can move from one row to the next.

A backtrace enters each stretch at one item, so only the columns within that item's cone are computed again.
That is a small part of a wide grid, and a best path then costs little more than one pass.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hyperdp.graph.rules import Operand, Rule, Stage
from hyperdp.graph.symbolic.affine import Axis
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.places import Place

_WIDEST = 16


class Cone(NamedTuple):
    """The most columns that a path moves in each direction, for each row that it goes back."""

    left: int
    right: int


def cone_of(
    stages: Sequence[Stage], root: Operand, sliding: Mapping[str, Place], sizes: Sizes
) -> Cone | None:
    """For the stages that run in each stretch, and the places of the grids of items that slide."""
    rules = [rule for stage in stages for rule in stage.rules]
    kept_whole = {rule.head.grid for rule in rules} - sliding.keys()
    if root.grid in kept_whole or any(len(place.shape) != 2 for place in sliding.values()):
        return None
    moving = [rule for rule in rules if rule.head.grid in sliding]
    if not any(column_axis(rule, sliding[rule.head.grid], sizes) is not None for rule in moving):
        return None
    within_a_row, between_rows = [Cone(0, 0)], [Cone(0, 0)]
    for rule in moving:
        head = sliding[rule.head.grid]
        if rule.loops or any(clause.running for clause in rule.clauses):
            return None
        for tail in (tail for clause in rule.clauses for tail in clause.tails):
            if tail.grid in kept_whole:
                return None
            if place := sliding.get(tail.grid):
                low, high = sizes.range_of(place.column(tail.index) - head.column(rule.head.index))
                is_earlier = sizes.range_of(place.row(tail.index) - head.row(rule.head.index))[1] < 0
                (between_rows if is_earlier else within_a_row).append(Cone(max(-low, 0), max(high, 0)))
    left, right = (max(x[side] for x in between_rows) + sum(x[side] for x in within_a_row) for side in (0, 1))
    return Cone(left, right) if left + right <= _WIDEST else None


def column_axis(rule: Rule, place: Place, sizes: Sizes) -> Axis | None:
    """The axis of heads that steps through the columns, if their number depends on the lengths."""
    match [axis for axis in rule.axes if place.column(rule.head.index).uses(axis)]:
        case [axis] if place.column(rule.head.index).terms.get(axis) == 1 and sizes.count(axis) is None:
            return axis
    return None
