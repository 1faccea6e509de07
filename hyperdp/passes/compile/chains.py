"""Recognises a chart that is one chain of states, whoever wrote it, so that time can run in lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hyperdp.graph.program import Program
from hyperdp.graph.rules import Operand, Placed
from hyperdp.graph.symbolic.affine import Affine, Axis, affine
from hyperdp.graph.symbolic.conditions import undecided


class Chain(NamedTuple):
    """The clauses and the tables of this chart, where `leaves` are items that weigh one:

    state[0, s] = leaves + initial[s] + emission[0, s]
    state[t, s] = max over r of state[t - 1, r] + transition[r, s] + emission[t, s]
    root        = max over s of state[T - 1, s] + final[s]
    """

    leaves: list[Placed]
    opening: Placed
    step: Placed
    closing: Placed
    emission: str
    transition: str
    is_transposed: bool
    """Whether the transition is read as [s, r]."""
    initial: list[str]
    final: list[str]


def chain_of(program: Program) -> Chain | None:
    """For a program in its compiled order. `initial` and `final` may each be any number of tables."""
    if "chain" not in program.memo:
        program.memo["chain"] = _chain_of(program)
    return program.memo["chain"]  # type: ignore[no-any-return]


def _chain_of(program: Program) -> Chain | None:
    if len(program.lengths) != 1 or program.read or program.has_scores or len(program.clauses) < 3:
        return None
    (T,), (*leaves, opening, step, closing) = program.lengths, program.clauses
    if len(program.stages) != len(program.clauses) or not all(_is_plain(x, T) for x in program.clauses):
        return None
    if any(x.clause.operands or x.rule.head.index or len(x.axes) > 1 for x in leaves):
        return None
    shapes = [
        (len(x.rule.axes), len(x.clause.axes), x.axes[0].has_one_value) for x in (opening, step, closing)
    ]
    if shapes != [(1, 0, True), (1, 1, False), (0, 1, True)]:
        return None
    (_, first), (t, s, r), (_, last) = opening.axes, step.axes, closing.axes
    state, N = step.rule.head.grid, s.stops[0]
    emission, straight, transposed = (_at(step.clause.labels, *x) for x in ((t, s), (r, s), (s, r)))
    initial, final = _at(opening.clause.labels, first), _at(closing.clause.labels, last)
    tables = [*emission, *straight, *transposed, *initial, *final]
    is_chain = (
        all(_runs(axis, 0, N) for axis in (first, s, r, last))
        and _runs(t, 1, T)
        and [_at([opening.rule.head], 0, first), _at([step.rule.head], t, s)] == [[state]] * 2
        and [_at(step.clause.tails, t - 1, r), _at(closing.clause.tails, T - 1, last)] == [[state]] * 2
        and len(step.clause.tails) == len(closing.clause.tails) == len(emission) == 1
        and [x.grid for x in opening.clause.tails] == [x.rule.head.grid for x in leaves]
        and _at(opening.clause.labels, 0, first) == emission
        and [len(x.clause.labels) for x in (opening, step, closing)] == [1 + len(initial), 2, len(final)]
        and len(straight + transposed) == 1
        and sorted(tables) == sorted(program.tables)
        and all(x.key in (T.key, N.key) for name in tables for x in map(affine, program.tables[name].shape))
        and not N.uses(T)
        and (program.root is None or program.root.key == closing.rule.head.key)
    )
    if not is_chain:
        return None
    (transition,) = straight + transposed
    return Chain(leaves, opening, step, closing, emission[0], transition, not straight, initial, final)


def _is_plain(at: Placed, length: Affine) -> bool:
    is_unconditional = undecided(at.rule.when + at.clause.when, [length - 1]) == ()
    return is_unconditional and not (at.rule.loops or at.clause.running)


def _at(operands: Sequence[Operand], *index: Affine | int) -> list[str]:
    """The grids of the operands that have this index."""
    return [x.grid for x in operands if x.key[1:] == tuple(affine(y).key for y in index)]


def _runs(axis: Axis, start: int, stop: Affine) -> bool:
    return [x.key for x in axis.bounds] == [affine(start).key, stop.key] and len(axis.starts) == 1
