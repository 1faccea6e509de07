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
    """A bounds check. Outside [`low`, `high`), the kernel writes `STRAYED` to `alarm` and exits."""

    low: Operand
    high: Operand
    alarm: Value

    def verify(self, first: Value, size: int, mask: Value | None = None) -> None:
        """Check an access of `size` units starting at `first`, in each lane of `mask`."""
        outside = (first < self.low) | (first + size > self.high)
        strays = any_lane(outside if mask is None else outside & mask)
        with when(strays, likely=False):
            builder().store(INT(STRAYED), builder().inttoptr(self.alarm.code, INT.as_pointer()))
        give_up(strays)
