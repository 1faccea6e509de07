"""The charts for a stretch of a stream. Their leaves carry what came before it.

They add scores in the order of the offline charts, so that even rounding breaks ties the same way.
"""

from __future__ import annotations

import functools
from typing import Any

from hyperdp.graph import (
    Axis,
    ChartBuilder,
    Grid,
    Hypergraph,
    Items,
    Labels,
    Length,
    Size,
    least,
    product,
    running,
)


@functools.cache
def chain_chart() -> Hypergraph:
    T, N = Length("frames"), Size("states")
    ids = Labels(emission=(T, N), begin=(N,), transition=(N, N), final=(N,))
    at = Items(start=(), state=(T, N), root=())
    s, previous = Axis(N), Axis(N)

    c = ChartBuilder(at, ids)
    c.init(at.start)
    c.set_t(at.state[0, s], at.start, labels=product(ids.begin[s], ids.emission[0, s]))
    with c.repeat(1, T) as t:
        move = product(ids.transition[previous, s], ids.emission[t, s])
        c.set_t(at.state[t, s], at.state[t - 1, previous], labels=move)
    c.set_t(at.root, at.state[T - 1, s], labels=ids.final[s])
    return c.finish()


@functools.cache
def segment_chart(filters: bool) -> Hypergraph:
    """Row u of a grid of items is the place after u frames. The first K rows of two of them are given."""
    T, K, N, D = Length("frames"), Length("given"), Size("states"), Size("durations")
    ids = Labels(
        emission=(T, N),
        begin=(K, N),
        long=(K, N),
        transition=(N, N),
        duration=(N, D),
        tail=(N,),
        closing=(N, D),  # weighs the length so far of a segment that is under way
        excess=(N, D),
        final=(N,),
    )
    rows = (T + 1, N)
    at = Items(
        start=(),
        span=rows,  # the emissions of the last D + 1 frames
        begin=rows,  # a segment starts here
        window=rows,  # a segment has lasted D + 1 frames
        long=rows,  # or more
        end=rows,  # a segment ends here
        **({"within": rows, "lasting": rows} if filters else {}),  # one is under way; times its frames to go
        last=(N,),
        root=(),
    )
    s, previous, given = Axis(N), Axis(N), Axis(least(K, T + 1))
    c = ChartBuilder(at, ids)

    def close(item: Grid, t: Any, lengths: Grid) -> None:
        """A segment of each length up to frame t, shortest first."""
        d = Axis(least(t + 1, D))
        labels = [product(lengths[s, d], running(ids.emission[t - d, s])), product(lengths[s, D - 1])]
        c.set(item, [[at.begin[t - d, s]], [at.long[t + 1, s]]], labels=labels)

    c.init(at.start)
    c.set_t(at.begin[given, s], at.start, labels=ids.begin[given, s])
    c.set_t(at.long[given, s], at.start, labels=ids.long[given, s])
    with c.repeat(0, T) as t:
        full = Axis(D, least(t, D) + 1)
        c.set_t(at.span[t + 1, s], at.start, labels=running(ids.emission[t - full, s]))
    with c.repeat(K - 1, T) as t:
        full, stay = Axis(D, least(t, D) + 1), product(ids.tail[s], ids.emission[t, s])
        c.set_t(at.window[t + 1, s], at.begin[t - full, s], at.span[t + 1, s])
        c.set(at.long[t + 1, s], [[at.window[t + 1, s]], [at.long[t, s]]], labels=[ids.tail[s], stay])
        close(at.end[t + 1, s], t, ids.duration)
        if filters:
            close(at.within[t + 1, s], t, ids.closing)
            close(at.lasting[t + 1, s], t, ids.excess)
        c.set_t(at.begin[t + 1, s], at.end[t + 1, previous], labels=ids.transition[previous, s])
    close(at.last[s], T - 1, ids.closing)
    c.set_t(at.root, at.last[s], labels=ids.final[s])
    return c.finish()
