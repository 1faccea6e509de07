"""Style sheets for `draw`. Each hook returns Graphviz attributes; override any of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.display.core import style
from hyperdp.display.core.entries import node_name
from hyperdp.display.core.posteriors import Posteriors
from hyperdp.display.core.style import Scale, ScaleName, scale_of_uses
from hyperdp.display.core.text import Attrs, as_text
from hyperdp.graph import Edge, EdgeTable, Hypergraph, Node, Path
from hyperdp.semirings import Semiring

Paths = Path | Iterable[Path] | Mapping[str, Path]
Membership = Sequence[tuple[str, Any]]


class HypergraphFormatter:
    """Draws each item as a box and each hyperedge as a junction between its tails and its head.

    With `show_hyperedges=False`, a hyperedge with one tail is a plain arrow.
    `draw` sets `vertex_labels` and `edge_labels`, which are indexed by id.
    """

    vertex_labels: Any = None
    edge_labels: Any = None
    show_hyperedges = True
    scale: Scale | None = None
    path_names: Sequence[str] = ()

    def __init__(
        self,
        hypergraph: Hypergraph,
        *,
        vertex_labels: Any = None,
        edge_labels: Any = None,
        show_hyperedges: bool = True,
    ) -> None:
        self.hypergraph = hypergraph
        self.vertex_labels = vertex_labels
        self.edge_labels = edge_labels
        self.show_hyperedges = show_hyperedges

    def label(self, node: Node) -> str:
        """The text of a node."""
        return node_name(node) if self.vertex_labels is None else as_text(self.vertex_labels[node.id])

    def edge_label(self, edge: Edge) -> str:
        """The text of a hyperedge."""
        return "" if self.edge_labels is None else as_text(self.edge_labels[edge.id])

    def edge_tooltip(self, edge: Edge) -> str:
        """What hovering over a hyperedge shows."""
        rule = f"{' + '.join(map(self.label, edge.tail))} → {self.label(edge.head)}".lstrip()
        return f"{rule} ({label})" if (label := self.edge_label(edge)) else rule

    def graph_attrs(self) -> Attrs:
        """The whole picture. Ranks count from the root, so `rankdir="TB"` puts it on top."""
        return {}

    def hypernode_attrs(self, node: Node) -> Attrs:
        """A node."""
        label = self.label(node)
        return {
            "label": label,
            "tooltip": label,
            "shape": "box",
            "style": "rounded,filled",
            "fillcolor": "white",
        }

    def hyperedge_node_attrs(self, edge: Edge) -> Attrs:
        """The junction of a hyperedge."""
        label = self.edge_label(edge)
        if not label:
            return {"shape": "point", "width": 0.08}
        return {"shape": "plaintext", "label": label, "fontsize": 10, "width": 0, "height": 0, "margin": 0.03}

    def hyperedge_attrs(self, edge: Edge) -> Attrs:
        """The lines of a hyperedge."""
        return {}

    def hypernode_subgraph(self, node: Node) -> Membership:
        """The subgraphs that hold a node, as pairs of a name and a sort key (or `None`) within it."""
        return []

    def hyperedge_subgraph(self, edge: Edge) -> Membership:
        """The same for the junction of a hyperedge."""
        return []

    def subgraph_format(self, subgraph: str) -> Attrs:
        """A subgraph, by its name. One whose name starts with "cluster" is drawn as a frame."""
        return {}

    def edge_priority(self, edges: EdgeTable) -> NDArray[np.float64]:
        """For the rows of an edge table: the higher, the sooner it is kept when the graph is too large."""
        return np.zeros(len(edges.ids))


class HypergraphPathFormatter(HypergraphFormatter):
    """Also marks paths, each in its own colour. Given as a mapping, their names appear in the legend."""

    def __init__(self, hypergraph: Hypergraph, paths: Paths = (), **options: Any) -> None:
        super().__init__(hypergraph, **options)
        self.set_paths(paths)

    def set_paths(self, paths: Paths) -> None:
        """Choose the paths to mark."""
        self.path_names = list(paths) if isinstance(paths, Mapping) else []
        if isinstance(paths, Path):
            paths = [paths]
        self.paths = list(paths.values() if isinstance(paths, Mapping) else paths)
        self._path_nodes = [set(path.node_ids.tolist()) for path in self.paths]
        self._path_edges = [set(path.edge_ids.tolist()) for path in self.paths]

    def paths_through(self, part: Node | Edge) -> list[int]:
        """The numbers of the paths that hold a node or a hyperedge."""
        members = self._path_nodes if isinstance(part, Node) else self._path_edges
        return [index for index, ids in enumerate(members) if part.id in ids]

    def hypernode_attrs(self, node: Node) -> Attrs:
        return super().hypernode_attrs(node) | self._outline(node)

    def hyperedge_node_attrs(self, edge: Edge) -> Attrs:
        return super().hyperedge_node_attrs(edge) | self._outline(edge)

    def hyperedge_attrs(self, edge: Edge) -> Attrs:
        paths = self.paths_through(edge)
        return style.path_line(paths, 2.5) if paths else {}

    def edge_priority(self, edges: EdgeTable) -> NDArray[np.float64]:
        return np.array(
            [any(id in ids for ids in self._path_edges) for id in edges.ids.tolist()], dtype=float
        )

    def _outline(self, part: Node | Edge) -> Attrs:
        paths = self.paths_through(part)
        return {"color": style.path_colour(paths[0]), "penwidth": 2.2} if paths else {}


class HypergraphMarginalFormatter(HypergraphPathFormatter):
    """Also fills the nodes, and weighs the lines, by their marginals divided by the total at the root.

    `weight_type` says whether `weights` are probabilities (`Real`) or log scores (`Log`). With `Viterbi` or
    `LogViterbi` the colours compare the best path through each part with the best path of all.
    """

    scale: Scale

    def __init__(
        self,
        hypergraph: Hypergraph,
        weights: Any,
        paths: Paths = (),
        *,
        weight_type: Semiring,
        scale: ScaleName = "linear",
        **options: Any,
    ) -> None:
        super().__init__(hypergraph, paths, **options)
        self.posteriors = Posteriors(hypergraph, weights, weight_type)
        uses = self.posteriors.of_nodes(np.arange(len(self.posteriors.inside)))
        self.scale = scale_of_uses(scale, float(uses.max()))

    def hypernode_attrs(self, node: Node) -> Attrs:
        posterior = float(self.posteriors.of_nodes(node.id))
        label = self.label(node)
        text = {"label": f"{label}\n{self.scale.text(posterior)}", "tooltip": f"{label}: {posterior:.4g}"}
        return super().hypernode_attrs(node) | self.scale.fill(posterior) | text

    def edge_tooltip(self, edge: Edge) -> str:
        return f"{super().edge_tooltip(edge)}: {self.posteriors.of_edge(edge):.4g}"

    def hyperedge_node_attrs(self, edge: Edge) -> Attrs:
        posterior = self.posteriors.of_edge(edge)
        attrs = super().hyperedge_node_attrs(edge)
        if attrs["shape"] == "point":
            attrs |= self.scale.fill(posterior) | {"width": 0.14}
        return attrs

    def hyperedge_attrs(self, edge: Edge) -> Attrs:
        posterior = self.posteriors.of_edge(edge)
        return self.scale.line(posterior, self.paths_through(edge))

    def edge_priority(self, edges: EdgeTable) -> NDArray[np.float64]:
        return super().edge_priority(edges) + self.posteriors.of_edges(edges)
