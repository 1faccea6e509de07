"""Automatic differentiation of formulas, forward and reverse, and where each subexpression is evaluated."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self, TypeVar

from hyperdp.graph.symbolic.formulas import Formula, Quantity, apply, formula, real

ZERO, ONE = formula(0.0), formula(1.0)


class Scope(Protocol):
    """The places at which a formula is evaluated: arrays of points, a kernel's cursor, or inequalities."""

    def given(self, conditions: Sequence[Formula]) -> Iterator[Self]:
        """The scope restricted to where all these conditions hold."""

    def over(self, axis: Any, body: Formula) -> Iterator[Self]:
        """The scope extended by the axis over which `body` is summed."""


Within = TypeVar("Within", bound=Scope)


def branches(node: Formula, scope: Within) -> Iterator[tuple[int, Within]]:
    """The position of each subformula, with the scope in which short-circuit evaluation reaches it."""
    if node.op == "sum":
        yield from ((1, inner) for inner in scope.over(*node.args))
    elif node.op in ("where", "and", "or"):
        yield 0, scope
        test = node.args[0]
        for k, condition in enumerate([~test] if node.op == "or" else [test, ~test][: len(node.args) - 1], 1):
            yield from ((k, inner) for inner in scope.given([condition]))
    elif node.parts:
        yield from ((k, scope) for k in range(len(node.args)))


def has_derivative(node: Formula) -> bool:
    return node.kind == "real" and any(x.op == "read" and x.kind == "real" for x in node.nodes)


def gradient(node: Formula, scope: Within, adjoint: Formula = ONE) -> Iterator[tuple[Any, Formula, Within]]:
    """Reverse mode: yields each real entry that is read, the derivative with respect to it, and its scope."""
    if node.op == "read":
        yield node.args[0], adjoint, scope
    for k, inner in branches(node, scope):
        if has_derivative(node.args[k]):
            slope = ONE if node.op in ("sum", "where") else _slope(node, k)
            yield from gradient(node.args[k], inner, _chain(adjoint, slope))


def tangent(found: Formula) -> Formula:
    """Forward mode: the directional derivative, with the "other" tables as the direction."""

    @functools.cache
    def visit(node: Formula) -> Formula:
        if not has_derivative(node):
            return ZERO
        if node.op == "read":
            return Formula("other", node.args, "real")
        if node.op == "sum":
            return Formula("sum", (node.args[0], visit(node.args[1])), "real")
        if node.op == "where":
            return apply("where", node.args[0], *map(visit, node.args[1:]))
        terms = [_chain(_slope(node, k), visit(x)) for k, x in enumerate(node.args) if has_derivative(x)]
        return functools.reduce(Formula.__add__, terms)

    return visit(found)


def of_other(found: Formula) -> Formula:
    """The same formula, reading the "other" tables."""

    def leaf(node: Formula) -> Formula:
        if node.op == "sum":
            return Formula("sum", (node.args[0], of_other(node.args[1])), node.kind)
        return Formula("other", node.args, "real") if node.op == "read" and node.kind == "real" else node

    return found.mapped(leaf)


def _chain(x: Formula, y: Formula) -> Formula:
    for factor, other in (x, y), (y, x):
        if factor.op == "number":
            return {0.0: ZERO, 1.0: other}.get(factor.args[0], factor * other)
    return apply("chain", x, y)


def _slope(node: Formula, k: int) -> Formula:
    """The partial derivative of an operation with respect to its argument k."""
    return real(_SLOPES[node.op](node, *node.args)[k])


def _digamma(x: Formula) -> Formula:
    """By the recurrence up to 10 or more, and then Stirling's series; below 0, by reflection."""
    y = apply("where", x > 0, x, 1 - x)
    far, series = y + 10, formula(0.0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (far * far)
    value = apply("log", far) - 0.5 / far - series - sum(1 / (y + k) for k in range(10))
    return apply("where", x > 0, value, value - math.pi / apply("tan", math.pi * x))


def _bell(x: Formula) -> Formula:
    return 2 / math.sqrt(math.pi) * apply("exp", -x * x)


_SLOPES: dict[str, Callable[..., Sequence[Quantity]]] = {
    "+": lambda f, x, y: (1, 1),
    "-": lambda f, x, y: (1, -1),
    "*": lambda f, x, y: (y, x),
    "chain": lambda f, x, y: (y, x),
    "/": lambda f, x, y: (1 / y, -f / y),
    "//": lambda f, x, y: (0, 0),
    "%": lambda f, x, y: (1, -(x // y)),
    "**": lambda f, x, y: (_chain(y, x ** (y - 1)), _chain(f, apply("log", x))),
    "negative": lambda f, x: (-1,),
    "abs": lambda f, x: (real(x > 0) - real(x < 0),),
    "min": lambda f, x, y: (x <= y, x > y),
    "max": lambda f, x, y: (x >= y, x < y),
    "exp": lambda f, x: (f,),
    "expm1": lambda f, x: (f + 1,),
    "log": lambda f, x: (1 / x,),
    "log2": lambda f, x: (1 / math.log(2) / x,),
    "log10": lambda f, x: (1 / math.log(10) / x,),
    "log1p": lambda f, x: (1 / (1 + x),),
    "sqrt": lambda f, x: (0.5 / f,),
    "floor": lambda f, x: (0,),
    "rint": lambda f, x: (0,),
    "sin": lambda f, x: (apply("cos", x),),
    "cos": lambda f, x: (-apply("sin", x),),
    "tan": lambda f, x: (1 + f * f,),
    "sinh": lambda f, x: (apply("cosh", x),),
    "cosh": lambda f, x: (apply("sinh", x),),
    "tanh": lambda f, x: (1 - f * f,),
    "asin": lambda f, x: (1 / apply("sqrt", 1 - x * x),),
    "acos": lambda f, x: (-1 / apply("sqrt", 1 - x * x),),
    "atan": lambda f, x: (1 / (1 + x * x),),
    "atan2": lambda f, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
    "erf": lambda f, x: (_bell(x),),
    "erfc": lambda f, x: (-_bell(x),),
    "lgamma": lambda f, x: (_digamma(x),),
}
"""The partial derivatives of each operation, given its result f and its arguments."""
