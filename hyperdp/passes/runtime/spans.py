"""Sums over one long sequence on several threads, for any chart that runs in stretches along one length.

The stretches are divided into spans by their number alone. Each span warms up on the stretch before it from a
guess, and going back, on the stretch after it. It counts once that agrees with its neighbour's true end;
otherwise it runs again from there.
"""

from __future__ import annotations

import array
import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.runtime import threads
from hyperdp.passes.runtime.checkpointing import ALL_COLUMNS, SHIFT, Course, Rows, Stretched, write
from hyperdp.passes.runtime.jobs import Job, halt
from hyperdp.passes.runtime.routine import Routine
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats

FEWEST_STRETCHES, _MOST_SPANS = 32, 8
"""For each span, so that its warm-ups cost little."""

_JOIN = 1e-13
"""The largest gap at a join: relative for each weight, and absolute for each posterior."""


def count_spans(routine: Routine, lengths: list[int]) -> int:
    """A power of two, or less than 2 if the routine cannot run in spans."""
    if not (isinstance(routine, Stretched) and routine.timeline.is_linear and routine.ring is Log):
        return 0
    if (
        routine.is_shared
        or routine.backward not in (None, "mass")
        or any(x[0] == "count" for x in routine.ports)
    ):
        return 0
    most = routine.end(lengths) // routine.timeline.stretch // FEWEST_STRETCHES
    return min(1 << int(most).bit_length() >> 1, _MOST_SPANS)


class _Span(Course):
    """Some stretches, with a context of their own, and arrays for their part of each sum.

    For a backward pass it has its own storage too. Otherwise it borrows that of the thread that runs it.
    """

    entry: Floats
    exit: Floats
    """The weights that are carried into it, and out of it."""
    lent: dict[int, Floats]
    """By thread, the storage to use in place of that thread's own."""

    def __init__(
        self, routine: Stretched, context: array.array[int], arrays: list[NDArray[Any]], own: range
    ) -> None:
        self.routine, self.context, self.own = routine, context[:], own
        self.sums = {
            port: np.zeros_like(arrays[port])
            for port, (role, name, _) in enumerate(routine.ports)
            if role == "totals" or (role == "result" and not routine.plan.layout.labels[name].slides)
        }
        for port, sums in self.sums.items():
            self.context[port - len(arrays)] = id(sums)

    def run_forward(self, after: _Span | None = None) -> None:
        """From the end of the span that it comes `after`, or else from a warm-up."""
        self._open()
        if after:
            self._checkpoints[self.own.start - 1], self.entry = after.last_rows, after.exit
        elif self.own.start:
            self._checkpoints[self.own.start - 2] = self._checkpoints[0]  # the guess
            self._advance(self.own.start - 1)
            self.entry = self._weights_at_the_end()
        if self.own.start:
            self.context[SHIFT] = array.array("q", [0, 0])
        for number in range(max(self.own.start, 1), self.own.stop):
            self._advance(number)
            if not self.routine.backward:
                self._checkpoints.pop(number - 2, None)
        self.exit, self.shift = self._weights_at_the_end(), array.array("d", self.context[SHIFT].tobytes())

    def close(self) -> None:
        """Compute the root, after the last stretch once more, since the storage may have been lent since."""
        rows = self._checkpoints[last := self.own.stop - 2]
        self._open()
        self._checkpoints[last] = rows
        self._recompute(last + 1, ALL_COLUMNS)
        self.run("closing", "end")

    @property
    def last_rows(self) -> Rows:
        return self._checkpoints[self.own.stop - 1]

    def guess_posteriors(self) -> Rows:
        """Those that flow in at its end, if all paths went through the heaviest item a stretch later."""
        self._recompute(self.own.stop, ALL_COLUMNS)
        self.run("wipe")
        cells = self.routine.item_cells[1]
        self._storage[2 * self.routine.plane + cells[self._storage[self.routine.plane + cells].argmax()]] = (
            1.0
        )
        self.run("back_main")
        return self._read(self.routine.back.starts)

    def run_backward(self, posteriors: Rows | None) -> None:
        """From the posteriors that flow in at its end, or from the root. It leaves those that flow out."""
        self.flowing_in = posteriors
        self.run("before", "begin", "clear")  # which forgets any counts so far
        for number in reversed(self.own):
            self._recompute(number, ALL_COLUMNS)
            self.run("wipe")
            if posteriors is None:
                self.run("closing", "back_closing")
            else:
                write(self._words, self.routine.back.ends, posteriors)
            self.run("back_main", *["back_opening"] * (number == 0), "store")
            posteriors = self.flowing_out = self._read(self.routine.back.starts)
        self.run("end", "after")

    def _open(self) -> None:
        """Start afresh with the first stretch, which also sets the items that do not slide."""
        if (storage := self.lent.get(threading.get_ident())) is None:
            storage = self.routine.attach(self.context, is_private=bool(self.routine.backward))
        self._storage, self.context[Field.MEMORY] = storage, storage.ctypes.data
        super().__init__(self.routine, self.context, self._storage)
        self.move_to(range(self.routine.timeline.stretch))
        self.run("before", "blank", "begin", "load", "opening", "main")
        self._keep(0)

    def _advance(self, number: int) -> None:
        self._recompute(number, ALL_COLUMNS)
        self._keep(number)

    def _keep(self, number: int) -> None:
        self._checkpoints[number] = self._read(self.routine.carried(self.routine.timeline.stretch))

    def _weights_at_the_end(self) -> Floats:
        """Mantissas and exponents."""
        cells = self.routine.item_cells[0]
        return np.array([self._storage[cells], self._storage[self.routine.plane + cells]])


def run_spans(
    routine: Stretched, context: array.array[int], arrays: list[NDArray[Any]], count: int, job: Job
) -> int:
    """Run one sequence, and return its `Status`."""
    stretches = math.ceil(routine.end(context[routine.lengths]) / routine.timeline.stretch)
    routine.require_checkpoints(stretches)
    bounds = [stretches * k // count for k in range(count + 1)]
    spans = [_Span(routine, context, arrays, range(*pair)) for pair in itertools.pairwise(bounds)]
    contexts, gauges = [span.context for span in spans], list[float]()

    callers = None if routine.backward else routine.attach(context)

    def each(work: Callable[[_Span], object]) -> None:
        waiting = iter(spans)
        threads.together(workers, lambda _: [*map(work, waiting)], lambda: halt(contexts))  # type: ignore[arg-type]

    def passes() -> None:
        for span in spans:  # a long job runs on a thread of its own, while the caller's storage lies idle
            span.lent = {} if callers is None else {threading.get_ident(): callers}
        each(_Span.run_forward)
        for before, span in itertools.pairwise(spans):
            if (gauge := _log_ratio(before.exit, span.entry)) is None:
                span.run_forward(after=before)
            gauges.append(gauge or 0.0)
        if not routine.backward:
            spans[-1].close()
            return
        each(lambda span: span.run_backward(None if span is spans[-1] else span.guess_posteriors()))
        for later, span in itertools.pairwise(reversed(spans)):
            if not _agree(span.flowing_in or [], later.flowing_out):
                span.run_backward(later.flowing_out)

    with threads.reserved(count) as workers:
        job.run(passes, contexts)
    totals, *tables = spans[-1].sums
    for port in tables:
        np.add.reduce([span.sums[port] for span in spans], out=arrays[port])
    row, whole = spans[-1].sums[totals][0], round(math.fsum(gauges))
    row[Total.SHIFT] = math.fsum(x for span in spans for x in span.shift)
    row[Total.WHOLE] += whole
    row[Total.ROOT] += math.fsum([*gauges, -whole])
    arrays[totals][0] = row
    return functools.reduce(operator.or_, (mine[Field.STATUS] for mine in contexts))


def _log_ratio(true: Floats, guessed: Floats) -> float | None:
    """The log of the factor between two arrays of pairs, if there is one."""
    is_set = true[0] > 0
    if not (is_set.any() and np.array_equal(is_set, guessed[0] > 0)):
        return None
    mantissas, exponents = true[0, is_set] / guessed[0, is_set], true[1, is_set] - guessed[1, is_set]
    ratios = mantissas * np.exp2((exponents - exponents[0]).clip(-9, 9))
    return (
        float(np.log(ratios[0]) + exponents[0] * math.log(2)) if np.ptp(ratios) <= _JOIN * ratios[0] else None
    )


def _agree(guessed: Rows, true: Rows) -> bool:
    gaps = (abs(x.view(float) - y.view(float)).max(initial=0) for x, y in zip(guessed, true, strict=True))
    return all(gap <= _JOIN for gap in gaps)
