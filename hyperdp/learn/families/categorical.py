"""Emissions from a finite set of symbols."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.inputs import is_missing
from hyperdp.learn.families.emissions import AdditiveEmissions
from hyperdp.learn.families.family import Family, draw_columns, logarithm, parameter, proportions
from hyperdp.learn.families.observations import Columns, as_table
from hyperdp.semirings.semiring import Floats

Codes = NDArray[np.intp]

# EM never revives a zero, so a start gives this share of each state to the overall frequencies.
POOLED_SHARE = 0.05
# Initialisation clusters the one-hot codes of at most this many of the commonest symbols.
MOST_FEATURES = 32


class Categorical(Family, AdditiveEmissions):
    """Categorical emissions: one symbol a frame, a string or a number.

    Parameters
    ----------
    probabilities : array_like of shape (N, K), optional
        `probabilities[state, k]` is the probability of `symbols[k]`. Learned if not given.
    symbols : sequence, optional
        The K symbols. By default 0, 1, 2, ... if `probabilities` is given, and else those in the data,
        sorted.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.

    Examples
    --------
    >>> Categorical().adapted(["b", None, "a", "b"]).symbols
    ('a', 'b')
    """

    probabilities: Any = parameter("distribution", axes=2)
    symbols: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = None if self.probabilities is None else self.probabilities.shape[1]
        if self.symbols is None:
            self._set("symbols", None if columns is None else tuple(range(columns)))
            return
        if not isinstance(self.symbols, Iterable):
            raise InputError(f"symbols is {self.symbols!r}; it must list the symbols")
        symbols = tuple(map(_plain, self.symbols))
        if not all(isinstance(symbol, Hashable) for symbol in symbols):
            raise InputError(f"symbols is {self.symbols!r}; each must be one string or number")
        if not symbols or len(set(symbols)) < len(symbols) or any(map(is_missing, symbols)):
            raise InputError("symbols must be one or more distinct values, none of them None or NaN")
        if columns not in (None, len(symbols)):
            raise InputError(f"probabilities has {columns} columns; there are {len(symbols)} symbols")
        self._set("symbols", symbols)

    def adapted(self, X: Any) -> Self:
        if self.symbols is not None:
            return self
        seen = [symbol for symbol in _distinct(X)[0] if not is_missing(symbol)]
        if not seen:
            raise InputError("every frame of X is missing, so there are no symbols to learn")
        numbers = all(isinstance(symbol, int | float) for symbol in seen)
        return self.replace(symbols=sorted(seen) if numbers else sorted(seen, key=str))

    def digest(self, X: Any) -> NDArray[Any]:
        return np.fromiter(_distinct(X)[0] if self.symbols is None else (), object)

    def encode(self, X: Any) -> Codes:
        """Each frame's index in `symbols`; one past the last if it is missing."""
        if self.symbols is None:
            raise InputError("Categorical has no symbols yet; give them, or fit the model")
        seen, which = _distinct(X)
        index = {symbol: k for k, symbol in enumerate(self.symbols)}
        known = np.array([len(index) if is_missing(x) else index.get(x, -1) for x in seen], np.intp)
        codes: Codes = known[which]
        if (known < 0).any():
            frame = np.argmax(codes < 0)
            listed = ", ".join(map(repr, self.symbols[:8])) + ", ..." * (len(index) > 8)
            raise InputError(
                f"X[{frame}] is {seen[which[frame]]!r}, which is not among the symbols ({listed}); "
                "list it in Categorical(symbols=...), or mark it as missing"
            )
        return codes

    def features(self, data: Codes) -> Floats:
        missing = len(self.symbols)
        commonest = np.argsort(-np.bincount(data, minlength=missing)[:missing], kind="stable")[:MOST_FEATURES]
        return Columns(np.where(data[:, None] == missing, np.nan, data[:, None] == commonest)).standardised

    def started(self, data: Codes, weights: Floats) -> Self:
        self._require_states(weights.shape[1])
        counts = self.statistics(data, weights)
        pooled = (counts.sum(axis=0) + 1) / (counts.sum() + len(self.symbols))
        blend = (1 - POOLED_SHARE) * proportions(counts, pooled) + POOLED_SHARE * pooled
        return self._filled(probabilities=blend)

    def log_density(self, data: Codes) -> Floats:
        self._require_complete()
        table = np.zeros((len(self.symbols) + 1, len(self.probabilities)))
        table[:-1] = logarithm(self.probabilities).T
        return table.take(data, axis=0)

    def statistics(self, data: Codes, weights: Floats) -> Floats:
        bins = len(self.symbols) + 1
        return np.array([np.bincount(data, each, bins)[:-1] for each in weights.T], dtype=np.float64)

    def estimated(self, statistics: Floats, smoothing: float = 0.0) -> Self:
        self._require_complete()
        return self._learned(probabilities=proportions(statistics, self.probabilities, smoothing))

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[Any]:
        self._require_complete()
        mixed = len({isinstance(symbol, str) for symbol in self.symbols}) > 1
        symbols = np.array(self.symbols, dtype=object if mixed else None)
        return symbols[draw_columns(self.probabilities, states, rng)]

    @property
    def locations(self) -> Floats:
        """Sort keys for the states: the mean position in `symbols`, and then each probability."""
        return np.column_stack([self.probabilities @ np.arange(len(self.symbols)), self.probabilities])


def _plain(symbol: Any) -> Any:
    """As a Python value. Whole numbers arrive as floats when NaN is among them."""
    value = symbol.item() if isinstance(symbol, np.generic) else symbol
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _distinct(X: Any) -> tuple[list[Any], Codes]:
    """The distinct values of X, and each frame's index among them."""
    # NumPy would turn a NaN in a list of strings into the string "nan".
    table = as_table(np.array(X, dtype=object) if isinstance(X, list | tuple) else X)
    if table.shape[1] != 1:
        raise InputError(f"X has {table.shape[1]} features; categorical emissions take one symbol a frame")
    if table.dtype != object:
        values, which = np.unique(table[:, 0], return_inverse=True)
        return list(map(_plain, values)), which
    index: dict[Any, int] = {}
    try:
        which = np.array([index.setdefault(value, len(index)) for value in table[:, 0]], np.intp)
    except TypeError as error:
        raise InputError(f"X must hold one symbol a frame, a string or a number: {error}") from error
    return list(map(_plain, index)), which
