"""Runs a `QueryCall` on torch tensors, as one node of autograd."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hyperdp.autodiff.calls import QueryCall, check_range
from hyperdp.autodiff.derivatives import TOO_HIGH
from hyperdp.autodiff.tracing import refuse_tracing
from hyperdp.errors import InputError


def holds(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def is_floating(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point()


def concrete(tensor: torch.Tensor) -> NDArray[Any] | None:
    """The tensor's values in NumPy, or None inside a `torch.func` transform, where it has no storage."""
    try:
        return _array(tensor)
    except RuntimeError:
        return None


def stack(parts: Sequence[Any], like: torch.Tensor) -> torch.Tensor:
    """Stacks tensors and arrays. The arrays move to `like`'s device, as float64 only if some tensor is."""
    dtype = widest([*filter(holds, parts)])

    def as_tensor(array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.tensor(array, device="cpu")
        return moved(tensor, like.device, dtype if tensor.is_floating_point() else tensor.dtype)

    return torch.stack([x if holds(x) else as_tensor(x) for x in parts])


def padded(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Pads the tensor with trailing zeros to `shape`."""
    ends = [room - own for room, own in zip(shape, tensor.shape, strict=True)]
    return torch.nn.functional.pad(tensor, [x for end in reversed(ends) for x in (0, end)])


def widest(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    """float64 if one of these is, and otherwise float32."""
    return torch.float64 if any(x.dtype == torch.float64 for x in tensors) else torch.float32


def moved(tensor: torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    """Moves and casts in two steps, so that the cast is on the CPU in both passes: MPS has no float64."""
    return tensor.to(dtype).to(device) if tensor.is_cpu else tensor.to(device).to(dtype)


def apply(call: QueryCall, tensors: Sequence[torch.Tensor]) -> Any:
    """Runs `call` as an autograd node.

    The backward pass reuses the model that the forward pass built. That is safe, since autograd refuses to
    run it if a saved tensor has changed.
    """
    call = call if call.kept else dataclasses.replace(call, kept=[])
    if (first := call.direction) is None or not torch.is_grad_enabled():
        return _Function.apply(call, *tensors)  # type: ignore[no-untyped-call]
    # `hvp` differentiates a Hessian-vector product by the vector, which must work. Differentiating it by the
    # tables would be a third derivative, which `_TooHigh` refuses.
    fixed, direction = tensors[:first], tensors[first:]
    zero = _TooHigh.apply(*fixed)  # type: ignore[no-untyped-call]
    found = _Function.apply(call, *(x.detach() for x in fixed), *direction)  # type: ignore[no-untyped-call]
    return tuple(x + moved(zero, x.device, x.dtype) for x in found)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def eagerly(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    refuse_tracing()
    return function(*args, **options)


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    if tensor.layout != torch.strided:
        raise InputError("a sparse tensor cannot be read: pass a dense one, or a SciPy sparse transition")
    is_narrow = tensor.itemsize < 4 and tensor.is_floating_point()  # NumPy lacks most of these
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


class _TooHigh(torch.autograd.Function):
    """A zero whose backward raises. autograd runs that only if a requested gradient depends on it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*tensors: torch.Tensor) -> torch.Tensor:
        return tensors[-1].new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None: ...

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> None:
        raise InputError(TOO_HIGH)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(call: QueryCall, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given: list[Any] = [*map(concrete, tensors)]
        if any(array is None for array in given):
            raise InputError(
                "a tensor has no values to read, as on the meta device or with vectorize=True or "
                "is_grads_batched=True; torch.func.jacrev and torch.vmap work"
            )
        arrays = call.run(given)
        results = [torch.from_numpy(np.asarray(x, order="C")) for x in arrays]
        if call.likes is not None:
            likes = [tensors[k] for k in call.likes]
            return tuple(moved(x, like.device, like.dtype) for x, like in zip(results, likes, strict=True))
        tables = [tensors[k] for k in call.tables]
        device = tables[0].device  # it may lack the dtype of a table that is elsewhere
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in tables if x.device == device])
        if dtype.itemsize < 4:
            check_range(arrays, dtype, torch.finfo(dtype).max)
        return tuple(moved(x, device, dtype) for x in results)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[Any, ...]:
        return None, *eagerly(ctx.call.backward, apply, ctx.saved_tensors, grads, ctx.needs_input_grad[1:])

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], call: QueryCall, *tensors: torch.Tensor) -> Any:
        call, mapped = dataclasses.replace(call, kept=None), list(zip(tensors, in_dims[1:], strict=True))
        rows = [
            apply(call, [x if dim is None else x.select(dim, k) for x, dim in mapped])
            for k in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*rows, strict=True))), (0,) * len(rows[0])


# torch inspects this signature at every call, so it is computed once.
_Function.forward.__signature__ = inspect.signature(_Function.forward)  # type: ignore[attr-defined]
