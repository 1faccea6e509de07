"""The row of words that the pictures of parsers stand on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hyperdp.display import style
from hyperdp.display.drawing import Drawing
from hyperdp.display.options import names_of, positions_in
from hyperdp.display.text import dot_attrs, text_width
from hyperdp.errors import InputError
from hyperdp.models.distribution import Distribution

_MOST_WORDS = 50
_NARROWEST, _GAP = 56, 14  # in points


def named_paths(model: Distribution[Any], paths: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """The trees to mark in the picture of one sentence."""
    if model.batched:
        raise InputError(
            "a picture shows one sentence, and this is a batch; choose one, as in model[0].draw()"
        )
    if not isinstance(paths, Mapping | None):
        raise InputError("paths must map names to trees, as in {'gold': gold, 'best': model.best()}")
    return {"best tree": model.best()} if paths is None else paths


class Sentence:
    """The words within a window, evenly spaced along y = 0. Unnamed ones are numbered from `first`."""

    def __init__(
        self, words: Sequence[object] | None, count: int, window: tuple[int, int] | None, first: int = 0
    ) -> None:
        self.shown = range(count)[:_MOST_WORDS] if window is None else positions_in(window, count)
        self.words = names_of(
            "words", range(first, first + count) if words is None else words, count, self.shown
        )
        self._count, self._pitch = count, max(text_width(self.words.values()) + _GAP, _NARROWEST)

    def widen(self, pitch: float) -> None:
        self._pitch = max(self._pitch, pitch)

    def shows(self, *positions: int) -> bool:
        return all(position in self.shown for position in positions)

    def x(self, position: float) -> float:
        return (position - self.shown.start) * self._pitch

    def text(self, first: int, last: int) -> str:
        return " ".join(self.words[position] for position in range(first, last + 1))

    def drawing(self, name: str) -> Drawing:
        drawing = Drawing(name, node_attr=dot_attrs(style.NODE), edge_attr=dot_attrs(style.EDGE))
        for position, word in self.words.items():
            attrs = {"label": word, "tooltip": word or " ", "pos": f"{self.x(position):g},0"}
            drawing.node(f"word{position}", **dot_attrs({"shape": "plain", "fontsize": 12} | attrs))
        return drawing

    def finish(
        self, drawing: Drawing, scale: style.Scale | None, paths: list[str], captions: list[str]
    ) -> Drawing:
        if len(self.shown) < self._count:
            window = f"{self.shown.start}:{self.shown.stop}"
            captions = [*captions, f"words {window} of {self._count:,}; window= shows others"]
        attrs = style.GRAPH | {"layout": "nop2", "outputorder": "edgesfirst"}
        drawing.attr(**dot_attrs(style.with_legend(attrs, scale, paths, captions)))
        return drawing
