"""What built-in families share: declared parameters that are checked, read-only, and unset or frozen."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.inputs import has_labels
from hyperdp.semirings.semiring import Floats, as_numbers

# An expected count below this is rounding error, and its state is unvisited.
UNVISITED = 1e-100
# Silences overflow in log densities. The query that uses one reports it, and names the frame.
may_overflow = np.errstate(over="ignore", invalid="ignore")


@dataclass(frozen=True)
class ParameterDomain:
    """The values that a parameter may take, and a transform to the real line for numerical M-steps."""

    wording: str
    holds: Callable[[Floats], Any]
    to_line: Callable[[Floats], Floats] = np.asarray
    from_line: Callable[[Floats], Floats] = np.asarray
    search: tuple[float, float] = (-np.inf, np.inf)

    @property
    def is_distribution(self) -> bool:
        return self.holds is _is_distribution


class AtBound(NamedTuple):
    """A state's parameter that the M-step clipped to a bound."""

    state: int
    what: str
    feature: int | None = None


def _is_distribution(x: Floats) -> Any:
    return (x >= 0) & (np.abs(np.minimum(np.abs(x), 2).sum(axis=-1, keepdims=True) - 1) < 1e-6)


DOMAINS = {
    "real": ParameterDomain("finite", np.isfinite),
    "positive": ParameterDomain("positive and finite", lambda x: x > 0, np.log, np.exp, (1e-9, 1e12)),
    "at least 1": ParameterDomain("at least 1 and finite", lambda x: x >= 1, np.log, np.exp, (1, 1e12)),
    "probability": ParameterDomain(
        "above 0 and below 1",
        lambda x: (x > 0) & (x < 1),
        lambda x: np.log(x) - np.log1p(-x),
        lambda x: 1 / (1 + np.exp(-x)),
        (1e-9, 1 - 1e-9),
    ),
    "fraction": ParameterDomain("at least 0 and below 1", lambda x: (x >= 0) & (x < 1)),
    "distribution": ParameterDomain("in a row of probabilities that sums to 1", _is_distribution),
}


def parameter(domain: str = "real", *, axes: int = 1, search: tuple[float, float] | None = None) -> Any:
    """Declares a learned parameter in the body of a family's class, with the states along its first axis.

    Parameters
    ----------
    domain : str, default "real"
        The values that it may take: "real", "positive" or "probability". Built-in families also use "at least
        1", "fraction" and "distribution".
    axes : int, default 1
        Its number of axes. A value with fewer gets trailing axes of size 1.
    search : (float, float), optional
        The bounds within which a numerical M-step stays. By default, those of the domain.

    Returns
    -------
    dataclasses.Field
        A field that defaults to None, which means that it is to be learned.
    """
    if domain not in DOMAINS:
        raise InputError(f"domain is {domain!r}; it must be one of {', '.join(map(repr, DOMAINS))}")
    values = dataclasses.replace(DOMAINS[domain], search=search or DOMAINS[domain].search)
    return field(default=None, metadata={"domain": values, "axes": axes})


def float_copy(name: str, value: Any) -> Floats:
    if has_labels(value):
        raise InputError(f"{name} has labels, which are not read: pass an array, in the model's order")
    try:
        return as_numbers(name, value).astype(np.float64)
    except OverflowError:
        raise InputError(f"{name} holds a number that is too large for a float") from None


def checked(name: str, value: Any, domain: ParameterDomain) -> Floats:
    """A read-only float copy of `value`, which must lie in `domain`."""
    array = float_copy(name, value)
    rows = array if array.ndim else array[None]
    valid = np.isfinite(rows) & domain.holds(rows)
    if np.count_nonzero(valid) < valid.size:
        at = np.argwhere(~valid)[0].tolist()
        raise InputError(f"{name}{at if array.ndim else ''} is {rows[*at]}; it must be {domain.wording}")
    array.flags.writeable = False
    return array


def frozen_names(frozen: Any) -> tuple[str, ...]:
    """The argument `frozen` as a tuple, from one name, several or None."""
    if isinstance(frozen, Iterable) and not isinstance(frozen, str):
        names = tuple(frozen)
    else:
        names = (frozen,) if frozen else ()
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"frozen is {frozen!r}; it must list the names of parameters")
    return names


def per_state(values: Any, like: Floats) -> Any:
    """`values` with trailing axes of size 1, so that it broadcasts against `like` from the left."""
    return values.reshape(values.shape + (1,) * (like.ndim - values.ndim))


def states_with(flags: Any) -> Any:
    return np.flatnonzero(flags.any(axis=1)) if np.count_nonzero(flags) else ()


def ratio(above: Floats, below: Floats, otherwise: Any = 0.0) -> Floats:
    """`above / below`, or `otherwise` where the count `below` is negligible."""
    visited = below > UNVISITED
    if np.count_nonzero(visited) == visited.size:
        return above / below
    return np.where(visited, above / np.where(visited, below, 1), otherwise)


def proportions(counts: Floats, old: Floats, smoothing: float = 0.0) -> Floats:
    """Each row of counts as a distribution. One with no counts is that of `old`, whose zeros stay zero."""
    is_visited = counts.sum(axis=-1, keepdims=True) > UNVISITED
    smoothed = counts + smoothing * (old > 0)
    return ratio(smoothed, smoothed.sum(axis=-1, keepdims=True) * is_visited, old)


def logarithm(x: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(x)


def draw_columns(probabilities: Floats, rows: Any, rng: np.random.Generator) -> NDArray[np.intp]:
    """One column for each of `rows`, drawn from that row of `probabilities`."""
    rows = np.asarray(rows)
    columns, uniform = np.zeros(rows.shape, np.intp), rng.random(rows.shape)
    for row, cumulative in enumerate(probabilities.cumsum(axis=1)):
        here = rows == row
        columns[here] = np.searchsorted(cumulative / cumulative[-1], uniform[here], side="right")
    return columns


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class _Record:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False, repr=False)(cls)


def _declared(family: Any) -> dict[str, Any]:
    return _declared_by(family.__class__)


@functools.lru_cache(256)
def _declared_by(kind: Any) -> dict[str, Any]:
    return {each.name: each.metadata for each in dataclasses.fields(kind) if "domain" in each.metadata}


class Family(_Record):
    """An immutable record. Each subclass is a dataclass, with `parameter()` for what is learned."""

    frozen: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        self._set("frozen", frozen_names(self.frozen))
        given = self._given()
        for name in given:
            value = checked(name, given[name], self.domain_of(name))
            axes = self._axes(name)
            if not 1 <= value.ndim <= axes or not value.size:
                raise InputError(
                    f"{name} has shape {value.shape}; it must have an entry for each state along its "
                    f"first axis, and at most {axes} {'axis' if axes == 1 else 'axes'}"
                )
            self._set(name, value.reshape(value.shape + (1,) * (axes - value.ndim)))
        self._agree("states", 0, *given)
        for name in self.frozen:
            if name not in self.parameters:
                raise InputError(
                    f"frozen names {name!r}; the parameters of {type(self).__name__} are "
                    f"{', '.join(map(repr, self.parameters))}"
                )
            if getattr(self, name) is None:
                raise InputError(f"{name} is frozen but has no value; give it one, or let it be learned")

    @property
    def parameters(self) -> dict[str, Any]:
        """Each parameter by name; None while it is unset."""
        return {name: getattr(self, name) for name in _declared(self)}

    @property
    def n_states(self) -> int | None:
        return next((len(x) for name in _declared(self) if (x := getattr(self, name)) is not None), None)

    @property
    def is_complete(self) -> bool:
        return all(getattr(self, name) is not None for name in _declared(self))

    @property
    def is_within_bounds(self) -> bool:
        """Whether no parameter lies beyond a floor or a ceiling that the M-step keeps to."""
        return True

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, for AIC and BIC. Frozen ones do not count."""
        self._require_complete()
        return sum(self.degrees_of_freedom(name) for name in self.parameters if name not in self.frozen)

    def degrees_of_freedom(self, name: str) -> int:
        """The number of free values in the parameter `name`. A row of probabilities has one fewer."""
        value = getattr(self, name)
        return int(value.size - (len(value) if self.domain_of(name).is_distribution else 0))

    def domain_of(self, name: str) -> ParameterDomain:
        """The values that the parameter `name` may take."""
        domain: ParameterDomain = _declared(self)[name]["domain"]
        return domain

    def replace(self, **changes: Any) -> Self:
        """A copy with some arguments changed.

        Parameters
        ----------
        **changes
            New values for the constructor's arguments.

        Returns
        -------
        Self
            A new family, checked as by the constructor.
        """
        return dataclasses.replace(self, **changes)

    def reordered(self, order: NDArray[np.intp]) -> Self:
        """A copy whose state k has the parameters of state `order[k]`."""
        return self.replace(**{name: value[order] for name, value in self._given().items()})

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            if not isinstance(value, np.ndarray):
                return repr(value) if np.size(value) <= 8 else f"<{len(value)} values>"
            if value.size > 8:
                return f"<{'×'.join(map(str, value.shape))}>"
            return "".join(
                np.array2string(value, separator=", ", formatter={"all": "{:.4g}".format}).split("\n")
            )

        fields = sorted(dataclasses.fields(self), key=lambda each: bool(each.kw_only))
        values = {each.name: (short(getattr(self, each.name)), repr(each.default)) for each in fields}
        shown = (f"{name}={value}" for name, (value, default) in values.items() if value != default)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _axes(self, name: str) -> int:
        return int(_declared(self)[name]["axes"])

    def _given(self) -> dict[str, Floats]:
        return {name: value for name, value in self.parameters.items() if value is not None}

    def _agree(self, what: str, axis: int, *names: str) -> None:
        sizes = {name: value.shape[axis] for name in names if (value := getattr(self, name)) is not None}
        if len(set(sizes.values())) > 1:
            found = " and ".join(f"{name} has {size}" for name, size in sizes.items())
            raise InputError(f"{type(self).__name__} needs one number of {what}, but {found}")

    def _require_states(self, count: int) -> None:
        if self.n_states not in (None, count):
            raise InputError(f"{type(self).__name__} has {self.n_states} states; the model has {count}")

    def _require_complete(self) -> None:
        if not self.is_complete:
            unset = " and ".join(name for name, value in self.parameters.items() if value is None)
            raise InputError(f"{type(self).__name__} has no {unset} yet; give a value, or fit the model")

    def _filled(self, **values: Any) -> Self:
        """A copy in which each of these parameters that is unset takes the given value."""
        return self.replace(**{name: value for name, value in values.items() if getattr(self, name) is None})

    def _learned(self, **values: Any) -> Self:
        """A copy with these new values, except for frozen parameters."""
        values = {name: value for name, value in values.items() if name not in self.frozen}
        if not type(self).__module__.startswith(__name__.rpartition(".")[0]):
            return self.replace(**values)  # a user's constructor may derive more from them
        # An M-step keeps every shape, and checking them again would take a sixth of a small fit.
        new = object.__new__(type(self))
        vars(new).update({name: getattr(self, name) for name in vars(type(self))["__dataclass_fields__"]})
        vars(new).update({name: checked(name, x, self.domain_of(name)) for name, x in values.items()})
        return new
