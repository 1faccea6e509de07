"""The distribution over a graph's paths: samples, entropy, divergences and expectations.

Weights are log scores with `weight_type=Log`, or probabilities with `Real`. They need not be normalised.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, at_least
from hyperdp.graph import Hypergraph, Path, Weights
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.weights import sums_by_edge
from hyperdp.passes.api.paths import Solved
from hyperdp.passes.api.weights import PER_EDGE, checked_logs, weighed
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.queries import inference, sampling, statistics
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem
from hyperdp.semirings import Boolean, Log, LogViterbi, Real, Semiring
from hyperdp.semirings.semiring import Floats, as_float64


def sample(
    graph: Hypergraph, weights: ArrayLike, n: int, seed: Any = None, weight_type: Semiring | None = None
) -> list[Path]:
    """Draw independent paths, each with probability proportional to its weight.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    n : int
        The number of samples.
    seed : int or numpy.random.Generator, optional
        The source of randomness.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    list of Path
        The `score` of each is its weight.

    Raises
    ------
    NoPathError
        If every derivation weighs zero.
    """
    solved, ring = _as_logs(graph, weights, weight_type)
    totals, (chances, recorded) = sampling.samples(solved.problem, at_least(0, "n", n), seed)
    scores = chances[:, 0] + _feasible(solved, totals)
    assert isinstance(recorded, Recorded)
    with np.errstate(over="ignore"):
        scores = scores if ring is Log else np.exp(scores)
    return [solved.path(recorded.path((k, 0), score)) for k, score in enumerate(scores.tolist())]


def entropy(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None = None) -> float:
    """The entropy of the distribution over paths.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    float
        In nats.
    """
    solved, _ = _as_logs(graph, weights, weight_type)
    return _value(solved, *statistics.entropy(solved.problem))


def cross_entropy(
    graph: Hypergraph, weights: ArrayLike, other: ArrayLike, weight_type: Semiring | None = None
) -> float:
    """The expected negative log probability, under `other`, of a path drawn by `weights`.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    other : Weights or array_like
        Other weights for the same graph, in the same semiring.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    float
        In nats. Infinite if `other` forbids a path that `weights` allows.
    """
    solved, second = _pair(graph, weights, other, weight_type)
    return _value(solved, *statistics.cross_entropy(solved.problem, second))


def kl(graph: Hypergraph, weights: ArrayLike, other: ArrayLike, weight_type: Semiring | None = None) -> float:
    """The Kullback-Leibler divergence KL(weights ‖ other) of two distributions over paths.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    other : Weights or array_like
        Other weights for the same graph, in the same semiring.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    float
        In nats. Infinite if `other` forbids a path that `weights` allows.
    """
    solved, second = _pair(graph, weights, other, weight_type)
    return _value(solved, *statistics.kl(solved.problem, second))


def expectation(
    graph: Hypergraph, weights: ArrayLike, features: ArrayLike, weight_type: Semiring | None = None
) -> float:
    """The expected sum of a feature along a path.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    features : Weights or array_like
        An array with one number for each edge, or `transform(graph, by_label)`.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    float
        The expectation under the distribution over paths.
    """
    if isinstance(features, Weights) and features.graph.program.has_scores:
        features = _features_by_edge(features)
    if not isinstance(features, Weights):
        weights, weight_type = _by_edge(weights, weight_type)
    elif not isinstance(weights, Weights):
        features = _by_edge(features, Log)[0]
    solved, _ = _as_logs(graph, weights, weight_type)
    tables = features.tables(Real) if isinstance(features, Weights) else weighed(graph, features, Real).tables
    for table in tables.values():
        Real.check("features", table)
    return _value(
        solved, *statistics.expectation(solved.problem, {k: as_float64(x) for k, x in tables.items()})
    )


def count(graph: Hypergraph, weights: ArrayLike | None = None, weight_type: Semiring | None = None) -> int:
    """Count the paths of a graph, exactly.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like, optional
        If given, only the paths that do not weigh zero count.
    weight_type : Semiring, optional
        The semiring of `weights`, which may be any. Not needed if it was given to `transform`.

    Returns
    -------
    int
        The number of paths.
    """
    if weights is None:
        require_graph(graph)
        ones = {name: np.broadcast_to(True, shape) for name, shape in graph.label_shapes.items()}
        weights, weight_type = Weights(graph, ones, None), Boolean
    solved = Solved(graph, *weighed(graph, weights, weight_type))
    return int(statistics.count(solved.problem, solved.ring)[0])


def min_risk(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None = None) -> Path:
    """Minimum Bayes risk decoding: the path expected to share the most labels with a sampled one.

    With a plain array of weights, each edge counts as its own label.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        `Log` for log scores, or `Real` for probabilities; they need not be normalised. Required unless it was
        given to `transform`.

    Returns
    -------
    Path
        Its `score` is the expected number of shared labels.

    Raises
    ------
    NoPathError
        If every derivation weighs zero.
    """
    solved, _ = _as_logs(graph, weights, weight_type)
    totals, recorded = inference.best_paths(statistics.with_gains(solved.problem), LogViterbi)
    return solved.path(recorded.path(0, _feasible(solved, totals)))


def _as_logs(graph: Hypergraph, weights: Any, weight_type: Semiring | None) -> tuple[Solved, Semiring]:
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    if ring is Real:
        tables = checked_logs(tables)
    elif ring is not Log:
        raise InputError(
            f"{ring} weights make no distribution; use hd.Log for log scores, hd.Real for probabilities"
        )
    return Solved(graph, Log, tables, by_edge), ring


def _features_by_edge(features: Weights) -> Floats:
    tables = {name: as_float64(table) for name, table in features.tables(Real).items()}
    for name, table in tables.items():
        Real.check("features", table)
        if name in features.graph.program.scored and table.any():
            raise InputError(
                f"computed scores read {name}, so its entries are no labels: "
                "give features by edge, or use Distribution.expectation"
            )
    return sums_by_edge(features.graph, tables)


def _by_edge(weights: Any, weight_type: Semiring | None) -> tuple[Any, Semiring | None]:
    if not isinstance(weights, Weights):
        return weights, weight_type
    ring, tables, by_edge = weighed(weights.graph, weights, weight_type)
    return tables[PER_EDGE] if by_edge else np.asarray(Weights(weights.graph, tables, ring)), ring


def _pair(
    graph: Hypergraph, weights: Any, other: Any, weight_type: Semiring | None
) -> tuple[Solved, Problem]:
    weight_type = weight_type or getattr(weights, "weight_type", None) or getattr(other, "weight_type", None)
    if isinstance(weights, Weights) != isinstance(other, Weights):
        weights, other = (_by_edge(x, weight_type)[0] for x in (weights, other))
    return _as_logs(graph, weights, weight_type)[0], _as_logs(graph, other, weight_type)[0].problem


def _feasible(solved: Solved, totals: Floats) -> float:
    if not totals[0, Total.EXISTS]:
        raise solved.no_path()
    return float(solved.plain(inference.at_root(totals)))


def _value(solved: Solved, totals: Floats, values: Floats) -> float:
    _feasible(solved, totals)
    return float(values[0])
