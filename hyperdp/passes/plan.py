"""A program laid out for some sizes, and the kernel calls that make up its passes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from hyperdp import jit
from hyperdp.graph import Axis, Hypergraph
from hyperdp.graph.affine import Affine, affine
from hyperdp.graph.grids import tables_of
from hyperdp.passes.kernels import driver, stage, transfer
from hyperdp.passes.kernels.frame import Field, Port
from hyperdp.passes.kernels.outside import outside
from hyperdp.passes.kernels.shapes import Transfer
from hyperdp.passes.kernels.trace import trace
from hyperdp.passes.layout import Layout, Place, lanes_for
from hyperdp.passes.lowering import Context, Lowering, Numbers
from hyperdp.semirings import Semiring

_MOST_PLANS = 64
planning = threading.RLock()
shortcuts = ContextVar("shortcuts", default=True)


@contextlib.contextmanager
def without_shortcuts() -> Iterator[None]:
    """Runs every block by the plain method, which is what the faster ones are tested against."""
    token = shortcuts.set(False)
    try:
        yield
    finally:
        shortcuts.reset(token)


class Grid(NamedTuple):
    name: str
    is_item: bool


class Call(NamedTuple):
    """`emit(numbers, frame, semiring, *shape)`, waiting for its semiring."""

    emit: Callable[..., None]
    shape: tuple[object, ...]
    numbers: Numbers
    is_shared: bool = False

    def compiled(self, ring: Semiring) -> jit.Kernel:
        return jit.compile_kernel(self.emit, ring.family, *self.shape)


class Plan:
    """`picks` name grids whose entries on the best path are reported by row, and `centred` tables of scores
    whose rows may be shifted.
    """

    def __init__(
        self,
        graph: Hypergraph,
        fixed: dict[Affine, int],
        lengths: dict[Affine, int],
        picks: tuple[str, ...],
        centred: tuple[str, ...],
    ) -> None:
        self.program, self.picks, self.centred = graph.program, picks, centred
        self.layout = Layout(self.program, fixed | lengths, centred)
        self.frame_size = Field.LENGTHS + len(lengths)
        self.ports: dict[tuple[str, str], int] = {}
        self.routines: dict[object, Any] = {}
        self._context = Context(self.layout, fixed, lengths, picks, self.port, shortcuts.get())
        self._stages = [Lowering(self._context, x) for x in self.program.stages]
        self._root = self.layout.items[graph.root_item.grid].address(graph.root_item.index)
        self.nanoseconds = sum(x.nanoseconds() for x in self._stages)
        self.capacity = max(lengths.values(), default=1)
        self.items = [Grid(name, True) for name in self.layout.items]
        self.labels = [Grid(name, False) for name in self.layout.labels]

    def port(self, role: str, name: str) -> int:
        """Where in the frame the caller's array for this role and grid is described."""
        if (role, name) not in self.ports:
            self.ports[role, name] = self.frame_size
            self.frame_size += len(Port)
        return self.ports[role, name]

    def prepare(self, backward: bool, changing: set[str], again: bool) -> list[Call]:
        """For the stages whose shortcuts read a `changing` table if `again`, and otherwise for the rest."""
        return self._each(stage.prepare, self._preparing(changing, again), backward)

    def finish(self, changing: set[str], again: bool) -> list[Call]:
        return self._each(stage.finish, self._preparing(changing, again))

    def inside(self) -> list[Call]:
        return self._each(stage.inside, self._stages)

    def posterior(self) -> list[Call]:
        return [self._seed("mass"), *self._each(stage.posterior, self._stages[::-1])]

    def outside(self, of_labels: bool) -> list[Call]:
        return [self._seed("outside"), *(Call(outside, (x.shape, of_labels), x) for x in self._stages[::-1])]

    def trace(self, record: bool) -> list[Call]:
        calls = [Call(trace, (x.shape, x.choices if record else None), x) for x in self._stages[::-1]]
        return [*self.clear(self.items, "marks"), self._seed("marks"), *calls]

    def _preparing(self, changing: set[str], again: bool) -> list[Lowering]:
        return [x for x in self._stages if x.prepared is not None and bool(x.prepared & changing) == again]

    def _each(self, emit: Callable[..., None], stages: list[Lowering], *options: object) -> list[Call]:
        return [Call(emit, (x.shape, *options), x, x.shape.is_shared) for x in stages]

    def _seed(self, what: driver.Backward) -> Call:
        numbers = Numbers(self._context)
        return Call(driver.seed, (numbers.form(self._root), what), numbers)

    def constants(self) -> Call:
        return Call(driver.constants, (), Numbers(self._context))

    def report(self) -> Call:
        numbers = Numbers(self._context)
        return Call(driver.report, (numbers.form(self._root), numbers.slot(self.port("totals", ""))), numbers)

    def clear(self, grids: Iterable[Grid], what: driver.Backward) -> list[Call]:
        calls = []
        for grid in grids:
            numbers, place, shape = Numbers(self._context), self._place(grid), self._extents(grid)
            count = shape[place.order[0]] * place.strides[place.order[0]] if place.order else 1
            start, stop = numbers.form(place.offset), numbers.form(count + place.offset)
            calls.append(Call(driver.clear, (start, stop, what), numbers))
        return calls

    def load(self, role: str, grid: Grid, single: bool = False, plane: int = 0) -> Call:
        shape, numbers = self._transfer(role, grid)
        centred = not grid.is_item and grid.name in self.centred
        return Call(transfer.load, (shape, "f32" if single else "f64", plane, centred), numbers)

    def unload(self, grid: Grid, result: transfer.Result) -> Call:
        shape, numbers = self._transfer("result", grid)
        return Call(transfer.unload, (shape, result), numbers)

    def _place(self, grid: Grid) -> Place:
        return (self.layout.items if grid.is_item else self.layout.labels)[grid.name]

    def _extents(self, grid: Grid) -> list[Affine]:
        space = self.program.items if grid.is_item else self.program.labels
        return [
            affine(extent).substitute(self._context.fixed) for extent in tables_of(space)[grid.name].shape
        ]

    def _transfer(self, role: str, grid: Grid) -> tuple[Transfer, Numbers]:
        numbers, place, extents = Numbers(self._context), self._place(grid), self._extents(grid)
        axes = tuple(Axis(0) for _ in extents)
        numbers.names |= {axis: f"x{k}" for k, axis in enumerate(axes)}
        order, extents = place.order or (0,), extents or [affine(1)]
        row = extents[order[-1]]
        width = lanes_for(None if row.terms else row.constant) if axes else 1
        forms = [
            numbers.form(x, jit.LANES if x is row and any(y.terms for y in extents) else -1) for x in extents
        ]
        port = numbers.slot(self.port(role, grid.name))
        return Transfer(
            port, tuple(forms), order, numbers.form(place.address(axes)), width, place.padded
        ), numbers


def plan_for(
    graph: Hypergraph, sizes: tuple[int, ...], picks: tuple[str, ...] = (), centred: tuple[str, ...] = ()
) -> Plan:
    """The plan for these values of the sizes. Lengths are rounded up, so that few plans serve all."""
    program = graph.program
    rounded = tuple(
        [_capacity(n) if size in program.lengths else n for size, n in zip(program.sizes, sizes, strict=True)]
    )
    key = (rounded, picks, centred, shortcuts.get())
    plan: Plan | None = program.plans.get(key)
    if plan is None:
        values: dict[Affine, int] = dict(zip(program.sizes, rounded, strict=True))
        lengths = {length: values.pop(length) for length in program.lengths}
        with planning:
            if len(program.plans) >= _MOST_PLANS:
                del program.plans[next(iter(program.plans))]
            plan = program.plans[key] = Plan(graph, values, lengths, picks, centred)  # type: ignore[arg-type]
    return plan


def _capacity(length: int) -> int:
    unit = 1 << max(length.bit_length() - 2, 5)
    return max(length + -length % unit, unit)
