"""One EM iteration, densities and M-step included: a whole fit from a given start, over its updates."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM

import hyperdp as hd
from benchmarks.durations import SIZES
from benchmarks.mhsmm import is_installed
from benchmarks.problems import simulate
from benchmarks.timing import ROUNDS, Row, compare, measure
from hyperdp.learn.families import Gaussian, Nonparametric

UPDATES = 10
CHAINS = [
    (100_000, 4, 1, "diag"),
    (20_000, 17, 3, "diag"),
    (10_000, 64, 10, "diag"),
    (20_000, 8, 6, "full"),
    (1_000, 3, 1, "diag"),
]
"""Frames, states, features and the kind of covariance."""
FIXED = {"n_iter": UPDATES, "tol": 0, "smoothing": 0, "progress": False}


def per_update(row: Row) -> Row:
    one, every = row.ours
    return row._replace(theirs=row.theirs / UPDATES, ours=(one / UPDATES, every / UPDATES))


def beside_hmmlearn(T: int, N: int, F: int, covariance: str) -> Row:
    rng, problem = np.random.default_rng(0), simulate(T, N)
    tables = {"initial": np.exp(problem.initial), "transition": np.exp(problem.transition)}
    mean = rng.normal(0, 2, (N, F))
    variance = np.ones((N, F)) if covariance == "diag" else np.tile(np.eye(F), (N, 1, 1))
    truth = Gaussian(mean, variance, covariance=covariance)
    X, _ = hd.HMM(N, truth, **tables).sample(T, rng)
    start = Gaussian(mean + rng.normal(0, 0.3, (N, F)), 2 * variance, covariance=covariance)
    ours = partial(hd.HMM(N, start, **tables, **FIXED).fit, X)

    def theirs() -> GaussianHMM:
        options = {"covars_prior": 0, "init_params": "", "implementation": "scaling"}
        peer = GaussianHMM(N, covariance, n_iter=UPDATES, tol=-np.inf, **options)
        peer.startprob_, peer.transmat_ = tables["initial"], tables["transition"]
        peer.means_, peer.covars_ = start.mean, start.variance
        return peer.fit(X)

    np.testing.assert_allclose(ours().report_.history[:-1], list(theirs().monitor_.history), rtol=1e-8)
    work = f"HMM, {T:,} × {N}, {F} {'feature' if F == 1 else 'features'}, {covariance}"
    return per_update(compare(work, "EM iteration", ours, {"hmmlearn": theirs}, 5))


def beside_mhsmm(T: int, N: int, D: int) -> Row:
    """With nonparametric durations, for which mhsmm's M-step is quickest."""
    rng, problem = np.random.default_rng(0), simulate(T, N, D)
    tables = {"initial": np.exp(problem.initial), "transition": np.exp(problem.transition)}
    mean, variance, duration = 2.0 * np.arange(N), np.ones(N), np.exp(problem.duration)
    durations = Nonparametric(duration, max_length=D)
    X, _ = hd.HSMM(N, Gaussian(mean, variance), durations, censor="right", **tables).sample(
        max(T, 100 * N), rng
    )
    mean += rng.normal(0, 0.3, N)
    ours = partial(hd.HSMM(N, Gaussian(mean, variance), durations, censor="right", **tables, **FIXED).fit, X)
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given"), Path(folder, "found")
        parts = ([len(X), N, D, UPDATES], X, *tables.values(), mean, variance, duration)
        np.concatenate(parts, axis=None).tofile(given)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given, found], check=True)
        theirs, *history = np.fromfile(found)
    # mhsmm's updates are not exact EM (its likelihood can fall), so only the first E-steps must agree.
    np.testing.assert_allclose(ours().report_.history[0], history[0], rtol=1e-9)
    assert len(history) == UPDATES
    assert ours().report_.history[-2] >= history[-1]
    one, every = np.min([measure(ours) for _ in range(ROUNDS)], axis=0)
    return per_update(Row(f"HSMM, {len(X):,} × {N} × {D}", "EM iteration", "mhsmm", theirs, (one, every), 10))


def table() -> Iterator[Row]:
    yield from (beside_hmmlearn(*size) for size in CHAINS)
    if is_installed():
        yield from (beside_mhsmm(*size) for size in SIZES)
    else:
        print("Skipped the HSMM: needs Rscript with the package mhsmm.")
