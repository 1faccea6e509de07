"""Conversion between scores by label and weights by edge."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp import semirings
from hyperdp.errors import InputError
from hyperdp.graph.checks.pointwise import check_scores
from hyperdp.graph.grids import count_of, tables_of
from hyperdp.graph.hypergraph import Hypergraph
from hyperdp.graph.labeling import labels_of, plain_labels, prefixes
from hyperdp.graph.listing import Edges, ids_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import INPUTS
from hyperdp.graph.symbolic.formulas import LARGEST_SCORE
from hyperdp.limits import require_memory
from hyperdp.semirings import Boolean, Counting, Log, LogViterbi, Semiring, Tropical
from hyperdp.semirings.arrays import accumulate
from hyperdp.semirings.semiring import Arrays, as_float64, as_numbers

_WHICH = "pass weight_type=: hd.LogViterbi or hd.Log for log scores, hd.Viterbi or hd.Real for probabilities"


def required(weight_type: Semiring | None) -> Semiring:
    if weight_type is None:
        raise InputError(f"the semiring has no default: {_WHICH}")
    if not isinstance(weight_type, Semiring):
        raise InputError(f"{weight_type!r} is not a semiring: {_WHICH}")
    return weight_type


class Weights(np.lib.mixins.NDArrayOperatorsMixin):
    """One weight for each edge, held as the tables of scores that they come from.

    `transform` makes them. They index and convert like an array by edge id. A pass reads the tables as they
    are at that moment. Arithmetic lists every edge.

    Attributes
    ----------
    graph : Hypergraph
        The graph whose edges they weigh.
    weight_type : Semiring or None
        The semiring, if one was declared.
    """

    def __init__(self, graph: Hypergraph, scores: Any, weight_type: Semiring | None) -> None:
        self.graph, self.weight_type = graph, weight_type
        self._scores = (
            {k: as_numbers(k, x) for k, x in scores.items()}
            if isinstance(scores, Mapping)
            else as_numbers("scores", scores)
        )
        if weight_type is not None:
            for name, table in self.tables(weight_type).items():
                if table.dtype != object and name in graph.program.plain:
                    weight_type.check(name, table)
        else:
            self._tables(self._value_shape())  # to check their shapes

    def __reduce__(self) -> tuple[Any, ...]:
        """Passes recognise a built-in semiring by identity, so it is pickled by name."""
        ring = self.weight_type
        name = next((name for name, x in vars(semirings).items() if ring is not None and x is ring), None)
        return _unpickled, (self.graph, self._scores, name or ring)

    def tables(self, ring: Semiring) -> dict[str, NDArray[Any]]:
        """The scores as one array for each grid of labels.

        Parameters
        ----------
        ring : Semiring
            The semiring to read them in.

        Returns
        -------
        dict of str to ndarray
            Each has the shape of its grid, followed by the shape of one value.
        """
        return self._tables(ring.value_shape)

    def _value_shape(self) -> tuple[int, ...]:
        """Until the semiring is known, a last axis that the labels do not explain may hold tuples."""
        grids = tables_of(self.graph.labels)
        if isinstance(self._scores, dict):
            extra = [x.shape[len(grids[k].shape) :] for k, x in self._scores.items() if k in grids]
            return extra[0][:1] if extra else ()
        count = count_of(self.graph.labels)
        if [self._scores.shape] == [grid.shape for grid in grids.values()]:
            return ()
        return (
            self._scores.shape[-1:]
            if self._scores.ndim > 1 and math.prod(self._scores.shape[:-1]) == count
            else ()
        )

    def _tables(self, value: tuple[int, ...]) -> dict[str, NDArray[Any]]:
        grids, scores = tables_of(self.graph.labels), self._scores
        if isinstance(scores, dict):
            if scores.keys() != grids.keys():
                raise InputError(f"scores has the tables {sorted(scores)}, but the chart has {sorted(grids)}")
            for name, table in scores.items():
                if table.shape != grids[name].shape + value:
                    raise InputError(
                        f"{name} has shape {table.shape}; it must be {grids[name].shape + value}"
                    )
            return {name: scores[name] for name in grids}
        count, shapes = count_of(self.graph.labels), [grid.shape for grid in grids.values()]
        leading = scores.shape[: scores.ndim - len(value)]
        flat = len(leading) == 1 or [len(shape) for shape in shapes] in ([], [1])
        enough = math.prod(leading) >= count if self.graph.open_labels else math.prod(leading) == count
        if scores.shape[len(leading) :] != value or not ([leading] == shapes or (flat and enough)):
            wanted = (
                shapes[0] + value if len(shapes) == 1 else f"{(count, *value)}, or a dict of {sorted(grids)}"
            )
            raise InputError(f"scores has shape {scores.shape}; for this chart's labels it must be {wanted}")
        rows = scores.reshape(-1, *value)
        return {k: rows[g.start :][: math.prod(g.shape)].reshape(g.shape + value) for k, g in grids.items()}

    def __len__(self) -> int:
        return len(self.graph.edges)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of edges, followed by the shape of one value."""
        return (len(self), *(self.weight_type.value_shape if self.weight_type else self._value_shape()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._of(self.graph.listing.edges()), dtype)

    def _of(self, pieces: list[Edges]) -> NDArray[Any]:
        ring = self.weight_type
        if ring is not None:
            tables = self.tables(ring)
            plain = plain_only(self.graph, tables, ring)
            weights = ring.evaluate(functools.partial(weigh, self.graph, pieces), plain)
            return _with_computed(self.graph, pieces, weights, ring, tables)
        labels = labels_of(pieces, self.graph.labels)
        if self.graph.program.has_scores or labels.dtype == object or labels.min(initial=0) < 0:
            raise InputError(
                f"an edge with several labels or none needs a semiring; in transform(), {_WHICH}"
            )
        value = self._value_shape()
        return _scores_at(labels, self._tables(value), self.graph, value)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Weights) for x in options.get("out", ())):
            raise InputError("weights cannot be changed in place: change the scores, or np.array(weights)")
        return getattr(ufunc, method)(
            *(np.asarray(x) if isinstance(x, Weights) else x for x in inputs), **options
        )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            key = range(len(self))[key]
            require_memory(len(key), 250, "weighing {} edges")
        ids = None if type(key) is tuple else np.asarray(key, np.int64 if type(key) is range else None)
        if ids is None or ids.dtype.kind not in "iu":
            return np.asarray(self)[key]
        if ids.size and not -len(self) <= ids.min() <= ids.max() < len(self):
            raise IndexError(f"an edge id is out of range for {len(self):,} edges")
        wanted, places = np.unique(ids.astype(np.int64) % len(self), return_inverse=True)
        return self._of(self.graph.listing.edges_by_id(wanted))[places.reshape(ids.shape)]

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def __repr__(self) -> str:
        return f"<Weights of {len(self):,} edges{f' in {self.weight_type}' if self.weight_type else ''}>"


def _unpickled(graph: Hypergraph, scores: Any, ring: Semiring | str | None) -> Weights:
    return Weights(graph, scores, getattr(semirings, ring) if isinstance(ring, str) else ring)


def transform(
    graph: Hypergraph, scores: ArrayLike | Mapping[str, ArrayLike], weight_type: Semiring | None = None
) -> Weights:
    """Weigh the edges of a graph by the scores of their labels.

    No edge is listed, so the cost does not depend on their number.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    scores : array_like or mapping of str to array_like
        An array by label id, or a dict of tables by name.
    weight_type : Semiring, optional
        The semiring of the scores. If it is given here, the passes need not be told.

    Returns
    -------
    Weights
        They act like an array with one entry for each edge.

    Examples
    --------
    >>> import hyperdp as hd
    >>> c = hd.ChartBuilder(np.arange(3), np.arange(3))
    >>> c.init(0)
    >>> c.set_t(1, 0, labels=0)
    >>> c.set_t(2, [0, 1], labels=[1, 2])
    >>> graph = c.finish()
    >>> np.asarray(hd.transform(graph, [0.5, 0.25, 0.75], hd.Real)).tolist()
    [0.5, 0.25, 0.75]
    """
    _ = graph.sizes  # raises if they are unbound
    return Weights(graph, scores, weight_type and required(weight_type))


def inverse_transform(graph: Hypergraph, values: ArrayLike, weight_type: Semiring | None = None) -> Any:
    """Sum values from edges to labels: the adjoint of `transform`.

    Parameters
    ----------
    graph : Hypergraph
        The graph, with its sizes bound.
    values : array_like
        One value for each edge, such as `edge_marginals` gives.
    weight_type : Semiring, optional
        The semiring to add in. Required unless `values` are `Weights` that declare one.

    Returns
    -------
    ndarray or dict of str to ndarray
        For each label, the sum over the edges that use it, once for each use. It has the shape of the labels,
        and is a dict if the chart has several tables.
    """
    ring = required(weight_type or getattr(values, "weight_type", None))
    wiring = Wiring(graph, graph.listing.edges())

    def gather(ring: Semiring, arrays: Arrays) -> NDArray[Any]:
        cells, total = (
            np.full((n, *ring.value_shape), ring.zero, float) for n in (wiring.count, count_of(graph.labels))
        )
        cells[wiring.edges] = as_float64(arrays["values"])
        ring.check("values", cells[wiring.edges])
        cells = accumulate(ring, "plus", cells, wiring.sources[::-1], wiring.targets[::-1])
        total[wiring.labels] = cells[wiring.count - len(wiring.labels) :]
        return total

    total = ring.evaluate(gather, {"values": per_edge(graph, "values", values, ring)})
    tables = {name: total[np.asarray(getattr(graph.labels, name))] for name in tables_of(graph.labels)}
    return tables if len(tables) > 1 else next(iter(tables.values()), total)


def per_edge(graph: Hypergraph, name: str, values: ArrayLike, ring: Semiring) -> NDArray[Any]:
    array, shape = as_numbers(name, values), (len(graph.edges), *ring.value_shape)
    if array.shape != shape:
        hint = "; to weigh edges by label, use hd.transform(graph, scores)" if name == "weights" else ""
        raise InputError(f"{name} has shape {array.shape}; with one entry per edge it must be {shape}{hint}")
    return array


def plain_only(graph: Hypergraph, tables: Arrays, ring: Semiring) -> Arrays:
    """Replace by ones the tables that only formulas read, since their entries are not weights."""
    plain = graph.program.plain
    return {name: x if name in plain else np.full(x.shape, ring.one) for name, x in tables.items()}


def sums_by_edge(graph: Hypergraph, tables: Arrays) -> NDArray[np.float64]:
    """For each edge, the sum of the entries of its labels. Computed scores play no part."""
    return weigh(graph, graph.listing.edges(), Tropical, tables)


def weigh(graph: Hypergraph, pieces: list[Edges], ring: Semiring, tables: Arrays) -> NDArray[Any]:
    """The weights of these edges, in the order of their ids."""
    wiring = Wiring(graph, pieces)
    scores = as_float64(_scores_at(wiring.labels, tables, graph, ring.value_shape))
    if not ring.domain.holds(scores).all():
        for name, table in tables.items():
            ring.check(name, table)
    cells = np.full((wiring.count, *ring.value_shape), ring.one, float)
    cells[wiring.count - len(scores) :] = scores
    return accumulate(ring, "times", cells, wiring.targets, wiring.sources)[wiring.edges]


def _with_computed(
    graph: Hypergraph, pieces: list[Edges], weights: NDArray[Any], ring: Semiring, tables: Arrays
) -> NDArray[Any]:
    """Add the edges' computed log scores to their weights. `Boolean` and `Counting` ignore them."""
    if not graph.program.has_scores or ring in (Boolean, Counting):
        return weights
    if ring not in (Log, LogViterbi):
        raise InputError(
            f"this graph computes log scores, so in {ring} it takes an array with one weight for each edge: "
            "make it from the log scores, as in np.exp(weights) or -weights"
        )
    inputs = {**graph.inputs, **{name: as_float64(x) for name, x in tables.items()}}
    ids, computed = ids_of(pieces), np.zeros(len(weights))
    for clause, points, own in pieces:
        points = points._replace(bindings={**points.bindings, INPUTS: inputs})
        computed[np.searchsorted(ids, own)] = sum(points.values(score) for score in clause.scores)
    if not (computed < LARGEST_SCORE).all():
        check_scores(graph.program, {**graph.sizes, INPUTS: inputs}, ())
    return np.asarray(weights + np.where(ring.is_nonzero(computed), computed, -np.inf))


def _scores_at(labels: Ids, tables: Arrays, graph: Hypergraph, value: tuple[int, ...]) -> NDArray[Any]:
    scores = np.empty((len(labels), *value), np.result_type(bool, *tables.values()))
    for name, grid in tables_of(graph.labels).items():
        mine = grid.holds(labels)
        scores[mine] = tables[name][grid.index_of(labels[mine])]
    return scores


class Wiring:
    """A circuit from labels to edges: a cell for each edge, running product and label in use.

    Cell `sources[k]` is a factor of cell `targets[k]`. Multiplying along these wires, in order, weighs the
    edges; adding along them in reverse sums edge values by label.
    """

    def __init__(self, graph: Hypergraph, pieces: list[Edges]) -> None:
        ids = ids_of(pieces)
        self.edges, count = slice(len(ids)), len(ids)
        from_labels, from_cells = [np.zeros((2, 0), np.int64)], []

        def wires(targets: Ids, sources: Ids) -> Ids:
            pairs = np.stack(np.broadcast_arrays(targets, sources)).reshape(2, -1)
            return pairs[:, pairs[1] >= 0]

        for piece in pieces:
            cells = np.searchsorted(ids, piece.ids)
            from_labels.append(wires(cells[:, None], plain_labels(piece, graph.labels)))
            if piece.clause.running and len(cells):
                found = prefixes(piece, graph.labels)
                runs = count + np.arange(len(found.labels))
                count += len(runs)
                from_labels.append(wires(runs[:, None], found.labels))
                from_cells += [
                    wires(runs[found.follows], runs[found.follows] - 1),
                    wires(cells, runs[found.last]),
                ]
        targets, labels = np.concatenate(from_labels, axis=1)
        self.labels, places = np.unique(labels, return_inverse=True)
        self.targets, self.sources = np.concatenate([[targets, count + places], *from_cells], axis=1)
        self.count = count + len(self.labels)
