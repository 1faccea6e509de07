"""Expectation-maximisation from several starts."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from hyperdp.errors import NoPathError
from hyperdp.learn.parameters import Evidence, Parameters
from hyperdp.models.results import Marginals

Start = tuple[str, Parameters]
"""The kind of a start, and its parameters."""
_TRIAL = 15
"""Updates that every start gets."""
_HORIZON = 200
"""After those, a start is dropped if this many more at its latest gain would not make it the leader."""


class ConvergenceWarning(UserWarning):
    """A fit used all its iterations while the likelihood was still rising."""


class Report(NamedTuple):
    """How EM went from one start. `history[k]` is the log-likelihood after k updates."""

    kind: str
    history: tuple[float, ...]
    converged: bool

    @property
    def log_likelihood(self) -> float:
        return self.history[-1]

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @property
    def gain(self) -> float:
        """The size of the last change. With smoothing, EM climbs the posterior and this may be a fall."""
        return abs(self.history[-1] - self.history[-2]) if self.n_iter else math.inf

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "stopped"
        return f"<{self.kind} start: {ending} after {self.n_iter} updates at {self.log_likelihood:.4f}>"


class Iterate(NamedTuple):
    parameters: Parameters
    report: Report


@dataclasses.dataclass
class Search:
    """`runs` holds the last complete iterate of each start at every moment, so it survives an interrupt."""

    evidence: Evidence
    frozen: Collection[str]
    smoothing: float
    n_iter: int
    tol: float
    on_iterate: Callable[[Report, bool], None]
    runs: dict[int, Iterate] = dataclasses.field(default_factory=dict)

    @property
    def best(self) -> Iterate:
        return max(self.runs.values(), key=lambda run: run.report.log_likelihood)

    def run(self, starts: Iterable[Start]) -> Iterate:
        """Every start takes a few updates. Then they go on, best first, for as long as they might win."""
        failures = []
        for index, (kind, parameters) in enumerate(starts):
            try:
                self._climb(index, self._evaluate(index, kind, parameters, ()), min(_TRIAL, self.n_iter))
            except NoPathError as error:
                failures.append(error)
        if not self.runs:
            raise failures[0]
        leader = -math.inf
        for index in sorted(self.runs, key=lambda index: -self.runs[index].report.log_likelihood):
            self._climb(index, None, self.n_iter, leader)
            leader = max(leader, self.runs[index].report.log_likelihood)
        return self.best

    def _climb(self, index: int, counts: Marginals | None, updates: int, leader: float = -math.inf) -> None:
        while True:
            parameters, report = self.runs[index]
            is_hopeless = report.log_likelihood + _HORIZON * report.gain < leader
            is_over = report.converged or is_hopeless or report.n_iter == updates
            self.on_iterate(report, is_over)
            if is_over:
                return
            counts = counts or parameters.posterior(self.evidence).marginals()
            parameters = parameters.updated(counts, self.evidence.data, self.frozen, self.smoothing)
            counts = self._evaluate(index, report.kind, parameters, report.history)

    def _evaluate(
        self, index: int, kind: str, parameters: Parameters, history: tuple[float, ...]
    ) -> Marginals:
        """Records the next iterate of a start, and returns its expected counts."""
        counts = parameters.posterior(self.evidence).marginals()
        report = Report(kind, (*history, float(np.sum(counts.log_partition))), converged=False)
        self.runs[index] = Iterate(parameters, report._replace(converged=report.gain < self.tol))
        return counts
