"""The entries of tables that structures use, from which follow both their scores and the gradient."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.derivations import Derivations
from hyperdp.graph.points import Points
from hyperdp.graph.rows import Ids
from hyperdp.graph.symbolic.affine import INPUTS
from hyperdp.graph.symbolic.calculus import gradient, has_derivative, tangent
from hyperdp.graph.symbolic.formulas import Formula
from hyperdp.passes.queries.statistics import centre, unmasked
from hyperdp.semirings.builtin import LARGE
from hyperdp.semirings.semiring import Arrays, Floats, as_float64


class Uses(NamedTuple):
    """For each k, the structure of `sequence[k]` uses `table[at][k]`, `amount` times.

    `at` is a tuple of integer arrays, one for each axis. It may have or lack a first axis over the sequences,
    whether or not the table has one. `width` is where padding starts in each row of a centred table.
    """

    table: str
    at: tuple[Ids, ...]
    sequence: Ids
    amount: Any = 1.0
    width: Ids | None = None

    def scores(self, table: NDArray[Any], is_centred: bool = False) -> Floats:
        """The score of one use of each entry. In a centred table, it is as `centre` leaves it."""
        index = self._index_in(table)
        scores = unmasked(table[index]) if index else np.full(len(self.sequence), unmasked(table))
        if is_centred:
            # With nothing above LARGE, a row is shifted only if all of it lies below -LARGE.
            far = np.flatnonzero((scores < -LARGE) | _has_large(table))
            if len(far):
                rows = table[tuple(x[far] for x in index[:-1])]
                if self.width is not None:
                    rows = np.where(np.arange(table.shape[-1]) < self.width[far, None], rows, -np.inf)
                scores[far] = centre(rows)[np.arange(len(far)), index[-1][far]]
        return scores

    def counts(self, table: NDArray[Any], weights: Floats) -> Floats:
        """By entry of the table: its uses, each times the weight of its sequence."""
        flat = np.zeros(len(self.sequence), np.int64)
        for extent, positions in zip(table.shape, self._index_in(table), strict=True):
            flat = flat * extent + positions
        counts = np.bincount(flat, weights[self.sequence] * self.amount, table.size)
        return np.asarray(counts, np.float64).reshape(table.shape)

    def _index_in(self, table: NDArray[Any]) -> tuple[Ids, ...]:
        index = self.at[max(len(self.at) - table.ndim, 0) :]
        if table.ndim > len(index):
            index = (self.sequence if len(table) > 1 else 0 * self.sequence, *index)
        for positions, extent in zip(index, table.shape, strict=False):
            if np.shape(positions) != self.sequence.shape or positions.dtype.kind not in "iu":
                raise InputError(
                    f"the structure must give {len(self.sequence)} integers for each axis of {self.table}"
                )
            if positions.size and positions.astype(np.uint64).max() >= extent:  # a negative one wraps round
                raise InputError(
                    f"the structure uses an entry outside {self.table}, whose shape is {table.shape}"
                )
        return index


class Forbidden(NamedTuple):
    """The structures of these sequences score -inf, whatever the tables hold."""

    sequence: Ids


class ComputedScore(NamedTuple):
    """A score that is computed at some choices. The two arrays are indexed by their `source`."""

    score: Formula
    points: Points
    sequences: Ids
    amounts: Floats

    @property
    def sequence(self) -> Ids:
        return self.sequences[self.points.source]

    @property
    def amount(self) -> Floats:
        return self.amounts[self.points.source]

    def scores(self) -> Floats:
        return unmasked(self.points.values(self.score))

    def derivatives(self, direction: Arrays | None) -> Iterator[Uses]:
        """By each entry that it reads; with a direction, how those change along it."""
        points, inputs = self.points, self.points.bindings[INPUTS]
        if direction is not None:
            other = {
                (name, "other"): np.reshape(direction.get(name, np.zeros(x.shape)), x.shape)
                for name, x in inputs.items()
            }
            points = points._replace(bindings={**points.bindings, INPUTS: inputs | other})
        for entry, slope, where in gradient(self.score, points) if has_derivative(self.score) else ():
            amount = where.values(slope if direction is None else tangent(slope)) * self.amounts[where.source]
            yield Uses(
                entry.grid, tuple(map(where.values, entry.index)), self.sequences[where.source], amount
            )


Terms = Uses | Forbidden | ComputedScore


def _has_large(table: NDArray[Any]) -> bool:
    return bool(((as_float64(table) if table.dtype.hasobject else table) > LARGE).any())


def uses_of(found: Derivations, sequences: Ids) -> Iterator[Terms]:
    """The labels and computed scores of some derivations. `sequences` has the sequence of each choice."""
    amounts = np.ones(len(sequences)) if found.counts is None else found.counts
    for name in found.program.plain:
        for index, choices in found.labels_in(name):
            yield Uses(name, tuple(index), sequences[choices], amounts[choices])
    for at, points in found.taken if found.program.is_general else ():
        for score in at.clause.scores:
            yield ComputedScore(score, points, sequences, amounts)
        if conditions := at.rule.when + at.clause.when:  # the path may come from other tables
            yield Forbidden(sequences[np.setdiff1d(points.source, points.where(conditions).source)])


def log_probs(
    encoded: Iterable[Terms], tables: Arrays, centred: tuple[str, ...], sums: Floats, count: int
) -> Floats:
    """Each structure's score less the log partition, which `sums` holds as a whole number and the rest."""
    zeros = np.zeros(count)
    whole = zeros - sums[0]
    rest = zeros + np.where(sums[1] > -np.inf, -sums[1], -np.inf)
    for terms in encoded:
        if isinstance(terms, Forbidden):
            rest[terms.sequence] = -np.inf
            continue
        if isinstance(terms, ComputedScore):
            scores = terms.scores()
        else:
            scores = terms.scores(tables[terms.table], terms.table in centred)
        fractions, integers = np.modf(scores)  # whole numbers add up exactly, however large the scores
        rest += np.bincount(terms.sequence, fractions * terms.amount, count)
        whole += np.bincount(terms.sequence, integers * terms.amount, count)
    return np.asarray(np.minimum(whole + rest, 0.0))


def counts(
    encoded: Iterable[Terms], tables: Arrays, weights: Floats, direction: Arrays | None
) -> dict[str, Floats]:
    """The gradient of the structures' weighted scores, or with a `direction` how it changes along that."""
    found: dict[str, Floats] = {}
    for terms in encoded:
        plain = [terms] if isinstance(terms, Uses) and direction is None else []
        for uses in terms.derivatives(direction) if isinstance(terms, ComputedScore) else plain:
            more = uses.counts(tables[uses.table], weights)
            found[uses.table] = found[uses.table] + more if uses.table in found else more
    return {name: found[name] if name in found else np.zeros(x.shape) for name, x in tables.items()}
