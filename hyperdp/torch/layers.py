"""What the layers share: their checks, and how they reduce a batch's likelihoods."""

from __future__ import annotations

from torch import Tensor

from hyperdp.errors import InputError


def reduced(each: Tensor, frames: Tensor, reduction: str) -> Tensor:
    """One value a sequence, or their sum, or that over the number of sequences or of `frames`."""
    if reduction == "none":
        return each
    counts: dict[str, int | Tensor] = {"sum": 1, "mean": max(len(each), 1), "token_mean": frames.clamp(min=1)}
    if reduction not in counts:
        raise InputError(f"reduction is {reduction!r}; it must be one of {('none', *counts)}")
    return each.sum() / counts[reduction]


def any_of(flags: Tensor, *, under_vmap: bool) -> bool:
    """`vmap` lets no code branch on values, so there a shortcut is not taken and a check is not made."""
    try:
        return bool(flags.any())
    except RuntimeError as error:
        if "vmap" not in str(error):
            raise
        return under_vmap
