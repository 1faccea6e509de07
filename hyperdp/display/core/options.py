"""Parses the options that lattices, charts and plots share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core.text import as_text
from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import Distribution

MOST_CELLS = 10_000


def require_single(model: Distribution[Any]) -> None:
    if model.batched:
        raise InputError(
            "a picture shows one sequence, and this is a batch; choose one, as in model[0].draw()"
        )


def require_subclass(formatter: object, base: type) -> None:
    if not (isinstance(formatter, type) and issubclass(formatter, base)):
        raise InputError(f"formatter must be a subclass of {base.__name__}: the class, not an instance")


def named_paths(model: Distribution[Any], paths: Mapping[str, Any] | None, noun: str) -> Mapping[str, Any]:
    """The paths to mark, by name. The default is the best one, called "best <noun>" in the legend."""
    if not isinstance(paths, Mapping | None):
        raise InputError(f"paths must map names to {noun}s, as in {{'gold': gold, 'best': model.best()}}")
    return {f"best {noun}": model.best()} if paths is None else paths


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


def threshold_of(threshold: float | None, default: float) -> float:
    if threshold is None:
        return default
    if not 0 <= threshold <= 1:
        raise InputError(f"threshold is {threshold}; it must be a probability, from 0 to 1")
    return threshold


def names_of(
    argument: str, names: Sequence[object] | None, count: int, shown: Sequence[int]
) -> dict[int, str]:
    """The text of each index in `shown`, from the `count` names given as `argument`."""
    listed: Sequence[object] = range(count) if names is None else list(names)
    if len(listed) != count:
        raise InputError(
            f"{argument} has {len(listed)} entries; the model has {count} {argument}, one for each"
        )
    return {index: as_text(listed[index]) for index in shown}


def states_of(paths: Mapping[str, Any], T: int, N: int) -> list[Ids]:
    """For each of `paths`, its state at each of `T` positions."""
    routes = []
    for name, path in paths.items():
        states = np.asarray(getattr(path, "states", path))
        if states.shape != (T,) or not np.isin(states, np.arange(N)).all():
            raise InputError(f"paths[{name!r}] must be a result of best(), or {T} states from 0 to {N - 1}")
        routes.append(states.astype(np.int64))
    return routes
