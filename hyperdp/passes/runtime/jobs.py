"""Long passes: Ctrl-C and the progress bar.

Python handles a signal only in the main thread, and not while that is inside a kernel. So a long pass runs
on another thread while its caller waits, and the kernels look at their context's `HALT` at every step.
"""

from __future__ import annotations

import array
import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextvars import ContextVar
from typing import NamedTuple

from hyperdp.passes.kernels.context import Field
from hyperdp.passes.runtime import threads

_LONG = 20e6
"""In estimated nanoseconds: longer work runs on another thread. The hand-off costs under 1% of this."""

_SECONDS_A_LOOK = 0.1
_delay: ContextVar[float | None] = ContextVar("delay", default=None)


class Halted(Exception):
    """Unwinds work whose context was halted. The caller raises the exception that caused the halt."""


@contextlib.contextmanager
def progress(delay: float = 0.5) -> Iterator[None]:
    """Show a progress bar on standard error for each long pass within a `with` block.

    Parameters
    ----------
    delay : float, default 0.5
        How many seconds a pass must last before its bar appears.
    """
    token = _delay.set(float(delay))
    try:
        yield
    finally:
        _delay.reset(token)


class Job(NamedTuple):
    """A rough upper estimate of the time of some work, and how many steps its kernels will count."""

    nanoseconds: float
    steps: Callable[[], int]

    def run(self, work: Callable[[], None], contexts: Sequence[array.array[int]]) -> None:
        """Run `work`, interruptibly if it is long. `contexts` must list every context that it uses."""
        if self.nanoseconds < _LONG or not threads.has_pool():
            return work()
        running = []
        try:
            running.append(threads.aside(work))
            with self._bar() as show:
                while wait(running, _SECONDS_A_LOOK).not_done:
                    show(sum(context[Field.STEPS] for context in contexts))
                running[0].result()
        except BaseException:
            halt(contexts)
            threads.outlast(running)
            raise

    @contextlib.contextmanager
    def _bar(self) -> Iterator[Callable[[int], object]]:
        if (delay := _delay.get()) is None:
            yield lambda steps: None
            return
        from tqdm import tqdm

        layout, total = "{l_bar}{bar}| {elapsed}<{remaining}", self.steps()
        with tqdm(desc="hyperdp", total=total, delay=delay, bar_format=layout, miniters=0) as bar:
            yield lambda steps: bar.update(min(steps, total) - bar.n)
            bar.n = total


def halt(contexts: Sequence[array.array[int]]) -> None:
    for context in contexts:
        context[Field.HALT] |= 1
