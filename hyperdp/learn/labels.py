"""The known states of frames, read from `y` in any layout that `X` may have."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.learn.observations import Observations, as_array, blame, is_nested

MIXED_LABELS = "y must hold only state numbers or only strings, with -1, NaN or None where unknown"


def read_labels(y: Any, observations: Observations) -> tuple[Ids, list[str] | None]:
    """A state for each frame, -1 where it is unknown, and the sorted names if the labels are strings."""
    if observations.is_split and is_nested(y) and len(y) == len(observations.sizes):
        return read_label_sequences(y, observations)
    return _states([_label_array(y, "y", len(observations.values))])


def read_label_sequences(y: Sequence[Any], observations: Observations) -> tuple[Ids, list[str] | None]:
    """As `read_labels`, from the labels of each sequence, or None for one that has none."""
    pairs = enumerate(zip(y, observations.sizes.tolist(), strict=True), observations.first)
    arrays = [np.full(size, -1) if x is None else _label_array(x, f"y[{k}]", size) for k, (x, size) in pairs]
    try:
        return _states(arrays or [np.empty(0)])
    except InputError:
        blame(lambda array: _states([array]), arrays, observations.first)
        raise


def check_same_order(X: Any, y: Any) -> None:
    """Labels are read by position, which is not what a series means that lists X's rows in another order."""
    if isinstance(X, list | tuple) and is_nested(y):
        for sequence, labels in zip(X, y, strict=False):
            check_same_order(sequence, labels)
    elif (
        hasattr(X, "iloc") and hasattr(y, "iloc") and not X.index.equals(y.index) and {*X.index} == {*y.index}
    ):
        raise InputError(
            "y has the index of X in another order: pass y.loc[X.index], or y.to_numpy() for positions"
        )


def _label_array(labels: Any, name: str, size: int) -> NDArray[Any]:
    array = as_array(labels, name)
    if array.shape != (size,):
        raise InputError(
            f"{name} has shape {array.shape}; with one label per frame it must be {(size,)}. "
            "The lengths of sequences are passed as lengths=..."
        )
    return array


def _states(arrays: list[NDArray[Any]]) -> tuple[Ids, list[str] | None]:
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
        raise InputError(MIXED_LABELS)
    return (np.array([index.get(x, -1) for x in labels]), classes) if classes else (_numbered(rest), None)


def _numbered(labels: ArrayLike) -> Ids:
    given = np.asarray(labels, float)
    states = np.where(np.isnan(given), -1, given)
    if (wrong := (states < -1) | (states > 2**31) | (states != np.floor(states))).any():
        raise InputError(
            f"y is {given[wrong][0]:g} at frame {wrong.argmax()}; it must be a state, or -1 if unknown"
        )
    return states.astype(np.int64)
