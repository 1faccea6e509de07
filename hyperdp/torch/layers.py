"""What the layers share: their checks, and how they reduce a batch's likelihoods."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hyperdp.autodiff.tracing import refuse_tracing
from hyperdp.errors import InputError, NoPathError
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.torch.bridge import widest


def require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise InputError(f"{name} is of type {type(value).__name__}; it must be a torch tensor")
    if value.is_complex():
        raise InputError(f"{name} has dtype {value.dtype}; it must hold real numbers")


def check_inputs(emissions: Tensor, mask: Tensor | None, num_tags: int, batch_first: bool) -> None:
    refuse_tracing()
    require_tensor("emissions", emissions)
    if emissions.ndim != 3 or emissions.shape[2] != num_tags:
        axes = "batch, steps" if batch_first else "steps, batch"
        raise InputError(f"emissions has shape {tuple(emissions.shape)}; it must be ({axes}, {num_tags})")
    if mask is not None:
        require_one_a_step("mask", mask, emissions)
        if mask.dtype != torch.bool:
            refuse("mask", mask, (mask != 0) & (mask != 1), "0 or 1")


def require_one_a_step(name: str, values: Tensor, emissions: Tensor) -> None:
    require_tensor(name, values)
    if values.shape != emissions.shape[:2]:
        raise InputError(
            f"{name} has shape {tuple(values.shape)}; emissions has shape {tuple(emissions.shape)}, "
            f"so it must be {tuple(emissions.shape[:2])}"
        )


def refuse(name: str, values: Tensor, wrong: Tensor, wanted: str) -> None:
    if any_of(wrong, under_vmap=False):
        index = wrong.nonzero()[0].tolist()
        raise InputError(f"{name}{index} is {values[tuple(index)].item()}; it must be {wanted}")


def refuse_blank_steps(emissions: Tensor, mask: Tensor | None, batch_first: bool) -> None:
    """After a query has found no path: if an unmasked step forbids every tag, raises an error naming it."""
    blank = (emissions.detach().float() <= FORBIDDEN).all(-1)
    if mask is not None:
        blank = blank & mask.to(blank.device, torch.bool)
    if any_of(blank, under_vmap=False):
        index = blank.nonzero()[0].tolist()
        sequence, step = index if batch_first else index[::-1]
        raise NoPathError(
            f"sequence {sequence} has no path: emissions{index} forbids every tag, as any score at or below "
            f"{FORBIDDEN:g} does. If that step is padding, pass a mask that is 0 there",
            sequence,
            step,
        ) from None


def is_half(scores: Tensor) -> bool:
    """Whether the scores are float16, where -inf may be an overflow (beyond 65,504) and not a mask."""
    return scores.dtype == torch.float16


@contextlib.contextmanager
def naming_blank_steps(emissions: Tensor, mask: Tensor | None, batch_first: bool) -> Iterator[None]:
    try:
        yield
    except NoPathError:
        refuse_blank_steps(emissions, mask, batch_first)
        raise


def widened(*tables: Tensor) -> list[Any]:
    """Casts the tables to a common dtype: float64 if any of them is, and otherwise float32."""
    dtype = widest(tables)
    return [table.to(dtype) for table in tables]


def reduced(each: Tensor, frames: Tensor, reduction: str) -> Tensor:
    """Reduces one value a sequence: "none", "sum", "mean" over sequences or "token_mean" over `frames`."""
    if reduction == "none":
        return each
    counts: dict[str, int | Tensor] = {"sum": 1, "mean": max(len(each), 1), "token_mean": frames.clamp(min=1)}
    if reduction not in counts:
        raise InputError(f"reduction is {reduction!r}; it must be one of {('none', *counts)}")
    return each.sum() / counts[reduction]


def any_of(flags: Tensor, *, under_vmap: bool) -> bool:
    """`flags.any()`, or the answer `under_vmap` inside `torch.vmap`, where code cannot branch on values."""
    try:
        return bool(flags.any())
    except RuntimeError as error:
        if "vmap" not in str(error):
            raise
        return under_vmap
