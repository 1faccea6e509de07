"""Random arguments for each function of the gallery. `n` is about the length of the sequence."""

import inspect

import numpy as np

from examples import gallery

COSTS = ("banded_dtw", "matrix_chain")
SMALL = {
    "hmm": 4,
    "hsmm": 4,
    "trigram_tagger": 4,
    "affine_alignment": 3,
    "banded_dtw": 4,
    "transducer": 4,
    "monotonic_alignment": 7,
    "profile_hmm": 2,
    "nussinov": 7,
    "mccaskill": 13,
    "matrix_chain": 5,
    "change_points": 6,
    "k_segments": 7,
    "knapsack": 6,
    "lattice": 7,
    "felsenstein": 3,
}
"""Lengths at which the structures can be listed."""


def random_lattice(n, rng):
    sources = [rng.integers(max(t - 3, 0), t, size=rng.integers(1, 4)) for t in range(1, n)]
    first = np.cumsum([0, 0, *map(len, sources)])
    return first, np.concatenate([np.zeros(0, int), *sources]), rng.integers(6, size=first[-1])


def random_tree(leaves, rng):
    waiting, children = list(range(leaves)), []
    for parent in range(leaves, 2 * leaves - 1):
        children.append([waiting.pop(rng.integers(len(waiting))) for _ in range(2)])
        waiting.append(parent)
    return np.array(children, int).reshape(-1, 2)


def arguments_for(name, n, seed=0):
    rng = np.random.default_rng(seed)

    def real(*shape):
        return rng.normal(size=shape)

    def letters(length):
        return rng.integers(4, size=length)

    may_pair = np.add.outer(range(4), range(4)) % 4 != 0
    values = {
        "hmm": lambda: (real(n, 3), real(3, 3), real(3)),
        "hsmm": lambda: (real(n, 2), real(2, 2), real(2, 17), real(2)),
        "trigram_tagger": lambda: (real(n, 3), real(3, 3, 3)),
        "affine_alignment": lambda: (letters(n), letters(n + 1), real(4, 4), real(), real()),
        "banded_dtw": lambda: (real(n), real(n + 1), 2),
        "transducer": lambda: (real(n, n // 2 + 1), real(n, n // 2 + 1)),
        "monotonic_alignment": lambda: (real(n // 2 + 1, n),),
        "profile_hmm": lambda: (letters(n), real(4, 4), real(4, 4), real(4, 3, 3)),
        "nussinov": lambda: (real(n, n), 1),
        "mccaskill": lambda: (
            letters(n),
            np.where(may_pair, real(4, 4), -np.inf),
            *(real(n), real(4, 4, 4, 4), real(3, 3), real(), real()),
        ),
        "matrix_chain": lambda: (rng.uniform(0.5, 1.5, n + 1),),
        "change_points": lambda: (real(n + 1).cumsum(), real()),
        "k_segments": lambda: (real(n + 1).cumsum(), min(n, 3)),
        "knapsack": lambda: (rng.integers(1, 5, n), real(n), n + 2),
        "lattice": lambda: (*random_lattice(n, rng), real(6)),
        "felsenstein": lambda: (real(n, 2), random_tree(n, rng), real(2 * n - 1, 2, 2), real(2)),
    }[name]()
    return dict(zip(inspect.signature(getattr(gallery, name)).parameters, values, strict=True))


def reals_of(arguments):
    return [name for name, x in arguments.items() if np.asarray(x).dtype.kind == "f"]


def with_other_reals(arguments, seed=1):
    rng = np.random.default_rng(seed)
    return arguments | {
        x: arguments[x] + 0.3 * rng.normal(size=np.shape(arguments[x])) for x in reals_of(arguments)
    }
