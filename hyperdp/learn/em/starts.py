"""Parameters to start EM from: what the user set, and the rest from a guess at the states."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.learn.data.parts import Evidence, Part, Parts
from hyperdp.learn.em.data_summary import DataSummary, encode
from hyperdp.learn.em.guesses import agreeing, guesses, pair_counts
from hyperdp.learn.em.parameters import Parameters
from hyperdp.learn.families import Emissions
from hyperdp.semirings.semiring import Floats

_EFFORT = 100_000
"""Short series have many local maxima, so they get over ten starts while frames × states × starts fits."""
_DOUBT = 0.01
"""The share of each frame that is spread over all states, since EM never revives a probability of 0."""


@dataclasses.dataclass(frozen=True)
class Starts:
    """The starts of one fit. They are made on the client, since rounding differs between machines."""

    given: Parameters
    summary: DataSummary
    sample: Parts
    n_states: int
    n_init: int | None
    rng: np.random.Generator

    def __len__(self) -> int:
        """The number of starts: one if the labels or the given emissions already identify the states."""
        is_labelled = self.summary.labelled == self.summary.frames
        if is_labelled or self.given.emissions.is_complete or self.n_states == 1:
            return 1
        affordable = _EFFORT // (self.summary.frames * self.n_states)
        return self.n_init or max(10, min(4 * self.n_states**2, affordable))

    def guesses(self) -> Iterator[tuple[str, Ids]]:
        return itertools.islice(self._guesses(), len(self))

    @functools.cached_property
    def _fetched(self) -> tuple[Evidence, Ids]:
        (part,) = self.sample.total(_fetch)
        sizes = part.observations.sizes
        return encode(part, self.given.emissions, self.summary), sizes[sizes > 0]

    def _guesses(self) -> Iterator[tuple[str, Ids]]:
        emissions, (evidence, sizes), n = self.given.emissions, self._fetched, self.n_states
        data, labels = evidence.data, evidence.labels
        if emissions.is_complete:
            yield "given", emissions.log_density(data).argmax(axis=1)
        if labels is not None and (labels >= 0).all():
            yield "labels", labels
        elif labels is not None and np.bincount(labels + 1, minlength=n + 1)[1:].all():
            taught = emissions.started(data, self._weights(labels))
            yield "labels", np.where(labels < 0, taught.log_density(data).argmax(axis=1), labels)
        for kind, guess in guesses(emissions.features(data), sizes, n, self.rng):
            yield kind, guess if labels is None else agreeing(guess, labels, n)

    def parameters(self, guess: Ids, cap: int | None = None) -> Parameters:
        """`cap` is the width of the table of durations, in a model that has them."""
        emissions = self.given.emissions
        if not emissions.is_complete:
            emissions = emissions.started(self._fetched[0].data, self._weights(guess))
        return self.from_moves(pair_counts(guess[:-1], guess[1:], self.n_states), emissions, cap)

    def from_moves(self, moves: Floats, emissions: Emissions, cap: int | None) -> Parameters:
        """`moves[i, j]` counts the frames in state i that are followed by one in state j."""
        given, durations, n = self.given, self.given.durations, self.n_states
        if durations is None:
            moves += 1 + moves.sum(axis=1, keepdims=True) * _DOUBT
        else:
            assert cap is not None
            frames = moves.sum(axis=1)
            np.fill_diagonal(moves, 0)
            durations = durations.started((frames + 2) / (moves.sum(axis=1) + 1), cap)
            moves += 1 - np.eye(n)
        transition = moves / moves.sum(axis=1, keepdims=True)
        if given.stop is not None:
            transition *= 1 - given.stop[:, None]
        return dataclasses.replace(
            given,
            emissions=emissions,
            durations=durations,
            initial=np.full(n, 1 / n) if given.initial is None else given.initial,
            transition=transition if given.transition is None else given.transition,
        ).balanced()

    def _weights(self, guess: Ids) -> Floats:
        weights: Floats = (guess[:, None] == np.arange(self.n_states)) * (1 - _DOUBT)
        return weights + _DOUBT / self.n_states * float(np.mean(guess >= 0))


def _fetch(sample: Part) -> list[Part]:
    return [sample]
