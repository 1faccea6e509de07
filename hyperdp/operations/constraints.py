"""The best path under linear constraints on how often it uses each label, as an integer program.

There is one variable for each edge: the number of times that the derivation uses it. Flow conservation says
that a node is derived as often as it is used, and in an acyclic graph each integer flow is a derivation.
"""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import EdgeTable, Hypergraph, Path, transform
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.weights import sums_by_edge
from hyperdp.operations.inequalities import Inequality
from hyperdp.operations.scores import log_scores, with_tails
from hyperdp.passes import best_path, inside
from hyperdp.semirings import LogViterbi, Real, Semiring, Tropical, Viterbi
from hyperdp.semirings.semiring import as_float64, as_numbers, first_entry

_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = range(3)

_BYTES_AN_EDGE, _BYTES_A_COEFFICIENT = 1000, 40
"""The solver's least memory use; its search may take more."""

_LARGEST = 1e15
"""Below this, float64 holds every whole number and no coefficient is taken to forbid an edge."""

_ROUNDING = 2.0**-46
"""The relative tolerance for numbers that are not whole, so that three times 0.1 equals 0.3."""

_DEAREST = 1e6
"""Costs are scaled so that the largest is this, since the solver's tolerances are absolute."""


class Count:
    """A bound on the sum of `coefficients` over the labels of a path, each as often as it is used.

    Whole numbers are compared exactly, and others up to rounding: to 14 digits.

    Parameters
    ----------
    coefficients : array_like or mapping of str to array_like
        An array by label id, or a dict of tables by name. In a dict, a table that is left out counts 0, and
        the others broadcast to their grids.
    at_least, at_most : float, optional
        The bounds, which are included.
    exactly : float, optional
        The one sum that is allowed, in place of both bounds.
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
        if self.low == math.inf or self.high == -math.inf:
            raise InputError("the bound of a Count is infinite, so that no sum can meet it")
        if self.low > self.high:
            raise InputError(f"at_least is {at_least}, which is more than at_most, {at_most}")

    def inequalities(self, graph: Hypergraph, edges: Ids) -> list[Inequality]:
        """One inequality for each finite bound, over the numbers of uses of these edges."""
        tables = self._tables(graph)
        row, sizes = (
            sums_by_edge(graph, own)[edges]
            for own in (tables, {name: np.abs(table) for name, table in tables.items()})
        )
        if (sizes >= _LARGEST).any():
            raise InputError(
                f"a Count's coefficients on one edge add up to {_LARGEST:g} or more; use a larger unit"
            )
        slack = _ROUNDING * sizes * any((table % 1).any() for table in tables.values())
        return [
            Inequality(sign * row - slack, _widened(sign, bound))
            for sign, bound in ((1, self.high), (-1, self.low))
            if -math.inf < bound < math.inf
        ]

    def _tables(self, graph: Hypergraph) -> dict[str, NDArray[np.float64]]:
        given: Any = self.coefficients
        if isinstance(given, Mapping):
            grids = tables_of(graph.labels)
            for name in given.keys() - grids.keys():
                raise InputError(f"a Count has the table {name!r}, but the chart has {sorted(grids)}")
            given = {name: _spread(name, given.get(name, 0.0), grid.shape) for name, grid in grids.items()}
        tables = {name: as_float64(x) for name, x in transform(graph, given, Real).tables(Real).items()}
        for name, table in tables.items():
            if name in graph.program.scored and table.any():
                raise InputError(
                    f"a Count counts entries that are added as they are, but computed scores read {name}"
                )
            if (wrong := np.abs(table) >= _LARGEST).any():
                raise InputError(
                    f"a Count's {first_entry(name, table, wrong)}; it must be below {_LARGEST:g} in size, "
                    "so use a larger unit"
                )
        return tables


def _widened(sign: int, bound: float) -> Fraction:
    exact = sign * Fraction(int(bound) if isinstance(bound, numbers.Integral) else float(bound))
    return exact if exact.denominator == 1 else exact + abs(exact) * Fraction(_ROUNDING)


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
    """The best derivation that meets linear constraints on its labels, by `scipy.optimize.milp`.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    constraints : Count or iterable of Count
        What the path must meet.
    weight_type : Semiring, optional
        `LogViterbi`, `Viterbi` or `Tropical`. Required unless it was given to `transform`.
    time_limit : float, optional
        In seconds. There is none by default, and the problem is NP-hard.

    Returns
    -------
    Path
        The derivation, with its weight as `score`.

    Raises
    ------
    NoPathError
        If no path meets every constraint.
    TimeoutError
        If no path is proved the best within `time_limit`.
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
    # Reduced costs: each edge's loss against its head's best. They shift every path's total equally.
    regrets = chart[table.heads] - reach[usable]
    limits = [limit for count in counts for limit in count.inequalities(graph, usable)]
    uses = _cheapest(_flow(graph, table), np.maximum(regrets, 0.0), limits, time_limit)

    total = float(uses @ own[usable])
    score = float(np.exp(total)) if ring is Viterbi else -total if ring is Tropical else total
    return Path.through(graph, score, *_choices(graph, table, uses))


def _flow(graph: Hypergraph, table: EdgeTable) -> tuple[Any, NDArray[Any]]:
    """The flow conservation equations, as a sparse matrix and its right-hand side."""
    from scipy import sparse

    edges, _ = np.nonzero(table.tails >= 0)
    size = len(table.heads)
    nodes = np.concatenate([table.heads, table.tails[table.tails >= 0]])
    signs = np.where(np.arange(len(nodes)) < size, 1, -1)
    matrix = sparse.csr_array(
        (signs, (nodes, np.concatenate([np.arange(size), edges]))), (len(graph.nodes), size)
    )
    derived = np.flatnonzero(~graph.listing.is_leaf)
    return matrix[derived], (derived == graph.root.id).astype(np.int64)


def _cheapest(
    flow: tuple[Any, NDArray[Any]], costs: NDArray[Any], limits: list[Inequality], time_limit: float | None
) -> Ids:
    """How often the cheapest derivation within the limits uses each edge. No cost is negative."""
    started, is_open = time.monotonic(), np.ones(len(costs), bool)
    while True:
        left = None if time_limit is None else max(time_limit - (time.monotonic() - started), 0.0)
        uses = _solve(flow, costs * is_open, is_open, limits, left)
        if uses is None:
            raise TimeoutError(
                f"no path was proved the best in {time_limit} s; prune the graph, or allow longer"
            )
        if not all(limit.holds(uses) for limit in limits):
            limits = [limit if limit.holds(uses) else limit.refined() for limit in limits]
        elif 0 < (total := uses @ costs) < costs[is_open].max(initial=0) / 1e3:
            # Edges dearer than this whole path are useless, and hide small costs: drop them and retry.
            is_open = costs <= total
        else:
            return uses


def _solve(
    flow: tuple[Any, NDArray[Any]],
    costs: NDArray[Any],
    is_open: NDArray[np.bool_],
    limits: list[Inequality],
    time_limit: float | None,
) -> Ids | None:
    """Solve once, with only the open edges and the relaxed limits. None if the time runs out."""
    from scipy import optimize, sparse

    # The variables are the uses, the carries, and one at 0, since the solver needs at least one.
    equations, demand = flow
    relaxed = [limit.relaxation() for limit in limits]
    rows = sparse.vstack([equations, *(sparse.csr_array(x) for x, _, _ in relaxed)])
    carries = sparse.block_diag([sparse.csr_array((len(demand), 1)), *(x for _, x, _ in relaxed)])
    bounds = np.concatenate([demand, *(x for _, _, x in relaxed)])
    lowest = np.append(demand, np.full(len(bounds) - len(demand), -math.inf))
    most = np.concatenate([np.where(is_open, math.inf, 0), [0], np.full(carries.shape[1] - 1, math.inf)])
    result = optimize.milp(
        np.pad(costs / (costs.max(initial=0) or 1.0) * _DEAREST, (0, carries.shape[1])),
        integrality=np.ones(len(most)),
        bounds=optimize.Bounds(0, most),
        constraints=optimize.LinearConstraint(sparse.hstack([rows, carries]), lowest, bounds),
        options={"mip_rel_gap": 0.0, "time_limit": time_limit},
    )
    if result.status == _INFEASIBLE:
        raise NoPathError("the graph has paths, but none meets the constraints")
    if result.status == _OUT_OF_TIME:
        return None
    if result.status == _OPTIMAL:
        uses: Ids = np.rint(result.x[: len(costs)]).astype(np.int64)
        if np.array_equal(equations @ uses, demand):
            return uses
    raise RuntimeError(f"the integer program could not be solved accurately: {result.message}")


def _choices(graph: Hypergraph, table: EdgeTable, uses: Ids) -> tuple[Ids, Ids]:
    """The nodes of the derivation from the root down, once for each use, and the edge of each, or -1."""
    edges = np.repeat(np.arange(len(uses)), uses)[::-1]
    tails = table.tails[edges]
    used = np.append(tails[tails >= 0], graph.root.id)
    leaves = used[graph.listing.is_leaf[used]]
    return np.concatenate([table.heads[edges], leaves]), np.append(table.ids[edges], np.full(len(leaves), -1))
