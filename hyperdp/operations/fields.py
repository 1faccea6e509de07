"""Typed access to the JSON of a file that is not trusted."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from hyperdp.errors import InputError
from hyperdp.graph.symbolic.affine import LARGEST

Kind = TypeVar("Kind")

MOST_AXES = 32
"""The most axes that a grid, a rule or a clause in a file may have."""

_MOST_LEVELS = 128
"""Formulas are walked by recursion, so they must stay well within Python's stack."""


def typed(value: Any, kind: type[Kind], what: str) -> Kind:
    if type(value) is not kind:
        raise InputError(f"{what} is {json.dumps(value)[:40]}; it must be of type {kind.__name__}")
    return value


def integer(value: Any, largest: int = LARGEST) -> int:
    if abs(typed(value, int, "a number")) > largest:
        raise InputError(f"the number {value} is too large")
    return int(value)


def field(record: Any, name: str, kind: type[Kind]) -> Kind:
    if name not in typed(record, dict, f"the owner of {name}"):
        raise InputError(f"{name} is missing")
    return typed(record[name], kind, name)


def optional(record: dict[str, Any], name: str, kind: type[Kind]) -> Kind | None:
    return None if record.get(name, ...) is None else field(record, name, kind)


def few(record: Any, name: str) -> list[Any]:
    if len(entries := field(record, name, list)) > MOST_AXES:
        raise InputError(f"{name} has {len(entries)} axes; the most is {MOST_AXES}")
    return entries


def some(record: Any, name: str) -> list[Any]:
    if not (entries := field(record, name, list)):
        raise InputError(f"{name} is empty")
    return entries


def require_shallow(header: dict[str, Any]) -> None:
    level: list[Any] = [header]
    for _ in range(_MOST_LEVELS):
        parts = (x for owner in level for x in (owner.values() if isinstance(owner, dict) else owner))
        level = [x for x in parts if isinstance(x, dict | list)]
    if level:
        raise InputError(f"a formula is nested too deeply: a file holds at most {_MOST_LEVELS} levels")
