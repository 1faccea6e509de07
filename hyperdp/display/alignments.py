"""The picture of an alignment: a row for each letter of one sequence, a column for each of the other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hyperdp.display.core import canvas, style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.options import MOST_CELLS, named_paths, names_of, positions_in, require_single
from hyperdp.display.core.style import Scale, ScaleName
from hyperdp.display.core.text import Attrs, dot_attrs, text_width
from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.alignment.columns import GAP
from hyperdp.models.alignment.pairwise import Aligner
from hyperdp.models.alignment.warping import Warping
from hyperdp.models.core.distribution import picture

_CELL = 34  # in points
_SIDE = 30  # in cells

Point = tuple[float, float]
"""A row and a column. The centres of cells are whole numbers."""


@picture.register(Aligner)
@picture.register(Warping)
def alignment_picture(
    model: Aligner | Warping,
    *,
    x: Sequence[object] | None = None,
    y: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[tuple[int, int], tuple[int, int]] | None = None,
    scale: ScaleName = "linear",
) -> Drawing:
    """Shades cell (i, j) by the posterior that x[i] aligns to y[j], and marks each path's pairs and gaps."""
    require_single(model)
    ink, letters = Scale(scale), getattr(model, "letters", None)
    posterior = model.pair_marginals() if isinstance(model, Warping) else model.marginals("score").score
    paths = named_paths(model, paths, "alignment")
    routes = [model.codec.columns_of(model.batch, path) for path in paths.values()]
    rows, columns = _shown(posterior.shape, routes, window)
    own: list[Any] = [[side.alphabet[k] for k in side.codes[0]] for side in letters or ()]
    own = own or [None, None]
    left = names_of("x", own[0] if x is None else x, posterior.shape[0], rows)
    top = names_of("y", own[1] if y is None else y, posterior.shape[1], columns)
    width = max(_CELL, text_width(top.values()) + 6)
    drawing = canvas.blank("alignment")

    def place(row: float, column: float) -> tuple[float, float]:
        return (column - columns.start) * width, (rows.start - row) * _CELL

    def box(name: str, point: Point, inset: float, attrs: Attrs) -> None:
        outline = canvas.box(*place(*point), width - inset, _CELL - inset)
        drawing.node(name, **dot_attrs({"shape": "box"} | outline | attrs))

    margin = columns.start - 0.5 - (10 + text_width(left.values()) / 2) / width
    for i, text in left.items():
        drawing.node(f"x{i}", **canvas.heading(text, *place(i, margin)))
    for j, text in top.items():
        drawing.node(f"y{j}", **canvas.heading(text, *place(rows.start - 0.9, j)))
    for i, j in itertools.product(rows, columns):
        value = float(posterior[i, j])
        label = ink.text(value) if value >= ink.faintest / 2 else ""
        look = {"style": "filled", "color": "#dde2e8", "fontsize": 9.5, "label": label, **ink.fill(value)}
        box(f"cell{i}_{j}", (i, j), 0, look | {"tooltip": f"{left[i]} with {top[j]}: {value:.4g}"})
    for number, route in enumerate(routes):
        pen: Attrs = {"color": style.path_colour(number), "label": ""}
        for i, j in route.tolist():
            if i in rows and j in columns:
                tip = f"{left[i]} with {top[j]}: {posterior[i, j]:.4g}"
                box(f"path{number}_{i}_{j}", (i, j), 2 + 5 * number, pen | {"penwidth": 2, "tooltip": tip})
        for k, ((row, column), is_down) in enumerate(_gaps(route)):
            if (
                rows.start - 0.5 <= row <= rows.stop - 0.5
                and columns.start - 0.5 <= column <= columns.stop - 0.5
            ):
                bar = {"width" if is_down else "height": 0.03, "style": "filled", "tooltip": "gap"}
                shift = 2.5 * number / _CELL
                box(f"gap{number}_{k}", (row + shift * (not is_down), column + shift * is_down), 0, pen | bar)

    captions = [] if model.codec.mode == "dtw" else ["an outline pairs two letters; a bar is a gap"]
    if (len(rows), len(columns)) != posterior.shape:
        n, m = posterior.shape
        captions.append(
            f"x {rows.start:,}:{rows.stop:,} of {n:,}, y {columns.start:,}:{columns.stop:,} of {m:,}; "
            "window= shows others"
        )
    return canvas.finished(drawing, {}, ink, list(paths), captions)


def _shown(shape: tuple[int, ...], routes: list[Ids], window: Any) -> tuple[range, range]:
    """The rows and columns to draw: by default, a square from where the first path starts."""
    if window is None:
        firsts = routes[0][0] if routes and len(routes[0]) else (0, 0)
        starts = [max(min(first, n - _SIDE), 0) for first, n in zip(firsts, shape, strict=True)]
        rows, columns = (range(n)[start : start + _SIDE] for start, n in zip(starts, shape, strict=True))
        return rows, columns
    if np.shape(window) != (2, 2):
        raise InputError(f"window is {window!r}; it must be ((start, stop), (start, stop)), for x and for y")
    rows, columns = map(positions_in, window, shape)
    if len(rows) * len(columns) > MOST_CELLS:
        raise InputError(f"window holds {len(rows) * len(columns):,} cells; at most {MOST_CELLS:,} are drawn")
    return rows, columns


def _gaps(route: Ids) -> Iterator[tuple[Point, bool]]:
    """For each gap, the midpoint of the cell border that it is drawn along, and whether that is vertical."""
    read = np.maximum.accumulate(route, axis=0)
    for (i, j), (last_i, last_j) in zip(route.tolist(), read.tolist(), strict=True):
        if j == GAP:
            yield (i, last_j + 0.5), True
        elif i == GAP:
            yield (last_i + 0.5, j), False
