"""Rules stated on strided views of grids: broadcasting, and conversion of view dimensions to axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hyperdp.errors import ChartError
from hyperdp.graph.grids import Grid
from hyperdp.graph.rules import Clause, Operand, Rule
from hyperdp.graph.symbolic.affine import Affine, Axis, Lookup, affine, options_of
from hyperdp.graph.symbolic.formulas import Formula, Term


class Walk(NamedTuple):
    """The strides of an operand: its step through its grid along each dimension of a block."""

    grid: str
    directions: tuple[tuple[int, ...], ...]


class Pattern(NamedTuple):
    """What all iterations of a repeated block share. `walks` lists head, tails, labels, running labels."""

    walks: tuple[Walk, ...]
    head_rank: int
    tails: int
    labels: int
    leaf: bool


class StridedClause(NamedTuple):
    """One clause for an array of heads. A dimension beyond the heads' holds the alternatives."""

    pattern: Pattern
    extents: tuple[Any, ...]
    origins: tuple[tuple[Any, ...], ...]
    scores: tuple[Formula, ...] = ()
    when: tuple[Formula, ...] = ()


def broadcast(
    heads: tuple[Any, ...], shapes: Sequence[tuple[Any, ...]], names: Sequence[str]
) -> tuple[Any, ...]:
    """The shape of the heads, then the number of alternatives unless all operands are scalars."""
    count: Any = None
    for name, shape in zip(names, shapes, strict=True):
        if not shape:
            continue
        if len(shape) != len(heads) + 1:
            raise ChartError(_rank_message(name, shape, heads))
        count = shape[-1] if count is None or _same(count, 1) else count
        if not all(_same(a, 1) or _same(a, b) for a, b in zip(shape, (*heads, count), strict=True)):
            raise ChartError(f"{name} has shape {shape}, which does not broadcast to {(*heads, count)}")
    return heads if count is None else (*heads, count)


def _rank_message(name: str, shape: tuple[Any, ...], heads: tuple[Any, ...]) -> str:
    if not heads:
        return f"{name} has shape {shape}; for one item it must be a scalar or have one entry per alternative"
    return (
        f"{name} has shape {shape}; for items of shape {heads} it must be a scalar or have exactly one more "
        "axis, the alternatives. Write [:, None] for one alternative per item, or [None, :] for "
        "alternatives that all items share"
    )


def _same(a: Any, b: Any) -> bool:
    if type(a) is int and type(b) is int:
        return a == b
    first, second = ({(x.constant, frozenset(x.terms.items())) for x in options_of(n, True)} for n in (a, b))
    return first == second


def block_of(
    head: Grid, operands: Sequence[Grid], extents: tuple[Any, ...], tails: int, labels: int
) -> StridedClause:
    def walk(grid: Grid) -> Walk:
        still = (0,) * len(grid.origin)
        moves = [
            move if _same(n, extent) else still
            for (n, move), extent in zip(grid.dimensions, extents, strict=False)
        ]
        return Walk(grid.table.name, (*moves, *[still] * (len(extents) - len(moves))))

    grids = (head, *operands)
    pattern = Pattern(tuple(map(walk, grids)), head.ndim, tails, labels, leaf=False)
    return StridedClause(pattern, extents, tuple(grid.origin for grid in grids))


def rule_of(
    blocks: Sequence[StridedClause], steps: Sequence[Axis] = (), when: Sequence[Formula] = ()
) -> Rule:
    """One rule inside the repeats `steps`, with a clause for each block. All blocks set the same heads."""
    first = blocks[0]
    dimensions = [Axis(extent) for extent in first.extents[: first.pattern.head_rank]]
    head = _operand(first.pattern.walks[0], first.origins[0], dimensions)
    head_axes = _axes_in([*head.index, *dimensions, *when], steps)
    clauses = []
    for (walks, rank, tails, labels, leaf), extents, origins, scores, tests in blocks:
        alternatives = [Axis(extent) for extent in extents[rank:]]
        operands = tuple(map(_operand, walks[1:], origins[1:], [dimensions + alternatives] * len(walks)))
        coordinates = [x for operand in operands for x in operand.index]
        axes = _axes_in([*coordinates, *alternatives, *tests, *scores], [*steps, *head_axes])
        tail, plain, running = operands[:tails], operands[tails : tails + labels], operands[tails + labels :]
        if running and len(axes) > 1:
            raise ChartError(f"running() needs one axis of alternatives, but this rule has {len(axes)}")
        if running and not axes:
            plain, running = plain + running, ()
        if running and any(test.uses(axes[0]) for test in tests):
            raise ChartError("a condition cannot leave out some alternatives of running(): bound their axis")
        _require_own_axes([*head.index, *when, *coordinates, *tests, *scores], [*steps, *head_axes, *axes])
        clauses.append(Clause(axes, tail, plain, running, leaf, when=tests, scores=scores))
    return Rule(head, head_axes, tuple(clauses), tuple(steps[1:]), tuple(when))


def _require_own_axes(parts: Sequence[Affine | Formula], bound: Sequence[Axis]) -> None:
    """Raise if the axis of a sum is also used outside that sum, in the same rule."""
    summed: set[Affine] = set()
    used = set(bound)

    def visit(part: Affine | Formula, around: frozenset[Axis]) -> None:
        inner: Iterable[Affine | Formula]
        if isinstance(part, Affine):
            used.update(x for x in part.terms if isinstance(x, Axis) and x not in around)
            opaque = [x for x in part.terms if isinstance(x, Term | Lookup)]
            inner = [x.formula if isinstance(x, Term) else x.at for x in opaque]
        elif part.op == "sum":
            axis, body = part.args
            summed.add(axis)
            used.update(around & {axis})
            visit(body, around | {axis})
            inner = axis.bounds
        else:
            inner = part.parts or part.indices()
        for x in inner:
            visit(x, around)

    for part in (*parts, *(x for axis in bound for x in axis.bounds)):
        visit(part, frozenset())
    for axis in summed & used:
        raise ChartError(
            f"a sum runs over {axis}, which is used outside it too: give the sum an hd.Axis of its own"
        )


def _operand(walk: Walk, origin: tuple[Any, ...], axes: Sequence[Axis]) -> Operand:
    moves = list(zip(axes, walk.directions, strict=False))
    index = (affine(x) + Affine(0, {axis: move[k] for axis, move in moves}) for k, x in enumerate(origin))
    return Operand(walk.grid, tuple(index))


def _axes_in(expressions: Iterable[Affine | Formula], bound: Sequence[Axis]) -> tuple[Axis, ...]:
    """The free axes of these expressions, and those in their bounds, in order of creation."""
    found: dict[Axis, None] = {}
    waiting = list(expressions)
    while waiting:
        for axis in waiting.pop().variables():
            if isinstance(axis, Axis) and axis not in found and axis not in bound:
                if isinstance(axis, Step):
                    raise ChartError("the step of a repeat is used outside that repeat")
                found[axis] = None
                waiting += axis.bounds
    return tuple(sorted(found, key=lambda axis: axis.serial))


class Step(Axis):
    """The axis of a repeat. Its steps run in order, so each may read the ones before."""
