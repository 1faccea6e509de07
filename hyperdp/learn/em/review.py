"""Post-processing of a finished start: sorts its states, and tests whether it is degenerate."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import numpy as np

from hyperdp.learn.data.parts import Evidence, Parts
from hyperdp.learn.em.data_summary import DataSummary
from hyperdp.learn.em.parameters import FAMILIES, TABLES, Parameters
from hyperdp.learn.families import Durations, Emissions, Gaussian
from hyperdp.learn.families.catalogue import BUILT_IN
from hyperdp.learn.families.family import AtBound
from hyperdp.semirings.semiring import Floats

_FEW_FRAMES, _SMALL_SHARE = 5.0, 0.25
"""A state is degenerate if its expected frames are below both `_FEW_FRAMES` and `_SMALL_SHARE` × T / N."""
_GAIN_A_STATE, _GAIN_A_FRAME = 5.0, 0.02
"""States are alike if the log-likelihood beats that of the best single state by less than both of these."""
_SELDOM = 0.2
"""A state is persistent if it is left at most this fraction as often as it would be in shuffled frames."""


@dataclasses.dataclass(frozen=True)
class Review:
    given: Parameters
    frozen: Collection[str]
    summary: DataSummary
    evidence: Parts

    def ordered(self, fitted: Parameters) -> Parameters:
        """Sorts the states by their means, unless labels or given parameters already identify them."""
        families = [x for name in FAMILIES if (x := getattr(self.given, name)) is not None]
        is_named = self.summary.labelled or self.summary.names or self.given.sizes
        if is_named or not all(map(_is_symmetric, families)) or (keys := fitted.emissions.locations) is None:
            return fitted
        differs = np.ptp(keys, axis=0) > 1e-12 * np.abs(keys).max(axis=0)
        order = np.lexsort((keys * differs).T[::-1])
        new = {
            name: x[np.ix_(*[order] * x.ndim)] for name in TABLES if (x := getattr(fitted, name)) is not None
        }
        new |= {name: x.reordered(order) for name in FAMILIES if (x := getattr(fitted, name)) is not None}
        return dataclasses.replace(fitted, **new)

    def degeneracy(self, fitted: Parameters, log_likelihood: float) -> str | None:
        """Describes what is degenerate, numbering states as `ordered` does. A fully labelled fit passes."""
        if self.summary.labelled == self.summary.frames:
            return None
        fitted = self.ordered(fitted)
        for name in FAMILIES:
            if name not in self.frozen and (bound := self._bound(fitted, getattr(fitted, name))):
                return f"state {self._state(bound.state)} has {bound.what}{self._column(bound.feature)}"
        n, total = fitted.sizes["initial"], self.summary.frames
        if "emissions" in self.frozen or n == 1:
            return None
        frames, _, alone = self.evidence.total(_usage, fitted)
        if frames.min() < min(_FEW_FRAMES, _SMALL_SHARE * total / n):
            return f"state {self._state(int(frames.argmin()))} has only {frames.min():.1f} frames"
        # A start that stalls between equal states must not outrank one that has told them apart.
        is_alike = log_likelihood - alone.max() < min(_GAIN_A_STATE * n, _GAIN_A_FRAME * total)
        if is_alike and fitted.stop is None:
            return (
                f"state {self._state(int(alone.argmax()))} alone explains the data about as well as all {n}"
            )
        return None

    def _bound(self, fitted: Parameters, family: Emissions | Durations | None) -> AtBound | None:
        """The family's first parameter at a bound, if any.

        A persistent Gaussian state on its variance floor is exempt: it is a real constant signal, as from a
        device that is off.
        """
        bound = None if family is None else family.at_bound()
        if bound is None or type(family) is not Gaussian:
            return bound
        frames, stays, _ = self.evidence.total(_usage, fitted)
        shares = frames / self.summary.frames
        is_large = frames >= np.maximum(_FEW_FRAMES, _SMALL_SHARE * frames.mean())
        lasts = is_large & (frames - stays <= _SELDOM * frames * (1 - shares))
        order = np.argsort(lasts, kind="stable")  # a family reports its first state that is at a bound
        bound = family.reordered(order).at_bound()
        if bound is None or lasts[state := int(order[bound.state])]:
            return None
        return bound._replace(state=state)

    def _state(self, state: int) -> str:
        names = self.summary.names or []
        return repr(names[state] if state < len(names) else state)

    def _column(self, feature: int | None) -> str:
        if feature is None:
            return ""
        return f" in column {feature if self.summary.columns is None else self.summary.columns[feature]!r}"


def _is_symmetric(family: Emissions | Durations) -> bool:
    """Whether its states are known to be exchangeable. A user's family may hold anything per state."""
    limits = (getattr(family, name, None) for name in ("min_length", "max_length"))
    differ = any(isinstance(x, tuple) and len(set(x)) > 1 for x in limits)
    return type(family) in BUILT_IN.values() and not differ


def _usage(evidence: Evidence, parameters: Parameters) -> tuple[Floats, Floats, Floats]:
    """For each state: its expected frames, self-transitions, and the log-likelihood if it emitted all.

    The self-transitions are an upper bound. A labelled frame that another state explains better is not
    counted among the frames, as only its label keeps it there.
    """
    emission = parameters.emission(evidence)
    posterior = parameters.distribution(emission, evidence.lengths).marginals("emission").emission
    stays = np.minimum(posterior[:-1], posterior[1:]).sum(axis=0)
    if evidence.labels is not None:
        density = parameters.emissions.log_density(evidence.data)
        is_best = density[np.arange(len(density)), evidence.labels] == density.max(axis=1)
        posterior = posterior * ((evidence.labels < 0) | is_best)[:, None]
    return posterior.sum(axis=0), stays, emission.sum(axis=0)
