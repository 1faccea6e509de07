"""`numpy.take` with an index for each sequence of a batch, and its adjoint, scatter-add."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.semirings.semiring import Floats, as_floats


class Take(NamedTuple):
    """Row k of `indices` takes entries from `table[parts[k]]` along `axis`, and the results are concatenated.

    An index of -1 gives -inf.
    """

    indices: Ids
    axis: int = -1
    parts: Sequence[slice | None] = (slice(None),)

    def shape(self, table: Floats) -> list[int]:
        shape = list(table[self.parts[0]].shape if self.parts else table.shape)
        shape[0] = sum(len(table[part]) for part in self.parts)
        shape[self.axis] = self.indices.shape[1]
        return shape

    def select(self, table: Floats, what: str) -> Floats:
        table, shape, has_masks = as_floats(table), self.shape(table), self.indices.min(initial=0) < 0
        require_memory(math.prod(shape), table.itemsize, what)
        taken = np.empty(shape, table.dtype)
        for index, source, target in self._pieces(table, taken):
            if source.size:
                source.take(index, self.axis, out=target, mode="clip")
            if has_masks:
                target.swapaxes(self.axis, -1)[..., index < 0] = -np.inf
        return taken

    def scatter(self, values: Floats, into: Floats, add: np.ufunc) -> None:
        for index, source, target in self._pieces(into, values):
            order = np.argsort(index, kind="stable")[np.count_nonzero(index < 0) :]
            firsts = np.flatnonzero(np.diff(index[order], prepend=-1))
            sums = add.reduceat(target.swapaxes(self.axis, -1).take(order, axis=-1), firsts, axis=-1)
            entries, places = source.swapaxes(self.axis, -1), index[order[firsts]]
            entries[..., places] = add(entries.take(places, axis=-1), sums, out=sums)

    def _pieces(self, table: Floats, taken: Floats) -> Iterator[tuple[Ids, Any, Any]]:
        start = 0
        for index, part in zip(self.indices, self.parts, strict=True):
            stop = start + len(table[part])
            yield index, table[part], taken if len(self.parts) == 1 else taken[start:stop]
            start = stop
