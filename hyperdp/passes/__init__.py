"""Dynamic programming, generic over the graph and the semiring."""

from hyperdp.graph import inverse_transform, transform
from hyperdp.passes.charts import edge_marginals, inside, marginals, outside
from hyperdp.passes.measures import count, cross_entropy, entropy, expectation, kl, min_risk, sample
from hyperdp.passes.paths import best_path, kbest, score

__all__ = [
    "best_path",
    "count",
    "cross_entropy",
    "edge_marginals",
    "entropy",
    "expectation",
    "inside",
    "inverse_transform",
    "kbest",
    "kl",
    "marginals",
    "min_risk",
    "outside",
    "sample",
    "score",
    "transform",
]
