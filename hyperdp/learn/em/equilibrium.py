"""M-steps for a recording that starts while the process is under way.

The first state, or the first segment's length, then depends on the same parameters as the rest.
"""

from __future__ import annotations

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families import Durations
from hyperdp.learn.families.family import logarithm, proportions
from hyperdp.learn.families.numerics.ascent import ascend, log_likelihood
from hyperdp.semirings.semiring import Floats


def stationary(transition: Floats, lasting: Floats) -> Floats:
    """Each state's share of the time, where a visit to it lasts `lasting` on average."""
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
    """The M-step for these counts of moves and of first states, if `stationary` draws the first state."""

    def objective(table: Floats) -> float:
        first = log_likelihood(firsts, np.log(stationary(table, lasting)))
        return first + log_likelihood(moves, logarithm(table))

    def step(table: Floats, damping: float) -> Floats:
        """Extended Baum-Welch: the gradient of the first states' term joins the counts, raised above 0."""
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
    """The M-step, from gradients `counts` with the tail's as a last column, and the counts of first states.

    A censored first segment is weighed by 1 / mean. That is taken out of the gradients, which leaves true
    counts, and put back as its tangent for as many `starts`, which keeps the likelihood from falling.
    """
    (plain, by_length), mean = durations.expected_counts(), durations.mean
    counts = np.maximum(counts + firsts[:, None] * (by_length / mean[:, None] - plain), 0)
    return durations.updated_at_cost(counts[:, :-1], counts[:, -1], starts / mean, smoothing)


def _generator(transition: Floats) -> Floats:
    """`transition` less the identity, with all the digits of rare moves."""
    leaving = transition * (1 - np.eye(len(transition)))
    return np.asarray(leaving - np.diag(leaving.sum(axis=1)))
