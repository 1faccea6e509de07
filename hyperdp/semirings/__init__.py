"""The algebra of weights, written once for scalars and SIMD lanes."""

from hyperdp.semirings.builtin import Boolean, Log, LogViterbi, MinMax, Real, Tropical, Viterbi
from hyperdp.semirings.counting import Counting
from hyperdp.semirings.laws import check_semiring
from hyperdp.semirings.semiring import Domain, Semiring, Weight

__all__ = [
    "Boolean",
    "Counting",
    "Domain",
    "Log",
    "LogViterbi",
    "MinMax",
    "Real",
    "Semiring",
    "Tropical",
    "Viterbi",
    "Weight",
    "check_semiring",
]
