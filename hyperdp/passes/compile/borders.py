"""Index-set splitting: the heads at a grid's border get rules of their own, so the rest test no condition."""

from __future__ import annotations

from dataclasses import replace

from hyperdp.graph.program import Program
from hyperdp.graph.rules import Clause, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, Opaque, affine
from hyperdp.graph.symbolic.conditions import cases, inside, simplified, undecided
from hyperdp.graph.symbolic.formulas import Formula, Term
from hyperdp.graph.symbolic.inequalities import atoms_of, implies, is_linear, within
from hyperdp.passes.compile.layout import lane_axis

_MOST_SPLITS = 2
"""Each adds a block to compile."""


def split_at_borders(rule: Rule, step: Axis, program: Program) -> list[Rule]:
    """Rules that set the same heads. If conditions would be left for the many, the rule stays whole."""
    return _split(rule, step, program, _MOST_SPLITS) or [rule]


def _split(rule: Rule, step: Axis, program: Program, most: int) -> list[Rule] | None:
    if (lane := lane_axis(rule)) is None:
        return [rule]
    linear = [
        (condition, clause)
        for clause in rule.clauses
        for condition in clause.when
        if is_linear(condition) or _is_shifted_by_inputs(condition, rule, lane, step, program)
    ]
    if not linear or is_thin(rule, lane, step):
        return [rule]
    if not (most and (tests := _borders(linear, lane))):
        return None
    sides = filter(None, (_narrowed(rule, lane, test, step) for test in (-tests[0] - 1, tests[0])))
    parts = [_split(side, step, program, most - 1) for side in sides]
    return None if None in parts else [x for part in parts for x in part or ()]


def is_thin(rule: Rule, lane: Axis, step: Axis) -> bool:
    """Whether it has at most two lanes."""
    system = within([step, *rule.loops, *rule.axes])
    return any(implies(system, start + 1 - lane) for start in lane.starts)


def _is_shifted_by_inputs(condition: Formula, rule: Rule, lane: Axis, step: Axis, program: Program) -> bool:
    """Whether it is like `c - weight[i] >= 0`: its inputs are safe to read before the lanes."""
    if condition.op not in ("<", "<=", ">", ">=") or condition.args[0].kind != "whole":
        return False
    given, gap = within([step, *rule.loops]), affine(condition.args[0]) - affine(condition.args[1])

    def is_safe(atom: Affine) -> bool:
        if not isinstance(atom, Term) or atom.formula.op != "read":
            return not isinstance(atom, Opaque)
        entry = atom.formula.args[0]
        is_direct = not any(isinstance(x, Opaque) for x in atoms_of(entry.index))
        return is_direct and undecided(inside(entry.index, program.tables[entry.grid].shape), given) == ()

    return lane in gap.terms and all(map(is_safe, gap.terms))


def _borders(conditions: list[tuple[Formula, Clause]], lane: Axis) -> list[Affine]:
    """The conditions that are one inequality, which bounds the lanes and no alternative."""
    found = []
    for condition, clause in conditions:
        match cases([condition], []):
            case [[test]] if abs(test.terms.get(lane, 0)) == 1 and not any(map(test.uses, clause.axes)):
                found.append(test)
    return found


def _narrowed(rule: Rule, lane: Axis, test: Affine, step: Axis) -> Rule | None:
    """The rule for the heads at which `test` is at least 0; None if there are none."""
    is_start = test.terms[lane] > 0
    starts, stops = lane.starts + (lane - test,) * is_start, lane.stops + (lane + test + 1,) * (not is_start)
    narrow = Axis(Extreme(False, starts), Extreme(True, stops), name=lane.name)
    return simplified(with_lane(rule, lane, narrow, narrow), within([step]))


def with_lane(rule: Rule, old: Axis, new: Axis, value: Affine) -> Rule:
    """With a new axis of heads in the place of one that bounds no other, whose `value` it gives."""
    moved = replace(rule, axes=()).within(rule.loops, {old: value})
    return replace(moved, axes=tuple(new if axis is old else axis for axis in rule.axes))
