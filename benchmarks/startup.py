"""Start-up time in new processes, and how time and memory grow with length."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

import hyperdp as hd
from benchmarks.agreement import queries
from benchmarks.problems import simulate
from benchmarks.timing import Row, compare

TAGGER = """
import numpy as np, hyperdp as hd
items, outputs = np.arange(40).reshape(8, 5), np.arange(200).reshape(8, 5, 5)
allowed = [[0], *[range(1, 4)] * 6, [4]]
c = hd.ChartBuilder(items, outputs)
c.init(items[0, allowed[0]])
for i in range(1, 8):
    for tag in allowed[i]:
        c.set_t(items[i, tag], items[i - 1, allowed[i - 1]], labels=outputs[i, tag, allowed[i - 1]])
graph = c.finish()
weights = hd.transform(graph, np.ones((8, 5, 5)))
hd.best_path(graph, weights, weight_type=hd.Viterbi)
hd.marginals(graph, weights, hd.inside(graph, weights, weight_type=hd.Real), weight_type=hd.Real)
"""
DURATIONS = """
import numpy as np, hyperdp as hd
hd.semi_markov(np.zeros((99, 5)), np.zeros((5, 5)), np.zeros((5, 30)), censor="both", tail=-np.ones(5)).best()
"""
PEAK = """
import numpy as np, hyperdp as hd
def resident(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field))
tables = np.zeros((8, 8)), np.zeros((8, 100))
hd.semi_markov(np.zeros((9, 8)), *tables).marginals()
emission = np.random.default_rng(0).normal(size=({length}, 8))
before = resident("VmRSS")
hd.semi_markov(emission, *tables).marginals()
print((resident("VmHWM") - before) / 1024)
"""


def run(program: str, **environment: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, check=True
    )
    return 1e3 * (time.perf_counter() - start), done.stdout.decode()


def table() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        cold = run(TAGGER, NUMBA_CACHE_DIR=cache)[0]
        yield Row("Tagger", "first run ever", "the limit", 15_000, (cold, cold), 1, at_most=True)
        numba = min(run("import numba")[0] for _ in range(3))
        for work, program in ("Tagger", TAGGER), ("Censored duration model", DURATIONS):
            warm = min(run(program, NUMBA_CACHE_DIR=cache)[0] for _ in range(4))
            yield Row(
                work, "a second process", "import numba + 1 s", numba + 1e3, (warm, warm), 1, at_most=True
            )
    for N, D in (17, 0), (8, 100):
        name, emission, transition, initial, duration = simulate(200_000, N, D)
        model, tables = (
            (hd.semi_markov, (transition, duration, initial)) if D else (hd.chain, (transition, initial))
        )
        short, long = (
            queries(lambda x=x, f=model, rest=tables: f(x, *rest))
            for x in (emission, np.tile(emission, (10, 1)))
        )
        for query in short:
            short[query](), long[query]()
            yield compare(f"Ten times {name}", query, long[query], {"once": short[query]}, 15, at_most=True)
    if sys.platform == "linux":
        short, long = (float(run(PEAK.format(length=length))[1]) for length in (200_000, 2_000_000))
        yield Row(
            "Ten times 200,000 × 8 × 100",
            "peak memory",
            "once",
            short,
            (long, long),
            10,
            at_most=True,
            unit="MB",
        )
