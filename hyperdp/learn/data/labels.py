"""The known states of frames, read from `y` in any layout that `X` may have."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_array, index_of, ordered_categories
from hyperdp.learn.data.observations import Observations, blame, is_nested
from hyperdp.semirings.semiring import Floats

MIXED_LABELS = "y must hold only state numbers or only strings, with -1, NaN or None where unknown"


class KnownStates(NamedTuple):
    """A state for each frame, or -1 if unknown. If the labels are strings, `states` indexes `names`."""

    states: Ids
    names: list[str] | None
    orders: frozenset[tuple[str, ...]]
    """The categories of each ordered categorical among the labels."""


def read_labels(y: Any, observations: Observations) -> KnownStates:
    if observations.is_split and is_nested(y) and len(y) == len(observations.sizes):
        return read_label_sequences(y, observations)
    return KnownStates(*_states([_label_array(y, "y", len(observations.values))]), _orders([y]))


def read_label_sequences(y: Sequence[Any], observations: Observations) -> KnownStates:
    """As `read_labels`, from the labels of each sequence, or None for one that has none."""
    pairs = enumerate(zip(y, observations.sizes.tolist(), strict=True), observations.first)
    arrays = [np.full(size, -1) if x is None else _label_array(x, f"y[{k}]", size) for k, (x, size) in pairs]
    try:
        return KnownStates(*_states(arrays or [np.empty(0)]), _orders(y))
    except InputError:
        blame(lambda array: _states([array]), arrays, observations.first)
        raise


def check_same_order(X: Any, y: Any) -> None:
    """Refuses a series `y` that has the index of `X` in another order, since labels are read by position."""
    if isinstance(X, list | tuple) and is_nested(y):
        for sequence, labels in zip(X, y, strict=False):
            check_same_order(sequence, labels)
        return
    rows, labelled = index_of(X), index_of(y)
    if rows is not None and labelled is not None and not rows.equals(labelled) and {*rows} == {*labelled}:
        raise InputError(
            "y has the index of X in another order: pass y.loc[X.index], or y.to_numpy() for positions"
        )


def state_order(seen: set[str], orders: set[tuple[str, ...]], of_tables: list[str] | None) -> list[str]:
    """The names of the states, in the order of the labelled tables, else of the categories, else sorted."""
    if of_tables is None and len(orders) > 1:
        one, other, *_ = map(list, sorted(orders))
        raise InputError(f"y has the ordered categories {one} and {other}; all sequences must have the same")
    names = of_tables or list(next(iter(orders), sorted(seen)))
    if unknown := sorted(seen.difference(names)):
        source = "its ordered categories" if of_tables is None else "the states that the tables name"
        raise InputError(f"y holds {unknown[0]!r}, which is not among {source}: {names}")
    return names


def refuse_forbidden_move(
    labels: Ids, failure: NoPathError, tables: dict[str, Floats], names: list[str] | None
) -> None:
    """If the labels need a transition of probability zero, raises a `NoPathError` that names it."""
    assert failure.position is not None
    frame, known = failure.position, np.flatnonzero(labels[: failure.position] >= 0)
    if frame < len(labels) and labels[frame] < 0:
        return

    def state(frame: int) -> str:
        number = int(labels[frame])
        return f"{repr(names[number]) if names else f'state {number}'} at frame {frame}"

    if frame == len(labels):
        if "stop" not in tables or labels[-1] < 0 or tables["stop"][labels[-1]]:
            return
        fault = f"y ends in {state(frame - 1)}, which stop forbids"
    elif len(known):
        start = int(known[-1])
        source = np.arange(len(tables["transition"])) == labels[start]
        if _reached(source, tables["transition"], frame - start)[labels[frame]]:
            return
        fault = f"y moves from {state(start)} to {state(frame)}, which transition forbids"
    else:
        if _reached(tables["initial"] > 0, tables["transition"], frame)[labels[frame]]:
            return
        cause = "initial and transition forbid" if frame else "initial forbids"
        fault = f"y starts with {state(frame)}, which {cause}"
    if names:
        fault += f". The states' order is {names}; an ordered categorical y or a labelled table sets it"
    where = "" if failure.sequence is None else f"in sequence {failure.sequence}, "
    raise NoPathError(where + fault, failure.sequence, frame) from None


def _reached(states: NDArray[np.bool_], transition: Floats, steps: int) -> NDArray[np.bool_]:
    for _ in range(steps):
        states = np.asarray(transition[states].any(axis=0))
    return states


def _orders(y: Sequence[Any]) -> frozenset[tuple[str, ...]]:
    """The categories of each ordered categorical of strings. Numeric labels are just state numbers."""
    each = filter(None, map(ordered_categories, y))
    return frozenset(tuple(names) for names in each if all(isinstance(name, str) for name in names))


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
