"""The progress bar of a long fit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from hyperdp.learn.em import Report

PATIENCE = 3.0
"""Seconds before a bar appears unasked."""


@contextlib.contextmanager
def progress_bar(name: str, starts: int, is_wanted: bool | None) -> Iterator[Callable[[Report], None]]:
    """Yields what to call at each iterate. The bar counts starts, since nobody knows how long one takes."""
    with contextlib.ExitStack() as stack:
        due, bar, begun = time.monotonic() + (0 if is_wanted else PATIENCE), None, 0

        def show(report: Report) -> None:
            nonlocal bar, begun
            begun += report.n_iter == 0
            if is_wanted is False or time.monotonic() < due:
                return
            if bar is None:
                from tqdm import tqdm

                layout = "{desc}: start {n}/{total} |{bar}| {elapsed}{postfix}"
                bar = stack.enter_context(tqdm(desc=name, total=starts, miniters=0, bar_format=layout))
            bar.set_postfix_str(f"update {report.n_iter}, log-likelihood {report.log_likelihood:.2f}", False)
            bar.update(begun - bar.n)

        yield show
