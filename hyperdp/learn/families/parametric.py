"""Duration families given by a formula: their tables and their M-step.

Lengths below the cap D follow the formula. Those from D on are geometric, with the probability and
the mean that the formula gives them, so a cap that is too small blurs long lengths but does not bias them.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families.durations import Limited
from hyperdp.learn.families.family import AtBound, ratio
from hyperdp.learn.families.numerics.newton import maximise
from hyperdp.semirings.semiring import Floats

# Sums over the tail use the midpoint rule, on bins that each are about a tenth wider than the last.
WIDTHS = 2 * np.floor(1.1 ** np.arange(128) / 4) + 1
MIDDLES = WIDTHS.cumsum() - (WIDTHS + 1) / 2
MOMENTS = np.column_stack([WIDTHS, WIDTHS * MIDDLES])
# The default cap leaves this much probability to the tail, but is at most WIDEST.
LEFT_TO_TAIL, WIDEST = 1e-6, 1000
# A parameter counts as at its bound only if going beyond it would move this much probability.
HELD_BACK = 0.01


class ParametricDurations(Limited):
    """The base class of duration families that are given by a formula. Its M-step is numerical.

    In a subclass, declare each parameter with `parameter()`, and define `log_weight` and `guess`. The
    constructor takes those parameters, each with a value for each state, and these keywords.

    Parameters
    ----------
    min_length : int or sequence of int, default 1
        The shortest segment, for all states or for each.
    max_length : int or sequence of int, optional
        The longest segment, for all states or for each. By default there is no limit.
    cap : int, optional
        The width D of the table. Lengths from D on are geometric, with the probability and the mean that the
        formula gives them. By default it is chosen from the data, or from the parameters.
    frozen : str or collection of str, default ()
        The given parameters that EM must keep.

    Examples
    --------
    >>> from hyperdp.learn.families import parameter
    >>> class Logarithmic(ParametricDurations):
    ...     p: np.ndarray = parameter("probability")
    ...
    ...     def log_weight(self, lengths, p):
    ...         return lengths * np.log(p) - np.log(lengths)
    ...
    ...     def guess(self, means):
    ...         return {"p": 1 - 1 / means}
    >>> Logarithmic(p=[0.5], max_length=2).mean
    array([1.2])
    """

    @abstractmethod
    def log_weight(self, lengths: Floats, *args: Any, **parameters: Any) -> Floats:
        """The log probability of each length, up to a constant.

        Parameters
        ----------
        lengths : ndarray
            Lengths in frames, as floats.
        **parameters : ndarray
            Each declared parameter by name, shaped to broadcast against `lengths`.

        Returns
        -------
        ndarray
            The log weights, with the lengths along the last axis.
        """

    @abstractmethod
    def guess(self, means: Floats) -> dict[str, Any]:
        """Starting values for the parameters.

        Parameters
        ----------
        means : ndarray of shape (N,)
            The mean length that each state should roughly have.

        Returns
        -------
        dict of ndarray
            A value for each state, by the parameter's name.
        """

    def guessed_from_means(self, means: Floats) -> Self:
        return self._filled(**self.guess(means))

    def updated_at_cost(self, counts: Floats, tail_counts: Floats, cost: Floats, smoothing: float) -> Self:
        return self._capped().fitted_to_counts(*self._smoothed(counts, tail_counts, smoothing), cost)

    def at_bound(self) -> AtBound | None:
        """The first parameter at a bound of its search, if going beyond would change the distribution.

        A negative binomial whose shape is so large that it has become Poisson, say, does not count.
        """
        for name in (name for name in self.parameters if name not in self.frozen):
            domain, value = self.domain_of(name), getattr(self, name)
            line, (low, high) = domain.to_line(value), domain.to_line(np.array(domain.search))
            outward = 1.0 * (line > high - 1e-6) - (line < low + 1e-6)
            further = domain.from_line(line + outward)
            if (is_free := (outward != 0) & domain.holds(further)).any():
                other = self._capped().replace(**{name: np.where(is_free, further, value)})
                moved = (
                    np.abs(other.length_probabilities()[0] - self.length_probabilities()[0]).sum(axis=1) / 2
                )
                if moved[state := int(moved.argmax())] > HELD_BACK:
                    return AtBound(state, f"the {name} of its durations at the bound {value[state]:g}")
        return None

    def _prior_counts(self) -> Floats:
        """One pseudo-segment with a length uniform about the mean, so a few equal lengths make no spike."""
        cap, shortest = self.tables()[0].shape[1], self._shortest[:, None]
        longest = np.clip(2 * self.mean[:, None] - shortest, shortest, self._longest[:, None])
        lengths, from_cap = np.arange(1.0, cap), np.maximum(longest - cap + 1, 0)
        below_cap = (longest + 1 - lengths).clip(0, 1) * (lengths >= shortest)
        beyond = from_cap * np.maximum(from_cap - 1, 0) / 2
        return np.asarray(np.hstack([below_cap, from_cap, beyond]) / (longest - shortest + 1))

    def _tabulated(self) -> tuple[Floats, Floats]:
        duration, tail = self._tables_at(self.parameters, self.cap or self._natural_cap())
        if np.isnan(duration).any():
            state = np.isnan(duration).any(axis=1).argmax()
            raise InputError(
                f"{type(self).__name__}.log_weight gives state {state} NaN, or no possible length"
            )
        return duration, tail

    def _natural_cap(self) -> int:
        duration, _ = self._tables_at(self.parameters, self._width(WIDEST))
        return self._width(1 + (np.exp(duration).cumsum(axis=1)[:, :-1] < 1 - LEFT_TO_TAIL).sum(axis=1).max())

    def _tables_at(self, parameters: dict[str, Floats], cap: int) -> tuple[Floats, Floats]:
        """The log tables at these parameters, which may have batch axes before that of the states."""
        lengths = np.concatenate([np.arange(1.0, cap), cap + MIDDLES])
        with np.errstate(all="ignore"):
            weights = self.log_weight(lengths, **{name: x[..., None] for name, x in parameters.items()})
            if self.min_length != 1 or self.max_length is not None:
                weights = np.where(self._allowed(lengths), weights, -np.inf)
            rest, tail, leave = self._from_cap(weights[..., cap - 1 :], parameters)
            duration = np.concatenate([weights[..., : cap - 1], rest[..., None]], axis=-1)
            duration -= duration.max(axis=-1, keepdims=True)
            duration -= np.log(_exp(duration).sum(axis=-1, keepdims=True))
        duration[..., -1] += leave
        return duration, tail

    def _from_cap(self, weights: Floats, parameters: dict[str, Floats]) -> tuple[Floats, Floats, Floats]:
        """The logs of the total weight of the tail, and of its probabilities of going on and of ending."""
        peak = weights.max(axis=-1)
        sums = _exp(weights - np.where(peak > -np.inf, peak, 0)[..., None]) @ MOMENTS
        total, beyond = sums[..., 0], np.where(self._longest < np.inf, 0, sums[..., 1] / sums[..., 0])
        beyond *= peak > -np.inf
        return peak + np.log(total), np.log(beyond) - np.log1p(beyond), -np.log1p(beyond)

    def fitted_to_counts(self, counts: Floats, tail_counts: Floats, cost: Floats | None = None) -> Self:
        free = {name: self.domain_of(name) for name in self.parameters if name not in self.frozen}
        if not free:
            return self
        segments = counts.sum(axis=1)
        weights = [counts, tail_counts] if cost is None else [counts, tail_counts, -cost]
        shares = ratio(np.column_stack(weights), segments[:, None])

        def at(point: Any) -> dict[str, Floats]:
            return {name: free[name].from_line(x) for name, x in zip(free, point, strict=True)}

        def log_probabilities(point: list[Floats]) -> Floats:
            duration, tail = self._tables_at(self.parameters | at(point), counts.shape[1])
            tail = np.broadcast_to(tail, duration.shape[:-1])
            others = [tail] if cost is None else [tail, _mean(duration, tail)]
            table = np.concatenate([duration, np.stack(others, axis=-1)], axis=-1)
            # An impossible length with no count must add 0, not NaN.
            return np.asarray(np.maximum(table, -1e100, out=table))

        start = np.column_stack([domain.to_line(getattr(self, name)) for name, domain in free.items()])
        low, high = np.column_stack([domain.to_line(np.array(domain.search)) for domain in free.values()])
        best = maximise(log_probabilities, shares, start, low, high)
        moved = (best != start).any(axis=1)
        return self.replace(
            **{name: np.where(moved, x, getattr(self, name)) for name, x in at(best.T).items()}
        )


def _mean(duration: Floats, tail: Floats) -> Floats:
    shares, leave, cap = _exp(duration), -np.expm1(tail), duration.shape[-1]
    return np.asarray(
        shares[..., :-1] @ np.arange(1.0, cap) + shares[..., -1] * (cap - 1 + 1 / leave) / leave
    )


def _exp(x: Floats) -> Floats:
    """`exp`, clipped so that it never underflows, which would be many times slower."""
    bounded = np.maximum(x, -600.0)
    return np.exp(bounded, out=bounded)
