"""Duration models beside the C code of R's mhsmm, which censors the last segment."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import hyperdp as hd
from benchmarks.agreement import queries
from benchmarks.durations import SIZES
from benchmarks.problems import Problem, simulate
from benchmarks.timing import ROUNDS, Row, measure, with_mean


def is_installed() -> bool:
    command = ["Rscript", "-e", "library(mhsmm)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def rows(problem: Problem) -> Iterator[Row]:
    name, emission, transition, initial, duration = problem
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given"), Path(folder, "found")
        parts = (emission.shape, duration.shape[1:], emission.T, transition.T, duration, initial)
        np.concatenate([np.ravel(part) for part in parts]).tofile(given)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), given, found], check=True)
        times, score, posterior = np.split(np.fromfile(found), [2, 3])
    model = partial(hd.semi_markov, emission, transition, duration, initial, censor="right")
    ours = queries(model)
    # The states that mhsmm traces back score less than the best score that it reports, so compare that.
    np.testing.assert_allclose(model().best().score, score[0], rtol=1e-12)
    np.testing.assert_allclose(ours["marginals"]()[0], posterior.reshape(-1, len(emission)).T, atol=1e-6)
    for query, theirs in zip(("best path", "marginals"), times, strict=True):
        one, every = np.min([measure(ours[query]) for _ in range(ROUNDS)], axis=0)
        yield Row(name, query, "mhsmm", theirs, (one, every), None)


def table() -> Iterator[Row]:
    if not is_installed():
        print("Skipped: needs Rscript with the package mhsmm.")
        return iter(())
    return with_mean((row for size in SIZES for row in rows(simulate(*size))), None)
