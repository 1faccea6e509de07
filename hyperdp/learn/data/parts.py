"""Partitioned data. A fit only sums over the parts, so it runs alike in memory and on a cluster."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.learn.data.observations import Observations
from hyperdp.learn.families import Emissions
from hyperdp.learn.families.emissions import is_additive


class Parts(Protocol):
    """Each method calls `function(part, *args)` on every non-empty part, in the process that holds it."""

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of the results in order, as `added` adds them."""

    def mapped(self, function: Callable[..., Any], *args: Any) -> Parts:
        """The results as new parts."""

    def gathered(self, function: Callable[..., Any], *args: Any) -> Parts:
        """The sum of the results as one new part."""

    def release(self) -> None:
        """Frees the memory of these parts. Those that were made from them stay."""


@dataclasses.dataclass
class Whole:
    """Data in this process, as a single part."""

    part: Any

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.part, *args)

    def mapped(self, function: Callable[..., Any], *args: Any) -> Whole:
        return Whole(function(self.part, *args))

    gathered = mapped

    def release(self) -> None:
        self.part = None


@dataclasses.dataclass(frozen=True)
class Part:
    """Raw sequences. `labels` has -1 where unknown, and indexes `names` if the labels were strings."""

    observations: Observations
    labels: Ids | None = None
    names: list[str] | None = None
    orders: frozenset[tuple[str, ...]] = frozenset()
    """The categories of each ordered categorical among the labels."""

    def encoded(self, emissions: Emissions) -> Evidence:
        observations = self.observations
        data = observations.blaming(emissions.encode)
        frames, raw_bytes = len(observations.values), sys.getsizeof(self)
        return Evidence(data, frames, observations.lengths, self.labels, observations.first, raw_bytes)

    def __sizeof__(self) -> int:
        """Dask uses this size to decide whether to move a part to another worker."""
        return self.observations.values.nbytes + (0 if self.labels is None else self.labels.nbytes)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """A part whose observations the emission family has encoded."""

    data: Any
    frames: int
    lengths: Ids | None
    labels: Ids | None = None
    first: int = 0
    raw_bytes: int = 0
    latest: collections.deque[Any] = dataclasses.field(default_factory=lambda: collections.deque(maxlen=0))
    """Keeps the last posterior alive, if this is the only part. If all its arrays were freed at once, the
    allocator would return their pages to the system, and each iteration would fault them in again.
    """

    def __sizeof__(self) -> int:
        """Numeric families keep about three tables beside the values."""
        return 4 * self.raw_bytes


@contextlib.contextmanager
def counting_from(first: int) -> Iterator[None]:
    """Renumbers the sequence in a `NoPathError`, from its index in a part to its index in all the data."""
    try:
        yield
    except NoPathError as error:
        if not first or error.sequence is None:
            raise
        index = first + error.sequence
        message = str(error).replace(f"sequence {error.sequence}", f"sequence {index}", 1)
        raise NoPathError(message, index, error.position) from None


def check_divisible(emissions: Emissions, is_frozen: bool) -> None:
    """Refuses a family that would need all the frames in one place."""
    kind = type(emissions)
    if not is_frozen and not is_additive(emissions):
        raise InputError(
            f"{kind.__name__} cannot be fitted to a bag, since its updated() needs all the frames at once: "
            "subclass hd.families.AdditiveEmissions, and define statistics() and estimated() in its place"
        )
    if kind.adapted is not Emissions.adapted and kind.digest is Emissions.digest:
        raise InputError(
            f"{kind.__name__} cannot be fitted to a bag, since its adapted() needs all the frames at once: "
            "define digest() to return those that matter, or None if a sample will do"
        )
