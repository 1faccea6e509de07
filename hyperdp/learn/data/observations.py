"""Arrays, lists of sequences and data frames, read into one concatenated array."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_array, column_names, is_tabular

_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0|")
"""The column names that an unnamed pandas index gets in Arrow or Parquet, and in a CSV that is read back."""


@dataclasses.dataclass(frozen=True)
class Observations:
    """Sequences, concatenated. `lengths` is None for a single one."""

    values: NDArray[Any]
    lengths: Ids | None
    columns: list[Any] | None
    is_split: bool
    """Whether the sequences were given separately, so that per-frame results are returned as a list."""
    first: int = 0
    """The index of the first sequence in all the data."""

    @property
    def sizes(self) -> Ids:
        return np.array([len(self.values)]) if self.lengths is None else self.lengths

    def count_observed(self) -> int:
        """The number of frames with at least one feature that is not missing."""
        values = self.values.reshape(len(self.values), -1)
        is_there = values == values
        if values.dtype == object:
            is_there &= np.not_equal(values, np.array(None))
        return int(is_there.any(axis=1).sum())

    def laid_out(self, by_frame: NDArray[Any]) -> Any:
        return np.split(by_frame, np.cumsum(self.sizes)[:-1]) if self.is_split else by_frame

    def blaming(self, function: Callable[[NDArray[Any]], Any]) -> Any:
        """`function(values)`. An `InputError` is raised again with the index of the first bad sequence."""
        try:
            return function(self.values)
        except InputError:
            if self.is_split:
                blame(function, self.laid_out(self.values), self.first)
            raise


def read_observations(
    X: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None = None
) -> Observations:
    """Reads `X` in any layout. Data frames are read by `columns`, which default to those of the first."""
    if not _holds_sequences(X):
        columns = columns_of([X], columns)
        values = _frames(X, columns, "X")
        found = Observations(values, _lengths(lengths, len(values)), columns, is_split=False)
    elif lengths is None:
        found = read_sequences(list(X), columns)
    elif isinstance(X, np.ndarray):
        found = read_sequences(_unpadded(X, lengths), columns)
    else:
        raise InputError("X is a list of sequences, which have their own lengths: leave lengths out")
    if not len(found.values):
        raise InputError("X has no frames")
    return found


def read_sequences(
    sequences: Sequence[Any], columns: Sequence[Any] | None = None, first: int = 0
) -> Observations:
    """Reads a list of sequences. It may hold no frames at all, as a partition of a bag may."""
    columns = columns_of(sequences, columns)
    arrays = [_frames(sequence, columns, f"X[{k}]") for k, sequence in enumerate(sequences, first)]
    check_shapes([(k, array.shape[1:]) for k, array in enumerate(arrays, first) if len(array)])
    sizes = np.array([len(array) for array in arrays], np.int64)
    return Observations(joined(arrays), sizes, columns, is_split=True, first=first)


def columns_of(sequences: Sequence[Any], known: Sequence[Any] | None) -> list[Any] | None:
    if known is not None:
        return list(known)
    columns = next((names for names in map(column_names, sequences) if names is not None), None)
    for name in columns or ():
        if isinstance(name, str) and _SAVED_INDEX.fullmatch(name):
            raise InputError(
                f"X has the column {name!r}, which is how a pandas index comes back from a file or from "
                "Arrow: drop it, or rename it if it is a feature"
            )
    return columns


def check_shapes(shapes: Sequence[tuple[int, tuple[int, ...]]]) -> None:
    """Requires one frame shape in all sequences. `shapes` has pairs of a sequence's index and that shape."""
    for index, shape in shapes:
        if shape != shapes[0][1]:
            raise InputError(
                f"X[{shapes[0][0]}] and X[{index}] have frames of the shapes {shapes[0][1]} and {shape}; "
                "all sequences must have one"
            )


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenates the arrays, without turning numbers into strings if both occur."""
    filled = [array for array in arrays if len(array)] or [np.empty(0)]
    if len({array.dtype.kind in "US" for array in filled}) > 1:
        filled = [array.astype(object) for array in filled]
    return np.concatenate(filled) if len(filled) > 1 else filled[0]


def check_unambiguous(X: Any, observations: Observations) -> None:
    """Refuses input that reads as one sequence but was probably meant as several.

    That is a few long lists, or long strings that all differ.
    """
    if not isinstance(X, list | tuple) or observations.is_split:
        return
    shape, are_strings = observations.values.shape, all(isinstance(x, str) for x in X)
    if are_strings and len(set(X)) == len(X) and min(map(len, X)) > len(set("".join(X))):
        raise InputError(
            f"X is {len(X)} long strings, which is ambiguous: pass [list(x) for x in X] if they are "
            "sequences of letters, or np.array(X) if they are the symbols of one sequence"
        )
    if shape[-1] > shape[0]:
        raise InputError(
            f"X is {shape[0]} lists of {shape[-1]} numbers, which is ambiguous: pass a list of arrays if "
            "they are sequences, or np.array(X) if they are the frames of one"
        )


def blame(function: Callable[[NDArray[Any]], Any], sequences: list[NDArray[Any]], first: int) -> None:
    for index, sequence in enumerate(sequences, first):
        try:
            if len(sequence):
                function(sequence)
        except InputError as error:
            raise InputError(f"in sequence {index}, {error}") from None


def is_nested(X: Any) -> bool:
    if not isinstance(X, list | tuple):
        return False
    return any(isinstance(x, list | tuple) or is_tabular(x) or np.ndim(x) for x in X[:64])


def _holds_sequences(X: Any) -> bool:
    """Plain lists of numbers, all of one size, are the rows of one sequence, as NumPy reads them."""
    if not is_nested(X):
        return isinstance(X, np.ndarray) and X.ndim == 3
    if not all(isinstance(row, list | tuple) for row in X) or len(set(map(len, X))) > 1:
        return True
    return is_nested(X[0]) or (len(X[0]) > 1 and any(isinstance(x, str) for x in X[0]))


def _frames(sequence: Any, columns: Sequence[Any] | None, name: str) -> NDArray[Any]:
    array = as_array(sequence, name, columns)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}; it must be (frames,) or (frames, features)")
    return array


def _unpadded(X: NDArray[Any], lengths: ArrayLike) -> list[NDArray[Any]]:
    sizes = _whole_lengths(lengths)
    if len(sizes) != len(X) or sizes.max(initial=0) > X.shape[1]:
        raise InputError(
            f"lengths is {lengths!r}; X is {len(X)} sequences padded to {X.shape[1]} frames, "
            "so it must have a length for each, and none longer than that"
        )
    return [sequence[:size] for sequence, size in zip(X, sizes.tolist(), strict=True)]


def _lengths(lengths: ArrayLike | None, frames: int) -> Ids | None:
    if lengths is None:
        return None
    sizes = _whole_lengths(lengths)
    if sizes.sum() != frames:
        message = f"lengths sum to {sizes.sum()}, but X has {frames} frames"
        if sizes.sum() > frames:
            message += "; if cross-validation has split X, give it a list of sequences and no lengths"
        raise InputError(message)
    return sizes


def _whole_lengths(lengths: ArrayLike) -> Ids:
    sizes = as_array(lengths, "lengths")
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 0).any():
        raise InputError(f"lengths is {lengths!r}; it must list whole numbers that are not negative")
    return sizes.astype(np.int64)
