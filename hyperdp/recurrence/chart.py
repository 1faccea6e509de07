"""The grids and rules of a recurrence, as they are collected."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hyperdp.errors import ChartError
from hyperdp.graph.affine import Affine, Axis, Length, Size
from hyperdp.graph.conditions import undecided
from hyperdp.graph.formulas import Formula, formula
from hyperdp.graph.inequalities import within
from hyperdp.graph.rules import Clause, Operand, Rule, Stage, once
from hyperdp.recurrence.expressions import Restart
from hyperdp.recurrence.values import Table
from hyperdp.recurrence.ways import Expander, Item, Ways, may_fail

ROOT = "(result)"


class Reading(NamedTuple):
    """What a function's body has shown so far: which arguments hold integers, and whether it has costs."""

    integers: frozenset[str] = frozenset()
    is_cost: bool = False


class Chart:
    """`derived` has each extent of a grid that is no sum of sizes, as a size of its own."""

    def __init__(self, reading: Reading, skips_prints: bool) -> None:
        self.reading, self.skips_prints, self.returned_at = reading, skips_prints, ""
        self.shapes: dict[str, tuple[Affine, ...]] = {}
        self.derived: dict[Size, Affine] = {}
        self.conditions: list[Formula] = []
        self._loops: list[Axis] = []
        self._rules: list[Rule] = []
        self._has_chosen = False

    def choose(self, is_cost: bool) -> None:
        if is_cost != self.reading.is_cost:
            if self._has_chosen or self.reading.is_cost:
                raise ChartError("a recurrence has hd.max over scores or hd.min over costs, and not both")
            raise Restart(self.reading._replace(is_cost=True))
        self._has_chosen = True

    def needs_integers(self, found: Formula) -> None:
        if names := {node.args[0].grid for node in found.nodes if node.op == "read" and node.kind == "real"}:
            raise Restart(self.reading._replace(integers=self.reading.integers | names))

    def new_grid(self, name: str, grid: Table, where: str) -> Table:
        if self._loops or self.conditions:
            raise ChartError("make a grid before the loops and outside any if; give it an axis for each loop")
        if name in self.shapes:
            raise ChartError(f"there is a grid named {name} already: give this one another name")
        if name.startswith("_") or name in ("locate", "feasible", "log_partition"):
            raise ChartError(f"{name} cannot name a grid: rename it")
        self.shapes[name] = tuple(self._extent(x, f"{name}.shape[{k}]") for k, x in enumerate(grid.shape))
        for extent in filter(may_fail, grid.shape):
            self._check(extent, Operand(f"(size {len(self.shapes)} of {name})", (), where))
        return Table(name, self.shapes[name], None)

    def _check(self, extent: Affine, item: Operand) -> None:
        """Only rules are checked, so an extent that may fail becomes the condition of one."""
        self.shapes[item.grid] = ()
        self._rules.append(Rule(item, (), (), (), (formula(extent) < 0,)))

    def _extent(self, extent: Affine, name: str) -> Affine:
        if not extent.terms and extent.constant < 0:
            raise ChartError(f"a grid cannot have the extent {extent}")
        if all(isinstance(atom, Size) and factor > 0 for atom, factor in extent.terms.items()):
            return extent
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
        """For an expression that Python would evaluate many times, or only sometimes."""
        count = len(self._rules)
        yield
        if len(self._rules) > count:
            raise ChartError("a helper that sets items must be called on a line of its own")

    def set(self, head: Item, ways: Ways) -> None:
        given = within(self._loops)
        if (when := undecided(self.conditions, given)) is None:
            return

        def add(operand: Operand, clauses: list[Clause]) -> Operand:
            self._rules.append(Rule(operand, (), tuple(clauses), tuple(self._loops), when))
            return operand

        def new_item(clauses: list[Clause]) -> Operand:
            name = f"(choice {len(self.shapes)} for {head.operand.grid})"
            self.shapes[name] = head.shape
            return add(replace(head.operand, grid=name), clauses)

        add(head.operand, Expander(self.reading.is_cost, new_item).clauses(ways, given, when))

    def finish(self, result: Ways) -> tuple[tuple[Stage, ...], Operand]:
        """The stages, and the root."""
        self.shapes[ROOT], root = (), Operand(ROOT, (), self.returned_at)
        self.set(Item(root, ()), result)
        stages: list[Stage] = []
        for step, rules in itertools.groupby(self._rules, lambda rule: rule.loops[:1]):
            inner = [replace(rule, loops=rule.loops[1:]) for rule in rules]
            stages += [Stage(step[0], tuple(inner))] if step else map(once, inner)
        return tuple(stages), root
