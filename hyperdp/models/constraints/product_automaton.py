"""The states of a constrained model: pairs of an automaton's node and a model's state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.models.constraints.automaton import MOST_NODES, STUCK, Deterministic

Mask = NDArray[np.bool_]


class Pairs(NamedTuple):
    """Each pair's `state`, the `moves[from, to]` between pairs, and which may be `first` and `last`.

    Among the first pairs, and among those that follow one pair, no two share a state. So a sequence of
    states has at most one sequence of pairs.
    """

    state: Ids
    moves: Mask
    first: Mask
    last: Mask

    @classmethod
    def free(cls, count: int) -> Pairs:
        """The states of a model with no constraint."""
        return cls(
            np.arange(count), np.ones((count, count), bool), np.ones(count, bool), np.ones(count, bool)
        )

    def under(self, automaton: Deterministic, reads_runs: bool) -> Pairs:
        """The product with an automaton, in the order of its nodes, which keeps the moves in a band.

        With `reads_runs`, the automaton stays where it is while a state repeats.
        """
        following = automaton.following[:, self.state]
        source, entered = np.nonzero(following != STUCK)
        node, own = np.divmod(
            np.unique(following[source, entered] * len(self.state) + entered), len(self.state)
        )
        if len(node) > MOST_NODES:
            raise InputError(
                f"the automaton's nodes and the model's states make {len(node):,} pairs; "
                f"at most {MOST_NODES:,} are supported"
            )
        state = self.state[own]
        moves = (following[:, own] == node)[node]
        if reads_runs:
            moves = np.where(state[:, None] == state, node[:, None] == node, moves)
        moves &= self.moves[np.ix_(own, own)]
        first = self.first[own] & (following[0, own] == node)
        last = self.last[own] & automaton.accepts[node]
        useful = np.flatnonzero(_reached(moves, first) & _reached(moves.T, last))
        return Pairs(state[useful], moves[np.ix_(useful, useful)], first[useful], last[useful])

    def spelling(self, states: Ids, is_first: Mask) -> Ids:
        """The pair of each visit, in sequences laid end to end; `STUCK` from a visit that is not allowed."""
        following = np.full((len(self.state) + 2, max(self.state.max(), states.max(initial=0)) + 2), STUCK)
        sources, targets = np.nonzero(np.vstack([self.moves, self.first]))
        following[sources, self.state[targets]] = targets  # the last row and column are those of STUCK
        pair, pairs = STUCK, []
        for state, starts in zip(states.tolist(), is_first.tolist(), strict=True):
            pair = following.item(len(self.state) if starts else pair, state)
            pairs.append(pair)
        return np.array(pairs, np.int64)


def _reached(moves: Mask, sources: Mask) -> Mask:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    if not sources.any():
        return sources
    steps = dijkstra(csr_array(moves), indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.asarray(steps < np.inf)
