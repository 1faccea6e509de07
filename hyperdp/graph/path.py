"""`Path`: one derivation of the root."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.hypergraph import Edge, Hypergraph, Node
from hyperdp.graph.labeling import labels_of
from hyperdp.graph.listing import Edges, ids_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown


class Path(Shown):
    """The nodes and edges of one derivation, each listed once, in the order of their ids.

    A derivation can use a node twice, and `score` then weighs it twice. In a sample or a k-best list,
    each use may take another edge; `uses` tells such derivations apart.
    """

    def __init__(self, graph: Hypergraph, score: Any, choices: Callable[[], tuple[Ids, Ids]]) -> None:
        """`choices()` gives the items of the path and the ordinal of the alternative that each takes.

        It lists each item once, or once for each use.
        """
        self.graph, self.score, self.choices = graph, score, choices

    @functools.cached_property
    def _keys(self) -> tuple[Ids, int]:
        """For each choice, node * base + ordinal; and the base."""
        items, ordinals = self.choices()
        base = int(ordinals.max(initial=0)) + 1
        return self.graph.listing.node_of_item[items] * base + ordinals, base

    @functools.cached_property
    def pieces(self) -> list[Edges]:
        keys, base = self._keys
        listed = self.graph.listing.edges(keys // base)
        return [
            x.take((x.ordinals < base) & np.isin(x.points.source * base + x.ordinals, keys)) for x in listed
        ]

    @functools.cached_property
    def node_count(self) -> int:
        """`len(nodes)`, without numbering the nodes of the whole graph."""
        return len(np.unique(self.choices()[0]))

    @property
    def lists_each_use(self) -> bool:
        return self.node_count < len(self._keys[0])

    @property
    def uses(self) -> Ids:
        """The edge id of each choice, from the root down."""
        (keys, base), edges = self._keys, np.full(len(self._keys[0]), -1)
        for piece in self.pieces:
            own = piece.points.source * base + piece.ordinals
            mine = np.isin(keys, own)
            edges[mine] = piece.ids[np.searchsorted(own, keys[mine])]
        return edges[edges >= 0]

    @property
    def node_ids(self) -> Ids:
        return np.unique(self._keys[0] // self._keys[1])

    @property
    def edge_ids(self) -> Ids:
        return ids_of(self.pieces)

    @property
    def nodes(self) -> Sequence[Node]:
        return self.graph.nodes_at(self.node_ids)

    @property
    def edges(self) -> Sequence[Edge]:
        return self.graph.edges_at(self.edge_ids)

    @property
    def node_labeling(self) -> Ids:
        return self.graph.node_labeling[self.node_ids]

    @property
    def labeling(self) -> NDArray[Any]:
        return labels_of(self.pieces, self.graph.labels)

    def __repr__(self) -> str:
        return f"<Path: {self.node_count:,} nodes, score {self.score}>"
