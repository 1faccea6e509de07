"""Tables of scores for a batch of sequences, matched to a chart's grids."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import ChartError
from hyperdp.graph import Hypergraph, Length
from hyperdp.graph.checks.hazards import Hazard, hazards_of, suspects
from hyperdp.graph.grids import shapes_of, tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import INPUTS, SEQUENCE, Affine, Bindings, affine
from hyperdp.limits import require_memory
from hyperdp.passes.compile.layout import diagonal_picks
from hyperdp.passes.compile.ordering import order_of
from hyperdp.semirings.semiring import Arrays


class Mode(enum.IntEnum):
    SHARED = enum.auto()  # one table for all sequences
    BROADCAST = enum.auto()  # the same, with a first axis of size 1
    PADDED = enum.auto()  # a first axis over the sequences
    PACKED = enum.auto()  # the sequences one after another along the first axis

    @property
    def is_shared(self) -> bool:
        return self in (Mode.SHARED, Mode.BROADCAST)


@dataclass(eq=False)
class Batch:
    """The sizes and layout of a batch of sequences for one chart.

    `sizes` are in the order of `program.sizes`, with each length at its longest. `lengths` has a row for each
    sequence and a column for each `Length`. `inputs` holds a copy of each array that formulas read, with or
    without a first axis over the sequences.
    """

    graph: Hypergraph
    sizes: tuple[int, ...]
    modes: tuple[Mode, ...]
    count: int
    is_batched: bool
    lengths: Ids | None
    inputs: Arrays = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_packed = Mode.PACKED in self.modes
        self.routines: dict[object, Any] = {}
        self.memo: dict[str, Any] = {}
        self._rows: dict[str, tuple[int, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (
            self.graph,
            self.sizes,
            self.modes,
            self.count,
            self.is_batched,
            self.lengths,
            self.inputs,
        )

    @functools.cached_property
    def starts(self) -> Ids:
        """The offset of each sequence in frames, followed by the total."""
        assert self.lengths is not None
        starts = np.zeros(self.count + 1, np.int64)
        np.add.accumulate(self.lengths[:, 0], out=starts[1:])
        return starts

    @functools.cached_property
    def frames(self) -> int:
        return self.count * max(self.longest, default=1) if self.lengths is None else int(self.starts[-1])

    @functools.cached_property
    def extent(self) -> int:
        """The sum of each sequence's greatest length."""
        if self.lengths is None or self.lengths.shape[1] == 1:
            return self.frames
        return int(self.lengths.max(axis=1).sum())

    @functools.cached_property
    def bindings(self) -> Bindings:
        """The sizes and the inputs of all sequences."""
        sequences = {SEQUENCE: np.arange(self.count)} if self.is_batched else {}
        return {**self.sizes_of(slice(None)), INPUTS: self.inputs, **sequences}

    @functools.cached_property
    def may_guess(self) -> bool:
        """Check the chart for each sequence, and return whether the speculative loop order is valid too."""
        program = self.graph.program
        if not program.is_general:
            if not (self.graph.is_proven or self.graph.is_bound):
                self._check_each_length()
            return True
        bindings = {**self.bindings, SEQUENCE: np.arange(1)} if self._shares_one_chart else self.bindings
        for sequence in suspects(hazards_of(program), bindings, self._are_cleared):
            try:
                self.bound(sequence, is_checked=False)
            except ChartError as error:
                raise ChartError(f"sequence {sequence}: {error}" if self.is_batched else str(error)) from None
        return not suspects(order_of(program, may_guess=True).guesses, bindings, self._are_cleared)

    def _are_cleared(self, hazards: tuple[Hazard, ...]) -> bool:
        from hyperdp.passes.runtime.search import have_no_solution  # which runs a batch of its own

        return not self._shares_one_chart and have_no_solution(hazards, self)

    @property
    def _shares_one_chart(self) -> bool:
        """Whether several sequences all have the same sizes and inputs, so that one check serves them all."""
        modes = (self.mode_of(name, array) for name, array in self.inputs.items())
        return self.count > 1 and self.lengths is None and all(mode.is_shared for mode in modes)

    def _check_each_length(self) -> None:
        checked, firsts = self.graph.program.memo.setdefault("checked", set()), range(min(self.count, 1))
        for sequence in firsts if self.lengths is None else np.unique(self.lengths, True, axis=0)[1]:
            sizes = tuple(self.sizes_of(sequence).values())
            if all(sizes) and sizes not in checked:
                self.bound(sequence, is_checked=False)
                checked.add(sizes)

    def steps(self, program: Program) -> int:
        """The number of steps in one pass over the batch, given the reordered program."""
        steps = sum(stage.step.span(self.bindings)[1] for stage in program.stages)
        return int(np.broadcast_to(steps, self.count).sum())

    def is_empty(self, sequence: int) -> bool:
        """Whether a sequence is skipped for having length 0. It then has one empty structure."""
        lengths = self.longest if self.lengths is None else self.lengths[sequence].tolist()
        return self.graph.program.skips_empty and not all(lengths)

    @functools.cached_property
    def longest(self) -> list[int]:
        return [
            n
            for size, n in zip(self.graph.program.sizes, self.sizes, strict=True)
            if isinstance(size, Length)
        ]

    @property
    def result_mode(self) -> Mode:
        return Mode.PACKED if self.is_packed else Mode.PADDED if self.is_batched else Mode.SHARED

    def rows_of(self, name: str) -> tuple[int, ...]:
        """The shape of a result with one entry for each row of a grid of labels or items."""
        if name not in self._rows:
            program, sizes = self.graph.program, dict(zip(self.graph.program.sizes, self.sizes, strict=True))
            shapes = {k: x.shape for k, x in (tables_of(program.items) | tables_of(program.labels)).items()}
            shapes |= {diagonal_picks(k): (x[0] + x[1] - 1, x[0]) for k, x in shapes.items() if len(x) == 2}
            rows = tuple([affine(extent).evaluate(sizes) for extent in shapes[name][:-1]])
            self._rows[name] = _affordable(
                (self.frames, *rows[1:]) if self.is_packed else (self.count,) * self.is_batched + rows
            )
        return self._rows[name]

    def is_like(self, other: Batch) -> bool:
        """Whether it has the same chart, sizes and sequences. Which tables are shared may differ."""
        mine, theirs = ((x.sizes, x.count, x.is_batched, x.is_packed) for x in (self, other))
        first, second = (x.longest if x.lengths is None else x.lengths for x in (self, other))
        return (
            mine == theirs
            and self.graph.program.is_like(other.graph.program)
            and bool(np.equal(first, second).all())
            and all(self._same_input(other, name) for name in tables_of(self.graph.program.inputs))
        )

    def _same_input(self, other: Batch, name: str) -> bool:
        mine, theirs = np.broadcast_arrays(self.inputs[name], other.inputs[name])
        return not ((mine != theirs) & self.used(name, mine)).any()

    def mode_of(self, name: str, array: NDArray[Any]) -> Mode:
        """The layout of an array that formulas read."""
        return Mode.PADDED if array.ndim > len(self.graph.program.tables[name].shape) else Mode.SHARED

    def mode_of_item(self, name: str) -> Mode:
        first = tables_of(self.graph.program.items)[name].shape[:1]
        is_along = any(isinstance(extent, Length) for extent in first)
        return Mode.PADDED if self.is_packed and not is_along else self.result_mode

    def shape_of_item(self, name: str) -> tuple[int, ...]:
        """The shape of a result with one entry for each item of a grid."""
        sizes: dict[Affine, int] = dict(zip(self.graph.program.sizes, self.sizes, strict=True))
        shape = shapes_of(self.graph.program.items, sizes)[name]
        return _affordable(
            (self.frames, *shape[1:])
            if self.mode_of_item(name) is Mode.PACKED
            else (self.count,) * self.is_batched + shape
        )

    def sizes_of(self, sequence: int | slice) -> dict[Affine, Any]:
        """Integers for one sequence; for a slice, each length is an array."""
        program = self.graph.program
        sizes: dict[Affine, Any] = dict(zip(program.sizes, self.sizes, strict=True))
        if self.lengths is not None:
            chosen = self.lengths[sequence]
            sizes.update(zip(program.lengths, chosen.T if chosen.ndim == 2 else chosen.tolist(), strict=True))
        return sizes

    def bound(self, sequence: int, is_checked: bool | None = None) -> Hypergraph:
        """The graph of one sequence; for an empty one, that of length 1."""
        graph = self.graph
        if graph.is_bound and not self.inputs and is_checked is not False:
            return graph
        if is_checked is None:
            is_checked = "may_guess" in vars(self) and not self.is_empty(sequence)
        own = self.sizes_of(sequence)
        sizes: dict[Affine, int] = {size: max(own[size], size.least) for size in graph.program.sizes}
        inputs = self.inputs_of(sequence)
        inputs = {name: inputs[name] for name in graph.program.deciding}
        return Hypergraph(graph.program, sizes, inputs, open_labels=graph.open_labels, is_checked=is_checked)

    def inputs_of(self, sequence: int) -> dict[str, NDArray[Any]]:
        """The inputs of one sequence, without padding."""
        sizes, chosen = self.sizes_of(sequence), {}
        for name, array in self.inputs.items():
            own = array[sequence, ...] if self.mode_of(name, array) is Mode.PADDED else array
            extents = [max(affine(x).evaluate(sizes), 0) for x in self.graph.program.tables[name].shape]
            corner: Any = (*map(slice, extents), ...)
            chosen[name] = own[corner]
        return chosen

    def of(self, program: Program) -> Batch:
        """The same sequences, for a variant of the chart that is valid wherever the chart is."""
        sizes = self.graph.sizes if self.graph.is_bound else None
        return self._changed(graph=Hypergraph(program, sizes, self.graph.inputs, is_checked=True))

    def with_modes(self, modes: tuple[Mode, ...]) -> Batch:
        return self._changed(modes=modes)

    def _changed(self, **fields: Any) -> Batch:
        batch = replace(self, **fields)
        vars(batch)["may_guess"] = self.may_guess
        return batch

    def alone(self, sequence: int) -> Batch:
        """One sequence as a batch of its own."""
        sizes, modes = tuple(self.sizes_of(sequence).values()), (Mode.SHARED,) * len(self.modes)
        inputs = {name: np.array(array, order="C") for name, array in self.inputs_of(sequence).items()}
        return Batch(self.graph, sizes, modes, 1, False, None, inputs)

    def select(self, tables: Arrays, sequence: int) -> dict[str, NDArray[Any]]:
        """The tables of one sequence, without padding."""
        shapes, chosen = shapes_of(self.graph.program.labels, self.sizes_of(sequence)), {}
        for (name, shape), mode in zip(shapes.items(), self.modes, strict=True):
            if (table := tables.get(name)) is None:
                continue
            if table.ndim > len(shape):
                table = table[sequence if mode is Mode.PADDED else 0, ...]
            elif mode is Mode.PACKED:
                table = table[self.starts[sequence] :]
            corner: Any = (*map(slice, shape), ...)
            chosen[name] = table[corner]
        return chosen

    def used(self, name: str, table: NDArray[Any]) -> NDArray[np.bool_]:
        """Which entries of a table are not padding."""
        program, used = self.graph.program, np.ones(table.shape, bool)
        labels, extents = list(tables_of(program.labels)), self.graph.program.tables[name].shape
        mode = self.modes[labels.index(name)] if name in labels else self.mode_of(name, table)
        if self.lengths is None or mode is Mode.PACKED:
            return used
        lengths = self.lengths if mode is Mode.PADDED else self.lengths.max(axis=0, keepdims=True, initial=0)
        sizes: dict[Affine, Any] = dict(zip(program.sizes, self.sizes, strict=True))
        sizes.update(zip(program.lengths, lengths.T, strict=True))
        spread = (slice(None), *[np.newaxis] * len(extents))
        used = used.reshape(len(lengths), *table.shape[table.ndim - len(extents) :])
        used &= (lengths.min(axis=1) >= program.skips_empty)[spread]
        for extent, positions in zip(extents, np.indices(used.shape[1:], sparse=True), strict=True):
            used &= positions < np.broadcast_to(affine(extent).evaluate(sizes), len(lengths))[spread]
        return used.reshape(table.shape)


def _affordable(shape: tuple[int, ...]) -> tuple[int, ...]:
    require_memory(math.prod(shape), 8, "a result of {} entries")
    return shape
