"""A graph as JSON and integer vectors. docs/operations.md gives the format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph import Axis, Hypergraph, Index, Length
from hyperdp.graph.affine import Affine, Lookup, affine
from hyperdp.graph.grids import Space, tables_of
from hyperdp.graph.rows import rows_of
from hyperdp.graph.rules import BY_ID, Clause, Operand, Rule, Stage

Scope = Sequence[Affine]
"""The variables that an index may use: the sizes, then the axes around it, outermost first."""


class Writer:
    def __init__(self) -> None:
        self.vectors: list[NDArray[Any]] = []
        self._indices: dict[Index, int] = {}

    def graph(self, graph: Hypergraph) -> dict[str, Any]:
        program, sizes = graph.program, graph.program.sizes
        return {
            "sizes": [{"name": size.name, "length": isinstance(size, Length)} for size in sizes],
            "bound": [graph.sizes[size] for size in sizes] if graph.is_bound else None,
            "items": self._space(program.items, sizes),
            "labels": self._space(program.labels, sizes),
            "item_ids": None if program.public is None else self._vector(program.public),
            "open_labels": graph.open_labels,
            "stages": [self._stage(stage, sizes) for stage in program.stages],
            "root": None if program.root is None else self._operand(program.root, sizes),
        }

    def _space(self, space: Space, scope: Scope) -> dict[str, Any]:
        return {name: [self._sum(x, scope) for x in table.shape] for name, table in tables_of(space).items()}

    def _stage(self, stage: Stage, scope: Scope) -> dict[str, Any]:
        if stage.rules[0].head.grid != BY_ID:
            rules = [self._rule(rule, [*scope, stage.step]) for rule in stage.rules]
            return {"step": self._axis(stage.step, scope), "rules": rules}
        parts = rows_of(stage)
        clauses = [
            {"counts": self._vector(rows.counts)}
            | {
                kind: [self._vector(x) for x in getattr(rows, kind)]
                for kind in ("tails", "labels", "running")
            }
            for rows in parts
        ]
        return {"heads": self._vector(parts[0].heads), "clauses": clauses}

    def _rule(self, rule: Rule, scope: Scope) -> dict[str, Any]:
        axes, scope = self._axes(rule.axes, scope)
        clauses = [self._clause(clause, scope) for clause in rule.clauses]
        return {"axes": axes, "head": self._operand(rule.head, scope), "clauses": clauses}

    def _clause(self, clause: Clause, scope: Scope) -> dict[str, Any]:
        axes, scope = self._axes(clause.axes, scope)
        return {"axes": axes, "leaf": clause.leaf} | {
            kind: [self._operand(x, scope) for x in getattr(clause, kind)]
            for kind in ("tails", "labels", "running")
        }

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
        if not isinstance(atom, Lookup):
            return scope.index(atom)
        if atom.index not in self._indices:
            self._indices[atom.index] = self._vector(atom.index.values)
        return {"vector": self._indices[atom.index], "at": self._sum(atom.at, scope)}

    def _vector(self, values: NDArray[np.signedinteger]) -> int:
        self.vectors.append(values)
        return len(self.vectors) - 1
