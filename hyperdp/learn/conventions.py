"""scikit-learn's protocols for parameters and metadata routing. It is imported only when it calls them."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import numbers
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.learn.families import durations_named, emissions_named

_HMMLEARN = {"startprob_": "initial_", "transmat_": "transition_"} | dict.fromkeys(
    ("means_", "covars_", "emissionprob_", "lambdas_", "weights_"), "emissions_"
)
_FAMILIES = {"emissions": emissions_named, "durations": durations_named}
_TAKE_LENGTHS = ("fit", "score", "predict", "predict_proba")
_UNLESS_ROUTED = "unless metadata routing is on: call sklearn.set_config(enable_metadata_routing=True)"


class NotFittedError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` is false for fitted attributes, as in scikit-learn."""


class Conventions:
    """A constructor stores its arguments untouched, under their own names; `fit` checks them."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the arguments of each family that is given as an object, under names such as
            `emissions__covariance`.

        Returns
        -------
        dict
            The values by name.
        """
        params = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        for name in _FAMILIES if deep else ():
            params |= {f"{name}__{key}": x for key, x in _arguments(params.get(name)).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Changes the constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        **params
            New values by name. A nested one, such as `emissions__covariance`, replaces the family with a
            changed copy.

        Returns
        -------
        Self
            This model.
        """
        known = self.get_params(deep=False)
        new = {name: value for name, value in params.items() if name in known}
        nested: dict[str, dict[str, Any]] = {}
        for name in sorted(params.keys() - known.keys()):
            family, _, key = name.partition("__")
            if family not in known or family not in _FAMILIES:
                raise InputError(f"{type(self).__name__} has no setting {name!r}; it has {', '.join(known)}")
            nested.setdefault(family, {})[key] = params[name]
        for name, changes in nested.items():
            new[name] = _changed(name, _FAMILIES[name]((known | new)[name]), changes)
        vars(self).update(new)
        return self

    def get_metadata_routing(self) -> Any:
        """The metadata that scikit-learn should route here.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            By default it requests `lengths` for each method that takes it.
        """
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):  # the name under which `clone` copies it
            return get_routing_for_object(vars(self)["_metadata_request"])
        request = MetadataRequest(owner=type(self).__name__)
        for method in _TAKE_LENGTHS:
            getattr(request, method).add_request(param="lengths", alias=True)
        request.fit.add_request(param="checkpoint", alias=None)
        # A pipeline always routes sample_weight. Declared so, None passes and weights are refused.
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def _set_request(self, method: str, **aliases: bool | str | None) -> Self:
        """As in scikit-learn: True, False, None, or the name under which the metadata is passed."""
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name in ("X", "y") or name not in inspect.signature(getattr(self, method)).parameters:
                raise InputError(f"{type(self).__name__}.{method} takes no metadata named {name!r}")
            getattr(request, method).add_request(param=name, alias=alias)
        vars(self)["_metadata_request"] = request
        return self

    set_fit_request = functools.partialmethod(_set_request, "fit")
    set_score_request = functools.partialmethod(_set_request, "score")
    set_predict_request = functools.partialmethod(_set_request, "predict")
    set_predict_proba_request = functools.partialmethod(_set_request, "predict_proba")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _HMMLEARN:
            raise InputError(f"{name} is hmmlearn's name, and would have no effect; set {_HMMLEARN[name]}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        params = self.get_params(deep=False)
        shown = (f"{k}={x!r}" for k, x in params.items() if repr(x) != repr(defaults[k].default))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(one_d_array=True, allow_nan=True)
        return Tags("density_estimator", TargetTags(required=False), input_tags=inputs)


def refuse_dropped_lengths() -> None:
    """Raises if `Pipeline.score` was given lengths and called `score` without them.

    With metadata routing off, `Pipeline.score` accepts any keyword and passes none on.
    """
    params = (pair for names in _callers("Pipeline.score") for pair in names.get("params", {}).items())
    if any(name.endswith("lengths") and x is not None for name, x in params) and not _is_routing():
        raise InputError(f"Pipeline.score drops lengths {_UNLESS_ROUTED}")


def refuse_scored_padding() -> None:
    """Raises if a padded batch is being cross-validated, and its padding would be scored as data."""
    if _callers("_fit_and_predict"):
        raise InputError("cross_val_predict gives predict no lengths: pass a list of sequences")
    if _callers("_fit_and_score") and not _is_routing():
        raise InputError(f"cross-validation gives score no lengths {_UNLESS_ROUTED}")


def _callers(name: str) -> list[dict[str, Any]]:
    """The locals of each call of this scikit-learn function on the stack. Nothing else reveals them."""
    found, frame = [], inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_qualname == name and frame.f_globals["__name__"].startswith("sklearn."):
            found.append(frame.f_locals)
        frame = frame.f_back
    return found


def _is_routing() -> bool:
    from sklearn import get_config

    return bool(get_config()["enable_metadata_routing"])


def _arguments(family: Any) -> dict[str, Any]:
    fields = dataclasses.fields(family) if dataclasses.is_dataclass(family) else ()
    return {field.name: getattr(family, field.name) for field in fields if field.init}


def _changed(name: str, family: Any, changes: dict[str, Any]) -> Any:
    known = _arguments(family)
    if unknown := sorted(changes.keys() - known.keys()):
        has = f"has {', '.join(known)}" if known else "is not a dataclass, so replace it whole"
        raise InputError(f"there is no setting '{name}__{unknown[0]}'; {type(family).__name__} {has}")
    return dataclasses.replace(family, **changes)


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
    """An integer seed for the whole fit, and whether the same `random_state` would give it again."""
    if isinstance(random_state, numbers.Integral) and int(random_state) >= 0:
        return int(random_state), True
    moving = np.random.Generator | np.random.BitGenerator | np.random.RandomState | None
    return int(generator(random_state).integers(2**63)), not isinstance(random_state, moving)
