"""Totals, best paths and posteriors for every sequence of a batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.affine import affine
from hyperdp.graph.grids import shapes_of, tables_of
from hyperdp.graph.rows import Ids
from hyperdp.passes.batch import Batch, Mode
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.kernels.frame import Field, Status
from hyperdp.passes.parts import run_batch
from hyperdp.passes.plan import Call, Plan, plan_for, planning
from hyperdp.passes.routine import Bound, Routine
from hyperdp.semirings import Log, Semiring
from hyperdp.semirings.semiring import Arrays, as_floats

Query = Literal["total", "picks", "choices", "posteriors"]


class Problem(NamedTuple):
    """A batch with its tables, in the order of the chart's grids.

    Every path must use exactly one entry of each row of the `centred` tables. Their rows are shifted
    to a maximum of 0, so that a large offset swallows no digits. `picks` name grids of items or labels
    of which a path uses at most one entry a row.
    """

    batch: Batch
    tables: Arrays
    centred: tuple[str, ...] = ()
    picks: tuple[str, ...] = ()


class Totals:
    """For each sequence: the weight of the root, in three parts that add up.

    `shift` is what centring took out. A log sum keeps a `whole` number apart from the `rest`, so that
    subtracting it from a path's score loses no digits.
    """

    def __init__(self, count: int, ring: Semiring) -> None:
        self.rows = np.zeros((count, Total.ROOT + math.prod(ring.value_shape)))
        self._is_tuple = bool(ring.value_shape)

    @property
    def rest(self) -> NDArray[np.float64]:
        return self.rows[:, Total.ROOT :] if self._is_tuple else self.rows[:, Total.ROOT]

    @property
    def whole(self) -> NDArray[np.float64]:
        return self.rows[:, Total.WHOLE]

    @property
    def shift(self) -> NDArray[np.float64]:
        return self.rows[:, Total.SHIFT]

    def choices(self, sequence: int) -> slice:
        """Where the best path of a sequence was recorded."""
        return slice(*self.rows[sequence, [Total.FIRST_CHOICE, Total.RECORDED]].astype(int))


def totals(problem: Problem, ring: Semiring) -> Totals:
    return _run(problem, ring, "total", (), [])[0]


def best_picks(problem: Problem, ring: Semiring) -> tuple[Totals, dict[str, Ids]]:
    """For each row of each picked grid, the column that the best path uses, or -1."""
    batch, picks = problem.batch, {}
    for name in problem.picks:
        rows = _shape(batch, name)[:-1]
        if batch.is_packed:
            rows = (int(batch.starts[-1]), *rows[1:])
        picks[name] = np.full((batch.count, *rows) if batch.is_batched and not batch.is_packed else rows, -1)
    mode = Mode.PACKED if batch.is_packed else Mode.PADDED if batch.is_batched else Mode.SHARED
    ports = [("pick", name, _bound(rows, mode, mode is Mode.PADDED)) for name, rows in picks.items()]
    return _run(problem, ring, "picks", (), ports)[0], picks


def best_paths(problem: Problem, ring: Semiring) -> tuple[Totals, Callable[[int, Any], Path]]:
    """The totals, and `path(sequence, score)`."""
    batch = problem.batch
    sizes: dict[Any, Any] = dict(zip(batch.graph.program.sizes, batch.sizes, strict=True))
    if batch.lengths is not None:
        sizes.update(zip(batch.graph.program.lengths, batch.lengths.T, strict=True))
    cells = sum(
        math.prod([np.maximum(affine(x).evaluate(sizes), 0) for x in grid.shape])
        for grid in tables_of(batch.graph.program.items).values()
    )
    room = np.broadcast_to(cells, batch.count)
    choices = np.empty((int(room.sum()), 2), np.int64)
    found, plan = _run(problem, ring, "choices", (), [], (choices, np.cumsum(room) - room))

    def path(sequence: int, score: Any) -> Path:
        graph, mine = batch.bound(sequence), choices[found.choices(sequence)].copy()
        return Path(graph, score, functools.partial(_steps, plan, graph, mine))

    return found, path


def _steps(plan: Plan, graph: Hypergraph, choices: Ids) -> tuple[Ids, Ids]:
    return plan.layout.item_ids(choices[:, 0], shapes_of(graph.items, {})), choices[:, 1]


def posteriors(problem: Problem, names: tuple[str, ...]) -> tuple[Totals, dict[str, NDArray[np.float64]]]:
    """The expected use of each entry of these tables of log scores; 0 for a sequence with no path."""
    batch, counts, ports = problem.batch, {}, []
    grids = tables_of(batch.graph.program.labels)
    for (name, table), mode in zip(problem.tables.items(), batch.modes, strict=True):
        if name in names:
            is_filled = batch.count and (
                mode is not Mode.PADDED or (batch.lengths is None and all(batch.sizes))
            )
            counts[name] = (np.empty if is_filled else np.zeros)(table.shape)
            ports.append(("result", name, _bound(counts[name], mode, table.ndim > len(grids[name].shape))))
    return _run(problem, Log, "posteriors", names, ports)[0], counts


def _shape(batch: Batch, name: str) -> tuple[int, ...]:
    program = batch.graph.program
    grid = tables_of(program.labels).get(name) or tables_of(program.items)[name]
    sizes = dict(zip(program.sizes, batch.sizes, strict=True))
    return tuple([x if type(x) is int else x.evaluate(sizes) for x in grid.shape])


def _bound(array: NDArray[Any], mode: Mode, has_batch_axis: bool) -> Bound:
    if mode is Mode.SHARED:
        return Bound(array, 0, 0, has_batch_axis)
    return Bound(array, array.strides[0], 0, 1) if mode is Mode.PADDED else Bound(array, 0, array.strides[0])


def _run(
    problem: Problem,
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    ports: list[tuple[str, str, Bound]],
    choices: tuple[Ids, Ids] | None = None,
) -> tuple[Totals, Plan]:
    batch = problem.batch
    graph, grids = batch.graph, tables_of(batch.graph.program.labels)
    if not (graph.is_proven or graph.is_bound):
        _check_each_length(batch)
    plan = plan_for(graph, batch.sizes, problem.picks, problem.centred)
    singles = []
    for (name, given), mode in zip(problem.tables.items(), batch.modes, strict=True):
        table = as_floats(given)
        singles.append(table.itemsize == 4)
        has_batch_axis = table.ndim > len(grids[name].shape) + len(ring.value_shape)
        ports.append(("scores", name, _bound(table, mode, has_batch_axis)))
    key = (ring, query, names, batch.modes, tuple(singles))
    routine: Any = plan.routines.get(key)
    if routine is None:
        with planning:
            routine = plan.routines[key] = _routine(plan, *key)
    found, frame = Totals(batch.count, ring), routine.frame(ports)
    frame[Field.STOP], frame[Field.TOTALS] = batch.count, found.rows.ctypes.data
    longest = batch.longest
    frame[Field.LENGTHS : Field.LENGTHS + len(longest)] = longest
    if batch.lengths is not None:
        frame[Field.ALL_LENGTHS] = batch.lengths.ctypes.data
    if choices is not None:
        frame[Field.CHOICES] = choices[0].ctypes.data
    if query == "posteriors":
        frame[Field.KEEP] = -1
    sums = (
        (routine.ports[role, name], x.array)
        for role, name, x in ports
        if role == "result" and not (x.per_sequence or x.per_frame)
    )
    status = run_batch(routine, frame, batch, sums, choices and choices[1])
    if status & Status.BAD_VALUE:
        check_tables(batch, problem.tables, ring)
    if status & Status.OVERFLOW:
        raise InputError("the scores are too large: their sums along a path lose every digit in float64")
    return found, plan


def check_tables(batch: Batch, tables: Arrays, ring: Semiring) -> None:
    for name, table in tables.items():
        ring.check(name, as_floats(table), True if batch.lengths is None else batch.used(name, table))


def _check_each_length(batch: Batch) -> None:
    checked = batch.graph.program.memo.setdefault("checked", set())
    firsts = (
        range(min(batch.count, 1))
        if batch.lengths is None
        else np.unique(batch.lengths, return_index=True, axis=0)[1]
    )
    for sequence in firsts:
        sizes = tuple(batch.sizes_of(sequence).values())
        if all(sizes) and sizes not in checked:
            batch.bound(sequence)
            checked.add(sizes)


def _routine(
    plan: Plan,
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    modes: tuple[Mode, ...],
    singles: tuple[bool, ...],
) -> Routine:
    own = [grid for grid, mode in zip(plan.labels, modes, strict=True) if mode is not Mode.SHARED]
    changing, backward = {grid.name for grid in own} | set(plan.centred), query == "posteriors"
    before: list[Call] = []
    each: list[Call] = []
    after: list[Call] = []
    for grid, single in zip(plan.labels, singles, strict=True):
        (each if grid.name in changing else before).append(plan.load("scores", grid, single))
    before += plan.prepare(backward, changing, again=False)
    each += plan.prepare(backward, changing, again=True) + plan.inside()
    if backward:
        before += plan.clear([grid for grid in plan.labels if grid not in own], "mass")
        each += plan.clear(plan.items + own, "mass") + plan.posterior() + plan.finish(changing, again=True)
        after += plan.finish(changing, again=False)
        for grid in plan.labels:
            if grid.name in names:
                once = grid.name in plan.centred and (grid in own or not own)
                (each if grid in own else after).append(plan.unload(grid, "probability" if once else "count"))
    elif query != "total":
        each += plan.trace(record=query == "choices")
    shared = [grid.name for grid in plan.labels if grid.name not in changing]
    return Routine(
        plan, ring, ring.planes + (query != "total"), before, [*each, plan.report()], after, shared
    )
