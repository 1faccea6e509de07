"""Start-up, and the cache of kernels in the places where people install the package."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hyperdp as hd
from hyperdp import jit
from hyperdp.passes.kernels.context import DATA, STRIDES

PROGRAM = """
import sys, hyperdp as hd
heavy = {"torch", "jax", "scipy", "networkx", "matplotlib", "pygraphviz"} & set(sys.modules)
score = hd.chain([[0.0, -1.0], [-2.0, 0.5]], [[0.0, -1.0], [-1.0, 0.0]]).best().score
from hyperdp.jit.compiler import _compiled
print(score, sum(not kernel.owner.cache_hits for kernel in _compiled.values()), len(heavy))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package with an empty cache, and a user whose home cannot be written."""
    shutil.copytree(
        Path(hd.__file__).parent, tmp_path / "hyperdp", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "home").touch()
    return tmp_path


def start(install, program=PROGRAM):
    environment = {
        name: x for name, x in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    environment["HOME"] = str(install / "home")
    command = [sys.executable, "-W", "error", "-c", program]
    return subprocess.Popen(command, cwd=install, env=environment, stdout=subprocess.PIPE, text=True)


def compiled_by(process):
    """How many kernels it had to compile on its way to the right answer."""
    score, compiled, heavy = map(float, process.communicate(timeout=300)[0].split())
    assert (score, heavy) == (-0.5, 0)
    return compiled


def cached(install):
    return sorted(install.glob("hyperdp/jit/__pycache__/*.nb[ic]"))


def test_two_processes_fill_a_cold_cache_and_a_third_compiles_nothing(install):
    assert sum(map(compiled_by, [start(install), start(install)])) > 0
    assert compiled_by(start(install)) == 0


def test_kernels_compile_where_no_cache_can_be_written(install):
    for folder in install.glob("hyperdp/**/"):
        (folder / "__pycache__").touch()  # unlike permissions, this also stops root
    assert compiled_by(start(install)) > 0
    assert not list(install.rglob("*.nbc"))


def test_kernels_compile_on_a_full_disk(install):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compiled_by(start(install, f"import sys; sys.dont_write_bytecode = True; {full}{PROGRAM}")) > 0
    assert not cached(install)


def test_a_damaged_cache_is_written_again(install):
    count = compiled_by(start(install))
    for suffix in ".nbc", ".nbi":
        for k, file in enumerate(x for x in cached(install) if x.suffix == suffix):
            file.write_bytes(file.read_bytes()[: 50 * k])
        assert compiled_by(start(install)) == count
    assert compiled_by(start(install)) == 0


def test_the_cache_of_an_older_version_is_removed_unread(install):
    """The older one is upgraded while it runs, and its kernels give another answer."""
    source = install / "hyperdp/passes/kernels/driver.py"
    today = source.read_text()
    (install / "today").write_text(today)
    source.write_text(today.replace("row[Total.ROOT + part] = value", "row[Total.ROOT + part] = value + 1.0"))
    upgrade = f"import hyperdp, shutil; shutil.copy('today', {str(source)!r})"
    assert start(install, upgrade + PROGRAM).communicate()[0].startswith("0.5 ")
    older = cached(install)
    assert compiled_by(start(install)) == len(older) / 2
    assert not set(older) & set(cached(install))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_and_forks_share_a_compiler_that_is_at_work(install):
    program = """
import os, signal, threading, warnings, numpy as np, hyperdp as hd
warnings.filterwarnings("ignore", ".*fork")
def log_count(states):
    return hd.chain(np.zeros((5, states)), np.zeros((states, states))).log_partition() / np.log(states)
found = []
threads = [threading.Thread(target=lambda n=n: found.append(log_count(n))) for n in (2, 2, 3, 20)]
for thread in threads:
    thread.start()
if not os.fork():
    signal.alarm(120)
    os._exit(round(log_count(4)))
for thread in threads:
    thread.join()
print(os.waitstatus_to_exitcode(os.wait()[1]), *np.round(found, 9))
"""
    assert start(install, program).communicate(timeout=300)[0] == "5 5.0 5.0 5.0 5.0\n"


def test_numpy_keeps_an_arrays_data_and_strides_where_kernels_read_them():
    array = np.zeros((4, 6))[1::2, ::3]
    words = (ctypes.c_int64 * 8).from_address(id(array))
    assert words[DATA] == array.ctypes.data
    assert tuple((ctypes.c_int64 * 2).from_address(words[STRIDES])) == array.strides


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_waits_for_the_compiler_and_is_then_raised():
    def double(first, second):
        signal.raise_signal(signal.SIGINT)
        first[0] = 2 * second[0]

    with pytest.raises(KeyboardInterrupt):
        jit.compile_kernel(double)
    numbers = np.array([0, 21])
    jit.compile_kernel(double).run(numbers.ctypes.data, numbers[1:].ctypes.data)
    assert numbers[0] == 42
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
