"""Conditions as unions of linear systems, and the removal of conditions that the loop bounds decide."""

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
    """Disjunctive normal form: systems whose union covers the solutions of `given` that meet all conditions.

    If that would take too many systems, a condition is ignored, so the union may be too large.
    """
    found = [given]
    for condition in conditions:
        ways = _cases(condition, True)
        split = [system + way for system in found for way in ways]
        split = [system for system in split if len(ways) == 1 or not is_empty(system)]
        found = split if len(split) <= _MOST_CASES else found
    return found


def has_exact_cases(conditions: Iterable[Formula]) -> bool:
    """Whether `cases` is sure to be exact. Each comparison at most doubles the number of systems."""
    return bool(2 ** sum(node.op in _OPPOSITES for x in conditions for node in x.nodes) <= _MOST_CASES)


def _cases(condition: Formula, wanted: bool) -> list[System]:
    """The systems in which a condition is `wanted`. A comparison of reals becomes an opaque 0/1 atom."""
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
    """The conditions that `given` and `known` do not imply; None if they can never all hold.

    The linear ones come first, since they read no memory and may guard a later read.
    """
    parts, known = [x for condition in conditions for x in conjuncts(condition)], list(known)
    kept: list[Formula] = []
    for part in sorted(parts, key=lambda x: not is_linear(x)):
        if is_possible([*known, *kept, ~part], given):
            kept.append(part)
    return tuple(kept) if not kept or is_possible([*known, *kept], given) else None


def simplified(rule: Rule, given: System) -> Rule | None:
    """Drop conditions that always hold and clauses that never apply. None if the rule sets nothing."""
    given = given + within(rule.loops + rule.axes)
    if (when := undecided(rule.when, given)) is None:
        return None
    kept = [(x, undecided(x.when, given + within(x.axes), when)) for x in rule.clauses]
    clauses = tuple(replace(clause, when=tests) for clause, tests in kept if tests is not None)
    return replace(rule, when=when, clauses=clauses)


def tightened(clause: Clause, avoiding: Iterable[Axis] = ()) -> Clause:
    """Fold each condition that is one inequality into an axis's bounds, unless it uses one of `avoiding`."""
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
    """Replace the clause's axis `old` by `new`. `value` gives the old one in terms of the new."""
    axes, values = [], dict[Affine, Affine]()
    for axis in clause.axes:
        axes.append(new if axis is old else axis.moved(values) if values else axis)
        if axes[-1] is not axis:
            values[axis] = value if axis is old else axes[-1]
    return clause.over(tuple(axes), values)


def inside(index: Iterable[Affine], shape: Iterable[Affine | int]) -> list[Formula]:
    """The conditions for an index to lie within a shape."""
    pairs = zip(map(formula, index), shape, strict=True)
    return [condition for x, extent in pairs for condition in (x >= 0, x < extent)]
