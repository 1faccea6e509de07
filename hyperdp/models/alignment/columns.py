"""An alignment of two sequences as its columns, and the options that say which alignments there are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError, NoPathError, at_least
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_list, is_tabular
from hyperdp.models.alignment.recurrences import DELETE, INSERT, Source, alignment_chart
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.two_lengths import both_lengths, whole_numbers
from hyperdp.models.results import Result
from hyperdp.passes.compile.layout import diagonal_picks
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, as_numbers

Mode = Literal["global", "local", "dtw"]
FreeEnds = Literal["x", "y", "both"]
GAP = -1


class Options(NamedTuple):
    mode: Mode
    has_extend: bool
    band: int | None
    free_ends: FreeEnds | None

    @classmethod
    def read(cls, mode: Mode, has_extend: bool, band: Any, free_ends: Any, room: tuple[int, ...]) -> Options:
        """`room` has the greatest length of each side. A band that rules nothing out is dropped."""
        if free_ends not in (None, "x", "y", "both"):
            raise InputError(f"free_ends is {free_ends!r}; it must be None, 'x', 'y' or 'both'")
        if free_ends and mode == "local":
            raise InputError("a local alignment leaves out the ends already, so free_ends cannot be given")
        is_narrow = band is not None and at_least(0, "band", band) < max(room, default=0)
        return cls(mode, has_extend, int(band) if is_narrow else None, free_ends)

    def batch(self, source: Source, tables: Arrays, lengths: ArrayLike | None) -> Batch:
        """`lengths` counts prefixes, so each is one more than the letters."""
        chart = alignment_chart(source, self.mode, self.has_extend, self.band is not None, self.free_ends)
        sizes = () if self.band is None else (("width", self.band + 1),)
        return batch_of(chart, {name: tables[name] for name in chart.program.tables}, lengths, sizes)

    @property
    def is_free(self) -> tuple[bool, bool]:
        return self.free_ends in ("x", "both"), self.free_ends in ("y", "both")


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


class ColumnCodec(Codec):
    parts: tuple[str, ...] = ("score",)

    def __init__(self, options: Options) -> None:
        self.options, self.mode = options, options.mode
        is_affine = options.has_extend or options.mode == "local"
        self.picks = tuple(map(diagonal_picks, ["pair", "delete", "insert"] if is_affine else ["cell"]))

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
            if fault := _fault(columns[k] if batch.is_batched else columns, lengths[k], self.options):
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

    def read(self, batch: Batch, structure: Any) -> tuple[Ids, Ids, Ids, Forbidden]:
        """For all columns: the sequence, both positions, and both numbers of letters read so far."""
        columns = self.columns_of(batch, structure)
        columns = columns if batch.is_batched else columns[None]
        is_real = columns.max(axis=2) > GAP
        sequence, read = np.nonzero(is_real)[0], np.maximum.accumulate(columns, axis=1)[is_real].T + 1
        skipped = np.logical_not(np.broadcast_to(getattr(structure, "feasible", True), batch.count))
        is_far = abs(read[0] - read[1]) > (np.inf if self.options.band is None else self.options.band)
        return (
            sequence,
            columns[is_real].T,
            read,
            Forbidden(np.append(np.flatnonzero(skipped), sequence[is_far])),
        )

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        sequence, (i, j), read, forbidden = self.read(batch, structure)
        side = np.select([j == GAP, i == GAP], [DELETE, INSERT], -1)
        paired = side < 0
        yield forbidden
        yield Uses("score", (i[paired], j[paired]), sequence[paired])
        if self.mode != "dtw":
            # A letter is left over if none of the other sequence comes before it, or none after.
            is_left_over = ((read == 0) | (read == both_lengths(batch)[sequence].T))[::-1]
            is_free = is_left_over & np.array(self.options.is_free)[:, None]
            is_paid = ~paired & ~is_free[side, np.arange(len(side))]
            goes_on = (np.diff(sequence, prepend=-1) == 0) & (side == np.roll(side, 1))
            for name, chosen in ("gap", is_paid & ~goes_on), ("extend", is_paid & goes_on):
                yield Uses(name if self.options.has_extend else "gap", (side[chosen],), sequence[chosen])

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        (n, m), band = both_lengths(batch)[0], self.options.band
        which = "the sequences have" if sequence is None else f"sequence {sequence} has"
        reason = "each takes a forbidden score"
        if self.mode == "dtw" and not n * m:
            reason = "time warping needs both empty or neither"
        elif band is not None and abs(n - m) > band and self.mode != "local":
            reason = f"their lengths differ by more than the band, {band}"
        return NoPathError(f"{which} no alignment of {n} letters with {m}: {reason}", sequence)


def _fault(columns: Ids, lengths: Ids, options: Options) -> str | None:
    """What keeps padded columns from being an alignment."""
    is_real, mode = columns.max(axis=1) > GAP, options.mode
    columns = columns[: np.count_nonzero(is_real)]
    if not is_real[: len(columns)].all():
        return "hold (-1, -1) only as padding at the end"
    if mode == "dtw":
        steps = np.diff(columns, axis=0)
        left_over = np.array(
            [columns[0], lengths - 1 - columns[-1]]
            if len(columns)
            else [lengths + 1 if lengths.any() else lengths]
        )
        reaches = not (left_over * np.logical_not(options.is_free)).any() and not left_over.all(axis=1).any()
        fits = (
            reaches
            and np.isin(steps, (0, 1)).all()
            and steps.any(axis=1).all()
            and columns.min(initial=0) > GAP
        )
        ends = (
            "from one side to the opposite one, or a free one"
            if options.free_ends
            else "from (0, 0) to the last pair"
        )
        return None if fits else f"run {ends}, in steps of one"
    if mode == "local" and len(columns) and columns[[0, -1]].min() == GAP:
        return "start and end with a pair of letters, in a local alignment"
    for positions, length in zip(columns.T, lengths, strict=True):
        read = positions[positions > GAP]
        if (np.diff(read) != 1).any() or (mode == "global" and len(read) != length):
            return "hold each position of both sequences once, in order"
    return None
