"""A call's arguments as padded arrays with lengths, from arrays, tensors, strings or lists."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.autodiff.tensors import bridge_for
from hyperdp.errors import InputError
from hyperdp.limits import require_memory
from hyperdp.recurrence.shapes import Shapes, measured
from hyperdp.semirings.semiring import as_numbers


class Padded(NamedTuple):
    """The arguments of a call. `listed` has each sequence's own shape, for the arguments that came as lists.

    `bridge` is that of torch or JAX, if some arguments are tensors. A padded list then stays a list, for the
    bridge to stack.
    """

    arguments: dict[str, Any]
    lengths: Mapping[str, Any] | None
    listed: dict[str, list[tuple[int, ...]]]
    bridge: Any
    texts: frozenset[str]
    """The arguments that came as strings."""


def padded(shapes: Shapes, arguments: Mapping[str, Any], lengths: Any) -> Padded:
    if lengths is not None and not isinstance(lengths, Mapping):
        raise InputError('lengths must be a dict by the names of the sizes, such as lengths={"n": [5, 3]}')
    leaves = {name: _first_leaves(x) for name, x in arguments.items()}
    bridge = bridge_for(*(leaf for x in leaves.values() for leaf in x))

    def read(name: str, value: Any) -> Any:
        if bridge and any(map(bridge.holds, _first_leaves(value))):
            return (
                value
                if bridge.holds(value)
                else bridge.stack([*value], next(filter(bridge.holds, _first_leaves(value))))
            )
        return np.array([*map(ord, value)], np.int64) if isinstance(value, str) else as_numbers(name, value)

    texts = frozenset(name for name, x in leaves.items() if any(isinstance(leaf, str) for leaf in x))
    lists, arrays = {}, {}
    for name, value in arguments.items():
        if shapes[name] and isinstance(value, list | tuple) and _depth(value) == len(shapes[name]) + 1:
            if len(value) > 1 and all(isinstance(x, str) and len(x) == 1 for x in value):
                raise InputError(
                    f"{name} is a list of letters, which could be one sequence or a batch: join it into a "
                    "string, or give a batch as arrays of code points"
                )
            lists[name] = [read(f"{name}[{k}]", x) for k, x in enumerate(value)]
        else:
            arrays[name] = read(name, value)
    if not lists:
        return Padded(arrays, lengths, {}, bridge, texts)
    listed = {name: [tuple(x.shape) for x in parts] for name, parts in lists.items()}
    found = {name: _extents(name, each, len(shapes[name])) for name, each in listed.items()}
    count_sequences(
        shapes,
        {name: x.shape for name, x in arrays.items()} | {k: (len(x), *x[0]) for k, x in listed.items()},
    )
    sizes = measured(
        shapes, found | {name: own_shape(x.shape, len(shapes[name])) for name, x in arrays.items()}
    )
    ragged = {name: x for name, x in sizes.items() if np.ndim(x) and x.min() < x.max()}
    if ragged and lengths is not None:
        raise InputError("a list of arrays of different sizes has lengths of its own: leave lengths out")
    room = {name: int(np.max(x)) for name, x in sizes.items()}
    for name, parts in lists.items():
        arrays[name] = stacked(parts, tuple(x.given(room) for x in shapes[name]), bridge)
    return Padded({name: arrays[name] for name in arguments}, ragged or lengths, listed, bridge, texts)


def own_shape(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """The shape without its batch axis, if it has one."""
    return tuple(shape[len(shape) - rank :])


def count_sequences(shapes: Shapes, found: Mapping[str, Sequence[int]]) -> int | None:
    """The batch size, from the arguments that have one more axis than declared; None if none has."""
    counts = {}
    for name, shape in found.items():
        if len(shape) == len(shapes[name]) + 1:
            counts[name] = shape[0]
        elif len(shape) != len(shapes[name]):
            declared = " ".join(x.text for x in shapes[name])
            wanted = (
                f'is declared as "{declared}"'
                if declared
                else "has no shape in the decorator, so it is a scalar"
            )
            raise InputError(f"{name} has shape {tuple(shape)}, but {wanted}; a batch has one more axis")
    if len(set(counts.values())) > 1:
        each = ", ".join(f"{count} in {name}" for name, count in counts.items())
        raise InputError(f"the arguments differ in their number of sequences: {each}")
    return next(iter(counts.values()), None)


def stacked(parts: Sequence[Any], shape: tuple[int, ...], bridge: Any = None) -> Any:
    """Pads each part with trailing zeros to `shape`, and stacks them. With tensors, it returns a list."""
    require_memory(len(parts) * math.prod(shape), 8, "a padded batch of {} entries")
    if bridge and any(map(bridge.holds, parts)):
        return [bridge.padded(x, shape) if bridge.holds(x) else stacked([x], shape)[0] for x in parts]
    array: NDArray[Any] = np.zeros((len(parts), *shape), np.result_type(*{x.dtype for x in parts}))
    for row, part in zip(array, parts, strict=True):
        row[tuple(map(slice, part.shape))] = part
    return array


def _extents(name: str, shapes: list[tuple[int, ...]], rank: int) -> list[NDArray[np.int64]]:
    for k, shape in enumerate(shapes):
        if len(shape) != rank:
            raise InputError(f"{name}[{k}] has shape {shape}; each array of the batch must have {rank} axes")
    return list(np.array(shapes, np.int64).T)


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (max(_depth(value[0]), _depth(value[-1])) if value else 0)
    return 1 if isinstance(value, str) else len(getattr(value, "shape", ()))


def _first_leaves(value: Any) -> list[Any]:
    """The value, or what a list holds: enough to tell whether there are tensors in it."""
    if not isinstance(value, list | tuple):
        return [value]
    return (
        [leaf for part in value for leaf in _first_leaves(part)]
        if value and type(value[0]) not in (int, float)
        else []
    )
