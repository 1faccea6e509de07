"""The primitive operations of a formula, as NumPy computes them. Kernels give the same results."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

Kind = Literal["truth", "whole", "real"]


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        from scipy import special  # slow to load

        return getattr(special, name)(x)

    return function


def _truncated(x: Any) -> Any:
    """Convert to int64. NaN gives 0, and other values are clipped to ±2**62."""
    return np.clip(np.nan_to_num(x), -(2.0**62), 2.0**62).astype(np.int64)


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
_ON_BITS: dict[str, Callable[..., Any]] = {
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": lambda x, k: np.left_shift(x, np.clip(k, 0, 63)),
    ">>": lambda x, k: np.right_shift(x, np.clip(k, 0, 63)),
    "2**": lambda k: np.left_shift(1, np.clip(k, 0, 62)),
}
_ON_EITHER = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "//": np.floor_divide,
    "%": np.mod,
    "negative": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
}
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": lambda x, k: x << min(k, 1024),
    "2**": lambda k: 2 ** min(k, 1024),
}
"""The operations whose results on Python's unbounded integers can differ from NumPy's."""

OF_LIBM = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sqrt", "floor", "rint")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "atan2")},
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "lgamma": _special("gammaln"),
}
"""Functions of floats that have the same name in C's library."""

_ON_REALS = {
    **OF_LIBM,
    "/": np.divide,
    "**": np.power,
    "chain": lambda x, y: np.where((x == 0) | (y == 0), 0.0, x * y),  # for the chain rule: 0 * inf is 0
}
_CONVERSIONS = {
    "real": lambda x: np.asarray(x, np.float64)[()],
    "whole": lambda x: np.asarray(x, np.int64)[()],
    "int": _truncated,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **_LOGIC,
    **_ON_BITS,
    **_ON_EITHER,
    **_ON_REALS,
    **_CONVERSIONS,
    "where": np.where,
}


def result_kind(op: str, kinds: Sequence[Kind]) -> tuple[Kind, Kind]:
    """The kind that the arguments are converted to, and that of the result. "where" leaves out its test."""
    if op in _LOGIC or (op == "where" and set(kinds) == {"truth"}):
        return "truth", "truth"
    if op in _ON_BITS:
        return "whole", "whole"
    if op in _ON_REALS:
        return "real", "real"
    if op in _CONVERSIONS:
        return {"real": ("whole", "real"), "whole": ("truth", "whole"), "int": ("real", "whole")}[op]  # type: ignore[return-value]
    common: Kind = "real" if "real" in kinds else "whole"
    return common, "truth" if op in COMPARISONS else common
