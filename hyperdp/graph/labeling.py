"""The label ids of listed edges, with running products expanded."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.grids import Space
from hyperdp.graph.listing import Edges
from hyperdp.graph.points import Points, ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import ABSENT, DROPPED
from hyperdp.graph.symbolic.affine import Axis
from hyperdp.limits import require_memory

Label: TypeAlias = int | tuple[int, ...]


class Prefixes(NamedTuple):
    """The running labels of some edges: one row for each position of each head, in order.

    Edge k weighs the product of the rows from `first[k]` to `last[k]`, both included.
    """

    labels: Ids
    follows: NDArray[np.bool_]
    first: Ids
    last: Ids


def plain_labels(edges: Edges, space: Space) -> Ids:
    """One row for each edge, one column for each label outside `running`."""
    return edges.points.id_columns(edges.clause.labels, space)


def prefixes(edges: Edges, space: Space) -> Prefixes:
    (axis,) = edges.clause.axes
    position, heads = edges.points.bindings[axis], edges.points.source
    is_last = np.diff(heads, append=-1) != 0
    group = np.cumsum(is_last) - is_last
    points = run_up_to(edges.points.take(is_last), axis)
    follows = np.diff(points.source, prepend=-1) == 0
    first = np.flatnonzero(~follows)[group]
    labels = np.stack([points.ids(label, space) for label in edges.clause.running], axis=1)
    return Prefixes(labels, follows, first, first + position - points.bindings[axis][first])


def run_up_to(points: Points, axis: Axis) -> Points:
    """Expand each point into all the positions that its running product covers."""
    start = np.minimum(points.extent(axis)[0], 0)
    counts = points.bindings[axis] + 1 - start
    require_memory(counts.sum(dtype=float), 80, "listing {} running labels")
    rows = np.repeat(np.arange(len(counts)), counts)
    passed = points.take(rows)
    passed.bindings[axis] = start[rows] + ranks_within(rows)
    return passed


def labels_of(pieces: list[Edges], space: Space) -> NDArray[Any]:
    """The labels of these edges, in the order of their ids."""
    if not pieces:
        return np.zeros(0, np.int64)
    labels = np.concatenate([_labels(piece, space) for piece in pieces])
    return labels[np.argsort(np.concatenate([piece.ids for piece in pieces]), kind="stable")]


def _labels(edges: Edges, space: Space) -> NDArray[Any]:
    plain = plain_labels(edges, space)
    if not len(plain) or (plain.shape[1] <= 1 and not edges.clause.running):
        return np.asarray(plain.max(axis=1, initial=DROPPED))
    if not edges.clause.running and plain.min() > ABSENT:
        return np.fromiter(zip(*plain.T.tolist(), strict=True), object, len(plain))
    runs: list[list[int]] = [[]] * len(plain)
    if edges.clause.running:
        found = prefixes(edges, space)
        spelled = (found.last + 1 - found.first).sum(dtype=float) * found.labels.shape[1]
        require_memory(spelled, 48, "spelling out the {} labels of running products")
        runs = [
            found.labels[a : b + 1].ravel().tolist() for a, b in zip(found.first, found.last, strict=True)
        ]
    labels = np.empty(len(plain), object)
    for row, (own, run) in enumerate(zip(plain.tolist(), runs, strict=True)):
        factors = tuple(label for label in own + run if label != ABSENT)
        is_product = len(factors) > 1 or any(label != ABSENT for label in run)
        labels[row] = factors if is_product else factors[0] if factors else DROPPED
    return labels
