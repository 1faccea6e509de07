"""Writes the indices, ranges, conditions and scores of a random program."""

import random
from typing import NamedTuple

REALS, _INTEGERS, _OTHER = {"n": "x", "m": "y"}, {"n": "z", "m": "q"}, {"n": "m", "m": "n"}
_UNARY = [
    *(f"{module}.{name}({{}})" for module in ("math", "np") for name in ("sin", "cos", "tanh", "atan")),
    *(f"np.{name}({{}})" for name in ("abs", "square", "sign", "floor", "ceil", "negative")),
    *(f"math.{name}(math.tanh({{}}))" for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tan")),
    *(f"np.{name}(0.5 + abs({{}}))" for name in ("log", "log2", "log10", "log1p", "sqrt")),
    *(f"math.{name}(0.9 * math.sin({{}}))" for name in ("asin", "acos")),
    *("math.erf({})", "math.erfc({})", "math.lgamma(0.5 + abs({}))", "math.fabs({})", "float({})"),
    *("math.floor({})", "math.ceil({})", "round({})", "int({})", "np.clip({}, -0.5, 0.75)"),
    *("abs({})", "(-{})", "({}) ** 2", "pow(math.cos({}), 3)", "({} % 0.7)", "({} // 0.7)"),
]
_BINARY = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "(0.5 + abs({})) ** math.sin({})"),
    *("min({}, {})", "max({}, {})", "np.minimum({}, {})", "np.maximum({}, {})", "np.logaddexp({}, {})"),
    *("math.hypot({}, {})", "math.atan2({}, 0.1 + abs({}))"),
]


class Index(NamedTuple):
    """A name that stays within 0 and its size. Earlier items lie in the direction `-sign`."""

    name: str
    size: str
    sign: int = 1


class Arithmetic:
    """`form` decides the program's shape, and `constants` the integers that kernels read at run time.

    A short program has one nest and shallow expressions, and takes a fraction of the time to compile.
    A `scope` has the indices that an expression may use.
    """

    def __init__(self, form, constants, is_short):
        self._form, self._constants = random.Random(form), random.Random(f"{form} {constants}")
        self._is_short, self._depth, self._fresh = is_short, 1 if is_short else 2, iter(range(1000))

    def _pick(self, *options):
        """One of them; a function is called."""
        found = self._form.choice(options)
        return found() if callable(found) else found

    def _few(self, least, *others):
        return least if self._is_short else self._pick(least, *others)

    def _chance(self, probability):
        return self._form.random() < probability

    def _small(self):
        return self._constants.choice((1, 1, 1, 2, 2, 3, 4))

    def _range(self, scope, size, sign):
        start, stop = self._pick(*"00000", self._small), f"{size} + 1"
        if scope and self._chance(0.4):
            outer = self._pick(*scope).name
            start, stop = self._pick(
                (f"max(0, {outer} - k)", f"min({size} + 1, {outer} + k + {self._small()})"),
                (outer, stop),
                (start, f"min({outer}, {size}) + 1"),
                (self._index(scope, size), stop),
                (start, f"{self._lookup(scope, size)} + 1"),
            )
        elif self._chance(0.1):
            stop = self._pick(size, f"min({size}, k + {self._small()}) + 1")
        step = self._pick(*[1] * 8, 2, "1 + abs(k)")
        upward = f"range({start}, {stop}{'' if step == 1 else f', {step}'})"
        if sign == 1:
            return upward
        return self._pick(f"reversed({upward})", f"range({stop} - 1, {start} - 1, -({step}))")

    def _generator(self, scope):
        size = self._pick("n", "m")
        index = Index(f"r{next(self._fresh)}", size)
        return index, f"for {index.name} in {self._range(scope, size, self._pick(1, 1, 1, -1))}"

    def _index(self, scope, size):
        """From 0 to the size, nearly always."""
        names = [x.name for x in scope if x.size == size][-2:]
        if names and self._chance(0.7):
            return self._pick(*names) + (self._pick(" - 1", " + 1") if self._chance(0.03) else "")
        name = self._pick(*(x.name for x in scope)) if scope else "0"
        return self._pick(
            "0",
            size,
            lambda: f"min({name} + {self._small()}, {size})",
            lambda: f"({name} + k + {self._small()}) % ({size} + 1)",
            f"({size} - {names[0]})" if names else size,
            f"{names[0]} // 2" if names else "0",
            lambda: self._lookup(scope, size),
        )

    def _lookup(self, scope, size):
        return f"{_INTEGERS[_OTHER[size]]}[{self._index(scope, _OTHER[size])}]"

    def _score(self, scope):
        return self._pick(
            lambda: f"w[{self._index(scope, 'n')}, {self._index(scope, 'm')}]",
            lambda: f"w[{self._index(scope, 'n')}, {self._index(scope, 'm')}]",
            lambda: self._real(scope, 0),
            lambda: self._real(scope, self._depth),
        )

    def _real(self, scope, depth):
        size = self._pick("n", "m")

        def inner():
            return self._real(scope, depth - 1)

        def index():
            return self._index(scope, size)

        def summed():
            own, loop = self._generator(scope)
            test = f" if {self._condition([*scope, own])}" if self._chance(0.3) else ""
            return f"sum({self._real([*scope, own], depth - 1)} {loop}{test})"

        if depth <= 0:
            at = self._index(scope, "n")
            last = f"e[{at} - 1]" if self._chance(0.2) else f"(e[{at} - 1] if {at} > 0 else c)"
            rare = self._pick("c", "0.25", f"0.1 * ({at})", last)
            return rare if self._chance(0.25) else f"{REALS[size]}[{index()}]"
        return self._pick(
            lambda: self._pick(*_UNARY).format(f"({inner()} + 0.0123)"),
            lambda: self._pick(*_UNARY).format(f"({inner()} + 0.0123)"),
            lambda: self._pick(*_BINARY).format(inner(), inner()),
            lambda: self._pick(*_BINARY).format(inner(), inner()),
            lambda: f"({inner()} if {self._condition(scope)} else {inner()})",
            lambda: f"({inner()} * ({self._condition(scope)}))",
            lambda: f"gain({REALS[size]}, {index()}, {index()})",
            summed,
        )

    def _condition(self, scope):
        size = self._pick("n", "m")
        name = self._pick(*(x.name for x in scope)) if scope else size
        return self._pick(
            lambda: f"{name} {self._pick('<', '>', '==', '!=', '>=')} {self._index(scope, size)}",
            lambda: f"{name} + k >= {self._small()}",
            lambda: f"{name} + {self._small()} <= {size}",
            lambda: self._pick(f"{name} % 2 == 0", f"{name} in (0, 2)", f"({name} >> 1 ^ k) & 1 == 0"),
            lambda: f"{self._lookup(scope, size)} {self._pick('<', '==', '!=')} {name}",
            lambda: f"{REALS[size]}[{self._index(scope, size)}] > {self._pick('0', 'c', '-0.5')}",
            lambda: (
                f"({self._condition(scope)} {self._pick('and', 'or', 'and not')} {self._condition(scope)})"
            ),
            lambda: self._pick(
                f"(0 < {name} <= n and e[{name} - 1] > 0)",
                f"{self._pick('any', 'all')}(y[v] > -1 for v in range(min({name}, m)))",
            ),
        )
