"""M-steps for a stationary initial distribution, and for a left-censored first segment.

In both, the start of a sequence depends on the transitions or the durations, so the usual updates do not
apply.
"""

from __future__ import annotations

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families import Durations
from hyperdp.learn.families.family import logarithm, proportions
from hyperdp.learn.families.numerics.ascent import ascend, log_likelihood
from hyperdp.semirings.semiring import Floats


def stationary(transition: Floats, lasting: Floats) -> Floats:
    """Each state's long-run share of the time, where `lasting` is the mean duration of a visit to it."""
    rates = _generator(transition)
    visits = np.linalg.lstsq((rates / (np.abs(rates).max() or 1) + 1).T, np.ones(len(rates)))[0]
    shares = visits.clip(np.finfo(float).tiny) * lasting
    return np.asarray(shares / shares.sum())


def check_irreducible(transition: Floats) -> None:
    from scipy.sparse.csgraph import shortest_path

    for source, target in np.argwhere(np.isinf(shortest_path(transition > 0, unweighted=True))).tolist():
        raise InputError(
            f"initial is 'stationary', but transition never leads from state {source} to state {target}; "
            "every state must lead to every other, or initial must be probabilities"
        )


def stationary_transition(transition: Floats, moves: Floats, firsts: Floats, lasting: Floats) -> Floats:
    """The M-step for `transition` when the first state is drawn from its stationary distribution.

    `moves` and `firsts` are the expected counts of transitions and of first states.
    """

    def objective(table: Floats) -> float:
        first = log_likelihood(firsts, np.log(stationary(table, lasting)))
        return first + log_likelihood(moves, logarithm(table))

    def step(table: Floats, damping: float) -> Floats:
        """Extended Baum-Welch: adds the gradient of the initial term to the counts, shifted to be >= 0."""
        visits = stationary(table, np.ones(len(table)))
        by_visits = firsts / visits - firsts.sum() * lasting / (visits @ lasting)
        worth = np.linalg.lstsq(-_generator(table), by_visits)[0]
        gradient = visits[:, None] * (worth - (table @ worth)[:, None])
        least = np.where(table > 0, gradient, 0).min(axis=1, keepdims=True)
        return proportions(moves + table * np.maximum(gradient - damping * least, 0), table)

    return ascend(transition, objective, step)


def left_censored_durations(
    durations: Durations, counts: Floats, firsts: Floats, starts: Floats, smoothing: float
) -> Durations:
    """The M-step for durations when the first segment is left-censored.

    `counts` is the gradient of the log-likelihood by the duration table, with that by the tail as a last
    column. `firsts` has the expected counts of first states.

    The probability of a censored first segment has a factor 1 / mean. Removing its term from the gradient
    leaves true counts. The term `-starts * log(mean)` is then replaced by its tangent, a lower bound, so that
    the likelihood cannot fall (a minorise-maximise step).
    """
    (plain, by_length), mean = durations.expected_counts(), durations.mean
    counts = np.maximum(counts + firsts[:, None] * (by_length / mean[:, None] - plain), 0)
    return durations.updated_at_cost(counts[:, :-1], counts[:, -1], starts / mean, smoothing)


def _generator(transition: Floats) -> Floats:
    """`transition` minus the identity. The diagonal is summed from the rest, to avoid cancellation."""
    leaving = transition * (1 - np.eye(len(transition)))
    return np.asarray(leaving - np.diag(leaving.sum(axis=1)))
