"""The look that all pictures share: fonts, the colour scale, the pens of paths, and the legend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hyperdp.display.core.text import Attrs, Markup, html_text
from hyperdp.errors import InputError

FONT = "Helvetica,Arial,sans-serif"
INK = "#1c2430"
MUTED = "#66707d"
OUTLINE = "#aab3be"

# The opaque background keeps dark text readable in a notebook's dark theme.
GRAPH: Attrs = {"bgcolor": "white", "fontname": FONT, "fontsize": 10, "pad": 0.15, "tooltip": " "}
NODE: Attrs = {"fontname": FONT, "fontsize": 11, "fontcolor": INK, "color": MUTED}
EDGE: Attrs = {"fontname": FONT, "fontsize": 10, "fontcolor": INK, "color": MUTED, "arrowsize": 0.6}

# One hue whose lightness only falls, so the order survives colour blindness and a grey printer.
_FILLS = np.array([(255, 255, 255), (198, 222, 241), (120, 175, 218), (43, 113, 178), (11, 48, 104)])
# Lines fade by their opacity, so that a faint one does not cut a gap into those that it crosses.
_LINES = np.array([(60, 72, 90, 55), (60, 72, 90, 165), (60, 72, 90, 215)])
# From Okabe and Ito's palette for colour-blind readers, without its blues.
_PATH_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")
_LOG_DECADES = 6
_LEGEND_STEPS = 24

ScaleName = Literal["linear", "log"]


@dataclass(frozen=True)
class Scale:
    """Maps a probability to a colour and a line width. The log scale runs from 1e-6 to 1.

    `title` and `top` are the legend's title and its label for the darkest colour.
    """

    name: ScaleName = "linear"
    title: str = "posterior"
    top: str = "1"

    def __post_init__(self) -> None:
        if self.name not in ("linear", "log"):
            raise InputError(f"scale is {self.name!r}; it must be 'linear' or 'log'")

    @property
    def faintest(self) -> float:
        """The probability below which lines are hidden by default."""
        return 0.01 if self.name == "linear" else 10.0**-_LOG_DECADES

    def level(self, probability: float) -> float:
        """Where `probability` lies on the scale, from 0 to 1."""
        if self.name == "log" and probability > 0:
            probability = 1 + math.log10(probability) / _LOG_DECADES
        return min(max(probability, 0.0), 1.0)

    def fill(self, probability: float) -> Attrs:
        """The attributes of a node: its colour, and text that can be read on it."""
        level = self.level(probability)
        return {"fillcolor": _blend(_FILLS, level), "fontcolor": "white" if level > 0.715 else "black"}

    def line(self, probability: float, paths: Sequence[int] = ()) -> Attrs:
        """The attributes of an edge: the likelier, the wider and darker. It takes the colours of `paths`."""
        # On the log scale most lines would be heavy, and would hide the picture.
        level = self.level(probability) ** (4 if self.name == "log" else 1)
        width = 0.6 + 3.9 * level
        if paths:
            return path_line(paths, width)
        return {"color": _blend(_LINES, level), "penwidth": round(width, 2)}

    def text(self, probability: float) -> str:
        """`probability` in at most five characters."""
        if self.name == "log" and 0 < probability < 0.005:
            return f"{probability:.0e}".replace("e-0", "e-")
        return f"{probability:.2f}" if probability > 0 else "0"


def scale_of_uses(name: ScaleName, most: float) -> Scale:
    """The scale for marginals of up to `most`. Above 1 they are expected counts, and the legend says so."""
    return Scale(name, "expected uses", "1 or more") if round(most, 2) > 1 else Scale(name)


def path_colour(index: int) -> str:
    """The colour of the `index`-th path of a picture."""
    return _PATH_COLOURS[index % len(_PATH_COLOURS)]


def path_line(paths: Sequence[int], width: float) -> Attrs:
    """The attributes of an edge that `paths` take: one strand for each, never too thin to follow."""
    return {"color": ":".join(map(path_colour, paths)), "penwidth": round(max(width / len(paths), 1.5), 2)}


def with_legend(attrs: Attrs, scale: Scale | None, path_names: Sequence[str], captions: list[str]) -> Attrs:
    """Graph attributes whose label also holds the colour bar, the names of the paths and the captions."""
    keys = [] if scale is None else [_cell(scale.title, INK), _gap(8), *_colour_bar(scale)]
    for index, name in enumerate(path_names):
        keys += [_gap(18), _swatches([path_colour(index)], 18, 3), _gap(5), _cell(name, INK)]
    rows = [_table("".join(keys))] if keys else []
    rows += [_font(caption, MUTED) for caption in captions]
    title = attrs.get("label")
    if not rows or isinstance(title, Markup):
        return attrs
    if title is not None:
        rows.insert(0, _font(title, INK))
    body = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return attrs | {"label": Markup(f'<<table border="0" cellpadding="3"><tr><td></td></tr>{body}</table>>')}


def _colour_bar(scale: Scale) -> list[str]:
    colours = [_blend(_FILLS, level) for level in np.linspace(0, 1, _LEGEND_STEPS)]
    low = "0" if scale.name == "linear" else scale.text(scale.faintest)
    return [_cell(low, MUTED), _gap(4), _swatches(colours, 4, 9, border=1), _gap(4), _cell(scale.top, MUTED)]


def _swatches(colours: Sequence[str], width: int, height: int, border: int = 0) -> str:
    cells = "".join(f'<td bgcolor="{colour}" width="{width}" height="{height}"></td>' for colour in colours)
    size = f'width="{width * len(colours) + 2 * border}" height="{height + 2 * border}" fixedsize="true"'
    frame = f'border="{border}" color="{OUTLINE}" cellborder="0" cellspacing="0" cellpadding="0"'
    return f"<td><table {frame} {size}><tr>{cells}</tr></table></td>"


def _font(text: object, colour: str) -> str:
    return f'<font color="{colour}">{html_text(text)}</font>'


def _cell(text: str, colour: str) -> str:
    return f"<td>{_font(text, colour)}</td>"


def _gap(width: int) -> str:
    return f'<td width="{width}"></td>'


def _table(cells: str) -> str:
    return f'<table border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table>'


def _blend(stops: np.ndarray, level: float) -> str:
    at = np.linspace(0, 1, len(stops))
    return "#" + "".join(f"{round(np.interp(level, at, channel)):02x}" for channel in stops.T)
