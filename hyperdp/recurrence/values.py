"""What an expression can stand for while a recurrence is read, and the operations on those values.

A number is a `Formula`, an item or a choice is `Weighted`, and an array or a grid is an `ArrayView`.
Tuples, strings, None, modules and functions stand for themselves.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.rules import Operand
from hyperdp.graph.symbolic.affine import Affine
from hyperdp.graph.symbolic.formulas import Formula, apply, formula
from hyperdp.graph.symbolic.operators import COMPARISONS, Kind
from hyperdp.recurrence.ranges import Enumerated, Range, Zipped
from hyperdp.recurrence.ways import Added, Choice, Given, Item, Ways, Weighted

WHOLE_ARRAYS = "add up its entries with sum(... for k in range(...))"
ITEM_IN_CONDITION = "a condition may read indices and inputs, but no item: choose with hd.max or hd.min"
_ONLY_ADDED = "do the arithmetic on the inputs, in log space, as in A[i - 1] + 2 * math.log(p[i])"
_UNNAMED = "a grid needs a name: assign hd.grid(...) to a variable of its own"


@dataclass(frozen=True, eq=False)
class ArrayView:
    """An argument or a grid, with its leading indices. A grid has no `kind`, and no name until assigned."""

    name: str
    shape: tuple[Any, ...]
    kind: Kind | None
    is_negated: bool = False
    index: tuple[Affine, ...] = ()

    def at(self, index: Sequence[Affine], where: str) -> ArrayView | Ways:
        index = (*self.index, *index)
        if not self.name:
            raise ChartError(_UNNAMED)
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
    """Stands for a local name that has no value here, with the reason for the error message."""

    reason: str


def described(value: Any) -> str:
    """What kind of value this is, in the user's terms, for an error message."""
    kinds = {Formula: "a number", Weighted: "an item", ArrayView: "an array", tuple: "a tuple"}
    kinds |= {Range: "a range", Enumerated: "an enumeration", Zipped: "a zip"}
    for kind, description in kinds.items():
        if isinstance(value, kind):  # type: ignore[arg-type]
            return description
    if isinstance(value, ModuleType):
        return f"the module {value.__name__}"
    return "a function" if callable(value) else repr(value)


def as_number(value: Any, what: str = "this") -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, Weighted):
        raise ChartError(f"{what} holds an item or a choice, which can only be added: {_ONLY_ADDED}")
    if isinstance(value, ArrayView):
        advice = f"{value.name} has {len(value.shape)} axes: give an index for each, or {WHOLE_ARRAYS}"
        raise ChartError(advice if value.name else _UNNAMED)
    raise ChartError(f"{what} is {described(value)}: write a number, an index or an entry such as x[i]")


def as_ways(value: Any) -> Ways:
    return value if isinstance(value, Weighted) else as_number(value)


def combined(op: str, left: Any, right: Any) -> Any:
    if op == "+" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    what = f"a side of {op}"
    if op == "+" and (isinstance(left, Weighted) or isinstance(right, Weighted)):
        return Added(as_ways(left), as_ways(right))
    if op == "-" and isinstance(left, Weighted):
        return Added(left, -as_number(right, "what is subtracted"))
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


def compared(op: str, left: Any, right: Any) -> Formula:
    if isinstance(left, Weighted) or isinstance(right, Weighted):
        raise ChartError(ITEM_IN_CONDITION)
    if op in ("is not", "not in"):
        return ~compared("is" if op == "is not" else "in", left, right)
    if op == "in" and isinstance(left, str) and isinstance(right, str):
        return formula(left in right)
    if op == "in" and isinstance(right, tuple | str):
        return functools.reduce(operator.or_, (compared("==", left, x) for x in right), formula(False))
    if op in ("==", "!=", "is") and (equal := _equal_objects(left, right)) is not None:
        return ~equal if op == "!=" else equal
    if op not in COMPARISONS:
        raise ChartError("`is` compares only with None, and `in` looks only in a tuple: use == or any(...)")
    sides = _letter(left, right), _letter(right, left)
    return apply(op, *(as_number(x, "a side of a comparison") for x in sides))


def _equal_objects(left: Any, right: Any) -> Formula | None:
    """`left == right` for tuples, None, strings and truth values. None if it is a numeric comparison."""
    if isinstance(left, tuple) and isinstance(right, tuple):
        if len(left) != len(right):
            return formula(False)
        pairs = (compared("==", *pair) for pair in zip(left, right, strict=True))
        return functools.reduce(operator.and_, pairs, formula(True))
    sides = _letter(left, right), _letter(right, left)
    if any(x is None or isinstance(x, str) for x in sides):
        return formula(type(left) is type(right) and left == right)
    if all(isinstance(x, Formula) and x.kind == "truth" for x in sides):
        return apply("==", *sides)
    return None


def _letter(value: Any, other: Any) -> Any:
    """A letter that is compared with a number becomes its code point, since string inputs hold those."""
    is_letter = isinstance(value, str) and len(value) == 1
    return formula(ord(value)) if is_letter and isinstance(other, Formula) else value


def attribute(owner: Any, name: str) -> Any:
    match owner, name:
        case ArrayView(), "shape":
            return owner.extents
        case ArrayView(), "ndim":
            return len(owner.extents)
        case ArrayView(), "size":
            return math.prod(owner.extents)
        case tuple(), "append" | "extend":
            raise ChartError(
                f".{name} is not part of a recurrence: write the alternatives in one hd.max(...) or "
                "hd.min(...). One that reads outside its grid drops out by itself"
            )
        case Formula(), _:
            raise ChartError(f".{name} is not part of a recurrence: work it out before the call, in an array")
    if isinstance(owner, ArrayView | Weighted | tuple | Range | Enumerated | Zipped):
        raise ChartError(
            f".{name} is not part of a recurrence: an array has .shape and len(); {WHOLE_ARRAYS}"
        )
    if not hasattr(owner, name):
        raise ChartError(f"{described(owner)} has no attribute {name}")
    return constant(name, getattr(owner, name))


def constant(name: str, value: Any) -> Any:
    """What a name from outside the function stands for."""
    if isinstance(value, numbers.Real | np.bool_):
        return formula(value)
    if isinstance(value, range):
        return Range.of(value.start, value.stop, value.step)
    if isinstance(value, tuple | list):
        return tuple(constant(name, x) for x in value)
    if hasattr(value, "dtype") and not (callable(value) or isinstance(value, ModuleType)):
        raise ChartError(f"{name} is an array from outside the function: make it an argument")
    return value
