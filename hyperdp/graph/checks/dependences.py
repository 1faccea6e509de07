"""Dependence analysis: where one rule sets an item that another reads or sets, and which comes first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hyperdp.graph.checks.demands import Region
from hyperdp.graph.rules import Operand, Rule, Stage, common_depth
from hyperdp.graph.symbolic.affine import Affine, Axis
from hyperdp.graph.symbolic.conditions import cases
from hyperdp.graph.symbolic.inequalities import System, equal, is_empty, solved, within


class Statement(NamedTuple):
    """A rule, its position in program order, and the nest of repeats around it."""

    number: int
    rule: Rule
    nest: tuple[Axis, ...]

    @property
    def heads(self) -> Region:
        return Region(self.nest + self.rule.axes, self.rule.when)

    def reads(self) -> Iterator[tuple[Operand, Region]]:
        heads = self.heads
        for clause in self.rule.clauses:
            edges = Region(heads.axes + clause.axes, heads.conditions + clause.when)
            yield from ((tail, edges) for tail in clause.tails)


def statements_of(stages: Sequence[Stage]) -> list[Statement]:
    rules = [(rule, (stage.step, *rule.loops)) for stage in stages for rule in stage.rules]
    return [Statement(number, rule, nest) for number, (rule, nest) in enumerate(rules)]


class Meeting(NamedTuple):
    """A dependence polyhedron: where `system` holds, the writer at iteration `at` sets the reader's item."""

    system: System
    at: dict[Affine, Affine]

    def where(self, more: System) -> Meeting | None:
        return None if is_empty(system := self.system + more) else Meeting(system, self.at)

    def lead(self, axis: Axis) -> Affine:
        """The dependence distance along a shared repeat: the reader's iteration minus the writer's."""
        return axis - self.at[axis]

    def by_level(self, axes: Sequence[Axis], sign: int) -> Iterator[tuple[int, Meeting]]:
        """Split by the loop that carries the dependence, with the writer earlier (+1) or later (-1).

        The last level, `len(axes)`, is the loop-independent part: both are in the same iteration.
        """
        same: Meeting | None = self
        for level, axis in enumerate(axes):
            if same and (found := same.where([self.lead(axis) * sign - 1])):
                yield level, found
            same = same and same.where(equal(self.lead(axis), 0))
        if same:
            yield len(axes), same


def written_by(writer: Statement, item: Operand) -> tuple[System, Region, dict[Affine, Affine], bool]:
    """Solve for the iteration at which `writer` sets `item`.

    Returns the inequalities and the conditions under which it does, the values of its axes there, and whether
    the item determines those values. If not, some of them are new unknowns.
    """
    heads = writer.heads
    unknowns: dict[Affine, Affine] = {axis: Axis(0, name=axis.name) for axis in heads.axes}
    zeros = [x.substitute(unknowns) - y for x, y in zip(writer.rule.head.index, item.index, strict=True)]
    zeros += [(x - x.starts[0]).substitute(unknowns) for x in heads.axes if x.has_one_value]
    solutions, zeros = solved(zeros, reversed(unknowns.values()))
    at = {axis: solutions.get(unknown, unknown) for axis, unknown in unknowns.items()}
    system = [x.substitute(at) for x in within(heads.axes)] + [x for zero in zeros for x in equal(zero, 0)]
    conditions = tuple(x.substitute(at) for x in heads.conditions)
    return system, Region((), conditions), at, len(solutions) == len(unknowns)


def meetings(writer: Statement, item: Operand, region: Region) -> Iterator[Meeting]:
    """The cases in which `writer` sets `item`, for the points of `region` at which the item is accessed."""
    if writer.rule.head.grid == item.grid:
        system, where, at, _ = written_by(writer, item)
        if not is_empty(system := within(region.axes) + system):
            found = cases(region.conditions + where.conditions, system)
            yield from (Meeting(x, at) for x in found if not is_empty(x))


def flows(writer: Statement, reader: Statement, in_time: bool) -> Iterator[tuple[int, Meeting]]:
    """Dependences by level: reads after the write if `in_time`, and otherwise reads before the write."""
    shared = reader.nest[: common_depth(writer.nest, reader.nest)]
    for tail, region in reader.reads():
        for meeting in meetings(writer, tail, region):
            for level, found in meeting.by_level(shared, 1 if in_time else -1):
                if level < len(shared) or (writer.number < reader.number) == in_time:
                    yield level, found


def collisions(first: Statement, second: Statement) -> Iterator[Meeting]:
    """Output dependences: both statements set the same item, or one does at two different points."""
    axes = second.heads.axes
    for meeting in meetings(first, second.rule.head, second.heads):
        if first.number != second.number:
            yield meeting
        else:
            yield from (found for level, found in meeting.by_level(axes, 1) if level < len(axes))
