"""Which calls make up a query, and whether it runs a stretch at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from hyperdp.graph.symbolic.affine import Affine
from hyperdp.passes.compile.places import GridKey, InPlace
from hyperdp.passes.compile.plan import KernelCall, Plan, by_stretches, plan_for, shortcuts
from hyperdp.passes.kernels.driver import Backward
from hyperdp.passes.kernels.outside import ForLabels
from hyperdp.passes.kernels.transfer import Result
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.checkpointing import Stretched
from hyperdp.passes.runtime.routine import MOST_KEPT, Phases, Routine, planes_for
from hyperdp.semirings import Semiring

Query = Literal[
    "total", "picks", "choices", "posteriors", "items", "halves", "maxima", "tangents", "sample", "rank"
]
Inputs = tuple[tuple[Literal["input", "other"], str, Mode], ...]
"""The arrays that formulas read: the role, the name and the layout of each."""

_BACKWARD: dict[Query, Backward] = {
    "picks": "marks",
    "choices": "marks",
    "posteriors": "mass",
    "items": "mass",
    "halves": "outside",
    "maxima": "outside",
    "tangents": "tangents",
    "sample": "walk",
    "rank": "walk",
}
_ITEM_RESULTS: dict[Query, tuple[Result, ...]] = {"items": ("count",), "halves": ("inside", "outside")}
_FOR_LABELS: dict[Query, ForLabels] = {"maxima": "totals", "tangents": "tangents"}
_STRETCHABLE = ("total", "picks", "choices", "posteriors", "items", "sample")

_CACHED_BYTES = 24 * 2**20
"""Storage up to this stays in the cache."""

_NANOSECONDS_A_BYTE = 0.3
"""To write to main memory and read back."""


def routine_for(
    batch: Batch,
    ring: Semiring,
    query: Query,
    names: tuple[str, ...],
    centred: tuple[str, ...],
    picks: tuple[str, ...],
    itemsizes: Sequence[int],
    inputs: Inputs,
    in_place: InPlace,
) -> Routine:
    whole = plan_for(batch.graph, batch.sizes, picks, centred, batch.may_guess, in_place)
    plan = _plan(batch, whole, ring, query)

    def make() -> Routine:
        modes = dict(zip(plan.layout.labels, batch.modes, strict=True))
        ports = [*inputs, *(("scores", name, mode) for name, mode in modes.items())]
        ports += [("totals", "", Mode.PADDED), *_results(batch, query, names, picks, modes)]
        phases = _phases(plan, query, names, modes, itemsizes)
        copies = [
            (mode.is_shared, plan.copy(role, GridKey(name, False, True))) for role, name, mode in inputs
        ]
        phases = phases._replace(
            before=[*(call for is_shared, call in copies if is_shared), *phases.before],
            begin=[*(call for is_shared, call in copies if not is_shared), *phases.begin],
        )
        return (Stretched if plan.timeline else Routine)(plan, ring, _BACKWARD.get(query), ports, phases)

    return plan.routine((ring, query, names, batch.modes, batch.result_mode, inputs, *itemsizes), make)


def _results(
    batch: Batch, query: Query, names: tuple[str, ...], picks: tuple[str, ...], modes: dict[str, Mode]
) -> list[tuple[str, str, Mode]]:
    """The ports that follow the tables and the totals."""
    if query in _ITEM_RESULTS:
        return [(role, name, batch.mode_of_item(name)) for role in _ITEM_RESULTS[query] for name in names]
    if _BACKWARD.get(query) not in ("marks", "walk"):
        return [("result", name, modes[name]) for name in names]
    paths = [("pick", name, batch.result_mode) for name in picks if query != "choices"]
    walks = [("state", "", Mode.SHARED), ("detours", "", Mode.SHARED), ("walks", "", Mode.PADDED)]
    return walks * (query in ("sample", "rank")) + (paths or [("choices", "", Mode.SHARED)])


def _plan(batch: Batch, whole: Plan, ring: Semiring, query: Query) -> Plan:
    size = 8 * whole.layout.cells.size * (ring.planes + (_BACKWARD.get(query) in ("mass", "walk")))
    size = size * max(batch.longest, default=1) // max(whole.sizes.lengths.values(), default=1)
    if (
        query not in _STRETCHABLE
        or (query == "sample" and not whole.picks)
        or not shortcuts.get()
        or size < (2**21 if query == "total" else _CACHED_BYTES)
    ):
        return whole
    plan = by_stretches(batch.graph, whole)
    sizes: dict[Affine, int] = dict(zip(batch.graph.program.sizes, batch.sizes, strict=True))
    if plan is None or plan.timeline is None or plan.timeline.end.evaluate(sizes) < 2 * plan.timeline.stretch:
        return whole
    sliding = [
        mode for grid, mode in zip(plan.labels, batch.modes, strict=True) if grid in plan.timeline.grids
    ]
    if batch.count > 1 and any(mode.is_shared for mode in sliding):
        return whole
    is_quicker = plan.nanoseconds_a_frame * max(batch.longest) < size * _NANOSECONDS_A_BYTE
    is_quicker &= (
        plan.timeline.cone is None or ring.planes == 1
    )  # a wavefront of pairs is bound by arithmetic
    is_large = (
        whole.layout.cells.size * planes_for(ring, _BACKWARD.get(query)) + whole.layout.scratch.size
        > MOST_KEPT
    )
    return plan if query == "total" or (is_quicker and query != "sample") or is_large else whole


def _phases(
    plan: Plan, query: Query, names: tuple[str, ...], modes: dict[str, Mode], itemsizes: Sequence[int]
) -> Phases:
    what, main = _BACKWARD.get(query), plan.timeline.stages if plan.timeline else slice(0, 1)
    sliding = [grid for grid in plan.items + plan.labels if plan.place(grid).slides]
    own = [grid for grid in plan.labels if not modes[grid.name].is_shared and grid not in sliding]
    shared = [grid for grid in plan.labels if grid not in own + sliding]
    again = own + [grid for grid in shared if grid.name in plan.centred]
    changing, is_alone = {grid.name for grid in again}, all(mode.is_shared for mode in modes.values())

    def load(grids: list[GridKey]) -> list[KernelCall]:
        return [
            plan.load("scores", x, size == 4)
            for x, size in zip(plan.labels, itemsizes, strict=True)
            if x in grids and x.name in plan.plain
        ]

    def unload(grids: list[GridKey]) -> list[KernelCall]:
        once = {x for x in grids if x.name in plan.centred and (x not in shared or is_alone)}
        wanted = [x for x in grids if x.name in names and x.is_item == (query in _ITEM_RESULTS)]
        if query == "posteriors":
            return [plan.unload(x, "probability" if x in once else "count") for x in wanted]
        if query in ("maxima", "tangents"):
            return [plan.unload(x, "outside" if query == "maxima" else "count") for x in wanted]
        return [plan.unload(x, role, role) for role in _ITEM_RESULTS[query] for x in wanted]

    forward = plan.inside()
    phases = Phases(
        before=[
            plan.constants(),
            *load([x for x in shared if x not in again]),
            *plan.prepare(what == "mass", changing, False),
        ],
        blank=plan.blank(sliding),
        begin=plan.blank(x for x in plan.items if x not in sliding)
        + load(again)
        + plan.prepare(what == "mass", changing, True),
        load=load(sliding),
        opening=forward[: main.start],
        main=forward[main],
        closing=forward[main.stop :],
        end=[plan.report()],
    )
    if what is None:
        return phases
    if query == "sample" or query == "rank":
        (begin, end), walks = plan.around_walk(), plan.walk(query, "picks" if plan.picks else "choices")
        return phases._replace(
            clear=plan.clear(plan.items, what) if query == "rank" else [],
            wipe=plan.clear(plan.items, "marks"),
            back_closing=[begin, *walks[main.stop :][::-1]],
            back_main=walks[main][::-1],
            back_opening=[*walks[: main.start][::-1], end],
        )
    if what == "marks":
        backward, credited = plan.trace("choices" if query == "choices" else "picks"), plan.items
    else:
        backward = plan.posterior() if what == "mass" else plan.outside(_FOR_LABELS.get(query, "nothing"))
        credited = plan.items + [x for x in plan.labels if x.name in names and query not in _ITEM_RESULTS]
    phases = phases._replace(
        clear=plan.clear([x for x in credited if x not in sliding + shared], what),
        wipe=plan.clear([x for x in credited if x in sliding], what),
        back_closing=[plan.seed(what), *backward[main.stop :][::-1]],
        back_main=backward[main][::-1],
        back_opening=backward[: main.start][::-1],
    )
    if what == "marks":
        return phases
    again_finished, finished = (plan.finish(changing, x) if what == "mass" else [] for x in (True, False))
    return phases._replace(
        before=[*phases.before, *plan.clear([x for x in credited if x in shared], what)],
        store=unload(sliding),
        end=[*again_finished, *unload(own + [x for x in plan.items if x not in sliding]), *phases.end],
        after=finished + unload(shared),
    )
