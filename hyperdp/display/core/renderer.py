"""Runs the Graphviz in pygraphviz's wheel, and names what a minimal Linux lacks for it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

APT_PACKAGES = "libglib2.0-0 libx11-6 libxext6 libxrender1 libexpat1 fontconfig-config fonts-liberation"
"""The libraries that the Linux wheel links to and does not carry, and a font."""

_ADVICE = (
    "On Debian or Ubuntu, run as root:\n"
    f"    apt-get update && apt-get install -y --no-install-recommends {APT_PACKAGES}\n"
    "On another Linux, install glib 2, libX11, libXext, libXrender, expat, Fontconfig and a font. "
    "Then restart Python."
)
_PNG_DPI = "192"
_FORMATS_WITH_GLYPHS = ("png", "pdf", "jpg", "jpeg", "gif", "ps", "eps")
"""An SVG needs no font here, as its viewer draws the letters."""


def render(
    engine: str,
    format: str,
    lines: Iterable[str],
    *,
    renderer: str | None = None,
    formatter: str | None = None,
    neato_no_op: int | None = None,
    **_: object,
) -> bytes:
    """The picture of the DOT in `lines`. The arguments are those of `graphviz.pipe_lines`."""
    if not _load_fonts() and format in _FORMATS_WITH_GLYPHS:
        raise RuntimeError(f"cannot draw a {format.upper()}: this system has no font. {_ADVICE}")
    graph = parse("".join(lines))
    if format == "png" and not graph.graph_attr.get("dpi"):
        graph.graph_attr["dpi"] = _PNG_DPI
    if neato_no_op:
        engine = f"nop{int(neato_no_op)}"
    # Told that all is placed, pygraphviz does not warn that a large layout will be slow.
    graph.has_layout = graph.graph_attr.get("layout") == "nop2"
    plugin = ":".join(part for part in (format, renderer, formatter) if part)
    return bytes(graph.draw(format=plugin, prog=None if graph.has_layout else engine))


def parse(source: str) -> Any:
    """The `pygraphviz.AGraph` of DOT source."""
    try:
        import pygraphviz
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        raise ImportError(f"cannot draw: a system library is missing ({error}). {_ADVICE}") from error

    # AGraph(string=...) would take a label that holds "charset=" for the encoding of the file.
    return pygraphviz.AGraph().from_string(source)


def packages_to_install() -> str:
    """`APT_PACKAGES` if a library or a font is missing, and otherwise nothing. The Makefile asks this."""
    try:
        return "" if _load_fonts() else APT_PACKAGES
    except ImportError:
        return APT_PACKAGES


@functools.cache
def _load_fonts() -> bool:
    """Whether there is a font. Without one, Graphviz silently paints each letter as the same empty box."""
    if sys.platform != "linux":
        return True
    with _without_font_warnings():
        letters = [parse(f"digraph {{ {letter} }}").draw(format="png", prog="dot") for letter in "ab"]
    return bool(letters[0] != letters[1])


@contextlib.contextmanager
def _without_font_warnings() -> Iterator[None]:
    """Drops Fontconfig's warnings, and passes on whatever else reaches standard error.

    The Fontconfig in pygraphviz's wheel is older than the system's files, and warns of what it does not know.
    """
    if sys.__stderr__ is None:
        yield
        return
    with tempfile.TemporaryFile() as log, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            log.seek(0)
            stderr.writelines(line for line in log if not line.startswith(b"Fontconfig warning"))
