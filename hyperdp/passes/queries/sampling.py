"""Exact samples: one inside pass for each sequence, then a random walk for each sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.walk import State
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.queries.walks import (
    BYTES_AN_OBJECT,
    RESULTS,
    STATE,
    Session,
    Walked,
    require_structures,
)
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats

_TRIAL_DRAWS = 16


def samples(problem: Problem, count: int, seed: Any) -> tuple[Floats, Walked]:
    """The totals, and `count` exact samples for each sequence. Results have a first axis over the samples."""
    batch, session = problem.batch, Session(problem, Log, "sample")
    objects = batch.is_batched if problem.picks else batch.count
    require_structures(count, 24 * batch.count + session.bytes_of_picks() + objects * BYTES_AN_OBJECT)
    try:
        seeds = np.random.default_rng(seed).integers(2**63, size=batch.count)
    except (TypeError, ValueError):
        raise InputError(
            f"seed is {seed!r}; it must be an integer from 0, a NumPy generator or None"
        ) from None
    state, walks, picks = np.zeros(State.ROUTE + 1), np.zeros((count, batch.count, 3)), session.picks(count)
    choices = [np.empty((0, session.width), np.int64)] * batch.count
    session.connect(STATE, state, np.zeros(0), walks, *picks.values())

    def draw(sequence: int, is_empty: bool) -> None:
        if not (is_empty or picks) and count > 64 * _TRIAL_DRAWS:  # a few show how long a path is
            state[State.ROOM], state.view(np.int64)[State.SEED] = 0, seeds[sequence]
            session.walk(state, _TRIAL_DRAWS)
            require_structures(count, 8 * session.width * session.context[Field.RECORDED] / _TRIAL_DRAWS)
        while not is_empty:
            session.connect(RESULTS, *([] if picks else [choices[sequence]]))
            state[State.ROOM], state.view(np.int64)[State.SEED] = len(choices[sequence]), seeds[sequence]
            session.walk(state, count)
            if session.context[Field.RECORDED] <= len(choices[sequence]):
                break
            require_structures(count, 8 * session.width * session.context[Field.RECORDED] / count)
            choices[sequence] = np.empty((session.context[Field.RECORDED], session.width), np.int64)

    session.for_each(draw, count)
    if picks:
        return session.totals, Walked(walks[..., 2], picks)
    whole = Recorded.of(batch, choices)
    first, stop = (walks[..., k].astype(np.int64) + whole.first for k in range(2))
    sequences = np.broadcast_to(whole.sequences, first.shape)
    return session.totals, Walked(walks[..., 2], Recorded(batch, whole.choices, first, stop, sequences))
