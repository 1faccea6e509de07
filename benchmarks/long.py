"""Time and working memory for one very long sequence, read from a file, under a limit of 4 GB. Linux only."""

import multiprocessing
import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

import hyperdp as hd
from benchmarks.problems import simulate

STATES, LONGEST, PERIOD, LIMIT = 4, 500, 10**6, 4 * 10**9


def run(frames: int, folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))  # which does not count mapped files
    problem = simulate(PERIOD // 100, STATES, LONGEST)
    emission = open_memmap(folder / "emission.npy", "w+", np.float32, (frames, STATES))
    emission.reshape(-1, *problem.emission.shape)[...] = problem.emission
    out = open_memmap(folder / "posterior.npy", "w+", np.float64, emission.shape)
    model = hd.semi_markov(emission, problem.transition, problem.duration, tail=np.full(STATES, -0.1))
    queries = {
        "log Z": model.log_partition,
        "best path": model.best,
        "marginals": lambda: model.marginals("emission", out=out),
    }
    for name, query in queries.items():
        tracemalloc.start()
        query()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start = time.process_time()
        query()
        print(f"| {frames:,} | {name} | {time.process_time() - start:.2f} | {peak / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    print("| Frames | Query | Processor seconds | Peak MB |\n|--:|---|--:|--:|", flush=True)
    for size in PERIOD, 10 * PERIOD, 100 * PERIOD:
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as fresh:
            fresh.apply(run, (size, Path(scratch)))
