"""Escapes all the text that goes into DOT, so that it shows verbatim and is never read as markup."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterable, Mapping

import graphviz
import numpy as np

Attrs = dict[str, object]

_LETTER = 7.5
_LABELS = frozenset({"label", "xlabel", "headlabel", "taillabel"})
# XML cannot hold these at all, even escaped.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """A string that goes to Graphviz unescaped: an HTML-like label, record fields or escapes such as `\\l`.

    Any other label or tooltip shows verbatim.

    Examples
    --------
    >>> attrs = {"label": Markup("<<b>bold</b>>")}
    """


def dot_attrs(attrs: Mapping[str, object]) -> dict[str, str]:
    """What a hook returned, as DOT values. An attribute that is `None`, or an empty shape, is left out."""
    return {
        name: _dot_value(name, value)
        for name, value in attrs.items()
        if value is not None and (name != "shape" or value != "")
    }


def html_text(value: object) -> str:
    """`value` as text inside an HTML-like label."""
    return html.escape(as_text(value)).replace("\\", "\\\\").replace("\n", "<br/>") or " "


def as_text(value: object) -> str:
    """`value` as people would write it: a row of coordinates is `3, 1`, and 0.1 + 0.2 is `0.3`."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    if isinstance(value, float | np.floating):
        return f"{value:.7g}" if abs(float(value)) < 1e5 else f"{value:.13g}"
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def text_width(texts: Iterable[str]) -> float:
    """About how many points wide the widest of `texts` is. East Asian letters take the room of two."""
    lines = [line for text in texts for line in text.splitlines()]
    letters = (sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line) for line in lines)
    return _LETTER * max(letters, default=0)


def _dot_value(name: str, value: object) -> str:
    if isinstance(value, Markup):
        return value
    if name in _LABELS:
        return _literal(as_text(value))
    if name.endswith("tooltip"):
        # Graphviz reads the escapes of a tooltip twice.
        return _literal(as_text(value).replace("\\", "\\\\"))
    return str(graphviz.nohtml(str(value)))


def _literal(text: str) -> str:
    escaped: str = graphviz.escape(text.replace("&", "&amp;"))
    return escaped
