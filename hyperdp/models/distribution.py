"""`Distribution`: a chart with tables of log scores, and every query on it."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph, Path, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.shown import Shown
from hyperdp.models.results import Marginals, Paths
from hyperdp.passes import inside, queries, score
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.matching import batch_of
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
        if reserved := {"lengths", "feasible"}.intersection(names):
            raise InputError(f"a distribution cannot have a table named {reserved.pop()!r}: rename that grid")
        if tables.keys() != set(names):
            raise InputError(f"got the tables {sorted(tables)}, but the chart's labels are {sorted(names)}")
        self._hold(graph, {name: as_numbers(name, tables[name]) for name in names}, lengths)

    def _hold(self, graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None) -> None:
        self._given, self._batch = tables, batch_of(graph, tables, lengths)
        # Every query checks all tables as it reads them. Reading a large one twice would cost as much.
        self._check({name: x for name, x in self._log_scores().items() if x.size <= _CHECKED_AT_ONCE})

    # Queries.

    def best(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The structure of the highest score; among equals, the one whose alternatives come first."""
        problem = self._problem()
        totals, found = (
            queries.best_picks(problem, LogViterbi) if self.picks else queries.best_paths(problem, LogViterbi)
        )
        scores = self._scores(totals)
        self._feasible(scores, on_empty)
        return self._decode(scores, found)

    def log_partition(self) -> Any:
        """The log of the sum over all structures: a float, or one for each sequence."""
        return self._scores(queries.totals(self._problem(), Log))

    def marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The gradient of `log_partition` for these tables, or all: the expected use of each entry."""
        for name in names:
            if not isinstance(name, str) or name not in self._given:
                raise InputError(f"no table is named {name!r}; there are: {', '.join(self._given)}")
        problem, names = self._problem(), names or tuple(self._given)
        totals, counts = queries.posteriors(problem, self._needed_for(names))
        feasible = self._feasible(self._scores(totals), on_empty)
        counts = self._pull_back(counts, problem.tables)
        return Marginals({name: counts[name] for name in names}, feasible)

    def log_prob(self, structure: Any) -> Any:
        """The log probability of a structure, or of one for each sequence; -inf if it is forbidden."""
        problem = self._problem()
        totals = queries.totals(problem, Log)
        whole, rest = (
            -totals[:, Total.WHOLE],
            np.where(totals[:, Total.ROOT] > -np.inf, -totals[:, Total.ROOT], -np.inf),
        )
        for scores, sequences in self._scores_of(structure, problem.tables):
            parts = np.modf(scores)  # whole numbers add up exactly, however large the scores are
            rest, whole = (
                x + np.bincount(sequences, part, len(x)) for x, part in zip((rest, whole), parts, strict=True)
            )
        scores = np.minimum(whole + rest, 0.0)
        return scores if self.batched else scores.item()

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
        single = copy.copy(self)
        single._given = self._batch.select(self._given, sequence % self._batch.count)
        single._batch = batch_of(self._batch.graph, single._given, None)
        return single

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {table.shape}" for name, table in self._given.items())
        return f"{type(self).__name__}({shapes}{f', {self._batch.count} sequences' if self.batched else ''})"

    # What a model overrides.

    def _log_scores(self) -> Arrays:
        return self._given

    def _derive(self, tables: Arrays) -> Arrays:
        return tables

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The tables whose counts `_pull_back` needs to give the marginals of these."""
        return names

    def _pull_back(self, counts: dict[str, Floats], tables: Arrays) -> dict[str, Floats]:
        """Adds to the counts of the user's tables what flows back from the derived ones."""
        return counts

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

    def _check(self, tables: Arrays) -> None:
        for name, table in tables.items():
            if not is_below_infinity(table):
                queries.check_tables(self._batch, {name: table}, Log)

    def _scores(self, totals: Floats) -> Any:
        is_batched = self._batch.is_batched
        shift, _, _, whole, rest = totals.T if is_batched else totals.tolist()[0]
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


def is_below_infinity(table: NDArray[Any]) -> bool:
    """False for NaN too. `argmax` starts up faster than `max`, but copies a strided array."""
    if table.size > 4096:
        return bool(table.max() < math.inf) and table.dtype != object
    return not table.size or (table.item(table.argmax()) < math.inf and not table.dtype.hasobject)


@functools.singledispatch
def picture(distribution: Any, **options: Any) -> Any:
    """What `draw` shows. `hyperdp.display` registers one for each kind, so that imports point down."""
    raise NotImplementedError(f"no picture is registered for {type(distribution).__name__}")
