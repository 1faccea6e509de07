"""The row of words at the bottom of a parser's picture."""

from __future__ import annotations

from collections.abc import Sequence

from hyperdp.display.core import canvas
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.options import names_of, positions_in
from hyperdp.display.core.style import Scale
from hyperdp.display.core.text import text_width

_MOST_WORDS = 50
_NARROWEST, _GAP = 56, 14  # in points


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
        drawing = canvas.blank(name)
        for position, word in self.words.items():
            drawing.node(f"word{position}", **canvas.heading(word, self.x(position), 0))
        return drawing

    def finish(self, drawing: Drawing, scale: Scale | None, paths: list[str], captions: list[str]) -> Drawing:
        if len(self.shown) < self._count:
            window = f"{self.shown.start}:{self.shown.stop}"
            captions = [*captions, f"words {window} of {self._count:,}; window= shows others"]
        return canvas.finished(drawing, {}, scale, paths, captions)
