"""Sorts what a builder's `set` and `set_t` are given into tails, labels, scores and conditions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hyperdp.errors import ChartError
from hyperdp.graph.building.numbering import Numbering
from hyperdp.graph.building.strided import StridedClause, block_of
from hyperdp.graph.grids import Factors, Grid, When, factors_of
from hyperdp.graph.rows import Ids, Layout
from hyperdp.graph.symbolic.formulas import Formula, real


def block_for(
    numberings: tuple[Numbering, Numbering],
    head: Grid | Ids,
    layout: Layout,
    given: list[Any],
    extents: tuple[Any, ...],
    formulas: list[Any],
) -> StridedClause | None:
    """The call as a `StridedClause`, or None unless the head and every operand are evenly spaced ids."""
    items, labels = numberings
    tails = [items.view(f"tail {k}", x) for k, x in enumerate(given[: layout[0]])]
    plain, running = (
        [labels.view("labels", x) for x in part if isinstance(x, Grid) or x.ndim or x != -1]
        for part in (given[layout[0] : layout[0] + layout[1]], given[layout[0] + layout[1] :])
    )
    grids = [x for x in (*tails, *plain, *running) if isinstance(x, Grid)]
    if not isinstance(head, Grid) or len(grids) < len(tails) + len(plain) + len(running):
        return None
    scores = tuple(real(x) for x in formulas if isinstance(x, Formula))
    conditions = tuple(x.condition for x in formulas if isinstance(x, When))
    return block_of(head, grids, extents, len(tails), len(plain))._replace(scores=scores, when=conditions)


def without_formulas(layout: Layout, columns: Sequence[Any]) -> tuple[Layout, tuple[Any, ...], list[Any]]:
    """Split the arguments into tails and labels, with their layout, and computed scores and conditions."""
    formulas = [x for x in columns if isinstance(x, Formula | When)]
    if any(isinstance(x, Formula | When) for x in columns[: layout[0]]):
        raise ChartError("a tail is an item; a computed score or a condition goes among the labels")
    for x in formulas:
        if isinstance(x, Formula) and x.op == "read" and x.kind == "whole":
            raise ChartError(
                f"{x} is an integer input, and no label: index a grid with it, as in ids.table[{x}], "
                f"or make it a score, as in 1.0 * {x}"
            )
    others = tuple(x for x in columns if not isinstance(x, Formula | When))
    return (layout[0], layout[1] - len(formulas), layout[2]), others, formulas


def is_list(value: Any) -> bool:
    return (isinstance(value, Sequence) and not isinstance(value, When)) or getattr(value, "ndim", 0) > 0


def label_of_each(labels: Any, count: int) -> list[Factors]:
    """One `Factors` for each alternative of `set`."""

    def spread(column: Any) -> list[Any]:
        if not is_list(column):
            return [column] * count
        if len(column) != count:
            raise ChartError(f"labels has {len(column)} entries for {count} alternatives")
        return list(column)

    if not isinstance(labels, Factors):
        return [factors_of(label) for label in spread(labels)]
    plain, running = ([spread(column) for column in kind] for kind in labels)
    return [Factors(tuple(c[k] for c in plain), tuple(c[k] for c in running)) for k in range(count)]
