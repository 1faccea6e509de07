"""What chains and duration models share: frames, states, and how their tables are given."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import describe
from hyperdp.graph.rows import Ids
from hyperdp.models.distribution import Distribution
from hyperdp.models.frames import Frames
from hyperdp.models.labelled import aligned
from hyperdp.models.model import Terms, is_below_infinity
from hyperdp.models.results import StatePath
from hyperdp.passes.queries import check_tables
from hyperdp.passes.statistics import centre, unmasked
from hyperdp.semirings import Domain, Semiring, Viterbi
from hyperdp.semirings.semiring import Arrays, as_numbers

Space = Literal["log", "probability"]

_OPTIONAL = ("initial", "final", "tail")
_RANKS = {
    "emission": (2, "(frames, states), or (sequences, frames, states)"),
    "transition": (2, "(from, to)"),
    "duration": (2, "(states, lengths)"),
    "initial": (1, "(states,), or in a batch (sequences, states)"),
    "final": (1, "(states,), or in a batch (sequences, states)"),
    "tail": (1, "(states,)"),
}
_PROBABILITIES = Semiring(
    "Probabilities",
    zero=0.0,
    one=1.0,
    plus=Viterbi.plus,
    times=Viterbi.times,
    domain=Domain(
        0.0, Viterbi.domain.high, description="finite and not negative, since space is 'probability'"
    ),
)


class SequenceModel(Distribution[StatePath]):
    """A distribution over the states of frames. `state_names` come from data frames, if any were given."""

    centred = parts = ("emission",)

    def __init__(
        self, graph: Hypergraph, tables: dict[str, Any], lengths: ArrayLike | None, space: Space | None
    ) -> None:
        if space not in (None, "log", "probability"):
            raise InputError(f"space is {space!r}; it must be 'log' or 'probability'")
        self._space, arrays = space, dict[str, NDArray[Any]]()
        self.state_names, tables = aligned(tables)
        for name, table in tables.items():
            if table is not None or name not in _OPTIONAL:
                arrays[name] = array = as_numbers(name, table)
                if array.ndim != _RANKS[name][0]:
                    _check_rank(name, array, is_batched=arrays["emission"].ndim == 3 or lengths is not None)
            elif name != "tail":
                arrays[name] = (np.ones if space == "probability" else np.zeros)(arrays["emission"].shape[-1])
        emission = arrays["emission"]
        self._hold(graph, arrays, lengths)
        if emission.ndim == 3 and len(emission) != self._batch.count:
            raise InputError(
                f"initial or final is for {self._batch.count} sequences, but emission has {len(emission)}"
            )
        if space is None and _looks_like_probabilities(arrays["transition"]):
            raise InputError(
                "transition is not negative and its rows sum to 1, so it is ambiguous: pass "
                "space='probability' if the tables hold probabilities, or space='log' if they hold log scores"
            )

    def _log_scores(self) -> Arrays:
        if self._space != "probability":
            return self._given
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = {name: np.log(np.asarray(table, np.float64)) for name, table in self._given.items()}
        for name, table in logs.items():
            if not is_below_infinity(table):
                check_tables(self._batch, {name: self._given[name]}, _PROBABILITIES)
        return logs

    @property
    def _frames(self) -> Frames:
        return Frames(self._batch, self._batch.rows_of("emission"))

    def _decode(self, score: Any, found: Any) -> StatePath:
        return StatePath(score, found["emission"], self._frames, found.get("begin"))

    def _count_of(self, structure: Any) -> int | None:
        """Rows of states, unless they could be the segments of one structure."""
        if isinstance(structure, np.ndarray) and structure.ndim == 2 and structure.shape[1] != 3:
            return len(structure)
        return super()._count_of(structure)

    def _states(self, structure: Any, frames: Frames) -> Ids:
        """The state of each real frame; -1 throughout a sequence that a result has skipped."""
        states = as_numbers("states", structure.states if isinstance(structure, StatePath) else structure)
        if states.shape != frames.shape:
            raise InputError(
                f"states has shape {states.shape}; with one state per frame it must be {frames.shape}"
            )
        flat, count = frames.flat(states), self._given["emission"].shape[-1]
        wrong = ~((flat >= (-1 if isinstance(structure, StatePath) else 0)) & (flat < count))
        if flat.dtype.kind not in "iub":
            wrong |= np.where(wrong, 0, flat) % 1 != 0
        if wrong.any():
            k = wrong.argmax()
            where = describe("states", [k] if states.ndim == 1 else [frames.sequence[k], frames.position[k]])
            raise InputError(f"{where} is {flat[k]}; it must be a whole number from 0 to {count - 1}")
        return flat.astype(np.int64)

    def _read(self, structure: Any, frames: Frames) -> tuple[Ids, Ids]:
        """States and segments, from a result or either array. One that could be both is read as states."""
        if isinstance(structure, StatePath):
            states = self._states(structure, frames)
            return states, frames.segments(states, structure.begins)
        array, count = as_numbers("the structure", structure), self._given["emission"].shape[-1]
        has_columns = array.ndim == 2 and array.shape[1] == 3 + frames.is_batched
        if not has_columns or (array.shape == frames.shape and frames.flat(array).max(initial=0) < count):
            states = self._states(array, frames)
            return states, frames.segments(states)
        return frames.read_segments(array, count)

    def _moves(self, states: Ids, segments: Ids, frames: Frames, tables: Arrays) -> Iterator[Terms]:
        """The terms of a structure's score, but for its durations."""
        emission = centre(frames.flat(tables["emission"]))
        seen = emission[np.arange(len(states)), states]
        yield np.where(states < 0, -np.inf, seen), frames.sequence
        sequence, start, stop, state = segments.T
        for name, chosen in ("initial", start == 0), ("final", stop == frames.lengths[sequence]):
            scores = np.broadcast_to(tables[name], (frames.count, emission.shape[1]))
            yield unmasked(scores[sequence[chosen], state[chosen]]), sequence[chosen]
        later = np.flatnonzero(start > 0)
        yield unmasked(tables["transition"][state[later - 1], state[later]]), sequence[later]

    def _can_reach(self, frames: int) -> bool:
        """Whether some structure covers the first frames, whatever comes after."""
        raise NotImplementedError

    def _no_path(self, sequence: int | None) -> NoPathError:
        length = len(self._given["emission"])
        position = bisect.bisect_left(range(length), True, key=lambda t: not self._can_reach(t + 1))
        which = "the sequence" if sequence is None else f"sequence {sequence}"
        place = f"position {position}" + (", its end" if position == length else "")
        return NoPathError(f"{which} has no path: nothing reaches {place}", sequence, position)


def _check_rank(name: str, table: NDArray[Any], is_batched: bool) -> None:
    rank, wanted = _RANKS[name]
    if not (table.ndim == rank + 1 and is_batched and name in ("emission", "initial", "final")):
        raise InputError(f"{name} has shape {table.shape}; it must be {wanted}")


def _looks_like_probabilities(transition: NDArray[Any]) -> bool:
    if transition.item(0) < 0 or transition.item(transition.argmin()) < 0:
        return False
    return bool(np.abs(transition.sum(axis=-1, dtype=np.float64) - 1).max() < 5e-3)
