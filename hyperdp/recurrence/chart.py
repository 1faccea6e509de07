"""The grids and rules of a recurrence, as they are collected."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hyperdp.errors import ChartError
from hyperdp.graph.checks.pointwise import located
from hyperdp.graph.rules import Clause, Operand, Rule, Stage, once
from hyperdp.graph.symbolic.affine import Affine, Axis, Length, Size
from hyperdp.graph.symbolic.conditions import undecided
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.graph.symbolic.inequalities import within
from hyperdp.recurrence.expressions import Restart
from hyperdp.recurrence.shapes import simplest
from hyperdp.recurrence.source import SourceError
from hyperdp.recurrence.values import ArrayView
from hyperdp.recurrence.ways import Choice, Expander, Item, Moment, Ways, items_in, may_fail, reading_only

ROOT = "(result)"


class Reading(NamedTuple):
    """The assumptions under which a body is traced: which arguments are integers, and whether it has costs.

    When the body contradicts them, a `Restart` carries the corrected ones.
    """

    integers: frozenset[str] = frozenset()
    is_cost: bool = False


class _Assignment(NamedTuple):
    head: Item
    ways: Ways
    loops: tuple[Axis, ...]
    conditions: tuple[Formula, ...]

    def may_overtake(self, item: Item, depth: int) -> bool:
        """Whether it may set `item`, which was read earlier, inside the outermost `depth` of its loops."""
        if self.head.operand.grid != item.operand.grid:
            return False
        gaps = [x - y for x, y in zip(self.head.operand.index, item.operand.index, strict=True)]
        return len(self.loops) > depth or not any(gap.constant and not gap.terms for gap in gaps)


class Chart:
    """Collects grids and assignments. An extent that is not a sum of sizes gets a new size, in `derived`."""

    def __init__(self, reading: Reading, skips_prints: bool) -> None:
        self.reading, self.skips_prints, self.returned_at = reading, skips_prints, ""
        self.shapes: dict[str, tuple[Affine, ...]] = {}
        self.derived: dict[Size, Affine] = {}
        self.conditions: list[Formula] = []
        self._loops: list[Axis] = []
        self._assignments: list[_Assignment] = []
        self._has_chosen = False

    @property
    def moment(self) -> Moment:
        return Moment(len(self._assignments), len(self._loops))

    def choose(self, is_cost: bool) -> None:
        if is_cost != self.reading.is_cost:
            if self._has_chosen or self.reading.is_cost:
                raise ChartError("a recurrence has hd.max over scores or hd.min over costs, and not both")
            raise Restart(self.reading._replace(is_cost=True))
        self._has_chosen = True

    def needs_integers(self, found: Formula) -> None:
        if names := {node.args[0].grid for node in found.nodes if node.op == "read" and node.kind == "real"}:
            raise Restart(self.reading._replace(integers=self.reading.integers | names))

    def new_grid(self, name: str, grid: ArrayView, where: str) -> ArrayView:
        if self._loops:
            raise ChartError("make a grid before the loops; give it an axis for each loop")
        if name in self.shapes:
            raise ChartError(f"there is a grid named {name} already: give this one another name")
        if name.startswith("_") or name in ("locate", "feasible", "log_partition"):
            raise ChartError(f"{name} cannot name a grid: rename it")
        self.shapes[name] = tuple(self._extent(x, f"{name}.shape[{k}]") for k, x in enumerate(grid.shape))
        for extent, size in zip(grid.shape, self.shapes[name], strict=True):
            if may_fail(extent):  # only rules are checked, so put it in a dummy rule's false condition
                item = Operand(f"(size {len(self.shapes)} of {name})", (), where)
                self.shapes[item.grid] = ()
                with self.given(formula(extent) > size):
                    self.set(Item(item, ()), Choice(()))
        return ArrayView(name, self.shapes[name], None)

    def _extent(self, extent: Affine, name: str) -> Affine:
        if not extent.terms and extent.constant < 0:
            raise ChartError(f"a grid cannot have the extent {extent}")
        if all(isinstance(atom, Size) and factor > 0 for atom, factor in extent.terms.items()):
            return simplest(extent)
        size = next((size for size, x in self.derived.items() if x.key == extent.key), None)
        size = Length(name, least=0) if size is None else size
        self.derived[size] = extent
        return size

    @contextlib.contextmanager
    def repeating(self, axis: Axis) -> Iterator[None]:
        self._loops.append(axis)
        yield
        self._loops.pop()

    @contextlib.contextmanager
    def given(self, condition: Formula) -> Iterator[None]:
        self.conditions.append(condition)
        yield
        self.conditions.pop()

    @contextlib.contextmanager
    def setting_nothing(self) -> Iterator[None]:
        """Forbids setting items within an expression that Python would evaluate many times, or not at all."""
        count = len(self._assignments)
        yield
        if len(self._assignments) > count:
            raise ChartError("a helper that sets items must be called on a line of its own")

    def set(self, head: Item, ways: Ways) -> None:
        self._assignments.append(_Assignment(head, ways, tuple(self._loops), tuple(self.conditions)))

    def finish(self, result: Ways) -> tuple[tuple[Stage, ...], Operand]:
        """The stages, and the root. Rules are made only now, since most traces end in a `Restart`."""
        self.shapes[ROOT], root = (), Operand(ROOT, (), self.returned_at)
        self.set(Item(root, ()), result)
        stages: list[Stage] = []
        for step, rules in itertools.groupby(self._rules(), lambda rule: rule.loops[:1]):
            inner = [replace(rule, loops=rule.loops[1:]) for rule in rules]
            stages += [Stage(step[0], tuple(inner))] if step else map(once, inner)
        return tuple(stages), root

    def _rules(self) -> Iterator[Rule]:
        early: defaultdict[int, list[Rule]] = defaultdict(list)
        for number, assignment in enumerate(self._assignments):
            for item in items_in(assignment.ways):
                first, depth = item.read_at or (number, 0)
                if any(x.may_overtake(item, depth) for x in self._assignments[first:number]):
                    early[first] += self._early_read(assignment, item, depth)
        for number, assignment in enumerate(self._assignments):
            yield from (*early[number], *self._rules_of(assignment))

    def _early_read(self, assignment: _Assignment, item: Item, depth: int) -> Iterator[Rule]:
        """Dummy rules that read `item` where a local name took it, to catch a read before it is set."""
        stand_in = self._stand_in(assignment.head)
        reading = assignment._replace(head=stand_in, ways=reading_only(assignment.ways, item))
        for rule in self._rules_of(reading):
            yield replace(rule, axes=rule.loops[depth:]).within(rule.loops[:depth], {})

    def _stand_in(self, head: Item) -> Item:
        """The item with the same index in a new internal grid, which is not shown to the user."""
        name = f"(choice {len(self.shapes)} for {head.operand.grid})"
        self.shapes[name] = head.shape
        return Item(replace(head.operand, grid=name), head.shape)

    def _rules_of(self, assignment: _Assignment) -> list[Rule]:
        head, ways, loops, conditions = assignment
        rules: list[Rule] = []
        if (when := undecided(conditions, within(loops))) is None:
            return rules

        def add(operand: Operand, clauses: list[Clause]) -> Operand:
            rules.append(Rule(operand, (), tuple(clauses), loops, when))
            return operand

        def new_item(clauses: list[Clause]) -> Operand:
            return add(self._stand_in(head).operand, clauses)

        try:
            add(head.operand, Expander(self.reading.is_cost, new_item).clauses(ways, within(loops), when))
        except ChartError as error:
            raise SourceError(located(head.operand.where, str(error))) from None
        return rules
