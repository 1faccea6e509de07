"""Time and memory for two long sequences, each call in a process of its own. Linux only."""

import multiprocessing
import resource
import time
from collections.abc import Callable

import numpy as np

import hyperdp as hd

VOCABULARY = 32


def best_alignment(n: int, m: int) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    x, y = ("".join(rng.choice(list("ACGT"), size)) for size in (n, m))
    return lambda: hd.alignment(x, y, match=1, gap=-3, extend=-1).best()


def forced_alignment(frames: int, tokens: int) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    emission, target = rng.normal(size=(frames, VOCABULARY)), rng.integers(1, VOCABULARY, tokens)
    return lambda: hd.ctc(emission, target).best()


def row(work: Callable[[int, int], Callable[[], object]], n: int, m: int) -> str:
    call = work(n, m)
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    gigabytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    name = work.__name__.replace("_", " ").capitalize()
    return f"| {name}, {n:,} × {m:,} | {seconds:.3g} | {1e9 * seconds / (n * m):.2g} | {gigabytes:.2f} |"


if __name__ == "__main__":
    print("| Work | Seconds | ns a cell | Peak GB of the process |\n|---|--:|--:|--:|")
    cases = [
        (best_alignment, 30_000, 30_000),
        (best_alignment, 50_000, 100_000),
        (forced_alignment, 30_000, 8_000),
        (forced_alignment, 180_000, 50_000),
    ]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        for case in cases:
            print(fresh.apply(row, case), flush=True)
