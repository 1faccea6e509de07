"""Variants of a program that have the same edges and other weights. Each is cached on the program."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hyperdp.graph.grids import Labels, tables_of
from hyperdp.graph.program import Program
from hyperdp.graph.rules import ABSENT, BY_ID, Clause, Operand, Rule, Stage
from hyperdp.graph.symbolic.affine import Index
from hyperdp.graph.symbolic.formulas import apply, formula


def conditions_as_scores(program: Program) -> Program:
    """Copy each edge's conditions into its scores, as -inf where they fail.

    The scores are then right when they are evaluated on other tables too.
    """

    def guarded(rule: Rule, clause: Clause) -> Clause:
        if not (conditions := rule.when + clause.when):
            return clause
        allowed = functools.reduce(operator.and_, conditions)
        scores = clause.scores or (formula(0.0),)
        return replace(clause, scores=tuple(apply("where", allowed, x, -math.inf) for x in scores))

    if "conditions as scores" not in program.memo:
        program.memo["conditions as scores"] = replace(program, stages=_each_clause(program, guarded))
    return program.memo["conditions as scores"]  # type: ignore[no-any-return]


def gain_of(name: str) -> str:
    return f"gain of {name}"


def with_item_labels(program: Program, names: tuple[str, ...]) -> Program:
    """Add a table `gain_of(name)` for each of these grids, whose entry weighs every edge into its item."""
    items = tables_of(program.items)
    shapes = {name: table.shape for name, table in tables_of(program.labels).items()}
    labels = Labels(**shapes, **{gain_of(name): items[name].shape for name in names})

    def labelled(rule: Rule, clause: Clause) -> Clause:
        grid, index = rule.head.grid, rule.head.index
        if grid == BY_ID:
            heads, ids = index[0].index.values, np.full(len(index[0].index), ABSENT)  # type: ignore[attr-defined]
            for name in names:
                mine = items[name].holds(heads)
                ids[mine] = heads[mine] - items[name].start + tables_of(labels)[gain_of(name)].start
            return replace(clause, labels=(*clause.labels, Operand(BY_ID, (Index(ids)[index[0].at],))))  # type: ignore[attr-defined]
        return (
            replace(clause, labels=(*clause.labels, Operand(gain_of(grid), index)))
            if grid in names
            else clause
        )

    if (key := ("item labels", names)) not in program.memo:
        stages = _each_clause(program, labelled)
        program.memo[key] = variant = replace(program, labels=labels, stages=stages)
        vars(variant)["sizes"] = program.sizes
    return program.memo[key]  # type: ignore[no-any-return]


def _each_clause(program: Program, change: Callable[[Rule, Clause], Clause]) -> tuple[Stage, ...]:
    def changed(rule: Rule) -> Rule:
        return replace(rule, clauses=tuple(change(rule, clause) for clause in rule.clauses))

    return tuple(Stage(stage.step, tuple(map(changed, stage.rules))) for stage in program.stages)
