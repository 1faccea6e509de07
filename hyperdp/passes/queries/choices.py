"""The choices that a pass has recorded, for each result of a query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hyperdp.graph import Path
from hyperdp.graph.derivations import Derivations
from hyperdp.graph.points import Points
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import SEQUENCE
from hyperdp.passes.runtime.batch import Batch


class Recorded(NamedTuple):
    """Result k is a derivation for `sequences[k]`, whose rows of `choices` are from `first[k]` to `stop[k]`.

    Those three arrays may have a first axis over samples, until `part` selects along it.
    """

    batch: Batch
    choices: Ids
    first: Ids
    stop: Ids
    sequences: Ids
    are_trees: bool = False
    """Whether it is known that no derivation uses a row twice."""

    @classmethod
    def of(cls, batch: Batch, each: Sequence[Ids]) -> Recorded:
        """Build from one array of choices for each sequence."""
        stop = np.cumsum([len(rows) for rows in each], dtype=np.int64)
        choices = each[0] if len(each) == 1 else np.concatenate(each or [np.zeros((0, 1), np.int64)])
        return cls(batch, choices, np.append(0, stop)[:-1], stop, np.arange(len(each)))

    def part(self, key: Any) -> Recorded:
        return self._replace(first=self.first[key], stop=self.stop[key], sequences=self.sequences[key])

    def compact(self) -> Recorded:
        """A copy that holds only the rows in use, in order."""
        counts = self.stop - self.first
        stop = counts.cumsum()
        gaps = np.flatnonzero(self.first[1:] != self.stop[:-1])
        ends = zip([*self.first[:1], *self.first[gaps + 1]], [*self.stop[gaps], *self.stop[-1:]], strict=True)
        choices = np.concatenate([self.choices[:0], *(self.choices[low:high] for low, high in ends)])
        return self._replace(choices=choices, first=stop - counts, stop=stop)

    def path(self, k: Any, score: Any) -> Path:
        return Path(
            self.batch.bound(int(self.sequences[k])), score, self.choices[self.first[k] : self.stop[k]]
        )

    def derivations(self) -> Derivations:
        """All its results as one `Derivations`."""
        bindings, counts = self.batch.bindings, self.stop - self.first
        if SEQUENCE in bindings:
            bindings = Points(dict(bindings), bindings[SEQUENCE]).take(self.sequences).bindings
        choices = self.choices if counts.sum() == len(self.choices) else self.compact().choices
        owners = np.arange(len(counts)).repeat(counts)
        return Derivations(self.batch.graph.program, bindings, choices, owners, self.are_trees)
