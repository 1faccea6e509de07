"""Hidden Markov models and linear-chain CRFs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import takes_tensors
from hyperdp.models.core.feature_counts import Terms
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.spaces import Space
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.codec import StateCodec
from hyperdp.models.sequence.input_tables import InputTables, read
from hyperdp.models.sequence.recurrences import chain_chart
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Floats


@takes_tensors(lambda: Chain)
def chain(
    emission: ArrayLike,
    transition: ArrayLike,
    initial: ArrayLike | None = None,
    final: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    space: Space | None = None,
) -> Chain:
    """Distribution over the state sequences of an HMM or a linear-chain CRF. O(T N²) time, O(T N) memory.

    Parameters
    ----------
    emission : array_like, (T, N) or (B, T, N)
        The log score of each state at each frame.
    transition : array_like or sparse matrix, (N, N)
        The log score of each move, as `[from, to]`. With the emission's leading axes, it varies by frame.
    initial, final : array_like, (N,) or (B, N), optional
        The log scores of the first and the last state; zeros by default.
    lengths : array_like, (B,), optional
        The frames of each sequence, in a padded or a concatenated batch.
    space : {"log", "probability"}, optional
        With "probability", every table holds probabilities.

    Returns
    -------
    Chain
        A `Distribution` whose results have `states` and `segments`.

    Examples
    --------
    >>> chain([[0.0, -1.0], [-2.0, 0.0]], np.zeros((2, 2))).best().states
    array([0, 1])
    """
    tables = {"emission": emission, "transition": transition, "initial": initial, "final": final}
    return Chain(read(tables, lengths is not None, space), lengths, space)


class ChainCodec(StateCodec):
    picks = ("emission",)

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        states, _ = self.read(batch, frames := Frames(batch), structure)
        return self.path_terms(
            states, (frames.sequence, frames.position, frames.position + 1, states), frames
        )

    def can_start(self, first: InputTables) -> bool:
        return bool(Chain(first, None, "log").log_partition() > -np.inf)


class Chain(Segmented):
    """A segment is a maximal run of one state, or of the copies of one state."""

    def __init__(self, given: InputTables, lengths: ArrayLike | None, space: Space | None) -> None:
        super().__init__(batch_of(chain_chart(given.moves), given.tables, lengths), ChainCodec(given), space)

    def select(self, sequence: int) -> Chain:
        return Chain(self.codec.given.select(self.batch, sequence), None, self.space)

    def forward_scores(self) -> Floats:
        return self.messages(("state",)).before["state"]

    def start_posteriors(self, originals: Ids) -> Floats:
        """A frame's posterior, less that of the moves into it from a copy of the same state."""
        frames, moves = Frames(self.batch), self.codec.given.moves
        messages = self.checked_messages(("state",), np.arange(frames.count))
        source, target = moves.allowed(originals.shape[1])
        is_stay = originals[:, source] == originals[:, target]
        source, target, is_stay = (x[..., is_stay.any(axis=0)] for x in (source, target, is_stay))
        rows = frames.rows("transition", frames.sequence[:, None], frames.position[:, None])
        stayed = np.roll(messages.before["state"], 1, axis=0)[:, source]
        with np.errstate(invalid="ignore"):  # no move enters a first frame, so its row may hold anything
            stayed += unmasked(messages.tables["transition"][*rows, *moves.find(source, target)[0]])
        stayed += (messages.emission + messages.after["state"] - messages.total[frames.sequence, None])[
            :, target
        ]
        is_real = is_stay[frames.sequence % len(originals)] & (frames.position > 0)[:, None]
        starts = frames.flat(self.marginals("emission").emission)
        np.subtract.at(starts.T, target, np.exp(np.where(is_real, stayed, -np.inf)).T)
        return starts

    def segment_log_probs(self, segments: Ids, originals: Ids) -> Floats:
        """Each segment, with the frame on either side, is a short chain with only the paths that have it."""
        (sequence, start, stop, state), frames = segments.T, Frames(self.batch)
        messages, given = self.checked_messages(("state",), sequence), self.codec.given
        low, high = np.maximum(start - 1, 0), np.minimum(stop + 1, frames.lengths[sequence])
        k = np.repeat(np.arange(len(segments)), high - low)
        position = low[k] + ranks_within(k)
        frame, is_first, is_last = (
            frames.origins[sequence[k]] + position,
            position == low[k],
            position == high[k] - 1,
        )
        emission = messages.emission[frame]
        emission[is_first] = messages.before["state"][frame[is_first]]
        emission[is_last] += messages.after["state"][frame[is_last]]
        is_inside = (start[k] <= position) & (position < stop[k])
        emission[(originals[sequence[k] % len(originals)] == state[k, None]) != is_inside[:, None]] = -np.inf
        rows = frames.rows(
            "transition", *((sequence[k], position) if given.moves.per_frame else (sequence, low))
        )
        ends = dict.fromkeys(["initial", "final"], np.zeros(emission.shape[1]))
        tables = {"emission": emission, "transition": messages.tables["transition"][rows], **ends}
        windows = Chain(given._replace(tables=tables, shapes={}), high - low, "log")
        return np.asarray(windows.log_partition() - messages.total[sequence])
