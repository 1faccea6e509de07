"""The names of an estimator's states, as its labelled tables give them."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.inputs import is_tabular
from hyperdp.models.core.labelled_tables import PLAIN, Labelled, aligned

_TABLES = ("transition", "initial", "stop")
"""The first of these that has labels sets the order."""


def unlabelled(
    arguments: dict[str, Any], known: list[str] | None = None
) -> tuple[list[str] | None, dict[str, Any]]:
    """The names of the states, and the arguments with each labelled table as an array in that order.

    The order is `known` if given, and else that of the tables. Integer labels are state numbers, not names.
    """
    if {*map(type, map(arguments.get, _TABLES))} <= PLAIN:
        return known, arguments
    tables = {
        name: _from_dict(name, table) if isinstance(table, Mapping) else table
        for name in _TABLES
        if is_tabular(table := arguments.get(name)) or isinstance(table, Mapping)
    }
    if not tables:
        return known, arguments
    names, arrays = aligned(tables, known)
    if names is None or all(isinstance(name, str) for name in names):
        return names, arguments | arrays
    in_order = list(range(len(names)))
    if not all(isinstance(name, numbers.Integral) for name in names) or sorted(names) != in_order:
        raise InputError(
            f"{next(iter(tables))} labels the states {names}; the labels must be strings, "
            f"or the numbers from 0 to {len(names) - 1}"
        )
    return None, arguments | aligned(tables, in_order)[1]


def as_dicts(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, ready to save: a labelled table becomes a dict, or an array if labelled by number."""
    names, plain = unlabelled(arguments)
    if names is None:
        return plain

    def by_name(table: Any) -> Any:
        return dict(zip(names, map(by_name, table), strict=True)) if np.ndim(table) else float(table)

    return {name: x if x is arguments[name] else by_name(x) for name, x in plain.items()}


def _from_dict(name: str, table: Mapping[Any, Any]) -> Labelled:
    """From `{state: p}`, or for a transition `{from: {to: p}}`, where a move that is left out has 0."""
    states = list(table)
    if name != "transition":
        return Labelled(np.fromiter(table.values(), object), [states])
    for state, row in table.items():
        if not isinstance(row, Mapping) or not row.keys() <= table.keys():
            raise InputError(
                f"transition[{state!r}] is {row!r}; it must be a dict of probabilities by state, of {states}"
            )
    moves = np.fromiter((row.get(state, 0.0) for row in table.values() for state in states), object)
    return Labelled(moves.reshape(len(states), len(states)), [states, states])
