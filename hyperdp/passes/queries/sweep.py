"""Inside weights by grid, and the best derivations of many items at once, for a chart with sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import shapes_of, tables_of
from hyperdp.graph.rows import Ids
from hyperdp.passes.compile.plan import Plan, plan_for, shortcuts
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.queries.inference import Problem, raise_for
from hyperdp.passes.runtime.batch import Mode
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.passes.runtime.routine import Phases, Routine
from hyperdp.semirings import Semiring
from hyperdp.semirings.semiring import Floats


class Sweep:
    """One inside pass over one sequence that is not empty. `inside` holds the grids that `names` lists.

    An item that the chart never sets is undefined. The chart stays in the thread's storage, so `trace` must
    come before the thread's next pass.
    """

    def __init__(
        self, graph: Hypergraph, tables: Mapping[str, Floats], ring: Semiring, names: tuple[str, ...]
    ) -> None:
        tables = {name: np.asarray(table, np.float64, order="C") for name, table in tables.items()}
        batch, self.root = batch_of(graph, tables, None), graph.root_item.grid
        names = tuple(name for name in tables_of(graph.items) if name in (*names, self.root))
        self._problem, self._ring = Problem(batch, tables), ring
        key = (Sweep, ring.family, names, shortcuts.get())
        if key not in batch.routines:
            if not graph.is_proven:
                batch.bound(0)  # checks the chart for these sizes
            plan = plan_for(graph, batch.sizes)
            routine = plan.routine(key, lambda: _routine(plan, ring.family, names))
            batch.routines[key] = routine, shapes_of(graph.program.items, batch.sizes_of(0))
        self._routine, self._shapes = batch.routines[key]
        self.inside = {name: np.empty(self._shapes[name]) for name in names}
        self._choices = np.empty((self._routine.plane * ring.selective, 2), np.int64)
        self._context = self._routine.context(
            [*tables.values(), *self.inside.values(), self._choices], batch.longest
        )
        self._context[Field.STOP] = 0
        self._storage = self._routine.attach(self._context)
        self._job = self._routine.job(batch, draws=0)
        self._run("main")

    def trace(self, targets: Mapping[str, Any]) -> dict[str, Ids]:
        """For each grid, the alternative that each item takes in the targets' best derivations, or -1.

        `targets` has an index into some of the grids, and each item that it selects must have a derivation.
        Among equal scores the first alternative wins. Time is linear in the items.
        """
        cells = self._routine.plane
        is_target = np.zeros(cells + -cells % 64, bool)
        for name, index in targets.items():
            self._grid(name, is_target)[index] = True
        marks = np.packbits(is_target, bitorder="little")
        self._storage[self._ring.planes * cells :].view(np.uint8)[: len(marks)] = marks
        self._context[Field.RECORDED] = 0
        self._run("back_main")
        addresses, ordinals = self._choices[: self._context[Field.RECORDED]].T
        taken = np.full(cells, -1)
        taken[addresses] = ordinals
        return {name: self._grid(name, taken) for name in self._shapes}

    def _run(self, phase: str) -> None:
        self._job.run(lambda: self._routine.run_phases((phase,), self._context, 1), [self._context])
        raise_for(self._context[Field.STATUS], self._problem, self._ring)

    def _grid(self, name: str, by_cell: NDArray[Any]) -> NDArray[Any]:
        place, size = self._routine.plan.layout.items[name], by_cell.itemsize
        strides = [size * stride for stride in place.strides]
        return np.ndarray(self._shapes[name], by_cell.dtype, by_cell, size * place.first, strides)


def _routine(plan: Plan, ring: Semiring, names: tuple[str, ...]) -> Routine:
    forward = [plan.constants(), *(plan.load("scores", grid) for grid in plan.labels)]
    forward += plan.prepare(False, set(), False) + plan.inside()
    forward += [plan.unload(grid, "inside") for grid in plan.items if grid.name in names]
    backward = plan.trace("ordinals")[::-1] if ring.selective else []
    roles = [*(("scores", x.name) for x in plan.labels), *(("result", x) for x in names), ("choices", "")]
    ports = [(role, name, Mode.SHARED) for role, name in roles]
    phases = Phases(main=forward, back_main=backward)
    return Routine(plan, ring, "marks" if ring.selective else None, ports, phases)
