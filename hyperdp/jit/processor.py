"""Processor features, the denormal mode, atomics and the cycle counter."""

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
    """All but our sources that determines the machine code. It ends with triple, CPU name, features."""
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
    """Flush denormals to zero on x86. Intel's processors take 100 times as long over them; Arm's do not."""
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
    """Atomic add, with acquire-release ordering: it publishes this thread's earlier stores."""
    builder().atomic_rmw(
        "add", builder().inttoptr(address.code, INT.as_pointer()), constant(amount).code, "acq_rel"
    )


def atomic_read(address: Value, ordered: bool = True) -> Value:
    """Atomic load, with acquire ordering if `ordered`."""
    cell = builder().inttoptr(address.code, INT.as_pointer())
    return Value(builder().load_atomic(cell, "acquire" if ordered else "monotonic", 8))


def ticks() -> Value:
    """The cycle counter, which takes a few nanoseconds to read. Its unit depends on the processor."""
    return Value(call_llvm("llvm.readcyclecounter", INT))
