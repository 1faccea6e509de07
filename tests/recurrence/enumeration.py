"""Lists every structure of a recurrence by running its code on lists of them, with nothing of hyperdp's."""

import itertools
import math
import types
from typing import NamedTuple

import numpy as np


class Number:
    """A value, with its derivative by each entry that it has read."""

    __array_ufunc__ = None

    def __init__(self, value, slopes=None):
        self.value, self.slopes = value, slopes or {}

    @staticmethod
    def of(x):
        return x if isinstance(x, Number) else Number(x)

    def _chained(self, other, value, mine, theirs):
        slopes = {entry: mine * slope for entry, slope in self.slopes.items()}
        for entry, slope in other.slopes.items():
            slopes[entry] = slopes.get(entry, 0) + theirs * slope
        return Number(value, slopes)

    def __add__(self, other):
        if isinstance(other, Structures):
            return other + self
        other = Number.of(other)
        return self._chained(other, self.value + other.value, 1, 1)

    def __mul__(self, other):
        other = Number.of(other)
        return self._chained(other, self.value * other.value, other.value, self.value)

    def __truediv__(self, divisor):
        return self * (1 / divisor)

    def __sub__(self, other):
        return self + other * -1

    def __pow__(self, power):
        return math.prod([self] * power)

    def __gt__(self, other):
        return self.value > other

    __radd__, __rmul__ = __add__, __mul__


class Structure(NamedTuple):
    score: Number
    items: tuple


class Structures(list):
    def __add__(self, other):
        pairs = itertools.product(self, listed(other))
        return Structures(Structure(a.score + b.score, a.items + b.items) for a, b in pairs)

    def __sub__(self, other):
        return self + other * -1

    __radd__ = __add__


def listed(value):
    return value if isinstance(value, Structures) else Structures([Structure(Number.of(value), ())])


def as_tuple(key):
    return key if isinstance(key, tuple) else (key,)


class Grid:
    def __init__(self, number):
        self.number, self.items = number, {}

    def __getitem__(self, key):
        return self.items.get(as_tuple(key), Structures())

    def __setitem__(self, key, value):
        own = ((self.number, as_tuple(key)),)
        self.items[as_tuple(key)] = Structures(Structure(x.score, x.items + own) for x in listed(value))


class Array:
    """A read outside gives 0: in a right recurrence, it is added to no structure."""

    def __init__(self, name, values):
        self.name, self.values, self.shape = name, values, values.shape

    def __len__(self):
        return len(self.values)

    def __getitem__(self, key):
        index = as_tuple(key)
        if not all(0 <= k < n for k, n in zip(index, self.shape, strict=True)):
            return 0
        value = self.values[index].item()
        return value if isinstance(value, int) else Number(value, {(self.name, index): 1.0})


def choice(*options):
    options = options[0] if len(options) == 1 else options
    return Structures(x for option in options for x in listed(option))


def structures_of(recurrence, arguments):
    """Those whose score or cost is finite. Grids are numbered in the order in which they are made."""
    function, numbers = recurrence.__wrapped__, itertools.count()
    own = types.SimpleNamespace(grid=lambda *shape: Grid(next(numbers)), max=choice, min=choice)
    function = types.FunctionType(function.__code__, function.__globals__ | {"hd": own})
    arrays = {name: Array(name, np.asarray(x)) for name, x in arguments.items()}
    found = function(**{name: x if x.shape else x[()] for name, x in arrays.items()})
    return [x for x in found if math.isfinite(x.score.value)]
