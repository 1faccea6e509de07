"""`HSMM`: a hidden semi-Markov model, fitted to observations."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.learn.data.parts import Evidence
from hyperdp.learn.em.guesses import pair_counts
from hyperdp.learn.em.iteration import Search, Start
from hyperdp.learn.em.parameters import Parameters
from hyperdp.learn.em.starts import Starts
from hyperdp.learn.estimator import Estimator
from hyperdp.learn.families import Durations, Emissions
from hyperdp.models.sequence.semi_markov import Censor
from hyperdp.semirings.semiring import Floats

_PILOT_UPDATES, _PILOT_TOL = 100, 1e-2
_SMALLEST_CAP, _ALWAYS_AFFORDABLE_CAP, _EFFORT = 32, 1024, 200_000_000
"""Frames × states × cap stays within the effort, since weak evidence makes every length worth trying."""


class HSMM(Estimator):
    """A hidden semi-Markov model: each state has its own distribution of durations.

    `transition[from, to]` moves between segments, and by default never to the same state. `censor`
    names the ends at which a segment may run on beyond the recording. The other arguments are as in `HMM`.
    One update takes O(T (N² + N D)) time and O(T N) memory.

    >>> counts = [1, 0, 2, 1, 30, 28, 33, 29, 0, 1]
    >>> HSMM(2, "poisson", "poisson", random_state=0).fit(counts).posterior(counts).best().segments[:, :2]
    array([[ 0,  4],
           [ 4,  8],
           [ 8, 10]])
    """

    _learned = ("initial", "transition", "emissions", "durations")
    durations_: Durations

    def __init__(
        self,
        n_states: int | None = None,
        emissions: str | Emissions = "gaussian",
        durations: str | Durations = "gamma",
        *,
        initial: ArrayLike | Literal["stationary"] | None = None,
        transition: ArrayLike | None = None,
        censor: Censor | None = "both",
        frozen: Collection[str] = (),
        smoothing: float | None = None,
        n_init: int | None = None,
        n_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.n_states, self.emissions, self.durations = n_states, emissions, durations
        self.initial, self.transition, self.censor = initial, transition, censor
        self.frozen, self.smoothing = frozen, smoothing
        self.n_init, self.n_iter, self.tol = n_init, n_iter, tol
        self.random_state, self.progress = random_state, progress

    def _starts(self, starts: Starts, search: Search) -> Iterator[Start]:
        """An HMM is cheap and cannot be trapped by its durations, so the best one gives the first start.

        Its segments also size the table of durations, which all starts share so that they compare fairly.
        """
        pilots = dataclasses.replace(starts, given=starts.given.without_durations())
        frozen = {*search.frozen} - {"transition"}
        brief = dataclasses.replace(
            search, frozen=frozen, n_iter=_PILOT_UPDATES, tol=_PILOT_TOL, name="pilot"
        )
        pilot = brief.run(super()._starts(pilots, brief)).parameters
        moves, longest = search.evidence.total(_best_path, pilot)
        cap = _cap(max(longest), starts)
        yield "HMM", starts.from_moves(moves, pilot.emissions, cap)
        for kind, guess in itertools.islice(starts.guesses(), len(starts) - 1):
            yield kind, starts.parameters(guess, cap)

    def _count_starts(self, starts: Starts) -> int:
        return 2 * len(starts) if starts.given.unset else 1

    def _count_states(self, given: Parameters, labelled: int | None) -> int:
        n = super()._count_states(given, labelled)
        if n == 1 and given.transition is None:
            raise InputError("an HSMM needs at least 2 states, since a segment is followed by another state")
        return n

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.censor not in ("both", "left", "right", None):
            raise InputError(f"censor is {self.censor!r}; it must be 'both', 'left', 'right' or None")


def _best_path(evidence: Evidence, pilot: Parameters) -> tuple[Floats, list[int]]:
    """Its moves within sequences, and the length of its longest segment."""
    path = pilot.posterior(evidence).best()
    start, stop, state = path.segments[:, -3:].T
    n, follows = pilot.sizes["initial"], start[1:] > 0
    moves = pair_counts(state[:-1][follows], state[1:][follows], n)
    return moves + np.diag(np.bincount(state, stop - start - 1, n)), [int(np.max(stop - start))]


def _cap(longest: int, starts: Starts) -> int:
    affordable = max(_EFFORT // (starts.summary.frames * starts.n_states), _ALWAYS_AFFORDABLE_CAP)
    return max(min(2 * longest, starts.summary.longest, affordable), _SMALLEST_CAP)
