"""One thread for each task, since Dask already runs as many tasks at once as it has threads.

Only a nanny sets the `*_NUM_THREADS` variables. A worker without one, workers inside the client's
process and the threaded scheduler would each let every task use all the cores.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hyperdp.passes.runtime import threads


class _Limit:
    """Thread limits are process-wide, so the first running task sets them and the last one lifts them."""

    def __init__(self) -> None:
        self._lock, self._tasks, self._limits = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._limits.enter_context(_shared_blas_limit())
                # While the pool is reserved, each pass runs on the thread that called it.
                self._limits.enter_context(threads.reserved(2))
            self._tasks += 1
        try:
            with _blas().limit(limits=1):  # MKL and OpenMP builds have a limit for each thread
                yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._limits.close()


@contextlib.contextmanager
def _shared_blas_limit() -> Iterator[None]:
    """Sets OpenBLAS's limit from a dedicated thread: threadpoolctl lets only the same thread lift it."""
    with ThreadPoolExecutor(1) as owner:
        limit = owner.submit(lambda: _blas().limit(limits=1).__enter__()).result()
        try:
            yield
        finally:
            owner.submit(limit.__exit__, None, None, None).result()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which is found only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


one_thread = _Limit().held
