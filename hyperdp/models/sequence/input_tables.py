"""Reads the tables of a chain or a duration model, in any form that users may give them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.models.core.labelled_tables import aligned
from hyperdp.models.core.spaces import Space
from hyperdp.models.sequence.transitions import FIXED, PER_FRAME, Moves, SparseMoves, is_sparse
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings.semiring import as_numbers

_OPTIONAL = ("initial", "final", "tail")
_RANKS = {
    "emission": (2, "(frames, states), or (sequences, frames, states)"),
    "transition": (2, "(from, to), or have the emission's leading axes before those"),
    "duration": (2, "(states, lengths), or have the emission's leading axes before those"),
    "initial": (1, "(states,), or in a batch (sequences, states)"),
    "final": (1, "(states,), or in a batch (sequences, states)"),
    "tail": (1, "(states,)"),
}


class InputTables(NamedTuple):
    """`tables` are without the leading axes that only broadcast; `shapes` holds those that had any."""

    tables: dict[str, NDArray[Any]]
    shapes: dict[str, tuple[int, ...]]
    moves: Moves
    per_frame: tuple[str, ...]
    state_names: list[Any] | None

    @property
    def count(self) -> int:  # type: ignore[override]
        """Of states."""
        return int(self.tables["emission"].shape[-1])

    def select(self, batch: Batch, sequence: int) -> InputTables:
        return self._replace(tables=batch.select(self.tables, sequence), shapes={})


def read(tables: dict[str, Any], has_lengths: bool, space: Space | None) -> InputTables:
    if space not in (None, "log", "probability"):
        raise InputError(f"space is {space!r}; it must be 'log' or 'probability'")
    names, tables = aligned(tables)
    arrays: dict[str, NDArray[Any]] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    moves: Moves = FIXED
    per_frame: tuple[str, ...] = ()
    for name, table in tables.items():
        if table is None and name in _OPTIONAL:
            if name != "tail":
                arrays[name] = (np.ones if space == "probability" else np.zeros)(arrays["emission"].shape[-1])
        elif name == "transition" and is_sparse(table):
            moves, arrays[name] = SparseMoves.read(table, is_log=space != "probability")
        else:
            arrays[name] = array = as_numbers(name, table)
            if array.ndim == _RANKS[name][0]:
                continue
            _check_leading(name, array, arrays["emission"], has_lengths)
            if name in ("transition", "duration"):
                shapes[name] = array.shape
                arrays[name] = array.squeeze(tuple(np.flatnonzero(np.equal(array.shape[:-2], 1))))
                per_frame += (name,) * (array.shape[-3] != 1)
    if "transition" in per_frame:
        moves = PER_FRAME
    return InputTables(arrays, shapes, moves, per_frame, names)


def _check_leading(name: str, table: NDArray[Any], emission: NDArray[Any], has_lengths: bool) -> None:
    rank, wanted = _RANKS[name]
    if name in ("transition", "duration"):
        leading, own = emission.shape[:-1], table.shape[:-2]
        fits = len(own) == len(leading) and all(n in (1, m) for n, m in zip(own, leading, strict=True))
        wanted += f", which are {leading}; an axis of size 1 broadcasts"
    else:
        fits = table.ndim == rank + 1 and name != "tail" and (emission.ndim == 3 or has_lengths)
    if not fits:
        raise InputError(f"{name} has shape {table.shape}; it must be {wanted}")
