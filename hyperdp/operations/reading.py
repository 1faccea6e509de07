"""Builds a graph from JSON and integer vectors, none of which is trusted.

It checks what the builder would have: that CSR ids are in range, and that rules are well formed. `Hypergraph`
then proves or checks the rest, as it does for any chart.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Axis, Hypergraph, Inputs, Items, Labels, Length, Size
from hyperdp.graph.checks.proof import is_provably_valid
from hyperdp.graph.grids import Space, count_of, shapes_of, tables_of
from hyperdp.graph.hypergraph import TRIAL_SIZES, input_of
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, Ids, Rows, stage_of, with_reads
from hyperdp.graph.rules import ABSENT, BY_ID, Clause, Rule, Stage
from hyperdp.graph.symbolic.affine import INPUTS, LARGEST, Affine
from hyperdp.graph.symbolic.ranges import require_small_indices
from hyperdp.operations.budget import Budget, rule_out_unsafe_proof
from hyperdp.operations.expressions import ExpressionReader
from hyperdp.operations.fields import MOST_AXES, few, field, integer, optional, some, typed
from hyperdp.operations.writing import Scope
from hyperdp.semirings.semiring import Arrays


class Reader:
    """`budget` is the most items, heads and edges that checking the graph may visit."""

    def __init__(self, vectors: list[NDArray[Any]], version: int, budget: int) -> None:
        self._read, self._version, self._budget = ExpressionReader(vectors, version), version, Budget(budget)

    def graph(self, header: dict[str, Any]) -> Hypergraph:
        sizes = [self._size(x) for x in field(header, "sizes", list)]
        bound = optional(header, "bound", list)
        if bound is not None and not (
            len(bound) == len(sizes) and all(integer(n) >= x.least for x, n in zip(sizes, bound, strict=True))
        ):
            raise InputError(f"bound is {bound}; it must give each size a value of at least its least")
        program = self._program(header, sizes)
        require_small_indices(program, bound or TRIAL_SIZES)
        rule_out_unsafe_proof(program, max(bound or [2**40]))
        open_labels = field(header, "open_labels", bool)
        if bound is None and (sizes or program.deciding):
            for n in () if program.is_general or is_provably_valid(program) else TRIAL_SIZES:
                self._budget.spend_on_check(program, dict.fromkeys(sizes, n))
            return Hypergraph(program, open_labels=open_labels)
        given = dict(zip(sizes, bound or (), strict=True))
        values: dict[Affine, int] = {size: given[size] for size in program.sizes}
        inputs = self._input_values(header, program, values) if program.deciding else {}
        if not is_provably_valid(program):
            self._budget.spend_on_check(program, {**values, INPUTS: inputs})
        return Hypergraph(program, values, inputs, open_labels=open_labels)

    def _size(self, size: Any) -> Size:
        kind = Length if field(size, "length", bool) else Size
        return kind(field(size, "name", str), field(size, "least", int) if self._version > 1 else 1)

    def _program(self, header: dict[str, Any], sizes: list[Size]) -> Program:
        read = self._read
        self._items = self._space(Items, field(header, "items", dict), sizes)
        read.labels = self._space(Labels, field(header, "labels", dict), sizes)
        if self._version > 1:
            read.inputs = self._space(Inputs, field(header, "inputs", dict), sizes)
        stages = tuple(self._stage(x, sizes) for x in some(header, "stages"))
        written = optional(header, "root", dict)
        root = None if written is None else read.operand(written, self._items, sizes)
        public = self._item_ids(optional(header, "item_ids", int))
        program = Program(self._items, read.labels, stages, root, public, read.inputs)
        if self._version > 1:
            if root and not all(isinstance(atom, Size) for x in root.index for atom in x.terms):
                raise InputError("the index of the root may hold only sizes")
            names, has_gaps = self._names(optional(header, "names", list)), field(header, "has_gaps", bool)
            program = replace(program, scalars=tuple(sizes), has_gaps=has_gaps, names=names)
        if set(sizes) != set(program.sizes):
            raise InputError("each size must be the extent of some grid")
        program.require_own_inputs()
        return program

    def _space(self, kind: type[Space], grids: dict[str, Any], scope: Scope) -> Space:
        if BY_ID in grids:
            raise InputError("a grid has no name")
        return kind(**{name: [self._read.sum(x, scope) for x in few(grids, name)] for name in grids})

    def _item_ids(self, number: int | None) -> Ids | None:
        if number is None:
            return None
        ids = self._read.ids(number, "item_ids", 0, 2**63)
        if len(ids) != count_of(self._items) or (np.diff(ids) <= 0).any():
            raise InputError("item_ids must hold one id for each item, in rising order")
        return ids

    def _names(self, names: list[Any] | None) -> list[str] | None:
        if names is not None and len(names) != count_of(self._items):
            raise InputError("names must hold one name for each item")
        return None if names is None else [typed(name, str, "a name") for name in names]

    def _input_values(self, header: dict[str, Any], program: Program, sizes: dict[Affine, int]) -> Arrays:
        vectors, arrays = field(header, "input_values", dict), {}
        shapes = shapes_of(program.labels, sizes) | shapes_of(program.inputs, sizes)
        for name in program.deciding:
            values, shape = self._read.ids(field(vectors, name, int), name, -(2**63), 2**63), shapes[name]
            if len(values) != math.prod(shape) or math.prod(filter(None, shape)) >= LARGEST:
                raise InputError(f"{name} has {len(values):,} values, but the shape {shape}")
            array = values if name in tables_of(program.inputs) else values.view(np.float64)
            arrays[name] = input_of(program, name, array.reshape(shape))
        return arrays

    # Irregular stages, whose ids nothing checks later.

    def _rows(self, written: Any) -> Stage:
        items, labels, ids = count_of(self._items), count_of(self._read.labels), self._read.ids
        heads, parts = ids(field(written, "heads", int), "heads", 0, items), list[Rows]()
        for clause in some(written, "clauses"):
            counts = ids(field(clause, "counts", int), "counts", 0 if parts else LEAF, 2**31)
            if len(counts) != len(heads):
                raise InputError(f"a stage has {len(heads)} heads but {len(counts)} counts")
            if parts and counts[parts[0].counts == LEAF].any():
                raise InputError("a leaf has edges")
            edges = int(np.maximum(counts, 0).sum())
            columns = [
                [ids(x, kind, ABSENT, stop) for x in field(clause, kind, list)]
                for kind, stop in (("tails", items), ("labels", labels), ("running", labels))
            ]
            if any(len(column) != edges for kind in columns for column in kind):
                raise InputError(f"a stage claims {edges:,} edges, but its tails or labels number otherwise")
            parts.append(Rows(heads, counts, columns[0], columns[1], columns[2]))
        stage = stage_of(*parts)
        clauses = list(stage.rules[0].clauses)
        for k, clause in enumerate(written["clauses"]):
            scope = [stage.step, *clauses[k].axes]
            reads = self._read.formulas(clause, "reads", "whole", scope)
            clauses[k] = with_reads(self._with_formulas(clauses[k], clause, scope), reads)
        return Stage(stage.step, (replace(stage.rules[0], clauses=tuple(clauses)),))

    # Regular stages.

    def _stage(self, stage: Any, scope: Scope) -> Stage:
        if "heads" in typed(stage, dict, "a stage"):
            return self._rows(stage)
        step, rules = self._read.axis(field(stage, "step", dict), scope), list[Rule]()
        for rule in some(stage, "rules"):
            loops = self._loops(rule, rules[-1].loops if rules else (), [*scope, step])
            rules.append(self._rule(rule, loops, [*scope, step, *loops]))
        return Stage(step, tuple(rules))

    def _loops(self, rule: Any, previous: tuple[Axis, ...], scope: Scope) -> tuple[Axis, ...]:
        if self._version == 1:
            return ()
        if not 0 <= (shared := field(rule, "shared_loops", int)) <= len(previous):
            raise InputError(f"a rule shares {shared} loops with one that has {len(previous)}")
        loops = previous[:shared] + self._read.axes(rule, "loops", [*scope, *previous[:shared]])[0]
        if len(loops) > MOST_AXES:
            raise InputError(f"a rule lies in {len(loops)} loops; the most is {MOST_AXES}")
        return loops

    def _rule(self, rule: Any, loops: tuple[Axis, ...], scope: Scope) -> Rule:
        axes, scope = self._read.axes(rule, "axes", scope)
        head = self._read.operand(field(rule, "head", dict), self._items, scope)
        written = some(rule, "clauses") if self._version == 1 else field(rule, "clauses", list)
        clauses = tuple(self._clause(clause, scope) for clause in written)
        if len(clauses) > 1 and any(clause.leaf for clause in clauses):
            raise InputError("a leaf has edges")
        return Rule(head, axes, clauses, loops, self._read.formulas(rule, "when", "truth", scope))

    def _clause(self, written: Any, scope: Scope) -> Clause:
        axes, scope = self._read.axes(written, "axes", scope)
        spaces = {"tails": self._items, "labels": self._read.labels, "running": self._read.labels}
        tails, labels, running = (
            tuple(self._read.operand(x, space, scope) for x in field(written, kind, list))
            for kind, space in spaces.items()
        )
        if running and len(axes) != 1:
            raise InputError(f"running labels need one axis of alternatives, not {len(axes)}")
        leaf = field(written, "leaf", bool)
        clause = self._with_formulas(Clause(axes, tails, labels, running, leaf), written, scope)
        if leaf and (axes or clause.operands or clause.formulas):
            raise InputError("a leaf has edges")
        return clause

    def _with_formulas(self, clause: Clause, written: Any, scope: Scope) -> Clause:
        when = self._read.formulas(written, "when", "truth", scope)
        if clause.running and any(test.uses(clause.axes[0]) for test in when):
            raise InputError("a condition leaves out some alternatives of a running product")
        return replace(clause, when=when, scores=self._read.formulas(written, "scores", "real", scope))
