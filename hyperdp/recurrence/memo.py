"""`hd.memo`: a recursive function as a hypergraph, with a node for each call."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import numbers
import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hyperdp.autodiff.tensors import Tensors, bridge_for
from hyperdp.errors import ChartError, InputError
from hyperdp.graph import Hypergraph, Items, Labels
from hyperdp.graph.checks.proof import take_as_valid
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Rows, stage_of
from hyperdp.graph.rules import ABSENT, Operand
from hyperdp.graph.symbolic.affine import affine
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.spaces import Negation
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.recurrence import python
from hyperdp.semirings.semiring import as_numbers

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_LONGEST_CYCLE = 8
"""Of the calls that a message shows."""


def memo(function: Callable[..., Any]) -> Memo:
    """Stands where `functools.cache` would, for a recurrence that is no loop over arrays.

    The function calls itself, or others under `hd.memo`, with any hashable arguments, and may run any
    Python. It combines the results of those calls with `+`, `hd.max` and `hd.min`, and nothing else.

    Parameters
    ----------
    function
        Returns the best score or cost for its arguments.

    Returns
    -------
    The same function, with no limit on depth. Its `chart(*arguments)` is a `Distribution`.

    Examples
    --------
    >>> import hyperdp as hd
    >>> @hd.memo
    ... def coins(amount):
    ...     return hd.min(coins(amount - coin) + 1 for coin in (1, 3, 4) if coin <= amount) if amount else 0
    >>> coins(6), coins.chart(6).best().calls
    (2.0, [(0,), (3,), (6,)])
    """
    return Memo(function)


class Memo:
    """A function under `hd.memo`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self._signature = function, inspect.signature(function)
        parameters = self._signature.parameters.values()
        if any(x.kind in (x.KEYWORD_ONLY, x.VAR_KEYWORD) for x in parameters):
            raise InputError(
                "a call is named by its arguments in order, so hd.memo takes no keyword-only ones"
            )
        self._count = len(parameters)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """The best score; while a chart is being built, a placeholder for it."""
        if (calls := _calls.get()) is None:
            return self.chart(*arguments, **named).best(on_empty="skip").score
        if named or len(arguments) != self._count:
            bound = self._signature.bind(*arguments, **named)
            bound.apply_defaults()
            arguments = bound.args
        try:
            return calls[self, arguments]
        except KeyError:
            found = calls[self, arguments] = _Way((_Node(self, arguments),), 0)
            return found
        except TypeError as error:
            raise InputError(
                f"the arguments of {self.name} must be hashable, as tuples are: {error}"
            ) from None

    def chart(self, /, *arguments: Any, **named: Any) -> Any:
        """The distribution over all the ways to choose. Each call that they need runs once.

        A result's `.calls` lists the arguments of the calls that it uses.
        """
        search = _Search()
        tokens = _calls.set({}), python.chooser.set(search.choose)
        try:
            search.run(self(*arguments, **named).tails[0])
        finally:
            _calls.reset(tokens[0])
            python.chooser.reset(tokens[1])
        graph, scores = search.graph()
        is_cost = _names_minimum(self.function) if search.is_cost is None else search.is_cost
        build = functools.partial(MemoDistribution, graph, is_cost)
        if (bridge := bridge_for(*scores)) is None:
            return build(scores)
        return MemoDistribution.on_tensors(Tensors(bridge, build, {"score": scores}))

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", self.function))

    def __get__(self, instance: object, owner: type) -> Any:
        """As a method, whose first argument is then its object."""
        if instance is None:
            return self
        method: Any = functools.partial(self, instance)
        method.chart = functools.partial(self.chart, instance)
        return method

    def __reduce__(self) -> str:
        return self.function.__qualname__


class MemoCall(NamedTuple):
    """What a node is named by."""

    function: str
    arguments: tuple[Any, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(reprlib.repr, self.arguments))})"


class MemoDistribution(Distribution[Any]):
    """Its one table, `score`, has the number that each alternative adds."""

    def __init__(self, graph: Hypergraph, is_cost: bool, score: Any) -> None:
        tables = {"score": as_numbers("score", score)}
        super().__init__(batch_of(graph, tables, None), tables)
        if is_cost:
            self.to_scores = Negation()
        if (wrong := ~(self.log_scores()["score"] < np.inf)).any():
            edge = graph.edges[int(wrong.argmax())]
            raise InputError(f"an alternative of {edge.head.name} adds {self.given['score'][edge.id]}")

    @property
    def calls(self) -> list[tuple[Any, ...]]:
        """The arguments of every call, in the order of `item_marginals().call`."""
        return [x.arguments for x in self.graph.program.names or () if isinstance(x, MemoCall)]


class _Node:
    """A call, or with no function a choice that is added to another. `ways` is None until it has run."""

    __slots__ = ("arguments", "function", "is_done", "item", "ways")

    def __init__(
        self, function: Memo | None, arguments: tuple[Any, ...], ways: list[_Way] | None = None
    ) -> None:
        self.function, self.arguments, self.ways = function, arguments, ways
        self.is_done, self.item = False, -1

    @property
    def name(self) -> MemoCall | str:
        return "(choice)" if self.function is None else MemoCall(self.function.name, self.arguments)


class _Placeholder:
    """Stands for a score that is not known while the function runs."""

    __slots__ = ()

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any) -> Any:
        if function is not np.add:
            self._refuse()
        return self + arguments[arguments[0] is self]

    def __add__(self, other: Any) -> _Placeholder:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "<the result of a call or a choice>"

    def _refuse(self, *_: object) -> NoReturn:
        raise ChartError(
            "under hd.memo, the result of a call or a choice can only be added, or given to hd.max or "
            "hd.min. Python's own max and min, tests and other arithmetic are for the arguments"
        )

    __bool__ = __float__ = __index__ = __neg__ = __abs__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __truediv__ = __rtruediv__ = __pow__ = _refuse
    __eq__ = __ne__ = _refuse

    def __sub__(self, other: Any) -> Any:
        return self + -other


class _Way(_Placeholder):
    """One alternative: some calls, and a number."""

    __slots__ = ("score", "tails")

    def __init__(self, tails: tuple[_Node, ...], score: Any) -> None:
        self.tails, self.score = tails, score

    def __add__(self, other: Any) -> _Placeholder:
        if type(other) is _Way:
            return _Way(self.tails + other.tails, self.score + other.score)
        if type(other) is _Choice:
            return _Choice([self + way for way in other.ways])  # type: ignore[misc]
        return _Way(self.tails, self.score + other)

    __radd__ = __add__


class _Choice(_Placeholder):
    __slots__ = ("ways",)

    def __init__(self, ways: list[_Way]) -> None:
        self.ways = ways

    def __add__(self, other: Any) -> _Placeholder:
        if type(other) is _Choice:  # each is a node of its own, or their alternatives would multiply
            return _Way((_Node(None, (), self.ways), _Node(None, (), other.ways)), 0)
        return _Choice([way + other for way in self.ways])

    __radd__ = __add__


def _ways_of(value: Any) -> list[_Way]:
    if isinstance(value, _Placeholder):
        return value.ways if isinstance(value, _Choice) else [value]  # type: ignore[list-item]
    if not (isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()):
        raise ChartError(
            f"{reprlib.repr(value)} is no score: use a number, a call, a sum of those or a choice"
        )
    return [_Way((), value)]


_calls: ContextVar[dict[tuple[Memo, tuple[Any, ...]], _Way] | None] = ContextVar("calls", default=None)


class _Search:
    """Runs each call when it is first needed, depth first and with a stack of its own."""

    def __init__(self) -> None:
        self.is_cost: bool | None = None
        self._done: list[_Node] = []

    def choose(self, options: Iterable[Any], is_cost: bool) -> _Choice:
        if self.is_cost == (not is_cost):
            raise ChartError("a chart has hd.max over scores or hd.min over costs, and not both")
        self.is_cost, ways = is_cost, list[_Way]()
        for option in options:
            if type(option) is _Way:
                ways.append(option)
            else:
                ways += _ways_of(option)
        return _Choice(ways)

    def run(self, root: _Node) -> None:
        stack = {root: self._needed_by(root)}
        while stack:
            node = next(reversed(stack))
            for tail in stack[node]:
                if not tail.is_done:
                    if tail in stack:
                        raise ChartError(f"a call needs its own result: {_cycle(list(stack), tail)}")
                    stack[tail] = self._needed_by(tail)
                    break
            else:
                node.is_done = True
                self._done.append(stack.popitem()[0])

    @staticmethod
    def _needed_by(node: _Node) -> Iterator[_Node]:
        if node.function is not None:
            try:
                node.ways = _ways_of(node.function.function(*node.arguments))
            except ChartError as error:
                raise ChartError(f"in {node.name}: {error}") from error
            except Exception as error:
                error.add_note(f"in the call {node.name}")
                raise
        return itertools.chain.from_iterable([way.tails for way in node.ways or ()])

    def graph(self) -> tuple[Hypergraph, list[Any]]:
        """The nodes in the order in which they were done, and the number that each edge adds."""
        by_item = sorted(self._done, key=lambda node: node.function is None)
        for item, node in enumerate(by_item):
            node.item = item
        ways = [way for node in self._done for way in node.ways or ()]
        tails = [
            np.array([way.tails[k].item if k < len(way.tails) else ABSENT for way in ways], np.int64)
            for k in range(max((len(way.tails) for way in ways), default=0))
        ]
        heads, counts = np.array([(node.item, len(node.ways or ())) for node in self._done], np.int64).T
        calls = sum(node.function is not None for node in by_item)
        items = Items(call=calls, **({"(choice)": len(by_item) - calls} if calls < len(by_item) else {}))
        stage, root = (
            stage_of(Rows(heads, counts, tails, [np.arange(len(ways))], [])),
            Operand("call", (affine(calls - 1),)),
        )
        program = Program(items, Labels(score=len(ways)), (stage,), root, names=[x.name for x in by_item])
        take_as_valid(program)
        return Hypergraph(program), [way.score for way in ways]


def _names_minimum(function: Callable[..., Any]) -> bool:
    """For a call that reaches no choice: whether the function's code has `hd.min` in it, and so has costs."""
    if not inspect.isfunction(function):
        return False
    outer = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    codes, owner = [function.__code__], None
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                owner = outer.get(step.argval)
            else:
                owner = (
                    getattr(owner, step.argval, None)
                    if inspect.ismodule(owner) and step.opname in _ATTRIBUTES
                    else None
                )
            if owner is python.minimum:
                return True
    return False


def _cycle(stack: list[_Node], again: _Node) -> str:
    names = [str(node.name) for node in (*stack[stack.index(again) :], again) if node.function is not None]
    if len(names) > _LONGEST_CYCLE:
        names[_LONGEST_CYCLE - 2 : -2] = [f"... {len(names) - _LONGEST_CYCLE:,} more"]
    return " -> ".join(names)
