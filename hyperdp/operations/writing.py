"""A graph as JSON and integer vectors. docs/operations.md gives the format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph import Axis, Hypergraph, Index, Length
from hyperdp.graph.grids import Space, sizes_of, tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rows import reads_of, rows_of
from hyperdp.graph.rules import BY_ID, Clause, Operand, Rule, Stage, common_depth
from hyperdp.graph.symbolic.affine import Affine, Lookup, affine
from hyperdp.graph.symbolic.formulas import Formula, Term

Scope = Sequence[Affine]
"""The variables that an index may use: the sizes, then the axes around it, outermost first."""


def version_for(program: Program) -> int:
    """The earliest format version that can hold this program, so that the most releases can read it."""
    has_scalars = set(program.sizes) != {*sizes_of(program.items), *sizes_of(program.labels)}
    return 2 if program.is_general or has_scalars or program.names is not None else 1


class Writer:
    def __init__(self, version: int) -> None:
        self._version = version
        self.vectors: list[NDArray[Any]] = []
        self._indices: dict[Index, int] = {}

    def graph(self, graph: Hypergraph) -> dict[str, Any]:
        program, sizes = graph.program, graph.program.sizes
        header = {
            "sizes": [
                {"name": size.name, "length": isinstance(size, Length)} | self._since_2(least=size.least)
                for size in sizes
            ],
            "bound": [graph.sizes[size] for size in sizes] if graph.is_bound else None,
            "items": self._space(program.items, sizes),
            "labels": self._space(program.labels, sizes),
            "item_ids": None if program.public is None else self._vector(program.public),
            "open_labels": graph.open_labels,
            "stages": [self._stage(stage, sizes) for stage in program.stages],
            "root": None if program.root is None else self._operand(program.root, sizes),
        }
        return header | self._since_2(
            inputs=self._space(program.inputs, sizes),
            input_values={name: self._vector(x.ravel().view(np.int64)) for name, x in graph.inputs.items()},
            has_gaps=program.has_gaps,
            names=None if program.names is None else [str(name) for name in program.names],
        )

    def _since_2(self, **fields: Any) -> dict[str, Any]:
        return fields if self._version > 1 else {}

    def _space(self, space: Space, scope: Scope) -> dict[str, Any]:
        return {name: [self._sum(x, scope) for x in table.shape] for name, table in tables_of(space).items()}

    def _stage(self, stage: Stage, scope: Scope) -> dict[str, Any]:
        if stage.rules[0].head.grid != BY_ID:
            nests = [(), *(rule.loops for rule in stage.rules)]
            rules = [self._rule(rule, nests[k], [*scope, stage.step]) for k, rule in enumerate(stage.rules)]
            return {"step": self._axis(stage.step, scope), "rules": rules}
        parts = rows_of(stage)
        clauses = [
            {"counts": self._vector(rows.counts)}
            | {
                kind: [self._vector(x) for x in getattr(rows, kind)]
                for kind in ("tails", "labels", "running")
            }
            | self._formulas([stage.step, *own.axes], when=own.when, scores=own.scores, reads=reads_of(own))
            for rows, own in zip(parts, stage.rules[0].clauses, strict=False)
        ]
        return {"heads": self._vector(parts[0].heads), "clauses": clauses}

    def _rule(self, rule: Rule, previous_loops: Sequence[Axis], scope: Scope) -> dict[str, Any]:
        shared = common_depth(previous_loops, rule.loops)
        loops, scope = self._axes(rule.loops, scope)
        axes, scope = self._axes(rule.axes, scope)
        clauses = [self._clause(clause, scope) for clause in rule.clauses]
        return (
            {"axes": axes, "head": self._operand(rule.head, scope), "clauses": clauses}
            | self._since_2(shared_loops=shared, loops=loops[shared:])
            | self._formulas(scope, when=rule.when)
        )

    def _clause(self, clause: Clause, scope: Scope) -> dict[str, Any]:
        axes, scope = self._axes(clause.axes, scope)
        operands = {
            kind: [self._operand(x, scope) for x in getattr(clause, kind)]
            for kind in ("tails", "labels", "running")
        }
        formulas = self._formulas(scope, when=clause.when, scores=clause.scores)
        return {"axes": axes, "leaf": clause.leaf} | operands | formulas

    def _formulas(self, scope: Scope, **kinds: Iterable[Formula]) -> dict[str, Any]:
        return self._since_2(**{name: [self._formula(x, scope) for x in own] for name, own in kinds.items()})

    def _formula(self, found: Formula, scope: Scope) -> Any:
        op, first = found.op, found.args[0]
        if op == "number":
            return repr(float(first)) if found.kind == "real" else first  # JSON has no infinity
        if op == "index":
            return [op, self._sum(first, scope)]
        if op == "read":
            return [op, self._operand(first, scope)]
        if op == "sum":
            return [op, self._axis(first, scope), self._formula(found.args[1], [*scope, first])]
        return [op, *(self._formula(x, scope) for x in found.args)]

    def _axes(self, axes: Sequence[Axis], scope: Scope) -> tuple[list[Any], Scope]:
        return [self._axis(axis, [*scope, *axes[:k]]) for k, axis in enumerate(axes)], [*scope, *axes]

    def _axis(self, axis: Axis, scope: Scope) -> dict[str, Any]:
        return {
            "starts": [self._sum(x, scope) for x in axis.starts],
            "stops": [self._sum(x, scope) for x in axis.stops],
        }

    def _operand(self, operand: Operand, scope: Scope) -> dict[str, Any]:
        return {"grid": operand.grid, "index": [self._sum(x, scope) for x in operand.index]}

    def _sum(self, number: Affine | int, scope: Scope) -> list[Any]:
        x = affine(number)
        return [x.constant, *([c, self._atom(atom, scope)] for atom, c in x.terms.items())]

    def _atom(self, atom: Affine, scope: Scope) -> Any:
        if isinstance(atom, Term):
            return {"formula": self._formula(atom.formula, scope)}
        if not isinstance(atom, Lookup):
            return max(k for k, variable in enumerate(scope) if variable is atom)  # a sum may reuse an axis
        if atom.index not in self._indices:
            self._indices[atom.index] = self._vector(atom.index.values)
        return {"vector": self._indices[atom.index], "at": self._sum(atom.at, scope)}

    def _vector(self, values: NDArray[np.signedinteger]) -> int:
        self.vectors.append(values)
        return len(self.vectors) - 1
