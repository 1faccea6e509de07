"""The fine tests of hazards in a kernel, for large integer inputs.

The search is itself a chart: one item, with an alternative for each point that solves a hazard.
"""

from __future__ import annotations

import numpy as np

from hyperdp.graph import Hypergraph, Items, Labels
from hyperdp.graph.checks.hazards import Hazard
from hyperdp.graph.grids import tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import Clause, Operand, Rule, once
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, Opaque, affine
from hyperdp.graph.symbolic.formulas import Formula, Term, apply, formula
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.parts import run_batch
from hyperdp.passes.runtime.schedule import Inputs, routine_for
from hyperdp.semirings import LogViterbi

FEW_ENTRIES = 2**14
"""NumPy searches inputs of up to this size in less time than a kernel takes to compile."""


class _NotPlain(Exception):
    """A hazard has a term other than an entry of an integer input."""


def have_no_solution(hazards: tuple[Hazard, ...], batch: Batch) -> bool:
    """Whether a kernel shows that, for every sequence. False leaves the question open."""
    program = batch.graph.program
    inputs = {name: batch.inputs[name] for name in tables_of(program.inputs)}
    if sum(x.size for x in inputs.values()) <= FEW_ENTRIES:
        return False
    if hazards not in program.memo:
        program.memo[hazards] = _chart_of(hazards, program)
    graph = program.memo[hazards]
    # An input may bound a loop, so one that is far out of range could keep the kernel busy for ever.
    if graph is None or any(
        max(x.max(initial=0), -x.min(initial=0)) > 2 * sum(batch.sizes) for x in inputs.values()
    ):
        return False
    sizes = tuple(batch.sizes[[*program.sizes].index(x)] for x in graph.program.sizes)
    columns = [program.lengths.index(x) for x in graph.program.lengths]
    lengths = None if batch.lengths is None else np.ascontiguousarray(batch.lengths[:, columns])
    search = Batch(graph, sizes, (), batch.count, batch.is_batched, lengths, inputs)
    vars(search)["may_guess"] = False
    ports: Inputs = tuple(("input", name, search.mode_of(name, x)) for name, x in inputs.items())
    totals = np.zeros((batch.count, Total.ROOT + 1))
    run_batch(
        routine_for(search, LogViterbi, "total", (), (), (), [], ports, ()),
        search,
        [*inputs.values(), totals],
        None,
        0,
    )
    return not totals[:, Total.EXISTS].any()


def _chart_of(hazards: tuple[Hazard, ...], program: Program) -> Hypergraph | None:
    try:
        found = Operand("found", ())
        rule = Rule(found, (), tuple(_clause_of(x, program) for x in hazards))
    except _NotPlain:
        return None
    chart = Program(Items(found=()), Labels(), (once(rule),), found, None, program.inputs, program.sizes)
    return Hypergraph(chart, is_checked=True)


def _clause_of(hazard: Hazard, program: Program) -> Clause:
    """Each index is clamped to its input, so that the search itself needs no check."""
    if hazard.closely is None:
        raise _NotPlain
    axes: dict[Affine, Axis] = {}

    def clamped(x: Affine) -> Affine:
        return sum((safe(atom) * c for atom, c in x.terms.items()), affine(x.constant))

    def safe(atom: Affine) -> Affine:
        if not isinstance(atom, Opaque):
            return axes.get(atom, atom)
        if not isinstance(atom, Term) or atom.formula.op != "read":
            raise _NotPlain
        entry = atom.formula.args[0]
        pairs = zip(entry.index, program.tables[entry.grid].shape, strict=True)
        index = (apply("max", apply("min", clamped(x), extent - 1), 0).as_index() for x, extent in pairs)
        return Term(Formula("read", (Operand(entry.grid, tuple(index)),), "whole"))

    for axis in hazard.closely[0]:
        starts, stops = (tuple(map(clamped, bounds)) for bounds in (axis.starts, axis.stops))
        axes[axis] = Axis(Extreme(False, starts), Extreme(True, stops), name=axis.name)
    return Clause(tuple(axes.values()), when=tuple(formula(clamped(x)) >= 0 for x in hazard.closely[1]))
