"""Users' own charts, beside the built-in model, plain numba loops over CSR, and networkx."""

import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import networkx
import numba
import numpy as np

import hyperdp as hd
from benchmarks.problems import Floats, simulate
from benchmarks.timing import Row, compare


@numba.njit
def plain_best(first: Any, tails: Any, weights: Floats) -> float:
    """Max-plus over CSR with back-pointers. Node 0 is the leaf."""
    chart, back = np.zeros(len(first) - 1), np.zeros(len(first) - 1, np.int64)
    for node in range(1, len(chart)):
        best = -np.inf
        for edge in range(first[node], first[node + 1]):
            score = chart[tails[edge]] + weights[edge]
            if score > best:
                best, back[node] = score, edge
        chart[node] = best
    return chart[-1]


@numba.njit
def plain_inside(first: Any, tails: Any, weights: Floats) -> Floats:
    chart = np.zeros(len(first) - 1)
    for node in range(1, len(chart)):
        total = -np.inf
        for edge in range(first[node], first[node + 1]):
            total = np.logaddexp(total, chart[tails[edge]] + weights[edge])
        chart[node] = total
    return chart


def as_csr(graph: hd.Hypergraph, scores: Floats) -> tuple[Any, Any, Floats]:
    table = graph.edge_table()
    first = np.searchsorted(table.heads, np.arange(len(graph.nodes) + 1))
    return first, table.tails[:, 0].astype(np.int32), np.asarray(hd.transform(graph, scores))


def best_score(graph: hd.Hypergraph, scores: Floats) -> float:
    return hd.best_path(graph, hd.transform(graph, scores), weight_type=hd.LogViterbi).score


def checked(
    work: str, query: str, ours: Any, peer: str, theirs: Any, target: float, at_most: bool = False
) -> Row:
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-9, atol=1e-9)
    return compare(work, query, ours, {peer: theirs}, target, at_most)


def duration_chart(T: int, N: int, D: int) -> hd.Hypergraph:
    ids = hd.Labels(emission=(T, N), transition=(N, N), duration=(N, D), initial=(N,))
    at = hd.Items(start=(), begin=(T, N), end=(T, N), root=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.start)
    c.set_t(at.begin[0], at.start, labels=ids.initial[:, None])
    for t in range(T):
        if t:
            c.set_t(at.begin[t], at.end[t - 1][None, :], labels=ids.transition.T)
        d = min(t + 1, D)
        frames = hd.running(ids.emission[t::-1][:d].T)
        c.set_t(at.end[t], at.begin[t::-1][:d].T, labels=hd.product(ids.duration[:, :d], frames))
    c.set_t(at.root, at.end[-1])
    return c.finish()


def looped_duration_model(T: int, N: int, D: int) -> Iterator[Row]:
    name, emission, transition, initial, duration = simulate(T, N, D)
    tables = {"emission": emission, "transition": transition, "duration": duration, "initial": initial}
    graph = duration_chart(T, N, D)
    asked: dict[str, Callable[[Any], Any]] = {
        "best path": lambda model: model.best().score,
        "log Z": lambda model: model.log_partition(),
        "marginals": lambda model: model.marginals().emission,
    }
    for query, ask in asked.items():
        ours, theirs = (
            (lambda ask=ask: ask(hd.Distribution(graph, **tables))),
            lambda ask=ask: ask(hd.semi_markov(**tables)),
        )
        yield checked(f"Duration chart by a Python loop, {name}", query, ours, "built-in", theirs, 1.5, True)


class Idle:
    """A builder that does nothing."""

    def __init__(self, *_: object) -> None: ...
    def init(self, items: object) -> None: ...
    def set_t(self, item: object, *tails: object, labels: object = None) -> None: ...
    def set(self, item: object, tails: object, labels: object = None) -> None: ...
    def finish(self) -> None: ...


def tagger_chart(builder: Any, words: int, tags: int, inner: Any) -> Any:
    items, outputs = (
        np.arange(words * tags).reshape(words, tags),
        np.arange(words * tags**2).reshape(words, tags, tags),
    )
    allowed = [[0], *[range(1, tags - 1)] * (words - 2), [tags - 1]]
    index = [allowed[0], *[inner] * (words - 2)]
    c = builder(items, outputs)
    c.init(items[0, allowed[0]])
    for i in range(1, words):
        for tag in allowed[i]:
            c.set_t(items[i, tag], items[i - 1, index[i - 1]], labels=outputs[i, tag, index[i - 1]])
    return c.finish()


def edit_chart(builder: Any, size: int) -> Any:
    items, outputs = np.arange(size**2).reshape(size, size), np.arange(3 * size**2).reshape(size, size, 3)
    c = builder(items, outputs)
    c.init(np.union1d(items[0], items[:, 0]))
    for i in range(1, size):
        for j in range(1, size):
            tails = [[items[i - 1, j]], [items[i, j - 1]], [items[i - 1, j - 1]]]
            c.set(items[i, j], tails, labels=[outputs[i, j, 0], outputs[i, j, 1], outputs[i, j, 2]])
    return c.finish()


def random_dag(builder: Any, edges: int, degree: int = 10) -> Any:
    rng, nodes = np.random.default_rng(0), edges // degree
    counts = rng.integers(1, 2 * degree, nodes)
    tails = np.split(
        (rng.random(counts.sum()) * np.repeat(np.arange(1, nodes + 1), counts)).astype(int), counts.cumsum()
    )
    labels = np.split(np.arange(counts.sum()), counts.cumsum())
    c = builder(np.arange(nodes + 1), np.arange(counts.sum()))
    c.init(0)
    for node in range(nodes):
        c.set_t(node + 1, tails[node], labels=labels[node])
    return c.finish()


def item_by_item() -> Iterator[Row]:
    rng, work = np.random.default_rng(0), "Tagger item by item, 200 × 45"
    graph, scores = tagger_chart(hd.ChartBuilder, 200, 45, range(1, 44)), rng.normal(size=(200, 45, 45))
    csr = as_csr(graph, scores)
    yield checked(
        work, "best path", lambda: best_score(graph, scores), "plain loop", lambda: plain_best(*csr), 2
    )
    for kind, inner in ("ranges", range(1, 44)), ("slices", slice(1, 44)):
        ours, idle = (
            lambda b=b, inner=inner: tagger_chart(b, 200, 45, inner) for b in (hd.ChartBuilder, Idle)
        )
        yield compare(work, f"building, with {kind}", ours, {"idle builder": idle}, 4, at_most=True)
    ours, idle = (lambda b=b: edit_chart(b, 100) for b in (hd.ChartBuilder, Idle))
    yield compare(
        "Edit distance item by item, 100 × 100", "building", ours, {"idle builder": idle}, 4, at_most=True
    )


def irregular() -> Iterator[Row]:
    work = "Random DAG, 10⁶ edges"
    tracemalloc.start()
    graph = random_dag(hd.ChartBuilder, 10**6)
    stored = tracemalloc.get_traced_memory()[0] / len(graph.edges)
    tracemalloc.stop()
    scores = np.random.default_rng(0).normal(size=len(graph.edges))
    yield Row(work, "storage an edge", "the limit", 24, (stored, stored), 1, at_most=True, unit="bytes")
    csr, weights = as_csr(graph, scores), hd.transform(graph, scores)
    yield checked(
        work,
        "best path",
        lambda: best_score(graph, scores),
        "plain loop",
        lambda: plain_best(*csr),
        1.5,
        True,
    )
    yield checked(
        work,
        "log inside",
        lambda: hd.inside(graph, weights, hd.Log),
        "plain loop",
        lambda: plain_inside(*csr),
        2,
    )


def longest_path() -> Iterator[Row]:
    graph = random_dag(hd.ChartBuilder, 10**5)
    table, scores = graph.edge_table(), np.random.default_rng(0).random(len(graph.edges))
    peer = networkx.DiGraph()
    order = np.argsort(scores)  # of parallel edges, networkx keeps the last
    peer.add_weighted_edges_from(
        zip(table.tails[order, 0].tolist(), table.heads[order].tolist(), scores[order].tolist(), strict=True)
    )
    peer.add_edge(graph.root.id, -1, weight=1e3)
    ours, theirs = (lambda: best_score(graph, scores) + 1e3), lambda: networkx.dag_longest_path_length(peer)
    yield checked("Random DAG, 10⁵ edges", "longest path", ours, "networkx", theirs, 100)


def table() -> Iterator[Row]:
    for size in (1_000, 5, 200), (10_000, 8, 20):
        yield from looped_duration_model(*size)
    yield from item_by_item()
    yield from irregular()
    yield from longest_path()
