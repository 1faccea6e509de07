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
    parts = {"settings": encode(settings, vectors), "fitted": encode(fitted, vectors)}
    archives.write(path, {"format": FORMAT, "version": VERSION, "model": model, **parts}, vectors)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str], model: str) -> Iterator[tuple[Values, Values]]:
    """The settings and the fitted attributes. What goes wrong while they are checked is the file's fault."""
    with archive(path, FORMAT, VERSION, "model", f"cannot load {path}") as (header, vectors):
        if header["model"] != model:
            raise InputError(f"it holds an {header['model']}, not an {model}")
        yield decode(header["settings"], vectors), decode(header["fitted"], vectors)


@contextlib.contextmanager
def archive(
    path: str | os.PathLike[str], form: str, version: int, noun: str, failure: str
) -> Iterator[tuple[Values, Vectors]]:
    """The contents of a file of this format. Each error in the block is reported after `failure`."""
    with archives.checked_path(path).open("rb") as file:
        try:
            header, vectors = archives.contents(file, os.fstat(file.fileno()).st_size)
            if not isinstance(header, dict) or header.get("format") != form:
                raise InputError(f"it is not a {noun} that hyperdp wrote")
            if header["version"] != version:
                raise InputError(
                    f"it has format version {header['version']!r}, and this hyperdp reads version {version}"
                )
            yield header, vectors
        except InputError as error:
            raise InputError(f"{failure}: {error}") from error
        except (*archives.DAMAGE, LookupError, AttributeError) as error:
            raise InputError(f"{failure}: it is cut, damaged or not a {noun} ({error})") from error


def encode(value: Any, vectors: Vectors) -> Any:
    """Scalars and lists stand for themselves; anything else is an object whose one key names its type."""
    match value:
        case np.generic():
            return encode(value.item(), vectors)
        case None | str() | int() | float():
            return value
        case Report():
            return {"report": list(value)}
        case Emissions() | Durations():
            header, arrays = to_record(value)
            return {"family": [header, encode(arrays, vectors)]}
        case Mapping():
            return {"dict": {name: encode(x, vectors) for name, x in value.items()}}
        case list():
            return [encode(x, vectors) for x in value]
        case tuple() | set() | frozenset():
            return {"tuple": encode(list(value), vectors)}
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 1:
        return {"objects": encode(array.tolist(), vectors)}
    if array.dtype.kind not in "biufUS":
        raise InputError(f"cannot save {value!r}: a file holds numbers, strings and the built-in families")
    vectors.append(np.frombuffer(array.tobytes(), np.uint8))
    return {"array": [array.dtype.str, array.shape, len(vectors) - 1]}


def decode(value: Any, vectors: Vectors) -> Any:
    match value:
        case {"report": [kind, history, converged]}:
            return Report(kind, tuple(history), converged)
        case {"family": [header, arrays]}:
            return from_record(header, decode(arrays, vectors))
        case {"dict": values}:
            return {name: decode(x, vectors) for name, x in values.items()}
        case {"tuple": values}:
            return tuple(decode(values, vectors))
        case {"objects": values}:
            return np.fromiter(decode(values, vectors), object)
        case {"array": [dtype, shape, index]}:
            return np.frombuffer(vectors[index], dtype).reshape(shape).copy()
        case dict():
            raise ValueError(f"no type is named {', '.join(value)}")
        case list():
            return [decode(x, vectors) for x in value]
    return value
