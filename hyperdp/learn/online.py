"""The online decoder of an estimator, which is fed observations."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.data.observations import read_observations
from hyperdp.learn.em.parameters import Parameters
from hyperdp.models.online.censored import LeftCensoredDecoder
from hyperdp.models.online.decoder import OnlineDecoder
from hyperdp.semirings.semiring import Floats


def decoder_of(parameters: Parameters, columns: Any, max_lag: int | None) -> OnlineDecoder:
    tables, emissions = parameters.logs(), parameters.emissions
    if tables.pop("final", None) is not None:
        raise InputError("a stream has no end to score, so a model with stop cannot decode online")

    def log_density(chunk: Any) -> Floats:
        if isinstance(chunk, Sized) and not len(chunk):
            return np.empty((0, len(tables["initial"])))
        return emissions.log_density(emissions.encode(read_observations(chunk, None, columns).values))

    if parameters.censors_left:
        return LeftCensoredDecoder(tables, max_lag, log_density)
    return OnlineDecoder(**tables, max_lag=max_lag, space="log", emissions=log_density)
