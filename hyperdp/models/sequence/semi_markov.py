"""Duration models: hidden semi-Markov models and semi-Markov CRFs."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import (
    Axis,
    ChartBuilder,
    Grid,
    Hypergraph,
    Items,
    Labels,
    Length,
    Size,
    least,
    product,
    running,
)
from hyperdp.graph.rows import Ids
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.model import SUM, Gather, Space
from hyperdp.models.segmented import Segmented, sums_over
from hyperdp.models.sequence import censoring
from hyperdp.models.sequence.input_tables import InputTables, read
from hyperdp.models.sequence.transitions import Moves
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.passes.runtime.batch import Mode
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

Censor = Literal["left", "right", "both"]
_STEP = 1e-5
"""Of a central difference, in log scores."""


@takes_tensors()
def semi_markov(
    emission: ArrayLike,
    transition: ArrayLike,
    duration: ArrayLike,
    initial: ArrayLike | None = None,
    final: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    censor: Censor | None = None,
    tail: ArrayLike | None = None,
    space: Space | None = None,
) -> SemiMarkov:
    """Distribution over the ways to cut frames into segments, each of one state.

    `duration[state, d - 1]` scores a segment of d frames. With `tail`, length D + k scores
    `duration[:, D - 1] + k * tail`. With `censor`, the segment at that end may run on unseen.
    O(T (N² + N D)) time, O(T N) memory.

    >>> emission = [[0, -2], [0, -2], [-2, 0]]
    >>> semi_markov(emission, [[-np.inf, 0], [0, -np.inf]], np.zeros((2, 3))).best().segments
    array([[0, 2, 0],
           [2, 3, 1]])
    """
    if censor not in (None, "left", "right", "both"):
        raise InputError(f"censor is {censor!r}; it must be None, 'left', 'right' or 'both'")
    tables = {
        "emission": emission,
        "transition": transition,
        "duration": duration,
        "initial": initial,
        "final": final,
    }
    return SemiMarkov(read(tables | {"tail": tail}, lengths is not None, space), lengths, space, censor)


@functools.lru_cache(64)
def _chart(moves: Moves, per_frame: bool, left: bool, right: bool, has_tail: bool) -> Hypergraph:
    T, N, D = Length("frames"), moves.states(), Size("durations")
    tables = {
        "emission": (T, N),
        "transition": moves.shape(T, N),
        "duration": (T,) * per_frame + (N, D),
        "initial": (N,),
        "final": (N,),
    }
    ids = Labels(
        **tables, **({"tail": (N,)} if has_tail else {}), **(censoring.shapes(N, D) if left or right else {})
    )
    at = Items(
        start=(),
        begin=(T, N),  # a segment starts at this frame
        end=(T, N),  # a segment ends with this frame
        **({"opening": (D, N)} if left else {}),  # the censored first segment lasts to this frame
        **({"window": (T, N)} if has_tail else {}),  # a segment has lasted D + 1 frames
        **({"long": (T, N)} if has_tail else {}),  # or more
        **({"last": (N,)} if right else {}),  # the censored last segment
        root=(),
    )
    s = Axis(N)
    c = ChartBuilder(at, ids)

    def close(item: Grid, t: Any, lasting: Grid, opening: Grid) -> None:
        """A segment of each length, shortest first. `opening` weighs the lengths of a censored first one."""
        d, first = Axis(least(t if left else t + 1, D)), Axis(t, least(t + 1, D))
        length = lasting[t - d, s, d] if len(lasting.shape) == 3 else lasting[s, d]
        ways = [(at.begin[t - d, s], product(length, running(ids.emission[t - d, s])))]
        ways += [(at.opening[first, s], product(opening[s, first]))] if left else []
        if has_tail and per_frame:  # the window has paid for the duration, since only it knows the start
            ways += [(at.long[t, s], product() if lasting is ids.duration else product(ids.beyond[s]))]
        elif has_tail:
            ways += [(at.long[t, s], product(lasting[s, D - 1]))]
        c.set(item, [[tail] for tail, _ in ways], labels=[labels for _, labels in ways])

    c.init(at.start)
    if left:
        c.set_t(at.begin[0, s], at.start, labels=product(ids.initial[s], ids.rate[s], ids.beyond[s]))
        c.set_t(at.opening[0, s], at.start, labels=product(ids.initial[s], ids.rate[s], ids.emission[0, s]))
        with c.repeat(1, least(T, D)) as t:
            c.set_t(at.opening[t, s], at.opening[t - 1, s], labels=ids.emission[t, s])
    else:
        c.set_t(at.begin[0, s], at.start, labels=ids.initial[s])

    def frame(t: Any) -> None:
        if has_tail:
            full, before = Axis(D, least(t, D) + 1), Axis(least(t, 1))
            seen = running(ids.emission[t - full, s])
            entry = product(ids.duration[t - full, s, D - 1], seen) if per_frame else seen
            c.set_t(at.window[t, s], at.begin[t - full, s], labels=entry)
            stay = product(ids.tail[s], ids.emission[t, s])
            c.set(
                at.long[t, s], [[at.window[t, s]], [at.long[t - 1 - before, s]]], labels=[ids.tail[s], stay]
            )
        close(at.end[t, s], t, ids.duration, ids.survival if left else ids.duration)

    frame(0)
    with c.repeat(1, T) as t:
        previous, move = moves.into(ids.transition, t, s)
        c.set_t(at.begin[t, s], at.end[t - 1, previous], labels=move)
        frame(t)
    if right:
        close(at.last[s], T - 1, ids.survival, ids.excess)
    c.set_t(at.root, at.last[s] if right else at.end[T - 1, s], labels=ids.final[s])
    return c.finish()


class SemiMarkov(Segmented):
    picks = ("emission", "begin")
    derived = censoring.TABLES

    def __init__(
        self, given: InputTables, lengths: ArrayLike | None, space: Space | None, censor: Censor | None
    ) -> None:
        self.censor, per_frame = censor, "duration" in given.per_frame
        self._left, self._right = censor in ("left", "both"), censor in ("right", "both")
        if per_frame and self._left:
            raise InputError(
                f"censor={censor!r} needs a duration that is the same at every frame, since the first "
                "segment starts before any frame; use censor='right'"
            )
        chart = _chart(given.moves, per_frame, self._left, self._right, "tail" in given.tables)
        super().__init__(chart, given, lengths, space)
        if censor:
            censoring.check_tail(self._log_scores())
            if self.batched and given.tables["duration"].ndim > 2:
                # Each sequence has derived tables of its own, but for `beyond`.
                modes = (*self._batch.modes[: -len(self.derived)], *[Mode.PADDED] * 3, Mode.SHARED)
                self._batch = dataclasses.replace(self._batch, modes=modes)

    def segment_starts(self) -> Floats:
        starts, frames = self.item_marginals("begin").begin, self._frames
        if self._left:  # a censored segment may go through `opening`, and counts as starting at frame 0
            sequences = np.flatnonzero(frames.lengths)
            first = frames.rows("emission", sequences, np.zeros_like(sequences))
            starts[first] = self.marginals("emission").emission[first]
        return starts.clip(0, 1)

    def _segment_log_probs(self, segments: Ids) -> Floats:
        (sequence, start, stop, state), frames = segments.T, self._frames
        halves, origin = self._halves(("begin", "end"), sequence), frames.origins[sequence]
        first, last = (
            Uses(name, (state,), sequence).scores(halves.tables[name]) for name in ("initial", "final")
        )
        before = np.where(start > 0, halves.before["begin"][origin + start, state], first)
        after = np.where(stop < frames.lengths[sequence], halves.after["end"][origin + stop - 1, state], last)
        length = np.zeros(len(start))
        for terms in self._length_terms(segments, frames, np.arange(len(start))):
            length[terms.sequence] += (
                terms.scores(halves.tables[terms.table]) * terms.amount
                if isinstance(terms, Uses)
                else -np.inf
            )
        seen = sums_over(halves.emission, origin + start, origin + stop, state)
        return np.asarray(before + length + seen + after - halves.total[sequence])

    @property
    def _censoring(self) -> Any:
        """What has `derive`, `push` and `pull_back` for this form of `duration`."""
        if "duration" in self._per_frame:
            return censoring.LastStarts(self._frames, self._given["duration"].shape[-1])
        return censoring

    def _derive(self, tables: Arrays) -> Arrays:
        if not self.censor:
            return tables
        self._check({name: tables[name] for name in censoring.SOURCES if name in tables})
        return {**tables, **self._censoring.derive(tables)}

    def _jvp(self, features: Arrays) -> Arrays:
        if not self.censor or features.keys().isdisjoint(censoring.SOURCES):
            return features
        return {**features, **self._censoring.push(features, self._problem().tables)}

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        flows_back = self.censor and ("duration" in names or "tail" in names)
        return names + censoring.TABLES if flows_back else names

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        """A censored segment has no one length, so it adds nothing to a max-marginal of `duration`."""
        if censoring.TABLES[0] in counts and gather is SUM:
            for name, gradient in self._censoring.pull_back(counts, tables).items():
                if name in counts:
                    counts[name] += gradient
        return counts

    def _hvp(self, direction: Arrays, counts: Callable[[Any], dict[str, Floats]]) -> dict[str, Floats]:
        """Censoring's tables are smooth sums with no recurrence in them, so a central difference serves."""
        direction = {name: direction[name] for name in censoring.SOURCES if name in direction}
        size = max((np.abs(x).max(initial=0) for x in direction.values()), default=0)
        if not (self.censor and size):
            return {}
        logs = self._log_scores()
        step = _STEP * min(1.0, -logs.get("tail", np.array(-1.0)).max()) / size  # the tail stays negative

        def moved(by: float) -> SemiMarkov:
            model, changed = copy.copy(self), {k: as_float64(logs[k]) + by * x for k, x in direction.items()}
            model._given, model._space = {**logs, **changed}, "log"
            return model

        ahead, behind = counts(moved(step)), counts(moved(-step))
        return {k: (ahead[k] - behind[k]) / (2 * step) for k in censoring.SOURCES if k in ahead}

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        frames = self._frames
        states, segments = self._read(structure, frames)
        yield from self._path_terms(states, segments.T, frames)
        yield from self._length_terms(segments[segments[:, 3] >= 0], frames)

    def _length_terms(self, segments: Ids, frames: Frames, owner: Ids | None = None) -> Iterator[Terms]:
        """What segments score for their lengths. Each term goes to its sequence, or else to its `owner`."""
        sequence, start, stop, state = segments.T
        owner = sequence if owner is None else owner
        column = np.minimum(stop - start, self._given["duration"].shape[-1]) - 1
        extra = stop - start - 1 - column
        left, right = self._left & (start == 0), self._right & (stop == frames.lengths[sequence])
        is_long, is_half_open = extra > 0, left ^ right

        def uses(name: str, chosen: Any, *columns: Ids) -> Uses:
            index = (*frames.rows(name, sequence, start), state, *columns)
            return Uses(name, tuple(x[chosen] for x in index), owner[chosen])

        yield uses("duration", ~(left | right) | (is_half_open & is_long), column)
        if self.censor:
            yield uses("beyond", is_half_open & is_long)
            yield uses("survival", is_half_open & ~is_long, column)
            yield uses("excess", left & right, column)
            yield uses("rate", left)
        if "tail" in self._given:
            yield uses("tail", is_long)._replace(amount=extra[is_long])
        else:
            yield Forbidden(owner[is_long])

    def _can_reach(self, frames: int) -> bool:
        first = self._first(frames)
        if "tail" in first.tables:
            first.tables["tail"] = np.where(unmasked(first.tables["tail"]) > -np.inf, -1.0, -np.inf)
        return bool(
            SemiMarkov(first, None, "log", "both" if self._left else "right").log_partition() > -np.inf
        )
