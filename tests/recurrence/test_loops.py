"""The gallery against the hand-written loops of the benchmarks, which run here as plain Python."""

import numpy as np
import pytest
from numba.extending import is_jitted
from numpy.testing import assert_array_equal

from benchmarks import folding, loops, sums, wavefronts
from benchmarks.recurrences import BEST, QUERIES, agreeing, calls
from benchmarks.workloads import RECURRENCES
from tests.recurrence.inputs import SMALL, arguments_for

SIZES = {
    "hmm": (20, 3),
    "hsmm": (20, 2, 5),
    "trigram_tagger": (3, 3),
    "affine_alignment": (17, 24),
    "banded_dtw": (30, 4),
    "transducer": (3, 12, 6),
    "monotonic_alignment": (3, 6, 15),
    "profile_hmm": (7, 12),
    "nussinov": (25,),
    "mccaskill": (30,),
    "matrix_chain": (12,),
    "change_points": (40,),
    "k_segments": (30, 4),
    "knapsack": (8, 300),
    "lattice": (5, 18),
    "felsenstein": (7, 6),
}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    for module in folding, loops, sums, wavefronts:
        for name, function in list(vars(module).items()):
            if is_jitted(function):
                monkeypatch.setattr(module, name, function.py_func)


def inputs_for(name):
    return RECURRENCES[name].make(np.random.default_rng(0), *SIZES[name])


def paths(name, inputs):
    ours, peers = calls(name, BEST, inputs)
    return ours()[1], peers["numba loop"]()[1]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("name", SMALL)
def test_a_recurrence_agrees_with_all_its_peers(name, query):
    ours, peers = calls(name, query, inputs_for(name))
    assert list(agreeing(query, ours, peers)) == list(peers)


def test_the_trace_of_an_affine_alignment():
    ours, path = paths("affine_alignment", inputs_for("affine_alignment"))
    assert_array_equal(ours[1:], [(i, j) for i, j, state in reversed(path) if state == 0])


def test_the_trace_of_a_fold():
    arguments = arguments_for("mccaskill", 45) | {"close": 3.0}  # so that it has multiloops
    ours, pairs = paths("mccaskill", inputs_for("mccaskill")._replace(arguments=[tuple(arguments.values())]))
    assert_array_equal(ours, sorted(pairs))


def test_the_trace_of_a_phylogeny():
    ours, states = paths("felsenstein", inputs_for("felsenstein"))
    assert_array_equal(ours[:, 2], states.ravel())
