"""Runs the starts of a large fit side by side. How many threads there are changes no result."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterable
from typing import Any

from hyperdp.learn.data.parts import Parts, Whole
from hyperdp.learn.em.parameters import Parameters
from hyperdp.learn.families.catalogue import BUILT_IN
from hyperdp.limits import room
from hyperdp.passes.runtime import threads

FEWEST_CELLS = 2**15
"""Frames times states. A smaller fit spends its time in Python, which only one thread can run."""

_STARTS_TOGETHER = 8
_BYTES_A_CELL = 200
"""Twice what one start may need, at most."""


@dataclasses.dataclass
class Crew:
    """`size` starts go on together, against the same rivals, on up to `workers` threads."""

    size: int = 1
    workers: int = 1
    is_stopped: bool = False
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def each(self, work: Callable[..., None], tasks: Iterable[tuple[Any, ...]]) -> None:
        """Call `work(*task)` for each. After an error or Ctrl-C, `is_stopped` tells the others to return."""
        listed = [*tasks] if self.workers > 1 else []
        waiting = iter(listed or tasks)

        def work_on(_rank: int) -> None:
            try:
                for task in waiting:
                    if not self.is_stopped:
                        work(*task)
            except BaseException:
                self.stop()
                raise

        with threads.reserved(min(self.workers, len(listed))) as count:
            threads.together(count, work_on, self.stop)

    def stop(self) -> None:
        self.is_stopped = True


def crew_for(given: Parameters, evidence: Parts, cells: int) -> Crew:
    """A cluster has its own workers, and a user's family may not be safe on several threads."""
    if cells < FEWEST_CELLS:
        return Crew()
    are_built_in = all(type(x) in BUILT_IN.values() for x in (given.emissions, given.durations) if x)
    workers = room() // (cells * _BYTES_A_CELL) if are_built_in and isinstance(evidence, Whole) else 1
    return Crew(_STARTS_TOGETHER, max(workers, 1))
