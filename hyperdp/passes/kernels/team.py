"""Threads that run one kernel together, each on its share of a step. Shares never change a result."""

from __future__ import annotations

import contextlib
from typing import Any

from hyperdp import jit
from hyperdp.passes.kernels.frame import Field

_SPINS = 20_000
"""A few microseconds. After that a member is probably off its core, and waiting must not keep it off."""


class Team:
    """Unless `shared`, the kernel runs on one thread, which neither divides work nor waits."""

    def __init__(self, frame: jit.Pointer, shared: bool) -> None:
        self._frame, self.is_shared = frame, shared

    def leader(self) -> Any:
        return (
            jit.when(self._frame.fixed(Field.RANK).equals(0)) if self.is_shared else contextlib.nullcontext()
        )

    def share(self, count: jit.Operand) -> tuple[jit.Operand, jit.Operand]:
        if not self.is_shared:
            return 0, count
        rank, size = self._frame.fixed(Field.RANK), self._frame.fixed(Field.TEAM)
        return rank * count // size, (rank + 1) * count // size

    def heed_halt(self) -> None:
        jit.give_up(jit.atomic_read((self._frame + Field.HALT).address, ordered=False) != 0)

    def meet(self) -> None:
        """Waits for every member, and sees all that they have written. A halt ends the kernel here."""
        if not self.is_shared:
            return
        frame = self._frame
        with jit.when(frame.fixed(Field.TEAM) > 1):
            frame[Field.ARRIVALS] += frame.fixed(Field.TEAM)
            jit.atomic_add(frame.fixed(Field.COUNTER), 1)
            spins = jit.Variable([0])
            with jit.forever() as leave:
                leave(jit.atomic_read(frame.fixed(Field.COUNTER)) >= frame[Field.ARRIVALS])
                spins.value += 1
                with jit.when(spins.value > _SPINS):
                    jit.call_kernel(frame.fixed(Field.YIELD), spins.value, spins.value)
            self.heed_halt()
