"""Where the segments of a chain or a duration model begin, and how long they last."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.models.constraints.constrained import Constrained
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.labelled_tables import Labelled
from hyperdp.models.segmented import Segmented, centred_weights
from hyperdp.models.sequence.chain import Chain
from hyperdp.models.sequence.semi_markov import SemiMarkov, semi_markov
from hyperdp.models.sequence.transitions import FIXED
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats


def boundary_probabilities(model: Segmented) -> Floats:
    """For each frame, the posterior probability that one segment gives way to another there; 0 at frame 0."""
    changes = model.segment_starts()[1:].sum(axis=1)
    return np.concatenate([[0.0], changes.clip(0, 1)])


def expected_durations(model: Segmented, longest: int) -> Floats:
    """By state and length, the expected number of segments. The last column holds `longest` or more."""
    free, given = free_model(model), model.codec.given
    if given.moves != FIXED if isinstance(free, Chain) else "duration" in given.per_frame:
        raise InputError("durations are plotted from a dense table that is the same at every frame")
    if isinstance(free, Chain):
        free = _with_durations(free, longest)
        model = Constrained(free, model.constraints) if isinstance(model, Constrained) else free
    # On the bare chart, the tables that censoring derives pass none of their counts back to `duration`.
    bare = Distribution[object](model.graph, centred_weights(model).tables(Log))
    counts = np.zeros((given.count, longest))
    states = model.copies.originals[0] if isinstance(model, Constrained) else np.arange(given.count)
    np.add.at(counts, states, _pooled(bare.marginals("duration").duration, longest))
    return counts


def free_model(model: Segmented) -> Segmented:
    return model.free if isinstance(model, Constrained) else model


def assumed_durations(model: Segmented, longest: int) -> Floats:
    """The same as probabilities, before any frame is seen. NaN where the weights have no finite sum."""
    tables = {name: unmasked(table) for name, table in model.log_scores().items() if name != "emission"}
    with np.errstate(divide="ignore", invalid="ignore"):
        if "duration" not in tables:
            tail = tables["transition"].diagonal() - np.logaddexp.reduce(tables["transition"], axis=1)
            duration = _geometric(tail, longest)
        else:
            duration, tail = tables["duration"], tables.get("tail", -np.inf)
        duration[:, -1] -= np.log(-np.expm1(tail))
        return _pooled(np.exp(duration - np.logaddexp.reduce(duration, axis=1, keepdims=True)), longest)


def _with_durations(model: Chain, longest: int) -> SemiMarkov:
    """The same distribution, with each run of a state as one segment."""
    tables = model.log_scores()
    stay = unmasked(tables["transition"].diagonal())
    moves, lasts = np.where(np.eye(len(stay)), -np.inf, tables["transition"]), _geometric(stay, longest)
    emission: Any = Labelled(tables["emission"], [None, model.state_names])
    return semi_markov(emission, moves, lasts, tables["initial"], tables["final"], tail=stay)


def _geometric(stay: Floats, longest: int) -> Floats:
    """The log scores of 0, 1, 2, ... stays."""
    return np.column_stack([np.zeros(len(stay)), np.outer(stay, np.arange(1, longest))])


def _pooled(by_length: Floats, longest: int) -> Floats:
    return np.add.reduceat(by_length, np.arange(longest), axis=1)
