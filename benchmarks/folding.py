"""The loops of `loops.py` and `sums.py` for the two recurrences that fold RNA."""

import numpy as np
from numpy import inf

from benchmarks.loops import Array, Best, compiled
from benchmarks.sums import Sums

_B, _M, _M1 = range(3)
LOG_Z_A_BASE = 1.3
"""A guess, by which each base is scaled, as in ViennaRNA."""


@compiled
def nussinov(pair: Array, loop: int) -> Best:
    n = len(pair)
    S = np.zeros((n + 1, n + 1))
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n + 1):
            best = S[i, j - 1]
            for k in range(i, j - 1 - loop):
                best = max(best, S[i, k] + S[k + 1, j - 1] + pair[k, j - 1])
            S[i, j] = best
    spans, pairs = [(0, n)], []
    while spans:
        i, j = spans.pop()
        if j > i and S[i, j] == S[i, j - 1]:
            spans.append((i, j - 1))
            continue
        for k in range(i, j - 1 - loop):
            if S[i, j] == S[i, k] + S[k + 1, j - 1] + pair[k, j - 1]:
                pairs.append((k, j - 1))
                spans += [(i, k), (k + 1, j - 1)]
                break
    return S[0, n], pairs


@compiled
def nussinov_sums(pair: Array, loop: int) -> Sums:
    n, scale = len(pair), np.exp(-LOG_Z_A_BASE)
    W, S = np.exp(pair) * scale**2, np.eye(n + 1)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n + 1):
            total = S[i, j - 1] * scale
            for k in range(i, j - 1 - loop):
                total += S[i, k] * S[k + 1, j - 1] * W[k, j - 1]
            S[i, j] = total
    G, uses = np.zeros_like(S), np.zeros((n, n))
    G[0, n] = 1 / S[0, n]
    for i in range(n):
        for j in range(n, i, -1):
            g = G[i, j]
            G[i, j - 1] += g * scale
            for k in range(i, j - 1 - loop):
                paired = g * W[k, j - 1]
                G[i, k] += paired * S[k + 1, j - 1]
                G[k + 1, j - 1] += paired * S[i, k]
                uses[k, j - 1] += paired * S[i, k] * S[k + 1, j - 1]
    return np.log(S[0, n]) + n * LOG_Z_A_BASE, uses


@compiled
def _inside(
    x: Array,
    hairpin: Array,
    stack: Array,
    interior: Array,
    close: float,
    B: Array,
    M: Array,
    M1: Array,
    i: int,
    j: int,
) -> list[tuple[int, int, int]]:
    """The items that the pair (i, j) best encloses."""
    L, best, items = len(interior), hairpin[j - i - 1], [(_B, i, j)][:0]
    way = B[i + 1, j - 1] + stack[x[i], x[j], x[i + 1], x[j - 1]]
    if way > best:
        best, items = way, [(_B, i + 1, j - 1)]
    for a in range(min(L, j - i - 5)):
        for b in range(max(0, 1 - a), min(L - a, j - i - 5 - a)):
            way = B[i + 1 + a, j - 1 - b] + interior[a, b]
            if way > best:
                best, items = way, [(_B, i + 1 + a, j - 1 - b)]
    for k in range(i + 2, j):
        way = M[i + 1, k - 1] + M1[k, j - 1] + close
        if way > best:
            best, items = way, [(_M, i + 1, k - 1), (_M1, k, j - 1)]
    return items


@compiled
def mccaskill(
    x: Array, pair: Array, hairpin: Array, stack: Array, interior: Array, close: float, branch: float
) -> Best:
    n, L = len(x), len(interior)
    B, M, M1 = np.full((n, n), -inf), np.full((n, n), -inf), np.full((n, n), -inf)
    for i in range(n - 1, -1, -1):
        for j in range(i + 4, n):
            if pair[x[i], x[j]] > -inf:
                best = max(hairpin[j - i - 1], B[i + 1, j - 1] + stack[x[i], x[j], x[i + 1], x[j - 1]])
                for a in range(min(L, j - i - 5)):
                    for b in range(max(0, 1 - a), min(L - a, j - i - 5 - a)):
                        best = max(best, B[i + 1 + a, j - 1 - b] + interior[a, b])
                for k in range(i + 2, j):
                    best = max(best, M[i + 1, k - 1] + M1[k, j - 1] + close)
                B[i, j] = best + pair[x[i], x[j]]
            best = M1[i, j] = max(M1[i, j - 1], B[i, j] + branch)
            for k in range(i + 1, j + 1):
                best = max(best, max(0.0, M[i, k - 1]) + M1[k, j])
            M[i, j] = best
    Q = np.zeros(n + 1)
    for j in range(n):
        Q[j + 1] = Q[j]
        for k in range(j + 1):
            Q[j + 1] = max(Q[j + 1], Q[k] + B[k, j])

    pairs, todo, j = [], [(_B, n, n)][:0], n
    while j:
        if Q[j] == Q[j - 1]:
            j -= 1
        else:
            k = (Q[:j] + B[:j, j - 1]).argmax()
            todo.append((_B, k, j - 1))
            j = k
    while todo:
        grid, i, j = todo.pop()
        if grid == _M1:
            todo.append((_M1, i, j - 1) if M1[i, j] == M1[i, j - 1] else (_B, i, j))
        elif grid == _M:
            k = i
            while M[i, j] != (max(0.0, M[i, k - 1]) if k > i else 0.0) + M1[k, j]:
                k += 1
            todo.append((_M1, k, j))
            if k > i and M[i, k - 1] > 0:
                todo.append((_M, i, k - 1))
        else:
            pairs.append((i, j))
            todo += _inside(x, hairpin, stack, interior, close, B, M, M1, i, j)
    return Q[n], pairs


@compiled
def mccaskill_sums(
    x: Array, pair: Array, hairpin: Array, stack: Array, interior: Array, close: float, branch: float
) -> Sums:
    """The uses of `pair`. The benchmark's energies need no scaling."""
    n, L = len(x), len(interior)
    pair, hairpin, stack, interior = np.exp(pair), np.exp(hairpin), np.exp(stack), np.exp(interior)
    close, branch = np.exp(close), np.exp(branch)
    B, M, M1, Q = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), np.ones(n + 1)
    for i in range(n - 1, -1, -1):
        for j in range(i + 4, n):
            if pair[x[i], x[j]] > 0:
                total = hairpin[j - i - 1] + B[i + 1, j - 1] * stack[x[i], x[j], x[i + 1], x[j - 1]]
                for a in range(min(L, j - i - 5)):
                    for b in range(max(0, 1 - a), min(L - a, j - i - 5 - a)):
                        total += B[i + 1 + a, j - 1 - b] * interior[a, b]
                for k in range(i + 2, j):
                    total += M[i + 1, k - 1] * M1[k, j - 1] * close
                B[i, j] = total * pair[x[i], x[j]]
            total = M1[i, j] = M1[i, j - 1] + B[i, j] * branch
            for k in range(i + 1, j + 1):
                total += (1 + M[i, k - 1]) * M1[k, j]
            M[i, j] = total
    for j in range(n):
        Q[j + 1] = Q[j]
        for k in range(j + 1):
            Q[j + 1] += Q[k] * B[k, j]

    dB, dM, dM1, dQ = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n)), np.zeros(n + 1)
    dQ[n], uses = 1 / Q[n], np.zeros_like(pair)
    for j in range(n - 1, -1, -1):
        dQ[j] += dQ[j + 1]
        for k in range(j + 1):
            dQ[k] += dQ[j + 1] * B[k, j]
            dB[k, j] += dQ[j + 1] * Q[k]
    for i in range(n):
        for j in range(n - 1, i + 3, -1):
            g = dM[i, j]
            dM1[i, j] += g
            for k in range(i + 1, j + 1):
                dM[i, k - 1] += g * M1[k, j]
                dM1[k, j] += g * (1 + M[i, k - 1])
            dM1[i, j - 1] += dM1[i, j]
            dB[i, j] += dM1[i, j] * branch
            if pair[x[i], x[j]] > 0:
                uses[x[i], x[j]] += dB[i, j] * B[i, j]
                g = dB[i, j] * pair[x[i], x[j]]
                dB[i + 1, j - 1] += g * stack[x[i], x[j], x[i + 1], x[j - 1]]
                for a in range(min(L, j - i - 5)):
                    for b in range(max(0, 1 - a), min(L - a, j - i - 5 - a)):
                        dB[i + 1 + a, j - 1 - b] += g * interior[a, b]
                for k in range(i + 2, j):
                    dM[i + 1, k - 1] += g * close * M1[k, j - 1]
                    dM1[k, j - 1] += g * close * M[i + 1, k - 1]
    return np.log(Q[n]), uses
