"""How a compiled program reaches the passes: from any thread, on any device, without waiting on itself."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd

jax = pytest.importorskip("jax")

TRANSITION = np.array([[0.0, -1], [-2, 0]])

# The scores are large enough for XLA to queue their copies on the pool that runs the callbacks.
ASCENT = """
import faulthandler, os, sys
from concurrent.futures import ThreadPoolExecutor

if sys.argv[1] == "one core":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax, numpy as np
import hyperdp as hd

def chain(x):
    return hd.chain(x, np.eye(8), space="log")

def ascend(gradient, x):
    for _ in range(30):
        x = x + 0.01 * gradient(x)
    return np.asarray(x)

start = np.random.default_rng(0).normal(size=(32, 200, 8)).astype("f")
expected = ascend(lambda x: chain(x).marginals().emission.astype("f"), start)
gradient = jax.grad(lambda x: chain(x).log_partition().sum())
plain, mapped = jax.jit(gradient), jax.jit(jax.vmap(gradient))
runs = [(plain, start), (mapped, start.reshape(2, 16, 200, 8))] * 2

faulthandler.dump_traceback_later(120, exit=True)
with ThreadPoolExecutor(4) as pool:
    for found in pool.map(ascend, *zip(*runs)):
        np.testing.assert_allclose(found.reshape(start.shape), expected, atol=1e-5)
"""

SHARDED = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
import hyperdp as hd

jax.config.update("jax_num_cpu_devices", 2)

def chain(x):
    return hd.chain(x, np.eye(3), space="log")

scores = np.random.default_rng(0).normal(size=(4, 5, 3)).astype("f")
rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
gradient, expected = jax.grad(lambda x: chain(x).log_partition().sum()), chain(scores).marginals().emission
np.testing.assert_allclose(jax.jit(gradient)(jax.device_put(scores, rows)), expected, atol=1e-6)
halves = jax.pmap(gradient)(scores.reshape(2, 2, 5, 3))
np.testing.assert_allclose(np.concatenate(np.asarray(halves)), expected, atol=1e-6)
"""


def run(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    try:
        return jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("needs a GPU")


@pytest.mark.parametrize("cores", ["one core", "all cores"])
def test_four_threads_of_compiled_steps_do_not_deadlock(cores, device):
    if cores == "one core" and not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system cannot pin a process")
    on_cpu = {"JAX_PLATFORMS": "cpu"} if device.platform == "cpu" else {}
    run(ASCENT, cores, XLA_PYTHON_CLIENT_PREALLOCATE="false", **on_cpu)


def test_a_batch_may_be_spread_over_devices():
    run(SHARDED, JAX_PLATFORMS="cpu")


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, lambda f: f], ids=["jit", "vmap", "eager"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_results_have_the_dtype_and_the_device_of_the_tables(dtype, transform, device):
    scores = np.array([[[1, 0], [0.5, 2], [0, -1]]] * 2)
    gradient = jax.grad(lambda x: hd.chain(x, TRANSITION).log_partition().sum())
    found = transform(gradient)(jax.device_put(jax.numpy.array(scores, dtype), device))
    assert (found.dtype, found.devices()) == (dtype, {device})
    expected = hd.chain(scores, TRANSITION).marginals().emission
    assert_allclose(np.asarray(found, float), expected, atol=float(jax.numpy.finfo(dtype).eps))


def test_a_batch_may_have_no_frames(device):
    total = jax.jit(lambda x: hd.chain(x, TRANSITION, lengths=[0, 0]).log_partition())
    assert total(jax.device_put(np.zeros((2, 0, 2), "f"), device)).tolist() == [0, 0]


def test_a_bad_score_is_named_and_the_program_runs_again(device):
    total = jax.jit(lambda x: hd.chain(x, TRANSITION).log_partition())
    scores = jax.device_put(np.zeros((1, 2), "f"), device)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"(?i)emission.* is nan"):
        total(scores * np.nan).block_until_ready()
    assert_allclose(total(scores), np.log(2), rtol=1e-6)


FIRST_USE = """
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import hyperdp as hd

scores = jax.numpy.zeros((3, 2))
with ThreadPoolExecutor(1) as pool:
    first = pool.submit(hd.chain, scores, scores[:2])
    while "hyperdp.jax.bridge" not in sys.modules and not first.done():
        pass
    hd.chain(scores, scores[:2])
    first.result()
"""


def test_a_thread_waits_for_a_bridge_that_another_is_importing():
    run(FIRST_USE, JAX_PLATFORMS="cpu")
