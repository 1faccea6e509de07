"""Exact counting: in floats while they are exact, then modulo primes."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.semirings import scaled
from hyperdp.semirings.builtin import Builtin, Log, Real
from hyperdp.semirings.scaled import Scaled
from hyperdp.semirings.semiring import Arrays, Computation, Domain, Semiring, Weight

_EXACT = 2**53
_PRIME_LIMIT = 2**26  # the product of two residues is still an exact float


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Residues(Builtin):
    """Integers modulo a prime. The prime is a run-time parameter, so all primes share their kernels."""

    modulus: Any = 0

    @property
    def parameter(self) -> int:
        return int(self.modulus)

    @property
    def family(self) -> Semiring:
        return _RESIDUES

    def within_kernel(self, parameter: jit.Value) -> Semiring:
        return dataclasses.replace(self, modulus=parameter.to_float())

    def add(self, x: Weight, y: Weight) -> Weight:
        return self._reduced(super().add(x, y)[0])

    def multiply(self, x: Weight, y: Weight) -> Weight:
        return self._reduced(super().multiply(x, y)[0])

    def _reduced(self, x: jit.Value) -> Weight:
        return (x - jit.nearest(x * (1.0 / self.modulus)) * self.modulus,)


_RESIDUES = _Residues(
    "Residues", zero=0.0, one=1.0, plus=lambda x, y: x + y, times=lambda x, y: x * y, lanes=True
)


def _primes() -> Iterator[int]:
    divisors = np.arange(3, math.isqrt(_PRIME_LIMIT) + 1, 2)
    return (n for n in range(_PRIME_LIMIT - 1, divisors[-1], -2) if (n % divisors).all())


def _each(function: Any, values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.frompyfunc(function, 1, 1)(values))


def _whole(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.int64) if values.max(initial=0) < _EXACT else _each(int, values)


def _logs(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype == object:
        return _each(lambda n: math.log(n) if n else -math.inf, values)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


class _Counting(Scaled):
    def evaluate(self, compute: Computation, arrays: Arrays) -> NDArray[Any]:
        for name, values in arrays.items():
            self.check(
                name, _each(self._comparable, values).astype(float) if values.dtype == object else values
            )
        if all(values.max(initial=0) < _EXACT for values in arrays.values()):
            counts = compute(Real, arrays)
            if counts.max(initial=0) < _EXACT:
                return counts.astype(np.int64)
        return self._by_residues(compute, {name: _whole(values) for name, values in arrays.items()})

    @staticmethod
    def _comparable(x: float) -> float:
        return min(x, _EXACT) if isinstance(x, int) else x

    @staticmethod
    def _by_residues(compute: Computation, arrays: Arrays) -> NDArray[Any]:
        """Exact counts as Python integers, by the Chinese remainder theorem."""
        logs = {name: _logs(values) for name, values in arrays.items()}
        sizes = compute(Log, logs)
        bits = max(sizes.max(initial=0), 0) / math.log(2) + 2
        counts, modulus, primes = np.zeros(sizes.size, object), 1, _primes()
        while modulus.bit_length() < bits:
            prime = next(primes)
            ring = dataclasses.replace(_RESIDUES, modulus=prime)
            residues = compute(ring, {name: np.asarray(x % prime) for name, x in arrays.items()})
            gap = residues.ravel().astype(np.int64) - counts % prime
            counts, modulus = counts + gap * pow(modulus, -1, prime) % prime * modulus, modulus * prime
        return counts.reshape(sizes.shape)


Counting: Semiring = _Counting(
    "Counting",
    zero=0.0,
    one=1.0,
    plus=scaled.plus,
    times=scaled.times,
    lanes=True,
    domain=Domain(0.0, sys.float_info.max, whole=True, description="a whole number that is not negative"),
)
