"""`HMM`: a hidden Markov model, fitted to observations."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal

from numpy.typing import ArrayLike

from hyperdp.learn.estimator import Estimator
from hyperdp.learn.families import Emissions
from hyperdp.semirings.semiring import Floats


class HMM(Estimator):
    """A hidden Markov model. One update takes O(T N²) time and O(T N) memory.

    `initial[state]` and `transition[from, to]` are probabilities to start from, or to keep if they are
    named in `frozen`; a zero stays zero. With `stop`, a sequence ends by a move from its last state,
    and each row of `transition` sums to `1 - stop`. With `initial="stationary"`, the first state is drawn
    from the equilibrium of `transition`.

    >>> counts = [1, 0, 2, 1, 30, 28, 33, 29, 0, 1]
    >>> HMM(2, "poisson", random_state=0).fit(counts).posterior(counts).best().segments[:, :2]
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
