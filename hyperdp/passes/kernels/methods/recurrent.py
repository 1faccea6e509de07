"""The scaled forward algorithm, for chains with few states, where each step is bound by latency."""

from __future__ import annotations

import functools
import math
import operator

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.shared_exponent import SharedExponent, largest
from hyperdp.passes.kernels.shapes import Block, Dense, Loop
from hyperdp.semirings import Weight

_REACH = 300.0
"""Three floats with exponents within this of 0 multiply with neither overflow nor underflow."""


class Recurrent(SharedExponent):
    """Keeps the last row as plain floats, so that only multiply-adds lie on the critical path.

    That is exact while the exponents of the row and the table are within `_REACH`. When the row drifts out of
    that range it is rescaled; if its entries are too far apart for that, the step falls back to
    `SharedExponent`.
    """

    def __init__(self, machine: Machine, step: Loop, block: Block, shape: Dense) -> None:
        super().__init__(machine, step, block, shape)
        self._row = jit.Variable([0.0] * block.tile, block.width)
        self._exponent = jit.Variable([0.0], block.width)
        self._is_exact = jit.Variable([jit.constant(0) > 0])
        self._table_fits = machine.scratch(shape.tops).viewed_as("i64") + -1

    def prepare(self, backward: bool) -> None:
        super().prepare(backward)
        self._table_fits[0] = 1

        def plain(at: Cursor) -> jit.Value:
            entries = at.read(self.table.at)
            self._table_fits[0] &= _within_reach([at], [entries[1]]).to_int()
            return jit.scale(*entries)

        self.targets.pack(self.shape.plain, self.block.tile, plain)

    def before_inside(self) -> None:
        self._rescale(self.before_first())

    def inside(self, step: Cursor) -> None:
        with jit.otherwise(self._is_exact.value, likely=True) as (quickly, generally):
            with quickly:
                self._advance(self.targets.tile_at(step, 0, self.block.tile))
            with generally:
                super().inside(step)
        with jit.when(~self._is_exact.value, likely=False):
            self._rescale(step)

    def _advance(self, tile: list[Cursor]) -> None:
        row = self._row.get()[0].lane if self.shape.target_bands is None else self.floats.load
        totals = self.targets.times(self.shape.plain, tile, row)
        common = [at.only_real(self.ring, self.ring.product(at.read_all(self.sum.common))) for at in tile]
        top = largest(exponent for _, exponent in common)
        self._exponent.value += top
        floats, weights, exponents = [], list[Weight](), []
        for total, (mantissa, exponent) in zip(totals, common, strict=True):
            floats.append(total * jit.scale(mantissa, exponent - top))
            settled, relative = self.ring.normalise((total * mantissa, exponent - top))
            weights.append((settled, relative + self._exponent.value))
            exponents.append(relative)
        for at, weight in zip(tile, weights, strict=True):
            at.write(self.block.head.at, weight, whole=self.block.whole)
        self._keep(floats, _within_reach(tile, exponents))

    def _rescale(self, step: Cursor) -> None:
        tile = self.targets.tile_at(step, 0, self.block.tile)
        weights = [at.only_real(self.ring, at.read(self.block.head.at)) for at in tile]
        self._exponent.value = top = largest(exponent for _, exponent in weights) - _REACH / 2
        exponents = [exponent - top for _, exponent in weights]
        floats = [jit.scale(mantissa, x) for (mantissa, _), x in zip(weights, exponents, strict=True)]
        self._keep(floats, _within_reach(tile, exponents) & (self._table_fits[0] != 0))

    def _keep(self, floats: list[jit.Value], is_exact: jit.Value) -> None:
        self._is_exact.value = is_exact
        if self.shape.target_bands is None:
            self._row.set(floats)
        else:
            self.floats.store_vectors(floats, self.block.width)


def _within_reach(tile: list[Cursor], exponents: list[jit.Value]) -> jit.Value:
    beyond = [(abs(x) > _REACH) & (x > -math.inf) & at.mask for at, x in zip(tile, exponents, strict=True)]
    return ~jit.any_lane(functools.reduce(operator.or_, beyond))
