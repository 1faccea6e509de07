"""Conditions as inequalities: the cases in which they hold, and those that the bounds already decide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hyperdp.graph.rules import Clause, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, affine
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.graph.symbolic.inequalities import System, equal, is_empty, is_linear, within

_MOST_CASES = 24
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def cases(conditions: Iterable[Formula], given: System) -> list[System]:
    """Systems that together hold every solution of `given` at which all the conditions are true."""
    found = [given]
    for condition in conditions:
        ways = _cases(condition, True)
        split = [system + way for system in found for way in ways]
        split = [system for system in split if len(ways) == 1 or not is_empty(system)]
        found = split if len(split) <= _MOST_CASES else found
    return found


def has_exact_cases(conditions: Iterable[Formula]) -> bool:
    """Whether `cases` is sure to hold no other points. Each comparison at most doubles their number."""
    return bool(2 ** sum(node.op in _OPPOSITES for x in conditions for node in x.nodes) <= _MOST_CASES)


def _cases(condition: Formula, wanted: bool) -> list[System]:
    """A test of real numbers becomes an atom, which is 1 where it holds and 0 elsewhere."""
    op, args = condition.op, condition.args
    if op == "number":
        return [[]] * (args[0] == wanted)
    if op == "not":
        return _cases(args[0], not wanted)
    if op in ("and", "or"):
        first, second = (_cases(x, wanted) for x in args)
        ways = [a + b for a in first for b in second] if (op == "and") == wanted else first + second
        return ways if len(ways) <= _MOST_CASES else [[]]
    if op not in _OPPOSITES or args[0].kind == "real":
        return [[affine(condition) - 1] if wanted else [-affine(condition)]]
    gap = affine(args[0]) - affine(args[1])
    return {
        "<": [[-gap - 1]],
        "<=": [[-gap]],
        ">": [[gap - 1]],
        ">=": [[gap]],
        "==": [equal(gap, 0)],
        "!=": [[gap - 1], [-gap - 1]],
    }[op if wanted else _OPPOSITES[op]]


def is_possible(conditions: Iterable[Formula], given: System) -> bool:
    return not all(map(is_empty, cases(conditions, given)))


def conjuncts(condition: Formula) -> Iterator[Formula]:
    if condition.op == "and":
        yield from (x for part in condition.args for x in conjuncts(part))
    elif condition.op == "not" and condition.args[0].op == "or":
        yield from (x for part in condition.args[0].args for x in conjuncts(~part))
    elif condition.op == "not" and condition.args[0].op == "not":
        yield from conjuncts(condition.args[0].args[0])
    else:
        yield condition


def undecided(
    conditions: Iterable[Formula], given: System, known: Iterable[Formula] = ()
) -> tuple[Formula, ...] | None:
    """Those that do not follow from what is given and known; None if they never all hold.

    The linear ones come first, since they read nothing and may be what keeps a later read in range.
    """
    parts, known = [x for condition in conditions for x in conjuncts(condition)], list(known)
    kept: list[Formula] = []
    for part in sorted(parts, key=lambda x: not is_linear(x)):
        if is_possible([*known, *kept, ~part], given):
            kept.append(part)
    return tuple(kept) if not kept or is_possible([*known, *kept], given) else None


def simplified(rule: Rule, given: System) -> Rule | None:
    """Without the conditions that always hold and the clauses that never apply; None if it sets nothing."""
    given = given + within(rule.loops + rule.axes)
    if (when := undecided(rule.when, given)) is None:
        return None
    kept = [(x, undecided(x.when, given + within(x.axes), when)) for x in rule.clauses]
    clauses = tuple(replace(clause, when=tests) for clause, tests in kept if tests is not None)
    return replace(rule, when=when, clauses=clauses)


def tightened(clause: Clause, avoiding: Iterable[Axis] = ()) -> Clause:
    """With bounds in place of the conditions that are one inequality, unless they use an axis to avoid."""
    avoiding = list(avoiding)
    for k, condition in enumerate(clause.when):
        used = [axis for axis in clause.axes if condition.uses(axis)]
        if not used or not is_linear(condition) or any(map(condition.uses, avoiding)):
            continue
        ways, axis = _cases(condition, True), used[-1]
        if len(ways) != 1 or any(abs(x.terms.get(axis, 0)) != 1 for x in ways[0]):
            continue
        starts = tuple(axis - x for x in ways[0] if x.terms[axis] > 0)
        stops = tuple(axis + x + 1 for x in ways[0] if x.terms[axis] < 0)
        narrow = Axis(Extreme(False, axis.starts + starts), Extreme(True, axis.stops + stops), name=axis.name)
        rest = replace(clause, when=clause.when[:k] + clause.when[k + 1 :])
        return tightened(with_axis(rest, axis, narrow, narrow), avoiding)
    return clause


def with_axis(clause: Clause, old: Axis, new: Axis, value: Affine) -> Clause:
    """With a new axis in the place of one of its own, whose `value` it gives."""
    axes, values = [], dict[Affine, Affine]()
    for axis in clause.axes:
        axes.append(new if axis is old else axis.moved(values) if values else axis)
        if axes[-1] is not axis:
            values[axis] = value if axis is old else axes[-1]
    return clause.over(tuple(axes), values)


def inside(index: Iterable[Affine], shape: Iterable[Affine | int]) -> list[Formula]:
    """That an index lies within a shape."""
    pairs = zip(map(formula, index), shape, strict=True)
    return [condition for x, extent in pairs for condition in (x >= 0, x < extent)]
