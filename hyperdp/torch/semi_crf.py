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
    """One result of `SemiCRF.kbest`.

    Attributes
    ----------
    segments : list of (int, int, int)
        The start, the exclusive stop and the tag of each segment, in order.
    score : float
        The unnormalised log score of the whole segmentation.
    """

    segments: Segments
    score: float


class SemiCRF(nn.Module):
    """A semi-Markov conditional random field, which cuts each sequence into tagged segments.

    Two segments of one tag may follow each other. A sequence of T frames takes O(T (N² + N D)) time.

    Parameters
    ----------
    num_tags : int
        The number of tags, N.
    max_duration : int
        The most frames in a segment, D.
    batch_first : bool, default False
        Whether inputs are `[batch, frames, ...]`. Otherwise they are `[frames, batch, ...]`.

    Attributes
    ----------
    start_transitions, end_transitions : Parameter of shape (N,)
        The scores of the first segment's tag and of the last's.
    transitions : Parameter of shape (N, N)
        The scores of the tags of neighbouring segments, indexed `[from, to]`.
    durations : Parameter of shape (N, D)
        `durations[tag, d - 1]` is the score of a segment of d frames.

    Examples
    --------
    >>> emissions = torch.tensor([[[5.0, 0.0], [0.0, 5.0], [5.0, 0.0]]])
    >>> SemiCRF(2, max_duration=3, batch_first=True).decode(emissions)
    [[(0, 1, 0), (1, 2, 1), (2, 3, 0)]]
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
        """Draws the parameters uniformly from ±0.1."""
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
        """The log likelihood of `segments`. Negate it for a loss.

        Parameters
        ----------
        emissions : Tensor of shape (T, B, N), or (B, T, N) with `batch_first`
            The score of each tag at each frame. A segment scores the sum over its frames.
        segments : sequence of array_like
            For each sequence, rows of (start, exclusive stop, tag) that cover it, as `decode` returns them.
        mask : Tensor, optional
            1 on each sequence's first frames and 0 on its padding, of shape `emissions.shape[:2]`.
        reduction : {"sum", "none", "mean", "token_mean"}, default "sum"
            "mean" divides the sum by the number of sequences, and "token_mean" by the number of frames.
        spans : Tensor of shape (T, B, N, D), or (B, T, N, D) with `batch_first`, optional
            `spans[t, b, tag, d - 1]` adds to the score of the segment of d frames that starts at t. The axis
            of tags may have size 1.

        Returns
        -------
        Tensor
            A scalar, or with "none" one value for each sequence.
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
        """The best segmentation of each sequence.

        Parameters
        ----------
        emissions, mask, spans : Tensor
            As for `forward`.

        Returns
        -------
        list of list of (int, int, int)
            For each sequence, the start, the exclusive stop and the tag of each segment.
        """
        model, real = self._read(emissions, mask, spans)
        with naming_blank_steps(emissions, mask, self.batch_first):
            return _by_sequence(model.best().segments, len(real))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @torch.no_grad()
    def kbest(
        self, emissions: Tensor, k: int, mask: Tensor | None = None, *, spans: Tensor | None = None
    ) -> list[list[Segmentation]]:
        """The k best segmentations of each sequence.

        Parameters
        ----------
        emissions, mask, spans : Tensor
            As for `forward`.
        k : int
            How many to find.

        Returns
        -------
        list of list of Segmentation
            For each sequence, k pairs `(segments, score)`, best first, or all if there are fewer. The scores
            are not normalised.
        """
        model, real = self._read(emissions, mask, spans)
        ranks = [(_by_sequence(path.segments, len(real)), path.score.tolist()) for path in model.kbest(k)]
        return [
            [Segmentation(segments[b], scores[b]) for segments, scores in ranks if scores[b] > -np.inf]
            for b in range(len(real))
        ]

    def marginals(
        self, emissions: Tensor, mask: Tensor | None = None, *, spans: Tensor | None = None
    ) -> Tensor:
        """The posterior of each tag at each frame. It is differentiable.

        Parameters
        ----------
        emissions, mask, spans : Tensor
            As for `forward`.

        Returns
        -------
        Tensor
            Of the shape of `emissions`, with 0 in padding.
        """
        model, real = self._read(emissions, mask, spans)
        with naming_blank_steps(emissions, mask, self.batch_first):
            found = model.marginals("emission").emission
        return self._swapped(found.new_zeros(*real.shape, self.num_tags).index_put((real,), found))

    def _swapped(self, values: Tensor) -> Tensor:
        """Converts between the caller's layout and batch first, in either direction."""
        return values if self.batch_first else values.transpose(0, 1)

    def _read(self, emissions: Tensor, mask: Tensor | None, spans: Tensor | None) -> tuple[Any, Tensor]:
        """The distribution, and a batch-first mask of the frames that are not padding.

        The batch is concatenated, so that `log_prob` cannot mistake rows of segments for padded states.
        """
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
