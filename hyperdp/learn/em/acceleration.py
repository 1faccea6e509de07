"""SQUAREM (Varadhan and Roland, 2008): from three successive iterates of EM, a leap to where they lead."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.em.parameters import FAMILIES, Parameters
from hyperdp.learn.families.catalogue import BUILT_IN
from hyperdp.learn.families.family import DOMAINS, ParameterDomain
from hyperdp.semirings.semiring import Floats

_SHORTEST_STEP, _LONGEST_STEP = 1.5, 256.0
_FURTHEST = 4.0
"""A leap moves a logarithm by at most this, since EM cannot revive a probability that has underflowed."""
_ROUNDING = 1e-9
"""A relative change below this may be rounding, and says nothing about the rate of convergence."""

Iterates = tuple[Parameters, Parameters, Parameters]
Key = tuple[str, str]
"""A family and the name of one of its parameters; or "" and the name of a table."""


def step_length(iterates: Iterates) -> float | None:
    """About 1 / (1 - the rate of convergence); None if a leap would gain little.

    It is the median over the coordinates, so that the data's units play no part. It is rounded to a power of
    √2, so that nor does the order in which counts were added up.
    """
    lengths = [np.zeros(0)]
    for first, second, third in _lines(iterates).values():
        change, bend = abs(second - first), abs(third - 2 * second + first)
        moves = change > _ROUNDING * abs(second)
        lengths.append(change[moves] / np.maximum(bend[moves], change[moves] / _LONGEST_STEP))
    every = np.concatenate(lengths)
    step = 2 ** (round(2 * float(np.log2(np.median(every)))) / 2) if len(every) else 0.0
    return step if step >= _SHORTEST_STEP else None


def extrapolated(iterates: Iterates, step: float) -> Parameters:
    """The leap. A family of the user's, or one that would leave its bounds, stays as in the last iterate."""
    last, found = iterates[-1], dict[str, dict[str, Floats]]()
    for (owner, name), (first, second, third) in _lines(iterates).items():
        value, domain = _values(last)[owner, name]
        leap = (step - 1) * (2 * (second - first) + (step + 1) * (third - 2 * second + first))
        if leap.any():
            found.setdefault(owner, {})[name] = _moved(value, leap, domain)
    changes: dict[str, Any] = found.pop("", {})
    if (moves := changes.pop("moves", None)) is not None:
        changes |= (
            {"transition": moves}
            if last.stop is None
            else {"transition": moves[:, :-1], "stop": moves[:, -1]}
        )
    for owner, values in found.items():
        try:
            family = getattr(last, owner).replace(**values)
        except InputError:
            continue
        changes |= {owner: family} if family.is_within_bounds else {}
    return dataclasses.replace(last, **changes).balanced()


def _moved(value: Floats, leap: Floats, domain: ParameterDomain) -> Floats:
    if domain.to_line is not np.asarray or domain.is_distribution:
        leap = leap.clip(-_FURTHEST, _FURTHEST)
    if not domain.is_distribution:
        return np.where(leap != 0, domain.from_line(domain.to_line(value) + leap).clip(*domain.search), value)
    shares = value * np.exp(leap)
    return np.asarray(shares / np.maximum(shares.sum(axis=-1, keepdims=True), np.finfo(float).tiny))


def _values(parameters: Parameters) -> dict[Key, tuple[Floats, ParameterDomain]]:
    assert parameters.initial is not None
    tables = {"initial": parameters.initial, "moves": parameters.moves}
    found = {("", name): (table, DOMAINS["distribution"]) for name, table in tables.items()}
    for owner in FAMILIES:
        if type(family := getattr(parameters, owner)) in BUILT_IN.values():
            found |= {(owner, name): (x, family.domain_of(name)) for name, x in family.parameters.items()}
    return found


def _lines(iterates: Iterates) -> dict[Key, Floats]:
    """Each parameter's three values, on the real line. A probability of 0 counts as one that never moves."""
    each, found = [*map(_values, iterates)], {}
    for key, (_, domain) in each[0].items():
        values = np.array([x[key][0] for x in each])
        if domain.is_distribution:
            found[key] = np.log(np.where(values.all(axis=0), values, 1.0))
        else:
            found[key] = domain.to_line(values)
    return found
