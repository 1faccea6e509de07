"""Names for the parts of a chart: an item by its grid and index, a hyperedge by the entries that it uses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Node
from hyperdp.graph.derivations import Derivations
from hyperdp.graph.grids import describe, tables_of
from hyperdp.graph.rows import Ids

Entries = bool | str | Sequence[str]
_MOST_ENTRIES = 4


def is_internal(grid: str) -> bool:
    """Whether a recurrence made this grid for itself, to hold its result or a nested choice."""
    return grid.startswith("(")


def node_name(node: Node) -> str:
    """The node's item as the user wrote it, or "result" or "choice" for an internal item."""
    graph = node.graph
    if any(map(is_internal, tables_of(graph.items))):
        grid, _ = graph.items.locate(int(graph.listing.item_of_node[node.id]))
        if is_internal(grid):
            return "result" if node == graph.root else "choice"
    return node.name


class EntryLabels:
    """Texts such as `x[3] y[4]`, indexed by edge id. `entries` is True for all tables, or names some."""

    def __init__(self, graph: Hypergraph, entries: Entries) -> None:
        known = list(graph.program.tables)
        names = [entries] if isinstance(entries, str) else known if entries is True else entries or []
        if not isinstance(names, Sequence) or any(name not in known for name in names):
            raise InputError(f"entries is {entries!r}; it must be True, or name some of: {', '.join(known)}")
        self._graph, self._names = graph, names
        self._texts: dict[int, str] = {}

    def __getitem__(self, edge: int) -> str:
        if edge not in self._texts:
            pieces = self._graph.listing.edges_by_id(np.array([edge]))
            (piece,) = (piece for piece in pieces if len(piece.ids))
            at = next(at for at in self._graph.program.clauses if at.clause is piece.clause)
            choice = [at.number, *(piece.points.bindings[axis][0] for axis in at.axes)]
            self._texts[edge] = " ".join(self.of_choice(np.array(choice)))
        return self._texts[edge]

    def of_choice(self, choice: Ids) -> list[str]:
        """The texts for one row of `path.choices`. Unlike an edge id, that needs no listing of the graph."""
        edge = Derivations(self._graph.program, self._graph.bindings, choice[None])
        return [text for name in self._names for text in _spelled(name, edge.entries(name))]


def _spelled(table: str, entries: Ids) -> list[str]:
    """The entries as text. Consecutive ones along one axis become a slice, and a long list is cut short."""
    entries = np.unique(entries, axis=0) if entries.shape[1] else entries[:1]
    steps = np.diff(entries, axis=0)
    if len(entries) > 2 and (steps == steps[0]).all() and np.abs(steps[0]).sum() == 1:
        ends = zip(entries[0], entries[-1], strict=True)
        return [describe(table, [first if first == last else f"{first}:{last + 1}" for first, last in ends])]
    return [describe(table, row) for row in entries[:_MOST_ENTRIES]] + ["…"] * (len(entries) > _MOST_ENTRIES)
