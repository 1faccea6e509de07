"""How many threads a pass may use, and the pool that they come from.

Kernels release the GIL and run on ordinary threads. numba's own `parallel=True` would kill forked
children, such as data loaders, and abort when two threads call it at once.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import operator
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from hyperdp.errors import InputError

_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SECONDS_BUSY = 0.5
"""After a team disbands, none is formed for this long: each attempt costs a few scheduler time slices."""


class _State:
    chosen: int | None = None
    busy_until = 0.0

    def __init__(self) -> None:
        self.in_use = threading.Lock()
        self.pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="hyperdp")


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.__init__)  # type: ignore[misc]


def set_num_threads(count: int | None) -> None:
    """Limit the threads that each call may use. Results do not depend on their number.

    Parameters
    ----------
    count : int or None
        The most threads, at least 1. None restores the default.
    """
    if count is not None and (not hasattr(count, "__index__") or operator.index(count) < 1):
        raise InputError(f"the number of threads is {count!r}; it must be an integer of at least 1, or None")
    _state.chosen = count and operator.index(count)


def get_num_threads() -> int:
    """The most threads that a call may use.

    Returns
    -------
    int
        What `set_num_threads` chose. By default, the number of cores that this process may use, capped by the
        usual `*_NUM_THREADS` variables.
    """
    if _state.chosen:
        return _state.chosen
    limits = [os.environ.get(name, "").partition(",")[0].strip() for name in _LIMITS]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(
        cores, _quota() or cores, *(int(limit) for limit in limits if limit.isdecimal() and int(limit))
    )


@functools.cache
def _quota() -> int | None:
    """A container's CPU quota, in cores."""
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(int(quota) // int(period), 1)
    return None


def has_pool() -> bool:
    """Python closes all pools when the main thread ends, though other threads and `atexit` still run."""
    return threading.main_thread().is_alive()


@contextlib.contextmanager
def reserved(wanted: int) -> Iterator[int]:
    """Reserve the pool, and yield how many threads this call may use: 1 if another call has it."""
    count, lock = min(wanted, get_num_threads()), _state.in_use
    if count <= 1 or not has_pool() or not lock.acquire(blocking=False):
        yield 1
        return
    try:
        yield count
    finally:
        lock.release()


def note_busy_cores() -> None:
    """A team has broken up, because its members spent too long waiting for each other."""
    _state.busy_until = time.monotonic() + _SECONDS_BUSY


def cores_are_busy() -> bool:
    return time.monotonic() < _state.busy_until


def aside(work: Callable[[], None]) -> Future[None]:
    return _state.pool.submit(work)


def outlast(running: Sequence[Future[None]]) -> None:
    """Waits even through Ctrl-C, because kernels write into arrays that only the caller keeps alive."""
    while not all(future.done() for future in running):
        with contextlib.suppress(KeyboardInterrupt):
            wait(running)


def together(count: int, work: Callable[[int], None], release: Callable[[], object]) -> None:
    """Run `work(0)` here and the other ranks in the pool. On an error, `release` must unblock them.

    A rank that has not begun when `work(0)` returns is cancelled, so `work(0)` must do its share or wait for
    it.
    """
    others = []
    try:
        for rank in range(1, count):
            others.append(_state.pool.submit(work, rank))
        work(0)
        others = [other for other in others if not other.cancel()]  # on a busy core, it may not have begun
        wait(others)
    except BaseException:
        release()
        raise
    finally:
        outlast(others)
    for other in others:
        other.result()


@functools.cache
def yield_address() -> int:
    """The address of the system call that yields the processor."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
