"""Irregular edges: collected row by row, stored as CSR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.affine import Axis, Index
from hyperdp.graph.rules import ABSENT, BY_ID, DROPPED, Clause, Operand, Rule, Stage

Ids = NDArray[np.int64]
Layout = tuple[int, int, int]
"""How many tails, labels and running labels each edge has."""

LEAF = -1
"""In place of a row's count of alternatives."""

MISSING = np.iinfo(np.int64).min
"""`ABSENT`, while it must not be mistaken for a user's bad id."""

NARROW = 4
"""Edges with more columns than this are not stored with narrower ones, which they would pad."""


class Rows(NamedTuple):
    """Row r sets `heads[r]` from `counts[r]` edges. Each column has one entry per edge."""

    heads: Ids
    counts: Ids
    tails: list[Ids]
    labels: list[Ids]
    running: list[Ids]


class RowBuffer:
    """Raw int64 bytes of the rows so far, grouped by layout. Appending must be very cheap."""

    def __init__(self) -> None:
        self.heads: list[int] = []
        self.counts: list[int] = []
        self._groups: dict[Layout, list[bytearray]] = {}
        self._layout: Layout | None = None
        self._columns: list[bytearray] = []
        self._runs: list[tuple[int, Layout]] = []

    def __len__(self) -> int:
        return len(self.heads)

    def fits(self, layout: Layout) -> bool:
        return self._layout in (None, layout) or max(*layout, *(self._layout or ())) <= NARROW

    def columns(self, layout: Layout) -> list[bytearray]:
        """Where the edges of the next rows go: tails, then labels, then running labels."""
        if layout != self._layout:
            self._layout = layout
            self._runs.append((len(self.heads), layout))
            self._columns = self._groups.setdefault(layout, [bytearray() for _ in range(sum(layout))])
        return self._columns

    def extend(self, heads: Ids, count: int, layout: Layout, columns: Sequence[Ids]) -> None:
        for column, ids in zip(self.columns(layout), columns, strict=True):
            column += ids.tobytes()
        self.heads += heads.tolist()
        self.counts += [count] * len(heads)

    def rows(self) -> Rows:
        heads, counts = np.array(self.heads, np.int64), np.array(self.counts, np.int64)
        ends = np.concatenate([[0], np.cumsum(np.maximum(counts, 0))])
        numbers = {layout: number for number, layout in enumerate(self._groups)}
        run_sizes = np.diff(ends[[row for row, _ in self._runs] + [len(heads)]])
        group_of_edge = np.repeat(np.array([numbers[layout] for _, layout in self._runs], np.int8), run_sizes)
        merged: list[list[Ids]] = [[], [], []]
        for layout, columns in self._groups.items():
            mine, stored = group_of_edge == numbers[layout], iter(columns)
            for kind, width in zip(merged, layout, strict=True):
                kind += [np.full(ends[-1], MISSING) for _ in range(width - len(kind))]
                for column in kind[:width]:
                    column[mine] = np.frombuffer(next(stored), np.int64)
        return Rows(heads, counts, *merged)


def stage_of(rows: Rows) -> Stage:
    """The stage whose step is the row. Ids must have been checked, and `MISSING` made `ABSENT`."""
    is_leaf = rows.counts == LEAF
    counts = np.maximum(rows.counts, 0)
    kept: Any = slice(None)
    dropped = np.logical_or.reduce([column == DROPPED for column in rows.tails], initial=False)
    if np.any(dropped) and not rows.running:  # a running product still passes over a dropped alternative
        kept = ~dropped
        counts = np.bincount(np.repeat(np.arange(len(counts)), counts)[kept], minlength=len(counts))
    row = Axis(len(counts))
    alternative = Axis(Index(counts)[row])
    edge = Index(np.cumsum(counts) - counts)[row] + alternative

    def operands(columns: list[Ids]) -> tuple[Operand, ...]:
        return tuple(Operand(BY_ID, (Index(column[kept])[edge],)) for column in columns)

    has_dropped = bool(rows.running and np.any(dropped))
    clauses = [Clause((alternative,), *map(operands, rows[2:]), has_dropped=has_dropped)]  # type: ignore[arg-type,misc]
    if is_leaf.any():
        clauses.append(Clause((Axis(Index(is_leaf.astype(np.int8))[row]),), leaf=True))
    return Stage(row, (Rule(Operand(BY_ID, (Index(rows.heads)[row],)), (), tuple(clauses)),))


def padded(column: Ids) -> Ids:
    return np.where(column == MISSING, ABSENT, column)
