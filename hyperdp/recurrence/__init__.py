"""From a Python function to rules: write the loop, and get a `Distribution`."""

from hyperdp.recurrence.function import Recurrence, recurrence
from hyperdp.recurrence.memo import memo
from hyperdp.recurrence.python import grid, maximum, minimum

__all__ = ["Recurrence", "grid", "maximum", "memo", "minimum", "recurrence"]
