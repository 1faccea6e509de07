"""The inside pass over a wide block, whose heads the members of a team divide among themselves."""

from __future__ import annotations

from collections.abc import Iterator

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.methods.plain import Plain


class Wavefront(Plain):
    is_shared = True

    def heads(self, step: Cursor, tile: int) -> Iterator[list[Cursor]]:
        assert self.block.lane is not None
        start, stop = step.span(self.block.lane)
        first, last = self.machine.team.share(jit.maximum(stop - start, 0))
        return super().heads(step.limited(self.block.lane, start + first, start + last), tile)
