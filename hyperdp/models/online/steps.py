"""Filtering and searching a stretch of a stream, for chains and for duration models.

Nothing here changes once it is made, so a decoder that fails half way has lost nothing.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.models.sequence.censoring import Censoring
from hyperdp.models.sequence.recurrences import chain_chart, stream_chart
from hyperdp.models.sequence.transitions import Moves
from hyperdp.passes.queries.sweep import Sweep
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.semiring import Floats

_LARGEST_CARRIED = 2.0**24
"""Below this a best score is carried as it is, and rounds as it does offline. Above, it restarts from 0."""

_SLACK = 1e-6
"""Well above the rounding of such a score."""


class Stretch(NamedTuple):
    """The frames from `origin` on, and the leaves of their chart."""

    origin: int
    emission: Floats
    begin: Floats
    long: Floats

    @classmethod
    def first(cls, initial: Floats) -> Stretch:
        return cls(0, np.empty((0, len(initial))), initial[None], np.full((1, len(initial)), -np.inf))

    def extended(self, frames: Floats) -> Stretch:
        return self._replace(emission=np.concatenate([self.emission, frames]))

    def lowered(self, score: float) -> Stretch:
        return self._replace(begin=self.begin - score, long=self.long - score)


class Trail(NamedTuple):
    """Segments, up to the frame `stop` of a stretch. One that began before the stretch may start at -1."""

    starts: Ids
    states: Ids
    stop: int

    def until(self, stop: int) -> Trail:
        count = self.starts.searchsorted(stop)
        return Trail(self.starts[:count], self.states[:count], stop)


class Filtered(NamedTuple):
    """By frame and state: the log weight, and the frames to go. `rest` is what the next frames need."""

    weights: Floats
    remaining: Floats
    rest: Stretch


class StreamSteps(Protocol):
    def filter(self, past: Stretch, frames: Floats) -> Filtered: ...

    def search(self, stretch: Stretch, final: Floats, is_censored: bool) -> Sweep:
        """Best scores. The root is that of the best path if the stream ended here."""

    def best(self, stretch: Stretch, search: Sweep) -> Trail: ...

    def agreed(self, stretch: Stretch, search: Sweep) -> Trail:
        """What all paths share that may yet be the best."""

    def after(self, stretch: Stretch, search: Sweep, trail: Trail) -> Stretch:
        """The stretch whose paths are those that continue the trail. It has the trail's last frame too."""


class ChainLattice:
    def __init__(self, moves: Moves, tables: dict[str, Floats]) -> None:
        self._chart, self._transition, count = (
            chain_chart(moves),
            tables["transition"],
            len(tables["initial"]),
        )
        (source, target), sums = moves.allowed(count), np.full((2, count), -np.inf)
        np.logaddexp.at(sums, ((source == target).astype(int), source), self._transition.ravel())
        leave, stay = sums
        with np.errstate(over="ignore"):
            self._remaining = np.exp(stay - np.where(stay > -np.inf, leave, 0.0))

    def filter(self, past: Stretch, frames: Floats) -> Filtered:
        stretch, zeros = past.extended(frames), np.zeros(frames.shape[1])
        state = Sweep(self._chart, self._tables(stretch, zeros), Log, ("state",)).inside["state"]
        last = stretch.origin + len(state) - 1
        rest = Stretch(last, zeros[None], state[-1:], past.long)
        return Filtered(state[-len(frames) :], self._remaining, rest)

    def search(self, stretch: Stretch, final: Floats, is_censored: bool) -> Sweep:
        return Sweep(self._chart, self._tables(stretch, final), LogViterbi, ("state",))

    def best(self, stretch: Stretch, search: Sweep) -> Trail:
        return self._shared(search.trace({search.root: ()}))

    def agreed(self, stretch: Stretch, search: Sweep) -> Trail:
        return self._shared(search.trace({"state": (-1, search.inside["state"][-1] > -np.inf)}))

    def after(self, stretch: Stretch, search: Sweep, trail: Trail) -> Stretch:
        last, state = trail.stop - 1, trail.states[-1]
        emission, begin = stretch.emission[last:].copy(), np.full_like(stretch.begin, -np.inf)
        emission[0], begin[0, state] = 0.0, _carried(search.inside["state"][last, state])
        return Stretch(stretch.origin + last, emission, begin, stretch.long)

    def _tables(self, stretch: Stretch, final: Floats) -> dict[str, Floats]:
        ends = {"initial": stretch.begin[0], "final": final}
        return {"emission": stretch.emission, "transition": self._transition, **ends}

    @staticmethod
    def _shared(taken: dict[str, Ids]) -> Trail:
        frames, states = np.nonzero(taken["state"] >= 0)
        # Paths that meet share all that came before, so the frames with one state come first.
        stop = int(np.count_nonzero(np.bincount(frames) == 1))
        starts = np.flatnonzero(np.diff(states[:stop], prepend=-1))
        return Trail(starts, states[starts], stop)


class SegmentLattice:
    def __init__(self, moves: Moves, tables: dict[str, Floats]) -> None:
        self._moves, duration, derived = moves, tables["duration"], Censoring().derive(tables)
        self._count, self._longest = duration.shape
        tail = tables.get("tail", np.full(self._count, -np.inf))
        self._model = {
            "transition": tables["transition"],
            "duration": duration,
            "tail": tail,
            "closing": derived["survival"],
            "excess": derived["excess"],
            "final": np.zeros(self._count),
        }
        self._most, self._least = _prospects(duration, tail)

    def filter(self, past: Stretch, frames: Floats) -> Filtered:
        stretch, names = past.extended(frames), ("within", "lasting", "begin", "long")
        inside = Sweep(stream_chart(self._moves, True), self._tables(stretch), Log, names).inside
        within, lasting = inside["within"][-len(frames) :], inside["lasting"][-len(frames) :]
        remaining = np.expm1(lasting - np.where(within > -np.inf, within, 0.0))
        first = max(len(stretch.emission) - self._longest, 0)
        kept = (x[first:].copy() for x in (stretch.emission, inside["begin"], inside["long"]))
        return Filtered(within, np.maximum(remaining, 0.0), Stretch(stretch.origin + first, *kept))

    def search(self, stretch: Stretch, final: Floats, is_censored: bool) -> Sweep:
        ending = {"closing": self._model["closing" if is_censored else "duration"], "final": final}
        tables = self._tables(stretch) | ending
        return Sweep(stream_chart(self._moves, False), tables, LogViterbi, ("begin", "long"))

    def best(self, stretch: Stretch, search: Sweep) -> Trail:
        taken = search.trace({search.root: ()})
        (states,) = np.nonzero(taken["last"] >= 0)
        return self._shared(taken, taken["last"][states], states)

    def agreed(self, stretch: Stretch, search: Sweep) -> Trail:
        frames = len(stretch.emission)
        seen = min(frames, self._longest)
        # The segments under way, in the order of the chart's alternatives: by length, then the long one.
        emitted = stretch.emission[::-1][:seen].cumsum(axis=0)
        scores = np.concatenate([search.inside["begin"][-2::-1][:seen] + emitted, search.inside["long"][-1:]])
        lengths = np.append(np.arange(seen), -1)
        most, assured = scores + self._most[lengths], self._assured(scores + self._least[lengths])
        ways, states = np.nonzero((most > -np.inf) & (most >= assured - _SLACK - 1e-12 * abs(assured)))
        is_long = ways == seen
        targets = {"begin": (frames - 1 - ways[~is_long], states[~is_long]), "long": (-1, states[is_long])}
        return self._shared(search.trace(targets), ways, states)

    def after(self, stretch: Stretch, search: Sweep, trail: Trail) -> Stretch:
        last, start, state = trail.stop - 1, int(trail.starts[-1]), trail.states[-1]
        grid, row = ("long", last) if start < 0 or last - start > self._longest else ("begin", start)
        # A moving window adds in blocks of its own length. Cutting between them keeps its rounding.
        period = self._longest + 1
        first = max(row - 1, 0) // period * period
        leaves = {name: np.full((last + 1 - first, self._count), -np.inf) for name in ("begin", "long")}
        leaves[grid][row - first, state] = _carried(search.inside[grid][row, state])
        return Stretch(stretch.origin + first, stretch.emission[first:].copy(), **leaves)

    def _assured(self, least: Floats) -> Floats:
        """By state, the score that a segment under way must be able to reach, from the least of each."""
        return np.asarray(least.max(axis=0))

    def _tables(self, stretch: Stretch) -> dict[str, Floats]:
        return {"emission": stretch.emission, "begin": stretch.begin, "long": stretch.long} | self._model

    def _shared(self, taken: dict[str, Ids], ways: Ids, states: Ids) -> Trail:
        """`ways` and `states` are the last segments of the paths that were traced."""
        frames, longest = len(taken["end"]) - 1, self._longest
        stops, ended = np.nonzero(taken["end"] >= 0)
        ways, states = np.append(taken["end"][stops, ended], ways), np.append(ended, states)
        stops = np.append(stops, np.full(len(states) - len(stops), frames))
        opened = np.where(taken["window"] >= 0, np.arange(frames + 1)[:, None] - 1 - longest, -1)
        is_long = ways == np.minimum(stops, longest)
        starts = np.where(is_long, np.maximum.accumulate(opened)[stops, states], stops - 1 - ways)

        reach = np.zeros(opened.shape, np.int64)  # by start + 1 and state: the latest stop of the segment
        np.maximum.at(reach, (starts + 1, states), stops)
        rows, states = np.nonzero(reach)
        overlaps = reach[rows, states][:-1] >= rows[1:]
        stop = int(rows[1:][overlaps].min(initial=frames + 1)) - 1
        return Trail(rows - 1, states, frames).until(stop)


def _carried(score: float) -> float:
    return score if abs(score) < _LARGEST_CARRIED else 0.0


def _prospects(duration: Floats, tail: Floats) -> tuple[Floats, Floats]:
    """By length so far and state: the most and the least that the duration will score, less `tail` a frame.

    Two segments of one state that are under way share every future, so one whose most is below the other's
    least can never be on the best path.
    """
    has_tail = (tail > -np.inf)[:, None]
    slope = np.where(has_tail, tail[:, None], 0.0) * np.arange(duration.shape[1])
    level = (duration - slope)[:, ::-1]
    most, least = (bound.accumulate(level, axis=1)[:, ::-1] + slope for bound in (np.maximum, np.minimum))
    return np.asarray(most.T, np.float64), np.where(has_tail, least, -np.inf).T
