"""The entries of tables that structures use, from which follow both their scores and the gradient."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph import Path
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.weights import Wiring
from hyperdp.passes.statistics import centre, unmasked
from hyperdp.semirings.builtin import LARGE
from hyperdp.semirings.semiring import Floats, as_float64


class Uses(NamedTuple):
    """For each k, the structure of `sequence[k]` uses `table[at][k]`, a positive `amount` of times.

    `at` is never negative. It may have or lack a first axis over the sequences, whether or not the
    table has one. `width` is where padding starts in each row of a centred table.
    """

    table: str
    at: tuple[Ids, ...]
    sequence: Ids
    amount: Any = 1.0
    width: Ids | None = None

    def scores(self, table: NDArray[Any], is_centred: bool = False) -> Floats:
        """The score of one use of each entry. In a centred table, it is as `centre` leaves it."""
        index = self._index_in(table)
        scores = unmasked(table[index]) if index else np.full(len(self.sequence), unmasked(table))
        if is_centred:
            # With nothing above LARGE, a row is shifted only if all of it lies below -LARGE.
            far = np.flatnonzero((scores < -LARGE) | _has_large(table))
            if len(far):
                rows = table[tuple(x[far] for x in index[:-1])]
                if self.width is not None:
                    rows = np.where(np.arange(table.shape[-1]) < self.width[far, None], rows, -np.inf)
                scores[far] = centre(rows)[np.arange(len(far)), index[-1][far]]
        return scores

    def counts(self, table: NDArray[Any], weights: Floats) -> Floats:
        """By entry of the table: its uses, each times the weight of its sequence."""
        flat = np.zeros(len(self.sequence), np.int64)
        for extent, positions in zip(table.shape, self._index_in(table), strict=True):
            flat = flat * extent + positions
        counts = np.bincount(flat, weights[self.sequence] * self.amount, table.size)
        return np.asarray(counts, np.float64).reshape(table.shape)

    def _index_in(self, table: NDArray[Any]) -> tuple[Ids, ...]:
        if table.ndim > len(self.at):
            return (self.sequence if len(table) > 1 else 0 * self.sequence, *self.at)
        return self.at[len(self.at) - table.ndim :]


class Forbidden(NamedTuple):
    """The structures of these sequences score -inf, whatever the tables hold."""

    sequence: Ids


Terms = Uses | Forbidden


def _has_large(table: NDArray[Any]) -> bool:
    return bool(((as_float64(table) if table.dtype.hasobject else table) > LARGE).any())


def uses_of(path: Path, sequence: int) -> Iterator[Uses]:
    """The labels of a path, by their coordinates in the grids of its own graph."""
    wiring = Wiring(path.graph, path.pieces)
    cells = _edge_counts(path) + [0.0] * (wiring.count - len(path.edge_ids))
    for target, source in zip(wiring.targets[::-1].tolist(), wiring.sources[::-1].tolist(), strict=True):
        cells[source] += cells[target]
    amounts = np.array(cells[wiring.count - len(wiring.labels) :])
    for name, (_, shape, start) in tables_of(path.graph.labels).items():
        within = wiring.labels - (start or 0)
        mine = np.flatnonzero((within >= 0) & (within < np.prod(shape)) & (amounts > 0))
        if len(mine):
            index = np.unravel_index(within[mine], shape) if shape else ()
            yield Uses(name, index, np.full(len(mine), sequence), amounts[mine])


def _edge_counts(path: Path) -> list[float]:
    """How often the derivation uses each of its edges, in the order of their ids."""
    if path.lists_each_use:
        return [float(n) for n in np.unique(path.uses, return_counts=True)[1]]
    edges = path.graph.listing.table(path.pieces)
    heads, visits = edges.heads.tolist(), {path.graph.root.id: 1.0}
    for head, tails in zip(heads[::-1], edges.tails[::-1].tolist(), strict=True):
        for tail in tails:
            visits[tail] = visits.get(tail, 0.0) + visits[head]
    return [visits[head] for head in heads]
