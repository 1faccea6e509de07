"""Durations with a free probability for each length."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families.durations import Limited
from hyperdp.learn.families.family import logarithm, parameter, proportions, ratio
from hyperdp.learn.families.lengths import Geometric
from hyperdp.semirings.semiring import Floats

# A length that was possible stays at least this probable, though the data never show it.
FLOOR = 1e-10


class Nonparametric(Limited):
    """Durations with a free probability for each length up to D, and a geometric tail.

    Parameters
    ----------
    probabilities : array_like of shape (N, D), optional
        `probabilities[state, d - 1]` is that of length d. The last column is for all lengths from D on.
        Learned if not given.
    stay : array_like of shape (N,), optional
        The probability that a segment of D or more frames goes on. It is 0 if only `probabilities` is given.
    min_length, max_length, cap, frozen
        As for `ParametricDurations`.

    Examples
    --------
    >>> Nonparametric([[0.5, 0.5], [0.5, 0.5]], stay=[0, 0.5]).mean
    array([1.5, 2. ])
    """

    probabilities: Any = parameter("distribution", axes=2)
    stay: Any = parameter("fraction")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.probabilities is None:
            return
        states, width = self.probabilities.shape
        if self.cap not in (None, width):
            raise InputError(f"cap is {self.cap}; probabilities has {width} columns")
        if self.cap is None or self.stay is None:
            self._set("cap", width)
            self._set("stay", np.zeros(states) if self.stay is None else self.stay)
            self.__post_init__()  # checks what was just filled in
        outside = ~self._allowed(np.arange(1.0, width + 1)) & (self.probabilities > 0)
        wrong = outside.any(axis=1) | ((self._longest < np.inf) & (self.stay > 0))
        if wrong.any():
            raise InputError(
                f"probabilities and stay give state {wrong.argmax()} a length outside its limits"
            )

    def guessed_from_means(self, means: Floats) -> Self:
        if self.is_complete:
            return self
        geometric = Geometric(min_length=self.min_length, max_length=self.max_length, cap=self.cap)
        shares, stay = geometric.guessed_from_means(means).length_probabilities()
        floor = np.where(self._allowed(np.arange(1.0, shares.shape[1] + 1)), FLOOR, 0.0)
        return self._filled(probabilities=_floored(shares, floor), stay=stay)

    def _tabulated(self) -> tuple[Floats, Floats]:
        duration = logarithm(self.probabilities)
        duration[:, -1] += np.log1p(-self.stay)
        return duration, logarithm(self.stay)

    def fitted_to_counts(self, counts: Floats, tail_counts: Floats) -> Self:
        shares = _floored(proportions(counts, self.probabilities), np.minimum(FLOOR, self.probabilities))
        stay = ratio(tail_counts, tail_counts + counts[:, -1], self.stay)
        return self._learned(
            probabilities=np.where(counts.any(axis=1, keepdims=True), shares, self.probabilities),
            stay=np.clip(stay, np.minimum(FLOOR, self.stay), np.maximum(1 - FLOOR, self.stay)),
        )

    def degrees_of_freedom(self, name: str) -> int:
        possible = int(np.count_nonzero(getattr(self, name)))
        return possible if name == "stay" else possible - len(self.probabilities)


def _floored(shares: Floats, floor: Floats) -> Floats:
    """Raises entries to `floor`, and scales the others down so that each row still sums to 1."""
    raised = np.where(shares < floor, floor, 0)
    kept = np.where(shares < floor, 0, shares)
    return np.asarray(raised + kept * ((1 - raised.sum(axis=1)) / kept.sum(axis=1))[:, None])
