"""Which parameters are frozen, and the number of free ones, for AIC and BIC."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.learn.em.parameters import Parameters
from hyperdp.learn.families.family import Family, frozen_names


def frozen_in(names: Collection[str], given: Parameters) -> set[str]:
    """The argument `frozen`, checked against what is given."""
    known = ["initial", "transition", "emissions"] + ["durations"] * (given.durations is not None)
    frozen = set(frozen_names(names))
    for name in frozen:
        if name not in known:
            raise InputError(f"frozen holds {name!r}; it may hold {', '.join(known)}")
        if name == "initial" and given.stationary:
            raise InputError(
                "initial is 'stationary', so it follows the other parameters and cannot be frozen"
            )
        if name in given.unset:
            raise InputError(f"{name} is frozen, so all of it must be given")
    return frozen


def count_free(given: Parameters, fitted: Parameters, frozen: Collection[str]) -> int:
    n, has_durations = fitted.sizes["initial"], fitted.durations is not None
    by_default = n * (n - 1 - has_durations + (fitted.stop is not None))
    counts = {
        "initial": 0
        if given.stationary
        else _free_entries(np.ones(n) if given.initial is None else given.initial),
        "transition": by_default if given.transition is None else _free_entries(given.moves),
        "emissions": fitted.emissions.n_parameters - _given_zeros(given.emissions),
        "durations": 0 if fitted.durations is None else fitted.durations.n_parameters,
    }
    return sum(count for name, count in counts.items() if name not in frozen)


def _given_zeros(family: object) -> int:
    """How many of the probabilities that a family learns were given as 0."""
    if not isinstance(family, Family):
        return 0
    names = (x for x in family.parameters if family.domain_of(x).is_distribution and x not in family.frozen)
    return sum(int(np.count_nonzero(getattr(family, name) == 0)) for name in names)


def _free_entries(allowed: ArrayLike) -> int:
    """Degrees of freedom of rows that sum to 1 over their allowed entries."""
    return int(np.maximum(np.count_nonzero(allowed, axis=-1) - 1, 0).sum())
