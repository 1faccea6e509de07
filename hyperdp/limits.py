"""The one guard on memory: a request that cannot fit is refused before it is allocated."""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from hyperdp.errors import TooLargeError

_ALWAYS_FITS = 2**24
"""Bytes. Up to this, asking the system would cost more than the request."""

_ADDRESSES = min(sys.maxsize, 2**47)
_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def require_memory(count: float, bytes_each: float, what: str, advice: str = "") -> None:
    """`what` names the request, with `{}` for the count, as in "listing {} edges"."""
    needed = int(count) * math.ceil(bytes_each)
    if needed > _ALWAYS_FITS and needed > (left := room()):
        raise TooLargeError(
            f"{what.replace('{}', f'{int(count):,}')} would take about {_in_units(needed)}, "
            f"and this process has room for {_in_units(left)}{advice and '; ' + advice}"
        )


def room() -> int:
    """The bytes that this process may still take. What other processes hold now is not counted."""
    mapped, resident, data = _in_use()
    left = [_ADDRESSES, *(limit - resident for limit in _cgroup_limits())]
    if sys.platform != "win32":
        import resource

        left.append(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE - resident)
        for kind, used in (resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left.append(limit - used)
    return max(min(left), 0)


def _in_use() -> tuple[int, int, int]:
    """Address space, resident pages that no file backs, and data; zeros where the system does not say."""
    with contextlib.suppress(OSError, ValueError):
        pages = (_PROCESS / "statm").read_text().split()
        mapped, resident, of_files, _, _, data = (int(x) * mmap.PAGESIZE for x in pages[:6])
        return mapped, resident - of_files, data
    return 0, 0, 0


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's group and of each group above it, in either version of cgroups."""
    with contextlib.suppress(OSError, ValueError):
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in group, *group.parents:
                    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                        yield int((_CGROUPS / controllers / folder / name).read_text())


def _in_units(size: int) -> str:
    return f"{size // 10**6:,} MB" if size < 10**10 else f"{size // 10**9:,} GB"
