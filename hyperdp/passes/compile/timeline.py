"""Decides whether a chart can be checkpointed: run a stretch of steps at a time, in constant storage."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hyperdp.graph import Size
from hyperdp.graph.grids import tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Operand, Stage
from hyperdp.graph.symbolic.affine import Affine, affine
from hyperdp.graph.symbolic.ranges import Sizes

ORIGIN, LOW, HIGH = Size("origin"), Size("low"), Size("high")
"""Storage holds the rows from ORIGIN on. The stretch that is being run is the steps from LOW to HIGH."""

ENDLESS = 2**48
_FLOATS_A_STRETCH = 2**16
"""Chosen so that a stretch, with all its planes, roughly fills the L2 cache."""


class TimedGrid(NamedTuple):
    """Identifies a grid in storage: of items, of labels, or of inputs."""

    name: str
    is_item: bool
    is_input: bool = False
    """Whether it is the copy that formulas read, of an integer input or a table."""


class Timeline(NamedTuple):
    """How a chart runs in stretches of `stretch` steps of the stage number `main`.

    `grids` maps each grid that has a row for each step to how many rows back it is read, at most `reach`.
    Stages before `main` touch only the first stretch, and those after it only the last `reach` rows.
    """

    grids: dict[TimedGrid, int]
    main: int
    reach: int
    stretch: int


def timeline_of(
    program: Program, root: Operand, fixed: dict[Affine, int], stride_of: Callable[[TimedGrid], int]
) -> Timeline | None:
    """The chart's timeline, or None. `stride_of` gives a grid's row stride in storage, in floats."""
    if len(program.lengths) != 1 or program.read or any(x.loops or x.formulas for x in program.rules):
        return None
    (length,), grids = program.lengths, dict[TimedGrid, int]()
    for is_item, space in (True, program.items), (False, program.labels):
        for name, extents, _ in tables_of(space).values():
            if any(affine(x).uses(length) for x in extents[1:]) or (
                extents and affine(extents[0]).uses(length) and extents[0] is not length
            ):
                return None
            if extents and extents[0] is length:
                grids[TimedGrid(name, is_item)] = 0
    sizes = Sizes(fixed, {length: ENDLESS})
    endless = [k for k, stage in enumerate(program.stages) if sizes.most(stage.step) > ENDLESS // 2]
    if len(endless) != 1 or TimedGrid(root.grid, True) in grids:
        return None
    (main,), reach, period = endless, 1, 64
    step = program.stages[main].step
    if sizes.range_of(step)[0] < 0 or any(
        sizes.range_of(x - length)[1] > 0 or sizes.range_of(length - x)[1] > ENDLESS // 2 for x in step.stops
    ):
        return None
    start = max(sizes.range_of(x)[1] for x in step.starts)
    for number, stage in enumerate(program.stages):
        for is_head, grid, operand in _operands(stage):
            if grid not in grids:
                continue
            low, high = sizes.range_of(
                operand.index[0] - (0 if number < main else step if number == main else length)
            )
            if number < main:
                start = max(start, high)
            elif high > 0 or (is_head and (low < 0 or number > main)):
                return None
            else:
                grids[grid] = max(grids[grid], -low)
        axes = [
            axis for rule in stage.rules for clause in rule.clauses for axis in clause.axes if clause.running
        ]
        for low, high in map(sizes.range_of, axes):
            reach = max(reach, high + 1)
            # A moving window starts afresh at multiples of its length; a stretch must start at one too.
            period = math.lcm(period, high + 1) if low == high and number == main else period
    strides = [stride_of(grid) for grid in grids]
    reach = max([reach, *grids.values()])
    reach += -reach % (64 // math.gcd(64, *strides))  # so that rows start on a 64-bit word of marks
    stretch = max(12 * reach, 128, start + 1, _FLOATS_A_STRETCH // max(sum(strides), 1))
    return None if stretch > 2**28 else Timeline(grids, main, reach, stretch + -stretch % period)


def _operands(stage: Stage) -> Iterator[tuple[bool, TimedGrid, Operand]]:
    for rule in stage.rules:
        yield True, TimedGrid(rule.head.grid, True), rule.head
        for clause in rule.clauses:
            yield from ((False, TimedGrid(x.grid, True), x) for x in clause.tails)
            yield from ((False, TimedGrid(x.grid, False), x) for x in clause.labels + clause.running)
            if clause.running:
                yield from ((False, TimedGrid(x.grid, False), x) for x in clause.prefixes()[1])
