"""Numbers as (mantissa, exponent) pairs: the range of log space, true zeros, and no `exp` per edge.

The exponent is a float, and zero is (0, -inf). A stored mantissa lies between 1/2 and 2.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence

from hyperdp import jit
from hyperdp.semirings.semiring import Semiring, Weight

LOWEST = -sys.float_info.max
"""Replaces -inf, the exponent of zero, wherever an exponent is subtracted, since inf - inf is NaN."""

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TO_WHOLE = 1.5 * 2.0**52
"""Adding this rounds to a whole number, which is left in the low bits of the sum."""
_TAYLOR = [1 / math.factorial(k) for k in range(14)]


def add_all(terms: Sequence[Weight]) -> Weight:
    top = functools.reduce(jit.maximum, [exponent for _, exponent in terms[1:]], jit.constant(LOWEST))
    top = jit.maximum(terms[0][1], top)
    parts = [jit.scale(mantissa, exponent - top) for mantissa, exponent in terms]
    return sum(parts[-2::-1], parts[-1]), top


def plus(x: Weight, y: Weight) -> Weight:
    return add_all([x, y])


def larger(x: Weight, y: Weight) -> Weight:
    first = jit.scale(x[0], x[1] - jit.maximum(y[1], LOWEST)) > y[0]
    return jit.select(first, x[0], y[0]), jit.select(first, x[1], y[1])


def times(x: Weight, y: Weight) -> Weight:
    return x[0] * y[0], x[1] + y[1]


def to_float(x: Weight) -> jit.Value:
    """A pair as a plain float, for a value that is at most about 1, such as a posterior."""
    return jit.scale(*x)


def exp(x: jit.Value) -> Weight:
    """e**x as a pair. Its mantissa is exactly 1 for x = 0."""
    exponent = jit.nearest(x * (1 / math.log(2)))
    rest = jit.minimum(jit.maximum(x - exponent * _LN2_HIGH - exponent * _LN2_LOW, -0.5), 0.5)
    return jit.select(x > -math.inf, _exp_near_zero(rest), 0.0), exponent


def exp_of_negative(x: jit.Value) -> jit.Value:
    """e**x as a plain float, for x up to 0. It is 0 below about 1e-304, and for NaN."""
    shifted = jit.multiply_add(x, 1 / math.log(2), _TO_WHOLE)
    exponent = shifted - _TO_WHOLE
    mantissa = _exp_near_zero(x - exponent * _LN2_HIGH - exponent * _LN2_LOW)
    return jit.select(x > -700.0, jit.add_to_exponent(mantissa, shifted), 0.0)


def _exp_near_zero(rest: jit.Value) -> jit.Value:
    square = rest * rest
    # Horner's rule on even and odd powers separately: two short dependency chains, not one long one.
    even, odd = jit.constant(_TAYLOR[-2]), jit.constant(_TAYLOR[-1])
    for k in range(len(_TAYLOR) - 4, -1, -2):
        even, odd = even * square + _TAYLOR[k], odd * square + _TAYLOR[k + 1]
    return odd * rest + even


def log(x: Weight) -> jit.Value:
    return jit.log(x[0]) + x[1] * math.log(2)


def log_apart(x: Weight) -> tuple[jit.Value, jit.Value]:
    """The logarithm, split into a whole number and a small remainder."""
    whole = jit.select(x[0] > 0.0, jit.nearest(x[1] * math.log(2)), 0.0)
    return whole, jit.multiply_add(x[1], _LN2_HIGH, -whole) + x[1] * _LN2_LOW + jit.log(x[0])


class Scaled(Semiring):
    """A semiring of plain numbers that kernels hold as pairs, so no product underflows."""

    cacheable = True

    @property
    def planes(self) -> int:
        return 2

    def zeros(self) -> Weight:
        return jit.constant(0.0), jit.constant(-math.inf)

    def ones(self) -> Weight:
        return jit.constant(1.0), jit.constant(0.0)

    def lift(self, value: Weight) -> Weight:
        denormal = abs(value[0]) < sys.float_info.min
        boosted = jit.select(denormal, value[0] * 2.0**64, value[0])
        return self.normalise((boosted, jit.select(denormal, -64.0, 0.0)))

    def lower(self, weight: Weight) -> Weight:
        mantissa, exponent = self.normalise(weight)
        half = jit.floor(jit.maximum(exponent, -4096.0) * 0.5)  # in two steps, to reach denormals and inf
        return (jit.scale(jit.scale(mantissa, half), exponent - half),)

    def normalise(self, weight: Weight) -> Weight:
        mantissa, shift = jit.split(weight[0])
        return mantissa, weight[1] + shift

    def sum(self, terms: Sequence[Weight]) -> Weight:
        return add_all(terms) if self.plus is plus and len(terms) > 1 else super().sum(terms)
