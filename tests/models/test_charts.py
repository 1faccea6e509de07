"""The charts of the ready models need no check at a call, and no reordering."""

import numpy as np
import pytest
from scipy import sparse

import hyperdp as hd

SCORES = np.zeros((9, 4))
MODELS = {
    "chain": lambda: hd.chain(SCORES, np.zeros((4, 4))),
    "chain, by frame": lambda: hd.chain(SCORES, np.zeros((9, 4, 4))),
    "chain, sparse": lambda: hd.chain(SCORES, sparse.csr_array(-np.eye(4))),
    "cky": lambda: hd.cky(np.zeros((5, 5, 3))),
    "eisner": lambda: hd.eisner(np.zeros((5, 5))),
    "eisner, many roots": lambda: hd.eisner(np.zeros((5, 5)), single_root=False),
    "global": lambda: hd.alignment(SCORES, gap=-1),
    "global, affine": lambda: hd.alignment(SCORES, gap=-2, extend=-1),
    "local": lambda: hd.alignment(SCORES, mode="local", gap=-1),
    "local, affine": lambda: hd.alignment(SCORES, mode="local", gap=-2, extend=-1),
    "dtw": lambda: hd.alignment(SCORES, mode="dtw"),
    "ctc": lambda: hd.ctc(SCORES, [1, 2]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_chart_is_proven_for_all_sizes_and_is_not_general(name):
    chart = MODELS[name]().problem().batch.graph
    assert chart.is_proven
    assert not chart.program.is_general
