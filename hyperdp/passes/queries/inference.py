"""Totals, best paths and posteriors for every sequence of a batch.

A small problem spends more time here than in its kernels, so whatever depends on shapes alone is
worked out once, as a `Routine`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.checks.pointwise import check_scores
from hyperdp.graph.grids import tables_of
from hyperdp.graph.path import width_of_choices
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import INPUTS, LARGEST, affine
from hyperdp.limits import require_memory
from hyperdp.passes.compile.ordering import order_of
from hyperdp.passes.compile.places import InPlace
from hyperdp.passes.compile.plan import shortcuts
from hyperdp.passes.kernels.context import Status
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.long_chains import LongChain, long_chain
from hyperdp.passes.runtime.attempts import ONLY_PLAIN, attempt_for
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.parts import run_batch
from hyperdp.passes.runtime.routine import Routine
from hyperdp.passes.runtime.schedule import Inputs, Query, routine_for
from hyperdp.semirings import Log, LogViterbi, Semiring
from hyperdp.semirings.semiring import Arrays, Floats, as_floats

_FEW_ITEMS = 2**20
_ATTEMPTED = ("total", "picks", "choices", "posteriors", "items")
_ROOT, _RESULT = int(Total.ROOT), "a result of {} entries"


class Problem(NamedTuple):
    """A batch with its tables, in the order of the chart's grids.

    Every path must use exactly one entry of each row of the `centred` tables, so that a large offset can be
    subtracted from a row. `picks` names the grids of items or labels to decode, of which a path uses at most
    one entry in each row. `other` has a second array for each table that formulas read, for the semirings
    that take one.
    """

    batch: Batch
    tables: Arrays
    centred: tuple[str, ...] = ()
    picks: tuple[str, ...] = ()
    other: Arrays | None = None


def totals(problem: Problem, ring: Semiring) -> Floats:
    """One row for each sequence, with the columns of `Total`. The other queries return these first."""
    return _run(problem, ring, "total", (), [])


def at_root(totals: Floats, is_batched: bool = True) -> Any:
    """The root's weight for each sequence, in a semiring of one float; a scalar if there is no batch."""
    shift, *_, whole, rest = totals.T if is_batched else totals.tolist()[0]
    return (shift + whole) + rest


def whole_and_rest(totals: Floats) -> Floats:
    """The log partitions of the centred tables, as an integer part and a remainder, for extra precision."""
    return totals[:, Total.WHOLE :].T


def best_picks(problem: Problem, ring: Semiring) -> tuple[Floats, dict[str, Ids]]:
    """For each row of each picked grid, the column that the best path uses, or -1."""
    picks = {}
    for name in problem.picks:
        picks[name] = columns = _blank(np.empty, problem.batch.rows_of(name), np.int64)
        columns.fill(-1)
    return _run(problem, ring, "picks", (), [*picks.values()]), picks


def best_paths(problem: Problem, ring: Semiring) -> tuple[Floats, Recorded]:
    batch = problem.batch
    sizes, grids = batch.sizes_of(slice(None)), tables_of(batch.graph.program.items).values()
    cells = sum(math.prod([np.maximum(affine(x).evaluate(sizes), 0) for x in grid.shape]) for grid in grids)
    room = np.zeros(batch.count, np.int64) + cells
    if room.sum() > _FEW_ITEMS:
        room = np.minimum(room, _longest_path(batch))
    ends = room.cumsum()
    width = width_of_choices(batch.graph.program)
    require_memory(most := ends[-1] if batch.count else 0, 8 * width, "room for a path through {} items")
    choices = np.empty((most, width), np.int64)
    found = _run(problem, ring, "choices", (), [choices], ends - room)
    first, stop = found[:, Total.FIRST_CHOICE : Total.RECORDED + 1].T.astype(np.int64)
    are_trees = not found[:, Total.REVISITS].any()
    return found, Recorded(batch, choices, first, stop, np.arange(batch.count), are_trees).compact()


def _longest_path(batch: Batch) -> Any:
    """A bound on the items of a path, if none branches: it then takes one head of a rule at each step."""
    program = order_of(batch.graph.program, batch.may_guess).program
    if any(rule.loops or len(clause.tails) > 1 for rule in program.rules for clause in rule.clauses):
        return LARGEST
    return sum(stage.step.span(batch.bindings)[1] * len(stage.rules) for stage in program.stages)


def posteriors(
    problem: Problem, names: tuple[str, ...], out: Arrays | None = None
) -> tuple[Floats, dict[str, Floats]]:
    """The expected use of each entry of these tables of log scores; 0 for a sequence with no path."""
    batch = problem.batch
    is_filled = batch.count and (batch.is_packed or batch.lengths is None) and Mode.PADDED not in batch.modes
    blank = np.empty if is_filled else np.zeros
    out = out or {}
    for table in () if is_filled else out.values():
        table.fill(0.0)
    wanted = {name: table for name, table in problem.tables.items() if name in names}
    require_memory(sum([x.size for name, x in wanted.items() if name not in out]), 8, _RESULT)
    counts = {name: out[name] if name in out else blank(table.shape) for name, table in wanted.items()}
    return _run(problem, Log, "posteriors", tuple(counts), [*counts.values()]), counts


def item_posteriors(problem: Problem, names: tuple[str, ...]) -> tuple[Floats, dict[str, Floats]]:
    """The expected use of each item of these grids."""
    counts = _zeros_by_item(problem.batch, names)
    return _run(problem, Log, "items", tuple(counts), [*counts.values()]), counts


def halves(problem: Problem, names: tuple[str, ...]) -> tuple[Floats, Arrays, Arrays]:
    """The inside and the outside log weight of each item of these grids, all of which the chart must set."""
    inside, outside = _zeros_by_item(problem.batch, names), _zeros_by_item(problem.batch, names)
    results = [*inside.values(), *outside.values()]
    return _run(problem._replace(centred=()), Log, "halves", names, results), inside, outside


def maxima(problem: Problem, names: tuple[str, ...]) -> tuple[Floats, dict[str, Floats]]:
    """Max-marginals: for each entry of these tables, the best score of a path that uses it."""
    best = {name: _blank(np.full, x.shape, -np.inf) for name, x in problem.tables.items() if name in names}
    return _run(problem._replace(centred=()), LogViterbi, "maxima", tuple(best), [*best.values()]), best


def tangents(problem: Problem, ring: Semiring, names: tuple[str, ...]) -> dict[str, Floats]:
    """Directional derivatives of these tables' marginals. Each table's last axis is (score, direction)."""
    changes = {
        name: _blank(np.zeros, table.shape[:-1]) for name, table in problem.tables.items() if name in names
    }
    _run(problem._replace(centred=()), ring, "tangents", tuple(changes), [*changes.values()])
    return changes


def check_tables(batch: Batch, tables: Arrays, ring: Semiring) -> None:
    for name, table in tables.items():
        if name in batch.graph.program.plain:
            ring.check(name, table, True if batch.lengths is None else batch.used(name, table))


def name_bad_score(batch: Batch, tables: Arrays) -> None:
    """Raise for the first score that is in use and is NaN or +inf: a computed one, or one of these tables."""
    for sequence in range(batch.count):
        inputs = batch.select(tables, sequence) | batch.inputs_of(sequence)
        try:
            check_scores(batch.graph.program, {**batch.sizes_of(sequence), INPUTS: inputs}, tuple(tables))
        except InputError as error:
            raise InputError(f"sequence {sequence}: {error}" if batch.is_batched else str(error)) from None


def _blank(make: Callable[..., NDArray[Any]], shape: tuple[int, ...], *rest: Any) -> NDArray[Any]:
    require_memory(math.prod(shape), 8, _RESULT)
    return make(shape, *rest)


def _zeros_by_item(batch: Batch, names: tuple[str, ...]) -> dict[str, Floats]:
    return {name: _blank(np.zeros, batch.shape_of_item(name)) for name in names}


def _run(
    problem: Problem,
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    results: list[NDArray[Any]],
    first_choices: Ids | None = None,
) -> Floats:
    batch, tables = problem.batch, [*map(as_floats, problem.tables.values())]
    found = np.zeros((batch.count, _ROOT + ring.parts))
    if not batch.memo.get(ONLY_PLAIN) and query in _ATTEMPTED:
        floats = problem._replace(tables=dict(zip(problem.tables, tables, strict=True)))
        for is_answered in _quicker_ways(floats, ring, query, names, [found, *results], first_choices):
            if is_answered:
                return found
            found.fill(0.0)
            for columns in results if query == "picks" else ():
                columns.fill(-1)
    routine, arrays = routine_of(problem, tables, ring, query, names)
    if status := run_batch(routine, batch, [*arrays, found, *results], first_choices, ring.parameter):
        raise_for(status, problem, ring)
    return found


def _quicker_ways(
    problem: Problem,
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    outputs: list[NDArray[Any]],
    first_choices: Ids | None,
) -> Iterator[bool]:
    """Run each way that may be quicker than the plain one, and yield whether its `outputs` stand."""
    (batch, tables, centred, picks, _), (found, *results) = problem, outputs
    if chain := long_chain(batch, ring, query, picks):
        yield LongChain(chain, batch, tables, centred, found).answers(query, names, results, first_choices)
    if way := attempt_for(batch, tables, ring, names, picks, centred):
        routine, arrays = routine_of(problem, [*tables.values()], way.ring, query, names, way.in_place)
        yield not run_batch(routine, batch, arrays + outputs, first_choices, 0)


def routine_of(
    problem: Problem,
    tables: list[NDArray[Any]],
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    in_place: InPlace = (),
) -> tuple[Routine, list[NDArray[Any]]]:
    """The routine for the problem's `tables`, each `as_floats`, and all the arrays that it reads."""
    batch, _, centred, picks, other = problem
    itemsizes = [table.itemsize for table in tables]
    key: tuple[Any, ...] = (ring.family, query, names, centred, picks, shortcuts.get(), in_place, *itemsizes)
    inputs: Inputs = ()
    if batch.inputs:
        arrays = [("input", *x) for x in batch.inputs.items()] + [
            ("other", *x) for x in (other or {}).items()
        ]
        inputs = tuple((role, name, batch.mode_of(name, array)) for role, name, array in arrays)  # type: ignore[misc]
        key, tables = (*key, inputs), [array for *_, array in arrays] + tables
    routine: Routine | None = batch.routines.get(key)
    if routine is None:
        routine = batch.routines[key] = routine_for(
            batch, ring.family, query, names, centred, picks, itemsizes, inputs, in_place
        )
    return routine, tables


def raise_for(status: int, problem: Problem, ring: Semiring) -> None:
    if not status:
        return
    check_tables(problem.batch, problem.tables, ring)
    if problem.batch.graph.program.has_scores:
        name_bad_score(problem.batch, {})
    if status & Status.OVERFLOW:
        raise InputError("the scores are too large: their sums along a path lose every digit in float64")
