"""Compiles each kernel once, and keeps it on disk.

numba is imported on first use: it is slow to load, and it loads scipy.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import ir

from hyperdp.jit.fences import IS_CHECKED
from hyperdp.jit.values import INT, Value, builder

_compiled: dict[tuple[object, ...], Kernel] = {}
_serials = itertools.count()


class Kernel(NamedTuple):
    """Machine code that takes the addresses of two int64 arrays. `run` releases the GIL."""

    address: int
    run: Callable[[int, int], None]
    owner: Any


def compile_kernel(emit: Callable[..., None], *shape: object) -> Kernel:
    """The kernel that `emit(first, second, *shape)` writes.

    The `repr` of `shape` must determine the code, because it names the copy on disk. A part with
    `cacheable = False`, such as a user's semiring, keeps the kernel off the disk.
    """
    key = (emit, *shape)
    if key not in _compiled:
        from hyperdp.jit import bridge

        cache = all(getattr(part, "cacheable", True) for part in shape)
        identity = repr((_source_digest(), IS_CHECKED, emit.__module__, shape, cache or next(_serials)))
        name = f"{emit.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
        function = bridge.compiled(name, lambda first, second: emit(first, second, *shape), cache)
        _compiled.setdefault(key, Kernel(function.address, function.ctypes, function))
    return _compiled[key]


@functools.cache
def _source_digest() -> str:
    """Changes with any file that can shape a kernel, so a stale cache is never read."""
    package = Path(__file__).parent.parent
    parts = ("jit", "semirings", "passes/kernels")
    files = sorted(file for part in parts for file in (package / part).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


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
