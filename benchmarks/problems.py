"""Seeded models, with emissions drawn from the models themselves."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import log_softmax

Floats = NDArray[np.float64]
Moves = Literal["dense", "banded", "left-to-right"]
Emissions = Literal["flat", "usual", "sharp"]

SEPARATION = {"flat": 0.01, "usual": 2.0, "sharp": 8.0}
"""By how many standard deviations the true state stands out. It leads by half the square, in nats."""


class Problem(NamedTuple):
    name: str
    emission: Floats
    transition: Floats
    initial: Floats
    duration: Floats | None = None


def data_folder() -> Path | None:
    folder = os.environ.get("HYPERDP_DATA")
    return Path(folder) if folder else None


def simulate(
    T: int,
    N: int,
    D: int = 0,
    *,
    moves: Moves = "dense",
    emissions: Emissions = "usual",
    mean_length: float | None = None,
    single: bool = False,
    seed: int = 0,
) -> Problem:
    """A chain, or with `D` a duration model whose segments last about D / 5 frames."""
    rng = np.random.default_rng(seed)
    step = np.arange(N) - np.arange(N)[:, None]
    allowed = {
        "dense": (step != 0) | (not D),
        "banded": abs(step) <= 2,
        "left-to-right": (step >= 0) & (step <= 2),
    }
    logits = np.where(allowed[moves], rng.normal(size=(N, N)), -np.inf)
    if moves == "left-to-right":  # stay long enough to take the whole sequence to reach the end
        logits += np.eye(N) * np.log(max(T / N / (mean_length or max(D / 5, 1)), 1))
    transition = log_softmax(logits, axis=1)
    initial = log_softmax(
        np.where((moves != "left-to-right") | (np.arange(N) == 0), rng.normal(size=N), -np.inf)
    )
    duration = None
    if D:
        means = (mean_length or D / 5) * rng.uniform(0.5, 1.5, (N, 1))
        duration = log_softmax(stats.nbinom.logpmf(np.arange(D), 4, 4 / (4 + means)), axis=1)
    states = _walk(rng, T, initial, transition, duration)
    gap = SEPARATION[emissions]
    emission = gap * rng.standard_normal((T, N)) - gap**2 / 2 - 1
    emission[np.arange(T), states] += gap**2
    notes = [moves] * (moves != "dense") + [emissions] * (emissions != "usual") + ["float32"] * single
    name = ", ".join([" × ".join(f"{n:,}" for n in (T, N, D) if n), *notes])
    return Problem(name, emission.astype(np.float32) if single else emission, transition, initial, duration)


def _walk(
    rng: np.random.Generator, T: int, initial: Floats, transition: Floats, duration: Floats | None
) -> list[int]:
    def draw(cumulative: Floats, chance: float) -> int:
        return int(cumulative.searchsorted(chance * cumulative[-1]))

    moves = np.exp(transition).cumsum(axis=1)
    stays = None if duration is None else np.exp(duration).cumsum(axis=1)
    states, state = list[int](), draw(np.exp(initial).cumsum(), rng.random())
    for stay, move in rng.random((T, 2)).tolist():
        states += [state] * (1 if stays is None else draw(stays[state], stay) + 1)
        if len(states) >= T:
            break
        state = draw(moves[state], move)
    return states[:T]


def at_random(count: int, seed: int, durations: bool) -> list[Problem]:
    """2 to 1,000 states and 10 to 10⁶ frames, log-uniform, up to what a peer does in about a second."""
    rng, problems = np.random.default_rng(seed), list[Problem]()
    while len(problems) < count:
        T, N, D = (round(x) for x in np.exp(rng.uniform(np.log([10, 2, 2]), np.log([10**6, 1000, 1000]))))
        D = min(D, T) if durations else 0
        moves, emissions = (
            rng.choice(["dense", "dense", "banded", "left-to-right"]),
            rng.choice(list(SEPARATION)),
        )
        if T * N * (N + D) <= 3e8:
            single = bool(rng.random() < 0.25)
            problems.append(
                simulate(T, N, D, moves=moves, emissions=emissions, single=single, seed=len(problems))
            )
    return sorted(problems, key=lambda problem: problem.emission.size)
