"""Pictures of hypergraphs and of distributions. Graphviz is loaded only when one is rendered."""

from hyperdp.display import alignments as _alignments  # noqa: F401  (registers the picture of alignments)
from hyperdp.display import arcs as _arcs  # noqa: F401  (registers the picture of dependencies)
from hyperdp.display import constrained as _constrained  # noqa: F401  (registers constrained lattices)
from hyperdp.display import forest as _forest  # noqa: F401  (registers the picture of constituents)
from hyperdp.display import pictures as _pictures  # noqa: F401  (registers what Distribution.draw calls)
from hyperdp.display import spellings as _spellings  # noqa: F401  (registers the picture of CTC)
from hyperdp.display import summaries as _summaries  # noqa: F401  (registers the notebook displays)
from hyperdp.display.drawing import Drawing
from hyperdp.display.formatters import (
    HypergraphFormatter,
    HypergraphMarginalFormatter,
    HypergraphPathFormatter,
)
from hyperdp.display.hypergraph import draw
from hyperdp.display.lattice import Cell, LatticeFormatter, Move, Span
from hyperdp.display.plots import plot_boundaries, plot_durations, plot_posterior
from hyperdp.display.text import Markup

__all__ = [
    "Cell",
    "Drawing",
    "HypergraphFormatter",
    "HypergraphMarginalFormatter",
    "HypergraphPathFormatter",
    "LatticeFormatter",
    "Markup",
    "Move",
    "Span",
    "draw",
    "plot_boundaries",
    "plot_durations",
    "plot_posterior",
]
