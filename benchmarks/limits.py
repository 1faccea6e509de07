"""How far each kernel is from what one core can do. The limits are measured by the smallest loops."""

import array
from collections.abc import Callable, Iterator

import numpy as np

import hyperdp as hd
from benchmarks import charts
from benchmarks.agreement import queries
from benchmarks.problems import simulate
from benchmarks.timing import ROUNDS, Row, fastest, measure
from hyperdp import jit

TURNS, CHAINS = 100_000, 12
Step = Callable[[jit.Value, jit.Value], jit.Value]


def repeat(data: jit.Pointer, count: jit.Pointer, step: Step, chains: int, lanes: int) -> None:
    floats = data.viewed_as("f64")
    x, values = floats.load(0, lanes), jit.Variable(floats.vectors(chains, lanes))
    with jit.loop(0, count[0]):
        values.set([step(value, x) for value in values.get()])
    floats.store_vectors(values.get(), lanes, 1)


def stream(data: jit.Pointer, count: jit.Pointer) -> None:
    floats, totals = data.viewed_as("f64"), jit.Variable([0.0] * 8, jit.LANES)
    with jit.loop(0, count[0], 8 * jit.LANES) as k:
        totals.set([a + b for a, b in zip(totals.get(), (floats + k).vectors(8, jit.LANES), strict=True)])
    floats.store_vectors(totals.get(), jit.LANES)


def milliseconds(kernel: jit.Kernel, floats: int, count: int) -> float:
    data, counter = np.full(floats + 128, 0.0), array.array("q", [count])
    start = data.ctypes.data + -data.ctypes.data % 64
    return min(fastest(lambda: kernel.run(start, counter.buffer_info()[0])) for _ in range(ROUNDS))


def per_turn(step: Step, chains: int = CHAINS, lanes: int = jit.LANES) -> float:
    return milliseconds(jit.compile_kernel(repeat, step, chains, lanes), 0, TURNS) / TURNS


def to_read(size: int) -> float:
    return milliseconds(jit.compile_kernel(stream), size // 8, size // 8)


def four_state_step(row: jit.Value, x: jit.Value) -> jit.Value:
    a, b, c, d = (row.lane(k) + x for k in range(4))
    return jit.maximum(jit.maximum(a, b), jit.maximum(c, d)) + x


def table() -> Iterator[Row]:
    """The ratio is the share of the limit that the whole public call reaches, on one thread."""
    multiply_add = per_turn(lambda y, x: y * x + x) / (CHAINS * jit.LANES)
    add_max = per_turn(lambda y, x: jit.maximum(y + x, x)) / (CHAINS * jit.LANES)
    table_read, edges, terms = to_read(512 * 512 * 8), 10_000 * 64**2, 5_000 * 8 * (600 - 600**2 / 10_000)
    limits = {
        (100_000, 4, 0): [("best path", "latency of a step", 100_000 * per_turn(four_state_step, 1, 4))],
        (10_000, 64, 0): [
            ("best path", "an add and a max an edge", edges * add_max),
            ("log Z", "a multiply-add an edge", edges * multiply_add),
            ("marginals", "three multiply-adds an edge", 3 * edges * multiply_add),
        ],
        (1_000, 512, 0): [
            (query, "reading the table each step", 1_000 * table_read) for query in ("best path", "log Z")
        ],
        (5_000, 8, 600): [
            ("best path", "three adds and a max an edge", 2 * terms * add_max),
            ("log Z", "a multiply-add an edge", terms * multiply_add),
            ("marginals", "four multiply-adds an edge", 4 * terms * multiply_add),
        ],
    }
    for (T, N, D), rows in limits.items():
        name, emission, transition, initial, _ = simulate(T, N, D, emissions="flat" if D else "usual")
        tables = (
            (emission, transition, np.full((N, D), -np.log(D)), initial)
            if D
            else (emission, transition, initial)
        )
        calls = queries(lambda tables=tables, model=hd.semi_markov if D else hd.chain: model(*tables))
        for query, limit, least in rows:
            yield reached(name, query, limit, least, calls[query])
    graph = charts.random_dag(hd.ChartBuilder, 10**6)
    scores = np.random.default_rng(0).normal(size=len(graph.edges))
    least = to_read(12 * len(scores))
    yield reached(
        "Random DAG, 10⁶ edges",
        "best path",
        "reading 12 bytes an edge",
        least,
        lambda: charts.best_score(graph, scores),
    )


def reached(work: str, query: str, limit: str, least: float, call: Callable[[], object]) -> Row:
    alone = min(measure(call)[0] for _ in range(ROUNDS))
    return Row(work, query, limit, least, (alone, alone), None)
