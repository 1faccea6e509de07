"""Samples and the k best derivations: one inside pass for each sequence, then a walk for each."""

from __future__ import annotations

import array
import heapq
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hyperdp.errors import InputError, TooLargeError
from hyperdp.graph.ranges import Sizes
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.passes.batch import Batch
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.kernels.frame import Field
from hyperdp.passes.kernels.walk import MOST_USES, State
from hyperdp.passes.queries import Floats, Problem, Recorded, raise_for, routine_of, totals
from hyperdp.passes.stretches import Course
from hyperdp.semirings import Log, Semiring

_BYTES_AN_OBJECT = 600
"""What Python takes for one path or result, beside its arrays."""

_MOST_RANKED = 2**31 - 1
"""The alternatives of one item: a walk keeps two of their ordinals in one word."""

_TRIAL_DRAWS = 16
_STATE, _DETOURS, _WALKS, _RESULTS = range(4)
"""The ports that follow the tables and the totals."""


class Found(NamedTuple):
    """All samples with their log probabilities, or the walks of one rank with their losses."""

    values: Floats
    structures: dict[str, Ids] | Recorded


class _Session:
    """Holds one routine's storage while its caller runs it a sequence and a walk at a time."""

    def __init__(self, problem: Problem, ring: Semiring, query: Any) -> None:
        self.problem, self.ring, self.batch = problem, ring, problem.batch
        self.routine, tables = routine_of(problem, ring, query, ())
        self.totals = np.zeros((self.batch.count, Total.ROOT + 1))
        blank = [np.zeros(0)] * (_RESULTS + max(len(problem.picks), 1))
        self._arrays = [*tables, self.totals, *blank]
        self.frame, self._first = self.routine.frame(self._arrays, self.batch.longest), -len(blank)
        self._course = Course(self.routine, self.frame, self.routine.attach(self.frame))

    def connect(self, port: int, *arrays: Any) -> None:
        for k, values in enumerate(arrays, self._first + port):
            self._arrays[k], self.frame[k] = values, id(values)

    def walk(self, state: Floats, draws: int = 1) -> None:
        self.frame[Field.RECORDED] = 0
        uses = self._course.walk(state, draws)
        self._check()
        if uses >= MOST_USES:
            raise InputError(f"a derivation has over {MOST_USES:,} nodes, counting each use of a shared one")

    def for_each(self, visit: Callable[[int, bool], None], draws: int) -> None:
        """Visits each sequence that has a derivation, after its inside pass, and says whether it is empty."""
        batch, frame = self.batch, self.frame

        def work() -> None:
            self._course.run("before")
            self._check()
            for sequence in range(batch.count):
                lengths = batch.longest if batch.lengths is None else batch.lengths[sequence].tolist()
                frame[Field.SEQUENCE] = sequence
                frame[Field.LENGTHS : Field.LENGTHS + len(lengths)] = array.array("q", lengths)
                if all(lengths):
                    self._course.forward("clear", "end")
                    self._check()
                if not all(lengths) or self.totals[sequence, Total.EXISTS]:
                    visit(sequence, not all(lengths))
                frame[Field.START] += lengths[0] if lengths else 0

        self.routine.job(batch, draws).run(work, [frame])

    def _check(self) -> None:
        raise_for(self.frame[Field.STATUS], self.problem, self.ring)

    def picks(self, draws: int) -> dict[str, Ids]:
        return {name: np.full((draws, *self.batch.rows_of(name)), -1) for name in self.problem.picks}

    def bytes_of_picks(self) -> int:
        return 8 * sum(math.prod(self.batch.rows_of(name)) for name in self.problem.picks)


def _require_structures(count: int, bytes_each: float) -> None:
    require_memory(count, bytes_each, "{} structures", "ask for fewer")


def samples(problem: Problem, count: int, seed: Any) -> tuple[Floats, Found]:
    """The totals, and `count` exact samples for each sequence. Results have a first axis over the samples."""
    batch, session = problem.batch, _Session(problem, Log, "sample")
    objects = batch.is_batched if problem.picks else batch.count
    _require_structures(count, 24 * batch.count + session.bytes_of_picks() + objects * _BYTES_AN_OBJECT)
    try:
        seeds = np.random.default_rng(seed).integers(2**63, size=batch.count)
    except (TypeError, ValueError):
        raise InputError(
            f"seed is {seed!r}; it must be an integer from 0, a NumPy generator or None"
        ) from None
    state, walks, picks = np.zeros(State.ROUTE + 1), np.zeros((count, batch.count, 3)), session.picks(count)
    choices = [np.empty((0, 2), np.int64)] * batch.count
    session.connect(_STATE, state, np.zeros(0), walks, *picks.values())

    def draw(sequence: int, is_empty: bool) -> None:
        if not (is_empty or picks) and count > 64 * _TRIAL_DRAWS:  # a few show how long a path is
            state[State.ROOM], state.view(np.int64)[State.SEED] = 0, seeds[sequence]
            session.walk(state, _TRIAL_DRAWS)
            _require_structures(count, 16 * session.frame[Field.RECORDED] / _TRIAL_DRAWS)
        while not is_empty:
            session.connect(_RESULTS, *([] if picks else [choices[sequence]]))
            state[State.ROOM], state.view(np.int64)[State.SEED] = len(choices[sequence]), seeds[sequence]
            session.walk(state, count)
            if session.frame[Field.RECORDED] <= len(choices[sequence]):
                break
            _require_structures(count, 16 * session.frame[Field.RECORDED] / count)
            choices[sequence] = np.empty((session.frame[Field.RECORDED], 2), np.int64)

    session.for_each(draw, count)

    def steps(draw: int, sequence: int) -> Ids:
        return choices[sequence][int(walks[draw, sequence, 0]) : int(walks[draw, sequence, 1])]

    return session.totals, Found(walks[..., 2], picks or Recorded(batch, session.routine.plan, steps))


def ranked(problem: Problem, ring: Semiring, k: int) -> tuple[Floats, list[Found]]:
    """The totals, and up to k ranks. A sequence that has run out of derivations has an infinite loss.

    A derivation is the best one with some detours. Those that follow from it have one more detour at a
    later use, or the next best alternative at its last detour, so each is found once and in order.
    """
    try:
        return _ranked(problem, ring, k)
    except TooLargeError:
        if (paths := _most_paths(problem, ring)) >= k:
            raise
    return _ranked(problem, ring, math.ceil(paths))


def _most_paths(problem: Problem, ring: Semiring) -> float:
    """No sequence has more derivations than this."""
    _require_structures(1, 9 * sum(table.size for table in problem.tables.values()))
    allowed = {name: np.where(ring.is_nonzero(x), 0.0, -np.inf) for name, x in problem.tables.items()}
    found = totals(Problem(problem.batch, allowed), Log)
    logarithm = (found[:, Total.WHOLE] + found[:, Total.ROOT]).max(initial=0.0)
    return math.exp(logarithm + 1e-6) if logarithm < 100 else math.inf


def _require_narrow_ordinals(batch: Batch, sizes: Sizes) -> None:
    rules = (rule for stage in batch.graph.program.stages for rule in stage.rules)
    if any(sum(sizes.most(*clause.axes) for clause in rule.clauses) > _MOST_RANKED for rule in rules):
        for sequence in range(batch.count):
            if (most := np.diff(batch.bound(sequence).listing.first_edge).max()) > _MOST_RANKED:
                raise InputError(f"an item has {most:,} alternatives; kbest ranks at most {_MOST_RANKED:,}")


def _ranked(problem: Problem, ring: Semiring, k: int) -> tuple[Floats, list[Found]]:
    batch, session = problem.batch, _Session(problem, ring, "rank")
    _require_narrow_ordinals(batch, session.routine.plan.sizes)
    _require_structures(k, session.bytes_of_picks() + (2 + batch.count // 4) * _BYTES_AN_OBJECT)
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
                session.connect(_RESULTS, *picks[rank].values())
                choices[rank, sequence], detours = ranker.walk(route, frontier.limit(route))
                if not rank:
                    _require_structures(k, choices[rank, sequence].nbytes)
                frontier.extend(route, detours)

    session.for_each(list_best, k)
    empty = np.empty((0, 2), np.int64)
    recorded = Recorded(
        batch, session.routine.plan, lambda rank, sequence: choices.get((rank, sequence), empty)
    )
    structures = [
        {name: x[0] for name, x in found.items()} or recorded.of_draw(rank)
        for rank, found in enumerate(picks)
    ]
    return session.totals, list(map(Found, losses, structures))


class _Route(NamedTuple):
    """`detours` holds (use, ordinal) pairs, flat. The last loses `last`, and the others `before`."""

    total: float
    serial: int
    detours: tuple[float, ...]
    before: float
    last: float


class _Frontier:
    """The routes that may come next, best first; among equals, the one found first."""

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
    def __init__(self, session: _Session) -> None:
        self._session = session
        session.connect(_WALKS, np.zeros((1, session.batch.count, 3)))
        self._make_room(1024)

    def _make_room(self, rows: int) -> None:
        self._detours, self._choices = np.empty((rows, 3)), np.empty((rows, 2), np.int64)
        self._session.connect(_DETOURS, self._detours)

    def walk(self, route: _Route, limit: float) -> tuple[Ids, Floats]:
        """The choices along a route, if they are recorded, and the detours that may follow it."""
        session, state = self._session, np.array([*[0.0] * State.ROUTE, *route.detours, -1.0])
        state[State.LAST_FORCED] = route.detours[-2] if route.detours else -1
        state[State.LAST_LOSS], state[State.LIMIT] = route.last, limit
        session.connect(_STATE, state)
        while True:
            state[State.ROOM] = len(self._choices)
            session.connect(_RESULTS, *([] if session.problem.picks else [self._choices]))
            session.walk(state)
            recorded, detours = session.frame[Field.RECORDED], int(state[State.DETOURS])
            if max(recorded, detours) <= len(self._choices):
                return self._choices[:recorded].copy(), self._detours[:detours]
            self._make_room(2 * max(recorded, detours))
