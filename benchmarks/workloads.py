"""Inputs of any size for each function of the gallery, and the sizes at which it is timed."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

Array, Arguments, Size = np.ndarray, tuple[Any, ...], tuple[int, ...]


class Inputs(NamedTuple):
    """Calls take the `arguments` in turn. The loop takes `for_loop` if there is one, and then the lengths."""

    arguments: list[Arguments]
    lengths: dict[str, Array] | None = None
    for_loop: Arguments | None = None


def _ragged(rng: Generator, count: int, longest: int) -> Array:
    return rng.integers(longest - longest // 5, longest + 1, count)


def _hmm(rng: Generator, T: int, N: int) -> Inputs:
    return Inputs([(rng.normal(size=(T, N)), rng.normal(size=(N, N)), rng.normal(size=N))])


def _hsmm(rng: Generator, T: int, N: int, D: int) -> Inputs:
    return Inputs([tuple(rng.normal(size=shape) for shape in [(T, N), (N, N), (N, D), N])])


def _trigram_tagger(rng: Generator, count: int, N: int) -> Inputs:
    T = rng.gamma(2, 7, count).astype(int).clip(1, 80)
    return Inputs([(rng.normal(size=(count, T.max(), N)), rng.normal(size=(N, N, N)))], {"T": T})


def _affine_alignment(rng: Generator, n: int, m: int) -> Inputs:
    x = rng.integers(20, size=n)
    y = np.where(rng.random(m) < 0.5, rng.integers(20, size=m), x[np.arange(m) * n // m])
    return Inputs([(x, y, rng.normal(-0.5, 0.5, (20, 20)) + 2.5 * np.eye(20), -3.5, -0.4)])


def signals(rng: Generator, n: int) -> tuple[Array, Array]:
    """A noisy wave, and one whose phase drifts."""
    t, noise = np.arange(n), 0.1 * rng.normal(size=(2, n))
    return np.sin(t / 50) + noise[0], np.sin(t / 50 + 2 * np.sin(t / 3000)) + noise[1]


def _banded_dtw(rng: Generator, n: int, band: int) -> Inputs:
    return Inputs([(*signals(rng, n), band)])


def _transducer(rng: Generator, count: int, T: int, U: int) -> Inputs:
    lengths = {"T": _ragged(rng, count, T), "U": _ragged(rng, count, U)}
    return Inputs([tuple(-rng.exponential(2, (2, count, T, U)))], lengths)


def _monotonic_alignment(rng: Generator, count: int, tokens: int, frames: int) -> Inputs:
    lengths = {"I": _ragged(rng, count, tokens), "J": _ragged(rng, count, frames)}
    return Inputs([(rng.normal(size=(count, tokens, frames)),)], lengths)


def _profile_hmm(rng: Generator, K: int, n: int) -> Inputs:
    match, insert = np.log(20 * rng.dirichlet(np.ones(20), (2, K + 1)))
    move = np.log(rng.dirichlet([8, 1, 1], (K + 1, 3)))
    return Inputs([(x, match, insert, move) for x in rng.integers(20, size=(5000, n))])


def _base_pairs(*scores: float) -> Array:
    """Of AU, CG and GU."""
    pair = np.full((4, 4), -np.inf)
    pair[[0, 1, 2], [3, 2, 3]] = pair[[3, 2, 3], [0, 1, 2]] = scores
    return pair


def _nussinov(rng: Generator, n: int) -> Inputs:
    x = rng.integers(4, size=n)
    return Inputs([(_base_pairs(2, 3, 1)[x[:, None], x], 3)])


def _mccaskill(rng: Generator, n: int) -> Inputs:
    a, b = np.indices((31, 31))
    hairpin, interior = -5 - np.log1p(np.arange(n)), -3 - np.log1p(a + b) - 0.3 * abs(a - b)
    x, stack = rng.integers(4, size=n), rng.uniform(1, 3, (4, 4, 4, 4))
    return Inputs([(x, _base_pairs(0, 0, 0), hairpin, stack, interior, -5.0, -0.5)])


def _matrix_chain(rng: Generator, n: int) -> Inputs:
    return Inputs([(rng.uniform(2, 100, n + 1),)])


def _sums(rng: Generator, T: int) -> Array:
    """Of a signal with ten levels."""
    return np.r_[0, (rng.normal(size=10)[np.arange(T) * 10 // T] + rng.normal(size=T)).cumsum()]


def _change_points(rng: Generator, T: int) -> Inputs:
    return Inputs([(_sums(rng, T), float(np.log(T)))])


def _k_segments(rng: Generator, T: int, K: int) -> Inputs:
    return Inputs([(_sums(rng, T), K)])


def _knapsack(rng: Generator, n: int, capacity: int) -> Inputs:
    return Inputs([(rng.integers(1, 200, n), rng.uniform(0, 2, n), capacity)])


def _lattice(rng: Generator, count: int, longest: int) -> Inputs:
    """Each letter is a piece, and about one and a half longer pieces end with it."""
    n, span = rng.integers(longest // 6, longest + 1, count) + 1, np.arange(1, 9)
    t = np.arange(longest + 1)[:, None]
    is_arc = (rng.random((count, longest + 1, 8)) < 1 / span) & (span <= t) & (t < n[:, None, None])
    first = np.pad(is_arc.sum(2).cumsum(1), [(0, 0), (1, 0)])
    arcs, (_, head, k) = first[:, -1].copy(), is_arc.nonzero()
    source = np.zeros((count, arcs.max()), int)
    source[np.arange(arcs.max()) < arcs[:, None]] = head - span[k]
    word = (8000 ** rng.random(source.shape)).astype(int)
    return Inputs([(first, source, word, np.log(rng.dirichlet(np.ones(8000))))], {"n": n, "E": arcs})


def _felsenstein(rng: Generator, n: int, sites: int) -> Inputs:
    waiting, children = list(range(n)), np.zeros((n - 1, 2), int)
    for v in range(n - 1):
        children[v] = [waiting.pop(rng.integers(len(waiting))) for _ in range(2)]
        waiting.append(n + v)
    kept, letters = np.exp(-4 / 3 * rng.exponential(0.1, 2 * n - 1)), rng.integers(4, size=(2 * n - 1, sites))
    for v in reversed(range(n - 1)):
        for child in children[v]:
            letters[child] = np.where(rng.random(sites) < kept[child], letters[n + v], letters[child])
    change = np.log(kept[:, None, None] * (np.eye(4) - 0.25) + 0.25)
    leaves, tree = letters[:n].T.copy(), (children, change, np.log(np.full(4, 0.25)))
    return Inputs([(np.where(leaves[..., None] == np.arange(4), 0, -np.inf), *tree)], None, (leaves, *tree))


class Workload(NamedTuple):
    """Sizes are the arguments of `make`. They are SPEED.md's, less where a call would take seconds."""

    make: Callable[..., Inputs]
    words: str
    read: Callable[[Any], Array]
    table: str
    """Whose marginals both sides find."""
    ranges: list[tuple[int, int]]
    """Of random sizes. Within them, the loops in probabilities do not underflow."""
    sizes: list[Size]
    smaller: list[Size] | None = None
    """For marginals."""


def _items(grid: str) -> Callable[[Any], Array]:
    return methodcaller("items", grid)


def _entries(table: str) -> Callable[[Any], Array]:
    return methodcaller("entries", table)


RECURRENCES = {
    "hmm": Workload(_hmm, "{:,} × {}", _items("V"), "emission", [(5000, 100_000), (2, 32)], [(100_000, 16)]),
    "hsmm": Workload(
        _hsmm,
        "{:,} × {} × {}",
        _items("end"),
        "emission",
        [(2000, 20_000), (2, 16), (10, 100)],
        [(20_000, 8, 50)],
    ),
    "trigram_tagger": Workload(
        _trigram_tagger,
        "{:,} sentences, {} tags",
        _entries("emission"),
        "emission",
        [(20, 300), (10, 50)],
        [(500, 45)],
    ),
    "affine_alignment": Workload(
        _affine_alignment,
        "{:,} × {:,}",
        _items("M"),
        "substitution",
        [(200, 1200), (200, 1200)],
        [(1000, 1000)],
    ),
    "banded_dtw": Workload(
        _banded_dtw, "{:,}, band {}", _items("D"), "x", [(500, 5000), (20, 300)], [(50_000, 200)]
    ),
    "transducer": Workload(
        _transducer,
        "{} × {} × {}, ragged",
        _entries("emit"),
        "emit",
        [(4, 32), (100, 600), (20, 120)],
        [(16, 300, 61)],
    ),
    "monotonic_alignment": Workload(
        _monotonic_alignment,
        "{} × {} × {:,}, ragged",
        _items("Q"),
        "score",
        [(4, 32), (40, 200), (300, 1000)],
        [(32, 150, 800)],
    ),
    "profile_hmm": Workload(
        _profile_hmm,
        "{} columns, a new protein of {} each call",
        _items("V"),
        "match",
        [(150, 300), (150, 400)],
        [(200, 400)],
    ),
    "nussinov": Workload(
        _nussinov, "{:,}", _entries("pair"), "pair", [(80, 400)], [(300,), (1000,)], [(300,), (600,)]
    ),
    "mccaskill": Workload(
        _mccaskill, "{:,}", _items("B"), "pair", [(80, 350)], [(300,), (1000,)], [(300,), (500,)]
    ),
    "matrix_chain": Workload(_matrix_chain, "{}", _items("C"), "size", [(60, 350)], [(300,)]),
    "change_points": Workload(
        _change_points, "{:,}", _items("F"), "sums", [(500, 5000)], [(20_000,)], [(6000,)]
    ),
    "k_segments": Workload(
        _k_segments, "{:,}, K = {}", _items("F"), "sums", [(300, 2000), (3, 15)], [(10_000, 10)], [(2500, 10)]
    ),
    "knapsack": Workload(
        _knapsack, "{} × {:,}", _entries("value"), "value", [(100, 500), (8000, 30_000)], [(500, 20_000)]
    ),
    "lattice": Workload(
        _lattice,
        "{:,} strings of up to {}, each its own",
        _entries("word"),
        "score",
        [(500, 10_000), (20, 60)],
        [(10_000, 60)],
    ),
    "felsenstein": Workload(
        _felsenstein, "{} leaves, {:,} sites", _items("L"), "change", [(20, 250), (300, 5000)], [(200, 5000)]
    ),
}
