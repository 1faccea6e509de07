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

from hyperdp.errors import InputError
from hyperdp.learn import files
from hyperdp.learn.em import Iterate, Journal
from hyperdp.learn.families.observations import is_missing
from hyperdp.learn.parameters import Parameters
from hyperdp.learn.parts import Part, Parts
from hyperdp.operations import archives

FORMAT, VERSION = "hyperdp checkpoint", 1


@dataclasses.dataclass
class Checkpoint(Journal):
    """A journal in a file. Starts are not stored: they follow from the seed."""

    path: Path = dataclasses.field(kw_only=True)
    identity: dict[str, str] = dataclasses.field(kw_only=True)
    """A hash of each setting, and of the data."""

    @classmethod
    def open(cls, path: str | os.PathLike[str], seed: int, settings: files.Values, data: Parts) -> Checkpoint:
        """Empty if there is no such file. One that this fit did not write is refused."""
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

    def commit(self) -> None:
        vectors: files.Vectors = []
        searches = {
            name: [[index, vars(run.parameters), run.report] for index, run in runs.items()]
            for name, runs in self.searches.items()
        }
        header = {"format": FORMAT, "version": VERSION, "identity": self.identity, "seed": self.seed}
        archives.write(self.path, header | {"searches": files.encode(searches, vectors)}, vectors)

    def _resume(self) -> None:
        failure = f"cannot resume from {self.path} (remove it, or name another file)"
        with files.archive(self.path, FORMAT, VERSION, "checkpoint", failure) as (header, vectors):
            if other := [name for name, x in self.identity.items() if header["identity"].get(name) != x]:
                raise InputError(f"it is from a fit that differs in {', '.join(other)}")
            self.seed = int(header["seed"])
            for name, runs in files.decode(header["searches"], vectors).items():
                self.searches[name] = {k: Iterate(Parameters(**x), report) for k, x, report in runs}


def _hash_of_setting(value: Any) -> str:
    vectors: files.Vectors = []
    text = json.dumps(files.encode(value, vectors))
    return hashlib.sha256(b"".join([text.encode(), *map(bytes, vectors)])).hexdigest()


def _hash_of_part(part: Part) -> int:
    """A sum over the sequences, so that the same data may come as a list, or in other partitions."""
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
    """The same for any dtype and any mark of a missing value, which depend on the rest of the part."""
    if values.dtype.kind not in "biuf":
        plain = [np.nan if is_missing(x) else x for x in values.ravel().tolist()]
        if not all(isinstance(x, numbers.Real) for x in plain):
            return json.dumps([float(x) if isinstance(x, numbers.Real) else str(x) for x in plain]).encode()
        values = np.array(plain, float)
    return np.where(np.isnan(values), np.nan, values.astype("<f8")).tobytes()
