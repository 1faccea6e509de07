"""The right side of an assignment as a tree of choices and sums, and its expansion into clauses."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from hyperdp.errors import ChartError
from hyperdp.graph.building.sliding import addends, with_running
from hyperdp.graph.checks.demands import Region, entries_read, reads_memory
from hyperdp.graph.rules import Clause, Operand
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, affine
from hyperdp.graph.symbolic.conditions import cases, inside, undecided, with_axis
from hyperdp.graph.symbolic.formulas import Formula, apply, formula, real
from hyperdp.graph.symbolic.inequalities import System, eliminated, is_linear, within

_MOST_CLAUSES, _MOST_MULTIPLIED = 256, 8


class Moment(NamedTuple):
    """A point in the trace: the number of assignments to items before it, and of loops around it."""

    assignments: int
    depth: int


@dataclass(frozen=True, eq=False)
class Item:
    operand: Operand
    shape: tuple[Any, ...]
    read_at: Moment | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    options: tuple[Ways, ...]


@dataclass(frozen=True, eq=False)
class Over:
    """A choice among the values of an axis."""

    axis: Axis
    ways: Ways


@dataclass(frozen=True, eq=False)
class Given:
    condition: Formula
    ways: Ways


@dataclass(frozen=True, eq=False)
class Added:
    first: Ways
    second: Ways


Weighted: TypeAlias = Item | Choice | Over | Given | Added
Ways: TypeAlias = Weighted | Formula


def items_in(ways: Ways) -> Iterator[Item]:
    match ways:
        case Item():
            yield ways
        case Choice(options):
            yield from (item for option in options for item in items_in(option))
        case Added(first, second):
            yield from (*items_in(first), *items_in(second))
        case Over(_, inner) | Given(_, inner):
            yield from items_in(inner)


def reading_only(ways: Ways, kept: Item) -> Ways:
    """The same alternatives with no scores, reading no item but `kept`."""
    match ways:
        case Item(operand, shape) if ways is not kept:
            return Given(
                functools.reduce(operator.and_, inside(operand.index, shape), formula(True)), formula(0)
            )
        case Choice(options):
            return Choice(tuple(reading_only(x, kept) for x in options))
        case Added(first, second):
            return Added(reading_only(first, kept), reading_only(second, kept))
        case Over() | Given():
            return replace(ways, ways=reading_only(ways.ways, kept))
    return kept if ways is kept else formula(0)


class Expander:
    """Distributes sums over choices, to turn a tree of `Ways` into a flat list of clauses.

    `new_item` makes an internal item from some clauses, and returns it. With it, a sum of two large choices
    need not become one choice among all their pairs.
    """

    def __init__(self, is_cost: bool, new_item: Callable[[list[Clause]], Operand]) -> None:
        self._is_cost, self._new_item = is_cost, new_item

    def clauses(self, ways: Ways, given: System, known: Sequence[Formula]) -> list[Clause]:
        """The clauses of `ways`. The inequalities `given` and the conditions `known` hold at each head."""
        self._heads, self._known = given, list(known)
        return self._finished(self._expanded(ways, given, ()))

    def _finished(self, clauses: list[Clause]) -> list[Clause]:
        found = []
        for clause in clauses:
            when = undecided(clause.when, self._heads + within(clause.axes), self._known)
            if when is not None:
                found.append(with_running(replace(clause, when=when), self._heads, only_entries=True))
        return found

    def _expanded(self, ways: Ways, given: System, outer: tuple[Formula, ...] | None) -> list[Clause]:
        """The clauses of a subtree. `outer` has the enclosing conditions, or is None under an `Over`."""
        match ways:
            case Item(operand, shape):
                when = undecided(inside(operand.index, shape), given, self._known)
                return [] if when is None else [Clause(tails=(operand,), when=when)]
            case Choice(options):
                return [x for option in options for x in self._expanded(option, given, outer)]
            case Over(axis, inner):
                clauses = self._expanded(inner, given + within([axis]), None)
                return [replace(x, axes=(axis, *x.axes)).substitute({}) for x in clauses]
            case Given(condition, inner):
                if (when := undecided([condition], given, self._known)) is None:
                    return []
                clauses = self._expanded(inner, given, None if outer is None else outer + when)
                return [_guarded(x, when) for x in clauses]
            case Added(first, second):
                return self._product(
                    self._expanded(first, given, outer), self._expanded(second, given, outer), outer
                )
        return [_scoring(-real(ways) if self._is_cost else real(ways))]

    def _product(
        self, first: list[Clause], second: list[Clause], outer: tuple[Formula, ...] | None
    ) -> list[Clause]:
        are_long = all(any(x.axes for x in clauses) for clauses in (first, second))
        are_many = min(len(first), len(second)) > 1 and len(first) * len(second) > _MOST_MULTIPLIED
        if outer is not None and (are_long or are_many):
            needed = (*outer, _may_exist(second))
            item = self._new_item(self._finished([_guarded(x, needed) for x in first]))
            first = [Clause(tails=(item,), when=(_may_exist(first),))]
        if len(first) * len(second) > _MOST_CLAUSES:
            raise ChartError(
                "this adds up too many choices within a generator: keep some in a grid of their own"
            )
        return [_joined(a.substitute({}), b.substitute({})) for a in first for b in second]


def _may_exist(clauses: Sequence[Clause]) -> Formula:
    """A condition that is false where the axes' bounds and the grids' borders leave no alternative."""
    found = formula(False)
    for clause in clauses:
        for system in cases(filter(is_linear, clause.when), within(clause.axes)):
            linear = [x for x in system if is_linear(formula(x))]
            if (left := eliminated(linear, clause.axes)) is not None:
                found |= functools.reduce(operator.and_, (formula(x) >= 0 for x in left), formula(True))
    return found


def _scoring(score: Formula) -> Clause:
    """A clause for a score. A plain sum of entries becomes labels; any other stays whole, to round alike."""
    parts = [x for x in addends(score) if not (x.op == "number" and x.args[0] == 0)]
    if not all(x.op in ("read", "sum") for x in parts):
        return Clause(scores=(score,))
    labels = tuple(x.args[0] for x in parts if x.op == "read")
    return Clause(labels=labels, scores=tuple(x for x in parts if x.op == "sum"))


def _joined(first: Clause, second: Clause) -> Clause:
    """The clause for a sum of two. Where one's border conditions fail, the other reads not even a bound."""

    def borders(clause: Clause) -> list[Formula]:
        return [x for x in clause.when if is_linear(x) and not any(map(x.uses, clause.axes))]

    first, second = _guarded(first, borders(second)), _guarded(second, borders(first))
    parts = ("axes", "tails", "labels", "when", "scores")
    return Clause(**{name: getattr(first, name) + getattr(second, name) for name in parts})


def _guarded(clause: Clause, conditions: Sequence[Formula]) -> Clause:
    for k in range(len(clause.axes)):
        if (safe := under(clause.axes[k], conditions)) is not clause.axes[k]:
            clause = with_axis(clause, clause.axes[k], safe, safe)
    return replace(clause, when=(*conditions, *clause.when))


def under(axis: Axis, conditions: Sequence[Formula]) -> Axis:
    """The axis, with each bound that may fail evaluated only where `conditions` hold.

    Conditions are tested inside all the loops, so they would not otherwise protect a loop's bounds.
    """
    if not conditions or not any(map(may_fail, axis.bounds)):
        return axis
    test = functools.reduce(operator.and_, conditions)

    def safe(bounds: Sequence[Affine]) -> Iterator[Affine]:
        return (affine(apply("where", test, x, 0)) if may_fail(x) else x for x in bounds)

    return Axis(Extreme(False, (*safe(axis.starts),)), Extreme(True, (*safe(axis.stops),)), name=axis.name)


def may_fail(bound: Affine) -> bool:
    """Whether it reads an input, or divides or shifts by a number that varies."""
    operations = (node for node, _ in entries_read(bound, Region()) if node.op != "read")
    return reads_memory(bound) or any(node.args[-1].op != "number" for node in operations)
