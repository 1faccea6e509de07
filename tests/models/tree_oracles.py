"""Brute-force enumeration of trees. A constituency tree is a tuple of (first, last, label) in preorder."""

import itertools
import math

import numpy as np

from tests.models.oracles import Enumeration, Factor, entry

IMPOSSIBLE = Factor(-math.inf, [])


def enumerate_cky(span):
    tables = {"span": np.asarray(span, float)}

    def trees(i, j):
        below = [a + b for k in range(i, j) for a in trees(i, k) for b in trees(k + 1, j)] or [()]
        return [((i, j, label), *rest) for rest in below for label in range(tables["span"].shape[-1])]

    found = trees(0, len(span) - 1) if len(span) else [()]
    return Enumeration(tables, {tree: [entry(tables, "span", *node) for node in tree] for tree in found})


def is_projective(heads):
    """Every word descends from the root, and from the head of each arc that passes over it."""

    def ancestors(word):
        line = [word]
        while line[-1] and len(line) <= len(heads):
            line.append(heads[line[-1] - 1])
        return line

    return all(
        0 in ancestors(word)
        and all(head in ancestors(x) for x in range(min(head, word) + 1, max(head, word)))
        for word, head in enumerate(heads, 1)
    )


def enumerate_eisner(arc, single_root):
    """Structures are all tuples of heads, trees or not."""
    tables, n = {"arc": np.asarray(arc, float)}, len(arc) - 1
    structures = {
        heads: [entry(tables, "arc", head, word) for word, head in enumerate(heads, 1)]
        if is_projective(heads) and (heads.count(0) < 2 or not single_root)
        else [IMPOSSIBLE]
        for heads in itertools.product(range(n + 1), repeat=n)
    }
    return Enumeration(tables, structures)


def enumerate_dense(**tables):
    """Among ties a word on the left comes first, and a word on the right last; then the lowest symbols."""
    tables = {name: np.asarray(table, float) for name, table in tables.items()}
    (n, P), (N, S, _) = tables["emission"].shape, tables["rule"].shape

    def trees(i, j, a):
        if i == j:
            return [(((i, i, a),), [entry(tables, "emission", i, a - S + P)])] if a >= S - P else []
        splits = itertools.product(range(i, j), range(S), range(S)) if a < N else []
        return [
            (((i, j, a), *left, *right), [entry(tables, "rule", a, b, c), *x, *y])
            for k, b, c in sorted(splits, key=lambda s: (s[0] > i, s[0] == j - 1, s[1], s[2], s[0]))
            for left, x in trees(i, k, b)
            for right, y in trees(k + 1, j, c)
        ]

    found = (
        {tree: [entry(tables, "root", a), *x] for a in range(N) for tree, x in trees(0, n - 1, a)}
        if n
        else {(): []}
    )
    return Enumeration(tables, found)


def enumerate_sparse(rules, symbols, words, rule):
    """`rules` are (parent, children), where words are in lower case. The first one's parent is the start."""
    tables = {"rule": np.asarray(rule, float)}

    def cover(children, i, stop):
        if not children or stop - i < len(children):
            return [((), [])] if not children and i == stop else []
        return [
            (a + b, x + y)
            for k in range(i + 1, stop - len(children) + 2)
            for b, y in cover(children[1:], k, stop)
            for a, x in trees(children[0], i, k)
        ]

    def trees(symbol, i, stop):
        if symbol.islower():
            return [((), [])] if words[i:stop] == [symbol] else []
        return [
            (((i, stop - 1, symbols.index(symbol)), *below), [entry(tables, "rule", number), *factors])
            for number, (parent, children) in enumerate(rules)
            if parent == symbol
            for below, factors in cover(children, i, stop)
        ]

    return Enumeration(tables, dict(trees(rules[0][0], 0, len(words))) if words else {(): []})
