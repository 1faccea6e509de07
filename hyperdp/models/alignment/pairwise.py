"""Pairwise alignment: edit distance, global and local alignment with affine gaps, and time warping."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_array, is_tabular
from hyperdp.limits import require_memory
from hyperdp.models.alignment.columns import Alignment, ColumnCodec, FreeEnds, Mode, Options
from hyperdp.models.alignment.letters import Letters, LetterTables, by_equality, by_substitution
from hyperdp.models.core.distribution import Distribution, OnEmpty, takes_tensors
from hyperdp.models.core.maps import IDENTITY, Gather, blank
from hyperdp.models.core.spaces import is_below_infinity
from hyperdp.models.core.two_lengths import both_lengths, checked_lengths
from hyperdp.models.results import Marginals
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers

_MOST_PAIRS = 2**16
"""Beyond this many pairs of letters, scores are looked up by letter, and not copied into a matrix."""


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
    band: int | None = None,
    free_ends: FreeEnds | None = None,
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
    band : int, optional
        Only cells with ``abs(i - j) <= band`` exist, where i and j letters have been read.
    free_ends : {"x", "y", "both"}, optional
        What is left over at the two ends of that sequence costs nothing. With "y", x is found inside y.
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
    tables = {name: as_numbers(name, value) for name, value in gaps.items() if value is not None}
    for name, table in tables.items():
        if table.shape not in ((), (2,)):
            raise InputError(f"{name} has shape {table.shape}; it must be a number, or (delete, insert)")
    given: Arrays
    if y is None:
        if isinstance(x, str):
            raise InputError("y is missing: pass two sequences, or one matrix of scores")
        _refuse("x is a matrix of scores", match=match, mismatch=mismatch, substitution=substitution)
        given = {"score": as_numbers("score", as_array(x, "x") if is_tabular(x) else x), **tables}
        if len(shape := given["score"].shape) not in ((2, 3) if lengths is None else (3,)):
            wanted = (
                "it must be (n, m), or (pairs, n, m)"
                if lengths is None
                else "with lengths it must be (pairs, n, m)"
            )
            raise InputError(f"score has shape {shape}; {wanted}")
        both = None if lengths is None else checked_lengths("lengths", lengths, shape[0], shape[1:])
    else:
        _refuse("x and y are sequences, which have their own lengths", lengths=lengths)
        rows, columns = Letters.read("x", x if batch else [x]), Letters.read("y", y if batch else [y])
        if len(rows.lengths) != len(columns.lengths):
            raise InputError(f"x holds {len(rows.lengths)} sequences, but y holds {len(columns.lengths)}")
        by_letter = _by_letter(rows, columns, mode, match, mismatch, substitution)
        given = LetterTables(rows, columns, by_letter, tables, bool(batch))
        shape, both = given.shape, np.column_stack([rows.lengths, columns.lengths]) if batch else None
    return Aligner(given, shape, Options.read(mode, extend is not None, band, free_ends, shape[-2:]), both)


def _by_letter(x: Letters, y: Letters, mode: Mode, match: Any, mismatch: Any, substitution: Any) -> Floats:
    if substitution is not None:
        _refuse("substitution scores every pair of letters", match=match, mismatch=mismatch)
        return by_substitution(x, y, substitution)
    if mode == "dtw" and any(isinstance(a, float) and not a.is_integer() for a in x.alphabet + y.alphabet):
        raise InputError(
            "x and y are signals, whose values would only be compared for equality; "
            "call hd.dtw, or pass a matrix of scores as x alone, such as -abs(x[:, None] - y)"
        )
    return by_equality(
        x, y, float(mode == "local") if match is None else match, -1.0 if mismatch is None else mismatch
    )


def _refuse(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{reason}, so {name} cannot be given")


class Aligner(Distribution[Alignment]):
    """A distribution over alignments.

    Given letters, it makes the table `score` only for a query that needs an entry for each pair.
    """

    codec: ColumnCodec

    def __init__(self, tables: Arrays, shape: tuple[int, ...], options: Options, lengths: Ids | None) -> None:
        gaps = {name: tables[name] for name in tables if name != "score"}
        self._shape, self._lengths = shape, None if lengths is None else lengths + 1
        batch = options.batch(
            "matrix", {"score": blank(shape), **dict.fromkeys(gaps, blank((2,)))}, self._lengths
        )
        numbers = [name for name, x in gaps.items() if not x.ndim]
        super().__init__(batch, tables, BothSides(numbers) if numbers else IDENTITY, _codec(options))
        for name, table in gaps.items():
            if not is_below_infinity(table):
                Log.check(name, table)

    @property
    def mode(self) -> Mode:
        return self.codec.mode

    @property
    def letters(self) -> tuple[Letters, Letters] | None:
        """The two sequences, if they were given."""
        return (self.given.x, self.given.y) if isinstance(self.given, LetterTables) else None

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self._shape if name == "score" else self.given[name].shape for name in self.given}

    def best(self, *, on_empty: OnEmpty = "raise") -> Alignment:
        return Distribution.best(self._without_matrix, on_empty=on_empty)

    def kbest(self, k: int) -> list[Alignment]:
        return Distribution.kbest(self._without_matrix, k)

    def sample(self, n: int, seed: Any = None, *, on_empty: OnEmpty = "raise") -> Any:
        return Distribution.sample(self._without_matrix, n, seed, on_empty=on_empty)

    def log_partition(self) -> Any:
        return Distribution.log_partition(self._without_matrix)

    def marginals(self, *names: str, on_empty: OnEmpty = "raise", out: Floats | None = None) -> Marginals:
        if not self.tensors and out is None and "score" in (names or self.given):
            require_memory(math.prod(self._shape), 8, "marginals for {} pairs")  # before the scores are made
        return super().marginals(*names, on_empty=on_empty, out=out)

    def select(self, sequence: int) -> Aligner:
        n, m = both_lengths(self.batch)[sequence].tolist()
        if isinstance(self.given, LetterTables):
            return Aligner(self.given.select(sequence), (n, m), self.codec.options, None)
        return Aligner(
            {**self.given, "score": self.given["score"][sequence, :n, :m]}, (n, m), self.codec.options, None
        )

    @property
    def _without_matrix(self) -> Distribution[Alignment]:
        """The same distribution, on a chart that looks scores up by letter, if that is worth its checks."""
        if (
            self.tensors
            or not isinstance(given := self.given, LetterTables)
            or math.prod(self._shape) <= _MOST_PAIRS
        ):
            return self
        tables = {"score": given.by_letter, **given.gaps}
        shapes = tables | dict.fromkeys(given.gaps, blank((2,))) | given.codes
        return Distribution(
            self.codec.options.batch("letters", shapes, self._lengths), tables, self.map, self.codec
        )


class BothSides(Gather):
    """One number scores both deletions and insertions."""

    def __init__(self, names: list[str]) -> None:
        self.sources = {name: name for name in names}

    def select(self, name: str, table: Floats) -> Floats:
        return table.repeat(2)


_codec = functools.lru_cache(64)(ColumnCodec)
