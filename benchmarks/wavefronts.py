"""The loops of `sums.py` for alignments: in log space, and in scaled probabilities, which may underflow."""

import numpy as np
from numpy import inf

from benchmarks.loops import Array, compiled
from benchmarks.sums import Sums


@compiled
def _add3(a: float, b: float, c: float) -> float:
    top = max(a, b, c)
    return top if top == -inf else top + np.log(np.exp(a - top) + np.exp(b - top) + np.exp(c - top))


@compiled
def _add_and_share(a: float, b: float) -> tuple[float, float]:
    """The log of the sum, and the part of it that is b's."""
    ratio = np.exp(-abs(a - b))
    return max(a, b) + np.log1p(ratio), (1.0 if b > a else ratio) / (1 + ratio)


@compiled
def _affine_logs(x: Array, y: Array, substitution: Array, gap: float, extend: float) -> Sums:
    n, m = len(x), len(y)
    M, X, Y = np.full((n + 1, m + 1), -inf), np.full((2, m + 2), -inf), np.full((2, m + 2), -inf)
    M[0, 0] = 0
    for i in range(n + 1):
        now, old = i & 1, ~i & 1
        for j in range(m + 1):
            if i and j:
                M[i, j] = (
                    _add3(M[i - 1, j - 1], X[old, j - 1], Y[old, j - 1]) + substitution[x[i - 1], y[j - 1]]
                )
            if i:
                X[now, j] = _add3(M[i - 1, j] + gap, X[old, j] + extend, Y[old, j] + gap)
            if j:
                Y[now, j] = _add3(M[i, j - 1] + gap, X[now, j - 1] + gap, Y[now, j - 1] + extend)
    log_z, uses = _add3(M[n, m], X[n & 1, m], Y[n & 1, m]), np.zeros_like(substitution)
    dM, dX = np.full((2, m + 2), -inf), np.full(m + 1, -inf)
    for i in range(n, 0, -1):
        now, old, dY = i & 1, ~i & 1, -inf
        for j in range(m, 0, -1):
            both = -log_z if i == n and j == m else -inf
            if i < n and j < m:
                both = dM[old, j + 1] + substitution[x[i], y[j]]
            dM[now, j] = _add3(both, dX[j] + gap, dY + gap)
            dX[j], dY = _add3(both, dX[j] + extend, dY + gap), _add3(both, dX[j] + gap, dY + extend)
            uses[x[i - 1], y[j - 1]] += np.exp(M[i, j] + dM[now, j])
    return log_z, uses


@compiled
def _affine_scaled(x: Array, y: Array, substitution: Array, gap: float, extend: float) -> Sums:
    n, m = len(x), len(y)
    odds, gap, extend = np.exp(substitution), np.exp(gap), np.exp(extend)
    M, X, Y, scale = np.zeros((n + 1, m + 1)), np.zeros((2, m + 1)), np.zeros((2, m + 1)), np.ones(n + 1)
    M[0, 0] = 1
    for i in range(n + 1):
        now, old, total = i & 1, ~i & 1, 0.0
        for j in range(m + 1):
            if i and j:
                before = M[i - 1, j - 1] + X[old, j - 1] + Y[old, j - 1]
                M[i, j] = before * scale[i - 1] * odds[x[i - 1], y[j - 1]]
            if i:
                X[now, j] = ((M[i - 1, j] + Y[old, j]) * gap + X[old, j] * extend) * scale[i - 1]
            if j:
                Y[now, j] = (M[i, j - 1] + X[now, j - 1]) * gap + Y[now, j - 1] * extend
            total += M[i, j] + X[now, j]
        scale[i] = 1 / total
    Z, uses = M[n, m] + X[n & 1, m] + Y[n & 1, m], np.zeros_like(odds)
    dM, dX = np.zeros((2, m + 2)), np.zeros(m + 1)
    for i in range(n, 0, -1):
        now, old, dY = i & 1, ~i & 1, 0.0
        for j in range(m, 0, -1):
            both, down = 1 / Z if i == n and j == m else 0.0, dX[j] * scale[i]
            if i < n and j < m:
                both = dM[old, j + 1] * scale[i] * odds[x[i], y[j]]
            dM[now, j] = both + (down + dY) * gap
            dX[j], dY = both + down * extend + dY * gap, both + down * gap + dY * extend
            uses[x[i - 1], y[j - 1]] += M[i, j] * dM[now, j]
    return np.log(Z) - np.log(scale[:n]).sum(), uses


@compiled
def banded_dtw(x: Array, y: Array, band: int, is_scaled: bool) -> Sums:
    n, m = len(x), len(y)
    D = np.full((n + 1, 2 * band + 3), 0.0 if is_scaled else -inf)  # by row, and by place in the band
    D[0, band + 1], scale, end = is_scaled, np.ones(n + 1), m - n + band + 1
    for i in range(1, n + 1):
        total = 0.0
        for j in range(max(1, i - band), min(m, i + band) + 1):
            k, cost = j - i + band + 1, (x[i - 1] - y[j - 1]) ** 2
            if is_scaled:
                D[i, k] = ((D[i - 1, k] + D[i - 1, k + 1]) * scale[i - 1] + D[i, k - 1]) * np.exp(-cost)
                total += D[i, k]
            else:
                D[i, k] = _add3(D[i - 1, k], D[i - 1, k + 1], D[i, k - 1]) - cost
        scale[i] = 1 / total if total else 1.0
    G, above, slope = np.zeros(2 * band + 3), np.zeros(2 * band + 3), np.zeros(n)
    G[end] = 1
    for i in range(n, 0, -1):
        above[:] = 0
        for j in range(min(m, i + band), max(1, i - band) - 1, -1):
            k, distance = j - i + band + 1, x[i - 1] - y[j - 1]
            if not G[k]:
                continue
            if is_scaled:
                both, up, left = D[i - 1, k] * scale[i - 1], D[i - 1, k + 1] * scale[i - 1], D[i, k - 1]
                g = G[k] * (1 / (both + up + left))
            else:
                g, z = G[k], D[i, k] + distance**2
                both, up, left = np.exp(D[i - 1, k] - z), np.exp(D[i - 1, k + 1] - z), np.exp(D[i, k - 1] - z)
            slope[i - 1] += 2 * distance * G[k]
            above[k] += g * both
            above[k + 1] += g * up
            G[k - 1] += g * left
        G, above = above, G
    return np.log(D[n, end]) - np.log(scale[:n]).sum() if is_scaled else D[n, end], slope


@compiled
def transducer(blank: Array, emit: Array, frames: Array, tokens: Array, is_scaled: bool) -> Sums:
    """`share` is the part of each item that came by an emission."""
    log_z, uses, share = np.zeros(len(blank)), np.zeros_like(emit), np.zeros(blank.shape[1:])
    for b in range(len(blank)):
        T, U = frames[b], tokens[b]
        A, G, scale = np.full(U, 0.0 if is_scaled else -inf), np.zeros(U), 1.0
        A[0], G[U - 1] = is_scaled, 1
        for t in range(T):
            if is_scaled:
                for u in range(U if t else 0):
                    A[u] *= np.exp(blank[b, t - 1, u]) / scale
                for u in range(1, U):
                    emitted = A[u - 1] * np.exp(emit[b, t, u - 1])
                    A[u] += emitted
                    share[t, u] = emitted / A[u] if emitted else 0.0
                scale = A.sum()
                log_z[b] += np.log(scale if t < T - 1 else A[U - 1])
            else:
                for u in range(U if t else 0):
                    A[u] += blank[b, t - 1, u]
                for u in range(1, U):
                    A[u], share[t, u] = _add_and_share(A[u], A[u - 1] + emit[b, t, u - 1])
        log_z[b] += blank[b, T - 1, U - 1] + (0.0 if is_scaled else A[U - 1])
        for t in range(T - 1, -1, -1):
            for u in range(U - 1, 0, -1):
                uses[b, t, u - 1] = g = G[u] * share[t, u]
                G[u] -= g
                G[u - 1] += g
    return log_z, uses


@compiled
def monotonic_alignment(score: Array, tokens: Array, frames: Array, is_scaled: bool) -> Sums:
    """`share` is the part of each item that came from the token before."""
    log_z, uses, share = (
        np.zeros(len(score)),
        np.zeros_like(score),
        np.zeros((score.shape[2], score.shape[1])),
    )
    for b in range(len(score)):
        N, T, nothing = tokens[b], frames[b], 0.0 if is_scaled else -inf
        Q, G, scale = np.full(N, nothing), np.zeros(N), 1.0
        Q[0], G[N - 1], log_z[b] = is_scaled, 1, score[b, 0, 0]
        for j in range(1, T):
            total = 0.0
            for i in range(min(N - 1, j), max(0, N + j - T) - 1, -1):
                moved = Q[i - 1] if i else nothing
                if is_scaled:
                    share[j, i] = moved / (Q[i] + moved) if moved else 0.0
                    Q[i] = (Q[i] + moved) * scale * np.exp(score[b, i, j])
                    total += Q[i]
                else:
                    both, share[j, i] = _add_and_share(Q[i], moved)
                    Q[i] = both + score[b, i, j]
            if is_scaled:
                scale = 1 / total
                log_z[b] += np.log(total)
        log_z[b] += 0.0 if is_scaled else Q[N - 1]
        for j in range(T - 1, -1, -1):
            for i in range(max(0, N + j - T), min(N, j + 1)):
                uses[b, i, j], moved = G[i], G[i] * share[j, i]
                if i:
                    G[i - 1] += moved
                    G[i] -= moved
    return log_z, uses


def affine_alignment(
    x: Array, y: Array, substitution: Array, gap: float, extend: float, is_scaled: bool
) -> Sums:
    return (_affine_scaled if is_scaled else _affine_logs)(x, y, substitution, gap, extend)
