"""Linear inequalities over integers, in a form that is safe from a floating-point solver's tolerances.

A solver accepts 0.9999999 as an integer, so a coefficient of 1e8 lets it miss a bound by 10. Here a row is
split into base-4096 digits, with an integer carry between them, so that every coefficient is small. The
leading digits alone are a relaxation: its optimum is the true optimum if it satisfies the exact row.
"""

from __future__ import annotations

import dataclasses
import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rows import Ids

_BITS = 12
_BASE = 2**_BITS
_FAR = 2**50
"""A bound that no sum of digits reaches, and that the solver does not yet take for infinite."""


@dataclasses.dataclass(frozen=True)
class Inequality:
    """`row @ uses <= bound`, for uses that are whole and not negative. The solver sees at most `digits`."""

    row: NDArray[np.float64]
    bound: Fraction
    digits: int = 2

    def holds(self, uses: Ids) -> bool:
        """Whether these uses satisfy it, in exact arithmetic."""
        used = np.flatnonzero(uses)
        terms = zip(self.row[used].tolist(), uses[used].tolist(), strict=True)
        return sum(Fraction(coefficient) * times for coefficient, times in terms) <= self.bound

    def refined(self) -> Inequality:
        """The same inequality, with twice as many digits shown to the solver."""
        if self._ends_at(self._places()[-1]):
            raise RuntimeError(
                "the integer program could not be solved accurately: its answer breaks a bound"
            )
        return dataclasses.replace(self, digits=2 * self.digits)

    def relaxation(self) -> tuple[NDArray[Any], NDArray[Any], list[int]]:
        """For each digit, highest first: the coefficients of the uses and of the carries, and the bound."""
        places = self._places()
        rows = np.floor([np.ldexp(self.row, -place) for place in places])
        top, *lower = (math.floor(self.bound / Fraction(2) ** place) for place in places)
        rows[1:] -= _BASE * rows[:-1]
        shape = len(places), len(lower)
        carries = np.eye(*shape) - _BASE * np.eye(*shape, -1)
        return rows, carries, [min(max(top, -_FAR), _FAR), *(bound % _BASE for bound in lower)]

    def _places(self) -> list[int]:
        """The binary exponent of each digit's place. A row of small integers is one digit."""
        top = math.frexp(np.abs(self.row).max(initial=0))[1] - _BITS
        places = [max(top, 0) if _is_whole(self.row) else top]
        while len(places) < self.digits and not self._ends_at(places[-1]):
            places.append(places[-1] - _BITS)
        return places

    def _ends_at(self, place: int) -> bool:
        return _is_whole(np.ldexp(self.row, -place))


def _is_whole(values: NDArray[np.float64]) -> bool:
    return bool((np.floor(values) == values).all())
