"""Runs a `QueryCall` on JAX arrays, as a host callback under a custom VJP."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from numpy.typing import NDArray

from hyperdp.autodiff.calls import QueryCall, check_range

eagerly = operator.call


def holds(value: Any) -> bool:
    return isinstance(value, jax.Array)


def is_floating(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def concrete(array: Any) -> NDArray[Any] | None:
    """The array's values in NumPy, or None if it is an abstract tracer, as under `jit`."""
    if isinstance(array, jax.core.Tracer):
        array = jax.lax.stop_gradient(array)
    return None if isinstance(array, jax.core.Tracer) else _array(array)


def stack(parts: Sequence[Any], like: Any) -> Any:
    return jnp.array(parts)


def padded(array: Any, shape: Sequence[int]) -> Any:
    """Pads the array with trailing zeros to `shape`."""
    return jnp.pad(array, [(0, room - own) for room, own in zip(shape, array.shape, strict=True)])


def apply(call: QueryCall, arrays: Sequence[Any]) -> Any:
    shapes = call.shapes()  # computed now, since it reads tracers that will expire
    return _apply(dataclasses.replace(call, shapes=lambda: shapes), arrays)


def _array(array: Any) -> NDArray[Any]:
    return np.asarray(array, np.float32 if array.dtype.itemsize < 4 and is_floating(array) else None)


def _run(call: QueryCall, arrays: Sequence[Any]) -> list[Any]:
    if call.likes is None:
        dtype = jnp.result_type(*(arrays[k] for k in call.tables))
        kinds = [jax.ShapeDtypeStruct(shape, dtype) for shape in call.shapes()]
    else:
        kinds = [jax.ShapeDtypeStruct(arrays[k].shape, arrays[k].dtype) for k in call.likes]

    def callback(*values: Any) -> list[NDArray[Any]]:
        results = call.run([*map(_array, values)])
        if call.likes is None and dtype.itemsize < 4:
            check_range(results, dtype, float(jnp.finfo(dtype).max))
        return [np.asarray(x, kind.dtype) for x, kind in zip(results, kinds, strict=True)]

    if any(isinstance(x, jax.core.Tracer) for x in arrays):
        return _staged(callback, kinds, arrays)
    return [*map(jnp.asarray, callback(*arrays))]  # so that an error keeps its type


def _staged(
    callback: Callable[..., list[NDArray[Any]]], kinds: list[Any], arrays: Sequence[Any]
) -> list[Any]:
    """Has the compiled program call `callback`, whose results have the shapes and dtypes of `kinds`.

    On the CPU the callback occupies a thread of XLA's pool. `pure_callback` would hand it JAX arrays that
    the same pool has yet to fill, which deadlocks once no thread is free, so it takes raw buffers there.
    An accelerator's buffers cannot be read from the host, and its callbacks run outside that pool.
    """

    def fill(context: Any, outputs: Sequence[Any], *buffers: Any) -> None:
        results = callback(*(np.asarray(x).copy() for x in buffers))  # XLA reuses its buffers
        for output, result in zip(outputs, results, strict=True):
            np.asarray(output)[...] = result

    return list(
        jax.lax.platform_dependent(
            *arrays,
            cpu=buffer_callback(fill, kinds, vmap_method="sequential"),
            default=lambda *values: jax.pure_callback(callback, kinds, *values, vmap_method="sequential"),
        )
    )


def _backward(call: QueryCall, arrays: Sequence[Any], grads: Sequence[Any]) -> tuple[list[Any]]:
    return (call.backward(_apply, arrays, grads, [True] * len(arrays)),)


_apply: Any = jax.custom_vjp(_run, nondiff_argnums=(0,))
_apply.defvjp(lambda call, arrays: (_apply(call, arrays), arrays), _backward)
