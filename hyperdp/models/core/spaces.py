"""What the entries of a user's tables are: log scores, probabilities or costs."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hyperdp.models.core.maps import TableMap, Tables
from hyperdp.passes.api.weights import logs_of
from hyperdp.semirings import Domain, Semiring, Viterbi
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

Space = Literal["log", "probability"]
PROBABILITIES = Semiring(
    "Probabilities",
    zero=0.0,
    one=1.0,
    plus=Viterbi.plus,
    times=Viterbi.times,
    domain=Domain(
        0.0, Viterbi.domain.high, description="finite and not negative, since space is 'probability'"
    ),
)


class Logs(TableMap):
    """From probabilities to log scores. The derivative at a probability of 0 is taken to be 0."""

    def forward(self, tables: Arrays) -> Arrays:
        return {name: logs_of(table) for name, table in tables.items()}

    def jvp(self, tables: Arrays, tangents: Arrays) -> Tables:
        return {k: np.divide(x, tables[k], out=0 * x, where=tables[k] > 0) for k, x in tangents.items()}

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        return self.jvp(tables, cotangents)

    def hvp(self, tables: Arrays, cotangents: Tables, tangents: Arrays) -> Tables:
        changes = self.jvp(tables, tangents)
        return self.jvp(tables, {name: -x * changes[name] for name, x in cotangents.items()})


class Negation(TableMap):
    """From costs to log scores."""

    is_linear = True

    def forward(self, tables: Arrays) -> Tables:
        return {name: np.asarray(-as_float64(table)) for name, table in tables.items()}

    def jvp(self, tables: Arrays, tangents: Arrays) -> Tables:
        return self.forward(tangents)

    def vjp(self, tables: Arrays, cotangents: Tables) -> Tables:
        return self.forward(cotangents)


def row_tops(scores: Floats) -> Floats:
    """What to subtract from each row so that its largest score is 0; nothing, if that is not finite."""
    tops = scores.max(axis=-1, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(tops), tops, 0.0)


def is_below_infinity(table: NDArray[Any]) -> bool:
    """False for NaN too. `argmax` starts up faster than `max`, but copies a strided array."""
    if table.dtype.hasobject:
        table = as_float64(table)
    if table.size > 4096:
        once = table[tuple(slice(None if stride else 1) for stride in table.strides)]  # if it is broadcast
        return float(once.max()) < math.inf
    return not table.size or float(table.item(table.argmax())) < math.inf
