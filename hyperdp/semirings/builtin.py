"""The built-in semirings."""

from __future__ import annotations

import dataclasses
import math
import operator
import sys
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.errors import InputError
from hyperdp.semirings import scaled
from hyperdp.semirings.scaled import Scaled
from hyperdp.semirings.semiring import Arrays, Computation, Domain, Semiring, Weight, as_float64

FORBIDDEN = -1e15
"""A log score at or below this counts as -inf, since people mask with -1e30."""

LARGE = 64.0
"""If a frame's best score is further than this from 0, it is subtracted from the frame, to keep precision."""

OVERFLOWS = "the scores are too large: their sum along a path overflows float64"

_LARGEST = sys.float_info.max
_LOG_SCORES = Domain(high=_LARGEST, description="a finite log score, or -inf to forbid")


def unmasked(score: jit.Value) -> jit.Value:
    """The score, or -inf if it is at or below `FORBIDDEN`."""
    return jit.select(score > FORBIDDEN, score, -math.inf)


def _without_overflow(sums: NDArray[Any], better: float) -> NDArray[Any]:
    """Raise if a sum is NaN, or infinite with the sign of `better`: only overflow can cause either."""
    if sums.size and not better * sums.item(sums.argmax() if better > 0 else sums.argmin()) < math.inf:
        raise InputError(OVERFLOWS)
    return sums


class Builtin(Semiring):
    cacheable = True


class LogScores(Builtin):
    """A semiring whose values are log scores."""

    has_cutoff = True
    of_score: ClassVar[tuple[str, ...]] = ("score",)

    def lift(self, value: Weight) -> Weight:
        return self.from_log(unmasked(value[0]))

    def from_log(self, score: jit.Value) -> Weight:
        return (score,)

    def is_nonzero(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(as_float64(values) > FORBIDDEN)

    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        return _without_overflow(compute(self, arrays), 1.0)


class _MaxPlus(LogScores):
    def loss(self, best: Weight, other: Weight) -> jit.Value:
        return best[0] - other[0]

    def negligible(self, bound: Weight, total: Weight, run: Weight, terms: jit.Value) -> jit.Value:
        # The bound adds its factors in another order than the terms do; the slack covers the rounding.
        slack = (abs(total[0]) + abs(run[0])) * ((terms.to_float() + 2.0) * 4e-16)
        return (bound[0] < total[0] - slack) | bound[0].equals(-math.inf)


class _LogSum(LogScores, Scaled):
    is_positive_sum = True

    def from_log(self, score: jit.Value) -> Weight:
        return scaled.exp(score)

    def lower(self, weight: Weight) -> Weight:
        return (scaled.log(weight),)

    def lower_apart(self, weight: Weight) -> tuple[jit.Operand, Weight]:
        whole, rest = scaled.log_apart(weight)
        return whole, (rest,)

    def negligible(self, bound: Weight, total: Weight, run: Weight, terms: jit.Value) -> jit.Value:
        return jit.scale(bound[0], bound[1] - jit.maximum(total[1], scaled.LOWEST) + 56.0) <= total[0]


class _Truth(Builtin):
    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        return compute(self, arrays) > 0

    def loss(self, best: Weight, other: Weight) -> jit.Value:
        return jit.select(other[0] > 0.0, 0.0, math.inf)


class _MaxTimes(Scaled):
    def loss(self, best: Weight, other: Weight) -> jit.Value:
        ratio = jit.maximum(scaled.log((best[0] / other[0], best[1] - other[1])), sys.float_info.min)
        return jit.select(self.same(best, other), 0.0, ratio)

    def after_loss(self, best: Any, loss: Any) -> Any:
        """NaN if a factor is out of float range. The product may not be, so the caller scores the path."""
        ratio = np.exp(-loss)
        return np.where((ratio >= sys.float_info.min) & (best < math.inf), best, math.nan) * ratio


class _MinPlus(Builtin):
    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        return _without_overflow(compute(self, arrays), -1.0)

    def loss(self, best: Weight, other: Weight) -> jit.Value:
        return other[0] - best[0]

    def after_loss(self, best: Any, loss: Any) -> Any:
        return best + loss


class _Bottleneck(Builtin):
    """A path weighs its worst edge, so a loss is the weight itself, and losses do not add up."""

    def loss(self, best: Weight, other: Weight) -> jit.Value:
        return other[0]

    def least_loss(self, best: float) -> float:
        return best

    def add_losses(self, total: Any, loss: Any) -> Any:
        return np.maximum(total, loss)

    def loss_within(self, total: float, cutoff: float) -> float:
        return cutoff

    def after_loss(self, best: Any, loss: Any) -> Any:
        return loss


LogViterbi: Semiring = _MaxPlus(
    "LogViterbi",
    zero=-math.inf,
    one=0.0,
    plus=jit.maximum,
    times=operator.add,
    selective=True,
    lanes=True,
    domain=_LOG_SCORES,
)
Viterbi: Semiring = _MaxTimes(
    "Viterbi",
    zero=0.0,
    one=1.0,
    plus=scaled.larger,
    times=scaled.times,
    selective=True,
    lanes=True,
    domain=Domain(0.0, _LARGEST, description="finite and not negative (for log scores, use LogViterbi)"),
)
Real: Semiring = Scaled(
    "Real",
    zero=0.0,
    one=1.0,
    plus=scaled.plus,
    times=scaled.times,
    lanes=True,
    domain=Domain(-_LARGEST, _LARGEST, description="a finite number (for log scores, use Log)"),
)
Log: Semiring = _LogSum(
    "Log", zero=-math.inf, one=0.0, plus=scaled.plus, times=scaled.times, lanes=True, domain=_LOG_SCORES
)
Tropical: Semiring = _MinPlus(
    "Tropical",
    zero=math.inf,
    one=0.0,
    plus=jit.minimum,
    times=operator.add,
    selective=True,
    lanes=True,
    domain=Domain(low=-_LARGEST, description="a finite cost, or inf to forbid"),
)
MinMax: Semiring = _Bottleneck(
    "MinMax", zero=math.inf, one=-math.inf, plus=jit.minimum, times=jit.maximum, selective=True, lanes=True
)
Boolean: Semiring = _Truth(
    "Boolean",
    zero=0.0,
    one=1.0,
    plus=jit.maximum,
    times=jit.minimum,
    selective=True,
    lanes=True,
    domain=Domain(0.0, 1.0, whole=True, description="True, False, 1 or 0"),
)


class _MaxPlusOfTables(_MaxPlus):
    of_score = ("allowed",)


class _LogSumOfTables(_LogSum):
    of_score = ("allowed",)


OF_TABLES: dict[Semiring, Semiring] = {
    ring: kind(f"{ring} of tables", **{x.name: getattr(ring, x.name) for x in dataclasses.fields(ring)[1:]})
    for ring, kind in ((LogViterbi, _MaxPlusOfTables), (Log, _LogSumOfTables))
}
"""Variants that weigh by the tables alone: a computed score only allows an edge or forbids it."""

Mass: Semiring = Builtin("Mass", zero=0.0, one=1.0, plus=operator.add, times=operator.mul, lanes=True)
"""Plain floats, for posteriors: they lie between 0 and about 1, and need no exponent of their own."""
