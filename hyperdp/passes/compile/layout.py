"""The storage layout: each grid's axes are ordered and padded so that SIMD loads are contiguous."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator

import numpy as np

from hyperdp import jit
from hyperdp.graph.checks.demands import reads_memory
from hyperdp.graph.grids import shapes_of
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import BY_ID, DROPPED, Clause, Operand, Rule, Stage
from hyperdp.graph.symbolic.affine import Affine, Axis
from hyperdp.graph.symbolic.formulas import Formula, Term
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.bands import Bands
from hyperdp.passes.compile.places import Direction, GridKey, InPlace, Place, by_diagonals, by_rows
from hyperdp.passes.compile.timeline import Timeline
from hyperdp.passes.kernels.context import ONE, ZERO
from hyperdp.passes.kernels.shapes import SLACK

_STEEPEST = 3

Votes = dict[GridKey, collections.Counter[Direction]]


class Allocator:
    """A bump allocator. Offsets are multiples of `SLACK`, so they align with vectors and words of marks."""

    def __init__(self) -> None:
        self.size = SLACK

    def reserve(self, count: int) -> int:
        offset = self.size
        self.size += (count // SLACK + 2) * SLACK
        return offset


def diagonal_picks(grid: str) -> str:
    """Among picks, a grid of items with its anti-diagonals as rows: `[i, j]` is `[i + j, i]`."""
    return f"{grid} by diagonal"


def tile_for(vectors: int) -> int:
    """How many vectors of heads to keep in registers: as many as fit, with the fewest wasted."""
    most = min(jit.vector_registers() // 2, 8)
    if vectors > 8 * most:  # little is wasted in any case, and fewer kinds of kernel are compiled
        return most
    return (
        max(vectors, 1)
        if vectors <= most
        else min(range(most, most // 2, -1), key=lambda tile: -vectors % tile)
    )


def is_repeated(stage: Stage) -> bool:
    is_nested = any(rule.loops for rule in stage.rules)
    return is_nested or any(bound.terms for bound in stage.step.bounds) or int(stage.step.span({})[1]) > 1


def lane_axis(rule: Rule) -> Axis | None:
    """The head axis to vectorise: the one in the head's last coordinate, unless it bounds another axis."""
    axes = [*rule.axes, *(axis for clause in rule.clauses for axis in clause.axes)]
    axes += _summed_in([*rule.formulas, *rule.expressions()])
    free = [axis for axis in rule.axes if not any(x.uses(axis) for other in axes for x in other.bounds)]
    # The SIMD axis moves innermost, so the bounds of later axes must be safe to evaluate outside it.
    free = [x for x in free if not any(map(reads_memory, _bounds_after(x, rule.axes)))]
    lane = next((axis for x in reversed(rule.head.index) for axis in reversed(free) if x.uses(axis)), None)
    return None if lane is None or all(_reads_better_along(clause, lane) for clause in rule.clauses) else lane


def _summed_in(parts: Iterable[Formula | Affine]) -> Iterator[Axis]:
    for part in parts:
        if isinstance(part, Formula):
            yield from (node.args[0] for node in part.nodes if node.op == "sum")
            yield from _summed_in(part.indices())
        else:
            yield from _summed_in(atom.formula for atom in part.terms if isinstance(atom, Term))


def _bounds_after(axis: Axis, axes: tuple[Axis, ...]) -> list[Affine]:
    return [bound for later in axes[axes.index(axis) + 1 :] for bound in later.bounds]


def _reads_better_along(clause: Clause, lane: Axis) -> bool:
    """Whether to vectorise over alternatives: they are contiguous, and the heads are diagonal."""
    if len(clause.axes) != 1 or clause.running:
        return False
    varying = [x for x in clause.tails + clause.labels if x.uses(clause.axes[0])]
    return bool(varying) and all(
        sum(x.uses(lane) for x in operand.index) > 1
        and [x.terms.get(clause.axes[0], 0) for x in operand.index] == [0] * (len(operand.index) - 1) + [1]
        for operand in varying
    )


class Layout:
    """Storage for a program whose sizes are at most `sizes`. `pinned` tables keep their order of axes."""

    def __init__(
        self,
        program: Program,
        sizes: Sizes,
        pinned: tuple[str, ...],
        timeline: Timeline | None,
        in_place: InPlace,
    ) -> None:
        self.in_place = dict(in_place)
        self.cells, self.scratch, self.own = Allocator(), Allocator(), Allocator()
        self.bands, self._timeline = Bands(program, sizes), timeline
        votes = _votes(program)
        items, labels, inputs = (
            shapes_of(space, sizes.fixed | sizes.lengths)
            for space in (program.items, program.labels, program.inputs)
        )
        self.items = self._place_all(items, votes, True, ())
        self.labels = self._place_all(labels, votes, False, pinned)
        read = {name: (labels | inputs)[name] for name in program.read}
        self.inputs = self._place_all(read, {}, False, ())

    def addresses(self, ids: Ids, is_item: bool) -> Ids:
        """The address of each id. A dropped tail maps to the `ZERO` cell, other negatives to `ONE`."""
        result, first = np.where((ids == DROPPED) & is_item, ZERO, ONE), 0
        for place in (self.items if is_item else self.labels).values():
            count = math.prod(place.shape)
            mine = (ids >= first) & (ids < first + count)
            within = ids[mine] - first
            if place.padded or place.is_sheared or list(place.order) != sorted(place.order):
                within = np.dot(place.strides, np.unravel_index(within, place.shape))
            result[mine] = within + place.first
            first += count
        return result

    def _place_all(
        self, shapes: dict[str, tuple[int, ...]], votes: Votes, is_item: bool, pinned: tuple[str, ...]
    ) -> dict[str, Place]:
        places = {}
        for name, shape in shapes.items():
            last, counts = len(shape) - 1, votes.get(GridKey(name, is_item), collections.Counter())
            directions = (
                [Direction(last)] if name in pinned else [*map(Direction, range(last, -1, -1)), *counts]
            )
            direction = max(directions, key=counts.__getitem__, default=Direction(0))
            if not is_item and name in self.in_place:
                place = Place(shape, (0,) * len(shape), tuple(range(len(shape))), 0)
            elif direction.slope:
                band = self.bands.of(name, shape) if is_item and abs(direction.slope) == 1 else None
                place = by_diagonals(shape, direction, band)
            else:
                place = by_rows(shape, direction.axis, counts[direction] > 0)
            if self._timeline and GridKey(name, is_item) in self._timeline.grids:
                place = place.window(self._timeline.reach + self._timeline.stretch)
            places[name] = place._replace(offset=self.cells.reserve(place.size))
        return places


def _votes(program: Program) -> Votes:
    """For each grid, how often vectors read it in each direction.

    A table is stored by diagonals only if each head reads many of its entries, which pays for the copy.
    """
    votes: Votes = collections.defaultdict(collections.Counter)
    for stage in program.stages:
        for rule in stage.rules:
            if (lane := lane_axis(rule)) is None:
                continue
            uses = [(rule.head, True, True)]
            for clause in rule.clauses:
                uses += [(x, True, True) for x in clause.tails]
                for label in (x for x in clause.labels + clause.running if isinstance(x, Operand)):
                    uses.append((label, False, len(label.index) == 2 and any(map(label.uses, clause.axes))))
            for operand, is_item, may_slope in uses:
                if (direction := direction_of(operand, lane)) and (may_slope or not direction.slope):
                    votes[GridKey(operand.grid, is_item)][direction] += 8 if is_repeated(stage) else 1
    return votes


def direction_of(operand: Operand, lane: Axis) -> Direction | None:
    """The direction in which lanes move through a grid, if some layout makes them neighbours."""
    steps = [(x.terms.get(lane, 0), k) for k, x in enumerate(operand.index) if x.uses(lane)]
    match sorted(steps, key=lambda step: step[0] != 1) if operand.grid != BY_ID else []:
        case [(1, axis)]:
            return Direction(axis)
        case [(1, axis), (slope, other)] if 0 < abs(slope) <= _STEEPEST:
            return Direction(axis, other, slope)
    return None
