"""What becomes of a start once it has ended: the order of its states, and whether it is degenerate."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import numpy as np

from hyperdp.learn.corpus import Census
from hyperdp.learn.families import Durations, Emissions
from hyperdp.learn.families.catalogue import BUILT_IN
from hyperdp.learn.parameters import FAMILIES, TABLES, Parameters
from hyperdp.learn.parts import Evidence, Parts
from hyperdp.semirings.semiring import Floats

_FEW_FRAMES, _SMALL_SHARE = 5.0, 0.25
"""A state is degenerate with fewer frames than both this number and this much of an equal share."""
_GAIN_A_STATE, _GAIN_A_FRAME = 5.0, 0.02
"""States are alike if they gain less log-likelihood over one of them alone than both of these allow."""


@dataclasses.dataclass(frozen=True)
class Review:
    given: Parameters
    frozen: Collection[str]
    census: Census
    evidence: Parts

    def ordered(self, fitted: Parameters) -> Parameters:
        """With its states sorted by their means, unless labels or parameters have said which is which."""
        families = [x for name in FAMILIES if (x := getattr(self.given, name)) is not None]
        is_named = self.census.labelled or self.census.names or self.given.sizes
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
        """What is degenerate, with states as `ordered` numbers them. Labels on every frame are trusted."""
        if self.census.labelled == self.census.frames:
            return None
        fitted = self.ordered(fitted)
        for name in FAMILIES:
            family = getattr(fitted, name)
            if family is not None and name not in self.frozen and (bound := family.at_bound()):
                return f"state {self._state(bound.state)} has {bound.what}{self._column(bound.feature)}"
        n, total = fitted.sizes["initial"], self.census.frames
        if "emissions" in self.frozen or n == 1:
            return None
        frames, alone = self.evidence.total(_usage, fitted)
        if frames.min() < min(_FEW_FRAMES, _SMALL_SHARE * total / n):
            return f"state {self._state(int(frames.argmin()))} has only {frames.min():.1f} frames"
        # A start that stalls between equal states must not outrank one that has told them apart.
        is_alike = log_likelihood - alone.max() < min(_GAIN_A_STATE * n, _GAIN_A_FRAME * total)
        if is_alike and fitted.stop is None:
            return (
                f"state {self._state(int(alone.argmax()))} alone explains the data about as well as all {n}"
            )
        return None

    def _state(self, state: int) -> str:
        names = self.census.names or []
        return repr(names[state] if state < len(names) else state)

    def _column(self, feature: int | None) -> str:
        if feature is None:
            return ""
        return f" in column {feature if self.census.columns is None else self.census.columns[feature]!r}"


def _is_symmetric(family: Emissions | Durations) -> bool:
    """Whether it is known to treat all states alike. One of the user's may hold anything by state."""
    limits = (getattr(family, name, None) for name in ("min_length", "max_length"))
    differ = any(isinstance(x, tuple) and len(set(x)) > 1 for x in limits)
    return type(family) in BUILT_IN.values() and not differ


def _usage(evidence: Evidence, parameters: Parameters) -> tuple[Floats, Floats]:
    """For each state: its expected frames, and the log-likelihood if it emitted them all."""
    emission = parameters.emission(evidence)
    posterior = parameters.distribution(emission, evidence.lengths).marginals("emission").emission
    return posterior.sum(axis=0), emission.sum(axis=0)
