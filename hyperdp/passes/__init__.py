"""Dynamic programming, generic over the graph and the semiring."""

from hyperdp.graph import inverse_transform, transform
from hyperdp.passes.charts import edge_marginals, inside, marginals, outside
from hyperdp.passes.paths import best_path, score

__all__ = [
    "best_path",
    "edge_marginals",
    "inside",
    "inverse_transform",
    "marginals",
    "outside",
    "score",
    "transform",
]
