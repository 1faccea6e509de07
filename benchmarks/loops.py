"""The numba loop that a user would write for the best path of each recurrence of the gallery.

Each takes the recurrence's arguments, and returns the best score and its back-trace. Those that are timed on
batches take padded arrays, and then the sizes of each sequence. RNA's loops are in `folding.py`.
"""

import numba
import numpy as np
from numpy import inf

Array = np.ndarray
Best = tuple[float | Array, object]
compiled = numba.njit(error_model="numpy", cache=True)
BASES = 4


@compiled
def trigram_tagger(emission: Array, trigram: Array, lengths: Array) -> Best:
    count, longest, N = emission.shape
    V, scores, tags = np.empty((longest, N, N)), np.empty(count), np.zeros((count, longest), np.int64)
    for b, T in enumerate(lengths):
        V[:T] = -inf
        V[0, 0] = trigram[0, 0] + emission[b, 0]
        for t in range(1, T):
            for w in range(N):
                for u in range(N):
                    before = V[t - 1, w, u]
                    for v in range(N):
                        V[t, u, v] = max(V[t, u, v], before + trigram[w, u, v])
            for u in range(N):
                for v in range(N):
                    V[t, u, v] += emission[b, t, v]
        u, v = divmod(V[T - 1].argmax(), N)
        scores[b] = V[T - 1, u, v]
        for t in range(T - 1, -1, -1):
            tags[b, t] = v
            if t:
                u, v = (V[t - 1, :, u] + trigram[:, u, v]).argmax(), u
    return scores, tags


@compiled
def _best_of(a: float, b: float, c: float) -> tuple[float, int]:
    best = max(a, b, c)
    return best, (a != best) * (1 + (b != best))


@compiled
def affine_alignment(x: Array, y: Array, substitution: Array, gap: float, extend: float) -> Best:
    """One row of scores, and a byte of choices for each cell. The trace is (i, j, state), from the end."""
    n, m = len(x), len(y)
    M, X, Y = np.full(m + 1, -inf), np.full(m + 1, -inf), gap + extend * np.arange(-1, m)
    M[0], Y[0] = 0, -inf
    choices = np.empty((n + 1, m + 1), np.uint8)
    for i in range(1, n + 1):
        scores = substitution[x[i - 1]]
        before, to_m = _best_of(M[0], X[0], Y[0])
        M[0], X[0] = -inf, gap + extend * (i - 1)
        left = M[0], X[0], Y[0]
        for j in range(1, m + 1):
            down, to_x = _best_of(M[j] + gap, X[j] + extend, Y[j] + gap)
            across, to_y = _best_of(left[0] + gap, left[1] + gap, left[2] + extend)
            choices[i, j] = to_m | to_x << 2 | to_y << 4
            left = before + scores[y[j - 1]], down, across
            before, to_m = _best_of(M[j], X[j], Y[j])
            M[j], X[j], Y[j] = left
    score, state = _best_of(M[m], X[m], Y[m])
    i, j, path = n, m, []
    while i or j:
        path.append((i, j, state))
        i, j, came = i - (state != 2), j - (state != 1), np.int64(choices[i, j]) >> 2 * state & 3
        state = 2 if i == 0 else 1 if j == 0 else came
    return score, path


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
def transducer(blank: Array, emit: Array, frames: Array, tokens: Array) -> Best:
    A, scores = np.zeros(blank.shape[1:]), np.empty(len(blank))
    times = np.zeros((len(blank), blank.shape[2]), np.int64)
    for b in range(len(blank)):
        T, U = frames[b], tokens[b]
        for t in range(T):
            for u in range(U):
                if t or u:
                    waited = A[t - 1, u] + blank[b, t - 1, u] if t else -inf
                    A[t, u] = max(waited, A[t, u - 1] + emit[b, t, u - 1] if u else -inf)
        t, u = T - 1, U - 1
        scores[b] = A[t, u] + blank[b, t, u]
        while u:
            if A[t, u] == A[t, u - 1] + emit[b, t, u - 1]:
                u -= 1
                times[b, u] = t
            else:
                t -= 1
    return scores, times


@compiled
def monotonic_alignment(score: Array, tokens: Array, frames: Array) -> Best:
    """As in Glow-TTS."""
    scores, path = np.empty(len(score)), np.zeros((len(score), score.shape[2]), np.int64)
    for b in range(len(score)):
        Q, N, T = score[b].copy(), tokens[b], frames[b]
        for j in range(1, T):
            for i in range(max(0, N + j - T), min(N, j + 1)):
                Q[i, j] += max(Q[i, j - 1] if i < j else -inf, Q[i - 1, j - 1] if i else -inf)
        i, scores[b] = N - 1, Q[N - 1, T - 1]
        for j in range(T - 1, -1, -1):
            path[b, j] = i
            if i and (i == j or Q[i, j - 1] < Q[i - 1, j - 1]):
                i -= 1
    return scores, path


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
def lattice(first: Array, source: Array, word: Array, score: Array, nodes: Array, _: Array) -> Best:
    A, arcs = np.zeros(first.shape[1]), np.zeros(first.shape[1], np.int64)
    scores, words, used = np.empty(len(first)), np.empty(nodes.sum(), np.int64), 0
    for b, n in enumerate(nodes):
        for t in range(1, n):
            best, arc = -inf, 0
            for e in range(first[b, t], first[b, t + 1]):
                way = A[source[b, e]] + score[word[b, e]]
                if way > best:
                    best, arc = way, e
            A[t], arcs[t] = best, arc
        t, scores[b] = n - 1, A[n - 1]
        while t:
            words[used], t = word[b, arcs[t]], source[b, arcs[t]]
            used += 1
    return scores, words[:used]


@compiled
def felsenstein(letters: Array, children: Array, change: Array, prior: Array) -> Best:
    """It is given each site's letters, not a table of them. The trace is the letter of every node."""
    sites, n = letters.shape
    L, scores, states = np.empty((2 * n - 1, BASES)), np.empty(sites), np.empty((sites, 2 * n - 1), np.int64)
    for site in range(sites):
        L[n:] = 0
        for v in range(n - 1):
            for side in range(2):
                child = children[v, side]
                for a in range(BASES):
                    if child < n:
                        best = change[child, a, letters[site, child]]
                    else:
                        best = -inf
                        for b in range(BASES):
                            best = max(best, change[child, a, b] + L[child, b])
                    L[n + v, a] += best
        root = prior + L[-1]
        scores[site], states[site, -1], states[site, :n] = root.max(), root.argmax(), letters[site]
        for v in range(n - 2, -1, -1):
            for side in range(2):
                child, a, best = children[v, side], states[site, n + v], -inf
                for b in range(BASES if child >= n else 0):
                    if change[child, a, b] + L[child, b] > best:
                        best, states[site, child] = change[child, a, b] + L[child, b], b
    return scores, states
