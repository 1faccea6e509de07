"""Decoding a stream whose first segment may have begun before its first frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hyperdp.models.online.decoder import OnlineDecoder
from hyperdp.models.online.steps import Filtered, SegmentLattice, Stretch, Trail
from hyperdp.models.sequence.censoring import Censoring
from hyperdp.models.sequence.transitions import FIXED
from hyperdp.passes.queries.sweep import Sweep
from hyperdp.semirings.semiring import Floats


class LeftCensoredDecoder(OnlineDecoder):
    def __init__(
        self, tables: dict[str, Any], max_lag: int | None, emissions: Callable[[Any], Floats]
    ) -> None:
        tables = {name: x for name, x in tables.items() if x is not None}
        derived = Censoring().derive(tables)
        # With these factors here, a first segment that outlasts the table goes on as any other does.
        tables["initial"] = tables["initial"] + derived["rate"] + derived["beyond"]
        super().__init__(**tables, max_lag=max_lag, space="log", emissions=emissions)
        self._lattice = _LeftCensoredLattice(tables, derived["survival"] - derived["beyond"][:, None])


class _LeftCensoredLattice(SegmentLattice):
    """In a stretch that has the first frame, each state has a twin that only starts the stream.

    A twin's durations are those of a segment that is seen in part. The decoder sees one state for both.
    """

    def __init__(self, tables: dict[str, Floats], first_duration: Floats) -> None:
        super().__init__(FIXED, tables)
        transition = tables["transition"]
        self._twins = _Twins(
            FIXED,
            {
                "transition": np.tile(np.hstack([transition, np.full_like(transition, -np.inf)]), (2, 1)),
                "duration": np.vstack([tables["duration"], first_duration]),
                "tail": np.tile(self._model["tail"], 2),
            },
        )

    def filter(self, past: Stretch, frames: Floats) -> Filtered:
        if past.origin:
            return super().filter(past, frames)
        weights, remaining, rest = self._twins.filter(_doubled(past), np.tile(frames, 2))
        total = _merged(weights)
        shares = np.exp(weights - np.tile(np.where(total > -np.inf, total, 0.0), 2))
        return Filtered(total, np.add(*np.hsplit(shares * remaining, 2)), _halved(rest))

    def search(self, stretch: Stretch, final: Floats, is_censored: bool) -> Sweep:
        if stretch.origin:
            return super().search(stretch, final, is_censored)
        return self._twins.search(_doubled(stretch), np.tile(final, 2), is_censored)

    def best(self, stretch: Stretch, search: Sweep) -> Trail:
        trail = super().best(stretch, search)
        return trail._replace(states=trail.states % self._count)

    def agreed(self, stretch: Stretch, search: Sweep) -> Trail:
        if stretch.origin:
            return super().agreed(stretch, search)
        trail = self._twins.agreed(_doubled(stretch), search)
        return trail._replace(states=trail.states % self._count)

    def after(self, stretch: Stretch, search: Sweep, trail: Trail) -> Stretch:
        if stretch.origin:
            return super().after(stretch, search, trail)
        trail = trail._replace(states=trail.states + self._count * (trail.starts == 0))
        return _halved(self._twins.after(_doubled(stretch), search, trail))


class _Twins(SegmentLattice):
    def _assured(self, least: Floats) -> Floats:
        """A state and its twin share every future, so a segment of either can rule out one of the other."""
        return np.tile(np.maximum(*np.hsplit(super()._assured(least), 2)), 2)


def _doubled(stretch: Stretch) -> Stretch:
    """Only a segment that begins in row 0 is a twin's. A long one has the same future as either."""
    begin, long = (np.hstack([x, np.full_like(x, -np.inf)]) for x in (stretch.begin, stretch.long))
    begin[0] = np.roll(begin[0], stretch.begin.shape[1])
    return Stretch(stretch.origin, np.tile(stretch.emission, 2), begin, long)


def _halved(stretch: Stretch) -> Stretch:
    emission = np.hsplit(stretch.emission, 2)[0].copy()
    return Stretch(stretch.origin, emission, _merged(stretch.begin), _merged(stretch.long))


def _merged(logs: Floats) -> Floats:
    return np.asarray(np.logaddexp(*np.hsplit(logs, 2)))
