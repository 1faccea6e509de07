"""The exceptions that hyperdp raises."""

from __future__ import annotations

import numbers


class InputError(ValueError):
    """An argument has the wrong shape, type or value."""


class ChartError(InputError):
    """A chart sets an item twice, uses one before it is set, or indexes outside a grid."""


class TooLargeError(InputError, MemoryError):
    """A request needs more memory than the process has, or passes a limit on size."""


class NoPathError(ValueError):
    """Every structure is forbidden.

    Parameters
    ----------
    message : str
        What has no path.
    sequence : int, optional
        The index of the sequence in the batch. Kept as an attribute, which is None where it does not apply.
    position : int, optional
        The first position that no path reaches. Kept likewise.
    """

    def __init__(self, message: str, sequence: int | None = None, position: int | None = None) -> None:
        super().__init__(message)
        self.sequence = sequence
        self.position = position


def at_least(least: int, name: str, value: object) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
    return int(value)
