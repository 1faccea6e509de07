"""A finished chart, before its sizes are bound."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hyperdp.graph.affine import Affine, Length, Size
from hyperdp.graph.grids import Space, sizes_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import Operand, Stage


def _spelled(value: Any, seen: dict[int, int]) -> Iterator[bytes]:
    """Bytes that depend only on what a value holds. The serial number of an axis is left out."""
    if isinstance(value, np.ndarray):
        yield from (repr((value.dtype, value.shape)).encode(), value.tobytes())
    elif isinstance(value, tuple | list | dict):
        yield b"(%d" % len(value)
        for part in value.items() if isinstance(value, dict) else value:
            yield from _spelled(part, seen)
    elif not hasattr(value, "__dict__"):
        yield ascii(value).encode()
    elif id(value) in seen:
        yield b"#%d" % seen[id(value)]
    else:
        seen[id(value)] = len(seen)
        yield from _spelled({name: x for name, x in vars(value).items() if name != "serial"}, seen)


@dataclass(frozen=True, eq=False)
class Program:
    """Stages over two spaces. `root` is None for the last node; `public` renames item ids."""

    items: Space
    labels: Space
    stages: tuple[Stage, ...]
    root: Operand | None
    public: Ids | None = None
    memo: dict[Any, Any] = field(default_factory=dict)
    """What has been worked out about this program, whatever its sizes."""
    plans: dict[Any, Any] = field(default_factory=dict)
    """How the passes run it, by sizes."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Plans hold addresses within this process, so they stay behind."""
        return Program, self._parts

    def is_like(self, other: Program) -> bool:
        """Whether it is the same program, perhaps as another process has built or received it."""
        return self is other or self.digest == other.digest

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.items, self.labels, self.stages, self.root, self.public

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(b" ".join(_spelled(self._parts, {}))).digest()

    @functools.cached_property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(dict.fromkeys(sizes_of(self.labels) + sizes_of(self.items)))

    @functools.cached_property
    def lengths(self) -> tuple[Length, ...]:
        return tuple(size for size in self.sizes if isinstance(size, Length))

    def expressions(self) -> Iterator[Affine]:
        """Every bound and index. The bounds of an axis come before its uses."""
        for stage in self.stages:
            yield from stage.step.bounds
            yield from (x for rule in stage.rules for x in rule.expressions())
        yield from self.root.index if self.root else ()

    def sizes_in_rules(self) -> set[Size]:
        return {size for x in self.expressions() for size in x.variables() if isinstance(size, Size)}
