"""Runs a routine over a batch: in parts on several threads, or on one team for a few large sequences."""

from __future__ import annotations

import array
import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rows import Ids
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.runtime import threads
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.jobs import Job, halt
from hyperdp.passes.runtime.routine import Routine
from hyperdp.passes.runtime.spans import count_spans, run_spans

_NANOSECONDS_A_PART = 100_000
"""The least work for one part. Waking a thread takes about half of this."""

_PARAMETER = int(Field.PARAMETER)
_MOST_PARTS, _LARGEST_TEAM = 64, 8


def run_batch(
    routine: Routine, batch: Batch, arrays: list[NDArray[Any]], first_choices: Ids | None, parameter: int
) -> int:
    """Run a batch and return its `Status`. `first_choices` is where each sequence records its path."""
    context = routine.context(arrays, batch.longest)
    context[_PARAMETER] = parameter
    if batch.is_batched:
        context[Field.STOP] = batch.count
    if batch.extent * routine.nanoseconds_a_frame < 2 * _NANOSECONDS_A_PART:
        return routine.run(context, 1, batch.lengths)
    job = routine.job(batch)
    is_one_whole = batch.count == 1 and (batch.lengths is None or batch.lengths[0].tolist() == batch.longest)
    if is_one_whole and (spans := count_spans(routine, batch.longest)) > 1:
        return run_spans(routine, context, arrays, spans, job)  # type: ignore[arg-type]
    least = max(_NANOSECONDS_A_PART, 16 * routine.nanoseconds_to_start)
    count = int(min(batch.count, _MOST_PARTS, job.nanoseconds // least))
    if count > 1:
        return _in_parts(routine, context, batch, count, arrays, first_choices, job)
    if not routine.is_shared or job.nanoseconds < 16 * _NANOSECONDS_A_PART:
        return routine.run(context, 1, batch.lengths, job)
    context[Field.ALL_STEPS] = job.steps()
    with threads.reserved(_LARGEST_TEAM) as team:
        return routine.run(context, team, batch.lengths, job)


def _in_parts(
    routine: Routine,
    context: array.array[int],
    batch: Batch,
    count: int,
    arrays: list[NDArray[Any]],
    first_choices: Ids | None,
    job: Job,
) -> int:
    """Split the batch among threads. Each part sums over its own sequences, and the parts are added in order.

    The split depends only on the amount of work, so the rounding is the same on any number of threads.
    """
    starts = np.arange(batch.count + 1) if batch.lengths is None else batch.starts
    bounds = sorted({*starts[:-1].searchsorted(np.arange(count) * starts[-1] / count).tolist(), batch.count})
    partials = {port: [np.empty_like(arrays[port]) for _ in bounds[1:]] for port in routine.sums}
    contexts = [context[:] for _ in bounds[1:]]
    waiting = iter(range(len(contexts)))

    def work_on(_rank: int) -> None:
        for part in waiting:
            mine, first = contexts[part], bounds[part]
            mine[Field.FIRST], mine[Field.STOP], mine[Field.START] = first, bounds[part + 1], starts[first]
            mine[Field.RECORDED] = 0 if first_choices is None else first_choices[first]
            for port, partial in partials.items():
                mine[port - len(arrays)] = id(partial[part])
            routine.run(mine, 1, batch.lengths)

    with threads.reserved(count) as workers:
        job.run(lambda: threads.together(workers, work_on, release=lambda: halt(contexts)), contexts)
    for port, partial in partials.items():
        routine.add.reduce(partial, out=arrays[port])
    return functools.reduce(operator.or_, (mine[Field.STATUS] for mine in contexts))
