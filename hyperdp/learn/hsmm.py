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
"""Bounds on the width D of the duration table. Above 1,024, frames × states × D must stay within `_EFFORT`:
that is the work of an iteration when the emissions are too weak to rule out long segments.
"""


class HSMM(Estimator):
    """A hidden semi-Markov model, fitted by EM: each state has its own distribution of durations.

    Parameters that you give are where EM starts, and the rest are estimated. A probability given as zero
    stays zero. A model that is given every parameter answers queries without `fit`. One EM iteration takes
    O(T (N² + N D)) time and O(T N) memory, for T frames, N states and a table of D durations.

    Parameters
    ----------
    n_states : int, optional
        The number of hidden states, at least 2. By default, taken from the given parameters or the labels.
    emissions : str or Emissions, default "gaussian"
        "gaussian", "gaussian-full", "mixture", "categorical", "poisson" or "gamma", or an object from
        `hd.families`.
    durations : str or Durations, default "gamma"
        "gamma", "weibull", "negative-binomial", "poisson", "geometric", "lognormal" or "nonparametric", or an
        object from `hd.families`.
    initial : array_like of shape (N,) or "stationary", optional
        The probability of each first state. With "stationary", it follows from the other parameters.
    transition : array_like of shape (N, N), optional
        The probabilities of the next segment's state, indexed `[from, to]`. The diagonal is 0 unless you set
        it, and a row of zeros is a state that nothing follows. Like `initial`, it may be a labelled table or
        a dict, whose labels then name the states.
    censor : {"both", "left", "right", None}, default "both"
        The ends at which a segment may extend beyond the recording.
    frozen : collection of str, default ()
        The given parameters that EM must keep: any of "initial", "transition", "emissions" and "durations".
    smoothing : float, optional
        A pseudocount for each allowed first state and transition, which is also passed to both families. By
        default 0.1, and 1 for the first state. With 0, the fit is maximum likelihood.
    n_init : int, optional
        The number of EM starts, as in `HMM`. The first comes from an HMM that is fitted beforehand.
    n_iter : int, default 1000
        The most EM iterations for each start.
    tol : float, default 1e-4
        A start has converged when an iteration changes the log-likelihood by less than this.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        Seeds the starts, and `sample`.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after 3 seconds.

    Attributes
    ----------
    initial_ : ndarray of shape (N,)
        The fitted probability of each first state.
    transition_ : ndarray of shape (N, N)
        The fitted transition probabilities between segments.
    emissions_ : Emissions
        The fitted emission family.
    durations_ : Durations
        The fitted duration family. Its `mean` has the mean length of each state's segments.
    classes_ : ndarray of shape (N,)
        The names of the states, or their numbers.
    reports_ : list of Report
        How EM went from each start. `report_`, `converged_` and `n_iter_` are those of the best.
    feature_names_in_ : ndarray
        The names of the columns, after a fit to a data frame.

    Examples
    --------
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
        """Takes the first start from a pilot HMM, which is cheap and has no durations to trap it.

        The pilot's longest segment also sets the width of the duration table. All starts share that width, so
        that their likelihoods are comparable.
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
    """The transition counts of the pilot's Viterbi path, and the length of its longest segment."""
    path = pilot.posterior(evidence).best()
    start, stop, state = path.segments[:, -3:].T
    n, follows = pilot.sizes["initial"], start[1:] > 0
    moves = pair_counts(state[:-1][follows], state[1:][follows], n)
    return moves + np.diag(np.bincount(state, stop - start - 1, n)), [int(np.max(stop - start))]


def _cap(longest: int, starts: Starts) -> int:
    affordable = max(_EFFORT // (starts.summary.frames * starts.n_states), _ALWAYS_AFFORDABLE_CAP)
    return max(min(2 * longest, starts.summary.longest, affordable), _SMALLEST_CAP)
