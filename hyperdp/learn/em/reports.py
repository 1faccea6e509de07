"""What a fit tells its user about each start."""

from __future__ import annotations

import math
from typing import NamedTuple


class ConvergenceWarning(UserWarning):
    """A fit used all its iterations while the likelihood was still rising."""


class DegenerateFitWarning(UserWarning):
    """Every start of a fit ended degenerate, as with a state of a few frames or a variance on its floor."""


class Report(NamedTuple):
    """How EM went from one start.

    Attributes
    ----------
    kind : str
        How the start was initialised, such as "k-means".
    history : tuple of float
        `history[k]` is the log-likelihood after k iterations.
    converged : bool
        Whether the last iteration changed the log-likelihood by less than `tol`.
    degeneracy : str or None
        What is degenerate about the final parameters. None if nothing is, and for a start that was dropped
        for trailing one that is not degenerate.
    """

    kind: str
    history: tuple[float, ...]
    converged: bool
    degeneracy: str | None = None

    @property
    def log_likelihood(self) -> float:
        """The last log-likelihood."""
        return self.history[-1]

    @property
    def n_iter(self) -> int:
        """The number of iterations taken."""
        return len(self.history) - 1

    @property
    def gain(self) -> float:
        """The size of the last change in log-likelihood. With smoothing (MAP-EM), it may have been a fall."""
        return abs(self.history[-1] - self.history[-2]) if self.n_iter else math.inf

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "stopped"
        flaw = f", where {self.degeneracy}" if self.degeneracy else ""
        return f"<{self.kind} start: {ending} after {self.n_iter} updates at {self.log_likelihood:.4f}{flaw}>"
