"""Duration models: hidden semi-Markov models and semi-Markov CRFs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import IDENTITY, TableMap
from hyperdp.models.core.spaces import Space
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.censoring import DERIVED, Censoring, CensoringByFrame, beyond_of
from hyperdp.models.sequence.codec import StateCodec
from hyperdp.models.sequence.input_tables import InputTables, read
from hyperdp.models.sequence.recurrences import duration_chart
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Floats

Censor = Literal["left", "right", "both"]


@takes_tensors(lambda: SemiMarkov)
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
    """Distribution over the ways to cut frames into segments of one state each. O(T (N² + N D)) time.

    Parameters
    ----------
    emission, transition, initial, final, lengths, space
        As in `chain`. A transition scores a move between segments, and its diagonal is used as given.
    duration : array_like, (N, D)
        Column d - 1 scores a segment of d frames. With the emission's leading axes, it varies by start.
    censor : {"left", "right", "both"}, optional
        The segment at that end may run on unseen.
    tail : array_like, (N,), optional
        Length D + k scores `duration[:, D - 1] + k * tail`. Without it, no segment is longer than D.

    Returns
    -------
    SemiMarkov
        A `Distribution` whose results have `states` and `segments`.

    Examples
    --------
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
        "tail": tail,
    }
    return SemiMarkov(read(tables, lengths is not None, space), lengths, space, censor)


class SegmentCodec(StateCodec):
    picks = ("emission", "begin")

    def __init__(self, given: InputTables, censor: Censor | None) -> None:
        self.given, self.censor = given, censor
        self.left, self.right = censor in ("left", "both"), censor in ("right", "both")

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        states, segments = self.read_segments(batch, frames := Frames(batch), structure)
        yield from self.path_terms(states, segments.T, frames)
        yield from self.length_terms(segments[segments[:, 3] >= 0], frames)

    def length_terms(self, segments: Ids, frames: Frames, owner: Ids | None = None) -> Iterator[Terms]:
        """What segments score for their lengths. Each term goes to its sequence, or else to its `owner`."""
        sequence, start, stop, state = segments.T
        owner = sequence if owner is None else owner
        column = np.minimum(stop - start, self.given.tables["duration"].shape[-1]) - 1
        extra = stop - start - 1 - column
        left, right = self.left & (start == 0), self.right & (stop == frames.lengths[sequence])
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
        if "tail" in self.given.tables:
            yield uses("tail", is_long)._replace(amount=extra[is_long])
        else:
            yield Forbidden(owner[is_long])

    def can_start(self, first: InputTables) -> bool:
        if "tail" in first.tables:
            first.tables["tail"] = np.where(unmasked(first.tables["tail"]) > -np.inf, -1.0, -np.inf)
        return bool(
            SemiMarkov(first, None, "log", "both" if self.left else "right").log_partition() > -np.inf
        )


class SemiMarkov(Segmented):
    codec: SegmentCodec

    def __init__(
        self, given: InputTables, lengths: ArrayLike | None, space: Space | None, censor: Censor | None
    ) -> None:
        codec, tables, per_frame = SegmentCodec(given, censor), given.tables, "duration" in given.per_frame
        if per_frame and codec.left:
            raise InputError(
                f"censor={censor!r} needs a duration that is the same at every frame, since the first "
                "segment starts before any frame; use censor='right'"
            )
        chart = duration_chart(given.moves, per_frame, codec.left, codec.right, "tail" in tables)
        batch = batch_of(chart, tables, lengths)
        censoring: TableMap = IDENTITY
        if censor and batch.is_batched and tables["duration"].ndim > 2:  # so each has its own derived tables
            of_beyond = Mode.PADDED if np.ndim(tables.get("tail", 0)) > 1 else Mode.SHARED
            modes = (*batch.modes[: -len(DERIVED)], *[Mode.PADDED] * 3, of_beyond)
            batch = dataclasses.replace(batch, modes=modes)
        if censor:
            longest = tables["duration"].shape[-1]
            censoring = CensoringByFrame(Frames(batch), longest) if per_frame else Censoring()
        super().__init__(batch, codec, space, censoring)
        if censor:
            beyond_of(self.log_scores())

    @property
    def censor(self) -> Censor | None:
        return self.numpy().codec.censor

    def select(self, sequence: int) -> SemiMarkov:
        return SemiMarkov(self.codec.given.select(self.batch, sequence), None, self.space, self.censor)

    def forward_scores(self) -> Floats:
        given, scores = self.codec.given, self.log_scores()
        per_frame, has_tail = "duration" in given.per_frame, "tail" in scores
        chart = duration_chart(given.moves, per_frame, self.codec.left, True, has_tail, filters=True)
        tables = Censoring().forward(scores)
        problem = Problem(batch_of(chart, tables, self.batch.lengths), tables)
        return self.messages(("within",), problem).before["within"]

    def start_posteriors(self, originals: Ids) -> Floats:
        frames = Frames(self.batch)
        starts = frames.flat(self.item_marginals("begin").begin)
        if self.codec.left:  # a censored segment may go through `opening`, and counts as starting at frame 0
            first = frames.position == 0
            starts[first] = frames.flat(self.marginals("emission").emission)[first]
        return starts

    def segment_log_probs(self, segments: Ids, originals: Ids) -> Floats:
        """What comes before a segment, its own score and what comes after, summed over its state's copies."""
        asked, state = np.nonzero(originals[segments[:, 0] % len(originals)] == segments[:, 3:])
        (sequence, start, stop, _), frames = segments[asked].T, Frames(self.batch)
        messages, origin = self.checked_messages(("begin", "end"), segments[:, 0]), frames.origins[sequence]
        first, last = (Uses(x, (state,), sequence).scores(messages.tables[x]) for x in ("initial", "final"))
        before = np.where(start > 0, messages.before["begin"][origin + start, state], first)
        is_last = stop == frames.lengths[sequence]
        after = np.where(is_last, last, messages.after["end"][origin + stop - 1, state])
        # Differences of prefix sums would break on -inf.
        k = np.repeat(np.arange(len(start)), stop - start)
        own = np.bincount(k, messages.emission[(origin + start)[k] + ranks_within(k), state[k]], len(start))
        own, copies = own.astype(np.float64), np.column_stack([sequence, start, stop, state])
        for terms in self.codec.length_terms(copies, frames, np.arange(len(start))):
            if isinstance(terms, Uses):
                own[terms.sequence] += terms.scores(messages.tables[terms.table]) * terms.amount
            else:
                own[terms.sequence] = -np.inf
        found = np.full(len(segments), -np.inf)
        np.logaddexp.at(found, asked, before + own + after - messages.total[sequence])
        return found
