"""The recurrences of span parsing and of dependency parsing. An item `[i, j]` covers the words i to j."""

from __future__ import annotations

import functools

from hyperdp.graph import Hypergraph
from hyperdp.recurrence import grid, maximum, recurrence


@recurrence(span="words words labels", emission="words labels")
def cky(span, emission):
    n, L = emission.shape
    name, tree = grid(n, n), grid(n, n)
    for i in range(n):
        tree[i, i] = maximum(emission[i, a] for a in range(L))
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            name[i, j] = maximum(span[i, j, a] for a in range(L))
            tree[i, j] = maximum(tree[i, k] + tree[k + 1, j] for k in range(i, j)) + name[i, j]
    return tree[0, n - 1]


@functools.cache
def cky_chart() -> Hypergraph:
    return cky.chart("words")


def attach(arc, word, head, L):
    """Row `word` of `arc` has L labels for each head. Head -1 is the root."""
    first = (head + 1) * L
    return arc[word, first] if L == 1 else maximum(arc[word, first + label] for label in range(L))


def eisner(arc, L, single_root):
    """A span of `right` has its head first, and one of `left` has it last. `facing` joins one of each."""
    n = len(arc)
    left, right, facing, left_arc, right_arc = grid(n, n), grid(n, n), grid(n, n), grid(n, n), grid(n, n)
    for i in range(n):
        left[i, i], right[i, i] = 0, 0
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            facing[i, j] = maximum(right[i, k] + left[k + 1, j] for k in range(i, j))
            left_arc[i, j] = facing[i, j] + attach(arc, i, j, L)
            right_arc[i, j] = facing[i, j] + attach(arc, j, i, L)
            left[i, j] = maximum(left[i, k] + left_arc[k, j] for k in range(i, j))
            right[i, j] = maximum(right_arc[i, k + 1] + right[k + 1, j] for k in range(i, j))
    if single_root:
        return maximum(left[0, r] + right[r, n - 1] + attach(arc, r, -1, L) for r in range(n))
    rooted, forest = grid(n), grid(n + 1)
    forest[0] = 0
    for r in range(n):
        rooted[r] = maximum(forest[i] + left[i, r] for i in range(r + 1)) + attach(arc, r, -1, L)
        forest[r + 1] = maximum(rooted[i] + right[i, r] for i in range(r + 1))
    return forest[n]


@functools.lru_cache(64)
def eisner_chart(labels: int, single_root: bool) -> Hypergraph:
    function = recurrence(arc=f"words {labels}*words+{labels}")(eisner)
    return function.chart("words", L=labels, single_root=single_root)
