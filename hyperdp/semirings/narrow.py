"""Narrower forms of `Log` and `LogViterbi`. A pass tries one first, and starts again if a digit is at risk.

The kernels' side of each is in `passes/kernels/methods/narrow.py`.
"""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any

from hyperdp import jit
from hyperdp.semirings import scaled
from hyperdp.semirings.builtin import LogScores, LogViterbi
from hyperdp.semirings.semiring import Weight

MOST_SCORES = 3
"""On one edge, for sums in plain floats."""

_LOWEST_SCORE = -100 * math.log(2)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FloatSums(LogScores):
    """Sums of exp(score) in one plain float each, for edges with up to `tails` tails.

    A score that is not forbidden weighs at least 2**-100, and an item at least `floor`. No product can then
    underflow. A lower score becomes NaN, which spoils every item that uses it.
    """

    tails: int = 1
    has_cutoff = False

    @property
    def floor(self) -> float:
        return 2.0 ** (-700 // self.tails)

    def zeros(self) -> Weight:
        return (jit.constant(0.0),)

    def ones(self) -> Weight:
        return (jit.constant(1.0),)

    def from_log(self, score: jit.Value) -> Weight:
        is_in_range = (score >= _LOWEST_SCORE) & (score < 700.0) | score.equals(-math.inf)
        return (jit.select(is_in_range, scaled.to_float(scaled.exp(score)), math.nan),)

    def lower(self, weight: Weight) -> Weight:
        return (jit.log(weight[0]),)

    def lower_apart(self, weight: Weight) -> tuple[jit.Operand, Weight]:
        whole, rest = scaled.log_apart(jit.split(weight[0]))
        return whole, (rest,)


class WholeScores(LogScores):
    """Max-plus in 32-bit lanes. As floats, they hold -inf and whole numbers up to 2**24 exactly."""

    has_cutoff = False
    storage = "s32"

    def zeros(self) -> Weight:
        return self.from_log(jit.constant(-math.inf))

    def ones(self) -> Weight:
        return self.from_log(jit.constant(0.0))

    def from_log(self, score: jit.Value) -> Weight:
        return (score.to_single(),)

    def lower(self, weight: Weight) -> Weight:
        return (weight[0].to_double(),)


_OF_LOG_SCORES: dict[str, Any] = {"zero": -math.inf, "one": 0.0, "lanes": True, "domain": LogViterbi.domain}
FLOAT_SUMS = {
    tails: FloatSums(
        f"Log in floats, {tails}", tails, plus=operator.add, times=operator.mul, **_OF_LOG_SCORES
    )
    for tails in (1, 2)
}
WHOLE_SCORES = WholeScores(
    "Whole LogViterbi", plus=jit.maximum, times=operator.add, selective=True, **_OF_LOG_SCORES
)
