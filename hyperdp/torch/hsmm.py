"""A neural hidden semi-Markov model, which learns from its likelihood alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from hyperdp.autodiff.tracing import refuse_tracing
from hyperdp.errors import InputError, at_least
from hyperdp.learn.em.guesses import guesses
from hyperdp.models.sequence.semi_markov import semi_markov
from hyperdp.semirings.builtin import FORBIDDEN
from hyperdp.semirings.semiring import Floats, as_numbers
from hyperdp.torch.layers import any_of, is_half, require_tensor, widened
from hyperdp.torch.overflow import layer_distribution

# The floor of a standard deviation, as a fraction of its feature's. Without one, the likelihood of a state
# that collapses onto one value is unbounded.
_LEAST_SCALE = 1e-3


class Gaussian(nn.Module):
    """Diagonal Gaussian emissions: the `emission` module of an `HSMM` that is given `n_features`.

    Its parameters are in units of the data's standard deviation, so one learning rate suits data of any
    scale. Call `start_from` before training, to set those units.

    Parameters
    ----------
    n_states : int
        The number of states, N.
    n_features : int
        The number of features in a frame, F.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, n_states: int, n_features: int) -> None:
        super().__init__()
        shape = at_least(1, "n_states", n_states), at_least(1, "n_features", n_features)
        self.offsets, self.log_scales = nn.Parameter(torch.randn(shape)), nn.Parameter(torch.zeros(shape))
        self.register_buffer("centre", torch.zeros(n_features))
        self.register_buffer("spread", torch.ones(n_features))

    @property
    def means(self) -> Tensor:
        """The (N, F) means, in the units of the data."""
        return self.centre + self.spread * self.offsets

    @property
    def scales(self) -> Tensor:
        """The (N, F) standard deviations, in the units of the data."""
        return self.spread * (self.log_scales.exp() + _LEAST_SCALE)

    def forward(self, x: Tensor) -> Tensor:
        """The log density of each frame in each state.

        Parameters
        ----------
        x : Tensor of shape (..., T, F)
            The frames.

        Returns
        -------
        Tensor of shape (..., T, N)
            The log densities.
        """
        self._check(x)
        if x.requires_grad or is_half(x):  # a network's output, whose overflow must reach the loss as NaN
            x = x + torch.where(x.isinf(), math.nan, 0.0)
        else:
            _require_finite(x)
        x, means, scales = widened(x, self.means, self.scales)
        squares = ((x[..., None, :] - means) / scales).square()
        densities: Tensor = -(squares / 2 + scales.log() + math.log(2 * math.pi) / 2).sum(-1)
        return densities

    @torch.no_grad()
    def start_from(self, x: Tensor) -> None:
        """Initialises from data: the units from its mean and standard deviation, the means by k-means.

        Parameters
        ----------
        x : Tensor of shape (..., T, F)
            At least N frames, with no padding.
        """
        self._check(x)
        _require_finite(x)
        frames, N = x.reshape(-1, x.shape[-1]).cpu().double().numpy(), len(self.offsets)
        if len(frames) < N:
            raise InputError(f"x has {len(frames)} frames; {N} states need at least as many")
        centre, spread = frames.mean(0), np.where(np.ptp(frames, axis=0) > 0, frames.std(0), 1.0)
        standard, rng = (frames - centre) / spread, np.random.default_rng(int(torch.randint(2**62, ())))
        _, states = next(guesses(standard, np.array([len(frames)]), N, rng))
        for state in np.unique(states):
            _assign(self.offsets[state], standard[states == state].mean(0))
        self.log_scales.zero_()
        _assign(self.centre, centre)
        _assign(self.spread, spread)

    def _check(self, x: Tensor) -> None:
        require_tensor("x", x)
        if x.ndim < 2 or x.shape[-1] != len(self.centre):
            raise InputError(
                f"x has shape {tuple(x.shape)}; it must have an axis of frames, "
                f"then n_features = {len(self.centre)}"
            )


class HSMM(nn.Module):
    """A hidden semi-Markov model as a layer, which trains without labels on its own likelihood.

    A state lasts up to `max_dur` frames, and is followed by a different one. `hd.viterbi_decode` accepts this
    layer as its model. A sequence of T frames takes O(T (N² + N D)) time.

    Parameters
    ----------
    n_states : int
        The number of states, N, at least 2.
    max_dur : int
        The most frames in a segment, D.
    n_features : int, optional
        The number of features in a frame, for diagonal Gaussian emissions.
    emission : torch.nn.Module, optional
        In place of `n_features`, a module that maps `x` to log densities `[T, N]` or `[B, T, N]`.
    censor : "right" or None, default "right"
        With "right", the last segment may extend beyond the last frame. With None, it ends there.

    Attributes
    ----------
    pi_logits : Parameter of shape (N,)
        The logits of the first state.
    trans_logits : Parameter of shape (N, N)
        The logits of the next state, indexed `[from, to]`. The diagonal is not used.
    dur_logits : Parameter of shape (N, D)
        `dur_logits[state, d - 1]` is the logit of a segment of d frames.
    emission : torch.nn.Module
        The emission model. The Gaussian one has `means`, `scales` and `start_from(x)`.

    Examples
    --------
    >>> x = torch.tensor([[0.0], [0.1], [5.0], [5.1]])
    >>> model = HSMM(n_states=2, max_dur=3, n_features=1)
    >>> model.emission.start_from(x)
    >>> loss = -model(x)
    >>> loss.backward()
    """

    def __init__(
        self,
        n_states: int,
        max_dur: int,
        *,
        n_features: int | None = None,
        emission: nn.Module | None = None,
        censor: Literal["right"] | None = "right",
    ) -> None:
        super().__init__()
        self.n_states, self.max_dur = at_least(2, "n_states", n_states), at_least(1, "max_dur", max_dur)
        if censor not in ("right", None):
            raise InputError(f"censor is {censor!r}; it must be 'right' or None")
        if emission is None and n_features is not None:
            emission = Gaussian(n_states, n_features)
        elif emission is None or n_features is not None:
            raise InputError("give either n_features, for Gaussian emissions, or an emission module")
        self.emission, self.censor = emission, censor
        self.pi_logits = nn.Parameter(torch.zeros(n_states))
        self.trans_logits = nn.Parameter(torch.zeros(n_states, n_states))
        self.dur_logits = nn.Parameter(torch.zeros(n_states, max_dur))

    def extra_repr(self) -> str:
        return f"n_states={self.n_states}, max_dur={self.max_dur}, censor={self.censor!r}"

    def forward(self, x: Tensor, lengths: Tensor | Sequence[int] | None = None) -> Tensor:
        """The log likelihood of the observations. Negate it for a loss.

        Parameters
        ----------
        x : Tensor of shape (T, ...) or (B, T, ...)
            One sequence or a batch, as the emission module takes it: (T, F) or (B, T, F) for Gaussians.
        lengths : Tensor or sequence of int, optional
            The length of each sequence of a padded batch.

        Returns
        -------
        Tensor
            A scalar, or one value for each sequence of a batch.
        """
        likelihood: Tensor = self.distribution(x, lengths).log_partition()
        if isinstance(self.emission, Gaussian) and any_of(likelihood.isinf(), under_vmap=False):
            self._refuse_far_frames(x, lengths)
        return likelihood

    def distribution(self, x: Tensor, lengths: Tensor | Sequence[int] | None = None) -> Any:
        """The posterior over segmentations, for best paths, marginals and the other queries.

        Parameters
        ----------
        x, lengths
            As for `forward`.

        Returns
        -------
        Distribution
            As `hd.semi_markov` gives it.
        """
        refuse_tracing()
        counts = None
        if lengths is not None:
            counts, padding = _padding(x, lengths)
            # NaN in the padding would reach the module's gradient, even through a weight of zero.
            x = x.masked_fill(padding.reshape(padding.shape + (1,) * (x.ndim - 2)), 0)
        emission = self.compute_emission_log_probs(x)
        if lengths is not None and emission.ndim != 3:
            raise InputError(f"x of shape {tuple(x.shape)} is one sequence, so it takes no lengths")
        wide, *logits = widened(emission, self.get_masked_transitions(), self.dur_logits, self.pi_logits)
        transition, duration, initial = map(_log_softmax, logits)
        scores = {"emission": wide, "transition": transition, "duration": duration, "initial": initial}
        return layer_distribution(semi_markov, scores, counts, is_half=is_half(emission), censor=self.censor)

    def compute_emission_log_probs(self, x: Tensor) -> Tensor:
        """The log densities `[T, N]` or `[B, T, N]` that the emission module gives `x`."""
        scores: Tensor = self.emission(x)
        if scores.ndim not in (2, 3) or scores.shape != (*x.shape[: scores.ndim - 1], self.n_states):
            raise InputError(
                f"the emission module maps x of shape {tuple(x.shape)} to {tuple(scores.shape)}; "
                f"it must give (frames, {self.n_states}) or (batch, frames, {self.n_states})"
            )
        return scores

    def get_masked_transitions(self) -> Tensor:
        """The (N, N) logits of the next state, with -inf on the diagonal."""
        same = torch.eye(self.n_states, dtype=torch.bool, device=self.trans_logits.device)
        return self.trans_logits.masked_fill(same, -math.inf)

    def _refuse_far_frames(self, x: Tensor, lengths: Tensor | Sequence[int] | None) -> None:
        """Names a frame whose density counts as 0 in every state. With Gaussians, that means wrong units."""
        if lengths is not None:
            x = torch.where(_padding(x, lengths)[1][..., None], self.emission.centre, x)  # type: ignore[arg-type]
        for index in (self.emission(x) <= FORBIDDEN).all(-1).nonzero().tolist():
            raise InputError(
                f"x{index} lies so far from every mean that its density counts as 0; "
                "call emission.start_from(x) to take the data's units, or remove that frame"
            )


def _require_finite(x: Tensor) -> None:
    if any_of(~x.isfinite(), under_vmap=False):
        raise InputError(f"x{(~x.isfinite()).nonzero()[0].tolist()} is NaN or infinite")


def _assign(target: Tensor, values: Floats) -> None:
    """Casts on the host, since the target's device may have no float64."""
    target.copy_(torch.from_numpy(values).to(target.dtype))


def _padding(x: Tensor, lengths: Tensor | Sequence[int]) -> tuple[list[int], Tensor]:
    """The lengths as a list, and which frames lie beyond them."""
    require_tensor("x", x)
    sizes = as_numbers("lengths", lengths.tolist() if isinstance(lengths, Tensor) else lengths)
    if x.ndim < 2 or sizes.shape != x.shape[:1]:
        raise InputError(
            f"lengths has shape {sizes.shape} and x has {tuple(x.shape)}; "
            "x must be a padded batch, with one length for each sequence"
        )
    return sizes.tolist(), torch.from_numpy(np.arange(x.shape[1]) >= sizes[:, None]).to(x.device)


def _log_softmax(logits: Tensor) -> Tensor:
    """`log_softmax`, except that a row of forbidden logits stays forbidden, as in `viterbi_decode`."""
    forbidden = logits <= FORBIDDEN
    return logits.masked_fill(forbidden, 2 * FORBIDDEN).log_softmax(-1).masked_fill(forbidden, -math.inf)
