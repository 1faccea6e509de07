"""Each function of the gallery at a size that can be enumerated, and its derivations by brute force."""

import functools
import itertools

import numpy as np

from examples import gallery


def arguments(seed=0):
    rng = np.random.default_rng(seed)

    def real(*shape):
        return rng.normal(size=shape)

    pair = np.where(np.eye(4)[::-1] > 0, real(4, 4), -np.inf)
    rna = np.array([0, 1, 1, 0, 2, 3, 2, 3, 2])
    return {
        "hmm": (real(4, 2), real(2, 2), real(2)),
        "hsmm": (real(4, 2), real(2, 2), real(2, 3), real(2)),
        "trigram_tagger": (real(4, 2), real(2, 2, 2)),
        "affine_alignment": ([0, 2], [1, 2, 0], real(3, 3), -1.0, -0.3),
        "banded_dtw": (real(4), real(4), 2),
        "transducer": (real(4, 3), real(4, 3)),
        "monotonic_alignment": (real(3, 6),),
        "profile_hmm": ([1, 0], real(3, 2), real(3, 2), real(3, 3, 3)),
        "nussinov": (real(6, 6), 1),
        "mccaskill": (rna, pair, real(9), real(4, 4, 4, 4), real(3, 3), 0.5, 0.2),
        "matrix_chain": (rng.random(6) + 0.5,),
        "change_points": (real(6).cumsum(), 1.0),
        "k_segments": (real(7).cumsum(), 3),
        "knapsack": ([2, 1, 3, 2], real(4), 5),
        "lattice": ([0, 0, 1, 3, 6], [0, 0, 1, 0, 1, 2], [0, 1, 2, 1, 0, 3], real(4)),
        "felsenstein": (real(3, 2), np.array([[0, 1], [2, 3]]), real(5, 2, 2), real(2)),
    }


NAMES = list(arguments())


@functools.cache
def model_of(name, seed=0):
    """The seed changes the real arguments alone."""
    return getattr(gallery, name)(*arguments(seed)[name])


def derivations(graph):
    """The edge ids of each derivation of the root."""

    @functools.cache
    def derive(node):
        return [
            [edge.id, *itertools.chain(*parts)]
            for edge in edges
            if edge.head.id == node
            for parts in itertools.product(*(derive(tail.id) for tail in edge.tail))
        ] + [[]] * bool(graph.listing.is_leaf[node])

    edges = list(graph.edges)
    return derive(graph.root.id)


def uses_and_scores(graph, weights):
    """For each derivation: how often it uses each edge, and its log score."""
    found, by_edge = derivations(graph), np.asarray(weights)
    uses = np.array([np.bincount(x, minlength=len(by_edge)) for x in found])
    return uses, np.array([by_edge[x].sum() for x in found])


def coordinates(path):
    """All that a path says in the user's terms."""
    program = path.graph.program
    grids = [name for name in vars(program.items) if name.isidentifier() and not name.startswith("_")]
    return {name: path.items(name).tolist() for name in grids} | {
        name: path.entries(name).tolist() for name in program.tables
    }
