"""The recurrences of pairwise alignment.

An item `[t, i]` has read `i` letters of the first sequence and `t - i` of the second. The items of one
`t` do not depend on each other, so they are set together. Lengths count prefixes, the empty one too.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from hyperdp.graph import Axis, ChartBuilder, Grid, Hypergraph, Items, Labels, Length, greatest, least

ROWS, COLUMNS = Length("rows"), Length("columns")
DELETE, INSERT = 0, 1

_DIAGONALS = ROWS + COLUMNS - 1
_SCORE, _CORNER = (ROWS - 1, COLUMNS - 1), (_DIAGONALS - 1, ROWS - 1)


@dataclasses.dataclass(frozen=True)
class _Cells:
    """A grid of items `[t, i]`. If the first sequence is the longer, it stores them by `t - i`."""

    grid: Grid
    is_tall: bool

    def __getitem__(self, cell: tuple[Any, Any]) -> Any:
        t, i = cell
        return self.grid[t, t - i if self.is_tall else i]


def _wavefront(is_tall: bool) -> tuple[Any, Any]:
    return _DIAGONALS, COLUMNS if is_tall else ROWS


def _inner(t: Any, is_tall: bool) -> Any:
    """The items of a diagonal that have read some of each sequence."""
    own, other = (COLUMNS, ROWS) if is_tall else (ROWS, COLUMNS)
    stored = Axis(greatest(1, t - other + 1), least(own, t))
    return t - stored if is_tall else stored


def _forbid(c: ChartBuilder, ids: Labels, *items: Grid) -> None:
    for item in items:
        c.set_t(item, labels=ids.score[Axis(0), 0])


@functools.cache
def linear(is_tall: bool) -> Hypergraph:
    """Needleman and Wunsch's global alignment, and edit distance."""
    ids, at = Labels(score=_SCORE, gap=(2,)), Items(cell=_wavefront(is_tall))
    c, cell = ChartBuilder(at, ids), _Cells(at.cell, is_tall)
    c.init(cell[0, 0])
    with c.repeat(1, ROWS) as t:
        c.set_t(cell[t, t], cell[t - 1, t - 1], labels=ids.gap[DELETE])
    with c.repeat(1, COLUMNS) as t:
        c.set_t(cell[t, 0], cell[t - 1, 0], labels=ids.gap[INSERT])
    with c.repeat(2, _DIAGONALS) as t:
        i = _inner(t, is_tall)
        c.set(
            cell[t, i],
            [[cell[t - 2, i - 1]], [cell[t - 1, i - 1]], [cell[t - 1, i]]],
            labels=[ids.score[i - 1, t - i - 1], ids.gap[DELETE], ids.gap[INSERT]],
        )
    return c.finish(root=cell[_CORNER])


@functools.cache
def affine(is_local: bool, has_extend: bool, is_tall: bool) -> Hypergraph:
    """Gotoh's alignment. An item's grid is the kind of its last column, so each alignment has one path."""
    ids = Labels(score=_SCORE, gap=(2,), **({"extend": (2,)} if has_extend else {}))
    at = Items(
        start=(), pair=_wavefront(is_tall), delete=_wavefront(is_tall), insert=_wavefront(is_tall), root=()
    )
    kinds = [_Cells(grid, is_tall) for grid in (at.pair, at.delete, at.insert)]
    extend = ids.extend if has_extend else ids.gap
    c = ChartBuilder(at, ids)

    def gap(kind: _Cells, side: int, t: Any, i: Any) -> None:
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
        i = _inner(t, is_tall)
        tails = [[at.start]] * is_local + [[before[t - 2, i - 1]] for before in kinds]
        c.set(pair[t, i], tails, labels=[ids.score[i - 1, t - i - 1]] * len(tails))
        gap(delete, DELETE, t, i)
        gap(insert, INSERT, t, i)
    end = Axis(2, _DIAGONALS)
    c.set(
        at.root,
        [[at.start], [pair[end, _inner(end, is_tall)]]] if is_local else [[kind[_CORNER]] for kind in kinds],
    )
    return c.finish(root=at.root)


@functools.cache
def warping(is_tall: bool) -> Hypergraph:
    """Dynamic time warping: a path pays for each cell that it enters."""
    ids, at = Labels(score=_SCORE), Items(cell=_wavefront(is_tall))
    c, cell = ChartBuilder(at, ids), _Cells(at.cell, is_tall)
    c.init(cell[0, 0])
    with c.repeat(1, ROWS) as t:
        _forbid(c, ids, cell[t, t])
    with c.repeat(1, COLUMNS) as t:
        _forbid(c, ids, cell[t, 0])
    with c.repeat(2, _DIAGONALS) as t:
        i = _inner(t, is_tall)
        c.set(
            cell[t, i],
            [[cell[t - 2, i - 1]], [cell[t - 1, i - 1]], [cell[t - 1, i]]],
            labels=[ids.score[i - 1, t - i - 1]] * 3,
        )
    return c.finish(root=cell[_CORNER])
