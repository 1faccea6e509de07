"""A fast path for CRF training: the mean log likelihood and its gradient, from one forward-backward pass.

`log_prob` cannot know how its values will be weighted, so it runs the engine again in `backward`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.sequence.chain import chain
from hyperdp.torch.bridge import concrete

_LARGEST = 1e10
"""Beyond this magnitude, a score may mean "forbidden", or cost a plain sum too many digits."""


def mean_log_prob(tables: list[Tensor], states: Tensor, lengths: Tensor) -> Tensor | None:
    """The mean log likelihood of the states, or None if the caller must fall back on `log_prob`.

    It is None if no gradient is wanted, the tensors are being traced, or the scores are extreme.
    """
    if torch.compiler.is_compiling() or not (torch.is_grad_enabled() and len(lengths)):
        return None
    arrays: list[Any] = [concrete(x) for x in (*tables, states, lengths)]
    if any(x is None for x in arrays):
        return None
    *given, tags, sizes = arrays
    try:
        expected = chain(*given, lengths=sizes, space="log").marginals(on_empty="skip")
    except InputError:  # a score of NaN or +inf
        return None
    total, excess = -expected.log_partition.sum(), []
    for table, (name, at) in zip(given, _entries(tags, sizes, len(given[1])).items(), strict=True):
        scores, counts = table.take(at), getattr(expected, name).ravel()
        if not (abs(total) < _LARGEST and scores.min(initial=0) > -_LARGEST):
            return None
        total += scores.sum(dtype=np.float64)
        np.subtract.at(counts, at, 1.0)
        excess.append(torch.from_numpy(counts.astype(table.dtype, copy=False).reshape(table.shape)))
    mean: Tensor = _Known.apply(min(total, 0.0), excess, states, lengths, *tables)  # type: ignore[no-untyped-call]
    return mean


def _entries(states: Ids, lengths: Ids, count: int) -> dict[str, Ids]:
    """The flat indices that valid, padded states use in each table, in the order of `chain`'s arguments.

    The chain's own method also validates the states and fills a table of counts, which takes ten times the
    calls.
    """
    real = np.arange(states.shape[1]) < lengths[:, None]
    flat, ends = states[real], lengths[lengths > 0].cumsum()
    return {
        "emission": np.flatnonzero(real) * count + flat,
        "transition": (states[:, :-1] * count + states[:, 1:])[real[:, 1:]],
        "initial": states[:, :1][real[:, :1]],
        "final": flat[ends - 1],
    }


class _Known(torch.autograd.Function):
    """Attaches a precomputed total to autograd. `excess`, expected minus observed counts, is -gradient."""

    @staticmethod
    def forward(ctx: Any, total: float, excess: list[Tensor], *tensors: Tensor) -> Tensor:
        ctx.excess = excess
        ctx.save_for_backward(*tensors)
        return tensors[2].new_full((), total / len(tensors[1]))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        states, lengths, *tables = ctx.saved_tensors
        excess, weight = ctx.excess, grad / -len(lengths)
        if torch.is_grad_enabled():
            # A second derivative may follow, and it needs gradients that have a graph.
            tables = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in tables]
            total = chain(*tables, lengths=lengths, space="log").log_prob(states).sum()
            excess = torch.autograd.grad(-total, tables, create_graph=True)
        return None, None, None, None, *(weight * x.to(weight.device) for x in excess)
