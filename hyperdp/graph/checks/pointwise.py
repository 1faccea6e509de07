"""Checks a chart of known sizes and inputs point by point, and names what is wrong with it."""

from __future__ import annotations

import linecache
import re
from collections.abc import Callable, Iterator

import numpy as np

from hyperdp.errors import ChartError, InputError, TooLargeError
from hyperdp.graph.checks.demands import Demand, Region, demands_of
from hyperdp.graph.grids import describe, shapes_of
from hyperdp.graph.listing import Listing
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rules import ABSENT, BY_ID, Clause, Operand, Rule, placed
from hyperdp.graph.symbolic.affine import Bindings, Lookup
from hyperdp.graph.symbolic.formulas import LARGEST_SCORE, Formula, Term

_MOST_EDGES = 10**11
"""Checking this many takes about an hour."""

_STAND_IN = re.compile(r"\(choice \d+ for (\w+|\(result\))\)")
"""Matches the name of a compiler-made helper grid, so that messages can name the user's grid instead."""


def located(where: str, message: str) -> str:
    """Add the file, the line number and the source line to a message, if they are known."""
    message = _STAND_IN.sub(r"\1", message)
    if not where:
        return message
    file, _, line = where.rpartition(":")
    text = linecache.getline(file, int(line)).strip()
    return f"{where}: {message}" + (f"\n    line {line}: {text}" if text else "")


def check_demands(program: Program, bindings: Bindings) -> None:
    """Raise for an index out of range. This must run first, since formulas read garbage at such an index."""
    for demand in demands_of(program):
        rule, region, condition, subject, _ = demand
        for points in _points_of(region, bindings):
            if len((wrong := points.where([~condition])).source):
                where = getattr(subject, "where", "") or rule.head.where
                fault = _unmet(demand, wrong, bindings) + _setting(rule, wrong, subject)
                raise ChartError(located(where, fault))


def _unmet(demand: Demand, wrong: Points, bindings: Bindings) -> str:
    subject = demand.subject
    if isinstance(subject, Term):
        return f"{subject} is {_first(subject.formula, wrong)}; a term of an index must be within ±2**40"
    if isinstance(subject, Formula):
        return f"{subject} is undefined where the last operand is {_first(subject.args[-1], wrong)}"
    assert demand.space is not None
    shape = shapes_of(demand.space, bindings)[subject.grid]
    return f"{_entry(subject, wrong)} is out of range: {subject.grid} has shape {shape}"


def check_scores(program: Program, bindings: Bindings, tables: tuple[str, ...]) -> None:
    """Raise for a score in use that is NaN or (nearly) +inf: a computed one, or an entry of `tables`."""
    for _, rule, clause, axes, _ in placed(program.stages):
        regions = [(axes, clause.labels, clause.scores)]
        if clause.running:
            earlier, prefixes = clause.prefixes()
            regions.append(((*axes[:-1], earlier), tuple(prefixes), ()))
        for nest, labels, computed in regions:
            reads = [Formula("read", (x,), "real") for x in labels if x.grid in tables]
            for points in _points_of(Region(nest, rule.when + clause.when), bindings):
                for score in (*reads, *computed):
                    _require_valid(score, points, rule)


def _require_valid(score: Formula, points: Points, rule: Rule) -> None:
    if len((wrong := points.where([~(score < LARGEST_SCORE)])).source):
        entries = [x.args[0] for x in score.nodes if x.op == "read" and _is_bound(x, wrong)]
        names = ", ".join(dict.fromkeys(_entry(x, wrong) for x in entries))
        value = "NaN" if np.isnan(_first(score, wrong)) else "infinitely good, or nearly"
        fault = f"a score{f' that reads {names}' if names else ''} is {value}"
        where = next((x.where for x in entries), "") or rule.head.where
        raise InputError(located(where, fault + _setting(rule, wrong, None)))


def check(program: Program, listing: Listing, name: Callable[[int], str]) -> None:
    """Raise unless each item is set once, before any use, and every index lies in its grid."""
    if not listing.count:
        raise ChartError("the chart sets no item")
    twice = listing.node_of_item[listing.item_of_node] != np.arange(listing.count)
    if twice.any():
        item = listing.item_of_node[twice.argmax()]
        again = listing.rule_of(listing.node_of_item[item])
        advice = "; write all of its alternatives in one assignment" if again.head.where else ""
        raise ChartError(located(again.head.where, f"{name(item)} is set twice{advice}"))
    if listing.may_have(_MOST_EDGES) and (edges := listing.first_edge[-1]) > _MOST_EDGES:
        raise TooLargeError(
            f"the chart is not proved valid, and checking it would take {edges:,} edges one by one; "
            f"the most is {_MOST_EDGES:,}"
        )
    steps = [stage.step for stage in program.stages for _ in stage.rules]
    for step, (rule, heads) in zip(steps, listing.rules, strict=True):
        if rule.head.grid == BY_ID and _rows_are_in_order(rule, heads, listing):
            continue
        # The heads of one rule at one step are set together, so none of them may read another.
        turns = [heads.bindings[axis] for axis in (step, *rule.loops)]
        is_first = np.logical_or.reduce([np.diff(at, prepend=at[:1] - 1) != 0 for at in turns])
        earliest = np.maximum.accumulate(np.where(is_first, heads.source, 0))
        rows = heads._replace(source=np.arange(len(earliest)))
        for clause in rule.clauses:
            for points in rows.in_chunks(clause.axes, clause.when):
                for label in clause.labels + clause.running:
                    points.ids(label, listing.labels)
                for tail in clause.tails:
                    items = points.ids(tail, listing.items)
                    nodes = listing.node_of_item[items]
                    is_missing = (items >= 0) & (nodes < 0) & (not program.has_gaps)
                    if (early := is_missing | (nodes >= earliest[points.source])).any():
                        user = listing.item_of_node[heads.source[points.source[early.argmax()]]]
                        fault = f"{name(items[early.argmax()])} is used before it is set, by {name(user)}"
                        if user == items[early.argmax()]:
                            fault += "; an item is set once, from all of its alternatives, and never updated"
                        raise ChartError(located(tail.where, fault))
            if clause.running and rule.head.grid != BY_ID:
                _check_prefixes(clause, rows, listing)


def _points_of(region: Region, bindings: Bindings) -> Iterator[Points]:
    return Points.one(bindings).in_chunks(*region)


def _first(found: Formula, points: Points) -> float:
    return points.take(slice(1)).values(found).item()  # type: ignore[no-any-return]


def _entry(entry: Operand, points: Points) -> str:
    return describe(entry.grid, [points.take(slice(1)).values(x).item() for x in entry.index])


def _is_bound(found: Formula | Operand, points: Points) -> bool:
    indices = found.index if isinstance(found, Operand) else found.indices()
    return all(variable in points.bindings for x in indices for variable in x.variables())


def _setting(rule: Rule, points: Points, subject: object) -> str:
    head = rule.head
    is_known = subject is not head and head.grid != BY_ID and head.index and _is_bound(head, points)
    return f", in setting {_entry(head, points)}" if is_known else ""


def _rows_are_in_order(rule: Rule, heads: Points, listing: Listing) -> bool:
    """Fast check for CSR, whose ids are known to be in range: each row's last tail precedes its head."""
    nodes = listing.node_of_every_item.astype(np.int32 if listing.count < 2**31 else np.int64)
    nodes[np.flatnonzero(listing.node_of_every_item[:ABSENT] < 0)] = listing.count
    for clause in rule.clauses:
        counts = heads.extent(clause.axes[0])[1]
        starts = (np.cumsum(counts) - counts)[counts > 0]
        columns = [x.index.values for tail in clause.tails for x in tail.index if isinstance(x, Lookup)]
        if len(starts) and not all(
            (np.maximum.reduceat(nodes.take(x), starts) < heads.source[counts > 0]).all() for x in columns
        ):
            return False
    return True


def _check_prefixes(clause: Clause, heads: Points, listing: Listing) -> None:
    """A running product reads from position 0, even where its axis starts later."""
    if any(start.terms or start.constant > 0 for start in clause.axes[0].starts):
        earlier, prefixes = clause.prefixes()
        for points in heads.in_chunks([earlier], clause.when):
            for label in prefixes:
                points.ids(label, listing.labels)
