"""A linear-chain CRF layer, with the interface and the parameter names of pytorch-crf."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hyperdp.errors import InputError, at_least
from hyperdp.models.constraints.automaton import STUCK, Automaton
from hyperdp.models.sequence.chain import Chain, chain
from hyperdp.torch.bridge import moved
from hyperdp.torch.layers import (
    any_of,
    check_inputs,
    is_half,
    naming_blank_steps,
    reduced,
    refuse,
    refuse_blank_steps,
    require_one_a_step,
    widened,
)
from hyperdp.torch.one_pass import mean_log_prob
from hyperdp.torch.overflow import layer_distribution

UNKNOWN = (-1, -100)
_TABLES = ("emission", "transition", "initial", "final")


class Tagging(NamedTuple):
    """One result of `CRF.kbest`.

    Attributes
    ----------
    tags : list of int
        A tag for each step that the mask keeps.
    score : float
        The unnormalised log score of the whole tagging.
    """

    tags: list[int]
    score: float


class CRF(nn.Module):
    """A linear-chain conditional random field, with the interface and parameter names of pytorch-crf.

    A step whose `mask` is 0 is dropped, wherever it lies, and its neighbours are joined by one transition. A
    sequence of T steps with N tags takes O(T N²) time and O(T N) memory.

    Parameters
    ----------
    num_tags : int
        The number of tags, N.
    batch_first : bool, default False
        Whether inputs are `[batch, steps, ...]`. Otherwise they are `[steps, batch, ...]`.
    bio : iterable of str, optional
        The names of the tags, in order. `I-X` may then only follow `B-X` or `I-X`.

    Attributes
    ----------
    start_transitions, end_transitions : Parameter of shape (N,)
        The scores of the first tag and of the last.
    transitions : Parameter of shape (N, N)
        The scores of neighbouring tags, indexed `[from, to]`.

    Examples
    --------
    >>> crf, emissions = CRF(2), torch.tensor([[[5.0, 0.0]], [[0.0, 5.0]]])
    >>> loss = -crf(emissions, torch.tensor([[0], [1]]))
    >>> loss.backward()
    >>> crf.decode(emissions)
    [[0, 1]]
    """

    def __init__(self, num_tags: int, batch_first: bool = False, *, bio: Iterable[str] | None = None) -> None:
        if bio is not None and not isinstance(bio, Iterable):
            raise InputError(f"bio is {bio!r}; it must list the names of the tags")
        super().__init__()
        self.num_tags, self.batch_first = at_least(1, "num_tags", num_tags), batch_first
        self.bio = None if bio is None else list(bio)
        # An array and not a buffer, so that neither checkpoints nor `to_empty` touch it.
        self._forbidden = None if self.bio is None else _forbidden_moves(self.bio, num_tags)
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the parameters uniformly from ±0.1. With the same seed, they equal pytorch-crf's."""
        for table in self.start_transitions, self.end_transitions, self.transitions:
            nn.init.uniform_(table, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}" + (f", bio={self.bio}" if self.bio else "")

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """The log likelihood of `tags`. Negate it for a loss.

        Parameters
        ----------
        emissions : Tensor of shape (T, B, N), or (B, T, N) with `batch_first`
            The score of each tag at each step.
        tags : Tensor of int
            The gold tag of each step, of shape `emissions.shape[:2]`. A tag of -1 or -100 is unknown, and is
            summed out.
        mask : Tensor, optional
            1 for a step to keep and 0 for one to drop, of shape `emissions.shape[:2]`.
        reduction : {"sum", "none", "mean", "token_mean"}, default "sum"
            "mean" divides the sum by the number of sequences, and "token_mean" by the number of kept steps.

        Returns
        -------
        Tensor
            A scalar, or with "none" one value for each sequence.
        """
        steps = self._steps(emissions, mask)
        tags = _kept_tags(tags, emissions, mask)
        is_partial = any_of(tags.clamp(0, self.num_tags - 1) != tags, under_vmap=True)
        if is_partial:
            wrong = ((tags < 0) & _is_known(tags)) | (tags >= self.num_tags)
            refuse("tags", tags, wrong, f"from 0 to {self.num_tags - 1}, or one of {UNKNOWN} if unknown")
        emission, tags = steps.pack(emissions), steps.pack(tags)
        if is_partial:
            each = self._partly_known(emission, tags, steps)
        elif (
            reduction != "none"
            and (mean := mean_log_prob(self._tables(emission), tags, steps.lengths)) is not None
        ):
            return reduced(mean.expand(len(tags)), steps.lengths.sum(), reduction)
        else:
            each = self._chain(emission, steps).log_prob(tags)
        if any_of(each.isinf(), under_vmap=False):
            if not is_half(emissions):
                refuse_blank_steps(emissions, mask, self.batch_first)
                self._refuse_impossible_tags(each)
            elif self.bio:  # a score of -inf may be an overflow, so only the rule is checked
                self._refuse_impossible_tags(self._partly_known(torch.zeros_like(emission), tags, steps))
        return reduced(each, steps.lengths.sum(), reduction)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The best tags of each sequence, by the Viterbi algorithm.

        Parameters
        ----------
        emissions, mask : Tensor
            As for `forward`.

        Returns
        -------
        list of list of int
            For each sequence, a tag for each step that the mask keeps.
        """
        model, lengths = self._detached(emissions, mask)
        with naming_blank_steps(emissions, mask, self.batch_first):
            return _trimmed(model.best().states, lengths)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def kbest(self, emissions: Tensor, k: int, mask: Tensor | None = None) -> list[list[Tagging]]:
        """The k best taggings of each sequence.

        Parameters
        ----------
        emissions, mask : Tensor
            As for `forward`.
        k : int
            How many to find.

        Returns
        -------
        list of list of Tagging
            For each sequence, k pairs `(tags, score)`, best first, or all if there are fewer. The scores are
            not normalised.
        """
        model, lengths = self._detached(emissions, mask)
        found: list[list[Tagging]] = [[] for _ in lengths]
        for rank in model.kbest(k):
            for own, tags, score in zip(found, _trimmed(rank.states, lengths), rank.score, strict=True):
                if score > -math.inf:
                    own.append(Tagging(tags, float(score)))
        return found

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """The posterior of each tag at each step. It is differentiable.

        Parameters
        ----------
        emissions, mask : Tensor
            As for `forward`.

        Returns
        -------
        Tensor
            Of the shape of `emissions`, with 0 at masked steps.
        """
        steps = self._steps(emissions, mask)
        with naming_blank_steps(emissions, mask, self.batch_first):
            return steps.unpack(self._chain(steps.pack(emissions), steps).marginals("emission").emission)

    def distribution(self, emissions: Tensor, mask: Tensor | None = None) -> Any:
        """The distribution over taggings, for entropy, samples and the other queries.

        Parameters
        ----------
        emissions, mask : Tensor
            As for `forward`.

        Returns
        -------
        Distribution
            The `hd.chain` of the kept steps, as a padded batch.
        """
        steps = self._steps(emissions, mask)
        return self._chain(steps.pack(emissions), steps)

    def _refuse_impossible_tags(self, likelihoods: Tensor) -> None:
        if self.bio and (impossible := likelihoods.isinf()).any():
            raise InputError(
                f"the tags of sequence {int(impossible.int().argmax())} are impossible: with bio, I-X "
                "may only follow B-X or I-X among the steps that the mask keeps, and no score may be -inf"
            )

    def _tables(self, emission: Tensor) -> list[Tensor]:
        """The scores, with `bio` applied, in the order of `chain`'s arguments."""
        transition: Tensor = self.transitions
        initial: Tensor = self.start_transitions
        if self._forbidden is not None:
            forbidden = torch.from_numpy(self._forbidden).to(transition.device)
            transition = transition.masked_fill(forbidden[1:], -math.inf)
            initial = initial.masked_fill(forbidden[0], -math.inf)
        return widened(emission, transition, initial, self.end_transitions)

    def _chain(self, emission: Tensor, steps: _Steps) -> Any:
        return _chain_of(self._tables(emission), steps, is_half(emission))

    def _detached(self, emissions: Tensor, mask: Tensor | None) -> tuple[Chain, list[int]]:
        steps = self._steps(emissions, mask)
        with torch.no_grad():
            tables = [table.numpy(force=True) for table in self._tables(steps.pack(emissions))]
        return chain(*tables, lengths=steps.lengths.numpy(force=True), space="log"), steps.lengths.tolist()

    def _partly_known(self, emission: Tensor, tags: Tensor, steps: _Steps) -> Tensor:
        """The log likelihood of partial labels: log Z of the taggings that agree with them, minus log Z."""
        tables, tags = self._tables(emission), tags[..., None]
        ruled_out = _is_known(tags) & (tags != torch.arange(self.num_tags, device=tags.device))
        # The two logs are large and close, so their difference needs float64, which not every device has.
        free, *others = (table.cpu().double() for table in tables)
        allowed = free.masked_fill(ruled_out.cpu(), -math.inf)
        agreeing = _chain_of([allowed, *others], steps, was_half=False).log_partition()
        total = _chain_of([free, *others], steps, is_half(emission)).log_partition()
        share = torch.where(agreeing.isneginf() & ~total.isnan(), -math.inf, agreeing - total)
        return moved(share, tables[0].device, tables[0].dtype)

    def _steps(self, emissions: Tensor, mask: Tensor | None) -> _Steps:
        check_inputs(emissions, mask, self.num_tags, self.batch_first)
        return _Steps(emissions, mask, self.batch_first)


class _Steps:
    """Converts between the caller's layout and a batch-first one, with each row's kept steps at its front."""

    def __init__(self, emissions: Tensor, mask: Tensor | None, batch_first: bool) -> None:
        self._batch_first, self._rows = batch_first, None
        count, length = self._turned(emissions).shape[:2]
        if mask is None:
            self.lengths = torch.full((count,), length, device=emissions.device)
            return
        kept = self._turned(mask.to(emissions.device, torch.bool))
        self.lengths = kept.sum(dim=1)
        if any_of(kept[:, 1:] > kept[:, :-1], under_vmap=True):
            first = torch.arange(count, device=kept.device)[:, None] * length
            self._rows = (first + (~kept).argsort(dim=1, stable=True)).flatten()

    def pack(self, values: Tensor) -> Tensor:
        values = self._turned(values)
        return values if self._rows is None else _permuted(values, self._rows)

    def unpack(self, values: Tensor) -> Tensor:
        return self._turned(values if self._rows is None else _permuted(values, self._rows.argsort()))

    def _turned(self, values: Tensor) -> Tensor:
        return values if self._batch_first else values.transpose(0, 1)


def _chain_of(tables: list[Tensor], steps: _Steps, was_half: bool) -> Any:
    return layer_distribution(chain, dict(zip(_TABLES, tables, strict=True)), steps.lengths, is_half=was_half)


def _kept_tags(tags: Tensor, emissions: Tensor, mask: Tensor | None) -> Tensor:
    """The tags as int64, with 0 at masked steps, whatever those held."""
    require_one_a_step("tags", tags, emissions)
    if tags.is_floating_point():
        raise InputError(f"tags has dtype {tags.dtype}; it must hold integers")
    tags = tags.to(emissions.device, torch.int64)
    return tags if mask is None else tags * mask.to(tags.device, torch.bool)


def _is_known(tags: Tensor) -> Tensor:
    return (tags != UNKNOWN[0]) & (tags != UNKNOWN[1])


def _permuted(values: Tensor, rows: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, rows).view(values.shape)


def _forbidden_moves(tags: list[str], count: int) -> NDArray[np.bool_]:
    """The moves that BIO forbids. Row 0 is for the first tag, and row `1 + i` for the tag after tag i."""
    following = Automaton.bio(tags).determinised(count).following
    # In this automaton a tag leads to the same node from every node that takes it.
    return np.asarray(following[[0, *following.max(axis=0)]] == STUCK)


def _trimmed(states: NDArray[Any], lengths: list[int]) -> list[list[int]]:
    return [row[:length] for row, length in zip(states.tolist(), lengths, strict=True)]
