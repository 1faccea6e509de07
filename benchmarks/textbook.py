"""The duration-model baseline: what a practised numba user writes by hand, in O(T (N² + N D)).

Arguments are log scores: emission[T,N], transition[from,to], duration[N,D], initial[N].
The last segment ends exactly at T.
"""

# ruff: noqa: ANN001, ANN201, ANN202
import numpy as np
from numba import njit


@njit(cache=False)
def viterbi(emission, transition, duration, initial):
    """Best score and the state of each frame."""
    T, N = emission.shape
    begin, end = np.empty((N, T + 1)), np.empty(N)
    length, source = np.zeros((T, N), np.int32), np.zeros((T + 1, N), np.int32)
    frames = np.ascontiguousarray(emission.T)
    begin[:, 0] = initial
    for t in range(T):
        for s in range(N):
            best, run = -np.inf, 0.0
            for d in range(min(t + 1, duration.shape[1])):
                run += frames[s, t - d]
                score = begin[s, t - d] + duration[s, d] + run
                if score > best:
                    best, length[t, s] = score, d + 1
            end[s] = best
        for s in range(N):
            best = -np.inf
            for p in range(N):
                if end[p] + transition[p, s] > best:
                    best, source[t + 1, s] = end[p] + transition[p, s], p
            begin[s, t + 1] = best
    states, s, t = np.empty(T, np.int64), end.argmax(), T
    while t > 0 and length[t - 1, s]:
        start = t - length[t - 1, s]
        states[start:t] = s
        s, t = source[start, s], start
    return end.max(), states


@njit(cache=False, error_model="numpy")
def _forward(p, move, stay, first):
    N, T = p.shape
    begin, end, log_z = np.empty((N, T + 1)), np.empty((N, T)), 0.0
    begin[:, 0] = first
    for t in range(T):
        for s in range(N):
            total, run = 0.0, 1.0
            for d in range(min(t + 1, stay.shape[1])):
                run *= p[s, t - d]
                total += begin[s, t - d] * stay[s, d] * run
            end[s, t] = total
        scale = end[:, t].sum()
        log_z += np.log(scale)
        for s in range(N):
            end[s, t] /= scale
            p[s, t] /= scale
        for s in range(N):
            total = 0.0
            for r in range(N):
                total += end[r, t] * move[r, s]
            begin[s, t + 1] = total
    return log_z, begin, end


def log_partition(emission, transition, duration, initial):
    """Scaled probabilities: fast, and wrong once scores differ by more than about 700."""
    return _forward(np.exp(emission.T, order="C"), np.exp(transition), np.exp(duration), np.exp(initial))[0]


@njit(cache=False, error_model="numpy")
def _backward(p, move, stay, begin, end):
    N, T = p.shape
    after_begin, after_end = np.zeros((N, T)), np.ones((N, T))
    moves, stays, states = np.zeros_like(move), np.zeros_like(stay), np.zeros((T + 1, N))
    for t in range(T - 1, -1, -1):
        for s in range(N):
            total, run = 0.0, 1.0
            for d in range(min(T - t, stay.shape[1])):
                run *= p[s, t + d]
                term = run * stay[s, d] * after_end[s, t + d]
                total += term
                stays[s, d] += term * begin[s, t]
            after_begin[s, t] = total
        for r in range(N if t else 0):
            total = 0.0
            for s in range(N):
                term = move[r, s] * after_begin[s, t]
                total += term
                moves[r, s] += term * end[r, t - 1]
            after_end[r, t - 1] = total
    for t in range(T):
        for s in range(N):
            states[t, s] += begin[s, t] * after_begin[s, t]
            states[t + 1, s] = states[t, s] - end[s, t] * after_end[s, t]
    return states[:T], moves, stays


def marginals(emission, transition, duration, initial):
    """log Z, then the expected use of each emission, transition and duration."""
    p, move, stay = np.exp(emission.T, order="C"), np.exp(transition), np.exp(duration)
    log_z, begin, end = _forward(p, move, stay, np.exp(initial))
    return log_z, *_backward(p, move, stay, begin, end)
