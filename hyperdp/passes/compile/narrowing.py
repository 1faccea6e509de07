"""Moves what a rule's conditions say into the bounds of its axes, so that kernels need not test them."""

from __future__ import annotations

from dataclasses import replace

from hyperdp.graph.checks.dependences import statements_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Clause, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Opaque
from hyperdp.graph.symbolic.conditions import cases, tightened, undecided
from hyperdp.graph.symbolic.formulas import formula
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


def at_its_equations(rule: Rule) -> Rule:
    """A rule under `if i + j == 0` and the like, with axes that run over those heads alone."""
    equations = [x for x in rule.when if x.op == "==" and is_linear(x) and any(map(x.uses, rule.axes))]
    (system,) = cases(equations, within(rule.axes)) or [[]]
    if not (equations and system) or any(isinstance(x, Opaque) for x in atoms_of(system)):
        return rule
    axes, values = [], dict[Affine, Affine]()
    for k, old in enumerate(rule.axes):
        bounds = [x.substitute(values) for x in eliminated(system, rule.axes[k + 1 :]) or []]
        axis = axis_of(bounds, old, old.name)
        if axis is None or any(isinstance(x, Opaque) for x in atoms_of(axis.bounds)):
            return rule
        axes.append(axis)
        values[old] = axis
    rest = replace(rule, axes=(), when=tuple(x for x in rule.when if x not in set(equations)))
    return replace(rest.within(rule.loops, values), axes=tuple(axes))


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
