"""How a chart is stored: stages that repeat rules, each a sum of products over affine indices.

    for step in stage.step, for rule in stage.rules, for each point of rule.axes:
        head = sum over clauses and their axes of  tails * labels * running labels

Regular and irregular charts share this form. An irregular run of rows is a stage whose step is
the row and whose indices are lookups into CSR vectors.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hyperdp.graph.affine import Affine, Axis, Extreme

BY_ID = ""
"""In place of a grid's name: the one index is an id in the whole space, or one of the next two."""

DROPPED = -1
"""As a tail, drops the alternative. As a label, weighs one."""

ABSENT = -2
"""Pads an edge that has fewer tails or labels than its neighbours."""


@dataclass(frozen=True, eq=False)
class Operand:
    grid: str
    index: tuple[Affine, ...]

    def uses(self, variable: Affine) -> bool:
        return any(coordinate.uses(variable) for coordinate in self.index)


@dataclass(frozen=True, eq=False)
class Clause:
    """One hyperedge for each point of `axes`. A clause with `running` labels has exactly one axis.

    A `leaf` clause adds one to its head and is not an edge.
    """

    axes: tuple[Axis, ...] = ()
    tails: tuple[Operand, ...] = ()
    labels: tuple[Operand, ...] = ()
    running: tuple[Operand, ...] = ()
    leaf: bool = False
    has_dropped: bool = False

    def prefixes(self) -> tuple[Axis, list[Operand]]:
        """The positions from 0 to the stop of the axis, and the running labels as they are read there."""
        (axis,) = self.axes
        earlier = Axis(Extreme(True, axis.stops))
        indices = (tuple(x.substitute({axis: earlier}) for x in label.index) for label in self.running)
        return earlier, [
            Operand(label.grid, index) for label, index in zip(self.running, indices, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Rule:
    head: Operand
    axes: tuple[Axis, ...]
    clauses: tuple[Clause, ...]

    def expressions(self) -> Iterator[Affine]:
        yield from (bound for axis in self.axes for bound in axis.bounds)
        yield from self.head.index
        for clause in self.clauses:
            yield from (bound for axis in clause.axes for bound in axis.bounds)
            yield from (x for operand in clause.tails + clause.labels + clause.running for x in operand.index)


@dataclass(frozen=True, eq=False)
class Stage:
    step: Axis
    rules: tuple[Rule, ...]


def once(rule: Rule) -> Stage:
    return Stage(Axis(1), (rule,))
