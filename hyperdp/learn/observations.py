"""Arrays, lists of sequences and data frames, read into one concatenated array."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids


@dataclasses.dataclass(frozen=True)
class Observations:
    """Sequences end to end. `lengths` is None for a single one."""

    values: NDArray[Any]
    lengths: Ids | None
    columns: list[Any] | None
    is_split: bool
    """Whether the sequences came apart, so that results by frame go back apart."""

    @property
    def sizes(self) -> Ids:
        return np.array([len(self.values)]) if self.lengths is None else self.lengths

    def count_observed(self) -> int:
        """The frames of which at least one feature is there."""
        values = self.values.reshape(len(self.values), -1)
        is_there = values == values
        if values.dtype == object:
            is_there &= np.not_equal(values, np.array(None))
        return int(is_there.any(axis=1).sum())

    def laid_out(self, by_frame: NDArray[Any]) -> Any:
        return np.split(by_frame, np.cumsum(self.sizes)[:-1]) if self.is_split else by_frame


def read_observations(
    X: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None = None
) -> Observations:
    """Data frames give the `columns` by name; by default those of the first."""
    is_split = _holds_sequences(X)
    if is_split and lengths is not None:
        raise InputError("X is a list of sequences, which have their own lengths: leave lengths out")
    parts = list(X) if is_split else [X]
    if columns is None:
        columns = next((list(part.columns) for part in parts if hasattr(part, "columns")), None)
    arrays = [_frames(part, columns, f"X[{k}]" if is_split else "X") for k, part in enumerate(parts)]
    filled = [array for array in arrays if len(array)]
    if not filled:
        raise InputError("X has no frames")
    if len(shapes := {array.shape[1:] for array in filled}) > 1:
        raise InputError(f"the sequences of X have frames of the shapes {sorted(shapes)}; they must have one")
    if len({array.dtype.kind in "US" for array in filled}) > 1:
        filled = [array.astype(object) for array in filled]
    values = np.concatenate(filled) if is_split else filled[0]
    sizes = np.array([len(array) for array in arrays]) if is_split else _lengths(lengths, len(values))
    return Observations(values, sizes, None if columns is None else list(columns), is_split)


def check_unambiguous(X: Any, observations: Observations) -> None:
    """Few long lists of one length are likelier to be sequences than the rows that they are read as."""
    shape = observations.values.shape
    if isinstance(X, list | tuple) and not observations.is_split and shape[-1] > shape[0]:
        raise InputError(
            f"X is {shape[0]} lists of {shape[-1]} numbers, which is ambiguous: pass a list of arrays if "
            "they are sequences, or np.array(X) if they are the frames of one"
        )


def read_labels(y: Any, observations: Observations) -> tuple[Ids, list[str] | None]:
    """A state for each frame, -1 where it is unknown, and the sorted names if the labels are strings."""
    sizes = observations.sizes.tolist()
    if observations.is_split and _is_nested(y) and len(y) == len(sizes):
        parts = [np.full(size, -1) if part is None else part for part, size in zip(y, sizes, strict=True)]
        names = [f"y[{k}]" for k in range(len(sizes))]
    else:
        parts, sizes, names = [y], [sum(sizes)], ["y"]
    arrays = [_array(part, name) for part, name in zip(parts, names, strict=True)]
    for name, array, size in zip(names, arrays, sizes, strict=True):
        if array.shape != (size,):
            raise InputError(
                f"{name} has shape {array.shape}; with one label per frame it must be {(size,)}. "
                "The lengths of sequences are passed as lengths=..."
            )
    if all(array.dtype.kind in "biuf" for array in arrays):
        return _numbered(np.concatenate(arrays)), None
    labels = [label for array in arrays for label in array.tolist()]
    if any(array.dtype.kind == "U" and (array == "nan").any() for array in arrays):
        raise InputError(
            "y holds the string 'nan', which NumPy makes of NaN among strings: pass a list instead"
        )
    classes = sorted({label for label in labels if isinstance(label, str)})
    index = {name: k for k, name in enumerate(classes)}
    rest = [np.nan if x is None else x for x in labels if not isinstance(x, str)]
    if not all(isinstance(x, numbers.Real) for x in rest) or (classes and (_numbered(rest) >= 0).any()):
        raise InputError("y must hold only state numbers or only strings, with -1, NaN or None where unknown")
    return (np.array([index.get(x, -1) for x in labels]), classes) if classes else (_numbered(rest), None)


def _numbered(labels: ArrayLike) -> Ids:
    given = np.asarray(labels, float)
    states = np.where(np.isnan(given), -1, given)
    if (wrong := (states < -1) | (states > 2**31) | (states != np.floor(states))).any():
        raise InputError(
            f"y is {given[wrong][0]:g} at frame {wrong.argmax()}; it must be a state, or -1 if unknown"
        )
    return states.astype(np.int64)


def _is_nested(X: Any) -> bool:
    return isinstance(X, list | tuple) and any(isinstance(x, list | tuple) or np.ndim(x) for x in X[:64])


def _holds_sequences(X: Any) -> bool:
    """Plain lists of numbers, all of one size, are the rows of one sequence, as NumPy reads them."""
    if not _is_nested(X):
        return isinstance(X, np.ndarray) and X.ndim == 3
    if not all(isinstance(row, list | tuple) for row in X) or len(set(map(len, X))) > 1:
        return True
    return _is_nested(X[0]) or (len(X[0]) > 1 and any(isinstance(x, str) for x in X[0]))


def _frames(sequence: Any, columns: Sequence[Any] | None, name: str) -> NDArray[Any]:
    if columns is not None and hasattr(sequence, "columns") and list(sequence.columns) != list(columns):
        if missing := [column for column in columns if column not in sequence.columns]:
            raise InputError(f"{name} lacks the columns {missing}; it has {list(sequence.columns)}")
        sequence = sequence[list(columns)]
    array = _array(sequence, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}; it must be (frames,) or (frames, features)")
    return array


def _array(values: Any, name: str) -> NDArray[Any]:
    """Each way to mark a missing value becomes NaN or None. A string is a sequence of characters."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(_with_nan(values.dtype)))
    try:
        array = np.asarray(list(values) if isinstance(values, str) else values)
    except ValueError as error:
        raise InputError(f"{name} is not an array: its rows differ in size") from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.asarray(values, object)  # or NaN would become the string "nan"
    if array.dtype == object and hasattr(values, "isna"):
        return np.where(np.asarray(values.isna()), np.nan, array)
    return array


def _with_nan(dtype: np.dtype[Any]) -> type:
    return float if dtype.kind in "biuf" else object


def _lengths(lengths: ArrayLike | None, frames: int) -> Ids | None:
    if lengths is None:
        return None
    sizes = np.asarray(lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 0).any():
        raise InputError(f"lengths is {lengths!r}; it must list whole numbers that are not negative")
    if sizes.sum() != frames:
        raise InputError(f"lengths sum to {sizes.sum()}, but X has {frames} frames")
    return sizes.astype(np.int64)
