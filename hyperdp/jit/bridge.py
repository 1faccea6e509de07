"""Compiles kernels and users' functions with numba. All of numba's options are set here."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numba
from numba import types
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from hyperdp.errors import InputError
from hyperdp.jit.cache import KernelCache
from hyperdp.jit.control import body
from hyperdp.jit.exceptions import catch
from hyperdp.jit.memory import Pointer
from hyperdp.jit.values import Target, Value, target

_emitters: dict[str, Callable[[Pointer, Pointer], None]] = {}


def compiled(name: str, emit: Callable[[Pointer, Pointer], None], cache: bool) -> Any:
    """Compile `emit` to a C function of two addresses. Kernels with the same name must have the same code."""

    # numba keys its cache by qualified name and closure, so both hold the name and nothing else.
    def kernel(first: int, second: int) -> None:
        _emit(name, first, second)

    kernel.__qualname__ = name
    function = CFunc(kernel, ((types.int64, types.int64), types.void), locals={}, options={})
    if cache:
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in every process
            # numba has no public way to give a function another cache.
            function._cache = KernelCache(kernel)  # type: ignore[attr-defined]  # noqa: SLF001
    with global_compiler_lock:
        _emitters[name] = emit
        try:
            function.compile()
        finally:
            del _emitters[name]
    return function


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _emit(_: Any, name: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, code: Any, _: Any, arguments: Any) -> Any:
        token = target.set(Target(context, code))
        try:
            with body():
                _emitters[name.literal_value](*(Pointer(Value(x), "i64") for x in arguments[1:]))
        finally:
            target.reset(token)
        return context.get_dummy_value()

    return types.void(name, first, second), generate


def call(
    what: str, function: Callable[..., Any], x: tuple[Value, ...], y: tuple[Value, ...], packed: bool
) -> tuple[Value, ...]:
    """Emit a call to a user's function of two weights, which numba compiles."""
    context, code, _ = target.get()
    kind = types.UniTuple(types.float64, len(x)) if packed else types.float64
    signature = kind(kind, kind)
    values = [context.make_tuple(code, kind, [v.code for v in a]) if packed else a[0].code for a in (x, y)]
    try:
        result = _with_helpers(function).get_compile_result(signature)
    except (NumbaError, TypeError) as error:
        wanted = f"tuples of {len(x)} floats" if packed else "floats"
        raise InputError(
            f"numba cannot compile {what} as a function of two {wanted} to a third:\n{error}"
        ) from None
    context.add_linking_libs([result.library])
    status, value = context.call_internal_no_propagate(code, result.fndesc, signature, values)
    catch(status)
    return tuple(Value(code.extract_value(value, k)) for k in range(len(x))) if packed else (Value(value),)


@functools.cache
def _with_helpers(function: Callable[..., Any]) -> Any:
    """`function` compiled by numba, together with the plain Python functions that it calls."""
    if not isinstance(function, FunctionType):  # max, operator.add, np.logaddexp
        return numba.njit(lambda x, y: function(x, y), error_model="numpy")

    def jitted(found: Any) -> Any:
        return _with_helpers(found) if isinstance(found, FunctionType) and found is not function else found

    used = inspect.getclosurevars(function)
    names = function.__globals__ | {name: jitted(found) for name, found in used.globals.items()}
    cells = tuple(CellType(jitted(used.nonlocals[name])) for name in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    return numba.njit(copy, error_model="numpy", boundscheck=True)
