"""How sure a chain or a duration model is of its segments and their boundaries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Weights, transform
from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.core.model import row_tops
from hyperdp.models.sequence.base import SequenceModel
from hyperdp.passes.queries import inference
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers, as_whole

_LARGEST_SUM = 2.0**33
"""A log score of this size rounds by a millionth."""

_NEGLIGIBLE, _TINY = 40.0, np.finfo(float).tiny


class Boundaries(NamedTuple):
    """For each boundary of the best path: the `frame` that it precedes, and its interval, ends included.

    `support` is the expected number of segments of the following state that start within the interval.
    """

    sequence: Ids
    frame: Ids
    low: Ids
    high: Ids
    support: Floats


class Messages(NamedTuple):
    """The log weights of what comes `before` and `after` each item of some grids, by real frame and state.

    They are for `tables`, whose `emission` is centred, and for each sequence they add up to its `total`.
    """

    tables: Arrays
    emission: Floats
    before: Arrays
    after: Arrays
    total: Floats


class Segmented(SequenceModel):
    """In a chain, a segment is a maximal run of one state."""

    def segment_starts(self) -> Floats:
        """The posterior that a segment of each state starts at each frame, laid out as the emission is."""
        raise NotImplementedError

    def segment_prob(self, segments: ArrayLike) -> Any:
        """The posterior of one segment (start, exclusive stop, state), or of each row of them.

        In a batch, a row starts with its sequence. Rows may overlap.
        """
        rows = self._checked_segments(segments)
        found = np.exp(self._segment_log_probs(rows)).clip(0, 1)
        return found.item() if np.ndim(segments) == 1 else found

    def boundary_intervals(self, level: float = 0.9) -> Boundaries:
        """For each boundary of the best path, an interval that holds it with probability `level`.

        A boundary from state i to j lies at or before a frame if that frame has j and not i. The interval
        reaches out until the odds of that leave equal tails, or to the far end of the neighbouring segment.
        """
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise InputError(f"level is {level!r}; it must lie between 0 and 1, as 0.9 does")
        frames, segments, tail = self._frames, self.best().segments, (1 - level) / 2
        sequence, start, stop, state = np.pad(segments, [(0, 0), (int(not self.batched), 0)]).T
        later, origin = np.flatnonzero(start), frames.origins[sequence]
        first, end = origin + start, origin + stop
        pairs = _Meetings(first[later - 1], first[later], end[later], state[later - 1], state[later])
        starts = frames.flat(self.segment_starts())[pairs.frame, pairs.right]
        passed = pairs.passed(frames.flat(self.marginals("emission").emission), starts)
        low = pairs.each(np.maximum, np.where(pairs.is_left & (passed <= tail), pairs.frame + 1, pairs.first))
        high = pairs.each(
            np.minimum, np.where(~pairs.is_left & (passed >= 1 - tail), pairs.frame, pairs.stop)
        )
        support = pairs.each(
            np.add, starts * (pairs.frame >= low[pairs.pair]) * (pairs.frame <= high[pairs.pair])
        )
        return Boundaries(sequence[later], start[later], low - origin[later], high - origin[later], support)

    def _halves(self, names: tuple[str, ...], sequences: Ids) -> Messages:
        """If these sequences have paths, and the logs still hold the digits of a posterior."""
        frames, problem, is_asked = self._frames, self._problem(), np.zeros(self._batch.count, bool)
        is_asked[sequences] = True
        self._feasible(self._per_sequence(np.where(is_asked, self.log_partition(), 0.0)), "raise")
        tables = {**problem.tables, "emission": _centred(problem.tables["emission"])}
        totals, *sides = inference.halves(problem._replace(tables=tables), names)
        before, after = ({name: frames.flat(x) for name, x in side.items()} for side in sides)
        total = inference.whole_and_rest(totals).sum(axis=0)
        least = np.where(is_asked, total - _NEGLIGIBLE, np.inf)[frames.sequence, None]
        for name in names:
            size = np.max(abs(before[name]), where=before[name] + after[name] >= least, initial=0)
            if size > _LARGEST_SUM:
                raise InputError(
                    f"the scores are too large: their sums along a path reach {size:.3g}, which leaves "
                    "float64 too few digits for the posterior of a segment"
                )
        return Messages(tables, frames.flat(tables["emission"]), before, after, total)

    def _segment_log_probs(self, segments: Ids) -> Floats:
        """For rows of (sequence, start, stop, state)."""
        raise NotImplementedError

    def _checked_segments(self, segments: ArrayLike) -> Ids:
        """Rows of (sequence, start, stop, state)."""
        given, frames = as_numbers("segments", segments), self._frames
        names = ["sequence"] * self.batched + ["start", "stop", "state"]
        if given.ndim not in (1, 2) or given.shape[-1] != len(names):
            raise InputError(f"segments has shape {given.shape}; each must be ({', '.join(names)})")
        given, count = given.reshape(-1, len(names)), self._given["emission"].shape[-1]
        rows = np.pad(as_whole(given), [(0, 0), (4 - len(names), 0)])
        sequence, start, stop, state = rows.T
        lengths = np.append(frames.lengths, 0)[sequence.clip(-1, frames.count)]
        wrong = (start < 0) | (stop <= start) | (stop > lengths)
        for k in np.flatnonzero(wrong | (state < 0) | (state >= count)):
            raise InputError(
                f"segments[{k}] is {given[k].tolist()}; it must cover one or more frames of a sequence, "
                f"and have a state from 0 to {count - 1}"
            )
        return rows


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


def sums_over(by_frame: Floats, start: Ids, stop: Ids, state: Ids) -> Floats:
    """The sum of each state's column between two frames. Differences of prefix sums would break on -inf."""
    k = np.repeat(np.arange(len(start)), stop - start)
    return np.asarray(np.bincount(k, by_frame[start[k] + ranks_within(k), state[k]], len(start)), np.float64)


def centred_weights(model: SequenceModel) -> Weights:
    tables = model.weights.tables(Log)
    return transform(model.graph, {**tables, "emission": _centred(tables["emission"])})


def _centred(emission: Floats) -> Floats:
    """Less each frame's largest score, which changes no posterior but would swallow digits."""
    scores = unmasked(emission)
    return scores - row_tops(scores)
