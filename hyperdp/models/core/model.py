"""`Model`: a chart with its tables, and the hooks through which a ready model shapes the queries."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph, Path, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.shown import Shown
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses, uses_of
from hyperdp.models.results import Paths
from hyperdp.passes import inside
from hyperdp.passes.api.paths import no_path
from hyperdp.passes.queries import inference
from hyperdp.passes.queries.choices import Recorded
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.passes.runtime.matching import Lengths, batch_of, rows_of_lengths, tables_along
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.builtin import OVERFLOWS
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers

Structure = TypeVar("Structure")
Space = Literal["log", "probability"]
OnEmpty = Literal["raise", "skip"]
_CHECKED_AT_ONCE = 2**16


class Gather(NamedTuple):
    """How the results of several entries of the chart come together in one entry of the user's."""

    add: np.ufunc
    zero: float


SUM, MAX = Gather(np.add, 0.0), Gather(np.maximum, -np.inf)


class Model(Shown, Generic[Structure]):
    """What a distribution holds: a batch of one chart, and tables of log scores for its labels."""

    centred: ClassVar[tuple[str, ...]] = ()
    """Tables of which every structure uses exactly one entry in each row."""
    picks: ClassVar[tuple[str, ...]] = ()
    """Grids from which `_decode` learns, for each row, the entry that the best path uses."""
    parts: ClassVar[tuple[str, ...]] = ()
    """The tables whose entries `min_risk` counts; by default all of the chart's."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The last grids of labels, whose tables `_derive` makes from the user's."""
    scores_given: ClassVar[bool] = False
    """Whether `_scores_of` names the user's tables, and not the chart's."""
    _space: Space | Literal["cost"] | None = "log"
    """Whether the user's tables hold probabilities or costs, which `_log_scores` must then convert."""

    def __init__(self, graph: Hypergraph, /, *, lengths: Lengths | None = None, **tables: ArrayLike) -> None:
        require_graph(graph)
        names = [name for name in graph.program.tables if name not in (*self.derived, *self._bound_in(graph))]
        if reserved := {"lengths", "feasible", "log_partition", "on_empty"}.intersection(names):
            raise InputError(f"a distribution cannot have a table named {reserved.pop()!r}: rename that grid")
        if tables.keys() != set(names):
            raise InputError(f"got the tables {sorted(tables)}, but the chart's labels are {sorted(names)}")
        arrays = {name: as_numbers(name, tables[name]) for name in names}
        self._hold(graph, arrays, rows_of_lengths(graph, lengths))

    @staticmethod
    def _bound_in(graph: Hypergraph) -> list[str]:
        return [name for name in tables_of(graph.program.inputs) if name in graph.inputs]

    def _hold(self, graph: Hypergraph, tables: Arrays, lengths: ArrayLike | None) -> None:
        integers = tables_of(graph.program.inputs)
        self._given = {name: x for name, x in tables.items() if name not in integers} if integers else tables
        matched = self._matched(tables)
        self._batch = batch_of(graph, matched, lengths)
        if matched is tables:
            # Every query checks all tables as it reads them. Reading a large one twice would cost as much.
            self._check({name: x for name, x in self._log_scores().items() if x.size <= _CHECKED_AT_ONCE})

    # One sequence.

    @property
    def batched(self) -> bool:
        return self._batch.is_batched

    @property
    def tables(self) -> dict[str, Floats]:
        """The tables as log scores."""
        return {name: as_float64(table) for name, table in self._log_scores().items()}

    @functools.cached_property
    def graph(self) -> Hypergraph:
        """The chart, bound to the sizes of this sequence."""
        if self.batched:
            raise InputError("a batch has one graph for each sequence: select one, as in distribution[0]")
        if self._batch.is_empty(0):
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

    def _jvp(self, features: Arrays) -> Arrays:
        """Features of the user's tables as features of the chart's."""
        if type(self)._derive is Model._derive:
            return features
        return self._derive({name: features.get(name, np.zeros(x.shape)) for name, x in self._given.items()})

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The chart's tables whose results `_vjp` needs to give those of these."""
        return names

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        """Results by entry of the chart's tables, gathered by entry of the user's."""
        return counts

    def _hvp(self, direction: Arrays, counts: Callable[[Any], dict[str, Floats]]) -> dict[str, Floats]:
        """How `counts(model)` changes along a direction, for the tables in which `_derive` is not linear."""
        return {}

    def _as_given(self, name: str, table: NDArray[Any]) -> Any:
        """Results for one of the tables that are held, in the form in which the user gave it."""
        return table

    def _select(self, sequence: int) -> Self:
        tables = self._batch.select(self._given, sequence)
        return self._alone(
            tables, self._batch.alone(sequence) if self._batch.graph.program.is_general else None
        )

    def _count_of(self, structure: Any) -> int | None:
        """How many structures there are, if one sequence is given several."""
        scores: Any = getattr(structure, "score", 0.0)
        return len(scores) if np.ndim(scores) == 1 else None

    def _decode(self, score: Any, found: Any) -> Structure:
        return Paths(score, found) if self.batched else found.path(0, score)  # type: ignore[return-value]

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        """The entries whose sum is each structure's score, and which structures are forbidden outright."""
        batch, program = self._batch, self._batch.graph.program
        recorded = self._recorded(structure)
        counts, found = recorded.stop - recorded.first, recorded.derivations()
        yield Forbidden(
            np.array([k for k in np.flatnonzero(counts == 0).tolist() if not batch.is_empty(k)], np.int64)
        )
        modes = dict(zip(tables_of(program.labels), batch.modes, strict=True))
        for terms in uses_of(found, np.arange(batch.count).repeat(counts)):
            if isinstance(terms, Uses) and modes[terms.table] is Mode.PACKED:
                first, *others = terms.at
                terms = terms._replace(at=(first + batch.starts[terms.sequence], *others))
            yield terms

    def _recorded(self, structure: Any) -> Recorded:
        """The choices of one path for each sequence, as paths of this batch."""
        batch = self._batch
        if (
            isinstance(structure, Paths)
            and batch.is_like(structure.recorded.batch)
            and np.array_equal(structure.recorded.sequences, np.arange(batch.count))
        ):
            return structure.recorded._replace(batch=batch)
        is_many = self.batched and isinstance(structure, Paths | list | tuple)
        paths = list(structure) if is_many else [structure]
        if len(paths) != batch.count or not all(isinstance(path, Path) for path in paths):
            raise InputError(f"log_prob takes one Path for each of the {batch.count} sequences")
        for sequence, path in enumerate(paths):
            if (
                len(path.choices)
                if batch.is_empty(sequence)
                else not path.graph.is_like(batch.bound(sequence))
            ):
                raise InputError(f"the path for sequence {sequence} belongs to another graph")
        return Recorded.of(batch, [path.choices for path in paths])

    def _no_path(self, sequence: int | None) -> NoPathError:
        """Called on the distribution of one sequence."""
        return no_path(self.graph, inside(self.graph, self.weights, LogViterbi) > -np.inf, sequence)

    # Shared steps.

    def _problem(self) -> Problem:
        return Problem(self._batch, self._derive(self._log_scores()), self.centred, self.picks)

    def _alone(self, tables: Arrays, batch: Batch | None = None) -> Self:
        """This model with the tables of one of its sequences."""
        single = copy.copy(self)
        single._given, single._batch = (
            tables,
            batch or batch_of(self._batch.graph, self._matched(tables), None),
        )
        return single

    def _repeated(self, count: int) -> Self:
        """This one sequence as a batch of `count`, to read or write that many structures."""
        many, along = copy.copy(self), tables_along(self._batch.graph)
        modes = [
            Mode.PADDED if name in along else Mode.SHARED
            for name in tables_of(self._batch.graph.program.labels)
        ]
        many._batch = dataclasses.replace(self._batch, count=count, is_batched=True, modes=tuple(modes))
        return many

    def _is_list_of_results(self, structure: Any) -> bool:
        """A result has a score for each sequence, which tells it from one `Path` of a batch."""
        return (
            isinstance(structure, list | tuple)
            and len(structure) > 0
            and all(hasattr(x, "score") and np.ndim(x.score) == self.batched for x in structure)
        )

    def _laid_out_for(self, structure: Any) -> Self:
        """This model, with a sequence for each structure."""
        count = None if self.batched else self._count_of(structure)
        return self if count is None else self._repeated(count)

    def _per_sequence(self, values: NDArray[Any]) -> Any:
        return values if self.batched else values.item()

    def _check(self, tables: Arrays) -> None:
        for name, table in tables.items():
            if not is_below_infinity(table):
                inference.check_tables(self._batch, {name: table}, Log)

    def _scores(self, totals: Floats) -> Any:
        is_batched = self._batch.is_batched
        scores = inference.at_root(totals, is_batched)
        if not (is_below_infinity(scores) if is_batched else scores < math.inf):
            raise InputError(OVERFLOWS)
        return scores

    def _feasible(self, scores: Any, on_empty: OnEmpty) -> Any:
        feasible = scores > -math.inf
        if on_empty not in ("raise", "skip"):
            raise InputError(f"on_empty is {on_empty!r}; it must be 'raise' or 'skip'")
        if feasible is not True and on_empty == "raise" and not np.all(feasible):
            sequence = int(np.argmin(feasible))
            raise self[sequence]._no_path(sequence) if self.batched else self._no_path(None)
        return feasible


def row_tops(scores: Floats) -> Floats:
    """What to subtract from each row so that its largest score is 0; nothing, if that is not finite."""
    tops = scores.max(axis=-1, keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(tops), tops, 0.0)


def is_below_infinity(table: NDArray[Any]) -> bool:
    """False for NaN too. `argmax` starts up faster than `max`, but copies a strided array."""
    if table.dtype.hasobject:
        table = as_float64(table)
    if table.size > 4096:
        once = table[tuple(slice(None if stride else 1) for stride in table.strides)]  # if it is broadcast
        return float(once.max()) < math.inf
    return not table.size or float(table.item(table.argmax())) < math.inf
