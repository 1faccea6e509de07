"""The progress bar of a long fit."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator

from hyperdp.learn.em.reports import Report

PATIENCE = 3.0
"""Seconds before a bar appears, with `progress=None`."""

Show = Callable[[Hashable, float, Report], None]
"""Takes a key for a start, the share of its work that is done, and its report."""


@contextlib.contextmanager
def progress_bar(name: str, starts: int, is_wanted: bool | None) -> Iterator[Show]:
    """Yields a callback for each iterate, which any thread may call."""
    with contextlib.ExitStack() as stack:
        due, bar, lock = time.monotonic() + (0 if is_wanted else PATIENCE), None, threading.Lock()
        shares: dict[Hashable, float] = {}

        def show(start: Hashable, share: float, report: Report) -> None:
            nonlocal bar
            with lock:
                shares[start] = max(share, shares.get(start, 0.0))
                if is_wanted is False or time.monotonic() < due:
                    return
                if bar is None:
                    from tqdm import tqdm

                    layout = "{l_bar}{bar}| {elapsed}{postfix}"
                    bar = stack.enter_context(tqdm(desc=name, total=100, miniters=0, bar_format=layout))
                bar.set_postfix_str(
                    f"update {report.n_iter}, log-likelihood {report.log_likelihood:.2f}", False
                )
                bar.update(int(100 * sum(shares.values()) / starts) - bar.n)

        yield show
