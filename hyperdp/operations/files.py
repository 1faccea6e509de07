"""`save` and `load`: the archive that holds a graph's description and its vectors."""

from __future__ import annotations

import os

from hyperdp.errors import InputError, TooLargeError
from hyperdp.graph import Hypergraph
from hyperdp.graph.hypergraph import require_graph
from hyperdp.operations import archives
from hyperdp.operations.fields import require_shallow
from hyperdp.operations.reading import Reader
from hyperdp.operations.writing import Writer, version_for

FORMAT, VERSIONS = "hyperdp graph", (1, 2)


def save(graph: Hypergraph, path: str | os.PathLike[str]) -> None:
    """Write a graph's rules to one .npz file.

    Parameters
    ----------
    graph : Hypergraph
        The graph, bound or not.
    path : str or path-like
        The file. The write is atomic: until it is complete, `path` stays as it was.
    """
    require_graph(graph)
    version = version_for(graph.program)
    writer = Writer(version)
    header = {"format": FORMAT, "version": version, **writer.graph(graph)}
    if version > 1:
        require_shallow(header)
    archives.write(path, header, writer.vectors)


def load(path: str | os.PathLike[str], *, limit: int = 2**25) -> Hypergraph:
    """Read a graph that `save` wrote. Nothing is unpickled.

    It is checked as `ChartBuilder.finish` checks one. A graph that cannot be proved valid is checked edge by
    edge.

    Parameters
    ----------
    path : str or path-like
        The file.
    limit : int, default 2**25
        Bounds the work of that check: the graph is refused if its items, edges and terms of sums outnumber
        the bytes of the file by more than this.

    Returns
    -------
    Hypergraph
        The graph.

    Raises
    ------
    InputError
        If the file is damaged, holds no valid graph, or exceeds `limit`.
    """
    with archives.open_to_read(path) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            header, vectors = archives.contents(file, size)
        except TooLargeError:
            raise
        except archives.DAMAGE as error:
            raise InputError(f"cannot load {path}: it is cut, damaged or not a graph ({error})") from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(
            f"cannot load {path}: it was not written by hd.save; a fitted model opens with its class's load"
        )
    if (version := header.get("version")) not in VERSIONS:
        raise InputError(
            f"cannot load {path}: it has format version {version!r}, "
            f"and this hyperdp reads versions up to {VERSIONS[-1]}"
        )
    try:
        if version > 1:
            require_shallow(header)
        return Reader(vectors, version, size + limit).graph(header)
    except (InputError, RecursionError) as error:
        raise InputError(f"cannot load {path}: {error}") from error
