"""The matrix of scores for two sequences of letters, words or any hashable values."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.inputs import as_list, is_data_frame, is_tabular
from hyperdp.limits import require_memory
from hyperdp.models.core.labelled_tables import read_labelled
from hyperdp.models.core.spaces import is_below_infinity
from hyperdp.semirings.semiring import Arrays, as_float64, as_numbers, has_masked


class Letters(NamedTuple):
    """Sequences as padded rows of `codes`, which number their `alphabet`."""

    alphabet: list[Hashable]
    codes: Ids
    lengths: Ids

    @classmethod
    def read(cls, name: str, sequences: Any) -> Letters:
        if isinstance(sequences, list | tuple) and {*map(type, sequences)} == {str}:
            rows: Sequence[Sized] = sequences
            alphabet, flat = _number_characters("".join(sequences))
        else:
            rows, alphabet, flat = _number_values(name, sequences)
        lengths = np.array([*map(len, rows)], np.int64)
        if len(rows) == 1:
            return cls(alphabet, flat[None], lengths)
        codes = np.zeros((len(rows), lengths.max(initial=0)), np.int64)
        codes[np.arange(codes.shape[1]) < lengths[:, None]] = flat
        return cls(alphabet, codes, lengths)


def _number_characters(text: str) -> tuple[list[Hashable], Ids]:
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    numbers = np.bincount(points)
    (present,) = numbers.nonzero()
    numbers[present] = np.arange(len(present))
    return [*map(chr, present.tolist())], numbers.take(points)


def _number_values(name: str, sequences: Any) -> tuple[Sequence[Sized], list[Hashable], Ids]:
    if isinstance(sequences, str):
        raise InputError(f"{name} is one string; with batch=True it must be a list of sequences")
    if has_masked(sequences, 2):
        raise InputError(f"{name} has masked letters; fill them or leave them out")
    try:
        each = letters_of(name, sequences) if is_tabular(sequences) else sequences
        rows = [letters_of(name, row) for row in each]
        numbers = dict(zip(dict.fromkeys(itertools.chain(*rows)), itertools.count()))
    except TypeError as error:
        raise InputError(
            f"{name} must be a sequence of hashable letters, or with batch=True a list of them: {error}"
        ) from None
    return rows, list(numbers), np.fromiter(map(numbers.__getitem__, itertools.chain(*rows)), np.int64)


def letters_of(name: str, row: Any) -> list[Any]:
    """A list of plain values, since two tensors are never the same key."""
    if is_data_frame(row):
        raise InputError(
            f"{name} is a data frame; pass one column of letters, or a matrix of scores as x alone"
        )
    if is_tabular(row):
        values = as_list(row, name)
        if any(x is None for x in values):
            raise InputError(f"{name} has missing letters; fill them or leave them out")
    else:
        values = row.tolist() if hasattr(row, "tolist") else list(row)
    if any(hasattr(kind, "tolist") for kind in {*map(type, values)}):
        return [x.tolist() if hasattr(x, "tolist") else x for x in values]
    return values


def by_equality(x: Letters, y: Letters, match: Any, mismatch: Any) -> NDArray[Any]:
    """Scores for each letter of the one alphabet and each of the other."""
    columns = {letter: column for column, letter in enumerate(y.alphabet)}
    equal = np.array([columns.get(a, -1) for a in x.alphabet])[:, None] == np.arange(len(columns))
    return np.where(equal, _score("match", match), _score("mismatch", mismatch))


def by_substitution(x: Letters, y: Letters, substitution: Any) -> NDArray[Any]:
    """The same, from a dict of pairs, or a matrix whose rows and columns are named or numbered."""
    if isinstance(substitution, Mapping):
        pairs = list(itertools.product(x.alphabet, y.alphabet))
        for a, b in (pair for pair in pairs if pair not in substitution):
            raise InputError(f"substitution has no entry [{a!r}, {b!r}]")
        table = np.reshape([substitution[pair] for pair in pairs], (len(x.alphabet), len(y.alphabet)))
    else:
        axes = [getattr(substitution, "alphabet", None)] * 2  # Biopython's
        if is_tabular(substitution):
            has_names = any(isinstance(letter, str) for letter in x.alphabet)  # or the rows go by number
            substitution, axes = read_labelled(
                "substitution", substitution, has_named_rows=True, is_square=has_names
            )
        matrix = as_numbers("substitution", substitution)
        if matrix.ndim != 2:
            raise InputError(
                f"substitution has shape {matrix.shape}; it must be a matrix, or a dict of pairs"
            )
        rows, columns = (names or range(n) for names, n in zip(axes, matrix.shape, strict=True))
        table = matrix.take(_places(x, rows, "row"), 0).take(_places(y, columns, "column"), 1)
    table = as_float64(as_numbers("substitution", table))
    for i, j in () if is_below_infinity(table) else np.argwhere(~(table < np.inf)):
        _score(f"substitution[{x.alphabet[i]!r}, {y.alphabet[j]!r}]", table[i, j])
    return table


def _places(letters: Letters, names: Iterable[Hashable], axis: str) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    try:
        return [places[letter] for letter in letters.alphabet]
    except KeyError as error:
        raise InputError(f"substitution has no {axis} for the letter {error}") from None


class LetterTables(Mapping[str, NDArray[Any]]):
    """The tables of an alignment of letters. `score` has an entry for each pair, and is made on first use."""

    def __init__(
        self, x: Letters, y: Letters, by_letter: NDArray[Any], gaps: Arrays, is_batched: bool
    ) -> None:
        self.x, self.y, self.by_letter, self.gaps = x, y, by_letter, gaps
        self.codes = {"x": x.codes, "y": y.codes} if is_batched else {"x": x.codes[0], "y": y.codes[0]}
        self.shape = (*self.codes["x"].shape, y.codes.shape[1])
        self._scores: NDArray[Any] | None = None

    def select(self, sequence: int) -> LetterTables:
        one = slice(sequence, sequence + 1)
        x, y = (
            Letters(z.alphabet, z.codes[one, : z.lengths[sequence]], z.lengths[one]) for z in (self.x, self.y)
        )
        return LetterTables(x, y, self.by_letter, self.gaps, is_batched=False)

    def __iter__(self) -> Iterator[str]:
        return iter(["score", *self.gaps])

    def __len__(self) -> int:
        return 1 + len(self.gaps)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name != "score":
            return self.gaps[name]
        if self._scores is None:
            self._scores = self._score_matrices().reshape(self.shape)
        return self._scores

    def _score_matrices(self) -> NDArray[Any]:
        """In float32, for half the memory, where that is exact."""
        x, y = self.x.codes, self.y.codes
        with np.errstate(over="ignore"):
            narrow = self.by_letter.astype(np.float32)
        table = narrow if (narrow == self.by_letter).all() else self.by_letter
        require_memory(x.size * y.shape[1], table.itemsize, "scores for {} pairs of letters")
        scores = np.empty((*x.shape, y.shape[1]), table.dtype)
        for matrix, rows, columns in zip(scores, x, y, strict=True):
            table.take(columns, axis=1).take(rows, axis=0, out=matrix, mode="clip")
        return scores


def _score(name: str, value: Any) -> float:
    number = value if isinstance(value, float) else as_float64(as_numbers(name, value))
    if np.ndim(number) or not number < np.inf:
        raise InputError(f"{name} is {value}; it must be one number, finite or -inf")
    return float(number)
