"""Indices and formulas from JSON that is not trusted.

A variable is a position in the scope, so none can be used where it is not bound.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Axis, Inputs, Labels
from hyperdp.graph.grids import Space, tables_of
from hyperdp.graph.rows import Column, Ids
from hyperdp.graph.rules import Operand
from hyperdp.graph.symbolic.affine import LARGEST, Affine, Extreme, affine
from hyperdp.graph.symbolic.formulas import Formula, Term, formula
from hyperdp.graph.symbolic.operators import OPERATORS, Kind, result_kind
from hyperdp.operations.fields import few, field, integer, some, typed
from hyperdp.operations.writing import Scope

_NAMES_OF_BINARY = ("and", "or", "min", "max", "atan2", "chain")


class ExpressionReader:
    """Formulas may read `labels` and `inputs`, once the caller has set them."""

    def __init__(self, vectors: list[NDArray[Any]], version: int) -> None:
        self._vectors, self._version = vectors, version
        self.labels: Space = Labels()
        self.inputs: Space = Inputs()
        self._indices: dict[int, Column] = {}
        self._formulas: dict[tuple[Any, ...], Formula] = {}

    def ids(self, number: Any, what: str, low: int, stop: int) -> Ids:
        if not 0 <= integer(number) < len(self._vectors):
            raise InputError(f"{what} is vector {number}, but there are {len(self._vectors)}")
        ids: Ids = self._vectors[number].astype(np.int64)
        for extreme in (int(ids.min()), int(ids.max())) if len(ids) else ():
            if not low <= extreme < stop:
                raise InputError(f"{what} (vector {number}) holds {extreme}, outside {low} to {stop - 1}")
        return ids

    def axes(self, owner: Any, name: str, scope: Scope) -> tuple[tuple[Axis, ...], Scope]:
        """Nested axes, and the scope within them."""
        axes: list[Axis] = []
        for axis in few(owner, name):
            axes.append(self.axis(axis, [*scope, *axes]))
        return tuple(axes), [*scope, *axes]

    def axis(self, axis: Any, scope: Scope) -> Axis:
        starts, stops = (tuple(self.sum(x, scope) for x in some(axis, end)) for end in ("starts", "stops"))
        return Axis(Extreme(False, starts), Extreme(True, stops))

    def operand(self, operand: Any, space: Space, scope: Scope) -> Operand:
        name, index = field(operand, "grid", str), field(operand, "index", list)
        table = tables_of(space).get(name)
        if table is None or len(table.shape) != len(index):
            raise InputError(f"{space!r} has no grid {name!r} of {len(index)} axes")
        return Operand(name, tuple(self.sum(x, scope) for x in index))

    def sum(self, parts: Any, scope: Scope) -> Affine:
        constant, *terms = typed(parts, list, "an index") or [None]
        total = affine(integer(constant))
        for term in terms:
            if len(typed(term, list, "a term")) != 2:
                raise InputError("a term must be a coefficient and a variable")
            total += self._atom(term[1], scope) * integer(term[0])
        return total

    def formulas(self, owner: Any, name: str, kind: Kind, scope: Scope) -> tuple[Formula, ...]:
        """A list of formulas of one kind. Format version 1 has none."""
        listed = field(owner, name, list) if self._version > 1 else []
        return tuple(self._of_kind(x, kind, scope) for x in listed)

    def _atom(self, atom: Any, scope: Scope) -> Affine:
        if not isinstance(atom, dict):
            if not 0 <= integer(atom) < len(scope):
                raise InputError(f"variable {atom} is used where there are {len(scope)}")
            return scope[int(atom)]
        if self._version > 1 and "formula" in atom:
            return Term(self._of_kind(atom["formula"], "whole", scope))
        number, at = field(atom, "vector", int), self.sum(field(atom, "at", list), scope)
        if number not in self._indices:
            self._indices[number] = Column(self.ids(number, "a lookup", -LARGEST, LARGEST + 1))
        return self._indices[number][at]

    def _of_kind(self, written: Any, kind: Kind, scope: Scope) -> Formula:
        found = self._formula(written, scope)
        if found.kind != kind:
            raise InputError(f"{found} is of kind {found.kind}, where one of kind {kind} is needed")
        return found

    def _formula(self, written: Any, scope: Scope) -> Formula:
        """Parse a formula. Equal subexpressions become one object, so that they are computed once."""
        key = (json.dumps(written), *scope)
        if key not in self._formulas:
            is_operation = isinstance(written, list)
            self._formulas[key] = self._operation(written, scope) if is_operation else _number(written)
        return self._formulas[key]

    def _operation(self, written: list[Any], scope: Scope) -> Formula:
        op, *args = written or [None]
        if typed(op, str, "an operation") not in (*OPERATORS, "index", "read", "sum"):
            raise InputError(f"there is no operation {op!r}")
        if len(args) != _arity(op):
            raise InputError(f"{op!r} takes {_arity(op)} arguments, not {len(args)}")
        if op == "index":
            return formula(self.sum(args[0], scope))
        if op == "read":
            is_input = field(args[0], "grid", str) in tables_of(self.inputs)
            entry = self.operand(args[0], self.inputs if is_input else self.labels, scope)
            return Formula(op, (entry,), "whole" if is_input else "real")
        if op == "sum":
            axis = self.axis(args[0], scope)
            body = self._formula(args[1], [*scope, axis])
            if body.kind == "truth":
                raise InputError(f"a sum adds numbers, but {body} is of kind truth")
            return Formula(op, (axis, body), body.kind)
        tests = [self._of_kind(args.pop(0), "truth", scope)] if op == "where" else []
        parts = [self._formula(x, scope) for x in args]
        wanted, kind = result_kind(op, [x.kind for x in parts])
        if any(x.kind != wanted for x in parts):
            raise InputError(f"the arguments of {op!r} must be of kind {wanted}")
        return Formula(op, (*tests, *parts), kind)


def _arity(op: str) -> int:
    if op == "where":
        return 3
    return 2 if op in ("sum", *_NAMES_OF_BINARY) or not op[0].isalnum() else 1


def _number(written: Any) -> Formula:
    if isinstance(written, str):
        try:
            return formula(float(written))
        except ValueError:
            raise InputError(f"{written[:40]!r} is not a number") from None
    return formula(written if isinstance(written, bool) else integer(written, 2**63 - 1))
