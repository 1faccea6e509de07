"""Irregular edges: collected row by row, stored as CSR."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.rules import ABSENT, BY_ID, DROPPED, Clause, Operand, Rule, Stage, Values
from hyperdp.graph.symbolic.affine import Affine, Axis, Index, Lookup, affine
from hyperdp.graph.symbolic.formulas import Formula, Term

Ids = NDArray[np.int64]
Layout = tuple[int, int, int]
"""How many tails, labels and running labels each edge has."""

LEAF = -1
"""In place of a row's count of alternatives."""

MISSING = np.iinfo(np.int64).min
"""Stands for `ABSENT` until the user's ids are checked, so that a user's -2 is still an error."""

NARROW = 4
"""Edges with more columns than this are stored separately, so that narrower ones need no padding."""


_ARRAY, _INT64 = np.ndarray, np.dtype(np.int64)
_ID: Any = np.int64
_LISTS, _INTEGERS = frozenset([list, tuple, range]), frozenset([int, np.int64, np.int32])


class Column(Index):
    """An `Index` whose equal lookups are one object, so that proofs and `.entries` see them as equal."""

    __slots__ = ("_lookups",)  # outside `vars`, so that a program's digest leaves it out
    _lookups: dict[tuple[Any, ...], Affine]

    def __getitem__(self, at: Affine | int) -> Affine:
        if not hasattr(self, "_lookups"):
            self._lookups = {}
        return self._lookups.setdefault(affine(at).key, super().__getitem__(at))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class Formulas(NamedTuple):
    """The formulas of some CSR edges, in terms of `axes`, whose values are stored for each edge.

    `reads` are the index expressions that the edges' ids were computed from, kept so that a path can list the
    input entries that it read.
    """

    axes: tuple[Axis, ...] = ()
    scores: tuple[Formula, ...] = ()
    when: tuple[Formula, ...] = ()
    reads: tuple[Formula, ...] = ()


class Rows(NamedTuple):
    """Row r sets `heads[r]` from `counts[r]` edges. Each column has one entry per edge."""

    heads: Ids
    counts: Ids
    tails: list[Ids]
    labels: list[Ids]
    running: list[Ids]
    values: Sequence[Ids] = ()
    """A column for each axis of the formulas."""
    formulas: Formulas = Formulas()


class RowBuffer:
    """Accumulates rows, with each column as raw int64. Appending must cost little more than a Python call."""

    def __init__(self) -> None:
        self._heads, self._counts = array("q"), array("q")
        self._groups: dict[Layout, list[bytearray]] = {}
        self._runs: list[tuple[int, Layout]] = []
        self._layout: Layout | None = None
        self._columns: list[bytearray] = []

    def fits(self, layout: Layout) -> bool:
        return self._layout in (None, layout) or max(*layout, *(self._layout or ())) <= NARROW

    # Fast paths: each adds one item whose ids are plain integers, or else returns False.

    def append(self, item: Any, layout: Layout, columns: Sequence[Any]) -> bool:
        raw, counts = list[Any](), set[int]()
        for column in columns:
            if type(column) is _ARRAY and column.dtype is _INT64 and column.ndim == 1:
                raw.append(column.tobytes())
                counts.add(len(column))
            elif type(column) in _LISTS or type(column) in _INTEGERS:
                raw.append(ids := _packed(column if type(column) in _LISTS else [column]))
                counts.add(-1 if ids is None else len(ids))
            else:
                return False
        return len(counts) == 1 and -1 not in counts and self._add(item, layout, raw, counts.pop())

    def append_arcs(self, item: Any, tails: Any, labels: Any) -> bool:
        """A fast path for the commonest call, one vector of tails and one of labels: twice as quick."""
        if not (type(tails) is type(labels) is _ARRAY and tails.dtype is labels.dtype is _INT64):
            return False
        if (
            type(item) is not _ID
            or self._layout != (1, 1, 0)
            or not tails.ndim == labels.ndim == 1
            or len(tails) != len(labels)
        ):
            return False
        first, second = self._columns
        first += tails.tobytes()
        second += labels.tobytes()
        self._heads.append(item)
        self._counts.append(len(tails))
        return True

    def append_alternatives(self, item: Any, tails: Any, labels: Any) -> bool:
        """A list of tails for each alternative, and a label for each or none."""
        if type(tails) is not list or not _LISTS.issuperset(map(type, tails)):
            return False
        raw = [*map(_packed, itertools.zip_longest(*tails, fillvalue=MISSING))]
        layout = len(raw), int(labels is not None), 0
        if labels is not None:
            raw.append(_packed(labels) if type(labels) in _LISTS and len(labels) == len(tails) else None)
        return None not in raw and self._add(item, layout, raw, len(tails))

    def _add(self, item: Any, layout: Layout, raw: list[Any], count: int) -> bool:
        if type(item) not in _INTEGERS or (type(item) is int and item.bit_length() > 63):
            return False
        if layout != self._layout and not self._switch(layout):
            return False
        self._heads.append(item)
        self._counts.append(count)
        for stored in reversed(self._columns):
            stored += raw.pop()
        return True

    def extend(self, heads: Ids, count: int, layout: Layout, columns: Sequence[Ids]) -> None:
        """Adds many items with `count` alternatives each. The layout must fit."""
        self._switch(layout)
        for column, ids in zip(self._columns, columns, strict=True):
            column += ids.tobytes()
        self._heads.frombytes(heads.tobytes())
        self._counts.extend([count] * len(heads))

    def _switch(self, layout: Layout) -> bool:
        if layout != self._layout and self.fits(layout):
            self._layout = layout
            self._runs.append((len(self._heads), layout))
            self._columns = self._groups.setdefault(layout, [bytearray() for _ in range(sum(layout))])
        return layout == self._layout

    def rows(self) -> Rows:
        """All rows, with each edge padded to the widest layout. Columns may be views of this buffer."""
        heads, counts = np.array(self._heads, np.int64), np.array(self._counts, np.int64)
        ends = np.concatenate([[0], np.cumsum(np.maximum(counts, 0))])
        run_sizes = np.diff(ends[[row for row, _ in self._runs] + [len(heads)]])
        merged: list[list[Ids]] = [[], [], []]
        for layout, columns in self._groups.items():
            is_mine, stored = np.array([other == layout for _, other in self._runs]), iter(columns)
            for kind, width in zip(merged, layout, strict=True):
                for k in range(width):
                    ids = np.frombuffer(next(stored), np.int64)
                    if len(ids) == ends[-1]:
                        kind[k : k + 1] = [ids]
                    elif len(ids):
                        kind += [np.full(ends[-1], MISSING) for _ in range(k + 1 - len(kind))]
                        kind[k][np.repeat(is_mine, run_sizes)] = ids
        return Rows(heads, counts, merged[0], merged[1], merged[2])


def _packed(ids: Any) -> array[int] | None:
    try:
        return array("q", ids)
    except (TypeError, OverflowError):
        return None


def stage_of(rows: Rows, *more: Rows) -> Stage:
    """The stage whose step is the row. Its ids must have been checked.

    `more` adds alternatives to the same heads, each with a running product of its own.
    """
    is_leaf, row = rows.counts == LEAF, Axis(len(rows.heads))
    clauses = [_clause_of(part, row) for part in (rows, *more)]
    if is_leaf.any():
        clauses.append(Clause((Axis(Index(is_leaf.astype(np.int8))[row]),), leaf=True))
    return Stage(row, (Rule(Operand(BY_ID, (Index(rows.heads)[row],)), (), tuple(clauses)),))


def _clause_of(rows: Rows, row: Axis) -> Clause:
    counts = np.maximum(rows.counts, 0)
    kept: Any = slice(None)
    dropped = np.logical_or.reduce([column == DROPPED for column in rows.tails], initial=False)
    if np.any(dropped) and not rows.running:  # a dropped alternative still extends a running product
        kept = ~dropped
        counts = np.bincount(np.repeat(np.arange(len(counts)), counts)[kept], minlength=len(counts))
    alternative = Axis(Index(counts)[row])
    edge = Column(np.cumsum(counts) - counts)[row] + alternative

    def padded(column: Ids) -> Ids:
        return np.maximum(column, ABSENT) if column.min(initial=0) == MISSING else column

    def operands(columns: list[Ids]) -> tuple[Operand, ...]:
        return tuple(Operand(BY_ID, (Index(padded(column[kept]))[edge],)) for column in columns)

    has_dropped = bool(rows.running and np.any(dropped))
    tails, labels, running = map(operands, (rows.tails, rows.labels, rows.running))

    def values_of(edges: Any, at: Affine) -> Values:
        pairs = zip(rows.formulas.axes, rows.values, strict=True)
        return {axis: Column(column[edges])[at] for axis, column in pairs}

    by_edge = for_conditions = values_of(kept, edge)
    if rows.running and rows.formulas.when:
        # A running product's conditions depend only on the head, so read them at the row's first edge.
        for_conditions = values_of((np.cumsum(counts) - counts).clip(max=counts.sum() - 1), row)
    scores = tuple(x.substitute(by_edge) for x in rows.formulas.scores)
    reads = tuple(x.substitute(by_edge) for x in rows.formulas.reads)
    when = tuple(x.substitute(for_conditions) for x in rows.formulas.when)
    clause = Clause((alternative,), tails, labels, running, has_dropped=has_dropped, when=when, scores=scores)
    return with_reads(clause, reads)


def with_reads(clause: Clause, reads: Sequence[Formula]) -> Clause:
    """Attach `reads` to the first operand's index, after its id, for `.entries`. Kernels ignore them."""
    for kind in ("tails", "labels", "running") if reads else ():
        if operands := getattr(clause, kind):
            first = Operand(BY_ID, (operands[0].index[0], *map(Term, reads)))
            changes: dict[str, Any] = {kind: (first, *operands[1:])}
            return replace(clause, **changes)
    return clause


def reads_of(clause: Clause) -> list[Formula]:
    """What `with_reads` was given."""
    return [x.formula for operand in clause.operands for x in operand.index if isinstance(x, Term)]


def vector_of(operand: Operand) -> Ids:
    """The ids that an operand of an irregular stage looks up."""
    lookup = operand.index[0]
    assert isinstance(lookup, Lookup)
    return np.asarray(lookup.index.values)


def rows_of(stage: Stage) -> list[Rows]:
    """The inverse of `stage_of`, for the ids alone: the formulas stay in the stage's clauses."""

    def vector(lookup: Any) -> Ids:
        return np.asarray(lookup.index.values)

    def columns(operands: tuple[Operand, ...]) -> list[Ids]:
        return [*map(vector_of, operands)]

    (rule,) = stage.rules
    heads = vector_of(rule.head)
    parts = [
        Rows(heads, vector(x.axes[0].stops[0]), columns(x.tails), columns(x.labels), columns(x.running))
        for x in rule.clauses
    ]
    if rule.clauses[-1].leaf:
        parts[0] = parts[0]._replace(counts=np.where(parts.pop().counts, LEAF, parts[0].counts))
    return parts
