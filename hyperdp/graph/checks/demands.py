"""The preconditions of a chart on its sizes and inputs: each index in range, and no division by zero."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hyperdp.graph.grids import Space, tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Clause, Operand, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Opaque
from hyperdp.graph.symbolic.calculus import branches
from hyperdp.graph.symbolic.conditions import inside
from hyperdp.graph.symbolic.formulas import LARGEST_WHOLE, Formula, Term


class Region(NamedTuple):
    """An iteration domain: the points of nested axes at which some conditions hold."""

    axes: tuple[Axis, ...] = ()
    conditions: tuple[Formula, ...] = ()

    def given(self, conditions: Sequence[Formula]) -> Iterator[Region]:
        yield Region(self.axes, (*self.conditions, *conditions))

    def over(self, axis: Axis, body: Formula) -> Iterator[Region]:
        yield Region((*self.axes, axis), self.conditions)


def entries_read(found: Formula | Affine, region: Region) -> Iterator[tuple[Formula, Region]]:
    """Each table read, division and shift, with the region where it is evaluated, in evaluation order."""
    if isinstance(found, Affine):
        for atom in found.terms:
            if isinstance(atom, Term):
                yield from entries_read(atom.formula, region)
        return
    if found.op in ("index", "read", "sum"):
        leaf = found.args[0]
        for x in [leaf] if found.op == "index" else leaf.index if found.op == "read" else leaf.bounds:
            yield from entries_read(x, region)
    for k, inner in branches(found, region):
        yield from entries_read(found.args[k], inner)
    if found.op == "read" or (found.op in ("//", "%", "<<", ">>", "2**") and found.kind == "whole"):
        yield found, region


def reads_memory(found: Formula | Affine) -> bool:
    """Whether it reads an array. If not, a kernel may evaluate it speculatively."""
    if isinstance(found, Formula):
        return any(x.op == "read" and x.args[0].index for x in found.nodes) or any(
            map(reads_memory, found.indices())
        )
    atoms = [x for x in found.terms if isinstance(x, Opaque)]
    return any(not isinstance(x, Term) or reads_memory(x.formula) for x in atoms)


def computed_terms(sums: Iterable[Affine]) -> list[Term]:
    """The non-affine terms other than plain reads: those that are clipped to ±`LARGEST_WHOLE`."""
    return [atom for x in sums for atom in x.terms if isinstance(atom, Term) and atom.formula.op != "read"]


class Demand(NamedTuple):
    """A precondition: `condition` must hold at every point of `region`.

    `subject` is what an error names: an entry of `space`, an operation, or a term of an index.
    """

    rule: Rule
    region: Region
    condition: Formula
    subject: Operand | Formula | Term
    space: Space | None = None


def demands_of(program: Program) -> list[Demand]:
    """All preconditions, in evaluation order. CSR ids have none, since the builder has checked them."""
    if "demands" not in program.memo:
        found = (
            x for stage in program.stages for rule in stage.rules for x in _Rule(program, rule, stage.step)
        )
        once = {
            (x.rule, x.region.axes, *[c.key for c in (*x.region.conditions, x.condition)]): x for x in found
        }
        program.memo["demands"] = list(once.values())
    return program.memo["demands"]  # type: ignore[no-any-return]


class _Rule:
    def __init__(self, program: Program, rule: Rule, step: Axis) -> None:
        self._program, self._rule, self._step = program, rule, step

    def __iter__(self) -> Iterator[Demand]:
        rule = self._rule
        axes = (self._step, *rule.loops, *rule.axes)
        yield from self._entering(Region(), axes, rule.when)
        heads = Region(axes, rule.when)
        yield from self._entry(rule.head, self._program.items, heads)
        for clause in rule.clauses:
            yield from self._clause(clause, heads)

    def _clause(self, clause: Clause, heads: Region) -> Iterator[Demand]:
        yield from self._entering(heads, clause.axes, clause.when)
        edges = Region(heads.axes + clause.axes, heads.conditions + clause.when)
        for tail in clause.tails:
            yield from self._entry(tail, self._program.items, edges)
        for label in clause.labels + clause.running:
            yield from self._entry(label, self._program.labels, edges)
        if clause.running:
            earlier, prefixes = clause.prefixes()
            for label in prefixes:
                yield from self._entry(
                    label, self._program.labels, edges._replace(axes=(*heads.axes, earlier))
                )
        yield from self._evaluating(clause.scores, edges)

    def _entering(self, region: Region, axes: Sequence[Axis], when: Sequence[Formula]) -> Iterator[Demand]:
        for axis in axes:
            yield from self._evaluating(axis.bounds, region)
            region = region._replace(axes=(*region.axes, axis))
        for condition in when:
            yield from self._evaluating([condition], region)
            (region,) = region.given([condition])

    def _entry(self, entry: Operand, space: Space, region: Region) -> Iterator[Demand]:
        if entry.grid != BY_ID:
            yield from self._evaluating(entry.index, region)
            yield from self._in_range(entry, space, region)

    def _in_range(self, entry: Operand, space: Space, region: Region) -> Iterator[Demand]:
        if tests := inside(entry.index, tables_of(space)[entry.grid].shape):
            yield Demand(self._rule, region, functools.reduce(operator.and_, tests), entry, space)
        for term in computed_terms(entry.index):
            is_small = (term.formula < LARGEST_WHOLE) & (term.formula > -LARGEST_WHOLE)
            yield Demand(self._rule, Region(region.axes, (*region.conditions, *tests)), is_small, term)

    def _evaluating(self, parts: Iterable[Formula | Affine], region: Region) -> Iterator[Demand]:
        for node, where in (found for x in parts for found in entries_read(x, region)):
            last = node.args[-1]
            if node.op == "read":
                space = self._program.inputs if node.kind == "whole" else self._program.labels
                yield from self._in_range(last, space, where)
            else:
                is_defined = last != 0 if node.op in ("//", "%") else (last >= 0) & (last < 63)
                yield Demand(self._rule, where, is_defined, node)
