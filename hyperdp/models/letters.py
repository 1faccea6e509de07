"""The matrix of scores for two sequences of letters, words or any hashable values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.semirings.semiring import as_numbers


class Letters(NamedTuple):
    """Sequences as padded rows of `codes`, which number their `alphabet`."""

    alphabet: list[Hashable]
    codes: Ids
    lengths: Ids

    @classmethod
    def read(cls, name: str, sequences: Any) -> Letters:
        numbers: dict[Hashable, int] = {}
        try:
            rows = [
                [
                    numbers.setdefault(x, len(numbers))
                    for x in (row.tolist() if hasattr(row, "tolist") else row)
                ]
                for row in sequences
            ]
        except TypeError as error:
            raise InputError(
                f"{name} must be a sequence of hashable letters, or with batch=True a list of them: {error}"
            ) from None
        lengths = np.array([len(row) for row in rows], np.int64)
        codes = np.zeros((len(rows), lengths.max(initial=0)), np.int64)
        for padded, row in zip(codes, rows, strict=True):
            padded[: len(row)] = row
        return cls(list(numbers), codes, lengths)


def by_equality(x: Letters, y: Letters, match: Any, mismatch: Any) -> NDArray[Any]:
    """Scores for each letter of the one alphabet and each of the other."""
    columns = {letter: column for column, letter in enumerate(y.alphabet)}
    equal = np.array([columns.get(a, -1) for a in x.alphabet])[:, None] == np.arange(len(columns))
    return np.where(equal, _score("match", match), _score("mismatch", mismatch))


def by_substitution(x: Letters, y: Letters, substitution: Any) -> NDArray[Any]:
    """The same, from anything that takes `[a, b]`; a data frame is read by label."""
    table = np.asarray(substitution) if isinstance(substitution, list) else substitution
    table = getattr(table, "loc", table)

    def entry(a: Any, b: Any) -> float:
        try:
            if type(table) is np.ndarray and min(a, b) < 0:
                raise IndexError
            value = table[a, b]
        except (LookupError, TypeError):
            raise InputError(f"substitution has no entry [{a!r}, {b!r}]") from None
        return _score(f"substitution[{a!r}, {b!r}]", value)

    return np.reshape(
        [entry(a, b) for a in x.alphabet for b in y.alphabet], (len(x.alphabet), len(y.alphabet))
    )


def score_matrices(x: Letters, y: Letters, table: NDArray[Any]) -> NDArray[Any]:
    """One padded matrix for each pair of sequences: float32, for half the memory, where that is exact."""
    with np.errstate(over="ignore"):
        narrow = table.astype(np.float32)
    table = narrow if (narrow == table).all() else table
    scores = np.empty((len(x.codes), x.codes.shape[1], y.codes.shape[1]), table.dtype)
    for matrix, rows, columns in zip(scores, x.codes, y.codes, strict=True):
        table.take(columns, axis=1).take(rows, axis=0, out=matrix, mode="clip")
    return scores


def _score(name: str, value: Any) -> float:
    number = value if isinstance(value, int | float) else as_numbers(name, value)
    if np.ndim(number) or not number < np.inf:
        raise InputError(f"{name} is {value}; it must be one number, finite or -inf")
    return float(number)
