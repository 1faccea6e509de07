"""The protocol of duration families, and the limits on lengths that built-in ones share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.learn.families.family import AtBound, Family, draw_columns, ratio
from hyperdp.learn.families.numerics.ascent import ascend, log_likelihood
from hyperdp.semirings.semiring import Floats

Tables = tuple[Floats, Floats | None]

# One number sets the width of a table, so a typo or a crafted file could ask for any amount of memory.
MOST_ENTRIES = 2**25


class Durations(ABC):
    """The base class of duration families: the distribution of each state's segment lengths.

    A family of your own needs only `tables` and `updated`. For a formula with a few parameters, subclass
    `ParametricDurations`, which supplies both.
    """

    @abstractmethod
    def tables(self) -> Tables:
        """The log probabilities of the lengths, as `hd.semi_markov` takes them.

        Returns
        -------
        duration : ndarray of shape (N, D)
            Column `d - 1` is for a segment of d frames.
        tail : ndarray of shape (N,) or None
            What each frame beyond D adds. None if no segment is longer than D.
        """

    @abstractmethod
    def updated(self, counts: Floats, tail_counts: Floats | None, smoothing: float = 0.0) -> Self:
        """The M-step.

        Parameters
        ----------
        counts : ndarray of shape (N, D)
            The expected number of segments of each length. The last column is for all lengths from D on.
        tail_counts : ndarray of shape (N,) or None
            The expected number of frames by which those segments exceed D.
        smoothing : float, default 0
            The weight of a prior, in segments for each state.

        Returns
        -------
        Self
            A new family that maximises `(counts * duration).sum() + tail_counts @ tail`.
        """

    def updated_at_cost(self, counts: Floats, tail_counts: Floats, cost: Floats, smoothing: float) -> Self:
        """The M-step for left-censored data: the objective of `updated`, minus `cost @ mean`.

        The penalty corrects for length bias: a recording is likelier to start inside a long segment. This
        default calls `updated` repeatedly, with counts added for the short segments that the start of a
        recording would have missed (Vardi's EM).
        """
        observed, has_tail = np.column_stack([counts, tail_counts]), self.tables()[1] is not None

        def objective(family: Self) -> float:
            duration, tail = family.tables()
            logs = np.column_stack([duration, np.full(len(cost), -np.inf) if tail is None else tail])
            return log_likelihood(observed, logs) - float(cost @ family.mean)

        def step(family: Self, damping: float) -> Self:
            plain, by_length = family.expected_counts()
            longest = ratio(by_length, plain).max(axis=1, keepdims=True)
            both = observed + cost[:, None] * np.maximum(damping * longest * plain - by_length, 0)
            return family.updated(both[:, :-1], both[:, -1] if has_tail else None, smoothing)

        return ascend(self, objective, step)

    def length_probabilities(self) -> tuple[Floats, Floats]:
        """The (N, D) probabilities of the lengths, and the (N,) probability of continuing in the tail.

        The last column is for all lengths from D on.
        """
        duration, tail = self.tables()
        shares, stay = np.exp(duration), np.zeros(len(duration)) if tail is None else np.exp(tail)
        shares[:, -1] /= 1 - stay
        return shares, stay

    def expected_counts(self) -> tuple[Floats, Floats]:
        """The expected counts of one segment, with the tail count last; and the same weighted by length."""
        shares, stay = self.length_probabilities()
        cap, beyond = shares.shape[1], stay / (1 - stay)
        plain = np.column_stack([shares, shares[:, -1] * beyond])
        by_length = plain * np.arange(1, cap + 2)
        by_length[:, -2:] += plain[:, -2:] * np.column_stack([beyond, 2 * beyond])
        return plain, by_length

    def at_bound(self) -> AtBound | None:
        """The first learned parameter that is held at a bound, which makes a fit degenerate."""
        return None

    def started(self, means: Any, cap: int) -> Self:
        """A copy to start EM from, whose unset parameters are chosen to give the mean lengths `means`.

        Its table has `cap` columns, unless the family has a cap of its own.
        """
        return self

    def sample(self, states: Any, rng: np.random.Generator) -> NDArray[np.intp]:
        """Draws a segment length for each of `states`."""
        shares, stay = self.length_probabilities()
        lengths = draw_columns(shares, states, rng) + 1
        long = lengths == shares.shape[1]
        lengths[long] += rng.geometric(1 - stay[np.asarray(states)[long]]) - 1
        return lengths

    @property
    def mean(self) -> Floats:
        """The mean length in each state."""
        shares, stay = self.length_probabilities()
        return np.asarray(shares @ np.arange(1, shares.shape[1] + 1) + shares[:, -1] * stay / (1 - stay))

    @property
    def cap(self) -> int | None:
        """The width D of the table."""
        return int(self.tables()[0].shape[1]) if self.is_complete else None

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for AIC and BIC."""
        raise InputError(f"{type(self).__name__} does not count its parameters; define its n_parameters")

    @property
    def n_states(self) -> int | None:
        """The number of states, or None if it is not yet known."""
        return len(self.tables()[0]) if self.is_complete else None

    @property
    def is_complete(self) -> bool:
        """Whether every parameter has a value: by default, whether no attribute is None."""
        return all(value is not None for value in vars(self).values())


class Limited(Family, Durations):
    """A family with a `min_length` and a `max_length`, each one number or one for each state."""

    _: KW_ONLY
    min_length: Any = 1
    max_length: Any = None
    cap: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("min_length", _limit("min_length", self.min_length, optional=False))
        self._set("max_length", _limit("max_length", self.max_length, optional=True))
        self._check_limits(self.n_states or max(self._shortest.size, self._longest.size))
        if self.cap is not None:
            if not isinstance(self.cap, int | np.integer) or self.cap < self._least_cap:
                raise InputError(
                    f"cap is {self.cap!r}; it must be an integer of at least {self._least_cap}, "
                    "so that the table reaches every min_length and max_length"
                )
            self._set("cap", int(self.cap))

    @abstractmethod
    def _tabulated(self) -> tuple[Floats, Floats]:
        """The log tables `duration` and `tail`, with -inf for no tail."""

    @abstractmethod
    def guessed_from_means(self, means: Floats) -> Self:
        """The family's step of `started`, once `means` is within the limits and `cap` is set."""

    @abstractmethod
    def fitted_to_counts(self, counts: Floats, tail_counts: Floats) -> Self:
        """The family's step of `updated`, once the counts are checked and smoothed."""

    def tables(self) -> Tables:
        return self._tables

    def started(self, means: Any, cap: int) -> Self:
        means = np.asarray(means, dtype=np.float64)
        if means.ndim != 1 or not (np.isfinite(means) & (means > 0)).all():
            raise InputError(f"means is {means}; it must be a positive length for each state")
        self._require_states(len(means))
        self._check_limits(len(means))
        inside = np.maximum(np.minimum(means, self._longest), self._shortest + 0.1)
        return self._filled(cap=self._width(cap)).guessed_from_means(inside)

    def updated(self, counts: Floats, tail_counts: Floats | None, smoothing: float = 0.0) -> Self:
        """The M-step. `smoothing` adds that many pseudo-segments to each state."""
        return self._capped().fitted_to_counts(*self._smoothed(counts, tail_counts, smoothing))

    def prior_change(self, other: Self) -> float:
        """By how much `other` raises the log probability of the pseudo-segment that smoothing adds."""
        before, after = (np.column_stack(x._tabulated()) for x in (self, other))  # noqa: SLF001
        is_allowed = before > -np.inf
        return float(self._prior_counts()[is_allowed] @ (after[is_allowed] - before[is_allowed]))

    def _capped(self) -> Self:
        return self if self.cap else self.replace(cap=self.tables()[0].shape[1])

    def _smoothed(
        self, counts: Floats, tail_counts: Floats | None, smoothing: float
    ) -> tuple[Floats, Floats]:
        duration, tail = self.tables()
        if np.shape(counts) != duration.shape:
            raise InputError(f"counts has shape {np.shape(counts)}; the table has {duration.shape}")
        both = np.column_stack([counts, np.zeros(len(counts)) if tail_counts is None else tail_counts]).clip(
            0
        )
        if smoothing:
            both = both + smoothing * self._prior_counts()
        beyond = np.zeros(len(counts)) if tail is None else np.where(tail > -np.inf, both[:, -1], 0.0)
        return np.where(duration > -np.inf, both[:, :-1], 0.0), beyond

    def _prior_counts(self) -> Floats:
        """The counts of one pseudo-segment, whose length follows the current distribution."""
        return self.expected_counts()[0]

    @cached_property
    def _tables(self) -> Tables:
        self._require_complete()
        duration, tail = self._tabulated()
        duration.flags.writeable = tail.flags.writeable = False
        return duration, tail if (tail > -np.inf).any() else None

    @cached_property
    def _shortest(self) -> Floats:
        return np.array(self.min_length, dtype=np.float64, ndmin=1)

    @cached_property
    def _longest(self) -> Floats:
        return np.nan_to_num(np.array(self.max_length, dtype=np.float64, ndmin=1), nan=np.inf)

    @property
    def _least_cap(self) -> int:
        return int(np.where(self._longest < np.inf, self._longest, self._shortest).max())

    def _width(self, wanted: int) -> int:
        return self._least_cap if (self._longest < np.inf).all() else max(int(wanted), self._least_cap)

    def _allowed(self, lengths: Floats) -> NDArray[np.bool_]:
        return (lengths >= self._shortest[:, None]) & (lengths <= self._longest[:, None])

    def _check_limits(self, states: int) -> None:
        for name in ("min_length", "max_length"):
            limit = getattr(self, name)
            if isinstance(limit, tuple) and len(limit) != states:
                raise InputError(f"{name} has {len(limit)} entries; there are {states} states")
        if (self._shortest > self._longest).any():
            raise InputError(f"min_length is {self.min_length}, which exceeds max_length, {self.max_length}")
        width = max(self._least_cap, int(self.cap) if isinstance(self.cap, int | np.integer) else 0)
        if states * width > MOST_ENTRIES:
            raise InputError(
                f"cap, min_length or max_length is {width:,}, so the table of durations would need "
                f"{8 * states * width:,} bytes; leave out cap and max_length to allow any length"
            )


def _limit(name: str, value: Any, optional: bool) -> Any:
    """As an int or a tuple of them, with None for no limit."""

    def one(length: Any) -> int | None:
        if optional and (length is None or length == np.inf):
            return None
        is_real = isinstance(length, int | float | np.integer | np.floating)
        if not (is_real and 1 <= length < 2**63 and length == int(length)):
            raise InputError(
                f"{name} holds {length!r}; a length must be a whole number of frames, at least 1"
            )
        return int(length)

    lengths = np.array(value, dtype=object)
    if not lengths.size:
        raise InputError(f"{name} is empty; it must be one length, or one for each state")
    return tuple(map(one, lengths.tolist())) if lengths.ndim else one(lengths.item())
