"""The product of the last L frames, in constant time for each step and with no division."""

from __future__ import annotations

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.chunked import NEGLIGIBLE
from hyperdp.passes.kernels.methods.plain import Plain, Take
from hyperdp.passes.kernels.shapes import STEP, Block, Loop, Sum, Window
from hyperdp.passes.kernels.terms import Run, credit
from hyperdp.semirings import Weight

_NOT_NEGATIVE = 2**63 - 1


class MovingWindow(Plain):
    """A block whose one alternative is a sliding product of L frames, by van Herk, Gil and Werman's method.

    At each multiple of L it stores the products of the last 1, 2, ..., L frames. Until the next multiple, the
    window is one of those suffix products times the frames since.
    """

    least_mass = NEGLIGIBLE

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Window) -> None:
        super().__init__(machine, step, block)
        self.shape, self.length = shape, machine.number(shape.length)
        (self.loop,) = block.sums[0].loops
        self._first_full = jit.maximum(self.first_step, machine.number(shape.first_full))

    def sums(self, clause: Sum, tile: list[Cursor]) -> list[Weight]:
        (head,), ring, name = tile, self.ring, self.loop.name
        total = jit.Variable(ring.zeros(), head.width)
        step = jit.constant(head.position[STEP])
        with jit.when(step >= self._first_full):
            steps = jit.minimum((step & _NOT_NEGATIVE) % self.length, step - self._first_full)
            with jit.otherwise(steps.equals(0), likely=False) as (restart, go_on):
                with restart:
                    run = Run(clause, head.limited(self.loop, 0, self.length))
                    with jit.loop(0, self.length) as d:
                        run.extend(head.at(name, d))
                        run.normalise()
                        self._put(head, d, run.get())
                    self._put(head, self.length, ring.ones())
                with go_on:
                    frame = head.at(name, 0).read_all(clause.running)
                    self._put(
                        head,
                        self.length,
                        ring.normalise(ring.product([self._get(head, self.length), *frame])),
                    )
            window = ring.multiply(self._get(head, self.length - 1 - steps), self._get(head, self.length))
            total.set(ring.product([*head.at(name, self.length - 1).read_all(clause.varying), window]))
        return [total.get()]

    def hand_down(self, clause: Sum, head: Cursor, mass: jit.Value) -> jit.Value:
        credit(head.at(self.loop.name, self.length - 1), clause.varying, mass)
        with jit.loop(0, self.length) as d:
            credit(head.at(self.loop.name, d), clause.running, mass)
        return mass

    def choose(self, head: Cursor, take: Take) -> jit.Value:
        take(self.block.sums[0], head.at(self.loop.name, self.length - 1))
        return jit.constant(0)

    def _cell(self, head: Cursor, row: jit.Operand) -> jit.Pointer:
        assert self.block.lane is not None
        vector = head.position[self.block.lane.name] * (self.length + 1) + row * head.width
        return self.machine.scratch(self.shape.products) + vector * self.ring.planes

    def _get(self, head: Cursor, row: jit.Operand) -> Weight:
        return self._cell(head, row).vectors(self.ring.planes, head.width)

    def _put(self, head: Cursor, row: jit.Operand, weight: Weight) -> None:
        self._cell(head, row).store_vectors(weight, head.width)
