"""Duration models: hidden semi-Markov models and semi-Markov CRFs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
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
from hyperdp.models import censoring
from hyperdp.models.model import SUM, Floats, Gather, Terms
from hyperdp.models.sequence import SequenceModel, Space
from hyperdp.passes.statistics import unmasked
from hyperdp.semirings.semiring import Arrays

Censor = Literal["left", "right", "both"]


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
    return SemiMarkov(tables | {"tail": tail}, lengths, space, censor)


@functools.cache
def _chart(left: bool, right: bool, has_tail: bool) -> Hypergraph:
    T, N, D = Length("frames"), Size("states"), Size("durations")
    tables = {"emission": (T, N), "transition": (N, N), "duration": (N, D), "initial": (N,), "final": (N,)}
    ids = Labels(
        **tables, **({"tail": (N,)} if has_tail else {}), **(censoring.shapes(N, D) if left or right else {})
    )
    at = Items(
        start=(),
        begin=(T, N),  # a segment starts at this frame
        end=(T, N),  # a segment ends with this frame
        **({"opening": (D, N)} if left else {}),  # the censored first segment lasts to this frame
        **(
            {"window": (T, N), "long": (T, N)} if has_tail else {}
        ),  # a segment has lasted D + 1 frames; or more
        **({"last": (N,)} if right else {}),  # the censored last segment
        root=(),
    )
    s, previous = Axis(N), Axis(N)
    c = ChartBuilder(at, ids)

    def close(item: Grid, t: Any, lasting: Grid, opening: Grid) -> None:
        """A segment of each length, shortest first. `opening` weighs the lengths of a censored first one."""
        d, first = Axis(least(t if left else t + 1, D)), Axis(t, least(t + 1, D))
        ways = [(at.begin[t - d, s], product(lasting[s, d], running(ids.emission[t - d, s])))]
        ways += [(at.opening[first, s], product(opening[s, first]))] if left else []
        ways += [(at.long[t, s], product(lasting[s, D - 1]))] if has_tail else []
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
            c.set_t(at.window[t, s], at.begin[t - full, s], labels=running(ids.emission[t - full, s]))
            stay = product(ids.tail[s], ids.emission[t, s])
            c.set(
                at.long[t, s], [[at.window[t, s]], [at.long[t - 1 - before, s]]], labels=[ids.tail[s], stay]
            )
        close(at.end[t, s], t, ids.duration, ids.survival if left else ids.duration)

    frame(0)
    with c.repeat(1, T) as t:
        c.set_t(at.begin[t, s], at.end[t - 1, previous], labels=ids.transition[previous, s])
        frame(t)
    if right:
        close(at.last[s], T - 1, ids.survival, ids.excess)
    c.set_t(at.root, at.last[s] if right else at.end[T - 1, s], labels=ids.final[s])
    return c.finish()


class SemiMarkov(SequenceModel):
    picks = ("emission", "begin")
    derived = censoring.TABLES

    def __init__(
        self, tables: dict[str, Any], lengths: ArrayLike | None, space: Space | None, censor: Censor | None
    ) -> None:
        self.censor = censor
        self._left, self._right = censor in ("left", "both"), censor in ("right", "both")
        super().__init__(_chart(self._left, self._right, tables["tail"] is not None), tables, lengths, space)
        if censor:
            censoring.check_tail(self._log_scores())

    def _derive(self, tables: Arrays) -> Arrays:
        if not self.censor:
            return tables
        self._check({name: tables[name] for name in ("duration", "tail") if name in tables})
        return {**tables, **censoring.derive(tables)}

    def _push(self, features: Arrays) -> Arrays:
        if not self.censor or not {"duration", "tail"} & features.keys():
            return features
        return {**features, **censoring.push(features, self._problem().tables)}

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        flows_back = self.censor and ("duration" in names or "tail" in names)
        return names + censoring.TABLES if flows_back else names

    def _pull_back(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        """A censored segment has no one length, so it adds nothing to a max-marginal of `duration`."""
        if censoring.TABLES[0] in counts and gather is SUM:
            for name, gradient in censoring.pull_back(counts, tables).items():
                if name in counts:
                    counts[name] += gradient
        return counts

    def _scores_of(self, structure: Any, tables: Arrays) -> Iterator[Terms]:
        frames = self._frames
        states, segments = self._read(structure, frames)
        sequence, start, stop, state = segments.T
        column = np.minimum(stop - start, tables["duration"].shape[1]) - 1
        scores = unmasked(tables["duration"][state, column])
        if self.censor:
            left, right = self._left & (start == 0), self._right & (stop == frames.lengths[sequence])
            scores = np.where(left | right, tables["survival"][state, column], scores)
            scores = (
                np.where(left & right, tables["excess"][state, column], scores) + left * tables["rate"][state]
            )
        yield scores, sequence
        extra = stop - start - 1 - column
        long = np.flatnonzero(extra)
        yield (
            extra[long] * (unmasked(tables["tail"][state[long]]) if "tail" in tables else -np.inf),
            sequence[long],
        )
        yield from self._moves(states, segments, frames, tables)

    def _can_reach(self, frames: int) -> bool:
        x = self.tables
        tail = np.where(unmasked(x["tail"]) > -np.inf, -1.0, -np.inf) if "tail" in x else None
        prefix = semi_markov(
            x["emission"][:frames], x["transition"], x["duration"], x["initial"],
            censor="both" if self._left else "right", tail=tail, space="log",
        )  # fmt: skip
        return bool(prefix.log_partition() > -np.inf)
