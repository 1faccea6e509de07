"""The shapes that a decorator declares, and the sizes that the shapes of arguments give."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperdp.errors import InputError
from hyperdp.graph.symbolic.affine import Affine, affine

_TERM = r"(?:(\d+)\*)?([^\W\d]\w*)(?:\*(\d+))?|(\d+)"


class Extent(NamedTuple):
    """`constant + sum(factor * size)`, by the names of the sizes."""

    text: str
    constant: int
    factors: dict[str, int]

    def given(self, sizes: Mapping[str, Any]) -> Any:
        """Its value at these sizes, which may be integers, arrays or `Size`s."""
        return sum((sizes[name] * factor for name, factor in self.factors.items()), self.constant)

    def over(self, sizes: Mapping[str, Affine]) -> Affine:
        return simplest(affine(self.given(sizes)))


Shapes = dict[str, tuple[Extent, ...]]


def simplest(extent: Affine) -> Affine:
    """A sum of one size as that size itself, by which a batch knows what can be concatenated."""
    return next(iter(extent.terms)) if [*extent.terms.values()] == [1] and not extent.constant else extent


def parsed(name: str, shape: object) -> tuple[Extent, ...]:
    if not isinstance(shape, str):
        raise InputError(f'the shape of {name} is {shape!r}; it must be a string, such as "n m" or "n+1 3"')
    return tuple(_extent(name, text) for text in shape.split())


def _extent(name: str, text: str) -> Extent:
    constant, factors = 0, dict[str, int]()
    parts = re.split(r"([+-])", "+" + text)[1:]
    for sign, term in zip(parts[::2], parts[1::2], strict=True):
        found = re.fullmatch(_TERM, term)
        if not found or (found[2] and sign == "-"):
            raise InputError(
                f"the shape of {name} holds {text!r}. Spaces part the axes, and each is a sum of sizes and "
                "whole numbers, such as n, 3, n+1 or 2*n-1"
            )
        before, size, after, number = found.groups()
        if size:
            factors[size] = factors.get(size, 0) + int(before or 1) * int(after or 1)
        else:
            constant += int(sign + number)
    return Extent(text, constant, {size: factor for size, factor in factors.items() if factor})


def sizes_in(shapes: Shapes) -> list[str]:
    return list(dict.fromkeys(size for shape in shapes.values() for x in shape for size in x.factors))


def measured(shapes: Shapes, found: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The sizes, from the extents of each argument. An extent is an array where the sequences differ."""
    sizes, sources = dict[str, Any](), dict[str, str]()
    axes = [(name, *pair) for name, shape in shapes.items() for pair in zip(shape, found[name], strict=True)]
    for name, extent, count in sorted(axes, key=lambda axis: len(axis[1].factors)):
        unknown = [size for size in extent.factors if size not in sizes]
        if len(unknown) > 1:
            raise InputError(f"no argument gives the size {unknown[0]}: {name} has it only in {extent.text}")
        for size in unknown:
            value = (count - extent.given({**sizes, size: 0})) // extent.factors[size]
            sizes[size], sources[size] = value * (value > 0), name
        if (wrong := extent.given(sizes) != count) is not False and np.any(wrong):
            raise InputError(
                _disagreement(name, shapes[name], found[name], extent, sizes, sources, np.argmax(wrong))
            )
    return sizes


def _disagreement(
    name: str,
    shape: Sequence[Extent],
    found: Sequence[Any],
    extent: Extent,
    sizes: Mapping[str, Any],
    sources: Mapping[str, str],
    sequence: Any,
) -> str:
    def own(value: Any) -> int:
        return int(value[sequence] if np.ndim(value) else value)

    is_ragged = any(np.ndim(x) for x in (*found, extent.given(sizes)))
    which = f"in sequence {sequence}, " if is_ragged else ""
    reasons = [f"{size} = {own(sizes[size])}, from {sources[size]}" for size in extent.factors]
    return (
        f"{which}{name} has shape {tuple(map(own, found))}, but is "
        f'declared as "{" ".join(x.text for x in shape)}"{f" with {reasons[0]}" if reasons else ""}'
    )
