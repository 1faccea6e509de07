"""The forms that a table of transitions takes in a chart: dense, dense for each frame, or sparse."""

from __future__ import annotations

import dataclasses
import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Axis, Grid, Index, Size
from hyperdp.graph.rows import Ids
from hyperdp.semirings.semiring import as_numbers


@dataclasses.dataclass(frozen=True)
class DenseMoves:
    per_frame: bool
    first = source = None

    def states(self) -> Any:
        return Size("states")

    def shape(self, frames: Any, states: Any) -> tuple[Any, ...]:
        return (frames,) * self.per_frame + (states, states)

    def into(self, transition: Grid, t: Any, state: Axis) -> tuple[Any, Any]:
        """The source and the label of each move into a state at frame t."""
        source = Axis(transition.shape[-1])
        return source, transition[(t,) * self.per_frame + (source, state)]

    def allowed(self, count: int) -> tuple[Ids, Ids]:
        """The source and the target of each move that has an entry."""
        return np.divmod(np.arange(count**2), count)

    def find(self, source: Ids, target: Ids) -> tuple[tuple[Ids, ...], NDArray[np.bool_]]:
        """The index of each move in one frame's table, and whether it has an entry at all."""
        return (source, target), np.ones(len(source), bool)

    def flat(self, source: Ids, target: Ids, count: int) -> Ids:
        """The same index in the flattened table."""
        return source * count + target

    def row_sums(self, table: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(table.sum(axis=-1, dtype=np.float64))


@dataclasses.dataclass(frozen=True)
class SparseMoves:
    """The chart's table is the vector of stored entries, in the order of `keys`: target * count + source."""

    count: int
    keys: bytes
    per_frame: bool = False

    @classmethod
    def read(cls, matrix: Any, is_log: bool) -> tuple[SparseMoves, NDArray[Any]]:
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"transition has shape {matrix.shape}; a sparse one must be (states, states)")
        columns, count = _by_columns(matrix), matrix.shape[0]
        if is_log:
            _refuse_padding(matrix)
        targets = np.repeat(np.arange(count, dtype=np.int64), np.diff(columns.indptr))
        entries = columns.data
        for k in np.flatnonzero(~((entries < np.inf) & (is_log | (entries >= 0)))):
            wanted = "finite or -inf" if is_log else "finite and not negative, since space is 'probability'"
            raise InputError(
                f"transition[{columns.indices[k]}, {targets[k]}] is {entries[k]}; it must be {wanted}"
            )
        if len(entries) < count**2 and np.isneginf(entries).any():
            raise InputError(
                "the sparse transition stores -inf and also lacks entries, as csr_array(np.log(P)) does "
                "once it has dropped each certain move's 0. Pass csr_array(P) with space='probability', or "
                "store only the allowed moves"
            )
        return cls(count, (targets * count + columns.indices).tobytes()), entries

    @functools.cached_property
    def _places(self) -> tuple[Ids, Ids]:
        targets, sources = np.divmod(np.frombuffer(self.keys, np.int64), self.count)
        return sources, targets

    def states(self) -> Any:
        return self.count

    def shape(self, frames: Any, states: Any) -> tuple[Any, ...]:
        return (frames,) * self.per_frame + (len(self._places[0]),)

    @property
    def first(self) -> Index:
        """Where the entries of the moves into each state start."""
        return Index(np.searchsorted(self._places[1], np.arange(self.count + 1)))

    @property
    def source(self) -> Index:
        return Index(self._places[0])

    def into(self, transition: Grid, t: Any, state: Axis) -> tuple[Any, Any]:
        entry = Axis((first := self.first)[state], first[state + 1])
        return self.source[entry], transition[(t,) * self.per_frame + (entry,)]

    def allowed(self, count: int) -> tuple[Ids, Ids]:
        return self._places

    def flat(self, source: Ids, target: Ids, count: int) -> Ids:
        return self.find(source, target)[0][0]

    def find(self, source: Ids, target: Ids) -> tuple[tuple[Ids, ...], NDArray[np.bool_]]:
        keys, wanted = np.frombuffer(self.keys, np.int64), target * self.count + source
        places = np.searchsorted(keys, wanted)
        return (places,), np.append(keys, -1)[places] == wanted

    def row_sums(self, table: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(self._places[0], table, self.count)

    def matrix(self, entries: NDArray[Any]) -> Any:
        """A table that differs by frame or by sequence has no matrix, and stays a list of entries."""
        from scipy.sparse import csr_array

        return (
            entries
            if entries.ndim > 1
            else csr_array((entries, self._places), shape=(self.count, self.count))
        )

    def entries(self, values: Any) -> NDArray[Any]:
        """The entries of a matrix, sparse or not, that belong to the stored moves."""
        shape = (self.count, self.count)
        if is_sparse(values):
            if values.shape != shape:
                raise InputError(f"the features of transition have shape {values.shape}; it must be {shape}")
            return np.ravel(_by_columns(values)[self._places])
        matrix = as_numbers("transition", values)
        try:
            matrix = np.broadcast_to(matrix, shape)
        except ValueError:
            raise InputError(
                f"the features of transition have shape {matrix.shape}; they must broadcast to {shape}"
            ) from None
        return np.ravel(matrix[self._places])


Moves = DenseMoves | SparseMoves
FIXED, PER_FRAME = DenseMoves(per_frame=False), DenseMoves(per_frame=True)


def is_sparse(table: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return type(table) is not np.ndarray and scipy_sparse is not None and scipy_sparse.issparse(table)


def _by_columns(matrix: Any) -> Any:
    """A copy in CSC with sorted rows. Duplicates add up, as in SciPy, but in floats, which do not wrap."""
    from scipy.sparse import csc_array

    stored = matrix.tocoo()
    entries = as_numbers("transition", stored.data)
    entries = entries.astype(np.float64) if entries.dtype.kind in "iu" else entries
    return csc_array((entries, (stored.row, stored.col)), matrix.shape)


def _refuse_padding(matrix: Any) -> None:
    """DIA fills its diagonals with zeros and BSR its blocks, and nothing tells those from scores of 0."""
    is_padded = matrix.format == "dia" or (matrix.format == "bsr" and matrix.blocksize != (1, 1))
    if is_padded and matrix.nnz > np.count_nonzero(matrix.tocoo().data):
        raise InputError(
            f"transition stores zeros in {matrix.format.upper()} format, where a 0 may be a log score or "
            "padding. List the allowed moves, as in coo_array((scores, (sources, targets))), or pass "
            "probabilities with space='probability'"
        )
