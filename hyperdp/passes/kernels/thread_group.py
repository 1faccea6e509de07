"""A team of threads that run one kernel together, each on its share of a step. Results do not depend on it.

The members meet at a barrier after every step, so one that is descheduled, or on a slow core, holds up all.
The leader therefore times its waits, and continues alone once they cost more than the team gains.
"""

from __future__ import annotations

import contextlib
import enum
from typing import Any

from hyperdp import jit
from hyperdp.passes.kernels.context import DISMISSED, Field

_SPINS = 20_000
"""Spin this often, a few microseconds, before yielding: by then a member is probably descheduled."""

_PATIENCE = 1 / 64
"""The fraction of a whole pass that may be lost in waiting, so that one stall does not disband a team."""


class Barrier(enum.IntEnum):
    """The fields of the barrier that a team shares."""

    ARRIVALS = 0
    LAST = enum.auto()  # the count of arrivals at which the leader goes on alone; 0 until it decides to


class ThreadGroup:
    """Unless `shared`, the kernel runs on one thread, which neither divides work nor waits."""

    def __init__(self, context: jit.Pointer, shared: bool) -> None:
        self._context, self.is_shared = context, shared

    def leader(self) -> Any:
        return (
            jit.when(self._context.fixed(Field.RANK).equals(0))
            if self.is_shared
            else contextlib.nullcontext()
        )

    def share(self, count: jit.Operand) -> tuple[jit.Operand, jit.Operand]:
        if not self.is_shared:
            return 0, count
        rank, size = self._context.fixed(Field.RANK), self._context[Field.TEAM]
        return rank * count // size, (rank + 1) * count // size

    def heed_halt(self) -> None:
        """Exit the kernel if `Field.HALT` is set."""
        jit.give_up(jit.atomic_read((self._context + Field.HALT).address, ordered=False) != 0)

    def barrier(self) -> None:
        """Waits for every member, and sees all that they have written. A halt ends the kernel here."""
        if not self.is_shared:
            return
        context = self._context
        with jit.when(context[Field.TEAM] > 1):
            barrier = jit.Pointer(context.fixed(Field.BARRIER), "i64")
            is_first = context[Field.ARRIVALS].equals(0)
            context[Field.ARRIVALS] += context[Field.TEAM]
            arrived = jit.ticks()
            with self.leader(), jit.when(self._is_wasteful(), likely=False):
                jit.atomic_add((barrier + Barrier.LAST).address, context[Field.ARRIVALS])
            self._wait(barrier)
            left = jit.ticks()
            with jit.when(~is_first):  # the first wait is for the members to wake up
                context[Field.WORKED] += arrived - context[Field.LEFT]
                context[Field.WAITED] += left - arrived
            context[Field.LEFT] = left
            with jit.when(jit.atomic_read((barrier + Barrier.LAST).address).equals(context[Field.ARRIVALS])):
                context[Field.TEAM] = 1
                with jit.when(context.fixed(Field.RANK) > 0):
                    context[Field.HALT] |= DISMISSED
            self.heed_halt()

    def _wait(self, barrier: jit.Pointer) -> None:
        arrivals, spins = (barrier + Barrier.ARRIVALS).address, jit.Variable([0])
        jit.atomic_add(arrivals, 1)
        with jit.forever() as leave:
            leave(jit.atomic_read(arrivals) >= self._context[Field.ARRIVALS])
            spins.value += 1
            with jit.when(spins.value > _SPINS):
                jit.call_kernel(self._context.fixed(Field.YIELD), spins.value, spins.value)

    def _is_wasteful(self) -> jit.Value:
        """Whether waiting has cost more than half the time saved, plus the allowance `_PATIENCE`."""
        worked, waited, size, steps, all_steps = (
            self._context[field].to_float()
            for field in (Field.WORKED, Field.WAITED, Field.TEAM, Field.STEPS, Field.ALL_STEPS)
        )
        whole_pass = worked * all_steps / (steps - self._context[Field.UNTIMED].to_float() + 1.0)
        return waited > worked * (size - 1.0) * 0.5 + whole_pass * _PATIENCE
