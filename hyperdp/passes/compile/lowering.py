"""From a stage's rules to the shape that a kernel is compiled for, and the numbers that it reads."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from hyperdp import jit
from hyperdp.graph.rules import BY_ID, Clause, Operand, Rule, Stage
from hyperdp.graph.symbolic.affine import Affine, Axis, Index, Lookup, Opaque
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.passes.compile.borders import is_thin
from hyperdp.passes.compile.cones import column_axis
from hyperdp.passes.compile.layout import Layout, diagonal_picks, is_repeated, lane_axis, tile_for
from hyperdp.passes.compile.numbers import Environment, Numbers
from hyperdp.passes.compile.places import HIGH, LEFT, LOW, RIGHT, lanes_for
from hyperdp.passes.compile.shortcuts import Finder
from hyperdp.passes.compile.timeline import Timeline
from hyperdp.passes.kernels.shapes import (
    RUN_PLANES,
    STEP,
    Block,
    Computed,
    Dense,
    Factor,
    Form,
    InPlaceEntry,
    Loop,
    Pick,
    Sliding,
    StageShape,
    Sum,
)

_LANES_TO_SHARE = 2**13
"""With this many heads, a step is long enough to pay for the barriers of a team of threads."""


class Lowering(Numbers):
    """One lowered stage: its `shape`, and the numbers that its kernels read."""

    def __init__(
        self, environment: Environment, stage: Stage, timeline: Timeline | None, number: int
    ) -> None:
        """If the `timeline` has a clock for this `number`, the stage runs only the times from LOW to HIGH."""
        super().__init__(environment)
        self.stage, self._repeated = stage, is_repeated(stage)
        self.operands: dict[Factor, Operand] = {}
        self._nest: dict[Axis, Loop] = {}
        self.prepared: set[str] | None = None
        """The tables that shortcuts read before the first step; None if no shortcut prepares anything."""
        for role in "choices", "state", "detours":  # their slots must not depend on which query comes first
            self.port(role)
        self._clock = timeline.clocks.get(number) if timeline else None
        self._has_cone = bool(timeline and timeline.cone)
        is_cut = self._clock is not None and self._clock.axis is stage.step
        self.most_steps = timeline.stretch if timeline and is_cut else self.sizes.most(stage.step)
        step = self._within_stretch(stage.step, self.loop(stage.step, STEP, 1))
        self.shape = StageShape(
            step, tuple(self._block(environment.layout.bands.guarded(x)) for x in stage.rules)
        )

    def _within_stretch(self, axis: Axis, loop: Loop) -> Loop:
        if self._clock is None or self._clock.axis is not axis:
            return loop
        return self._between(loop, LOW, HIGH, self._clock.offset)

    def _within_cone(self, rule: Rule, axis: Axis, loop: Loop) -> Loop:
        place = self.environment.layout.items.get(rule.head.grid)
        if not (self._has_cone and self._clock and place and place.slides):
            return loop
        if column_axis(rule, place, self.sizes) is not axis:
            return loop
        return self._between(loop, LEFT, RIGHT, place.column(rule.head.index) - axis)

    def _between(self, loop: Loop, low: Affine, high: Affine, offset: Affine) -> Loop:
        start, stop = (self.form(x - offset, 0) for x in (low, high))
        return Loop(loop.name, (*loop.starts, start), (*loop.stops, stop))

    def _block(self, rule: Rule) -> Block:
        for axis in rule.loops:
            self._nest[axis] = self._nest.get(axis) or self.loop(axis, f"n{len(self._nest)}", 1)
        self._scores: dict[object, Factor] = {}  # of this rule alone, since loops are named within it
        plain = (clause for clause in rule.clauses if not (clause.axes or clause.when))
        self._always_read = {x.key for clause in plain for x in clause.labels}
        block = self._heads(rule)
        return block._replace(
            nest=tuple(self._nest[x] for x in rule.loops), when=tuple(map(self.formula, rule.when))
        )

    def _heads(self, rule: Rule) -> Block:
        lane = lane_axis(rule)
        if lane is not None and self.sizes.count(lane) is None and is_thin(rule, lane, self.stage.step):
            lane = None
        axes = [axis for axis in rule.axes if axis is not lane] + ([] if lane is None else [lane])
        loops = [self._within_cone(rule, x, self._loop(x, f"h{k}")) for k, x in enumerate(axes)]
        head, sums = self._factor(rule.head, True, ()), tuple(map(self._sum, rule.clauses))
        if lane is None:
            counts = [self.sizes.count(clause.axes[-1]) for clause in rule.clauses if clause.axes]
            width = max(map(lanes_for, counts), default=1) if self._repeated else jit.LANES
            is_long = self._repeated and None in counts
            return Block(head, tuple(loops), None, width, 1, False, sums, is_long=is_long)
        count = self.sizes.count(lane)
        width, tile = lanes_for(count), 1
        has_running = any(clause.running for clause in rule.clauses)
        if has_running and count and jit.vector_registers() <= 8 and 0 < count % jit.LANES <= 4 < count:
            width = 4  # a full vector is two of the processor's, so leave out the idle one
        has_conditions = bool(rule.when) or any(clause.when for clause in rule.clauses)
        if self._repeated and not (has_conditions or has_running):
            has_sums = any(clause.axes for clause in rule.clauses)
            tile = 2 if count is None else tile_for(-(-count // width)) if has_sums else 1
        place, index = self.environment.layout.items[rule.head.grid], rule.head.index
        row = index[place.order[-1]]
        whole = place.padded and count == place.shape[place.order[-1]] and row.terms == {lane: 1}
        whole = (
            whole
            and not rule.when
            and head.at.stride(loops[-1].name) == 1
            and -(-(count or 0) // width) % tile == 0
        )
        block = Block(head, tuple(loops[:-1]), loops[-1], width, tile, whole, sums)
        is_wide = self._has_cone and place.slides and place.pitch >= _LANES_TO_SHARE and len(loops) == 1
        block = block._replace(is_long=self._repeated and count is None, is_wide=is_wide)
        if not (self._repeated and self.environment.shortcuts) or has_conditions or rule.loops:
            return block
        finder = Finder(self, self.stage.step, self.most_steps, self.operands, rule, lane, block)
        shortcut = finder.shortcut()
        if isinstance(shortcut, Dense | Sliding):
            self.prepared = (self.prepared or set()) | finder.tables
        return block._replace(shortcut=shortcut)

    def _sum(self, clause: Clause) -> Sum:
        loops = tuple(self._loop(axis, f"a{k}") for k, axis in enumerate(clause.axes))
        factors = [self._factor(tail, True, clause.axes) for tail in clause.tails]
        factors += [self._factor(label, False, clause.axes) for label in clause.labels]
        running = tuple(self._factor(label, False, clause.axes) for label in clause.running)
        # Common factors are hoisted behind one test of all bounds, which ragged bounds do not allow.
        ragged = any(
            isinstance(atom, Opaque) or atom in clause.axes
            for inner in clause.axes[1:]
            for bound in inner.bounds
            for atom in bound.terms
        )
        when = [*itertools.takewhile(lambda x: not ragged and not any(map(x.uses, clause.axes)), clause.when)]
        each = clause.when[len(when) :]
        for is_varying in False, True:  # one weight for each group, since a weight can cost an exp
            if scores := [x for x in clause.scores if any(map(x.uses, clause.axes)) == is_varying]:
                factors.append(self._factor(functools.reduce(operator.add, scores), False, clause.axes))
        # A factor that the head reads in any case is in range, even where the sum has no alternative.
        safe = {self._scores[key] for key in self._always_read & self._scores.keys()}
        varies = [
            ((ragged or bool(each)) and x not in safe) or any(x.at.uses(loop.name) for loop in loops)
            for x in factors
        ]
        common, varying = (
            tuple(f for f, v in zip(factors, varies, strict=True) if v == side) for side in (False, True)
        )
        scratch = None
        if running:
            low, high = self.sizes.range_of(clause.axes[0])
            scratch = self.reserve(RUN_PLANES * jit.LANES * max(high + 1 - min(low, 0), 0))
        number, values = clause.origin or self.environment.clauses[id(clause)]
        row = [Form(self.slot(number)), *(self.form(x, 0) for x in values)]
        origin = (*row, *[Form(0)] * (self.environment.width - len(row)))
        for_all, for_each = (tuple(map(self.formula, part)) for part in (when, each))
        return Sum(loops, common, varying, running, scratch, origin, for_all, for_each, ragged)

    def _loop(self, axis: Axis, name: str) -> Loop:
        is_known = self._repeated and self.sizes.count(axis) is not None
        return self._within_stretch(axis, self.loop(axis, name, jit.LANES if is_known else -1))

    def _factor(self, operand: Operand | Formula, is_item: bool, axes: Sequence[Axis]) -> Factor:
        """Alternatives that read the same score get the same factor, so that a kernel can read it once."""
        if any(map(operand.uses, axes)) or is_item or getattr(operand, "grid", None) == BY_ID:
            return self._new_factor(operand, is_item, axes)
        if operand.key not in self._scores:
            self._scores[operand.key] = self._new_factor(operand, is_item, axes)
        return self._scores[operand.key]

    def _new_factor(self, operand: Operand | Formula, is_item: bool, axes: Sequence[Axis]) -> Factor:
        layout = self.environment.layout
        if isinstance(operand, Formula):
            return _computed(self.formula(operand), None)
        if operand.grid == BY_ID:
            return Factor(
                self.form(_compact(layout, operand.index[0], is_item, self.stage.step, axes), 0), is_item
            )
        place = (layout.items if is_item else layout.labels)[operand.grid]
        pick = None
        name, index = operand.grid, operand.index
        if is_item and diagonal_picks(name) in self.environment.picks:
            name, index = diagonal_picks(name), (index[0] + index[1], index[0])
        if name in self.environment.picks:
            *row, last = (self.form(x, 0) for x in index)
            pick = Pick(self.port("pick", name), tuple(row), last)
        if not is_item and (size := layout.in_place.get(operand.grid)):
            coordinates = tuple(self.form(x, 0) for x in operand.index)
            entry = InPlaceEntry(
                self.port("scores", operand.grid), "f32" if size == 4 else "f64", coordinates
            )
            return _computed(Formula("read", (entry,), "real"), pick)
        has_column = self._has_cone and is_item and place.slides
        column = self.form(place.column(operand.index), 0) if has_column else None
        table = None if is_item else self.table_number(operand.grid)
        factor = Factor(self.address(place, operand.index), is_item, pick, None, column, table)
        self.operands[factor] = operand
        return factor

    def nanoseconds(self) -> float:
        """A rough upper estimate of the time of an inside pass."""
        edges = min(self.sizes.most_edges(self.stage), 1e200)  # nested axes can pass the range of a float
        turns = min(sum(self.sizes.most(self.stage.step, *rule.loops) for rule in self.stage.rules), 1e200)
        return 10 * turns + edges / (4 if any(rule.formulas for rule in self.stage.rules) else 16)


def _computed(score: Formula, pick: Pick | None) -> Factor:
    return Factor(Form(0, ((1, Computed(score)),)), False, pick, score)


def _compact(layout: Layout, lookup: Affine, is_item: bool, row: Axis, axes: Sequence[Axis]) -> Affine:
    """The addresses for a CSR column. If each row is constant or consecutive, its first is enough."""
    assert isinstance(lookup, Lookup)
    addresses = layout.addresses(lookup.index.values.astype(np.int64), is_item)
    if not axes or not len(addresses) or not lookup.uses(axes[0]):
        return Index(addresses)[lookup.at]
    starts = lookup.at.evaluate({row: np.arange(row.span({})[1]), axes[0]: 0}).clip(max=len(addresses))
    within = np.ones(len(addresses) + 1, bool)
    within[starts] = False
    moves = np.diff(addresses)[within[1:-1]]
    for stride in (0, 1):
        if (moves == stride).all():
            return Index(addresses[starts.clip(max=len(addresses) - 1)])[row] + axes[0] * stride
    return Index(addresses)[lookup.at]
