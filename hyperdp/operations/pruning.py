"""Smaller graphs that keep their items and labels, so that the same scores weigh them."""

from __future__ import annotations

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Weights
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.weights import per_edge
from hyperdp.operations.forest import BYTES_AN_EDGE, kept, trimmed
from hyperdp.operations.scores import log_scores, with_tails
from hyperdp.passes import best_path, inside, outside
from hyperdp.semirings import Boolean, Log, LogViterbi, Semiring

_ROUNDING = 1e-12
"""A relative tolerance for ties, since the inside and outside passes add in different orders."""


def filter(graph: Hypergraph, mask: ArrayLike) -> Hypergraph:
    """Keep only the derivations whose edges all have a true entry in `mask`. O(edges).

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    mask : Weights or array_like of bool
        One entry for each edge. `hd.transform(graph, allowed, hd.Boolean)` makes one from labels.

    Returns
    -------
    Hypergraph
        The smaller graph. It keeps the item ids and the labels; node and edge ids change.

    Raises
    ------
    NoPathError
        If no derivation of the root is left.
    """
    require_graph(graph)
    if isinstance(mask, Weights) and not mask.graph.is_like(graph):
        raise InputError("mask belongs to another graph")
    keep = per_edge(graph, "mask", mask, Boolean).astype(float)
    Boolean.check("mask", keep)
    pieces = kept(graph.listing.edges(None, BYTES_AN_EDGE), np.arange(len(keep)), keep > 0)
    return trimmed(graph, pieces, "the mask leaves no derivation of the root").graph()


def prune(
    graph: Hypergraph,
    weights: ArrayLike,
    weight_type: Semiring | None = None,
    *,
    beam: float | None = None,
    posterior: float | None = None,
) -> Hypergraph:
    """Remove the unlikely edges of a graph, by a beam or by their posteriors.

    It takes two passes, and lists only the edges into the nodes that survive. Give exactly one of `beam` and
    `posterior`.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        `LogViterbi` or `Log` for log scores, `Viterbi` or `Real` for probabilities, or `Tropical` for costs.
        Required unless it was given to `transform`.
    beam : float, optional
        An edge stays if the best path through it is within this many nats of the best of all.
    posterior : float, optional
        An edge stays if its expected number of uses is at least this.

    Returns
    -------
    Hypergraph
        The smaller graph. It keeps the item ids and the labels; node and edge ids change.

    Raises
    ------
    NoPathError
        If no derivation of the root is left.
    """
    ring, margin = _criterion(beam, posterior)
    _, scores = log_scores(graph, weights, weight_type)
    best = best_path(graph, scores, LogViterbi)
    below = inside(graph, scores, ring)
    above = outside(graph, scores, below, ring)
    total = below[graph.root.id]
    lowest = max(total - margin - _ROUNDING * (1 + abs(total)), np.finfo(float).min)
    # No edge is likelier than its head. Whatever rounding does, a beam keeps the best path.
    survives = below + above >= lowest
    survives[best.node_ids] |= ring is LogViterbi
    pieces = graph.listing.edges(np.flatnonzero(survives), BYTES_AN_EDGE)
    table = graph.listing.table(pieces)
    keep = with_tails(scores[table.ids], below, table.tails) + above[table.heads] >= lowest
    if ring is LogViterbi:
        keep |= np.isin(table.ids, best.edge_ids)
    if_empty = f"no derivation has a posterior of at least {posterior} on every edge; lower it, or use beam="
    return trimmed(graph, kept(pieces, table.ids, keep), if_empty).graph()


def _criterion(beam: float | None, posterior: float | None) -> tuple[Semiring, float]:
    """The semiring of the marginals, and how far below the log total a marginal may lie."""
    if (beam is None) == (posterior is None):
        raise InputError("prune() takes exactly one of beam= and posterior=")
    if posterior is None:
        if not (isinstance(beam, numbers.Real) and beam >= 0):
            raise InputError(f"beam is {beam!r}; it must be a gap in log score, of at least 0")
        return LogViterbi, float(beam)
    if not (isinstance(posterior, numbers.Real) and 0 <= float(posterior) <= 1):
        raise InputError(f"posterior is {posterior!r}; it must be a probability, from 0 to 1")
    return Log, -math.log(posterior) if posterior else math.inf
