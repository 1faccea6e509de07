"""Shows that a chart is valid for given sizes and inputs, in time that is linear in the inputs.

Each way in which a chart can be wrong is a system of inequalities. Most have no solution at all. The rest,
the hazards, are projected once onto the sizes and the inputs, so that a call only evaluates the projections.
The test is conservative: a sequence for which a hazard may have a solution is checked point by point.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hyperdp.graph.checks.demands import computed_terms, demands_of
from hyperdp.graph.checks.dependences import collisions, flows, statements_of, written_by
from hyperdp.graph.grids import tables_of
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID
from hyperdp.graph.symbolic.affine import INPUTS, SEQUENCE, Affine, Axis, Bindings, Lookup, Opaque
from hyperdp.graph.symbolic.conditions import cases, has_exact_cases, inside
from hyperdp.graph.symbolic.formulas import LARGEST_WHOLE, Term
from hyperdp.graph.symbolic.inequalities import (
    System,
    atoms_of,
    axis_of,
    eliminated,
    is_covered,
    is_empty,
    with_facts,
    within,
)
from hyperdp.graph.symbolic.ranges import may_wrap_round

_MOST_RULES = 64
_ENDS = "ends"
"""In bindings: each `_End` that has been found."""
_POINTS_FOR_FREE, _POINTS_AN_ENTRY = 2**21, 16


class _End(Opaque):
    """The least or the greatest entry of an integer input, for each sequence that has its own."""

    def __init__(self, name: str, rank: int, reduce: np.ufunc) -> None:
        self.name, self.rank, self.reduce = name, rank, reduce
        super().__init__(0, {self: 1})

    def __repr__(self) -> str:
        return f"{self.reduce.__name__}({self.name})"

    def fetch(self, bindings: Bindings) -> Any:
        if self not in (known := bindings[_ENDS]):
            known[self] = self._found_in(bindings)
        return known[self]

    def _found_in(self, bindings: Bindings) -> Any:
        table = bindings[INPUTS][self.name]
        if table.ndim == self.rank or not table.size:
            return int(self.reduce.reduce(table, axis=None)) if table.size else 0
        ends = self.reduce.reduce(table.reshape(len(table), -1), axis=1)
        return ends.astype(np.int64).take(bindings[SEQUENCE], mode="clip")

    def inner_variables(self) -> Iterator[Affine]:
        return iter(())


class Hazard:
    """A system of inequalities that has no solution if the chart is valid."""

    def __init__(self, system: System) -> None:
        self._system = with_facts(system)

    @functools.cached_property
    def _roughly(self) -> System | None:
        """The coarse test: the projection onto the sizes and each input's minimum and maximum."""
        system, moving = list(self._system), [x for x in atoms_of(self._system) if _axes_in([x])]
        for atom in moving:
            if isinstance(atom, Term) and atom.formula.op == "read":
                entry = atom.formula.args[0]
                low, high = (_end(entry.grid, len(entry.index), x) for x in (np.minimum, np.maximum))
                system += [atom - low, high - atom]
        return eliminated(system, moving)

    @functools.cached_property
    def closely(self) -> tuple[list[Axis], System] | None:
        """The fine test: the axes that index the inputs, and the projection onto those axes."""
        opaque = [atom for atom in atoms_of(self._system) if isinstance(atom, Opaque)]
        kept = _axes_in(opaque)
        system = eliminated(self._system, [x for x in _axes_in(self._system) if x not in kept])
        if system is None:
            return [], [Affine(-1, {})]
        axes, values = [], dict[Affine, Affine]()
        for k, old in enumerate(kept):
            later = [x for x in atoms_of(system) if x is not old and any(map(x.uses, kept[k:]))]
            bounds = [x.substitute(values) for x in eliminated(system, later) or []]
            if (axis := axis_of(bounds, old, old.name)) is None:
                return None
            axes.append(axis)
            values[old] = axis
        implied = {x.key for x in within(axes)}
        tests = (x.substitute(values) for x in system)
        # Test inequalities with many axes first: they tend to discard the most points.
        return axes, sorted((x for x in tests if x.key not in implied), key=lambda x: -len(_axes_in([x])))

    def rough_suspects(self, bindings: Bindings, count: int) -> list[int]:
        """The sequences that the coarse test cannot clear."""
        possible: Any = self._roughly is not None
        for x in self._roughly or ():
            if (possible := possible & _may_hold(x, bindings)) is False:
                break
        return [] if possible is False else np.flatnonzero(np.broadcast_to(possible, count)).tolist()

    def close_suspects(self, bindings: Bindings, count: int, suspects: list[int]) -> list[int]:
        """Those of them that the fine test cannot clear either."""
        if self.closely is None:
            return suspects
        axes, system = self.closely
        points = Points(dict(bindings), np.arange(count)).take(np.array(suspects))
        budget = _POINTS_FOR_FREE + _POINTS_AN_ENTRY * sum(x.size for x in bindings[INPUTS].values())
        for depth, axis in enumerate(axes, 1):
            if points.extent(axis)[1].sum(dtype=float) > budget:
                return suspects
            points = points.expand([axis]) if depth < len(axes) else points
        found = [_where_all_may_hold(system, chunk).source for chunk in points.in_chunks(axes[-1:])]
        return sorted({k for sequences in found for k in sequences.tolist()})


def _where_all_may_hold(system: System, points: Points) -> Points:
    for x in system:
        if count := len(points.source):
            points = points.take(np.flatnonzero(np.broadcast_to(_may_hold(x, points.bindings), count)))
    return points


def _may_hold(inequality: Affine, bindings: Bindings) -> Any:
    """Whether the inequality holds, or is undecided because one of its terms was clipped."""
    holds = inequality.evaluate(bindings) >= 0
    for term in computed_terms([inequality]):
        holds = holds | (np.abs(term.fetch(bindings)) == LARGEST_WHOLE)
    return holds


@functools.cache
def _end(name: str, rank: int, reduce: np.ufunc) -> _End:
    return _End(name, rank, reduce)


def _axes_in(system: Iterable[Affine]) -> list[Axis]:
    axes = {variable for x in system for variable in x.variables() if isinstance(variable, Axis)}
    return sorted(axes, key=lambda axis: axis.serial)


def suspects(
    hazards: Iterable[Hazard],
    bindings: Bindings,
    are_cleared: Callable[[tuple[Hazard, ...]], bool] = lambda _: False,
) -> list[int]:
    """The sequences for which some hazard may have a solution. Without a batch, sequence 0 or none.

    `are_cleared` may tell more quickly that the fine tests of some hazards would find no sequence.
    """
    count = len(bindings[SEQUENCE]) if SEQUENCE in bindings else 1
    with_ends = {**bindings, _ENDS: {}}
    left = {x: found for x in hazards if (found := x.rough_suspects(with_ends, count))}
    if not left or are_cleared(tuple(left)):
        return []
    return sorted({k for x, found in left.items() for k in x.close_suspects(bindings, count, found)})


def hazards_of(program: Program) -> list[Hazard]:
    if "hazards" not in program.memo:
        program.memo["hazards"] = [Hazard(x) for x in _faults(program) if not is_empty(x)]
    return program.memo["hazards"]  # type: ignore[no-any-return]


def _faults(program: Program) -> Iterator[System]:
    statements = statements_of(program.stages)
    if (
        len(statements) > _MOST_RULES
        or any(x.rule.head.grid == BY_ID for x in statements)
        or any(isinstance(atom, Lookup) for atom in program.atoms)
        or may_wrap_round(program, LARGEST_WHOLE)
        or not (program.has_gaps or reads_only_set_items(program))
    ):
        yield []  # which always has a solution
        return
    for demand in demands_of(program):
        yield from cases([*demand.region.conditions, ~demand.condition], within(demand.region.axes))
    if program.root:
        for test in inside(program.root.index, tables_of(program.items)[program.root.grid].shape):
            yield from cases([~test], [])
    for first, second in itertools.combinations_with_replacement(statements, 2):
        yield from (x.system for x in collisions(first, second))
    for writer, reader in itertools.product(statements, repeat=2):
        yield from (x.system for _, x in flows(writer, reader, in_time=False))


def reads_only_set_items(program: Program) -> bool:
    """Whether every item that a valid chart reads is set, so that storage need not be zeroed first."""
    if "has no gaps" not in program.memo:
        program.memo["has no gaps"] = _reads_only_set_items(program)
    return bool(program.memo["has no gaps"])


def _reads_only_set_items(program: Program) -> bool:
    statements, splits = statements_of(program.stages), itertools.count()
    if len(statements) > _MOST_RULES or any(x.rule.head.grid == BY_ID for x in statements):
        return False
    reads = [(tail, *region) for x in statements for tail, region in x.reads()]
    for item, axes, conditions in reads + ([(program.root, (), ())] if program.root else []):
        pieces: list[System] = []
        for writer in statements:
            if writer.rule.head.grid == item.grid:
                system, where, _, is_determined = written_by(writer, item)
                if is_determined and has_exact_cases(where.conditions):
                    pieces += cases(where.conditions, system)
        in_range = inside(item.index, tables_of(program.items)[item.grid].shape)
        if not all(
            is_covered(x, pieces[::-1], splits) for x in cases([*conditions, *in_range], within(axes))
        ):
            return False
    return True
