"""Expectation-maximisation from several starts."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from hyperdp.errors import InputError, NoPathError
from hyperdp.learn.data.parts import Evidence, Parts
from hyperdp.learn.em.acceleration import extrapolated, step_length
from hyperdp.learn.em.crew import Crew
from hyperdp.learn.em.parameters import Counts, Parameters
from hyperdp.learn.em.progress import Show
from hyperdp.learn.em.reports import ConvergenceWarning, DegenerateFitWarning, Report

Start = tuple[str, Parameters]
"""The kind of a start, and its parameters."""
_TRIAL = 15
"""The number of iterations that every start gets before any is dropped."""
_CYCLE = 3
"""Of this many updates, the second may be a leap. It is recorded together with the first."""
_HORIZON = 200
"""A start is dropped if this many more iterations at its latest gain would not catch up with the best."""
_TIE = 1e-10
"""Log-likelihoods within this relative distance tie, so that rounding does not choose the winner."""


class Iterate(NamedTuple):
    parameters: Parameters
    report: Report


@dataclasses.dataclass
class FitState:
    """The state of a fit: its seed, and the last complete iterate of each start, by the search's name."""

    seed: int
    searches: dict[str, dict[int, Iterate]] = dataclasses.field(default_factory=dict)

    def check(self, given: Parameters, n_states: int, n_features: int) -> None:
        """Called before the first search, to refuse stored iterates that belong to another model."""

    def commit(self) -> None:
        """Called after each iterate."""


@dataclasses.dataclass
class Search:
    """EM with restarts. Its decisions depend only on `journal`, so a rerun resumes where it stopped."""

    evidence: Parts
    frozen: Collection[str]
    smoothing: float | None
    n_iter: int
    tol: float
    on_iterate: Show
    journal: FitState
    degeneracy: Callable[[Parameters, float], str | None] | None = None
    crew: Crew = dataclasses.field(default_factory=Crew)
    name: str = "main"

    @property
    def runs(self) -> dict[int, Iterate]:
        return self.journal.searches.setdefault(self.name, {})

    @property
    def best(self) -> Iterate:
        runs = list(self.runs.values())
        return runs[winner([run.report for run in runs])]

    def run(self, starts: Iterable[Start]) -> Iterate:
        """Gives every start a few iterations, then continues each, best first, while it might still win.

        A degenerate start wins only if all are, so trailing one is a reason to drop only other degenerate
        starts.
        """
        failures: dict[int, NoPathError] = {}

        def trial(index: int, start: Start) -> None:
            try:
                counts = None
                if index not in self.runs:
                    counts = self._record(index, *self._next(Report(start[0], (), False), start[1]))
                self._climb(index, counts, min(_TRIAL, self.n_iter))
            except NoPathError as error:
                failures[index] = error

        self.crew.each(trial, enumerate(starts))
        if not self.runs:
            raise failures[0]
        ended: list[Report] = []
        waiting = {index: run.report.history[: _TRIAL + 1][-1] for index, run in self.runs.items()}
        while waiting:
            group, has_leader = list[int](), any(not report.degeneracy for report in ended)
            while waiting and len(group) < (self.crew.size if has_leader else 1):
                group.append(list(waiting)[_first_highest(list(waiting.values()))])
                del waiting[group[-1]]
            self.crew.each(self._finish, [(index, tuple(ended)) for index in group])
            ended += [self.runs[index].report for index in group]
        return self.best

    def _finish(self, index: int, rivals: Sequence[Report]) -> None:
        self._climb(index, None, self.n_iter, rivals)
        self.on_iterate((self.name, index), 1.0, self.runs[index].report)

    def _climb(self, index: int, counts: Counts | None, updates: int, rivals: Sequence[Report] = ()) -> None:
        """Iterates one start until it converges, has had `updates` iterations, or cannot beat `rivals`."""
        leader = max((x.log_likelihood for x in rivals if not x.degeneracy), default=-math.inf)
        highest = max((x.log_likelihood for x in rivals), default=-math.inf)
        while not self.crew.is_stopped:
            parameters, report = self.runs[index]
            prospect = report.log_likelihood + _HORIZON * report.gain
            is_over = report.converged or _is_behind(prospect, leader) or report.n_iter >= updates
            if not is_over and _is_behind(prospect, highest) and report.n_iter % _TRIAL == 0:
                self._store(index, self._reviewed(self.runs[index]))
                is_over = self.runs[index].report.degeneracy is not None
            self.on_iterate((self.name, index), self._share_done(report), report)
            if is_over:
                return
            counts = counts or self.evidence.total(e_step, parameters, self.frozen)
            iterate, counts = self._next(report, parameters.updated(counts, self.frozen, self.smoothing))
            is_due = report.n_iter % _CYCLE == 0 < report.n_iter <= updates - _CYCLE
            if is_due and self.tol and not iterate.report.converged:
                iterate, counts = self._leap(parameters, iterate, counts)
            self._record(index, iterate, counts)

    def _next(self, report: Report, parameters: Parameters) -> tuple[Iterate, Counts]:
        """The iterate with these parameters that follows `report`, and its expected counts."""
        # No M-step follows the last update, so it needs no statistics of the emissions.
        frozen = self.frozen if len(report.history) < self.n_iter else ("emissions",)
        counts: Counts = self.evidence.total(e_step, parameters, frozen)
        report = Report(report.kind, (*report.history, counts.log_likelihood), converged=False)
        return Iterate(parameters, report._replace(converged=report.gain < self.tol)), counts

    def _leap(self, first: Parameters, second: Iterate, counts: Counts) -> tuple[Iterate, Counts]:
        """The update after `second`: an extrapolation if that raises the objective, or else EM's own."""
        iterates = first, second.parameters, second.parameters.updated(counts, self.frozen, self.smoothing)
        longest = step_length(iterates)
        for step in () if longest is None else (longest, longest**0.5):
            with contextlib.suppress(InputError, NoPathError):
                (parameters, report), found = self._next(second.report, extrapolated(iterates, step))
                prior = second.parameters.prior_change(parameters, self.smoothing)
                if found.log_likelihood + prior > counts.log_likelihood:
                    return Iterate(parameters, report._replace(converged=False)), found
        return self._next(second.report, iterates[-1])

    def _record(self, index: int, iterate: Iterate, counts: Counts) -> Counts:
        is_last = iterate.report.converged or iterate.report.n_iter >= self.n_iter
        self._store(index, self._reviewed(iterate) if is_last else iterate)
        with self.crew.lock:
            self.journal.commit()
        return counts

    def _store(self, index: int, iterate: Iterate) -> None:
        with self.crew.lock:
            self.journal.searches[self.name] = dict(sorted({**self.runs, index: iterate}.items()))

    def _share_done(self, report: Report) -> float:
        """A guess: half for the trial, and half for the digits by which the gain has come down to `tol`."""
        if not (self.tol and report.n_iter):
            return report.n_iter / max(self.n_iter, 1)
        first, latest = (
            math.log(max(x / self.tol, 1)) for x in (abs(report.history[1] - report.history[0]), report.gain)
        )
        return (
            1.0
            if report.converged
            else (min(report.n_iter / _TRIAL, 1) + max(1 - latest / max(first, 1), 0)) / 2
        )

    def _reviewed(self, iterate: Iterate) -> Iterate:
        parameters, report = iterate
        found = None if self.degeneracy is None else self.degeneracy(parameters, report.log_likelihood)
        return Iterate(parameters, report._replace(degeneracy=found))


def e_step(evidence: Evidence, parameters: Parameters, frozen: Collection[str]) -> Counts:
    return parameters.counts(evidence, frozen)


def warn_about(best: Report) -> None:
    """Warns if the best start is degenerate or has not converged. The warnings point at `fit`'s caller."""
    if best.degeneracy:
        advice = "check the data for outliers and repeated values, or try fewer states or another family"
        message = f"every start ended degenerate; in the likeliest, {best.degeneracy}: {advice}"
        warnings.warn(message, DegenerateFitWarning, stacklevel=3)
    if not best.converged:
        last = f"the last of {best.n_iter} updates gained {best.gain:.3g}"
        warnings.warn(f"EM has not converged: {last}; raise n_iter", ConvergenceWarning, stacklevel=3)


def winner(reports: Sequence[Report]) -> int:
    """The index of the likeliest start that is not degenerate, or else of the likeliest."""
    sound = [k for k, report in enumerate(reports) if not report.degeneracy] or range(len(reports))
    return sound[_first_highest([reports[k].log_likelihood for k in sound])]


def _first_highest(log_likelihoods: Sequence[float]) -> int:
    """The index of the first that ties with the highest."""
    highest = max(log_likelihoods)
    return next(k for k, x in enumerate(log_likelihoods) if not _is_behind(x, highest))


def _is_behind(log_likelihood: float, leader: float) -> bool:
    return log_likelihood < leader - _TIE * max(abs(leader), 1)
