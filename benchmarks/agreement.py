"""The three queries of a sequence model, timed only once their answers agree with a peer's."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from benchmarks.timing import Row, compare

Answer = tuple[Any, ...]
Peers = Mapping[str, Mapping[str, Callable[[], Answer]]]
"""By query and name. Best path: (states,). Log Z: (log Z,). Marginals: (emission, transition, ...)."""


def queries(model: Callable[[], Any]) -> dict[str, Callable[[], Answer]]:
    """The public calls, from arrays to result."""

    def marginals() -> Answer:
        found = model().marginals()
        return found.emission, found.transition

    return {
        "best path": lambda: (model().best().states,),
        "log Z": lambda: (model().log_partition(),),
        "marginals": marginals,
    }


def agrees(ours: Answer, peer: Callable[[], Answer]) -> bool:
    """A scaled peer underflows on some inputs, and is then no rival."""
    try:
        with np.errstate(all="ignore"):
            theirs = peer()
    except ValueError:
        return False
    return all(np.allclose(a, b, rtol=1e-7, atol=1e-6) for a, b in zip(ours, theirs, strict=False))


def race(
    work: str, model: Callable[[], Any], peers: Peers, target: float, slow: Peers | None = None
) -> Iterator[Row]:
    """`slow` peers work in log space. They stand in where no faster one is right."""
    for query, ours in queries(model).items():
        if query not in peers:
            continue
        answer = ours()
        right = {name: peer for name, peer in peers[query].items() if agrees(answer, peer)}
        right = right or {
            name: peer for name, peer in (slow or {}).get(query, {}).items() if agrees(answer, peer)
        }
        if not right:
            raise AssertionError(f"{work}, {query}: no peer gives hyperdp's answer")
        yield compare(work, query, ours, right, target)
