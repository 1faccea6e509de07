"""Chains, beside hmmlearn's C++ kernels, dynamax under jit and librosa's numba Viterbi."""

from collections.abc import Iterator

import jax
import numpy as np
from dynamax.hidden_markov_model import inference as dynamax
from hmmlearn import _hmmc as hmmlearn
from librosa.sequence import _viterbi as librosa_viterbi

import hyperdp as hd
from benchmarks.agreement import Answer, race
from benchmarks.problems import Floats, Problem, at_random, simulate
from benchmarks.timing import Row, with_bands, with_mean

jax.config.update("jax_enable_x64", True)
SIZES = [(100_000, 4), (20_000, 17), (10_000, 64), (1_000, 512)]


def scaled_marginals(first: Floats, moves: Floats, emission: Floats) -> Answer:
    frames = np.exp(emission)
    _, forward, scales = hmmlearn.forward_scaling(first, moves, frames)
    backward = hmmlearn.backward_scaling(first, moves, frames, scales)
    return forward * backward / scales[:, None], hmmlearn.compute_scaling_xi_sum(
        forward, moves, backward, frames
    )


def log_marginals(first: Floats, moves: Floats, emission: Floats) -> Answer:
    log_z, forward = hmmlearn.forward_log(first, moves, emission)
    backward = hmmlearn.backward_log(first, moves, emission)
    return np.exp(forward + backward - log_z), np.exp(
        hmmlearn.compute_log_xi_sum(forward, moves, backward, emission)
    )


def rows(problem: Problem) -> Iterator[Row]:
    """Peers get their tables ready in their own form, as float64; only the emissions are log scores."""
    name, given, transition, initial, _ = problem
    first, moves, emission = np.exp(initial), np.exp(transition), given.astype(np.float64)
    on_device = [jax.device_put(x) for x in (first, moves, emission)]
    mode = jax.jit(lambda *x: (dynamax.hmm_posterior_mode(*x),))
    total = jax.jit(lambda *x: (dynamax.hmm_filter(*x).marginal_loglik,))

    @jax.jit
    def smooth(*tables: Floats) -> Answer:
        found = dynamax.hmm_two_filter_smoother(*tables)
        return found.smoothed_probs, found.trans_probs

    peers = {
        "best path": {
            "hmmlearn": lambda: hmmlearn.viterbi(first, moves, emission)[1:],
            "librosa": lambda: librosa_viterbi(emission, transition, initial)[:1],
            "dynamax": lambda: jax.block_until_ready(mode(*on_device)),
        },
        "log Z": {
            "hmmlearn": lambda: hmmlearn.forward_scaling(first, moves, np.exp(emission))[:1],
            "dynamax": lambda: jax.block_until_ready(total(*on_device)),
        },
        "marginals": {
            "hmmlearn": lambda: scaled_marginals(first, moves, emission),
            "dynamax": lambda: jax.block_until_ready(smooth(*on_device)),
        },
    }
    slow = {
        "log Z": {"hmmlearn, logs": lambda: hmmlearn.forward_log(first, moves, emission)[:1]},
        "marginals": {"hmmlearn, logs": lambda: log_marginals(first, moves, emission)},
    }
    return race(
        name, lambda: hd.chain(given, transition, initial), peers, 1.3 if len(first) <= 4 else 2, slow
    )


def table() -> Iterator[Row]:
    return with_mean((row for size in SIZES for row in rows(simulate(*size))), 5)


def few_states() -> Iterator[Row]:
    sizes = [(100_000, N) for N in (2, 3, 4, 6, 8)] + [(20_000, 4), (1_000_000, 4)]
    return with_mean((row for size in sizes for row in rows(simulate(*size))), None)


def random_sizes(count: int, seed: int) -> Iterator[Row]:
    return with_bands(
        (row for problem in at_random(count, seed, durations=False) for row in rows(problem)), 5
    )
