"""Sufficient statistics: what one part of the data contributes, and how the parts add up."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from hyperdp.learn.families.family import per_state, ratio
from hyperdp.semirings.semiring import Floats


def added(first: Any, second: Any) -> Any:
    """The sum of two statistics. Tuples and dicts add entry by entry, and None adds nothing."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict):
        return {key: added(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, tuple):
        entries = (added(*pair) for pair in zip(first, second, strict=True))
        return getattr(first, "_make", tuple)(entries)
    return first + second


@dataclasses.dataclass(slots=True)
class Moments:
    """Each state's total weight, mean and `spread`: (N, F) variances, or (N, F, F) covariances.

    Raw sums of squares would cancel for data far from 0. So the second moment is central, and the mean is a
    small `offset` from an `origin` near the data, which keeps the difference of two means accurate.
    """

    count: Floats
    origin: Floats
    offset: Floats
    spread: Floats

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def spread_about(self, point: Floats) -> Floats:
        return self.spread_at((self.origin - point) + self.offset)

    def spread_at(self, shift: Floats) -> Floats:
        """The second moment about a point that lies `shift` away from the mean."""
        return self.spread + (outer(shift) if self.spread.ndim == 3 else shift**2)

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        origin = np.where(per_state(self.count >= other.count, self.offset), self.origin, other.origin)
        sides = [(x, ratio(x.count, count), (x.origin - origin) + x.offset) for x in (self, other)]
        offset = np.add(*(per_state(share, at) * at for _, share, at in sides))
        spread = np.add(*(per_state(share, x.spread) * x.spread_at(at - offset) for x, share, at in sides))
        return Moments(count, origin, offset, spread)


@dataclasses.dataclass(slots=True)
class Least:
    """A statistic that combines across parts by its minimum."""

    value: Floats

    def __add__(self, other: Least) -> Least:
        return Least(np.minimum(self.value, other.value))


def outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]
