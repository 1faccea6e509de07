"""Computes formulas inside a kernel: scores, conditions, and the indices that are no sums.

No operation is fused with another, so a score has the same bits in one lane as in eight, which a trace needs.
"""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hyperdp import jit
from hyperdp.graph.symbolic.calculus import gradient, has_derivative, of_other, tangent
from hyperdp.graph.symbolic.formulas import LARGEST_SCORE, Formula, formula
from hyperdp.graph.symbolic.operators import COMPARISONS, OF_LIBM
from hyperdp.passes.kernels.context import Status
from hyperdp.passes.kernels.shapes import Entry, Loop
from hyperdp.semirings import Weight
from hyperdp.semirings.builtin import FORBIDDEN

if TYPE_CHECKING:
    from hyperdp.passes.kernels.machine import Cursor


class Evaluator(NamedTuple):
    """Formulas at a cursor, each part computed once. It is a `calculus.Scope`."""

    at: Cursor
    known: ChainMap[Formula, jit.Value]

    @classmethod
    def of(cls, at: Cursor) -> Evaluator:
        return cls(at, ChainMap())

    def given(self, conditions: Sequence[Formula]) -> Iterator[Evaluator]:
        """Runs only if they hold in some lane, and the other lanes then read nothing."""
        if not conditions:
            yield self
            return
        live = self.value(conditions[0]).spread(self.at.width) & self.at.mask
        with jit.when(jit.any_lane(live)):
            yield from Evaluator(self.at.only(live), self.known.new_child()).given(conditions[1:])

    def over(self, loop: Loop, body: Formula) -> Iterator[Evaluator]:
        for at in self.at.within([loop]):
            inner = Evaluator(at, self.known.new_child())
            inner.value(body)  # here, and not again in each loop of its derivative
            yield inner

    def value(self, node: Formula) -> jit.Value:
        if node not in self.known:
            self.known[node] = self._compute(node)
        return self.known[node]

    def _compute(self, node: Formula) -> jit.Value:
        op, args, at = node.op, node.args, self.at
        if op == "number":
            return jit.constant(args[0]) != 0 if node.kind == "truth" else jit.constant(args[0])
        if op == "index":
            return jit.constant(at.in_each_lane(args[0]))
        if op in ("read", "other"):
            values = at.machine.planes[op == "other"].viewed_as("i64" if node.kind == "whole" else "f64")
            return at.load(values, args[0].at, at.axis)
        if op == "sum":
            total = self._variable(node)
            for inner in self.over(*args):
                total.value = jit.exactly("+", total.value, inner.value(args[1]))
            return total.value
        if op in ("where", "and", "or") and any(x.op in ("read", "other", "index") for x in _branches(node)):
            return self._lazily(node)
        return _OPERATORS[op](*map(self.value, args))

    def _lazily(self, node: Formula) -> jit.Value:
        """A branch that may read memory is computed only in the lanes that take it."""
        test, *others = node.args
        choices = {"where": others, "and": [*others, formula(False)], "or": [formula(True), *others]}[node.op]
        result = self._variable(node)
        for condition, choice in zip((test, ~test), choices, strict=True):
            for inner in self.given([condition]):
                chosen = inner.value(choice)
                result.value = jit.select(self.value(condition), chosen, result.value)
        return result.value

    def _variable(self, node: Formula) -> jit.Variable:
        zero = jit.constant(0) > 0 if node.kind == "truth" else 0 if node.kind == "whole" else 0.0
        axis = self.at.axis
        return jit.Variable([zero], self.at.width if axis is not None and node.uses(axis) else 1)


def _branches(node: Formula) -> Iterator[Formula]:
    return (x for part in node.args[1:] for x in part.nodes)


def weight_of(score: Formula, at: Cursor) -> Weight:
    """A log score as a weight of the kernel's semiring. NaN or +inf flags the pass, and weighs zero."""
    ring, evaluator = at.machine.ring, Evaluator.of(at)
    value = evaluator.value(score)
    with jit.when(jit.any_lane(~(value < LARGEST_SCORE) & at.mask), likely=False):
        at.machine.flag(Status.BAD_VALUE)
    allowed = (value > FORBIDDEN) & (value < LARGEST_SCORE)
    if not ring.of_score:
        return tuple(
            jit.select(allowed, one, zero) for one, zero in zip(ring.ones(), ring.zeros(), strict=True)
        )
    parts: dict[str, Callable[[], jit.Operand]] = {
        "score": lambda: jit.select(allowed, value, -math.inf),
        "allowed": lambda: jit.select(allowed, 0.0, -math.inf),
        "feature": lambda: jit.select(allowed, value, 0.0),
        "tangent": lambda: jit.select(allowed, evaluator.value(tangent(score)), 0.0),
        "other": lambda: evaluator.value(of_other(score)),
        "zero": lambda: 0.0,
    }
    return ring.lift(tuple(jit.constant(parts[name]()) for name in ring.of_score))


def derivatives(score: Formula, at: Cursor) -> Iterator[tuple[Entry, Formula, Evaluator]]:
    """Each real entry that a score reads, the derivative by it, and where to evaluate that."""
    if has_derivative(score):
        evaluator = Evaluator.of(at)
        evaluator.value(score)
        yield from gradient(score, evaluator)


def chain(x: jit.Value, y: jit.Value) -> jit.Value:
    """x * y, where 0 times anything is 0."""
    return jit.select(x.equals(0.0) | y.equals(0.0), 0.0, jit.exactly("*", x, y))


def _divided(x: jit.Value, y: jit.Value) -> tuple[jit.Value, jit.Value]:
    """Python's quotient and remainder. An integer over 0 gives 0 and 0, as in NumPy, and does not trap."""
    if x.is_float:
        rest = jit.of_libm("fmod", x, y)
        quotient = jit.nearest(jit.exactly("/", jit.exactly("-", x, rest), y))
    else:
        is_odd = y.equals(0) | y.equals(-1)
        divisor = jit.select(is_odd, 1, y)
        quotient, rest = jit.select(is_odd, x * y, x // divisor), x % divisor
    is_off = (rest != 0) & ((rest < 0) ^ (y < 0))
    return jit.select(is_off, quotient - 1, quotient), jit.select(is_off, jit.exactly("+", rest, y), rest)


def _extreme(is_first: Callable[[Any, Any], jit.Value]) -> Callable[[jit.Value, jit.Value], jit.Value]:
    """NaN in either argument gives NaN."""
    return lambda x, y: jit.select(is_first(x, y) | (x != x), x, y)


def _clipped(x: jit.Value, low: float, high: float) -> jit.Value:
    return jit.minimum(jit.maximum(x, low), high)


def _shifted_right(x: jit.Value, count: jit.Value) -> jit.Value:
    sign = jit.select(x < 0, -1, 0)
    return (x ^ sign) >> _clipped(count, 0, 63) ^ sign


_OPERATORS: dict[str, Callable[..., jit.Value]] = {
    **COMPARISONS,
    **{op: lambda x, y, op=op: jit.exactly(op, x, y) for op in "+-*/"},
    **{name: lambda *x, name=name: jit.of_libm(name, *x) for name in OF_LIBM},
    **dict.fromkeys(("and", "&"), operator.and_),
    **dict.fromkeys(("or", "|"), operator.or_),
    "^": operator.xor,
    "not": operator.invert,
    "<<": lambda x, count: x << _clipped(count, 0, 63),
    ">>": _shifted_right,
    "2**": lambda count: 1 << _clipped(count, 0, 62),
    "//": lambda x, y: _divided(x, y)[0],
    "%": lambda x, y: _divided(x, y)[1],
    "**": lambda x, y: jit.of_libm("pow", x, y),
    "negative": lambda x: jit.exactly("*", x, -1),
    "abs": lambda x: abs(x) if x.is_float else jit.maximum(x, -x),
    "min": _extreme(operator.lt),
    "max": _extreme(operator.gt),
    "chain": chain,
    "real": jit.Value.to_float,
    "whole": jit.Value.to_int,
    "int": lambda x: _clipped(jit.select(x.equals(x), x, 0.0), -(2.0**62), 2.0**62).to_int(),
    "where": jit.select,
}
