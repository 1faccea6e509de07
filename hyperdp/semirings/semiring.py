"""What a semiring declares, and the view of it that kernels use."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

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
    """The valid values of a semiring: `low` to `high`, whole numbers only if `whole`, and never NaN."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    description: str = ""

    def holds(self, x: Any, floor: Callable[[Any], Any] = np.floor) -> Any:
        """Elementwise, for an array or for a kernel's lanes."""
        within = (x >= self.low) & (x <= self.high)
        return within & (floor(x) == x) if self.whole else within

    def __str__(self) -> str:
        return self.description or f"{'a whole' if self.whole else 'a'} number from {self.low} to {self.high}"


@dataclass(frozen=True, eq=False, repr=False)
class Semiring:
    """A commutative semiring whose values are floats, or tuples of floats.

    `plus` and `times` are ordinary Python functions of two values, which numba compiles.
    Declare `selective` if `plus` always returns one of its arguments: then `best_path` applies.
    Declare `lanes` if both use only arithmetic and the functions of `hyperdp.jit`: then they run
    eight at a time.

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
    has_cutoff: ClassVar[bool] = False
    """Whether `negligible` is defined, so that a running product may stop early."""

    is_positive_sum: ClassVar[bool] = False
    """Whether weights are (mantissa, exponent) pairs, never negative, under the usual plus and times."""

    of_score: ClassVar[tuple[str, ...]] = ()
    """What each part of a value is, for a log score that a kernel computes; see `kernels/cursor.py`.

    With none, such a score weighs one unless it forbids.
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
        """The floats in one value."""
        return math.prod(self.value_shape)

    def check(self, name: str, values: NDArray[Any], used: ArrayLike = True) -> None:
        """Raise for the first entry that is used and lies outside the domain."""
        # In a narrower float, the domain's bounds would round to infinity.
        with np.errstate(invalid="ignore"):
            wrong = ~self.domain.holds(as_float64(values)) & np.asarray(used)
        if wrong.any():
            raise InputError(f"{first_entry(name, values, wrong)}; it must be {self.domain}")

    def is_nonzero(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        differs = np.asarray(values != np.asarray(self.zero))
        return np.asarray(differs.any(axis=-1)) if self.value_shape else differs

    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        """The result of a computation over these arrays, in the dtype that users get."""
        return compute(self, arrays)

    # Weights, inside a kernel.

    @property
    def planes(self) -> int:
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
        return self

    def zeros(self) -> Weight:
        return tuple(jit.constant(float(x)) for x in np.ravel(self.zero))

    def ones(self) -> Weight:
        return tuple(jit.constant(float(x)) for x in np.ravel(self.one))

    def lift(self, value: Weight) -> Weight:
        """A user's value in the form that kernels store."""
        return value

    def lower(self, weight: Weight) -> Weight:
        return weight

    def lower_apart(self, weight: Weight) -> tuple[jit.Operand, Weight]:
        """A whole number and a value that add up to the lowered weight, where one float would lose digits."""
        return 0.0, self.lower(weight)

    def normalise(self, weight: Weight) -> Weight:
        """The one stored form of a weight. Long products must be settled now and then."""
        return weight

    def add(self, x: Weight, y: Weight) -> Weight:
        return self._apply("plus", x, y)

    def multiply(self, x: Weight, y: Weight) -> Weight:
        return self._apply("times", x, y)

    def sum(self, terms: Sequence[Weight]) -> Weight:
        """Added as a balanced tree, so that the additions overlap."""
        if len(terms) <= 1:
            return terms[0] if terms else self.zeros()
        half = len(terms) // 2
        return self.add(self.sum(terms[:half]), self.sum(terms[half:]))

    def product(self, factors: Sequence[Weight]) -> Weight:
        """Multiplied from left to right: every pass must round alike, or ties would break differently."""
        result = factors[0] if factors else self.ones()
        for count, factor in enumerate(factors[1:], 1):
            result = self.multiply(result if count % 64 else self.normalise(result), factor)
        return result

    def same(self, x: Weight, y: Weight) -> jit.Value:
        """Whether two settled weights are equal."""
        return functools.reduce(operator.and_, (a.equals(b) for a, b in zip(x, y, strict=True)))

    def negligible(self, bound: Weight, total: Weight, run: Weight, terms: jit.Value) -> jit.Value:
        """Whether adding up to `bound` leaves `total` as it is. `run` is a product of `terms` factors."""
        raise NotImplementedError

    # Ranking. A loss says by how much a weight falls short of the best one; that of zero is infinite.

    def loss(self, best: Weight, other: Weight) -> jit.Value:
        raise InputError(f"k-best must order the values of {self}; it can for the built-in semirings")

    def least_loss(self, best: float) -> float:
        return 0.0

    def add_losses(self, total: Any, loss: Any) -> Any:
        return total + loss

    def loss_within(self, total: float, cutoff: float) -> float:
        """No loss of this or more, added to `total`, stays below `cutoff`."""
        return (cutoff - total) * (1 + 1e-9) + 1e-9 * cutoff if total < cutoff else -math.inf

    def after_loss(self, best: Any, loss: Any) -> Any:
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
        return values.view()  # our own shape and strides, whatever the caller does to theirs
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
    """NumPy drops the masks of the arrays in a list, so this looks inside."""
    if axes > 1 and isinstance(values, list | tuple):
        return any(has_masked(x, axes - 1) for x in values if axes > 2 or type(x) is not list)
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def first_entry(name: str, values: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    """The start of an error about the first entry that is `wrong`."""
    index = np.unravel_index(wrong.argmax(), values.shape)
    where, value = f"[{', '.join(map(str, index))}]" if index else "", values[index]
    return f"{name}{where} is {value if isinstance(value, _REAL) else repr(value)!s}"


def as_float64(values: Any) -> NDArray[np.float64]:
    """Without a copy where none is needed. A long double or a Python integer beyond the range is infinite."""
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
    """A copy as int64. An entry that is no whole number becomes far too negative for any index."""
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    wide = as_float64(values)
    return np.where((abs(wide) <= 2**53) & (np.floor(wide) == wide), wide, -(2**53)).astype(np.int64)
