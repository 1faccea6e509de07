"""`Distribution`: every query on a chart with tables of log scores."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, at_least
from hyperdp.graph.grids import tables_of
from hyperdp.models.autodiff.tensors import Differentiable, bridge_for, with_lengths_apart
from hyperdp.models.core.feature_counts import ComputedScore, Forbidden, Uses
from hyperdp.models.core.model import MAX, SUM, Gather, Model, OnEmpty, Structure, is_below_infinity
from hyperdp.models.results import Marginals
from hyperdp.passes.queries import inference, ranking, sampling, statistics
from hyperdp.passes.queries.inference import Problem
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.builtin import OVERFLOWS
from hyperdp.semirings.semiring import Arrays, Floats, as_float64, as_numbers


class Distribution(Model[Structure]):
    """A distribution over the paths of a chart, in proportion to exp(sum of the scores of their labels).

    Pass one table of log scores for each grid of the chart's `Labels`. A table with one more axis
    is a batch; `lengths` gives each sequence's `Length`, in a padded or a concatenated batch.
    Every query reads and checks the tables as they are at that moment.
    """

    def __new__(cls, /, *args: Any, **tables: Any) -> Any:
        if cls is Distribution and (bridge := bridge_for(*tables.values())):
            return Differentiable(bridge, *with_lengths_apart(functools.partial(cls, *args), tables), {})
        return super().__new__(cls)

    def best(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The structure of the highest score; among equals, the one whose alternatives come first."""
        return self._best(self._problem(), on_empty)

    def log_partition(self) -> Any:
        """The log of the sum over all structures: a float, or one for each sequence."""
        return self._scores(inference.totals(self._problem(), Log))

    def marginals(self, *names: str, on_empty: OnEmpty = "raise", out: Floats | None = None) -> Marginals:
        """The gradient of `log_partition` for these tables, or all: the expected use of each entry.

        With one name, `out` is an array to hold the result, such as a memory map.
        """
        if out is None:
            return self._by_entry(inference.posteriors, SUM, names, on_empty)
        name = self._check_out(names, out)

        def into(problem: Problem, needed: tuple[str, ...]) -> Any:
            is_direct = problem.tables.get(name) is self._given[name]
            return inference.posteriors(
                problem, needed, {name: out.reshape(self._given[name].shape)} if is_direct else {}
            )

        found = self._by_entry(into, SUM, names, on_empty)
        if not np.may_share_memory(out, getattr(found, name)):
            out[...] = getattr(found, name)
        return Marginals({name: out}, found.feasible, found.log_partition)

    def max_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """For each entry of these tables, or all: the best score of a structure that uses it, or -inf."""
        return self._by_entry(inference.maxima, MAX, names, on_empty)

    def item_marginals(self, *names: str, on_empty: OnEmpty = "raise") -> Marginals:
        """The posterior of each item in these grids of the chart, or in all."""
        grids = tables_of(self._batch.graph.program.items)
        totals, counts = inference.item_posteriors(self._problem(), _known(names, grids, "grid of items"))
        return Marginals(counts, self._feasible(self._scores(totals), on_empty))

    def kbest(self, k: int) -> list[Structure]:
        """The k best structures in order, or all if there are fewer. A batch pads short lists with -inf."""
        totals, ranks = ranking.ranked(self._problem(), LogViterbi, at_least(0, "k", k))
        best = self._scores(totals)
        return [self._decode(self._per_sequence(best - losses), found) for losses, found in ranks]

    def sample(self, n: int, seed: Any = None, *, on_empty: OnEmpty = "raise") -> Any:
        """`n` exact samples, laid out as `best()` is for a batch of n. A batch gives a list of n results."""
        totals, (chances, found) = sampling.samples(self._problem(), at_least(0, "n", n), seed)
        log_partition = self._scores(totals)
        self._feasible(log_partition, on_empty)
        scores = chances + log_partition
        if not self.batched:
            each = found if isinstance(found, dict) else found.part((slice(None), 0))
            return self._repeated(n)._decode(scores[:, 0], each)
        draws = [
            {k: x[draw] for k, x in found.items()} if isinstance(found, dict) else found.part(draw)
            for draw in range(n)
        ]
        return list(map(self._decode, scores, draws))

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Structure:
        """The possible structure with the most parts expected to be right; its `score` is that number."""
        program, gains = self._batch.graph.program, None
        if program.has_scores or program.has_gaps:
            grids = tuple(filter(str.isidentifier, tables_of(program.items)))
            return self._decoded(*statistics.best_by_items(self._problem(), grids), on_empty)
        if self.parts:
            posterior = self.marginals(*self.parts, on_empty=on_empty)
            gains = self._jvp({name: getattr(posterior, name) for name in self.parts})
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
        tables = {name: features_like(name, features[name], self._given[name].shape) for name in names}
        totals, expected = statistics.expectation(self._problem(), self._jvp(tables))
        if not np.isfinite(expected).all():
            raise InputError("a feature of an entry that is in use is NaN or infinite")
        return self._measured(totals, expected, on_empty)

    def count(self) -> Any:
        """The number of structures that are not forbidden, exactly. Past 2⁵³, a pass for each 26 bits."""
        return self._per_sequence(statistics.count(self._problem()))

    def log_prob(self, structure: Any) -> Any:
        """The log probability of a structure, or of one for each sequence or sample; -inf if forbidden.

        A list of results, as `kbest` gives or `sample` for a batch, has a first axis over the list.
        """
        problem = self._problem()
        sums = inference.whole_and_rest(inference.totals(problem, Log))
        tables = self._log_scores() if self.scores_given else problem.tables
        if not is_below_infinity(sums):
            raise InputError(OVERFLOWS)
        if self._is_list_of_results(structure):
            return np.array([self._log_prob(x, tables, sums) for x in structure])
        return self._log_prob(structure, tables, sums)

    def _log_prob(self, structure: Any, tables: Arrays, sums: Floats) -> Any:
        model = self._laid_out_for(structure)
        zeros = np.zeros(model._batch.count)
        whole = zeros - sums[0]
        rest = zeros + np.where(sums[1] > -np.inf, -sums[1], -np.inf)
        for terms in model._scores_of(structure):
            if isinstance(terms, Forbidden):
                rest[terms.sequence] = -np.inf
                continue
            # Whole numbers add up exactly, however large the scores.
            if isinstance(terms, ComputedScore):
                scores = terms.scores()
            else:
                scores = terms.scores(tables[terms.table], terms.table in self.centred)
            fractions, integers = np.modf(scores)
            rest += np.bincount(terms.sequence, fractions * terms.amount, len(zeros))
            whole += np.bincount(terms.sequence, integers * terms.amount, len(zeros))
        return model._per_sequence(np.minimum(whole + rest, 0.0))

    def draw(self, **options: Any) -> Any:
        """A picture of the chart, coloured by its marginals, with the best path marked."""
        return picture(self, **options)

    def _score_gradient(
        self, structure: Any, weights: Floats, direction: Arrays | None = None
    ) -> dict[str, Floats]:
        """The gradient of `weights @ scores`, with one unnormalised score for each value of `log_prob`.

        Like a marginal, it is by log score. A forbidden or skipped structure must have weight 0.
        With a `direction`, it is how that gradient changes along it, which only computed scores make it do.
        """
        if self._is_list_of_results(structure):
            raise InputError("log_prob has no gradient for a list of results: call it for each, and stack")
        model, names, counts = self._laid_out_for(structure), tuple(self._given), dict[str, Floats]()
        weights = np.asarray(weights, np.float64).reshape(model._batch.count)
        tables = self._given if self.scores_given else self._problem().tables
        for terms in model._scores_of(structure):
            plain = [terms] if isinstance(terms, Uses) and direction is None else []
            for uses in terms.derivatives(direction) if isinstance(terms, ComputedScore) else plain:
                found = uses.counts(tables[uses.table], weights)
                counts[uses.table] = counts[uses.table] + found if uses.table in counts else found
        needed = names if self.scores_given else self._needed_for(names)
        counts = {name: counts[name] if name in counts else np.zeros(tables[name].shape) for name in needed}
        if not self.scores_given:
            counts = self._vjp(counts, tables, SUM)
        return {name: np.asarray(counts[name]) for name in names}

    def _best(self, problem: Problem, on_empty: OnEmpty) -> Structure:
        find = inference.best_picks if self.picks else inference.best_paths
        totals, found = find(problem, LogViterbi)
        return self._decoded(totals, found, on_empty)

    def _decoded(self, totals: Floats, found: Any, on_empty: OnEmpty) -> Structure:
        scores = self._scores(totals)
        self._feasible(scores, on_empty)
        return self._decode(scores, found)

    def _by_entry(self, query: Any, gather: Gather, names: tuple[str, ...], on_empty: OnEmpty) -> Marginals:
        problem, names = self._problem(), _known(names, self._given, "table")
        totals, counts = query(problem, self._needed_for(names))
        scores = self._scores(totals)
        feasible = self._feasible(scores, on_empty)
        counts = self._vjp(counts, problem.tables, gather)
        tables = {name: self._as_given(name, counts[name]) for name in names}
        return Marginals(tables, feasible, scores if gather is SUM else None)

    def _check_out(self, names: tuple[str, ...], out: Any) -> str:
        if len(names) != 1:
            raise InputError(
                'out holds the marginals of one table: name it, as in marginals("emission", out=...)'
            )
        (name,) = _known(names, self._given, "table")
        table = self._as_given(name, self._given[name])
        if not isinstance(table, np.ndarray):
            raise InputError(f"the marginals of {name} are sparse, so they cannot go into out")
        if not (
            isinstance(out, np.ndarray)
            and out.shape == table.shape
            and out.dtype == np.float64
            and out.flags.carray
        ):
            raise InputError(f"out must be a writable, C-contiguous float64 array of shape {table.shape}")
        if any(np.may_share_memory(out, x) for x in self._given.values()):
            raise InputError("out shares memory with a table, which the passes still read while they write")
        return name

    def _measured(self, totals: Floats, values: Floats, on_empty: OnEmpty) -> Any:
        return self._per_sequence(np.where(self._feasible(self._scores(totals), on_empty), values, 0.0))

    def _alike(self, other: Self) -> Problem:
        if type(other) is not type(self) or not self._batch.is_like(other._batch):
            raise InputError(
                "other must be the same model, with the same options, sizes, lengths and form of tables"
            )
        return other._problem()


def _known(names: tuple[str, ...], known: Mapping[str, Any], noun: str) -> tuple[str, ...]:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"no {noun} is named {name!r}; there are: {', '.join(known)}")
    return names or tuple(known)


def features_like(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = as_float64(as_numbers(name, values))
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(
            f"the features of {name} have shape {array.shape}; they must broadcast to {shape}"
        ) from None


@functools.singledispatch
def picture(distribution: Any, **options: Any) -> Any:
    """What `draw` shows. `hyperdp.display` registers one for each kind, so that imports point down."""
    raise NotImplementedError(f"no picture is registered for {type(distribution).__name__}")
