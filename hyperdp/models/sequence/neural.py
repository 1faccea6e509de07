"""Decodes a neural duration model, given as an object with logits."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from hyperdp.autodiff.tracing import refuse_tracing
from hyperdp.errors import InputError
from hyperdp.models.core.spaces import row_tops
from hyperdp.models.sequence.semi_markov import semi_markov
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Floats, as_numbers


def viterbi_decode(model: Any, x: Any) -> list[int]:
    """The state of each frame of `x` on the best segmentation, which ends exactly with the last frame.

    `model` has `n_states`, `max_dur`, `pi_logits[N]`, `dur_logits[N, D]`, `get_masked_transitions()`
    and `compute_emission_log_probs(x)`. They may be arrays, or torch tensors on any device. Logits
    are normalised by a softmax over their last axis, and all work is done in float64.
    Raises `NoPathError` if no segmentation is possible.
    """
    torch = sys.modules.get("torch")  # a model cannot hold tensors unless torch is loaded
    if torch and torch.compiler.is_dynamo_compiling():
        return list(torch.compiler.disable(viterbi_decode)(model, x))  # or it would trace the engine
    refuse_tracing()
    with torch.no_grad() if torch else contextlib.nullcontext():
        emission = _to_numpy("emission", model.compute_emission_log_probs(x))
        transition = _log_softmax("transition", model.get_masked_transitions())
    initial = _log_softmax("pi_logits", model.pi_logits)
    duration = _log_softmax("dur_logits", model.dur_logits)
    if emission.shape != (len(x), model.n_states):
        raise InputError(
            f"emission has shape {emission.shape}; for x and n_states it must be {(len(x), model.n_states)}"
        )
    if duration.ndim != 2 or not 1 <= model.max_dur <= duration.shape[1]:
        raise InputError(
            f"dur_logits has shape {duration.shape}; it must be (n_states, max_dur = {model.max_dur})"
        )
    best = semi_markov(emission, transition, duration[:, : model.max_dur], initial, space="log").best()
    states: list[int] = best.states.tolist()
    return states


def _to_numpy(name: str, values: Any) -> Floats:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    return as_numbers(name, values).astype(np.float64, copy=False)


def _log_softmax(name: str, values: Any) -> Floats:
    """Over the last axis. A row that is all forbidden stays so."""
    logits = _to_numpy(name, values)
    Log.check(name, logits)
    logits = unmasked(logits)
    centred = logits - row_tops(logits)
    return np.asarray(centred - np.log(np.maximum(np.exp(centred).sum(axis=-1, keepdims=True), 1.0)))
