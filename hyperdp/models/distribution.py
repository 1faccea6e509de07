"""`Distribution`: a chart with tables of log scores, and every query on it."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph, Path, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.shown import Shown
from hyperdp.models.results import Marginals, Paths
from hyperdp.passes import inside, queries, score, statistics, walks
from hyperdp.passes.batch import Mode
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.matching import batch_of, tables_along
from hyperdp.passes.paths import no_path
from hyperdp.passes.queries import Problem
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.semiring import Arrays, as_numbers

Structure = TypeVar("Structure")
Floats = NDArray[np.float64]
Terms = tuple[Floats, NDArray[np.int64]]
"""Log scores, and the sequence that each belongs to."""
OnEmpty = Literal["raise", "skip"]
_CHECKED_AT_ONCE = 2**16


class Gather(NamedTuple):
    """How the results of several entries of the chart come together in one entry of the user's."""

    add: np.ufunc
    zero: float


SUM, MAX = Gather(np.add, 0.0), Gather(np.maximum, -np.inf)


class Distribution(Shown, Generic[Structure]):
    """A distribution over the paths of a chart, in proportion to exp(sum of the scores of their labels).

    Pass one table of log scores for each grid of the chart's `Labels`. A table with one more axis
    is a batch; `lengths` gives each sequence's `Length`, in a padded or a concatenated batch.
    Every query reads and checks the tables as they are at that moment.
    """

    centred: ClassVar[tuple[str, ...]] = ()
    """Tables of which every structure uses exactly one entry in each row."""
    picks: ClassVar[tuple[str, ...]] = ()
    """Grids from which `_decode` learns, for each row, the entry that the best path uses."""
    parts: ClassVar[tuple[str, ...]] = ()
    """The tables whose entries `min_risk` counts; by default all of the chart's."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The last grids of labels, whose tables `_derive` makes from the user's."""

    def __init__(
        self, graph: Hypergraph, /, *, lengths: ArrayLike | None = None, **tables: ArrayLike
    ) -> None:
        if not isinstance(graph, Hypergraph):
            raise InputError(
                f"graph must be a Hypergraph, from ChartBuilder.finish(), not {type(graph).__name__}"
            )
        names = [name for name in tables_of(graph.program.labels) if name not in self.derived]
        if reserved := {"lengths", "feasible", "on_empty"}.intersection(names):
            raise InputError(f"a distribution cannot have a table named {reserved.pop()!r}: rename that grid")
        if tables.keys() != set(names):
            raise InputError(f"got the tables {sorted(tables)}, but the chart's labels are {sorted(names)}")
        self._hold(graph, {name: as_numbers(name, tables[name]) for name in names}, lengths)

    def _hold(self, graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None) -> None:
        self._given = tables
        matched = self._matched(tables)
        self._batch = batch_of(graph, matched, lengths)
        if matched is tables:
            # Every query checks all tables as it reads them. Reading a large one twice would cost as much.
            self._check({name: x for name, x in self._log_scores().items() if x.size <= _CHECKED_AT_ONCE})

    # Queries.

    def best(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The structure of the highest score; among equals, the one whose alternatives come first."""
        return self._best(self._problem(), on_empty)

    def log_partition(self) -> Any:
        """The log of the sum over all structures: a float, or one for each sequence."""
        return self._scores(queries.totals(self._problem(), Log))

    def marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The gradient of `log_partition` for these tables, or all: the expected use of each entry."""
        return self._by_entry(queries.posteriors, SUM, names, on_empty)

    def max_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """For each entry of these tables, or all: the best score of a structure that uses it, or -inf."""
        return self._by_entry(queries.maxima, MAX, names, on_empty)

    def item_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The posterior of each item in these grids of the chart, or in all."""
        grids = tables_of(self._batch.graph.program.items)
        totals, counts = queries.item_posteriors(self._problem(), _known(names, grids, "grid of items"))
        return Marginals(counts, self._feasible(self._scores(totals), on_empty))

    def kbest(self, k: int) -> list[Structure]:
        """The k best structures in order, or all if there are fewer. A batch pads short lists with -inf."""
        totals, ranks = walks.ranked(self._problem(), LogViterbi, walks.whole_number("k", k))
        best = self._scores(totals)
        return [self._decode(self._per_sequence(best - losses), found) for losses, found in ranks]

    def sample(self, n: int, seed: Any = None, *, on_empty: OnEmpty = "raise") -> Any:
        """`n` exact samples, laid out as `best()` is for a batch of n. A batch gives a list of n results."""
        totals, (chances, found) = walks.samples(self._problem(), walks.whole_number("n", n), seed)
        scores = chances + self._scores(totals)
        self._feasible(self._scores(totals), on_empty)
        if not self.batched:
            each = found if isinstance(found, dict) else lambda draw, score: found.of_draw(draw)(0, score)
            return self._repeated(n)._decode(scores[:, 0], each)
        draws = [
            {k: x[draw] for k, x in found.items()} if isinstance(found, dict) else found.of_draw(draw)
            for draw in range(n)
        ]
        return list(map(self._decode, scores, draws))

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The possible structure with the most parts expected to be right; its `score` is that number."""
        gains = None
        if self.parts:
            posterior = self.marginals(*self.parts, on_empty=on_empty)
            gains = self._push({name: getattr(posterior, name) for name in self.parts})
        return self._best(statistics.with_gains(self._problem(), gains), on_empty)

    def entropy(self, *, on_empty: OnEmpty = "raise") -> Any:
        """In nats."""
        return self._measured(*statistics.entropy(self._problem()), on_empty)

    def cross_entropy(self, other: Self, *, on_empty: OnEmpty = "raise") -> Any:
        """The expected negative log probability, under `other`, of a structure drawn from this."""
        return self._measured(*statistics.cross_entropy(self._problem(), self._alike(other)), on_empty)

    def kl(self, other: Self, *, on_empty: OnEmpty = "raise") -> Any:
        """KL(self ‖ other): infinite if `other` forbids a structure that this allows."""
        return self._measured(*statistics.kl(self._problem(), self._alike(other)), on_empty)

    def expectation(self, *, on_empty: OnEmpty = "raise", **features: ArrayLike) -> Any:
        """The expected sum of features over the entries that a structure uses; each is like its table."""
        names = _known(tuple(features), self._given, "table") if features else ()
        tables = {name: _features(name, features[name], self._given[name].shape) for name in names}
        totals, expected = statistics.expectation(self._problem(), self._push(tables))
        if not np.isfinite(expected).all():
            raise InputError("a feature of an entry that is in use is NaN or infinite")
        return self._measured(totals, expected, on_empty)

    def count(self) -> Any:
        """The number of structures that are not forbidden, exactly."""
        return self._per_sequence(statistics.count(self._problem()))

    def log_prob(self, structure: Any) -> Any:
        """The log probability of a structure, or of one for each sequence or sample; -inf if forbidden."""
        problem, count = self._problem(), None if self.batched else self._count_of(structure)
        totals = queries.totals(problem, Log)
        whole = -totals[:, Total.WHOLE]
        rest = np.where(totals[:, Total.ROOT] > -np.inf, -totals[:, Total.ROOT], -np.inf)
        model, tables = self, problem.tables
        if count is not None:
            model, along = self._repeated(count), tables_along(self._batch.graph)
            tables = {
                k: np.broadcast_to(x, (count, *x.shape)) if k in along else x for k, x in tables.items()
            }
        for scores, sequences in model._scores_of(structure, tables):
            fractions, integers = np.modf(scores)  # whole numbers add up exactly, however large the scores
            rest = rest + np.bincount(sequences, fractions, model._batch.count)
            whole = whole + np.bincount(sequences, integers, model._batch.count)
        return model._per_sequence(np.minimum(whole + rest, np.zeros(model._batch.count)))

    def draw(self, **options: Any) -> Any:
        """A picture of the chart, coloured by its marginals, with the best path marked."""
        return picture(self, **options)

    # One sequence.

    @property
    def batched(self) -> bool:
        return self._batch.is_batched

    @property
    def tables(self) -> dict[str, Floats]:
        """The tables as log scores."""
        return {name: np.asarray(table, np.float64) for name, table in self._log_scores().items()}

    @functools.cached_property
    def graph(self) -> Hypergraph:
        """The chart, bound to the sizes of this sequence."""
        if self.batched:
            raise InputError("a batch has one graph for each sequence: select one, as in distribution[0]")
        if not all(self._batch.sizes):
            raise InputError("an empty sequence has no graph")
        return self._batch.bound(0)

    @property
    def weights(self) -> Weights:
        """Log scores for `graph`, to use with any pass."""
        return Weights(self.graph, self._problem().tables, Log)

    def __getitem__(self, sequence: int) -> Self:
        """The distribution of one sequence of a batch."""
        if not self.batched:
            raise InputError("this distribution holds one sequence, and cannot be indexed")
        if not isinstance(sequence, int | np.integer):
            raise InputError(
                f"a batch is indexed by one integer, not by {sequence!r}; slice its tables instead"
            )
        if not -self._batch.count <= sequence < self._batch.count:
            raise IndexError(f"sequence {sequence} is out of range for a batch of {self._batch.count}")
        return self._select(sequence % self._batch.count)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {table.shape}" for name, table in self._given.items())
        return f"{type(self).__name__}({shapes}{f', {self._batch.count} sequences' if self.batched else ''})"

    # What a model overrides.

    def _log_scores(self) -> Arrays:
        return self._given

    def _derive(self, tables: Arrays) -> Arrays:
        """All the chart's tables, in the order of its labels."""
        return tables

    def _matched(self, tables: Arrays) -> Arrays:
        """The tables whose shapes give the sizes and the layout of the batch."""
        return tables

    def _push(self, features: Arrays) -> Arrays:
        """Features of the user's tables as features of the chart's."""
        if type(self)._derive is Distribution._derive:
            return features
        return self._derive({name: features.get(name, np.zeros(x.shape)) for name, x in self._given.items()})

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The chart's tables whose results `_pull_back` needs to give those of these."""
        return names

    def _pull_back(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        """Results by entry of the chart's tables, gathered by entry of the user's."""
        return counts

    def _select(self, sequence: int) -> Self:
        single = copy.copy(self)
        single._given = self._batch.select(self._given, sequence)
        single._batch = batch_of(self._batch.graph, self._matched(single._given), None)
        return single

    def _count_of(self, structure: Any) -> int | None:
        """How many structures there are, if one sequence is given several."""
        scores: Any = getattr(structure, "score", 0.0)
        return len(scores) if np.ndim(scores) == 1 else None

    def _decode(self, score: Any, found: Any) -> Structure:
        return Paths(score, found) if self.batched else found(0, score)  # type: ignore[return-value]

    def _scores_of(self, structure: Any, tables: Arrays) -> Iterator[Terms]:
        """The terms of a structure's score. The largest entry of each row of a centred table counts as 0."""
        paths = (
            list(structure) if self.batched and isinstance(structure, Paths | list | tuple) else [structure]
        )
        if len(paths) != self._batch.count or not all(isinstance(path, Path) for path in paths):
            raise InputError(f"log_prob takes one Path for each of the {self._batch.count} sequences")
        for sequence, path in enumerate(paths):
            sizes = self._batch.sizes_of(sequence)
            if path.graph.program is not self._batch.graph.program or (
                all(sizes.values()) and path.graph.sizes != sizes
            ):
                raise InputError(f"the path for sequence {sequence} belongs to another graph")
            if all(sizes.values()):
                parts = {
                    name: np.modf(x.astype(float)) for name, x in self._batch.select(tables, sequence).items()
                }
                halves = [
                    Weights(path.graph, {name: x[k] for name, x in parts.items()}, None) for k in range(2)
                ]
                scores = [score(path, half, LogViterbi) if len(path.node_ids) else -np.inf for half in halves]
                yield np.array(scores), np.full(2, sequence)

    def _no_path(self, sequence: int | None) -> NoPathError:
        """Called on the distribution of one sequence."""
        return no_path(self.graph, inside(self.graph, self.weights, LogViterbi) > -np.inf, sequence)

    # Shared steps.

    def _problem(self) -> Problem:
        return Problem(self._batch, self._derive(self._log_scores()), self.centred, self.picks)

    def _best(self, problem: Problem, on_empty: OnEmpty) -> Structure:
        totals, found = (queries.best_picks if self.picks else queries.best_paths)(problem, LogViterbi)
        scores = self._scores(totals)
        self._feasible(scores, on_empty)
        return self._decode(scores, found)

    def _by_entry(self, query: Any, gather: Gather, names: tuple[str, ...], on_empty: OnEmpty) -> Marginals:
        problem, names = self._problem(), _known(names, self._given, "table")
        totals, counts = query(problem, self._needed_for(names))
        feasible = self._feasible(self._scores(totals), on_empty)
        counts = self._pull_back(counts, problem.tables, gather)
        return Marginals({name: counts[name] for name in names}, feasible)

    def _measured(self, totals: Floats, values: Floats, on_empty: OnEmpty) -> Any:
        return self._per_sequence(np.where(self._feasible(self._scores(totals), on_empty), values, 0.0))

    def _alike(self, other: Self) -> Problem:
        if type(other) is not type(self) or not self._batch.is_like(other._batch):
            raise InputError("other must be the same model, with the same options, sizes, lengths and layout")
        return other._problem()

    def _repeated(self, count: int) -> Self:
        """This one sequence as a batch of `count`, to read or write that many structures."""
        many, along = copy.copy(self), tables_along(self._batch.graph)
        modes = [
            Mode.PADDED if name in along else Mode.SHARED
            for name in tables_of(self._batch.graph.program.labels)
        ]
        many._batch = dataclasses.replace(self._batch, count=count, is_batched=True, modes=tuple(modes))
        return many

    def _per_sequence(self, values: NDArray[Any]) -> Any:
        return values if self.batched else values.item()

    def _check(self, tables: Arrays) -> None:
        for name, table in tables.items():
            if not is_below_infinity(table):
                queries.check_tables(self._batch, {name: table}, Log)

    def _scores(self, totals: Floats) -> Any:
        is_batched = self._batch.is_batched
        shift, _, _, _, whole, rest = totals.T if is_batched else totals.tolist()[0]
        scores = (shift + whole) + rest
        if not (is_below_infinity(scores) if is_batched else scores < math.inf):
            raise InputError("the scores are too large: their sum along a path overflows float64")
        return scores

    def _feasible(self, scores: Any, on_empty: OnEmpty) -> Any:
        feasible = scores > -math.inf
        if on_empty not in ("raise", "skip"):
            raise InputError(f"on_empty is {on_empty!r}; it must be 'raise' or 'skip'")
        if feasible is not True and on_empty == "raise" and not np.all(feasible):
            sequence = int(np.argmin(feasible))
            raise self[sequence]._no_path(sequence) if self.batched else self._no_path(None)
        return feasible


def _known(names: tuple[str, ...], known: Mapping[str, Any], noun: str) -> tuple[str, ...]:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"no {noun} is named {name!r}; there are: {', '.join(known)}")
    return names or tuple(known)


def _features(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_numbers(name, values).astype(float)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(
            f"the features of {name} have shape {array.shape}; they must broadcast to {shape}"
        ) from None


def is_below_infinity(table: NDArray[Any]) -> bool:
    """False for NaN too. `argmax` starts up faster than `max`, but copies a strided array."""
    if table.size > 4096:
        return bool(table.max() < math.inf) and table.dtype != object
    return not table.size or (table.item(table.argmax()) < math.inf and not table.dtype.hasobject)


@functools.singledispatch
def picture(distribution: Any, **options: Any) -> Any:
    """What `draw` shows. `hyperdp.display` registers one for each kind, so that imports point down."""
    raise NotImplementedError(f"no picture is registered for {type(distribution).__name__}")
