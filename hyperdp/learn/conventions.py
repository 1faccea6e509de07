"""scikit-learn's protocol for settings, without importing it."""

from __future__ import annotations

import inspect
import numbers
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError

_HMMLEARN = {"startprob_": "initial_", "transmat_": "transition_"} | dict.fromkeys(
    ("means_", "covars_", "emissionprob_", "lambdas_", "weights_"), "emissions_"
)


class NotFittedError(InputError, AttributeError):
    """As in scikit-learn, `hasattr` is false for what only a fitted model has."""


class Conventions:
    """A constructor stores its arguments untouched, under their own names; `fit` checks them."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := sorted(params.keys() - known.keys()):
            raise InputError(
                f"{type(self).__name__} has no setting {unknown[0]!r}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _HMMLEARN:
            raise InputError(f"{name} is hmmlearn's name, and would have no effect; set {_HMMLEARN[name]}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = (f"{k}={x!r}" for k, x in self.get_params().items() if repr(x) != repr(defaults[k].default))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(one_d_array=True, allow_nan=True)
        return Tags("density_estimator", TargetTags(required=False), input_tags=inputs)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state is {random_state!r}; it must be a seed, a generator or None"
        ) from None


def seed_of(random_state: Any) -> tuple[int, bool]:
    """One number for all the chance in a fit, and whether another call would find the same one."""
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state), True
    moving = np.random.Generator | np.random.BitGenerator | np.random.RandomState | None
    return int(generator(random_state).integers(2**63)), not isinstance(random_state, moving)
