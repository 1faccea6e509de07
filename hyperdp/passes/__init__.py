"""Dynamic programming, generic over the graph and the semiring."""

from hyperdp.graph import inverse_transform, transform
from hyperdp.passes.api.inside_outside import edge_marginals, inside, marginals, outside
from hyperdp.passes.api.measures import count, cross_entropy, entropy, expectation, kl, min_risk, sample
from hyperdp.passes.api.paths import best_path, kbest, score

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
