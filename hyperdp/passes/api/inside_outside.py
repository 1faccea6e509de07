"""Inside, outside and marginal weights. Time is linear in the edges, and memory in the items."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph
from hyperdp.graph.grids import Space, count_of, tables_of
from hyperdp.graph.weights import weigh
from hyperdp.limits import require_memory
from hyperdp.passes.api.weights import PER_EDGE, listed, weighed
from hyperdp.passes.compile.plan import Plan, plan_for
from hyperdp.passes.kernels.context import Field
from hyperdp.passes.kernels.transfer import Result
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.routine import Phases, Routine
from hyperdp.semirings import Log, LogViterbi, Real, Semiring, Viterbi
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.semirings.semiring import Arrays, as_float64, as_floats, as_numbers

_INSIDE, _OUTSIDE = "inside_chart", "outside_chart"


def inside(graph: Hypergraph, weights: ArrayLike, weight_type: Semiring | None = None) -> NDArray[Any]:
    """The inside weight of each node: the sum over its derivations.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    weight_type : Semiring, optional
        The semiring. Required unless it was given to `transform`.

    Returns
    -------
    ndarray
        One weight for each node id. The root's is the total over all paths.

    Examples
    --------
    >>> import hyperdp as hd
    >>> c = hd.ChartBuilder(np.arange(3), np.arange(3))
    >>> c.init(0)
    >>> c.set_t(1, 0, labels=0)
    >>> c.set_t(2, [0, 1], labels=[1, 2])
    >>> graph = c.finish()
    >>> hd.inside(graph, [0.5, 0.25, 0.75], hd.Real).tolist()
    [1.0, 0.5, 0.625]
    """
    return _chart(graph, weights, weight_type, "inside", {})


def outside(
    graph: Hypergraph,
    weights: ArrayLike,
    inside_chart: ArrayLike | None = None,
    weight_type: Semiring | None = None,
) -> NDArray[Any]:
    """The outside weight of each node: the sum over the ways to complete it to a derivation of the root.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    inside_chart : array_like, optional
        The result of `inside`, to save a pass. It is computed again if it may have underflowed or overflowed.
    weight_type : Semiring, optional
        The semiring. Required unless it was given to `transform`.

    Returns
    -------
    ndarray
        One weight for each node id.
    """
    return _chart(graph, weights, weight_type, "outside", {_INSIDE: inside_chart})


def marginals(
    graph: Hypergraph,
    weights: ArrayLike,
    inside_chart: ArrayLike | None = None,
    outside_chart: ArrayLike | None = None,
    weight_type: Semiring | None = None,
) -> NDArray[Any]:
    """Inside times outside for each node: the sum over the paths that use it.

    In `LogViterbi` these are max-marginals.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    inside_chart : array_like, optional
        The result of `inside`, to save a pass. It is computed again if it may have underflowed or overflowed.
    outside_chart : array_like, optional
        The result of `outside`, likewise.
    weight_type : Semiring, optional
        The semiring. Required unless it was given to `transform`.

    Returns
    -------
    ndarray
        One weight for each node id, not normalised.
    """
    return _chart(graph, weights, weight_type, "marginal", {_INSIDE: inside_chart, _OUTSIDE: outside_chart})


def edge_marginals(
    graph: Hypergraph,
    weights: ArrayLike,
    inside_chart: ArrayLike | None = None,
    outside_chart: ArrayLike | None = None,
    weight_type: Semiring | None = None,
) -> NDArray[Any]:
    """For each edge, the sum over the paths that use it.

    Memory is linear in the edges.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    weights : Weights or array_like
        The result of `transform`, or an array with one weight for each edge.
    inside_chart : array_like, optional
        The result of `inside`, to save a pass. It is computed again if it may have underflowed or overflowed.
    outside_chart : array_like, optional
        The result of `outside`, likewise.
    weight_type : Semiring, optional
        The semiring. Required unless it was given to `transform`.

    Returns
    -------
    ndarray
        One weight for each edge id, not normalised.
    """
    return _chart(
        graph, weights, weight_type, "marginal", {_INSIDE: inside_chart, _OUTSIDE: outside_chart}, True
    )


def _chart(
    graph: Hypergraph,
    weights: Any,
    weight_type: Semiring | None,
    result: Result,
    given: dict[str, Any],
    of_edges: bool = False,
) -> NDArray[Any]:
    ring, tables, by_edge = weighed(graph, weights, weight_type)
    shape = (len(graph.nodes), *ring.value_shape)
    charts = {f" {name}": as_numbers(name, chart) for name, chart in given.items() if chart is not None}
    for name, chart in charts.items():
        if chart.shape != shape:
            raise InputError(
                f"{name.strip()} has shape {chart.shape}; with one entry per node it must be {shape}"
            )
    charts = {name: chart for name, chart in charts.items() if not _may_be_cut(chart, ring)}

    def compute(ring: Semiring, arrays: Arrays) -> NDArray[Any]:
        scores = {name: arrays[name] for name in tables}
        if of_edges and not by_edge:
            scores = {PER_EDGE: weigh(graph, graph.listing.edges(), ring, scores)}
        known = {name.strip(): arrays[name] for name in charts}
        return run_chart(
            listed(graph) if by_edge or of_edges else graph, ring, scores, result, known, of_edges
        )

    return ring.evaluate(compute, {**tables, **charts})


def _may_be_cut(chart: NDArray[Any], ring: Semiring) -> bool:
    """Whether a given chart may have left the range of an array of weights, and must be computed again."""
    sizes = np.abs(as_float64(chart))
    if ring in (Real, Viterbi):
        return bool(((sizes < sys.float_info.min) | (sizes == np.inf)).any())
    return ring in (Log, LogViterbi) and bool(((sizes >= -FORBIDDEN) & (sizes < np.inf)).any())


def run_chart(
    graph: Hypergraph, ring: Semiring, tables: Arrays, result: Result, charts: Arrays, of_labels: bool = False
) -> NDArray[np.float64]:
    """Run a pass, and return its result by node id or by label id. `charts` holds precomputed charts."""
    entries = count_of(graph.items) + count_of(graph.labels)
    require_memory(entries, 8 * ring.parts, "a pass over {} items and labels")
    tables = {name: as_floats(table) for name, table in tables.items()}
    batch = Batch(
        graph, tuple(graph.sizes.values()), (Mode.SHARED,) * len(tables), 1, False, None, graph.inputs
    )
    plan = plan_for(graph, batch.sizes)
    singles = tuple(name for name, table in tables.items() if table.dtype == np.float32)
    nodes, space = graph.listing.item_of_node, graph.labels if of_labels else graph.items
    output = np.empty((count_of(space), *ring.value_shape))
    inputs = [np.array(graph.inputs[grid.name], order="C") for grid in plan.inputs]
    arrays = [*inputs, *tables.values(), *_by_grid(space, output)]
    for name, chart in charts.items():
        ring.check(name, chart.astype(float))
        by_item = np.full((count_of(graph.items), *ring.value_shape), ring.zero, np.float64)
        by_item[nodes] = chart
        arrays += _by_grid(graph.items, by_item)
    key = (ring.family, result, singles, tuple(charts), of_labels)
    routine = plan.routine(key, lambda: _routine(plan, *key))
    context = routine.context(arrays, batch.longest)
    context[Field.PARAMETER] = ring.parameter
    if routine.run(context, job=routine.job(batch)):
        for name, table in tables.items():
            ring.check(name, table)
    return output if of_labels else output[nodes]


def _by_grid(space: Space, by_id: NDArray[Any]) -> Iterator[NDArray[Any]]:
    for _, shape, start in tables_of(space).values():
        yield by_id[start:][: math.prod(shape)].reshape(shape + by_id.shape[1:])


def _routine(
    plan: Plan,
    ring: Semiring,
    result: Result,
    singles: tuple[str, ...],
    given: tuple[str, ...],
    of_labels: bool,
) -> Routine:
    calls = [plan.constants(), *(plan.copy("input", grid) for grid in plan.inputs), *plan.blank(plan.items)]
    calls += [plan.load("scores", x, x.name in singles) for x in plan.labels if x.name in plan.plain]
    calls += (
        [plan.load(_INSIDE, grid) for grid in plan.items]
        if _INSIDE in given
        else plan.prepare(False, set(), False) + plan.inside()
    )
    if result != "inside" and (of_labels or _OUTSIDE not in given):
        calls += plan.clear(plan.items + (plan.labels if of_labels else []), "outside")
        calls += [plan.seed("outside"), *plan.outside("totals" if of_labels else "nothing")[::-1]]
    elif _OUTSIDE in given:
        calls += [plan.load(_OUTSIDE, grid, plane=ring.planes) for grid in plan.items]
    calls += [
        plan.unload(grid, "outside" if of_labels else result)
        for grid in (plan.labels if of_labels else plan.items)
    ]
    roles = [
        ("input", plan.inputs),
        ("scores", plan.labels),
        ("result", plan.labels if of_labels else plan.items),
        *((x, plan.items) for x in given),
    ]
    ports = [(role, grid.name, Mode.SHARED) for role, grids in roles for grid in grids]
    return Routine(plan, ring, None if result == "inside" else "outside", ports, Phases(main=calls))
