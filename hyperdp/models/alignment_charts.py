"""The recurrences of pairwise alignment.

An item `[t, i]` has read `i` letters of the first sequence and `t - i` of the second. The items of one
`t` do not depend on each other, so they are set together. Lengths count prefixes, the empty one too.
"""

from __future__ import annotations

import functools
from typing import Any

from hyperdp.graph import Axis, ChartBuilder, Grid, Hypergraph, Items, Labels, Length, greatest, least

ROWS, COLUMNS = Length("rows"), Length("columns")
DELETE, INSERT = 0, 1

_DIAGONALS = ROWS + COLUMNS - 1
_SCORE, _WAVEFRONT, _CORNER = (ROWS - 1, COLUMNS - 1), (_DIAGONALS, ROWS), (_DIAGONALS - 1, ROWS - 1)


def _inner(t: Any) -> Axis:
    """The items of a diagonal that have read some of each sequence."""
    return Axis(greatest(1, t - COLUMNS + 1), least(ROWS, t))


def _forbid(c: ChartBuilder, ids: Labels, *items: Grid) -> None:
    for item in items:
        c.set_t(item, labels=ids.score[Axis(0), 0])


@functools.cache
def linear() -> Hypergraph:
    """Needleman and Wunsch's global alignment, and edit distance."""
    ids, at = Labels(score=_SCORE, gap=(2,)), Items(cell=_WAVEFRONT)
    c = ChartBuilder(at, ids)
    c.init(at.cell[0, 0])
    with c.repeat(1, ROWS) as t:
        c.set_t(at.cell[t, t], at.cell[t - 1, t - 1], labels=ids.gap[DELETE])
    with c.repeat(1, COLUMNS) as t:
        c.set_t(at.cell[t, 0], at.cell[t - 1, 0], labels=ids.gap[INSERT])
    with c.repeat(2, _DIAGONALS) as t:
        i = _inner(t)
        c.set(
            at.cell[t, i],
            [[at.cell[t - 2, i - 1]], [at.cell[t - 1, i - 1]], [at.cell[t - 1, i]]],
            labels=[ids.score[i - 1, t - i - 1], ids.gap[DELETE], ids.gap[INSERT]],
        )
    return c.finish(root=at.cell[_CORNER])


@functools.cache
def affine(is_local: bool, has_extend: bool) -> Hypergraph:
    """Gotoh's alignment. An item's grid is the kind of its last column, so each alignment has one path."""
    ids = Labels(score=_SCORE, gap=(2,), **({"extend": (2,)} if has_extend else {}))
    at = Items(start=(), pair=_WAVEFRONT, delete=_WAVEFRONT, insert=_WAVEFRONT, root=())
    kinds, extend = (at.pair, at.delete, at.insert), ids.extend if has_extend else ids.gap
    c = ChartBuilder(at, ids)

    def gap(kind: Grid, side: int, t: Any, i: Any) -> None:
        tails = [[before[t - 1, i - int(side == DELETE)]] for before in kinds]
        c.set(kind[t, i], tails, labels=[(extend if before is kind else ids.gap)[side] for before in kinds])

    pair, delete, insert = kinds
    c.init(at.start)
    if is_local:
        _forbid(c, ids, pair[0, 0])
    else:
        c.set_t(pair[0, 0], at.start)
    _forbid(c, ids, delete[0, 0], insert[0, 0])
    with c.repeat(1, ROWS) as t:
        gap(delete, DELETE, t, t)
        _forbid(c, ids, pair[t, t], insert[t, t])
    with c.repeat(1, COLUMNS) as t:
        gap(insert, INSERT, t, 0)
        _forbid(c, ids, pair[t, 0], delete[t, 0])
    with c.repeat(2, _DIAGONALS) as t:
        i = _inner(t)
        tails = [[at.start]] * is_local + [[before[t - 2, i - 1]] for before in kinds]
        c.set(pair[t, i], tails, labels=[ids.score[i - 1, t - i - 1]] * len(tails))
        gap(delete, DELETE, t, i)
        gap(insert, INSERT, t, i)
    end = Axis(2, _DIAGONALS)
    c.set(
        at.root, [[at.start], [pair[end, _inner(end)]]] if is_local else [[kind[_CORNER]] for kind in kinds]
    )
    return c.finish(root=at.root)


@functools.cache
def warping() -> Hypergraph:
    """Dynamic time warping: a path pays for each cell that it enters."""
    ids, at = Labels(score=_SCORE), Items(cell=_WAVEFRONT)
    c = ChartBuilder(at, ids)
    c.init(at.cell[0, 0])
    with c.repeat(1, ROWS) as t:
        _forbid(c, ids, at.cell[t, t])
    with c.repeat(1, COLUMNS) as t:
        _forbid(c, ids, at.cell[t, 0])
    with c.repeat(2, _DIAGONALS) as t:
        i = _inner(t)
        c.set(
            at.cell[t, i],
            [[at.cell[t - 2, i - 1]], [at.cell[t - 1, i - 1]], [at.cell[t - 1, i]]],
            labels=[ids.score[i - 1, t - i - 1]] * 3,
        )
    return c.finish(root=at.cell[_CORNER])
