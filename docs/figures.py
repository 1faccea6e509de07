"""Make the pictures in docs/images."""

from pathlib import Path

import numpy as np

import hyperdp as hd
from hyperdp.display import Drawing


def lattice() -> Drawing:
    """A garden-path sentence: "old" and "man" look like an adjective and a noun until the next word."""
    tags = ["DET", "ADJ", "NOUN", "VERB"]
    lexicon = {
        "the": [0.9, 0.0, 0.0, 0.0],
        "old": [0.0, 0.5, 0.15, 0.0],
        "man": [0.0, 0.0, 0.4, 0.15],
        "fishing": [0.0, 0.15, 0.1, 0.2],
        "boats": [0.0, 0.0, 0.3, 0.1],
    }
    transition = [
        [0.01, 0.34, 0.64, 0.01],
        [0.01, 0.14, 0.82, 0.03],
        [0.06, 0.04, 0.25, 0.65],
        [0.60, 0.15, 0.20, 0.05],
    ]
    words = ["the", "old", "man", "the", "fishing", "boats"]
    model = hd.chain([lexicon[word] for word in words], transition, space="probability")
    return model.draw(positions=words, states=tags)


def segments() -> Drawing:
    """Three noisy levels, each of which lasts about four frames."""
    levels = np.array([1.0, 0.0, -1.0])
    signal = np.array([-1.1, -0.6, -1.3, -0.4, 1.2, 0.3, 1.1, 0.6, -0.2, 0.4, -0.1])
    emission = -0.5 * ((signal[:, None] - levels) / 0.7) ** 2
    transition = np.where(np.eye(3), -np.inf, np.log(0.5))
    duration = np.log([[0.02, 0.1, 0.3, 0.35, 0.18, 0.05]] * 3)
    return hd.semi_markov(emission, transition, duration).draw(states=["high", "middle", "low"])


def chart(n: int = 4) -> Drawing:
    """The binary trees over `n` words."""
    at, ids = hd.Items(span=(n, n)), hd.Labels(score=(n, n))
    c = hd.ChartBuilder(at, ids)
    c.init([at.span[i, i] for i in range(n)])
    for width in range(1, n):
        for i in range(n - width):
            k = i + width
            c.set_t(at.span[i, k], at.span[i, i:k], at.span[i + 1 : k + 1, k], labels=ids.score[i, k])
    drawing: Drawing = hd.Distribution(c.finish(), score=np.random.default_rng(0).normal(size=(n, n))).draw()
    return drawing


def alignment(source: str = "tart", target: str = "start") -> Drawing:
    """The ways to edit `source` into `target`, where each edit costs the same."""
    n, m = len(source), len(target)
    at, ids = hd.Items(cell=(n + 1, m + 1)), hd.Labels(match=(n, m), gap=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.cell[0, 0])
    for i, j in list(np.ndindex(n + 1, m + 1))[1:]:
        ways = [(at.cell[i - 1, j - 1], ids.match[i - 1, j - 1])] if i and j else []
        ways += [(at.cell[a, b], ids.gap) for a, b in [(i - 1, j), (i, j - 1)] if min(a, b) >= 0]
        c.set(at.cell[i, j], [[tail] for tail, _ in ways], labels=[label for _, label in ways])
    model = hd.Distribution(c.finish(), match=[[-1.5 * (a != b) for b in target] for a in source], gap=-1.5)
    prefixes = [f"{source[:i] or 'ε'} : {target[:j] or 'ε'}" for i, j in np.ndindex(n + 1, m + 1)]
    drawing: Drawing = model.draw(vertex_labels=prefixes)
    return drawing


if __name__ == "__main__":
    for figure in lattice, segments, chart, alignment:
        print(figure().save(Path(__file__).parent / "images" / f"{figure.__name__}.png"))
