"""`Distribution`: every query on a chart with tables of log scores."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.autodiff import derivatives
from hyperdp.autodiff.tensors import Decoded, Tensors, bridge_for
from hyperdp.errors import InputError, at_least
from hyperdp.graph.grids import tables_of
from hyperdp.models.core import feature_counts
from hyperdp.models.core.codec import repeated
from hyperdp.models.core.maps import Names
from hyperdp.models.core.model import Model, known
from hyperdp.models.core.spaces import Negation, is_below_infinity
from hyperdp.models.results import Marginals
from hyperdp.passes.queries import inference, ranking, sampling, statistics
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.builtin import OVERFLOWS
from hyperdp.semirings.semiring import Floats

Structure = TypeVar("Structure")
Function = TypeVar("Function", bound=Callable[..., Any])
OnEmpty = Literal["raise", "skip"]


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


class Distribution(Model, Generic[Structure]):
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
        problem, program, parts = self.problem(), self.batch.graph.program, self.codec.parts
        if program.has_scores or (program.has_gaps and not parts):
            grids = tuple(filter(str.isidentifier, tables_of(program.items)))
            totals, found = statistics.best_by_items(problem, grids)
            self.require_paths(score := self._scores(totals), on_empty)
        elif parts and self.map.outputs(parts) is not None:  # so the chart's entries are copies of the parts
            gains = self.push_forward(self.features(self.marginals(*parts, on_empty=on_empty).by_name()))
            score, found = self._best(statistics.with_gains(problem, gains), on_empty)
        else:
            counted = tuple(name for name in problem.tables if name in parts) or tuple(problem.tables)
            gains = inference.posteriors(statistics.apart(problem, counted), counted)[1]
            score, found = self._best(statistics.with_gains(problem, gains), on_empty)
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
            terms = self.encode(batch, structure)
            found = feature_counts.log_probs(terms, tables, self.codec.centred, sums, batch.count)
            found = np.where(getattr(structure, "feasible", True), found, -np.inf)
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
        names = known(names, self.given, "table") if out is None else self._check_out(names, out)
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
        names = known(names, self.given, "table")
        totals, best = inference.maxima(self.problem(), self.needed_for(names))
        feasible = self.require_paths(self._scores(totals), on_empty)
        best = self.map.maxima(self.log_scores(), best)
        best = Negation().forward(best) if self.is_cost else best
        return Marginals({name: self.codec.decode_table(name, best[name]) for name in names}, feasible)

    @on_arrays
    def item_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The expected uses of each item in these grids of the chart, or in all. Padding is 0."""
        grids = {k: x for k, x in tables_of(self.batch.graph.program.items).items() if k.isidentifier()}
        totals, counts = inference.item_posteriors(self.problem(), known(names, grids, "grid of items"))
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
        if self.tensors or (bridge := bridge_for(*features.values())):
            tensors = self.tensors or Tensors(bridge, lambda: self, {})
            return tensors.value(derivatives.Expectation, features=features, on_empty=on_empty)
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

    def _alike(self, other: Self) -> Problem:
        is_alike = isinstance(other, Distribution) and type(other.codec) is type(self.codec)
        if is_alike and (difference := self.codec.difference(other.codec)):
            raise InputError(difference)
        if not (is_alike and self.is_cost == other.is_cost and self.batch.is_like(other.batch)):
            raise InputError(
                "other must be the same model, with the same options, sizes, lengths and form of tables"
            )
        return other.problem()

    def _check_out(self, names: Names, out: Any) -> Names:
        if len(names) != 1:
            raise InputError(
                'out holds the marginals of one table: name it, as in marginals("emission", out=...)'
            )
        (name,) = known(names, self.given, "table")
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


@functools.singledispatch
def picture(distribution: Any, **options: Any) -> Any:
    """What `draw` shows. `hyperdp.display` registers one for each kind, so that imports point down."""
    raise NotImplementedError(f"no picture is registered for {type(distribution).__name__}")
