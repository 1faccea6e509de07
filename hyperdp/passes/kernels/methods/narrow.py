"""The plain method in the semirings of `semirings/narrow.py`, with the tests that keep it exact."""

from __future__ import annotations

import math

from hyperdp import jit
from hyperdp.passes.kernels.context import Field, Status
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.shapes import Block, Loop, Sum
from hyperdp.semirings import Weight
from hyperdp.semirings.narrow import FloatSums

LARGEST_BRANCH = 2**21
"""In whole lanes, the most that an edge with two tails may weigh."""

_CEILING, _NEGLIGIBLE = 2.0**900, 2.0**-120
"""Below this ceiling, only a negligible posterior can underflow when it is divided by its item's weight."""


class InFloats(Plain):
    """Sums in plain floats. An item that falls below the floor is raised to it, as in a chart's far corners.

    That can only add weight, and only to the paths through that item. So the result stands if the backward
    pass finds their posterior negligible.
    """

    ring: FloatSums

    def __init__(self, machine: Machine, step: Loop, block: Block) -> None:
        super().__init__(machine, step, block)
        context = machine.context
        self._raises_left = jit.Variable([context.fixed(Field.PLANE) >> 6 & context.fixed(Field.KEEP)])

    def set_head(self, at: Cursor, weight: Weight) -> None:
        (value,), kept = weight, jit.Variable(weight, at.width)
        is_low, is_high = (value > 0.0) & (value < self.ring.floor), ~(value <= _CEILING)
        with jit.when(jit.any_lane((is_low | is_high) & at.mask), likely=False):
            self._raises_left.value -= 1  # where much of a chart is that low, its result will be too
            _abandon_if(self.machine, jit.any_lane(is_high & at.mask) | (self._raises_left.value < 0))
            kept.value = jit.select(is_low, self.ring.floor, value)
        super().set_head(at, kept.get())

    def mass(self, head: Cursor) -> jit.Value:
        mass, (weight,) = super().mass(head), head.read(self.block.head.at)
        _abandon_if(self.machine, jit.any_lane((mass > _NEGLIGIBLE) & (weight <= self.ring.floor)))
        return mass

    def rate(self, clause: Sum, head: Cursor, mass: jit.Value) -> Weight:
        """The common factors and then the rate, since their product could leave the range of a float."""
        *common, (weight,) = head.read_all([*clause.common, self.block.head])
        return *(x for (x,) in common), mass / jit.maximum(weight, self.ring.floor)

    def probability(self, at: Cursor, term: Weight, rate: Weight, live: jit.Value) -> jit.Value:
        product = math.prod(rate, start=term[0])
        return product if at.is_full else jit.select(live, product, 0.0)


class InWholeLanes(Plain):
    """A chain of edges grows by its scores alone, which are bounded before the pass. A branch may double."""

    def __init__(self, machine: Machine, step: Loop, block: Block) -> None:
        super().__init__(machine, step, block)
        self.tile *= 1 + (self.peel and self.tile > 1)

    def set_head(self, at: Cursor, weight: Weight) -> None:
        if any(sum(x.is_item for x in terms.common + terms.varying) > 1 for terms in self.block.sums):
            size = abs(weight[0])
            _abandon_if(self.machine, jit.any_lane((size > LARGEST_BRANCH) & (size < math.inf) & at.mask))
        super().set_head(at, weight)


def _abandon_if(machine: Machine, condition: jit.Value) -> None:
    with jit.when(condition, likely=False):
        machine.flag(Status.INEXACT)
    jit.give_up(condition)
