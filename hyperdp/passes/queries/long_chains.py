"""Totals, marginals and best paths of long chains with few states, from their pieces.

Wherever the pieces cannot be shown to give the plain pass's answer, the plain pass runs.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.graph.rows import Ids
from hyperdp.passes.compile.chains import Chain, chain_of
from hyperdp.passes.compile.ordering import order_of
from hyperdp.passes.compile.plan import shortcuts
from hyperdp.passes.kernels import pieces as kernels
from hyperdp.passes.kernels.driver import Total
from hyperdp.passes.kernels.pieces import LEAST_MOVE, LEAST_TOTAL, Bundle, End, Report
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.pieces import Pieces
from hyperdp.passes.runtime.schedule import Query
from hyperdp.semirings import Log, LogViterbi, Semiring
from hyperdp.semirings.builtin import FORBIDDEN, LARGE
from hyperdp.semirings.semiring import Arrays, Floats

_MOST_FRAMES_TO_DECODE = 2**22
"""Beyond this, some choice is nearly sure to lie within the plain pass's rounding of a tie."""

SUITS: dict[Query, tuple[Semiring, range, range]] = {
    "total": (Log, range(2**15, 2**62), range(2, 9)),
    "posteriors": (Log, range(2**14, 2**62), range(2, 9)),
    "picks": (LogViterbi, range(2**16, _MOST_FRAMES_TO_DECODE), range(2, 7)),
    "choices": (LogViterbi, range(2**16, _MOST_FRAMES_TO_DECODE), range(2, 7)),
}
"""For each query, its semiring, and the frames and the states for which pieces are the quicker way."""

_SUMS_JOIN, _SCORES_JOIN = 1e-13, 1e-10
"""The largest gap at a join: relative for each state's sum, and absolute for each state's best score."""


def long_chain(batch: Batch, ring: Semiring, query: Query, picks: tuple[str, ...]) -> Chain | None:
    """The chart as a chain, if it is one, and if pieces suit this query for every sequence."""
    if query not in SUITS or len(batch.longest) != 1 or batch.longest[0] < SUITS[query][1].start:
        return None
    (suited, frames, states), program = SUITS[query], batch.graph.program
    if (
        ring is not suited
        or not (batch.count and shortcuts.get())
        or any(n not in frames for n in _lengths(batch))
    ):
        return None
    chain = chain_of(order_of(program, batch.may_guess).program)
    if chain is None or chain.step.axes[1].stops[0].evaluate(batch.sizes_of(0)) not in states:
        return None
    is_shared = batch.count > 1 and batch.modes[[*program.tables].index(chain.emission)].is_shared
    return None if is_shared or (query == "picks" and picks != (chain.emission,)) else chain


def _lengths(batch: Batch) -> list[int]:
    return batch.longest * batch.count if batch.lengths is None else batch.lengths[:, 0].tolist()


class LongChain(NamedTuple):
    """A batch of long chains, and the array for their `totals`."""

    chain: Chain
    batch: Batch
    tables: Arrays
    centred: tuple[str, ...]
    totals: Floats

    def answers(
        self, query: Query, names: tuple[str, ...], results: list[NDArray[Any]], first_choices: Ids | None
    ) -> bool:
        """Fill in the totals and the results, as the query's routine would. False if that must run."""
        batch, lengths = self.batch, _lengths(self.batch)
        if query in ("total", "posteriors"):
            return self._are_summed(dict(zip(names, results, strict=True)))
        if first_choices is None:
            (picked,) = results
            rows = (
                np.split(picked, batch.starts[1:-1]) if batch.is_packed else picked.reshape(batch.count, -1)
            )
            return self._are_decoded([row[:length] for row, length in zip(rows, lengths, strict=True)])
        if not self._are_decoded(paths := [np.empty(length, np.int64) for length in lengths]):
            return False
        for total, first, path in zip(self.totals, first_choices.tolist(), paths, strict=True):
            total[Total.FIRST_CHOICE] = first
            total[Total.RECORDED] = first + _write_choices(self.chain, path, results[0][first:])
        return True

    def _are_summed(self, counts: Arrays) -> bool:
        if not all(table.flags.c_contiguous for table in counts.values()):
            return False
        for name in counts.keys() - {self.chain.emission}:
            counts[name].fill(0.0)
        return all(
            _sum(self.chain, self._sequence(k), total, self._own(counts, k))
            for k, total in enumerate(self.totals)
        )

    def _are_decoded(self, paths: list[Ids]) -> bool:
        return all(_decode(self._sequence(k), self.totals[k], path) for k, path in enumerate(paths))

    def _sequence(self, number: int) -> _Sequence:
        return _Sequence(self.chain, self._own(self.tables, number), self.centred)

    def _own(self, tables: Arrays, number: int) -> Arrays:
        return self.batch.select(tables, number) if self.batch.is_batched else tables


class _Sequence:
    """One sequence's tables. `top` is the highest score of frame 0, which `first` is relative to."""

    def __init__(self, chain: Chain, tables: Arrays, centred: tuple[str, ...]) -> None:
        self.emission, self.is_centred = tables[chain.emission], chain.emission in centred
        frame, moves = self.emission[0].astype(float), tables[chain.transition]
        nothing, self.top = np.zeros(len(frame)), float(frame.max())
        small = [frame, *(sum((tables[x] for x in names), nothing) for names in (chain.initial, chain.final))]
        scores = np.vstack([*small, moves.T if chain.is_transposed else moves])
        self.is_valid = bool(scores.max() < -FORBIDDEN / 16) and self.top > FORBIDDEN / 16
        scores[scores <= FORBIDDEN] = -np.inf
        if self.is_valid:
            scores[1] += scores[0] - self.top
        self.tables = np.ascontiguousarray(scores[1:])

    def pieces(self, emit: Any, tables: Floats, out: NDArray[Any], *options: object) -> Pieces:
        kind = "f32" if self.emission.itemsize == 4 else "f64"
        return Pieces(jit.compile_kernel(emit, tables.shape[1], kind, *options), self.emission, tables, out)

    def write_total(self, row: Floats, pieces: Pieces, parts: list[float]) -> None:
        """The weight of the root, as the tops of the frames and these other parts of it."""
        large = pieces.reports[Report.LARGE_TOPS : Report.LARGE_REST + 1].ravel().tolist()
        parts = [*parts, *pieces.reports[Report.SMALL_TOPS].tolist()]
        (large if abs(self.top) > LARGE else parts).append(self.top)
        shifted, rest = (large, parts) if self.is_centred else ([], large + parts)
        row[Total.SHIFT], row[Total.WHOLE], row[Total.EXISTS] = math.fsum(shifted), round(math.fsum(rest)), 1
        row[Total.ROOT] = math.fsum([*rest, -row[Total.WHOLE]])


def _sum(chain: Chain, sequence: _Sequence, total: Floats, counts: Arrays) -> bool:
    tops = sequence.tables.max(axis=1, keepdims=True)
    tops[2:] = tops[2:].max()
    if not (sequence.is_valid and tops.min() > -np.inf):
        return False
    _, final, *_ = weights = np.exp(sequence.tables - tops)
    if weights[2:].min() < LEAST_MOVE:
        return False
    out = counts.get(chain.emission)
    out = np.empty(sequence.emission.shape if counts else 0) if out is None else out
    pieces = sequence.pieces(kernels.sums, weights, out, bool(counts))
    if not pieces.run(lambda x: _gaps_of_sums(x, bool(counts)), _SUMS_JOIN):
        return False
    entries, exits = pieces.end(End.FORWARD_ENTRY), pieces.end(End.FORWARD_EXIT)
    if not (last := exits[:, -1] * final).sum() >= LEAST_TOTAL:
        return False
    gains = np.log(exits.sum(axis=0)[:-1] / entries.sum(axis=0)[1:])
    exponent, (of_first, of_final, of_move) = pieces.reports[Report.EXPONENT].sum(), tops[:3, 0].tolist()
    others = [exponent * math.log(2), math.log(last.sum()), of_first, of_final, of_move * (pieces.frames - 1)]
    sequence.write_total(total, pieces, [*gains.tolist(), *others])
    if counts:
        out[-1] = last / last.sum()
        moves = pieces.reports[-(len(last) ** 2) :].sum(axis=1).reshape(len(last), -1) * weights[2:]
        found = {chain.transition: moves.T if chain.is_transposed else moves}
        found |= dict.fromkeys(chain.initial, out[0]) | dict.fromkeys(chain.final, out[-1])
        for name in counts.keys() & found.keys():
            counts[name][...] += found[name]
    return True


def _gaps_of_sums(pieces: Pieces, has_backward: bool) -> Floats | None:
    if not (pieces.reports[Report.LEAST].min() >= LEAST_TOTAL and pieces.reports[Report.SIZE].max() < np.inf):
        return None
    ends = pieces.reports[len(Report) :][: (4 if has_backward else 2) * pieces.states]
    ends = ends.reshape(-1, 2, pieces.states, ends.shape[1])
    if not (totals := ends.sum(axis=2, keepdims=True)).min() >= LEAST_TOTAL:
        return None
    shares = ends / totals
    entries, exits = shares[:, 0, :, 1:], shares[:, 1, :, :-1]
    return np.asarray((abs(entries - exits) / (entries + exits + 1e-60)).max(axis=(0, 1)))


def _decode(sequence: _Sequence, total: Floats, states: Ids) -> bool:
    if not sequence.tables[2:].min() > -np.inf:  # such a chain may never forget
        return False
    pieces = sequence.pieces(kernels.best, sequence.tables, states)
    with np.errstate(invalid="ignore"):
        if not (sequence.is_valid and pieces.run(_gaps_of_paths, _SCORES_JOIN)):
            return False
        entries, exits = pieces.end(End.FORWARD_ENTRY), pieces.end(End.FORWARD_EXIT)
        gains = exits.max(axis=0)[:-1] - entries.max(axis=0)[1:]
        last = float((exits[:, -1] + sequence.tables[1]).max())
    # The plain pass rounds twice a frame, at the size of the whole score so far. A choice that leads by less
    # than those errors since the survivors merged might go the other way there, and so is left to it.
    size = pieces.reports[Report.SIZE].sum() + abs(gains).sum() + abs(last) + abs(sequence.top)
    size += 2 * pieces.frames * sequence.tables[2:].max(initial=0)
    since_merging = pieces.bundles[:, Bundle.LENGTH :].sum(axis=1).max()
    margin = min(pieces.reports[Report.LEAST].min(), pieces.reports[Report.LAST_MARGIN, -1])
    if not margin > 4 * since_merging * size * 2.0**-53 + 4 * _SCORES_JOIN:
        return False
    states[-1] = pieces.end(End.BACKWARD_EXIT)[0, -1]
    sequence.write_total(total, pieces, [*gains.tolist(), last])
    total[Total.ROOT] += total[Total.WHOLE]
    total[Total.WHOLE] = 0
    return True


def _gaps_of_paths(pieces: Pieces) -> Floats | None:
    entries, exits = pieces.end(End.FORWARD_ENTRY)[:, 1:], pieces.end(End.FORWARD_EXIT)[:, :-1]
    if not (pieces.reports[Report.LEAST].min() > _SCORES_JOIN and pieces.reports[Report.SIZE].max() < np.inf):
        return None
    entries, exits = entries - entries.max(axis=0), exits - exits.max(axis=0)
    gaps = np.where(entries == exits, 0.0, abs(entries - exits)).max(axis=0)
    gaps += pieces.end(End.BACKWARD_ENTRY)[0, 1:] != pieces.end(End.BACKWARD_EXIT)[0, :-1]
    return None if np.isnan(gaps).any() else gaps


def _write_choices(chain: Chain, states: Ids, rows: Ids) -> int:
    """Write the rows of `Derivations` for a path, from the root down, and return how many there are."""
    down, count = states[::-1], 0
    parts = [
        (chain.closing, 1, (0, down[0])),
        (chain.step, len(states) - 1, (np.arange(len(states) - 1, 0, -1), down[:-1], down[1:])),
        (chain.opening, 1, (0, down[-1])),
        *((leaf, 1, (0,)) for leaf in reversed(chain.leaves)),
    ]
    for at, size, values in parts:
        number, axes = at.clause.origin or (at.number, at.axes)
        bindings: dict[Any, Any] = dict(zip(at.axes, values, strict=True))
        mine = rows[count : (count := count + size)]
        columns = [number, *(x.evaluate(bindings) for x in axes)]
        for k, column in enumerate(mine.T):
            column[:] = columns[k] if k < len(columns) else 0
    return count
