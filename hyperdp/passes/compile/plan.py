"""A program laid out for some sizes, and the kernel calls that make up its passes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, TypeVar

from hyperdp import jit
from hyperdp.graph import Axis, Hypergraph
from hyperdp.graph.checks.hazards import reads_only_set_items
from hyperdp.graph.grids import tables_of
from hyperdp.graph.path import width_of_choices
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Origin
from hyperdp.graph.symbolic.affine import Affine, affine, greatest, least
from hyperdp.graph.symbolic.ranges import Sizes, require_small_indices
from hyperdp.passes.compile.layout import Layout
from hyperdp.passes.compile.lowering import Lowering
from hyperdp.passes.compile.numbers import Environment, Numbers
from hyperdp.passes.compile.ordering import order_of
from hyperdp.passes.compile.places import HIGH, LEFT, LOW, ORIGIN, RIGHT, GridKey, InPlace, Place, lanes_for
from hyperdp.passes.compile.timeline import Timeline, timeline_of
from hyperdp.passes.kernels import driver, stage, transfer
from hyperdp.passes.kernels.context import Field, Port
from hyperdp.passes.kernels.outside import ForLabels, outside
from hyperdp.passes.kernels.shapes import Transfer
from hyperdp.passes.kernels.trace import Record, trace
from hyperdp.passes.kernels.walk import Walk, begin_walk, end_walk, walk
from hyperdp.semirings import Semiring

Made = TypeVar("Made")
_MOST_PLANS, _LONG_SIDE, _LONG_SPAN = 64, 4096, 512
shortcuts = ContextVar("shortcuts", default=True)


@contextlib.contextmanager
def without_shortcuts() -> Iterator[None]:
    """Runs every block by the plain method, which is what the faster ones are tested against."""
    token = shortcuts.set(False)
    try:
        yield
    finally:
        shortcuts.reset(token)


class KernelCall(NamedTuple):
    """A call of `emit(numbers, context, semiring, *shape)`, to be compiled once the semiring is known."""

    emit: Callable[..., None]
    shape: tuple[object, ...]
    numbers: Numbers
    is_shared: bool = False

    def compiled(self, ring: Semiring) -> jit.Kernel:
        return jit.compile_kernel(self.emit, ring.family, *self.shape)


class Plan:
    """A program's storage layout and lowered stages for some sizes, from which kernel calls are made.

    `program` is the graph's, after reordering. `picks` and `centred` are those of a `Problem`. With a
    `timeline`, storage holds one stretch of the sequence at a time.
    """

    def __init__(
        self,
        graph: Hypergraph,
        program: Program,
        sizes: Sizes,
        picks: tuple[str, ...],
        centred: tuple[str, ...],
        timeline: Timeline | None,
        in_place: InPlace,
    ) -> None:
        self.program, self.sizes, self.timeline = program, sizes, timeline
        self.picks, self.centred, self.in_place = picks, centred, in_place
        self.layout = Layout(self.program, sizes, centred, timeline, in_place)
        variables = [*sizes.lengths, *([ORIGIN, LOW, HIGH, LEFT, RIGHT] if timeline else [])]
        self.context_size = Field.LENGTHS + len(variables)
        self._routines: dict[object, Any] = {}
        self._ports: dict[tuple[str, str], int] = {}
        origins = {id(x.clause): Origin(x.number, x.axes) for x in graph.program.clauses}
        width, self.plain = (
            width_of_choices(graph.program),
            [x for x in graph.program.plain if x not in dict(in_place)],
        )
        self._environment = Environment(
            self.layout, sizes, variables, picks, self.port, shortcuts.get(), origins, width
        )
        self.has_gaps = program.has_gaps and not reads_only_set_items(graph.program)
        self.stages = [Lowering(self._environment, x, timeline, k) for k, x in enumerate(program.stages)]
        self._root = self.layout.items[graph.root_item.grid].address(graph.root_item.index)
        self.nanoseconds_a_frame = sum(x.nanoseconds() for x in self.stages) / max(
            sizes.lengths.values(), default=1
        )
        self.items = [GridKey(name, True) for name in self.layout.items]
        self.labels = [GridKey(name, False) for name in self.layout.labels]
        self.inputs = [GridKey(name, False, True) for name in self.layout.inputs]

    def routine(self, key: object, make: Callable[[], Made]) -> Made:
        """The cached result of `make`. It runs under the lock that kernels are compiled under."""
        with jit.lock:
            if key not in self._routines:
                self._routines[key] = make()
            return self._routines[key]  # type: ignore[no-any-return]

    def port(self, role: str, name: str) -> int:
        """The offset in the context of the `Port` of the caller's array for this role and grid."""
        if (role, name) not in self._ports:
            self._ports[role, name] = self.context_size
            self.context_size += len(Port)
        return self._ports[role, name]

    def place(self, grid: GridKey) -> Place:
        layout = self.layout
        return (layout.inputs if grid.is_input else layout.items if grid.is_item else layout.labels)[
            grid.name
        ]

    # One call for each stage, in the order of the stages.

    def prepare(self, backward: bool, changing: set[str], again: bool) -> list[KernelCall]:
        """Calls that set up the faster methods.

        With `again`, for the stages that read a table in `changing`, which run for each sequence; else the
        rest.
        """
        return self._each(stage.prepare, self._preparing(changing, again), backward)

    def finish(self, changing: set[str], again: bool) -> list[KernelCall]:
        return self._each(stage.finish, self._preparing(changing, again))

    def blank(self, grids: Iterable[GridKey]) -> list[KernelCall]:
        """Before an inside pass: an item that no rule sets must weigh zero."""
        return self.clear((x for x in grids if x.is_item), None) if self.has_gaps else []

    def inside(self) -> list[KernelCall]:
        return [KernelCall(stage.inside, (x.shape,), x, x.shape.is_shared_inside) for x in self.stages]

    def posterior(self) -> list[KernelCall]:
        return self._each(stage.posterior, self.stages)

    def outside(self, labels: ForLabels) -> list[KernelCall]:
        return [KernelCall(outside, (x.shape, labels), x) for x in self.stages]

    def trace(self, record: Record) -> list[KernelCall]:
        return [KernelCall(trace, (x.shape, x.port("choices"), record), x) for x in self.stages]

    def walk(self, kind: Walk, record: Record) -> list[KernelCall]:
        ports = [(x.port("state"), x.port("detours"), x.port("choices")) for x in self.stages]
        return [
            KernelCall(walk, (x.shape, kind, mine, record), x)
            for x, mine in zip(self.stages, ports, strict=True)
        ]

    def _preparing(self, changing: set[str], again: bool) -> list[Lowering]:
        return [x for x in self.stages if x.prepared is not None and bool(x.prepared & changing) == again]

    def _each(self, emit: Callable[..., None], stages: list[Lowering], *options: object) -> list[KernelCall]:
        return [KernelCall(emit, (x.shape, *options), x, x.shape.is_shared) for x in stages]

    # The calls between the passes.

    def constants(self) -> KernelCall:
        return KernelCall(driver.constants, (), Numbers(self._environment))

    def seed(self, what: driver.Backward) -> KernelCall:
        numbers = Numbers(self._environment)
        return KernelCall(driver.seed, (numbers.form(self._root), what), numbers)

    def around_walk(self) -> tuple[KernelCall, KernelCall]:
        numbers = Numbers(self._environment)
        root, state, walks = numbers.form(self._root), numbers.port("state"), numbers.port("walks")
        return KernelCall(begin_walk, (root, state), numbers), KernelCall(end_walk, (state, walks), numbers)

    def report(self) -> KernelCall:
        numbers = Numbers(self._environment)
        return KernelCall(driver.report, (numbers.form(self._root), numbers.port("totals")), numbers)

    def clear(self, grids: Iterable[GridKey], what: driver.Backward | None) -> list[KernelCall]:
        calls = []
        for grid in grids:
            numbers, place, extents = Numbers(self._environment), self.place(grid), self._extents(grid)
            start, stops = affine(place.offset), [affine(place.offset + place.size)]
            if place.is_sheared:  # from one corner to the opposite one
                ends = [(x - 1, stride > 0) for x, stride in zip(extents, place.strides, strict=True)]
                near, far = (tuple(x * (rises == side) for x, rises in ends) for side in (False, True))
                start = start if place.slides or place.band else place.address(near)
                stops.append(place.address(far) + 1)
            elif extents:
                stops.append(
                    place.address(tuple(x * w for x, w in zip(extents, place.row_weights, strict=True)))
                )
            if place.slides:
                stops.append((HIGH - ORIGIN) * place.pitch + place.offset + place.overhang)
            bounds = numbers.form(start), tuple(map(numbers.form, stops))
            calls.append(KernelCall(driver.clear, (*bounds, what), numbers))
        return calls

    def load(self, role: str, grid: GridKey, single: bool = False, plane: int = 0) -> KernelCall:
        shape, numbers = self._transfer(role, grid)
        centred = not grid.is_item and grid.name in self.centred
        return KernelCall(transfer.load, (shape, "f32" if single else "f64", plane, centred), numbers)

    def copy(self, role: Literal["input", "other"], grid: GridKey) -> KernelCall:
        shape, numbers = self._transfer(role, grid)
        return KernelCall(transfer.copy, (shape, int(role == "other")), numbers)

    def unload(self, grid: GridKey, result: transfer.Result, role: str = "result") -> KernelCall:
        shape, numbers = self._transfer(role, grid)
        return KernelCall(transfer.unload, (shape, result), numbers)

    def _extents(self, grid: GridKey) -> list[Affine]:
        tables = tables_of(self.program.items) if grid.is_item else self.program.tables
        return [affine(extent).substitute(self.sizes.fixed) for extent in tables[grid.name].shape]

    def _transfer(self, role: str, grid: GridKey) -> tuple[Transfer, Numbers]:
        numbers, place, extents = Numbers(self._environment), self.place(grid), self._extents(grid)
        axes = [Axis(extent) for extent in extents]
        if place.is_sheared and len(axes) == 2:
            i, (low, high) = axes[0], place.band or (None, None)
            starts = [affine(0), *[LOW - i] * place.slides, *([] if low is None else [i + low])]
            stops = [extents[1], *[HIGH - i] * place.slides, *([] if high is None else [i + high + 1])]
            axes[1] = Axis(greatest(*starts), least(*stops))
        elif place.slides:
            axes[place.order[0]] = Axis(LOW, least(extents[place.order[0]], HIGH))
        order, is_long = place.order or (0,), any(extent.terms for extent in extents)
        row = self.sizes.count(axes[order[-1]]) if axes else 1
        loops = tuple(
            numbers.loop(axis, f"x{k}", jit.LANES if is_long and k == order[-1] else -1)
            for k, axis in enumerate(axes or [Axis(1)])
        )
        at, port = numbers.address(place, tuple(axes)), numbers.port(role, grid.name)
        return Transfer(port, loops, order, at, lanes_for(row) if axes else 1, place.padded), numbers


def plan_for(
    graph: Hypergraph,
    sizes: tuple[int, ...],
    picks: tuple[str, ...] = (),
    centred: tuple[str, ...] = (),
    may_guess: bool = False,
    in_place: InPlace = (),
) -> Plan:
    """The plan for these values of the sizes. Lengths are rounded up, so that few plans serve all."""
    program = graph.program
    values: dict[Affine, int] = dict(zip(program.sizes, sizes, strict=True))
    lengths: dict[Affine, int] = {
        length: _capacity(values.pop(length), program) for length in program.lengths
    }
    key = (*values.values(), *lengths.values(), picks, centred, may_guess, in_place)

    def make() -> Plan:
        require_small_indices(program, [*values.values(), *lengths.values()])
        return Plan(
            graph,
            order_of(program, may_guess).program,
            Sizes(values, lengths),
            picks,
            centred,
            None,
            in_place,
        )

    return _remembered(graph, key, make)  # type: ignore[return-value]


def by_stretches(graph: Hypergraph, whole: Plan) -> Plan | None:
    """The checkpointed plan for the same sizes; None if the chart has no timeline."""

    def make() -> Plan | None:
        places = {grid: whole.place(grid) for grid in whole.items + whole.labels}
        timeline = timeline_of(whole.program, graph.root_item, whole.sizes, places)
        return timeline and Plan(
            graph, whole.program, whole.sizes, whole.picks, whole.centred, timeline, whole.in_place
        )

    return whole.routine("by stretches", make)


def _remembered(graph: Hypergraph, key: tuple[object, ...], make: Callable[[], Plan | None]) -> Plan | None:
    plans, key = graph.program.plans, (*key, shortcuts.get())
    with jit.lock:
        if key not in plans:
            if len(plans) >= _MOST_PLANS:
                del plans[next(iter(plans))]
                graph.batches.clear()  # whose routines would keep that plan alive
            plans[key] = make()
        return plans[key]  # type: ignore[no-any-return]


def _capacity(length: int, program: Program) -> int:
    """Lengths that multiply are rounded up by little, once a pass takes longer than a plan does."""
    is_costly = program.is_quadratic and length >= (_LONG_SIDE if len(program.lengths) > 1 else _LONG_SPAN)
    unit = 1 << max(length.bit_length() - (6 if is_costly else 2), 5)
    return max(length + -length % unit, unit)
