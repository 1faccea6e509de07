"""Duration models, beside a hand-written numba loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import hyperdp as hd
from benchmarks import textbook
from benchmarks.agreement import agrees, queries, race
from benchmarks.problems import Problem, at_random, simulate
from benchmarks.timing import Row, compare, with_bands, with_mean

SIZES = [(1_000, 5, 200), (17_280, 10, 600), (300, 39, 30), (10_000, 8, 20)]


def rows(problem: Problem, target: float = 2) -> Iterator[Row]:
    name, given, transition, initial, duration = problem
    tables = (given.astype(np.float64), transition, duration, initial)
    peers = {
        "best path": {"textbook": lambda: textbook.viterbi(*tables)[1:]},
        "log Z": {"textbook": lambda: (textbook.log_partition(*tables),)},
        "marginals": {"textbook": lambda: textbook.marginals(*tables)[1:3]},
    }
    return race(name, lambda: hd.semi_markov(given, *tables[1:]), peers, target)


def table() -> Iterator[Row]:
    return with_mean((row for size in SIZES for row in rows(simulate(*size))), 6)


def without_cutoff() -> Iterator[Row]:
    """Flat emissions and durations, or states that are never re-entered: every length must be tried."""
    for T, N, D in [(5_000, 2, 300), (5_000, 10, 600)]:
        flat = simulate(T, N, D, emissions="flat")
        yield from rows(flat._replace(duration=np.full((N, D), -np.log(D))), 1.5)
    yield from rows(simulate(3_000, 30, 400, moves="left-to-right"), 1.5)


def cost_of_the_cap() -> Iterator[Row]:
    """Segments of about 60 frames: neither a cap as long as the sequence nor a tail may cost much."""
    _, emission, transition, initial, duration = simulate(20_000, 10, 20_000, mean_length=60)
    model = partial(hd.semi_markov, emission, transition, initial=initial)
    capped = queries(partial(model, duration[:, :600].copy()))
    changes = {
        "D = 20,000": partial(model, duration),
        "D = 600 and a tail": partial(
            model, duration[:, :600].copy(), tail=duration[:, 600] - duration[:, 599]
        ),
    }
    for change, changed in changes.items():
        for query, ours in queries(changed).items():
            assert agrees(ours(), capped[query])
            yield compare(
                f"20,000 × 10, {change}", query, ours, {"D = 600": capped[query]}, 1.5, at_most=True
            )


def random_sizes(count: int, seed: int) -> Iterator[Row]:
    problems = at_random(count, seed, durations=True)
    targets = [1.5 if "flat" in x.name or "left-to-right" in x.name else 2 for x in problems]
    return with_bands(
        (row for x, target in zip(problems, targets, strict=True) for row in rows(x, target)), 6
    )
