"""Entropies, expectations and counts for each sequence, from the totals and the posteriors."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.symbolic.formulas import Term
from hyperdp.graph.variants import conditions_as_scores, gain_of, with_item_labels
from hyperdp.passes.compile.plan import without_shortcuts
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.queries import inference
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.batch import Batch, Mode
from hyperdp.semirings import Counting, Log, LogViterbi, Semiring
from hyperdp.semirings.builtin import FORBIDDEN, LARGE, OF_TABLES, OVERFLOWS
from hyperdp.semirings.cross_entropy import CrossEntropy
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

_LARGE_FEATURE = 1e4
"""With larger features, the tiny posteriors that the cut-off drops could affect an expectation."""

_MOST_CANCELLED = 1e5
"""Entropy is a difference of sums. If they exceed it by this factor, `CrossEntropy` is used instead."""


def unmasked(scores: Any) -> Floats:
    values = as_float64(scores)
    return np.where(values > FORBIDDEN, values, -np.inf)


def centre(table: Any) -> Floats:
    """Centre a table as kernels do: subtract each row's largest score, if that is `LARGE`."""
    scores = unmasked(table)
    top = scores.max(axis=-1, keepdims=True, initial=FORBIDDEN)
    return np.asarray(scores - np.where(abs(top) > LARGE, top, 0.0))


def expectation(problem: Problem, features: Arrays) -> tuple[Floats, Floats]:
    """The totals, and the expected sum of the features of a path's labels."""
    totals, expected, _ = _expected(problem, features)
    return totals, expected


def _expected(problem: Problem, features: Arrays) -> tuple[Floats, Floats, Floats]:
    problem = apart(problem, tuple(features))
    sizes = [np.abs(x[np.isfinite(x)]).max(initial=0) for x in features.values()]
    with without_shortcuts() if max(sizes, default=0) > _LARGE_FEATURE else contextlib.nullcontext():
        totals, counts = inference.posteriors(problem, tuple(features))
    return totals, *_weighted(problem, counts, features)


def entropy(problem: Problem) -> tuple[Floats, Floats]:
    """The totals, and the entropy in nats."""
    if problem.batch.graph.program.has_scores:
        return _computed_cross_entropy(problem, problem)
    problem = apart(cleaned(problem), tuple(problem.tables))
    totals, counts = inference.posteriors(problem, tuple(problem.tables))
    return totals, _surprise(problem, problem, totals, *_weighted(problem, counts, problem.tables))


def cross_entropy(problem: Problem, other: Problem) -> tuple[Floats, Floats]:
    """The totals of `problem`, and the expected negative log probability under `other`."""
    program = problem.batch.graph.program
    if program.has_scores or set(program.deciding) & set(problem.tables):
        return _computed_cross_entropy(problem, other)
    problem, other = cleaned(problem), cleaned(other)
    totals, *sums = _expected(problem, {k: np.where(x > -np.inf, x, 0.0) for k, x in other.tables.items()})
    result = _surprise(problem, other, inference.totals(other, Log), *sums)
    # A posterior can underflow, so ask the best path whether any takes a label that `other` forbids.
    problem = apart(problem, tuple(problem.tables))
    marks = {k: np.where(x > -np.inf, other.tables[k] == -np.inf, x) for k, x in problem.tables.items()}
    if any(x.max(initial=0) > 0 for x in marks.values()):
        result[inference.totals(Problem(problem.batch, marks), LogViterbi)[:, Total.ROOT] > 0] = np.inf
    return totals, result


def _surprise(problem: Problem, other: Problem, totals: Floats, expected: Floats, size: Floats) -> Floats:
    """Cross-entropy, as the log partition of `other` minus its expected score.

    `totals` are those of `other`. `size` is the sum of the absolute terms of `expected`, to detect
    cancellation.
    """
    log_partition = inference.at_root(totals)
    if not (log_partition < np.inf).all():
        raise InputError(OVERFLOWS)
    result = log_partition - expected
    if (unsure := size / _MOST_CANCELLED > np.maximum(result, 1.0)).any():
        result[unsure] = _surprises(problem, other)[unsure, Total.ROOT + 2]
    return np.asarray(np.maximum(result, 0.0))


def _surprises(problem: Problem, other: Problem) -> Floats:
    """The totals in the cross-entropy semiring."""
    pairs = zip(problem.tables, other.batch.modes, strict=True)
    each = apart(problem, tuple(name for name, mode in pairs if not mode.is_shared))
    triples = {}
    for name, table in each.tables.items():
        theirs = other.tables[name]
        theirs = theirs[0] if theirs.ndim > table.ndim else theirs
        triples[name] = np.stack(np.broadcast_arrays(table, theirs, 0.0), axis=-1)
    inputs = {name: x for name, x in other.batch.inputs.items() if name in triples}
    return inference.totals(Problem(each.batch, triples, other=inputs), CrossEntropy)


def _computed_cross_entropy(problem: Problem, other: Problem) -> tuple[Floats, Floats]:
    """Cross-entropy for a chart with computed scores or conditions, by a pass in its semiring."""
    totals, batch, program = inference.totals(problem, Log), problem.batch, problem.batch.graph.program
    theirs = totals if other is problem else inference.totals(other, Log)
    may_differ = any(
        not np.array_equal(batch.inputs[x], other.batch.inputs[x])
        for x in program.deciding
        if x in problem.tables
    )
    if may_differ and any(
        x.kind == "real" for atom in program.atoms if isinstance(atom, Term) for x in atom.formula.nodes
    ):
        raise InputError(
            "an index or a bound depends on a table of reals, so other must have the same such tables"
        )
    if may_differ:  # the other's conditions forbid some of these edges, and allow some that are not here
        problem = problem._replace(batch=batch.of(conditions_as_scores(program)))
    found = _surprises(cleaned(problem), cleaned(other))
    result = found[:, Total.ROOT + 2]
    if may_differ:
        with np.errstate(invalid="ignore"):
            result = np.where(
                result < np.inf, result + inference.at_root(theirs) - found[:, Total.ROOT + 1], result
            )
    return totals, np.maximum(result, 0.0)


def of_tables(ring: Semiring, problem: Problem) -> Semiring:
    """The semiring in which the problem's computed scores only allow an edge or forbid it."""
    return OF_TABLES.get(ring, ring) if problem.batch.graph.program.has_scores else ring


def kl(problem: Problem, other: Problem) -> tuple[Floats, Floats]:
    totals, cross = cross_entropy(problem, other)
    return totals, np.maximum(cross - entropy(problem)[1], 0.0)


def count(problem: Problem, ring: Semiring = Log) -> NDArray[Any]:
    """The number of paths whose weight in `ring` is not zero, exactly."""
    batch = problem.batch
    inference.check_tables(batch, problem.tables, ring)
    is_empty = not all(batch.longest) if batch.lengths is None else ~batch.lengths.all(axis=1)
    is_empty &= batch.graph.program.skips_empty

    def compute(ring: Semiring, tables: Arrays) -> NDArray[Any]:
        totals = inference.totals(Problem(batch, tables), of_tables(ring, problem))
        return np.where(is_empty, ring.one, inference.at_root(totals))

    return Counting.evaluate(
        compute, {name: ring.is_nonzero(x).astype(float) for name, x in problem.tables.items()}
    )


def with_gains(problem: Problem, gains: Arrays | None = None) -> Problem:
    """The same paths, scored by `gains`; by default, each sequence's own expected count of each label."""
    problem = cleaned(problem)
    if gains is None:
        problem = apart(problem, tuple(problem.tables))
        gains = inference.posteriors(problem, tuple(problem.tables))[1]
    problem = apart(problem, tuple(k for k, x in gains.items() if x.size > problem.tables[k].size))
    scores = {k: np.where(x > -np.inf, gains.get(k, 0.0), x) for k, x in problem.tables.items()}
    return problem._replace(tables=scores, centred=())


def best_by_items(problem: Problem, names: tuple[str, ...]) -> tuple[Floats, Any]:
    """Minimum Bayes risk decoding: the path with the most expected correct items in these grids."""
    batch, gains = problem.batch, inference.item_posteriors(problem, names)[1]
    tables = with_gains(problem, {}).tables
    gaining = batch.of(with_item_labels(batch.graph.program, names))
    gaining = gaining.with_modes(batch.modes + (batch.result_mode,) * len(names))
    tables = {**tables, **{gain_of(name): gains[name] for name in names}}
    ring = of_tables(LogViterbi, problem)
    if problem.picks:
        return inference.best_picks(Problem(gaining, tables, picks=problem.picks), ring)
    totals, found = inference.best_paths(Problem(gaining, tables), ring)
    return totals, found._replace(batch=batch)


def cleaned(problem: Problem) -> Problem:
    """The same distribution, checked and centred, with -inf for every mask and in all padding."""
    batch, tables = problem.batch, {}
    inference.check_tables(batch, problem.tables, Log)
    for name, table in problem.tables.items():
        scores = table if batch.lengths is None else np.where(batch.used(name, table), table, -np.inf)
        tables[name] = (centre if name in problem.centred else unmasked)(scores)
    return problem._replace(tables=tables)


def apart(problem: Problem, names: tuple[str, ...]) -> Problem:
    """Unshare these tables: give each sequence its own view, so that their counts are not summed."""
    batch = problem.batch
    if not batch.is_batched:
        return problem
    tables, modes = dict(problem.tables), list(batch.modes)
    for k, (name, table) in enumerate(problem.tables.items()):
        if name in names and modes[k].is_shared:
            tables[name] = np.broadcast_to(table, (batch.count, *table.shape[modes[k] is Mode.BROADCAST :]))
            modes[k] = Mode.PADDED
    return problem._replace(batch=batch.with_modes(tuple(modes)), tables=tables)


def _weighted(problem: Problem, counts: Arrays, features: Arrays) -> tuple[Floats, Floats]:
    """For each sequence, the sum of counts times features, and the sum of those terms' absolute values."""
    batch, (total, size) = problem.batch, np.zeros((2, problem.batch.count))
    with np.errstate(over="ignore", invalid="ignore"):
        for name, mode in zip(problem.tables, batch.modes, strict=True):
            if name in features:
                terms = np.multiply(
                    counts[name], features[name], out=np.zeros_like(counts[name]), where=counts[name] != 0
                )
                total += _by_sequence(batch, terms, mode)
                size += _by_sequence(batch, np.abs(terms, out=terms), mode)
    return total, size


def _by_sequence(batch: Batch, terms: Floats, mode: Mode) -> Any:
    if not batch.is_batched:
        return terms.sum()
    rows = terms.sum(axis=tuple(range(1, terms.ndim)))
    if mode is not Mode.PACKED:
        return rows
    return np.bincount(np.repeat(np.arange(batch.count), np.diff(batch.starts)), rows, batch.count)
