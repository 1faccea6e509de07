"""Turns a sum of scores that grows by one term with each alternative into a running product."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hyperdp.graph.rules import Clause
from hyperdp.graph.symbolic.affine import Affine, Axis, Extreme, Opaque
from hyperdp.graph.symbolic.conditions import tightened, with_axis
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.graph.symbolic.inequalities import System, atoms_of, axis_of, implies, within


def addends(score: Formula, is_negated: bool = False) -> Iterator[Formula]:
    """Flatten a score into its signed terms. A sum over an axis is distributed over its terms."""
    if score.kind == "real" and score.op in ("+", "-", "negative"):
        for k, part in enumerate(score.args):
            yield from addends(part, is_negated != (score.op == "negative" or (score.op == "-" and k == 1)))
    elif score.kind == "real" and score.op == "sum":
        yield from (Formula("sum", (score.args[0], x), "real") for x in addends(score.args[1], is_negated))
    else:
        yield -score if is_negated else score


def with_running(clause: Clause, given: System, only_entries: bool) -> Clause:
    """Rewrite a clause's growing sums as running products, with alternatives from shortest to longest.

    `given` holds at each of the rule's heads. With `only_entries`, it rewrites only sums of table entries
    whose shortest has one term, since a graph can store those as running labels.
    """
    sums = [x for x in clause.scores if x.op == "sum" and x.kind == "real"]
    if not sums or clause.running or len(clause.axes) != 1:
        return clause
    bounded = tightened(clause)
    (old,) = bounded.axes
    if any(x.uses(old) for x in bounded.when) or any(isinstance(x, Opaque) for x in atoms_of(old.bounds)):
        return clause
    for score in bounded.scores:
        last = _last_position(score)
        if last is None or abs(sign := last.terms.get(old, 0)) != 1:
            continue
        position = Axis(0)
        value = (position - (last - old * sign)) * sign
        new = axis_of([x.substitute({old: value}) for x in within([old])], position, old.name)
        if new is None or not implies(given + within([new]), new):
            continue
        if only_entries and not all(implies(given, -start) for start in new.starts):
            continue
        new = Axis(0, Extreme(True, new.stops), name=new.name) if only_entries else new
        moved = with_axis(bounded, old, new, value.substitute({position: new}))
        terms = [_term_at(x, new) for x in moved.scores]
        terms = [None if only_entries and x is not None and x.op != "read" else x for x in terms]
        running = tuple(x.args[0] if only_entries else x for x in terms if x is not None)
        if running:
            scores = tuple(x for x, term in zip(moved.scores, terms, strict=True) if term is None)
            return replace(moved, scores=scores, running=running)
    return clause


def _last_position(score: Formula) -> Affine | None:
    """The number of terms in a sum, less one."""
    if score.op != "sum" or score.kind != "real" or len(score.args[0].bounds) != 2:
        return None
    start, stop = score.args[0].bounds
    last: Affine = stop - start - 1
    return None if any(isinstance(atom, Opaque) for atom in last.terms) else last


def _term_at(score: Formula, axis: Axis) -> Formula | None:
    """The term that alternative `axis` adds to the previous one's sum; None unless the sums are nested."""
    last = _last_position(score)
    if last is None or last.key != axis.key:
        return None
    summed, body = score.args
    position = Axis(0)
    for value in summed.starts[0] + position, summed.stops[0] - 1 - position:
        if not (term := body.substitute({summed: value})).uses(axis):
            return term.substitute({position: axis})  # type: ignore[no-any-return]
    return None
