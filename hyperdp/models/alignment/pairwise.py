"""Pairwise alignment: edit distance, global and local alignment with affine gaps, and time warping."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.grids import tables_of
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_array, as_list, is_tabular
from hyperdp.models.alignment.letters import Letters, by_equality, by_substitution, score_matrices
from hyperdp.models.alignment.recurrences import DELETE, INSERT, alignment_chart
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.distribution import Distribution, takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.maps import IDENTITY, Gather, blank
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths, whole_numbers
from hyperdp.models.results import Result
from hyperdp.passes.compile.layout import diagonal_picks
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers

Mode = Literal["global", "local", "dtw"]
GAP = -1


@takes_tensors(lambda: Aligner, x="score")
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

    By default the best score is minus the edit distance. O(n m) time.

    Parameters
    ----------
    x, y : sequences of hashable letters, or array_like (n, m) or (B, n, m) alone
    mode : {"global", "local", "dtw"}
    match, mismatch : float, optional
        The score of two equal letters, 0 or in local mode 1, and of two others, -1.
    substitution : dict of pairs, data frame or matrix, optional
        The score of each two letters, in place of `match` and `mismatch`.
    gap, extend : float or (delete, insert), optional
        A gap of k letters scores `gap + (k - 1) * extend`. `gap` is -1 by default, and `extend` is `gap`.
    lengths : array_like, (B, 2), optional
        Both lengths of each pair, in a padded batch of matrices.
    batch : bool
        Whether `x` and `y` are lists of sequences, to be aligned pair by pair.

    Returns
    -------
    Aligner
        A `Distribution` whose results have `columns` and `spell`.

    Examples
    --------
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


class Alignment(Result):
    """`columns` are rows of (position in x, position in y), with -1 for a gap.

    In a batch they have a first axis over the pairs of sequences, and are padded with (-1, -1).
    """

    def __init__(self, score: Any, columns: Ids) -> None:
        super().__init__(score)
        self.columns = columns

    def select(self, sequence: int, score: float) -> Alignment:
        columns = self.columns[sequence]
        return Alignment(score, columns[columns.max(axis=1) > GAP])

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

    codec: ColumnCodec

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
        chart, numbers = (
            alignment_chart(mode, "extend" in arrays),
            [k for k, x in arrays.items() if not x.ndim],
        )
        batch = batch_of(chart, arrays | dict.fromkeys(numbers, blank((2,))), lengths)
        super().__init__(
            batch, arrays, BothSides(numbers) if numbers else IDENTITY, _codec(mode, "extend" in arrays)
        )
        self.check_scores({name: x for name, x in arrays.items() if name != "score"})

    def select(self, sequence: int) -> Aligner:
        n, m = both_lengths(self.batch)[sequence]
        return Aligner({**self.given, "score": self.given["score"][sequence, :n, :m]}, self.mode, None)


class BothSides(Gather):
    """One number scores both deletions and insertions."""

    def __init__(self, names: list[str]) -> None:
        self.sources = {name: name for name in names}

    def select(self, name: str, table: Floats) -> Floats:
        return table.repeat(2)


class ColumnCodec(Codec):
    parts = ("score",)

    def __init__(self, mode: Mode, has_extend: bool) -> None:
        self.mode, self.has_extend = mode, has_extend
        grids = tables_of(alignment_chart(mode, has_extend).items)
        self.picks = tuple(diagonal_picks(name) for name, grid in grids.items() if grid.shape)

    def columns_of(self, batch: Batch, structure: Any) -> Ids:
        """The columns of a result or an array, checked to be an alignment of these sequences in this mode."""
        array = as_numbers("columns", structure.columns if isinstance(structure, Alignment) else structure)
        lengths, leading = both_lengths(batch), (batch.count,) * batch.is_batched
        array = array.reshape(*leading, 0, 2) if array.shape == (*leading, 0) else array
        if array.shape[:-2] != leading or array.shape[len(leading) + 1 :] != (2,):
            wanted = ", ".join(map(str, [*leading, "columns", 2]))
            raise InputError(f"columns has shape {array.shape}; it must be ({wanted})")
        columns = whole_numbers("columns", array, GAP, lengths.reshape(*leading, 1, 2) - 1)
        for k in np.flatnonzero(np.broadcast_to(getattr(structure, "feasible", True), len(lengths))):
            if fault := _fault(columns[k] if batch.is_batched else columns, lengths[k], self.mode):
                raise InputError(f"{f'columns[{k}]' if batch.is_batched else 'columns'} must {fault}")
        return columns

    def decode(self, batch: Batch, score: Any, found: Any) -> Alignment:
        """A path has at most one item on each diagonal, and skips a diagonal only to pair two letters."""
        read = np.atleast_2d(np.maximum.reduce(list(found.values())))
        sequence, t = np.nonzero(read[:, 1:] >= 0)
        i, before = read[sequence, t + 1], read[sequence, t]
        columns = np.column_stack([i - 1, t - i])
        if self.mode != "dtw":
            columns[before == i, 0] = GAP
            columns[(before >= 0) & (before < i), 1] = GAP
        if not batch.is_batched:
            return Alignment(score, columns)
        rank = np.arange(len(sequence)) - np.searchsorted(sequence, sequence)
        padded = np.full((len(read), rank.max(initial=-1) + 1, 2), GAP)
        padded[sequence, rank] = columns
        return Alignment(score, padded)

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        columns = self.columns_of(batch, structure)
        columns = columns if batch.is_batched else columns[None]
        feasible = np.broadcast_to(getattr(structure, "feasible", True), batch.count)
        sequence, rank = np.nonzero(columns.max(axis=2) > GAP)
        i, j = columns[sequence, rank].T
        side = np.select([j == GAP, i == GAP], [DELETE, INSERT], -1)
        paired = side < 0
        yield Forbidden(np.flatnonzero(np.logical_not(feasible)))
        yield Uses("score", (i[paired], j[paired]), sequence[paired])
        if self.mode != "dtw":
            goes_on = (rank > 0) & (side == np.roll(side, 1))
            for name, chosen in ("gap", ~paired & ~goes_on), ("extend", ~paired & goes_on):
                yield Uses(name if self.has_extend else "gap", (side[chosen],), sequence[chosen])

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        n, m = tables["score"].shape
        which = "the sequences have" if sequence is None else f"sequence {sequence} has"
        reason = "time warping needs both empty or neither" if self.mode == "dtw" and not n * m else None
        return NoPathError(
            f"{which} no alignment of {n} letters with {m}: {reason or 'each takes a forbidden score'}",
            sequence,
        )


_codec = functools.cache(ColumnCodec)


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
