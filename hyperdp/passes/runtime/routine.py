"""Compiled calls in phases, and the storage that they run in."""

from __future__ import annotations

import array
import functools
import itertools
import math
import operator
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.passes.compile.plan import KernelCall, Plan
from hyperdp.passes.kernels.context import DISMISSED, Field, Port
from hyperdp.passes.kernels.driver import Backward, drive
from hyperdp.passes.kernels.thread_group import Barrier
from hyperdp.passes.runtime import threads
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.jobs import Halted, Job, halt
from hyperdp.semirings import Semiring
from hyperdp.semirings.narrow import FloatSums

MOST_KEPT = 2**25
"""The most floats of storage that a thread keeps between calls. Page faults can cost more than the pass."""

_NANOSECONDS_TO_WALK = 50
_kept = threading.local()
_MEMORY, _STATUS, _HALT, _LENGTHS = map(int, (Field.MEMORY, Field.STATUS, Field.HALT, Field.LENGTHS))


class Phases(NamedTuple):
    """The calls of a pass, in the order in which they run. All but the first and last run for each sequence.

    With a timeline, `blank`, `load`, `main`, `wipe`, `back_main` and `store` cover one stretch of it.
    """

    before: Sequence[KernelCall] = ()
    blank: Sequence[KernelCall] = ()
    begin: Sequence[KernelCall] = ()
    load: Sequence[KernelCall] = ()
    opening: Sequence[KernelCall] = ()
    main: Sequence[KernelCall] = ()
    closing: Sequence[KernelCall] = ()
    clear: Sequence[KernelCall] = ()
    wipe: Sequence[KernelCall] = ()
    back_closing: Sequence[KernelCall] = ()
    back_main: Sequence[KernelCall] = ()
    back_opening: Sequence[KernelCall] = ()
    store: Sequence[KernelCall] = ()
    end: Sequence[KernelCall] = ()
    after: Sequence[KernelCall] = ()

    def each(self) -> list[KernelCall]:
        return [call for phase in self[1:-1] for call in phase]


class Routine:
    """The compiled calls of one query. `ports` gives the role, grid and layout of each array argument."""

    def __init__(
        self,
        plan: Plan,
        ring: Semiring,
        backward: Backward | None,
        ports: Sequence[tuple[str, str, Mode]],
        phases: Phases,
    ) -> None:
        self.plan, self.ring, self._phases, layout = plan, ring, phases, plan.layout
        self._numbers: dict[int, array.array[int]] = {}
        self._codes: dict[tuple[str, ...], array.array[int]] = {}

        planes = planes_for(ring, backward)
        # Planes a multiple of 4 KB apart would compete for the same lines of cache.
        self.plane = layout.cells.size + -layout.cells.size % 512 + 168
        self._own, self._own_size = self.plane * planes + layout.scratch.size, layout.own.size
        _require_storage(self._own + self._own_size)
        self._code = self.code([phases.before, phases.each(), phases.after])
        self._drive = jit.compile_kernel(
            drive,
            len(plan.program.lengths),
            plan.program.skips_empty,
            ring.is_positive_sum or isinstance(ring, FloatSums),
        ).run
        slots = [plan.port(role, name) for role, name, _ in ports]
        self._blank = blank = array.array("q", bytes(8 * plan.context_size))
        blank[Field.PLANE], blank[Field.SCRATCH], blank[Field.OWN] = (
            self.plane,
            self.plane * planes,
            self._own,
        )
        blank[Field.STOP], blank[Field.TEAM], blank[Field.KEEP] = 1, 1, -(backward == "mass")
        results = {name for role, name, _ in ports if role == "result"}
        blank[Field.WANTED] = sum(1 << k for k, name in enumerate([*layout.labels][:63]) if name in results)
        blank[Field.STOP_DRAW] = 1
        for number, (slot, (role, _, mode)) in enumerate(zip(slots, ports, strict=True), len(blank)):
            blank[slot + Port.ARRAY], blank[slot + Port.SKIP] = number, mode in (Mode.PADDED, Mode.BROADCAST)
            blank[slot + Port.PER_SEQUENCE], blank[slot + Port.PER_FRAME] = (
                mode is Mode.PADDED,
                mode is Mode.PACKED,
            )
            blank[slot + Port.PER_DRAW] = backward == "walk" and role in ("pick", "walks")

        self.is_shared = any(call.is_shared for phase in phases for call in phase)
        self.sums = [k for k, (role, _, mode) in enumerate(ports) if role == "result" and mode.is_shared]
        """The ports of results that add up over the sequences."""
        self.add = np.maximum if backward == "outside" else np.add
        shared = [name for role, name, mode in ports if role == "scores" and mode.is_shared]
        self.nanoseconds_to_start = planes * sum(math.prod(layout.labels[name].shape) for name in shared)
        self.nanoseconds_a_frame = planes * plan.nanoseconds_a_frame
        self.backward, self.ports = backward, ports

    def job(self, batch: Batch, draws: int = 1) -> Job:
        """The cost of a batch with `draws` backward passes for each sequence, if the routine has one."""
        timeline = self.plan.timeline
        is_one_pass = self.backward is None or (self.backward == "marks" and timeline and timeline.cone)
        passes = 1 if is_one_pass else 1 + draws + bool(timeline)  # the way back through a cone is quick
        return Job(
            batch.extent * (self.nanoseconds_a_frame + max(draws - 1, 0) * _NANOSECONDS_TO_WALK),
            lambda: passes * batch.steps(self.plan.program),
        )

    def code(self, phases: Sequence[Sequence[KernelCall]]) -> array.array[int]:
        """Encode the calls for `drive`: those to run first, for each sequence, and last."""
        code = array.array("q", itertools.accumulate((3 * len(x) for x in phases), initial=len(phases) + 1))
        for call in itertools.chain(*phases):
            numbers = self._numbers.setdefault(id(call.numbers), array.array("q", call.numbers.values))
            code.extend([call.compiled(self.ring).address, numbers.buffer_info()[0], call.is_shared])
        return code

    def context(self, arrays: Sequence[NDArray[Any]], lengths: Sequence[int]) -> array.array[int]:
        """A context for one sequence. The caller must keep the arrays alive."""
        context = self._blank + array.array("q", [*map(id, arrays)])
        for k, length in enumerate(lengths, _LENGTHS):
            context[k] = length
        return context

    def run(
        self, context: array.array[int], team: int = 1, lengths: Ids | None = None, job: Job | None = None
    ) -> int:
        """Run, and return the `Status`. With a `team`, that many threads share the largest blocks."""
        storage = self.attach(context, team)
        if lengths is not None:
            context[Field.ALL_LENGTHS] = lengths.ctypes.data
        if job is None:
            self.execute(context, storage, team, lengths)
        else:
            job.run(lambda: self.execute(context, storage, team, lengths), [context])
        return context[_STATUS]

    def attach(
        self, context: array.array[int], team: int = 1, is_private: bool = False
    ) -> NDArray[np.float64]:
        """Point the context at this thread's storage, or at new. The caller must keep the result alive."""
        storage, context[_MEMORY] = (_allocated if is_private else storage_for)(
            self._own + team * self._own_size
        )
        if jit.IS_CHECKED:  # poison it, so that reads of stale data show
            storage[: self._own + team * self._own_size].view(np.int64).fill(-1)
        return storage

    def run_phases(self, names: tuple[str, ...], context: array.array[int], team: int) -> None:
        """Run the named phases for the one sequence that the context describes."""
        if names not in self._codes:
            calls = [call for name in names for call in getattr(self._phases, name)]
            self._codes.setdefault(names, self.code([calls, [], []]))
        self.launch(self._codes[names], context, team)

    def execute(
        self, context: array.array[int], storage: NDArray[np.float64], team: int, lengths: Ids | None
    ) -> None:
        self.launch(self._code, context, team)

    def launch(self, code: array.array[int], context: array.array[int], team: int) -> None:
        if team == 1 or not any(code[6::3]) or threads.cores_are_busy():
            self._drive(code.buffer_info()[0], context.buffer_info()[0])
        else:
            self._launch_team(code, context, team)
        if context[_HALT]:
            jit.reraise()
            assert not context[_HALT] & jit.STRAYED, (
                "a kernel was about to use an address that is not its own"
            )
            raise Halted

    def _launch_team(self, code: array.array[int], context: array.array[int], team: int) -> None:
        barrier = np.zeros(32, np.int64)[16:]  # padded against false sharing
        context[Field.TEAM], context[Field.BARRIER], context[Field.ARRIVALS] = team, barrier.ctypes.data, 0
        context[Field.YIELD] = threads.yield_address()
        if not context[Field.WORKED]:
            context[Field.UNTIMED] = context[Field.STEPS]
        contexts = [context, *(context[:] for _ in range(1, team))]

        def release() -> None:
            context[_HALT] = max(member[_HALT] & ~DISMISSED for member in contexts)
            halt(contexts)
            barrier[Barrier.ARRIVALS] = 2**62

        def work(rank: int) -> None:
            contexts[rank][Field.RANK] = rank
            contexts[rank][Field.OWN] += rank * self._own_size
            self._drive(code.buffer_info()[0], contexts[rank].buffer_info()[0])
            if contexts[rank][_HALT] & ~DISMISSED:
                release()

        threads.together(team, work, release)
        context[Field.TEAM] = 1
        context[_STATUS] = functools.reduce(operator.or_, (member[_STATUS] for member in contexts))
        if barrier[Barrier.LAST]:
            context[Field.WORKED] = context[Field.WAITED] = 0
            threads.note_busy_cores()


def planes_for(ring: Semiring, backward: Backward | None) -> int:
    return (
        ring.planes
        + {None: 0, "marks": 1, "mass": 1, "outside": ring.planes, "tangents": ring.planes, "walk": 4}[
            backward
        ]
    )


def _require_storage(floats: int) -> None:
    require_memory(floats, 8, "storage for this chart")


def storage_for(floats: int) -> tuple[NDArray[np.float64], int]:
    """An array of at least this size, aligned to a cache line, and its address."""
    found: tuple[NDArray[np.float64], int] | None = getattr(_kept, "storage", None)
    if found is None or len(found[0]) < floats:
        found = _allocated(floats)
        if floats <= MOST_KEPT:
            _kept.storage = found
    return found


def _allocated(floats: int) -> tuple[NDArray[np.float64], int]:
    _require_storage(floats)
    fresh = np.empty(floats + jit.LANES)
    aligned = fresh[-fresh.ctypes.data % 64 // 8 :]
    return aligned, aligned.ctypes.data
