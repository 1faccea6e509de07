"""The calls that a recurrence may make: choices, sums, the usual functions, and the user's own helpers."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.symbolic.affine import Axis, affine
from hyperdp.graph.symbolic.formulas import Formula, apply, formula, total, truth, whole
from hyperdp.graph.symbolic.functions import FUNCTIONS
from hyperdp.recurrence import python
from hyperdp.recurrence.expressions import ONE_AND_MANY
from hyperdp.recurrence.ranges import Enumerated, Range, Zipped, integer
from hyperdp.recurrence.source import Source
from hyperdp.recurrence.values import ArrayView, as_number, as_ways, combined, merged
from hyperdp.recurrence.ways import Choice, Given, Over, Ways, Weighted

if TYPE_CHECKING:
    from hyperdp.recurrence.statements import Invocation

_MOST_UNROLLED = 16
_LIBRARIES = ("numpy", "scipy", "torch", "jax")
"""Functions of these libraries are never inlined as helpers, even those that are written in Python."""

Scope = tuple[Axis | Formula, ...]
"""The axes and conditions of a comprehension, outermost first."""


def called(frame: Invocation, node: ast.Call) -> Any:
    function, name = frame.value(node.func), ast.unparse(node.func)
    if function is python.maximum or function is python.minimum:
        frame.chart.choose(is_cost=function is python.minimum)
        _refuse_keywords(node, f"{name} of nothing is no alternative; {ONE_AND_MANY}")
        return Choice(tuple(_chosen(*each) for each in _operands(frame, node.args, is_choice=True)))
    if any(function is x for x in (sum, np.sum, max, min, any, all)):
        _refuse_keywords(node, f"{name} takes a generator, or several numbers")
        return _reduced(frame, function, node.args)
    arguments = frame.values(node.args)
    keywords = {x.arg or "**": frame.value(x.value) for x in node.keywords}
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    if isinstance(function, FunctionType) and function is not python.grid and library not in _LIBRARIES:
        return frame.helper(Source(function), arguments, keywords)
    if function is enumerate and arguments:
        start = arguments[1] if len(arguments) > 1 else keywords.get("start", formula(0))
        return Enumerated(arguments[0], integer(as_number(start, "the start")))
    if function is python.grid:
        _refuse_keywords(node, "an item that is never set is forbidden, so set the base cases and no others")
    _refuse_keywords(node, f"{name} takes its arguments by position here")
    return _builtin(function, name, arguments)


def _builtin(function: Any, name: str, arguments: tuple[Any, ...]) -> Any:
    match arguments:
        case (tuple(shape),) | shape if function is python.grid:
            return ArrayView("", tuple(affine(integer(as_number(x, "an extent"))) for x in shape), None)
        case (tuple(values),) if function is len:
            return len(values)
        case (ArrayView(extents=(first, *_)),) if function is len:
            return first
        case (Range() as turns,) if function is reversed:
            return turns.reversed()
        case (tuple(values),) if function is reversed:
            return values[::-1]
        case (str(text),) if function is float or function is ord:
            return _tried(function, name, [text])
        case (Formula() as code_point,) if function is ord:
            return code_point
        case (_, *_) if function is zip:
            is_fixed = all(isinstance(x, tuple) for x in arguments)
            return tuple(zip(*arguments, strict=False)) if is_fixed else Zipped(arguments)
    if function is range:
        return Range.of(*(as_number(x, "a bound") for x in arguments))
    if function is print or function is breakpoint:
        raise ChartError(f"{name} cannot be compiled: call the function's .python(...) to run it as written")
    if function is len and arguments and isinstance(arguments[0], Formula):
        raise ChartError("len needs an array: give this argument's shape in the decorator")
    if any(function is x for x in (np.zeros, np.full, np.empty, np.ones)):
        raise ChartError(f"{name} is not part of a recurrence: make the table of items with hd.grid(...)")
    if function is len or function is reversed:
        raise ChartError(f"{name} takes one {'array' if function is len else 'range'} or tuple here")
    if not any(function is x for x in FUNCTIONS):
        raise ChartError(
            f"{name} is not part of a recurrence: it may call hd.max, hd.min, sum, the usual functions of "
            "one entry in math and NumPy, and your own plain functions. Work the rest out before the call"
        )
    return _tried(FUNCTIONS[function], name, [as_number(x, f"the argument of {name}") for x in arguments])


def _tried(function: Any, name: str, arguments: Sequence[Any]) -> Any:
    try:
        return function(*arguments)
    except ChartError:
        raise
    except (TypeError, ValueError, IndexError):
        given = ", ".join(map(repr, arguments))
        raise ChartError(
            f"{name} cannot take ({given}): give it its usual arguments, and no options"
        ) from None


def _refuse_keywords(node: ast.Call, reason: str) -> None:
    if node.keywords:
        raise ChartError(f"{node.keywords[0].arg or '**'}= is not part of a recurrence: {reason}")


def _operands(frame: Invocation, nodes: Sequence[ast.expr], is_choice: bool) -> Iterator[tuple[Scope, Any]]:
    """What a reduction runs over: several arguments, or one tuple, one vector or one comprehension."""
    only = nodes[0] if len(nodes) == 1 else None
    if isinstance(only, ast.GeneratorExp | ast.ListComp):
        outer = dict(frame.names)
        with frame.setting_nothing():
            yield from _comprehended(frame, only.elt, only.generators, is_choice)
        frame.names = outer
        return
    values = frame.values(nodes)
    if only is not None and len(values) == 1 and isinstance(values[0], ArrayView | Range | tuple):
        for axis, value in turns_of(values[0], "k", not is_choice, frame.source.where(only)):
            yield () if axis is None else (axis,), value
    else:
        yield from (((), value) for value in values)


def _comprehended(
    frame: Invocation, element: ast.expr, loops: Sequence[ast.comprehension], is_choice: bool
) -> Iterator[tuple[Scope, Any]]:
    if not loops:
        yield (), frame.value(element)
        return
    loop, over = loops[0], frame.value(loops[0].iter)
    fixed = over.numbers if isinstance(over, Range) and not is_choice else None
    if fixed is not None and not fixed[_MOST_UNROLLED:]:
        over = tuple(map(formula, fixed))
    for axis, value in turns_of(over, ast.unparse(loop.target), not is_choice, frame.source.where(loop.iter)):
        frame.assign(loop.target, value)
        tests = [frame.test(x) for x in loop.ifs]
        if any(x.op == "number" and not x for x in tests):
            continue
        scope: Scope = (*([] if axis is None else [axis]), *(x for x in tests if x.op != "number"))
        yield from ((scope + inner, x) for inner, x in _comprehended(frame, element, loops[1:], is_choice))


def turns_of(over: Any, name: str, from_zero: bool, where: str) -> Iterator[tuple[Axis | None, Any]]:
    """A loop's iterations as (axis, value): one symbolic axis, or for a tuple each value with no axis."""
    if isinstance(over, tuple):
        yield from ((None, value) for value in over)
    elif isinstance(over, Range):
        axis, offset, factor = over.axis(name, from_zero)
        yield axis, offset + formula(axis) * factor
    elif isinstance(over, ArrayView) and over.extents:
        axis = Axis(affine(over.extents[0]), name=name)
        yield axis, over.at([axis], where)
    elif isinstance(over, Enumerated):
        for k, (found, value) in enumerate(turns_of(over.over, name, True, where)):
            yield found, (over.start + formula(k if found is None else found), value)
    elif isinstance(over, Zipped):
        count = functools.reduce(functools.partial(apply, "min"), map(_length, over.parts))
        axis = Range.of(count).axis(name, True)[0]
        yield axis, tuple(_value_at(x, axis, where) for x in over.parts)
    else:
        raise ChartError("a loop runs over range(...), an array, enumerate(...), zip(...) or a tuple")


def _length(over: Any) -> Formula:
    if isinstance(over, ArrayView) and over.extents:
        return over.extents[0]
    if isinstance(over, Range):
        return over.count
    raise ChartError("zip takes arrays and ranges, or only tuples")


def _value_at(over: ArrayView | Range, position: Axis, where: str) -> Any:
    if isinstance(over, ArrayView):
        return over.at([position], where)
    return over.start + formula(position) * over.step


def _chosen(scope: Scope, value: Any) -> Ways:
    ways = as_ways(value)
    for part in reversed(scope):
        ways = Over(part, ways) if isinstance(part, Axis) else Given(part, ways)
    return ways


def _reduced(frame: Invocation, function: Any, nodes: Sequence[ast.expr]) -> Any:
    name = function.__name__
    if name == "sum":
        terms = [summed(*each) for each in _operands(frame, nodes[:1], is_choice=False)]
        terms = [*frame.values(nodes[1:]), *terms] or [formula(0)]
        return functools.reduce(functools.partial(combined, "+"), terms)
    operands = list(_operands(frame, nodes, is_choice=False))
    if name in ("max", "min"):
        return _extreme(name, operands)
    count = formula(0)
    for scope, value in operands:
        test = truth(as_number(value, "a condition"))
        count += summed(scope, whole(test if name == "any" else ~test))
    return count > 0 if name == "any" else apply("==", count, 0)


def _extreme(name: str, operands: Sequence[tuple[Scope, Any]]) -> Formula:
    if any(isinstance(value, Weighted) for _, value in operands):
        raise ChartError(
            f"Python's {name} is arithmetic on inputs and indices; to choose among items, use hd.{name}"
        )
    if any(scope for scope, _ in operands) or not operands:
        raise ChartError(
            f"Python's {name} takes a fixed number of values here. If it is a choice of the structure, use "
            f"hd.{name}; if it is only a number, work it out before the call, in an array"
        )
    return functools.reduce(functools.partial(apply, name), (as_number(x) for _, x in operands))


def summed(scope: Scope, value: Any) -> Any:
    if isinstance(value, Weighted) and any(isinstance(part, Axis) for part in scope):
        raise ChartError(
            "sum and += add up inputs, or a fixed number of items. To add up many items, keep the running "
            "total in a grid: S[k + 1] = S[k] + A[k]"
        )
    for part in reversed(scope):
        value = total(part, as_number(value)) if isinstance(part, Axis) else merged(part, value, formula(0))
    return value
