"""The k best derivations: one inside pass for each sequence, then a walk with detours for each rank."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hyperdp.errors import InputError, TooLargeError
from hyperdp.graph.points import Points
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.ranges import Sizes
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.kernels.walk import State
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem, at_root, totals
from hyperdp.passes.queries.statistics import of_tables
from hyperdp.passes.queries.walks import (
    BYTES_AN_OBJECT,
    DETOURS,
    RESULTS,
    STATE,
    WALKS,
    Session,
    Walked,
    require_structures,
)
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings import Log, Semiring
from hyperdp.semirings.semiring import Floats

_MOST_RANKED = 2**31 - 1
"""The most alternatives that one item may have, since a walk packs two ordinals into one word."""


def ranked(problem: Problem, ring: Semiring, k: int) -> tuple[Floats, list[Walked]]:
    """The totals, and up to k ranks. A sequence that has run out of derivations has an infinite loss.

    This is Lawler's method. A derivation is the best one with some detours. Its successors have one more
    detour at a later use, or the next best alternative at its last detour, so each is found once and in
    order.
    """
    try:
        return _ranked(problem, ring, k)
    except TooLargeError:
        if (paths := _most_paths(problem, ring)) >= k:
            raise
    return _ranked(problem, ring, math.ceil(paths))


def _most_paths(problem: Problem, ring: Semiring) -> float:
    """An upper bound on the number of derivations of any sequence."""
    require_structures(1, 9 * sum(table.size for table in problem.tables.values()))
    allowed = {name: np.where(ring.is_nonzero(x), 0.0, -np.inf) for name, x in problem.tables.items()}
    found = totals(Problem(problem.batch, allowed), of_tables(Log, problem))
    logarithm = at_root(found).max(initial=0.0)
    return math.exp(logarithm + 1e-6) if logarithm < 100 else math.inf


def _require_narrow_ordinals(batch: Batch, sizes: Sizes) -> None:
    for stage in batch.graph.program.stages:
        for rule in stage.rules:
            if sum(sizes.most(*clause.axes) for clause in rule.clauses) <= _MOST_RANKED:
                continue
            sequences = Points(dict(batch.bindings), np.arange(batch.count))
            for heads in sequences.in_chunks((stage.step, *rule.loops, *rule.axes), rule.when):
                counts = sum(heads.counts_along(clause.axes) for clause in rule.clauses)
                if (most := int(np.max(counts, initial=0))) > _MOST_RANKED:
                    raise InputError(
                        f"an item has {most:,} alternatives; kbest ranks at most {_MOST_RANKED:,}"
                    )


def _ranked(problem: Problem, ring: Semiring, k: int) -> tuple[Floats, list[Walked]]:
    batch, session = problem.batch, Session(problem, ring, "rank")
    _require_narrow_ordinals(batch, session.routine.plan.sizes)
    require_structures(k, session.bytes_of_picks() + (2 + batch.count // 4) * BYTES_AN_OBJECT)
    losses: list[Floats] = []
    picks: list[dict[str, Ids]] = []
    choices: dict[tuple[int, int], Ids] = {}
    ranker = _Ranker(session)

    def list_best(sequence: int, is_empty: bool) -> None:
        frontier = _Frontier(ring, k, ring.least_loss(session.totals[sequence, Total.ROOT]))
        for rank, route in enumerate(frontier):
            if rank == len(losses):
                losses.append(np.full(batch.count, np.inf))
                picks.append(session.picks(1))
            losses[rank][sequence] = route.total
            if not is_empty:
                session.connect(RESULTS, *picks[rank].values())
                choices[rank, sequence], detours = ranker.walk(route, frontier.limit(route))
                if not rank:
                    require_structures(k, choices[rank, sequence].nbytes)
                frontier.extend(route, detours)

    session.for_each(list_best, k)
    empty = np.empty((0, session.width), np.int64)
    structures = [
        {name: x[0] for name, x in found.items()}
        or Recorded.of(batch, [choices.pop((rank, sequence), empty) for sequence in range(batch.count)])
        for rank, found in enumerate(picks)
    ]
    return session.totals, list(map(Walked, losses, structures))


class _Route(NamedTuple):
    """A derivation as its detours: flat (use, ordinal) pairs. The last loses `last`, the rest `before`."""

    total: float
    serial: int
    detours: tuple[float, ...]
    before: float
    last: float


class _Frontier:
    """The priority queue of candidate routes, best first; among equals, the one found first."""

    def __init__(self, ring: Semiring, k: int, least: float) -> None:
        self._ring, self._k, self._serial = ring, k, 0
        self._waiting, self._worst_kept = [_Route(least, 0, (), least, 0.0)], [-least]

    def __iter__(self) -> Iterator[_Route]:
        for _ in range(self._k):
            if not self._waiting:
                return
            yield heapq.heappop(self._waiting)

    def _cutoff(self) -> float:
        """No route that loses this much is among the first k."""
        return -self._worst_kept[0] if len(self._worst_kept) >= self._k else math.inf

    def limit(self, route: _Route) -> float:
        return self._ring.loss_within(route.total, self._cutoff())

    def extend(self, route: _Route, detours: Floats) -> None:
        is_sibling = detours[:, 0] == (route.detours[-2] if route.detours else -1)
        totals = self._ring.add_losses(np.where(is_sibling, route.before, route.total), detours[:, 2])
        hopeful = np.flatnonzero(totals < self._cutoff())
        if len(hopeful) > 4 * self._k:
            hopeful = hopeful[totals[hopeful] <= np.partition(totals[hopeful], self._k)[self._k]]
        hopeful = hopeful[np.argsort(totals[hopeful], kind="stable")][: self._k]
        for total, sibling, (use, ordinal, loss) in zip(
            *(x[hopeful].tolist() for x in (totals, is_sibling, detours)), strict=True
        ):
            if total >= self._cutoff():
                break
            kept, before = (route.detours[:-2], route.before) if sibling else (route.detours, route.total)
            self._serial += 1
            heapq.heappush(self._waiting, _Route(total, self._serial, (*kept, use, ordinal), before, loss))
            (heapq.heapreplace if len(self._worst_kept) >= self._k else heapq.heappush)(
                self._worst_kept, -total
            )


class _Ranker:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.connect(WALKS, np.zeros((1, session.batch.count, 3)))
        self._make_room(1024)

    def _make_room(self, rows: int) -> None:
        self._detours, self._choices = np.empty((rows, 3)), np.empty((rows, self._session.width), np.int64)
        self._session.connect(DETOURS, self._detours)

    def walk(self, route: _Route, limit: float) -> tuple[Ids, Floats]:
        """The choices along a route, if they are recorded, and the detours that may follow it."""
        session, state = self._session, np.array([*[0.0] * State.ROUTE, *route.detours, -1.0])
        state[State.LAST_FORCED] = route.detours[-2] if route.detours else -1
        state[State.LAST_LOSS], state[State.LIMIT] = route.last, limit
        session.connect(STATE, state)
        while True:
            state[State.ROOM] = len(self._choices)
            session.connect(RESULTS, *([] if session.problem.picks else [self._choices]))
            session.walk(state)
            recorded, detours = session.context[Field.RECORDED], int(state[State.DETOURS])
            if max(recorded, detours) <= len(self._choices):
                return self._choices[:recorded].copy(), self._detours[:detours]
            self._make_room(2 * max(recorded, detours))
