"""`Path`: one derivation of the root."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.derivations import Derivations
from hyperdp.graph.grids import Grid
from hyperdp.graph.hypergraph import Edge, Hypergraph, Node
from hyperdp.graph.labeling import labels_of
from hyperdp.graph.listing import Edges, ids_of
from hyperdp.graph.program import Program
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown


def width_of_choices(program: Program) -> int:
    """The number of columns in `Derivations.choices`."""
    return 1 + max((len(x.axes) for x in program.clauses), default=0)


class Path(Shown):
    """The nodes and edges of one derivation, each listed once, in the order of their ids.

    `best_path`, `kbest` and `sample` return paths. A derivation can use a node twice, and `score` then weighs
    it twice. In a sample or a k-best list, each use may take another edge; `uses` tells such derivations
    apart.

    Attributes
    ----------
    graph : Hypergraph
        The graph that it runs through.
    score : float or tuple of float
        Its weight, in the semiring of the pass that found it.
    """

    def __init__(self, graph: Hypergraph, score: Any, choices: Ids) -> None:
        """`choices` has the rows of `Derivations`: one for each item of the path, or for each use of one."""
        self.graph, self.score, self.choices = graph, score, choices

    @classmethod
    def through(cls, graph: Hypergraph, score: Any, nodes: Ids, edges: Ids) -> Path:
        """Build a path from node ids and edge ids.

        Parameters
        ----------
        graph : Hypergraph
            The graph that it runs through.
        score : float or tuple of float
            Its weight.
        nodes : ndarray of int
            Node ids, the root first.
        edges : ndarray of int
            The id of the edge that derives each node, or -1 at a leaf.

        Returns
        -------
        Path
            The derivation.
        """
        listing, program = graph.listing, graph.program
        choices = np.zeros((len(nodes), width_of_choices(program)), np.int64)
        pieces = {id(x.clause): x for x in listing.edges_by_id(edges[edges >= 0])}
        heads = {id(rule): points for rule, points in listing.rules}
        for at in program.clauses:
            if at.clause.leaf:
                points = heads[id(at.rule)].expand(at.clause.axes)
                own, wanted = points.source, np.where(edges < 0, nodes, -1)
            elif id(at.clause) in pieces:
                points, own, wanted = pieces[id(at.clause)].points, pieces[id(at.clause)].ids, edges
            else:
                continue
            rows = np.flatnonzero(np.isin(wanted, own))
            points = points.take(np.searchsorted(own, wanted[rows]))
            choices[rows, 0] = at.number
            choices[rows, 1 : 1 + len(at.axes)] = np.transpose([points.bindings[x] for x in at.axes])
        return cls(graph, score, choices)

    def items(self, grid: str | Grid) -> Ids:
        """The items of one grid that the path uses.

        Parameters
        ----------
        grid : str or Grid
            The grid, or its name.

        Returns
        -------
        ndarray of int
            One row of coordinates for each use, sorted.
        """
        return self.derivations.items(grid)

    def entries(self, table: str | Grid) -> Ids:
        """The entries of one table or input that the path uses, for a score or as an index.

        Parameters
        ----------
        table : str or Grid
            The table's grid, its name, or the name of the recurrence's argument.

        Returns
        -------
        ndarray of int
            One row of coordinates for each use, sorted.
        """
        return self.derivations.entries(table)

    @property
    def calls(self) -> list[tuple[Any, ...]]:
        """For `hd.memo`: the arguments of each call on the path, each after the calls that it depends on."""
        if (names := self.graph.program.names) is None:
            raise AttributeError("only the paths of a chart from hd.memo have calls; see .items(grid)")
        return [getattr(names[k], "arguments", names[k]) for k in self.items("call")[:, 0].tolist()]

    @functools.cached_property
    def derivations(self) -> Derivations:
        """Its choices, grouped by clause."""
        return Derivations(self.graph.program, self.graph.bindings, self.choices)

    @functools.cached_property
    def _listed(self) -> tuple[list[Edges], Ids]:
        """Its edges by clause, and the edge id of each choice, or -1 at a leaf."""
        listing, taken = self.graph.listing, np.full(len(self.choices), -1)
        nodes = listing.node_of_item[self.derivations.heads]
        listed, pieces = {id(x.clause): x for x in listing.edges(nodes)}, []
        for at, points in self.derivations.taken:
            if piece := listed.get(id(at.clause)):
                both = [(nodes[points.source], piece.points.source)]
                both += [(points.bindings[axis], piece.points.bindings[axis]) for axis in at.clause.axes]
                kinds = np.unique(np.column_stack([*map(np.concatenate, both)]), axis=0, return_inverse=True)[
                    1
                ]
                mine, all_of_them = np.split(kinds.ravel(), [len(points.source)])
                rows = np.searchsorted(all_of_them, mine)
                taken[points.source] = piece.ids[rows]
                pieces.append(piece.take(np.unique(rows)))
        return pieces, taken

    @property
    def pieces(self) -> list[Edges]:
        """Its edges, grouped by clause."""
        return self._listed[0]

    @functools.cached_property
    def node_count(self) -> int:
        """`len(nodes)`, without numbering the nodes of the whole graph."""
        return len(np.unique(self.derivations.heads))

    @property
    def lists_each_use(self) -> bool:
        """Whether some node has several choices, one for each use."""
        return self.node_count < len(self.choices)

    @property
    def uses(self) -> Ids:
        """The edge id of each choice, from the root down."""
        taken = self._listed[1]
        return taken[taken >= 0]

    @property
    def node_ids(self) -> Ids:
        """The ids of its nodes, sorted."""
        return np.unique(self.graph.listing.node_of_item[self.derivations.heads])

    @property
    def edge_ids(self) -> Ids:
        """The ids of its edges, sorted."""
        return ids_of(self.pieces)

    @property
    def nodes(self) -> Sequence[Node]:
        """Its nodes, as a lazy sequence."""
        return self.graph.nodes_at(self.node_ids)

    @property
    def edges(self) -> Sequence[Edge]:
        """Its edges, as a lazy sequence."""
        return self.graph.edges_at(self.edge_ids)

    @property
    def node_labeling(self) -> Ids:
        """The item id of each of its nodes."""
        items, public = self.derivations.heads[self.derivations.order], self.graph.program.public
        is_new = items[1:] != items[:-1]
        items = items if is_new.all() else items[np.append(True, is_new)]
        return items if public is None else public[items]

    @property
    def labeling(self) -> NDArray[Any]:
        """The label of each of its edges: integers, or objects if any label is a tuple."""
        order, ranks, pieces = self.derivations.order, np.full(len(self.choices), -1), []
        ranks[order] = np.arange(len(order))
        for at, points in self.derivations.taken:
            if not at.clause.leaf:
                points = points._replace(source=ranks[points.source])
                points = points if len(order) == len(ranks) else points.take(points.source >= 0)
                pieces.append(Edges(at.clause, points, points.source))
        return labels_of(pieces, self.graph.labels)

    def __repr__(self) -> str:
        return f"<Path: {self.node_count:,} nodes, score {self.score}>"
