"""Compiles kernels with numba and caches them on disk. The one home of numba's options."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from hyperdp.jit.memory import Pointer
from hyperdp.jit.values import INT, Target, Value, builder, target

_SIGNATURE = types.void(types.int64, types.int64)
_emitters: dict[str, Callable[[Pointer, Pointer], None]] = {}
_compiled: dict[tuple[object, ...], Kernel] = {}


class Kernel(NamedTuple):
    """Machine code that takes the addresses of two int64 arrays. `run` releases the GIL."""

    address: int
    run: Callable[[int, int], None]
    owner: object


def compile_kernel(emit: Callable[..., None], *shape: object) -> Kernel:
    """The kernel that `emit(first, second, *shape)` writes, compiled once.

    The `repr` of `shape` must determine the code, because it names the copy on disk. A part with
    `cacheable = False`, such as a user's semiring, keeps the kernel off the disk.
    """
    key = (emit, *shape)
    if key not in _compiled:
        with global_compiler_lock:
            _compiled[key] = _compiled.get(key) or _compile(emit, shape)
    return _compiled[key]


def _compile(emit: Callable[..., None], shape: tuple[object, ...]) -> Kernel:
    cacheable = all(getattr(part, "cacheable", True) for part in shape)
    identity = repr((_source_digest(), emit.__module__, shape, cacheable or len(_compiled)))
    name = f"{emit.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    _emitters[name] = lambda first, second: emit(first, second, *shape)

    # numba keys its cache by qualified name and closure, so both hold the name and nothing else.
    def kernel(first: int, second: int) -> None:
        _emit(name, first, second)

    kernel.__qualname__ = name
    function = CFunc(kernel, (_SIGNATURE.args, _SIGNATURE.return_type), locals={}, options={})
    if cacheable:
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every process
            function.enable_caching()
    function.compile()
    return Kernel(function.address, function.ctypes, function)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _emit(_: Any, name: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, code: Any, _: Any, arguments: Any) -> Any:
        token = target.set(Target(context, code))
        try:
            _emitters.pop(name.literal_value)(*(Pointer(Value(x), "i64") for x in arguments[1:]))
        finally:
            target.reset(token)
        return context.get_dummy_value()

    return types.void(name, first, second), generate


@functools.cache
def _source_digest() -> str:
    """Changes with any file that can shape a kernel, so a stale cache is never read."""
    package = Path(__file__).parent.parent
    files = sorted(file for part in ("jit", "semirings", "passes") for file in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def call_kernel(address: Value, first: Value, second: Value) -> None:
    """From one kernel, call another."""
    function = builder().inttoptr(address.code, ir.FunctionType(ir.VoidType(), [INT, INT]).as_pointer())
    builder().call(function, [first.code, second.code])


def call_python(function: Callable[..., Any], *arguments: Sequence[Value], packed: bool) -> tuple[Value, ...]:
    """From a kernel, call ordinary Python on scalars: floats, or tuples of floats if `packed`."""
    context, code = target.get()
    size = len(arguments[0])
    kind = types.UniTuple(types.float64, size) if packed else types.float64
    signature = kind(*[kind] * len(arguments))
    values = [context.make_tuple(code, kind, [x.code for x in a]) if packed else a[0].code for a in arguments]
    compiled = _with_helpers(function).get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    _, result = context.call_internal_no_propagate(code, compiled.fndesc, signature, values)
    return tuple(Value(code.extract_value(result, i)) for i in range(size)) if packed else (Value(result),)


@functools.cache
def _with_helpers(function: Callable[..., Any]) -> Any:
    """`function` under numba, with the plain Python functions that it calls."""
    if not isinstance(function, FunctionType):  # max, operator.add, np.logaddexp
        return numba.njit(lambda x, y: function(x, y), error_model="numpy")

    def compiled(found: Any) -> Any:
        return _with_helpers(found) if isinstance(found, FunctionType) and found is not function else found

    used = inspect.getclosurevars(function)
    names = function.__globals__ | {name: compiled(found) for name, found in used.globals.items()}
    cells = tuple(CellType(compiled(used.nonlocals[name])) for name in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    return numba.njit(copy, error_model="numpy")
