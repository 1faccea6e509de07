"""Make the pictures of docs/plots.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import hyperdp as hd

STATES = ["high", "middle", "low"]
LEVELS = np.array([1.0, 0.0, -1.0])
MEAN_LENGTHS = np.array([12, 25, 40])


def model(assumed_lengths: np.ndarray) -> hd.Distribution:
    """A duration model of 20,000 noisy frames, whose segments really have `MEAN_LENGTHS`."""
    rng = np.random.default_rng(0)
    visits = rng.integers(1, 3, 1000).cumsum() % 3
    truth = np.repeat(visits, rng.poisson(MEAN_LENGTHS[visits]))[:20_000]
    emission = stats.norm.logpdf(rng.normal(LEVELS[truth])[:, None], LEVELS)
    duration = stats.nbinom.logpmf(np.arange(1, 71), 30, 30 / (30 + assumed_lengths[:, None]))
    return hd.semi_markov(emission, np.where(np.eye(3), -np.inf, np.log(0.5)), duration, censor="right")


def posterior() -> Figure:
    figure, (top, bottom) = plt.subplots(2, figsize=(9, 4), height_ratios=[3, 2], layout="constrained")
    right = model(MEAN_LENGTHS)
    hd.display.plot_posterior(right, states=STATES, window=(0, 400), ax=top).set_xlabel("")
    hd.display.plot_boundaries(right, window=(0, 400), ax=bottom)
    return figure


def durations() -> Figure:
    """The model takes the low segments for shorter than they are."""
    return hd.display.plot_durations(model(np.array([12, 25, 32])), states=STATES).figure


if __name__ == "__main__":
    for figure in posterior, durations:
        figure().savefig(Path(__file__).parent / "images" / f"{figure.__name__}.png", dpi=130)
