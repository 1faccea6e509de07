"""Scatter-add: the adjoint of `take`."""

from __future__ import annotations

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.models.core.model import Gather
from hyperdp.semirings.semiring import Floats


def scatter_add(values: Floats, taken: Ids, count: int, axis: int, gather: Gather) -> Floats:
    """Results for `table.take(taken, axis)` as results for `table`, with `count` entries on that axis."""
    order = np.argsort(taken, kind="stable")
    firsts = np.flatnonzero(np.diff(taken[order], prepend=-1))
    copies = np.moveaxis(values, axis, -1).take(order, axis=-1)
    result = np.full((*copies.shape[:-1], count), gather.zero, values.dtype)
    result[..., taken[order[firsts]]] = gather.add.reduceat(copies, firsts, axis=-1)
    return np.moveaxis(result, -1, axis)
