"""`HMM`: a hidden Markov model, fitted to observations."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal

from numpy.typing import ArrayLike

from hyperdp.learn.estimator import Estimator
from hyperdp.learn.families import Emissions
from hyperdp.semirings.semiring import Floats


class HMM(Estimator):
    """A hidden Markov model, fitted by EM (Baum-Welch).

    Parameters that you give are where EM starts, and the rest are estimated. A probability given as zero
    stays zero. A model that is given every parameter answers queries without `fit`. One EM iteration takes
    O(T N²) time and O(T N) memory, for T frames and N states.

    Parameters
    ----------
    n_states : int, optional
        The number of hidden states. By default, taken from the given parameters or from the labels.
    emissions : str or Emissions, default "gaussian"
        "gaussian", "gaussian-full", "mixture", "categorical", "poisson" or "gamma", or an object from
        `hd.families`.
    initial : array_like of shape (N,) or "stationary", optional
        The probability of each first state. With "stationary", the first state is drawn from the stationary
        distribution of `transition`.
    transition : array_like of shape (N, N), optional
        Transition probabilities, indexed `[from, to]`. Like `initial` and `stop`, it may be a labelled table
        or a dict, whose labels then name the states.
    stop : array_like of shape (N,), optional
        The probability that the sequence ends after each state. Each row of `transition` then sums to `1 -
        stop`. It is learned and frozen together with `transition`.
    frozen : collection of str, default ()
        The given parameters that EM must keep: any of "initial", "transition" and "emissions".
    smoothing : float, optional
        A pseudocount for each allowed first state and transition, which is also passed to the emission
        family. By default 0.1, and 1 for the first state. With 0, the fit is maximum likelihood.
    n_init : int, optional
        The number of EM starts. By default 10, or up to 4 N² on short series. There is only one if every
        frame is labelled or the emissions are given in full.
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
        The fitted transition probabilities.
    stop_ : ndarray of shape (N,) or None
        The fitted probabilities of ending, if `stop` was given.
    emissions_ : Emissions
        The fitted emission family.
    classes_ : ndarray of shape (N,)
        The names of the states, or their numbers.
    reports_ : list of Report
        How EM went from each start. `report_`, `converged_` and `n_iter_` are those of the best.
    feature_names_in_ : ndarray
        The names of the columns, after a fit to a data frame.

    Examples
    --------
    >>> counts = [1, 0, 2, 1, 30, 28, 33, 29, 0, 1]
    >>> model = HMM(2, "poisson", random_state=0).fit(counts)
    >>> model.predict(counts).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 0, 0]
    >>> model.posterior(counts).best().segments[:, :2]
    array([[ 0,  4],
           [ 4,  8],
           [ 8, 10]])
    """

    _learned = ("initial", "transition", "stop", "emissions")
    stop_: Floats | None

    def __init__(
        self,
        n_states: int | None = None,
        emissions: str | Emissions = "gaussian",
        *,
        initial: ArrayLike | Literal["stationary"] | None = None,
        transition: ArrayLike | None = None,
        stop: ArrayLike | None = None,
        frozen: Collection[str] = (),
        smoothing: float | None = None,
        n_init: int | None = None,
        n_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.n_states, self.emissions = n_states, emissions
        self.initial, self.transition, self.stop = initial, transition, stop
        self.frozen, self.smoothing = frozen, smoothing
        self.n_init, self.n_iter, self.tol = n_init, n_iter, tol
        self.random_state, self.progress = random_state, progress
