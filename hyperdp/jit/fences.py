"""The checked mode, for tests: with HYPERDP_CHECKED=1, kernels verify each address before they use it."""

from __future__ import annotations

import os
from typing import NamedTuple

from hyperdp.jit.control import give_up, when
from hyperdp.jit.functions import any_lane
from hyperdp.jit.values import INT, Operand, Value, builder

IS_CHECKED = os.environ.get("HYPERDP_CHECKED") == "1"
STRAYED = 2


class Fence(NamedTuple):
    """A kernel that leaves the range from `low` up to `high` writes `STRAYED` at `alarm`, and gives up."""

    low: Operand
    high: Operand
    alarm: Value

    def verify(self, first: Value, size: int, mask: Value | None = None) -> None:
        """In each lane of `mask`, `size` units from `first` on are about to be used."""
        outside = (first < self.low) | (first + size > self.high)
        strays = any_lane(outside if mask is None else outside & mask)
        with when(strays, likely=False):
            builder().store(INT(STRAYED), builder().inttoptr(self.alarm.code, INT.as_pointer()))
        give_up(strays)
