"""Charts: how they are stated, checked and stored."""

from hyperdp.graph.building.builder import ChartBuilder
from hyperdp.graph.grids import Grid, Inputs, Items, Labels, product, running, value, when
from hyperdp.graph.hypergraph import Edge, Hypergraph, Node
from hyperdp.graph.listing import EdgeTable
from hyperdp.graph.path import Path
from hyperdp.graph.symbolic.affine import Axis, Index, Length, Size, greatest, least
from hyperdp.graph.weights import Weights, inverse_transform, transform

__all__ = [
    "Axis",
    "ChartBuilder",
    "Edge",
    "EdgeTable",
    "Grid",
    "Hypergraph",
    "Index",
    "Inputs",
    "Items",
    "Labels",
    "Length",
    "Node",
    "Path",
    "Size",
    "Weights",
    "greatest",
    "inverse_transform",
    "least",
    "product",
    "running",
    "transform",
    "value",
    "when",
]
