"""Affine index expressions: sums of axes, sizes and lookups, with integer coefficients."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import ChartError

Bindings: TypeAlias = Mapping[Any, Any]
"""The value of each axis and size: an integer, or an array with one entry per point."""

INPUTS, SEQUENCE = "inputs", "sequence"
"""In bindings: the tables that formulas read, by name; and in a batch, the sequence of each point."""

LARGEST = 2**60
"""No id, index or count is beyond this, so a sum of a few of them fits int64."""


class Affine:
    """`constant + sum(coefficient * atom)`, where an atom is an `Axis`, a `Size` or `Opaque`."""

    __array_ufunc__ = None  # so that `np.int64(2) * t` reaches `__rmul__`

    def __init__(self, constant: int, terms: Mapping[Affine, int]) -> None:
        self.constant = constant
        self.terms = {atom: coefficient for atom, coefficient in terms.items() if coefficient}

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, Extreme) or hasattr(other, "as_index"):
            return NotImplemented
        other = affine(other)
        terms = self.terms | {atom: self.terms.get(atom, 0) + c for atom, c in other.terms.items()}
        return Affine(self.constant + other.constant, terms)

    def __mul__(self, factor: int) -> Affine:
        if hasattr(factor, "as_index"):
            return NotImplemented
        if isinstance(factor, Affine | Extreme):
            raise ChartError(f"cannot multiply {self} by {factor}: give the grid one axis for each")
        factor = affine(factor).constant
        return Affine(self.constant * factor, {atom: c * factor for atom, c in self.terms.items()})

    def __floordiv__(self, divisor: object) -> NoReturn:
        raise ChartError(
            f"cannot divide {self}: look the quotient up, as in hd.Index(np.arange(n) // 2)[axis]"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ChartError(
            f"{self} can index a grid or an hd.Index, but not an array: use hd.Index(vector)[axis]"
        )

    __mod__ = __truediv__ = __floordiv__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | np.integer):
            self._undecided()
        return self is other or NotImplemented

    def _undecided(self, *_: object) -> NoReturn:
        raise ChartError(
            f"{self} stands for many numbers, so Python cannot test it or count to it: use hd.Axis, "
            "hd.least or hd.greatest, or a condition such as c.when(hd.value(t) == 0)"
        )

    __bool__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided

    def __repr__(self) -> str:
        parts = [{1: "", -1: "-"}.get(c, f"{c} ") + repr(atom) for atom, c in self.terms.items()]
        parts += [str(self.constant)] if self.constant or not parts else []
        return " + ".join(parts).replace("--", "").replace("+ -", "- ")  # the axis of a downward loop is -i

    @property
    def key(self) -> tuple[Any, ...]:
        """A hashable key, which is equal for equal expressions."""
        return self.constant, frozenset(self.terms.items())

    def evaluate(self, bindings: Bindings) -> Any:
        total: Any = self.constant
        for atom, coefficient in self.terms.items():
            value = atom.fetch(bindings) if isinstance(atom, Opaque) else bindings[atom]
            total = total + (value if coefficient == 1 else coefficient * value)
        return total

    def substitute(self, values: Mapping[Affine, Affine | int]) -> Affine:
        total = affine(self.constant)
        for atom, coefficient in self.terms.items():
            value = atom.moved(values) if isinstance(atom, Opaque) else values.get(atom, atom)
            total += value * coefficient
        return total

    def variables(self) -> Iterator[Affine]:
        """The axes and sizes that this depends on, those within lookups too."""
        for atom in self.terms:
            yield from atom.inner_variables() if isinstance(atom, Opaque) else [atom]

    def uses(self, variable: Affine) -> bool:
        return any(variable is found for found in self.variables())


def affine(number: Any) -> Affine:
    """Convert an integer, or a formula with integer values, to an `Affine`."""
    if isinstance(number, Affine):
        return number
    try:
        return Affine(operator.index(number), {})
    except TypeError:
        if hasattr(number, "as_index"):
            return number.as_index()  # type: ignore[no-any-return]
        raise ChartError(
            f"{number!r} is not an index: it must be an integer, or a sum of axes and sizes"
        ) from None


class _Named(Affine):
    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(0, {self: 1})

    def __repr__(self) -> str:
        return self.name


class Opaque(Affine):
    """An atom that depends on axes in a way that is not linear."""

    def fetch(self, bindings: Bindings) -> Any:
        raise NotImplementedError

    def moved(self, values: Mapping[Affine, Affine | int]) -> Affine:
        """A copy with `values` substituted for its axes and sizes."""
        raise NotImplementedError

    def inner_variables(self) -> Iterator[Affine]:
        raise NotImplementedError

    def facts(self) -> list[Affine]:
        """Affine expressions that are known to be at least 0, whatever value it has."""
        raise NotImplementedError


class Size(_Named):
    """An extent that is read from the tables at run time.

    Parameters
    ----------
    name : str
        Its name in messages and in `Hypergraph.bind`.
    least : {1, 0}, default 1
        The least value that it may have.
    """

    def __init__(self, name: str, least: int = 1) -> None:
        if least not in (0, 1):
            raise ChartError(f"the least value of the size {name} is {least!r}; it must be 0 or 1")
        self.least = least
        super().__init__(name)


class Length(Size):
    """A size that may differ between the sequences of a batch.

    Parameters
    ----------
    name : str
        Its name in messages, in `Hypergraph.bind` and in a dict of `lengths`.
    least : {1, 0}, default 1
        With 1, a sequence of length 0 is not run: it has one empty structure, of score 0. With 0, the chart
        runs on it too.
    """


class Extreme:
    """The minimum or the maximum of several affine expressions. It may bound an axis or a slice."""

    def __init__(self, is_least: bool, options: tuple[Affine, ...]) -> None:
        self.is_least = is_least
        tightest: dict[frozenset[tuple[Affine, int]], Affine] = {}
        for option in sorted(options, key=lambda x: x.constant, reverse=not is_least):
            tightest.setdefault(frozenset(option.terms.items()), option)
        self.options = tuple(tightest.values())

    def __add__(self, other: Affine | int) -> Extreme:
        return Extreme(self.is_least, tuple(option + affine(other) for option in self.options))

    def __neg__(self) -> Extreme:
        return Extreme(not self.is_least, tuple(-option for option in self.options))

    def __sub__(self, other: Affine | int) -> Extreme:
        return self + -affine(other)

    def __rsub__(self, other: Affine | int) -> Extreme:
        return -self + other

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"{'least' if self.is_least else 'greatest'}{self.options}"


Bound: TypeAlias = Extreme | Affine | int


def options_of(bound: Bound, is_least: bool) -> tuple[Affine, ...]:
    if not isinstance(bound, Extreme):
        return (affine(bound),)
    if bound.is_least != is_least and len(bound.options) > 1:
        raise ChartError(f"{bound} is on the wrong side: hd.greatest bounds a start, and hd.least a stop")
    return bound.options


def _extreme(is_least: bool, bounds: tuple[Bound, ...]) -> Bound:
    result = Extreme(is_least, tuple(option for bound in bounds for option in options_of(bound, is_least)))
    if len(result.options) > 1:
        return result
    return result.options[0] if result.options[0].terms else result.options[0].constant


def least(*bounds: Bound) -> Bound:
    """`min`, for the stop of an axis or a slice.

    Parameters
    ----------
    *bounds : int or index expression
        Integers, or sums of axes and sizes.

    Returns
    -------
    bound
        Their minimum, which stays symbolic unless it can be decided at once.
    """
    return _extreme(True, bounds)


def greatest(*bounds: Bound) -> Bound:
    """`max`, for the start of an axis.

    Parameters
    ----------
    *bounds : int or index expression
        Integers, or sums of axes and sizes.

    Returns
    -------
    bound
        Their maximum, which stays symbolic unless it can be decided at once.
    """
    return _extreme(False, bounds)


class Axis(_Named):
    """An index that runs over `range(stop)` or `range(start, stop)`.

    In the item that a rule sets, it runs over heads; used only in tails and labels, over alternatives.

    Parameters
    ----------
    start, stop : int or index expression
        As for `range`. They may depend on the step of a repeat, on sizes and on other axes. A start may be a
        `greatest`, and a stop a `least`.
    name : str, optional
        What messages call it.
    """

    _serials = itertools.count()

    def __init__(self, start: Bound, stop: Bound | None = None, *, name: str = "axis") -> None:
        start, stop = (0, start) if stop is None else (start, stop)
        self.starts, self.stops = options_of(start, False), options_of(stop, True)
        self.serial = next(self._serials)
        super().__init__(name)

    @property
    def bounds(self) -> tuple[Affine, ...]:
        """Its lower bounds, then its upper bounds."""
        return self.starts + self.stops

    @property
    def has_one_value(self) -> bool:
        """Whether it always runs over exactly one value."""
        count = self.stops[0] - self.starts[0]
        return len(self.bounds) == 2 and not count.terms and count.constant == 1

    def moved(self, values: Mapping[Affine, Affine | int]) -> Axis:
        """A new axis, with `values` substituted in its bounds."""
        starts, stops = (tuple(x.substitute(values) for x in bounds) for bounds in (self.starts, self.stops))
        return Axis(Extreme(False, starts), Extreme(True, stops), name=self.name)

    def span(self, bindings: Bindings) -> tuple[Any, Any]:
        """The first value and the number of values."""
        start, stop = self.starts[0].evaluate(bindings), self.stops[0].evaluate(bindings)
        for option in self.starts[1:]:
            start = np.maximum(start, option.evaluate(bindings))
        for option in self.stops[1:]:
            stop = np.minimum(stop, option.evaluate(bindings))
        return start, np.maximum(stop - start, 0)


class Index:
    """A vector of integers to look up by an axis, as in `emission[t, target[s]]`.

    Parameters
    ----------
    values : array_like of int
        The vector. It is copied.
    """

    def __init__(self, values: ArrayLike) -> None:
        array = np.asarray(values)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise ChartError(f"an Index takes a vector of integers, not {array.dtype} of shape {array.shape}")
        self.low, self.high = (int(array.min()), int(array.max())) if array.size else (0, 0)
        if self.high >= 2**63:
            raise ChartError(f"an Index holds {self.high}, which is too large for int64")
        narrow = max(-self.low, self.high) < 2**31
        self.values: NDArray[np.signedinteger] = array.astype(np.int32 if narrow else np.int64)
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: Affine | int) -> Affine:
        return Lookup(self, affine(at))


class Lookup(Opaque):
    """One entry of an `Index`."""

    def __init__(self, index: Index, at: Affine) -> None:
        self.index, self.at = index, at
        super().__init__(0, {self: 1})

    def __repr__(self) -> str:
        return f"index[{self.at}]"

    def moved(self, values: Mapping[Affine, Affine | int]) -> Affine:
        return self.index[self.at.substitute(values)]

    def inner_variables(self) -> Iterator[Affine]:
        return self.at.variables()

    def facts(self) -> list[Affine]:
        return [self - self.index.low, self.index.high - self]

    def fetch(self, bindings: Bindings) -> Any:
        at = np.asarray(self.at.evaluate(bindings))
        if at.size and not 0 <= at.min() <= at.max() < len(self.index):
            wrong = at.min() if at.min() < 0 else at.max()
            raise ChartError(f"an Index of {len(self.index)} entries is read at {wrong}")
        return self.index.values[at].astype(np.int64)
