"""A semi-Markov CRF as a layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hyperdp.errors import InputError, at_least
from hyperdp.graph.rows import Ids
from hyperdp.models.sequence.semi_markov import semi_markov
from hyperdp.semirings.semiring import as_numbers
from hyperdp.torch.layers import (
    any_of,
    check_inputs,
    is_half,
    naming_blank_steps,
    reduced,
    refuse_blank_steps,
    require_tensor,
    widened,
)
from hyperdp.torch.overflow import layer_distribution

Segments = list[tuple[int, int, int]]
"""The (start, exclusive stop, tag) of each segment of one sequence, in order."""


class Segmentation(NamedTuple):
    """Segments, and the unnormalised log score of them all."""

    segments: Segments
    score: float


class SemiCRF(nn.Module):
    """Cuts each sequence into tagged segments of up to `max_duration` frames.

    `emissions` is `[T, B, N]` and `mask` is `[T, B]`, true on each sequence's first frames.
    `spans[t, b, tag, d - 1]` adds to the score of the segment of d frames that starts at t; its axis of
    tags may have size 1. With `batch_first`, B comes before T. O(T (N² + N D)) time a sequence.
    """

    def __init__(self, num_tags: int, max_duration: int, batch_first: bool = False) -> None:
        super().__init__()
        self.num_tags = at_least(1, "num_tags", num_tags)
        self.max_duration = at_least(1, "max_duration", max_duration)
        self.batch_first = batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.durations = nn.Parameter(torch.empty(num_tags, max_duration))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for table in self.start_transitions, self.end_transitions, self.transitions, self.durations:
            nn.init.uniform_(table, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}, max_duration={self.max_duration}, batch_first={self.batch_first}"

    def forward(
        self,
        emissions: Tensor,
        segments: Sequence[ArrayLike],
        mask: Tensor | None = None,
        reduction: str = "sum",
        *,
        spans: Tensor | None = None,
    ) -> Tensor:
        """The log likelihood of each sequence's segments, given as `decode` returns them.

        `reduction` is "none", "sum", "mean" over sequences or "token_mean" over frames.
        """
        model, real = self._read(emissions, mask, spans)
        each = model.log_prob(self._rows(segments, real.sum(1).tolist()))
        if not is_half(emissions) and any_of(each.isinf(), under_vmap=False):
            refuse_blank_steps(emissions, mask, self.batch_first)
        return reduced(each, real.sum(), reduction)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @torch.no_grad()
    def decode(
        self, emissions: Tensor, mask: Tensor | None = None, *, spans: Tensor | None = None
    ) -> list[Segments]:
        """The best segments of each sequence."""
        model, real = self._read(emissions, mask, spans)
        with naming_blank_steps(emissions, mask, self.batch_first):
            return _by_sequence(model.best().segments, len(real))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @torch.no_grad()
    def kbest(
        self, emissions: Tensor, k: int, mask: Tensor | None = None, *, spans: Tensor | None = None
    ) -> list[list[Segmentation]]:
        """For each sequence, its k best segmentations in order, or all if there are fewer."""
        model, real = self._read(emissions, mask, spans)
        ranks = [(_by_sequence(path.segments, len(real)), path.score.tolist()) for path in model.kbest(k)]
        return [
            [Segmentation(segments[b], scores[b]) for segments, scores in ranks if scores[b] > -np.inf]
            for b in range(len(real))
        ]

    def marginals(
        self, emissions: Tensor, mask: Tensor | None = None, *, spans: Tensor | None = None
    ) -> Tensor:
        """The posterior of each tag at each frame, laid out as `emissions` is; 0 in padding."""
        model, real = self._read(emissions, mask, spans)
        with naming_blank_steps(emissions, mask, self.batch_first):
            found = model.marginals("emission").emission
        return self._swapped(found.new_zeros(*real.shape, self.num_tags).index_put((real,), found))

    def _swapped(self, values: Tensor) -> Tensor:
        """Between the caller's layout and batch first."""
        return values if self.batch_first else values.transpose(0, 1)

    def _read(self, emissions: Tensor, mask: Tensor | None, spans: Tensor | None) -> tuple[Any, Tensor]:
        """The distribution, and which frames are real. Concatenated, so segments never pass for states."""
        check_inputs(emissions, mask, self.num_tags, self.batch_first)
        N, D, leading = self.num_tags, self.max_duration, tuple(emissions.shape[:2])
        if mask is None:
            mask = emissions.new_ones(leading, dtype=torch.bool)
        real = self._swapped(mask.bool())
        if holes := (real[:, 1:] & ~real[:, :-1]).nonzero().tolist():
            raise InputError(
                f"mask leaves out frame {holes[0][1]} of sequence {holes[0][0]} but keeps the next; "
                "segments need all padding at the end"
            )
        duration: Tensor = self.durations
        if spans is not None:
            require_tensor("spans", spans)
            if spans.shape not in ((*leading, N, D), (*leading, 1, D)):
                raise InputError(
                    f"spans has shape {tuple(spans.shape)}; it must be {(*leading, N, D)}, "
                    f"or {(*leading, 1, D)} to score all tags alike"
                )
            duration = torch.add(*widened(duration, self._swapped(spans)[real]))
        ends = self.start_transitions, self.end_transitions
        tables = widened(self._swapped(emissions)[real], self.transitions, duration, *ends)
        scores = dict(zip(("emission", "transition", "duration", "initial", "final"), tables, strict=True))
        return layer_distribution(semi_markov, scores, real.sum(1).tolist(), is_half=is_half(emissions)), real

    def _rows(self, segments: Sequence[ArrayLike], lengths: list[int]) -> Ids:
        """Rows of (sequence, start, stop, tag). The distribution checks that they tile the frames."""
        if len(segments) != len(lengths):
            raise InputError(
                f"segments is for {len(segments)} sequences, but emissions has {len(lengths)} "
                f"with batch_first={self.batch_first}"
            )
        rows = [np.zeros((0, 4), np.int64)]
        for b, given in enumerate(segments):
            own = as_numbers(f"segments[{b}]", given.tolist() if isinstance(given, Tensor) else given)
            if own.size and own.shape[1:] != (3,):
                raise InputError(
                    f"segments[{b}] has shape {own.shape}; it must be rows of (start, stop, tag)"
                )
            own = own.reshape(-1, 3)
            sizes = own[:, 1] - own[:, 0]
            if sizes.max(initial=0) > self.max_duration:
                raise InputError(
                    f"segments[{b}][{sizes.argmax()}] lasts {sizes.max()} frames, "
                    f"but max_duration is {self.max_duration}"
                )
            if sizes.sum() != lengths[b]:
                raise InputError(f"segments[{b}] covers {sizes.sum()} frames, but there are {lengths[b]}")
            rows.append(np.column_stack([np.full(len(own), b), own]))
        return np.concatenate(rows)


def _by_sequence(rows: Ids, count: int) -> list[Segments]:
    found: list[Segments] = [[] for _ in range(count)]
    for sequence, start, stop, tag in rows.tolist():
        found[sequence].append((start, stop, tag))
    return found
