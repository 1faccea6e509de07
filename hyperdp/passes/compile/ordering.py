"""Loop transformations that let many heads be set together, in SIMD lanes.

This is Allen and Kennedy's algorithm. Rules that are not on a dependence cycle are distributed into parallel
loops of their own. A cycle needs one sequential loop: the original outer loop, the loop inside it
(interchange), or a wavefront through both (skewing), whichever is legal and cheapest.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hyperdp.graph.building.sliding import with_running
from hyperdp.graph.checks.demands import reads_memory
from hyperdp.graph.checks.dependences import Meeting, Statement, flows, statements_of
from hyperdp.graph.checks.hazards import Hazard
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Clause, Origin, Rule, Stage, moved, once
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, Opaque, affine
from hyperdp.graph.symbolic.conditions import simplified, tightened, with_axis
from hyperdp.graph.symbolic.inequalities import atoms_of, axis_of, eliminated, equal, implies, within
from hyperdp.passes.compile.borders import split_at_borders, with_lane
from hyperdp.passes.compile.layout import direction_of, lane_axis
from hyperdp.passes.compile.narrowing import at_its_heads, lowest_diagonals, within_triangles

_SKEWS = (0, 1, 2, 3)
"""The new outer loop runs over skew * i + j, where j was the loop inside i. A skew of 0 is an interchange."""

_MOST_RULES = 32


class Order(NamedTuple):
    """The reordered program. It is valid for each sequence for which none of the `guesses` has a solution."""

    program: Program
    guesses: list[Hazard]


class _Dependence(NamedTuple):
    writer: int
    reader: int
    meeting: Meeting


def order_of(program: Program, may_guess: bool) -> Order:
    """Reorder. With `may_guess`, speculate that no inner loop reads its own items through an input."""
    if not program.is_general:
        return Order(program, [])
    if ("order", may_guess) not in program.memo:
        stages, guesses = list[Stage](), list[Hazard]()
        lowest = lowest_diagonals(program)
        for stage in _with_origins(program):
            if stage.rules[0].head.grid == BY_ID or len(stage.rules) > _MOST_RULES:
                stages.append(stage)
                continue
            statements, dependences = statements_of([stage]), []
            for writer, reader in itertools.product(statements, repeat=2):
                for level, meeting in flows(writer, reader, in_time=True):
                    if may_guess and _is_unlikely(meeting, reader, level):
                        guesses.append(Hazard(meeting.system))
                    else:
                        dependences.append(_Dependence(writer.number, reader.number, meeting))
            stages += _as_stages(_arranged(statements, dependences, {}), program, lowest)
        program.memo["order", may_guess] = Order(replace(program, stages=tuple(stages)), guesses)
    return program.memo["order", may_guess]  # type: ignore[no-any-return]


def _with_origins(program: Program) -> Iterator[Stage]:
    origins = {id(x.clause): Origin(x.number, x.axes) for x in program.clauses}
    for stage in program.stages:
        rules = (
            replace(rule, clauses=tuple(replace(x, origin=origins[id(x)]) for x in rule.clauses))
            for rule in stage.rules
        )
        yield Stage(stage.step, tuple(rules))


def _is_unlikely(meeting: Meeting, reader: Statement, level: int) -> bool:
    """Whether a dependence needs an input, looked up by the outer loops, to name the row being set."""
    outer = reader.nest[:level]
    looked_up = [x for x in atoms_of(meeting.at.values()) if isinstance(x, Opaque)]
    return 0 < level < len(reader.nest) and any(
        all(not isinstance(x, Axis) or x in outer for x in atom.variables()) for atom in looked_up
    )


def _arranged(
    statements: Sequence[Statement], dependences: list[_Dependence], meaning: dict[Affine, Affine]
) -> list[Rule]:
    """Order the loops that remain in each statement's `nest`, within one iteration of the outer loops.

    `meaning` gives the axes that earlier transformations made, in terms of the original ones.
    """
    rules = []
    for group in _cycles(statements, dependences):
        numbers = {x.number for x in group}
        own = [x for x in dependences if x.writer in numbers and x.reader in numbers]
        if own:
            rules += min(_candidates(group, own, meaning), key=lambda found: sum(map(_cost, found)))
        else:
            ((_, rule, nest),) = group
            rules.append(_set_together(rule, nest))
    return rules


def _set_together(rule: Rule, nest: tuple[Axis, ...]) -> Rule:
    rule = replace(rule, loops=(), axes=nest + rule.axes)
    if nest and nest[0].has_one_value:
        return replace(rule, axes=rule.axes[1:]).within((), {nest[0]: nest[0].starts[0]})
    return rule


def _cycles(statements: Sequence[Statement], dependences: list[_Dependence]) -> list[list[Statement]]:
    """The strongly connected components, in topological order and otherwise in program order."""
    needs = {
        x.number: {x.number} | {y.writer for y in dependences if y.reader == x.number} for x in statements
    }
    for middle, needed in itertools.product(needs, needs.values()):
        if middle in needed:
            needed |= needs[middle]
    groups, done = [], set[int]()
    while len(done) < len(needs):
        first = next(k for k in needs if k not in done and all(k in needs[x] for x in needs[k] - done))
        groups.append([x for x in statements if x.number in needs[first] - done])
        done |= needs[first]
    return groups


def _candidates(
    group: list[Statement], dependences: list[_Dependence], meaning: dict[Affine, Affine]
) -> Iterator[list[Rule]]:
    """The legal loop orders for a dependence cycle, the original first."""
    for statements, more in [(group, {}), *_skewed(group)]:
        known = meaning | {axis: x.substitute(meaning) for axis, x in more.items()}
        step = statements[0].nest[0]
        time = affine(step).substitute(known)
        leads = [time - time.substitute(x.meeting.at) for x in dependences]
        if (
            all(implies(x.meeting.system, lead) for x, lead in zip(dependences, leads, strict=True))
            or not more
        ):
            same = [(x, x.meeting.where(equal(lead, 0))) for x, lead in zip(dependences, leads, strict=True)]
            left = [x._replace(meeting=meeting) for x, meeting in same if meeting]
            rules = _arranged([x._replace(nest=x.nest[1:]) for x in statements], left, known)
            yield [replace(rule, loops=(step, *rule.loops)) for rule in rules]


def _skewed(group: list[Statement]) -> Iterator[tuple[list[Statement], dict[Affine, Affine]]]:
    """Each skew of the two outer loops, if all share them, with the new axes in terms of the old."""
    nests = {x.nest[:2] for x in group}
    if len(nests) > 1 or len(pair := nests.pop()) < 2:
        return
    i, j = pair
    if any(isinstance(atom, Opaque) and (atom.uses(i) or reads_memory(atom)) for atom in atoms_of(j.bounds)):
        return  # such a bound is defined only within an iteration of i
    for skew in _SKEWS:
        time = Axis(0)
        system = [x.substitute({j: time - i * skew}) for x in within(pair)]
        name = f"({i * skew + j})" if skew else j.name
        if (step := axis_of(eliminated(system, [i]) or [], time, name)) is None:
            continue
        inner = axis_of([x.substitute({time: step}) for x in system], i, i.name)
        assert inner is not None
        deeper = [*dict.fromkeys(axis for x in group for axis in x.nest[2:])]
        copies, values = moved(deeper, {i: inner, j: step - inner * skew})
        new = dict(zip(deeper, copies, strict=True))
        statements = [
            Statement(number, rule.within((), values), (step, inner, *(new[x] for x in nest[2:])))
            for number, rule, nest in group
        ]
        yield statements, {step: i * skew + j, inner: i} | {new[x]: x for x in deeper}


def _cost(rule: Rule) -> float:
    """A time estimate, in which each loop has ten iterations and a scalar edge costs 1."""
    rule = _upward(_from_zero(rule))
    lane, deepest = lane_axis(rule), max((len(x.axes) for x in rule.clauses), default=0)
    if lane is None:
        each = 0.6 if deepest else 1.0
    else:
        direction = direction_of(rule.head, lane)  # along a diagonal, items are neighbours but tables are not
        each = (
            0.5
            if direction is None
            else 0.35
            if direction.slope
            else 0.25
            if direction.axis == len(rule.head.index) - 1
            else 0.3
        )
    return float(each * 10 ** (len(rule.loops) + len(rule.axes) + deepest))


def _upward(rule: Rule) -> Rule:
    """Heads that are set together have no order, so lanes that run down every index are turned round."""
    lane = lane_axis(rule)
    if lane is None or any(x.terms.get(lane, 0) >= 0 for x in rule.head.index if x.uses(lane)):
        return rule
    starts, stops = (tuple(1 - x for x in bounds) for bounds in (lane.stops, lane.starts))
    name = lane.name[1:] if lane.name.startswith("-") else f"-{lane.name}"
    return with_lane(rule, lane, up := Axis(Extreme(False, starts), Extreme(True, stops), name=name), -up)


def _from_zero(rule: Rule) -> Rule:
    """Shift axes of alternatives whose start depends on the head to start at 0, so lanes can share them."""

    def counted(clause: Clause) -> Clause:
        for k in range(len(clause.axes)):
            old = clause.axes[k]
            if len(old.starts) == 1 and not clause.running and any(map(old.starts[0].uses, rule.axes)):
                new = Axis(Extreme(True, old.stops) - old.starts[0], name=old.name)
                if _count_used(new, rule.axes) < _count_used(old, rule.axes):
                    clause = with_axis(clause, old, new, new + old.starts[0])
        return clause

    return replace(rule, clauses=tuple(map(counted, rule.clauses)))


def _count_used(axis: Axis, others: Sequence[Axis]) -> int:
    return sum(any(bound.uses(x) for bound in axis.bounds) for x in others)


def _as_stages(rules: list[Rule], program: Program, lowest: dict[str, int]) -> Iterator[Stage]:
    for step, group in itertools.groupby(rules, lambda rule: rule.loops[:1]):
        if step:
            stages = _peeled(Stage(step[0], tuple(replace(rule, loops=rule.loops[1:]) for rule in group)))
        else:
            stages = [once(rule) for rule in group]
        for stage in stages:
            narrow = (x for rule in _simplified(stage).rules for x in at_its_heads(rule, stage.step))
            polished = [_polished(rule, stage.step, lowest) for rule in narrow]
            if parts := tuple(x for rule in polished for x in split_at_borders(rule, stage.step, program)):
                yield Stage(stage.step, parts)


def _simplified(stage: Stage) -> Stage:
    rules = (simplified(rule, within([stage.step])) for rule in stage.rules)
    return Stage(stage.step, tuple(rule for rule in rules if rule is not None))


def _peeled(stage: Stage) -> list[Stage]:
    """Peel off the first step, if the other steps then have fewer clauses, as after `if t == 0`."""
    step = stage.step
    if len(step.starts) > 1 or not any(rule.formulas for rule in stage.rules):
        return [stage]
    (start,), stop = step.starts, Extreme(True, step.stops)

    def during(part: Axis, value: Affine) -> Stage:
        loops = [*dict.fromkeys(axis for rule in stage.rules for axis in rule.loops)]
        copies, values = moved(loops, {step: value})
        new = dict(zip(loops, copies, strict=True))
        rules = (rule.within(tuple(new[x] for x in rule.loops), values) for rule in stage.rules)
        return _simplified(Stage(part, tuple(rules)))

    def count(found: Stage) -> int:
        return sum(len(rule.clauses) for rule in found.rules)

    rest = during(later := Axis(start + 1, stop, name=step.name), later)
    if count(rest) == count(_simplified(stage)):
        return [stage]
    return [during(Axis(start, Extreme(True, (start + 1, *step.stops)), name=step.name), start), rest]


def _polished(rule: Rule, step: Axis, lowest: dict[str, int]) -> Rule:
    rule = _upward(_from_zero(rule))
    given = within([step, *rule.loops, *rule.axes])
    clauses = (within_triangles(tightened(x, avoiding=rule.axes), rule, lowest, given) for x in rule.clauses)
    return replace(rule, clauses=tuple(with_running(x, given, only_entries=False) for x in clauses))
