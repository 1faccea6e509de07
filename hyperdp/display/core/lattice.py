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
    """A state at a position, as `LatticeFormatter.cell_attrs` receives it.

    Attributes
    ----------
    position, state : int
        Its column and its row, as indices into the model's tables.
    posterior : float
        The posterior of that state there.
    """

    position: int
    state: int
    posterior: float


@dataclass(frozen=True)
class Move:
    """A step between neighbouring positions, as `LatticeFormatter.move_attrs` receives it.

    Attributes
    ----------
    position : int
        The step leads from `position - 1` to `position`.
    source, target : int
        The states before and after it.
    posterior : float
        The posterior of the step.
    continues : bool
        In a duration model, whether it continues a segment. Otherwise it starts one.
    paths : tuple of int
        The numbers of the marked paths that take it.
    """

    position: int
    source: int
    target: int
    posterior: float
    continues: bool = False
    paths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Span:
    """A segment of a marked path, as `LatticeFormatter.span_attrs` receives it.

    Attributes
    ----------
    start, stop : int
        Its first position, and one past its last. In a chain, a span is one position.
    state : int
        Its state.
    path : int
        The number of its path.
    posterior : float
        The posterior of exactly this segment.
    open_ends : (bool, bool)
        Whether it is censored on the left, and on the right.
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
    """The style sheet for the lattice of a chain, a duration model or CTC.

    Each hook returns a dict of Graphviz attributes. Override any of them, and pass the class to
    `model.draw(formatter=...)`.

    Parameters
    ----------
    lattice : Lattice
        What is drawn. `model.draw` supplies it, and hooks may read it as `self.lattice`.

    Examples
    --------
    >>> class NoNumbers(LatticeFormatter):
    ...     def cell_attrs(self, cell):
    ...         return super().cell_attrs(cell) | {"label": ""}
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice

    def graph_attrs(self) -> Attrs:
        """The attributes of the whole picture. A `label` becomes its caption."""
        return {}

    def cell_attrs(self, cell: Cell) -> Attrs:
        """The attributes of the node for `cell`, a state at a position."""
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
        """The attributes of the line for `move`, a step between neighbouring columns."""
        lattice = self.lattice
        source, target = lattice.states[move.source], lattice.states[move.target]
        what = f"{source} goes on" if move.continues else f"{source} → {target}"
        return {
            # Within a segment, its span marks the path.
            **lattice.scale.line(move.posterior, () if move.continues else move.paths),
            "tooltip": f"{what} at {lattice.positions[move.position]}: {move.posterior:.4g}",
        }

    def span_attrs(self, span: Span) -> Attrs:
        """The attributes of the outline for `span`: a segment of a path, or in a chain one position."""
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
    """Draws `lattice`. Every position is computed here, so Graphviz runs no layout and takes linear time."""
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
    """The coordinates of a lattice's parts. The first cell is at the origin, and y grows upwards."""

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
        """The box of a span. Later paths get larger boxes, and a cut or censored end sticks out."""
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
