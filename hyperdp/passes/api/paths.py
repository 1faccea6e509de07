"""The best path of a graph, and the weight of any path."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError, at_least
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.weights import weigh
from hyperdp.passes.api.inside_outside import run_chart
from hyperdp.passes.api.weights import PER_EDGE, listed, subgraph, weighed
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem, best_paths
from hyperdp.passes.queries.ranking import ranked
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings import Boolean, Semiring
from hyperdp.semirings.arrays import accumulate
from hyperdp.semirings.semiring import Arrays, as_float64


class Solved:
    """A graph and its weights as a `Problem`. Weights by edge run on the graph's CSR copy, from `listed`."""

    def __init__(self, graph: Hypergraph, ring: Semiring, tables: Arrays, by_edge: bool) -> None:
        self.graph, self.ring, self._twin = graph, ring, listed(graph) if by_edge else graph
        shaped = {name: x[..., 0] for name, x in tables.items()} if ring.value_shape else tables
        batch = batch_of(self._twin, shaped, None)
        if batch.inputs:  # conditions read what the graph was bound to, whatever weighs it
            batch = dataclasses.replace(batch, inputs=self._twin.inputs)
        self.problem = Problem(batch, tables)

    def path(self, found: Path) -> Path:
        """Map a path of the graph that was run back to the user's graph."""
        if self._twin is self.graph:
            return found
        nodes, edges = found.derivations.heads, np.full(len(found.choices), -1)
        for at, points in found.derivations.taken:
            for label in at.clause.labels:
                edges[points.source] = points.values(label.index[0])
        return Path.through(self.graph, found.score, nodes, edges)

    def no_path(self) -> NoPathError | InputError:
        """The error that explains why the root weighs zero."""
        allowed = {
            name: self.ring.is_nonzero(table).astype(float) for name, table in self.problem.tables.items()
        }
        reached = run_chart(self._twin, Boolean, allowed, "inside", {}) > 0
        if reached[self.graph.root.id]:
            return InputError(f"the weights are too extreme: in float64, each path weighs {self.ring.zero}")
        return no_path(self.graph, reached)

    def plain(self, values: NDArray[Any]) -> Any:
        """One value of the semiring, as users get it."""
        return _plain(self.ring.evaluate(lambda *_: values.reshape(1, *self.ring.value_shape), {})[0])


def best_path(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None = None) -> Path:
    """The best derivation of the root, by the Viterbi algorithm.

    Among equals, the first alternative wins at each node. Time is linear in the edges.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        A selective semiring, such as `LogViterbi`. Required unless it was given to `transform`.

    Returns
    -------
    Path
        The derivation, with its weight as `score`.

    Raises
    ------
    NoPathError
        If every derivation weighs zero.

    Examples
    --------
    >>> import hyperdp as hd
    >>> c = hd.ChartBuilder(np.arange(3), np.arange(3))
    >>> c.init(0)
    >>> c.set_t(1, 0, labels=0)
    >>> c.set_t(2, [0, 1], labels=[1, 2])
    >>> graph = c.finish()
    >>> path = hd.best_path(graph, [0.5, 0.25, 0.75], hd.Viterbi)
    >>> path.score, path.labeling.tolist()
    (0.375, [0, 2])
    """
    solved = _selective(graph, weights, weight_type)
    totals, recorded = best_paths(solved.problem, solved.ring)
    if not totals[0, Total.EXISTS]:
        raise solved.no_path()
    return solved.path(recorded.path(0, solved.plain(totals[0, Total.ROOT :])))


def kbest(graph: Hypergraph, weights: ArrayLike, k: int, weight_type: Semiring | None = None) -> list[Path]:
    """The k best derivations of the root.

    After one inside pass, each costs about as much as tracing a best path.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    k : int
        How many to find.
    weight_type : Semiring, optional
        A built-in selective semiring. Required unless it was given to `transform`.

    Returns
    -------
    list of Path
        The k best in order, or all if there are fewer. The first is `best_path`.
    """
    solved = _selective(graph, weights, weight_type)
    totals, ranks = ranked(solved.problem, solved.ring, at_least(0, "k", k))
    best, paths = totals[0, Total.ROOT :], []
    for losses, found in ranks:
        assert isinstance(found, Recorded)
        weight = solved.plain(solved.ring.after_loss(best, losses))
        if math.isnan(weight):
            weight = score(solved.path(found.path(0, weight)), weights, solved.ring)
        paths.append(solved.path(found.path(0, weight)))
    return paths


def _selective(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None) -> Solved:
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    if not ring.selective:
        raise InputError(
            f"{ring} adds paths up and selects none; use hd.LogViterbi, hd.Viterbi or hd.Tropical"
        )
    return Solved(graph, ring, tables, by_edge)


def no_path(graph: Hypergraph, reached: NDArray[np.bool_], sequence: int | None = None) -> NoPathError:
    """An error that names the first node after the last one that has a derivation."""
    before = np.flatnonzero(reached[: graph.root.id])
    node = graph.nodes[before[-1] + 1 if len(before) else 0]
    which = "no path exists" if sequence is None else f"sequence {sequence} has no path"
    return NoPathError(f"{which}: nothing reaches {node.name} or any later item", sequence, node.id)


def score(path: Path, weights: ArrayLike, weight_type: Semiring | None = None) -> Any:
    """The weight of a path: the product of its edges, each as often as the derivation uses it.

    Parameters
    ----------
    path : Path
        A derivation, such as `best_path` returns.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        The semiring. Required unless it was given to `transform`.

    Returns
    -------
    scalar or tuple
        One value of the semiring.
    """
    if not isinstance(path, Path):
        raise InputError(f"path must be a Path, as best_path() returns, not {type(path).__name__}")
    graph = path.graph
    ring, tables, by_edge = weighed(graph, weights, weight_type)

    def compute(ring: Semiring, arrays: Arrays) -> NDArray[Any]:
        if by_edge:
            ring.check(PER_EDGE, arrays[PER_EDGE])
        own = (
            as_float64(arrays[PER_EDGE][path.edge_ids])
            if by_edge
            else weigh(graph, path.pieces, ring, arrays)
        )
        if not path.lists_each_use:
            part = subgraph(graph, path.node_ids, path.pieces)
            return run_chart(part, ring, {PER_EDGE: own}, "inside", {})[-1:]
        uses = 1 + np.searchsorted(path.edge_ids, path.uses)
        return accumulate(ring, "times", np.concatenate([[ring.one], own]), np.zeros_like(uses), uses)[:1]

    return _plain(ring.evaluate(compute, tables)[0])


def _plain(value: Any) -> Any:
    """As a Python number, or a tuple of them."""
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(plain) if isinstance(plain, list) else plain
