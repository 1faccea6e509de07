"""Checks for batches with two lengths, whose charts count prefixes and so hold each length plus one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings.semiring import as_numbers, as_whole, first_entry


def whole_numbers(name: str, values: NDArray[Any], low: int, high: ArrayLike, used: ArrayLike = True) -> Ids:
    """`values` as integers, if each that is `used` lies from `low` to `high`. The others become `low`."""
    whole = np.where(used, as_whole(values), low)
    if (wrong := (whole < low) | (whole > high)).any():
        most = np.broadcast_to(high, wrong.shape)[wrong][0]
        raise InputError(
            f"{first_entry(name, values, wrong)}; it must be a whole number from {low} to {most}"
        )
    return whole


def checked_lengths(name: str, lengths: ArrayLike | None, count: int, room: int | tuple[int, ...]) -> Ids:
    """The lengths of `count` sequences, which by default fill their `room`."""
    shape = (count, *np.shape(room))
    array = np.broadcast_to(room, shape) if lengths is None else as_numbers(name, lengths)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}; for a batch of {count} it must be {shape}")
    return whole_numbers(name, array, 0, room)


def both_lengths(batch: Batch) -> Ids:
    """A row of two lengths for each sequence."""
    return (np.tile(batch.longest, (batch.count, 1)) if batch.lengths is None else batch.lengths) - 1
