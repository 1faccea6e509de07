"""Elementwise functions and horizontal reductions of kernel values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from llvmlite import ir

from hyperdp.jit.processor import has_avx512
from hyperdp.jit.values import (
    BIT,
    FLOAT,
    INT,
    INT32,
    Operand,
    Value,
    align,
    builder,
    call_llvm,
    constant,
)

_BIAS = 1023
_WHOLE = 2.0**52  # adding this leaves a whole number in the low bits of a float


def select(condition: Value, chosen: Operand, other: Operand) -> Value:
    x, y = align(chosen, other, lanes=condition.lanes)
    return Value(builder().select(condition.code, x.code, y.code))


def maximum(x: Operand, y: Operand) -> Value:
    """The larger; `y` if either is NaN."""
    x, y = align(x, y)
    return select(x > y, x, y)


def minimum(x: Operand, y: Operand) -> Value:
    """The smaller; `y` if either is NaN."""
    x, y = align(x, y)
    return select(x < y, x, y)


def floor(x: Value) -> Value:
    return x.apply("floor")


def nearest(x: Value) -> Value:
    return x.apply("rint")


def log(x: Value) -> Value:
    return x.apply("log")


def exactly(op: str, x: Operand, y: Operand) -> Value:
    """One of + - * /, with its own rounding: never fused into a multiply-add."""
    x, y = align(x, y)
    name = {"+": "add", "-": "sub", "*": "mul", "/": "div"}[op]
    return Value(getattr(builder(), "f" * x.is_float + name)(x.code, y.code))


def of_libm(name: str, *arguments: Value) -> Value:
    """Call a libm function, one lane at a time unless the processor has a vector instruction for it."""
    first, *others = align(*arguments)
    if name in ("sqrt", "floor", "rint"):
        return first.apply(name)
    each = ([x.lane(lane).code for x in (first, *others)] for lane in range(first.lanes))
    return from_lanes([Value(call_llvm(name, FLOAT, *scalars)) for scalars in each])


def multiply_add(x: Operand, y: Operand, z: Operand) -> Value:
    """x * y + z with one rounding, on any processor."""
    first, *others = align(x, y, z)
    return first.apply("fma", *others)


def lane_numbers(lanes: int) -> Value:
    return constant(0) if lanes == 1 else Value(ir.Constant(ir.VectorType(INT, lanes), list(range(lanes))))


def from_lanes(scalars: Sequence[Value]) -> Value:
    vector = scalars[0].spread(len(scalars)).code
    for lane, x in enumerate(scalars[1:], 1):
        vector = builder().insert_element(vector, x.code, INT32(lane))
    return Value(vector)


class FirstLanes(Value):
    """The mask of the first `count` lanes. Whether those are all is known without making the mask."""

    __slots__ = ("count",)

    def __init__(self, count: Operand, lanes: int) -> None:
        super().__init__((lane_numbers(lanes) < count).code)
        self.count = count


def all_lanes(mask: Value) -> Value:
    return constant(mask.count) >= mask.lanes if isinstance(mask, FirstLanes) else ~any_lane(~mask)


def any_lane(mask: Value) -> Value:
    return mask if mask.lanes == 1 else bits_of(mask) != 0


def bits_of(mask: Value) -> Value:
    """A mask as an integer, with one bit for each lane."""
    return Value(builder().bitcast(mask.code, ir.IntType(mask.lanes))).to_int()


def bytes_of(numbers: Value) -> Value:
    """A vector of small integers packed into one integer, a byte for each lane."""
    packed = builder().bitcast(numbers.cast("trunc", ir.IntType(8)).code, ir.IntType(8 * numbers.lanes))
    return Value(packed).to_int()


def lowest_bit(word: Value) -> Value:
    """Position of the lowest set bit of an integer, or 64."""
    return Value(call_llvm("llvm.cttz.i64", INT, word.code, BIT(0)))


def mix_lanes(
    values: tuple[Value, ...], combine: Callable[[tuple[Value, ...], tuple[Value, ...]], tuple[Value, ...]]
) -> tuple[Value, ...]:
    """Horizontal reduction: combines all lanes, and broadcasts the result to each."""
    lanes = max(x.lanes for x in values)
    values = tuple(x.spread(lanes) for x in values)
    for level in range(lanes.bit_length() - 1):
        partners = [lane ^ (1 << level) for lane in range(lanes)]
        values = combine(values, tuple(x.shuffle(partners) for x in values))
    return values


def scale(x: Operand, power: Operand) -> Value:
    """x * 2**power for a whole or infinite power. What falls below 2**-1022 * x may become 0."""
    x, power = align(x, power)
    if _has_avx512(x):
        return _avx512("scalef", x, power.code)
    biased = minimum(maximum(power + (_WHOLE + _BIAS), _WHOLE), _WHOLE + 2 * _BIAS)
    return x * (biased.cast("bitcast", INT) << 52).cast("bitcast", FLOAT)


def add_to_exponent(x: Value, low_bits: Value) -> Value:
    """x * 2**k, where the low bits of the float `low_bits` hold k. The result must be a normal float."""
    return (x.cast("bitcast", INT) + (low_bits.cast("bitcast", INT) << 52)).cast("bitcast", FLOAT)


def split(x: Value) -> tuple[Value, Value]:
    """(m, e) with x = m * 2**e and 1 <= |m| < 2, or (0, -inf). `x` must not be denormal."""
    zero = x.equals(0.0)
    if _has_avx512(x):
        return select(zero, 0.0, _avx512("getmant", x, INT32(0))), _avx512("getexp", x)
    bits, field = x.cast("bitcast", INT), 0x7FF << 52
    mantissa = ((bits & ~field) | _BIAS << 52).cast("bitcast", FLOAT)
    exponent = (((bits & field) >> 52) | (_BIAS + 52) << 52).cast("bitcast", FLOAT) - (_WHOLE + _BIAS)
    return select(zero, 0.0, mantissa), select(zero, -math.inf, exponent)


def _has_avx512(x: Value) -> bool:
    return x.lanes > 1 and has_avx512()


def _avx512(name: str, x: Value, *arguments: object) -> Value:
    every_lane, rounding = ir.IntType(8)(-1), [INT32(4)] if x.lanes == 8 else []
    function = f"llvm.x86.avx512.mask.{name}.pd.{64 * x.lanes}"
    return Value(call_llvm(function, x.code.type, x.code, *arguments, x.code, every_lane, *rounding))
