"""Expression trees over inputs and indices: computed scores, conditions, and non-affine indices.

The leaves are numbers, indices and entries of tables. A graph states them with `Affine`, `Operand` and
`Axis`, and a kernel with their lowered forms; nothing here but `Term` depends on which.
"""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.symbolic.affine import Affine, Axis, Bindings, Opaque, affine
from hyperdp.graph.symbolic.evaluation import evaluated
from hyperdp.graph.symbolic.operators import COMPARISONS, ON_INTEGERS, OPERATORS, Kind, result_kind

Quantity: TypeAlias = "Formula | Affine | float | numbers.Real | np.bool_"

LARGEST_SCORE = 1e300
"""A computed score must be below this, so that no sum of them overflows."""

LARGEST_WHOLE = 2**40
"""No integer input is beyond this, and a `Term` is clipped to it, so that sums of them fit int64."""


def _method(op: str, swap: bool = False) -> Callable[[Formula, Any], Formula]:
    def method(self: Formula, other: Any) -> Any:
        if not isinstance(other, Formula | Affine | numbers.Real | np.bool_):
            return NotImplemented
        return apply(op, other, self) if swap else apply(op, self, other)

    return method


class Formula:
    """An operation and its arguments. Python's operators and NumPy's functions build larger ones.

    | `op` | `args` |
    |---|---|
    | "number" | a Python number |
    | "index" | a sum of axes and sizes |
    | "read" | an entry of a table: an integer input if the kind is "whole" |
    | "other" | the same entry of a second table: a direction, or the table of another distribution |
    | "sum" | an axis, and the formula to add up over it |
    | any of `OPERATORS` | formulas |
    """

    def __init__(self, op: str, args: tuple[Any, ...], kind: Kind) -> None:
        self.op, self.args, self.kind = op, args, kind

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.op, self.args, self.kind)

    @functools.cached_property
    def key(self) -> tuple[Any, ...]:
        """A hashable key, which is equal for structurally equal formulas."""
        return (self.op, self.kind, *[getattr(x, "key", x) for x in self.args])

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    __add__, __radd__ = _method("+"), _method("+", swap=True)
    __sub__, __rsub__ = _method("-"), _method("-", swap=True)
    __mul__, __rmul__ = _method("*"), _method("*", swap=True)
    __truediv__, __rtruediv__ = _method("/"), _method("/", swap=True)
    __floordiv__, __rfloordiv__ = _method("//"), _method("//", swap=True)
    __mod__, __rmod__ = _method("%"), _method("%", swap=True)
    __pow__, __rpow__ = _method("**"), _method("**", swap=True)
    __and__, __or__, __xor__ = _method("&"), _method("|"), _method("^")
    __lt__, __le__, __gt__, __ge__ = _method("<"), _method("<="), _method(">"), _method(">=")
    __eq__, __ne__ = _method("=="), _method("!=")  # type: ignore[assignment]

    def __neg__(self) -> Formula:
        return apply("negative", self)

    def __abs__(self) -> Formula:
        return apply("abs", self)

    def __invert__(self) -> Formula:
        return apply("not", self) if self.kind == "truth" else -1 - self

    def __bool__(self) -> bool:
        """Only constants, and == or != of two formulas, have a truth value. That lets them be dict keys."""
        if self.op == "number":
            return bool(self.args[0])
        if self.op in ("==", "!=") and not any(x.op == "number" for x in self.args):
            return bool(self.args[0].key == self.args[1].key) == (self.op == "==")
        raise ChartError(f"{self} stands for many numbers, so Python cannot test it: use c.when or np.where")

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **options: Any) -> Any:
        return self.__array_function__(function, (), arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from hyperdp.graph.symbolic.functions import FUNCTIONS

        return FUNCTIONS[function](*arguments, **options) if function in FUNCTIONS else NotImplemented

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ChartError(f"{self} is a formula, and no array")

    def __repr__(self) -> str:
        if self.op in ("number", "index", "read"):
            return (
                f"({self.args[0]!r})"
                if self.op == "index" and " " in repr(self.args[0])
                else repr(self.args[0])
            )
        if len(self.args) == 2 and not self.op.isalpha():
            return f"({self.args[0]!r} {self.op} {self.args[1]!r})"
        return f"{self.op}({', '.join(map(repr, self.args))})"

    def sum(self, axis: Axis) -> Formula:
        """Its sum over the values of an axis, whose bounds may depend on other axes."""
        return total(axis, self)

    @property
    def parts(self) -> list[Formula]:
        return [x for x in self.args if isinstance(x, Formula)]

    @functools.cached_property
    def nodes(self) -> tuple[Formula, ...]:
        """This formula and those within it, each once. It does not look into the indices."""
        within = {id(node): node for part in self.parts for node in part.nodes}
        return (self, *within.values())

    def uses(self, variable: Any) -> bool:
        leaves = (node.args[0] for node in self.nodes if node.op in ("index", "read", "other"))
        bounds = (bound for node in self.nodes if node.op == "sum" for bound in node.args[0].bounds)
        return any(x.uses(variable) for x in (*leaves, *bounds))

    def mapped(self, leaf: Callable[[Formula], Formula]) -> Formula:
        """With `leaf(x)` in place of each index, entry and sum. A part that is shared stays shared."""
        done: dict[int, Formula] = {}

        def visit(node: Formula) -> Formula:
            if id(node) not in done:
                is_leaf = node.op not in OPERATORS and node.op != "number"
                args = node.args if node.op not in OPERATORS else tuple(map(visit, node.args))
                done[id(node)] = leaf(node) if is_leaf else Formula(node.op, args, node.kind)
            return done[id(node)]

        return visit(self)

    # For formulas over a graph's indices.

    def substitute(self, values: Mapping[Affine, Affine | int]) -> Formula:
        def leaf(node: Formula) -> Formula:
            if node.op == "index":
                return formula(node.args[0].substitute(values))
            if node.op != "sum":
                return Formula(node.op, (node.args[0].substitute(values),), node.kind)
            axis, body = node.args
            moved = axis.moved(values)
            return Formula("sum", (moved, body.substitute({**values, axis: moved})), node.kind)

        return self.mapped(leaf)

    def indices(self) -> Iterator[Affine]:
        """Every affine expression in it. The bounds of an axis come before its uses."""
        for node in self.nodes:
            if node.op == "index":
                yield node.args[0]
            elif node.op == "sum":
                yield from node.args[0].bounds
            elif node.op in ("read", "other"):
                yield from node.args[0].index

    def variables(self) -> Iterator[Affine]:
        summed = {node.args[0] for node in self.nodes if node.op == "sum"}
        return (variable for x in self.indices() for variable in x.variables() if variable not in summed)

    def evaluate(self, bindings: Bindings) -> Any:
        """Its value at each point of `bindings`."""
        return evaluated(self, bindings)

    def as_index(self) -> Affine:
        """As an affine expression, in which each non-affine part becomes a `Term`."""
        if self.kind == "real":
            raise NotWhole(self)
        if self.op in ("number", "index"):
            return affine(int(self.args[0]) if self.op == "number" else self.args[0])
        if self.op in ("+", "-", "negative") or (self.op == "*" and "number" in [x.op for x in self.args]):
            parts = [x.args[0] if x.op == "number" and self.op == "*" else x.as_index() for x in self.args]
            function: dict[str, Any] = {
                "+": operator.add,
                "-": operator.sub,
                "*": operator.mul,
                "negative": operator.neg,
            }
            return affine(function[self.op](*parts))
        return Term(self if self.kind == "whole" else whole(self))


class NotWhole(ChartError):
    """A real number is used where an integer is required."""

    def __init__(self, found: Formula) -> None:
        super().__init__(f"{found} is not an integer, so it cannot be an index, a bound or a set of bits")
        self.found = found


class Term(Opaque):
    """A non-affine atom of an index, such as an entry of an integer input, `i * j` or `i // 2`."""

    def __init__(self, found: Formula) -> None:
        self.formula = found
        super().__init__(0, {self: 1})

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.formula,)

    def __hash__(self) -> int:
        return hash(self.formula)

    def __eq__(self, other: object) -> bool:
        return self.formula.key == other.formula.key if isinstance(other, Term) else super().__eq__(other)

    def __repr__(self) -> str:
        return repr(self.formula)

    @property
    def clipped(self) -> Formula:
        if self.formula.op == "read":
            return self.formula
        return apply("min", apply("max", self.formula, -LARGEST_WHOLE), LARGEST_WHOLE)

    def fetch(self, bindings: Bindings) -> Any:
        return self.clipped.evaluate(bindings)

    def moved(self, values: Mapping[Affine, Affine | int]) -> Affine:
        return self.formula.substitute(values).as_index()

    def inner_variables(self) -> Iterator[Affine]:
        return self.formula.variables()

    def facts(self) -> list[Affine]:
        op, args = self.formula.op, self.formula.args
        if op in ("//", "%") and args[1].op == "number" and (divisor := args[1].args[0]) > 0:
            rest = self if op == "%" else args[0].as_index() - self * divisor
            return [rest, divisor - 1 - rest]
        if op == "whole" and args[0].kind == "truth":
            return [self, 1 - self]
        return [self] if op == "abs" else []


def formula(value: Quantity) -> Formula:
    if isinstance(value, Formula):
        return value
    if isinstance(value, Affine):
        if isinstance(value, Term):
            return value.formula
        return Formula("index", (value,), "whole") if value.terms else formula(value.constant)
    if isinstance(value, bool | np.bool_):
        return Formula("number", (bool(value),), "truth")
    if isinstance(value, numbers.Integral) and abs(int(value)) < 2**63:
        return Formula("number", (int(value),), "whole")
    if isinstance(value, numbers.Real):
        return Formula("number", (float(value),), "real")
    raise ChartError(f"{value!r} is not a number")


def real(value: Quantity) -> Formula:
    """Convert to a real formula. Integer sums and products are taken in floats, which cannot wrap."""
    x = formula(value)
    if x.kind == "real":
        return x
    if x.op == "number":
        return formula(float(x.args[0]))
    if x.op == "int":  # its argument has been rounded, and may be NaN or huge
        return x.parts[0]
    if x.op == "2**":
        return 2.0 ** real(x.args[0])
    if x.op in ("+", "-", "*", "negative"):
        return Formula(x.op, tuple(map(real, x.args)), "real")
    return Formula("real", (whole(x),), "real")


def whole(value: Quantity) -> Formula:
    """Convert to an integer formula: a truth value becomes 0 or 1, and a real number is refused."""
    x = formula(value)
    if x.kind == "real":
        raise NotWhole(x)
    if x.kind == "whole":
        return x
    return formula(int(x.args[0])) if x.op == "number" else Formula("whole", (x,), "whole")


def truth(value: Quantity) -> Formula:
    x = formula(value)
    return x if x.kind == "truth" else apply("!=", x, 0)


def apply(op: str, *values: Quantity) -> Formula:
    """Build an operation, promoting its arguments to one kind and folding constants."""
    args = [formula(x) for x in values]
    if op == "**" and (power := _as_product(*args)) is not None:
        return power
    if op in ("&", "|") and all(x.kind == "truth" for x in args):
        op = "and" if op == "&" else "or"
    tests = [truth(args.pop(0))] if op == "where" else []
    given, kind = result_kind(op, [x.kind for x in args])
    args = tests + [{"truth": truth, "whole": whole, "real": real}[given](x) for x in args]
    if op == "where" and args[0].op == "number":
        return args[1] if args[0].args[0] else args[2]
    if op == "negative" and args[0].op == "negative":
        return args[0].parts[0]
    result = Formula(op, tuple(args), kind)
    if all(x.op == "number" for x in args):
        return _worked_out(result)
    if op in COMPARISONS or not all(x.op in ("number", "index") for x in args) or kind != "whole":
        return result
    index = result.as_index()
    return result if isinstance(index, Term) else formula(index)


def _worked_out(found: Formula) -> Formula:
    """Constant folding. It uses Python's integers, so a result too large for int64 becomes a float."""
    if found.kind != "whole" or found.op not in ON_INTEGERS:
        return formula(found.evaluate({}))
    try:
        return formula(ON_INTEGERS[found.op](*(x.args[0] for x in found.args)))
    except ZeroDivisionError:
        raise ChartError(f"{found} divides by zero") from None
    except (ValueError, OverflowError):
        raise ChartError(f"{found} is undefined, or too large for a float") from None


def total(axis: Axis, body: Quantity) -> Formula:
    """The sum of `body` over the axis."""
    term = formula(body)
    term = term if term.kind == "real" else whole(term)
    return Formula("sum", (axis, term), term.kind)


def _as_product(base: Formula, exponent: Formula) -> Formula | None:
    """Small powers as products, and powers of two as shifts, so that integers stay integers."""
    if exponent.op == "number" and exponent.args[0] in (1, 2, 3, 4):
        factor = real(base) if exponent.kind == "real" else base
        return functools.reduce(operator.mul, [factor] * int(exponent.args[0]))
    if base.op == "number" and base.kind == exponent.kind == "whole" and base.args[0] == 2:
        return apply("2**", exponent)
    return None
