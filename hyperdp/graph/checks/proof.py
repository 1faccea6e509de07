"""Proves a regular chart valid for every size, without visiting its points.

The points of a rule are the integer solutions of linear inequalities, and so is each way in which a chart can
be wrong. Fourier-Motzkin elimination shows that those systems have no solution. The proof is incomplete: if
it fails, the chart is checked point by point instead. `hazards.py` handles charts whose validity depends on
their inputs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hyperdp.graph.grids import Space, tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Operand, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Lookup, affine
from hyperdp.graph.symbolic.inequalities import System, is_covered, is_empty, within

_MOST_RULES, _MOST_AXES = 64, 16


class _Written(NamedTuple):
    """The items that a rule sets, in terms of their coordinates, and the step that sets each."""

    grid: str
    coordinates: list[Axis]
    system: System
    step: Affine

    def at(self, index: Sequence[Affine]) -> tuple[System, Affine]:
        values: dict[Affine, Affine] = dict(zip(self.coordinates, index, strict=True))
        return [_replaced(x, values) for x in self.system], _replaced(self.step, values)


def is_provably_valid(program: Program) -> bool:
    """Whether the proof succeeds for all sizes. The answer is cached on the program."""
    if "proven" not in program.memo:
        program.memo["proven"] = _prove(program)
    return bool(program.memo["proven"])


def take_as_valid(program: Program) -> None:
    """Skip the proof, for a program that was derived from a checked one."""
    program.memo["proven"] = True


def _prove(program: Program) -> bool:
    rules = [(stage, rule) for stage in program.stages for rule in stage.rules]
    if (
        program.is_general
        or len(rules) > _MOST_RULES
        or any(len(rule.axes) > _MOST_AXES for _, rule in rules)
    ):
        return False
    written = [found for stage, rule in rules if (found := _written(rule, stage.step))]
    if len(written) < len(rules):
        return False
    cases = itertools.count()

    def is_set(item: Operand, points: System, reader: int) -> bool:
        pieces = []
        for number, (writer, (stage, _)) in enumerate(zip(written, rules, strict=True)):
            together = reader < len(rules) and stage is rules[reader][0]
            if writer.grid == item.grid and (together or number < reader):
                system, step = writer.at(item.index)
                pieces.append([*system, stage.step - step - int(number >= reader)] if together else system)
        return is_covered(points, pieces[::-1], cases)

    for number, (stage, rule) in enumerate(rules):
        heads = within([stage.step, *rule.axes])
        rivals = [other.at(rule.head.index)[0] for other in written[:number] if other.grid == rule.head.grid]
        if not _in_range(rule.head, program.items, heads) or not all(is_empty(heads + x) for x in rivals):
            return False
        for clause in rule.clauses:
            points = heads
            for axis in clause.axes:
                if not _lookups_in_range(axis.bounds, points):
                    return False
                points = points + within([axis])
            if not all(_in_range(label, program.labels, points) for label in clause.labels + clause.running):
                return False
            if not all(
                _in_range(t, program.items, points) and is_set(t, points, number) for t in clause.tails
            ):
                return False
            if clause.running:
                earlier, prefixes = clause.prefixes()
                if not all(_in_range(x, program.labels, heads + within([earlier])) for x in prefixes):
                    return False
    root = program.root
    return root is None or (_in_range(root, program.items, []) and is_set(root, [], len(rules)))


def _written(rule: Rule, step: Axis) -> _Written | None:
    """Solve the head's index for the axes. None if that fails to show that no item is set twice."""
    axes, index = _fused([step, *rule.axes], rule.head.index)
    expressions = [*rule.head.index, *(bound for axis in axes for bound in axis.bounds)]
    if rule.head.grid == BY_ID or any(isinstance(atom, Lookup) for x in expressions for atom in x.terms):
        return None
    coordinates = [Axis(0) for _ in rule.head.index]
    zeros = [x - coordinate for x, coordinate in zip(index, coordinates, strict=True)]
    zeros += [axis - axis.starts[0] for axis in axes if axis.has_one_value]
    system, when = within(axes), affine(step)
    while axes:
        solvable = [(axis, zero) for zero in zeros for axis in axes if abs(zero.terms.get(axis, 0)) == 1]
        if not solvable:
            return None
        axis, zero = solvable[0]
        solution: dict[Affine, Affine] = {axis: axis - zero * zero.terms[axis]}
        zeros = [_replaced(other, solution) for other in zeros if other is not zero]
        system, when = [_replaced(x, solution) for x in system], _replaced(when, solution)
        axes.remove(axis)
    return _Written(rule.head.grid, coordinates, system + zeros + [-zero for zero in zeros], when)


def _fused(axes: list[Axis], index: tuple[Affine, ...]) -> tuple[list[Axis], tuple[Affine, ...]]:
    """Merge pairs of axes that act as the digits of one index, as in `left * 10 + right`."""
    bounds = [bound for axis in axes for bound in axis.bounds]
    digits = [
        x for x in axes[1:] if not any(y.terms for y in x.bounds) and not any(y.uses(x) for y in bounds)
    ]
    for low, high in itertools.permutations(digits, 2):
        (start, base), (first, count) = low.span({}), high.span({})
        if start == first == 0 and all(
            x.terms.get(high, 0) == int(base) * x.terms.get(low, 0) for x in index
        ):
            both = Axis(int(base) * int(count))
            others = [axis for axis in axes if axis is not low and axis is not high]
            return _fused([*others, both], tuple(x.substitute({low: both, high: 0}) for x in index))
    return axes, index


def _replaced(x: Affine, values: dict[Affine, Affine]) -> Affine:
    """Like `substitute`, but treats each lookup as an unknown and does not substitute inside it."""
    constant, terms = x.constant, dict[Affine, int]()
    for atom, coefficient in x.terms.items():
        value = values.get(atom, atom)
        constant += coefficient * value.constant
        for inner, factor in value.terms.items():
            terms[inner] = terms.get(inner, 0) + coefficient * factor
    return Affine(constant, terms)


def _in_range(operand: Operand, space: Space, points: System) -> bool:
    shape = tables_of(space)[operand.grid].shape
    bounded = all(_is_between(x, extent, points) for x, extent in zip(operand.index, shape, strict=True))
    return bounded and _lookups_in_range(operand.index, points)


def _lookups_in_range(expressions: Iterable[Affine], points: System) -> bool:
    return all(
        _is_between(x.at, len(x.index), points) and _lookups_in_range([x.at], points)
        for x in _lookups(expressions)
    )


def _lookups(expressions: Iterable[Affine]) -> Iterator[Lookup]:
    return (atom for x in expressions for atom in x.terms if isinstance(atom, Lookup))


def _is_between(x: Affine, extent: Affine | int, points: System) -> bool:
    return is_empty([*points, -x - 1]) and is_empty([*points, x - extent])
