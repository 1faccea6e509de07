"""Evaluates a recurrence's expressions, with formulas in place of numbers and trees in place of items."""

from __future__ import annotations

import ast
import contextlib
import functools
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.affine import Affine, Axis, affine
from hyperdp.graph.formulas import Formula, NotWhole, apply, formula, truth
from hyperdp.graph.operators import Kind
from hyperdp.graph.rules import Operand
from hyperdp.recurrence.ranges import Range, integer
from hyperdp.recurrence.source import Source, SourceError
from hyperdp.recurrence.ways import Added, Choice, Given, Item, Ways, Weighted

_OPERATORS = {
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
}
_WHOLE_ARRAYS = "add up its entries with sum(... for k in range(...))"
_ADVICE: dict[type, str] = {
    ast.Slice: f"a slice is not part of a recurrence: {_WHOLE_ARRAYS}, or choose with hd.max(... for ...)",
    ast.Lambda: "a lambda is not part of a recurrence: define the helper outside it",
    ast.NamedExpr: ":= is not part of a recurrence: assign the name on a line of its own",
}


@dataclass(frozen=True, eq=False)
class Table:
    """An argument or a grid, and its first few indices. A grid has no `kind`, and at first no name."""

    name: str
    shape: tuple[Any, ...]
    kind: Kind | None
    is_negated: bool = False
    index: tuple[Affine, ...] = ()

    def at(self, index: Sequence[Affine], where: str) -> Table | Ways:
        index = (*self.index, *index)
        if len(index) > len(self.shape):
            raise ChartError(f"{self.name} has {len(self.shape)} axes, but got {len(index)} indices")
        if len(index) < len(self.shape):
            return replace(self, index=index)
        if self.kind is None:
            return Item(Operand(self.name, index, where), self.shape)
        entry = Formula("read", (Operand(self.name, index, where),), self.kind)
        return -entry if self.is_negated else entry

    @property
    def extents(self) -> tuple[Formula, ...]:
        return tuple(map(formula, self.shape[len(self.index) :]))


@dataclass(frozen=True)
class Unavailable:
    """In place of the value of a local name, why it has none here."""

    reason: str


class Restart(Exception):
    """Something has come to light that changes how the function must be read from its start."""


class Expressions:
    """The names of one call of a function. `Frame` adds its statements, and `calls.py` its calls."""

    def __init__(self, source: Source, names: dict[str, Any]) -> None:
        self.source, self.names = source, names

    def call(self, node: ast.Call) -> Any:
        raise NotImplementedError

    def needs_integers(self, found: Formula) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def blaming(self, node: ast.AST) -> Iterator[None]:
        """Gives a fault the file and the line of this node, unless it has them."""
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
                raise ChartError(_ITEM_IN_CONDITION)
            return (
                formula(bool(found)) if found is None or isinstance(found, str) else truth(as_number(found))
            )

    def indices(self, node: ast.expr) -> list[Affine]:
        for part in node.elts if isinstance(node, ast.Tuple) else [node]:
            if (
                isinstance(part, ast.UnaryOp)
                and isinstance(part.op, ast.USub)
                and isinstance(part.operand, ast.Constant)
            ):
                raise ChartError(
                    f"the index {ast.unparse(part)} does not wrap round: count from the size, as in n - 1"
                )
        found = self.value(node)
        return [
            affine(integer(as_number(x, "an index")))
            for x in (found if isinstance(found, tuple) else [found])
        ]

    def values(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        found: list[Any] = []
        for node in nodes:
            part = self.value(node.value if isinstance(node, ast.Starred) else node)
            found += part if isinstance(node, ast.Starred) and isinstance(part, tuple) else [part]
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
                return _attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self._entry(self.value(owner), key)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return combined(_OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.test(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.UnaryOp(op, operand):
                return (
                    -self.number(operand) if isinstance(op, ast.USub) else -1 - integer(self.number(operand))
                )
            case ast.BoolOp(op, parts):
                return self._either(isinstance(op, ast.Or), parts)
            case ast.Compare(left, ops, others):
                sides = [self.value(x) for x in (left, *others)]
                return functools.reduce(operator.and_, map(_compared, ops, sides, sides[1:]))
            case ast.IfExp(test, chosen, other):
                if (condition := self.test(test)).op == "number":
                    return self.value(chosen if condition else other)
                return merged(condition, self.value(chosen), self.value(other))
            case ast.Call():
                return self.call(node)
            case ast.GeneratorExp() | ast.ListComp():
                raise ChartError(
                    "a comprehension must stand directly in hd.max(...), hd.min(...) or sum(...)"
                )
        raise ChartError(
            _ADVICE.get(type(node), f"{ast.unparse(node)} is not part of a recurrence: {_LANGUAGE}")
        )

    def _named(self, name: str) -> Any:
        code = self.source.function.__code__
        if name not in self.names and name in code.co_varnames + code.co_cellvars:
            raise ChartError(f"{name} is used before it is assigned")
        found = self.names[name] if name in self.names else _constant(name, self.source.outer(name))
        if isinstance(found, Unavailable):
            raise ChartError(f"{name} {found.reason}")
        return found

    def _entry(self, owner: Any, key: ast.expr) -> Any:
        if isinstance(owner, Table):
            return owner.at(self.indices(key), self.source.where(key))
        if not isinstance(owner, tuple):
            hint = "; an array needs its shape in the decorator" if isinstance(owner, Formula) else ""
            raise ChartError(f"only arrays, grids and tuples can be indexed{hint}")
        position = integer(self.number(key))
        if position.op != "number":
            raise ChartError(
                "a tuple takes a fixed index: pass its numbers as an array, or use `a if ... else b`"
            )
        if not -len(owner) <= position.args[0] < len(owner):
            raise ChartError(f"the index {position} is out of range for a tuple of {len(owner)}")
        return owner[position.args[0]]

    def _either(self, is_or: bool, parts: Sequence[ast.expr]) -> Formula:
        """As in Python, `a or b` is one of the two, and `b` is evaluated only if it is needed."""
        first, *others = parts
        if not others:
            return self.test(first) if not isinstance(self.value(first), Formula) else self.number(first)
        if (test := self.test(first)).op == "number":
            return self._either(is_or, [first] if bool(test) == is_or else others)
        value, rest = self.number(first), self._either(is_or, others)
        if value.kind == rest.kind == "truth":
            return apply("or" if is_or else "and", value, rest)
        return apply("where", test, value, rest) if is_or else apply("where", test, rest, value)


_LANGUAGE = "it may use arithmetic, comparisons, conditional expressions, indexing, hd.max, hd.min and sum"
_ITEM_IN_CONDITION = "a condition may read indices and inputs, but no item: choose with hd.max or hd.min"


def as_number(value: Any, what: str = "this") -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, Weighted):
        raise ChartError(f"{what} holds an item or a choice, which can only be added: {_ONLY_ADDED}")
    if isinstance(value, Table):
        raise ChartError(
            f"{value.name} has {len(value.shape)} axes: give an index for each, or {_WHOLE_ARRAYS}"
        )
    raise ChartError(f"{what} is {'a tuple' if isinstance(value, tuple) else repr(value)}, and no number")


_ONLY_ADDED = "do the arithmetic on the inputs, in log space, as in A[i - 1] + 2 * math.log(p[i])"


def as_ways(value: Any) -> Ways:
    return value if isinstance(value, Weighted) else as_number(value)


def combined(op: str, left: Any, right: Any) -> Any:
    if op == "+" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    if op in "+-" and isinstance(left, Weighted) and not isinstance(right, Weighted):
        return Added(left, as_number(right) if op == "+" else -as_number(right))
    if op == "+" and isinstance(right, Weighted):
        return Added(as_ways(left), right)
    what = f"a side of {op}"
    return apply(op, as_number(left, what), as_number(right, what))


def merged(condition: Formula, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`."""
    if chosen is other:
        return chosen
    if isinstance(chosen, tuple) and isinstance(other, tuple) and len(chosen) == len(other):
        return tuple(merged(condition, *pair) for pair in zip(chosen, other, strict=True))
    if isinstance(chosen, Weighted) or isinstance(other, Weighted):
        return Choice((Given(condition, as_ways(chosen)), Given(~condition, as_ways(other))))
    return apply("where", condition, as_number(chosen, "a branch"), as_number(other, "a branch"))


def _compared(op: ast.cmpop, left: Any, right: Any) -> Formula:
    if isinstance(left, Weighted) or isinstance(right, Weighted):
        raise ChartError(_ITEM_IN_CONDITION)
    if isinstance(op, ast.In | ast.NotIn) and isinstance(right, tuple):
        found = functools.reduce(operator.or_, (_compared(ast.Eq(), left, x) for x in right), formula(False))
        return found if isinstance(op, ast.In) else ~found
    if isinstance(op, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
        is_equal = isinstance(op, ast.Is | ast.Eq)
        if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
            found = functools.reduce(
                operator.and_, (_compared(ast.Eq(), *x) for x in zip(left, right, strict=True))
            )
            return found if is_equal else ~found
        left, right = _letter(left, right), _letter(right, left)
        if any(x is None or isinstance(x, str) for x in (left, right)):
            return formula((type(left) is type(right) and left == right) == is_equal)
    if type(op) not in _OPERATORS:
        raise ChartError("`is` compares only with None, and `in` looks only in a tuple: use == or any(...)")
    return apply(
        _OPERATORS[type(op)],
        as_number(left, "a side of a comparison"),
        as_number(right, "a side of a comparison"),
    )


def _letter(value: Any, other: Any) -> Any:
    """A string is given as its code points, so a letter that is compared with an entry is one too."""
    return (
        formula(ord(value))
        if isinstance(value, str) and len(value) == 1 and isinstance(other, Formula)
        else value
    )


def _attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Table) and name in ("shape", "ndim", "size"):
        size: Callable[[], Formula] = lambda: functools.reduce(operator.mul, owner.extents, formula(1))  # noqa: E731
        return owner.extents if name == "shape" else len(owner.extents) if name == "ndim" else size()
    if isinstance(owner, Table | Formula | Weighted | tuple | Range | Axis):
        raise ChartError(
            f".{name} is not part of a recurrence: an array has .shape and len(); {_WHOLE_ARRAYS}"
        )
    if not hasattr(owner, name):
        raise ChartError(f"{owner!r} has no attribute {name}")
    return _constant(name, getattr(owner, name))


def _constant(name: str, value: Any) -> Any:
    """What a name from outside the function stands for."""
    if isinstance(value, numbers.Real | np.bool_):
        return formula(value)
    if isinstance(value, tuple | list):
        return tuple(_constant(name, x) for x in value)
    if (
        hasattr(value, "shape")
        and hasattr(value, "dtype")
        and not callable(value)
        and not hasattr(value, "__file__")
    ):
        raise ChartError(f"{name} is an array from outside the function: make it an argument")
    return value
