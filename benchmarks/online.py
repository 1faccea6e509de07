"""The cost of one call to `OnlineDecoder.feed`, for chunks of several sizes."""

import time

import numpy as np

import hyperdp as hd

STATES, LONGEST, MEAN_LENGTH = 5, 100, 30
CALLS = {1: 2000, 100: 300, 10_000: 10}


def main() -> None:
    rng = np.random.default_rng(0)
    moves = (1 - np.eye(STATES)) / (STATES - 1)
    lengths = np.arange(1, LONGEST + 1) * np.exp(-2 * np.arange(LONGEST) / MEAN_LENGTH)
    models = {
        "chain": {"transition": moves / MEAN_LENGTH + np.eye(STATES) * (1 - 1 / MEAN_LENGTH)},
        "duration model": {
            "transition": moves,
            "duration": np.tile(lengths / lengths.sum(), (STATES, 1)),
            "tail": np.full(STATES, 0.9),
        },
    }
    states = np.repeat(rng.integers(STATES, size=5000), rng.poisson(MEAN_LENGTH, 5000))
    observed = 2 * states + rng.normal(size=len(states))
    emission = -0.5 * (observed[:, None] - 2 * np.arange(STATES)) ** 2

    for name, tables in models.items():
        for size, calls in CALLS.items():
            with np.errstate(divide="ignore"):
                decoder = hd.OnlineDecoder(**{key: np.log(table) for key, table in tables.items()})
            seconds, lags = [], []
            for chunk in np.split(emission[: size * calls], calls):
                start = time.perf_counter()
                decoder.feed(chunk)
                seconds.append(time.perf_counter() - start)
                lags.append(decoder.lag)
            print(f"{name}, {size:,} frames: {1e3 * np.median(seconds):.2f} ms, lag {np.median(lags):.0f}")


if __name__ == "__main__":
    main()
