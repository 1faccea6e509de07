"""The numba loop that a user would write for the marginals of each recurrence of the gallery.

Each takes the arguments of its namesake in `loops.py`, and returns log Z and the marginals of one table.
Those that are written both in log space and in scaled probabilities are in `wavefronts.py`.
"""

import numba
import numpy as np
from numpy import inf

from benchmarks.loops import BASES, Array, compiled

Sums = tuple[float | Array, Array]
reordered = numba.njit(error_model="numpy", cache=True, fastmath=True)
"""For loops that hold a dot product and no infinity."""


@reordered
def trigram_tagger(emission: Array, trigram: Array, lengths: Array) -> Sums:
    count, longest, N = emission.shape
    Q, log_z, uses = np.exp(trigram), np.zeros(count), np.zeros_like(emission)
    A, scale, after, ahead = np.empty((longest, N, N)), np.empty(longest), np.empty((N, N)), np.empty((N, N))
    for b, T in enumerate(lengths):
        E = np.exp(emission[b, :T])
        A[:T] = 0
        A[0, 0] = Q[0, 0]
        for t in range(T):
            for w in range(N if t else 0):
                for u in range(N):
                    before = A[t - 1, w, u]
                    for v in range(N):
                        A[t, u, v] += before * Q[w, u, v]
            total = 0.0
            for u in range(N):
                for v in range(N):
                    A[t, u, v] *= E[t, v] / (scale[t - 1] if t else 1.0)
                    total += A[t, u, v]
            scale[t] = total
            log_z[b] += np.log(total)
        after[:] = 1
        for t in range(T - 1, -1, -1):
            for u in range(N):
                for v in range(N):
                    uses[b, t, v] += A[t, u, v] * after[u, v] / scale[t]
                    ahead[u, v] = after[u, v] * E[t, v] / scale[t]
            for w in range(N if t else 0):
                for u in range(N):
                    total = 0.0
                    for v in range(N):
                        total += Q[w, u, v] * ahead[u, v]
                    after[w, u] = total
    return log_z, uses


@compiled
def profile_hmm(x: Array, match: Array, insert: Array, move: Array) -> Sums:
    """The uses of `match`. Odds need no scaling at the length of a protein."""
    n, K = len(x), len(move) - 1
    match, insert, move = np.exp(match), np.exp(insert), np.exp(move)
    V, G, uses = np.zeros((n + 1, K + 1, 3)), np.zeros((n + 1, K + 1, 3)), np.zeros_like(match)
    V[0, 0, 0] = 1

    def leaving(i: int, k: int, to: int) -> float:
        return V[i, k, 0] * move[k, 0, to] + V[i, k, 1] * move[k, 1, to] + V[i, k, 2] * move[k, 2, to]

    def back(i: int, k: int, to: int, g: float) -> None:
        for s in range(3):
            G[i, k, s] += g * move[k, s, to]

    for i in range(n + 1):
        for k in range(K + 1):
            if i and k:
                V[i, k, 0] = leaving(i - 1, k - 1, 0) * match[k, x[i - 1]]
            if i:
                V[i, k, 1] = leaving(i - 1, k, 1) * insert[k, x[i - 1]]
            if k:
                V[i, k, 2] = leaving(i, k - 1, 2)
    Z = leaving(n, K, 0)
    back(n, K, 0, 1 / Z)
    for i in range(n, 0, -1):
        for k in range(K, -1, -1):
            back(i - 1, k, 1, G[i, k, 1] * insert[k, x[i - 1]])
            if k:
                back(i - 1, k - 1, 0, G[i, k, 0] * match[k, x[i - 1]])
                back(i, k - 1, 2, G[i, k, 2])
                uses[k, x[i - 1]] += G[i, k, 0] * V[i, k, 0]
    return np.log(Z), uses


@compiled
def _log_sum(terms: Array) -> float:
    top, total = -inf, 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        total += np.exp(term - top)
    return top + np.log(total)


@compiled
def matrix_chain(size: Array) -> Sums:
    n = len(size) - 1
    C, G, terms, slope = np.zeros((n, n)), np.zeros((n, n)), np.empty(n), np.zeros(n + 1)
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            for k in range(i, j):
                terms[k] = C[i, k] + C[k + 1, j] - size[i] * size[k + 1] * size[j + 1]
            C[i, j] = _log_sum(terms[i:j])
    G[0, n - 1] = 1
    for width in range(n - 1, 0, -1):
        for i in range(n - width):
            j = i + width
            g, ends, inner = G[i, j], size[i] * size[j + 1], 0.0
            for k in range(i, j):
                p = g * np.exp(C[i, k] + C[k + 1, j] - ends * size[k + 1] - C[i, j])
                G[i, k] += p
                G[k + 1, j] += p
                slope[k + 1] += p * ends
                inner += p * size[k + 1]
            slope[i] += inner * size[j + 1]
            slope[j + 1] += inner * size[i]
    return C[0, n - 1], slope


@compiled
def _sum_starts(F: Array, sums: Array, stop: int, starts: int, terms: Array) -> float:
    for s in range(starts):
        terms[s] = F[s] + (sums[stop] - sums[s]) ** 2 / (2 * (stop - s))
    return _log_sum(terms[:starts])


@compiled
def _share(
    g: float, total: float, F: Array, G: Array, sums: Array, stop: int, starts: int, slope: Array
) -> None:
    """Hands the chance `g` that a segment stops here to its starts."""
    at_stop = 0.0
    for s in range(starts):
        mean = (sums[stop] - sums[s]) / (stop - s)
        p = g * np.exp(F[s] + mean * (sums[stop] - sums[s]) / 2 - total)
        G[s] += p
        slope[s] -= p * mean
        at_stop += p * mean
    slope[stop] += at_stop


@compiled
def change_points(sums: Array, penalty: float) -> Sums:
    n = len(sums)
    F, G, terms, slope = np.zeros(n), np.zeros(n), np.empty(n), np.zeros(n)
    for t in range(1, n):
        F[t] = _sum_starts(F, sums, t, t, terms) - penalty
    G[-1] = 1
    for t in range(n - 1, 0, -1):
        _share(G[t], F[t] + penalty, F, G, sums, t, t, slope)
    return F[-1], slope


@compiled
def k_segments(sums: Array, K: int) -> Sums:
    n = len(sums)
    F, G, terms, slope = np.full((K + 1, n), -inf), np.zeros((K + 1, n)), np.empty(n), np.zeros(n)
    F[0, 0], G[K, -1] = 0, 1
    for k in range(1, K + 1):
        for t in range(k, n):
            F[k, t] = _sum_starts(F[k - 1], sums, t, t if k > 1 else 1, terms)
    for k in range(K, 0, -1):
        for t in range(k, n):
            if G[k, t]:
                _share(G[k, t], F[k, t], F[k - 1], G[k - 1], sums, t, t if k > 1 else 1, slope)
    return F[K, -1], slope


@reordered
def knapsack(weight: Array, value: Array, capacity: int) -> Sums:
    """Each row is scaled by 1 + exp(value)."""
    n, take = len(weight), 1 / (1 + np.exp(-value))
    V, G, uses = np.empty((n + 1, capacity + 1)), np.zeros(capacity + 1), np.zeros(n)
    V[0] = 1
    for i in range(n):
        old, new, p = V[i], V[i + 1], take[i]
        for c in range(capacity + 1):
            new[c] = old[c] * (1 - p)
        fuller = new[weight[i] :]
        for c in range(len(fuller)):
            fuller[c] += old[c] * p
    G[capacity], before = 1 / V[n, capacity], np.empty_like(G)
    for i in range(n - 1, -1, -1):
        old, fuller, p, total = V[i], G[weight[i] :], take[i], 0.0
        for c in range(capacity + 1):
            before[c] = G[c] * (1 - p)
        for c in range(len(fuller)):
            before[c] += fuller[c] * p
            total += fuller[c] * old[c]
        G, before, uses[i] = before, G, total * p
    return np.log(V[n, capacity]) + np.log1p(np.exp(value)).sum(), uses


@compiled
def lattice(first: Array, source: Array, word: Array, score: Array, nodes: Array, _: Array) -> Sums:
    """A sentence is short enough to need no scaling."""
    chance, log_z, uses = np.exp(score), np.empty(len(first)), np.zeros_like(score)
    A, G = np.ones(first.shape[1]), np.empty(first.shape[1])
    for b, n in enumerate(nodes):
        for t in range(1, n):
            total = 0.0
            for e in range(first[b, t], first[b, t + 1]):
                total += A[source[b, e]] * chance[word[b, e]]
            A[t], G[t] = total, 0
        log_z[b], G[n - 1] = np.log(A[n - 1]), 1 / A[n - 1]
        for t in range(n - 1, 0, -1):
            for e in range(first[b, t], first[b, t + 1]):
                g = G[t] * chance[word[b, e]]
                G[source[b, e]] += g
                uses[word[b, e]] += g * A[source[b, e]]
    return log_z, uses


@compiled
def felsenstein(letters: Array, children: Array, change: Array, prior: Array) -> Sums:
    """The uses of `change`. A few hundred leaves need no scaling."""
    sites, n = letters.shape
    change, prior, log_z, slope = np.exp(change), np.exp(prior), np.empty(sites), np.zeros_like(change)
    L = np.zeros((2 * n - 1, BASES))
    up, G = np.zeros_like(L), np.zeros_like(L)
    for site in range(sites):
        L[:n], G[:] = 0, 0
        for v in range(n):
            L[v, letters[site, v]] = 1
        for v in range(n - 1):
            for side in range(2):
                child = children[v, side]
                for a in range(BASES):
                    total = 0.0
                    for b in range(BASES):
                        total += change[child, a, b] * L[child, b]
                    up[child, a] = total
            for a in range(BASES):
                L[n + v, a] = up[children[v, 0], a] * up[children[v, 1], a]
        Z = (prior * L[-1]).sum()
        log_z[site], G[-1] = np.log(Z), prior / Z
        for v in range(n - 2, -1, -1):
            for side in range(2):
                child, other = children[v, side], children[v, 1 - side]
                for a in range(BASES):
                    g = G[n + v, a] * up[other, a]
                    for b in range(BASES):
                        G[child, b] += g * change[child, a, b]
                        slope[child, a, b] += g * L[child, b]
    return log_z, slope * change
