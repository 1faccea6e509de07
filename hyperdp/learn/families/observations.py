"""Raw observations as columns of floats, with NaN for what is missing."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.inputs import as_array, is_missing
from hyperdp.learn.families.family import ratio
from hyperdp.learn.families.numerics.products import by_frame, by_state
from hyperdp.semirings.semiring import Floats


def as_table(X: Any) -> NDArray[Any]:
    table = as_array(X, "X")
    if table.ndim not in (1, 2) or 0 in table.shape[1:]:
        raise InputError(f"X has shape {table.shape}; it must be (frames,) or (frames, features)")
    return table[:, None] if table.ndim == 1 else table


def as_numeric_table(X: Any) -> Floats:
    """X as a (T, F) table of floats."""
    table = as_table(X)
    if table.dtype == object:
        table = np.where(np.vectorize(is_missing, otypes=[bool])(table), np.nan, table)
    elif table.dtype.kind not in "biuf" and not np.can_cast(table.dtype, np.float64):  # as bfloat16 can
        raise InputError(f'X holds {table.dtype}, not real numbers; for symbols use emissions="categorical"')
    try:
        return np.ascontiguousarray(table, dtype=np.float64)
    except OverflowError:
        raise InputError("X holds a number that is too large for a float") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers ({error}); {_remedy(table)}") from error


def _remedy(table: NDArray[Any]) -> str:
    """Advice for an error message. A non-numeric column among several is likely a name or a timestamp."""
    for index, column in enumerate(table.T if table.shape[1] > 1 else ()):
        try:
            column.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            return f"leave out column {index}, or convert it to numbers"
    return 'for symbols use emissions="categorical"'


class Columns:
    """Numeric observations. Whatever is derived from them is computed once, when first needed."""

    def __init__(self, X: Any) -> None:
        self.values = as_numeric_table(X)
        self.n_features: int = self.values.shape[1]
        self.observed = np.abs(self.values) < 1e150
        self.has_gaps = np.count_nonzero(self.observed) < self.observed.size
        if self.has_gaps:
            is_usual, self.observed = self.observed, ~np.isnan(self.values)
            self.require(is_usual, "finite and below 1e150, or NaN if it is missing")

    def require(self, valid: NDArray[np.bool_], wording: str) -> None:
        wrong = self.observed & ~valid
        if wrong.any():
            frame, feature = np.argwhere(wrong)[0]
            at = f"{frame}, {feature}" if self.n_features > 1 else frame
            raise InputError(f"X[{at}] is {self.values[frame, feature]}; it must be {wording}")

    def zeroed(self, values: Floats) -> Floats:
        """`values`, with 0 where the observation is missing."""
        return np.where(self.observed, values, 0.0) if self.has_gaps else values

    def average(self, values: Floats) -> Floats:
        count = np.count_nonzero(self.observed, axis=0) if self.has_gaps else np.array(len(values))
        return ratio(by_state(np.ones((1, len(values))), self.zeroed(values))[:, 0], count)

    @cached_property
    def centre(self) -> Floats:
        return self.average(self.values)

    @cached_property
    def centred(self) -> Floats:
        return self.zeroed(self.values - self.centre)

    @cached_property
    def variance(self) -> Floats:
        return self.average(self.centred**2)

    @cached_property
    def standardised(self) -> Floats:
        # Scaling by a power of two is exact, and keeps the squares of tiny values from vanishing.
        scaled = np.ldexp(self.centred, -np.frexp(np.abs(self.centred).max(axis=0, initial=0))[1])
        return ratio(scaled, np.sqrt(self.average(scaled**2)))

    @cached_property
    def scale(self) -> Floats:
        """The lower quartile of each feature's changes from frame to frame.

        Unlike the standard deviation, it does not grow with outliers or with the distance between states.
        """

        def of(column: Floats) -> float:
            steps = np.abs(np.diff(column))
            size = np.abs(column).max(initial=0)
            # Changes in the last digits are rounding, in a signal that stands still.
            steps = steps[steps > 1e-14 * np.abs(column[1:])]
            return float(np.quantile(steps, 0.25) if len(steps) else size or 1.0)

        return np.array([of(x[seen]) for x, seen in zip(self.values.T, self.observed.T, strict=True)])


class Design:
    """A design matrix of per-feature statistics, so that log densities and M-steps are one product each."""

    def __init__(self, columns: Columns, *statistics: Floats) -> None:
        self._features, self._has_gaps = columns.n_features, columns.has_gaps
        present = columns.observed if columns.has_gaps else np.ones((len(columns.values), 1))
        self._matrix: Floats = np.concatenate([*(columns.zeroed(each).T for each in statistics), present.T])
        self._split = len(statistics) * self._features

    def combine(self, constant: Floats, *coefficients: Floats) -> Floats:
        """The (T, N) sum over observed features of `constant + coefficients · statistics`, all (N, F)."""
        last = constant if self._has_gaps else constant.sum(axis=1, keepdims=True)
        return by_frame(self._matrix, np.concatenate([*coefficients, last], axis=1))

    def sums(self, weights: Floats) -> tuple[Floats, ...]:
        """The weight that each state gives each feature, then its sum of each statistic, all (N, F)."""
        sums = by_state(self._matrix, weights)
        count = sums[:, self._split :].repeat(1 if self._has_gaps else self._features, axis=1)
        starts = range(0, self._split, self._features)
        return count, *(sums[:, start : start + self._features] for start in starts)
