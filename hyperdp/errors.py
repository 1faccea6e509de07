"""The exceptions that hyperdp raises."""

from __future__ import annotations


class InputError(ValueError):
    """An argument has the wrong shape, type or value."""


class ChartError(InputError):
    """A chart sets an item twice, uses one before it is set, or indexes outside a grid."""


class NoPathError(ValueError):
    """Every structure is forbidden.

    `sequence` is the index in the batch and `position` the first one that nothing reaches,
    each None where it does not apply.
    """

    def __init__(self, message: str, sequence: int | None = None, position: int | None = None) -> None:
        super().__init__(message)
        self.sequence = sequence
        self.position = position
