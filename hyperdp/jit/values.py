"""Numbers inside a kernel: scalars and SIMD vectors that emit code when they are combined."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

FLOAT, SINGLE = ir.DoubleType(), ir.FloatType()
INT, INT32, BIT = ir.IntType(64), ir.IntType(32), ir.IntType(1)


class Target(NamedTuple):
    """Where code is being emitted: numba's context and LLVM's builder. See `exceptions.py` for `alarm`."""

    context: Any
    builder: Any
    alarm: Value | None = None


target: ContextVar[Target] = ContextVar("target")


def builder() -> Any:
    return target.get().builder


def vector_of(element: Any, lanes: int) -> Any:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def call_llvm(name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    module = builder().module
    return builder().call(module.globals.get(name) or ir.Function(module, kind, name), arguments)


def _arithmetic(for_floats: str, for_ints: str, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        x, y = align(right, left) if swap else align(left, right)
        if x.is_float:
            # The only fast-math flag in use. Fusing multiply and add is safe; others mishandle infinities.
            return Value(getattr(builder(), for_floats)(x.code, y.code, flags=("contract",)))
        return Value(getattr(builder(), for_ints)(x.code, y.code))

    return apply


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        x, y = align(left, right)
        compare = builder().fcmp_ordered if x.is_float else builder().icmp_signed
        return Value(compare(symbol, x.code, y.code))

    return apply


class Value:
    """A float, int64 or truth value, in one lane or several. Scalars and Python numbers broadcast."""

    __slots__ = ("code",)

    def __init__(self, code: Any) -> None:
        self.code = code

    @property
    def lanes(self) -> int:
        return int(getattr(self.code.type, "count", 1))

    @property
    def element(self) -> Any:
        return getattr(self.code.type, "element", self.code.type)

    @property
    def is_float(self) -> bool:
        return self.element in (FLOAT, SINGLE)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", swap=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__, __mod__ = _arithmetic("", "sdiv"), _arithmetic("", "srem")  # towards zero
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __rand__, __ror__ = __and__, __or__
    __lshift__, __rlshift__ = _arithmetic("", "shl"), _arithmetic("", "shl", swap=True)
    __rshift__ = _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals = _comparison("==")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.equals(other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~self.equals(other)

    def __neg__(self) -> Value:
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.element == BIT else -1)

    def __abs__(self) -> Value:
        return self.apply("fabs")

    def __bool__(self) -> bool:
        raise TypeError("lanes have no single truth value: use select, maximum or minimum from hyperdp.jit")

    def apply(self, function: str, *others: Value) -> Value:
        """Call one of LLVM's floating-point intrinsics."""
        suffix = f"v{self.lanes}" * (self.lanes > 1) + self.element.intrinsic_name
        return Value(
            call_llvm(f"llvm.{function}.{suffix}", self.code.type, *(x.code for x in (self, *others)))
        )

    def spread(self, lanes: int) -> Value:
        """Broadcast a scalar to every lane. A vector is returned as it is."""
        if self.lanes >= lanes:
            return self
        blank = ir.Constant(vector_of(self.element, lanes), None)
        return Value(builder().insert_element(blank, self.code, INT32(0))).shuffle([0] * lanes)

    def shuffle(self, order: list[int]) -> Value:
        picks = ir.Constant(ir.VectorType(INT32, len(order)), order)
        return Value(builder().shuffle_vector(self.code, self.code, picks))

    def lane(self, index: Operand) -> Value:
        if self.lanes == 1:
            return self
        return Value(builder().extract_element(self.code, constant(index).code))

    def cast(self, instruction: str, element: Any) -> Value:
        return Value(getattr(builder(), instruction)(self.code, vector_of(element, self.lanes)))

    def to_float(self) -> Value:
        if self.lanes == 1 or self.element != INT:
            return self.cast("sitofp", FLOAT)
        # Only AVX-512 converts a vector of int64. Both halves are exact, so their sum rounds as it would.
        high = (self >> 32).cast("trunc", INT32).cast("sitofp", FLOAT)
        return high * 2.0**32 + ((self & 0xFFFFFFFF | 0x4330000000000000).cast("bitcast", FLOAT) - 2.0**52)

    def to_single(self) -> Value:
        return self.cast("fptrunc", SINGLE)

    def to_double(self) -> Value:
        return self.cast("fpext", FLOAT)

    def to_int(self) -> Value:
        if self.element == INT:
            return self
        return self.cast("fptosi" if self.is_float else "zext", INT)


Operand: TypeAlias = Value | float


def constant(number: Operand) -> Value:
    """A Python number as a kernel value of the same kind; a kernel value as it is."""
    if isinstance(number, Value):
        return number
    return Value(FLOAT(number) if isinstance(number, float) else INT(int(number)))


def align(*operands: Operand, lanes: int = 1) -> list[Value]:
    """Convert the operands to one element type, and broadcast them to one number of lanes."""
    known = [x for x in operands if isinstance(x, Value)] or [constant(operands[0])]
    element, lanes = known[0].element, max(lanes, *(x.lanes for x in known))
    return [(x if isinstance(x, Value) else Value(element(x))).spread(lanes) for x in operands]
