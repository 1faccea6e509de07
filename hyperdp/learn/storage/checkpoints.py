"""The file in which a fit keeps the latest iterate of each start, and from which it resumes."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, at_least
from hyperdp.inputs import is_missing
from hyperdp.learn.data.parts import Part, Parts
from hyperdp.learn.em import Report
from hyperdp.learn.em.iteration import FitState, Iterate, Search
from hyperdp.learn.em.parameters import TABLES, Parameters
from hyperdp.learn.families import Durations, Emissions
from hyperdp.learn.storage import files
from hyperdp.operations import archives

FORMAT, VERSION = "hyperdp checkpoint", 2
"""Version 1 is a subset: it has no `stationary`, and its reports have no `degeneracy`."""


@dataclasses.dataclass
class Checkpoint(FitState):
    """A `FitState` that is written to a file. Initial guesses are not stored: they follow from the seed."""

    path: Path = dataclasses.field(kw_only=True)
    identity: dict[str, str] = dataclasses.field(kw_only=True)
    """A hash of each setting, and of the data."""

    @classmethod
    def open(cls, path: str | os.PathLike[str], seed: int, settings: files.Values, data: Parts) -> Checkpoint:
        """Resumes from `path`, or starts empty if there is no such file. A file of another fit is refused."""
        path = archives.checked_path(path)
        if not path.resolve().parent.is_dir() or path.is_dir():
            raise InputError(f"checkpoint is {str(path)!r}; it must name a file in a folder that exists")
        try:
            identity = {name: _hash_of_setting(value) for name, value in settings.items()}
        except InputError as error:
            raise InputError(f"this fit cannot write a checkpoint: {error}") from error
        checkpoint = cls(seed, path=path, identity=identity | {"data": f"{data.total(_hash_of_part):x}"})
        if path.exists():
            checkpoint._resume()
        return checkpoint

    def check(self, given: Parameters, n_states: int, n_features: int) -> None:
        for name, runs in self.searches.items():
            wanted = _form(given if name == Search.name else given.without_durations())
            for index, (parameters, _) in runs.items():
                sizes = parameters.sizes["initial"], getattr(parameters.emissions, "n_features", n_features)
                if _form(parameters) != wanted or sizes != (n_states, n_features):
                    raise InputError(f"{self._failure}: start {index} is of another model than this fit's")

    def commit(self) -> None:
        vectors: files.Vectors = []
        searches = {
            name: [[index, vars(run.parameters), run.report] for index, run in runs.items()]
            for name, runs in self.searches.items()
        }
        header = {"format": FORMAT, "version": VERSION, "identity": self.identity, "seed": self.seed}
        archives.write(self.path, header | {"searches": files.encode(searches, vectors)}, vectors)

    def _resume(self) -> None:
        with files.archive(self.path, FORMAT, VERSION, "checkpoint", self._failure) as (header, vectors):
            identity = {"stationary": _hash_of_setting(False), **header["identity"]}
            if other := [name for name, x in self.identity.items() if identity.get(name) != x]:
                raise InputError(f"it is from a fit that differs in {', '.join(other)}")
            self.seed = at_least(0, "its seed", header["seed"])
            for name, runs in files.decode(header["searches"], vectors).items():
                self.searches[name] = {k: Iterate(Parameters(**x), report) for k, x, report in runs}
                for index, (parameters, report) in self.searches[name].items():
                    at_least(0, "the number of a start", index)
                    if not isinstance(report, Report) or not _is_whole(parameters):
                        raise InputError(f"start {index} lacks its report or some of its parameters")

    @property
    def _failure(self) -> str:
        return f"cannot resume from {self.path} (remove it, or name another file)"


def _is_whole(parameters: Parameters) -> bool:
    tables = [getattr(parameters, name) for name in TABLES]
    return (
        all(x is None or (isinstance(x, np.ndarray) and x.dtype.type is np.float64) for x in tables)
        and isinstance(parameters.emissions, Emissions)
        and isinstance(parameters.durations, Durations | None)
        and isinstance(parameters.censor, str | None)
        and isinstance(parameters.stationary, bool)
        and not parameters.checked(None).unset
    )


def _form(parameters: Parameters) -> list[Any]:
    """The structure of a model, which EM never changes."""
    emissions, durations = parameters.emissions, parameters.durations
    options = [getattr(emissions, name, None) for name in ("symbols", "covariance", "n_components", "frozen")]
    ends = parameters.censor, parameters.stationary, parameters.stop is None
    return [type(emissions), options, type(durations), ends]


def _hash_of_setting(value: Any) -> str:
    vectors: files.Vectors = []
    text = json.dumps(files.encode(value, vectors))
    return hashlib.sha256(b"".join([text.encode(), *map(bytes, vectors)])).hexdigest()


def _hash_of_part(part: Part) -> int:
    """A sum of one hash for each sequence, so that the total does not depend on the partitioning."""
    x, total = part.observations, 0
    labels = np.full(len(x.values), -1) if part.labels is None else part.labels
    if part.names is not None:
        labels = np.array([*part.names, -1], object)[labels]
    ends = np.cumsum(x.sizes)
    for k in np.flatnonzero(x.sizes).tolist():
        frames = slice(ends[k] - x.sizes[k], ends[k])
        digest = hashlib.sha256(f"{x.first + k} {x.sizes[k]} ".encode())
        digest.update(_canonical(x.values[frames]))
        digest.update(_canonical(labels[frames]))
        total += int.from_bytes(digest.digest())
    return total


def _canonical(values: NDArray[Any]) -> bytes:
    """Bytes to hash, which ignore the dtype and the missing-value marker: both vary with the partitioning."""
    if values.dtype.kind not in "biuf":
        plain = [np.nan if is_missing(x) else x for x in values.ravel().tolist()]
        if not all(isinstance(x, numbers.Real) for x in plain):
            return json.dumps([float(x) if isinstance(x, numbers.Real) else str(x) for x in plain]).encode()
        values = np.array(plain, float)
    return np.where(np.isnan(values), np.nan, values.astype("<f8")).tobytes()
