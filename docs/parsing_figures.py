"""Make the pictures of docs/parsing.md."""

from pathlib import Path

import nltk
import numpy as np

import hyperdp as hd
from hyperdp.display import Drawing


def forest() -> Drawing:
    """Either the stars have ears, or the astronomers see with them."""
    grammar = nltk.PCFG.fromstring("""
        S -> NP VP [1.0]
        VP -> V NP [0.7] | VP PP [0.3]
        NP -> NP PP [0.4] | 'astronomers' [0.2] | 'stars' [0.2] | 'ears' [0.2]
        PP -> P NP [1.0]
        V -> 'saw' [1.0]
        P -> 'with' [1.0]
    """)
    drawing: Drawing = hd.pcfg(grammar, ["astronomers", "saw", "stars", "with", "ears"]).draw()
    return drawing


def arcs() -> Drawing:
    """The same doubt, as the head of "ears"."""
    arc = np.zeros((6, 6))
    arc[[2, 0, 2, 5, 3, 2], [1, 2, 3, 4, 5, 5]] = [8, 8, 8, 8, 8, 7.5]
    drawing: Drawing = hd.eisner(arc).draw(words=["she", "saw", "stars", "with", "ears"])
    return drawing


if __name__ == "__main__":
    for figure in forest, arcs:
        figure().save(Path(__file__).parent / "images" / f"{figure.__name__}.png")
