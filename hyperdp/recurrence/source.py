"""A function's syntax tree, the names that it can see, and errors that point into it."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import linecache
import tokenize
from types import FunctionType
from typing import Any

from hyperdp.errors import ChartError
from hyperdp.graph.checks.pointwise import located


class SourceError(ChartError):
    """An error that already names its file and line."""


class Source:
    """A function's source. It is read at once, since the file may change, and parsed on first use."""

    def __init__(self, function: FunctionType) -> None:
        self.function, self.file = function, function.__code__.co_filename
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        code = self.function.__code__
        try:
            block = "".join(inspect.getblock(self._lines[code.co_firstlineno - 1 :]))
            opening = "if True:\n" if block[:1].isspace() else "\n"  # an indented block is no module
            nodes = list(ast.walk(ast.increment_lineno(ast.parse(opening + block), code.co_firstlineno - 2)))
        except (SyntaxError, tokenize.TokenError):
            nodes = []
        found = [x for x in nodes if isinstance(x, ast.FunctionDef | ast.Lambda) and self._is_own(x)]
        if len(found) != 1:
            raise SourceError(
                f"the source of {code.co_name} cannot be read from {self.file}. Define it with def, in a "
                "file or a notebook's cell, and not in exec, `python -c` or the plain interactive prompt"
            )
        (node,) = found
        return [ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body

    def _is_own(self, node: ast.FunctionDef | ast.Lambda) -> bool:
        code, arguments = self.function.__code__, node.args
        first = min([node.lineno, *(x.lineno for x in getattr(node, "decorator_list", ()))])
        names = [x.arg for x in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        found = (first, getattr(node, "name", "<lambda>"), *names)
        return found == (
            code.co_firstlineno,
            code.co_name,
            *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
        )

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    def outer(self, name: str) -> Any:
        """What a name that is not local refers to."""
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        try:
            return (
                cells[name].cell_contents if name in cells else (vars(builtins) | function.__globals__)[name]
            )
        except (KeyError, ValueError):
            raise ChartError(
                f"the name {name} is not defined; a size must be assigned too, as in n = len(x)"
            ) from None

    def where(self, node: ast.AST) -> str:
        return f"{self.file}:{getattr(node, 'lineno', self.function.__code__.co_firstlineno)}"

    def error(self, node: ast.AST, message: str) -> SourceError:
        return SourceError(located(self.where(node), message))
