"""Expectation-maximisation from several starts."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from hyperdp.errors import NoPathError
from hyperdp.learn.parameters import Evidence, Parameters

Start = tuple[str, Parameters]
"""The kind of a start, and its parameters."""
_GRACE, _HORIZON = 15, 200
"""After this many updates, a start is dropped if that many more at its latest gain would not make it lead."""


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
    on_iterate: Callable[[Report], None]
    runs: dict[int, Iterate] = dataclasses.field(default_factory=dict)

    @property
    def best(self) -> Iterate:
        return max(self.runs.values(), key=lambda run: run.report.log_likelihood)

    def run(self, starts: Iterable[Start]) -> Iterate:
        failures = []
        for index, (kind, parameters) in enumerate(starts):
            try:
                self._climb(index, kind, parameters)
            except NoPathError as error:
                failures.append(error)
        if not self.runs:
            raise failures[0]
        return self.best

    def _climb(self, index: int, kind: str, parameters: Parameters) -> None:
        leader = self.best.report.log_likelihood if self.runs else -math.inf
        history: list[float] = []
        while True:
            posterior = parameters.posterior(self.evidence)
            history.append(float(np.sum(posterior.log_partition())))
            if history[-1] == -math.inf:
                posterior.best()  # raises NoPathError, with the sequence and the position
            # With smoothing, EM climbs the posterior, and the likelihood may fall on the way.
            updates, gain = len(history) - 1, abs(history[-1] - history[-2]) if history[1:] else math.inf
            report = Report(kind, tuple(history), gain < self.tol)
            self.runs[index] = Iterate(parameters, report)
            self.on_iterate(report)
            is_hopeless = updates >= _GRACE and history[-1] + _HORIZON * gain < leader
            if report.converged or is_hopeless or updates == self.n_iter:
                return
            parameters = parameters.updated(
                posterior.marginals(), self.evidence.data, self.frozen, self.smoothing
            )
