"""`Hypergraph`, and its nodes and edges as lazy objects."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import ChartError, InputError, NoPathError
from hyperdp.graph.building.numbering import integers
from hyperdp.graph.checks.hazards import hazards_of, suspects
from hyperdp.graph.checks.lookups import check_lookups
from hyperdp.graph.checks.pointwise import check, check_demands
from hyperdp.graph.checks.proof import is_provably_valid
from hyperdp.graph.grids import Items, Labels, Space, count_of, describe, shapes_of, tables_of
from hyperdp.graph.labeling import Label, labels_of
from hyperdp.graph.listing import EdgeTable, Listing
from hyperdp.graph.points import Points
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.rules import BY_ID, Operand
from hyperdp.graph.shown import Shown
from hyperdp.graph.symbolic.affine import INPUTS, Affine, Bindings, affine
from hyperdp.graph.symbolic.formulas import LARGEST_WHOLE
from hyperdp.graph.symbolic.ranges import Sizes, require_small_indices
from hyperdp.limits import require_memory
from hyperdp.semirings.semiring import Arrays, as_float64, as_numbers, as_whole, first_entry

Element = TypeVar("Element")
_CHUNK = 4096
_SMALL = 100_000

TRIAL_SIZES = (2, 3, 1)
"""An unbound chart that cannot be proved valid is checked at these sizes, which reveal most faults."""
_LARGER_SIZES, _MOST_TRIAL_EDGES = (9, 24), 10**7


@dataclasses.dataclass(frozen=True)
class Node:
    """One node of a hypergraph: an item that the chart sets.

    Attributes
    ----------
    graph : Hypergraph
        The graph that it belongs to.
    id : int
        Its position in `graph.nodes`, and in the results of the passes.
    """

    graph: Hypergraph
    id: int

    @property
    def label(self) -> int:
        """The id of its item."""
        return int(self.graph.node_labeling[self.id])

    @property
    def name(self) -> str:
        """Its item as the chart indexes it, such as `state[3, 1]`."""
        return self.graph.describe(self.graph.listing.item_of_node[self.id])

    @property
    def edges(self) -> Sequence[Edge]:
        """The alternatives that derive it; none for a leaf."""
        first, last = self.graph.listing.first_edge[self.id : self.id + 2]
        return self.graph.edges[first:last]

    def __repr__(self) -> str:
        return f"<Node {self.id}: {self.name}>"


@dataclasses.dataclass(frozen=True)
class Edge:
    """One hyperedge: a way to derive its head from its tails.

    Attributes
    ----------
    id : int
        Its position in `graph.edges`, and in an array of weights.
    head : Node
        The node that it derives.
    tail : tuple of Node
        The nodes that it derives the head from.
    label : int or tuple of int
        The id of its label: -1 for none, and a tuple under `product` or `running`.
    """

    id: int
    head: Node
    tail: tuple[Node, ...]
    label: Label

    def __repr__(self) -> str:
        return f"<Edge {self.id}: {self.head.name} <- {' '.join(node.name for node in self.tail)}>"


class Lazy(Sequence[Element], Generic[Element]):
    """A sequence whose objects are built from their ids on access."""

    def __init__(self, ids: range | Ids, make: Callable[[Ids], list[Element]]) -> None:
        self._ids, self._make = ids, make

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, key: int) -> Element: ...
    @overload
    def __getitem__(self, key: slice) -> Sequence[Element]: ...
    def __getitem__(self, key: int | slice) -> Element | Sequence[Element]:
        if isinstance(key, slice):
            return Lazy(self._ids[key], self._make)
        return self._make(np.array([self._ids[operator.index(key)]]))[0]

    def __iter__(self) -> Iterator[Element]:
        for start in range(0, len(self), _CHUNK):
            yield from self._make(np.asarray(self._ids[start : start + _CHUNK]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = [*map(repr, self[:4]), *([f"... {len(self):,} in all"] if len(self) > 4 else [])]
        return f"[{', '.join(shown)}]"


class Hypergraph(Shown):
    """An immutable, acyclic hypergraph, from `ChartBuilder.finish`.

    A graph with sizes or integer inputs is generic over their values. A `Distribution` reads them from its
    arguments. Nodes, edges and the passes need them fixed, by `bind`.

    Attributes
    ----------
    is_proven : bool
        Whether it is known to be valid at every size. If not, each `bind` checks it.
    """

    def __init__(
        self,
        program: Program,
        sizes: dict[Affine, int] | None = None,
        inputs: Arrays | None = None,
        *,
        open_labels: bool = False,
        is_checked: bool = False,
    ) -> None:
        """`inputs` holds the arrays that `program.deciding` names."""
        self.program, self.open_labels, self.inputs = program, open_labels, inputs or {}
        self._sizes = (
            None if (program.sizes and not sizes) or (program.deciding and not inputs) else sizes or {}
        )
        self.batches: dict[object, Any] = {}
        """The passes' cache of `Batch` objects, keyed by the shapes of the tables."""
        require_small_indices(program, (sizes or {}).values())
        self.is_proven = is_provably_valid(program)
        """Whether it is known to be valid at every size. If not, each `bind` checks it."""
        if self._sizes is None:
            _ = self.root_item  # raises if the root must be named
            if not (self.is_proven or program.is_general):
                self._try_some_sizes()
        elif not (self.is_proven or is_checked):
            self._check()

    def _try_some_sizes(self) -> None:
        """Raise for a fault at a small size, unless the chart is valid at a larger one."""

        def fault_at(size: int) -> ChartError | None:
            try:
                self.bind(**{variable.name: size for variable in self.program.sizes})
            except ChartError as error:
                return error
            return None

        def is_quick(size: int) -> bool:
            sizes = Sizes(dict.fromkeys(self.program.sizes, size), {})
            return sum(map(sizes.most_edges, self.program.stages)) <= _MOST_TRIAL_EDGES

        fault = next(filter(None, map(fault_at, TRIAL_SIZES)), None)
        if fault and all(map(fault_at, filter(is_quick, _LARGER_SIZES))):
            raise fault

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Hypergraph, open_labels=self.open_labels), (
            self.program,
            self._sizes,
            self.inputs,
        )

    def is_like(self, other: Hypergraph) -> bool:
        """Compare with another graph, which may come from another process.

        Parameters
        ----------
        other : Hypergraph
            A bound graph.

        Returns
        -------
        bool
            Whether it is the same chart at the same sizes, with the same integer inputs.
        """
        mine, theirs = ([x.sizes[size] for size in x.program.sizes] for x in (self, other))
        return (
            mine == theirs
            and self.program.is_like(other.program)
            and all(np.array_equal(self.inputs[x], other.inputs[x]) for x in tables_of(self.program.inputs))
        )

    def bind(self, **values: Any) -> Hypergraph:
        """Fix the sizes and inputs, as nodes, edges and the passes need.

        Parameters
        ----------
        **values : int or array_like
            By name, a value for each size, each integer input and each table that a condition reads.

        Returns
        -------
        Hypergraph
            The bound graph. This one is unchanged.
        """
        program = self.program
        names = [*(size.name for size in program.sizes), *program.deciding]
        if sorted(values) != sorted(names):
            what = "the sizes and inputs" if program.deciding else "the sizes"
            raise InputError(f"bind() got {what} {sorted(values)}, but the chart has {sorted(names)}")
        for size in program.sizes:
            if not isinstance(value := values[size.name], int | np.integer) or value < size.least:
                raise InputError(
                    f"the size {size} is {value!r}; it must be an integer of at least {size.least}"
                )
        sizes: dict[Affine, int] = {size: int(values[size.name]) for size in program.sizes}
        inputs = {name: input_of(program, name, values[name]) for name in program.deciding}
        shapes = shapes_of(program.labels, sizes) | shapes_of(program.inputs, sizes)
        for name, array in inputs.items():
            if array.shape != shapes[name]:
                raise InputError(f"{name} has shape {array.shape}; it must be {shapes[name]}")
        return Hypergraph(program, sizes, inputs, open_labels=self.open_labels)

    @property
    def is_bound(self) -> bool:
        """Whether every size and input has a value."""
        return self._sizes is not None

    @property
    def is_small(self) -> bool:
        """Whether it is bound, and small enough for a display to number its nodes."""
        return self.is_bound and count_of(self.items) <= _SMALL

    @property
    def sizes(self) -> dict[Affine, int]:
        """The value of each `Size`. Raises `InputError` if the graph is not bound."""
        if self._sizes is None:
            example = ", ".join(f"{name}=..." for name in (*self.program.sizes, *self.program.deciding))
            raise InputError(f"this graph has unbound sizes: call graph.bind({example}) first")
        return self._sizes

    @property
    def bindings(self) -> Bindings:
        """The sizes and inputs, in the form that evaluates an index or a formula."""
        return {**self.sizes, INPUTS: self.inputs}

    @functools.cached_property
    def items(self) -> Space:
        """The grids of items, at the bound sizes."""
        return Items(**shapes_of(self.program.items, self._sizes)) if self._sizes else self.program.items

    @functools.cached_property
    def labels(self) -> Space:
        """The grids of labels, at the bound sizes."""
        return Labels(**shapes_of(self.program.labels, self._sizes)) if self._sizes else self.program.labels

    @property
    def label_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each table of scores, by name."""
        return shapes_of(self.program.labels, self.sizes)

    @functools.cached_property
    def listing(self) -> Listing:
        """The numbering of nodes and edges, computed on first use."""
        return Listing(self.program, self.bindings, self.items, self.labels)

    @property
    def nodes(self) -> Sequence[Node]:
        """All nodes, in the order of definition, as a lazy sequence."""
        return self.nodes_at(range(self.listing.count))

    @property
    def edges(self) -> Sequence[Edge]:
        """All edges, in the order of their heads, as a lazy sequence."""
        return self.edges_at(range(self.listing.first_edge[-1]))

    @functools.cached_property
    def root(self) -> Node:
        """The node whose weight is the answer."""
        item = Points.one(self.sizes).ids(self.root_item, self.items)[0]
        node = int(self.listing.node_of_item[item])
        if node < 0:
            fault = f"the root, {self.describe(item)}, is never set"
            raise NoPathError(f"no path exists: {fault}") if self.program.has_gaps else ChartError(fault)
        return Node(self, node)

    @functools.cached_property
    def root_item(self) -> Operand:
        """The root as a grid and an index, which may hold sizes."""
        if self.program.root is not None:
            return self.program.root
        stage = self.program.stages[-1]
        last, step = stage.rules[-1], stage.step
        runs_once = step.has_one_value and not step.starts[0].terms
        if runs_once and not (last.axes or last.loops or last.when) and last.head.grid != BY_ID:
            return Operand(
                last.head.grid, tuple(x.substitute({step: step.starts[0]}) for x in last.head.index)
            )
        if self.program.sizes or self.program.deciding:
            raise ChartError("a chart with sizes must end on one item, or name it: finish(root=...)")
        if not self.listing.count:
            raise ChartError("the chart sets no item")
        name, index = self.items.locate(int(self.listing.item_of_node[-1]))
        return Operand(name, tuple(map(affine, index)))

    @functools.cached_property
    def node_labeling(self) -> Ids:
        """The item id of each node."""
        items = self.listing.item_of_node
        return items if self.program.public is None else _read_only(self.program.public[items])

    @functools.cached_property
    def labeling(self) -> NDArray[Any]:
        """The label of each edge: integers, or objects if any label is a tuple."""
        return _read_only(labels_of(self.listing.edges(), self.labels))

    def node_ids(self, items: ArrayLike) -> Ids:
        """Convert item ids to node ids.

        Parameters
        ----------
        items : array_like of int
            Item ids.

        Returns
        -------
        ndarray of int
            The node id of each, or -1 for an item that is never set.
        """
        ids, known = integers("items", items), self.program.public
        ranks = ids if known is None else np.searchsorted(known, ids).clip(max=len(known) - 1)
        wrong = (ids < 0) | (ids >= count_of(self.items)) if known is None else known[ranks] != ids
        if wrong.any():
            raise InputError(f"{ids[wrong].flat[0]} is not the id of an item of this graph")
        return np.asarray(self.listing.node_of_item[ranks])

    def edge_table(self, nodes: ArrayLike | None = None) -> EdgeTable:
        """List edges as arrays.

        Parameters
        ----------
        nodes : array_like of int, optional
            The node ids whose incoming edges to list. By default, all.

        Returns
        -------
        EdgeTable
            The edge `ids` in order, and the node ids of their `heads` and `tails`, padded with -1.
        """
        ids = None if nodes is None else np.arange(self.listing.count)[np.asarray(nodes, np.int64)]
        return self.listing.table(self.listing.edges(ids, bytes_each=150))

    def nodes_at(self, ids: range | Ids) -> Sequence[Node]:
        """Select nodes by id.

        Parameters
        ----------
        ids : range or ndarray of int
            Node ids.

        Returns
        -------
        sequence of Node
            A lazy sequence.
        """
        return Lazy(ids, lambda chunk: [Node(self, number) for number in chunk.tolist()])

    def edges_at(self, ids: range | Ids) -> Sequence[Edge]:
        """Select edges by id.

        Parameters
        ----------
        ids : range or ndarray of int
            Edge ids.

        Returns
        -------
        sequence of Edge
            A lazy sequence.
        """
        return Lazy(ids, self._make_edges)

    def describe(self, item: Any) -> str:
        """Name an item for people.

        Parameters
        ----------
        item : int
            Its id in the grids of `items`.

        Returns
        -------
        str
            Its name, such as `state[3, 1]`.
        """
        if self.program.names is not None:
            return str(self.program.names[item])
        if self.program.public is not None:
            return f"item {self.program.public[item]}"
        name, index = self.items.locate(int(item))
        numbered = list(tables_of(self.items)) == ["item"]
        return f"item {item}" if numbered else describe(name, index)

    def __repr__(self) -> str:
        if not self.is_bound:
            unbound = [*map(repr, self.program.sizes), *self.program.deciding]
            return f"<Hypergraph over the sizes {', '.join(unbound)}>"
        if not self.is_small:
            return f"<Hypergraph: {count_of(self.items):,} items>"
        if self.program.is_general and self.listing.has_many_edges:
            return f"<Hypergraph: {len(self.nodes):,} nodes>"
        return f"<Hypergraph: {len(self.nodes):,} nodes, {len(self.edges):,} edges>"

    def _check(self) -> None:
        try:
            if self.program.is_general:
                if not suspects(hazards_of(self.program), self.bindings):
                    return
                check_demands(self.program, self.bindings)
                check_lookups(self.program, self.bindings)
            check(self.program, self.listing, self.describe)
            if self.program.has_gaps:
                Points.one(self.sizes).ids(self.root_item, self.items)  # raises if it is out of range
            else:
                _ = self.root
        except ChartError as error:
            sizes = ", ".join(f"{size} = {value}" for size, value in self.sizes.items())
            fault, newline, line = str(error).partition("\n")
            raise ChartError(f"{fault} (with {sizes}){newline}{line}" if sizes else str(error)) from None

    def _make_edges(self, ids: Ids) -> list[Edge]:
        pieces = self.listing.edges_by_id(ids)
        table, labels = self.listing.table(pieces), labels_of(pieces, self.labels)
        rows = np.searchsorted(table.ids, ids)
        columns = (ids, table.heads[rows], table.tails[rows], labels[rows])
        return [
            Edge(number, Node(self, head), tuple(Node(self, node) for node in tail if node >= 0), label)
            for number, head, tail, label in zip(*(column.tolist() for column in columns), strict=True)
        ]


def require_graph(graph: object) -> None:
    if not isinstance(graph, Hypergraph):
        raise InputError(
            f"graph must be a Hypergraph, from ChartBuilder.finish(), not {type(graph).__name__}"
            + "; a model has .graph and .draw()" * hasattr(graph, "draw")
        )


def input_of(program: Program, name: str, values: Any) -> NDArray[Any]:
    """A checked, read-only copy of an array that formulas read.

    It is copied because indices are checked against its values, which must not change afterwards.
    """
    array = as_numbers(name, values)
    require_memory(array.size, 8, "a copy of an input with {} entries")
    if name not in tables_of(program.inputs):
        return _read_only(np.array(as_float64(array), order="C"))
    whole = as_whole(array)
    if whole.size and not -LARGEST_WHOLE <= whole.min() <= whole.max() <= LARGEST_WHOLE:
        wrong = first_entry(name, array, (whole < -LARGEST_WHOLE) | (whole > LARGEST_WHOLE))
        raise InputError(f"{wrong}; {name} is used as an index, so it must hold integers, within ±2**40")
    return _read_only(whole)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
