"""Derivations as rows of choices, read in the chart's own coordinates without numbering its nodes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.checks.demands import Region, entries_read
from hyperdp.graph.grids import Grid, Space, tables_of
from hyperdp.graph.labeling import run_up_to
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import BY_ID, Operand, Placed
from hyperdp.graph.symbolic.affine import SEQUENCE, Affine, Bindings, affine
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.limits import require_memory


class Found(NamedTuple):
    """Coordinates in one grid, as an array for each axis, and the row of `choices` that each comes from."""

    coordinates: Sequence[Ids]
    choices: Ids


class Derivations:
    """One derivation, or one for each result of a batch.

    A row of `choices` is a clause's number and then the values of its axes; a derivation's rows go from the
    root down. With several derivations, `owners` says which each row belongs to. The `bindings` hold the
    sizes and inputs; a size is an array by `SEQUENCE` where the sequences differ.
    """

    def __init__(
        self,
        program: Program,
        bindings: Bindings,
        choices: Ids,
        owners: Ids | None = None,
        are_trees: bool = False,
    ) -> None:
        self.program, self._bindings, self.choices, self.owners = program, bindings, choices, owners
        self._are_trees = are_trees

    @functools.cached_property
    def taken(self) -> list[tuple[Placed, Points]]:
        """The choices grouped by clause, from the leaves up. A point's `source` is its row of `choices`."""
        return self._taken_of(self.program.clauses)

    def _taken_of(self, clauses: Iterable[Placed]) -> list[tuple[Placed, Points]]:
        found, numbers = [], np.ascontiguousarray(self.choices[::-1, 0])
        sequences = Points(dict(self._bindings), self._bindings.get(SEQUENCE, np.zeros(1, np.int64)))
        is_used = np.bincount(numbers, minlength=len(self.program.clauses)).tolist()
        for clause in (x for x in clauses if is_used[x.number]):
            rows = len(numbers) - 1 - (numbers == clause.number).nonzero()[0]
            bindings = dict(sequences.bindings)
            if SEQUENCE in bindings and self.owners is not None:
                bindings = sequences.take(self.owners[rows]).bindings
            bindings.update(zip(clause.axes, self.choices.take(rows, axis=0).T[1:], strict=False))
            found.append((clause, Points(bindings, rows)))
        return found

    def items(self, grid: str | Grid) -> Ids:
        name = _name_of(grid, tables_of(self.program.items), "grid of items")
        taken = self._taken_of(x for x in self.program.clauses if x.rule.head.grid in (name, BY_ID))
        found = [x for at, points in taken for x in _in_grid(at.rule.head, points, self.program.items, name)]
        if self.program.public is not None:
            found = [Found([self.program.public[x.coordinates[0]]], x.choices) for x in found]
        return self._sorted(found, len(tables_of(self.program.items)[name].shape))

    def entries(self, table: str | Grid) -> Ids:
        tables = self.program.tables
        name = _name_of(table, tables, "table or input")
        return self._sorted([*self.labels_in(name), *self._read_in(name)], len(tables[name].shape))

    def labels_in(self, name: str) -> Iterator[Found]:
        """The entries of a table that are used directly as labels."""
        for at, points in self.taken if name in tables_of(self.program.labels) else ():
            for label in at.clause.labels:
                yield from _in_grid(label, points, self.program.labels, name)
            for label in at.clause.running:
                if label.grid in (name, BY_ID):
                    yield from _in_grid(
                        label, run_up_to(points, at.clause.axes[0]), self.program.labels, name
                    )

    def _read_in(self, name: str) -> Iterator[Found]:
        """The entries that formulas read, for a score or an index; once for each edge that reads them."""
        for at, points in self.taken if name in self.program.read else ():
            memo = self.program.memo.setdefault("reads", {})
            if at.number not in memo:
                memo[at.number] = _reads_of(at)
            for entry, (axes, conditions) in memo[at.number]:
                if entry.grid == name:
                    where = points.expand(axes).where(conditions)
                    yield Found([where.values(x) for x in entry.index], where.source)

    @functools.cached_property
    def counts(self) -> NDArray[np.float64] | None:
        """How often each choice is used; None if all once. A best path has one row for a shared item."""
        if self._are_trees or all(len(at.clause.tails) < 2 for at in self.program.clauses):
            return None
        tails = [
            x for at, points in self.taken for tail in at.clause.tails for x in [self._keys(tail, points)]
        ]
        roots = 1 if self.owners is None else np.count_nonzero(np.diff(self.owners, prepend=-1))
        if sum(np.count_nonzero(ids >= 0) for ids, _ in tails) + roots == len(self.choices):
            return None
        below: list[list[int]] = [[] for _ in self.choices]
        for ids, rows in tails:
            for row, item in zip(rows.tolist(), ids.tolist(), strict=True):
                below[row].append(item)
        owners = [0] * len(below) if self.owners is None else self.owners.tolist()
        visits, counts = dict[tuple[int, int], float](), []
        for owner, head, items in zip(owners, self.heads.tolist(), below, strict=True):
            counts.append(visits.get((owner, head), 1.0))
            for item in items:
                visits[owner, item] = visits.get((owner, item), 0.0) + counts[-1]
        return np.array(counts)

    @functools.cached_property
    def heads(self) -> Ids:
        """The id of the item that each choice derives, in the chart of its own sequence."""
        heads = np.empty(len(self.choices), np.int64)
        for at, points in self.taken:
            heads[points.source] = self._keys(at.rule.head, points)[0]
        return heads

    @functools.cached_property
    def order(self) -> Ids:
        """The rows of one derivation in the order of definition, with each distinct choice once."""
        depth = max((len(at.axes) for at, _ in self.taken), default=0)
        if depth and (np.diff(self.choices[:, 0]) <= 0).all() and self._falls_with_the_steps():
            return np.arange(len(self.choices))[::-1]
        keys = np.zeros((2 * depth + 1, len(self.choices)), np.int64)
        for at, points in self.taken:
            keys[::2, points.source] = np.array([*at.places, *[at.number] * (depth + 1 - len(at.axes))])[
                :, None
            ]
            keys[1 : 2 * len(at.axes) : 2, points.source] = [points.bindings[axis] for axis in at.axes]
        return sorted_rows(keys, distinct=True)

    def _falls_with_the_steps(self) -> bool:
        """Whether the rows are already in reverse order, as in a chain.

        That is so if each stage has one clause on the path, and one choice for each step.
        """
        stages = [at.places[0] for at, _ in self.taken]
        steps = [points.bindings[at.axes[0]] for at, points in self.taken]
        return len(set(stages)) == len(stages) and all((x[1:] > x[:-1]).all() for x in steps)

    def _keys(self, item: Operand, points: Points) -> tuple[Ids, Ids]:
        """The id of `item` at each point, and the point's row."""
        if item.grid == BY_ID:
            return points.values(item.index[0]), points.source
        first: Any = 0
        for name, extents, _ in tables_of(self.program.items).values():
            shape = [np.maximum(affine(x).evaluate(points.bindings), 0) for x in extents]
            if name == item.grid:
                break
            first = first + math.prod(shape)
        within = np.zeros(len(points.source), np.int64)
        for extent, coordinate in zip(shape, item.index, strict=True):
            within = within * extent + coordinate.evaluate(points.bindings)
        return first + within, points.source

    def _sorted(self, found: list[Found], rank: int) -> Ids:
        """Sorted coordinates, a row for each use. With several derivations, the first column says which."""
        columns = np.empty((rank + (self.owners is not None), sum(len(x.choices) for x in found)), np.int64)
        choices = np.concatenate([x.choices for x in found] or [np.zeros(0, np.int64)])
        for k in range(rank) if found else ():
            np.concatenate([x.coordinates[k] for x in found], out=columns[k - rank])
        if self.owners is not None:
            columns[0] = self.owners[choices]
        if self.counts is not None:
            require_memory(self.counts[choices].sum(), 8 * max(len(columns), 1), "listing {} uses")
            columns = columns.repeat(self.counts[choices].astype(np.int64), axis=1)
        if len(columns) and (columns[0, 1:] <= columns[0, :-1]).any():
            columns = columns.take(sorted_rows(columns), axis=1)
        return columns.T


def sorted_rows(columns: Ids, distinct: bool = False) -> Ids:
    """A lexicographic argsort, with `columns[0]` as the primary key. `distinct` drops duplicates."""
    if not columns.size:
        return np.zeros(0, np.int64)
    low = columns.min(axis=1)
    spans = (columns.max(axis=1) - low + 1).tolist()
    if math.prod(spans) < 2**62:  # one key sorts much faster than several
        key = np.array([math.prod(spans[k + 1 :]) for k in range(len(spans))]) @ (columns - low[:, None])
        order, columns = key.argsort(kind="stable"), key[None]
    else:
        order = np.lexsort(columns[::-1])
    if not distinct:
        return np.asarray(order)
    columns = columns.take(order, axis=1)
    return np.asarray(order[np.append(True, (columns[:, 1:] != columns[:, :-1]).any(axis=0))])


def _in_grid(operand: Operand, points: Points, space: Space, name: str) -> Iterator[Found]:
    if operand.grid == name:
        yield Found([points.values(x) for x in operand.index], points.source)
    elif operand.grid == BY_ID:
        ids, table = points.values(operand.index[0]), tables_of(space)[name]
        mine = table.holds(ids)
        yield Found(table.index_of(ids[mine]), points.source[mine])


def _reads_of(at: Placed) -> list[tuple[Operand, Region]]:
    parts: list[Affine | Formula] = [x for operand in at.clause.operands for x in operand.index]
    parts += at.clause.scores
    reads = [x for part in parts for x in entries_read(part, Region())]
    found = {x.key: (x, Region()) for x in at.clause.labels}
    for node, region in sorted(reads, key=lambda read: len(read[1].conditions)):
        if node.op == "read" and node.args[0].key not in found:
            found[(*node.args[0].key, *[x.key for x in region.conditions])] = node.args[0], region
    return [*found.values()][len({x.key for x in at.clause.labels}) :]


def _name_of(grid: str | Grid, known: dict[str, Any], noun: str) -> str:
    name = grid.table.name if isinstance(grid, Grid) else grid
    if not isinstance(name, str) or name not in known:
        raise InputError(
            f"no {noun} is named {name!r}; there are: {', '.join(filter(str.isidentifier, known))}"
        )
    return name
