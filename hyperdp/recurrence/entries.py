"""Scalar types for the entries of inputs under `f.python`, which mimic a kernel's arithmetic."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_ON_BITS = ("and", "or", "xor", "lshift", "rshift")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def entry(value: Any, is_letter: bool = False) -> Any:
    """Wraps a NumPy scalar in the type for its dtype, or as a letter."""
    if is_letter:
        return _Letter(chr(value))
    return {"f": _Real, "b": bool}.get(value.dtype.kind, _Whole)(value)


class _Real(float):
    """A float whose division by zero gives inf or NaN. Comparisons give Python bools, which can be added."""


class _Whole(int):
    """An int that can be compared with a letter, by the letter's code point."""


class _Letter(str):
    """An entry of a string: a letter to `in` and `ord`, and its code point to arithmetic and as an index."""

    __slots__ = ()


def _code(value: Any) -> Any:
    if isinstance(value, str) and len(value) == 1:
        return ord(value)
    if isinstance(value, _Real):
        return float(value)
    return int(value) if isinstance(value, _Whole) else value


def _by_code(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    return lambda *sides: function(*map(_code, reversed(sides) if is_reflected else sides))


def _by_numpy(name: str) -> Callable[..., Any]:
    def method(self: _Real, *others: Any) -> Any:
        if not all(isinstance(_code(x), numbers.Real) for x in others):
            return NotImplemented
        return _Real(getattr(np.float64(self), name)(*(np.float64(_code(x)) for x in others)))

    return method


for _op in (*_ARITHMETIC, *(f"r{x}" for x in _ARITHMETIC), "neg", "abs"):
    setattr(_Real, f"__{_op}__", _by_numpy(f"__{_op}__"))
for _op in _COMPARISONS:
    for _kind in _Real, _Whole, _Letter:
        setattr(_kind, f"__{_op}__", _by_code(getattr(operator, _op)))
for _op in (*_ARITHMETIC, *_ON_BITS):
    setattr(_Letter, f"__{_op}__", _by_code(getattr(operator, f"__{_op}__")))
    setattr(_Letter, f"__r{_op}__", _by_code(getattr(operator, f"__{_op}__"), is_reflected=True))
for _function in operator.index, operator.neg, abs, int, float, bool:
    setattr(_Letter, f"__{_function.__name__}__", _by_code(_function))
