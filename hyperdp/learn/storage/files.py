"""The archive of a saved estimator: a JSON header, and the bytes of each array that it refers to."""

from __future__ import annotations

import contextlib
import math
import os
import re
import reprlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, at_least
from hyperdp.learn.em import Report
from hyperdp.learn.families import Durations, Emissions, from_record, to_record
from hyperdp.operations import archives

FORMAT, VERSION = "hyperdp estimator", 2
"""Version 1 is a subset: its reports have no `degeneracy`."""
_KINDS = "biufUS"

Vectors = list[NDArray[Any]]
Values = dict[str, Any]


def write(path: str | os.PathLike[str], model: str, settings: Values, fitted: Values) -> None:
    vectors: Vectors = []
    parts = {"settings": encode(settings, vectors), "fitted": encode(fitted, vectors)}
    archives.write(path, {"format": FORMAT, "version": VERSION, "model": model, **parts}, vectors)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str], model: str) -> Iterator[tuple[Values, Values]]:
    """Yields the settings and the fitted attributes. An error within the block is reported as a bad file."""
    with archive(path, FORMAT, VERSION, "model", f"cannot load {path}") as (header, vectors):
        if header["model"] != model:
            raise InputError(f"it holds an {header['model']}, not an {model}")
        yield decode(header["settings"], vectors), decode(header["fitted"], vectors)


def check_fitted(fitted: Values, n_states: int) -> None:
    """Validates the fitted attributes other than the parameters, which have their own checks."""
    if others := [name for name in fitted if not name.endswith("_")]:
        raise InputError(f"{others[0]!r} is not the name of a fitted attribute")
    for name, least in ("classes_", n_states), ("feature_names_in_", 1):
        names = fitted.get(name)
        if name in fitted and not _lists_names(names, least):
            raise InputError(f"{name} is {reprlib.repr(names)}; it must list at least {least} names")
    reports = fitted.get("reports_")
    is_listed = isinstance(reports, list) and {type(report) for report in reports} == {Report}
    if "reports_" in fitted and not is_listed:
        raise InputError(f"reports_ is {reprlib.repr(reports)}; it must list a report for each start")


def _lists_names(names: Any, least: int) -> bool:
    """A column of a data frame may have a tuple for a name."""
    is_vector = isinstance(names, np.ndarray) and names.ndim == 1 and len(names) >= least
    return is_vector and all(map(_is_name, names.tolist()))


def _is_name(name: Any) -> bool:
    if isinstance(name, tuple):
        return all(map(_is_name, name))
    return isinstance(name, str | bytes | int | float | None)


@contextlib.contextmanager
def archive(
    path: str | os.PathLike[str], form: str, version: int, noun: str, failure: str
) -> Iterator[tuple[Values, Vectors]]:
    """The contents of a file of this format. Each error in the block is reported after `failure`."""
    with archives.open_to_read(path) as file:
        try:
            header, vectors = archives.contents(file, os.fstat(file.fileno()).st_size)
            if not isinstance(header, dict) or header.get("format") != form:
                raise InputError(f"it is not a {noun} that hyperdp wrote")
            if header["version"] not in range(1, version + 1):
                raise InputError(
                    f"it has format version {header['version']!r}, and this hyperdp reads up to {version}"
                )
            yield header, vectors
        except InputError as error:
            raise InputError(f"{failure}: {error}") from error
        except (*archives.DAMAGE, LookupError, AttributeError) as error:
            raise InputError(f"{failure}: it is cut, damaged or not a {noun} ({error})") from error


def encode(value: Any, vectors: Vectors) -> Any:
    """Converts a value to JSON, appending the bytes of its arrays to `vectors`.

    Scalars and lists stay as they are. Anything else becomes an object whose one key names its type.
    """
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
    if array.dtype.kind not in _KINDS:
        raise InputError(f"cannot save {value!r}: a file holds numbers, strings and the built-in families")
    vectors.append(np.frombuffer(array.tobytes(), np.uint8))
    return {"array": [array.dtype.str, array.shape, len(vectors) - 1]}


def decode(value: Any, vectors: Vectors) -> Any:
    match value:
        case {"report": [kind, history, converged]}:
            return decode({"report": [kind, history, converged, None]}, vectors)
        case {"report": [str(kind), [float(), *_] as history, bool(converged), str() | None as degeneracy]}:
            if not all(isinstance(x, float) and math.isfinite(x) for x in history):
                raise InputError("the history of a start holds something other than log-likelihoods")
            return Report(kind, tuple(history), converged, degeneracy)
        case {"family": [header, arrays]}:
            return from_record(header, decode(arrays, vectors))
        case {"dict": values}:
            return {name: decode(x, vectors) for name, x in values.items()}
        case {"tuple": values}:
            return tuple(decode(values, vectors))
        case {"objects": values}:
            return np.fromiter(decode(values, vectors), object)
        case {"array": [str(dtype), list(shape), int(index)]} if 0 <= index < len(vectors):
            return _array(dtype, shape, vectors[index])
        case dict():
            raise ValueError(f"{reprlib.repr(value)} describes no value")
        case list():
            return [decode(x, vectors) for x in value]
    return value


def _array(code: str, shape: list[Any], data: NDArray[Any]) -> NDArray[Any]:
    if not re.fullmatch(rf"[<>|][{_KINDS}]\d+", code):
        raise InputError(f"an array holds {code!r}, not numbers or strings")
    dtype = np.dtype(code)
    needed = math.prod(at_least(0, "the size of an axis", size) for size in shape) * dtype.itemsize
    if needed != data.nbytes:
        raise InputError(f"an array of shape {tuple(shape)} needs {needed:,} bytes, but has {data.nbytes:,}")
    if dtype.kind == "U" and np.frombuffer(data, f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise InputError("an array of strings holds something other than characters")
    return np.frombuffer(data, dtype).reshape(shape).copy()
