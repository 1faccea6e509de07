"""Tables of scores for a batch of sequences, matched to a chart's grids."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Length
from hyperdp.graph.affine import Affine, affine
from hyperdp.graph.grids import shapes_of, tables_of
from hyperdp.graph.rows import Ids
from hyperdp.semirings.semiring import Arrays, as_numbers


class Mode(enum.Enum):
    SHARED = enum.auto()  # one table for all sequences; it may have a first axis of size 1
    PADDED = enum.auto()  # a first axis over the sequences
    PACKED = enum.auto()  # the sequences one after another along the first axis


@dataclass(eq=False)
class Batch:
    """`sizes` follow the program's, each length at its longest. `lengths` has a column for each length."""

    graph: Hypergraph
    sizes: tuple[int, ...]
    modes: tuple[Mode, ...]
    count: int
    is_batched: bool
    lengths: Ids | None

    @property
    def is_packed(self) -> bool:
        return Mode.PACKED in self.modes

    @functools.cached_property
    def starts(self) -> Ids:
        """The number of frames before each sequence, and then in all."""
        assert self.lengths is not None
        return np.concatenate([[0], np.cumsum(self.lengths[:, 0])])

    @functools.cached_property
    def longest(self) -> list[int]:
        return [
            n
            for size, n in zip(self.graph.program.sizes, self.sizes, strict=True)
            if isinstance(size, Length)
        ]

    def sizes_of(self, sequence: int) -> dict[Affine, int]:
        program = self.graph.program
        sizes: dict[Affine, int] = dict(zip(program.sizes, self.sizes, strict=True))
        if self.lengths is not None:
            sizes.update(zip(program.lengths, self.lengths[sequence].tolist(), strict=True))
        return sizes

    def bound(self, sequence: int) -> Hypergraph:
        """The graph of one sequence; for an empty one, that of length 1."""
        if self.graph.is_bound:
            return self.graph
        return self.graph.bind(**{repr(size): max(n, 1) for size, n in self.sizes_of(sequence).items()})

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
        grids = tables_of(program.labels)
        mode, extents = self.modes[list(grids).index(name)], grids[name].shape
        if self.lengths is None or mode is Mode.PACKED:
            return used
        lengths = self.lengths if mode is Mode.PADDED else self.lengths.max(axis=0, keepdims=True, initial=0)
        sizes: dict[Affine, Any] = dict(zip(program.sizes, self.sizes, strict=True))
        sizes.update(zip(program.lengths, lengths.T, strict=True))
        spread = (slice(None), *[np.newaxis] * len(extents))
        used = used.reshape(len(lengths), *table.shape[table.ndim - len(extents) :])
        used &= (lengths.min(axis=1) > 0)[spread]
        for extent, positions in zip(extents, np.indices(used.shape[1:], sparse=True), strict=True):
            used &= positions < np.broadcast_to(affine(extent).evaluate(sizes), len(lengths))[spread]
        return used.reshape(table.shape)


def batch_of(graph: Hypergraph, tables: Mapping[str, NDArray[Any]], lengths: ArrayLike | None) -> Batch:
    """Reads the sizes and the layout from the tables, which must be in the order of the chart's grids.

    Tables for the last grids may be left out. They are shared, and a model derives them from the others.
    """
    if lengths is not None:
        return _resolve(graph, tables, _checked_lengths(graph, lengths))
    shapes, last = [x.shape for x in tables.values()], graph.program.memo.get("batch")
    if last is None or last[0] != shapes or last[1].graph is not graph:
        last = graph.program.memo["batch"] = shapes, _resolve(graph, tables, None)
    return last[1]


def _checked_lengths(graph: Hypergraph, lengths: ArrayLike) -> Ids:
    wanted = 0 if graph.is_bound else len(graph.program.lengths)
    if not wanted:
        raise InputError("lengths needs a chart with an hd.Length; this one has a fixed size")
    array = as_numbers("lengths", lengths)
    if array.shape[1:] != (wanted,) and not (array.ndim == wanted == 1):
        each = "one integer" if wanted == 1 else f"a row of {wanted} integers"
        raise InputError(f"lengths has shape {array.shape}; it must hold {each} for each sequence")
    if array.dtype.kind == "b":
        raise InputError("lengths holds truth values; it must hold the number of frames in each sequence")
    wrong = ~((array >= 0) & (array < 2**62))
    if array.dtype.kind not in "iu":
        wrong |= np.where(wrong, 0, array) % 1 != 0
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"lengths[{', '.join(map(str, index))}] is {array[index]}; it must be a whole number, 0 or more"
        )
    return np.array(array, np.int64, order="C").reshape(-1, wanted)


def _resolve(graph: Hypergraph, tables: Mapping[str, NDArray[Any]], lengths: Ids | None) -> Batch:
    program, grids = graph.program, tables_of(graph.program.labels)
    ranks = {name: len(grid.shape) for name, grid in grids.items()}
    for name, table in tables.items():
        if table.ndim - ranks[name] not in (0, 1):
            axes = ", ".join(map(str, grids[name].shape))
            raise InputError(
                f"{name} has shape {table.shape}; it must be ({axes}), or have one more axis for a batch"
            )
    leading = {name: len(table) for name, table in tables.items() if table.ndim > ranks[name]}
    along = [
        name
        for name, grid in grids.items()
        if any(affine(x).uses(n) for x in grid.shape for n in program.lengths)
    ]
    is_packed = lengths is not None and not any(name in leading for name in along)
    count, counted_by = (len(lengths), "lengths") if lengths is not None else _count(leading)
    modes = []
    for name, table in tables.items():
        if leading.get(name, 1) not in (1, count) or (
            name in along and lengths is not None and leading.get(name, count) != count
        ):
            raise InputError(
                f"{name} has shape {table.shape}, for {leading[name]} sequences, but {counted_by} has {count}"
            )
        packed = is_packed and name in along
        if packed and (
            len(program.lengths) > 1
            or grids[name].shape[0] is not program.lengths[0]
            or any(affine(x).uses(program.lengths[0]) for x in grids[name].shape[1:])
        ):
            raise InputError(
                f"{name} cannot be concatenated; with lengths it needs a first axis over the sequences"
            )
        modes.append(Mode.PACKED if packed else Mode.PADDED if leading.get(name) == count else Mode.SHARED)
    modes += [Mode.SHARED] * (len(grids) - len(tables))
    shapes = {name: table.shape[table.ndim - ranks[name] :] for name, table in tables.items()}
    sizes = _sizes(graph, tables, shapes)
    if lengths is not None:
        _fit_lengths(lengths, [sizes[length] for length in program.lengths], is_packed, along)
        if is_packed:
            sizes[program.lengths[0]] = int(lengths.max(initial=0))
    is_batched = lengths is not None or bool(leading)
    return Batch(
        graph, tuple(sizes[size] for size in program.sizes), tuple(modes), count, is_batched, lengths
    )


def _count(leading: dict[str, int]) -> tuple[int, str]:
    """The number of sequences, and the table that says so."""
    first = next((name for name, count in leading.items() if count != 1), next(iter(leading), ""))
    return leading.get(first, 1), first


def _sizes(graph: Hypergraph, tables: Arrays, shapes: dict[str, tuple[int, ...]]) -> dict[Affine, int]:
    grids, sources = tables_of(graph.program.labels), dict[Affine, str]()
    sizes = dict(graph.sizes) if graph.is_bound else {}
    for name, shape in shapes.items():
        for extent, given in zip(map(affine, grids[name].shape), shape, strict=True):
            if len(extent.terms) == 1 and (size := next(iter(extent.terms))) not in sizes:
                sizes[size], sources[size] = (given - extent.constant) // extent.terms[size], name
                if sizes[size] < (0 if isinstance(size, Length) else 1):
                    raise InputError(f"{name} has shape {tables[name].shape}, which leaves no {size}")
    for size in graph.program.sizes:
        if size not in sizes:
            raise InputError(f"no table gives the size {size}; fix it with graph.bind()")
    for name, wanted in shapes_of(graph.program.labels, sizes).items():
        if shapes.get(name, wanted) != wanted:
            culprits = [
                s
                for x, a, b in zip(grids[name].shape, shapes[name], wanted, strict=True)
                if a != b
                for s in affine(x).terms
            ]
            reason = "".join(
                f"{sources[s]} has {_amount(s, sizes[s])}, so " for s in culprits[:1] if s in sources
            )
            whole = tables[name].shape[: tables[name].ndim - len(wanted)] + wanted
            raise InputError(f"{name} has shape {tables[name].shape}; {reason}it must be {whole}")
    return sizes


def _amount(size: Affine, value: int) -> str:
    return f"{value} {size}" if len(repr(size)) > 1 else f"{size} = {value}"


def _fit_lengths(lengths: Ids, room: list[int], is_packed: bool, along: list[str]) -> None:
    if is_packed and (lengths.max(initial=0) > room[0] or lengths.sum() != room[0]):
        raise InputError(
            f"lengths add up to {sum(lengths[:, 0].tolist())}, but {along[0]} has {room[0]} frames"
        )
    if (lengths > room).any():
        sequence, column = np.argwhere(lengths > room)[0]
        raise InputError(
            f"lengths[{sequence}] is {lengths[sequence, column]}, but {along[0]} has room for {room[column]}"
        )
