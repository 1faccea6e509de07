"""Branches, loops and variables inside a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from hyperdp.jit.values import BIT, Operand, Value, builder, constant

_leave_body: ContextVar[Callable[[Operand], None]] = ContextVar("leave_body")


class Variable:
    """A mutable tuple of kernel values, such as the state that a loop carries between iterations."""

    def __init__(self, values: Sequence[Operand], lanes: int = 1) -> None:
        self._lanes = lanes
        kinds = [constant(x).spread(lanes).code.type for x in values]
        with builder().goto_entry_block():  # LLVM promotes only these allocas to registers
            self._cells = [builder().alloca(kind) for kind in kinds]
        self.set(values)

    def get(self) -> tuple[Value, ...]:
        return tuple(Value(builder().load(cell)) for cell in self._cells)

    def set(self, values: Sequence[Operand]) -> None:
        for cell, x in zip(self._cells, values, strict=True):
            builder().store(constant(x).spread(self._lanes).code, cell)

    @property
    def value(self) -> Value:
        """The first value, for a variable that holds just one."""
        return self.get()[0]

    @value.setter
    def value(self, x: Operand) -> None:
        self.set([x])


class Preheader:
    """A place before all later loops. Within `with preheader():`, code is emitted at its end."""

    def __init__(self) -> None:
        self._last, self._next = builder().block, builder().append_basic_block("after_preheader")
        builder().branch(self._next)
        builder().position_at_end(self._next)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        resume = builder().block
        if self._last is None:  # already within it
            yield
            return
        last, self._last = self._last, None
        builder().position_at_end(last)
        builder().remove(last.terminator)
        yield
        self._last = builder().block
        builder().branch(self._next)
        builder().position_at_end(resume)


@contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    """`if condition:` in the compiled code."""
    with builder().if_then(condition.code, likely):
        yield


def otherwise(condition: Value, likely: bool | None = None) -> Any:
    """An `if` with an `else`: `with otherwise(c) as (yes, no):`, then `with yes:` and `with no:`."""
    return builder().if_else(condition.code, likely)


@contextmanager
def block() -> Iterator[Callable[[Operand], None]]:
    """Yields `leave(condition)`, which jumps to the end of the block, out of any loops within it."""
    end = builder().append_basic_block("end")

    def leave(condition: Operand) -> None:
        stay = builder().append_basic_block("stay")
        builder().cbranch(condition.code if isinstance(condition, Value) else BIT(int(condition)), end, stay)
        builder().position_at_end(stay)

    yield leave
    builder().branch(end)
    builder().position_at_end(end)


@contextmanager
def body() -> Iterator[None]:
    """A block that `give_up` exits. The body of every kernel is one."""
    with block() as leave:
        token = _leave_body.set(leave)
        try:
            yield
        finally:
            _leave_body.reset(token)


def give_up(condition: Value) -> None:
    """Exit the innermost `body` if the condition holds."""
    with when(condition, likely=False):
        _leave_body.get()(True)


@contextmanager
def forever(unroll: bool = False) -> Iterator[Callable[[Operand], None]]:
    """An endless loop. It yields `leave(condition)`, which breaks out."""
    with block() as leave:
        top = builder().append_basic_block("loop")
        builder().branch(top)
        builder().position_at_end(top)
        yield leave
        again = builder().branch(top)
        if not unroll:
            again.set_metadata("llvm.loop", _as_written(builder().module))
        builder().position_at_end(builder().append_basic_block("unreachable"))


@contextmanager
def loop(start: Operand, stop: Operand, step: int = 1, unroll: bool = True) -> Iterator[Value]:
    """`for i in range(start, stop, step)`, with a positive step. Known bounds let LLVM `unroll` it."""
    counter = Variable([start])
    with forever(unroll and isinstance(start, int) and isinstance(stop, int)) as leave:
        i = counter.value
        leave(i >= stop)
        yield i
        counter.value = i + step


@contextmanager
def countdown(start: Operand, stop: Operand) -> Iterator[Value]:
    """`for i in reversed(range(start, stop))`."""
    with loop(start, stop) as i:
        yield start + stop - 1 - i


def _as_written(module: Any) -> Any:
    """Loop metadata that stops LLVM from unrolling and vectorising: kernels do both themselves."""
    hints = [
        module.add_metadata([name]) for name in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")
    ]
    node = ir.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)
    return node
