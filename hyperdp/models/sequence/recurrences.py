"""The recurrences of chains and duration models, for whole sequences and for a stretch of a stream."""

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
from hyperdp.models.sequence.transitions import Moves
from hyperdp.recurrence import grid, maximum, recurrence


def viterbi(emission, transition, initial, final, first, source):
    T, N = emission.shape
    start, state = grid(), grid(T, N)
    start[()] = 0
    for s in range(N):
        state[0, s] = start[()] + initial[s] + emission[0, s]
    for t in range(1, T):
        move = transition if transition.ndim == (2 if source is None else 1) else transition[t]
        for s in range(N):
            if source is None:
                entry = maximum(state[t - 1, r] + move[r, s] for r in range(N))
            else:  # a sparse table lists the moves into s from first[s] on
                entry = maximum(state[t - 1, source[e]] + move[e] for e in range(first[s], first[s + 1]))
            state[t, s] = entry + emission[t, s]
    return maximum(state[T - 1, s] + final[s] for s in range(N))


@functools.lru_cache(64)
def chain_chart(moves: Moves) -> Hypergraph:
    N = moves.states()
    transition = " ".join(map(str, moves.shape("frames", N)))
    function = recurrence(emission=f"frames {N}", transition=transition, initial=f"{N}", final=f"{N}")(
        viterbi
    )
    return function.chart("frames", first=moves.first, source=moves.source)


@functools.lru_cache(64)
def duration_chart(
    moves: Moves, per_frame: bool, left: bool, right: bool, has_tail: bool, filters: bool = False
) -> Hypergraph:
    """The hidden semi-Markov recurrence, with items for censoring and for segments longer than D.

        begin[t, s] = max over r of  end[t - 1, r] + transition[r, s]
        end[t, s]   = max over d of  begin[t - d, s] + duration[s, d] + emission[t - d .. t, s]

    It is built rule by rule, since which items exist depends on the options.
    """
    T, N, D = Length("frames"), moves.states(), Size("durations")
    shapes = {"emission": (T, N), "transition": moves.shape(T, N), "duration": (T,) * per_frame + (N, D)}
    shapes |= dict.fromkeys(["initial", "final", "tail"][: 2 + has_tail], (N,))
    if left or right:
        shapes |= dict.fromkeys(["survival", "excess"], (T,) * (per_frame and filters) + (N, D))
        shapes |= {"rate": (T,) * (per_frame and filters) + (N,), "beyond": (N,)}
    ids = Labels(**shapes)
    at = Items(
        start=(),
        begin=(T, N),  # a segment starts at this frame
        end=(T, N),  # a segment ends with this frame
        **({"opening": (D, N)} if left else {}),  # the censored first segment lasts to this frame
        **({"window": (T, N)} if has_tail else {}),  # a segment has lasted D + 1 frames
        **({"long": (T, N)} if has_tail else {}),  # or more
        **({"within": (T, N)} if filters else {}),  # a segment is under way
        **({"last": (N,)} if right else {}),  # the censored last segment
        root=(),
    )
    s, c = Axis(N), ChartBuilder(at, ids)

    def close(item: Grid, t: Any, lengths: Grid, first_lengths: Grid) -> None:
        """A segment up to frame t. `first_lengths` weighs one that began before the first frame."""
        first = Axis(t, least(t + 1, D))
        ways = [_segment(at, ids, t, s, Axis(least(t if left else t + 1, D)), lengths)]
        ways += [(at.opening[first, s], product(first_lengths[s, first]))] if left else []
        if has_tail and per_frame:  # the window has paid for the duration, since only it knows the start
            ways += [(at.long[t, s], product() if lengths is ids.duration else product(ids.beyond[s]))]
        elif has_tail:
            ways += [(at.long[t, s], product(lengths[s, D - 1]))]
        c.set(item, [[tail] for tail, _ in ways], labels=[labels for _, labels in ways])

    def frame(t: Any) -> None:
        if has_tail:
            full, before = Axis(D, least(t, D) + 1), Axis(least(t, 1))
            seen = running(ids.emission[t - full, s])
            entry = product(ids.duration[t - full, s, D - 1], seen) if per_frame else seen
            c.set_t(at.window[t, s], at.begin[t - full, s], labels=entry)
            _outlast(c, ids, t, s, at.long[t, s], at.window[t, s], at.long[t - 1 - before, s])
        close(at.end[t, s], t, ids.duration, ids.survival if left else ids.duration)
        if filters:
            close(at.within[t, s], t, ids.survival, ids.excess)

    c.init(at.start)
    if left:
        c.set_t(at.begin[0, s], at.start, labels=product(ids.initial[s], ids.rate[s], ids.beyond[s]))
        c.set_t(at.opening[0, s], at.start, labels=product(ids.initial[s], ids.rate[s], ids.emission[0, s]))
        with c.repeat(1, least(T, D)) as t:
            c.set_t(at.opening[t, s], at.opening[t - 1, s], labels=ids.emission[t, s])
    else:
        c.set_t(at.begin[0, s], at.start, labels=ids.initial[s])
    frame(0)
    with c.repeat(1, T) as t:
        previous, move = moves.into(ids.transition, t, s)
        c.set_t(at.begin[t, s], at.end[t - 1, previous], labels=move)
        frame(t)
    if right:
        close(at.last[s], T - 1, ids.survival, ids.excess)
    c.set_t(at.root, at.last[s] if right else at.end[T - 1, s], labels=ids.final[s])
    return c.finish()


@functools.lru_cache(64)
def stream_chart(moves: Moves, filters: bool) -> Hypergraph:
    """The same segments, after leaves that carry what came before. Row u is the place after u frames.

    The first K rows of `begin` and `long` are given. Scores are added in the order of `duration_chart`,
    so that even rounding breaks ties the same way.
    """
    T, K, N, D = Length("frames"), Length("given"), moves.states(), Size("durations")
    ids = Labels(
        emission=(T, N),
        begin=(K, N),
        long=(K, N),
        transition=moves.shape(T, N),
        duration=(N, D),
        tail=(N,),
        closing=(N, D),  # weighs the length so far of a segment that is under way
        excess=(N, D),
        final=(N,),
    )
    # `span` has the emissions of the last D + 1 frames; `lasting` is `within` times the frames to go.
    grids = ["span", "begin", "window", "long", "end", *["within", "lasting"] * filters]
    at = Items(start=(), **dict.fromkeys(grids, (T + 1, N)), last=(N,), root=())
    s, given, c = Axis(N), Axis(least(K, T + 1)), ChartBuilder(at, ids)

    def close(item: Grid, t: Any, lengths: Grid) -> None:
        begin, labels = _segment(at, ids, t, s, Axis(least(t + 1, D)), lengths)
        c.set(item, [[begin], [at.long[t + 1, s]]], labels=[labels, product(lengths[s, D - 1])])

    c.init(at.start)
    c.set_t(at.begin[given, s], at.start, labels=ids.begin[given, s])
    c.set_t(at.long[given, s], at.start, labels=ids.long[given, s])
    with c.repeat(0, T) as t:
        full = Axis(D, least(t, D) + 1)
        c.set_t(at.span[t + 1, s], at.start, labels=running(ids.emission[t - full, s]))
    with c.repeat(K - 1, T) as t:
        c.set_t(at.window[t + 1, s], at.begin[t - Axis(D, least(t, D) + 1), s], at.span[t + 1, s])
        _outlast(c, ids, t, s, at.long[t + 1, s], at.window[t + 1, s], at.long[t, s])
        close(at.end[t + 1, s], t, ids.duration)
        if filters:
            close(at.within[t + 1, s], t, ids.closing)
            close(at.lasting[t + 1, s], t, ids.excess)
        previous, move = moves.into(ids.transition, t, s)
        c.set_t(at.begin[t + 1, s], at.end[t + 1, previous], labels=move)
    close(at.last[s], T - 1, ids.closing)
    c.set_t(at.root, at.last[s], labels=ids.final[s])
    return c.finish()


def _segment(at: Items, ids: Labels, t: Any, s: Axis, d: Axis, lengths: Grid) -> tuple[Any, Any]:
    """The tail and the labels of a segment of d + 1 frames that ends with frame t."""
    length = lengths[t - d, s, d] if len(lengths.shape) == 3 else lengths[s, d]
    return at.begin[t - d, s], product(length, running(ids.emission[t - d, s]))


def _outlast(c: ChartBuilder, ids: Labels, t: Any, s: Axis, long: Any, window: Any, before: Any) -> None:
    """A segment of more than D frames has just reached D + 1, or goes on through frame t."""
    c.set(long, [[window], [before]], labels=[ids.tail[s], product(ids.tail[s], ids.emission[t, s])])
