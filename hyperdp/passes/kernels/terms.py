"""The alternatives of a sum, in the one order of multiplication that every pass shares."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

from hyperdp import jit
from hyperdp.passes.kernels.machine import Cursor, chunks
from hyperdp.passes.kernels.shapes import RUN_PLANES, Block, Sum
from hyperdp.semirings import Semiring, Weight


def unless_empty(clause: Sum, at: Cursor) -> Any:
    """Guards the common factors: their addresses are checked only where the sum has an alternative."""
    spans = [at.span(loop) for loop in clause.loops] if clause.common else []
    tests = [jit.constant(start) < stop for start, stop in spans]
    return jit.when(functools.reduce(operator.and_, tests)) if tests else contextlib.nullcontext()


def finished(clause: Sum, at: Cursor, total: Weight) -> Weight:
    """A sum, or one of its terms, times the common factors."""
    return at.machine.ring.product([*([total] if clause.loops else []), *at.read_all(clause.common)])


class Run:
    """The running product of a sum, for one vector of heads."""

    def __init__(self, clause: Sum, at: Cursor) -> None:
        self._clause, self._ring = clause, at.machine.ring
        self._product = jit.Variable(self._ring.ones(), at.width)
        if clause.running:
            (loop,) = clause.loops
            start, stop = at.span(loop)
            with jit.loop(0, jit.select(jit.constant(start) < stop, start, 0)) as position:
                self.extend(at.at(loop.name, position))
                self.settle()

    def get(self) -> Weight:
        return self._product.get()

    def set(self, product: Weight) -> None:
        self._product.set(product)

    def extend(self, at: Cursor) -> Weight:
        self._product.set(self._ring.product([self.get(), *at.read_all(self._clause.running)]))
        return self.get()

    def settle(self) -> None:
        if self._clause.running:
            self._product.set(self._ring.settle(self.get()))

    def remember(self, at: Cursor, share: Weight) -> None:
        """Keeps what flows back through one alternative."""
        self._shares(at, len(share)).store_vectors(share, at.width)

    def hand_back(self, head: Cursor, ring: Semiring, beyond: Weight) -> None:
        """Position j of the product is part of alternative j, of later ones, and of those `beyond`."""
        (loop,) = self._clause.loops
        (start, stop), later = head.span(loop), jit.Variable(beyond, head.width)

        def credit(position: jit.Value) -> None:
            for factor in self._clause.running:
                head.at(loop.name, position).credit(ring, factor.at, later.get())

        with jit.countdown(start, stop) as position:
            shares = self._shares(head.at(loop.name, position), ring.planes)
            later.set(ring.add(later.get(), shares.vectors(ring.planes, head.width)))
            credit(position)
        with jit.when(jit.any_lane(~ring.same(later.get(), ring.zeros()))), jit.loop(0, start) as position:
            credit(position)

    def _shares(self, at: Cursor, planes: int) -> jit.Pointer:
        assert self._clause.scratch is not None
        assert planes <= RUN_PLANES
        (loop,) = self._clause.loops
        row = at.position[loop.name] - jit.minimum(at.span(loop)[0], 0)
        return at.machine.scratch(self._clause.scratch) + row * (at.width * planes)

    def term(self, at: Cursor) -> Weight:
        """The next alternative, without the common factors."""
        run = [self.extend(at)] if self._clause.running else []
        return self._ring.product([*at.read_all(self._clause.varying), *run])


def term_lanes(block: Block, clause: Sum, at: Cursor) -> int:
    """How many alternatives go into one vector. Gathering pays only where an addition is dear."""
    ring = at.machine.ring
    if block.lane is not None or clause.running or not clause.loops or not clause.varying or not ring.lanes:
        return 1
    gathers = any(factor.at.stride(clause.loops[-1].name) is None for factor in clause.varying)
    return 1 if gathers and ring.planes == 1 else block.width


def alternatives(clause: Sum, at: Cursor, lanes: int = 1, together: int = 1) -> Iterator[list[Cursor]]:
    """Cursors at the alternatives, in order and up to `together` at a time."""
    if not clause.loops:
        yield [at]
        return
    loop = clause.loops[-1]
    for outer in at.within(clause.loops[:-1]):
        if lanes > 1:
            yield from outer.vectors(loop, lanes)
        else:
            for positions in chunks(*outer.span(loop), together):
                yield [outer.at(loop.name, position) for position in positions]
