"""What `Distribution.draw` shows for each kind of distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.entries import Entries
from hyperdp.display.core.lattice import LatticeFormatter, draw_lattice
from hyperdp.display.core.options import require_single, require_subclass
from hyperdp.display.core.style import Scale, ScaleName
from hyperdp.display.graphs.formatters import HypergraphMarginalFormatter, Paths
from hyperdp.display.graphs.hypergraph import draw
from hyperdp.display.graphs.selection import MaxEdges
from hyperdp.display.sequences import read_lattice
from hyperdp.models.core.distribution import Distribution, picture
from hyperdp.models.sequence.chain import Chain
from hyperdp.models.sequence.semi_markov import SemiMarkov
from hyperdp.passes import best_path
from hyperdp.semirings import Log, LogViterbi


@picture.register(Distribution)
def chart_picture(
    distribution: Distribution[Any],
    *,
    vertex_labels: Any = None,
    edge_labels: Any = None,
    entries: Entries = False,
    paths: Paths | None = None,
    scale: ScaleName = "linear",
    window: Any = None,
    threshold: float | None = None,
    max_edges: MaxEdges = "auto",
    formatter: type[HypergraphMarginalFormatter] = HypergraphMarginalFormatter,
) -> Drawing:
    """The chart itself, coloured by posterior, with the best path marked."""
    require_single(distribution)
    require_subclass(formatter, HypergraphMarginalFormatter)
    graph, weights = distribution.graph, distribution.weights
    if paths is None:
        paths = {"best path": best_path(graph, weights, weight_type=LogViterbi)}
    sheet = formatter(graph, weights, weight_type=Log, scale=scale, show_hyperedges=False)
    return draw(
        graph,
        edge_labels,
        vertex_labels,
        paths,
        sheet,
        entries=entries,
        window=window,
        threshold=threshold,
        max_edges=max_edges,
    )


@picture.register(Chain)
@picture.register(SemiMarkov)
def lattice_picture(
    distribution: Chain | SemiMarkov,
    *,
    positions: Sequence[object] | None = None,
    states: Sequence[object] | None = None,
    paths: Mapping[str, Any] | None = None,
    window: tuple[int, int] | None = None,
    threshold: float | None = None,
    max_states: int | None = None,
    scale: ScaleName = "linear",
    formatter: type[LatticeFormatter] = LatticeFormatter,
) -> Drawing:
    """A lattice with a column for each position and a row for each state."""
    require_single(distribution)
    require_subclass(formatter, LatticeFormatter)
    lattice = read_lattice(
        distribution, positions, states, paths, window, threshold, max_states, Scale(scale)
    )
    return draw_lattice(lattice, formatter(lattice))
