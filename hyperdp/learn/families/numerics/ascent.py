"""Damped iteration, for M-steps that have no closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from hyperdp.semirings.semiring import Floats

Point = TypeVar("Point")

MOST_STEPS = 40
LEAST_GAIN = 1e-8


def ascend(start: Point, objective: Callable[[Point], float], step: Callable[[Point, float], Point]) -> Point:
    """Repeats `step(point, damping)` to raise `objective`. The damping grows whenever a step fails."""
    point, value, damping = start, objective(start), 1.25
    for _ in range(MOST_STEPS):
        trial = step(point, damping)
        gain = objective(trial) - value
        if abs(gain) < LEAST_GAIN:
            return trial
        if gain > 0:
            point, value = trial, value + gain
        else:
            damping *= 4
    return point


def log_likelihood(counts: Floats, logs: Floats) -> float:
    """`sum(counts * logs)`, where 0 × -inf is 0."""
    return float(np.sum(counts * np.where(counts > 0, logs, 0)))
