"""Balances the partitions across Dask's workers, once for each fit.

Dask runs a task where its input lies, and its work stealing is too slow to balance iterations that take a
second. So if reading left six partitions on one worker and two on the other, they would stay that way.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def evened(futures: Sequence[Any]) -> list[Any]:
    """Futures of the same values, with partitions moved from overloaded workers to underloaded ones."""
    from distributed import wait

    wait(futures)
    client = futures[0].client
    holders, sizes = client.who_has(futures), client.nbytes([x.key for x in futures], summary=False)
    targets = moves(
        [max(sizes.get(x.key, 0), 0) for x in futures],
        [next(iter(holders.get(x.key, ())), None) for x in futures],
        client.nthreads(),
    )
    return [
        client.submit(_moved, x, workers=[targets[k]], allow_other_workers=True, pure=False)
        if k in targets
        else x
        for k, x in enumerate(futures)
    ]


def moves(sizes: Sequence[int], holders: Sequence[str | None], threads: Mapping[str, int]) -> dict[int, str]:
    """The new worker of each part that should have one.

    >>> moves([5, 5, 5, 5], ["a", "a", "a", "b"], {"a": 1, "b": 1})
    {2: 'b'}
    """
    if not threads:
        return {}
    loads, share = dict.fromkeys(threads, 0), sum(sizes) / sum(threads.values())
    surplus, targets = [], {}
    for k in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
        holder = holders[k]
        if holder is not None and holder in loads and loads[holder] + sizes[k] / 2 <= share * threads[holder]:
            loads[holder] += sizes[k]
        else:
            surplus.append(k)
    for k in surplus:
        target = min(loads, key=lambda worker: (loads[worker] / threads[worker], worker != holders[k]))
        loads[target] += sizes[k]
        if target != holders[k]:
            targets[k] = target
    return targets


def _moved(part: Any) -> Any:
    return part
