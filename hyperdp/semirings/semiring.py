"""What a semiring declares, and the view of it that kernels use."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp import jit
from hyperdp.errors import InputError
from hyperdp.inputs import as_array, is_tabular
from hyperdp.limits import require_memory

Weight: TypeAlias = tuple[jit.Value, ...]
"""A semiring's value inside a kernel: one float for each plane of storage."""

Floats: TypeAlias = NDArray[np.float64]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Computation: TypeAlias = Callable[["Semiring", Arrays], NDArray[Any]]


_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_AS_KERNELS_READ = 0x101  # NumPy's flags for contiguous and aligned
_REAL = (int, float, np.integer, np.floating, np.bool_)


class Domain(NamedTuple):
    """The valid values of a semiring. NaN is never valid.

    Attributes
    ----------
    low, high : float
        The least and the greatest value, both included.
    whole : bool
        Whether only whole numbers are valid.
    description : str
        How error messages describe a valid value. By default, by its range.
    """

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    description: str = ""

    def holds(self, x: Any, floor: Callable[[Any], Any] = np.floor) -> Any:
        """Test which values are valid.

        Parameters
        ----------
        x : ndarray or jit.Value
            An array, or a SIMD value within a kernel.
        floor : callable
            The floor function for that kind of value.

        Returns
        -------
        ndarray or jit.Value
            True for each element that is valid.
        """
        within = (x >= self.low) & (x <= self.high)
        return within & (floor(x) == x) if self.whole else within

    def __str__(self) -> str:
        return self.description or f"{'a whole' if self.whole else 'a'} number from {self.low} to {self.high}"


@dataclass(frozen=True, eq=False, repr=False)
class Semiring:
    """A commutative semiring whose values are floats, or tuples of floats.

    Parameters
    ----------
    name : str
        What messages call it.
    zero, one : float or tuple of float
        The identities of `plus` and of `times`.
    plus, times : callable
        Ordinary Python functions of two values, which numba compiles.
    selective : bool, default False
        Whether `plus` always returns one of its arguments. If so, `best_path` applies.
    lanes : bool, default False
        Whether both functions use only arithmetic and the functions of `hyperdp.jit`. If so, they run on
        eight values at a time.
    domain : Domain, optional
        The valid values; others are refused. By default, all but NaN.

    Examples
    --------
    >>> Widest = Semiring("Widest", zero=0.0, one=math.inf, plus=max, times=min, selective=True)
    """

    name: str
    _: KW_ONLY
    zero: float | tuple[float, ...]
    one: float | tuple[float, ...]
    plus: Callable[..., Any]
    times: Callable[..., Any]
    selective: bool = False
    lanes: bool = False
    domain: Domain = Domain()  # noqa: RUF009

    cacheable: ClassVar[bool] = False
    """Whether its kernels may be cached on disk, under its name."""
    has_cutoff: ClassVar[bool] = False
    """Whether `negligible` is defined, so that a running product may stop early."""

    is_positive_sum: ClassVar[bool] = False
    """Whether weights are (mantissa, exponent) pairs, never negative, under the usual plus and times."""

    storage: ClassVar[Literal["f64", "s32"]] = "f64"
    """The type of the first plane of storage."""

    of_score: ClassVar[tuple[str, ...]] = ()
    """How a computed log score becomes a value: one role for each part; see `kernels/cursor.py`.

    If it is empty, a computed score weighs one, or zero if it forbids the edge.
    """

    def __post_init__(self) -> None:
        if np.shape(self.zero) != np.shape(self.one) or np.ndim(self.zero) > 1:
            raise InputError(f"{self}: zero and one must both be numbers, or tuples of one length")
        if not (callable(self.plus) and callable(self.times)):
            raise InputError(f"{self}: plus and times must be functions of two values")

    def __repr__(self) -> str:
        return self.name

    # Arrays, on the way into and out of a pass.

    @functools.cached_property
    def value_shape(self) -> tuple[int, ...]:
        """The trailing axes that hold one value: () for floats, (k,) for tuples."""
        return np.shape(self.zero)

    @functools.cached_property
    def parts(self) -> int:
        """The number of floats in one value."""
        return math.prod(self.value_shape)

    def check(self, name: str, values: NDArray[Any], used: ArrayLike = True) -> None:
        """Check that an array holds valid values.

        Parameters
        ----------
        name : str
            What the error calls the array.
        values : ndarray
            The values.
        used : array_like of bool, optional
            Which entries to check. By default, all.

        Raises
        ------
        InputError
            For the first entry that is used and lies outside the domain.
        """
        # In a narrower float, the domain's bounds would round to infinity.
        with np.errstate(invalid="ignore"):
            wrong = ~self.domain.holds(as_float64(values)) & np.asarray(used)
        if wrong.any():
            raise InputError(f"{first_entry(name, values, wrong)}; it must be {self.domain}")

    def is_nonzero(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Test which values differ from the semiring's zero.

        Parameters
        ----------
        values : ndarray
            Values, whose trailing axes are `value_shape`.

        Returns
        -------
        ndarray of bool
            One entry for each value.
        """
        differs = np.asarray(values != np.asarray(self.zero))
        return np.asarray(differs.any(axis=-1)) if self.value_shape else differs

    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        """Run a pass. A subclass overrides this to check or convert the result, or to run several.

        Parameters
        ----------
        compute : callable
            The pass, as `compute(semiring, arrays)`.
        arrays : mapping of str to ndarray
            Its inputs.

        Returns
        -------
        ndarray
            The result, in the dtype that users get.
        """
        return compute(self, arrays)

    # Weights, inside a kernel.

    @property
    def planes(self) -> int:
        """The number of floats that kernels store for one weight."""
        return self.parts

    @property
    def parameter(self) -> int:
        """A number that kernels read at run time and hand to `within_kernel`."""
        return 0

    @property
    def family(self) -> Semiring:
        """The semiring whose kernels this one shares; they differ in `parameter` alone."""
        return self

    def within_kernel(self, parameter: jit.Value) -> Semiring:
        """The semiring as a kernel uses it, given the run-time value of `parameter`."""
        return self

    def zeros(self) -> Weight:
        """The semiring's zero as a kernel weight."""
        return tuple(jit.constant(float(x)) for x in np.ravel(self.zero))

    def ones(self) -> Weight:
        """The semiring's one as a kernel weight."""
        return tuple(jit.constant(float(x)) for x in np.ravel(self.one))

    def lift(self, value: Weight) -> Weight:
        """Convert a user's value to the form that kernels store. Override it to change that form.

        Parameters
        ----------
        value : tuple of jit.Value
            The `parts` floats of one value.

        Returns
        -------
        tuple of jit.Value
            The `planes` floats of one weight.
        """
        return value

    def lower(self, weight: Weight) -> Weight:
        """Convert a kernel weight to a user's value: the inverse of `lift`.

        Parameters
        ----------
        weight : tuple of jit.Value
            The `planes` floats of one weight.

        Returns
        -------
        tuple of jit.Value
            The `parts` floats of one value.
        """
        return weight

    def lower_apart(self, weight: Weight) -> tuple[jit.Operand, Weight]:
        """`lower`, split into a whole number and a remainder where one float would lose digits."""
        return 0.0, self.lower(weight)

    def normalise(self, weight: Weight) -> Weight:
        """Put a weight in canonical form. Kernels do so before they store one, and within long products.

        Parameters
        ----------
        weight : tuple of jit.Value
            The result of `add` or `multiply`.

        Returns
        -------
        tuple of jit.Value
            The same weight, in the one form that `same` can compare.
        """
        return weight

    def add(self, x: Weight, y: Weight) -> Weight:
        """Emit `plus` for two kernel weights."""
        return self._apply("plus", x, y)

    def multiply(self, x: Weight, y: Weight) -> Weight:
        """Emit `times` for two kernel weights."""
        return self._apply("times", x, y)

    def sum(self, terms: Sequence[Weight]) -> Weight:
        """The sum of kernel weights, as a balanced tree, so that the processor can overlap the additions."""
        if len(terms) <= 1:
            return terms[0] if terms else self.zeros()
        half = len(terms) // 2
        return self.add(self.sum(terms[:half]), self.sum(terms[half:]))

    def product(self, factors: Sequence[Weight]) -> Weight:
        """The product from left to right. Every pass must round alike, or ties would break differently."""
        result = factors[0] if factors else self.ones()
        for count, factor in enumerate(factors[1:], 1):
            result = self.multiply(result if count % 64 else self.normalise(result), factor)
        return result

    def same(self, x: Weight, y: Weight) -> jit.Value:
        """Whether two normalised weights are equal."""
        return functools.reduce(operator.and_, (a.equals(b) for a, b in zip(x, y, strict=True)))

    def negligible(self, bound: Weight, total: Weight, run: Weight, terms: jit.Value) -> jit.Value:
        """The cut-off test: whether adding any weight up to `bound` leaves `total` unchanged.

        `run` is the running product within the bound, and `terms` its number of factors, for a rounding
        margin.
        """
        raise NotImplementedError

    # k-best. A loss says how far a weight falls short of the best one; the loss of zero is infinite.

    def loss(self, best: Weight, other: Weight) -> jit.Value:
        """How far the weight `other` falls short of `best`. k-best lists are ordered by it."""
        raise InputError(f"k-best must order the values of {self}; it can for the built-in semirings")

    def least_loss(self, best: float) -> float:
        """The loss of the best derivation, whose weight is `best`."""
        return 0.0

    def add_losses(self, total: Any, loss: Any) -> Any:
        """The loss of a derivation of loss `total`, after one more detour."""
        return total + loss

    def loss_within(self, total: float, cutoff: float) -> float:
        """A pruning limit: a detour that loses this much or more takes `total` to `cutoff` or beyond."""
        return (cutoff - total) * (1 + 1e-9) + 1e-9 * cutoff if total < cutoff else -math.inf

    def after_loss(self, best: Any, loss: Any) -> Any:
        """The weight of a derivation that falls short of `best` by `loss`."""
        return best - loss

    def _apply(self, name: str, x: Weight, y: Weight) -> Weight:
        operation, packed = getattr(self, name), self.planes > 1 or bool(self.value_shape)
        if not self.lanes:
            return jit.call_python(f"{self}'s {name}", operation, x, y, packed)
        result = operation(x, y) if packed else (operation(x[0], y[0]),)
        return tuple(jit.constant(part if isinstance(part, jit.Value) else float(part)) for part in result)


def as_numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    """`values` as an array of real numbers, without a copy where it already is one."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values.view()  # a view, so that the caller cannot change its shape or strides
    try:
        array = as_array(values, name) if is_tabular(values) else np.asarray(values)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if has_masked(values, array.ndim):
        raise InputError(f"{name} has masked entries; fill them first, with -inf to forbid a log score")
    if (
        array.dtype.kind == "f"
        and isinstance(values, list | tuple)
        and np.abs(array[np.isfinite(array)]).max(initial=0) >= 2**53
    ):
        exact = np.array(values, object)  # NumPy has rounded any large integers, but counts are exact
        array = exact if any(isinstance(x, int) and abs(x) > 2**53 for x in exact.flat) else array
    if array.dtype.kind in "fiub":
        return array.view()
    if array.dtype.kind != "O":
        raise InputError(f"{name} has dtype {array.dtype}; it must be a dense array of real numbers")
    wrong = np.reshape([not isinstance(x, _REAL) for x in array.flat], array.shape)
    if wrong.any():
        found = first_entry(name, array, wrong) if array.ndim else f"{name} is a {type(values).__name__}"
        raise InputError(f"{found}; {name} must be a dense array of real numbers")
    return array


def has_masked(values: Any, axes: int) -> bool:
    """Whether any entry is masked. It looks inside lists, since NumPy drops the masks of their arrays."""
    if axes > 1 and isinstance(values, list | tuple):
        return any(has_masked(x, axes - 1) for x in values if axes > 2 or type(x) is not list)
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def first_entry(name: str, values: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    """The start of an error about the first entry that is `wrong`."""
    index = np.unravel_index(wrong.argmax(), values.shape)
    where, value = f"[{', '.join(map(str, index))}]" if index else "", values[index]
    return f"{name}{where} is {value if isinstance(value, _REAL) else repr(value)!s}"


def as_float64(values: Any) -> NDArray[np.float64]:
    """As float64, copied only if needed. A long double or a Python integer out of range becomes infinite."""
    array = np.asarray(values)
    if array.dtype.char not in "gO":
        return array.astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            return array.astype(np.float64)
        except OverflowError:
            most = sys.float_info.max
            return np.select([array > most, array < -most], [np.inf, -np.inf], array).astype(np.float64)


def as_floats(values: NDArray[Any]) -> NDArray[Any]:
    """`values` as kernels read them: contiguous float64 or float32 in native byte order."""
    kind = _FLOAT32 if values.dtype is _FLOAT32 else _FLOAT64
    if values.dtype is kind and values.flags.num & _AS_KERNELS_READ == _AS_KERNELS_READ:
        return values
    require_memory(values.size, kind.itemsize, "a copy of {} scores as contiguous floats")
    return np.array(as_float64(values) if values.dtype.char in "gO" else values, kind, order="C")


def as_whole(values: NDArray[Any]) -> NDArray[np.int64]:
    """A copy as int64. An entry that is not a whole number becomes -2**53, which no index check accepts."""
    if values.dtype.kind == "i":
        return values.astype(np.int64, order="C")
    wide = as_float64(values)
    return np.where((abs(wide) <= 2**53) & (np.floor(wide) == wide), wide, -(2**53)).astype(
        np.int64, order="C"
    )
