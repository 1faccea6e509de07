"""Runs a routine over a batch: in parts on several threads, or on one team for a few large sequences."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rows import Ids
from hyperdp.passes import threads
from hyperdp.passes.batch import Batch
from hyperdp.passes.kernels.frame import Field
from hyperdp.passes.routine import Routine

_NANOSECONDS_A_PART = 100_000
"""Waking a thread takes about half of this."""

_MOST_PARTS, _LARGEST_TEAM = 64, 8


def run_batch(
    routine: Routine,
    frame: list[int],
    batch: Batch,
    sums: Iterable[tuple[int, NDArray[np.float64]]],
    choices: Ids | None = None,
) -> int:
    """Returns the `Status`. `sums` are the ports and arrays of results that add up over the sequences.

    `choices` says where each sequence may start to record its best path.

    Each part sums its own sequences, and the parts are added in order. Their bounds depend on the work
    alone, so the rounding is the same on any number of threads.
    """
    frames = batch.count * max(batch.longest, default=1) if batch.lengths is None else int(batch.starts[-1])
    work = frames * routine.nanoseconds_a_frame
    if work < 2 * _NANOSECONDS_A_PART:
        return routine.run(frame)
    count = int(
        min(batch.count, _MOST_PARTS, work // max(_NANOSECONDS_A_PART, 16 * routine.nanoseconds_to_start))
    )
    if count <= 1:
        with threads.reserved(_LARGEST_TEAM if routine.is_shared else 1) as team:
            return routine.run(frame, team)
    starts = np.arange(batch.count + 1) if batch.lengths is None else batch.starts
    bounds = [
        *np.unique(starts[:-1].searchsorted(np.arange(count) * starts[-1] / count)).tolist(),
        batch.count,
    ]
    partials = [(port, total, np.empty((count, *total.shape))) for port, total in sums]
    waiting, statuses = iter(range(len(bounds) - 1)), [0]

    def work_on(_rank: int) -> None:
        for part in waiting:
            mine, first = frame.copy(), bounds[part]
            mine[Field.FIRST], mine[Field.STOP], mine[Field.START] = (
                first,
                bounds[part + 1],
                int(starts[first]),
            )
            mine[Field.RECORDED] = 0 if choices is None else int(choices[first])
            for port, _total, partial in partials:
                mine[port] = partial[part : part + 1].ctypes.data
            statuses.append(routine.run(mine))

    with threads.reserved(count) as workers:
        threads.together(workers, work_on, release=lambda: list(waiting))
    for _port, total, partial in partials:
        partial[: len(bounds) - 1].sum(axis=0, out=total)
    return functools.reduce(operator.or_, statuses)
