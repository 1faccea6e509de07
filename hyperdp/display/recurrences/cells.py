"""Draws a panel cell by cell: a box for each item, and lines for likely hyperedges and for the paths."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hyperdp.display.core import canvas, style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.text import Attrs, Markup, dot_attrs, html_text, text_width
from hyperdp.display.recurrences.panels import Panel
from hyperdp.semirings.semiring import Floats

# In points.
_WIDTH, _HEIGHT, _STRIP, _ARROW, _LINE = 32, 24, 14, 6, 10
_DOT, _BOW = 7, 11
_DIGITS = np.array([12.5, 5.5])  # how far a number reaches from the centre of its box
_GAPS = {"table": (17, 16), "lattice": (32, 14), "triangle": (14, 14), "row": (14, 0)}
_BENDS = np.array([0, 10, -10, 18, -18, 26, -26, 38, -38])
_ALONG = np.linspace(0, 1, 81)[:, None]

Cell = tuple[int, ...]
"""A row, a column and a layer."""


@dataclass
class Line:
    """A line between two cells. `paths` numbers the paths that take it; `entries` is what they read there."""

    posterior: float | None = None
    paths: list[int] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)


class Marks(NamedTuple):
    """The cells of a path. `starts` are those where it reads no item, though another alternative would."""

    cells: set[Cell]
    starts: set[Cell]


class Cells:
    """One panel, with its top at y = `top`. `lines` is keyed by (tail, head), and `marks` by path."""

    def __init__(
        self, panel: Panel, lines: dict[tuple[Cell, Cell], Line], marks: list[Marks], top: float
    ) -> None:
        self._panel, self._lines, self._marks = panel, lines, marks
        self._layers = panel.extent("layers")
        self._height = _HEIGHT if self._layers == 1 else _STRIP
        across, down = map(float, _GAPS[panel.layout])
        across, down = across + 8 * (self._layers > 1), down + 3 * (self._layers > 1)
        if panel.layout == "triangle" and self._layers > 1:
            across = _WIDTH + 24  # so that a line can pass from the side of a span to those of its parts
        if labels := [line.entries for line in lines.values() if line.entries]:
            across = max(across, 0.6 * text_width(x for label in labels for x in label) + 26)
            down = max(down, _LINE * max(map(len, labels)) + 26)
        headings = text_width(panel.heading("columns", j) for j in panel.columns)
        self._pitch = max(_WIDTH + across, headings + 6), self._height * self._layers + down
        corner = np.array([panel.rows.start, panel.columns.start, 0])
        shown = panel.is_set[panel.rows.start : panel.rows.stop, panel.columns.start : panel.columns.stop]
        self._cells: list[Cell] = [tuple(x) for x in (np.argwhere(shown) + corner).tolist()]
        self._levels = sorted({j - i for i, j, _ in self._cells}) or [0]
        arcs = [self._rise(tail, head) for tail, head in lines] if panel.layout == "row" else []
        self._top = (
            top - max(arcs, default=0) - self._height / 2 - 24 * (panel.layout in ("table", "lattice"))
        )
        self._centres = np.reshape([self._place(*cell) for cell in self._cells], (-1, 2))
        self._uses = np.array([panel.uses[cell] for cell in self._cells])
        self._clutter = 0.1 + 5 * (self._uses >= 0.005)
        self.bottom = self._centres[:, 1].min(initial=self._top) - self._height / 2 - 24

    def draw(self, drawing: Drawing, prefix: str, ink: style.Scale) -> None:
        """Adds the panel to `drawing`, with node names that start with `prefix`."""
        panel = self._panel

        def name(cell: Cell) -> str:
            return prefix + "cell" + "_".join(map(str, cell))

        for kind, text, x, y in self._headings():
            small = {"fontsize": "9", "fontcolor": style.MUTED} if kind.startswith("layer") else {}
            drawing.node(prefix + kind, **canvas.heading(text, x, y) | small)
        tips = {cell: f"{panel.item_name(*cell)}: {panel.uses[cell]:.4g}" for cell in self._cells}
        for cell, (x, y) in zip(self._cells, self._centres, strict=True):
            value = float(panel.uses[cell])
            look: Attrs = {"shape": "box", "style": "filled", "color": "#d0d6de", "fontsize": 9.5}
            look |= {"label": ink.text(value) if value >= ink.faintest / 2 else "", "tooltip": tips[cell]}
            drawing.node(
                name(cell), **dot_attrs(canvas.box(x, y, _WIDTH, self._height) | look | ink.fill(value))
            )
        for number, marked in enumerate(self._marks):
            for cell in sorted(marked.cells):
                ring = canvas.box(*self._place(*cell), _WIDTH + 1 + 4 * number, self._height + 1 + 4 * number)
                pen: Attrs = {"shape": "box", "label": "", "color": style.path_colour(number), "penwidth": 2}
                drawing.node(f"path{number}_{name(cell)}", **dot_attrs(ring | pen | {"tooltip": tips[cell]}))
            for cell in sorted(marked.starts):
                x, y = self._place(*cell)
                dot = canvas.box(x - (_WIDTH + _DOT) / 2 - _DOT * number, y, _DOT, _DOT)
                pen = {"shape": "point", "color": style.path_colour(number), "tooltip": tips[cell]}
                drawing.node(f"start{number}_{name(cell)}", **dot_attrs(dot | pen))
        for (tail, head), line in sorted(self._lines.items(), key=lambda pair: bool(pair[1].paths)):
            drawing.edge(name(tail), name(head), **dot_attrs(self._line_attrs(tail, head, line, ink)))

    def _place(self, row: float, column: float, layer: float) -> tuple[float, float]:
        panel, (across, down) = self._panel, self._pitch
        if panel.layout == "triangle":
            row, column = self._levels[-1] - (column - row), (row + column) / 2
        else:
            row -= panel.rows.start
        return (column - panel.columns.start) * across, self._top - row * down - layer * self._height

    def _headings(self) -> list[tuple[str, str, float, float]]:
        panel, found = self._panel, []
        is_above = panel.layout in ("table", "lattice")
        y = self._top + self._height / 2 + 13 if is_above else self.bottom + 11
        for j in panel.columns[1:] if panel.has_fenceposts else panel.columns:
            x = (j - panel.columns.start - panel.has_fenceposts / 2) * self._pitch[0]
            found.append((f"column{j}", panel.heading("columns", j), x, y))
        has_bows = any(tail[:2] == head[:2] for tail, head in self._lines)
        left = (
            -_WIDTH / 2 - 10 - _BOW * has_bows - text_width(panel.heading("rows", i) for i in panel.rows) / 2
        )
        for i in panel.rows if is_above else ():
            found.append(
                (f"row{i}", panel.heading("rows", i), left, self._place(i, 0, (self._layers - 1) / 2)[1])
            )
        last, names = panel.columns[-1], [panel.heading("layers", k) for k in range(self._layers)]
        firsts = [last - level for level in self._levels] if panel.layout == "triangle" else panel.rows
        for i in firsts if self._layers > 1 else ():
            for k, text in enumerate(names):
                x, y = self._place(i, last, k)
                found.append((f"layer{i}_{k}", text, x + _WIDTH / 2 + 7 + 0.35 * text_width(names), y))
        if is_above or panel.layout == "row":
            x, y = (left, self._top + self._height / 2 + 13) if is_above else (left - 4, self._top)
        else:
            x, y = 0, self._top
        if len(panel.grids) == 1:
            found.append(("title", panel.title, x - max(text_width([panel.title]) / 2 - 8, 0), y))
        return found

    def _rise(self, tail: Cell, head: Cell) -> float:
        """How high an arc over a row is."""
        apart = abs(head[1] - tail[1])
        return 0 if apart < 2 else self._height * self._layers / 2 + 8 + 0.12 * apart * self._pitch[0]

    def _line_attrs(self, tail: Cell, head: Cell, line: Line, ink: style.Scale) -> Attrs:
        points = self._bow(tail, head) if tail[:2] == head[:2] else self._route(tail, head)
        numbers = self._centres[self._uses >= ink.faintest / 2]
        attrs = style.path_line(line.paths, 2) if line.paths else ink.line((line.posterior or 0) / 2)
        tip = f"{self._panel.item_name(*tail)} → {self._panel.item_name(*head)}"
        attrs["tooltip"] = tip if line.posterior is None else f"{tip}: {line.posterior:.4g}"
        if line.entries:
            text = html_text("\n".join(line.entries))
            table = f'<table border="0" cellpadding="0" bgcolor="white"><tr><td>{text}</td></tr></table>'
            attrs |= {
                "label": Markup(f"<{table}>"),
                "fontsize": 8.5,
                "lp": _spelled(points[[len(points) // 2]]),
            }
        if not line.paths or self._panel.layout == "triangle":
            return attrs | {"dir": "none", "pos": ";".join(_strokes(points, numbers))}
        shaft = points[: max(np.count_nonzero(np.linalg.norm(points - points[-1], axis=1) > _ARROW), 2)]
        *strokes, last = _strokes(shaft, numbers)
        return attrs | {"arrowsize": 0.45, "pos": ";".join([*strokes, f"e,{_spelled(points[-1:])} {last}"])}

    def _bow(self, tail: Cell, head: Cell) -> Floats:
        """Points along a parabola beside a cell, from one of its layers to another."""
        start, end = np.array([self._place(*tail), self._place(*head)]) - (_WIDTH / 2 + 1.5, 0)
        return np.asarray(start + _ALONG * (end - start) - 4 * _ALONG * (1 - _ALONG) * (_BOW, 0))

    def _route(self, tail: Cell, head: Cell) -> Floats:
        """Points along a parabola from one box to the other, bent so as to cross the fewest boxes."""
        boxes = np.array([self._place(*tail), self._place(*head)])
        start, end = boxes
        if self._layers > 1:  # from above or below, a line would seem to end at another layer
            aside = np.copysign(_WIDTH / 2 + 2, [end[0] - start[0], start[0] - end[0]])
            start, end = boxes + np.outer(aside, (1, 0))
        normal = (end - start)[::-1] * (-1, 1) / max(np.linalg.norm(end - start), 1)
        bends = (
            np.array([self._rise(tail, head) * np.sign(normal[1])]) if self._panel.layout == "row" else _BENDS
        )
        if self._layers > 1 and start[0] == end[0]:  # straight, it would run along the boxes' borders
            bends = np.abs(_BENDS[1::2]) * np.sign(normal[0])
        curves = start + _ALONG * (end - start) + 4 * _ALONG * (1 - _ALONG) * normal * bends[:, None, None]
        reach = np.array([_WIDTH, self._height]) / 2 + 1.5
        low, high = curves.min(axis=(0, 1)) - reach, curves.max(axis=(0, 1)) + reach
        is_near = ((low < self._centres) & (self._centres < high)).all(axis=1)
        is_near &= (self._centres != start).any(axis=1) & (self._centres != end).any(axis=1)
        crossed = (np.abs(curves[:, :, None] - self._centres[is_near]) < reach).all(axis=3)
        among_headings = (curves[:, :, 1] > self._top + reach[1] + 3) | (curves[:, :, 1] < self.bottom + 18)
        costs = crossed.sum(axis=1) @ self._clutter[is_near] + 10 * among_headings.sum(axis=1)
        curve = curves[np.argmin(costs + 0.25 * np.abs(bends))]
        outside = (np.abs(curve[:, None] - boxes) >= reach).any(axis=2).all(axis=1)
        return np.asarray(curve[outside] if outside.sum() > 2 else curve)


def _strokes(points: Floats, numbers: Floats) -> list[str]:
    """The parabola through `points`, with a gap wherever it would cross one of the `numbers`."""
    low, high = points.min(axis=0) - _DIGITS, points.max(axis=0) + _DIGITS
    near = numbers[((low < numbers) & (numbers < high)).all(axis=1)]
    steps = np.linspace(0, len(points) - 1, len(points) + int(np.linalg.norm(high - low)))
    fine = np.column_stack([np.interp(steps, np.arange(len(points)), x) for x in points.T])
    is_clear = (np.abs(fine[:, None] - near) >= _DIGITS).any(axis=2).all(axis=1)
    is_clear[[0, -1]] = True
    runs = np.flatnonzero(np.diff(is_clear, prepend=False, append=False)).reshape(-1, 2)
    return [_spelled(_bezier(fine[start:stop])) for start, stop in runs]


def _bezier(points: Floats) -> Floats:
    """The control points of the parabola through evenly spaced points."""
    first, last = points[0], points[-1]
    middle = (points[len(points) // 2] + points[(len(points) - 1) // 2]) / 2
    apex = 2 * middle - (first + last) / 2
    return np.array([first, (first + 2 * apex) / 3, (last + 2 * apex) / 3, last])


def _spelled(points: Floats) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
