"""Lays a lattice out on a grid: time from left to right, one row for each state."""

from __future__ import annotations

from dataclasses import dataclass

from hyperdp.display.core import canvas, style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.style import Scale
from hyperdp.display.core.text import Attrs, dot_attrs, text_width

# Lengths are in points.
_CELL = 34
_ROW_PITCH = 54
_COLUMN_PITCH = 72
_RING = 3.5


@dataclass(frozen=True)
class Cell:
    """A state at a position, with its posterior."""

    position: int
    state: int
    posterior: float


@dataclass(frozen=True)
class Move:
    """The step from `source` at `position - 1` to `target` at `position`, with its posterior.

    In a duration model a step either starts a segment or `continues` one. `paths` numbers those that take it.
    """

    position: int
    source: int
    target: int
    posterior: float
    continues: bool = False
    paths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Span:
    """Path number `path` holds `state` from `start` until before `stop`. In a chain, that is one position.

    `posterior` is that of exactly this segment. `open_ends` says at which ends it is censored.
    """

    start: int
    stop: int
    state: int
    path: int
    posterior: float
    open_ends: tuple[bool, bool] = (False, False)


@dataclass(frozen=True)
class Lattice:
    """All that a picture shows. `positions` and `states` map the indices that are drawn to their names."""

    positions: dict[int, str]
    states: dict[int, str]
    cells: list[Cell]
    moves: list[Move]
    spans: list[Span]
    path_names: list[str]
    captions: list[str]
    has_durations: bool
    scale: Scale


class LatticeFormatter:
    """The style sheet of a lattice. Each hook returns Graphviz attributes; override any of them."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice

    def graph_attrs(self) -> Attrs:
        """The whole picture. A `label` becomes its caption."""
        return {}

    def cell_attrs(self, cell: Cell) -> Attrs:
        """A state at a position."""
        lattice = self.lattice
        where = f"{lattice.states[cell.state]} at {lattice.positions[cell.position]}"
        attrs: Attrs = {
            **self._shape("filled"),
            **lattice.scale.fill(cell.posterior),
            "label": lattice.scale.text(cell.posterior),
            "color": style.OUTLINE,
            "fontsize": 9.5,
            "tooltip": f"{where}: {cell.posterior:.4g}",
        }
        if cell.posterior < lattice.scale.faintest / 2:
            attrs |= {"fontcolor": style.MUTED}
        return attrs

    def move_attrs(self, move: Move) -> Attrs:
        """A step between two neighbouring columns."""
        lattice = self.lattice
        source, target = lattice.states[move.source], lattice.states[move.target]
        what = f"{source} goes on" if move.continues else f"{source} → {target}"
        return {
            # Within a segment, its span marks the path.
            **lattice.scale.line(move.posterior, () if move.continues else move.paths),
            "tooltip": f"{what} at {lattice.positions[move.position]}: {move.posterior:.4g}",
        }

    def span_attrs(self, span: Span) -> Attrs:
        """The outline that marks a segment of a path, or one state of a path in a chain."""
        lattice = self.lattice
        extent = f"{span.start} to {span.stop - 1}" if span.stop - span.start > 1 else span.start
        what = f"{lattice.states[span.state]} at {extent}" + ", censored" * any(span.open_ends)
        return {
            **self._shape("solid"),
            "label": "",
            "color": style.path_colour(span.path),
            "penwidth": 2,
            "tooltip": f"{lattice.path_names[span.path]}: {what}: {span.posterior:.4g}",
        }

    def _shape(self, pen: str) -> Attrs:
        if self.lattice.has_durations:
            return {"shape": "box", "style": f"rounded,{pen}"}
        return {"shape": "circle", "style": pen}


def draw_lattice(lattice: Lattice, formatter: LatticeFormatter) -> Drawing:
    """Place every part of `lattice`, so that Graphviz only paints and its time is linear in the parts."""
    grid = _Grid(lattice)
    drawing = canvas.blank("lattice")

    for position, heading in lattice.positions.items():
        drawing.node(f"position{position}", **canvas.heading(heading, grid.x(position), grid.reach + 16))
    left = -grid.overhang - 10 - text_width(lattice.states.values()) / 2
    for state, name in lattice.states.items():
        drawing.node(f"state{state}", **canvas.heading(name, left, grid.y(state)))
    for index, span in enumerate(lattice.spans):
        drawing.node(f"span{index}", **dot_attrs(grid.around(span) | formatter.span_attrs(span)))
    for cell in lattice.cells:
        box = canvas.box(grid.x(cell.position), grid.y(cell.state), _CELL, _CELL)
        drawing.node(f"cell{cell.position}_{cell.state}", **dot_attrs(box | formatter.cell_attrs(cell)))
    for move in lattice.moves:
        ends = f"cell{move.position - 1}_{move.source}", f"cell{move.position}_{move.target}"
        drawing.edge(
            *ends, **dot_attrs({"dir": "none", "pos": grid.curve(move)} | formatter.move_attrs(move))
        )
    return canvas.finished(
        drawing, formatter.graph_attrs(), lattice.scale, lattice.path_names, lattice.captions
    )


class _Grid:
    """Where things lie. The first cell is at the origin, and y grows upwards."""

    def __init__(self, lattice: Lattice) -> None:
        self._has_durations = lattice.has_durations
        self._first = min(lattice.positions, default=0)
        self._last = max(lattice.positions, default=0)
        self._rows = {state: row for row, state in enumerate(lattice.states)}
        self.reach = _CELL / 2 + _RING * len(lattice.path_names)
        rings = 2 * _RING * max(len(lattice.path_names) - 1, 0)
        self._row_pitch = _ROW_PITCH + rings
        self._pitch = max(_COLUMN_PITCH + rings, text_width(lattice.positions.values()) + 10)
        is_cut = any(span.start < self._first or span.open_ends[0] for span in lattice.spans)
        self.overhang = self.reach + is_cut * self._pitch / 4

    def x(self, position: float) -> float:
        return (position - self._first) * self._pitch

    def y(self, state: int) -> float:
        return -self._rows[state] * self._row_pitch

    def around(self, span: Span) -> Attrs:
        """The box of a span. Later paths lie further out, and one that is cut or censored juts out."""
        left = self.x(max(span.start - span.open_ends[0], self._first - 0.25))
        right = self.x(min(span.stop - 1 + span.open_ends[1], self._last + 0.25))
        size = _CELL + 2 * _RING * (span.path + 1)
        return canvas.box((left + right) / 2, self.y(span.state), right - left + size, size)

    def curve(self, move: Move) -> str:
        """A Bézier curve that leaves and arrives level, so that steep moves pass between the cells."""
        left, right = self.x(move.position - 1) + _CELL / 2, self.x(move.position) - _CELL / 2
        start, end = self.y(move.source), self.y(move.target)
        bend = (right - left) / 3
        points = [(left, start), (left + bend, start), (right - bend, end), (right, end)]
        if self._has_durations and move.source == move.target and not move.continues:
            # A new segment of the same state hops over the line of the one that goes on.
            points = [(left, start + 7), (left + 8, start + 20), (right - 8, end + 20), (right, end + 7)]
        return " ".join(f"{x:g},{y:g}" for x, y in points)
