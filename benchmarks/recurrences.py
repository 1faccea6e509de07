"""The gallery's recurrences beside the loops that a user would write, or beside the ready model."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

import hyperdp as hd
from benchmarks import folding, loops, sums, wavefronts
from benchmarks.agreement import Answer, agrees
from benchmarks.timing import Row, compare, with_mean
from benchmarks.workloads import RECURRENCES, Arguments, Inputs, Size
from examples import gallery

BEST, MARGINALS = QUERIES = "best path", "marginals"
READY = {"hmm": hd.chain, "hsmm": hd.semi_markov}
SECONDS_A_ROW = 1.5

Call = Callable[[], Answer]
"""It gives the best score and the path as read, or log Z and the marginals of one table."""


def _ask(model: hd.Distribution, query: str, read: Callable[..., object], table: str) -> Answer:
    if query == BEST:
        best = model.best()
        return best.score, read(best)
    found = model.marginals(table)
    return found.log_partition, getattr(found, table)


def _in_turn(function: Callable[..., Answer], arguments: list[Arguments]) -> Call:
    turns = itertools.cycle(arguments)
    return lambda: function(*next(turns))


def _peers(name: str, query: str) -> dict[str, Callable[..., Answer]]:
    if model := READY.get(name):
        ask = partial(_ask, query=query, read=lambda best: best.states, table=RECURRENCES[name].table)
        return {f"`hd.{model.__name__}`": lambda *arguments: ask(model(*arguments))}
    if hasattr(folding, name):
        return {"numba loop": getattr(folding, name if query == BEST else f"{name}_sums")}
    if query == MARGINALS and (loop := getattr(wavefronts, name, None)):
        return {"numba, logs": partial(loop, is_scaled=False), "numba, scaled": partial(loop, is_scaled=True)}
    return {"numba loop": getattr(loops if query == BEST else sums, name)}


def calls(name: str, query: str, inputs: Inputs) -> tuple[Call, dict[str, Call]]:
    """Ours and the peers', from arrays to a result that has been read."""
    function, work, lengths = getattr(gallery, name), RECURRENCES[name], inputs.lengths

    def ours(*arguments: object) -> Answer:
        return _ask(function(*arguments, lengths=lengths), query, work.read, work.table)

    theirs = [(*(inputs.for_loop or x), *(lengths or {}).values()) for x in inputs.arguments]
    peers = {peer: _in_turn(call, theirs) for peer, call in _peers(name, query).items()}
    return _in_turn(ours, inputs.arguments), peers


def agreeing(query: str, ours: Call, peers: dict[str, Call]) -> dict[str, Call]:
    """Best paths may tie, so only their scores are compared."""
    answer = ours()[: 1 if query == BEST else 2]
    return {name: peer for name, peer in peers.items() if agrees(answer, peer)}


def _row(name: str, size: Size, query: str, seed: int) -> Row:
    work = f"`{name}`, {RECURRENCES[name].words.format(*size)}"
    ours, peers = calls(name, query, RECURRENCES[name].make(np.random.default_rng(seed), *size))
    if not (right := agreeing(query, ours, peers)):
        raise AssertionError(f"{work}, {query}: no peer gives hyperdp's answer")
    if name not in READY:
        return compare(work, query, ours, right, None, seconds=SECONDS_A_ROW)
    threads = hd.get_num_threads()
    hd.set_num_threads(1)  # for the ready model too
    try:
        return compare(work, query, ours, right, 1.2, at_most=True, seconds=SECONDS_A_ROW)
    finally:
        hd.set_num_threads(threads)


def _rows(problems: list[tuple[str, Size]], query: str, seed: int, only: Collection[str]) -> Iterator[Row]:
    """The mean leaves out the rows against ready models, whose ratios are the other way up."""
    problems = [(name, size) for name, size in problems if name in (only or RECURRENCES)]
    yield from (_row(name, size, query, seed) for name, size in problems if name in READY)
    if rest := [(name, size) for name, size in problems if name not in READY]:
        for row in with_mean((_row(name, size, query, seed) for name, size in rest), None):
            yield row._replace(query=query)


def table(only: Collection[str] = ()) -> Iterator[Row]:
    for query in QUERIES:
        problems = [
            (name, size)
            for name, work in RECURRENCES.items()
            for size in (work.smaller if query == MARGINALS and work.smaller else work.sizes)
        ]
        yield from _rows(problems, query, 0, only)


def random_sizes(count: int, seed: int, only: Collection[str] = ()) -> Iterator[Row]:
    """At least `count` problems, as many for each function. `only` does not change their sizes."""
    rng = np.random.default_rng(seed)
    problems = [
        (name, tuple(round(math.exp(rng.uniform(*np.log(bounds)))) for bounds in work.ranges))
        for name, work in RECURRENCES.items()
        for _ in range(math.ceil(count / len(RECURRENCES)))
    ]
    for query in QUERIES:
        yield from _rows(problems, query, seed, only)
