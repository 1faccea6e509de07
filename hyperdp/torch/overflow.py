"""The layers' distributions, which answer NaN for a sequence whose scores have overflowed.

A model refuses a score of NaN or +inf. Under mixed precision a network gives one now and then, and
`GradScaler` relies on NaN gradients to skip that step.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from hyperdp.autodiff import derivatives
from hyperdp.autodiff.tensors import Query, Tensors
from hyperdp.errors import InputError
from hyperdp.models.sequence.chain import Chain, chain
from hyperdp.models.sequence.semi_markov import SemiMarkov
from hyperdp.torch import bridge
from hyperdp.torch.layers import any_of


def layer_distribution(
    build: Callable[..., Any],
    scores: Mapping[str, Tensor],
    lengths: Tensor | list[int] | None,
    *,
    is_half: bool,
    **options: Any,
) -> Any:
    """`build(**scores, lengths=lengths, **options)`, where `build` is `hd.chain` or `hd.semi_markov`.

    `is_half` says that the emission was float16, in which a frame that is all -inf is an overflow too.
    """
    arguments = {**scores, "lengths": lengths, "space": "log", **options}
    tensors = _Overflowing(bridge, inspect.unwrap(build), arguments, scores=scores, is_half=is_half)
    return (Chain if build is chain else SemiMarkov).on_tensors(tensors)


@dataclasses.dataclass(kw_only=True)
class _Overflowing(Tensors):
    """Only the queries that a loss is made of give NaN: such scores have no best structure and no samples."""

    scores: Mapping[str, Tensor]
    is_half: bool

    def value(self, query: Query, **options: Any) -> Any:
        if query is derivatives.BestScore:
            return super().value(query, **options)
        return self._or_nan(Tensors.value, query, **options)

    def marginals(self, names: tuple[str, ...], on_empty: str) -> Any:
        return self._or_nan(Tensors.marginals, names, on_empty)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _or_nan(self, query: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """The query checks the scores anyway, so they are searched only once it has refused them."""
        scores, emission = self.scores, self.scores["emission"]
        if self.is_half and any_of(blank := emission.isneginf().all(-1), under_vmap=True):
            scores = {**scores, "emission": emission + torch.where(blank[..., None], math.nan, 0.0)}
        else:
            with contextlib.suppress(InputError):
                return query(self, *args, **options)
        finite = {name: x.nan_to_num(nan=0.0, posinf=0.0, neginf=-math.inf) for name, x in scores.items()}
        repaired = Tensors(bridge, self.build, {**self.arguments, **finite})
        found = query(repaired, *args, **options)  # an error with another cause is raised here

        sequence, count = _sequence_of_frames(emission, lengths := self.arguments["lengths"])
        terms = _nan_terms(scores, sequence, count)
        if not isinstance(found, tuple):
            return found + (terms.squeeze() if emission.ndim == 2 and lengths is None else terms)
        by_frame = torch.cat([terms, terms.new_zeros(1)])[sequence]
        tables = {}
        for name, table in found[0].items():
            term = by_frame if _is_by_frame(name, table) else terms.sum()
            tables[name] = table + term.reshape(term.shape + (1,) * (table.ndim - term.ndim))
        return tables, found[1]


def _is_by_frame(name: str, table: Any) -> bool:
    return name == "emission" or table.ndim > 2


def _sequence_of_frames(emission: Tensor, lengths: Tensor | list[int] | None) -> tuple[Tensor, int]:
    """The sequence of each frame, and how many there are. Padding has that count as its sequence."""
    frames = torch.arange(emission.shape[-2], device=emission.device)
    if lengths is None:
        lengths = [len(frames)] * (len(emission) if emission.ndim == 3 else 1)
    sizes, count = torch.as_tensor(lengths).to(emission.device, torch.int64), len(lengths)
    if emission.ndim == 2:
        return torch.searchsorted(sizes.cumsum(0), frames, right=True), count
    rows = torch.arange(count, device=emission.device)
    return torch.where(frames < sizes[:, None], rows[:, None], count), count


def _nan_terms(scores: Mapping[str, Tensor], sequence: Tensor, count: int) -> Tensor:
    """For each sequence 0, or if it has a score of NaN or +inf, NaN with a NaN gradient for all it reads."""

    def sums(tables: Mapping[str, Tensor]) -> Tensor:
        total = scores["emission"].new_zeros(count + 1)
        for name, table in tables.items():
            if _is_by_frame(name, table):
                by_frame = table.flatten(sequence.ndim).sum(-1)
                total = total.index_add(0, sequence.flatten(), by_frame.flatten())
            else:
                total = total + table.sum()
        return total[:count]

    overflows = sums({name: (x.isnan() | x.isposinf()).to(x.dtype) for name, x in scores.items()})
    finite = {name: x.nan_to_num() for name, x in scores.items()}
    zeros = sums({name: x - x.detach() for name, x in finite.items()})  # with a gradient of 1
    return zeros * torch.where(overflows > 0, math.nan, 0.0)
