"""What sampling and k-best share: an inside chart that stays in storage while they walk down it."""

from __future__ import annotations

import array
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hyperdp.errors import InputError
from hyperdp.graph.path import width_of_choices
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.kernels.walk import MOST_USES
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem, raise_for, routine_of
from hyperdp.passes.runtime.checkpointing import Course
from hyperdp.semirings import Semiring
from hyperdp.semirings.semiring import Floats, as_floats

BYTES_AN_OBJECT = 600
"""The Python overhead of one path or result, beside its arrays."""

STATE, DETOURS, WALKS, RESULTS = range(4)
"""The ports that follow the tables and the totals."""


class Walked(NamedTuple):
    """All samples with their log probabilities, or the walks of one rank with their losses."""

    values: Floats
    structures: dict[str, Ids] | Recorded


class Session:
    """Holds one routine's storage while its caller runs it a sequence and a walk at a time."""

    def __init__(self, problem: Problem, ring: Semiring, query: Any) -> None:
        self.problem, self.ring, self.batch = problem, ring, problem.batch
        self.width = width_of_choices(self.batch.graph.program)
        floats = [*map(as_floats, problem.tables.values())]
        self.routine, tables = routine_of(problem, floats, ring, query, ())
        self.totals = np.zeros((self.batch.count, Total.ROOT + 1))
        blank = [np.zeros(0)] * (RESULTS + max(len(problem.picks), 1))
        self._arrays = [*tables, self.totals, *blank]
        self.context, self._first = self.routine.context(self._arrays, self.batch.longest), -len(blank)
        self._course = Course(self.routine, self.context, self.routine.attach(self.context))

    def connect(self, port: int, *arrays: Any) -> None:
        for k, values in enumerate(arrays, self._first + port):
            self._arrays[k], self.context[k] = values, id(values)

    def walk(self, state: Floats, draws: int = 1) -> None:
        self.context[Field.RECORDED] = 0
        uses = self._course.walk(state, draws)
        self._check()
        if uses >= MOST_USES:
            raise InputError(f"a derivation has over {MOST_USES:,} nodes, counting each use of a shared one")

    def for_each(self, visit: Callable[[int, bool], None], draws: int) -> None:
        """After each sequence's inside pass, call `visit(sequence, is_empty)` if it has a derivation."""
        batch, context = self.batch, self.context

        def work() -> None:
            self._course.run("before")
            self._check()
            for sequence in range(batch.count):
                lengths = batch.longest if batch.lengths is None else batch.lengths[sequence].tolist()
                context[Field.SEQUENCE] = sequence
                context[Field.LENGTHS : Field.LENGTHS + len(lengths)] = array.array("q", lengths)
                if not (is_empty := batch.is_empty(sequence)):
                    self._course.forward("clear", "end")
                    self._check()
                if is_empty or self.totals[sequence, Total.EXISTS]:
                    visit(sequence, is_empty)
                context[Field.START] += lengths[0] if lengths else 0

        self.routine.job(batch, draws).run(work, [context])

    def _check(self) -> None:
        raise_for(self.context[Field.STATUS], self.problem, self.ring)

    def picks(self, draws: int) -> dict[str, Ids]:
        return {name: np.full((draws, *self.batch.rows_of(name)), -1) for name in self.problem.picks}

    def bytes_of_picks(self) -> int:
        return 8 * sum(math.prod(self.batch.rows_of(name)) for name in self.problem.picks)


def require_structures(count: int, bytes_each: float) -> None:
    require_memory(count, bytes_each, "{} structures", "ask for fewer")
