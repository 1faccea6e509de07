"""Time and memory for one long sequence, and how soon Ctrl-C stops a pass. Linux only."""

import multiprocessing
import re
import resource
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

import hyperdp as hd
from benchmarks.problems import simulate

LONGEST, PERIOD, LIMIT = 500, 10_000, 4 * 10**9
QUERIES = ("log Z", "Best path", "Marginals", "One sample")


def query_on(emission: np.ndarray, name: str, out: np.ndarray | None = None) -> Callable[[], object]:
    """Fills `emission` with a simulated sequence, over and over."""
    states = emission.shape[1]
    problem = simulate(PERIOD, states, LONGEST)
    emission.reshape(-1, PERIOD, states)[...] = problem.emission
    model = hd.semi_markov(emission, problem.transition, problem.duration, tail=np.full(states, -0.1))
    calls = (
        model.log_partition,
        model.best,
        lambda: model.marginals("emission", out=out),
        lambda: model.sample(1, seed=0),
    )
    return calls[QUERIES.index(name)]


def private_bytes() -> int:
    """Resident, and not backed by a file."""
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def cell(frames: int, states: int, name: str, is_mapped: bool) -> str:
    """Runs in a process of its own, after a short call that loads the compiler."""
    with tempfile.TemporaryDirectory() as folder:
        if is_mapped:
            resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))  # which does not count mapped files
            emission, out = (
                open_memmap(Path(folder, kind), "w+", kind, (frames, states)) for kind in ("f4", "f8")
            )
        else:
            emission, out = np.empty((frames, states)), None
        query_on(np.empty((PERIOD, states), emission.dtype), name)()
        call = query_on(emission, name, out)
        before, seen, is_done = private_bytes(), [0], threading.Event()

        def watch() -> None:
            while not is_done.wait(0.002):
                seen[0] = max(seen[0], private_bytes())

        threading.Thread(target=watch).start()
        result = call()
        is_done.set()
        peak = max(seen[0], private_bytes()) - before
        del result
        start = time.perf_counter()
        call()
        return f"{time.perf_counter() - start:.3g} s, {peak / 1e6:,.0f} MB"


def seconds_to_stop(call: Callable[[], object], after: float) -> float:
    timer = threading.Timer(after, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    start = time.perf_counter()
    timer.start()
    try:
        while True:
            call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - after


def print_delays() -> None:
    normal = np.random.default_rng(0).normal
    long = hd.semi_markov(normal(size=(2_000_000, 8)), normal(size=(8, 8)), normal(size=(8, LONGEST)))
    calls = {
        "marginals, by stretches": long.marginals,
        "max-marginals, in one piece": long.max_marginals,
        "3,000 states": hd.chain(normal(size=(3000, 3000)), normal(size=(3000, 3000))).marginals,
        "a batch": hd.chain(normal(size=(8, 4000, 1000)), normal(size=(1000, 1000))).marginals,
        "a tree of 3,000 words": hd.eisner(normal(size=(3001, 3001))).marginals,
    }
    print("\n| Pass | Most milliseconds from Ctrl-C to the exception |\n|---|--:|")
    for name, call in calls.items():
        call()
        print(f"| {name} | {1000 * max(seconds_to_stop(call, x) for x in (0.05, 0.3, 0.9, 2)):.0f} |")


if __name__ == "__main__":
    print(f"| Frames × states | Input | {' | '.join(QUERIES)} |\n|--:|--:|{'--:|' * len(QUERIES)}")
    sizes = [(20_000 * 10**k, 8, False) for k in range(4)] + [(10**8, 4, True)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        for frames, states, is_mapped in sizes:
            cells = [fresh.apply(cell, (frames, states, name, is_mapped)) for name in QUERIES]
            size = f"{frames * states * (4 if is_mapped else 8) / 1e6:,.0f} MB{', mapped' * is_mapped}"
            print(f"| {frames:,} × {states} | {size} | {' | '.join(cells)} |", flush=True)
    print_delays()
