"""The values of a formula at arrays of points, by NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from hyperdp.graph.symbolic.affine import INPUTS, SEQUENCE, Bindings
from hyperdp.graph.symbolic.operators import OPERATORS

if TYPE_CHECKING:
    from hyperdp.graph.symbolic.formulas import Formula


def evaluated(found: Formula, bindings: Bindings) -> Any:
    """Evaluate a formula. A read out of range is clamped and gives garbage, which a condition may discard."""
    done: dict[int, Any] = {}

    def visit(node: Formula) -> Any:
        if id(node) not in done:
            is_operator = node.op in OPERATORS
            done[id(node)] = (
                OPERATORS[node.op](*map(visit, node.args)) if is_operator else _leaf_value(node, bindings)
            )
        return done[id(node)]

    with np.errstate(all="ignore"):
        return visit(found)


def _leaf_value(node: Formula, bindings: Bindings) -> Any:
    if node.op == "number":
        return node.args[0]
    if node.op == "index":
        return node.args[0].evaluate(bindings)
    if node.op == "sum":
        return _sum_value(node, bindings)
    entry = node.args[0]
    table = bindings[INPUTS][entry.grid if node.op == "read" else (entry.grid, "other")]
    if not table.size:
        return table.dtype.type(0)
    index = [x.evaluate(bindings) for x in entry.index]
    index = [bindings[SEQUENCE], *index] if table.ndim > len(index) else index
    return table[tuple(np.minimum(np.maximum(x, 0), n - 1) for x, n in zip(index, table.shape, strict=True))]


def _sum_value(node: Formula, bindings: Bindings) -> Any:
    axis, body = node.args
    start, count = axis.span(bindings)
    found: Any = np.int64(0) if node.kind == "whole" else np.float64(0)
    for k in range(int(np.max(count, initial=0))):
        found = found + np.where(k < count, body.evaluate({**bindings, axis: start + k}), 0)
    return found
