"""Quicker ways to run a pass, which suit only some scores. If one reports anything, the plain way follows.

The choice depends on the chart's shape, the sizes and the scores, and never on earlier calls.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hyperdp.graph.grids import tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID, Placed
from hyperdp.graph.symbolic.affine import Opaque
from hyperdp.graph.symbolic.inequalities import atoms_of
from hyperdp.passes.compile.places import InPlace
from hyperdp.passes.compile.plan import Plan, plan_for, shortcuts
from hyperdp.passes.kernels.methods.narrow import LARGEST_BRANCH
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings import Log, LogViterbi, Semiring
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.semirings.narrow import FLOAT_SUMS, MOST_SCORES, WHOLE_SCORES
from hyperdp.semirings.semiring import Arrays

LEAST_NANOSECONDS = 50_000
"""Shorter work is not worth the compilation of narrower kernels."""

LARGE_TABLE = 2**22
"""From this many entries for one sequence, a table is read in place even where a copy would be quicker."""

ONLY_PLAIN = "only plain"
"""In a batch's memo: that no query of it has a quicker way, so that a small call need not look for one."""

_FEW_FRAMES = 2**14
"""A chain of fewer is never cut into pieces."""

_NANOSECONDS_A_SCORE = 2
"""To find out whether it is whole."""


class Attempt(NamedTuple):
    ring: Semiring
    in_place: InPlace = ()


class _Edges(NamedTuple):
    """What holds for all edges of a plan. `depth` bounds the edges from the root of a path to a leaf."""

    tails: int
    scores: int
    depth: int
    read_once: frozenset[str]
    are_mostly_scores: bool
    """Whether a table grows as fast as the edges. Its exp then takes most of the time, in any kind of sum."""


def attempt_for(
    batch: Batch,
    tables: Arrays,
    ring: Semiring,
    wanted: tuple[str, ...],
    picks: tuple[str, ...],
    centred: tuple[str, ...],
) -> Attempt | None:
    """For contiguous float `tables`, of which the `wanted` get marginals."""
    if ring not in (Log, LogViterbi) or not shortcuts.get():
        return None
    if "edges" not in batch.memo:
        plan = plan_for(batch.graph, batch.sizes, picks, centred, batch.may_guess)
        batch.memo["edges"] = plan.routine("edges", lambda: _edges_of(plan)), plan.nanoseconds_a_frame
    edges, nanoseconds = batch.memo["edges"]
    nanoseconds, program = nanoseconds * batch.extent, batch.graph.program
    if edges is None or not (nanoseconds > LEAST_NANOSECONDS or program.is_general):
        batch.memo[ONLY_PLAIN] = batch.extent < _FEW_FRAMES
        return None
    is_long = nanoseconds > LEAST_NANOSECONDS and edges.tails <= 2
    if is_long and ring is LogViterbi and not (program.has_scores or centred):
        largest = (2**24 if edges.tails < 2 else 2 * LARGEST_BRANCH) // max(edges.depth * edges.scores, 1)
        if sum(x.size for x in tables.values()) * _NANOSECONDS_A_SCORE < nanoseconds and _are_whole(
            tables, largest
        ):
            return Attempt(WHOLE_SCORES)
    least = 0 if ring is LogViterbi and program.is_general else LARGE_TABLE * batch.count
    in_place = tuple(
        (name, table.itemsize)
        for name, table in tables.items()
        if name in edges.read_once and name not in wanted + centred and table.size >= least
    )
    if is_long and ring is Log and edges.scores <= MOST_SCORES and not edges.are_mostly_scores:
        return Attempt(FLOAT_SUMS[max(edges.tails, 1)], in_place)
    return Attempt(ring, in_place) if in_place else None


def _edges_of(plan: Plan) -> _Edges | None:
    """None if the plan has a faster method of its own, or a product of unbounded length."""
    blocks = [block for stage in plan.stages for block in stage.shape.blocks]
    sums = [terms for block in blocks for terms in block.sums]
    if any(block.shortcut for block in blocks) or any(terms.running for terms in sums):
        return None
    kinds = [[x.is_item for x in terms.common + terms.varying] for terms in sums]
    tails, scores = (max((x.count(is_item) for x in kinds), default=0) for is_item in (True, False))
    depth = sum(
        plan.sizes.most(stage.step, *rule.loops) for stage in plan.program.stages for rule in stage.rules
    )
    once, deepest = _read_once(plan.program), max(map(_loops_around, plan.program.clauses), default=0)
    return _Edges(tails, scores, depth, once, any(len(plan.program.tables[x].shape) >= deepest for x in once))


def _loops_around(clause: Placed) -> int:
    return sum(not axis.has_one_value for axis in clause.axes)


def _read_once(program: Program) -> frozenset[str]:
    """The tables that have an axis for each loop around them, so that a copy would serve about one read."""
    names = set(tables_of(program.labels)).difference(program.read)
    for at in program.clauses:
        for label in at.clause.labels:
            if label.grid == BY_ID:
                return frozenset()
            is_looked_up = any(isinstance(atom, Opaque) for atom in atoms_of(label.index))
            moving = sum(any(map(x.uses, at.axes)) for x in label.index)
            if is_looked_up or moving < _loops_around(at):
                names.discard(label.grid)
    return frozenset(names)


def _are_whole(tables: Arrays, largest: int) -> bool:
    """Whether each score is forbidden, or whole and no larger than this."""
    firsts = [x for table in tables.values() for x in table.flat[:4].tolist()]
    if any(math.isfinite(x) and x % 1 for x in firsts):
        return False
    return all(((abs(x) <= largest) & (np.floor(x) == x) | (x <= FORBIDDEN)).all() for x in tables.values())
