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
    """The style sheet for `hd.draw`: each item is a box, and each hyperedge a junction of lines.

    Subclass it and override any of the hooks, which are PyDecode's. Those that end in `_attrs` return a dict
    of Graphviz attributes.

    Parameters
    ----------
    hypergraph : Hypergraph
        The graph to draw.
    vertex_labels, edge_labels : sequence or mapping, optional
        Texts, indexed by node id and by edge id. `hd.draw` sets them from its own arguments, if given.
    show_hyperedges : bool, default True
        If False, a hyperedge with one tail is a plain arrow, with no junction.

    Examples
    --------
    >>> class TopDown(HypergraphFormatter):
    ...     def graph_attrs(self):
    ...         return {"rankdir": "TB"}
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
        """The text of `node`: its entry of `vertex_labels`, or else the name of its item."""
        return node_name(node) if self.vertex_labels is None else as_text(self.vertex_labels[node.id])

    def edge_label(self, edge: Edge) -> str:
        """The text of `edge`: its entry of `edge_labels`, or else none."""
        return "" if self.edge_labels is None else as_text(self.edge_labels[edge.id])

    def edge_tooltip(self, edge: Edge) -> str:
        """The text that hovering over `edge` shows."""
        rule = f"{' + '.join(map(self.label, edge.tail))} → {self.label(edge.head)}".lstrip()
        return f"{rule} ({label})" if (label := self.edge_label(edge)) else rule

    def graph_attrs(self) -> Attrs:
        """The attributes of the picture. Ranks count from the root, so `rankdir="TB"` puts it on top."""
        return {}

    def hypernode_attrs(self, node: Node) -> Attrs:
        """The attributes of the box for `node`."""
        label = self.label(node)
        return {
            "label": label,
            "tooltip": label,
            "shape": "box",
            "style": "rounded,filled",
            "fillcolor": "white",
        }

    def hyperedge_node_attrs(self, edge: Edge) -> Attrs:
        """The attributes of the junction where the lines of `edge` meet."""
        label = self.edge_label(edge)
        if not label:
            return {"shape": "point", "width": 0.08}
        return {"shape": "plaintext", "label": label, "fontsize": 10, "width": 0, "height": 0, "margin": 0.03}

    def hyperedge_attrs(self, edge: Edge) -> Attrs:
        """The attributes of the lines of `edge`."""
        return {}

    def hypernode_subgraph(self, node: Node) -> Membership:
        """The Graphviz subgraphs that hold a node.

        Parameters
        ----------
        node : Node
            The node to place.

        Returns
        -------
        list of (str, object)
            The name of each subgraph, and a key that orders the node within it, or None for no order.
        """
        return []

    def hyperedge_subgraph(self, edge: Edge) -> Membership:
        """The subgraphs that hold the junction of `edge`, in the form of `hypernode_subgraph`."""
        return []

    def subgraph_format(self, subgraph: str) -> Attrs:
        """The attributes of the subgraph of this name. One whose name starts with "cluster" is framed."""
        return {}

    def edge_priority(self, edges: EdgeTable) -> NDArray[np.float64]:
        """Which hyperedges to keep when the graph is too large to draw whole.

        Parameters
        ----------
        edges : EdgeTable
            Some hyperedges, as `graph.edge_table` gives them.

        Returns
        -------
        ndarray
            A priority for each row. Higher ones are kept first.
        """
        return np.zeros(len(edges.ids))


class HypergraphPathFormatter(HypergraphFormatter):
    """A `HypergraphFormatter` that also marks paths, each in its own colour.

    Parameters
    ----------
    hypergraph : Hypergraph
        The graph to draw.
    paths : Path, iterable of Path or mapping of str to Path, default ()
        The paths to mark. The keys of a mapping appear in the legend.
    **options
        As for `HypergraphFormatter`.
    """

    def __init__(self, hypergraph: Hypergraph, paths: Paths = (), **options: Any) -> None:
        super().__init__(hypergraph, **options)
        self.set_paths(paths)

    def set_paths(self, paths: Paths) -> None:
        """Replaces the marked paths with `paths`, in any form that the constructor takes."""
        self.path_names = list(paths) if isinstance(paths, Mapping) else []
        if isinstance(paths, Path):
            paths = [paths]
        self.paths = list(paths.values() if isinstance(paths, Mapping) else paths)
        self._path_nodes = [set(path.node_ids.tolist()) for path in self.paths]
        self._path_edges = [set(path.edge_ids.tolist()) for path in self.paths]

    def paths_through(self, part: Node | Edge) -> list[int]:
        """The numbers of the marked paths that use `part`, a node or a hyperedge."""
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
    """A `HypergraphPathFormatter` that also shows posteriors, as the fill of nodes and the width of lines.

    A posterior is a marginal divided by the total at the root.

    Parameters
    ----------
    hypergraph : Hypergraph
        The graph to draw.
    weights : Weights or array_like
        The weights of its hyperedges, as the passes take them.
    paths : Path, iterable of Path or mapping of str to Path, default ()
        The paths to mark.
    weight_type : Semiring
        `Real` for probabilities, or `Log` for log scores. With `Viterbi` or `LogViterbi` the colours show
        max-marginals: the best path through each part, relative to the best path of all.
    scale : {"linear", "log"}, default "linear"
        The colour scale. The log scale runs from 1e-6 to 1.
    **options
        As for `HypergraphFormatter`.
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
