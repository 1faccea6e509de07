"""The tables and chunks of a stream, as checked log scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.models.core.spaces import PROBABILITIES, Space
from hyperdp.models.sequence.chain import chain
from hyperdp.models.sequence.semi_markov import semi_markov
from hyperdp.models.sequence.transitions import Moves, is_sparse
from hyperdp.passes.api.weights import logs_of
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.semirings.semiring import Floats, as_numbers, first_entry


def log_tables(given: dict[str, Any], space: Space | None) -> tuple[Moves, dict[str, Floats]]:
    """The form of the transitions and copies of the tables, as the offline models read and check them."""
    transition = given["transition"]
    shape = (transition if is_sparse(transition) else as_numbers("transition", transition)).shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise InputError(
            f"transition has shape {shape}; it must be (states, states), the same at every frame"
        )
    frame = np.ones((1, shape[0]))
    if given["duration"] is not None:
        if (lengths := as_numbers("duration", given["duration"])).ndim != 2:
            raise InputError(f"duration has shape {lengths.shape}; it must be (states, lengths)")
        model: Any = semi_markov(frame, **given, censor="right", space=space)
    elif given["tail"] is None:
        model = chain(frame, given["transition"], given["initial"], space=space)
    else:
        raise InputError("tail extends duration, which is None; pass both or neither")
    tables = {name: as_logs(name, table, "log") for name, table in model.log_scores().items()}
    for name, table in tables.items():
        if (wrong := table >= -FORBIDDEN).any():
            raise InputError(
                f"{first_entry(name, table, wrong)}; it is too large for its sums to keep a digit"
            )
    return model.codec.given.moves, tables


def as_logs(name: str, table: NDArray[Any], space: Space | None) -> Floats:
    if space != "probability":
        Log.check(name, table)
        return np.ascontiguousarray(unmasked(table))
    PROBABILITIES.check(name, table)
    return np.ascontiguousarray(logs_of(table))
