"""Arranges the grids of a recurrence as rows, columns and layers. Grids of one shape share a panel."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hyperdp.display.core.options import positions_in
from hyperdp.display.core.text import as_text
from hyperdp.display.recurrences.links import Links
from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import Table, describe, tables_of
from hyperdp.graph.points import Points
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import Axis
from hyperdp.semirings.semiring import Floats

Layout = Literal["table", "lattice", "triangle", "row"]
Side = Literal["rows", "columns", "layers"]
_MOST_LAYERS = 6


@dataclass
class Panel:
    """Grids that are drawn together. `uses` (marginals) and `is_set` are indexed `[row, column, layer]`.

    `rows` and `columns` are the ranges shown. A lattice has the grids' first axis as its columns. A grid has
    a layer for each index of its further axes or, if `is_summed`, one for all of them.
    """

    grids: list[Table]
    layout: Layout
    uses: Floats
    is_set: NDArray[np.bool_]
    is_summed: bool
    rows: range
    columns: range
    names: dict[Side, Sequence[object]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return ", ".join(grid.name for grid in self.grids)

    @property
    def has_fenceposts(self) -> bool:
        """Whether its indices lie between the words, so that a span on the diagonal is empty."""
        words = self.names.get("columns")
        return self.layout == "triangle" and words is not None and len(words) < self.extent("columns")

    @property
    def layers(self) -> list[tuple[str, tuple[Any, ...]]]:
        """The grid of each layer, and its index along the further axes."""
        if self.is_summed:
            return [(grid.name, (":",) * len(grid.shape[2:])) for grid in self.grids]
        return [(grid.name, rest) for grid in self.grids for rest in np.ndindex(grid.shape[2:])]

    def item_name(self, row: int, column: int, layer: int) -> str:
        grid, rest = self.layers[layer]
        rank = next(len(x.shape) for x in self.grids if x.name == grid)
        first = (column, row) if self.layout == "lattice" else (row, column)
        return describe(grid, (*first[2 - min(rank, 2) :], *rest))

    def heading(self, side: Side, index: int) -> str:
        """The heading of a row, column or layer. If there is one name too few, index 0 is left blank."""
        if side in self.names:
            index -= self.extent(side) - len(self.names[side])
            return as_text(self.names[side][index]) if index >= 0 else ""
        if side != "layers":
            return str(index)
        grid, rest = self.layers[index]
        return as_text(rest) if len(self.grids) == 1 else describe(grid, rest)

    def extent(self, side: Side) -> int:
        return int(self.uses.shape[("rows", "columns", "layers").index(side)])

    def locate(self, items: Ids) -> Ids:
        """A row of (row, column, layer) for each item id; -1 for one that is not shown here."""
        cells, first = np.full((len(items), 3), -1), 0
        for grid in self.grids:
            mine, shape = grid.holds(items), _as_three_axes(grid.shape)
            a, b, rest = np.unravel_index(items[mine] - (grid.start or 0), shape)
            a, b = (b, a) if self.layout == "lattice" else (a, b)
            cells[mine] = np.column_stack([a, b, first + rest * (not self.is_summed)])
            first += 1 if self.is_summed else shape[2]
        for axis, shown in enumerate((self.rows, self.columns)):
            cells[(cells[:, axis] < shown.start) | (cells[:, axis] >= shown.stop)] = -1
        return cells

    def restrict(self, window: Any) -> None:
        """`window` is (start, stop) of the columns, or that of the rows and then that of the columns."""
        if isinstance(window, Sequence) and len(window) == 2 and all(np.ndim(x) == 1 for x in window):
            rows, window = window
            self.rows = self.rows if self.layout == "row" else positions_in(rows, self.extent("rows"))
        elif self.layout == "triangle":
            shown = positions_in(window, self.extent("columns"))
            self.rows = positions_in((shown.start, shown.stop), self.extent("rows"))
        self.columns = positions_in(window, self.extent("columns"))


def panels_of(graph: Hypergraph, uses: Mapping[str, Floats], best: Links, layout: str) -> list[Panel]:
    """A panel for each shape among the grids in `uses`. `best`, any path's links, helps pick the layout."""
    groups = defaultdict(list)
    for grid in (tables_of(graph.items)[name] for name in uses):
        if math.prod(grid.shape):
            groups[grid.shape[:2]].append(grid)
    return [_panel(graph, grids, uses, best, layout) for grids in groups.values()]


def name_sides(panels: list[Panel], **given: Sequence[object] | None) -> None:
    """Gives each list of names to every panel whose side it fits."""
    sides: tuple[Side, ...] = ("rows", "columns", "layers")
    for side in sides:
        if (names := given[side]) is None:
            continue
        names, spare = list(names), (0,) if side == "layers" else (0, 1)
        fitting = [panel for panel in panels if panel.extent(side) - len(names) in spare]
        if not fitting:
            have = "; ".join(f"the {x.layout} of {x.title} has {x.extent(side)} {side}" for x in panels)
            raise InputError(f"{side} has {len(names)} entries; {have}")
        for panel in fitting:
            panel.names[side] = names


def _panel(
    graph: Hypergraph, grids: list[Table], uses: Mapping[str, Floats], best: Links, wanted: str
) -> Panel:
    values = [np.reshape(uses[grid.name], _as_three_axes(grid.shape)) for grid in grids]
    masks = [_set_items(graph, grid) for grid in grids]
    if is_summed := sum(x.shape[2] for x in values) > max(_MOST_LAYERS, len(grids)):
        values = [x.sum(axis=2, keepdims=True) for x in values]
        masks = [np.asarray(x.any(axis=2, keepdims=True)) for x in masks]
    shares, is_set = np.concatenate(values, axis=2), np.concatenate(masks, axis=2)
    panel = Panel(grids, "table", shares, is_set, is_summed, range(shares.shape[0]), range(shares.shape[1]))
    is_upper = abs(shares.shape[0] - shares.shape[1]) <= 1 and not np.tril(is_set.any(axis=2), -1).any()
    if len(grids[0].shape) < 2:
        panel.layout = "row"
    elif wanted == "triangle" and not is_upper:
        raise InputError(
            f"{panel.title} is no triangle, whose sides differ by at most 1 "
            "and which sets only [i, j] with i <= j"
        )
    elif wanted == "triangle" or (wanted == "auto" and is_upper and len(shares) > 1 and _nests(panel, best)):
        panel.layout = "triangle"
    elif wanted == "lattice" or (wanted == "auto" and _has_states(graph, grids)):
        turned = shares.swapaxes(0, 1), is_set.swapaxes(0, 1)
        return Panel(grids, "lattice", *turned, is_summed, panel.columns, panel.rows)
    return panel


def _as_three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*(1, 1, *shape[:2])[-2:], math.prod(shape[2:]))


def _set_items(graph: Hypergraph, grid: Table) -> NDArray[np.bool_]:
    """A mask of the grid's items that some rule sets. The heads are listed in chunks, to bound memory."""
    is_set = np.zeros(math.prod(grid.shape), bool)
    for stage in graph.program.stages:
        for rule in (rule for rule in stage.rules if rule.head.grid == grid.name):
            axes = (stage.step, *rule.loops, *rule.axes)
            for heads in Points.one(graph.bindings).in_chunks(axes, rule.when):
                is_set[heads.ids(rule.head, graph.items) - (grid.start or 0)] = True
    return is_set.reshape(_as_three_axes(grid.shape))


def _nests(panel: Panel, links: Links) -> bool:
    """Whether each tail lies within its head, as the parts of a span do."""
    tails, heads = panel.locate(links.tails), panel.locate(links.heads)
    is_within = (tails[:, 0] >= heads[:, 0]) & (tails[:, 1] <= heads[:, 1])
    return bool((is_within | (tails[:, 0] < 0) | (heads[:, 0] < 0)).all())


def _has_states(graph: Hypergraph, grids: list[Table]) -> bool:
    """Whether the grids look like a trellis `[time, state]`.

    That is, an item chooses among the whole second axis, as a tagger chooses the previous state, and the time
    that it reads depends on neither state.
    """
    names = {grid.name for grid in grids}
    for at in graph.program.clauses:
        for axis in at.clause.axes if at.rule.head.grid in names else ():
            is_whole = not any(isinstance(x, Axis) for bound in axis.bounds for x in bound.variables())
            indices = (tail.index for tail in at.clause.tails if tail.grid in names)
            states = [axis, *(x for x in at.rule.head.index[1].variables() if isinstance(x, Axis))]
            if is_whole and any(x[1].key == axis.key and not any(map(x[0].uses, states)) for x in indices):
                return True
    return False
