"""Pairwise alignment: edit distance, global and local alignment with affine gaps, and time warping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown
from hyperdp.inputs import as_array, as_list, is_tabular
from hyperdp.models.alignment import charts as charts
from hyperdp.models.alignment.letters import Letters, by_equality, by_substitution, score_matrices
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.model import Gather, is_below_infinity
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths, whole_numbers
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers

Mode = Literal["global", "local", "dtw"]
GAP = -1


@takes_tensors(x="score")
def alignment(
    x: Any,
    y: Any = None,
    *,
    mode: Mode = "global",
    match: float | None = None,
    mismatch: float | None = None,
    substitution: Any = None,
    gap: ArrayLike | None = None,
    extend: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    batch: bool = False,
) -> Aligner:
    """Distribution over the alignments of the sequences `x` and `y`, or under the matrix of log scores `x`.

    A gap of k letters scores `gap + (k - 1) * extend`; each is a number, or one for deleting from `x` and
    one for inserting from `y`. By default the best score is minus the edit distance. O(n m) time.

    >>> best = alignment("kitten", "sitting").best()
    >>> best.score, best.spell("kitten", "sitting")
    (-3.0, ('kitten-', 'sitting'))
    """
    if mode not in ("global", "local", "dtw"):
        raise InputError(f"mode is {mode!r}; it must be 'global', 'local' or 'dtw'")
    if mode == "dtw":
        _refuse("mode='dtw' has no gaps", gap=gap, extend=extend)
    gaps = {"gap": -1.0 if gap is None and mode != "dtw" else gap, "extend": extend}
    gaps = {name: value for name, value in gaps.items() if value is not None}
    if y is None:
        if isinstance(x, str):
            raise InputError("y is missing: pass two sequences, or one matrix of scores")
        _refuse("x is a matrix of scores", match=match, mismatch=mismatch, substitution=substitution)
        return Aligner({"score": as_array(x, "x") if is_tabular(x) else x, **gaps}, mode, lengths)

    _refuse("x and y are sequences, which have their own lengths", lengths=lengths)
    rows, columns = Letters.read("x", x if batch else [x]), Letters.read("y", y if batch else [y])
    if len(rows.lengths) != len(columns.lengths):
        raise InputError(f"x holds {len(rows.lengths)} sequences, but y holds {len(columns.lengths)}")
    if substitution is None:
        if mode == "dtw" and any(
            isinstance(a, float) and not a.is_integer() for a in rows.alphabet + columns.alphabet
        ):
            raise InputError(
                "x and y are signals, whose values would only be compared for equality; "
                "pass a matrix of scores as x alone, such as -abs(x[:, None] - y)"
            )
        match = float(mode == "local") if match is None else match
        table = by_equality(rows, columns, match, -1.0 if mismatch is None else mismatch)
    else:
        _refuse("substitution scores every pair of letters", match=match, mismatch=mismatch)
        table = by_substitution(rows, columns, substitution)
    scores = score_matrices(rows, columns, table)
    if batch:
        return Aligner({"score": scores, **gaps}, mode, np.column_stack([rows.lengths, columns.lengths]))
    return Aligner({"score": scores[0], **gaps}, mode, None, (rows, columns))


def _refuse(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{reason}, so {name} cannot be given")


class Alignment(Shown):
    """`columns` are rows of (position in x, position in y), with -1 for a gap.

    In a batch they have a first axis over the pairs of sequences, and are padded with (-1, -1).
    """

    def __init__(self, score: Any, columns: Ids) -> None:
        self.score, self.columns, self.feasible = score, columns, score > -np.inf

    def __getitem__(self, sequence: int) -> Alignment:
        """One alignment of a batch, without padding."""
        if self.columns.ndim == 2:
            raise InputError("this is one alignment, and cannot be indexed; read its .columns")
        columns = self.columns[sequence]
        return Alignment(float(self.score[sequence]), columns[columns.max(axis=1) > GAP])

    def spell(self, x: Sequence[Any], y: Sequence[Any], gap: Any = "-") -> tuple[Any, Any]:
        """The letters of each sequence, column by column: strings for strings, and otherwise lists."""
        if self.columns.ndim > 2:
            raise InputError("this is a batch of alignments; choose one, as in best[0].spell(x, y)")

        if (self.columns >= [len(x), len(y)]).any():
            raise InputError(f"x and y have {len(x)} and {len(y)} letters, too few for this alignment")

        def row(letters: Sequence[Any], positions: Ids) -> Any:
            letters = as_list(letters, "the letters") if is_tabular(letters) else letters  # by position
            spelled = [gap if k == GAP else letters[k] for k in positions.tolist()]
            return "".join(spelled) if isinstance(letters, str) else spelled

        return row(x, self.columns[:, 0]), row(y, self.columns[:, 1])

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            return f"Alignment(score={np.asarray(self.score)}, {self.columns.shape[-2]:,} columns)"


class Aligner(Distribution[Alignment]):
    """A distribution over alignments. `letters` holds the two sequences, if they were given."""

    parts = ("score",)

    def __init__(
        self,
        tables: dict[str, Any],
        mode: Mode,
        lengths: ArrayLike | None,
        letters: tuple[Letters, Letters] | None = None,
    ) -> None:
        self.mode, self.letters = mode, letters
        arrays = {name: as_numbers(name, table) for name, table in tables.items()}
        for name, table in arrays.items():
            if name == "score" and table.ndim not in (2, 3):
                raise InputError(f"score has shape {table.shape}; it must be (n, m), or (pairs, n, m)")
            if name != "score" and table.shape not in ((), (2,)):
                raise InputError(f"{name} has shape {table.shape}; it must be a number, or (delete, insert)")
        if lengths is not None:
            if (shape := arrays["score"].shape)[2:] == ():
                raise InputError(f"score has shape {shape}; with lengths it must be (pairs, n, m)")
            lengths = checked_lengths("lengths", lengths, shape[0], shape[1:]) + 1
        n, m = arrays["score"].shape[-2:]
        self._is_tall = n > 2 * m  # so that memory is O(n m), and like pairs share one compiled chart
        if mode == "dtw":
            graph = charts.warping(self._is_tall)
        elif mode == "local" or "extend" in arrays:
            graph = charts.affine(mode == "local", "extend" in arrays, self._is_tall)
        else:
            graph = charts.linear(self._is_tall)
        self.picks = tuple(name for name, grid in tables_of(graph.items).items() if grid.shape)  # type: ignore[misc]
        self._hold(graph, arrays, lengths)

    def columns_of(self, structure: Any) -> Ids:
        """The columns of a result or an array, checked to be an alignment of these sequences in this mode."""
        array = as_numbers("columns", structure.columns if isinstance(structure, Alignment) else structure)
        lengths, leading = both_lengths(self._batch), (self._batch.count,) * self.batched
        array = array.reshape(*leading, 0, 2) if array.shape == (*leading, 0) else array
        if array.shape[:-2] != leading or array.shape[len(leading) + 1 :] != (2,):
            wanted = ", ".join(map(str, [*leading, "columns", 2]))
            raise InputError(f"columns has shape {array.shape}; it must be ({wanted})")
        columns = whole_numbers("columns", array, GAP, lengths.reshape(*leading, 1, 2) - 1)
        for k in np.flatnonzero(np.broadcast_to(getattr(structure, "feasible", True), len(lengths))):
            if fault := _fault(columns[k] if self.batched else columns, lengths[k], self.mode):
                raise InputError(f"{f'columns[{k}]' if self.batched else 'columns'} must {fault}")
        return columns

    def _derive(self, tables: Arrays) -> Arrays:
        for name, table in tables.items():
            if name != "score" and not is_below_infinity(table):
                Log.check(name, table)
        return {name: x if x.ndim else x.repeat(2) for name, x in tables.items()}

    def _matched(self, tables: Arrays) -> Arrays:
        return self._derive(tables)

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        return {
            name: x if self._given[name].ndim else np.asarray(gather.add.reduce(x))
            for name, x in counts.items()
        }

    def _select(self, sequence: int) -> Aligner:
        n, m = both_lengths(self._batch)[sequence]
        return Aligner({**self._given, "score": self._given["score"][sequence, :n, :m]}, self.mode, None)

    def _decode(self, score: Any, found: Any) -> Alignment:
        """A path has at most one item on each diagonal, and skips a diagonal only to pair two letters."""
        read = np.atleast_2d(np.maximum.reduce(list(found.values())))
        if self._is_tall:
            read = np.where(read < 0, -1, np.arange(read.shape[1]) - read)
        sequence, t = np.nonzero(read[:, 1:] >= 0)
        i, before = read[sequence, t + 1], read[sequence, t]
        columns = np.column_stack([i - 1, t - i])
        if self.mode != "dtw":
            columns[before == i, 0] = GAP
            columns[(before >= 0) & (before < i), 1] = GAP
        if not self.batched:
            return Alignment(score, columns)
        rank = np.arange(len(sequence)) - np.searchsorted(sequence, sequence)
        padded = np.full((len(read), rank.max(initial=-1) + 1, 2), GAP)
        padded[sequence, rank] = columns
        return Alignment(score, padded)

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        columns = self.columns_of(structure) if self.batched else self.columns_of(structure)[None]
        feasible = np.broadcast_to(getattr(structure, "feasible", True), self._batch.count)
        sequence, rank = np.nonzero(columns.max(axis=2) > GAP)
        i, j = columns[sequence, rank].T
        side = np.select([j == GAP, i == GAP], [charts.DELETE, charts.INSERT], -1)
        paired = side < 0
        yield Forbidden(np.flatnonzero(np.logical_not(feasible)))
        yield Uses("score", (i[paired], j[paired]), sequence[paired])
        if self.mode != "dtw":
            goes_on = (rank > 0) & (side == np.roll(side, 1))
            for name, chosen in ("gap", ~paired & ~goes_on), ("extend", ~paired & goes_on):
                yield Uses(name if name in self._given else "gap", (side[chosen],), sequence[chosen])

    def _no_path(self, sequence: int | None) -> NoPathError:
        n, m = self._given["score"].shape
        which = "the sequences have" if sequence is None else f"sequence {sequence} has"
        reason = "time warping needs both empty or neither" if self.mode == "dtw" and not n * m else None
        return NoPathError(
            f"{which} no alignment of {n} letters with {m}: {reason or 'each takes a forbidden score'}",
            sequence,
        )


def _fault(columns: Ids, lengths: Ids, mode: Mode) -> str | None:
    """What keeps padded columns from being an alignment."""
    is_real = columns.max(axis=1) > GAP
    columns = columns[: np.count_nonzero(is_real)]
    if not is_real[: len(columns)].all():
        return "hold (-1, -1) only as padding at the end"
    if mode == "dtw":
        steps = np.diff(np.vstack([[-1, -1], columns, lengths]), axis=0)
        fits = np.isin(steps, (0, 1)).all() and steps.any(axis=1).all() and steps[[0, -1]].all()
        return None if fits else "run from (0, 0) to the last pair, in steps of one"
    if mode == "local" and len(columns) and columns[[0, -1]].min() == GAP:
        return "start and end with a pair of letters, in a local alignment"
    for positions, length in zip(columns.T, lengths, strict=True):
        read = positions[positions > GAP]
        if (np.diff(read) != 1).any() or (mode == "global" and len(read) != length):
            return "hold each position of both sequences once, in order"
    return None
