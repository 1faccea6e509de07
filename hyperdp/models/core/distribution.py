"""`Distribution`: every query on a chart with tables of log scores."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.autodiff import derivatives
from hyperdp.autodiff.tensors import Decoded, Tensors, bridge_for
from hyperdp.errors import InputError, at_least
from hyperdp.graph import Hypergraph, Weights
from hyperdp.graph.grids import tables_of
from hyperdp.graph.hypergraph import require_graph
from hyperdp.graph.shown import Shown
from hyperdp.models.core import feature_counts
from hyperdp.models.core.codec import Codec, repeated
from hyperdp.models.core.maps import IDENTITY, Names, TableMap, Tables
from hyperdp.models.core.spaces import PROBABILITIES, Logs, Negation, is_below_infinity
from hyperdp.models.results import Marginals
from hyperdp.passes.queries import inference, ranking, sampling, statistics
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import Lengths, batch_of, rows_of_lengths
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.builtin import OVERFLOWS
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers

Structure = TypeVar("Structure")
Function = TypeVar("Function", bound=Callable[..., Any])
OnEmpty = Literal["raise", "skip"]
_PATHS = Codec()
_CHECKED_AT_ONCE = 2**16


def takes_tensors(kind: Callable[[], Any], **tables: str) -> Callable[[Function], Function]:
    """Lets a function that builds a model of the class `kind()` take tensors, whose values it cannot read.

    `tables` names the table that an argument becomes, where the two names differ.
    """

    def decorate(build: Any) -> Any:
        bind = inspect.signature(build).bind

        @functools.wraps(build)
        def constructor(*args: Any, **options: Any) -> Any:
            if (bridge := bridge_for(*args, *options.values())) is None:
                return build(*args, **options)
            return kind().on_tensors(Tensors(bridge, build, bind(*args, **options).arguments, tables))

        return constructor

    return decorate


def on_arrays(query: Function) -> Function:
    """Marks a query that has no gradient. On tensors it runs on their values, and gives NumPy results."""

    @functools.wraps(query)
    def method(self: Distribution[Any], /, *args: Any, **options: Any) -> Any:
        if self.tensors is None:
            return query(self, *args, **options)
        return self.tensors.bridge.eagerly(query, self.numpy(), *args, **options)

    return method  # type: ignore[return-value]


class Distribution(Shown, Generic[Structure]):
    """A distribution over the paths of a chart, in proportion to exp(sum of the scores of their labels).

    Every query reads and checks the tables as they are at that moment. If a table is a torch tensor or a
    JAX array, results are too, with gradients. A query with `on_empty` raises `NoPathError` for a sequence
    that has no structure; with ``on_empty="skip"`` it fills that sequence's results like padding.

    Parameters
    ----------
    chart : Hypergraph
        From `ChartBuilder.finish`, or from `chart()` of a recurrence.
    tables, **named : array_like
        The user's tables, in a dict or by keyword. Without a `map`, one table of log scores for each grid
        of the chart's `Labels`. A table with one more axis is a batch.
    map : TableMap, optional
        Takes the user's tables to the chart's. Marginals and gradients are by the user's.
    codec : Codec, optional
        Turns paths into results and back. By default, results are `Path` objects.
    lengths : array_like or dict, optional
        Each sequence's `Length`, in a padded or a concatenated batch.
    """

    space: TableMap = IDENTITY
    """From the entries as given to log scores. Unlike `map`, it has no part in the marginals."""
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
        require_graph(chart)
        if not (isinstance(map, TableMap) and isinstance(codec, Codec)):
            raise InputError("map takes an hd.TableMap and codec an hd.Codec; tables so named go in a dict")
        tables = {**(tables or {}), **named}
        if bridge := bridge_for(*tables.values()):

            def build(tables: Arrays, lengths: Any) -> Distribution[Any]:
                return Distribution(chart, tables, map, codec, lengths=lengths)

            self.tensors = Tensors(bridge, build, {"tables": tables, "lengths": lengths})
            return
        self.batch, self.given = _matched(chart, tables, map, lengths)  # type: ignore[arg-type]
        self.check_small_tables()

    @classmethod
    def on_tensors(cls, tensors: Tensors) -> Self:
        """A model of this class whose constructor runs later, on the values of these tensors."""
        model = cls.__new__(cls)
        model.tensors = tensors
        return model

    # Structures.

    def best(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The structure of the highest `score`; among equals, the one whose alternatives come first."""
        if self.tensors:
            return self.tensors.best(on_empty)  # type: ignore[no-any-return]
        return self._decode(self.batch, *self._best(self.problem(), on_empty))

    @on_arrays
    def kbest(self, k: int) -> list[Structure]:
        """The k best structures in order, or all if there are fewer. A batch pads short lists with -inf."""
        totals, ranks = ranking.ranked(self.problem(), LogViterbi, at_least(0, "k", k))
        best = self._scores(totals)
        return [self._decode(self.batch, self._per_sequence(best - losses), x) for losses, x in ranks]

    @on_arrays
    def sample(self, n: int, seed: Any = None, *, on_empty: OnEmpty = "raise") -> Any:
        """Exact samples.

        Parameters
        ----------
        n : int
            How many for each sequence.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        For one sequence, a result laid out as `best()` is for a batch of n. For a batch, a list of n results.
        """
        totals, (chances, found) = sampling.samples(self.problem(), at_least(0, "n", n), seed)
        log_partition = self._scores(totals)
        self.require_paths(log_partition, on_empty)
        scores = chances + log_partition
        if not self.batched:
            each = found if isinstance(found, dict) else found.part((slice(None), 0))
            return self._decode(repeated(self.batch, n), scores[:, 0], each)
        draws = [
            {k: x[draw] for k, x in found.items()} if isinstance(found, dict) else found.part(draw)
            for draw in range(n)
        ]
        return [self._decode(self.batch, *draw) for draw in zip(scores, draws, strict=True)]

    @on_arrays
    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The possible structure with the most parts expected to be right; its `score` is that number."""
        program, gains = self.batch.graph.program, None
        if program.has_scores or program.has_gaps:
            grids = tuple(filter(str.isidentifier, tables_of(program.items)))
            totals, found = statistics.best_by_items(self.problem(), grids)
            self.require_paths(score := self._scores(totals), on_empty)
        else:
            if parts := self.codec.parts:
                posterior = self.marginals(*parts, on_empty=on_empty)
                gains = self.push_forward(self.features(posterior.by_name()))
            score, found = self._best(statistics.with_gains(self.problem(), gains), on_empty)
        return self.codec.decode(self.batch, score, found)  # type: ignore[no-any-return]

    def log_prob(self, structure: Any = None, **form: Any) -> Any:
        """The log probability of a structure, or of one for each sequence or sample; -inf if it is forbidden.

        Parameters
        ----------
        structure : result, list of results or array_like, optional
            An array is laid out as a result has it. One that is valid in two forms is refused.
        **form : array_like
            In its place, an array whose form is named. Chains and duration models take `states`, whose
            segments are its maximal runs, or `segments`. CTC takes `states`.

        Returns
        -------
        float or ndarray
            A list of results, as `kbest` gives or `sample` for a batch, adds a first axis over the list.
        """
        given = [(name, x) for name, x in {"structure": structure, **form}.items() if x is not None]
        if len(given) != 1:
            raise InputError("log_prob takes exactly one of a structure, states= and segments=")
        ((name, structure),) = given
        structure = structure.structure if isinstance(structure, Decoded) else structure
        if self.tensors:
            return self.tensors.value(derivatives.LogProb, structure=structure, form=name)
        structure = self.codec.named(name, structure)
        problem = self.problem()
        sums = inference.whole_and_rest(inference.totals(problem, Log))
        tables = self.log_scores() if self.codec.encodes_given else problem.tables
        if not is_below_infinity(sums):
            raise InputError(OVERFLOWS)

        def one(structure: Any) -> Any:
            batch = self.batch_for(structure)
            terms = self.codec.encode(batch, structure)
            found = feature_counts.log_probs(terms, tables, self.codec.centred, sums, batch.count)
            return found if batch.is_batched else found.item()

        return np.array([*map(one, structure)]) if self._are_results(structure) else one(structure)

    # Sums over structures.

    def log_partition(self) -> Any:
        """The log of the sum over all structures: a float, or one for each sequence."""
        if self.tensors:
            return self.tensors.value(derivatives.LogPartition)
        return self._scores(inference.totals(self.problem(), Log))

    def loss(self) -> Any:
        """Minus the log partition: with normalised tables, a negative log likelihood, as in CTC."""
        return 0.0 - self.log_partition()

    def marginals(self, *names: str, on_empty: OnEmpty = "raise", out: Floats | None = None) -> Marginals:
        """The expected use of each entry, which is the gradient of `log_partition` by its log score.

        Parameters
        ----------
        *names : str
            The tables; by default, all.
        out : ndarray, optional
            With one name, an array to hold the result, such as a memory map.

        Returns
        -------
        Marginals
            With an attribute for each table, of the table's shape.
        """
        if self.tensors:
            if out is not None:
                raise InputError("out is for arrays; on tensors, call it on .numpy()")
            return Marginals(*self.tensors.marginals(names, on_empty))
        problem, into = self.problem(), {}
        names = _known(names, self.given, "table") if out is None else self._check_out(names, out)
        if out is not None and problem.tables.get(names[0]) is self.given[names[0]]:
            into = {names[0]: out.reshape(self.given[names[0]].shape)}
        totals, counts = inference.posteriors(problem, self.needed_for(names), into)
        feasible = self.require_paths(scores := self._scores(totals), on_empty)
        counts = self.pull_back(counts)
        tables = {name: self.codec.decode_table(name, counts[name]) for name in names}
        if out is not None and not np.may_share_memory(out, tables[names[0]]):
            out[...] = tables[names[0]]
        return Marginals(tables if out is None else {names[0]: out}, feasible, scores)

    @on_arrays
    def max_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """For each entry of these tables, or all: the best score or cost of a structure that uses it."""
        names = _known(names, self.given, "table")
        totals, best = inference.maxima(self.problem(), self.needed_for(names))
        feasible = self.require_paths(self._scores(totals), on_empty)
        best = self.map.maxima(self.log_scores(), best)
        best = Negation().forward(best) if self.is_cost else best
        return Marginals({name: self.codec.decode_table(name, best[name]) for name in names}, feasible)

    @on_arrays
    def item_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The expected uses of each item in these grids of the chart, or in all. Padding is 0."""
        grids = {k: x for k, x in tables_of(self.batch.graph.program.items).items() if k.isidentifier()}
        totals, counts = inference.item_posteriors(self.problem(), _known(names, grids, "grid of items"))
        return Marginals(counts, self.require_paths(self._scores(totals), on_empty))

    def entropy(self, *, on_empty: OnEmpty = "raise") -> Any:
        """The entropy in nats."""
        if self.tensors:
            return self.tensors.value(derivatives.Entropy, on_empty=on_empty)
        return self._measured(*statistics.entropy(self.problem()), on_empty)

    def cross_entropy(self, other: Self, *, on_empty: OnEmpty = "raise") -> Any:
        """The expected negative log probability, under `other`, of a structure drawn from this."""
        if self.tensors or getattr(other, "tensors", None):
            return Tensors.compare(derivatives.CrossEntropy, self, other, on_empty)
        return self._measured(*statistics.cross_entropy(self.problem(), self._alike(other)), on_empty)

    def kl(self, other: Self, *, on_empty: OnEmpty = "raise") -> Any:
        """KL(self ‖ other), for the same model with other scores. It is infinite if those forbid more."""
        if self.tensors or getattr(other, "tensors", None):
            return Tensors.compare(derivatives.Divergence, self, other, on_empty)
        return self._measured(*statistics.kl(self.problem(), self._alike(other)), on_empty)

    def expectation(self, *, on_empty: OnEmpty = "raise", **features: ArrayLike) -> Any:
        """The expected sum of features over the entries that a structure uses; each is like its table."""
        if self.tensors:
            return self.tensors.value(derivatives.Expectation, features=features, on_empty=on_empty)
        totals, expected = statistics.expectation(self.problem(), self.push_forward(self.features(features)))
        if not np.isfinite(expected).all():
            raise InputError("a feature of an entry that is in use is NaN or infinite")
        return self._measured(totals, expected, on_empty)

    @on_arrays
    def count(self) -> Any:
        """The number of structures that are not forbidden, exactly. Past 2⁵³, a pass for each 26 bits."""
        return self._per_sequence(statistics.count(self.problem()))

    @on_arrays
    def draw(self, **options: Any) -> Any:
        """A picture of the chart, coloured by its marginals, with the best path marked."""
        return picture(self, **options)

    # What it holds.

    @property
    def batched(self) -> bool:
        """Whether it holds a batch of sequences, and not one."""
        return bool((self.tensors.template() if self.tensors else self).batch.is_batched)

    @property
    def is_cost(self) -> bool:
        return isinstance(self.space, Negation)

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
        kind = type(self) if type(self).__init__ is Distribution.__init__ else Distribution
        tables = {**self.given, **self.batch.select(alike, sequence)}
        single = kind(self.batch.alone(sequence), tables, self.map, self.codec)
        if self.map is not IDENTITY:
            found = single.problem().tables
            if not all(np.array_equal(found[k], x) for k, x in self.batch.select(chart, sequence).items()):
                raise InputError("this model's map hides which entries are one sequence's: override select")
        return single

    def __repr__(self) -> str:
        tables = self.tensors.by_name() if self.tensors else self.given
        facts = [f"{name}: {tuple(table.shape)}" for name, table in tables.items()]
        if not self.tensors and self.batched:
            facts.append(f"{self.batch.count} sequences")
        return f"{type(self).__name__}({', '.join(facts)})"

    # Between the user's tables and the chart's, for models and for derivatives.

    def log_scores(self) -> Arrays:
        """The user's tables as log scores, in the shapes in which they are held."""
        if self.space is IDENTITY:
            return self.given
        scores = self.space.forward(self.given)
        if isinstance(self.space, Logs):
            self.check_scores(scores)
        return scores

    def problem(self) -> Problem:
        """The batch with the chart's tables, as the passes take it."""
        tables = self.log_scores()
        if self.map is not IDENTITY:
            scores, made = tables, self.map.forward(tables)
            tables = {name: made[name] for name in tables_of(self.batch.graph.program.labels)}
            # The passes check what they read, but would name the chart's entries and not the user's.
            self.check_scores({name: x for name, x in scores.items() if tables.get(name) is not x})
        return Problem(self.batch, tables, self.codec.centred, self.codec.picks)

    def check_small_tables(self) -> None:
        """For constructors. Every query checks all tables, and reading a large one twice would cost much."""
        self.check_scores({name: x for name, x in self.log_scores().items() if x.size <= _CHECKED_AT_ONCE})

    def needed_for(self, names: Names) -> Names:
        """The chart's tables that depend on these of the user's."""
        if self.map is IDENTITY:
            return names
        outputs, labels = self.map.outputs(names), tables_of(self.batch.graph.program.labels)
        return tuple(name for name in labels if outputs is None or name in outputs)

    def features(self, features: Mapping[str, Any]) -> Tables:
        """A user's features, each in the shape in which its table is held."""
        names = _known(tuple(features), self.given, "table") if features else ()
        return {name: self.codec.encode_table(name, features[name], self.given[name].shape) for name in names}

    def push_forward(self, tangents: Arrays) -> Arrays:
        """A change in some of the user's log scores, as one in the chart's."""
        if self.map is IDENTITY or not tangents:
            return tangents
        found = self.map.jvp(self.log_scores(), self._filled(tangents))
        return {name: found[name] for name in self.needed_for(tuple(tangents)) if name in found}

    def pull_back(self, gradient: Tables, direction: Arrays | None = None) -> Tables:
        """A gradient by the chart's tables, as one by the user's log scores.

        With a `direction`, how that changes along it while the gradient by the chart's tables stays fixed.
        """
        if direction is not None:
            return self.map.hvp(self.log_scores(), gradient, self._filled(direction))
        return gradient if self.map is IDENTITY else self.map.vjp(self.log_scores(), gradient)

    def score_gradient(self, structure: Any, weights: Floats, direction: Arrays | None = None) -> Tables:
        """The gradient of `weights @ scores`, with one unnormalised score for each value of `log_prob`.

        Like a marginal, it is by log score. A forbidden or skipped structure must have weight 0.
        With a `direction`, it is how that gradient changes along it.
        """
        if self._are_results(structure):
            raise InputError("log_prob has no gradient for a list of results: call it for each, and stack")
        batch, is_mapped = self.batch_for(structure), not self.codec.encodes_given
        weights, terms = np.asarray(weights, np.float64).ravel(), [*self.codec.encode(batch, structure)]
        tables = self.problem().tables if is_mapped else self.given
        along = self.push_forward(direction) if direction is not None and is_mapped else direction
        counts = feature_counts.counts(terms, tables, weights, along)
        found, bend = self.pull_back(counts) if is_mapped else counts, {}
        if direction is not None and not self.map.is_linear:
            bend = self.pull_back(feature_counts.counts(terms, tables, weights, None), direction)
        return {
            name: np.asarray(found[name] + bend[name] if name in bend else found[name]) for name in self.given
        }

    def batch_for(self, structure: Any) -> Batch:
        """The batch, with a sequence for each structure if one sequence is given several."""
        count = None if self.batch.is_batched else self.codec.count(self.batch, structure)
        return self.batch if count is None else repeated(self.batch, count)

    def require_paths(self, scores: Any, on_empty: OnEmpty) -> Any:
        """Which sequences have a path. Unless `on_empty` is "skip", it raises for the first that has none."""
        feasible = scores > -math.inf
        if on_empty not in ("raise", "skip"):
            raise InputError(f"on_empty is {on_empty!r}; it must be 'raise' or 'skip'")
        if feasible is not True and on_empty == "raise" and not np.all(feasible):
            batch, tables, sequence = self.batch, self.problem().tables, int(np.argmin(feasible))
            if not batch.is_batched:
                raise self.codec.failure(batch, tables, None)
            raise self.codec.failure(batch.alone(sequence), batch.select(tables, sequence), sequence)
        return feasible

    def _best(self, problem: Problem, on_empty: OnEmpty) -> tuple[Any, Any]:
        totals, found = (inference.best_picks if problem.picks else inference.best_paths)(problem, LogViterbi)
        self.require_paths(score := self._scores(totals), on_empty)
        return score, found

    def _decode(self, batch: Batch, score: Any, found: Any) -> Structure:
        return self.codec.decode(batch, 0.0 - score if self.is_cost else score, found)  # type: ignore[no-any-return]

    def _scores(self, totals: Floats) -> Any:
        is_batched = self.batch.is_batched
        scores = inference.at_root(totals, is_batched)
        if not (is_below_infinity(scores) if is_batched else scores < math.inf):
            raise InputError(OVERFLOWS)
        return scores

    def _per_sequence(self, values: NDArray[Any]) -> Any:
        return values if self.batch.is_batched else values.item()

    def _measured(self, totals: Floats, values: Floats, on_empty: OnEmpty) -> Any:
        return self._per_sequence(np.where(self.require_paths(self._scores(totals), on_empty), values, 0.0))

    def _filled(self, tangents: Arrays) -> Arrays:
        return {k: tangents[k] if k in tangents else np.zeros(x.shape) for k, x in self.given.items()}

    def _are_results(self, structure: Any) -> bool:
        """Whether it is a list of results. Each has a score for each sequence, unlike a `Path` of a batch."""
        return (
            isinstance(structure, list | tuple)
            and len(structure) > 0
            and all(hasattr(x, "score") and np.ndim(x.score) == self.batched for x in structure)
        )

    def _alike(self, other: Self) -> Problem:
        is_alike = isinstance(other, Distribution) and type(other.codec) is type(self.codec)
        if is_alike and (difference := self.codec.difference(other.codec)):
            raise InputError(difference)
        if not (is_alike and self.is_cost == other.is_cost and self.batch.is_like(other.batch)):
            raise InputError(
                "other must be the same model, with the same options, sizes, lengths and form of tables"
            )
        return other.problem()

    def check_scores(self, scores: Arrays) -> None:
        """Raises for the first of these log scores that is NaN or +inf, and that the chart may read."""
        for name, table in scores.items():
            if is_below_infinity(table):
                continue
            with np.errstate(all="ignore"):
                every = self.space.forward(self.given)
                chart, batch = self.map.forward(every), self.batch
                wrong = {
                    k: batch.used(k, x := chart[k]) & ~(as_float64(x) < np.inf)
                    for k in batch.graph.program.plain
                }
                used = (
                    self.map.vjp(every, {k: np.array(x, float) for k, x in wrong.items()}).get(name, 0) != 0
                )
            (PROBABILITIES if isinstance(self.space, Logs) else Log).check(name, self.given[name], used)

    def _check_out(self, names: Names, out: Any) -> Names:
        if len(names) != 1:
            raise InputError(
                'out holds the marginals of one table: name it, as in marginals("emission", out=...)'
            )
        (name,) = _known(names, self.given, "table")
        table = self.codec.decode_table(name, self.given[name])
        if not isinstance(table, np.ndarray):
            raise InputError(f"the marginals of {name} are sparse, so they cannot go into out")
        if not (
            isinstance(out, np.ndarray)
            and out.shape == table.shape
            and out.dtype == np.float64
            and out.flags.carray
        ):
            raise InputError(f"out must be a writable, C-contiguous float64 array of shape {table.shape}")
        if any(np.may_share_memory(out, x) for x in self.given.values()):
            raise InputError("out shares memory with a table, which the passes still read while they write")
        return names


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
    made = {**arrays, **table_map.forward(given)}
    if not made.keys() >= set(names) or (table_map is IDENTITY and len(made) > len(names)):
        raise InputError(f"got the tables {sorted(made)}, but the chart's labels are {sorted(names)}")
    if table_map is IDENTITY:
        given = {name: given[name] for name in names if name in given}
    return batch_of(graph, {name: made[name] for name in names}, rows_of_lengths(graph, lengths)), given


def _known(names: Names, known: Mapping[str, Any], noun: str) -> Names:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"no {noun} is named {name!r}; there are: {', '.join(known)}")
    return names or tuple(known)


@functools.singledispatch
def picture(distribution: Any, **options: Any) -> Any:
    """What `draw` shows. `hyperdp.display` registers one for each kind, so that imports point down."""
    raise NotImplementedError(f"no picture is registered for {type(distribution).__name__}")
