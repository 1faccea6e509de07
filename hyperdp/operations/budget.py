"""Bounds the work of checking a loaded graph, by counting it before it is done."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from hyperdp.errors import InputError
from hyperdp.graph import Axis
from hyperdp.graph.checks.demands import Region, demands_of
from hyperdp.graph.checks.dependences import statements_of
from hyperdp.graph.checks.hazards import Hazard, hazards_of, suspects
from hyperdp.graph.grids import shapes_of
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Clause
from hyperdp.graph.symbolic.affine import Affine, Bindings, Lookup
from hyperdp.graph.symbolic.formulas import Formula, Term
from hyperdp.graph.symbolic.ranges import may_wrap_round

_OPERATIONS_A_VISIT = 16
"""NumPy does about this many on one number in the time that checking takes for one edge."""

_VISITS_A_CALL = 64
"""What one call of NumPy costs, however short its arrays."""


class Budget:
    """The work still allowed, in visits: one for each item, head, edge and term of a sum.

    Other work is converted to visits by its estimated time.
    """

    def __init__(self, visits: int) -> None:
        self._left = visits

    def spend_on_check(self, program: Program, bindings: Bindings) -> None:
        """Charge for all that `Hypergraph` does to check a program that is not proved for every size."""
        if program.is_general:
            if "hazards" not in program.memo:
                self._spend_on_proof(program)
            if not suspects(hazards_of(program), bindings):
                return
        self._spend(sum(map(math.prod, shapes_of(program.items, bindings).values())))
        for stage in program.stages:
            for steps in self._expand(Points.one(bindings), [stage.step]):
                for rule in stage.rules:
                    self._spend(len(steps.source))
                    for heads in self._expand(steps, rule.loops + rule.axes):
                        self._evaluate(rule.when, heads)
                        chosen = heads.where(rule.when)
                        self._evaluate(rule.head.index, chosen)
                        for clause in rule.clauses:
                            self._spend_on_clause(clause, chosen, program.is_general)

    def _spend_on_proof(self, program: Program) -> None:
        """Charge an estimate: one elimination for each demand, and each pair of accesses to a grid."""
        if any(rule.head.grid == BY_ID for rule in program.rules):
            return  # rows are always checked one by one
        for demand in demands_of(program):
            self._spend(_width(demand.region) ** 3)
        writers: dict[str, list[int]] = {}
        statements = statements_of(program.stages)
        for statement in statements:
            writers.setdefault(statement.rule.head.grid, []).append(_width(statement.heads))
        for statement in statements:
            for item, region in [(statement.rule.head, statement.heads), *statement.reads()]:
                width = _width(region)
                self._spend(sum((width + other) ** 3 for other in writers.get(item.grid, ())))

    def _spend_on_clause(self, clause: Clause, heads: Points, has_formulas: bool) -> None:
        if not has_formulas:  # so the last axis need only be counted
            last = [*clause.axes[-1:], *(clause.prefixes()[:1] if clause.running else ())]
            for points in self._expand(heads, clause.axes[:-1]):
                self._spend(max((_count(points, axis) for axis in last), default=0))
            return
        for edges in self._expand(heads, clause.axes):
            self._evaluate(clause.when, edges)
            indices = [x for operand in clause.operands for x in operand.index]
            self._evaluate([*indices, *clause.scores], edges.where(clause.when))
        if clause.running:
            earlier, labels = clause.prefixes()
            for points in self._expand(heads, [earlier]):
                self._evaluate([x for label in labels for x in label.index], points)

    def _expand(self, points: Points, axes: Sequence[Axis]) -> Iterator[Points]:
        if not axes:
            yield points
            return
        self._evaluate(axes[0].bounds, points)
        self._spend(_count(points, axes[0]))
        for chunk in points.in_chunks(axes[:1]):
            yield from self._expand(chunk, axes[1:])

    def _evaluate(self, parts: Iterable[Affine | Formula], points: Points, turns: int = 0) -> None:
        """Charge for evaluating these parts. `turns` is how often the enclosing sums evaluate them."""
        for part in parts if len(points.source) else ():
            if isinstance(part, Affine):
                self._evaluate([x.formula for x in part.terms if isinstance(x, Term)], points, turns)
                self._evaluate([x.at for x in part.terms if isinstance(x, Lookup)], points, turns)
                continue
            self._spend(len(points.source) // _OPERATIONS_A_VISIT + turns * _VISITS_A_CALL)
            if part.op == "sum":
                self._add_up(part.args[0], part.args[1], points, turns)
            else:
                self._evaluate(part.indices() if part.op in ("index", "read") else part.parts, points, turns)

    def _add_up(self, axis: Axis, body: Formula, points: Points, turns: int) -> None:
        """Charge for a sum. NumPy evaluates as many terms at every point as the longest sum has."""
        self._evaluate(axis.bounds, points, turns)
        starts, counts = points.extent(axis)
        longest = int(counts.max())
        self._spend(longest * len(counts))
        offset = Axis(longest)
        for terms in Points({**points.bindings, axis: starts}, points.source).in_chunks([offset]):
            terms.bindings[axis] = terms.bindings[axis] + terms.bindings[offset]
            self._evaluate([body], terms, max(turns, 1) * longest)

    def _spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise InputError(
                "it claims more items, edges and terms than limit= allows; if that is right, raise limit="
            )


def rule_out_unsafe_proof(program: Program, largest_size: int) -> None:
    """Force the pointwise check if the proof could take unbounded time, or disagree with int64.

    The first can happen if an index or a condition holds a sum, and the second if a comparison may overflow.
    """
    has_sum = any(node.op == "sum" for x in program.subformulas if x.kind != "real" for node in x.nodes)
    if has_sum or may_wrap_round(program, largest_size):
        program.memo["hazards"] = [Hazard([])]


def _width(region: Region) -> int:
    """Roughly how many inequalities describe a region."""
    tests = sum(node.kind == "truth" for x in region.conditions for node in x.nodes)
    return 1 + tests + sum(len(axis.bounds) for axis in region.axes)


def _count(points: Points, axis: Axis) -> int:
    return int(points.extent(axis)[1].sum(dtype=float))
