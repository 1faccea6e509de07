"""Filtering and decoding a stream of frames, a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError, at_least
from hyperdp.graph.rows import Ids
from hyperdp.inputs import is_tabular
from hyperdp.models.core.labelled_tables import aligned, in_order, read_labelled
from hyperdp.models.core.spaces import Space, row_tops
from hyperdp.models.online.steps import ChainLattice, SegmentLattice, StreamSteps, Stretch, Trail
from hyperdp.models.online.tables import as_logs, log_tables
from hyperdp.passes.queries.statistics import centre
from hyperdp.semirings.builtin import OVERFLOWS
from hyperdp.semirings.semiring import Floats, as_numbers

_FILTERED_AT_ONCE = 2048
"""Frames between two renormalisations, at most. The logs of longer products would have fewer digits."""

_LARGEST_FILTERED = 2.0**24
"""Where a log weight grows beyond this, renormalising comes sooner."""


@dataclass(frozen=True, eq=False)
class Decision:
    """The next part of the best path: the `states` of the frames from `start` on, and which were `forced`.

    `segments` has a row of (start, exclusive stop, state) for each segment whose end is newly known.
    """

    start: int
    states: Ids
    forced: NDArray[np.bool_]
    segments: Ids


@dataclass(frozen=True, eq=False)
class Update(Decision):
    """A decision, and for each frame of the chunk what is known given the frames up to it.

    `filtered[frame, state]` is the posterior, and `remaining[frame]` the expected number of later frames
    in the same segment.
    """

    filtered: Floats
    remaining: Floats


class _Belief(NamedTuple):
    """The filter after some frames. The log-likelihood is a float and what that has rounded away."""

    past: Stretch
    frames: int = 0
    log_likelihood: tuple[float, float] = (0.0, 0.0)


class _Progress(NamedTuple):
    """The search after some frames. `under_way` is the (start, state) of the last decided frame's segment."""

    pending: Stretch
    decided: int = 0
    under_way: tuple[int, int] | None = None


class OnlineDecoder:
    """Filters and decodes a stream under a chain or, given `duration`, under a duration model.

    It takes O(N (D + undecided frames)) memory.

    Parameters
    ----------
    transition, duration, initial, tail, space
        As in `chain` and `semi_markov`, and the same at every frame.
    max_lag : int, optional
        `feed` leaves at most this many frames undecided. By default it decides only what is certain.
    emissions : callable, optional
        Turns a chunk of observations into log densities, `[frame, state]`.

    Examples
    --------
    >>> decoder = OnlineDecoder([[0, -1], [-1, 0]])
    >>> decoder.feed([[0, -5], [0, -5], [-5, 0]]).states
    array([0, 0])
    >>> decoder.finish().states
    array([1])
    """

    def __init__(
        self,
        transition: ArrayLike,
        duration: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        *,
        tail: ArrayLike | None = None,
        max_lag: int | None = None,
        space: Space | None = None,
        emissions: Callable[[Any], ArrayLike] | None = None,
    ) -> None:
        if emissions is not None and not callable(emissions):
            raise InputError(f"emissions is {emissions!r}; it must be a function from observations to scores")
        self._max_lag = None if max_lag is None else at_least(0, "max_lag", max_lag)
        self._space, self._emissions = space, emissions
        given = {"transition": transition, "duration": duration, "initial": initial, "tail": tail}
        self.state_names, given = aligned(given)
        moves, tables = log_tables(given, space)
        self._columns: list[Any] | None = None
        self._count = len(tables["initial"])
        self._lattice: StreamSteps = (ChainLattice if duration is None else SegmentLattice)(moves, tables)
        start = Stretch.first(tables["initial"])
        self._belief, self._progress, self._is_finished = _Belief(start), _Progress(start), False

    @property
    def frames(self) -> int:
        """How many frames have been fed."""
        return self._belief.frames

    @property
    def lag(self) -> int:
        """How many of them are undecided."""
        return self.frames - self._progress.decided

    @property
    def log_likelihood(self) -> float:
        """Of all frames so far, with the last segment censored. Forced decisions do not affect it."""
        return self._belief.log_likelihood[0]

    def feed(self, chunk: Any) -> Update:
        """Takes the next frames: `emission[frame, state]`, or observations if there is `emissions`."""
        self._require_unfinished()
        frames = self._read_chunk(chunk)
        belief, filtered, remaining = self._filter(frames)
        progress, decision = self._search(frames) if len(frames) else (self._progress, self._nothing())
        self._belief, self._progress = belief, progress
        return Update(**vars(decision), filtered=filtered, remaining=remaining)

    def finish(
        self, final: ArrayLike | None = None, *, censor: Literal["right"] | None = "right"
    ) -> Decision:
        """Ends the stream, and decides the rest. With `censor=None` the last segment ends with it."""
        self._require_unfinished()
        if censor not in ("right", None):
            raise InputError(f"censor is {censor!r}; it must be 'right' or None")
        ending = np.zeros(self._count) if final is None else self._read_final(final)
        progress, decision = self._progress, self._nothing()
        if self.frames:
            search = self._lattice.search(progress.pending, ending, censor == "right")
            if search.inside[search.root] == -np.inf:
                raise self._no_path(f"position {self.frames}, its end", self.frames)
            trail = self._lattice.best(progress.pending, search)
            decision, under_way = _read_trail(progress, trail, trail.stop)
            segments = np.vstack([decision.segments, [under_way[0], self.frames, under_way[1]]])
            decision = Decision(decision.start, decision.states, decision.forced, segments)
        self._progress, self._is_finished = progress._replace(decided=self.frames), True
        return decision

    def __repr__(self) -> str:
        return f"<OnlineDecoder of {self._count} states: {self.frames:,} frames, {self.lag:,} undecided>"

    # The two passes. Neither changes the decoder.

    def _filter(self, frames: Floats) -> tuple[_Belief, Floats, Floats]:
        past, seen, total = self._belief
        filtered, remaining = np.empty(frames.shape), np.empty(len(frames))
        first, size = 0, _FILTERED_AT_ONCE
        while first < len(frames):
            rows = slice(first, first + size)
            offsets = row_tops(frames[rows])
            weights, to_go, rest = self._lattice.filter(past, frames[rows] - offsets)
            tops = weights.max(axis=1, keepdims=True)
            if tops.min() == -np.inf:
                position = seen + first + int(tops.argmin())
                raise NoPathError(
                    f"the stream has no path: nothing reaches position {position}", None, position
                )
            if len(tops) > 1 and abs(tops).max() > _LARGEST_FILTERED:
                size = len(tops) // 2
                continue
            masses = np.exp(weights - tops)
            sums = masses.sum(axis=1, keepdims=True)
            filtered[rows] = posterior = masses / sums
            is_endless = np.isinf(to_go)
            remaining[rows] = (posterior * np.where(is_endless, 0.0, to_go)).sum(axis=1)
            if is_endless.any():
                remaining[rows][(is_endless & (weights > -np.inf)).any(axis=1)] = np.inf
            gain = tops.item(-1) + math.log(sums.item(-1))
            past, total = rest.lowered(gain), _exact_sum([*total, gain, *offsets.ravel().tolist()])
            first, size = first + size, min(2 * size, _FILTERED_AT_ONCE)
        return _Belief(past, seen + len(frames), total), filtered, remaining

    def _search(self, frames: Floats) -> tuple[_Progress, Decision]:
        lattice, stretch = self._lattice, self._progress.pending.extended(centre(frames))
        progress = self._progress._replace(pending=stretch)
        search = lattice.search(stretch, np.zeros(self._count), is_censored=True)
        if search.inside[search.root] == -np.inf:
            raise self._no_path(f"position {self.frames + len(frames) - 1}", None)
        trail = agreed = lattice.agreed(stretch, search)
        if self._max_lag is not None and agreed.stop < len(stretch.emission) - self._max_lag:
            trail = lattice.best(stretch, search).until(len(stretch.emission) - self._max_lag)
        if stretch.origin + trail.stop == progress.decided:
            return progress, self._nothing()
        decision, under_way = _read_trail(progress, trail, agreed.stop)
        pending = lattice.after(stretch, search, trail)
        return _Progress(pending, stretch.origin + trail.stop, under_way), decision

    def _nothing(self) -> Decision:
        states, segments = np.empty(0, np.int64), np.empty((0, 3), np.int64)
        return Decision(self._progress.decided, states, np.empty(0, bool), segments)

    def _no_path(self, place: str, position: int | None) -> NoPathError:
        cause = "" if self._max_lag is None else " that continues the decisions under max_lag"
        return NoPathError(f"the stream has no path{cause}: nothing reaches {place}", None, position)

    # Input.

    def _require_unfinished(self) -> None:
        if self._is_finished:
            raise InputError("this stream is finished; make a new OnlineDecoder for the next one")

    def _read_chunk(self, chunk: Any) -> Floats:
        if isinstance(chunk, Sized) and getattr(chunk, "shape", None) != () and not len(chunk):
            return np.empty((0, self._count))
        if self._emissions is None:
            name, scores = "chunk", self._aligned("emission", chunk)
        else:
            name, scores = "emissions(chunk)", self._aligned("emission", self._emissions(chunk))
        array = as_numbers(name, scores)
        if array.shape[1:] != (self._count,):
            raise InputError(
                f"{name} has shape {array.shape}; it must be (frames, {self._count}), for one frame too"
            )
        return as_logs(name, array, "log" if self._emissions else self._space)

    def _read_final(self, final: ArrayLike) -> Floats:
        array = as_numbers("final", self._aligned("final", final))
        if array.shape != (self._count,):
            raise InputError(f"final has shape {array.shape}; it must be ({self._count},)")
        return as_logs("final", array, self._space)

    def _aligned(self, name: str, table: Any) -> Any:
        if self.state_names is not None:
            return aligned({name: table}, self.state_names)[1][name]
        if not is_tabular(table):
            return table
        labelled = read_labelled(name, table)
        if not self.frames:  # the first chunk sets the order of the columns
            self._columns = labelled.axes[-1]
        return in_order(labelled, [None, self._columns])


def _exact_sum(terms: list[float]) -> tuple[float, float]:
    try:
        total = math.fsum(terms)
    except OverflowError:
        raise InputError(OVERFLOWS) from None
    return total, math.fsum([*terms, -total])


def _read_trail(progress: _Progress, trail: Trail, agreed: int) -> tuple[Decision, tuple[int, int]]:
    """The trail's undecided frames, forced from `agreed` on, and the segment under way at its end."""
    origin = progress.pending.origin
    frames = np.arange(progress.decided - origin, trail.stop)
    states = trail.states[trail.starts.searchsorted(frames, "right") - 1]
    begun = np.column_stack([trail.starts + origin, trail.states])
    begun = begun[begun[:, 0] >= progress.decided]
    if progress.under_way:
        begun = np.concatenate([[progress.under_way], begun])
    segments = np.column_stack([begun[:-1, 0], begun[1:, 0], begun[:-1, 1]])
    start, state = begun[-1].tolist()
    return Decision(progress.decided, states, frames >= agreed, segments), (start, state)
