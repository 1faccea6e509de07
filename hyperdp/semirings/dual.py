"""The expectation semiring, which gives second derivatives in the generic passes."""

from __future__ import annotations

import math
from typing import ClassVar

from hyperdp import jit
from hyperdp.semirings import scaled
from hyperdp.semirings.builtin import Builtin, unmasked
from hyperdp.semirings.semiring import Weight


def _plus(x: Weight, y: Weight) -> Weight:
    mass, exponent = scaled.plus(x[:2], y[:2])
    return mass, exponent, jit.scale(x[2], x[1] - exponent) + jit.scale(y[2], y[1] - exponent)


def _times(x: Weight, y: Weight) -> Weight:
    return *scaled.times(x, y), x[0] * y[2] + x[2] * y[0]


class _Dual(Builtin):
    """A value is (log weight, mean feature). Kernels hold (mantissa, exponent, mantissa × mean)."""

    of_score: ClassVar[tuple[str, ...]] = ("score", "tangent")

    @property
    def planes(self) -> int:
        return 3

    def zeros(self) -> Weight:
        return jit.constant(0.0), jit.constant(-math.inf), jit.constant(0.0)

    def ones(self) -> Weight:
        return jit.constant(1.0), jit.constant(0.0), jit.constant(0.0)

    def lift(self, value: Weight) -> Weight:
        mantissa, exponent = scaled.exp(unmasked(value[0]))
        return mantissa, exponent, mantissa * value[1]

    def lower(self, weight: Weight) -> Weight:
        return scaled.log(weight), jit.select(weight[0] > 0.0, weight[2] / weight[0], 0.0)

    def normalise(self, weight: Weight) -> Weight:
        mantissa, shift = jit.split(weight[0])
        return mantissa, weight[1] + shift, jit.select(weight[0] > 0.0, jit.scale(weight[2], -shift), 0.0)


class _DualOfScores(_Dual):
    of_score = ("score", "feature")


def inverse(weight: Weight) -> Weight:
    """The multiplicative inverse of a nonzero weight."""
    return 1.0 / weight[0], -weight[1], -weight[2] / (weight[0] * weight[0])


Dual, DualOfScores = (
    kind(name, zero=(-math.inf, 0.0), one=(0.0, 0.0), plus=_plus, times=_times, lanes=True)
    for kind, name in ((_Dual, "Dual"), (_DualOfScores, "Dual of scores"))
)
"""A computed score's feature is its directional derivative in `Dual`, and its value in `DualOfScores`."""
