"""`Path`: one derivation of the root."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.hypergraph import Edge, Hypergraph, Node
from hyperdp.graph.labeling import labels_of
from hyperdp.graph.listing import Edges
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown


class Path(Shown):
    """The nodes of one derivation, each with the edge that derives it, in the order of their ids.

    A node that the derivation uses twice is listed once, and `score` weighs it twice.
    """

    def __init__(self, graph: Hypergraph, score: Any, choices: Callable[[], tuple[Ids, Ids]]) -> None:
        """`choices()` gives the items of the path and the ordinal of the alternative that each takes."""
        self.graph, self.score, self._choices = graph, score, choices

    @functools.cached_property
    def _steps(self) -> tuple[Ids, Ids]:
        items, ordinals = self._choices()
        nodes = self.graph.listing.node_of_item[items]
        order = np.argsort(nodes)
        return nodes[order], ordinals[order]

    @functools.cached_property
    def pieces(self) -> list[Edges]:
        nodes, ordinals = self._steps
        listed = self.graph.listing.edges(nodes)
        return [x.take(x.ordinals == ordinals[np.searchsorted(nodes, x.points.source)]) for x in listed]

    @functools.cached_property
    def node_count(self) -> int:
        """`len(nodes)`, without numbering the nodes of the whole graph."""
        return len(self._choices()[0])

    @property
    def node_ids(self) -> Ids:
        return self._steps[0].copy()

    @property
    def edge_ids(self) -> Ids:
        return np.sort(np.concatenate([piece.ids for piece in self.pieces] or [np.zeros(0, np.int64)]))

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
