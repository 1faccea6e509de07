"""`Model`: a chart with a user's tables, and the way between those and the chart's own."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.autodiff.tensors import Tensors, bridge_for
from hyperdp.errors import InputError
from hyperdp.graph import Hypergraph, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.program import Program
from hyperdp.graph.rules import BY_ID
from hyperdp.graph.shown import Shown
from hyperdp.models.core import feature_counts
from hyperdp.models.core.codec import Codec, repeated
from hyperdp.models.core.feature_counts import Terms
from hyperdp.models.core.maps import IDENTITY, Gather, Names, TableMap, Tables
from hyperdp.models.core.spaces import PROBABILITIES, Logs, Negation, is_below_infinity
from hyperdp.passes.queries import inference
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import Lengths, batch_of, rows_of_lengths
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers

_PATHS = Codec()
_CHECKED_AT_ONCE = 2**16


class FromArrays:
    """Declares an attribute that a constructor sets. A model on tensors has that of the model on arrays."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Model | None, owner: type | None = None) -> Any:
        if model is not None and model.tensors is None:
            raise AttributeError(f"{self._name} is not set: the constructor of Distribution has not run")
        return self if model is None else getattr(model.numpy(), self._name)


from_arrays: Any = FromArrays


class Model(Shown):
    """What a `Distribution` holds: a `batch` of one chart, the tables as `given`, a `map` and a `codec`."""

    batch: Batch = from_arrays()
    given: Arrays = from_arrays()
    map: TableMap = from_arrays()
    codec: Codec = from_arrays()
    to_scores: TableMap = IDENTITY
    """From probabilities or costs to log scores. Unlike `map`, it has no part in the marginals."""
    tensors: Tensors | None = None
    """If the tables are tensors, the model has only this, from which each query builds it on arrays."""

    def __init__(
        self,
        chart: Hypergraph | Batch,
        tables: Mapping[str, Any] | None = None,
        /,
        map: TableMap = IDENTITY,
        codec: Codec = _PATHS,
        *,
        lengths: Lengths | None = None,
        **named: ArrayLike,
    ) -> None:
        self.map, self.codec = map, codec
        if type(chart) is Batch:  # a ready model has read its tables, and matched them to the chart
            self.batch, self.given = chart, tables or {}
            return
        if hasattr(chart, "chart"):
            raise InputError("chart is a recurrence: call it, or pass its .chart(...)")
        require_graph(chart)
        if not (isinstance(map, TableMap) and isinstance(codec, Codec)):
            raise InputError("map takes an hd.TableMap and codec an hd.Codec; tables so named go in a dict")
        _check_codec(codec, chart.program)  # type: ignore[union-attr]
        tables = {**(tables or {}), **named}
        if bridge := bridge_for(*tables.values()):

            def build(tables: Arrays, lengths: Any) -> Model:
                return self._own_kind()(chart, tables, map, codec, lengths=lengths)

            self.tensors = Tensors(bridge, build, {"tables": tables, "lengths": lengths})
            return
        self.batch, self.given = _matched(chart, tables, map, lengths)  # type: ignore[arg-type]
        if map is IDENTITY and not any(rule.head.grid == BY_ID for rule in self.batch.graph.program.rules):
            self.forbid_unread_faults()
        self.check_small_tables()

    @classmethod
    def on_tensors(cls, tensors: Tensors) -> Self:
        """A model of this class whose constructor runs later, on the values of these tensors."""
        model = cls.__new__(cls)
        model.tensors = tensors
        return model

    @property
    def batched(self) -> bool:
        """Whether it holds a batch of sequences, and not one."""
        return bool((self.tensors.template() if self.tensors else self).batch.is_batched)

    @property
    def is_cost(self) -> bool:
        return isinstance((self.tensors.template() if self.tensors else self).to_scores, Negation)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the user's tables, as they are held."""
        return {name: table.shape for name, table in self.given.items()}

    @property
    def tables(self) -> dict[str, Any]:
        """The tables as log scores."""
        model = self.numpy()
        return {k: model.codec.decode_table(k, as_float64(x)) for k, x in model.log_scores().items()}

    @functools.cached_property
    def graph(self) -> Hypergraph:
        """The chart, bound to the sizes of this sequence."""
        batch = self.numpy().batch
        if batch.is_batched:
            raise InputError("a batch has one graph for each sequence: select one, as in distribution[0]")
        if batch.is_empty(0):
            raise InputError("an empty sequence has no graph")
        return batch.bound(0)

    @property
    def weights(self) -> Weights:
        """Log scores for `graph`, to use with any pass."""
        return Weights(self.graph, self.numpy().problem().tables, Log)

    def numpy(self) -> Self:
        """The same distribution on NumPy arrays, with no gradients."""
        return self.tensors.numpy() if self.tensors else self

    def __getitem__(self, sequence: int) -> Self:
        """The distribution of one sequence of a batch."""
        if self.tensors:
            raise InputError(
                "a distribution over tensors cannot be indexed: index its tables, or its .numpy()"
            )
        if not self.batched:
            raise InputError("this distribution holds one sequence, and cannot be indexed")
        if not isinstance(sequence, int | np.integer):
            raise InputError(
                f"a batch is indexed by one integer, not by {sequence!r}; slice its tables instead"
            )
        if not -self.batch.count <= sequence < self.batch.count:
            raise IndexError(f"sequence {sequence} is out of range for a batch of {self.batch.count}")
        return self.select(sequence % self.batch.count)  # type: ignore[no-any-return]

    def select(self, sequence: int) -> Any:
        """What indexing returns. A model overrides it if its map changes the shape of a batched table."""
        chart = self.problem().tables
        alike = {k: x for k, x in self.given.items() if k in chart and chart[k].shape == x.shape}
        tables = {**self.given, **self.batch.select(alike, sequence)}
        single = self._own_kind()(self.batch.alone(sequence), tables, self.map, self.codec)
        if self.map is not IDENTITY:
            found = single.problem().tables
            if not all(np.array_equal(found[k], x) for k, x in self.batch.select(chart, sequence).items()):
                raise InputError("this model's map hides which entries are one sequence's: override select")
        return single

    def __repr__(self) -> str:
        shapes = self.tensors.shapes() if self.tensors else self.shapes
        facts = [f"{name}: {shape}" for name, shape in shapes.items()]
        if not self.tensors and self.batched:
            facts.append(f"{self.batch.count} sequences")
        return f"{type(self).__name__}({', '.join(facts)})"

    # Between the user's tables and the chart's, for models and for derivatives.

    def log_scores(self) -> Arrays:
        """The user's tables as log scores, in the shapes in which they are held."""
        if self.to_scores is IDENTITY:
            return self.given
        scores = self.to_scores.forward(self.given)
        if isinstance(self.to_scores, Logs):
            self.check_scores(scores)
        return scores

    def problem(self) -> Problem:
        """The batch with the chart's tables, as the passes take it."""
        tables = self.log_scores()
        if self.map is not IDENTITY:
            scores, made = tables, self.map.forward(tables)
            tables = {name: made[name] for name in tables_of(self.batch.graph.program.labels)}
            # The passes check what they read, but would name the chart's entries and not the user's.
            if not all(x is scores.get(name) or is_below_infinity(x) for name, x in tables.items()):
                self.check_scores(scores)
        return Problem(self.batch, tables, self.codec.centred, self.codec.picks)

    def check_small_tables(self) -> None:
        """For constructors. Every query checks all tables, and reading a large one twice would cost much."""
        for name, table in self.log_scores().items():
            if table.size <= _CHECKED_AT_ONCE and not is_below_infinity(table):
                self.check_scores({name: table})

    def forbid_unread_faults(self) -> None:
        """NaN or an infinitely good score is an error only in an entry that some alternative reads."""
        for name in self.batch.graph.program.plain:
            table, is_cost = self.given[name], self.is_cost
            if float(as_float64(table).min(initial=0)) > -np.inf if is_cost else is_below_infinity(table):
                continue
            scores = self.log_scores()[name]
            if ((is_wrong := ~(scores < np.inf)) & self.batch.used(name, scores)).any():
                _ = self.batch.may_guess  # which checks the chart
                inference.name_bad_score(self.batch, {name: scores})
                self.given = {**self.given, name: np.where(is_wrong, np.inf if is_cost else -np.inf, table)}

    def needed_for(self, names: Names) -> Names:
        """The chart's tables that depend on these of the user's."""
        if self.map is IDENTITY:
            return names
        outputs, labels = self.map.outputs(names), tables_of(self.batch.graph.program.labels)
        return tuple(name for name in labels if outputs is None or name in outputs)

    def features(self, features: Mapping[str, Any]) -> Tables:
        """A user's features, each in the shape in which its table is held."""
        names = known(tuple(features), self.given, "table") if features else ()
        return {name: self.codec.encode_table(name, features[name], self.given[name].shape) for name in names}

    def push_forward(self, tangents: Arrays) -> Arrays:
        """A change in some of the user's log scores, as one in the chart's."""
        if self.map is IDENTITY or not tangents:
            return tangents
        found = self.map.jvp(self.log_scores(), self._filled(tangents))
        return {name: found[name] for name in self.needed_for(tuple(tangents)) if name in found}

    def pull_back(self, gradient: Tables) -> Tables:
        """A gradient by the chart's tables, as one by the user's log scores."""
        return gradient if self.map is IDENTITY else self.map.vjp(self.log_scores(), gradient)

    def map_hvp(self, gradient: Tables, direction: Arrays) -> Tables:
        """How `pull_back(gradient)` changes along a direction, because the map is not linear."""
        return self.map.hvp(self.log_scores(), gradient, self._filled(direction))

    def encode(self, batch: Batch, structure: Any) -> list[Terms]:
        if batch.graph.program.has_scores and not self.codec.encodes_computed_scores:
            raise InputError(
                "log_prob needs a score that the chart computes, but the codec names only entries of tables: "
                "compute that score in a table map, and have the chart only add its entries"
            )
        return [*self.codec.encode(batch, structure)]

    def score_gradient(self, structure: Any, weights: Floats, direction: Arrays | None = None) -> Tables:
        """The gradient of `weights @ scores`, with one unnormalised score for each value of `log_prob`.

        Like a marginal, it is by log score. A forbidden or skipped structure must have weight 0.
        With a `direction`, it is how that gradient changes along it.
        """
        if self._are_results(structure):
            raise InputError("log_prob has no gradient for a list of results: call it for each, and stack")
        batch, is_mapped = self.batch_for(structure), not self.codec.encodes_given
        weights, terms = np.asarray(weights, np.float64).ravel(), self.encode(batch, structure)
        tables = self.problem().tables if is_mapped else self.given
        along = self.push_forward(direction) if direction is not None and is_mapped else direction
        counts = feature_counts.counts(terms, tables, weights, along)
        found, bend = self.pull_back(counts) if is_mapped else counts, {}
        if direction is not None and not self.map.is_linear:
            bend = self.map_hvp(feature_counts.counts(terms, tables, weights, None), direction)
        return {
            name: np.asarray(found[name] + bend[name] if name in bend else found[name]) for name in self.given
        }

    def batch_for(self, structure: Any) -> Batch:
        """The batch, with a sequence for each structure if one sequence is given several."""
        count = None if self.batch.is_batched else self.codec.count_structures(self.batch, structure)
        return self.batch if count is None else repeated(self.batch, count)

    def _own_kind(self) -> type[Model]:
        """The nearest class whose constructor is this one's. A subclass's own may take anything."""
        return next(kind for kind in type(self).__mro__ if kind.__init__ is Model.__init__)  # type: ignore[misc]

    def _filled(self, tangents: Arrays) -> Arrays:
        return {k: tangents[k] if k in tangents else np.zeros(x.shape) for k, x in self.given.items()}

    def _are_results(self, structure: Any) -> bool:
        """Whether it is a list of results. Each has a score for each sequence, unlike a `Path` of a batch."""
        return (
            isinstance(structure, list | tuple)
            and len(structure) > 0
            and all(hasattr(x, "score") and np.ndim(x.score) == self.batched for x in structure)
        )

    def check_scores(self, scores: Arrays) -> None:
        """Raises for the first of these log scores that is NaN or +inf, and that the chart may read."""
        for name, table in scores.items():
            if is_below_infinity(table):
                continue
            with np.errstate(all="ignore"):
                every = self.to_scores.forward(self.given)
                chart, batch = self.map.forward(every), self.batch
                wrong = {
                    k: batch.used(k, x := chart[k]) & ~(as_float64(x) < np.inf)
                    for k in batch.graph.program.plain
                }
                used = (
                    self.map.vjp(every, {k: np.array(x, float) for k, x in wrong.items()}).get(name, 0) != 0
                )
            (PROBABILITIES if isinstance(self.to_scores, Logs) else Log).check(name, self.given[name], used)


def _matched(
    graph: Hypergraph, tables: Mapping[str, Any], table_map: TableMap, lengths: Lengths | None
) -> tuple[Batch, Arrays]:
    """The batch that a user's tables make of a chart, and those tables but for the integer inputs."""
    integers = tables_of(graph.program.inputs)
    names = [name for name in graph.program.tables if name not in integers or name not in graph.inputs]
    if reserved := {"lengths", "feasible", "log_partition", "on_empty"}.intersection([*names, *tables]):
        raise InputError(f"a distribution cannot have a table named {reserved.pop()!r}: rename that grid")
    arrays = {name: as_numbers(name, table) for name, table in tables.items()}
    given = {name: x for name, x in arrays.items() if name not in integers}
    sources = set(table_map.sources.values()) if isinstance(table_map, Gather) else set()
    if sources and given.keys() != (wanted := sources | {*names}.difference(table_map.sources, integers)):  # type: ignore[attr-defined]
        raise InputError(f"got the tables {sorted(given)}, but the map and the chart read {sorted(wanted)}")
    made = {**arrays, **table_map.forward(given)}
    if not made.keys() >= set(names) or (table_map is IDENTITY and len(made) > len(names)):
        raise InputError(f"got the tables {sorted(made)}, but the chart's labels are {sorted(names)}")
    if table_map is IDENTITY:
        given = {name: given[name] for name in names if name in given}
    return batch_of(graph, {name: made[name] for name in names}, rows_of_lengths(graph, lengths)), given


def _check_codec(codec: Codec, program: Program) -> None:
    labels = [name for name in program.plain if name not in program.scored]
    for field, names, allowed in (
        ("picks", codec.picks, [*labels, *tables_of(program.items)]),
        ("centred", codec.centred, labels),
    ):
        if isinstance(names, str) or not set(names) <= set(allowed):
            raise InputError(
                f"the codec's {field} is {names!r}; it must be a tuple of some of {allowed}. A table counts "
                "only if its entries are added as they are, with no other arithmetic"
            )


def known(names: Names, known: Mapping[str, Any], noun: str) -> Names:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"no {noun} is named {name!r}; there are: {', '.join(known)}")
    return names or tuple(known)
