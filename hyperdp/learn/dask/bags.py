"""`Parts` for a Dask bag. Dask schedules the tasks, and recomputes a lost partition from the bag's graph."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.bag
import dask.multiprocessing
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError
from hyperdp.learn.dask.placement import evened
from hyperdp.learn.dask.workers import one_thread
from hyperdp.learn.data.labels import check_same_order, read_label_sequences
from hyperdp.learn.data.observations import columns_of, read_sequences
from hyperdp.learn.data.parts import Part
from hyperdp.learn.families.numerics.statistics import added

_FAN_IN = 16
"""Results that one task adds up. The tree of sums is fixed, so a sum does not depend on timing."""
_ALIKE = "they must be partitioned alike, as two maps of one bag are"
_REFUSALS = (InputError, NoPathError)
"""Tasks return these errors and do not raise them, so the one reported is the first in the bag's order."""


@dataclasses.dataclass
class Scattered:
    """`Parts` as Dask's delayed values. Derived parts are computed once, and persisted until released."""

    parts: list[Any]
    cleanup: contextlib.ExitStack

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        # The last sum is taken here, which saves a round trip through the scheduler.
        results = dask.compute(*self._sums(function, args), scheduler=_scheduler(), optimize_graph=False)
        if isinstance(total := _sum(*results), _REFUSALS):
            raise total
        if total is None:
            raise InputError("X has no frames")
        return total

    def mapped(self, function: Callable[..., Any], *args: Any) -> Scattered:
        return self.held(self._each(function, args), _scheduler())

    def gathered(self, function: Callable[..., Any], *args: Any) -> Scattered:
        return self.held([_task("sum", _sum, *self._sums(function, args))], _scheduler())

    def held(self, parts: list[Any], scheduler: str | None) -> Scattered:
        new = Scattered(list(dask.persist(*parts, scheduler=scheduler, optimize_graph=False)), self.cleanup)
        self.cleanup.callback(new.release)
        return new

    def even_out(self) -> None:
        if before := self._futures():
            after = evened(before)
            self.parts = list(map(dask.delayed, after))
            for old, new in zip(before, after, strict=True):
                if old is not new:
                    old.release()

    def release(self) -> None:
        """Not left to the garbage collector, since the traceback of an error refers to the parts."""
        for future in self._futures():
            future.release()
        self.parts = []

    def _futures(self) -> list[Any]:
        """The future of each part, in order, if a cluster holds them."""
        distributed = sys.modules.get("distributed")
        return [x for part in self.parts for x in distributed.futures_of(part)] if distributed else []

    def _each(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        # Inside a partial, Dask does not take the arguments apart in search of tasks.
        task, name = functools.partial(_call, function, args), function.__name__.strip("_")
        return [_task(name, task, part) for part in self.parts]

    def _sums(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        results = self._each(function, args)
        while len(results) > _FAN_IN:
            results = [_task("sum", _sum, *results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        return results


@contextlib.contextmanager
def opened(
    X: Any, y: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None, keep: bool
) -> Iterator[Scattered]:
    with contextlib.ExitStack() as cleanup:
        parts = Scattered([_task("read", _part, *each) for each in _placed(X, y, lengths, columns)], cleanup)
        if keep:
            parts = parts.held(parts.parts, None)
            parts.even_out()
        yield parts


def answers(
    query: Callable[[Part], list[Any]], X: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None
) -> Any:
    """A lazy bag, partitioned as X is, of what `query` gives for each sequence."""
    task = functools.partial(_answer, query)
    return dask.bag.from_delayed(
        [_task("answer", task, *each) for each in _placed(X, None, lengths, columns)]
    )


class _Place(NamedTuple):
    """A partition's context: the index of its first sequence, and the columns of the first data frame."""

    first: int
    columns: Sequence[Any] | None


def _placed(X: Any, y: Any, lengths: ArrayLike | None, columns: Sequence[Any] | None) -> Iterator[Any]:
    """Yields each partition's `_Place`, sequences and labels. No task depends on a later partition."""
    if lengths is not None:
        raise InputError("X is a bag of sequences, which have their own lengths: leave lengths out")
    if y is not None and y.npartitions != X.npartitions:
        raise InputError(f"y has {y.npartitions} partitions and X has {X.npartitions}; {_ALIKE}")
    # Optimised together, so that what X and y share is computed once. The salt gives each call its own keys,
    # or the scheduler would meet one key that two graphs have fused differently.
    salt = uuid.uuid4().hex
    both = dask.bag.concat([x.map_partitions(_listed, salt) for x in (X, y) if x is not None]).to_delayed()
    place = _task("place", functools.partial(_Place, 0, columns))
    for k in range(X.npartitions):
        sequences, *labels = both[k :: X.npartitions]
        yield place, sequences, *labels
        place = _task("place", _after, place, sequences)


def _task(name: str, function: Callable[..., Any], *args: Any) -> Any:
    return dask.delayed(function, name=name, pure=False)(*args, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _scheduler() -> str | None:
    """Threads in place of Dask's process pool, which would copy the parts at every iteration."""
    return "threads" if dask.base.get_scheduler() is dask.multiprocessing.get else None


# What runs on the workers.


def _listed(partition: Iterable[Any], salt: str) -> list[Any]:
    return list(partition)


def _after(place: _Place, sequences: list[Any]) -> _Place:
    return _Place(place.first + len(sequences), columns_of(sequences, place.columns))


def _read(place: _Place, sequences: list[Any], labels: list[Any] | None = None) -> Part:
    observations = read_sequences(sequences, place.columns, place.first)
    if labels is None:
        return Part(observations)
    if len(labels) != len(sequences):
        raise InputError(
            f"the partition that starts at sequence {place.first} has {len(sequences)} sequences in X "
            f"and {len(labels)} in y; {_ALIKE}"
        )
    check_same_order(sequences, labels)
    return Part(observations, *read_label_sequences(labels, observations))


def _part(place: _Place, *partitions: list[Any]) -> Any:
    part = _call(_read, partitions, place)
    return None if isinstance(part, Part) and not len(part.observations.values) else part


def _answer(query: Callable[[Part], list[Any]], place: _Place, sequences: list[Any]) -> list[Any]:
    with one_thread():
        return query(_read(place, sequences)) if sequences else []


def _call(function: Callable[..., Any], args: tuple[Any, ...], part: Any) -> Any:
    if part is None or isinstance(part, _REFUSALS):
        return part
    try:
        with one_thread():
            return function(part, *args)
    except _REFUSALS as error:
        return error.with_traceback(None)


def _sum(*results: Any) -> Any:
    refusals = [result for result in results if isinstance(result, _REFUSALS)]
    return refusals[0] if refusals else functools.reduce(added, results)
