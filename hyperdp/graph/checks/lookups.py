"""Checks that formulas read each `Index` within its range, since kernels do not."""

from __future__ import annotations

from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.symbolic.affine import Affine, Bindings, Lookup
from hyperdp.graph.symbolic.calculus import branches
from hyperdp.graph.symbolic.formulas import Formula, Term


def check_lookups(program: Program, bindings: Bindings) -> None:
    """Check the lookups in formulas. Those in indices and bounds are checked when edges are listed."""
    if not any(isinstance(atom, Lookup) for atom in program.atoms):
        return
    for _, rule, clause, axes, _ in program.clauses:
        if clause.formulas:
            outer = axes[: len(axes) - len(clause.axes)]
            for heads in Points.one(bindings).in_chunks(outer, rule.when):
                for edges in heads.in_chunks(clause.axes, clause.when):
                    for score in clause.scores:
                        _look_up(score, edges)


def _look_up(found: Formula | Affine, points: Points) -> None:
    """Evaluating a lookup raises if it is out of range."""
    if isinstance(found, Affine):
        for atom in found.terms:
            if isinstance(atom, Term):
                _look_up(atom.formula, points)
            elif isinstance(atom, Lookup):
                points.values(atom)
        return
    leaves = found.args[0].bounds if found.op == "sum" else () if found.parts else found.indices()
    for index in leaves:
        _look_up(index, points)
    for k, inner in branches(found, points):
        _look_up(found.args[k], inner)
