"""Hidden Markov models and linear-chain CRFs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length, Size, product
from hyperdp.models.model import Terms
from hyperdp.models.sequence import SequenceModel, Space
from hyperdp.semirings.semiring import Arrays


def chain(
    emission: ArrayLike,
    transition: ArrayLike,
    initial: ArrayLike | None = None,
    final: ArrayLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    space: Space | None = None,
) -> Chain:
    """Distribution over the state sequences of an HMM or a linear-chain CRF.

    `emission[frame, state]` and `transition[from, to]` hold log scores, unless `space="probability"`.
    O(T N²) time, O(T N) memory.

    >>> chain([[0.0, -1.0], [-2.0, 0.0]], np.zeros((2, 2))).best().states
    array([0, 1])
    """
    tables = {"emission": emission, "transition": transition, "initial": initial, "final": final}
    return Chain(_chart(), tables, lengths, space)


@functools.cache
def _chart() -> Hypergraph:
    T, N = Length("frames"), Size("states")
    ids = Labels(emission=(T, N), transition=(N, N), initial=(N,), final=(N,))
    at = Items(start=(), state=(T, N), root=())
    s, previous = Axis(N), Axis(N)

    c = ChartBuilder(at, ids)
    c.init(at.start)
    c.set_t(at.state[0, s], at.start, labels=product(ids.initial[s], ids.emission[0, s]))
    with c.repeat(1, T) as t:
        c.set_t(
            at.state[t, s],
            at.state[t - 1, previous],
            labels=product(ids.transition[previous, s], ids.emission[t, s]),
        )
    c.set_t(at.root, at.state[T - 1, s], labels=ids.final[s])
    return c.finish()


class Chain(SequenceModel):
    picks = ("emission",)

    def _scores_of(self, structure: Any, tables: Arrays) -> Iterator[Terms]:
        frames = self._frames
        states, _ = self._read(structure, frames)
        return self._moves(states, frames.segments(states, np.ones(len(states), bool)), frames, tables)

    def _can_reach(self, frames: int) -> bool:
        x = self._log_scores()
        return bool(
            chain(x["emission"][:frames], x["transition"], x["initial"], space="log").log_partition()
            > -np.inf
        )
