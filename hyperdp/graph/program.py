"""A finished chart, before its sizes are bound."""

from __future__ import annotations

import functools
import hashlib
import io
import pickle
from dataclasses import dataclass, field
from typing import Any

from hyperdp.graph.affine import Axis, Length, Size
from hyperdp.graph.grids import Space, sizes_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import Operand, Stage


class _Anonymous(pickle.Pickler):
    """Leaves out the serial numbers of axes, which count all that the process has made."""

    def reducer_override(self, value: Any) -> Any:
        return (Axis, (), {**vars(value), "serial": 0}) if type(value) is Axis else NotImplemented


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
        return Program, self._parts, {"digest": self.digest}

    def is_like(self, other: Program) -> bool:
        """Whether it is the same program, perhaps as another process has built or received it."""
        return self is other or self.digest == other.digest

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.items, self.labels, self.stages, self.root, self.public

    @functools.cached_property
    def digest(self) -> bytes:
        _Anonymous(text := io.BytesIO()).dump(self._parts)
        return hashlib.sha256(text.getbuffer()).digest()

    @functools.cached_property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(dict.fromkeys(sizes_of(self.labels) + sizes_of(self.items)))

    @functools.cached_property
    def lengths(self) -> tuple[Length, ...]:
        return tuple(size for size in self.sizes if isinstance(size, Length))

    def sizes_in_rules(self) -> set[Size]:
        expressions = [x for stage in self.stages for rule in stage.rules for x in rule.expressions()]
        expressions += [bound for stage in self.stages for bound in stage.step.bounds]
        expressions += self.root.index if self.root else ()
        return {size for x in expressions for size in x.variables() if isinstance(size, Size)}
