"""Hidden Markov models and linear-chain CRFs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length, product
from hyperdp.graph.rows import Ids
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.feature_counts import Terms
from hyperdp.models.core.model import Space
from hyperdp.models.segmented import Messages, Segmented, sums_over
from hyperdp.models.sequence.input_tables import read
from hyperdp.models.sequence.transitions import Moves
from hyperdp.semirings.semiring import Floats


@takes_tensors()
def chain(
    emission: ArrayLike,
    transition: ArrayLike,
    initial: ArrayLike | None = None,
    final: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    space: Space | None = None,
) -> Chain:
    """Distribution over the state sequences of an HMM or a linear-chain CRF.

    `emission[frame, state]` and `transition[from, to]` hold log scores, unless `space="probability"`.
    `transition` may be sparse, or have an entry for each frame. O(T N²) time, O(T N) memory.

    >>> chain([[0.0, -1.0], [-2.0, 0.0]], np.zeros((2, 2))).best().states
    array([0, 1])
    """
    tables = {"emission": emission, "transition": transition, "initial": initial, "final": final}
    given = read(tables, lengths is not None, space)
    return Chain(_chart(given.moves), given, lengths, space)


@functools.lru_cache(64)
def _chart(moves: Moves) -> Hypergraph:
    T, N = Length("frames"), moves.states()
    ids = Labels(emission=(T, N), transition=moves.shape(T, N), initial=(N,), final=(N,))
    at = Items(start=(), state=(T, N), root=())
    s = Axis(N)

    c = ChartBuilder(at, ids)
    c.init(at.start)
    c.set_t(at.state[0, s], at.start, labels=product(ids.initial[s], ids.emission[0, s]))
    with c.repeat(1, T) as t:
        previous, move = moves.into(ids.transition, t, s)
        c.set_t(at.state[t, s], at.state[t - 1, previous], labels=product(move, ids.emission[t, s]))
    c.set_t(at.root, at.state[T - 1, s], labels=ids.final[s])
    return c.finish()


class Chain(Segmented):
    picks = ("emission",)

    def segment_starts(self) -> Floats:
        starts, frames = self.marginals("emission").emission, self._frames
        halves = self._halves(("state",), np.arange(frames.count))
        stayed = np.roll(halves.before["state"], 1, axis=0) + self._goes_on(halves) + halves.after["state"]
        stayed -= halves.total[frames.sequence, None]
        starts[frames.rows("emission", frames.sequence, frames.position)] -= np.exp(stayed)
        return starts.clip(0, 1)

    def _goes_on(self, halves: Messages) -> Floats:
        """By real frame and state: the score of staying in the state into that frame."""
        frames, states = self._frames, np.arange(halves.emission.shape[1])
        stay = self._move_scores(
            halves.tables, frames.sequence[:, None], frames.position[:, None], states, states
        )
        scores = halves.emission + stay
        scores[frames.position == 0] = -np.inf
        return scores

    def _segment_log_probs(self, segments: Ids) -> Floats:
        """The paths through a run's first frame less those that stay into it, and likewise for its last."""
        sequence, start, stop, state = segments.T
        halves, origin = self._halves(("state",), sequence), self._frames.origins[sequence]
        before, after, goes_on = halves.before["state"], halves.after["state"], self._goes_on(halves)
        start, stop = origin + start, origin + stop
        # A neighbour beyond a sequence's end meets the -inf that `goes_on` has at each first frame.
        following = stop % max(len(before), 1)
        entered = _less(before[start, state], before[start - 1, state] + goes_on[start, state])
        left = _less(after[stop - 1, state], goes_on[following, state] + after[following, state])
        return np.asarray(
            entered + sums_over(goes_on, start + 1, stop, state) + left - halves.total[sequence]
        )

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        frames = self._frames
        states, _ = self._read_as_given(structure, frames)
        columns = frames.sequence, frames.position, frames.position + 1, states
        return self._path_terms(states, columns, frames)

    def _can_reach(self, frames: int) -> bool:
        return bool(Chain(self._batch.graph, self._first(frames), None, "log").log_partition() > -np.inf)


def _less(whole: Floats, part: Floats) -> Floats:
    """A difference of logs."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(whole > part, whole + np.log(-np.expm1(part - whole)), -np.inf)
