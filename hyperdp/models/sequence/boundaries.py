"""Credible intervals for the boundaries of a segmentation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.core.frames import Frames
from hyperdp.semirings.semiring import Floats

_TINY = np.finfo(float).tiny


class Boundaries(NamedTuple):
    """For each boundary of the best path: the `frame` that it precedes, and its interval, ends included.

    `support` is the expected number of segments of the following state that start within the interval.
    """

    sequence: Ids
    frame: Ids
    low: Ids
    high: Ids
    support: Floats


def intervals(frames: Frames, segments: Ids, posterior: Floats, starts: Floats, tail: float) -> Boundaries:
    """`posterior` and `starts` are by real frame and state. `tail` is the probability left on each side."""
    sequence, start, stop, state = segments.T
    later, origin = np.flatnonzero(start), frames.origins[sequence]
    first, end = origin + start, origin + stop
    pairs = _Meetings(first[later - 1], first[later], end[later], state[later - 1], state[later])
    starts = starts[pairs.frame, pairs.right]
    passed = pairs.passed(posterior, starts)
    low = pairs.each(np.maximum, np.where(pairs.is_left & (passed <= tail), pairs.frame + 1, pairs.first))
    high = pairs.each(np.minimum, np.where(~pairs.is_left & (passed >= 1 - tail), pairs.frame, pairs.stop))
    support = pairs.each(
        np.add, starts * (pairs.frame >= low[pairs.pair]) * (pairs.frame <= high[pairs.pair])
    )
    return Boundaries(sequence[later], start[later], low - origin[later], high - origin[later], support)


class _Meetings:
    """The frames of each two segments that meet, one pair after another. Each array has an entry for each."""

    def __init__(self, first: Ids, boundary: Ids, stop: Ids, left: Ids, right: Ids) -> None:
        self.pair = pair = np.repeat(np.arange(len(first)), stop - first)
        self.first, self.stop, self.left, self.right = first[pair], stop[pair], left[pair], right[pair]
        self.frame, self._boundary = self.first + ranks_within(pair), boundary[pair]
        self.is_left, self._heads = self.frame < self._boundary, np.flatnonzero(self.frame == self.first)

    def each(self, gather: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        return gather.reduceat(values, self._heads)

    def passed(self, posterior: Floats, starts: Floats) -> Floats:
        """The chance that the boundary has been passed. `starts` are those of the right-hand state."""
        passed = posterior[self.frame, self.right]
        either = passed + posterior[self.frame, self.left]
        # Only starts tell segments of one state apart. Those of the outer halves belong to other boundaries.
        is_same, twice = self.left == self.right, 2 * self.frame - self._boundary
        inner = starts * (is_same & (twice > self.first) & (twice <= self.stop))
        shares = inner / np.maximum(self.each(np.add, inner), _TINY)[self.pair]
        started = shares.cumsum()
        started -= (started - shares)[self._heads][self.pair]
        return np.asarray(np.where(is_same, started, passed / np.maximum(either, _TINY)))
