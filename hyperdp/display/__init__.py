"""Pictures of hypergraphs and of distributions. Graphviz is loaded only when one is rendered."""

# Some modules are imported only to register a kind's picture and notebook display.
# ruff: noqa: F401
from hyperdp.display import (
    alignments,
    constituents,
    constrained,
    ctc,
    dependencies,
    pictures,
    summaries,
)
from hyperdp.display.core.drawing import Drawing
from hyperdp.display.core.lattice import Cell, LatticeFormatter, Move, Span
from hyperdp.display.core.text import Markup
from hyperdp.display.graphs.formatters import (
    HypergraphFormatter,
    HypergraphMarginalFormatter,
    HypergraphPathFormatter,
)
from hyperdp.display.graphs.hypergraph import draw
from hyperdp.display.plots import plot_boundaries, plot_durations, plot_posterior
from hyperdp.display.recurrences import picture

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
