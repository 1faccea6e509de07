"""Connectionist temporal classification: the ways in which frames can spell a target."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError, at_least
from hyperdp.graph import Weights
from hyperdp.graph.rows import Ids
from hyperdp.models.alignment.recurrences import ctc_chart
from hyperdp.models.core.codec import Codec, Named, no_structure, unreached
from hyperdp.models.core.distribution import Distribution, takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.maps import Gather, blank
from hyperdp.models.core.model import from_arrays
from hyperdp.models.core.take import Take
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths, whole_numbers
from hyperdp.models.results import Result
from hyperdp.passes import inside
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers

_MOST_PAIRS = 2**22
"""Beyond this many pairs of a frame and a token, the chart looks a long target's scores up as it goes."""


@takes_tensors(lambda: CTC)
def ctc(
    emission: ArrayLike,
    target: Any,
    *,
    blank: int = 0,
    band: int | None = None,
    lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
) -> CTC:
    """Distribution over the tokens of frames that spell `target`, once repeats are merged and blanks dropped.

    It takes O(T L) time, and for a long target O(√T L) memory.

    Parameters
    ----------
    emission : array_like, (T, V) or (B, T, V)
        The log score of each token at each frame.
    target : array_like
        The tokens, without blanks. In a batch, padded rows or lists of any lengths.
    blank : int
        The token that spells nothing.
    band : int, optional
        After t of T frames, the number of tokens spelled is within `band` of t L / T.
    lengths, target_lengths : array_like, (B,), optional
        The frames and the tokens of each sequence in a padded batch.

    Returns
    -------
    CTC
        A `Distribution` whose results have `tokens`, `positions` and `segments`.

    Examples
    --------
    >>> model = ctc(np.log([[0.6, 0.4], [0.2, 0.8]]), [1])
    >>> model.best().tokens, round(float(np.exp(-model.loss())), 2)
    (array([0, 1]), 0.88)
    """
    scores = as_numbers("emission", emission)
    if scores.ndim not in (2, 3) or not scores.shape[-1]:
        raise InputError(
            f"emission has shape {scores.shape}; it must be (frames, tokens), or (sequences, frames, tokens)"
        )
    last = scores.shape[-1] - 1
    if not isinstance(blank, int | np.integer) or not 0 <= blank <= last:
        raise InputError(f"blank is {blank!r}; it must be a whole number from 0 to {last}")
    if scores.ndim == 2:
        if lengths is not None or target_lengths is not None:
            raise InputError("lengths and target_lengths need a batch: emission[sequence, frame, token]")
        rows, both = as_numbers("target", target), None
        used = np.ones(rows.shape, bool)
        if rows.ndim != 1:
            raise InputError(f"target has shape {rows.shape}; for one sequence it must be a list of tokens")
    else:
        rows, target_lengths = _padded(target, target_lengths, len(scores))
        used = np.arange(rows.shape[1]) < target_lengths[:, None]
        both = np.column_stack([checked_lengths("lengths", lengths, *scores.shape[:2]), target_lengths])
    tokens = whole_numbers("target", rows, 0, last, used)
    for index in np.argwhere((tokens == blank) & used)[:1]:
        raise InputError(
            f"target{index.tolist()} is {blank}, the blank; leave blanks out, and give padding target_lengths"
        )
    return CTC(
        scores,
        np.insert(tokens, 0, blank, axis=-1),
        both,
        None if band is None else at_least(0, "band", band),
    )


def _padded(target: Any, lengths: ArrayLike | None, count: int) -> tuple[NDArray[Any], Ids]:
    """A batch's targets as rows of one length, and their own lengths."""
    if isinstance(target, list | tuple):
        rows = [as_numbers(f"target[{k}]", row) for k, row in enumerate(target)]
        fits = all(row.ndim == 1 for row in rows)
    else:
        array = as_numbers("target", target)
        rows, fits = list(array) if array.ndim else [], array.ndim == 2
    if not fits or len(rows) != count:
        raise InputError(f"target must hold a row of tokens for each of the {count} sequences of emission")
    room = np.array([len(row) for row in rows], np.int64)
    own = room if lengths is None else checked_lengths("target_lengths", lengths, count, room.max(initial=0))
    own = whole_numbers("target_lengths", own, 0, room)
    padded = np.zeros((count, own.max(initial=0)), np.result_type(np.int8, *{row.dtype for row in rows}))
    for into, row, length in zip(padded, rows, own, strict=True):
        into[:length] = row[:length]
    return padded, own


class CTCAlignment(Result):
    """For each frame, its token or the blank, and that token's position in the target or -1.

    Both are -1 in padding and in skipped sequences.
    """

    def __init__(self, score: Any, tokens: Ids, positions: Ids, lengths: Ids | None = None) -> None:
        super().__init__(score)
        self.tokens, self.positions, self._lengths = tokens, positions, lengths

    def select(self, sequence: int, score: float) -> CTCAlignment:
        at = sequence, slice(None if self._lengths is None else self._lengths[sequence, 0] - 1)
        return CTCAlignment(score, self.tokens[at], self.positions[at])

    @functools.cached_property
    def segments(self) -> Ids:
        """(start, exclusive stop, token) for each token of the target; in a batch, the sequence first."""
        positions = self.positions
        starts = np.nonzero((positions >= 0) & (np.diff(positions, prepend=-1) != 0))
        lasts = np.nonzero((positions >= 0) & (np.diff(positions, append=-1) != 0))
        return np.column_stack([*starts, lasts[-1] + 1, self.tokens[starts]])

    def __repr__(self) -> str:
        return self.describe(tokens=self.tokens)


class TargetColumns(Gather):
    """Takes the emission's column for each of `symbols`, unless the chart `looks_up` those itself.

    It adds `differs`, which forbids a skip between repeats.
    """

    def __init__(self, symbols: Ids, looks_up: bool) -> None:
        rows = [slice(k, k + 1) for k in range(len(symbols))] if symbols.ndim == 2 else [slice(None)]
        self.sources = {} if looks_up else {"emission": "emission"}
        self._take = Take(np.atleast_2d(symbols), -1, rows)
        self._differs = np.where(np.diff(symbols, prepend=-1) != 0, 0.0, -np.inf)

    def select(self, name: str, table: Floats) -> Floats:
        return self._take.select(table, "scores for {} pairs of a frame and a token")

    def scatter(self, name: str, values: Floats, into: Floats, add: np.ufunc) -> None:
        self._take.scatter(values, into, add)

    def forward(self, tables: Arrays) -> Arrays:
        return {**super().forward(tables), "differs": self._differs}


class CTC(Distribution[CTCAlignment]):
    """`symbols` holds the blank and then the target, in a row for each sequence of a batch."""

    symbols: Ids = from_arrays()

    def __init__(self, emission: NDArray[Any], symbols: Ids, lengths: Ids | None, band: int | None) -> None:
        self.symbols, self._band, (*rows, vocabulary) = symbols, band, emission.shape
        columns = blank((*rows, symbols.shape[-1]))
        looks_up = symbols.shape[-1] > vocabulary and math.prod(columns.shape[-2:]) > _MOST_PAIRS
        tables = {"emission": emission if looks_up else columns, "differs": symbols, "symbols": symbols}
        if band is not None:
            whole = np.array([rows[-1], symbols.shape[-1] - 1]) if lengths is None else lengths
            frames, tokens = np.maximum(whole[..., :1], 1), whole[..., 1:]
            along, reach = np.arange(rows[-1] + 1) * tokens, min(band, symbols.shape[-1])
            tables |= {"low": -(-along // frames) - reach, "high": along // frames + reach + 1}
        chart = ctc_chart(looks_up, band is not None)
        batch = batch_of(
            chart,
            {name: tables[name] for name in chart.program.tables},
            None if lengths is None else lengths + 1,
        )
        codec = TokenCodec(symbols, vocabulary, looks_up)
        super().__init__(batch, {"emission": emission}, TargetColumns(symbols, looks_up), codec)
        self.check_small_tables()

    def select(self, sequence: int) -> CTC:
        frames, tokens = both_lengths(self.batch)[sequence]
        return CTC(
            self.given["emission"][sequence, :frames], self.symbols[sequence, : tokens + 1], None, self._band
        )


class TokenCodec(Codec):
    centred = parts = ("emission",)
    forms = ("states",)

    def __init__(self, symbols: Ids, vocabulary: int, looks_up: bool) -> None:
        self.symbols, self.vocabulary, self.looks_up = symbols, vocabulary, looks_up
        self.picks = ("blank", "token") if looks_up else ("emission",)

    def difference(self, other: TokenCodec) -> str | None:
        return (
            None
            if np.array_equal(self.symbols, other.symbols)
            else "other must have the same target and blank"
        )

    def decode(self, batch: Batch, score: Any, found: Any) -> CTCAlignment:
        if self.looks_up:
            column = np.where(found["blank"] < 0, found["token"], 0)[..., 1:]
        else:
            column = found["emission"]
        symbols = np.broadcast_to(self.symbols, (*column.shape[:-1], self.symbols.shape[-1]))
        tokens = np.where(column < 0, -1, np.take_along_axis(symbols, column, axis=-1))
        return CTCAlignment(score, tokens, np.maximum(column - 1, -1), batch.lengths)

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        is_result, count = isinstance(structure, CTCAlignment), self.vocabulary
        given = structure.values if isinstance(structure, Named) else structure
        tokens = as_numbers("tokens", structure.tokens if is_result else given)
        if tokens.shape != (shape := batch.rows_of("emission")):
            raise InputError(f"tokens has shape {tokens.shape}; with one per frame it must be {shape}")
        if not isinstance(structure, CTCAlignment | Named) and self._are_segments(batch, tokens):
            raise InputError(
                f"the structure {tokens.tolist()} could be a token for each frame, or segments: "
                "pass tokens as log_prob(states=...), or pass the result itself"
            )
        is_real = np.arange(shape[-1]) < both_lengths(batch)[:, :1]
        symbols = np.broadcast_to(self.symbols, (len(is_real), self.symbols.shape[-1]))
        tokens = np.atleast_2d(whole_numbers("tokens", tokens, -is_result, count - 1, is_real.reshape(shape)))
        is_token = is_real & (tokens != symbols[:, :1])
        starts = is_token & (np.diff(tokens, prepend=-2) != 0)
        wanted = both_lengths(batch)[:, 1]
        is_whole = (starts.sum(axis=1) == wanted) & getattr(structure, "feasible", True)
        yield Forbidden(np.flatnonzero(~is_whole))

        sequence, frame = np.nonzero(is_real)
        column = np.minimum(starts.cumsum(axis=1) * is_token, symbols.shape[1] - 1)[is_real]
        yield Forbidden(sequence[symbols[sequence, column] != tokens[sequence, frame]])
        if "low" in batch.inputs:
            spelled, bounds = starts.cumsum(axis=1)[is_real], (batch.inputs[name] for name in ("low", "high"))
            low, high = (np.broadcast_to(x[..., 1:], is_real.shape)[is_real] for x in bounds)
            yield Forbidden(sequence[(spelled < low) | (spelled >= high)])
        if self.looks_up:
            yield Uses("emission", (frame, symbols[sequence, column]), sequence)
        else:
            yield Uses("emission", (frame, column), sequence, width=wanted[sequence] + 1)

    def _are_segments(self, batch: Batch, rows: NDArray[Any]) -> bool:
        """Whether the rows are (sequence, start, stop, token) for tokens of this batch's targets."""
        if rows.shape[1:] != (4,) or not np.isin(rows[:, 0], np.arange(len(rows))).all():
            return False
        sequence, (start, stop, token) = rows[:, 0].astype(np.int64), rows[:, 1:].T
        frames, wanted = both_lengths(batch).T
        owners, positions = np.nonzero(np.arange(self.symbols.shape[1] - 1) < wanted[:, None])
        is_kept = np.isin(owners, sequence)  # a skipped sequence has no segments
        return bool(
            np.array_equal(owners[is_kept], sequence)
            and np.array_equal(self.symbols[owners, positions + 1][is_kept], token)
            and ((start >= 0) & (start < stop) & (stop <= frames[sequence])).all()
        )

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        frames, repeats = len(tables["emission"]), np.count_nonzero(np.isneginf(tables["differs"]))
        if frames < (needed := len(tables["differs"]) - 1 + repeats):
            reason = f"its target needs {needed} frames, with a blank between repeats, but it has {frames}"
            return no_structure(sequence, f"path: {reason}", frames)
        if batch.inputs:
            within = " within the band" * ("low" in batch.inputs)
            return no_structure(sequence, f"path{within}: each way to spell its target is forbidden")
        graph = batch.bound(0)
        chart, at = inside(graph, Weights(graph, tables, Log), LogViterbi), graph.items
        reached = np.hstack([chart[graph.node_ids(np.asarray(grid))] for grid in (at.blank, at.token)])
        return unreached(sequence, int(np.count_nonzero(reached[1:].max(axis=1) > -np.inf)), frames)
