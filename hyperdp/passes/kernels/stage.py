"""The inside and posterior kernels of a stage: each block by the method that its shape allows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from hyperdp import jit
from hyperdp.passes.kernels.cursor import Cursor
from hyperdp.passes.kernels.machine import Machine
from hyperdp.passes.kernels.methods.banded import Banded, Small
from hyperdp.passes.kernels.methods.chunked import Chunked
from hyperdp.passes.kernels.methods.cutoff import CutOff
from hyperdp.passes.kernels.methods.narrow import InFloats, InWholeLanes
from hyperdp.passes.kernels.methods.plain import Plain
from hyperdp.passes.kernels.methods.recurrent import Recurrent
from hyperdp.passes.kernels.methods.shared_exponent import SharedExponent
from hyperdp.passes.kernels.methods.window import MovingWindow
from hyperdp.passes.kernels.shapes import Block, Dense, Loop, Sliding, StageShape, Window
from hyperdp.semirings import Semiring
from hyperdp.semirings.narrow import FloatSums, WholeScores


def method_for(machine: Machine, step: Loop, block: Block) -> Plain:
    ring, shortcut = machine.ring, block.shortcut
    if isinstance(ring, FloatSums | WholeScores):
        return (InFloats if isinstance(ring, FloatSums) else InWholeLanes)(machine, step, block)
    if ring.lanes and isinstance(shortcut, Dense):
        if ring.is_positive_sum:
            return (Recurrent if shortcut.is_recurrent else SharedExponent)(machine, step, block, shortcut)
        return (Small if shortcut.is_small and ring.planes == 1 else Banded)(machine, step, block, shortcut)
    if ring.lanes and ring.planes <= 2 and isinstance(shortcut, Window):
        return MovingWindow(machine, step, block, shortcut)
    if ring.has_cutoff and isinstance(shortcut, Sliding):
        return (Chunked if ring.is_positive_sum else CutOff)(machine, step, block, shortcut)
    return Plain(machine, step, block)


def prepare(
    numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: StageShape, backward: bool
) -> None:
    machine = Machine(numbers, context, family, shape.is_shared)
    for block in shape.blocks:
        with _turn(method_for(machine, shape.step, block)) as method:
            method.prepare(backward)


def inside(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: StageShape) -> None:
    machine = Machine(numbers, context, family, shape.is_shared_inside)
    methods = [method_for(machine, shape.step, block) for block in shape.blocks]
    for method in methods:
        method.is_shared |= method.block.is_wide
    with unless_no_steps(machine, shape):
        for method in methods:
            with _turn(method):
                method.before_inside()
        for number, step in Cursor(machine).blocks(shape):
            with _turn(methods[number]) as method:
                method.inside(step)


def posterior(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: StageShape) -> None:
    machine = Machine(numbers, context, family, shape.is_shared)
    methods = [method_for(machine, shape.step, block) for block in reversed(shape.blocks)]
    with unless_no_steps(machine, shape):
        for method in methods:
            with _turn(method):
                method.before_posterior()
        for number, step in Cursor(machine).blocks(shape, backward=True):
            with _turn(methods[~number]) as method:
                method.posterior(step)
        for method in methods:
            with _turn(method):
                method.after_posterior()


def finish(numbers: jit.Pointer, context: jit.Pointer, family: Semiring, shape: StageShape) -> None:
    machine = Machine(numbers, context, family, shape.is_shared)
    for block in shape.blocks:
        with _turn(method_for(machine, shape.step, block)) as method:
            method.finish()


def unless_no_steps(machine: Machine, shape: StageShape) -> Any:
    start, stop = Cursor(machine).span(shape.step)
    return jit.when(jit.constant(start) < stop)


@contextlib.contextmanager
def _turn(method: Plain) -> Iterator[Plain]:
    """Run a method on the whole team if it is shared, or else on the leader; then wait at the barrier."""
    team = method.machine.team
    with contextlib.nullcontext() if method.is_shared else team.leader():
        yield method
    team.barrier()
