"""Data frames and series as tables: aligned by the names of the states."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from hyperdp.errors import InputError

_PLAIN = {np.ndarray, list, type(None)}


def aligned(
    tables: dict[str, Any], known: list[Any] | None = None
) -> tuple[list[Any] | None, dict[str, Any]]:
    """The names of the states, if any table has them, and the tables in that order.

    The order is `known`, or that of the first table with names, so plain arrays must follow it.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None or {*map(type, tables.values())} <= _PLAIN:
        return known, tables
    states, source, ordered = known, "the model", dict(tables)
    for name, table in tables.items():
        if not isinstance(table, pandas.DataFrame | pandas.Series):
            continue
        axes = {"emission": [1], "transition": [0, 1], "duration": [0]}.get(name, [table.ndim - 1])
        for axis in (axis for axis in axes if axis < table.ndim):
            names = ordered[name].axes[axis]
            if states is None:
                states, source = names, name
            if not names.is_unique or set(names) != set(states):
                where = f"{name}.{'columns' if axis else 'index'}"
                raise InputError(
                    f"{where} is {list(names)}; it must name each state of {source} once: {list(states)}"
                )
            ordered[name] = ordered[name].reindex(states, axis=axis)
    return None if states is None else list(states), ordered


def is_reordered(names: Any, others: Any) -> bool:
    """Whether two lists hold the same names, each once, in different orders."""
    if names is None or others is None or list(names) == list(others):
        return False
    return set(names) == set(others) and len(names) == len(others) == len(set(names))


def names_of(table: Any, axis: int) -> list[Any] | None:
    """The labels along one axis, if the table is a data frame."""
    pandas = sys.modules.get("pandas")
    return list(table.axes[axis]) if pandas and isinstance(table, pandas.DataFrame) else None


def with_columns(table: Any, names: list[Any] | None) -> Any:
    """A data frame whose columns are these names, in this order. Any other table stays as it is."""
    return table.reindex(names, axis=1) if is_reordered(names_of(table, 1), names) else table
