"""The tables of a constrained model, gathered from the free model's for each copy of a state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hyperdp.graph.rows import Ids
from hyperdp.models.constraints.product_automaton import Product
from hyperdp.models.core.maps import Gather
from hyperdp.models.core.take import Take
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.transitions import DenseMoves, Moves, SparseMoves
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.semirings.semiring import Floats

_MOST_DENSE = 2**16
"""With more entries than this, a table of moves is sparse unless one in `_DENSITY` is allowed."""
_DENSITY = 16
_MASKED = ("transition", "initial", "final")


class Copies:
    """The products of a batch side by side: one for all sequences, or one for each, padded with dead copies.

    `originals` has the state of each copy, and `takes` has the entries of each table that the copies get.
    """

    def __init__(self, free: Segmented, products: Sequence[Product]) -> None:
        given, count = free.codec.given, max([1, *(len(x.state) for x in products)])
        keys = [x.target * count + x.source for x in products]
        stored = np.unique(np.concatenate([np.zeros(0, np.int64), *keys]))
        is_dense = len(products) * count**2 <= _MOST_DENSE or len(stored) * _DENSITY >= count**2
        per_frame, self.free_count = given.moves.per_frame, given.count
        self.moves: Moves = (
            DenseMoves(per_frame) if is_dense else SparseMoves(count, stored.tobytes(), per_frame)
        )
        self.products, self.originals = products, np.zeros((len(products), count), np.int64)
        first, last = np.full((2, *self.originals.shape), -1)
        entries = np.full((len(products), count**2 if is_dense else len(stored)), -1)
        for k, x in enumerate(products):
            own = slice(len(x.state))
            self.originals[k] = x.state[0] if len(x.state) else 0  # so that dead copies move no row's maximum
            self.originals[k, own] = x.state
            first[k, own], last[k, own] = np.where([x.first, x.last], x.state, -1)
            places = self.moves.flat(x.source, x.target, count)
            entries[k, places] = given.moves.flat(x.state[x.source], x.state[x.target], given.count)
        indices = {"transition": entries, "initial": first, "final": last}
        self.takes = {
            name: Take(
                indices.get(name, self.originals),
                -2 if name == "duration" else -1,
                self._parts(free.batch, mode),
            )
            for name, mode in zip(given.tables, free.batch.modes, strict=False)
        }
        self.ranks = [len(x.shape(None, count)) - per_frame for x in (given.moves, self.moves)]
        """How many axes one frame's transitions have, as given and for the copies: 2, or if sparse 1."""

    def _parts(self, batch: Batch, mode: Mode) -> list[Any]:
        """Where each product's entries are in a table."""
        if len(self.products) == 1:
            return [slice(None)]
        if mode.is_shared:
            return [np.newaxis if mode is Mode.SHARED else slice(1)] * batch.count
        bounds: Ids = batch.starts if mode is Mode.PACKED else np.arange(batch.count + 1)
        return [*map(slice, bounds[:-1].tolist(), bounds[1:].tolist())]


class GatherCopies(Gather):
    """Gives each copy its state's entries in the tables `names`, and forbids what the automata do."""

    def __init__(self, copies: Copies, names: Iterable[str]) -> None:
        states = np.arange(copies.free_count)[None]
        is_as_given = np.array_equal(copies.originals, states)  # as under BIO, where only moves are forbidden
        changed = (name for name in names if not is_as_given or name in _MASKED)
        self.copies, self.sources = copies, {name: name for name in changed}

    def select(self, name: str, table: Floats) -> Floats:
        (before, after), take = self.copies.ranks, self.copies.takes[name]
        if name != "transition":
            return take.select(table, f"{{}} entries of the constrained {name}")
        moves = take.select(_flat(table, before), "{} entries of the constrained transition")
        return moves if after == 1 else moves.reshape(*moves.shape[:-1], *self.copies.originals.shape[1:] * 2)

    def scatter(self, name: str, values: Floats, into: Floats, add: np.ufunc) -> None:
        before, after = self.copies.ranks if name == "transition" else (1, 1)
        self.copies.takes[name].scatter(_flat(values, after), _flat(into, before), add)


def _flat(table: Floats, rank: int) -> Floats:
    """With one axis for the moves."""
    return table if rank == 1 else table.reshape(*table.shape[:-2], table.shape[-1] ** 2)
