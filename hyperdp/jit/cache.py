"""The disk cache of kernels. Any error in reading or writing it is ignored, and costs only a compilation."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

from hyperdp.jit.sources import SOURCES


class KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):  # unpickling a damaged file can raise anything
            return super().load_overload(signature, context)
        with contextlib.suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or an index that cannot be replaced
            super().save_overload(signature, result)
            _remove_stale(Path(self.cache_path))


@functools.cache
def _remove_stale(folder: Path) -> None:
    """Delete kernels compiled from other versions of the sources. No other installation shares the folder."""
    for file in folder.glob("bridge.*.nb[ic]"):
        if SOURCES not in file.name:
            file.unlink(missing_ok=True)
