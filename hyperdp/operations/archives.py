"""The container format of all saved files: an .npz with a JSON header and integer vectors."""

from __future__ import annotations

import json
import os
import secrets
import sys
import time
import tokenize
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.limits import require_memory

DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError),
)
"""The exceptions that zipfile, NumPy's header parser and the JSON parser raise on a corrupt file."""

_PATIENCE = 10.0 if sys.platform == "win32" else 0.0
"""Seconds to retry. Windows will not replace a file that is open, nor open one that is being replaced."""

_Result = TypeVar("_Result")


def write(path: str | os.PathLike[str], fields: dict[str, Any], vectors: list[NDArray[Any]]) -> None:
    """Write atomically: until the file is complete, `path` stays as it was."""
    header = json.dumps(fields, separators=(",", ":"))
    arrays: dict[str, Any] = {f"vector_{k}": vector for k, vector in enumerate(vectors)}
    target = checked_path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        _when_free(target, lambda: draft.replace(target))
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def open_to_read(path: str | os.PathLike[str]) -> BinaryIO:
    """Open a file. During a concurrent `write`, it gives either the old version or the new one."""
    source = checked_path(path)
    return _when_free(source, lambda: source.open("rb"))


def _when_free(path: Path, action: Callable[[], _Result]) -> _Result:
    """Repeats `action` while another program may have `path` open."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return action()
        except PermissionError as error:
            if not _PATIENCE or path.is_dir():
                raise
            if time.monotonic() >= deadline:
                error.strerror = f"{error.strerror} (the file is protected, or another program keeps it open)"
                raise
        time.sleep(0.005)


def checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not be a {type(path).__name__}")
    return Path(path)


def contents(file: BinaryIO, size: int) -> tuple[Any, list[NDArray[Any]]]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        # With no compression, nothing that is read can be larger than the file.
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("it claims more bytes than it has")
        # Each vector is held as it was read, widened to int64, and as an `Index`.
        require_memory(size, 4, "reading a file of {} bytes")
        names = ["header.npy", *(f"vector_{k}.npy" for k in range(len(members) - 1))]
        if sorted(names) != sorted(archive.namelist()):
            raise ValueError("its arrays are not a header and numbered vectors")
        header, *vectors = (_vector(archive, name) for name in names)
    return json.loads(header.tobytes()), vectors


def _vector(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Read one vector. Unlike `np.load`, it allocates for the actual bytes, not for the claimed shape."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        try:
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        except (IndexError, MemoryError) as error:  # the second is how Python's parser says "too deep"
            raise ValueError(f"{name} has no valid header") from error
        data = member.read()  # to the end, where zipfile tests the checksum
    if dtype.kind != "i" and dtype != np.uint8:
        raise ValueError(f"{name} holds {dtype}, not integers")
    if len(shape) != 1 or shape[0] * dtype.itemsize != len(data):
        raise ValueError(f"{name} claims the shape {shape}, but has {len(data):,} bytes")
    return np.frombuffer(data, dtype)
