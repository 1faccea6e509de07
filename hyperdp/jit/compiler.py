"""Compiles each kernel once, and keeps it on disk.

numba is imported on first use: it is slow to load, and it loads scipy.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from hyperdp.jit.fences import IS_CHECKED
from hyperdp.jit.processor import toolchain
from hyperdp.jit.sources import SOURCES
from hyperdp.jit.values import INT, Value, builder

lock = threading.RLock()
"""Held while kernels are planned or compiled. A fork waits for it, or the child would inherit it locked."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_compiled: dict[tuple[object, ...], Kernel] = {}
_serials = itertools.count()


class Kernel(NamedTuple):
    """Machine code that takes the addresses of two int64 arrays. `run` releases the GIL."""

    address: int
    run: Callable[[int, int], None]
    owner: Any


def compile_kernel(emit: Callable[..., None], *shape: object) -> Kernel:
    """Compile the kernel that `emit(first, second, *shape)` generates, or fetch it from the cache.

    The `repr` of `shape` must determine the code, because it is the key of the disk cache. The kernel is not
    cached on disk if a part of `shape` has `cacheable = False`, as a user's semiring does, or if `emit` is
    defined outside hyperdp.
    """
    key = (emit, *shape)
    if key not in _compiled:
        with lock, _uninterrupted():
            _compiled[key] = _compiled.get(key) or _compile(emit, shape)
    return _compiled[key]


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Defer Ctrl-C. Raised in one of LLVM's callbacks, it would be lost, and numba could then crash."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


def _compile(emit: Callable[..., None], shape: tuple[object, ...]) -> Kernel:
    from hyperdp.jit import bridge

    cache = str(emit.__module__).startswith("hyperdp.") and all(
        getattr(part, "cacheable", True) for part in shape
    )
    # The target is in the name, so different processors that share a folder never write the same file.
    identity = repr((toolchain(), IS_CHECKED, emit.__module__, shape, cache or next(_serials)))
    name = f"{emit.__name__}_{SOURCES}_{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    function = bridge.compiled(name, lambda first, second: emit(first, second, *shape), cache)
    return Kernel(function.address, function.ctypes, function)


def call_kernel(address: Value, first: Value, second: Value) -> None:
    """From one kernel, call another."""
    function = builder().inttoptr(address.code, ir.FunctionType(ir.VoidType(), [INT, INT]).as_pointer())
    builder().call(function, [first.code, second.code])


def call_python(
    what: str, function: Callable[..., Any], x: tuple[Value, ...], y: tuple[Value, ...], packed: bool
) -> tuple[Value, ...]:
    """From a kernel, call ordinary Python on two scalars: floats, or tuples of floats if `packed`."""
    from hyperdp.jit import bridge

    return bridge.call(what, function, x, y, packed)
