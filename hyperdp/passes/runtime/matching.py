"""Reads a batch's sizes and layout from the shapes of its tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Length
from hyperdp.graph.grids import Table, shapes_of, tables_of
from hyperdp.graph.hypergraph import input_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import Affine, affine
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.semirings.semiring import Arrays, as_numbers, as_whole, first_entry

Lengths = ArrayLike | Mapping[str, ArrayLike]
Shapes = dict[str, tuple[int, ...]]
Scalars = tuple[tuple[str, int], ...]
"""The name and the value of each size that is the extent of no table."""
_MOST_REMEMBERED = 4096


def batch_of(graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None, scalars: Scalars = ()) -> Batch:
    """Match tables to a chart. They must be in the order of its grids, with the integer inputs last.

    The tables of the last grids may be left out: they are shared, and a model derives them from the others.
    """
    if graph.program.read:
        return _with_inputs(graph, tables, lengths, scalars)
    return _matched(graph, tables, lengths, scalars)


def _with_inputs(graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None, scalars: Scalars) -> Batch:
    program = graph.program
    arrays = {
        **tables,
        **{x: tables[x] if x in tables else graph.inputs[x] for x in tables_of(program.inputs)},
    }
    batch, inputs = _matched(graph, arrays, lengths, scalars), {}
    if batch.is_packed:
        raise InputError(
            "a chart with formulas or integer inputs takes a padded batch, and no concatenated one"
        )
    for name, mode in zip(arrays, batch.modes, strict=True):
        if name in program.read:
            inputs[name] = input_of(
                program, name, arrays[name][0] if mode is Mode.BROADCAST else arrays[name]
            )
    modes = batch.modes[: len(tables_of(program.labels))]
    return dataclasses.replace(batch, modes=modes, inputs={name: inputs[name] for name in program.read})


def _matched(graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None, scalars: Scalars) -> Batch:
    each = None if lengths is None else _whole_rows("lengths", lengths, len(_names_of_lengths(graph)))
    count = None if each is None else len(each)
    key = (count, scalars, *[table.shape for table in tables.values()])
    batch: Batch | None = graph.batches.get(key)
    if batch is None:
        if len(graph.batches) >= _MOST_REMEMBERED:
            graph.batches.clear()
        batch = graph.batches[key] = _match(
            graph, {name: x.shape for name, x in tables.items()}, count, scalars
        )
    return batch if each is None else _with_lengths(batch, each)


def rows_of_lengths(graph: Hypergraph, lengths: Lengths | None) -> ArrayLike | None:
    """A user's `lengths` as `batch_of` takes them, with a row for each sequence."""
    if lengths is None:
        return None
    names = _names_of_lengths(graph)
    if isinstance(lengths, Mapping):
        if sorted(lengths, key=str) != sorted(names):
            raise InputError(f"lengths has the keys {list(lengths)}, but the chart's lengths are {names}")
        columns = [_whole_rows(f"lengths[{name!r}]", lengths[name], 1) for name in names]
        if len({len(column) for column in columns}) > 1:
            counts = ", ".join(f"{len(x)} for {name}" for name, x in zip(names, columns, strict=True))
            raise InputError(f"lengths has {counts}; each needs one entry for each sequence")
        return np.hstack(columns)
    if len(names) == 1:
        return lengths
    rows = _whole_rows("lengths", lengths, len(names))
    if len(rows) == len(names) and (rows != rows.T).any():
        by_name = ", ".join(f"{name!r}: ..." for name in names)
        raise InputError(
            f"lengths could hold a row for each sequence, or one for each of {' and '.join(names)}: "
            f"name them, as in lengths={{{by_name}}}"
        )
    return rows


def _names_of_lengths(graph: Hypergraph) -> list[str]:
    if graph.is_bound or not graph.program.lengths:
        raise InputError("lengths needs a chart with an hd.Length; this one has a fixed size")
    return [length.name for length in graph.program.lengths]


def _whole_rows(name: str, lengths: ArrayLike, wanted: int) -> Ids:
    array = as_numbers(name, lengths)
    if array.shape[1:] != (wanted,) and not (array.ndim == wanted == 1):
        each = "one integer" if wanted == 1 else f"a row of {wanted} integers"
        by_name = "" if wanted == 1 else ", or be a dict by the names of the chart's lengths"
        raise InputError(f"{name} has shape {array.shape}; it must hold {each} for each sequence{by_name}")
    if array.dtype.kind == "b":
        raise InputError(f"{name} holds truth values; it must hold the number of frames in each sequence")
    is_suspect = array.dtype.kind != "i" or (array.size and array.item(array.argmin()) < 0)
    if is_suspect and (wrong := as_whole(array) < 0).any():
        raise InputError(f"{first_entry(name, array, wrong)}; it must be a whole number, 0 or more")
    return np.array(array, np.int64, order="C").reshape(-1, wanted)


def _with_lengths(batch: Batch, lengths: Ids) -> Batch:
    """Give a batch each sequence's own lengths, after checking that they fit its tables."""
    program, room = batch.graph.program, batch.longest
    longest = [column.item(column.argmax()) if len(column) else 0 for column in lengths.T]
    sizes, fitted = batch.sizes, dataclasses.replace(batch, lengths=lengths)
    if batch.is_packed:
        if longest[0] > room[0] or fitted.starts[-1] != room[0]:
            total = sum(lengths[:, 0].tolist())
            raise InputError(
                f"lengths add up to {total}, but {tables_along(batch.graph)[0]} has {room[0]} frames"
            )
        fitted.sizes = tuple(
            [longest[0] if x is program.lengths[0] else n for x, n in zip(program.sizes, sizes, strict=True)]
        )
    elif any(map(int.__gt__, longest, room)):
        sequence, column = np.argwhere(lengths > room)[0]
        table = tables_along(batch.graph)[0]
        raise InputError(
            f"lengths[{sequence}] is {lengths[sequence, column]}, but {table} has room for {room[column]}"
        )
    return fitted


def tables_along(graph: Hypergraph) -> list[str]:
    """The tables whose shape depends on a length."""
    return [name for name, grid in graph.program.tables.items() if _lengths_in(grid)]


def _lengths_in(grid: Table) -> list[int]:
    return [
        k
        for k, x in enumerate(grid.shape)
        if type(x) is not int and any(type(size) is Length for size in x.terms)
    ]


def _match(graph: Hypergraph, shapes: Shapes, sequences: int | None, scalars: Scalars) -> Batch:
    """Infer a batch from the shapes of its tables. `sequences` is the number of lengths, if given."""
    program, grids, along = graph.program, graph.program.tables, tables_along(graph)
    for name, shape in shapes.items():
        if len(shape) - len(grids[name].shape) not in (0, 1):
            axes = ", ".join(map(str, grids[name].shape))
            raise InputError(
                f"{name} has shape {shape}; it must be ({axes}), or have one more axis for a batch"
            )
    leading = {name: shape[0] for name, shape in shapes.items() if len(shape) > len(grids[name].shape)}
    counted_by = next((name for name, count in leading.items() if count != 1), "")
    count, counted_by = (
        (leading.get(counted_by, 1), counted_by) if sequences is None else (sequences, "lengths")
    )
    is_packed = sequences is not None and not any(name in leading for name in along)
    modes = []
    for name, grid in grids.items():
        may_broadcast = sequences is None or name not in along
        if leading.get(name, count) not in (count, 1 if may_broadcast else count):
            raise InputError(
                f"{name} has shape {shapes[name]}, for {leading[name]} sequences; {counted_by} has {count}"
            )
        if is_packed and name in along:
            if (
                len(program.lengths) > 1
                or _lengths_in(grid) != [0]
                or grid.shape[0] is not program.lengths[0]
            ):
                raise InputError(f"{name} cannot be concatenated; give it a first axis over the sequences")
            modes.append(Mode.PACKED)
        elif name in leading:
            modes.append(Mode.PADDED if leading[name] == count else Mode.BROADCAST)
        else:
            modes.append(Mode.SHARED)
    sizes = _sizes(graph, shapes, scalars)
    is_batched = sequences is not None or bool(leading)
    return Batch(graph, tuple([sizes[size] for size in program.sizes]), tuple(modes), count, is_batched, None)


def _sizes(graph: Hypergraph, given: Shapes, scalars: Scalars) -> dict[Affine, int]:
    grids, sources = graph.program.tables, dict[Affine, str]()
    shapes = {name: shape[len(shape) - len(grids[name].shape) :] for name, shape in given.items()}
    sizes = dict(graph.sizes) if graph.is_bound else {}
    sizes |= {size: value for name, value in scalars for size in graph.program.sizes if size.name == name}
    for name, shape in shapes.items():
        for extent, count in zip(map(affine, grids[name].shape), shape, strict=True):
            if len(extent.terms) == 1 and (size := next(iter(extent.terms))) not in sizes:
                sizes[size], sources[size] = (count - extent.constant) // extent.terms[size], name
                if sizes[size] < (0 if isinstance(size, Length) else size.least):  # type: ignore[attr-defined]
                    raise InputError(f"{name} has shape {given[name]}, which leaves no {size}")
    for size in graph.program.sizes:
        if size not in sizes:
            raise InputError(f"no table gives the size {size}; fix it with graph.bind()")
    for name, wanted in (
        shapes_of(graph.program.labels, sizes) | shapes_of(graph.program.inputs, sizes)
    ).items():
        if shapes.get(name, wanted) != wanted:
            wrong = next(x for x, a, b in zip(grids[name].shape, shapes[name], wanted, strict=True) if a != b)
            reasons = [
                f"{sources[s]} has {_amount(s, sizes[s])}, so " for s in affine(wrong).terms if s in sources
            ]
            whole = given[name][: len(given[name]) - len(wanted)] + wanted
            raise InputError(f"{name} has shape {given[name]}; {''.join(reasons[:1])}it must be {whole}")
    return sizes


def _amount(size: Affine, value: int) -> str:
    return f"{value} {size}" if len(repr(size)) > 1 else f"{size} = {value}"
