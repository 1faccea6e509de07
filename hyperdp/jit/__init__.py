"""A small language for kernels: Python functions that emit LLVM code for numba to compile.

A kernel is written once, for values of any number of lanes. Plain Python (`for`, `if`, tuples) runs
while it is compiled and shapes the code; `loop`, `when` and `Variable` run inside the compiled kernel.
"""

from hyperdp.jit.compiler import Kernel, call_kernel, call_python, compile_kernel, lock
from hyperdp.jit.control import (
    Preheader,
    Variable,
    block,
    body,
    countdown,
    forever,
    give_up,
    loop,
    otherwise,
    when,
)
from hyperdp.jit.exceptions import raise_alarm_at, reraise
from hyperdp.jit.fences import IS_CHECKED, STRAYED, Fence
from hyperdp.jit.functions import (
    FirstLanes,
    add_to_exponent,
    any_lane,
    bits_of,
    bytes_of,
    exactly,
    floor,
    from_lanes,
    lane_numbers,
    log,
    lowest_bit,
    maximum,
    minimum,
    mix_lanes,
    multiply_add,
    nearest,
    of_libm,
    scale,
    select,
    split,
)
from hyperdp.jit.memory import Pointer
from hyperdp.jit.processor import atomic_add, atomic_read, denormals_as_zero, ticks, vector_registers
from hyperdp.jit.values import Operand, Value, constant

LANES = 8
"""Lanes in a full vector. LLVM splits it into whatever the processor has: AVX-512, AVX2 or NEON."""

__all__ = [
    "IS_CHECKED",
    "LANES",
    "STRAYED",
    "Fence",
    "FirstLanes",
    "Kernel",
    "Operand",
    "Pointer",
    "Preheader",
    "Value",
    "Variable",
    "add_to_exponent",
    "any_lane",
    "atomic_add",
    "atomic_read",
    "bits_of",
    "block",
    "body",
    "bytes_of",
    "call_kernel",
    "call_python",
    "compile_kernel",
    "constant",
    "countdown",
    "denormals_as_zero",
    "exactly",
    "floor",
    "forever",
    "from_lanes",
    "give_up",
    "lane_numbers",
    "lock",
    "log",
    "loop",
    "lowest_bit",
    "maximum",
    "minimum",
    "mix_lanes",
    "multiply_add",
    "nearest",
    "of_libm",
    "otherwise",
    "raise_alarm_at",
    "reraise",
    "scale",
    "select",
    "split",
    "ticks",
    "vector_registers",
    "when",
]
