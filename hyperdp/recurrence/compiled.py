"""A recurrence as a `Hypergraph` with sizes, and the batch that one call's arguments make of it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import ChartError
from hyperdp.graph import Hypergraph, Items, Labels, Length, Size
from hyperdp.graph.checks.proof import is_provably_valid
from hyperdp.graph.grids import Inputs, tables_of
from hyperdp.graph.hypergraph import input_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Clause, Operand, Rule, Stage, once
from hyperdp.graph.symbolic.affine import INPUTS, SEQUENCE, Affine
from hyperdp.graph.symbolic.formulas import formula
from hyperdp.graph.symbolic.inequalities import atoms_of
from hyperdp.passes.compile.layout import is_repeated, lane_axis
from hyperdp.passes.compile.ordering import order_of
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.recurrence.chart import ROOT, Chart, Reading
from hyperdp.recurrence.expressions import Restart
from hyperdp.recurrence.shapes import Shapes, sizes_in
from hyperdp.recurrence.source import Source
from hyperdp.recurrence.statements import Invocation
from hyperdp.recurrence.values import ArrayView, as_ways
from hyperdp.semirings.semiring import as_float64


class Variant(NamedTuple):
    """What a graph is specialised to: all else about a call is read at run time.

    `constants` are the arguments that are None, a string or a truth value. An integer scalar is a size,
    unless it is `negative`. The sizes that are not `fixed` may differ within a batch.
    """

    constants: tuple[tuple[str, Any], ...] = ()
    negative: frozenset[str] = frozenset()
    fixed: frozenset[str] = frozenset()
    skips_prints: bool = False
    least: int = 0
    """The least value of a size."""


class Compiled:
    """`shapes` has an entry for each argument that is no constant."""

    def __init__(self, source: Source, shapes: Shapes, variant: Variant) -> None:
        self._source, self._shapes, self._variant = source, shapes, variant
        reading = Reading(frozenset(sizes_in(shapes)) & shapes.keys())
        while True:
            try:
                self._read(Chart(reading, variant.skips_prints))
                break
            except Restart as restart:
                (reading,) = restart.args
        self.integers, self.is_cost = reading

    def _read(self, chart: Chart) -> None:
        (integers, is_cost), (constants, negative, fixed, _, least) = chart.reading, self._variant
        scalars = [name for name in self._shapes if name in integers - negative and not self._shapes[name]]
        sizes = {x: (Size if x in fixed else Length)(x, least) for x in (*sizes_in(self._shapes), *scalars)}
        names: dict[str, Any] = dict(constants) | {name: formula(sizes[name]) for name in scalars}
        inputs, labels = dict[str, Any](), dict[str, Any]()
        for name in (name for name in self._shapes if name not in scalars):
            shape, is_whole = tuple(x.over(sizes) for x in self._shapes[name]), name in integers
            (inputs if is_whole else labels)[name] = shape
            table = ArrayView(name, shape, "whole" if is_whole else "real", is_cost and not is_whole)
            names[name] = table if shape else table.at((), "")
        frame = Invocation(self._source, names, chart)
        result = frame.run(self._source.body)
        with frame.blaming(self._source.body[-1]):
            if result is None:
                raise ChartError("a recurrence must return its last item, or a choice among items")
            if isinstance(result, tuple | ArrayView):
                raise ChartError(
                    "a recurrence returns one item or choice; read the rest from .items() of a result"
                )
            stages, root = chart.finish(as_ways(result))
            spaces = Items(**chart.shapes), Labels(**labels)
            every_size = (*sizes.values(), *chart.derived)
            program = Program(*spaces, stages, root, None, Inputs(**inputs), every_size, has_gaps=True)
            self.graph, self._derived = Hypergraph(program, is_checked=True), chart.derived

    @functools.cached_property
    def chart(self) -> Hypergraph:
        """In its quickest order, and as a plain chart, if that is provably valid for all sizes."""
        plain = _as_plain(order_of(self.graph.program, may_guess=False).program)
        is_valid = plain.sizes == self.graph.program.sizes and is_provably_valid(plain)
        return Hypergraph(plain) if is_valid else self.graph

    def sizes_to_fix(self) -> frozenset[str]:
        """Those that number states: a kernel for one value is faster, and a table padded for any is large."""
        program = order_of(self.graph.program, may_guess=True).program
        in_order, states = set[Affine](), set[Affine]()
        for stage in filter(is_repeated, program.stages):
            for rule in stage.rules:
                in_order.update(atoms_of(x for axis in (stage.step, *rule.loops) for x in axis.bounds))
                choices = [axis for clause in rule.clauses for axis in clause.axes]
                for axis in choices + [x for x in [lane_axis(rule)] if choices and x is not None]:
                    states.update(
                        atoms_of(x for x in axis.stops if all(isinstance(y, Size) for y in x.terms))
                    )
        in_loops = set(atoms_of(x for at in program.clauses for axis in at.axes for x in axis.bounds))
        extents = [x for table in program.tables.values() if len(table.shape) > 1 for x in table.shape]
        states.update(x for x in atoms_of(x for x in extents if isinstance(x, Affine)) if x not in in_loops)
        return frozenset(repr(size) for size in states - in_order - self._derived.keys())

    def batch(
        self,
        arrays: Mapping[str, NDArray[Any]],
        room: Mapping[str, int],
        own: Mapping[str, Any],
        count: int | None,
    ) -> Batch:
        """`room` has the sizes as the arrays have them, and `own` those that differ by sequence."""
        program = self.graph.program
        inputs = {name: input_of(program, name, self.scores_of(name, arrays[name])) for name in program.read}
        given: dict[Any, Any] = {
            x: own.get(x.name, room[x.name]) for x in program.sizes if x not in self._derived
        }
        most = {size: room[size.name] for size in given}
        for size, extent in self._derived.items():
            sequences = {} if count is None else {SEQUENCE: np.arange(count)}
            given[size] = np.maximum(extent.evaluate({**given, INPUTS: inputs, **sequences}), 0)
            most[size] = int(given[size].max(initial=0))
        lengths = None
        if any(np.ndim(given[size]) for size in program.lengths):
            lengths = np.empty((count or 0, len(program.lengths)), np.int64)
            for column, size in zip(lengths.T, program.lengths, strict=True):
                column[:] = given[size]
        modes = tuple(
            Mode.PADDED if arrays[name].ndim > len(table.shape) else Mode.SHARED
            for name, table in tables_of(program.labels).items()
        )
        sizes = tuple(most[size] for size in program.sizes)
        return Batch(
            self.graph, sizes, modes, 1 if count is None else count, count is not None, lengths, inputs
        )

    def scores_of(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        """A chart's tables are log scores, so with costs it holds each real argument negated."""
        return np.asarray(-as_float64(array)) if self.is_cost and name not in self.integers else array


def _as_plain(ordered: Program) -> Program:
    """As `ChartBuilder` would have it: an item that is set to 0 is a leaf, and the result is the root."""

    def plain(rule: Rule) -> Rule:
        clauses = [replace(x, origin=None) for x in rule.clauses]
        match clauses:
            case [Clause(axes=(), tails=(), labels=(), when=(), scores=())]:
                clauses = [Clause(leaf=True)]
        return replace(rule, clauses=tuple(clauses))

    stages = [Stage(stage.step, tuple(map(plain, stage.rules))) for stage in ordered.stages]
    shapes = {name: table.shape for name, table in tables_of(ordered.items).items() if name != ROOT}
    (last,), root = stages.pop().rules, Operand("root" if "root" not in shapes else ROOT, ())
    match last.clauses:
        case [Clause(axes=(), tails=[item], labels=(), when=(), scores=())]:
            root = item
        case _:
            shapes[root.grid] = ()
            stages.append(once(replace(last, head=root)))
    return replace(
        ordered, items=Items(**shapes), stages=tuple(stages), root=root, scalars=(), has_gaps=False
    )
