"""Tables for segments that run on unseen, derived from `duration` and `tail`, all as logs.

    beyond[s]       1 + tail + tail² + ...: what the last duration stands for
    survival[s, d]  the sum of the durations from d on: a segment open at one end
    excess[s, d]    the sum of the survivals from d on: a segment open at both
    rate[s]         1 / the mean duration

They are sums even in `best()`, which is why they are tables and not items of the chart.
"""

from __future__ import annotations

import numpy as np

from hyperdp.errors import InputError
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import STEP, Names, TableMap, Tables, central_difference
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

SOURCES = ("duration", "tail")
DERIVED = ("survival", "excess", "rate", "beyond")


class Censoring(TableMap):
    """Adds the four tables. A censored segment has no one length, so it adds to no max-marginal."""

    _last: tuple[Floats, Tables] | None = None
    """The latest durations and what was derived from them, which a derivative needs again."""

    def forward(self, tables: Arrays) -> Arrays:
        return {**tables, **self.derive(tables)}

    def jvp(self, tables: Arrays, tangents: Arrays) -> Arrays:
        return {**tangents, **self.push(tables, tangents)}

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        found = {name: x for name, x in cotangents.items() if name not in DERIVED}
        if "survival" in cotangents:
            found |= {k: found[k] + x for k, x in self.pull(tables, cotangents).items() if k in found}
        return found

    def hvp(self, tables: Arrays, cotangents: Tables, tangents: Arrays) -> Tables:
        step = STEP * min(1.0, -np.max(tables.get("tail", -1.0)))  # the tail stays negative
        own = {name: x for name, x in cotangents.items() if name in SOURCES + DERIVED}
        return central_difference(self, tables, own, {k: tangents[k] for k in SOURCES if k in tables}, step)

    def maxima(self, tables: Arrays, values: Tables) -> Tables:
        return {name: x for name, x in values.items() if name not in DERIVED}

    def outputs(self, names: Names) -> Names:
        return names if set(names).isdisjoint(SOURCES) else names + DERIVED

    def derive(self, tables: Arrays) -> Tables:
        duration, beyond, last = _durations(tables), beyond_of(tables), self._last
        if last and np.array_equal(last[0], duration) and np.array_equal(last[1]["beyond"], beyond):
            return dict(last[1])
        survival = _sums_onward(duration, beyond)
        excess = _sums_onward(survival, beyond)
        rate = _ratio(survival[..., 0], excess[..., 0], 0.0)
        derived = {"survival": survival, "excess": excess, "rate": rate, "beyond": beyond}
        self._last = duration, derived
        return dict(derived)

    def push(self, tables: Arrays, tangents: Arrays) -> Tables:
        """How the derived tables change with `duration` and `tail`."""
        survival, excess, _, beyond = Censoring.derive(self, tables).values()
        of_beyond = tangents.get("tail", 0.0) * np.expm1(beyond)

        def averaged(values: Floats, terms: Floats, sums: Floats) -> Floats:
            values, weights = _with_tail(values, of_beyond), _with_tail(terms, beyond)
            with np.errstate(divide="ignore"):
                parts = [weights + np.log(np.maximum(sign * values, 0)) for sign in (1, -1)]
            above, below = (np.exp(_ratio(_sums_onward(x, 0 * beyond), sums, -np.inf)) for x in parts)
            return np.asarray(above - below)

        of_survival = averaged(tangents["duration"], _durations(tables), survival)
        of_excess = averaged(of_survival, survival, excess)
        of_rate = of_survival[..., 0] - of_excess[..., 0]
        return {"survival": of_survival, "excess": of_excess, "rate": of_rate, "beyond": of_beyond}

    def pull(self, tables: Arrays, counts: Arrays) -> Tables:
        """The gradients by `duration` and `tail`, from those by the derived tables."""
        survival, excess, _, beyond = Censoring.derive(self, tables).values()
        first = np.arange(survival.shape[-1]) == 0
        to_survival = _share(counts["excess"] - first * counts["rate"][..., None], survival, beyond, excess)
        total = to_survival + counts["survival"] + first * counts["rate"][..., None]
        to_duration = _share(total, _durations(tables), beyond, survival)
        to_last = (to_survival + to_duration)[..., -1]
        to_beyond = counts["beyond"] + to_last.sum(axis=tuple(range(to_last.ndim - beyond.ndim)))
        return {"duration": to_duration, "tail": to_beyond * np.expm1(beyond)}


class CensoringByFrame(Censoring):
    """For durations that differ by frame, and only the right end.

    A last segment seen for d + 1 frames has one start, so `survival[s, d]` comes from that frame's table.
    """

    def __init__(self, frames: Frames, longest: int) -> None:
        self._frames = frames
        self._sequence, self._column = np.nonzero(frames.lengths[:, None] > np.arange(longest))
        starts = frames.lengths[self._sequence] - 1 - self._column
        self._rows = frames.rows("duration", self._sequence, starts)
        self._own = np.arange(len(self._column)), slice(None), self._column

    def derive(self, tables: Arrays) -> Tables:
        return self._by_sequence(super().derive(self._by_start(tables)), beyond_of(tables))

    def push(self, tables: Arrays, tangents: Arrays) -> Tables:
        of_beyond = tangents.get("tail", 0.0) * np.expm1(beyond_of(tables))
        return self._by_sequence(super().push(self._by_start(tables), self._by_start(tangents)), of_beyond)

    def pull(self, tables: Arrays, counts: Arrays) -> Tables:
        starts = self._by_start(tables)
        spread = {name: np.zeros_like(x) for name, x in super().derive(starts).items()}
        survival = counts["survival"].reshape(self._frames.count, *starts["duration"].shape[1:])
        spread["survival"][self._own] = survival[self._sequence, :, self._column]
        by_start, duration = super().pull(starts, spread), np.zeros(tables["duration"].shape)
        tail = counts["beyond"] * np.expm1(beyond_of(tables))
        np.add.at(duration, self._rows, by_start["duration"])
        if tail.ndim > 1:
            np.add.at(tail, self._sequence, by_start["tail"])
        else:
            tail += by_start["tail"]
        return {"duration": duration, "tail": tail}

    def _by_start(self, tables: Arrays) -> Arrays:
        tail = {"tail": tables["tail"][self._sequence]} if np.ndim(tables.get("tail", 0)) > 1 else {}
        return {**tables, "duration": tables["duration"][self._rows], **tail}

    def _by_sequence(self, derived: Arrays, beyond: Floats) -> Tables:
        survival = np.zeros((self._frames.count, *derived["survival"].shape[1:]))
        survival[self._sequence, :, self._column] = derived["survival"][self._own]
        survival = survival if self._frames.is_batched else survival[0]
        unread = np.zeros(survival.shape)  # the other two are for the left end
        return {"survival": survival, "excess": unread, "rate": unread[..., 0], "beyond": beyond}


def beyond_of(tables: Arrays) -> Floats:
    if "tail" not in tables:
        return np.zeros(tables["duration"].shape[-2])
    for index in np.argwhere(wrong) if (wrong := tables["tail"] >= 0).any() else ():
        raise InputError(
            f"tail[{index[-1]}] is {tables['tail'][*index]} as a log score; censoring sums over all longer "
            "segments, so it must be negative (a probability below 1)"
        )
    return np.asarray(-np.log(-np.expm1(unmasked(tables["tail"]))))


def _durations(tables: Arrays) -> Floats:
    """NaN and +inf count as forbidden here; the passes refuse them when they read `duration` itself."""
    duration = as_float64(tables["duration"])
    return np.where(duration < np.inf, unmasked(duration), -np.inf)


def _with_tail(terms: Floats, beyond: Floats) -> Floats:
    return np.concatenate([terms[..., :-1], terms[..., -1:] + beyond[..., None]], axis=-1)


def _sums_onward(terms: Floats, beyond: Floats) -> Floats:
    return np.ascontiguousarray(
        np.logaddexp.accumulate(_with_tail(terms, beyond)[..., ::-1], axis=-1)[..., ::-1]
    )


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    result = np.full(above.shape, otherwise)
    np.subtract(above, below, out=result, where=below > -np.inf)
    return result


def _share(gradient: Floats, terms: Floats, beyond: Floats, sums: Floats) -> Floats:
    """The gradient for the terms of `_sums_onward`: each sum's is shared out in proportion to its terms."""

    def share(positive: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            rates = _ratio(np.log(positive), sums, -np.inf)
        return np.asarray(np.exp(np.logaddexp.accumulate(rates, axis=-1) + _with_tail(terms, beyond)))

    return share(np.maximum(gradient, 0)) - share(np.maximum(-gradient, 0))
