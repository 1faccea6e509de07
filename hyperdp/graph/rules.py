"""How a chart is stored: stages that repeat rules, each a sum of products over affine indices.

    for step in stage.step, for rule in stage.rules, for each point of rule.axes where rule.when holds:
        head = sum over clauses, and over their axes where clause.when holds, of
               tails * labels * running labels * computed scores

Regular and irregular charts share this form. An irregular run of rows is a stage whose step is
the row and whose indices are lookups into CSR vectors.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme
from hyperdp.graph.symbolic.formulas import Formula

BY_ID = ""
"""In place of a grid's name: the single index is an id in the whole space, or `DROPPED` or `ABSENT`."""

DROPPED = -1
"""As a tail, drops the alternative. As a label, weighs one."""

ABSENT = -2
"""Pads an edge that has fewer tails or labels than its neighbours."""

Values: TypeAlias = Mapping[Affine, Affine | int]


@dataclass(frozen=True, eq=False)
class Operand:
    """An entry of a grid at affine indices. `where` is the "file:line" that states it, if that is known."""

    grid: str
    index: tuple[Affine, ...]
    where: str = ""

    @property
    def key(self) -> tuple[Any, ...]:
        return (self.grid, *[x.key for x in self.index])

    def uses(self, variable: Affine) -> bool:
        return any(coordinate.uses(variable) for coordinate in self.index)

    def substitute(self, values: Values) -> Operand:
        return replace(self, index=tuple(x.substitute(values) for x in self.index))

    def __repr__(self) -> str:
        return f"{self.grid}[{', '.join(map(repr, self.index))}]" if self.index else self.grid


class Origin(NamedTuple):
    """For a rewritten clause: the original clause's number, and its axes in terms of the new ones."""

    number: int
    values: tuple[Affine, ...]


@dataclass(frozen=True, eq=False)
class Clause:
    """One hyperedge for each point of `axes` at which the conditions `when` hold, tested in order.

    A clause with `running` labels has exactly one axis, and no condition on it. `scores` are log scores that
    kernels compute; only the compiler puts formulas among the running labels too.
    A `leaf` clause adds one to its head and is not an edge.
    """

    axes: tuple[Axis, ...] = ()
    tails: tuple[Operand, ...] = ()
    labels: tuple[Operand, ...] = ()
    running: tuple[Any, ...] = ()
    leaf: bool = False
    has_dropped: bool = False
    when: tuple[Formula, ...] = ()
    scores: tuple[Formula, ...] = ()
    origin: Origin | None = None

    def prefixes(self) -> tuple[Axis, list[Operand]]:
        """The positions from 0 to the stop of the axis, and the running labels as they are read there."""
        (axis,) = self.axes
        earlier = Axis(Extreme(True, axis.stops))
        return earlier, [label.substitute({axis: earlier}) for label in self.running]

    @property
    def operands(self) -> list[Operand]:
        return [x for x in (*self.tails, *self.labels, *self.running) if isinstance(x, Operand)]

    @property
    def formulas(self) -> list[Formula]:
        return [x for x in (*self.when, *self.scores, *self.running) if isinstance(x, Formula)]

    def substitute(self, values: Values) -> Clause:
        """A copy with `values` substituted throughout, including in the bounds of its axes."""
        axes, values = moved(self.axes, values)
        return self.over(axes, values)

    def over(self, axes: tuple[Axis, ...], values: Values) -> Clause:
        """A change of variables to `axes`. `values` gives the old axes in terms of the new."""

        def each(parts: Iterable[Any]) -> tuple[Any, ...]:
            return tuple(x.substitute(values) for x in parts)

        return replace(
            self,
            axes=axes,
            tails=each(self.tails),
            labels=each(self.labels),
            running=each(self.running),
            when=each(self.when),
            scores=each(self.scores),
            origin=self.origin and self.origin._replace(values=each(self.origin.values)),
        )


@dataclass(frozen=True, eq=False)
class Rule:
    """The heads along `axes` are set together. `loops` are the repeats between the stage's step and them.

    Neighbouring rules whose `loops` start with the same axes lie in the same repeats.
    """

    head: Operand
    axes: tuple[Axis, ...]
    clauses: tuple[Clause, ...]
    loops: tuple[Axis, ...] = ()
    when: tuple[Formula, ...] = ()

    def expressions(self) -> Iterator[Affine]:
        """Every bound and index. The bounds of an axis come before its uses."""
        yield from (bound for axis in self.loops + self.axes for bound in axis.bounds)
        yield from (x for condition in self.when for x in condition.indices())
        yield from self.head.index
        for clause in self.clauses:
            yield from (bound for axis in clause.axes for bound in axis.bounds)
            yield from (x for operand in clause.operands for x in operand.index)
            yield from (x for found in clause.formulas for x in found.indices())

    @property
    def formulas(self) -> list[Formula]:
        return [*self.when, *(x for clause in self.clauses for x in clause.formulas)]

    def within(self, loops: tuple[Axis, ...], values: Values) -> Rule:
        """A change of variables to the repeats `loops`. `values` gives the old ones in terms of the new."""
        axes, values = moved(self.axes, values)
        clauses = tuple(clause.substitute(values) for clause in self.clauses)
        when = tuple(x.substitute(values) for x in self.when)
        return Rule(self.head.substitute(values), axes, clauses, loops, when)


@dataclass(frozen=True, eq=False)
class Stage:
    """Rules that run in order, for each value of `step`."""

    step: Axis
    rules: tuple[Rule, ...]


class Placed(NamedTuple):
    """A clause with its rule, and all the axes around one of its edges, outermost first.

    `places` has, for each axis, the number of the first clause inside it. Sorting edges by (place, value,
    place, value, ..., clause number) thus gives their order of definition.
    """

    number: int
    rule: Rule
    clause: Clause
    axes: tuple[Axis, ...]
    places: tuple[int, ...]


def placed(stages: Sequence[Stage]) -> Iterator[Placed]:
    numbers = itertools.count()
    for stage in stages:
        repeats: list[tuple[Axis, int]] = []
        for rule in stage.rules:
            first = None
            for clause in rule.clauses:
                number = next(numbers)
                first = number if first is None else first
                nest = (stage.step, *rule.loops)
                shared = common_depth([axis for axis, _ in repeats], nest)
                repeats = repeats[:shared] + [(axis, number) for axis in nest[shared:]]
                places = [place for _, place in repeats] + [first] * len(rule.axes)
                axes = (*nest, *rule.axes, *clause.axes)
                yield Placed(number, rule, clause, axes, (*places, *[number] * len(clause.axes)))


def common_depth(first: Sequence[Axis], second: Sequence[Axis]) -> int:
    """How many repeats two nests share."""
    return len(list(itertools.takewhile(lambda pair: pair[0] is pair[1], zip(first, second, strict=False))))


def moved(axes: Sequence[Axis], values: Values) -> tuple[tuple[Axis, ...], Values]:
    """Copy nested axes with `values` in their bounds. Also returns `values`, with old -> new added."""
    copies, values = [], dict(values)
    for axis in axes:
        values[axis] = copy = axis.moved(values)
        copies.append(copy)
    return tuple(copies), values


def once(rule: Rule) -> Stage:
    return Stage(Axis(1), (rule,))
