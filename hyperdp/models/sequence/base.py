"""What chains and duration models share: frames, states, and how their tables are given."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import describe
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.models.core.distribution import Distribution, features_like
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.labelled_tables import aligned, is_reordered
from hyperdp.models.core.model import OnEmpty, Space, is_below_infinity
from hyperdp.models.core.structures import Form, Named, named, one_structure
from hyperdp.models.results import StatePath
from hyperdp.models.sequence.input_tables import InputTables
from hyperdp.models.sequence.transitions import SparseMoves
from hyperdp.passes.api.weights import logs_of
from hyperdp.passes.queries.inference import Problem, check_tables
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Domain, Semiring, Viterbi
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers, as_whole

PROBABILITIES = Semiring(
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
        self, graph: Hypergraph, given: InputTables, lengths: ArrayLike | None, space: Space | None
    ) -> None:
        arrays, self._shapes, self._moves, self._per_frame, self.state_names = given
        self._space, emission = space, arrays["emission"]
        self._hold(graph, arrays, lengths)
        if emission.ndim == 3 and len(emission) != self._batch.count:
            raise InputError(
                f"initial or final is for {self._batch.count} sequences, but emission has {len(emission)}"
            )
        if space is None and self._looks_like_probabilities():
            raise InputError(
                "transition is not negative and its rows sum to 1, so it is ambiguous: pass "
                "space='probability' if the tables hold probabilities, or space='log' if they hold log scores"
            )

    @property
    def tables(self) -> dict[str, Any]:
        """The tables as log scores."""
        return {name: self._as_given(name, table) for name, table in super().tables.items()}

    def expectation(self, *, on_empty: OnEmpty = "raise", **features: ArrayLike) -> Any:
        """The expected sum of features over the entries that a structure uses; each is like its table."""
        features = aligned(features, self.state_names)[1] if self.state_names else features
        for name in features.keys() & self._shapes.keys():
            features[name] = features_like(name, features[name], self._shapes[name]).reshape(
                self._given[name].shape
            )
        if "transition" in features and isinstance(self._moves, SparseMoves):
            features["transition"] = self._moves.entries(features["transition"])
        return super().expectation(on_empty=on_empty, **features)

    def log_prob(self, structure: Any = None, *, states: Any = None, segments: Any = None) -> Any:
        """The log probability of a structure, or of one for each sequence or sample; -inf if forbidden.

        Parameters
        ----------
        structure : result, list of results or array_like, optional
            An array is read as states or as segments, and refused if it is valid both ways.
        states : array_like, optional
            A state for each frame, laid out as `best().states` or `sample(n).states`. Its segments are
            its maximal runs.
        segments : array_like, optional
            Rows of (start, exclusive stop, state). In a batch, or for several samples, a row starts with
            the number of its sequence.

        Returns
        -------
        float or ndarray
            A list of results, as `kbest` gives, adds a first axis over the list.
        """
        return super().log_prob(named(*one_structure(structure, states, segments)))

    def _alike(self, other: Self) -> Problem:
        if isinstance(other, SequenceModel) and is_reordered(other.state_names, self.state_names):
            raise InputError(
                f"other has the states {other.state_names}; they must be in this order: {self.state_names}"
            )
        return super()._alike(other)

    def _as_given(self, name: str, table: NDArray[Any]) -> Any:
        if name == "transition" and isinstance(self._moves, SparseMoves):
            return self._moves.matrix(table)
        return table.reshape(self._shapes[name]) if name in self._shapes else table

    def _select(self, sequence: int) -> Self:
        single = super()._select(sequence)
        single._shapes = {}
        return single

    def _looks_like_probabilities(self) -> bool:
        table = self._given["transition"]
        if not table.flags.c_contiguous:
            require_memory(table.size, table.itemsize, "a contiguous copy of {} transitions")
        if table.ndim > 2:
            frames = self._frames
            later = np.flatnonzero(frames.position > 0)
            rows = frames.rows("transition", frames.sequence[later], frames.position[later])
            if not len(later) or (table[tuple(x[0] for x in rows)] < 0).any():
                return False
            table = table[rows] if self._moves.per_frame else table[np.unique(rows)]
        if not table.size or table.item(0) < 0 or table.item(table.argmin()) < 0:
            return False
        return bool(table.item(table.argmax()) < 2 and np.abs(self._moves.row_sums(table) - 1).max() < 5e-3)

    def _log_scores(self) -> Arrays:
        if self._space != "probability":
            return self._given
        logs = {name: logs_of(table) for name, table in self._given.items()}
        for name, table in logs.items():
            if not is_below_infinity(table):
                check_tables(self._batch, {name: self._given[name]}, PROBABILITIES)
        return logs

    @property
    def _frames(self) -> Frames:
        return Frames(self._batch, self._batch.rows_of("emission"))

    def _decode(self, score: Any, found: Any) -> StatePath:
        return StatePath(score, found["emission"], self._frames, found.get("begin"))

    def _count_of(self, structure: Any) -> int | None:
        if isinstance(structure, StatePath):
            return super()._count_of(structure)
        form, array = self._form_of(structure)
        if array.ndim != 2:
            return None
        if form == "states":
            return len(array)
        if array.shape[1] != 4 or not array.size:
            return None
        if not 0 <= (last := as_whole(array[:, 0]).max(initial=-1)) < len(array):
            raise InputError(
                f"segments has shape {array.shape}; for one sequence each row must be (start, stop, state), "
                "or outside jit and vmap (sample, start, stop, state), with samples numbered from 0"
            )
        return int(last) + 1

    def _form_of(self, structure: Any) -> tuple[Form, NDArray[Any]]:
        """Whether an array holds states or segments. Over three or four frames, only its values can tell."""
        if isinstance(structure, Named):
            return structure.form, as_numbers(structure.form, structure.values)
        array, shape = as_numbers("the structure", structure), self._batch.rows_of("emission")
        if array.ndim != 2 or array.shape[1] not in ((4,) if self.batched else (3, 4)):
            return "states", array
        if array.shape != (shape if self.batched else (len(array), *shape)):
            return "segments", array
        if not array.size:
            return "states", array
        are_states, are_segments = (self._is_valid(Named(form, array)) for form in ("states", "segments"))
        if are_states and are_segments:
            raise InputError(
                f"the structure {array.tolist()} is valid both as a state for each frame and as segments: "
                "say which, as in log_prob(states=...) or log_prob(segments=...), or pass the result itself"
            )
        could_tile = len(array) <= array.shape[1] == 3  # this picks the error for an array that is neither
        return "segments" if are_segments or (could_tile and not are_states) else "states", array

    def _is_valid(self, structure: Named) -> bool:
        try:
            model = self._laid_out_for(structure)
            model._read_as_given(structure, model._frames)
        except InputError:
            return False
        return True

    def _states(self, structure: Any, frames: Frames) -> Ids:
        """The state of each real frame; -1 throughout a sequence that a result has skipped."""
        states = as_numbers("states", structure.states if isinstance(structure, StatePath) else structure)
        if states.shape != frames.shape:
            raise InputError(
                f"states has shape {states.shape}; with one state per frame it must be {frames.shape}"
            )
        flat, count = frames.flat(states), self._given["emission"].shape[-1]
        whole = as_whole(flat)
        wrong = (whole < (-1 if isinstance(structure, StatePath) else 0)) | (whole >= count)
        if wrong.any():
            k = wrong.argmax()
            where = describe("states", [k] if states.ndim == 1 else [frames.sequence[k], frames.position[k]])
            raise InputError(f"{where} is {flat[k]}; it must be a whole number from 0 to {count - 1}")
        return whole

    def _read(self, structure: Any, frames: Frames) -> tuple[Ids, Ids]:
        """States and segments, from a result or either array."""
        states, segments = self._read_as_given(structure, frames)
        if segments is None:
            segments = frames.segments(states, structure.begins if isinstance(structure, StatePath) else None)
        return states, segments

    def _read_as_given(self, structure: Any, frames: Frames) -> tuple[Ids, Ids | None]:
        """The states, and the segments only if the structure is an array of them."""
        if isinstance(structure, StatePath):
            return self._states(structure, frames), None
        form, array = self._form_of(structure)
        if form == "states":
            return self._states(array, frames), None
        return frames.read_segments(array, self._given["emission"].shape[-1])

    def _path_terms(self, states: Ids, columns: Iterable[Ids], frames: Frames) -> Iterator[Terms]:
        """The terms of a structure's score, but for its durations. `columns` are those of its segments."""
        sequence, start, stop, state = columns
        yield Forbidden(sequence[state < 0])
        states, state = np.maximum(states, 0), np.maximum(state, 0)
        yield Uses(
            "emission", (*frames.rows("emission", frames.sequence, frames.position), states), frames.sequence
        )
        for name, chosen in ("initial", start == 0), ("final", stop == frames.lengths[sequence]):
            yield Uses(name, (state[chosen],), sequence[chosen])
        later = np.flatnonzero(start > 0)
        sequence, source, target = sequence[later], state[later - 1], state[later]
        if isinstance(self._moves, SparseMoves):
            places, is_stored = self._moves.find(source, target)
            yield Forbidden(sequence[~is_stored])
            yield Uses("transition", (places[is_stored],), sequence[is_stored])
        else:
            yield Uses(
                "transition", (*frames.rows("transition", sequence, start[later]), source, target), sequence
            )

    def _move_scores(self, tables: Arrays, sequence: Ids, frame: Ids, source: Ids, target: Ids) -> Floats:
        rows = self._frames.rows("transition", sequence, frame)
        return unmasked(self._moves.scores(tables["transition"], rows, source, target))

    def _first(self, frames: int) -> InputTables:
        """The log scores of the first frames of one sequence, which may end in any state."""
        along = ("emission", *self._per_frame)
        tables = {name: x[:frames] if name in along else x for name, x in self._log_scores().items()}
        tables["final"] = np.zeros(len(tables["final"]))
        return InputTables(tables, {}, self._moves, self._per_frame, None)

    def _can_reach(self, frames: int) -> bool:
        """Whether some structure covers the first frames, whatever comes after."""
        raise NotImplementedError

    def _no_path(self, sequence: int | None) -> NoPathError:
        length = len(self._given["emission"])
        position = bisect.bisect_left(range(length), True, key=lambda t: not self._can_reach(t + 1))
        which = "the sequence" if sequence is None else f"sequence {sequence}"
        place = f"position {position}" + (", its end" if position == length else "")
        return NoPathError(f"{which} has no path: nothing reaches {place}", sequence, position)
