"""The primitive operations of a formula, in kernels. They match `graph/symbolic/operators.py`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from hyperdp import jit
from hyperdp.graph.symbolic.operators import COMPARISONS, OF_LIBM


def chain(x: jit.Value, y: jit.Value) -> jit.Value:
    """x * y, where 0 times anything is 0."""
    return jit.select(x.equals(0.0) | y.equals(0.0), 0.0, jit.exactly("*", x, y))


def _divided(x: jit.Value, y: jit.Value) -> tuple[jit.Value, jit.Value]:
    """Python's quotient and remainder. An integer over 0 gives 0 and 0, as in NumPy, and does not trap."""
    if x.is_float:
        rest = jit.of_libm("fmod", x, y)
        quotient = jit.nearest(jit.exactly("/", jit.exactly("-", x, rest), y))
    else:
        is_odd = y.equals(0) | y.equals(-1)
        divisor = jit.select(is_odd, 1, y)
        quotient, rest = jit.select(is_odd, x * y, x // divisor), x % divisor
    is_off = (rest != 0) & ((rest < 0) ^ (y < 0))
    return jit.select(is_off, quotient - 1, quotient), jit.select(is_off, jit.exactly("+", rest, y), rest)


def _extreme(is_first: Callable[[Any, Any], jit.Value]) -> Callable[[jit.Value, jit.Value], jit.Value]:
    """NaN in either argument gives NaN."""
    return lambda x, y: jit.select(is_first(x, y) | (x != x), x, y)


def _clipped(x: jit.Value, low: float, high: float) -> jit.Value:
    return jit.minimum(jit.maximum(x, low), high)


def _shifted_right(x: jit.Value, count: jit.Value) -> jit.Value:
    sign = jit.select(x < 0, -1, 0)
    return (x ^ sign) >> _clipped(count, 0, 63) ^ sign


OPERATORS: dict[str, Callable[..., jit.Value]] = {
    **COMPARISONS,
    **{op: lambda x, y, op=op: jit.exactly(op, x, y) for op in "+-*/"},
    **{name: lambda *x, name=name: jit.of_libm(name, *x) for name in OF_LIBM},
    **dict.fromkeys(("and", "&"), operator.and_),
    **dict.fromkeys(("or", "|"), operator.or_),
    "^": operator.xor,
    "not": operator.invert,
    "<<": lambda x, count: x << _clipped(count, 0, 63),
    ">>": _shifted_right,
    "2**": lambda count: 1 << _clipped(count, 0, 62),
    "//": lambda x, y: _divided(x, y)[0],
    "%": lambda x, y: _divided(x, y)[1],
    "**": lambda x, y: jit.of_libm("pow", x, y),
    "negative": lambda x: jit.exactly("*", x, -1),
    "abs": lambda x: abs(x) if x.is_float else jit.maximum(x, -x),
    "min": _extreme(operator.lt),
    "max": _extreme(operator.gt),
    "chain": chain,
    "real": jit.Value.to_float,
    "whole": jit.Value.to_int,
    "int": lambda x: _clipped(jit.select(x.equals(x), x, 0.0), -(2.0**62), 2.0**62).to_int(),
    "where": jit.select,
}
