"""What differs between processors, and what threads need from them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite
from llvmlite import ir

from hyperdp.jit.values import INT, INT32, Operand, Value, builder, call_llvm, constant

_FLUSH_TO_ZERO = 0x8040


@functools.cache
def toolchain() -> tuple[Any, ...]:
    """What decides the machine code besides our sources. Last come the triple, name and features."""
    import numba  # on first use, since it is slow to load
    from numba.core.registry import cpu_target

    return numba.__version__, llvmlite.__version__, *cpu_target.target_context.codegen().magic_tuple()


def _target() -> tuple[str, list[str]]:
    """The triple and the features that numba compiles for."""
    *_, triple, _, features = toolchain()
    return triple, features.split(",")


def has_avx512() -> bool:
    return "+avx512vl" in _target()[1]


def vector_registers() -> int:
    """How many full vectors fit into the registers."""
    return 32 if has_avx512() else 8


@contextmanager
def denormals_as_zero() -> Iterator[None]:
    """Intel's processors take a hundred times as long over a denormal; Arm's do not."""
    if not _target()[0].startswith("x86_64"):
        yield
        return
    cell = builder().alloca(INT32)
    call_llvm("llvm.x86.sse.stmxcsr", ir.VoidType(), cell)
    before = builder().load(cell)

    def set_mode(mode: object) -> None:
        builder().store(mode, cell)
        call_llvm("llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)

    set_mode(builder().or_(before, INT32(_FLUSH_TO_ZERO)))
    yield
    set_mode(before)


def atomic_add(address: Value, amount: Operand) -> None:
    """Publishes every earlier store of this thread with it."""
    builder().atomic_rmw(
        "add", builder().inttoptr(address.code, INT.as_pointer()), constant(amount).code, "acq_rel"
    )


def atomic_read(address: Value, ordered: bool = True) -> Value:
    """If `ordered`, it also sees what was published with the value."""
    cell = builder().inttoptr(address.code, INT.as_pointer())
    return Value(builder().load_atomic(cell, "acquire" if ordered else "monotonic", 8))


def ticks() -> Value:
    """A clock that takes a few nanoseconds to read. Its unit depends on the processor."""
    return Value(call_llvm("llvm.readcyclecounter", INT))
