"""The functions of Python, `math` and NumPy that a formula may use, in terms of its primitive operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hyperdp.graph.symbolic.formulas import Formula, Quantity, apply, formula, real, truth, whole
from hyperdp.graph.symbolic.operators import OF_LIBM

_UNARY = {*OF_LIBM, "negative", "abs", "not"} - {"atan2"}


def _primitive(op: str) -> Callable[..., Formula]:
    count = 3 if op == "where" else 1 if op in _UNARY else 2

    def function(*arguments: Quantity) -> Formula:
        if len(arguments) != count:
            raise TypeError(f"{op} takes {count} arguments in a formula, not {len(arguments)}")
        return apply(op, *arguments)

    return function


def _integer(rounded: Callable[[Formula], Formula]) -> Callable[[Quantity], Formula]:
    return lambda x: apply("int", rounded(real(x))) if formula(x).kind == "real" else whole(x)


def _keeping_integers(rounded: Callable[[Formula], Formula]) -> Callable[[Quantity], Formula]:
    return lambda x: rounded(real(x)) if formula(x).kind == "real" else whole(x)


def _ceil(x: Formula) -> Formula:
    return -apply("floor", -x)


def _truncated(x: Formula) -> Formula:
    return apply("where", x < 0, _ceil(x), apply("floor", x))


def _log(x: Quantity, base: Quantity | None = None) -> Formula:
    return apply("log", x) if base is None else apply("log", x) / apply("log", base)


def _logaddexp(x: Quantity, y: Quantity) -> Formula:
    top = real(apply("max", x, y))
    exact = top + apply("log", apply("exp", real(x) - top) + apply("exp", real(y) - top))
    return apply("where", abs(top) < math.inf, exact, top)


def _hypot(*sides: Quantity) -> Formula:
    return apply("sqrt", sum(real(x) ** 2 for x in sides))


def _sign(x: Quantity) -> Formula:
    sign = whole(formula(x) > 0) - whole(formula(x) < 0)
    return apply("where", _is_nan(x), math.nan, sign) if formula(x).kind == "real" else sign


def _is_infinite(x: Quantity) -> Formula:
    return apply("==", abs(real(x)), math.inf)


def _is_finite(x: Quantity) -> Formula:
    return abs(real(x)) < math.inf


def _is_nan(x: Quantity) -> Formula:
    return apply("!=", x, x)


def _factorial(n: Quantity) -> Formula:
    return apply("rint", apply("exp", apply("lgamma", real(n) + 1)))


_UFUNCS = {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.power: "**",
    np.mod: "%",
    np.floor_divide: "//",
    np.negative: "negative",
    np.abs: "abs",
    np.fabs: "abs",
    np.where: "where",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
    np.not_equal: "!=",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_and: "and",
    np.logical_or: "or",
    np.logical_not: "not",
}
FUNCTIONS: dict[Any, Callable[..., Formula]] = {
    **{getattr(math, op): _primitive(op) for op in OF_LIBM if hasattr(math, op)},
    **{getattr(np, op): _primitive(op) for op in OF_LIBM if hasattr(np, op)},
    **{function: _primitive(op) for function, op in _UFUNCS.items()},
    abs: _primitive("abs"),
    pow: _primitive("**"),
    float: real,
    bool: truth,
    int: _integer(_truncated),
    round: _integer(_primitive("rint")),
    math.fabs: lambda x: abs(real(x)),
    math.pow: lambda x, y: real(x) ** y,
    math.floor: _integer(_primitive("floor")),
    math.ceil: _integer(_ceil),
    math.trunc: _integer(_truncated),
    math.log: _log,
    math.factorial: _factorial,
    np.floor: _keeping_integers(_primitive("floor")),
    np.ceil: _keeping_integers(_ceil),
    np.round: _keeping_integers(_primitive("rint")),
    np.float64: real,
    np.square: lambda x: formula(x) ** 2,
    np.sign: _sign,
    np.clip: lambda x, low, high: apply("min", apply("max", x, low), high),
    np.logaddexp: _logaddexp,
}
for _module in math, np:
    _shared: dict[Any, Callable[..., Formula]] = {
        _module.exp2: lambda x: 2.0 ** formula(x),
        _module.hypot: _hypot,
        _module.isinf: _is_infinite,
        _module.isfinite: _is_finite,
        _module.isnan: _is_nan,
    }
    FUNCTIONS |= _shared
