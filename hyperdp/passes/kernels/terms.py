"""The alternatives of a sum, in the one order of multiplication that every pass shares."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

from hyperdp import jit
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.passes.kernels.cursor import Cursor, chunks, derivatives
from hyperdp.passes.kernels.operators import chain
from hyperdp.passes.kernels.shapes import RUN_PLANES, Block, Computed, Factor, Form, Loop, Sum
from hyperdp.semirings import Semiring, Weight
from hyperdp.semirings.builtin import Mass

Give = Callable[[Cursor, Sequence[Factor], Weight], None]
"""Accumulates a backward weight into some labels."""


def applying(clause: Sum, at: Cursor) -> Iterator[Cursor]:
    """Restrict to the heads that a sum applies to.

    Empty sums are skipped, since common factors are known to be in range only where there is an alternative.
    """
    is_guarded = (clause.common or clause.when) and not clause.is_ragged
    spans = [at.span(loop) for loop in clause.loops] if is_guarded else []
    tests = [jit.constant(start) < stop for start, stop in spans]
    with jit.when(functools.reduce(operator.and_, tests)) if tests else contextlib.nullcontext():
        yield from at.given(clause.when)


def credit(at: Cursor, factors: Sequence[Factor], probability: jit.Value) -> None:
    """Add a posterior to each factor's count, or through a computed score to the entries it reads."""
    for factor in factors:
        if factor.score is None:
            with at.machine.if_wanted(factor.table):
                at.credit(Mass, factor.at, (probability,))
            continue
        for entry, slope, inner in derivatives(factor.score, at):
            share = inner.at.only_real(Mass, (chain(probability, inner.value(slope)),))
            with at.machine.if_wanted(entry.table):
                inner.at.credit(Mass, entry.label, share)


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
                self.normalise()

    def get(self) -> Weight:
        return self._product.get()

    def set(self, product: Weight) -> None:
        self._product.set(product)

    def extend(self, at: Cursor) -> Weight:
        self._product.set(self._ring.product([self.get(), *at.read_all(self._clause.running)]))
        return self.get()

    def normalise(self) -> None:
        if self._clause.running:
            self._product.set(self._ring.normalise(self.get()))

    def remember(self, at: Cursor, share: Weight) -> None:
        """Save one alternative's backward weight, for `hand_back`."""
        self._shares(at, len(share)).store_vectors(share, at.width)

    def hand_back(self, head: Cursor, ring: Semiring, beyond: Weight, give: Give | None = None) -> None:
        """Backward pass: position j gets the sum over alternatives from j on, plus `beyond`."""
        (loop,) = self._clause.loops
        (start, stop), later = head.span(loop), jit.Variable(beyond, head.width)

        def hand(position: jit.Value) -> None:
            at, factors = head.at(loop.name, position), self._clause.running
            if give is None:
                credit(at, factors, later.value)
            else:
                give(at, factors, later.get())

        with jit.countdown(start, stop) as position:
            shares = self._shares(head.at(loop.name, position), ring.planes)
            later.set(ring.add(later.get(), shares.vectors(ring.planes, head.width)))
            hand(position)
        with jit.when(jit.any_lane(~ring.same(later.get(), ring.zeros()))), jit.loop(0, start) as position:
            hand(position)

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
    """The SIMD width across alternatives. Gathers pay only where the semiring's addition is expensive."""
    ring = at.machine.ring
    if block.lane is not None or clause.running or not clause.loops or not clause.varying or not ring.lanes:
        return 1
    name, scores = clause.loops[-1].name, [x.score for x in clause.varying if x.score is not None]
    forms = [x.at for x in clause.varying]
    if any(bound.uses(name) for loop in _summed_in(forms, clause.each) for bound in loop.bounds):
        return 1
    gathers = any(form.stride(name) is None for form in forms)
    return 1 if gathers and ring.planes == 1 and not scores else block.width


def _summed_in(forms: Iterable[Form], formulas: Iterable[Formula] = ()) -> Iterator[Loop]:
    """The loops of the sums that are computed within these."""
    within = [atom.at for form in forms for _, atom in form.terms if isinstance(atom, Computed)]
    for node in (node for x in (*within, *formulas) for node in x.nodes):
        if node.op == "sum":
            yield node.args[0]
            yield from _summed_in(node.args[0].bounds)
        elif node.op in ("index", "read"):
            yield from _summed_in(node.args[:1] if node.op == "index" else node.args[0].forms)


def alternatives(
    clause: Sum, at: Cursor, lanes: int = 1, together: int = 1, peel: bool = False
) -> Iterator[list[Cursor]]:
    """Cursors at the alternatives, in order and up to `together` at a time."""
    if not clause.loops:
        yield [at]
        return
    loop = clause.loops[-1]
    for outer in at.within(clause.loops[:-1]):
        if clause.each:
            each = (x for (x,) in outer.vectors(loop, lanes)) if lanes > 1 else outer.within([loop])
            yield from ([x] for alternative in each for x in alternative.given(clause.each))
        elif lanes > 1:
            yield from outer.vectors(loop, lanes, 1, peel)
        else:
            for positions in chunks(*outer.span(loop), together):
                yield [outer.at(loop.name, position) for position in positions]
