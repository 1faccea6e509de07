"""The built-in families by name, and as plain records for files."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.learn.families.categorical import Categorical
from hyperdp.learn.families.durations import Durations
from hyperdp.learn.families.emissions import Emissions
from hyperdp.learn.families.gamma import Gamma
from hyperdp.learn.families.gaussian import Gaussian
from hyperdp.learn.families.lengths import (
    DiscreteGamma,
    DiscreteWeibull,
    Geometric,
    LogNormal,
    NegativeBinomial,
    ShiftedPoisson,
)
from hyperdp.learn.families.mixture import GaussianMixture
from hyperdp.learn.families.nonparametric import Nonparametric
from hyperdp.learn.families.poisson import Poisson

EMISSIONS: dict[str, Emissions] = {
    "gaussian": Gaussian(),
    "gaussian-full": Gaussian(covariance="full"),
    "categorical": Categorical(),
    "poisson": Poisson(),
    "gamma": Gamma(),
    "mixture": GaussianMixture(),
}
DURATIONS: dict[str, Durations] = {
    "nonparametric": Nonparametric(),
    "poisson": ShiftedPoisson(),
    "negative-binomial": NegativeBinomial(),
    "geometric": Geometric(),
    "lognormal": LogNormal(),
    "gamma": DiscreteGamma(),
    "weibull": DiscreteWeibull(),
}
# Fields added after format version 1. They are written only when set, so older records stay valid and keep
# their hashes.
OPTIONAL = {"max_shape"}
BUILT_IN: dict[str, Any] = {type(x).__name__: type(x) for x in (*EMISSIONS.values(), *DURATIONS.values())}


def emissions_named(name: str | Emissions) -> Emissions:
    """Looks up an emission family by name.

    Parameters
    ----------
    name : str or Emissions
        "gaussian", "gaussian-full", "mixture", "categorical", "poisson" or "gamma", or a family.

    Returns
    -------
    Emissions
        The family of this name, with no parameter set. A family is returned as it is.
    """
    return name if isinstance(name, Emissions) else _named("emissions", name, EMISSIONS)


def durations_named(name: str | Durations) -> Durations:
    """Looks up a duration family by name.

    Parameters
    ----------
    name : str or Durations
        "gamma", "weibull", "negative-binomial", "poisson", "geometric", "lognormal" or "nonparametric", or a
        family.

    Returns
    -------
    Durations
        The family of this name, with no parameter set. A family is returned as it is.
    """
    return name if isinstance(name, Durations) else _named("durations", name, DURATIONS)


def _named(what: str, name: Any, families: Mapping[str, Any]) -> Any:
    if not isinstance(name, str) or name not in families:
        near = difflib.get_close_matches(name.lower(), families, 1) if isinstance(name, str) else []
        hint = f" (did you mean {near[0]!r}?)" if near else ""
        raise InputError(
            f"{what} is {name!r}{hint}; it must be one of {', '.join(map(repr, families))}, "
            f"or an instance of hd.families.{what.title()}"
        )
    return families[name]


def to_record(family: Emissions | Durations) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Converts a family to plain data, for a file.

    Parameters
    ----------
    family : Emissions or Durations
        A built-in family.

    Returns
    -------
    header : dict
        Its name and its options, which JSON can hold.
    arrays : dict of ndarray
        Its arrays of floats, by name.
    """
    name = type(family).__name__
    if BUILT_IN.get(name) is not type(family):
        raise InputError(f"{name} is not a built-in family; a file holds no code, so it cannot be saved")
    values = {each.name: getattr(family, each.name) for each in dataclasses.fields(BUILT_IN[name])}
    values = {key: x for key, x in values.items() if x is not None or key not in OPTIONAL}
    for symbol in values.get("symbols") or ():
        if not isinstance(symbol, str | int | float):
            raise InputError(f"the symbol {symbol!r} cannot be saved; only strings and numbers can")
    arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    options = {key: list(x) if isinstance(x, tuple) else x for key, x in values.items() if key not in arrays}
    return {"family": name, "options": options}, arrays


def from_record(header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Rebuilds a family from plain data, with the same checks as its constructor.

    Parameters
    ----------
    header, arrays : mapping
        What `to_record` returned.

    Returns
    -------
    Emissions or Durations
        The family.
    """
    name = header.get("family") if isinstance(header, Mapping) else None
    if not isinstance(name, str) or name not in BUILT_IN:
        raise InputError(f"the record's family is {name!r}; it must be one of {', '.join(BUILT_IN)}")
    options = header.get("options")
    expected = sorted(each.name for each in dataclasses.fields(BUILT_IN[name]) if each.name not in OPTIONAL)
    found = (
        sorted(key for key in [*options, *arrays] if key not in OPTIONAL)
        if isinstance(options, Mapping)
        else None
    )
    if options is None or found != expected:
        raise InputError(f"the record of {name} holds {found}; it must hold {expected}")
    try:
        return BUILT_IN[name](**options, **arrays)
    except (TypeError, ValueError) as error:
        raise InputError(f"the record of {name} is not valid: {error}") from error
