"""Connectionist temporal classification: the ways in which frames can spell a target."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length, product
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown
from hyperdp.limits import require_memory
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.model import Gather, is_below_infinity
from hyperdp.models.core.scatter import scatter_add
from hyperdp.models.core.structures import Named
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths, whole_numbers
from hyperdp.passes import inside
from hyperdp.passes.queries.inference import Problem
from hyperdp.semirings import Log, LogViterbi
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers


@takes_tensors()
def ctc(
    emission: ArrayLike,
    target: Any,
    *,
    blank: int = 0,
    lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
) -> CTC:
    """Distribution over the tokens of frames that spell `target`, once repeats are merged and blanks dropped.

    `emission[frame, token]` holds log scores. A batch is `emission[sequence, frame, token]`, with targets
    as padded rows or as lists of any lengths. O(T L) time and memory.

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
    return CTC(scores, np.insert(tokens, 0, blank, axis=-1), both)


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


@functools.cache
def _chart() -> Hypergraph:
    """After t frames, k tokens are spelled. Column 0 of `emission` is the blank, and k the k-th token."""
    T, K = Length("frames"), Length("tokens")  # prefixes, the empty one too
    ids = Labels(emission=(T - 1, K), differs=(K,))
    at = Items(blank=(T, K), token=(T, K), root=())
    k, later, never = Axis(K), Axis(1, K), ids.differs[Axis(0)]

    c = ChartBuilder(at, ids)
    c.init(at.blank[0, 0])
    c.set_t(at.blank[0, later], labels=never)
    c.set_t(at.token[0, k], labels=never)
    with c.repeat(1, T) as t:
        c.set(
            at.blank[t, k], [[at.blank[t - 1, k]], [at.token[t - 1, k]]], labels=[ids.emission[t - 1, 0]] * 2
        )
        c.set_t(at.token[t, 0], labels=never)
        seen = ids.emission[t - 1, later]
        c.set(
            at.token[t, later],
            [[at.token[t - 1, later]], [at.blank[t - 1, later - 1]], [at.token[t - 1, later - 1]]],
            labels=[seen, seen, product(ids.differs[later], seen)],
        )
    c.set(at.root, [[at.blank[T - 1, K - 1]], [at.token[T - 1, K - 1]]])
    return c.finish()


class CTCAlignment(Shown):
    """For each frame, its token or the blank, and that token's position in the target or -1.

    Both are -1 in padding and in skipped sequences.
    """

    def __init__(self, score: Any, tokens: Ids, positions: Ids) -> None:
        self.score, self.tokens, self.positions, self.feasible = score, tokens, positions, score > -np.inf

    @functools.cached_property
    def segments(self) -> Ids:
        """(start, exclusive stop, token) for each token of the target; in a batch, the sequence first."""
        positions = self.positions
        starts = np.nonzero((positions >= 0) & (np.diff(positions, prepend=-1) != 0))
        lasts = np.nonzero((positions >= 0) & (np.diff(positions, append=-1) != 0))
        return np.column_stack([*starts, lasts[-1] + 1, self.tokens[starts]])

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            return f"CTCAlignment(score={np.asarray(self.score)}, tokens={self.tokens})"


class CTC(Distribution[CTCAlignment]):
    """`symbols` holds the blank and then the target, in a row for each sequence of a batch."""

    centred = picks = parts = ("emission",)

    def __init__(self, emission: NDArray[Any], symbols: Ids, lengths: Ids | None) -> None:
        self.symbols = symbols
        self._hold(_chart(), {"emission": emission}, None if lengths is None else lengths + 1)

    def loss(self) -> Any:
        """Minus the log partition: the target's negative log likelihood, if each frame is normalised."""
        return 0.0 - self.log_partition()

    def log_prob(self, structure: Any = None, *, states: ArrayLike | None = None) -> Any:
        """The log probability of a result, or of a token or blank for each frame; -inf if it is forbidden.

        A bare array that could also be a batch's `segments` is refused; pass such tokens as `states`.
        """
        if (structure is None) == (states is None):
            raise InputError("log_prob takes exactly one of a structure and states=")
        return super().log_prob(structure if states is None else Named("states", states))

    def _matched(self, tables: Arrays) -> Arrays:
        seen = (*tables["emission"].shape[:-1], self.symbols.shape[-1])
        return {"emission": np.broadcast_to(0.0, seen), "differs": np.broadcast_to(0.0, self.symbols.shape)}

    def _check(self, tables: Arrays) -> None:
        if not is_below_infinity(emission := tables["emission"]):
            Log.check("emission", emission, self._is_real[..., None])

    def _derive(self, tables: Arrays) -> Arrays:
        self._check(tables)
        differs = np.where(np.diff(self.symbols, prepend=-1) != 0, 0.0, -np.inf)
        return {**self._jvp(tables), "differs": differs}

    def _jvp(self, features: Arrays) -> Arrays:
        if not features:
            return features
        emission, symbols = features["emission"], self.symbols
        shape = (*emission.shape[:-1], symbols.shape[-1])
        require_memory(math.prod(shape), emission.itemsize, "scores for {} pairs of a frame and a token")
        seen = np.empty(shape, emission.dtype)
        for row in np.ndindex(symbols.shape[:-1]):
            emission[row].take(symbols[row], axis=-1, out=seen[row], mode="clip")
        return {"emission": seen}

    def _alike(self, other: Self) -> Problem:
        if isinstance(other, CTC) and not np.array_equal(self.symbols, other.symbols):
            raise InputError("other must have the same target and blank")
        return super()._alike(other)

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        shape = self._given["emission"].shape
        seen, own = counts["emission"], np.empty(shape)
        for row in np.ndindex(self.symbols.shape[:-1]):
            own[row] = scatter_add(seen[row], self.symbols[row], shape[-1], -1, gather)
        return {"emission": own}

    def _select(self, sequence: int) -> CTC:
        frames, tokens = both_lengths(self._batch)[sequence]
        return CTC(self._given["emission"][sequence, :frames], self.symbols[sequence, : tokens + 1], None)

    def _decode(self, score: Any, found: Any) -> CTCAlignment:
        column = found["emission"]
        symbols = np.broadcast_to(self.symbols, (*column.shape[:-1], self.symbols.shape[-1]))
        tokens = np.where(column < 0, -1, np.take_along_axis(symbols, column, axis=-1))
        return CTCAlignment(score, tokens, np.maximum(column - 1, -1))

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        is_result, count = isinstance(structure, CTCAlignment), self._given["emission"].shape[-1]
        given = structure.values if isinstance(structure, Named) else structure
        tokens = as_numbers("tokens", structure.tokens if is_result else given)
        if tokens.shape != (shape := self._batch.rows_of("emission")):
            raise InputError(f"tokens has shape {tokens.shape}; with one per frame it must be {shape}")
        if not isinstance(structure, CTCAlignment | Named) and self._are_segments(tokens):
            raise InputError(
                f"the structure {tokens.tolist()} could be a token for each frame, or segments: "
                "pass tokens as log_prob(states=...), or pass the result itself"
            )
        is_real = np.atleast_2d(self._is_real)
        symbols = np.broadcast_to(self.symbols, (len(is_real), self.symbols.shape[-1]))
        tokens = np.atleast_2d(whole_numbers("tokens", tokens, -is_result, count - 1, self._is_real))
        is_token = is_real & (tokens != symbols[:, :1])
        starts = is_token & (np.diff(tokens, prepend=-2) != 0)
        wanted = both_lengths(self._batch)[:, 1]
        is_whole = (starts.sum(axis=1) == wanted) & getattr(structure, "feasible", True)
        yield Forbidden(np.flatnonzero(~is_whole))

        sequence, frame = np.nonzero(is_real)
        column = np.minimum(starts.cumsum(axis=1) * is_token, symbols.shape[1] - 1)[is_real]
        yield Forbidden(sequence[symbols[sequence, column] != tokens[sequence, frame]])
        yield Uses("emission", (frame, column), sequence, width=wanted[sequence] + 1)

    def _are_segments(self, rows: NDArray[Any]) -> bool:
        """Whether the rows are (sequence, start, stop, token) for tokens of this batch's targets."""
        if rows.shape[1:] != (4,) or not np.isin(rows[:, 0], np.arange(len(rows))).all():
            return False
        sequence, (start, stop, token) = rows[:, 0].astype(np.int64), rows[:, 1:].T
        frames, wanted = both_lengths(self._batch).T
        owners, positions = np.nonzero(np.arange(self.symbols.shape[1] - 1) < wanted[:, None])
        is_kept = np.isin(owners, sequence)  # a skipped sequence has no segments
        return bool(
            np.array_equal(owners[is_kept], sequence)
            and np.array_equal(self.symbols[owners, positions + 1][is_kept], token)
            and ((start >= 0) & (start < stop) & (stop <= frames[sequence])).all()
        )

    def _no_path(self, sequence: int | None) -> NoPathError:
        which = "the sequence" if sequence is None else f"sequence {sequence}"
        frames, target = len(self._given["emission"]), self.symbols[1:]
        if frames < (needed := len(target) + np.count_nonzero(np.diff(target) == 0)):
            reason = f"its target needs {needed} frames, with a blank between repeats, but it has {frames}"
            return NoPathError(f"{which} has no path: {reason}", sequence, frames)
        chart, at = inside(self.graph, self.weights, LogViterbi), self.graph.items
        reached = np.hstack([chart[self.graph.node_ids(np.asarray(grid))] for grid in (at.blank, at.token)])
        position = int(np.count_nonzero(reached[1:].max(axis=1) > -np.inf))
        place = f"position {position}" + (", its end" if position == frames else "")
        return NoPathError(f"{which} has no path: nothing reaches {place}", sequence, position)

    @property
    def _is_real(self) -> NDArray[np.bool_]:
        """Which frames are not padding."""
        shape = self._batch.rows_of("emission")
        return (np.arange(shape[-1]) < both_lengths(self._batch)[:, :1]).reshape(shape)
