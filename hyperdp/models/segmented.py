"""How sure a chain or a duration model is of its segments and their boundaries."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Weights, transform
from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.model import Floats
from hyperdp.models.sequence import SequenceModel
from hyperdp.passes.halves import Halves
from hyperdp.passes.statistics import unmasked
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import as_numbers, as_whole

_LARGEST_SUM = 2.0**33
"""A log score of this size rounds by a millionth."""

_NEGLIGIBLE = 40.0


class Boundaries(NamedTuple):
    """For each boundary of the best path: the `frame` that it precedes, and its interval, ends included.

    `support` is the expected number of segments of the following state that start within the interval.
    """

    sequence: Ids
    frame: Ids
    low: Ids
    high: Ids
    support: Floats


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
        found = np.zeros(len(rows))
        for sequence in np.unique(rows[:, 0]):
            own, single = rows[:, 0] == sequence, self[sequence] if self.batched else self
            found[own] = np.exp(single._segment_log_probs(single._halves(), *rows[own, 1:].T)).clip(0, 1)
        return found.item() if np.ndim(segments) == 1 else found

    def boundary_intervals(self, level: float = 0.9) -> Boundaries:
        """For each boundary of the best path, an interval that holds it with probability `level`.

        A boundary from state i to j lies at or before a frame if that frame has j and not i. The interval
        reaches out until the odds of that leave equal tails, or to the far end of the neighbouring segment.
        """
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise InputError(f"level is {level!r}; it must lie between 0 and 1, as 0.9 does")
        frames, segments, tail = self._frames, self.best().segments, (1 - level) / 2
        posterior, starts = (
            frames.flat(self.marginals("emission").emission),
            frames.flat(self.segment_starts()),
        )
        rows, origins, found = (
            np.pad(segments, [(0, 0), (int(not self.batched), 0)]),
            frames.lengths.cumsum() - frames.lengths,
            [],
        )
        for (_, first, frame, left), (sequence, start, stop, right) in itertools.pairwise(rows.tolist()):
            if start:
                both = slice(origins[sequence] + first, origins[sequence] + stop)
                passed = _passed(posterior[both], starts[both, right], frame - first, left, right)
                low = np.flatnonzero(passed[: frame - first] <= tail).max(initial=-1) + 1
                high = frame - first + np.append(passed[frame - first :] >= 1 - tail, True).argmax()
                found.append(
                    (sequence, frame, first + low, first + high, starts[both, right][low : high + 1].sum())
                )
        *places, support = np.reshape(found, (-1, 5)).T
        sequences, best, lows, highs = np.array(places, np.int64)
        return Boundaries(sequences, best, lows, highs, support)

    def _halves(self) -> Halves:
        """Of one sequence, if their logs still hold the digits of a posterior."""
        self._feasible(self.log_partition(), "raise")
        halves = Halves(self.graph, centred_weights(self), Log)
        is_likely = halves.inside + halves.outside >= halves.total - _NEGLIGIBLE
        if (size := abs(halves.inside[is_likely]).max()) > _LARGEST_SUM:
            raise InputError(
                f"the scores are too large: their sums along a path reach {size:.3g}, which leaves "
                "float64 too few digits for the posterior of a segment"
            )
        return halves

    def _segment_log_probs(self, halves: Halves, start: Ids, stop: Ids, state: Ids) -> Floats:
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


def _passed(posterior: Floats, starts: Floats, frame: int, left: int, right: int) -> Floats:
    """For each frame of two segments that meet at `frame`: the chance that their boundary has been passed."""
    if left == right:  # only starts tell them apart, and those of the outer halves belong to other boundaries
        inner = np.zeros(len(starts), bool)
        inner[frame // 2 + 1 : (frame + len(starts)) // 2 + 1] = True
        passed, either = np.cumsum(starts * inner), starts @ inner
    else:
        passed, either = posterior[:, right], posterior[:, left] + posterior[:, right]
    return np.asarray(passed / np.maximum(either, np.finfo(float).tiny))


def sums_over(by_frame: Floats, start: Ids, stop: Ids, state: Ids) -> Floats:
    """The sum of each state's column between two frames. Differences of prefix sums would break on -inf."""
    k = np.repeat(np.arange(len(start)), stop - start)
    return np.asarray(np.bincount(k, by_frame[start[k] + ranks_within(k), state[k]], len(start)), np.float64)


def centred_weights(model: SequenceModel) -> Weights:
    """Less each frame's largest emission, which changes no posterior but would swallow digits."""
    tables = model.weights.tables(Log)
    emission = unmasked(tables["emission"])
    return transform(model.graph, {**tables, "emission": emission - emission.max(axis=1, keepdims=True)})
