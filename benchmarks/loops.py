"""The numba loop that a user would write for each recurrence of the gallery.

Each takes the recurrence's arguments for one sequence, and returns the best score and its back-trace.
"""

import numba
import numpy as np
from numpy import inf

Array = np.ndarray
Best = tuple[float, object]
compiled = numba.njit(error_model="numpy")


@compiled
def trigram_tagger(emission: Array, trigram: Array) -> Best:
    T, N = emission.shape
    V, tags = np.full((T, N, N), -inf), np.zeros(T, np.int64)
    V[0, 0] = trigram[0, 0] + emission[0]
    for t in range(1, T):
        for w in range(N):
            for u in range(N):
                before = V[t - 1, w, u]
                for v in range(N):
                    V[t, u, v] = max(V[t, u, v], before + trigram[w, u, v])
        V[t] += emission[t]
    u, v = divmod(V[T - 1].argmax(), N)
    score = V[T - 1, u, v]
    for t in range(T - 1, -1, -1):
        tags[t] = v
        if t:
            u, v = (V[t - 1, :, u] + trigram[:, u, v]).argmax(), u
    return score, tags


@compiled
def banded_dtw(x: Array, y: Array, band: int) -> Best:
    n, m = len(x), len(y)
    D = np.full((n + 1, 2 * band + 3), inf)  # by row, and by place in the band
    D[0, band + 1] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            k = j - i + band + 1
            D[i, k] = min(D[i - 1, k], D[i - 1, k + 1], D[i, k - 1]) + (x[i - 1] - y[j - 1]) ** 2
    i, k, path = n, m - n + band + 1, []
    cost = D[i, k]
    while i:
        path.append((i - 1, k + i - band - 2))
        both, up, left = D[i - 1, k], D[i - 1, k + 1], D[i, k - 1]
        if both <= up and both <= left:
            i -= 1
        elif up <= left:
            i, k = i - 1, k + 1
        else:
            k -= 1
    return cost, path


@compiled
def transducer(blank: Array, emit: Array) -> Best:
    T, U = blank.shape
    A, frames = np.zeros((T, U)), np.zeros(U, np.int64)
    for t in range(T):
        for u in range(U):
            if t or u:
                waited = A[t - 1, u] + blank[t - 1, u] if t else -inf
                A[t, u] = max(waited, A[t, u - 1] + emit[t, u - 1] if u else -inf)
    t, u = T - 1, U - 1
    while u:
        if A[t, u] == A[t, u - 1] + emit[t, u - 1]:
            u -= 1
            frames[u] = t
        else:
            t -= 1
    return A[T - 1, U - 1] + blank[T - 1, U - 1], frames


@compiled
def monotonic_alignment(score: Array) -> Best:
    tokens, frames = score.shape
    Q, path = score.copy(), np.zeros(frames, np.int64)
    for j in range(1, frames):
        for i in range(max(0, tokens + j - frames), min(tokens, j + 1)):
            Q[i, j] += max(Q[i, j - 1] if i < j else -inf, Q[i - 1, j - 1] if i else -inf)
    i = tokens - 1
    for j in range(frames - 1, -1, -1):
        path[j] = i
        if i and (i == j or Q[i, j - 1] < Q[i - 1, j - 1]):
            i -= 1
    return Q[-1, -1], path


@compiled
def profile_hmm(x: Array, match: Array, insert: Array, move: Array) -> Best:
    n, K = len(x), len(move) - 1
    V = np.full((n + 1, K + 1, 3), -inf)
    V[0, 0, 0] = 0

    def leaving(i: int, k: int, to: int) -> float:
        return max(V[i, k, 0] + move[k, 0, to], V[i, k, 1] + move[k, 1, to], V[i, k, 2] + move[k, 2, to])

    for i in range(n + 1):
        for k in range(K + 1):
            if i and k:
                V[i, k, 0] = leaving(i - 1, k - 1, 0) + match[k, x[i - 1]]
            if i:
                V[i, k, 1] = leaving(i - 1, k, 1) + insert[k, x[i - 1]]
            if k:
                V[i, k, 2] = leaving(i, k - 1, 2)
    i, k, state, path = n, K, 0, [(n, K, 0)]
    while i or k:
        state = (V[i, k] + move[k, :, state]).argmax()
        path.append((i, k, state))
        i, k = i - (state != 2), k - (state != 1)
    return leaving(n, K, 0), path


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
def mccaskill(
    x: Array, pair: Array, hairpin: Array, stack: Array, interior: Array, close: float, branch: float
) -> Best:
    """It has no back-trace."""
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
    return Q[n], None


@compiled
def matrix_chain(size: Array) -> Best:
    n = len(size) - 1
    C, splits = np.zeros((n, n)), np.zeros((n, n), np.int64)
    for width in range(1, n):
        for i in range(n - width):
            j, best = i + width, inf
            for k in range(i, j):
                cost = C[i, k] + C[k + 1, j] + size[i] * size[k + 1] * size[j + 1]
                if cost < best:
                    best, splits[i, j] = cost, k
            C[i, j] = best
    return C[0, n - 1], splits


@compiled
def _best_start(F: Array, sums: Array, stop: int, starts: int) -> tuple[float, int]:
    best, start = -inf, 0
    for s in range(starts):
        score = F[s] + (sums[stop] - sums[s]) ** 2 / (2 * (stop - s))
        if score > best:
            best, start = score, s
    return best, start


@compiled
def change_points(sums: Array, penalty: float) -> Best:
    F, starts = np.zeros(len(sums)), np.zeros(len(sums), np.int64)
    for t in range(1, len(sums)):
        F[t], starts[t] = _best_start(F, sums, t, t)
        F[t] -= penalty
    return F[-1], starts


@compiled
def k_segments(sums: Array, K: int) -> Best:
    F, starts = np.full((K + 1, len(sums)), -inf), np.zeros((K + 1, len(sums)), np.int64)
    F[0, 0] = 0
    for k in range(1, K + 1):
        for t in range(k, len(sums)):
            F[k, t], starts[k, t] = _best_start(F[k - 1], sums, t, t if k > 1 else 1)
    return F[K, -1], starts


@compiled
def knapsack(weight: Array, value: Array, capacity: int) -> Best:
    V, old = np.zeros(capacity + 1), np.zeros(capacity + 1)
    is_taken = np.zeros((len(weight), capacity + 1), np.bool_)
    for i in range(len(weight)):
        for c in range(capacity + 1):
            old[c] = V[c]
        new, took, worth = V[weight[i] :], is_taken[i, weight[i] :], value[i]
        for c in range(len(new)):
            took[c] = old[c] + worth > new[c]
            new[c] = max(new[c], old[c] + worth)
    room, taken = capacity, []
    for i in range(len(weight) - 1, -1, -1):
        if is_taken[i, room]:
            taken.append(i)
            room -= weight[i]
    return V[capacity], taken


@compiled
def lattice(first: Array, source: Array, word: Array, score: Array) -> Best:
    n = len(first) - 1
    A, arcs, words = np.full(n, -inf), np.zeros(n, np.int64), []
    A[0] = 0
    for t in range(1, n):
        for e in range(first[t], first[t + 1]):
            if A[source[e]] + score[word[e]] > A[t]:
                A[t], arcs[t] = A[source[e]] + score[word[e]], e
    t = n - 1
    while t:
        words.append(word[arcs[t]])
        t = source[arcs[t]]
    return A[n - 1], words


@compiled
def felsenstein(tip: Array, children: Array, change: Array, prior: Array) -> Best:
    """It gives the log likelihood, and no back-trace."""
    n, S = tip.shape
    L, chances = np.ones((2 * n - 1, S)), np.exp(change)
    L[:n] = np.exp(tip)
    for v in range(n - 1):
        for child in children[v]:
            for a in range(S):
                total = 0.0
                for b in range(S):
                    total += chances[child, a, b] * L[child, b]
                L[n + v, a] *= total
    return np.log((np.exp(prior) * L[-1]).sum()), None
