"""Pictures of hypergraphs and of distributions. Graphviz is loaded only when one is rendered."""

# Importing these registers each kind's picture and notebook display.
from hyperdp.display import (  # noqa: F401
    alignments,
    arcs,
    constrained,
    forest,
    pictures,
    recurrences,
    spellings,
    summaries,
)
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
