"""The cost of reading the best path of one sequence, beside that of finding it."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

import hyperdp as hd
from benchmarks.timing import Row, compare
from examples import gallery

Problem = tuple[str, str, tuple[Any, ...], str, str]
"""The function, the size in words, the arguments, and the grid and the argument to read."""


def problems() -> Iterator[Problem]:
    rng = np.random.default_rng(0)

    def real(*shape: int) -> np.ndarray:
        return rng.normal(size=shape)

    yield "trigram_tagger", "200 × 45", (real(200, 45), real(45, 45, 45)), "V", "emission"
    yield "banded_dtw", "4,000, band 200", (real(4000), real(4000), 200), "D", "x"
    yield "transducer", "1,200 × 240", (real(1200, 240), real(1200, 240)), "A", "emit"
    yield "monotonic_alignment", "600 × 3,200", (real(600, 3200),), "Q", "score"
    profile = real(201, 20), real(201, 20), real(201, 3, 3)
    yield "profile_hmm", "400 × 200", (rng.integers(20, size=400), *profile), "V", "match"
    yield "nussinov", "300", (real(300, 300), 3), "S", "pair"
    pair = np.where(np.add.outer(range(4), range(4)) % 2, 0.0, -np.inf)
    energies = pair, real(300) - 5, real(4, 4, 4, 4) + 2, real(31, 31) - 5, -5.0, -0.5
    yield "mccaskill", "300", (rng.integers(4, size=300), *energies), "B", "stack"
    yield "matrix_chain", "300", (rng.uniform(1, 100, 301),), "C", "size"
    yield "change_points", "5,000", (real(5001).cumsum(), 5.0), "F", "sums"
    yield "k_segments", "2,000, K = 10", (real(2001).cumsum(), 10), "F", "sums"
    yield "knapsack", "500 × 20,000", (rng.integers(1, 200, 500), rng.random(500), 20_000), "V", "value"
    heads = np.repeat(np.arange(1, 100_000), 8)
    arcs = np.maximum(heads - rng.integers(1, 9, len(heads)), 0), rng.integers(5000, size=len(heads))
    first = np.searchsorted(heads, np.arange(100_001))
    yield "lattice", "100,000 nodes", (first, *arcs, real(5000)), "A", "word"


def table(only: Collection[str] = ()) -> Iterator[Row]:
    """Each reading is of a fresh path, which has worked nothing out yet."""
    rng = np.random.default_rng(0)
    chain = "hmm", "100,000 × 16", (rng.normal(size=(100_000, 16)), rng.normal(size=(16, 16)), np.zeros(16))
    for name, size, arguments, grid, argument in [(*chain, "V", "emission"), *problems()]:
        if only and name not in only:
            continue
        model = getattr(gallery, name)(*arguments)
        best = model.best()

        def fresh(best: hd.Path = best) -> hd.Path:
            return hd.Path(best.graph, best.score, best.choices)

        for query, read in {
            "`.items`": lambda grid=grid, fresh=fresh: fresh().items(grid),
            "`.entries`": lambda argument=argument, fresh=fresh: fresh().entries(argument),
            "`.node_labeling`": lambda fresh=fresh: fresh().node_labeling,
            "`.labeling`": lambda fresh=fresh: fresh().labeling,
        }.items():
            yield compare(f"`{name}`, {size}", query, read, {"finding it": model.best}, 0.25, at_most=True)
