"""`hd.grid`, `hd.max` and `hd.min` as ordinary Python, which is what `f.python` runs."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import ChartError, InputError
from hyperdp.graph.checks.pointwise import located
from hyperdp.graph.grids import describe
from hyperdp.recurrence.entries import entry


class _Run:
    """The state of one `f.python` call.

    A bad read is harmless in an alternative that does not exist, so `check_reads` decides whether it is an
    error.
    """

    def __init__(self, is_cost: bool, check_reads: Callable[[], None] | None) -> None:
        self.is_cost, self.has_strayed = is_cost, False
        self.check_reads = None if check_reads is None else functools.cache(check_reads)

    @property
    def worst(self) -> float:
        return math.inf if self.is_cost else -math.inf


_run: ContextVar[_Run | None] = ContextVar("run", default=None)


class _Absent:
    """An alternative that does not exist, as after a read outside a grid. Adding to it changes nothing."""

    __array_ufunc__ = None

    def __add__(self, other: object) -> _Absent:
        return self

    __radd__ = __sub__ = __add__

    def __repr__(self) -> str:
        return "<no alternative>"


_ABSENT = _Absent()


def grid(*shape: int) -> Any:
    """A table of items in a recurrence, named after the variable that it is assigned to.

    Each item is set at most once. One that is never set weighs zero, and an alternative that reads outside
    the grid does not exist.

    Parameters
    ----------
    *shape
        The extent of each axis.
    """
    if _run.get() is None:
        raise InputError("hd.grid belongs in a function under @hd.recurrence")
    return _Grid(tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple) else shape)


def maximum(*options: Any) -> Any:
    """A choice among scores, in a recurrence or under `hd.memo`. Each way of choosing is one structure.

    Parameters
    ----------
    *options
        Several alternatives, or one generator of them.
    """
    return _choice(options, is_cost=False)


def minimum(*options: Any) -> Any:
    """A choice among costs, in a recurrence or under `hd.memo`. Each way of choosing is one structure.

    Parameters
    ----------
    *options
        Several alternatives, or one generator of them.
    """
    return _choice(options, is_cost=True)


chooser: ContextVar[Callable[[Iterable[Any], bool], Any] | None] = ContextVar("chooser", default=None)
"""While it is set, `hd.max` and `hd.min` hand it their alternatives, and whether those are costs."""


def _choice(options: tuple[Any, ...], is_cost: bool) -> Any:
    is_one_iterable = (
        len(options) == 1 and isinstance(options[0], Iterable) and getattr(options[0], "ndim", 1) > 0
    )
    each = options[0] if is_one_iterable else options
    if (choose := chooser.get()) is not None:
        return choose(each, is_cost)
    if (current := _run.get()) is None:
        raise InputError(
            f"hd.{'min' if is_cost else 'max'} belongs in a function under @hd.recurrence or @hd.memo"
        )
    current.is_cost = is_cost
    present = [x for x in each if x is not _ABSENT]
    if any(x != x for x in present):
        return math.nan
    return (builtins.min if is_cost else builtins.max)(present, default=_ABSENT)


class _Indexed:
    """An array that takes `a[i, j]` or `a[i][j]`. Negative indices are out of range and do not wrap round."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        index = _index(key)
        if len(index) < self.ndim:
            return _Row(self, index)
        return self.read(index, all(0 <= k < n for k, n in zip(index, self.shape, strict=True)))

    def read(self, index: tuple[int, ...], is_inside: bool) -> Any:
        raise NotImplementedError


class _Row(_Indexed):
    def __init__(self, owner: Any, first: tuple[int, ...]) -> None:
        super().__init__(owner.shape[len(first) :])
        self._owner, self._first = owner, first

    def read(self, index: tuple[int, ...], is_inside: bool) -> Any:
        return self._owner[self._first + index]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._owner[self._first + _index(key)] = value


class _Input(_Indexed):
    """An input array. A read out of range gives 1, and is flagged to be checked once the call ends."""

    def __init__(self, array: NDArray[Any], run: _Run, is_text: bool) -> None:
        super().__init__(array.shape)
        self._array, self._run, self._is_text = array, run, is_text

    def read(self, index: tuple[int, ...], is_inside: bool) -> Any:
        self._run.has_strayed |= not is_inside
        return entry(self._array[index] if is_inside else self._array.dtype.type(1), self._is_text)

    def __repr__(self) -> str:
        return repr(self._array)


class _Grid(_Indexed):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(tuple(builtins.max(operator.index(n), 0) for n in shape))
        self._items: dict[tuple[int, ...], float] = {}
        self._read_early: dict[tuple[int, ...], tuple[str, str]] = {}
        self._run: _Run = _run.get()  # type: ignore[assignment]

    def read(self, index: tuple[int, ...], is_inside: bool) -> Any:
        if not is_inside:
            return _ABSENT
        if index not in self._items and index not in self._read_early:
            self._read_early[index] = self._place(index)
        return self._items.get(index, self._run.worst)

    def __setitem__(self, key: Any, value: Any) -> None:
        index, fault = _index(key), None
        if len(index) != self.ndim or not all(0 <= k < n for k, n in zip(index, self.shape, strict=True)):
            fault = f"is out of range: the grid has shape {self.shape}"
        elif index in self._items:
            fault = "is set twice; write all of its alternatives in one assignment"
        elif value != value:
            fault = "is set to NaN"
        if fault:
            where, item = self._place(index)
            raise ChartError(located(where, f"{item} {fault}"))
        if index in self._read_early:
            if self._run.check_reads is None:
                where, item = self._read_early[index]
                raise ChartError(located(where, f"{item} is used before it is set"))
            self._run.check_reads()
        self._items[index] = _settled(value, self._run)

    def _place(self, index: tuple[int, ...]) -> tuple[str, str]:
        """The user's line that is running, and the item as that code names it."""
        frame: Any = inspect.currentframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        name = next((name for name, x in frame.f_locals.items() if x is self), "grid")
        return f"{frame.f_code.co_filename}:{frame.f_lineno}", describe(name, index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.full(self.shape, self._run.worst, dtype)
        for index, value in self._items.items():
            array[index] = value
        return array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _index(key: Any) -> tuple[int, ...]:
    return tuple(
        int(k) if isinstance(k, np.bool_) else operator.index(k)
        for k in (key if isinstance(key, tuple) else [key])
    )


def _settled(value: Any, current: _Run) -> float:
    return current.worst if value is _ABSENT else float(value)


def run(
    function: FunctionType,
    arrays: Mapping[str, NDArray[Any]],
    constants: Mapping[str, Any],
    texts: Collection[str],
    is_cost: bool = False,
    check_reads: Callable[[], None] | None = None,
) -> float:
    """The best score. `texts` names the arrays that were given as strings.

    `check_reads` is called after a read that is outside an input or too early.
    """
    current = _Run(is_cost, check_reads)
    given = {name: _Input(x, current, name in texts) for name, x in arrays.items() if x.ndim}
    given |= {name: entry(x[()]) for name, x in arrays.items() if not x.ndim}
    given.update(constants)
    by_position = [given.pop(name) for name in function.__code__.co_varnames[: function.__code__.co_argcount]]
    token = _run.set(current)
    try:
        with np.errstate(all="ignore"):
            return _settled(function(*by_position, **given), current)
    finally:
        _run.reset(token)
        if current.has_strayed and current.check_reads:
            current.check_reads()
