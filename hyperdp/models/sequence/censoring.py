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
from hyperdp.graph import Size
from hyperdp.models.core.frames import Frames
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings.semiring import Arrays, Floats

SOURCES = ("duration", "tail")
TABLES = ("survival", "excess", "rate", "beyond")


def shapes(states: Size, durations: Size) -> dict[str, tuple[Size, ...]]:
    return dict(zip(TABLES, [(states, durations), (states, durations), (states,), (states,)], strict=True))


def check_tail(tables: Arrays) -> None:
    if "tail" in tables and (tables["tail"] >= 0).any():
        state = np.argmax(tables["tail"] >= 0)
        raise InputError(
            f"tail[{state}] is {tables['tail'][state]} as a log score; censoring sums over all longer "
            "segments, so it must be negative (a probability below 1)"
        )


def derive(tables: Arrays) -> dict[str, Floats]:
    check_tail(tables)
    duration = unmasked(tables["duration"])
    beyond = (
        -np.log(-np.expm1(unmasked(tables["tail"]))) if "tail" in tables else np.zeros(duration.shape[-2])
    )
    survival = _sums_onward(duration, beyond)
    excess = _sums_onward(survival, beyond)
    return {
        "survival": survival,
        "excess": excess,
        "rate": _ratio(survival[..., 0], excess[..., 0], 0.0),
        "beyond": beyond,
    }


def pull_back(counts: Arrays, tables: Arrays) -> dict[str, Floats]:
    """The gradients for `duration` and `tail`, from those for the derived tables."""
    survival, excess, beyond = tables["survival"], tables["excess"], tables["beyond"]
    first = np.arange(survival.shape[-1]) == 0
    to_survival = _share(counts["excess"] - first * counts["rate"][..., None], survival, beyond, excess)
    total = to_survival + counts["survival"] + first * counts["rate"][..., None]
    to_duration = _share(total, unmasked(tables["duration"]), beyond, survival)
    to_beyond = counts["beyond"] + (to_survival + to_duration)[..., -1].reshape(-1, len(beyond)).sum(axis=0)
    return {"duration": to_duration, "tail": to_beyond * np.expm1(beyond)}


def push(features: Arrays, tables: Arrays) -> dict[str, Floats]:
    """How the derived tables change when `duration` and `tail` change by these features."""
    survival, excess, beyond = tables["survival"], tables["excess"], tables["beyond"]
    of_beyond = features.get("tail", 0.0) * np.expm1(beyond)

    def averaged(values: Floats, terms: Floats, sums: Floats) -> Floats:
        values, weights = _with_tail(values, of_beyond), _with_tail(terms, beyond)
        with np.errstate(divide="ignore"):
            parts = [weights + np.log(np.maximum(sign * values, 0)) for sign in (1, -1)]
        above, below = (np.exp(_ratio(_sums_onward(x, 0 * beyond), sums, -np.inf)) for x in parts)
        return np.asarray(above - below)

    of_survival = averaged(
        features.get("duration", np.zeros(survival.shape)), unmasked(tables["duration"]), survival
    )
    of_excess = averaged(of_survival, survival, excess)
    return dict(
        zip(TABLES, (of_survival, of_excess, of_survival[..., 0] - of_excess[..., 0], of_beyond), strict=True)
    )


class LastStarts:
    """The same three steps for durations that differ by frame.

    A last segment seen for d + 1 frames has one start, so `survival[s, d]` comes from that frame's table.
    """

    def __init__(self, frames: Frames, longest: int) -> None:
        self._frames = frames
        self._sequence, self._column = np.nonzero(frames.lengths[:, None] > np.arange(longest))
        self._rows = frames.rows(
            "duration", self._sequence, frames.lengths[self._sequence] - 1 - self._column
        )
        self._own = np.arange(len(self._column)), slice(None), self._column

    def derive(self, tables: Arrays) -> dict[str, Floats]:
        return self._by_sequence(derive(self._by_start(tables)))

    def push(self, features: Arrays, tables: Arrays) -> dict[str, Floats]:
        return self._by_sequence(push(self._by_start(features), self._all(tables)))

    def pull_back(self, counts: Arrays, tables: Arrays) -> dict[str, Floats]:
        own = self._all(tables)
        spread = {name: np.zeros_like(own[name]) for name in TABLES} | {"beyond": counts["beyond"]}
        survival = counts["survival"].reshape(self._frames.count, *own["survival"].shape[1:])
        spread["survival"][self._own] = survival[self._sequence, :, self._column]
        gradients, duration = pull_back(spread, own), np.zeros(tables["duration"].shape)
        np.add.at(duration, self._rows, gradients["duration"])
        return gradients | {"duration": duration}

    def _by_start(self, tables: Arrays) -> Arrays:
        return {name: x[self._rows] if name == "duration" else x for name, x in tables.items()}

    def _all(self, tables: Arrays) -> Arrays:
        return {**(own := self._by_start(tables)), **derive(own)}

    def _by_sequence(self, derived: Arrays) -> dict[str, Floats]:
        survival = np.zeros((self._frames.count, *derived["survival"].shape[1:]))
        survival[self._sequence, :, self._column] = derived["survival"][self._own]
        survival = survival if self._frames.is_batched else survival[0]
        return dict(
            zip(TABLES, (survival, survival, np.zeros(survival.shape[:-1]), derived["beyond"]), strict=True)
        )


def _with_tail(terms: Floats, beyond: Floats) -> Floats:
    return np.concatenate([terms[..., :-1], terms[..., -1:] + beyond[:, None]], axis=-1)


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
