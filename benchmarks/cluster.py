"""EM on a Dask cluster of one-thread worker processes on this machine: time, traffic and memory.

An iteration is timed between two iterates inside a fit, and each figure is the median of a fit's.
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import dask.bag
import numpy as np
import psutil
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP

import hyperdp as hd
from hyperdp.learn.dask.workers import one_thread
from hyperdp.learn.em.iteration import FitState
from hyperdp.learn.families import Gaussian, ShiftedPoisson

FRAMES, STATES, FEATURES, STAY, UPDATES = 1000, 16, 3, 20, 9
MEANS = np.random.default_rng(0).normal(0, 2, (STATES, FEATURES))


class Cost(NamedTuple):
    seconds: float
    bytes: float
    history: tuple[float, ...]


def sequence(index: int, frames: int = FRAMES) -> np.ndarray:
    rng = np.random.default_rng(index)
    states = np.repeat(rng.integers(STATES, size=frames), 1 + rng.poisson(STAY, frames))
    return rng.normal(MEANS[states[:frames]])


def bag(count: int, partitions: int, frames: int = FRAMES) -> Any:
    """Each worker makes its own sequences, as it would read its own files."""
    return dask.bag.range(count, partitions).map(partial(sequence, frames=frames))


def model(name: str) -> Any:
    settings = {"n_iter": UPDATES, "tol": 0, "progress": False, "initial": np.full(STATES, 1 / STATES)}
    emissions, moves = Gaussian(MEANS + 0.3, np.full(MEANS.shape, 2.0)), (1 - np.eye(STATES)) / (STATES - 1)
    if name == "HMM":
        return hd.HMM(STATES, emissions, transition=0.9 * np.eye(STATES) + 0.1 * moves, **settings)
    durations = ShiftedPoisson(np.full(STATES, STAY), cap=64)
    return hd.HSMM(STATES, emissions, durations, transition=moves, **settings)


def iteration(name: str, X: Any, client: Client | None = None) -> Cost:
    """With a client, it counts bytes too, which takes time."""
    marks = []

    def mark(_: FitState) -> None:
        marks.append((time.perf_counter(), 0 if client is None else bytes_sent(client)))

    with mock.patch.object(FitState, "commit", mark):
        history = model(name).fit(X).report_.history
    seconds, sent = np.median(np.diff(marks, axis=0), axis=0)
    return Cost(seconds, sent, history)


def count_bytes() -> None:
    """Makes this process add up all that it writes to Dask's connections."""
    write, TCP.sent = TCP.write, 0

    async def counted(*args: Any, **options: Any) -> int:
        size = await write(*args, **options)
        TCP.sent += size
        return size

    TCP.write = counted


def bytes_sent(client: Client) -> int:
    """By the client, the scheduler and the workers, with heartbeats and with this question."""
    return TCP.sent + sum(client.run(lambda: TCP.sent).values())


def peak_megabytes() -> float:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if psutil.MACOS else 2**10)


@contextlib.contextmanager
def workers(count: int) -> Iterator[Client]:
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=count, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        for name in "HMM", "HSMM":
            model(name).fit(bag(4 * count, 4 * count))  # loads the kernels
        yield client


def speed(count: int, partitions: int, rounds: int) -> None:
    print(f"\n{count:,} sequences of {FRAMES:,} frames in {partitions} partitions, {STATES} states\n")
    print(
        "| Seconds an iteration | Local, 1 thread | 1 worker | 2 workers | Speed-up |\n|---|--:|--:|--:|--:|"
    )
    X = list(map(sequence, range(count)))
    for name in "HMM", "HSMM":
        with one_thread():
            local = iteration(name, X)
        best = {1: np.inf, 2: np.inf}
        for _, size in itertools.product(range(rounds), best):
            with workers(size):
                cost = iteration(name, bag(count, partitions))
            np.testing.assert_allclose(cost.history, local.history, rtol=1e-9)
            best[size] = min(best[size], cost.seconds)
        print(f"| {name} | {local.seconds:.3f} | {best[1]:.3f} | {best[2]:.3f} | {best[1] / best[2]:.2f}× |")


def overhead(count: int, partitions: int) -> None:
    with workers(2) as client:
        sizes = [2, 8, 32, 128]
        seconds = [iteration("HMM", bag(size, size, frames=2)).seconds for size in sizes]
        each, fixed = np.polyfit(sizes, seconds, 1, w=np.reciprocal(seconds))
        print(f"\nWith no data, an iteration takes {1e3 * fixed:.0f} ms + {1e3 * each:.1f} ms a partition.")
        count_bytes()
        client.run(count_bytes)
        for size in count // 10, count:
            sent, held = iteration("HMM", bag(size, partitions), client).bytes, size * FRAMES * FEATURES * 8
            print(f"With {held / 1e6:.0f} MB in {partitions} partitions, it moves {sent / 1e3:.0f} kB.")


def growth(count: int, per_partition: int) -> None:
    print("\n| Sequences | Partitions | Seconds an iteration | Whole fit | Peak MB of a worker |")
    print("|--:|--:|--:|--:|--:|")
    for size in count, 10 * count, 100 * count:
        partitions = max(size // per_partition, 2)
        with workers(2) as client:
            start = time.perf_counter()
            seconds = iteration("HMM", bag(size, partitions)).seconds
            whole, peak = time.perf_counter() - start, max(client.run(peak_megabytes).values())
        print(f"| {size:,} | {partitions} | {seconds:.3f} | {whole:.1f} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--sequences", type=int, default=4000, help="for the speed-up and the traffic")
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=2, help="clusters of each size; the best counts")
    parser.add_argument("--smallest", type=int, default=100, help="sequences at 1× in the table of growth")
    args = parser.parse_args()
    overhead(args.sequences, args.partitions)
    growth(args.smallest, max(args.sequences // args.partitions, 1))
    # Last, since a worker's peak memory counts that of this process at the time when it started.
    speed(args.sequences, args.partitions, args.rounds)


if __name__ == "__main__":
    main()
