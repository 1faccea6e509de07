"""What the queries of a distribution return."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Grid, Path
from hyperdp.graph.derivations import Derivations
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown
from hyperdp.models.core.frames import Frames
from hyperdp.passes.queries.choices import Recorded


class Marginals(Shown):
    """One attribute for each table, of the table's shape: the expected use of each entry.

    `feasible` says, for each sequence, whether it has a structure. `marginals()` finds `log_partition` too.
    """

    def __init__(
        self, tables: dict[str, NDArray[np.float64]], feasible: Any, log_partition: Any = None
    ) -> None:
        self._tables, self.feasible, self.log_partition = tables, feasible, log_partition

    def __getattr__(self, name: str) -> NDArray[np.float64]:
        tables: dict[str, NDArray[np.float64]] = vars(self).get("_tables", {})
        if name not in tables:
            raise AttributeError(f"these marginals hold {', '.join(tables)}, and no {name}")
        return tables[name]

    def by_name(self) -> dict[str, NDArray[np.float64]]:
        return dict(self._tables)

    def __dir__(self) -> list[str]:
        return [*self._tables, "feasible", "log_partition"]

    def __repr__(self) -> str:
        shapes = {name: getattr(table, "shape", "a list") for name, table in self._tables.items()}
        return f"Marginals({', '.join(f'{name}: {shape}' for name, shape in shapes.items())})"


class Paths(Shown):
    """The best path of each sequence in a batch. A `Path` is made when it is asked for."""

    def __init__(self, score: NDArray[np.float64], recorded: Recorded) -> None:
        self.score, self.feasible, self.recorded = score, np.isfinite(score), recorded

    def items(self, grid: str | Grid) -> Ids:
        """As `Path.items`, with a first column that holds the sequence, or the sample."""
        return self.derivations.items(grid)

    def entries(self, table: str | Grid) -> Ids:
        """As `Path.entries`, with a first column that holds the sequence, or the sample."""
        return self.derivations.entries(table)

    @property
    def calls(self) -> list[list[tuple[Any, ...]]]:
        """`Path.calls`, for each sample."""
        return [path.calls for path in self]

    @functools.cached_property
    def derivations(self) -> Derivations:
        return self.recorded.derivations()

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, sequence: int) -> Path:
        return self.recorded.path(range(len(self))[sequence], float(self.score[sequence]))

    def __iter__(self) -> Iterator[Path]:
        return (self[sequence] for sequence in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, (self.score, self.recorded.compact())

    def __repr__(self) -> str:
        return f"<Paths of {len(self):,} sequences>"


class Result(Shown):
    """A structure with its `score`, or one for each sequence of a batch, which indexing takes apart."""

    def __init__(self, score: Any) -> None:
        self.score, self.feasible = score, score > -np.inf

    def __getitem__(self, sequence: int) -> Self:
        if np.ndim(self.score) == 0:
            raise InputError("this is the result for one sequence, and cannot be indexed")
        if not isinstance(sequence, int | np.integer):
            raise InputError(f"a result is indexed by one integer, not by {sequence!r}")
        sequence = range(len(self.score))[sequence]
        return self.select(sequence, float(self.score[sequence]))  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.score)

    def __bool__(self) -> bool:
        return True

    def select(self, sequence: int, score: float) -> Any:
        """The result for one sequence, without padding."""
        raise NotImplementedError

    def describe(self, **arrays: Any) -> str:
        with np.printoptions(threshold=20, precision=6):
            fields = {"score": np.asarray(self.score), **arrays}
            return f"{type(self).__name__}({', '.join(f'{name}={x}' for name, x in fields.items())})"


class StatePath(Result):
    """A state for each frame, laid out as the emission is; -1 in padding and in skipped sequences."""

    def __init__(self, score: Any, states: Ids, frames: Frames, begins: Ids | None = None) -> None:
        super().__init__(score)
        self.states, self._frames, self._begins = states, frames, begins

    def select(self, sequence: int, score: float) -> StatePath:
        frames, at = self._frames.alone(sequence)
        return StatePath(score, self.states[at], frames, None if self._begins is None else self._begins[at])

    @property
    def begins(self) -> NDArray[np.bool_] | None:
        """For each real frame, whether a segment starts there; None if segments are maximal runs."""
        return None if self._begins is None else self._frames.flat(self._begins) >= 0

    @functools.cached_property
    def segments(self) -> Ids:
        """Rows of (start, exclusive stop, state); in a batch, of (sequence, start, stop, state)."""
        rows = self._frames.segments(self._frames.flat(self.states), self.begins)
        rows = rows[rows[:, -1] >= 0]
        return rows if self._frames.is_batched else rows[:, 1:]

    def __repr__(self) -> str:
        return self.describe(states=self.states)
