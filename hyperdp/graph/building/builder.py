"""`ChartBuilder`: states a recurrence, one item or one array of items at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from hyperdp.errors import ChartError
from hyperdp.graph.building.arguments import block_for, is_list, label_of_each, without_formulas
from hyperdp.graph.building.numbering import Numbering, checked_stage, integers
from hyperdp.graph.building.rolling import rolled
from hyperdp.graph.building.strided import Step, StridedClause, block_of, broadcast, rule_of
from hyperdp.graph.grids import Factors, Grid, Inputs, Items, Labels, When, sizes_of, when
from hyperdp.graph.hypergraph import Hypergraph
from hyperdp.graph.program import Program
from hyperdp.graph.rows import LEAF, MISSING, Ids, Layout, RowBuffer
from hyperdp.graph.rules import Operand, Rule, Stage, once
from hyperdp.graph.symbolic.affine import Axis, Bound, Size, affine
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.limits import require_memory

_SINGLES_AS_BLOCKS = 2
"""After this many single items in a row, assume an item-by-item chart, for which CSR is cheaper."""


class ChartBuilder:
    """Collects the rules of a recurrence; `finish` checks them and returns the `Hypergraph`.

    Parameters
    ----------
    items : Items or array_like of int
        The items: named grids, or an array of ids.
    outputs : Labels or array_like of int, optional
        The labels. An array of ids becomes one table, named "scores". With None, any vector of scores that is
        long enough fits.
    inputs : Inputs, optional
        Grids of integers that are given with the tables.
    unset : {"error", "zero"}, default "error"
        With "zero", an item that is never set weighs zero. Otherwise it is an error to use one.

    Examples
    --------
    >>> c = ChartBuilder(np.arange(3), np.arange(3))
    >>> c.init(0)
    >>> c.set_t(1, 0, labels=0)
    >>> c.set_t(2, [0, 1], labels=[1, 2])
    >>> c.finish()
    <Hypergraph: 3 nodes, 3 edges>
    """

    def __init__(
        self,
        items: Any,
        outputs: Any = None,
        inputs: Inputs | None = None,
        *,
        unset: Literal["error", "zero"] = "error",
    ) -> None:
        if not isinstance(inputs, Inputs | None):
            raise ChartError(f"the inputs of a chart must be Inputs, not {inputs!r}")
        if unset not in ("error", "zero"):
            raise ChartError(f"unset is {unset!r}; it must be 'error' or 'zero'")
        self._inputs, self._has_gaps = inputs or Inputs(), unset == "zero"
        self._items, self._labels = Numbering(Items, items), Numbering(Labels, outputs)
        self._numberings = self._items, self._labels
        self._has_sizes = bool(sizes_of(self._items.space) or sizes_of(self._labels.space) or inputs)
        self._parts: list[StridedClause | Stage | RowBuffer] = []
        self._rows: RowBuffer | None = None
        self._singles = 0
        self._steps: list[Step] = []
        self._conditions: list[Formula] = []
        self._repeated: list[Rule] = []

    def init(self, items: Any) -> None:
        """Declare leaves, of weight one.

        Parameters
        ----------
        items : Grid, int or array_like of int
            One item, or an array of items.
        """
        head = self._items.view("items", items)
        if isinstance(head, Grid) and self._wants_block(head, []):
            block = block_of(head, [], head.shape, 0, 0)
            self._add([block._replace(pattern=block.pattern._replace(leaf=True))], self._is_symbolic([head]))
        else:
            self._add_rows(self._public(head), LEAF, (0, 0, 0), [])

    def set_t(self, item: Any, *tails: Any, labels: Any = None) -> None:
        """Set one item, or an array of items, from alternative hyperedges.

        The items of one call are set together, so none may be a tail of another.

        Parameters
        ----------
        item : Grid, int or array_like of int
            The head or heads.
        *tails : Grid, int or array_like of int
            One argument for each tail. Each is a scalar, or has one more axis than `item`: the alternatives.
            An axis of size 1 broadcasts. A tail of -1 drops that alternative.
        labels : optional
            Label ids, shaped like a tail; a computed score; or the result of `product`, `running` or `when`.
            A label of -1, or none, weighs one.
        """
        rows = self._rows
        if rows is not None and len(tails) == 1 and rows.append_arcs(item, tails[0], labels):
            return
        if labels is None:
            layout, columns = (len(tails), 0, 0), tails
        elif type(labels) is Factors:
            layout, columns = (
                (len(tails), len(labels.plain), len(labels.running)),
                tails + labels.plain + labels.running,
            )
        else:
            layout, columns = (len(tails), 1, 0), (*tails, labels)
        if rows is None or not rows.append(item, layout, columns):
            self._set_array(item, layout, columns)

    def set(self, item: Any, tails: Sequence[Sequence[Any]], labels: Any = None) -> None:
        """Set one item from alternatives that may differ in their number of tails.

        With an `Axis` in the indices, `item` stands for many items and each alternative for many hyperedges.

        Parameters
        ----------
        item : Grid or int
            The head.
        tails : sequence of sequences
            One list of tails for each alternative, such as `[[a, b], [c]]`.
        labels : optional
            A list with one label for each alternative, or one label for all. The kinds are those of `set_t`.
        """
        if self._rows is not None and self._rows.append_alternatives(item, tails, labels):
            return
        if not is_list(tails) or not all(is_list(tail) for tail in tails):
            raise ChartError("tails must hold one list of items for each alternative, such as [[a, b], [c]]")
        alternatives = [list(tail) for tail in tails]
        each = label_of_each(labels, len(alternatives))
        head = item if isinstance(item, Grid) else integers("item", item)
        if head.ndim:
            raise ChartError(f"set() takes one item, not an array of shape {head.shape}; use set_t()")
        given = [
            x
            for tail, label in zip(alternatives, each, strict=True)
            for x in (*tail, *label.plain, *label.running)
        ]
        if self._is_symbolic([head, *given]):
            self._set_clauses(self._items.view("item", head), alternatives, each)
        elif any(label.running for label in each) and not isinstance(labels, Factors):
            raise ChartError(
                "running() spans the alternatives: pass it as labels, not as one alternative's label"
            )
        else:
            self._set_row(head, alternatives, each)

    @contextmanager
    def repeat(self, start: Bound, stop: Bound | None = None, step: Literal[1, -1] = 1) -> Iterator[Any]:
        """State the rules of a `with` block once, for every step of a range, in order.

        Repeats may nest.

        Parameters
        ----------
        start, stop : int or index expression
            As for `range`. They may use sizes and the steps of outer repeats.
        step : {1, -1}, default 1
            With -1 the repeat counts down.

        Returns
        -------
        context manager
            It gives the step, as an index: `with c.repeat(1, T) as t:`.

        Examples
        --------
        >>> at = Items(state=5)
        >>> c = ChartBuilder(at)
        >>> c.init(at.state[0])
        >>> with c.repeat(1, 5) as t:
        ...     c.set_t(at.state[t], at.state[t - 1])
        >>> c.finish()
        <Hypergraph: 5 nodes, 4 edges>
        """
        if step not in (1, -1) or (stop is None and step < 0):
            raise ChartError(
                f"a repeat counts up, or down from a start to a stop; its step cannot be {step!r}"
            )
        axis = Step(start, stop, name="t") if step > 0 else Step(-start, -stop, name="-t")  # type: ignore[operator]
        variables = [x for bound in axis.bounds for x in bound.variables()]
        if any(isinstance(x, Axis) and x not in self._steps for x in variables):
            raise ChartError(
                "the bounds of a repeat may hold sizes and the steps of outer repeats, but no axis"
            )
        self._repeated, self._rows = self._repeated if self._steps else [], None
        self._steps.append(axis)
        try:
            yield axis if step > 0 else -axis
        finally:
            self._steps.pop()
        if self._repeated and not self._steps:
            self._parts.append(Stage(axis, tuple(self._repeated)))

    @contextmanager
    def when(self, condition: Formula) -> Iterator[None]:
        """Make the rules of a `with` block set only the items for which a condition holds.

        Parameters
        ----------
        condition : Formula
            A comparison made with `value`, such as `hd.value(t) == 0`. It is tested for each item, inside all
            repeats and axes.
        """
        self._conditions.append(when(condition).plain[0].condition)
        self._rows = None
        try:
            yield
        finally:
            self._conditions.pop()

    def finish(self, root: Any = None) -> Hypergraph:
        """Check the chart and build its hypergraph.

        Parameters
        ----------
        root : Grid or int, optional
            The item whose weight is the answer. By default, the last node.

        Returns
        -------
        Hypergraph
            Its node ids follow the order of definition.

        Raises
        ------
        ChartError
            If an item is set twice or used before it is set, or an index is out of range. A chart with sizes
            or inputs may show such a fault only when it is used.
        """
        if self._steps:
            raise ChartError("finish() was called inside a repeat")
        stages: list[Stage] = []
        for is_block, parts in itertools.groupby(self._parts, lambda part: isinstance(part, StridedClause)):
            run: list[Any] = list(parts)
            stages += (
                rolled(run)
                if is_block
                else (
                    checked_stage(x.rows(), *self._numberings) if isinstance(x, RowBuffer) else x for x in run
                )
            )
        if not stages:
            raise ChartError("the chart is empty: start with init()")
        spaces, last = (self._items.space, self._labels.space), self._root(root)
        program = Program(
            *spaces, tuple(stages), last, self._items.public, self._inputs, has_gaps=self._has_gaps
        )
        program.require_own_inputs()
        for size in program.sizes_in_rules() - set(program.sizes):
            raise ChartError(f"the size {size} must be the extent of some grid")
        return Hypergraph(program, open_labels=self._labels.is_open)

    def _set_array(self, item: Any, layout: Layout, columns: tuple[Any, ...]) -> None:
        layout, columns, formulas = without_formulas(layout, columns)
        names = [f"tail {k}" for k in range(layout[0])] + ["labels"] * (layout[1] + layout[2])
        numberings = [self._items] * layout[0] + [self._labels] * (layout[1] + layout[2])
        head = self._items.own(item) if isinstance(item, Grid) else integers("item", item)
        given = [
            numbering.own(x) if isinstance(x, Grid) else integers(name, x)
            for x, name, numbering in zip(columns, names, numberings, strict=True)
        ]
        extents = broadcast(head.shape, [x.shape for x in given], names)
        if formulas or self._wants_block(head, given):
            block = block_for(
                self._numberings, self._items.view("item", head), layout, given, extents, formulas
            )
            if block is not None:
                self._add([block], self._is_symbolic([head, *given, *formulas]))
                return
            if formulas:
                raise ChartError(_IRREGULAR)
        shape = (*head.shape, 1) if len(extents) == head.ndim else extents
        require_memory(math.prod(shape), 16 * len(given), "storing {} irregular edges")
        arrays = [np.broadcast_to(self._fixed(x), shape) for x in given]
        heads = self._fixed(head)
        for name, tail in zip(names[: layout[0]], arrays, strict=False):
            if heads.size > 1 and (own := np.intersect1d(heads, tail)).size:
                raise ChartError(f"{name} uses item {own[0]} before it is set: this same call sets it")
        self._add_rows(heads, shape[-1], layout, arrays)

    def _set_row(self, head: Grid | Ids, tails: list[list[Any]], labels: list[Factors]) -> None:
        def columns(what: str, numbering: Numbering, alternatives: Sequence[Sequence[Any]]) -> list[Ids]:
            padded = itertools.zip_longest(*alternatives, fillvalue=MISSING)
            return [integers(what, [numbering.own(x) for x in column]) for column in padded]

        items = columns("tails", self._items, tails)
        plain = columns("labels", self._labels, [label.plain for label in labels])
        running = columns("labels", self._labels, [label.running for label in labels])
        given, layout = items + plain + running, (len(items), len(plain), len(running))
        if any(column.ndim > 1 for column in given):
            raise ChartError("each tail and label of an alternative must be one id")
        self._add_rows(integers("item", self._items.own(head)), len(tails), layout, given)

    def _set_clauses(self, head: Grid | Ids, tails: list[list[Any]], labels: list[Factors]) -> None:
        blocks = []
        for tail, (plain, running) in zip(tails, labels, strict=True):
            layout = len(tail), len(plain), len(running)
            layout, columns, formulas = without_formulas(layout, (*tail, *plain, *running))
            given = [x if isinstance(x, Grid) else integers("tails or labels", x) for x in columns]
            extents = broadcast((), [x.shape for x in given], ["a tail or label"] * len(given))
            blocks.append(block_for(self._numberings, head, layout, given, extents, formulas))
        blocks = blocks or [block_for(self._numberings, head, (0, 0, 0), [], (0,), [])]
        if None in blocks:
            raise ChartError(_IRREGULAR)
        self._add(blocks, is_symbolic=True)  # type: ignore[arg-type]

    def _is_symbolic(self, given: Sequence[Any]) -> bool:
        unfixed = any(
            not x.is_concrete if isinstance(x, Grid) else isinstance(x, Formula | When) for x in given
        )
        return unfixed or self._has_sizes or bool(self._steps or self._conditions)

    def _wants_block(self, head: Grid | Ids, given: Sequence[Any]) -> bool:
        if head.ndim or self._is_symbolic([head, *given]):
            return True
        return self._singles < _SINGLES_AS_BLOCKS and all(isinstance(x, Grid) for x in (head, *given))

    def _add(self, blocks: list[StridedClause], is_symbolic: bool) -> None:
        self._rows = None
        self._singles = 0 if is_symbolic or blocks[0].pattern.head_rank else self._singles + 1
        if self._steps:
            self._repeated.append(rule_of(blocks, self._steps, self._conditions))
        elif is_symbolic:
            self._parts.append(once(rule_of(blocks, (), self._conditions)))
        else:
            self._parts += blocks

    def _add_rows(self, heads: Ids, count: int, layout: Layout, columns: Sequence[Ids]) -> None:
        if self._is_symbolic([]):
            raise ChartError(_IRREGULAR)
        if self._rows is None or not self._rows.fits(layout):
            self._rows = RowBuffer()
            self._parts.append(self._rows)
        self._singles = _SINGLES_AS_BLOCKS
        self._rows.extend(heads.ravel(), count, layout, columns)

    def _fixed(self, ids: Grid | Ids) -> Ids:
        if isinstance(ids, Grid) and not ids.is_concrete:
            raise ChartError(_IRREGULAR)
        return np.asarray(ids)

    def _public(self, stored: Grid | Ids) -> Ids:
        ids = self._fixed(stored)
        return ids if self._items.public is None else np.where(ids < 0, ids, self._items.public[ids])

    def _root(self, root: Any) -> Operand | None:
        if root is None:
            return None
        grid = self._items.view("root", root)
        if isinstance(grid, Grid) and not grid.ndim:
            index = tuple(map(affine, grid.origin))
            if all(isinstance(atom, Size) for x in index for atom in x.terms):
                return Operand(grid.table.name, index)
        raise ChartError(f"root must be one item, not {root!r}")


_IRREGULAR = (
    "a rule with axes, sizes, formulas or a repeat needs evenly spaced ids and no -1: "
    "bound an hd.Axis to leave alternatives out, and look irregular ids up in an hd.Index"
)
