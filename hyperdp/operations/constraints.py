"""The best path under linear constraints on how often it uses each label, as an integer program.

There is one variable for each edge: the number of times that the derivation uses it. A node is derived as
often as it is used, and in an acyclic graph each whole solution of those equations is a derivation.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import EdgeTable, Hypergraph, Path, transform
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.operations.scores import log_scores, with_tails
from hyperdp.passes import best_path, inside
from hyperdp.semirings import LogViterbi, Real, Semiring, Tropical, Viterbi
from hyperdp.semirings.semiring import as_numbers

_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = range(3)

_BYTES_AN_EDGE, _BYTES_A_COEFFICIENT = 1000, 40
"""The least that the solver takes; its search may take more."""


class Count:
    """Bounds the sum of `coefficients` over the labels of a path, each as often as it is used.

    `coefficients` is an array by label id, or a dict of tables by name. In a dict, a table that is left out
    counts 0, and the others broadcast to their grids.
    """

    def __init__(
        self,
        coefficients: ArrayLike | Mapping[str, ArrayLike],
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        exactly: float | None = None,
    ) -> None:
        if (exactly is None) == (at_least is None and at_most is None):
            raise InputError("a Count takes either exactly=, or one or both of at_least= and at_most=")
        for bound in (at_least, at_most, exactly):
            if bound is not None and (not isinstance(bound, numbers.Real) or math.isnan(bound)):
                raise InputError(f"the bound of a Count is {bound!r}; it must be a number")
        low, high = (at_least, at_most) if exactly is None else (exactly, exactly)
        self.coefficients = coefficients
        self.low, self.high = -math.inf if low is None else low, math.inf if high is None else high
        if self.low > self.high:
            raise InputError(f"at_least is {at_least}, which is more than at_most, {at_most}")

    def by_edge(self, graph: Hypergraph) -> NDArray[np.float64]:
        """What one use of each edge adds to the sum."""
        given: Any = self.coefficients
        if isinstance(given, Mapping):
            grids = tables_of(graph.labels)
            for name in given.keys() - grids.keys():
                raise InputError(f"a Count has the table {name!r}, but the chart has {sorted(grids)}")
            given = {name: _spread(name, given.get(name, 0.0), grid.shape) for name, grid in grids.items()}
        tables = transform(graph, given, Real).tables(Real)
        return np.asarray(transform(graph, tables, Tropical), np.float64)


def _spread(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    table = as_numbers(name, values)
    try:
        return np.broadcast_to(table, shape)
    except ValueError:
        raise InputError(f"a Count's {name} has shape {table.shape}; it must broadcast to {shape}") from None


def constrained_path(
    graph: Hypergraph,
    weights: ArrayLike,
    constraints: Count | Iterable[Count],
    weight_type: Semiring | None = None,
    *,
    time_limit: float | None = None,
) -> Path:
    """The best derivation that meets every constraint, by `scipy.optimize.milp`.

    Raises `NoPathError` if there is none. The problem is NP-hard: `TimeoutError` is raised if no path is
    proved the best within `time_limit` seconds.
    """
    counts = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    if not all(isinstance(count, Count) for count in counts):
        raise InputError("constraints must be an hd.Count, or a list of them")
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and time_limit > 0):
        raise InputError(f"time_limit is {time_limit!r}; it must be a positive number of seconds")
    ring, scores = log_scores(graph, weights, weight_type)
    pieces = graph.listing.edges(None, _BYTES_AN_EDGE + _BYTES_A_COEFFICIENT * len(counts))
    best_path(graph, weights, ring)  # names what is wrong if there is no path at all
    chart = inside(graph, scores, LogViterbi)
    table, own = graph.listing.table(pieces), np.asarray(scores)
    reach = with_tails(own, chart, table.tails)
    usable = np.flatnonzero(reach > -math.inf)
    table = EdgeTable(*(column[usable] for column in table))
    # What an edge loses against its head's best differs from its score by a sum that every path shares.
    regrets = chart[table.heads] - reach[usable]
    rows = [count.by_edge(graph)[usable] for count in counts]
    uses = _solve(graph, table, regrets, rows, counts, time_limit)

    total = float(uses @ own[usable])
    score = float(np.exp(total)) if ring is Viterbi else -total if ring is Tropical else total
    ordinals = np.zeros(len(own), np.int64)
    for piece in pieces:
        ordinals[piece.ids] = piece.ordinals
    return Path(graph, score, lambda: _choices(graph, table, ordinals[usable], uses))


def _solve(
    graph: Hypergraph,
    table: EdgeTable,
    costs: NDArray[Any],
    rows: list[NDArray[Any]],
    counts: list[Count],
    time_limit: float | None,
) -> Ids:
    """How often the cheapest derivation that meets the constraints uses each edge."""
    from scipy import optimize, sparse

    # One more variable, fixed at 1, is the use of the root.
    edges, _ = np.nonzero(table.tails >= 0)
    size = len(costs) + 1
    nodes = np.concatenate([table.heads, [graph.root.id], table.tails[table.tails >= 0]])
    signs = np.where(np.arange(len(nodes)) < len(costs), 1, -1)
    flow = sparse.csr_array(
        (signs, (nodes, np.concatenate([np.arange(size), edges]))), (len(graph.nodes), size)
    )
    flow = flow[np.flatnonzero(~graph.listing.is_leaf)]
    limits = [optimize.LinearConstraint(flow, 0, 0)]
    for row, count in zip(rows, counts, strict=True):
        scale = _magnifier(row, 1.0)
        limits.append(
            optimize.LinearConstraint(np.append(row, 0) * scale, count.low * scale, count.high * scale)
        )
    is_root = np.arange(size) == len(costs)
    result = optimize.milp(
        np.append(costs, 0) * _magnifier(costs, 1e3),
        integrality=np.ones(size),
        bounds=optimize.Bounds(is_root * 1.0, np.where(is_root, 1, math.inf)),
        constraints=limits,
        options={"mip_rel_gap": 0.0, "time_limit": time_limit},
    )
    if result.status == _INFEASIBLE:
        raise NoPathError("the graph has paths, but none meets the constraints")
    if result.status == _OUT_OF_TIME:
        raise TimeoutError(f"no path was proved the best in {time_limit} s; prune the graph, or allow longer")
    if result.status != _OPTIMAL or (flow @ (uses := np.rint(result.x).astype(np.int64))).any():
        raise RuntimeError(f"the integer program could not be solved accurately: {result.message}")
    return np.asarray(uses[:-1])


def _magnifier(values: NDArray[Any], size: float) -> float:
    """The solver's tolerances are absolute, so numbers that are all below `size` are scaled up to it."""
    largest = float(np.abs(values).max(initial=0))
    return size / largest if 0 < largest < size else 1.0


def _choices(graph: Hypergraph, table: EdgeTable, ordinals: Ids, uses: Ids) -> tuple[Ids, Ids]:
    """The items of the derivation from the root down, once for each use, and each one's alternative."""
    edges = np.repeat(np.arange(len(uses)), uses)[::-1]
    tails = table.tails[edges]
    used = np.append(tails[tails >= 0], graph.root.id)
    leaves = used[graph.listing.is_leaf[used]]
    nodes = np.concatenate([table.heads[edges], leaves])
    return graph.listing.item_of_node[nodes], np.concatenate([ordinals[edges], np.zeros_like(leaves)])
