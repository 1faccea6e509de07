"""`hd.recurrence`: the decorator, and what a call of the decorated function does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import tables_of
from hyperdp.graph.symbolic.formulas import LARGEST_WHOLE
from hyperdp.recurrence import python
from hyperdp.recurrence.arguments import Padded, count_sequences, own_shape, padded
from hyperdp.recurrence.compiled import Compiled, Variant
from hyperdp.recurrence.distribution import Listed, ListedTensors, RecurrenceDistribution
from hyperdp.recurrence.explain import Explanation, explained
from hyperdp.recurrence.shapes import Shapes, measured, parsed, sizes_in
from hyperdp.recurrence.source import Source, SourceError
from hyperdp.semirings.semiring import as_numbers, as_whole, first_entry

_RESERVED = ("lengths", "feasible", "log_partition", "on_empty", "locate")
Constants = tuple[tuple[str, Any], ...]


@overload
def recurrence(function: Callable[..., Any], /) -> Recurrence: ...
@overload
def recurrence(**shapes: str) -> Callable[[Callable[..., Any]], Recurrence]: ...
def recurrence(function: Callable[..., Any] | None = None, /, **shapes: str) -> Any:
    """Turns the loop that finds a best score into a distribution over the structures that it chooses among.

    The function makes its tables with `hd.grid`, sets each item once from `hd.max` or `hd.min` of sums, and
    returns the last item. It is read once, and compiled for any sizes.

    Parameters
    ----------
    **shapes
        For each argument that is an array, its axes between spaces: sizes, whole numbers, and sums
        such as ``n+1``. The other arguments are scalars.

    Returns
    -------
    A decorator. Calling the function that it gives returns a `Distribution`.

    Examples
    --------
    >>> import hyperdp as hd
    >>> @hd.recurrence(x="n", y="m")
    ... def dtw(x, y):
    ...     n, m = len(x), len(y)
    ...     D = hd.grid(n, m)
    ...     for i in range(n):
    ...         for j in range(m):
    ...             before = 0 if i + j == 0 else hd.min(D[i - 1, j - 1], D[i - 1, j], D[i, j - 1])
    ...             D[i, j] = before + (x[i] - y[j]) ** 2
    ...     return D[n - 1, m - 1]
    >>> best = dtw([0, 1, 3], [0, 4]).best()
    >>> best.score, best.items("D").tolist()
    (2.0, [[0, 0], [1, 0], [2, 1]])
    """
    return functools.partial(Recurrence, shapes=shapes) if function is None else Recurrence(function, shapes)


class Recurrence:
    """A function under `hd.recurrence`. Call it as written, with `lengths={size: ...}` for a padded batch."""

    def __init__(self, function: Callable[..., Any], shapes: Mapping[str, str]) -> None:
        if not isinstance(function, FunctionType):
            raise InputError(
                f'hd.recurrence decorates a plain function, as in @hd.recurrence(x="n"); got {function!r}'
            )
        functools.update_wrapper(self, function)
        self._source, self._name = Source(function), function.__name__
        parameters = self._source.signature.parameters
        for name, parameter in parameters.items():
            if parameter.kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD):
                raise InputError(f"{self._name} has {parameter}; a recurrence names each of its arguments")
            if name in _RESERVED or name.startswith("_"):
                raise InputError(f"an argument of a recurrence cannot be named {name}: rename it")
        for name in shapes.keys() - parameters.keys():
            raise InputError(
                f"the decorator gives a shape for {name}, but {self._name} has {', '.join(parameters)}"
            )
        self._shapes: Shapes = {name: parsed(name, shapes.get(name, "")) for name in parameters}
        for size in sizes_in(self._shapes):
            if self._shapes.get(size):
                raise InputError(f"{size} names both an array and a size: rename one")
        self._compiled: dict[Variant, Compiled] = {}
        self._fixed: dict[Variant, frozenset[str]] = {}

    def __call__(self, /, *args: Any, lengths: Mapping[str, Any] | None = None, **options: Any) -> Any:
        constants, (arguments, lengths, listed, bridge, _) = self._read(args, options, lengths)
        if bridge is None:
            return self._distribution(Variant(constants), arguments, lengths, listed).check()

        def build(arrays: Mapping[str, Any], lengths: Any) -> RecurrenceDistribution:
            arrays = {name: as_numbers(name, x) for name, x in arrays.items()}
            return self._distribution(Variant(constants), arrays, lengths, {})

        self._variant(Variant(constants))  # so that a fault in the function shows at once
        tensors = ListedTensors(bridge, build, {"arrays": arguments, "lengths": lengths}, listed=listed)
        return RecurrenceDistribution.on_tensors(tensors)

    def chart(self, /, *lengths: str, **constants: Any) -> Hypergraph:
        """The rules alone, for `hd.Distribution` with a table map or a codec of your own.

        Parameters
        ----------
        *lengths
            The sizes that may differ between the sequences of a batch. A sequence for which one of them is 0
            is not run, and has one empty structure. Every other size is at least 1.
        **constants
            A fixed value for each argument that is no table: a number, a string, None or an `hd.Index`.

        Returns
        -------
        Hypergraph
            Its tables are the other arguments. They hold log scores, so the function must use `hd.max`.
        """
        for name in constants.keys() - self._shapes.keys():
            raise InputError(f"{self._name} has no argument {name}")
        fixed = tuple(constants.items())
        sizes = sizes_in(shapes := self._without(fixed))
        for name in set(lengths).difference(sizes):
            raise InputError(f"{name!r} is no size of {self._name}; they are {', '.join(sizes)}")
        variant = Variant(fixed, fixed=frozenset({*sizes, *shapes}.difference(lengths)), least=1)
        if (compiled := self._variant(variant)).is_cost:
            raise InputError(f"a chart holds log scores, but {self._name} has costs: write it with hd.max")
        return compiled.chart

    def python(self, /, *args: Any, lengths: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Runs the function as ordinary Python, for `print` and the debugger.

        Returns
        -------
        The best score or cost; for a batch, an array with one for each sequence.
        """
        constants, (arguments, lengths, _, bridge, texts) = self._read(args, options, lengths)
        if bridge is not None:
            arguments = {name: _values(bridge, x) for name, x in arguments.items()}
        shapes = self._without(constants)
        count, room, own = _layout(shapes, arguments, lengths)
        try:
            compiled = self._variant(Variant(constants, skips_prints=True))
        except SourceError:
            compiled = None

        def run(sequence: int) -> float:
            sizes = {**room, **{name: int(x[sequence]) for name, x in own.items()}}
            mine = {
                name: x[sequence, ...] if x.ndim > len(shapes[name]) else x for name, x in arguments.items()
            }
            mine = {
                name: x[(*(slice(extent.given(sizes)) for extent in shapes[name]), ...)]
                for name, x in mine.items()
            }
            if compiled is None:
                return python.run(self._source.function, mine, dict(constants), texts)
            mine |= {name: _whole(name, mine[name]) for name in compiled.integers}
            check = functools.partial(self._check, Variant(constants, skips_prints=True), mine)
            return python.run(self._source.function, mine, dict(constants), texts, compiled.is_cost, check)

        return run(0) if count is None else np.array([run(k) for k in range(count)])

    def explain(self, /, *args: Any, lengths: Mapping[str, Any] | None = None, **options: Any) -> Explanation:
        """Says, for each line that sets items, which order, lanes, storage and method these arguments get."""
        model = self(*args, lengths=lengths, **options)
        return explained(self._name, model.numpy())

    def __reduce__(self) -> str:
        """Like any function, it is pickled by its name."""
        return self._source.function.__qualname__

    def __repr__(self) -> str:
        return f"<recurrence {self._name}{self._source.signature}>"

    def _read(self, args: tuple[Any, ...], options: dict[str, Any], lengths: Any) -> tuple[Constants, Padded]:
        try:
            bound = self._source.signature.bind(*args, **options)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        constants = tuple(
            (name, x)
            for name, x in bound.arguments.items()
            if not self._shapes[name] and (x is None or isinstance(x, str | bool | np.bool_))
        )
        shapes = self._without(constants)
        return constants, padded(shapes, {name: bound.arguments[name] for name in shapes}, lengths)

    def _without(self, constants: Constants) -> Shapes:
        return {name: shape for name, shape in self._shapes.items() if name not in dict(constants)}

    def _variant(self, variant: Variant) -> Compiled:
        if variant not in self._compiled:
            with jit.lock:
                self._compiled.setdefault(
                    variant, Compiled(self._source, self._without(variant.constants), variant)
                )
        return self._compiled[variant]

    def _distribution(
        self, variant: Variant, arrays: Mapping[str, NDArray[Any]], lengths: Any, listed: Listed
    ) -> RecurrenceDistribution:
        shapes = self._without(variant.constants)
        count, room, own, negative = _sized(self._variant(variant), shapes, arrays, lengths)
        variant = variant._replace(negative=negative)
        if variant not in self._fixed:
            self._fixed[variant] = self._variant(variant).sizes_to_fix()
        compiled = self._variant(variant._replace(fixed=self._fixed[variant].difference(own)))
        batch = compiled.batch(arrays, room, own, count)
        tables = {name: arrays[name] for name in tables_of(compiled.graph.program.labels)}
        return RecurrenceDistribution(self._name, batch, tables, compiled.is_cost, listed)

    def _check(self, variant: Variant, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._distribution(variant, arrays, None, {}).check()


def _layout(
    shapes: Shapes, arrays: Mapping[str, NDArray[Any]], lengths: Mapping[str, Any] | None
) -> tuple[int | None, dict[str, int], dict[str, Any]]:
    """The number of sequences, the sizes that the arrays have room for, and each sequence's own."""
    count = count_sequences(shapes, {name: x.shape for name, x in arrays.items()})
    room = measured(shapes, {name: own_shape(x.shape, len(shapes[name])) for name, x in arrays.items()})
    own = {}
    for size, values in (lengths or {}).items():
        if size not in room:
            raise InputError(f"lengths has the key {size!r}, but the sizes are {', '.join(room)}")
        own[size] = _whole(name := f"lengths[{size!r}]", as_numbers(name, values))
        count = len(own[size]) if count is None and own[size].ndim == 1 else count
        if own[size].shape != (count,):
            raise InputError(
                f"{name} has shape {own[size].shape}; it must hold one integer for each sequence"
            )
        if (wrong := (own[size] < 0) | (own[size] > room[size])).any():
            raise InputError(
                f"{first_entry(name, own[size], wrong)}; the arrays have room for 0 to {room[size]}"
            )
    return count, room, own


def _sized(
    compiled: Compiled, shapes: Shapes, arrays: Mapping[str, NDArray[Any]], lengths: Any
) -> tuple[int | None, dict[str, int], dict[str, Any], frozenset[str]]:
    """`_layout` with the integer scalars among the sizes, and last the names of those that are negative."""
    (count, room, own), negative = _layout(shapes, arrays, lengths), set()
    for name in (name for name in compiled.integers if not shapes[name]):
        values = _whole(name, arrays[name])
        if name in room:
            if np.any(values != own.get(name, room[name])):
                raise InputError(
                    f"{name} is {values}, but the arrays have {name} = {own.get(name, room[name])}"
                )
        elif values.min(initial=0) < 0:
            negative.add(name)
        else:
            room[name] = int(values.max(initial=0))
            own |= {name: values} if values.ndim else {}
    return count, room, own, frozenset(negative)


def _whole(name: str, array: NDArray[Any]) -> NDArray[np.int64]:
    values = as_whole(array)
    if (wrong := (values < -LARGEST_WHOLE) | (values > LARGEST_WHOLE)).any():
        fault = first_entry(name, array, np.asarray(wrong))
        raise InputError(
            f"{fault}; {name} is used as an index or a bound, so it must hold integers, within ±2**40"
        )
    return values


def _values(bridge: Any, value: Any) -> NDArray[Any]:
    if isinstance(value, list):
        return np.stack([_values(bridge, x) for x in value])
    return np.asarray(bridge.concrete(value) if bridge.holds(value) else value)
