"""Helpers for pictures whose layout is computed here, so that Graphviz only renders them."""

from __future__ import annotations

from collections.abc import Sequence

from hyperdp.display.core import style
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.text import Attrs, dot_attrs

_POINTS_PER_INCH = 72


def blank(name: str) -> Drawing:
    return Drawing(name, node_attr=dot_attrs(style.NODE), edge_attr=dot_attrs(style.EDGE))


def heading(text: str, x: float, y: float) -> dict[str, str]:
    attrs = {"shape": "plain", "label": text, "tooltip": text or " ", "fontsize": 12, "pos": f"{x:g},{y:g}"}
    return dot_attrs(attrs)


def box(x: float, y: float, width: float, height: float) -> Attrs:
    """The attributes of a box with this centre and size, in points."""
    inches = {"width": round(width / _POINTS_PER_INCH, 4), "height": round(height / _POINTS_PER_INCH, 4)}
    return {"pos": f"{x:g},{y:g}", "fixedsize": "shape", **inches}


def finished(
    drawing: Drawing, attrs: Attrs, scale: style.Scale | None, paths: Sequence[str], captions: list[str]
) -> Drawing:
    """Adds the legend and the graph's attributes. `attrs` overrides the defaults."""
    attrs = style.GRAPH | {"layout": "nop2", "outputorder": "edgesfirst"} | attrs
    drawing.attr(**dot_attrs(style.with_legend(attrs, scale, paths, captions)))
    return drawing
