"""A graph from JSON and integer vectors, none of which is trusted.

This establishes all that the builder would have: ids of CSR in range, and rules that are well formed.
`Hypergraph` then proves or checks the rest, as it does for any chart.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Axis, Hypergraph, Index, Items, Labels, Length, Size
from hyperdp.graph.affine import LARGEST, Affine, Extreme, affine
from hyperdp.graph.grids import Space, count_of, shapes_of, tables_of
from hyperdp.graph.hypergraph import TRIAL_SIZES
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.proof import is_provably_valid
from hyperdp.graph.ranges import require_small_indices
from hyperdp.graph.rows import LEAF, Ids, Rows, stage_of
from hyperdp.graph.rules import ABSENT, BY_ID, Clause, Operand, Rule, Stage
from hyperdp.operations.writing import Scope

Kind = TypeVar("Kind")

_MOST_AXES = 32
"""Of a grid, a rule or a clause."""


class Reader:
    """`budget` is the most items, heads and edges that checking the graph may visit."""

    def __init__(self, vectors: list[NDArray[Any]], budget: int) -> None:
        self._vectors, self._budget = vectors, budget
        self._indices: dict[int, Index] = {}
        self._lookups: dict[tuple[Any, ...], Affine] = {}

    def graph(self, header: dict[str, Any]) -> Hypergraph:
        sizes = [
            (Length if _field(x, "length", bool) else Size)(_field(x, "name", str))
            for x in _field(header, "sizes", list)
        ]
        bound = _optional(header, "bound", list)
        if bound is not None and not (len(bound) == len(sizes) and all(_integer(n) > 0 for n in bound)):
            raise InputError(f"bound is {bound}; it must give each size a value of at least 1")
        trials = [dict.fromkeys(sizes, n) for n in TRIAL_SIZES]
        trials = trials if bound is None else [dict(zip(sizes, bound, strict=True))]
        self._items = self._space(Items, _field(header, "items", dict), sizes)
        self._labels = self._space(Labels, _field(header, "labels", dict), sizes)
        stages = tuple(self._stage(x, sizes) for x in _some(header, "stages"))
        root = _optional(header, "root", dict)
        program = Program(
            self._items,
            self._labels,
            stages,
            None if root is None else self._operand(root, self._items, sizes),
            self._item_ids(_optional(header, "item_ids", int)),
        )
        if set(sizes) != set(program.sizes):
            raise InputError("each size must be the extent of some grid")
        require_small_indices(program, bound or TRIAL_SIZES)
        for trial in () if is_provably_valid(program) else trials:
            self._afford(program, trial)
        ordered: dict[Affine, int] = {size: trials[0][size] for size in program.sizes}
        open_labels = _field(header, "open_labels", bool)
        return Hypergraph(program, None if bound is None else ordered, open_labels=open_labels)

    def _space(self, kind: type[Space], grids: dict[str, Any], scope: Scope) -> Space:
        if BY_ID in grids:
            raise InputError("a grid has no name")
        return kind(**{name: [self._sum(x, scope) for x in _few(grids, name)] for name in grids})

    def _item_ids(self, number: int | None) -> Ids | None:
        if number is None:
            return None
        ids = self._ids(number, "item_ids", 0, 2**63)
        if len(ids) != count_of(self._items) or (np.diff(ids) <= 0).any():
            raise InputError("item_ids must hold one id for each item, in rising order")
        return ids

    # Irregular stages, whose ids nothing checks later.

    def _rows(self, stage: Any) -> Stage:
        items, labels = count_of(self._items), count_of(self._labels)
        heads, parts = self._ids(_field(stage, "heads", int), "heads", 0, items), list[Rows]()
        for clause in _some(stage, "clauses"):
            counts = self._ids(_field(clause, "counts", int), "counts", 0 if parts else LEAF, 2**31)
            if len(counts) != len(heads):
                raise InputError(f"a stage has {len(heads)} heads but {len(counts)} counts")
            if parts and counts[parts[0].counts == LEAF].any():
                raise InputError("a leaf has edges")
            edges = int(np.maximum(counts, 0).sum())
            columns = [
                [self._ids(x, kind, ABSENT, stop) for x in _field(clause, kind, list)]
                for kind, stop in (("tails", items), ("labels", labels), ("running", labels))
            ]
            if any(len(column) != edges for kind in columns for column in kind):
                raise InputError(f"a stage claims {edges:,} edges, but its tails or labels number otherwise")
            parts.append(Rows(heads, counts, *columns))
        return stage_of(*parts)

    def _ids(self, number: Any, what: str, low: int, stop: int) -> Ids:
        if not 0 <= _integer(number) < len(self._vectors):
            raise InputError(f"{what} is vector {number}, but there are {len(self._vectors)}")
        ids: Ids = self._vectors[number].astype(np.int64)
        for extreme in (int(ids.min()), int(ids.max())) if len(ids) else ():
            if not low <= extreme < stop:
                raise InputError(f"{what} (vector {number}) holds {extreme}, outside {low} to {stop - 1}")
        return ids

    # Regular stages. A variable is a position in the scope, so none can be used where it is not bound.

    def _stage(self, stage: Any, scope: Scope) -> Stage:
        if "heads" in _typed(stage, dict, "a stage"):
            return self._rows(stage)
        step = self._axis(_field(stage, "step", dict), scope)
        return Stage(step, tuple(self._rule(rule, [*scope, step]) for rule in _some(stage, "rules")))

    def _rule(self, rule: Any, scope: Scope) -> Rule:
        axes, scope = self._axes(rule, scope)
        head = self._operand(_field(rule, "head", dict), self._items, scope)
        clauses = tuple(self._clause(clause, scope) for clause in _some(rule, "clauses"))
        if len(clauses) > 1 and any(clause.leaf for clause in clauses):
            raise InputError("a leaf has edges")
        return Rule(head, axes, clauses)

    def _clause(self, clause: Any, scope: Scope) -> Clause:
        axes, scope = self._axes(clause, scope)
        tails, labels, running = (
            tuple(self._operand(x, space, scope) for x in _field(clause, kind, list))
            for kind, space in (("tails", self._items), ("labels", self._labels), ("running", self._labels))
        )
        leaf = _field(clause, "leaf", bool)
        if leaf and (axes or tails or labels or running):
            raise InputError("a leaf has edges")
        if running and len(axes) != 1:
            raise InputError(f"running labels need one axis of alternatives, not {len(axes)}")
        return Clause(axes, tails, labels, running, leaf)

    def _axes(self, owner: Any, scope: Scope) -> tuple[tuple[Axis, ...], Scope]:
        axes: list[Axis] = []
        for axis in _few(owner, "axes"):
            axes.append(self._axis(axis, [*scope, *axes]))
        return tuple(axes), [*scope, *axes]

    def _axis(self, axis: Any, scope: Scope) -> Axis:
        starts, stops = (tuple(self._sum(x, scope) for x in _some(axis, end)) for end in ("starts", "stops"))
        return Axis(Extreme(False, starts), Extreme(True, stops))

    def _operand(self, operand: Any, space: Space, scope: Scope) -> Operand:
        name, index = _field(operand, "grid", str), _field(operand, "index", list)
        table = tables_of(space).get(name)
        if table is None or len(table.shape) != len(index):
            raise InputError(f"{space!r} has no grid {name!r} of {len(index)} axes")
        return Operand(name, tuple(self._sum(x, scope) for x in index))

    def _sum(self, parts: Any, scope: Scope) -> Affine:
        constant, *terms = _typed(parts, list, "an index") or [None]
        total = affine(_integer(constant))
        for term in terms:
            if len(_typed(term, list, "a term")) != 2:
                raise InputError("a term must be a coefficient and a variable")
            total += self._atom(term[1], scope) * _integer(term[0])
        return total

    def _atom(self, atom: Any, scope: Scope) -> Affine:
        if not isinstance(atom, dict):
            if not 0 <= _integer(atom) < len(scope):
                raise InputError(f"variable {atom} is used where there are {len(scope)}")
            return scope[int(atom)]
        number, at = _field(atom, "vector", int), self._sum(_field(atom, "at", list), scope)
        if number not in self._indices:
            self._indices[number] = Index(self._ids(number, "a lookup", -LARGEST, LARGEST + 1))
        # Equal lookups become one object, which is how the proof knows that they are equal.
        key = (number, at.constant, frozenset(at.terms.items()))
        return self._lookups.setdefault(key, self._indices[number][at])

    # What the check will cost, counted before it is spent.

    def _afford(self, program: Program, sizes: dict[Any, int]) -> None:
        self._spend(sum(map(math.prod, shapes_of(program.items, sizes).values())))
        for stage in program.stages:
            steps = self._expand(Points.one(sizes), [stage.step])
            for rule in stage.rules:
                self._spend(len(steps.source))
                heads = self._expand(steps, rule.axes)
                for clause in rule.clauses:
                    points = self._expand(heads, clause.axes[:-1])
                    for axis in clause.axes[-1:]:
                        prefix = _count(points, clause.prefixes()[0]) if clause.running else 0
                        self._spend(max(_count(points, axis), prefix))

    def _expand(self, points: Points, axes: Sequence[Axis]) -> Points:
        for axis in axes:
            self._spend(_count(points, axis))
            points = points.expand([axis])
        return points

    def _spend(self, count: int) -> None:
        self._budget -= count
        if self._budget < 0:
            raise InputError(
                "it claims more items and edges than limit= allows; if that is right, raise limit="
            )


def _count(points: Points, axis: Axis) -> int:
    return int(points.extent(axis)[1].sum(dtype=float))


def _typed(value: Any, kind: type[Kind], what: str) -> Kind:
    if type(value) is not kind:
        raise InputError(f"{what} is {json.dumps(value)[:40]}; it must be of type {kind.__name__}")
    return value


def _integer(value: Any) -> int:
    if abs(_typed(value, int, "a number")) > LARGEST:
        raise InputError(f"the number {value} is too large")
    return int(value)


def _field(record: Any, name: str, kind: type[Kind]) -> Kind:
    if name not in _typed(record, dict, f"the owner of {name}"):
        raise InputError(f"{name} is missing")
    return _typed(record[name], kind, name)


def _optional(record: dict[str, Any], name: str, kind: type[Kind]) -> Kind | None:
    return None if record.get(name, ...) is None else _field(record, name, kind)


def _few(record: Any, name: str) -> list[Any]:
    if len(entries := _field(record, name, list)) > _MOST_AXES:
        raise InputError(f"{name} has {len(entries)} axes; the most is {_MOST_AXES}")
    return entries


def _some(record: Any, name: str) -> list[Any]:
    if not (entries := _field(record, name, list)):
        raise InputError(f"{name} is empty")
    return entries
