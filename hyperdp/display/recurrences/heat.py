"""Draws a large panel as a heat map. For speed, many strokes of one colour share one Graphviz edge."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hyperdp.display.core import canvas, style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.text import Attrs, dot_attrs, text_width
from hyperdp.display.recurrences.panels import Panel, Side
from hyperdp.graph.rows import Ids
from hyperdp.semirings.semiring import Floats

_MOST_BLOCKS, _SHADES, _TICKS = 160, 32, 6
_STROKES_AN_EDGE = 200  # Graphviz reads no string longer than 16,384 characters
_UNSET = "#eceef1"
# In points.
_SIDE, _SHORTEST_SIDE, _LARGEST_BLOCK, _OVERLAP = 400, 130, 22, 0.25

Stroke = tuple[float, float, float]
"""A horizontal line: its left x, its right x and its y."""


class HeatMap:
    """One panel, with its top at y = `top`. A block's colour is its items' total, relative to the largest."""

    def __init__(self, panel: Panel, marks: list[Ids], top: float) -> None:
        self._panel, self._marks, self._top = panel, marks, top - 24
        extents = np.array([len(panel.rows), len(panel.columns)])
        self._block = -(-extents // _MOST_BLOCKS)
        self._counts = -(-extents // self._block)
        sides = np.maximum(_SIDE * extents / extents.max(), _SHORTEST_SIDE)
        self._height, self._width = np.minimum(sides / self._counts, _LARGEST_BLOCK).tolist()
        self.bottom = self._top - self._counts[0] * self._height - 8

    @property
    def caption(self) -> str:
        rows, columns = self._block
        unit = "cell" if rows == columns == 1 else f"block of {rows:,} × {columns:,}"
        return f"{self._panel.title}: uses of each {unit}, as a share of the most"

    def draw(self, drawing: Drawing, prefix: str, ink: style.Scale) -> None:
        """Adds the panel to `drawing`, with node names that start with `prefix`."""
        panel, frame = self._panel, prefix + "frame"
        height, width = self._counts * (self._height, self._width)
        outline = canvas.box(width / 2, self._top - height / 2, width + 1, height + 1)
        look: Attrs = {"shape": "box", "label": "", "color": style.OUTLINE, "tooltip": panel.title}
        drawing.node(frame, **dot_attrs(outline | look))

        def paint(name: str, strokes: list[Stroke], colour: object, pen: float) -> None:
            curves = [
                f"{a:.2f},{y:.2f} {a:.2f},{y:.2f} {b:.2f},{y:.2f} {b:.2f},{y:.2f}" for a, b, y in strokes
            ]
            look = {"color": colour, "penwidth": round(pen, 2), "dir": "none", "tooltip": " "}
            for first in range(0, len(curves), _STROKES_AN_EDGE):
                pos = ";".join(curves[first : first + _STROKES_AN_EDGE])
                drawing.edge(frame, frame, **dot_attrs(look | {"id": f"{prefix}{name}_{first}", "pos": pos}))

        uses = self._pooled(panel.uses)
        levels = np.vectorize(ink.level)(uses / (uses.max() or 1))
        shades = np.where(self._pooled(panel.is_set) > 0, np.rint(levels * _SHADES), -1)
        for shade in (-1, *range(1, _SHADES + 1)):
            colour = _UNSET if shade < 0 else style.Scale().fill(shade / _SHADES)["fillcolor"]
            paint(f"shade{shade}", list(self._runs(shades == shade)), colour, self._height + 2 * _OVERLAP)
        for number, cells in enumerate(self._marks):
            blocks = (cells[:, :2] - (panel.rows.start, panel.columns.start)) // self._block
            counts = np.zeros(self._counts)
            np.add.at(counts, tuple(blocks.T), 1)
            weights, half = np.ceil(3 * counts / (counts.max() or 1)), min(self._width, 5) / 2
            for weight in 1, 2, 3:
                centres = [(self._x(j + 0.5), self._y(i + 0.5)) for i, j in np.argwhere(weights == weight)]
                dashes = [(x - half, x + half, y - number * min(self._height / 4, 3)) for x, y in centres]
                pen = np.clip(0.45 * self._height, 2.4, 3) * (weight + 1) / 4
                paint(f"path{number}_{weight}", dashes, style.path_colour(number), pen)
        self._add_ticks(drawing, prefix)

    def _x(self, block: float) -> float:
        return float(block * self._width)

    def _y(self, block: float) -> float:
        return float(self._top - block * self._height)

    def _pooled(self, values: np.ndarray) -> Floats:
        rows, columns = self._panel.rows, self._panel.columns
        values = values[rows.start : rows.stop, columns.start : columns.stop]
        for axis in np.argsort(-self._block).tolist():
            starts = np.arange(0, values.shape[axis], self._block[axis])
            values = np.add.reduceat(values, starts, axis, dtype=np.float64)
        return np.asarray(values.sum(axis=2))

    def _runs(self, blocks: np.ndarray) -> Iterator[Stroke]:
        """A stroke for each run of true blocks in a row. Strokes overlap a little, to hide their seams."""
        ends = np.argwhere(np.diff(blocks, axis=1, prepend=False, append=False)).reshape(-1, 4)
        for row, start, _, stop in ends.tolist():
            yield self._x(start) - _OVERLAP, self._x(stop) + _OVERLAP, self._y(row + 0.5)

    def _add_ticks(self, drawing: Drawing, prefix: str) -> None:
        panel, small = self._panel, {"fontsize": "10"}
        for j, text in self._ticks("columns", panel.columns, self._width / self._block[1]).items():
            x = self._x((j - panel.columns.start + 0.5) / self._block[1])
            drawing.node(f"{prefix}column{j}", **canvas.heading(text, x, self._top + 10) | small)
        for i, text in self._ticks("rows", panel.rows, self._height / self._block[0]).items():
            y = self._y((i - panel.rows.start + 0.5) / self._block[0])
            text = panel.title if panel.layout == "row" else text
            drawing.node(f"{prefix}row{i}", **canvas.heading(text, -7 - 0.4 * text_width([text]), y) | small)

    def _ticks(self, side: Side, shown: range, room: float) -> dict[int, str]:
        """Every heading, if each fits in `room` points; otherwise a few round indices."""
        if room >= 9:
            texts = {index: self._panel.heading(side, index) for index in shown}
            if side == "rows" or text_width(texts.values()) <= room:
                return texts
        steps = (digit * 10**power for power in range(19) for digit in (1, 2, 5))
        step = next(step for step in steps if step * _TICKS >= len(shown))
        return {index: f"{index:,}" for index in shown[-shown.start % step :: step]}
