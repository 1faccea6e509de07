"""Traces a recurrence: runs its statements once, with each loop as a symbolic axis, and collects rules."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from hyperdp.errors import ChartError
from hyperdp.graph.symbolic.affine import Axis, affine
from hyperdp.graph.symbolic.formulas import Formula, formula
from hyperdp.recurrence.calls import called, summed, turns_of
from hyperdp.recurrence.chart import Chart
from hyperdp.recurrence.expressions import OPERATORS, Expressions
from hyperdp.recurrence.source import Source
from hyperdp.recurrence.values import ArrayView, Unavailable, as_ways, combined, constant, merged
from hyperdp.recurrence.ways import Item, under

_DEEPEST = 32
_ADVICE: dict[type, str] = {
    ast.While: "while is not part of a recurrence: use `for ... in range(...)` with an if, or @hd.memo",
    ast.Break: "break is not part of a recurrence: bound the range with min(...), or use if and continue",
    ast.FunctionDef: "a function cannot be defined within a recurrence: define the helper outside it",
    ast.Assert: "assert is not part of a recurrence: check the arguments before the call",
    ast.Raise: "raise is not part of a recurrence: check the arguments before the call",
    ast.Import: "import is not part of a recurrence: import at the top of the file",
    ast.ImportFrom: "import is not part of a recurrence: import at the top of the file",
}
_CARRIED = (
    "carries a value from one turn of a loop to the next. Keep it in a grid, or state the choice at once: "
    "hd.max(... for k in range(...))"
)
_ENDED = "is assigned within a loop, and has no value after it: assign it again, or keep it in a grid"
_UNSET = Unavailable("is assigned in only one branch of an if: give it a value before the if")


class Invocation(Expressions):
    """One call of the recurrence, or of a helper."""

    def __init__(self, source: Source, names: dict[str, Any], chart: Chart, depth: int = 0) -> None:
        super().__init__(source, names)
        self.chart, self._depth, self._loops = chart, depth, 0

    def value(self, node: ast.expr) -> Any:
        found = super().value(node)
        is_just_read = isinstance(found, Item) and found.read_at is None
        return replace(found, read_at=self.chart.moment) if is_just_read else found

    def call(self, node: ast.Call) -> Any:
        return called(self, node)

    def needs_integers(self, found: Formula) -> None:
        self.chart.needs_integers(found)

    def setting_nothing(self) -> contextlib.AbstractContextManager[None]:
        return self.chart.setting_nothing()

    def helper(self, source: Source, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        name = source.function.__name__
        if self._depth >= _DEEPEST:
            raise ChartError(f"{name} calls itself without end: keep its results in a grid, or use @hd.memo")
        try:
            bound = source.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise ChartError(f"{name}: {error}") from None
        given = dict(bound.arguments)
        bound.apply_defaults()
        defaults = {name: constant(name, x) for name, x in bound.arguments.items() if name not in given}
        return Invocation(source, given | defaults, self.chart, self._depth + 1).run(source.body)

    def run(self, statements: Sequence[ast.stmt]) -> Any:
        """Traces the statements, and gives the value that they return, or None."""
        for k, node in enumerate(statements):
            with self.blaming(node):
                match node:
                    case ast.Return(value):
                        if self._loops:
                            raise ChartError(
                                "return cannot leave a loop: choose with hd.max(... for ...) after it"
                            )
                        result = None if value is None else self.value(value)
                        self.chart.returned_at = self.source.where(node)
                        return result
                    case ast.Continue():
                        return None
                    case ast.If(test, body, orelse) if _leaves(node):
                        rest = statements[k + 1 :]
                        return self._branch(self.test(test), [*body, *rest], [*orelse, *rest])
                self._execute(node)
        return None

    def _execute(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, value):
                found = self.value(value)
                for target in targets:
                    self.assign(target, found)
                    found = self.names[target.id] if isinstance(target, ast.Name) else found
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.AugAssign(ast.Name() as target, op, value) if type(op) in OPERATORS:
                self.assign(target, combined(OPERATORS[type(op)], self.value(target), self.value(value)))
            case ast.AugAssign(ast.Subscript()):
                raise ChartError(
                    "an item is set once: write all of its sum, or all of its choices, in one assignment"
                )
            case ast.If(test, body, orelse):
                self._branch(self.test(test), body, orelse)
            case ast.For(target, over, body, []):
                self._loop(target, over, body)
            case ast.Expr(ast.Call(ast.Name("print" | "breakpoint"))) if self.chart.skips_prints:
                pass
            case ast.Expr(ast.Call() as call):
                self.value(call)
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                usual = (
                    "this is not part of a recurrence, which has assignments, for, if, continue and return"
                )
                raise ChartError(_ADVICE.get(type(node), usual))

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                if isinstance(value, ArrayView) and not value.name:
                    value = self.chart.new_grid(name, value, self.source.where(target))
                self.names[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                values = _unpacked(value, len(parts), self.source.where(target))
                for part, own in zip(parts, values, strict=True):
                    self.assign(part, own)
            case ast.Subscript():
                head = self.value(target)
                if isinstance(head, ArrayView):
                    raise ChartError(
                        f"{head.name} has {len(head.shape)} axes: set its items one by one, in a loop"
                    )
                if not isinstance(head, Item):
                    raise ChartError("only the items of an hd.grid can be set, and no argument")
                self.chart.set(head, as_ways(value))
            case _:
                raise ChartError(
                    f"{ast.unparse(target)} cannot be assigned in a recurrence: use a name or an item"
                )

    def _branch(self, condition: Formula, body: Sequence[ast.stmt], orelse: Sequence[ast.stmt]) -> Any:
        if condition.op == "number":
            return self.run(body if condition else orelse)
        before, results, afters = self.names, [], []
        for test, statements in (condition, body), (~condition, orelse):
            self.names = dict(before)
            with self.chart.given(test):
                results.append(self.run(statements))
            afters.append(self.names)
        self.names = {
            name: _either(condition, *(x.get(name, _UNSET) for x in afters)) for name in afters[0] | afters[1]
        }
        if (results[0] is None) != (results[1] is None):
            raise ChartError("one branch of this if returns a value, and the other does not")
        return merged(condition, *results)

    def _loop(self, target: ast.expr, over: ast.expr, body: Sequence[ast.stmt]) -> None:
        for axis, value in turns_of(self.value(over), ast.unparse(target), False, self.source.where(over)):
            self._loops += 1
            if axis is None:
                self.assign(target, value)
                self.run(body)
            else:
                safe = under(axis, self.chart.conditions)
                with self.chart.repeating(safe), self._turns(safe, target, body):
                    self.assign(target, value if safe is axis else _moved(value, axis, safe))
                    self.run(body)
            self._loops -= 1

    @contextlib.contextmanager
    def _turns(self, axis: Axis, target: ast.expr, body: Sequence[ast.stmt]) -> Iterator[None]:
        """Scopes the names that a loop assigns. None carries over between iterations or out of the loop.

        The exception is an accumulator that is only added to, which becomes a sum over the axis.
        """
        assigned = {x.id for x in _names_in([target, *body]) if isinstance(x.ctx, ast.Store)}
        totals = {name: self.names[name] for name in _only_added_to([target, *body]) & self.names.keys()}
        self.names |= dict.fromkeys(assigned & self.names.keys(), Unavailable(_CARRIED))
        self.names |= dict.fromkeys(totals, formula(0))
        yield
        for name in assigned:
            if name in totals and not isinstance(totals[name], Unavailable):
                self.names[name] = combined("+", totals[name], summed((axis,), self.names[name]))
            else:
                self.names[name] = Unavailable(_ENDED)


def _unpacked(value: Any, count: int, where: str) -> tuple[Any, ...]:
    match value:
        case ArrayView(extents=(first, *_)) if first.key == formula(count).key:
            return tuple(value.at([affine(k)], where) for k in range(count))
        case tuple() if len(value) == count:
            return value
    found = f"{len(value)} values" if isinstance(value, tuple) else "this"
    raise ChartError(f"{count} names cannot be assigned from {found}: give one value for each name")


def _either(condition: Formula, chosen: Any, other: Any) -> Any:
    if unavailable := [x for x in (chosen, other) if isinstance(x, Unavailable)]:
        return unavailable[0]
    try:
        return merged(condition, chosen, other)
    except ChartError:
        return Unavailable("is not a number or a score in both branches of an if")


def _moved(value: Any, old: Axis, new: Axis) -> Any:
    if isinstance(value, tuple):
        return tuple(_moved(x, old, new) for x in value)
    if isinstance(value, ArrayView):
        return replace(value, index=tuple(x.substitute({old: new}) for x in value.index))
    if isinstance(value, Item):
        return replace(value, operand=value.operand.substitute({old: new}))
    return value.substitute({old: new}) if isinstance(value, Formula) else value


def _leaves(node: ast.stmt) -> bool:
    """Whether the statement may `return` or `continue`, and so skip those after it."""
    if isinstance(node, ast.If):
        return any(map(_leaves, node.body + node.orelse))
    return isinstance(node, ast.Return | ast.Continue)


def _names_in(nodes: Iterable[ast.AST]) -> Iterator[ast.Name]:
    """The names in these nodes, except within comprehensions, which have a scope of their own."""
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node
        elif not isinstance(node, ast.GeneratorExp | ast.ListComp):
            yield from _names_in(ast.iter_child_nodes(node))


def _only_added_to(code: Iterable[ast.AST]) -> set[str]:
    """The names that appear only to the left of += or -=."""
    nodes = [x for part in code for x in ast.walk(part)]
    targets = [
        x.target for x in nodes if isinstance(x, ast.AugAssign) and isinstance(x.op, ast.Add | ast.Sub)
    ]
    names = [x for x in nodes if isinstance(x, ast.Name)]
    return {x.id for x in names} - {x.id for x in names if x not in targets}
