"""Tests a semiring against the laws that the passes rely on."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError
from hyperdp.semirings.arrays import Operation, accumulate
from hyperdp.semirings.semiring import Semiring, as_float64, as_numbers


def check_semiring(semiring: Semiring, values: ArrayLike | None = None, *, tolerance: float = 1e-9) -> None:
    """Test a semiring against the laws that the passes rely on.

    Every triple of `values`, zero and one is tried in the compiled code that the passes run.

    Parameters
    ----------
    semiring : Semiring
        The semiring to test.
    values : array_like, optional
        The values to try. By default, a fixed sample of the semiring's domain.
    tolerance : float, default 1e-9
        The relative and absolute tolerance of each comparison.

    Raises
    ------
    InputError
        Naming the first law that fails, and the values that break it.

    Examples
    --------
    >>> check_semiring(Semiring("Widest", zero=0.0, one=np.inf, plus=max, times=min, selective=True))
    """
    given = _sample(semiring) if values is None else as_float64(as_numbers("values", values))
    if given.ndim == 0 or given.shape[1:] != semiring.value_shape:
        raise InputError(
            f"values has shape {given.shape}; it must list values of shape {semiring.value_shape}"
        )
    semiring.check("values", given)
    pool = np.concatenate([given, [semiring.zero, semiring.one]])
    a, b, c = pool[np.indices((len(pool),) * 3).reshape(3, -1)]
    zero, one = np.broadcast_to(semiring.zero, a.shape), np.broadcast_to(semiring.one, a.shape)

    def apply(operation: Operation, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        rows = np.arange(len(x))
        return accumulate(semiring, operation, np.concatenate([x, y]), rows, rows + len(x))[: len(x)]

    def plus(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        return apply("plus", x, y)

    def times(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        return apply("times", x, y)

    def close(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.isclose(x, y, rtol=tolerance, atol=tolerance).reshape(len(x), -1).all(axis=1))

    laws = {
        "a + zero = a": close(plus(a, zero), a),
        "a * one = a": close(times(a, one), a),
        "a * zero = zero": close(times(a, zero), zero),
        "a + b = b + a": close(plus(a, b), plus(b, a)),
        "a * b = b * a": close(times(a, b), times(b, a)),
        "(a + b) + c = a + (b + c)": close(plus(plus(a, b), c), plus(a, plus(b, c))),
        "(a * b) * c = a * (b * c)": close(times(times(a, b), c), times(a, times(b, c))),
        "a * (b + c) = a * b + a * c": close(times(a, plus(b, c)), plus(times(a, b), times(a, c))),
    }
    if semiring.selective:
        laws["a + b is a or b (selective)"] = close(plus(a, b), a) | close(plus(a, b), b)
    for law, holds in laws.items():
        if not holds.all():
            row = holds.argmin()
            witness = ", ".join(
                f"{name} = {x[row].tolist()}" for name, x in zip("abc", (a, b, c), strict=True)
            )
            raise InputError(f"{semiring} breaks the law {law} for {witness}")


def _sample(semiring: Semiring) -> NDArray[Any]:
    """Ten values from the domain, none negative unless it has no others."""
    low, high, whole, _ = semiring.domain
    start = max(low, min(0.0, high - 4) if high <= 0 else 0.0)
    values = np.random.default_rng(0).uniform(start, min(high, start + 4), (10, *semiring.value_shape))
    return values.round() if whole else values
