"""Decides whether a chart can be checkpointed: run a stretch of steps at a time, in little storage.

Time is the row of a grid, which in an alignment is a diagonal. A grid slides if the chart's main stage sets
one of its rows at each step, or reads its table there, and looks only a few rows back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hyperdp.graph.grids import tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Operand, Stage, placed
from hyperdp.graph.symbolic.affine import Affine, Axis, Length, affine
from hyperdp.graph.symbolic.inequalities import implies, is_empty, within
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.cones import Cone, cone_of
from hyperdp.passes.compile.places import GridKey, Place

_ENDLESS, _FAR = 2**48, 2**24
_FLOATS_A_STRETCH = 2**16
"""Chosen so that a stretch, with all its planes, roughly fills the L2 cache."""
_FLOATS_A_SLAB = 2**18
"""A wide stretch is far larger than the cache. A slab fits, and takes longer than Python does to start it."""
_FLOATS_OF_CHECKPOINTS = 2**23
"""Beyond this, stretches grow until they take as much storage as the checkpoints do."""


class Clock(NamedTuple):
    """The time of a stage is `axis + offset`. The axis is its step, or one of its only rule."""

    axis: Axis
    offset: Affine


class Timeline(NamedTuple):
    """How a chart runs in stretches of `stretch` rows, up to the row `end`.

    `grids` maps each grid that slides to how many rows back it is read, at most `reach`. Each stretch runs
    its part of the stages that have `clocks`. The stages before those touch only the first stretch, and the
    stages after them only the last `reach` rows. A forward pass takes a stretch `slab` rows at a time.
    """

    grids: dict[GridKey, int]
    clocks: dict[int, Clock]
    reach: int
    stretch: int
    end: Affine
    slab: int
    cone: Cone | None
    is_linear: bool
    """Whether all that follows the first stretch is linear in the rows that are carried, along one length."""

    @property
    def stages(self) -> slice:
        return slice(min(self.clocks), max(self.clocks) + 1)


class _Use(NamedTuple):
    is_head: bool
    grid: GridKey
    operand: Operand


def timeline_of(
    program: Program, root: Operand, sizes: Sizes, places: Mapping[GridKey, Place]
) -> Timeline | None:
    """The chart's timeline, or None. `places` has the layout of each grid when it is stored whole."""
    if not sizes.lengths or any(x.operand.grid == BY_ID for stage in program.stages for x in _uses(stage)):
        return None
    endless = Sizes(sizes.fixed, dict.fromkeys(sizes.lengths, _ENDLESS))
    main = max(range(len(program.stages)), key=lambda k: endless.most_edges(program.stages[k]))
    counts = _sliding(program, program.stages[main], endless, places)
    ends = {count.key: count for grid, count in counts.items() if grid.is_item}
    if len(ends) != 1 or GridKey(root.grid, True) in counts:
        return None
    (end,) = ends.values()
    grids = {grid: 0 for grid, count in counts.items() if endless.range_of(count - end)[1] <= 0}

    def rows(stage: Stage) -> list[tuple[_Use, Affine]]:
        return [(x, places[x.grid].row(x.operand.index)) for x in _uses(stage) if x.grid in grids]

    def stays_at_its_end(number: int) -> bool:
        if number < main:
            return all(endless.range_of(row)[1] < _FAR for _, row in rows(program.stages[number]))
        return all(
            not x.is_head and endless.range_of(end - row)[1] < _FAR for x, row in rows(program.stages[number])
        )

    running = [k for k in range(len(program.stages)) if k == main or not stays_at_its_end(k)]
    clocks, start = dict[int, Clock](), 0
    for number, stage in enumerate(program.stages):
        if number < running[0]:
            start = max([start, *(endless.range_of(row)[1] for _, row in rows(stage))])
            continue
        if number <= running[-1]:
            if (clock := _clock_of(stage, rows(stage), end)) is None:
                return None
            clocks[number] = clock
        time = clocks[number].axis + clocks[number].offset if number in clocks else end
        for use, row in rows(stage):
            low, high = endless.range_of(row - time)
            if high > 0 or low < -(0 if use.is_head else _FAR):
                return None
            grids[use.grid] = max(grids[use.grid], -low)
    if _share_whole_grids([program.stages[number] for number in clocks], grids):
        return None
    reach, period = max([1, *grids.values()]), 64
    for number, stage in enumerate(program.stages):
        for clause in (clause for rule in stage.rules for clause in rule.clauses if clause.running):
            low, high = endless.range_of(clause.axes[0])
            reach = max(reach, high + 1)
            # A moving window starts afresh at multiples of its length; a stretch must start at one too.
            period = math.lcm(period, high + 1) if low == high and number in clocks else period
    windows = {places[grid]: back for grid, back in grids.items()}
    reach += -reach % (
        64 // math.gcd(64, *(x.pitch for x in windows))
    )  # so that rows start on a word of marks
    stretch = _stretch(windows, max(12 * reach, start + 1), sizes.range_of(end)[1])
    stretch += -stretch % period
    items = {grid.name: places[grid] for grid in grids if grid.is_item}
    is_one_chain = all(len(clause.tails) < 2 for rule in program.rules for clause in rule.clauses)
    cone = cone_of([program.stages[k] for k in clocks], root, items, endless) if is_one_chain else None
    slab = min(_rows_for(_FLOATS_A_SLAB, windows, max(8 * max(grids.values()), start + 1)), stretch)
    if stretch > 2**28:
        return None
    is_by_rows = len(sizes.lengths) == 1 and not (cone or any(x.is_sheared for x in windows))
    is_carried = any(grids[GridKey(name, True)] for name in items)
    timeline = Timeline(grids, clocks, reach, stretch, end, slab if cone else stretch, cone, False)
    return timeline._replace(
        is_linear=is_by_rows and is_carried and _is_linear(program, root, timeline, sizes)
    )


def _is_linear(program: Program, root: Operand, timeline: Timeline, sizes: Sizes) -> bool:
    """Whether each edge after the first stretch has one tail, and no path goes round the rows that slide."""
    sliding, (first, stop) = (
        {x.name for x in timeline.grids if x.is_item},
        (timeline.stages.start, timeline.stages.stop),
    )
    earlier, later = (
        {rule.head.grid for x in part for rule in x.rules}
        for part in (program.stages[:stop], program.stages[stop:])
    )
    for number, stage in enumerate(program.stages[first:], first):
        clock = timeline.clocks.get(number)
        time, allowed = (
            (clock.axis + clock.offset, sliding) if clock else (timeline.end, sliding | later - earlier)
        )
        for _, rule, clause, axes, _ in placed([stage]):
            is_plain = len(clause.tails) == 1 and {rule.head.grid, clause.tails[0].grid} <= allowed
            late = [x.substitute(sizes.fixed) for x in (time - timeline.stretch, *within(axes))]
            if not (is_plain or is_empty(late)):
                return False
    return root.grid in later - earlier


def _sliding(
    program: Program, main: Stage, sizes: Sizes, places: Mapping[GridKey, Place]
) -> dict[GridKey, Affine]:
    """The grids whose rows move with the main stage's step, and how many rows each has."""
    counts, refused = dict[GridKey, Affine](), set[GridKey]()
    written = {x.grid for x in _uses(main) if x.is_head}
    for _, grid, operand in _uses(main):
        table = (tables_of(program.items) if grid.is_item else program.tables)[grid.name]
        if not places[grid].row_weights or (
            grid not in written if grid.is_item else grid.name in program.read
        ):
            continue
        low, high = sizes.range_of(places[grid].row(operand.index) - main.step)
        counts[grid] = places[grid].row(tuple(affine(x) - 1 for x in table.shape)) + 1
        if max(-low, high) > _FAR or not any(isinstance(x, Length) for x in counts[grid].terms):
            refused.add(grid)
    return {grid: count for grid, count in counts.items() if grid not in refused}


def _clock_of(stage: Stage, rows: list[tuple[_Use, Affine]], end: Affine) -> Clock | None:
    """The clock that tells the row of the stage's first sliding head, or without one of its first read."""
    if not rows:
        return None
    time, step = max(rows, key=lambda pair: pair[0].is_head)[1], stage.step
    used = [x for x in time.variables() if isinstance(x, Axis)]
    is_once, rule = implies(within([step]), step.starts[0] - step), stage.rules[0]
    if used == [step] and time.terms.get(step) == 1:
        clock, axes = Clock(step, time - step), [step]
    elif is_once and not used:
        clock, axes = Clock(step, time - step.starts[0]), [step]
    elif (
        is_once
        and len(stage.rules) == 1
        and not rule.loops
        and used == [*rule.axes[:1]]
        and time.terms.get(used[0]) == 1
    ):
        clock, axes = Clock(used[0], time - used[0]), [step, used[0]]
    else:
        return None
    time = clock.axis + clock.offset
    return clock if implies(within(axes), time) and implies(within(axes), end - time - 1) else None


def _share_whole_grids(stages: list[Stage], sliding: Mapping[GridKey, int]) -> bool:
    """Whether one of these stages reads what another sets in a grid that has no time, and so too early."""
    written = [{x.grid for x in _uses(stage) if x.is_head} - sliding.keys() for stage in stages]
    read = [{x.grid for x in _uses(stage) if not x.is_head} for stage in stages]
    return any(a & b for k, a in enumerate(written) for m, b in enumerate(read) if k != m)


def _stretch(windows: Mapping[Place, int], least: int, rows: int) -> int:
    pitch = max(sum(x.pitch for x in windows), 1)
    saved = sum(x.overhang + x.pitch * back for x, back in windows.items())
    stretch = _rows_for(_FLOATS_A_STRETCH, windows, max(least, 128))
    if rows // stretch * saved > _FLOATS_OF_CHECKPOINTS:
        stretch = max(stretch, min(rows * saved // _FLOATS_OF_CHECKPOINTS, math.isqrt(rows * saved // pitch)))
    return stretch


def _rows_for(floats: int, windows: Mapping[Place, int], least: int) -> int:
    """As many rows as fill these floats, and enough to dwarf the overhang, which is copied along."""
    pitch = max(sum(x.pitch for x in windows), 1)
    return max(least, floats // pitch, 8 * sum(x.overhang for x in windows) // pitch)


def _uses(stage: Stage) -> Iterator[_Use]:
    for rule in stage.rules:
        yield _Use(True, GridKey(rule.head.grid, True), rule.head)
        for clause in rule.clauses:
            yield from (_Use(False, GridKey(x.grid, True), x) for x in clause.tails)
            labels = [*clause.labels, *clause.running, *(clause.prefixes()[1] if clause.running else ())]
            yield from (_Use(False, GridKey(x.grid, False), x) for x in labels if isinstance(x, Operand))
