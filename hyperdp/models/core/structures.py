"""The two forms in which users give a structure of a chain or a duration model: states, or segments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from hyperdp.errors import InputError

Form = Literal["states", "segments"]


@dataclass(frozen=True)
class Named:
    """An array whose form the user has named, so that it need not be told from its shape and values."""

    form: Form
    values: Any


def one_structure(structure: Any, states: Any, segments: Any) -> tuple[Form | None, Any]:
    """The one argument of `log_prob` that was given, and its form if the keyword names one."""
    forms: dict[Form | None, Any] = {None: structure, "states": states, "segments": segments}
    given = [(form, values) for form, values in forms.items() if values is not None]
    if len(given) != 1:
        raise InputError("log_prob takes exactly one of a structure, states= and segments=")
    return given[0]


def named(form: Form | None, values: Any) -> Any:
    return values if form is None else Named(form, values)
