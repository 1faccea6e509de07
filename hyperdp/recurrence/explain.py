"""`f.explain`: how each line of a recurrence is run, in words."""

from __future__ import annotations

import itertools
import linecache
import re
from collections.abc import Iterator, Sequence

from hyperdp.graph.rules import Operand, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis
from hyperdp.models.core.distribution import Distribution
from hyperdp.passes.compile.layout import is_repeated, lane_axis
from hyperdp.passes.compile.lowering import Lowering
from hyperdp.passes.compile.plan import Plan, plan_for
from hyperdp.passes.kernels.shapes import Block, Dense, Sliding, Window

_METHODS = {
    Dense: "a vector times a table that every step reuses",
    Sliding: "a running product that slides with the step, with the cut-off",
    Window: "a moving window, in constant time a step",
}


class Explanation(str):
    """Text that a prompt or a notebook shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def explained(name: str, model: Distribution[object]) -> Explanation:
    batch = model.batch
    plan = plan_for(batch.graph, batch.sizes, may_guess=batch.may_guess)
    sizes = ", ".join(f"{size} = {n}" for size, n in zip(batch.graph.program.sizes, batch.sizes, strict=True))
    lines = [f"{name}{f', with {sizes}' if sizes else ''}"]
    if not batch.may_guess:
        lines.append("For these inputs an inner loop reads items that it sets itself, so it runs in order.")
    for stage in plan.stages:
        parts = itertools.groupby(zip(stage.stage.rules, stage.shape.blocks, strict=True), _assignment)
        for _, group in parts:
            *borders, (rule, block) = sorted(group, key=lambda x: not any(y.when for y in x[0].clauses))
            if rule.head.grid.startswith("(size"):  # it is there only so that an extent is checked
                continue
            file, _, number = rule.head.where.rpartition(":")
            lines += ["", f"line {number}: {linecache.getline(file, int(number)).strip() or rule.head.grid}"]
            lines += [f"  {topic + ':':<9}{text}" for topic, text in _topics(plan, stage, rule, block)]
            lines[-1] += "; the items at the borders apart" * bool(borders)
    return Explanation("\n".join(lines))


def _assignment(part: tuple[Rule, Block]) -> tuple[str, str]:
    return part[0].head.where, part[0].head.grid


def _topics(plan: Plan, stage: Lowering, rule: Rule, block: Block) -> Iterator[tuple[str, str]]:
    in_order = [stage.stage.step] * is_repeated(stage.stage) + list(rule.loops)
    parts = [f"{_span(axis)} in order" for axis in in_order] + [
        f"{_span(axis)} together" for axis in rule.axes
    ]
    yield "order", "; ".join(parts) or "once"
    yield "lanes", _lanes(rule, block, in_order)
    yield "storage", _storage(plan, rule.head)
    yield "method", _method(rule, block)


def _name(axis: Axis) -> str:
    """As the user would write it. A loop that counts down is an axis over its negative."""
    return _tidy(axis.name).removeprefix("-")


def _tidy(text: str) -> str:
    text = re.sub(r"(\b\d+) (?=[\w(])", r"\1 * ", text)
    return re.sub(r"\(-([\w *]+) \+ (\w+)\)", r"(\2 - \1)", text)


def _span(axis: Axis) -> str:
    def bound(options: Sequence[Affine], extreme: str) -> str:
        texts = [_tidy(repr(x)) for x in options]
        return texts[0] if len(options) == 1 else f"{extreme}({', '.join(texts)})"

    if axis.name.startswith("-"):
        first, last = bound([-x for x in axis.starts], "min"), bound([-x for x in axis.stops], "max")
        return f"{_name(axis)} in range({first}, {last}, -1)"
    return f"{_name(axis)} in range({bound(axis.starts, 'max')}, {bound(axis.stops, 'min')})"


def _lanes(rule: Rule, block: Block, in_order: list[Axis]) -> str:
    if (lane := lane_axis(rule)) is not None and block.lane is not None:
        scattered = (
            "" if block.head.at.stride(block.lane.name) == 1 else ", which are not neighbours in storage"
        )
        return f"{block.width} items at a time along {_name(lane)}{scattered}"
    if rule.axes:
        reason = f"the choices for each {_name(rule.axes[-1])} have their own range, or lie closer together"
    elif in_order:
        reason = f"each turn of {_name(in_order[-1])} may need an item of an earlier one"
    else:
        reason = "it sets one item"
    choices = [_name(clause.axes[-1]) for clause in rule.clauses if clause.axes and not clause.running]
    if choices:
        return f"along the choices of {', '.join(dict.fromkeys(choices))}; not along items, since {reason}"
    return f"not vectorised, since {reason}"


def _storage(plan: Plan, head: Operand) -> str:
    place = plan.layout.items[head.grid]
    if not place.shape:
        return "one cell"
    name = head.grid if head.grid.isidentifier() else "a grid of its own for the first of two choices"
    blank = ", all forbidden at first since some that are read may never be set" if plan.has_gaps else ""
    layout = (
        "by diagonals" + (f" from {place.band[0]:,} to {place.band[1]:,}" if place.band else "")
        if place.is_sheared
        else f"with axis {place.order[-1]} innermost"
    )
    return f"{name}, {layout}: {place.size:,} cells{blank}"


def _method(rule: Rule, block: Block) -> str:
    parts = [_METHODS.get(type(block.shortcut), "each alternative in turn")]
    if block.shortcut is None and any(clause.running for clause in rule.clauses):
        parts.append("a sum as a running product, without the cut-off")
    if any(clause.scores for clause in rule.clauses):
        parts.append("scores computed in the kernel")
    if conditions := [*rule.when, *(x for clause in rule.clauses for x in clause.when)]:
        parts.append(f"{len(conditions)} condition{'s' * (len(conditions) > 1)} tested in the kernel")
    return "; ".join(parts)
