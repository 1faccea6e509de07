"""Evaluates a recurrence's expressions, with formulas in place of numbers and trees in place of items."""

from __future__ import annotations

import ast
import contextlib
import functools
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.symbolic.affine import Affine, Index, affine
from hyperdp.graph.symbolic.formulas import Formula, NotWhole, apply, formula, truth, whole
from hyperdp.recurrence.ranges import integer
from hyperdp.recurrence.source import Source, SourceError
from hyperdp.recurrence.values import (
    ITEM_IN_CONDITION,
    WHOLE_ARRAYS,
    ArrayView,
    Unavailable,
    as_number,
    attribute,
    combined,
    compared,
    constant,
    described,
    merged,
)
from hyperdp.recurrence.ways import Weighted

OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
ONE_AND_MANY = "to add one alternative to many, nest the choices: hd.max(0, hd.max(... for ...))"
_LANGUAGE = "it may use arithmetic, comparisons, conditional expressions, indexing, hd.max, hd.min and sum"
_ADVICE: dict[type, str] = {
    ast.Slice: f"a slice is not part of a recurrence: {WHOLE_ARRAYS}, or choose with hd.max(... for ...)",
    ast.Dict: "a dict is not part of a recurrence: keep items in hd.grid(...) and scores in an array",
    ast.Lambda: "a lambda is not part of a recurrence: define the helper outside it",
    ast.NamedExpr: ":= is not part of a recurrence: assign the name on a line of its own",
}


class Restart(Exception):
    """Raised when the body shows that an argument holds integers, or that it has costs: trace it again."""


class Expressions:
    """Evaluates expressions in one call's scope. `Invocation` adds statements, and `calls.py` adds calls."""

    def __init__(self, source: Source, names: dict[str, Any]) -> None:
        self.source, self.names = source, names

    def call(self, node: ast.Call) -> Any:
        raise NotImplementedError

    def needs_integers(self, found: Formula) -> None:
        raise NotImplementedError

    def setting_nothing(self) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError

    @contextlib.contextmanager
    def blaming(self, node: ast.AST) -> Iterator[None]:
        """Adds this node's file and line to an error, unless it has them."""
        try:
            yield
        except SourceError:
            raise
        except NotWhole as error:
            self.needs_integers(error.found)
            raise self.source.error(node, f"{error}; use // to divide, or int(...)") from None
        except ChartError as error:
            raise self.source.error(node, str(error)) from None

    def value(self, node: ast.expr) -> Any:
        with self.blaming(node):
            found = self._value(node)
        return formula(found) if isinstance(found, numbers.Real | np.bool_) else found

    def number(self, node: ast.expr) -> Formula:
        with self.blaming(node):
            return as_number(self.value(node), ast.unparse(node))

    def test(self, node: ast.expr) -> Formula:
        with self.blaming(node):
            found = self.value(node)
            if isinstance(found, Weighted):
                raise ChartError(ITEM_IN_CONDITION)
            if found is None or isinstance(found, str | tuple):
                return formula(bool(found))
            return truth(as_number(found, "a condition"))

    def indices(self, node: ast.expr) -> list[Affine]:
        for part in node.elts if isinstance(node, ast.Tuple) else [node]:
            match part:
                case ast.UnaryOp(ast.USub(), ast.Constant(int(k))) if k > 0:
                    raise ChartError(
                        f"the index -{k} does not wrap round: count from the size, as in n - {k}"
                    )
        found = self.value(node)
        parts = found if isinstance(found, tuple) else [found]
        return [affine(integer(as_number(x, "an index"))) for x in parts]

    def values(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        found: list[Any] = []
        for node in nodes:
            part = self.value(node.value if isinstance(node, ast.Starred) else node)
            if isinstance(node, ast.Starred) and not isinstance(part, tuple):
                raise ChartError("* unpacks only a tuple here: write the values out, or use a generator")
            found += part if isinstance(node, ast.Starred) else [part]
        return tuple(found)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._named(name)
            case ast.Tuple(parts) | ast.List(parts):
                return self.values(parts)
            case ast.Attribute(owner, name):
                return attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self._entry(self.value(owner), key)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return combined(OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.test(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.number(operand)
            case ast.UnaryOp(ast.Invert(), operand):
                return -1 - whole(self.number(operand))
            case ast.BoolOp(op, parts):
                return self._either(isinstance(op, ast.Or), parts)
            case ast.Compare(left, ops, others):
                sides = [self.value(x) for x in (left, *others)]
                names = [OPERATORS[type(op)] for op in ops]
                return functools.reduce(operator.and_, map(compared, names, sides, sides[1:]))
            case ast.IfExp(test, chosen, other):
                if (condition := self.test(test)).op == "number":
                    return self.value(chosen if condition else other)
                with self.setting_nothing():
                    return merged(condition, self.value(chosen), self.value(other))
            case ast.Call():
                return self.call(node)
            case ast.GeneratorExp() | ast.ListComp():
                raise ChartError(
                    "a comprehension must stand directly in hd.max(...), hd.min(...) or sum(...); "
                    + ONE_AND_MANY
                )
        raise ChartError(
            _ADVICE.get(type(node), f"{ast.unparse(node)} is not part of a recurrence: {_LANGUAGE}")
        )

    def _named(self, name: str) -> Any:
        code = self.source.function.__code__
        if name not in self.names and name in code.co_varnames + code.co_cellvars:
            raise ChartError(f"{name} is used before it is assigned")
        found = self.names[name] if name in self.names else constant(name, self.source.outer(name))
        if isinstance(found, Unavailable):
            raise ChartError(f"{name} {found.reason}")
        return found

    def _entry(self, owner: Any, key: ast.expr) -> Any:
        if isinstance(owner, ArrayView):
            return owner.at(self.indices(key), self.source.where(key))
        if isinstance(owner, Index):
            return formula(owner[affine(integer(self.number(key)))])
        if not isinstance(owner, tuple):
            hint = "; an array needs its shape in the decorator" if isinstance(owner, Formula) else ""
            if isinstance(owner, Mapping):
                raise ChartError("a dict is not part of a recurrence: number its keys, and pass an array")
            raise ChartError(f"only arrays, grids and tuples can be indexed, not {described(owner)}{hint}")
        position = integer(self.number(key))
        if position.op != "number":
            raise ChartError(
                "a tuple or a list takes a fixed index: make it an argument, or use `a if ... else b`"
            )
        if not -len(owner) <= position.args[0] < len(owner):
            raise ChartError(f"the index {position} is out of range for a tuple of {len(owner)}")
        return owner[position.args[0]]

    def _either(self, is_or: bool, parts: Sequence[ast.expr]) -> Formula:
        """As in Python, `a or b` is one of the two, and `b` is evaluated only if it is needed."""
        first, *others = parts
        if not others:
            found = self.value(first)
            return found if isinstance(found, Formula) else self.test(first)
        if (test := self.test(first)).op == "number":
            return self._either(is_or, [first] if bool(test) == is_or else others)
        with self.setting_nothing():
            value, rest = self.number(first), self._either(is_or, others)
        if value.kind == rest.kind == "truth":
            return apply("or" if is_or else "and", value, rest)
        return apply("where", test, value, rest) if is_or else apply("where", test, rest, value)
