"""Loop rerolling: finds the repeats in a chart that was built by a Python loop.

The faster methods rely on patterns across steps, such as a table that every step reuses or a sliding product.
Rerolling makes them apply to charts that never call `repeat`, and stores the loop in constant space.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hyperdp.graph.building.strided import Step, StridedClause, rule_of
from hyperdp.graph.rules import Stage, once
from hyperdp.graph.symbolic.affine import least

_LONGEST_PERIOD = 12
_FEWEST_STEPS = 3


def rolled(blocks: Sequence[StridedClause]) -> Iterator[Stage]:
    """Stages that set the same items in the same order as these blocks, whose indices are plain integers."""
    position = 0
    while position < len(blocks):
        steps, period = 0, 1
        for other in range(1, _LONGEST_PERIOD + 1):
            # Skip multiples of a period that already covers many steps: they cover no more.
            if steps < _FEWEST_STEPS or other % period or steps * period < 4 * other:
                steps, period = max((steps, period), (_steps(blocks, position, other), other), key=_coverage)
        if steps < _FEWEST_STEPS:
            yield once(rule_of([blocks[position]]))
            position += 1
            continue
        step = Step(steps, name="t")
        columns = (blocks[position + k : position + steps * period : period] for k in range(period))
        yield Stage(step, tuple(rule_of([_generalised(column, step)], [step]) for column in columns))
        position += steps * period


def _coverage(candidate: tuple[int, int]) -> int:
    steps, period = candidate
    return (steps - 1) * period if steps >= _FEWEST_STEPS else 0


def _steps(blocks: Sequence[StridedClause], position: int, period: int) -> int:
    """For how many iterations the `period` blocks at `position` form an arithmetic progression."""
    steps = (len(blocks) - position) // period
    for start in range(position, position + period):
        if steps < _FEWEST_STEPS or blocks[start].pattern != blocks[start + period].pattern:
            return 0
        steps = next((t for t in range(2, steps) if not _continues(blocks, start, period, t)), steps)
    return steps


def _continues(blocks: Sequence[StridedClause], start: int, period: int, t: int) -> bool:
    first, second, previous, block = (blocks[start + period * k] for k in (0, 1, t - 1, t))
    if block.pattern != first.pattern:
        return False
    for a, b, before, extent in zip(
        first.extents, second.extents, previous.extents, block.extents, strict=True
    ):
        on_line = before == a + (t - 1) * (b - a)
        clamped = b > a and (before <= extent < a + t * (b - a) if on_line else extent == before)
        if not (clamped or (on_line and extent == a + t * (b - a))):
            return False
    return all(
        x == a + t * (b - a)
        for origins in zip(first.origins, second.origins, block.origins, strict=True)
        for a, b, x in zip(*origins, strict=True)
    )


def _generalised(column: Sequence[StridedClause], step: Step) -> StridedClause:
    """One block, affine in `step`, that stands for the blocks of all iterations."""
    first, second, last = column[0], column[1], column[-1]
    extents = tuple(
        a + step * (b - a) if z == a + (len(column) - 1) * (b - a) else least(a + step * (b - a), z)
        for a, b, z in zip(first.extents, second.extents, last.extents, strict=True)
    )
    origins = tuple(
        tuple(a + step * (b - a) for a, b in zip(*pair, strict=True))
        for pair in zip(first.origins, second.origins, strict=True)
    )
    return StridedClause(first.pattern, extents, origins)
