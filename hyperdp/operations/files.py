"""`save` and `load`: the archive that holds a graph's description and its vectors."""

from __future__ import annotations

import json
import os
import secrets
import tokenize
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph
from hyperdp.graph.hypergraph import require_graph
from hyperdp.operations.reading import Reader
from hyperdp.operations.writing import Writer

FORMAT, VERSION = "hyperdp graph", 1

_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError),
)
"""What zipfile raises on bytes that it did not write, and what the parsers of NumPy and JSON do."""


def save(graph: Hypergraph, path: str | os.PathLike[str]) -> None:
    """Writes the graph's rules to one .npz file. Until that is complete, `path` stays as it was."""
    require_graph(graph)
    writer = Writer()
    header = json.dumps({"format": FORMAT, "version": VERSION, **writer.graph(graph)}, separators=(",", ":"))
    arrays: dict[str, Any] = {f"vector_{k}": vector for k, vector in enumerate(writer.vectors)}
    target = _path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, limit: int = 2**25) -> Hypergraph:
    """The graph that `save` wrote, checked as `ChartBuilder.finish` checks one. Nothing is unpickled.

    A graph that cannot be proved valid is checked edge by edge. It is refused if its items and edges
    outnumber the bytes of the file by more than `limit`.
    """
    with _path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        try:
            header, vectors = _contents(file, size)
        except _DAMAGE as error:
            raise InputError(f"cannot load {path}: it is cut, damaged or not a graph ({error})") from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"cannot load {path}: it was not written by hd.save")
    if header.get("version") != VERSION:
        raise InputError(
            f"cannot load {path}: it has format version {header.get('version')!r}, "
            f"and this hyperdp reads version {VERSION}"
        )
    try:
        return Reader(vectors, size + limit).graph(header)
    except (InputError, RecursionError) as error:
        raise InputError(f"cannot load {path}: {error}") from error


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not be a {type(path).__name__}")
    return Path(path)


def _contents(file: BinaryIO, size: int) -> tuple[Any, list[NDArray[Any]]]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        # With no compression, nothing that is read can be larger than the file.
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("it claims more bytes than it has")
        names = ["header.npy", *(f"vector_{k}.npy" for k in range(len(members) - 1))]
        if sorted(names) != sorted(archive.namelist()):
            raise ValueError("its arrays are not a header and numbered vectors")
        header, *vectors = (_vector(archive, name) for name in names)
    return json.loads(header.tobytes()), vectors


def _vector(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Unlike `np.load`, this allocates for the bytes that are there and not for the shape that is claimed."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        data = member.read()  # to the end, where zipfile tests the checksum
    if dtype.kind != "i" and dtype != np.uint8:
        raise ValueError(f"{name} holds {dtype}, not integers")
    if len(shape) != 1 or shape[0] * dtype.itemsize != len(data):
        raise ValueError(f"{name} claims the shape {shape}, but has {len(data):,} bytes")
    return np.frombuffer(data, dtype)
