"""The cross-entropy semiring. It accumulates the surprisal of each choice, so no large scores cancel."""

from __future__ import annotations

import math

from hyperdp import jit
from hyperdp.semirings import scaled
from hyperdp.semirings.builtin import Builtin, unmasked
from hyperdp.semirings.semiring import Semiring, Weight


def _plus(x: Weight, y: Weight) -> Weight:
    p, q = scaled.plus(x[:2], y[:2]), scaled.plus(x[2:4], y[2:4])

    def share(part: Weight) -> jit.Value:
        chance = jit.scale(part[0], part[1] - p[1]) / p[0]
        surprise = jit.select(part[2] > 0.0, part[4] - scaled.log((part[2] / q[0], part[3] - q[1])), math.inf)
        # The probability may underflow to 0, but an infinite surprisal must still give infinity.
        return jit.select(part[0] > 0.0, jit.select(surprise < math.inf, chance * surprise, math.inf), 0.0)

    return *p, *q, share(x) + share(y)


def _times(x: Weight, y: Weight) -> Weight:
    return *scaled.times(x[:2], y[:2]), *scaled.times(x[2:4], y[2:4]), x[4] + y[4]


class _CrossEntropy(Builtin):
    """A value is (log weight in p, log weight in q, cross-entropy). Kernels hold each weight as a pair."""

    of_score = ("score", "other", "zero")

    @property
    def planes(self) -> int:
        return 5

    def zeros(self) -> Weight:
        return tuple(map(jit.constant, (0.0, -math.inf, 0.0, -math.inf, 0.0)))

    def ones(self) -> Weight:
        return tuple(map(jit.constant, (1.0, 0.0, 1.0, 0.0, 0.0)))

    def lift(self, value: Weight) -> Weight:
        return *scaled.exp(unmasked(value[0])), *scaled.exp(unmasked(value[1])), value[2]

    def lower(self, weight: Weight) -> Weight:
        surprise = jit.select(weight[2] > 0.0, weight[4], math.inf)
        return scaled.log(weight[:2]), scaled.log(weight[2:4]), surprise

    def normalise(self, weight: Weight) -> Weight:
        (p, p_shift), (q, q_shift) = jit.split(weight[0]), jit.split(weight[2])
        return p, weight[1] + p_shift, q, weight[3] + q_shift, weight[4]


CrossEntropy: Semiring = _CrossEntropy(
    "Surprise", zero=(-math.inf, -math.inf, 0.0), one=(0.0, 0.0, 0.0), plus=_plus, times=_times, lanes=True
)
