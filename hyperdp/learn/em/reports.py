"""What a fit tells its user about each start."""

from __future__ import annotations

import math
from typing import NamedTuple


class ConvergenceWarning(UserWarning):
    """A fit used all its iterations while the likelihood was still rising."""


class DegenerateFitWarning(UserWarning):
    """Every start of a fit ended degenerate, as with a state of a few frames or a variance on its floor."""


class Report(NamedTuple):
    """How EM went from one start. `history[k]` is the log-likelihood after k updates.

    `degeneracy` says what is degenerate where it ended. It is None if nothing is, and for a start that was
    dropped for trailing a sound one.
    """

    kind: str
    history: tuple[float, ...]
    converged: bool
    degeneracy: str | None = None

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
        flaw = f", where {self.degeneracy}" if self.degeneracy else ""
        return f"<{self.kind} start: {ending} after {self.n_iter} updates at {self.log_likelihood:.4f}{flaw}>"
