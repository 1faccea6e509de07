"""Data frames and series as tables: aligned by the names of the states."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.inputs import as_array, column_names, index_of, is_tabular, text_columns

PLAIN = {np.ndarray, list, type(None)}
"""Types that have no labels, and are quick to tell."""
_STATE_AXES = {"emission": [1], "transition": [0, 1], "duration": [0]}
"""In other tables, the states lie along the last axis."""


class Labelled(NamedTuple):
    """A table, with the labels along each axis, or None for an axis that has none."""

    values: NDArray[Any]
    axes: list[list[Any] | None]


def read_labelled(
    name: str, table: Any, *, has_named_rows: bool = False, is_square: bool = False
) -> Labelled:
    """A data frame or a series as numbers and labels.

    With `has_named_rows`, one column of strings may name the rows, since only pandas has an index.
    With `is_square`, rows that have no names are those of the columns, in the same order.
    """
    index, columns = index_of(table), column_names(table)
    if columns is None:
        return Labelled(as_array(table, name), [None if index is None else list(index)])
    rows = list(index) if has_named_rows and index is not None else None
    if has_named_rows and len(texts := text_columns(table, name)) == 1:
        rows = as_array(table, name, texts)[:, 0].tolist()
        columns.remove(texts[0])
    values = as_array(table, name, columns)
    if columns == [f"column_{k}" for k in range(len(columns))]:  # polars' default, where pandas counts
        columns = list(range(len(columns)))
    if is_square and len(values) == len(columns):
        is_default = rows == list(range(len(values))) and set(rows).isdisjoint(columns)
        rows = columns if rows is None or is_default else rows
    return Labelled(values, [rows, columns])


def aligned(
    tables: dict[str, Any], known: list[Any] | None = None
) -> tuple[list[Any] | None, dict[str, Any]]:
    """The names of the states, if any table has them, and the tables in that order.

    The order is `known`, or that of the first table with names, so plain arrays must follow it.
    """
    if {*map(type, tables.values())} <= PLAIN:
        return known, tables
    states, source, ordered = known, "the model", dict(tables)
    for name, table in tables.items():
        if is_tabular(table):
            has_named_rows = 0 in _STATE_AXES.get(name, ())
            table = read_labelled(name, table, has_named_rows=has_named_rows, is_square=name == "transition")
        if not isinstance(table, Labelled):
            continue
        values, axes = table
        for axis, names in enumerate(axes):
            if names is None or axis not in _STATE_AXES.get(name, [len(axes) - 1]):
                continue
            if states is None:
                states, source = names, name
            if len(set(names)) < len(names) or set(names) != set(states):
                where = f"{name}.{'columns' if axis else 'index'}"
                raise InputError(f"{where} is {names}; it must name each state of {source} once: {states}")
            values = _taken(values, axis, names, states)
        ordered[name] = values
    return states, ordered


def is_reordered(names: Any, others: Any) -> bool:
    """Whether two lists hold the same names, each once, in different orders."""
    if names is None or others is None or list(names) == list(others):
        return False
    return set(names) == set(others) and len(names) == len(others) == len(set(names))


def in_order(table: Labelled, orders: list[list[Any] | None]) -> NDArray[Any]:
    """The values, with each axis put in its order if that lists the axis' own labels."""
    values = table.values
    for axis, (names, order) in enumerate(zip(table.axes, orders, strict=False)):
        if names and order and is_reordered(names, order):
            values = _taken(values, axis, names, order)
    return values


def _taken(values: NDArray[Any], axis: int, names: list[Any], order: list[Any]) -> NDArray[Any]:
    places = {name: place for place, name in enumerate(names)}
    return values if names == order else values.take([places[name] for name in order], axis)
