"""What chains, duration models and their constrained forms share: queries about frames and segments."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Weights, transform
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.models.core.codec import unreached
from hyperdp.models.core.distribution import Distribution, on_arrays
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import IDENTITY, TableMap
from hyperdp.models.core.spaces import Logs, Space, row_tops
from hyperdp.models.results import StatePath
from hyperdp.models.sequence.boundaries import Boundaries, intervals
from hyperdp.models.sequence.codec import StateCodec
from hyperdp.passes.queries import inference
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers, as_whole

_LARGEST_SUM = 2.0**33
"""A log score of this size rounds by a millionth."""
_NEGLIGIBLE = 40.0


class Messages(NamedTuple):
    """Forward and backward log messages, `before` and `after` the items of some grids, by frame and state.

    They are for `tables`, whose `emission` is centred, and for each sequence they add up to its `total`.
    """

    tables: Arrays
    emission: Floats
    before: Arrays
    after: Arrays
    total: Floats


class Segmented(Distribution[StatePath]):
    """A distribution over the states of frames. In a chain, a segment is a maximal run of one state."""

    codec: StateCodec

    def __init__(
        self, batch: Batch, codec: StateCodec, space: Space | None, table_map: TableMap = IDENTITY
    ) -> None:
        tables = codec.given.tables
        super().__init__(batch, tables, table_map, codec)
        if space == "probability":
            self.to_scores = Logs()
        self.check_small_tables()
        if (emission := tables["emission"]).ndim == 3 and len(emission) != batch.count:
            raise InputError(
                f"initial or final is for {batch.count} sequences, but emission has {len(emission)}"
            )
        if space is None and self._looks_like_probabilities():
            raise InputError(
                "transition is not negative and its rows sum to 1, so it is ambiguous: pass "
                "space='probability' if the tables hold probabilities, or space='log' if they hold log scores"
            )

    @property
    def state_names(self) -> list[Any] | None:
        """The labels of the states, if any table was a data frame."""
        return self.numpy().codec.given.state_names

    @property
    def space(self) -> Space:
        return "log" if self.to_scores is IDENTITY else "probability"

    @on_arrays
    def filtered(self) -> Floats:
        """Each state's probability at each frame given the frames up to it, laid out as the emission is.

        `final` has no part in it, and the segment under way may run on, as with ``censor="right"``.
        """
        frames, scores = Frames(self.batch), self.forward_scores()
        for k in np.flatnonzero(scores.max(axis=1, initial=-np.inf) == -np.inf):
            raise unreached(int(frames.sequence[k]) if self.batched else None, int(frames.position[k]), -1)
        _require_digits(np.abs(tops := row_tops(scores)).max(initial=0))
        weights = np.exp(scores - tops)
        return frames.laid_out(weights / weights.sum(axis=1, keepdims=True), 0.0)

    @on_arrays
    def segment_starts(self) -> Floats:
        """The posterior that a segment of each state starts at each frame, laid out as the emission is."""
        return Frames(self.batch).laid_out(self.start_posteriors(self._states).clip(0, 1), 0.0)

    @on_arrays
    def segment_prob(self, segments: ArrayLike) -> Any:
        """The posterior of exactly one segment, or of each of several.

        Parameters
        ----------
        segments : array_like
            (start, exclusive stop, state), or rows of those, which may overlap. In a batch, each starts
            with its sequence.
        """
        found = np.exp(self.segment_log_probs(self._checked_segments(segments), self._states)).clip(0, 1)
        return found.item() if np.ndim(segments) == 1 else found

    @on_arrays
    def boundary_intervals(self, level: float = 0.9) -> Boundaries:
        """For each boundary of the best path, an interval that holds it with probability `level`.

        A boundary from state i to j lies at or before a frame if that frame has j and not i. The interval
        reaches out until the odds of that leave equal tails, or to the far end of the neighbouring segment.
        """
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise InputError(f"level is {level!r}; it must lie between 0 and 1, as 0.9 does")
        frames, segments = (
            Frames(self.batch),
            np.pad(self.best().segments, [(0, 0), (int(not self.batched), 0)]),
        )
        posterior, starts = (
            frames.flat(self.marginals("emission").emission),
            frames.flat(self.segment_starts()),
        )
        return intervals(frames, segments, posterior, starts, (1 - level) / 2)

    # Each kind of model has these three, by real frame. Its states may be copies: `originals` has the
    # state that each stands for, in one row or in a row for each sequence.

    def forward_scores(self) -> Floats:
        """The log weight of the paths up to each frame and state, but for a constant in each frame."""
        raise NotImplementedError

    def start_posteriors(self, originals: Ids) -> Floats:
        raise NotImplementedError

    def segment_log_probs(self, segments: Ids, originals: Ids) -> Floats:
        """For rows of (sequence, start, stop, original state)."""
        raise NotImplementedError

    def messages(self, names: tuple[str, ...], problem: Problem | None = None) -> Messages:
        frames, problem = Frames(self.batch), problem or self.problem()
        require_memory(problem.tables["emission"].size, 8 * (1 + 2 * len(names)), "messages for {} scores")
        inference.check_tables(problem.batch, {"emission": problem.tables["emission"]}, Log)
        tables = {**problem.tables, "emission": _centred(problem.tables["emission"])}
        totals, *sides = inference.halves(problem._replace(tables=tables), names)
        before, after = ({name: frames.flat(x) for name, x in side.items()} for side in sides)
        total = inference.whole_and_rest(totals).sum(axis=0)
        return Messages(tables, frames.flat(tables["emission"]), before, after, total)

    def checked_messages(self, names: tuple[str, ...], sequences: Ids) -> Messages:
        """If these sequences have paths, and the logs still hold the digits of a posterior."""
        is_asked = np.isin(np.arange(self.batch.count), sequences)
        self.require_paths(np.where(is_asked, self.log_partition(), 0.0), "raise")
        found = self.messages(names)
        least = np.where(is_asked, found.total - _NEGLIGIBLE, np.inf)[Frames(self.batch).sequence, None]
        for name in names:
            matters = found.before[name] + found.after[name] >= least
            _require_digits(np.max(abs(found.before[name]), where=matters, initial=0))
        return found

    @property
    def _states(self) -> Ids:
        return np.arange(self.codec.given.count)[None]

    def _looks_like_probabilities(self) -> bool:
        table, moves = self.given["transition"], self.codec.given.moves
        if not table.flags.c_contiguous:
            require_memory(table.size, table.itemsize, "a contiguous copy of {} transitions")
        if table.ndim > 2:
            frames = Frames(self.batch)
            later = np.flatnonzero(frames.position > 0)
            rows = frames.rows("transition", frames.sequence[later], frames.position[later])
            if not len(later) or (table[tuple(x[0] for x in rows)] < 0).any():
                return False
            table = table[rows] if moves.per_frame else table[np.unique(rows)]
        if not table.size or table.item(0) < 0 or table.item(table.argmin()) < 0:
            return False
        return bool(table.item(table.argmax()) < 2 and np.abs(moves.row_sums(table) - 1).max() < 5e-3)

    def _checked_segments(self, segments: ArrayLike) -> Ids:
        """Rows of (sequence, start, stop, state)."""
        given, frames = as_numbers("segments", segments), Frames(self.batch)
        names = ["sequence"] * self.batched + ["start", "stop", "state"]
        if given.ndim not in (1, 2) or given.shape[-1] != len(names):
            raise InputError(f"segments has shape {given.shape}; each must be ({', '.join(names)})")
        given, count = given.reshape(-1, len(names)), self.codec.given.count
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


def centred_weights(model: Segmented) -> Weights:
    tables = model.weights.tables(Log)
    return transform(model.graph, {**tables, "emission": _centred(tables["emission"])})


def _centred(emission: Floats) -> Floats:
    """Less each frame's largest score, which changes no posterior but would swallow digits."""
    scores = unmasked(emission)
    return scores - row_tops(scores)


def _require_digits(size: float) -> None:
    if size > _LARGEST_SUM:
        raise InputError(
            f"the scores are too large: their sums along a path reach {size:.3g}, which leaves "
            "float64 too few digits for this posterior"
        )
