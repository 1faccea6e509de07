"""A DOT graph that renders itself in-process, so that nobody has to install Graphviz."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import graphviz

from hyperdp.display.core import renderer
from hyperdp.display.core.hover import hover_html
from hyperdp.errors import InputError

_SOURCE_SUFFIXES = (".dot", ".gv")
_PICTURE_SUFFIXES = (".svg", ".png", ".pdf")
# A notebook stores its PNG, so that one is coarser, and at most 1,728 pixels a side.
_NOTEBOOK_DPI, _NOTEBOOK_INCHES = 144, 12
_SCREEN_DPI = 96

FilePath = str | os.PathLike[str]


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A picture: a `graphviz.Digraph` that shows itself in a notebook and needs no `dot` program.

    `hd.draw` and `model.draw` return one. Its `source` is the DOT text, and you can add nodes and edges to
    it.

    Examples
    --------
    >>> drawing = Drawing()
    >>> drawing.edge("a", "b")
    >>> "<svg" in drawing.svg()
    True
    """

    def svg(self) -> str:
        """Renders the picture as SVG.

        Returns
        -------
        str
            The SVG document.
        """
        return str(self.pipe(format="svg", encoding="utf-8"))

    def save(
        self,
        filename: FilePath | None = None,
        directory: FilePath | None = None,
        *,
        skip_existing: bool | None = False,
    ) -> str:
        """Writes the picture, or its source, to a file.

        Parameters
        ----------
        filename : str or path, optional
            Its suffix sets the format: .svg, .png or .pdf, or .dot or .gv for the source. By default,
            `self.filename`.
        directory : str or path, optional
            The folder that `filename` is relative to. Missing folders are made.
        skip_existing : bool, default False
            Whether to leave an existing file as it is.

        Returns
        -------
        str
            The path of the file.
        """
        path = Path(self.directory if directory is None else directory, filename or self.filename)
        suffix = path.suffix.lower()
        if suffix not in _PICTURE_SUFFIXES + _SOURCE_SUFFIXES:
            known = ", ".join(_PICTURE_SUFFIXES + _SOURCE_SUFFIXES)
            raise InputError(f"cannot tell the format of {path.name!r}; its suffix must be one of {known}")
        if not (skip_existing and path.exists()):
            is_source = suffix in _SOURCE_SUFFIXES
            _write(path, self.source.encode(self.encoding) if is_source else self.pipe(format=suffix[1:]))
        return str(path)

    def render(
        self,
        filename: FilePath | None = None,
        directory: FilePath | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
        *,
        outfile: FilePath | None = None,
        quiet_view: bool = False,
        raise_if_result_exists: bool = False,
        overwrite_source: bool = False,
        **options: Any,
    ) -> str:
        """Writes the source and the picture beside it, as `graphviz.Digraph.render` does.

        Parameters
        ----------
        filename, directory : str or path, optional
            Where the source goes. The picture has the same name, with the format as a further suffix.
        view : bool, default False
            Whether to open the picture in the system's viewer.
        cleanup : bool, default False
            If True, the source is not written.
        format : str, optional
            Such as "svg". By default the suffix of `outfile`, or else `self.format`.
        outfile : str or path, optional
            Another name for the picture.
        quiet_view : bool, default False
            As `view`, but hides the viewer's error output.
        raise_if_result_exists : bool, default False
            Whether to raise `graphviz.FileExistsError` if the picture exists.
        overwrite_source : bool, default False
            Whether the picture may have the same path as the source.
        **options
            Passed to `pipe`.

        Returns
        -------
        str
            The path of the picture.
        """
        folder = Path(self.directory if directory is None else directory)
        if outfile is None:
            source = folder / (filename or self.filename)
            format = format or self.format
            target = Path(f"{source}.{format}")
        else:
            target = folder / outfile
            format = format or target.suffix[1:].lower()
            source = folder / filename if filename else target.with_suffix(".gv")
        if raise_if_result_exists and target.exists():
            raise graphviz.FileExistsError(f"{target} exists")
        if source == target and not overwrite_source:
            raise InputError(f"the picture would replace its source {source}; pass overwrite_source=True")
        if not cleanup:
            _write(source, self.source.encode(self.encoding))
        _write(target, self.pipe(format=format, **options))
        if view or quiet_view:
            graphviz.view(target, quiet=quiet_view)
        return str(target)

    def unflatten(
        self, stagger: int | None = None, fanout: bool = False, chain: int | None = None
    ) -> Drawing:
        """Improves the aspect ratio of a wide graph, with the `unflatten` that pygraphviz carries.

        Parameters
        ----------
        stagger : int, optional
            Staggers the minimum length of the edges to leaves, from 1 to this.
        fanout : bool, default False
            Whether to stagger the edges to nodes with one edge in and one out as well.
        chain : int, optional
            Joins unconnected nodes into chains of up to this many.

        Returns
        -------
        Drawing
            A changed copy.
        """
        flags = (
            [f"-l{stagger}"] * (stagger is not None) + ["-f"] * fanout + [f"-c{chain}"] * (chain is not None)
        )
        source = renderer.parse(self.source).unflatten(" ".join(flags)).string()
        body = source[source.index("{") + 1 : source.rindex("}")]
        return Drawing(self.name, format=self.format, engine=self.engine, body=[body])

    def _repr_mimebundle_(
        self, include: Iterable[str] | None = None, exclude: Iterable[str] | None = None, **_: object
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Jupyter's display data (HTML with tooltips, SVG and PNG) and metadata (the PNG's width)."""
        small = self.copy()
        small.attr(dpi=str(_NOTEBOOK_DPI), size=str(_NOTEBOOK_INCHES))
        svg, png = self.svg(), small.pipe(format="png")
        width = int.from_bytes(png[16:20], "big") * _SCREEN_DPI // _NOTEBOOK_DPI
        forms = {"text/html": hover_html(svg, png, width), "image/svg+xml": svg, "image/png": png}
        wanted = set(include or forms) - set(exclude or ())
        data = {kind: form for kind, form in forms.items() if kind in wanted}
        return data, {"image/png": {"width": width}} if "image/png" in data else {}

    def __repr__(self) -> str:
        return "<Drawing: .svg() or .save(path) renders it>"

    # `pipe` reaches the `dot` program through these two alone.

    @property
    def _pipe_lines(self) -> Callable[..., bytes]:
        return renderer.render

    @property
    def _pipe_lines_string(self) -> Callable[..., str]:
        return lambda *args, encoding, **options: renderer.render(*args, **options).decode(encoding)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
