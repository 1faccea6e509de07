"""Runs a recurrence's statements once, with each loop as an axis, and collects the rules that they state."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from hyperdp.errors import ChartError
from hyperdp.graph.affine import Axis
from hyperdp.graph.formulas import Formula, formula
from hyperdp.recurrence.calls import called, summed, turns_of
from hyperdp.recurrence.chart import Chart
from hyperdp.recurrence.expressions import Expressions, Table, Unavailable, as_ways, combined, merged
from hyperdp.recurrence.source import Source
from hyperdp.recurrence.ways import Item, under

_DEEPEST = 32
_AUGMENTED = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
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


class Frame(Expressions):
    """One call of the recurrence, or of a helper."""

    def __init__(self, source: Source, names: dict[str, Any], chart: Chart, depth: int = 0) -> None:
        super().__init__(source, names)
        self.chart, self._depth, self._loops = chart, depth, 0

    def call(self, node: ast.Call) -> Any:
        return called(self, node)

    def needs_integers(self, found: Formula) -> None:
        self.chart.needs_integers(found)

    def helper(self, source: Source, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        name = source.function.__name__
        if self._depth >= _DEEPEST:
            raise ChartError(f"{name} calls itself without end: keep its results in a grid, or use @hd.memo")
        try:
            bound = source.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise ChartError(f"{name}: {error}") from None
        bound.apply_defaults()
        return Frame(source, dict(bound.arguments), self.chart, self._depth + 1).run(source.body)

    def run(self, statements: Sequence[ast.stmt]) -> Any:
        """What they return, or None."""
        for k, node in enumerate(statements):
            with self.blaming(node):
                match node:
                    case ast.Return(value):
                        if self._loops:
                            raise ChartError(
                                "return cannot leave a loop: choose with hd.max(... for ...) after it"
                            )
                        self.chart.returned_at = self.source.where(node)
                        return None if value is None else self.value(value)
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
            case ast.AugAssign(ast.Name() as target, op, value) if type(op) in _AUGMENTED:
                self.assign(target, combined(_AUGMENTED[type(op)], self.value(target), self.value(value)))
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
                is_new_grid = isinstance(value, Table) and not value.name
                self.names[name] = self.chart.new_grid(name, value) if is_new_grid else value
            case ast.Tuple(parts) | ast.List(parts):
                if isinstance(value, Table) and value.name and value.extents[0].op == "number":
                    rows = range(value.extents[0].args[0])
                    value = tuple(value.at([formula(k).as_index()], self.source.where(target)) for k in rows)
                if not isinstance(value, tuple) or len(value) != len(parts):
                    found = f"{len(value)} values" if isinstance(value, tuple) else "one value"
                    raise ChartError(f"{len(parts)} names cannot be assigned from {found}")
                for part, own in zip(parts, value, strict=True):
                    self.assign(part, own)
            case ast.Subscript():
                head = self.value(target)
                if isinstance(head, Table):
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
        """A name that a loop assigns has no value before that or after the loop, unless it only adds up."""
        nodes = [x for statement in body for x in ast.walk(statement)]
        names = [x for x in (*ast.walk(target), *_outside_comprehensions(body)) if isinstance(x, ast.Name)]
        assigned = {x.id for x in names if isinstance(x.ctx, ast.Store)}
        added_to = {
            id(x.target)
            for x in nodes
            if isinstance(x, ast.AugAssign) and isinstance(x.op, ast.Add | ast.Sub)
        }
        others = {
            x.id for x in (*ast.walk(target), *nodes) if isinstance(x, ast.Name) and id(x) not in added_to
        }
        totals = {name: self.names[name] for name in assigned - others if name in self.names}
        self.names |= dict.fromkeys(assigned & self.names.keys(), Unavailable(_CARRIED)) | dict.fromkeys(
            totals, formula(0)
        )
        yield
        for name in assigned:
            self.names[name] = (
                combined("+", totals[name], summed((axis,), self.names[name]))
                if name in totals and not isinstance(totals[name], Unavailable)
                else Unavailable("is assigned within a loop, and has no value after it")
            )


_UNSET = Unavailable("is assigned in only one branch of an if")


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
    return value.substitute({old: new}) if isinstance(value, Formula) else value


def _leaves(node: ast.stmt) -> bool:
    """Whether it may skip the statements after it."""
    if isinstance(node, ast.If):
        return any(map(_leaves, node.body + node.orelse))
    return isinstance(node, ast.Return | ast.Continue)


def _outside_comprehensions(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        if not isinstance(node, ast.GeneratorExp | ast.ListComp):
            yield node
            yield from _outside_comprehensions(list(ast.iter_child_nodes(node)))
