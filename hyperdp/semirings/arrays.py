"""A semiring's operations on arrays of values, run by the same code as the passes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hyperdp import jit
from hyperdp.semirings.semiring import Semiring, Weight

Operation = Literal["plus", "times"]


def accumulate(
    ring: Semiring, operation: Operation, values: NDArray[Any], targets: NDArray[Any], sources: NDArray[Any]
) -> NDArray[np.float64]:
    """A copy of `values` after `values[t] = operation(values[t], values[s])` for each pair, in order."""
    result = np.array(values, np.float64, order="C")
    pairs = np.column_stack([targets, sources]).astype(np.int64)
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(result):
        raise IndexError("a target or source lies outside the values")
    lifted = np.empty((len(result), ring.planes))
    sizes = np.array([len(result), len(pairs), ring.parameter], np.int64)
    addresses = np.array([array.ctypes.data for array in (result, lifted, pairs)], np.int64)
    jit.compile_kernel(_accumulate, ring.family, operation).run(sizes.ctypes.data, addresses.ctypes.data)
    jit.reraise()
    return result


def _accumulate(sizes: jit.Pointer, addresses: jit.Pointer, family: Semiring, operation: Operation) -> None:
    ring, parts = family.within_kernel(sizes[2]), family.parts
    values, lifted, pairs = (
        jit.Pointer(addresses[0]),
        jit.Pointer(addresses[1]),
        jit.Pointer(addresses[2], "i64"),
    )

    def read(array: jit.Pointer, row: jit.Value, width: int) -> Weight:
        return tuple(array[row * width + k] for k in range(width))

    def write(array: jit.Pointer, row: jit.Value, weight: Weight) -> None:
        for k, part in enumerate(weight):
            array[row * len(weight) + k] = part

    with jit.loop(0, sizes[0]) as row:
        write(lifted, row, ring.lift(read(values, row, parts)))
    with jit.loop(0, sizes[1]) as pair:
        x, y = (read(lifted, pairs[2 * pair + k], ring.planes) for k in range(2))
        write(
            lifted,
            pairs[2 * pair],
            ring.normalise(ring.add(x, y) if operation == "plus" else ring.multiply(x, y)),
        )
    with jit.loop(0, sizes[0]) as row:
        write(values, row, ring.lower(read(lifted, row, ring.planes)))
