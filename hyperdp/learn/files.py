"""The archive of a saved estimator: a JSON header, and the bytes of each array that it refers to."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.learn.em import Report
from hyperdp.learn.families import Durations, Emissions, from_record, to_record
from hyperdp.operations import archives

FORMAT, VERSION = "hyperdp estimator", 1

Vectors = list[NDArray[Any]]
Values = dict[str, Any]


def write(path: str | os.PathLike[str], model: str, settings: Values, fitted: Values) -> None:
    vectors: Vectors = []
    parts = {"settings": _encode(settings, vectors), "fitted": _encode(fitted, vectors)}
    archives.write(path, {"format": FORMAT, "version": VERSION, "model": model, **parts}, vectors)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str], model: str) -> Iterator[tuple[Values, Values]]:
    """The settings and the fitted attributes. What goes wrong while they are checked is the file's fault."""
    with archives.checked_path(path).open("rb") as file:
        try:
            header, vectors = archives.contents(file, os.fstat(file.fileno()).st_size)
            if not isinstance(header, dict) or header.get("format") != FORMAT:
                raise InputError(f"it was not written by {model}.save")
            if header["version"] != VERSION:
                raise InputError(
                    f"it has format version {header['version']!r}, and this hyperdp reads version {VERSION}"
                )
            if header["model"] != model:
                raise InputError(f"it holds an {header['model']}, not an {model}")
            yield _decode(header["settings"], vectors), _decode(header["fitted"], vectors)
        except InputError as error:
            raise InputError(f"cannot load {path}: {error}") from error
        except (*archives.DAMAGE, LookupError, AttributeError) as error:
            raise InputError(f"cannot load {path}: it is cut, damaged or not a model ({error})") from error


def _encode(value: Any, vectors: Vectors) -> Any:
    """Scalars and lists stand for themselves; anything else is an object whose one key names its type."""
    match value:
        case np.generic():
            return _encode(value.item(), vectors)
        case None | str() | int() | float():
            return value
        case Report():
            return {"report": list(value)}
        case Emissions() | Durations():
            header, arrays = to_record(value)
            return {"family": [header, _encode(arrays, vectors)]}
        case Mapping():
            return {"dict": {name: _encode(x, vectors) for name, x in value.items()}}
        case list():
            return [_encode(x, vectors) for x in value]
        case tuple() | set() | frozenset():
            return {"tuple": _encode(list(value), vectors)}
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 1:
        return {"objects": _encode(array.tolist(), vectors)}
    if array.dtype.kind not in "biufUS":
        raise InputError(f"cannot save {value!r}: a file holds numbers, strings and the built-in families")
    vectors.append(np.frombuffer(array.tobytes(), np.uint8))
    return {"array": [array.dtype.str, array.shape, len(vectors) - 1]}


def _decode(value: Any, vectors: Vectors) -> Any:
    match value:
        case {"report": [kind, history, converged]}:
            return Report(kind, tuple(history), converged)
        case {"family": [header, arrays]}:
            return from_record(header, _decode(arrays, vectors))
        case {"dict": values}:
            return {name: _decode(x, vectors) for name, x in values.items()}
        case {"tuple": values}:
            return tuple(_decode(values, vectors))
        case {"objects": values}:
            return np.fromiter(_decode(values, vectors), object)
        case {"array": [dtype, shape, index]}:
            return np.frombuffer(vectors[index], dtype).reshape(shape).copy()
        case dict():
            raise ValueError(f"no type is named {', '.join(value)}")
        case list():
            return [_decode(x, vectors) for x in value]
    return value
