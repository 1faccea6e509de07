"""Between paths and the states of frames, for chains and duration models."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.grids import describe
from hyperdp.graph.rows import Ids
from hyperdp.models.core.codec import Codec, Named, features_like, repeated, unreached
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.labelled_tables import aligned, is_reordered
from hyperdp.models.results import StatePath
from hyperdp.models.sequence.input_tables import InputTables
from hyperdp.models.sequence.transitions import SparseMoves
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers, as_whole


class StateCodec(Codec):
    """A subclass says what a segment is, in `encode`, and which frames can be reached."""

    centred = parts = ("emission",)
    forms = ("states", "segments")

    def __init__(self, given: InputTables) -> None:
        self.given = given

    def decode(self, batch: Batch, score: Any, found: Any) -> StatePath:
        return StatePath(score, found["emission"], Frames(batch), found.get("begin"))

    def count_structures(self, batch: Batch, structure: Any) -> int | None:
        if isinstance(structure, StatePath):
            return super().count_structures(batch, structure)
        form, array = self._form_of(batch, structure)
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

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        def is_stuck(frame: int) -> bool:
            along = ("emission", *self.given.per_frame)
            first = {k: tables[k][: frame + 1] if k in along else tables[k] for k in self.given.tables}
            first["final"] = np.zeros(len(first["final"]))
            return not self.can_start(self.given._replace(tables=first, shapes={}))

        length = len(tables["emission"])
        return unreached(sequence, bisect.bisect_left(range(length), True, key=is_stuck), length)

    def can_start(self, first: InputTables) -> bool:
        """Whether some structure covers these first frames, whatever comes after."""
        raise NotImplementedError

    def decode_table(self, name: str, values: NDArray[Any]) -> Any:
        if name == "transition" and isinstance(self.given.moves, SparseMoves):
            return self.given.moves.matrix(values)
        return values.reshape(self.given.shapes[name]) if name in self.given.shapes else values

    def encode_table(self, name: str, features: Any, shape: tuple[int, ...]) -> Floats:
        if self.given.state_names:
            features = aligned({name: features}, self.given.state_names)[1][name]
        if name == "transition" and isinstance(self.given.moves, SparseMoves):
            features = self.given.moves.entries(features)
        return features_like(name, features, self.given.shapes.get(name, shape)).reshape(shape)

    def difference(self, other: StateCodec) -> str | None:
        mine, theirs = self.given.state_names, other.given.state_names
        is_other_order = is_reordered(theirs, mine)
        return (
            f"other has the states {theirs}; they must be in this order: {mine}" if is_other_order else None
        )

    def read(self, batch: Batch, frames: Frames, structure: Any) -> tuple[Ids, Ids | None]:
        """The state of each real frame, and the segments if the structure is an array of them."""
        if isinstance(structure, StatePath):
            return self._states(structure.states, frames, lowest=-1), None  # -1 in a skipped sequence
        form, array = self._form_of(batch, structure)
        if form == "states":
            return self._states(array, frames, lowest=0), None
        return frames.read_segments(array, self.given.count)

    def read_segments(self, batch: Batch, frames: Frames, structure: Any) -> tuple[Ids, Ids]:
        """The same, with the segments of any structure."""
        states, segments = self.read(batch, frames, structure)
        if segments is None:
            segments = frames.segments(states, structure.begins if isinstance(structure, StatePath) else None)
        return states, segments

    def path_terms(self, states: Ids, columns: Iterable[Ids], frames: Frames) -> Iterator[Terms]:
        """The terms of a structure's score, but for its durations. `columns` are those of its segments."""
        sequence, start, stop, state = columns
        yield Forbidden(sequence[state < 0])
        states, state = np.maximum(states, 0), np.maximum(state, 0)
        yield frames.uses(states)
        for name, chosen in ("initial", start == 0), ("final", stop == frames.lengths[sequence]):
            yield Uses(name, (state[chosen],), sequence[chosen])
        later = np.flatnonzero(start > 0)
        index, is_allowed = self.given.moves.find(state[later - 1], state[later])
        if not is_allowed.all():
            yield Forbidden(sequence[later[~is_allowed]])
            later, index = later[is_allowed], tuple(x[is_allowed] for x in index)
        rows = frames.rows("transition", sequence[later], start[later])
        yield Uses("transition", (*rows, *index), sequence[later])

    def _form_of(self, batch: Batch, structure: Any) -> tuple[str, NDArray[Any]]:
        """Whether an array holds states or segments. Over three or four frames, only its values can tell."""
        if isinstance(structure, Named):
            return structure.form, as_numbers(structure.form, structure.values)
        array, shape = as_numbers("the structure", structure), batch.rows_of("emission")
        if array.ndim != 2 or array.shape[1] not in ((4,) if batch.is_batched else (3, 4)):
            return "states", array
        if array.shape != (shape if batch.is_batched else (len(array), *shape)):
            return "segments", array
        if not array.size:
            return "states", array
        are_states, are_segments = (self._is_valid(batch, Named(form, array)) for form in self.forms)
        if are_states and are_segments:
            raise InputError(
                f"the structure {array.tolist()} is valid both as a state for each frame and as segments: "
                "say which, as in log_prob(states=...) or log_prob(segments=...), or pass the result itself"
            )
        could_tile = len(array) <= array.shape[1] == 3  # this picks the error for an array that is neither
        return "segments" if are_segments or (could_tile and not are_states) else "states", array

    def _is_valid(self, batch: Batch, structure: Named) -> bool:
        try:
            count = None if batch.is_batched else self.count_structures(batch, structure)
            batch = batch if count is None else repeated(batch, count)
            self.read(batch, Frames(batch), structure)
        except InputError:
            return False
        return True

    def _states(self, given: Any, frames: Frames, lowest: int) -> Ids:
        states, count = as_numbers("states", given), self.given.count
        if states.shape != frames.shape:
            raise InputError(
                f"states has shape {states.shape}; with one state per frame it must be {frames.shape}"
            )
        whole = as_whole(flat := frames.flat(states))
        for k in np.flatnonzero((whole < lowest) | (whole >= count)):
            where = describe("states", [k] if states.ndim == 1 else [frames.sequence[k], frames.position[k]])
            raise InputError(f"{where} is {flat[k]}; it must be a whole number from 0 to {count - 1}")
        return whole
