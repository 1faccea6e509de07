"""Loads and stores inside a kernel. The callers have checked each index; `fences.py` tests that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from llvmlite import ir

from hyperdp.jit.control import Variable, otherwise
from hyperdp.jit.fences import IS_CHECKED, Fence
from hyperdp.jit.functions import all_lanes, from_lanes, lane_numbers, select
from hyperdp.jit.processor import has_avx512
from hyperdp.jit.values import (
    FLOAT,
    INT,
    INT32,
    SINGLE,
    Operand,
    Value,
    builder,
    call_llvm,
    constant,
    vector_of,
)

Kind = Literal["f64", "f32", "s32", "i64", "i32"]
"""An "s32" is a float32 that stays one when it is loaded."""
_ELEMENTS = {"f64": FLOAT, "f32": SINGLE, "s32": SINGLE, "i64": INT, "i32": INT32}
_WIDENING = {"f32": ("fpext", FLOAT), "i32": ("sext", INT)}
_ALIGNMENT = INT32(4)


class Pointer:
    """An array at an address. Indices count elements, and narrow elements are widened on loading."""

    def __init__(self, address: Value, kind: Kind = "f64", fence: Fence | None = None) -> None:
        self.address, self.kind, self.fence = address, kind, fence
        self._size = int(kind[1:]) // 8
        self._element = _ELEMENTS[kind]
        self._start = builder().inttoptr(address.code, self._element.as_pointer())

    def __add__(self, offset: Operand) -> Pointer:
        return Pointer(self.address + self._bytes(offset), self.kind, self.fence)

    def __getitem__(self, index: Operand) -> Value:
        return self.load(index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.store(index, constant(value))

    def fixed(self, index: Operand) -> Value:
        """An element that does not change while the kernel runs, so its load may be hoisted."""
        code = builder().load(self._at(index, 1), align=4)
        code.set_metadata("invariant.load", builder().module.add_metadata([]))
        return self._widen(code)

    def viewed_as(self, kind: Kind) -> Pointer:
        return Pointer(self.address, kind, self.fence)

    def after_bytes(self, count: Operand) -> Pointer:
        return Pointer(self.address + count, self.kind, self.fence)

    def fenced(self, first: Operand, stop: Operand, alarm: Value) -> Pointer:
        """The same array, with accesses limited to the elements [`first`, `stop`) in checked mode."""
        if not IS_CHECKED:
            return self
        return Pointer(self.address, self.kind, Fence((self + first).address, (self + stop).address, alarm))

    def load(self, index: Operand, lanes: int = 1, mask: Value | None = None) -> Value:
        """Load `lanes` consecutive elements. Lanes outside `mask` touch no memory and give 0."""
        if mask is None or lanes == 1:
            return self._widen(builder().load(self._at(index, lanes), align=4))
        return self._masked_read("load", "p0", self._at(index, lanes, mask), mask)

    def vectors(self, count: int, lanes: int, first: int = 0) -> tuple[Value, ...]:
        """Load `count` consecutive vectors, starting at vector number `first`."""
        return tuple(self.load((first + k) * lanes, lanes) for k in range(count))

    def store_vectors(self, values: Sequence[Value], lanes: int, first: int = 0) -> None:
        for k, value in enumerate(values):
            self.store((first + k) * lanes, value.spread(lanes))

    def prefetch(self, index: Operand) -> None:
        """Starts to fetch an element that will be read soon. It may lie beyond the array."""
        cell = builder().bitcast(self._cell(index), ir.IntType(8).as_pointer())
        call_llvm("llvm.prefetch.p0", ir.VoidType(), cell, INT32(0), INT32(3), INT32(1))

    def gather(self, indices: Value, mask: Value) -> Value:
        """Load an element for each lane. Lanes outside `mask` touch nothing of the array and give 0."""
        cells = self._each(indices, mask)
        if not has_avx512():  # LLVM would branch for each lane, so the idle ones read a spare cell instead
            with builder().goto_entry_block():
                spare = builder().alloca(self._element)
                builder().store(self._element(0), spare)
            idle = Value(builder().ptrtoint(spare, INT)).spread(mask.lanes)
            cells, mask = (
                builder().select(mask.code, cells, builder().inttoptr(idle.code, cells.type)),
                mask | ~mask,
            )
        return self._masked_read("gather", f"v{indices.lanes}p0", cells, mask)

    def load_reversed(self, first: Operand, lanes: int, mask: Value | None = None) -> Value:
        """Load the elements from `first` downward."""
        backward = list(reversed(range(lanes)))
        mask = None if mask is None else mask.shuffle(backward)
        return self.load(constant(first) - backward[0], lanes, mask).shuffle(backward)

    def load_strided(self, first: Operand, stride: Operand, mask: Value) -> Value:
        """`gather` for indices a constant `stride` apart, without vector addresses if no lane is idle."""
        found = Variable([self._widen(self._element(0))], mask.lanes)
        with otherwise(all_lanes(mask), likely=True) as (is_full, is_partial):
            with is_full:
                found.value = from_lanes([self[constant(stride) * k + first] for k in range(mask.lanes)])
            with is_partial:
                found.value = self.gather(lane_numbers(mask.lanes) * stride + first, mask)
        return found.value

    def store(self, index: Operand, value: Value, mask: Value | None = None) -> None:
        if mask is None or value.lanes == 1:
            builder().store(value.code, self._at(index, value.lanes), align=4)
            return
        if has_avx512():
            self._masked_write("store", "p0", self._at(index, value.lanes, mask), value, mask)
            return
        with otherwise(all_lanes(mask)) as (is_full, is_partial):  # a masked store costs ten plain ones
            with is_full:
                self.store(index, value)
            with is_partial:
                self._masked_write("store", "p0", self._at(index, value.lanes, mask), value, mask)

    def blend(self, index: Operand, value: Value, mask: Value) -> None:
        """A faster masked `store`, which rewrites the idle lanes. No other thread may be writing them."""
        if has_avx512():
            self.store(index, value, mask)
        else:
            self.store(index, select(mask, value, self.load(index, value.lanes)))

    def scatter(self, indices: Value, value: Value, mask: Value) -> None:
        self._masked_write("scatter", f"v{indices.lanes}p0", self._each(indices, mask), value, mask)

    def _bytes(self, count: Operand) -> Value:
        return constant(count) * self._size

    def _cell(self, index: Operand) -> Any:
        return builder().gep(self._start, [constant(index).code])

    def _at(self, index: Operand, lanes: int, mask: Value | None = None) -> Any:
        if self.fence and mask is None:
            self.fence.verify(self.address + self._bytes(index), lanes * self._size)
        elif self.fence:
            self.fence.verify(self.address + self._bytes(lane_numbers(lanes) + index), self._size, mask)
        return builder().bitcast(self._cell(index), vector_of(self._element, lanes).as_pointer())

    def _each(self, indices: Value, mask: Value) -> Any:
        addresses = self.address + self._bytes(indices)
        if self.fence:
            self.fence.verify(addresses, self._size, mask)
        return builder().inttoptr(addresses.code, vector_of(self._start.type, indices.lanes))

    def _widen(self, code: Any) -> Value:
        return Value(code).cast(*_WIDENING[self.kind]) if self.kind in _WIDENING else Value(code)

    def _masked_read(self, verb: str, suffix: str, cells: Any, mask: Value) -> Value:
        result = vector_of(self._element, mask.lanes)
        name = f"llvm.masked.{verb}.v{mask.lanes}{self._element.intrinsic_name}.{suffix}"
        return self._widen(call_llvm(name, result, cells, _ALIGNMENT, mask.code, ir.Constant(result, None)))

    def _masked_write(self, verb: str, suffix: str, cells: Any, value: Value, mask: Value) -> None:
        name = f"llvm.masked.{verb}.v{mask.lanes}{self._element.intrinsic_name}.{suffix}"
        call_llvm(name, ir.VoidType(), value.code, cells, _ALIGNMENT, mask.code)
