"""Runs a recurrence's text as plain Python, on values that stand for sets of structures. No hyperdp here."""

import itertools
import math
import operator
import sys
from types import SimpleNamespace

import numpy as np

K = 4
_MOST_TIES = 64


class Number:
    """A number, with the entries that it was read from. Those outside their input are its `strays`."""

    __array_ufunc__ = None

    def __init__(self, run, value, entries=(), strays=()):
        self.run, self.value, self.entries, self.strays = run, value, entries, strays

    def __bool__(self):
        return bool(self._deciding())

    def __index__(self):
        return operator.index(self._deciding())

    def _deciding(self):
        self.run.is_doubtful |= bool(self.strays)
        return self.value


def lifted(function):
    def on_numbers(*arguments):
        if any(isinstance(x, Structures) for x in arguments):
            return NotImplemented
        numbers = [x for x in arguments if isinstance(x, Number)]
        value = function(*(x.value if isinstance(x, Number) else x for x in arguments))
        value = bool(value) if isinstance(value, np.bool_) else value
        if not numbers:
            return value
        entries, strays = (sum((getattr(x, part) for x in numbers), ()) for part in ("entries", "strays"))
        return Number(numbers[0].run, value, entries, strays)

    return on_numbers


for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"):
    setattr(Number, f"__{_name}__", lifted(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "rshift"):
    _function = getattr(operator, f"__{_name}__")
    setattr(Number, f"__{_name}__", lifted(_function))
    setattr(Number, f"__r{_name}__", lifted(lambda x, y, function=_function: function(y, x)))


class Library:
    """`math` or NumPy, for `Number`s."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        return lifted(found) if callable(found) else found


class Structures:
    """All ways of reaching a value, by their scores: costs are negated.

    `ties` has the items and entries of each best structure, or is None for too many. `faults` are committed,
    and the `unset` items read, only if these alternatives exist and something is set to them.
    """

    __array_ufunc__ = None

    def __init__(self, run, count=0, total=-math.inf, top=(), ties=(), faults=(), unset=(), exists=True):
        self.run, self.count, self.total, self.top, self.ties = run, count, total, top, ties
        self.faults, self.unset, self.exists = faults, unset, exists

    def __add__(self, other):
        other = self.run.structures(other)
        if not (self.exists and other.exists):
            return Structures(self.run, exists=False)
        top = _top(a + b for a in self.top for b in other.top)
        ties = None
        if self.ties is not None and other.ties is not None:
            ties = _few(tuple(sorted(a + b)) for a in self.ties for b in other.ties)
        rest = self.faults + other.faults, self.unset + other.unset
        return Structures(self.run, self.count * other.count, self.total + other.total, top, ties, *rest)

    __radd__ = __add__

    def __sub__(self, other):
        return self + -other


def _top(scores):
    return sorted(scores, reverse=True)[:K]


def _few(ties):
    ties = set(ties)
    return ties if len(ties) <= _MOST_TIES else None


def _line():
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return frame.f_lineno


def _index(key):
    return tuple(map(operator.index, key if isinstance(key, tuple) else [key]))


def _is_inside(index, shape):
    return all(0 <= k < n for k, n in zip(index, shape, strict=True))


def _named(name, index):
    return f"{name}[{', '.join(map(str, index))}]"


class Input:
    def __init__(self, run, name, array):
        self._run, self._name, self._array, self.shape = run, name, array, array.shape

    def __len__(self):
        return len(self._array)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        index = tuple(x.value if isinstance(x, Number) else x for x in parts)
        strays = sum((x.strays for x in parts if isinstance(x, Number)), ())
        if _is_inside(index := _index(index), self.shape):
            value = self._array[index]
        else:
            value, strays = self._array.dtype.type(1), (*strays, (_line(), _named(self._name, index)))
        value = value if self._array.dtype == float else int(value)
        return Number(self._run, value, ((self._name, index),), strays)


class Grid:
    def __init__(self, run, name, shape):
        self._run, self._name, self.shape, self._items = run, name, _index(shape), {}

    def __getitem__(self, key):
        if not _is_inside(index := _index(key), self.shape):
            return Structures(self._run, exists=False)
        unset = ((_line(), _named(self._name, index)),)
        return self._items.get(index) or Structures(self._run, unset=unset)

    def __setitem__(self, key, value):
        run, index = self._run, _index(key)
        item, found = _named(self._name, index), run.commit(value)
        if index in self._items or not _is_inside(index, self.shape):
            run.faults.add((_line(), item))
        run.set_items.add(item)
        ties = found.ties and {tuple(sorted((*x, (self._name, index)))) for x in found.ties}
        self._items[index] = Structures(run, found.count, found.total, found.top, ties)


class Run:
    """`result` has the structures, unless there are `faults`: pairs of a line, and what its message names.

    It `is_doubtful` if a read outside an input has decided which alternatives exist.
    """

    def __init__(self, text, arguments):
        self.sign = -1 if "hd.min" in text else 1
        self.faults, self.unset, self.set_items, self.is_doubtful = set(), set(), set(), False
        names = iter("ABCDEFGH")
        hd = SimpleNamespace(
            recurrence=lambda **shapes: lambda function: function,
            grid=lambda *shape: Grid(self, next(names), shape),
            max=self._choose,
            min=self._choose,
        )
        scope = {"hd": hd, "math": Library(math), "np": Library(np)}
        scope |= {f.__name__: lifted(f) for f in (min, max, int, float, round, pow)}
        exec(text, scope)
        given = {name: Input(self, name, x) if np.ndim(x) else x for name, x in arguments.items()}
        with np.errstate(all="ignore"):
            self.result = self.commit(scope["f"](**given))
        self.faults |= {(line, item) for line, item in self.unset if item in self.set_items}

    def structures(self, value):
        if isinstance(value, Structures):
            return value
        number = value if isinstance(value, Number) else Number(self, value)
        score, faults = self.sign * float(number.value), number.strays
        if not score < math.inf:
            faults += ((_line(), "a score"),)
        if faults or score <= -1e15:
            return Structures(self, faults=faults)
        return Structures(self, 1, score, [score], {tuple(sorted(x for x in number.entries if x[0] == "w"))})

    def commit(self, value):
        self.faults |= set((found := self.structures(value)).faults)
        self.unset |= set(found.unset)
        return found

    def _choose(self, *options):
        options = options[0] if len(options) == 1 and hasattr(options[0], "__next__") else options
        options = [x for x in map(self.structures, options) if x.exists]
        top = _top(score for x in options for score in x.top)
        best = [x.ties for x in options if x.top and math.isclose(x.top[0], top[0], abs_tol=1e-9)]
        return Structures(
            self,
            sum(x.count for x in options),
            np.logaddexp.reduce([x.total for x in options]),
            top,
            None if None in best else _few(itertools.chain(*best)),
            sum((x.faults for x in options), ()),
            sum((x.unset for x in options), ()),
            exists=bool(options),
        )
