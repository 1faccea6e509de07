"""The one guard on memory: a request that cannot fit is refused before it is allocated."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from hyperdp.errors import TooLargeError

_ALWAYS_FITS = 2**24
"""In bytes. Smaller requests are not checked, since asking the system would cost more than they do."""

_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def require_memory(count: float, bytes_each: float, what: str, advice: str = "") -> None:
    """Raise `TooLargeError` unless `count * bytes_each` bytes fit in memory.

    `what` names the request, with `{}` for the count, as in "listing {} edges".
    """
    needed = int(count) * math.ceil(bytes_each)
    if needed > _ALWAYS_FITS and needed > (left := room()):
        raise TooLargeError(
            f"{what.replace('{}', f'{int(count):,}')} would take about {_in_units(needed)}, "
            f"and this process has room for {_in_units(left)}{advice and '; ' + advice}"
        )


def room() -> int:
    """The bytes that this process may still take. What other processes hold now is not counted."""
    mapped, resident, data = _in_use()
    left = [limit - resident for limit in (_physical_memory(), *_cgroup_limits())]
    if sys.platform != "win32":
        import resource

        for kind, used in (resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left.append(limit - used)
    return max(min(left), 0)


def _in_use() -> tuple[int, int, int]:
    """Bytes of address space, of resident memory, and of data.

    The pages of mapped files can be dropped at any time, so they should not count as resident. Linux reports
    them as `shared`, and Windows leaves them out of `vms`. macOS does not tell them apart.
    """
    import psutil

    memory = psutil.Process().memory_info()
    resident = min(memory.rss - getattr(memory, "shared", 0), memory.vms)
    return memory.vms, resident, getattr(memory, "data", 0)


@functools.cache
def _physical_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's cgroup and its ancestors, under cgroups v1 or v2."""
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
