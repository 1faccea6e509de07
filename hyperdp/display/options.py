"""The options that lattices and charts read alike."""

from __future__ import annotations

from typing import Any

from hyperdp.errors import InputError


def positions_in(window: Any, count: int) -> range:
    """`window` is a slice's start and stop, so it may count from the end or reach beyond it."""
    try:
        start, stop = window
        positions = range(count)[start:stop]
    except (TypeError, ValueError):
        raise InputError(f"window is {window!r}; it must be two integers, (start, stop)") from None
    if not positions:
        raise InputError(f"window {window} holds none of the {count} positions")
    return positions


def check_threshold(threshold: float) -> float:
    """`threshold`, if it is a probability."""
    if not 0 <= threshold <= 1:
        raise InputError(f"threshold is {threshold}; it must be a probability, from 0 to 1")
    return threshold
