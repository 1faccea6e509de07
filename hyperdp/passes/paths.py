"""The best path of a graph, and the weight of any path."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph, Path
from hyperdp.graph.rows import Ids
from hyperdp.graph.weights import weigh
from hyperdp.passes.charts import run_chart
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.matching import batch_of
from hyperdp.passes.queries import Problem, best_paths
from hyperdp.passes.weighing import PER_EDGE, listed, subgraph, weighed
from hyperdp.semirings import Boolean, Semiring
from hyperdp.semirings.semiring import Arrays


def best_path(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None = None) -> Path:
    """The best derivation of the root; among equals, the first alternative wins at each node.

    The semiring must be selective. Time is linear in the edges.
    """
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    if not ring.selective:
        raise InputError(
            f"{ring} adds paths up and selects none; use hd.LogViterbi, hd.Viterbi or hd.Tropical"
        )
    solved = listed(graph) if by_edge else graph
    batch = batch_of(solved, {k: x[..., 0] for k, x in tables.items()} if ring.value_shape else tables, None)
    totals, path = best_paths(Problem(batch, tables), ring)
    if not totals[0, Total.RECORDED]:
        raise no_path(graph, run_chart(solved, Boolean, _allowed(tables, ring), "inside", {}) > 0)
    found = path(
        0, _plain(ring.evaluate(lambda *_: totals[:, Total.ROOT :].reshape(1, *ring.value_shape), {})[0])
    )
    return Path(graph, found.score, lambda: _renumbered(graph, found)) if by_edge else found


def _renumbered(graph: Hypergraph, path: Path) -> tuple[Ids, Ids]:
    """A path of `listed(graph)` as one of `graph`, whose ordinals count dropped alternatives too."""
    nodes, ordinals = path.node_ids, np.zeros(len(path.node_ids), np.int64)
    for piece in graph.listing.edges_by_id(path.edge_ids):
        ordinals[np.searchsorted(nodes, piece.points.source)] = piece.ordinals
    return graph.listing.item_of_node[nodes], ordinals


def _allowed(tables: Arrays, ring: Semiring) -> Arrays:
    return {name: np.asarray(ring.is_nonzero(table), float) for name, table in tables.items()}


def no_path(graph: Hypergraph, reached: NDArray[np.bool_], sequence: int | None = None) -> NoPathError:
    """Names the node after the last one that has a derivation."""
    before = np.flatnonzero(reached[: graph.root.id])
    node = graph.nodes[before[-1] + 1 if len(before) else 0]
    which = "no path exists" if sequence is None else f"sequence {sequence} has no path"
    return NoPathError(f"{which}: nothing reaches {node.name} or any later item", sequence, node.id)


def score(path: Path, weights: ArrayLike, weight_type: Semiring | None = None) -> Any:
    """The product of the weights of a path's edges, each as often as the derivation uses it."""
    if not isinstance(path, Path):
        raise InputError(f"path must be a Path, as best_path() returns, not {type(path).__name__}")
    graph = path.graph
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    part = subgraph(graph, path.node_ids, path.pieces)

    def compute(ring: Semiring, arrays: Arrays) -> NDArray[Any]:
        if by_edge:
            ring.check(PER_EDGE, arrays[PER_EDGE].astype(float))
        own = arrays[PER_EDGE][path.edge_ids] if by_edge else weigh(graph, path.pieces, ring, arrays)
        return run_chart(part, ring, {PER_EDGE: own}, "inside", {})[-1:]

    return _plain(ring.evaluate(compute, tables)[0])


def _plain(value: Any) -> Any:
    """As a Python number, or a tuple of them."""
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(plain) if isinstance(plain, list) else plain
