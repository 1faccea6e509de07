"""The frames of a batch in one flat order, whichever layout they came in."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Length
from hyperdp.graph.grids import tables_of
from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.models.core.feature_counts import Uses
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.semirings.semiring import as_whole


class Frames:
    """The real frames of a batch, which are the rows of a `table` that are not padding, end to end.

    Attributes
    ----------
    lengths : ndarray
        Of each sequence.
    sequence, position : ndarray
        Of each real frame.
    shape : tuple of int
        The table's without its last axis.
    """

    def __init__(self, batch: Batch, table: str = "emission") -> None:
        self._batch, self._table, self.shape = batch, table, batch.rows_of(table)
        self.is_batched, self.count = batch.is_batched, batch.count

    @functools.cached_property
    def lengths(self) -> Ids:
        lengths = self._batch.lengths
        return np.full(self.count, self.shape[-1]) if lengths is None else lengths[:, 0]

    @functools.cached_property
    def origins(self) -> Ids:
        """The real frames before each sequence."""
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @functools.cached_property
    def sequence(self) -> Ids:
        return np.repeat(np.arange(self.count), self.lengths)

    @functools.cached_property
    def position(self) -> Ids:
        return ranks_within(self.sequence)

    def flat(self, values: NDArray[Any]) -> NDArray[Any]:
        """The entries of the real frames, from an array whose leading axes are the emission's."""
        return values if len(self.shape) == 1 else values[self.sequence, self.position]

    def laid_out(self, values: NDArray[Any], padding: float) -> NDArray[Any]:
        """The reverse of `flat`."""
        if len(self.shape) == 1:
            return values
        padded = np.full((*self.shape, *values.shape[1:]), padding, values.dtype)
        padded[self.sequence, self.position] = values
        return padded

    def alone(self, sequence: int) -> tuple[Frames, Any]:
        """The frames of one sequence, and their index in an array that is laid out as the emission is."""
        start, length = self.origins[sequence], self.lengths[sequence]
        at = slice(start, start + length) if len(self.shape) == 1 else (sequence, slice(length))
        return Frames(self._batch.alone(sequence), self._table), at

    def rows(self, name: str, sequence: Ids, position: Ids) -> tuple[Ids, ...]:
        """The leading indices of a table's entries for these frames: none, if it is one for all."""
        labels = tables_of(self._batch.graph.program.labels)
        mode = self._batch.modes[list(labels).index(name)]
        if mode is Mode.PACKED:
            return (self._batch.starts[sequence] + position,)
        first = () if mode is Mode.SHARED else (sequence * (mode is Mode.PADDED),)
        return first + (position,) * isinstance(labels[name].shape[0], Length)

    def uses(self, columns: Ids) -> Uses:
        """One entry of the table for each real frame."""
        return Uses(
            self._table, (*self.rows(self._table, self.sequence, self.position), columns), self.sequence
        )

    def segments(self, states: Ids, begins: NDArray[np.bool_] | None = None) -> Ids:
        """Rows of (sequence, start, stop, state). Without `begins`, the segments are maximal runs."""
        if begins is None:
            begins = np.diff(states, prepend=-2) != 0
        first = np.flatnonzero(begins | (self.position == 0))
        starts = self.position[first]
        return np.stack(
            [self.sequence[first], starts, starts + np.diff(first, append=len(states)), states[first]], 1
        )

    def read_segments(self, rows: NDArray[Any], states: int) -> tuple[Ids, Ids]:
        """The state of each frame and the rows with their sequence, if a user's segments tile the frames."""
        names = ["sequence"] * self.is_batched + ["start", "stop", "state"]
        if rows.size and rows.shape[1:] != (len(names),):
            raise InputError(f"segments has shape {rows.shape}; it must hold rows of ({', '.join(names)})")
        whole = as_whole(rows := rows.reshape(-1, len(names)))
        segments = whole if self.is_batched else np.column_stack([np.zeros(len(rows), np.int64), whole])
        sequence, start, stop, state = segments.T
        first = np.cumsum(stop - start) - (stop - start)
        wrong = (whole < 0).any(axis=1) | (state >= states) | (stop <= start)
        wrong |= (first < 0) | (first >= len(self.sequence))
        if not wrong.any():
            wrong = (self.sequence[first] != sequence) | (self.position[first] != start)
            wrong |= stop > self.lengths[self.sequence[first]]
        if wrong.any():
            raise InputError(
                f"segments[{wrong.argmax()}] is {rows[wrong.argmax()].tolist()}; each must start where "
                f"the one before stops, stay within its sequence, and have a state from 0 to {states - 1}"
            )
        if (stop - start).sum() != len(self.sequence):
            raise InputError(
                f"segments cover {(stop - start).sum()} frames, but there are {len(self.sequence)}"
            )
        return np.repeat(state, stop - start), segments
