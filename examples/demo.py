"""Tag a sentence, draw its lattice, and segment a simulated signal.

Writes lattice.svg in the current folder.
"""

import numpy as np

import hyperdp as hd


def tag_a_sentence() -> None:
    """Decode a small HMM in which "old" and "man" each have several tags."""
    tags = ["DET", "ADJ", "NOUN", "VERB"]
    lexicon = {
        "the": [0.9, 0.0, 0.0, 0.0],
        "old": [0.0, 0.4, 0.1, 0.0],
        "man": [0.0, 0.0, 0.4, 0.1],
        "boats": [0.0, 0.0, 0.3, 0.05],
    }
    transition = [
        [0.01, 0.30, 0.68, 0.01],
        [0.01, 0.15, 0.80, 0.04],
        [0.02, 0.03, 0.25, 0.70],
        [0.60, 0.15, 0.20, 0.05],
    ]
    words = ["the", "old", "man", "the", "boats"]
    emission = [lexicon[word] for word in words]
    model = hd.chain(emission, transition, initial=[0.6, 0.1, 0.2, 0.1], space="probability")

    print("Tagging with a chain")
    posterior = model.marginals("emission").emission
    for word, state, row in zip(words, model.best().states, posterior, strict=True):
        print(f"  {word:<6} {tags[state]:<5} posterior {row[state]:.2f}")
    model.draw(positions=words, states=tags).save("lattice.svg")
    print("  wrote lattice.svg")


def segment_a_signal() -> None:
    """Recover three levels from heavy noise, knowing that each lasts 20 to 60 frames."""
    rng = np.random.default_rng(0)
    levels, shortest, longest, n_segments = np.array([-1.0, 0.0, 1.0]), 20, 60, 8
    N = len(levels)
    states = np.cumsum(rng.integers(1, N, n_segments)) % N
    truth = np.repeat(states, rng.integers(shortest, longest + 1, n_segments))
    signal = rng.normal(levels[truth], 1.0)

    emission = -0.5 * (signal[:, None] - levels) ** 2
    transition = np.where(np.eye(N), -np.inf, -np.log(N - 1))
    duration = np.full((N, longest), -np.inf)
    duration[:, shortest - 1 :] = -np.log(longest - shortest + 1)
    best = hd.semi_markov(emission, transition, duration).best()

    print(f"Segmenting {len(signal)} noisy frames with a duration model")
    for start, stop, state in best.segments:
        print(f"  frames {start:3d} to {stop - 1:3d}  level {levels[state]:+.0f}")
    print(f"  frames right, by the nearest level: {np.mean(emission.argmax(axis=1) == truth):.0%}")
    print(f"  frames right, by the duration model: {np.mean(best.states == truth):.0%}")


if __name__ == "__main__":
    tag_a_sentence()
    print()
    segment_a_signal()
