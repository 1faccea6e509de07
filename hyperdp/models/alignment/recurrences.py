"""The recurrences of pairwise alignment and of CTC.

An item `[i, j]` has read i letters of the first sequence and j of the second. `maximum()` has no
alternative, so no path reaches its item. Sizes count prefixes, the empty one too.
"""

from __future__ import annotations

import functools

from hyperdp.graph import Hypergraph
from hyperdp.recurrence import grid, maximum, recurrence

DELETE, INSERT = 0, 1
_SCORE = "rows-1 columns-1"


@recurrence(score=_SCORE, gap="2")
def needleman_wunsch(score, gap):
    n, m = score.shape
    cell = grid(n + 1, m + 1)
    cell[0, 0] = 0
    for i in range(1, n + 1):
        cell[i, 0] = cell[i - 1, 0] + gap[DELETE]
    for j in range(1, m + 1):
        cell[0, j] = cell[0, j - 1] + gap[INSERT]
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cell[i, j] = maximum(
                cell[i - 1, j - 1] + score[i - 1, j - 1],
                cell[i - 1, j] + gap[DELETE],
                cell[i, j - 1] + gap[INSERT],
            )
    return cell[n, m]


@recurrence(score=_SCORE, gap="2", extend="2")
def gotoh(score, gap, extend, is_local):
    """An item's grid is the kind of its last column, so each alignment has one path."""
    n, m = score.shape
    pair, delete, insert = grid(n + 1, m + 1), grid(n + 1, m + 1), grid(n + 1, m + 1)
    extend = gap if extend is None else extend
    start = 0 if is_local else maximum()
    pair[0, 0], delete[0, 0], insert[0, 0] = maximum() if is_local else 0, maximum(), maximum()
    for i in range(1, n + 1):
        delete[i, 0] = maximum(pair[i - 1, 0] + gap[DELETE], delete[i - 1, 0] + extend[DELETE])
        pair[i, 0], insert[i, 0] = maximum(), maximum()
    for j in range(1, m + 1):
        insert[0, j] = maximum(pair[0, j - 1] + gap[INSERT], insert[0, j - 1] + extend[INSERT])
        pair[0, j], delete[0, j] = maximum(), maximum()
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            before = maximum(start, pair[i - 1, j - 1], delete[i - 1, j - 1], insert[i - 1, j - 1])
            pair[i, j] = before + score[i - 1, j - 1]
            delete[i, j] = maximum(
                pair[i - 1, j] + gap[DELETE],
                delete[i - 1, j] + extend[DELETE],
                insert[i - 1, j] + gap[DELETE],
            )
            insert[i, j] = maximum(
                pair[i, j - 1] + gap[INSERT],
                delete[i, j - 1] + gap[INSERT],
                insert[i, j - 1] + extend[INSERT],
            )
    if is_local:  # by diagonals, so that the earliest end wins a tie
        ends = maximum(
            pair[i, t - i] for t in range(2, n + m + 1) for i in range(max(1, t - m), min(n + 1, t))
        )
        return maximum(0, ends)
    return maximum(pair[n, m], delete[n, m], insert[n, m])


@recurrence(score=_SCORE)
def time_warping(score):
    """A path pays for each cell that it enters."""
    n, m = score.shape
    cell = grid(n + 1, m + 1)
    cell[0, 0] = 0
    for i in range(1, n + 1):
        cell[i, 0] = maximum()
    for j in range(1, m + 1):
        cell[0, j] = maximum()
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cell[i, j] = maximum(cell[i - 1, j - 1], cell[i - 1, j], cell[i, j - 1]) + score[i - 1, j - 1]
    return cell[n, m]


@functools.cache
def alignment_chart(mode: str, has_extend: bool) -> Hypergraph:
    if mode == "dtw":
        return time_warping.chart("rows", "columns")
    if has_extend:
        return gotoh.chart("rows", "columns", is_local=mode == "local")
    if mode == "local":
        return gotoh.chart("rows", "columns", is_local=True, extend=None)
    return needleman_wunsch.chart("rows", "columns")


@recurrence(emission="frames-1 tokens", differs="tokens")
def spellings(emission, differs):
    """After t frames, k tokens are spelled. Column 0 of `emission` is the blank, and k the k-th token."""
    T, K = emission.shape
    blank, token = grid(T + 1, K), grid(T + 1, K)
    blank[0, 0], token[0, 0] = 0, maximum()
    for k in range(1, K):
        blank[0, k], token[0, k] = maximum(), maximum()
    for t in range(1, T + 1):
        token[t, 0] = maximum()
        for k in range(K):
            blank[t, k] = maximum(blank[t - 1, k], token[t - 1, k]) + emission[t - 1, 0]
        for k in range(1, K):
            before = maximum(token[t - 1, k], blank[t - 1, k - 1], token[t - 1, k - 1] + differs[k])
            token[t, k] = before + emission[t - 1, k]
    return maximum(blank[T, K - 1], token[T, K - 1])


@functools.cache
def ctc_chart() -> Hypergraph:
    return spellings.chart("frames", "tokens")
