"""The progress bar of a long fit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from hyperdp.learn.em import Report

PATIENCE = 3.0
"""Seconds before a bar appears, with `progress=None`."""


@contextlib.contextmanager
def progress_bar(name: str, starts: int, is_wanted: bool | None) -> Iterator[Callable[[Report, bool], None]]:
    """Yields a callback for each iterate. The bar counts two stages a start: its trial and the rest."""
    with contextlib.ExitStack() as stack:
        due, bar, stages = time.monotonic() + (0 if is_wanted else PATIENCE), None, 0

        def show(report: Report, ends_stage: bool) -> None:
            nonlocal bar, stages
            stages += ends_stage
            if is_wanted is False or time.monotonic() < due:
                return
            if bar is None:
                from tqdm import tqdm

                layout = "{l_bar}{bar}| {elapsed}{postfix}"
                bar = stack.enter_context(tqdm(desc=name, total=2 * starts, miniters=0, bar_format=layout))
            bar.set_postfix_str(f"update {report.n_iter}, log-likelihood {report.log_likelihood:.2f}", False)
            bar.update(stages - bar.n)

        yield show
