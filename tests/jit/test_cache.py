"""Facts about numba's disk cache and about start-up that the package relies on."""

import ctypes
import os
import subprocess
import sys

import numpy as np

from hyperdp.passes.kernels.frame import DATA, STRIDES

PROGRAM = """
import sys, hyperdp as hd
heavy = {"torch", "jax", "scipy", "networkx", "matplotlib", "pygraphviz"} & set(sys.modules)
score = hd.chain([[0.0, -1.0], [-2.0, 0.5]], [[0.0, -1.0], [-1.0, 0.0]]).best().score
from hyperdp.jit.compiler import _compiled
print(score, sum(not kernel.owner.cache_hits for kernel in _compiled.values()), len(heavy))
"""


def run(**environment):
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def test_a_second_process_compiles_nothing_and_imports_stay_light(tmp_path):
    score, compiled, heavy = run(NUMBA_CACHE_DIR=str(tmp_path))
    assert (score, heavy) == (-0.5, 0)
    assert compiled > 0
    assert run(NUMBA_CACHE_DIR=str(tmp_path)) == [-0.5, 0, 0]


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    locator = "numba.core.caching.UserProvidedCacheLocator"
    score, compiled, _ = run(
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"), NUMBA_CACHE_LOCATOR_CLASSES=locator
    )
    assert score == -0.5
    assert compiled > 0


def test_numpy_keeps_an_arrays_data_and_strides_where_kernels_read_them():
    array = np.zeros((4, 6))[1::2, ::3]
    words = (ctypes.c_int64 * 8).from_address(id(array))
    assert words[DATA] == array.ctypes.data
    assert tuple((ctypes.c_int64 * 2).from_address(words[STRIDES])) == array.strides
