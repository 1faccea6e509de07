"""Moves what a rule's conditions say into the bounds of its axes, so that kernels need not test them."""

from __future__ import annotations

from dataclasses import replace

from hyperdp.graph.checks.dependences import statements_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Clause, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Opaque
from hyperdp.graph.symbolic.conditions import cases, has_exact_cases, tightened, undecided
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.graph.symbolic.inequalities import (
    System,
    atoms_of,
    axis_of,
    eliminated,
    equal,
    is_linear,
    with_facts,
    within,
)
from hyperdp.passes.compile.layout import lane_axis


def at_its_heads(rule: Rule, step: Axis) -> list[Rule]:
    """A rule under `if i == 0 or j == 0` and the like, as rules whose axes run over those heads alone."""
    match [x for x in rule.when if _is_on_axes(x, rule)]:
        case [either] if either.op == "or":
            (first, second), rest = either.args, tuple(x for x in rule.when if x is not either)
            sides = [_narrowed(replace(rule, when=(*x, *rest)), step) for x in ([first], [~first, second])]
            return [rule] if any(x is None for x in sides) else [x for x in sides if x]
    return [_narrowed(rule, step) or rule]


def _is_on_axes(condition: Formula, rule: Rule) -> bool:
    return is_linear(condition) and any(map(condition.uses, rule.axes))


def _narrowed(rule: Rule, step: Axis) -> Rule | None:
    """None unless the conditions on its axes come to one system of bounds, which leaves it its lanes."""
    tests = [x for x in rule.when if _is_on_axes(x, rule)]
    given = within([step, *rule.loops, *rule.axes])
    if any(isinstance(x, Opaque) for x in atoms_of(within(rule.axes))):
        return None
    systems = cases(tests, given)
    if not tests or not has_exact_cases(tests) or len(systems) != 1:
        return None
    if not all(any(map(x.uses, rule.axes)) for x in systems[0][len(given) :]):
        return None
    axes, values = [], dict[Affine, Affine]()
    for k, old in enumerate(rule.axes):
        bounds = [x.substitute(values) for x in eliminated(systems[0], rule.axes[k + 1 :]) or []]
        axis = axis_of(bounds, old, old.name)
        if axis is None or any(isinstance(x, Opaque) for x in atoms_of(axis.bounds)):
            return None
        axes.append(axis)
        values[old] = axis
    rest = replace(rule, axes=(), when=tuple(x for x in rule.when if not _is_on_axes(x, rule)))
    narrow = replace(rest.within(rule.loops, values), axes=tuple(axes))
    return narrow if lane_axis(narrow) is values.get(lane_axis(rule)) else None  # type: ignore[arg-type]


def lowest_diagonals(program: Program) -> dict[str, int]:
    """For each triangular grid with gaps, the least `j - i` of the items `[i, j]` that are ever set."""
    found: dict[str, list[int | None]] = {}
    for _, rule, nest in statements_of(program.stages) if program.has_gaps else ():
        lowest = None
        if len(rule.head.index) == 2:
            diagonal, (i, j) = Axis(0), rule.head.index
            system = with_facts(within(nest + rule.axes) + equal(diagonal, j - i))
            bounds = eliminated(system, [x for x in atoms_of(system) if x is not diagonal]) or []
            lowest = max((-x.constant for x in bounds if x.terms.get(diagonal) == 1), default=None)
        found.setdefault(rule.head.grid, []).append(lowest)
    return {name: min(x) for name, x in found.items() if None not in x}  # type: ignore[misc,type-var]


def within_triangles(clause: Clause, rule: Rule, lowest: dict[str, int], given: System) -> Clause:
    """Skip the alternatives that read below a triangle, if that leaves fewer conditions. They weigh zero."""
    if not clause.when or clause.running or clause.scores:
        return clause
    heights = [x.index[1] - x.index[0] - lowest[x.grid] for x in clause.tails if x.grid in lowest]
    tests = [formula(x) >= 0 for x in heights if not any(map(x.uses, rule.axes))]
    narrow = tightened(replace(clause, when=(*tests, *clause.when)), avoiding=rule.axes)
    when = undecided(narrow.when, given + within(narrow.axes))
    return replace(narrow, when=when) if when is not None and len(when) < len(clause.when) else clause
