"""From a stage's rules to the shape that a kernel is compiled for, and the numbers that it reads."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hyperdp import jit
from hyperdp.graph.rules import BY_ID, Clause, Operand, Origin, Rule, Stage
from hyperdp.graph.symbolic.affine import Affine, Axis, Index, Lookup, Opaque, affine
from hyperdp.graph.symbolic.formulas import Formula, Term
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.compile.layout import Layout, Place, is_repeated, lane_axis, lanes_for, tile_for
from hyperdp.passes.compile.shortcuts import Finder
from hyperdp.passes.compile.timeline import HIGH, LOW
from hyperdp.passes.kernels.shapes import (
    RUN_PLANES,
    STEP,
    Block,
    Computed,
    Dense,
    Entry,
    Factor,
    Fetch,
    Form,
    Loop,
    Number,
    Pick,
    Sliding,
    Slot,
    StageShape,
    Sum,
)


class Environment(NamedTuple):
    """`variables` are the sizes that kernels read from the context."""

    layout: Layout
    sizes: Sizes
    variables: list[Affine]
    picks: tuple[str, ...]
    port: Callable[[str, str], int]
    shortcuts: bool
    clauses: dict[int, Origin]
    """Of a program that is run as it was stated, by the `id` of each clause."""
    width: int
    """Of a row of choices."""


class Numbers:
    """The run-time numbers of one kernel, and the forms that refer to them."""

    def __init__(self, environment: Environment) -> None:
        self.environment, self.sizes = environment, environment.sizes
        self.values: list[int] = []
        self._sums = itertools.count()
        self._ports: dict[tuple[str, str], Slot] = {}
        self.vectors: list[Index] = []  # kept alive, since `values` holds their addresses
        self.names: dict[Affine, str | int] = {length: k for k, length in enumerate(environment.variables)}

    def slot(self, value: int) -> Slot:
        """A term of an address may pass int64 where the whole does not, so it wraps round as kernels do."""
        self.values.append((value + 2**63) % 2**64 - 2**63)
        return Slot(len(self.values) - 1)

    def part(self, start: int, size: int) -> Slot:
        return (self.slot(start), self.slot(size))[0]

    def address(self, place: Place, index: tuple[Affine, ...]) -> Form:
        form = self.form(place.address(index))
        return form._replace(grid=self.part(place.offset, place.size)) if jit.IS_CHECKED else form

    def port(self, role: str, name: str = "") -> Slot:
        if (role, name) not in self._ports:
            self._ports[role, name] = self.slot(self.environment.port(role, name))
        return self._ports[role, name]

    def form(self, expression: Affine | int, known_up_to: int = -1) -> Form:
        """Constants from 0 to `known_up_to`, and coefficients of 1 and -1, become part of the shape."""
        x = affine(expression).substitute(self.sizes.fixed)
        constant: Number = x.constant if 0 <= x.constant <= known_up_to else self.slot(x.constant)
        return Form(
            constant, tuple((c if abs(c) == 1 else self.slot(c), self._atom(a)) for a, c in x.terms.items())
        )

    def loop(self, axis: Axis, name: str, known_up_to: int) -> Loop:
        self.names[axis] = name
        starts = tuple(self.form(bound, max(known_up_to, 0)) for bound in axis.starts)
        return Loop(name, starts, tuple(self.form(bound, known_up_to) for bound in axis.stops))

    def formula(self, found: Formula) -> Formula:
        layout = self.environment.layout

        def leaf(node: Formula) -> Formula:
            first = node.args[0]
            if node.op == "index":
                return Formula(node.op, (self.form(first, 0),), node.kind)
            if node.op == "sum":
                loop = self.loop(first, f"s{next(self._sums)}", 0)
                return Formula(node.op, (loop, self.formula(node.args[1])), node.kind)
            label = self.address(layout.labels[first.grid], first.index) if node.kind == "real" else Form(0)
            return Formula(
                node.op, (Entry(self.address(layout.inputs[first.grid], first.index), label),), node.kind
            )

        return found.mapped(leaf)

    def _atom(self, atom: Affine) -> str | int | Fetch | Computed:
        if isinstance(atom, Term):
            return Computed(self.formula(atom.clipped))
        if not isinstance(atom, Lookup):
            return self.names[atom]
        vector = atom.index.values
        self.vectors.append(atom.index)
        return Fetch(
            self.part(vector.ctypes.data, len(vector)),
            "i32" if vector.itemsize == 4 else "i64",
            self.form(atom.at, 0),
        )


class Lowering(Numbers):
    def __init__(self, environment: Environment, stage: Stage, stretch: int | None) -> None:
        """With a `stretch`, the stage runs at most that many steps at a time: those from LOW to HIGH."""
        super().__init__(environment)
        self.stage, self._repeated = stage, is_repeated(stage)
        self.operands: dict[Factor, Operand] = {}
        self._nest: dict[Axis, Loop] = {}
        self.prepared: set[str] | None = None
        """The tables that shortcuts read before the first step; None if no shortcut prepares anything."""
        for role in "choices", "state", "detours":  # their slots must not depend on which query comes first
            self.port(role)
        self.most_steps = stretch or self.sizes.most(stage.step)
        step = self.loop(stage.step, STEP, 1)
        if stretch:
            step = Loop(STEP, (*step.starts, self.form(LOW, 0)), (*step.stops, self.form(HIGH, 0)))
        self.shape = StageShape(step, tuple(map(self._block, stage.rules)))

    def _block(self, rule: Rule) -> Block:
        for axis in rule.loops:
            self._nest[axis] = self._nest.get(axis) or self.loop(axis, f"n{len(self._nest)}", 1)
        block = self._heads(rule)
        return block._replace(
            nest=tuple(self._nest[x] for x in rule.loops), when=tuple(map(self.formula, rule.when))
        )

    def _heads(self, rule: Rule) -> Block:
        lane = lane_axis(rule)
        axes = [axis for axis in rule.axes if axis is not lane] + ([] if lane is None else [lane])
        loops = [self._loop(axis, f"h{k}") for k, axis in enumerate(axes)]
        head, sums = self._factor(rule.head, True, ()), tuple(map(self._sum, rule.clauses))
        if lane is None:
            counts = [self.sizes.count(clause.axes[-1]) for clause in rule.clauses if clause.axes]
            width = max(map(lanes_for, counts), default=1) if self._repeated else jit.LANES
            return Block(head, tuple(loops), None, width, 1, False, sums)
        count = self.sizes.count(lane)
        width, tile = lanes_for(count), 1
        has_conditions = bool(rule.when) or any(clause.when for clause in rule.clauses)
        if self._repeated and not (has_conditions or any(clause.running for clause in rule.clauses)):
            tile = 2 if count is None else tile_for(-(-count // width))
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
        if not (self._repeated and self.environment.shortcuts) or has_conditions or rule.loops:
            return block
        finder = Finder(self, rule, lane, block)
        shortcut = finder.shortcut()
        if isinstance(shortcut, Dense | Sliding):
            self.prepared = (self.prepared or set()) | finder.tables
        return block._replace(shortcut=shortcut)

    def _sum(self, clause: Clause) -> Sum:
        loops = tuple(self._loop(axis, f"a{k}") for k, axis in enumerate(clause.axes))
        factors = [self._factor(tail, True, clause.axes) for tail in clause.tails]
        factors += [self._factor(label, False, clause.axes) for label in clause.labels]
        running = tuple(self._factor(label, False, clause.axes) for label in clause.running)
        # All bounds at once guard the common factors, but these need a point of the outer axes.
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
        varies = [
            ragged or bool(each) or any(factor.at.uses(loop.name) for loop in loops) for factor in factors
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
        conditions = (tuple(map(self.formula, part)) for part in (when, each))
        return Sum(loops, common, varying, running, scratch, origin, *conditions)

    def _loop(self, axis: Axis, name: str) -> Loop:
        return self.loop(
            axis, name, jit.LANES if self._repeated and self.sizes.count(axis) is not None else -1
        )

    def _factor(self, operand: Operand | Formula, is_item: bool, axes: Sequence[Axis]) -> Factor:
        layout = self.environment.layout
        if isinstance(operand, Formula):
            score = self.formula(operand)
            return Factor(Form(0, ((1, Computed(score)),)), False, None, score)
        if operand.grid == BY_ID:
            return Factor(
                self.form(_compact(layout, operand.index[0], is_item, self.stage.step, axes), 0), is_item
            )
        place = (layout.items if is_item else layout.labels)[operand.grid]
        pick = None
        if operand.grid in self.environment.picks:
            *row, column = (self.form(x, 0) for x in operand.index)
            pick = Pick(self.port("pick", operand.grid), tuple(row), column)
        factor = Factor(self.address(place, operand.index), is_item, pick)
        self.operands[factor] = operand
        return factor

    def nanoseconds(self) -> float:
        """Roughly what an inside pass takes at the most."""
        edges = min(self.sizes.most_edges(self.stage), 1e200)  # nested axes can pass the range of a float
        turns = min(sum(self.sizes.most(self.stage.step, *rule.loops) for rule in self.stage.rules), 1e200)
        return 10 * turns + edges / (4 if any(rule.formulas for rule in self.stage.rules) else 16)

    def reserve(self, count: int, is_own: bool = False) -> Slot:
        """Scratch that a team shares, or that each of its threads has for itself."""
        layout = self.environment.layout
        return self.part((layout.own if is_own else layout.scratch).reserve(count), count)


def _compact(layout: Layout, lookup: Affine, is_item: bool, row: Axis, axes: Sequence[Axis]) -> Affine:
    """The addresses for a column of CSR. One that stands still or counts up needs only the rows' starts."""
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
