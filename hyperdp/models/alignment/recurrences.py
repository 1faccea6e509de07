"""The recurrences of pairwise alignment and of CTC.

An item `[i, j]` has read i letters of the first sequence and j of the second. `maximum()` has no
alternative, so no path reaches its item. Sizes count prefixes, the empty one too.
"""

from __future__ import annotations

import functools
from typing import Literal

from hyperdp.graph import Hypergraph
from hyperdp.recurrence import grid, maximum, recurrence

DELETE, INSERT = 0, 1
Source = Literal["matrix", "letters", "signal", "features"]
_SHAPES: dict[Source, dict[str, str]] = {
    "matrix": {"score": "rows-1 columns-1"},
    "letters": {"score": "x_letters y_letters", "x": "rows-1", "y": "columns-1"},
    "signal": {"x": "rows-1", "y": "columns-1"},
    "features": {"x": "rows-1 features", "y": "columns-1 features"},
}


def paired(score, x, y, i, j):
    """The score of position i with position j: from a matrix, by their letters, or by their distance."""
    if score is not None:
        return score[i, j] if x is None else score[x[i], y[j]]
    if x.ndim == 1:
        return -((x[i] - y[j]) ** 2)
    return -sum((x[i, f] - y[j, f]) ** 2 for f in range(x.shape[1]))


def in_band(first, last, i, width):
    """The positions from `first` to `last` that are less than `width` from i."""
    if width is None:
        return range(first, last + 1)
    return range(max(first, i - width + 1), min(last + 1, i + width))


def gapped(item, score, is_paid):
    return item + score if is_paid else item


def needleman_wunsch(score, x, y, gap, width, free_x, free_y):
    n, m = score.shape if x is None else (len(x), len(y))
    cell = grid(n + 1, m + 1)
    cell[0, 0] = 0
    for i in in_band(1, n, 0, width):
        cell[i, 0] = gapped(cell[i - 1, 0], gap[DELETE], not free_x)
    for j in in_band(1, m, 0, width):
        cell[0, j] = gapped(cell[0, j - 1], gap[INSERT], not free_y)
    for i in range(1, n + 1):
        for j in in_band(1, m, i, width):
            cell[i, j] = maximum(
                cell[i - 1, j - 1] + paired(score, x, y, i - 1, j - 1),
                gapped(cell[i - 1, j], gap[DELETE], not free_x or j < m),
                gapped(cell[i, j - 1], gap[INSERT], not free_y or i < n),
            )
    return cell[n, m]


def gotoh(score, x, y, gap, extend, width, free_x, free_y, is_local):
    """An item's grid is the kind of its last column, so each alignment has one path."""
    n, m = score.shape if x is None else (len(x), len(y))
    pair, delete, insert = grid(n + 1, m + 1), grid(n + 1, m + 1), grid(n + 1, m + 1)
    extend = gap if extend is None else extend
    start = 0 if is_local else maximum()
    pair[0, 0], delete[0, 0], insert[0, 0] = maximum() if is_local else 0, maximum(), maximum()
    for i in in_band(1, n, 0, width):
        opened = gapped(pair[i - 1, 0], gap[DELETE], not free_x)
        delete[i, 0] = maximum(opened, gapped(delete[i - 1, 0], extend[DELETE], not free_x))
        pair[i, 0], insert[i, 0] = maximum(), maximum()
    for j in in_band(1, m, 0, width):
        opened = gapped(pair[0, j - 1], gap[INSERT], not free_y)
        insert[0, j] = maximum(opened, gapped(insert[0, j - 1], extend[INSERT], not free_y))
        pair[0, j], delete[0, j] = maximum(), maximum()
    for i in range(1, n + 1):
        for j in in_band(1, m, i, width):
            before = maximum(start, pair[i - 1, j - 1], delete[i - 1, j - 1], insert[i - 1, j - 1])
            pair[i, j] = before + paired(score, x, y, i - 1, j - 1)
            is_paid = not free_x or j < m
            delete[i, j] = maximum(
                gapped(pair[i - 1, j], gap[DELETE], is_paid),
                gapped(delete[i - 1, j], extend[DELETE], is_paid),
                gapped(insert[i - 1, j], gap[DELETE], is_paid),
            )
            is_paid = not free_y or i < n
            insert[i, j] = maximum(
                gapped(pair[i, j - 1], gap[INSERT], is_paid),
                gapped(delete[i, j - 1], gap[INSERT], is_paid),
                gapped(insert[i, j - 1], extend[INSERT], is_paid),
            )
    if not is_local:
        return maximum(pair[n, m], delete[n, m], insert[n, m])
    ending = grid(n + m + 1)  # by diagonal, so that a long alignment need not keep its earlier ones
    for t in range(2, n + m + 1):
        low, high = (1, n) if width is None else ((t - width + 2) // 2, (t + width - 1) // 2)
        ending[t] = maximum(pair[i, t - i] for i in range(max(1, t - m, low), min(n, t - 1, high) + 1))
    return maximum(0, maximum(ending[t] for t in range(2, n + m + 1)))


def time_warping(score, x, y, width, free_x, free_y):
    """A path pays for each cell that it enters. With free ends, it may start and stop along a side."""
    n, m = score.shape if x is None else (len(x), len(y))
    cell = grid(n + 1, m + 1)
    cell[0, 0] = 0
    for i in in_band(1, n, 0, width):
        cell[i, 0] = maximum()
    for j in in_band(1, m, 0, width):
        cell[0, j] = maximum()
    for i in range(1, n + 1):
        for j in in_band(1, m, i, width):
            in_row = 0 if free_y and i <= 1 and j > 1 else maximum()
            in_column = 0 if free_x and j <= 1 and i > 1 else maximum()
            before = maximum(in_row, in_column, cell[i - 1, j - 1], cell[i - 1, j], cell[i, j - 1])
            cell[i, j] = before + paired(score, x, y, i - 1, j - 1)
    in_row, in_column = maximum(), maximum()
    if free_y:
        last_row = grid(m + 1)
        for j in range(1, m):
            last_row[j] = cell[n, j]
        in_row = maximum(last_row[j] for j in range(1, m))
    if free_x:
        last_column = grid(n + 1)
        for i in range(1, n):
            last_column[i] = cell[i, m]
        in_column = maximum(last_column[i] for i in range(1, n))
    return maximum(in_row, in_column, cell[n, m])


@functools.cache
def alignment_chart(
    source: Source, mode: str, has_extend: bool, has_band: bool, free_ends: str | None
) -> Hypergraph:
    """With a band, it has the size `width`, which is one more than the band."""
    shapes = _SHAPES[source] | dict.fromkeys(["gap", "extend"][: (mode != "dtw") + has_extend], "2")
    absent = [*{"score", "x", "y"}.difference(shapes), *["width"] * (not has_band)]
    options = dict.fromkeys(absent) | {f"free_{side}": free_ends in (side, "both") for side in "xy"}
    function = time_warping if mode == "dtw" else needleman_wunsch
    if has_extend or mode == "local":
        options |= {"is_local": mode == "local"} | ({} if has_extend else {"extend": None})
        return recurrence(**shapes)(gotoh).chart("rows", "columns", **options)
    return recurrence(**shapes)(function).chart("rows", "columns", **options)


def spellings(emission, differs, symbols, low, high):
    """After t frames, k tokens are spelled, with k from `low[t]` to below `high[t]` if those are given.

    `symbols` holds the blank and then the target. Without it, `emission` has a column for each of those.
    """
    T, K = len(emission), len(differs)
    blank, token = grid(T + 1, K), grid(T + 1, K)
    blank[0, 0], token[0, 0] = 0, maximum()
    for k in range(1, K):
        blank[0, k], token[0, k] = maximum(), maximum()
    for t in range(1, T + 1):
        first, stop = (0, K) if low is None else (max(low[t], 0), min(high[t], K))
        token[t, 0] = maximum()
        for k in range(first, stop):
            seen = emission[t - 1, 0 if symbols is None else symbols[0]]
            blank[t, k] = maximum(blank[t - 1, k], token[t - 1, k]) + seen
        for k in range(max(first, 1), stop):
            before = maximum(token[t - 1, k], blank[t - 1, k - 1], token[t - 1, k - 1] + differs[k])
            token[t, k] = before + emission[t - 1, k if symbols is None else symbols[k]]
    return maximum(blank[T, K - 1], token[T, K - 1])


@functools.cache
def ctc_chart(looks_up: bool, has_band: bool) -> Hypergraph:
    shapes = {"emission": "frames-1 vocabulary" if looks_up else "frames-1 tokens", "differs": "tokens"}
    shapes |= ({"symbols": "tokens"} if looks_up else {}) | dict.fromkeys(
        ["low", "high"] * has_band, "frames"
    )
    absent = dict.fromkeys({"symbols", "low", "high"}.difference(shapes))
    return recurrence(**shapes)(spellings).chart("frames", "tokens", **absent)
