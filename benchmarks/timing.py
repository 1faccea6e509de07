"""Times calls side by side, and prints each ratio beside its target."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import hyperdp as hd

Call = Callable[[], object]
ROUNDS, SECONDS_A_ROUND = 4, 0.04


class Row(NamedTuple):
    """`ratios` are peer / ours, with one thread and with all; with `at_most`, they are ours / peer."""

    work: str
    query: str
    peer: str
    theirs: float
    ours: tuple[float, float]
    target: float | None
    at_most: bool = False
    unit: str = "ms"

    @property
    def ratios(self) -> list[float]:
        return [x / self.theirs if self.at_most else self.theirs / x for x in self.ours]

    @property
    def holds(self) -> bool:
        ratio = self.ratios[-1]
        return self.target is None or (ratio <= self.target if self.at_most else ratio >= self.target)

    def __str__(self) -> str:
        target = "" if self.target is None else f"{'≤' if self.at_most else '≥'} {self.target:g}"
        times = [f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (self.theirs, *self.ours)]
        unit = "" if self.unit == "ms" else f" {self.unit}"
        ratios = [f"{x:,.0f}" if x >= 100 else f"{x:.2f}" if x < 2 else f"{x:.1f}" for x in self.ratios]
        cells = [self.work, self.query, self.peer, times[0] + unit, times[2] + unit, *ratios]
        return f"| {' | '.join(cells)} | {target}{'' if self.holds else ' **missed**'} |"


HEADER = (
    "| Work | Query | Against | Its ms | hyperdp ms | Ratio, 1 thread | Ratio, all | Target |\n"
    "|---|---|---|--:|--:|--:|--:|---|"
)


def fastest(call: Call) -> float:
    """Milliseconds: the least of as many calls as fit into one round."""
    times: list[float] = []
    while sum(times) < SECONDS_A_ROUND:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def measure(call: Call) -> tuple[float, float]:
    """With one thread, and with all."""
    threads = hd.get_num_threads()
    hd.set_num_threads(1)
    alone = fastest(call)
    hd.set_num_threads(threads)
    return alone, fastest(call)


def compare(
    work: str,
    query: str,
    ours: Call,
    peers: Mapping[str, Call],
    target: float | None,
    at_most: bool = False,
    seconds: float = math.inf,
) -> Row:
    """Rounds take turns, so that a noisy spell hits both sides. Calls must be warm and checked.

    After the second round, none begins once `seconds` have passed.
    """
    deadline = time.perf_counter() + seconds
    theirs, mine = {name: fastest(call) for name, call in peers.items()}, measure(ours)
    for _ in range(ROUNDS - 1):
        rivals = [name for name in theirs if theirs[name] < 1.5 * min(theirs.values())]
        theirs |= {name: min(theirs[name], fastest(peers[name])) for name in rivals}
        one, every = measure(ours)
        mine = min(one, mine[0]), min(every, mine[1])
        if time.perf_counter() > deadline:
            break
    peer = min(theirs, key=theirs.__getitem__)
    return Row(work, query, peer, theirs[peer], mine, target, at_most)


def with_mean(rows: Iterable[Row], target: float | None) -> Iterator[Row]:
    """The rows, and then their geometric mean."""
    logs = []
    for row in rows:
        logs.append([math.log(x) for x in (row.theirs, *row.ours)])
        yield row
    theirs, one, every = (math.exp(sum(column) / len(column)) for column in zip(*logs, strict=True))
    yield Row("**Geometric mean**", "", "", theirs, (one, every), target)


def with_bands(rows: Iterable[Row], target: float) -> Iterator[Row]:
    """The rows, then their geometric means by how long the peer takes, and in all."""
    *found, overall = with_mean(rows, target)
    yield from found
    for name, low, high in ("under 0.05 ms", 0, 0.05), ("0.05 to 1 ms", 0.05, 1), ("over 1 ms", 1, math.inf):
        if band := [row for row in found if low <= row.theirs < high]:
            *_, mean = with_mean(band, None)
            held = f"{sum(row.holds for row in band)} of {len(band)} hold"
            yield mean._replace(work=f"Peer takes {name}", query=held)
    yield overall
