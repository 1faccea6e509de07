"""The states of a constrained model: pairs of an automaton's node and a model's state."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.graph.points import ranks_within
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory
from hyperdp.models.constraints.automaton import STUCK, Deterministic
from hyperdp.models.sequence.transitions import Moves

Mask = NDArray[np.bool_]


class Product(NamedTuple):
    """Each pair's `state`, which pairs may be `first` and `last`, and the moves, sorted by their `source`.

    Among the first pairs, and among those that follow one pair, no two share a state. So a sequence of
    states has at most one sequence of pairs.
    """

    state: Ids
    first: Mask
    last: Mask
    source: Ids
    target: Ids

    @classmethod
    def free(cls, count: int, moves: Moves) -> Product:
        """The states of a model with no constraint."""
        source, target = moves.allowed(count)
        order, anywhere = np.argsort(source, kind="stable"), np.ones(count, bool)
        return cls(np.arange(count), anywhere, anywhere, source[order], target[order])

    def under(self, automaton: Deterministic, reads_runs: bool) -> Product:
        """The product with an automaton, in the order of its nodes, which keeps the moves in a band.

        With `reads_runs`, the automaton stays where it is while a state repeats.
        """
        count, (following, accepts) = len(self.state), automaton
        require_memory(len(following) * count, 8, "{} pairs of a node and a state")
        before, entered = np.nonzero((following != STUCK)[:, self.state])
        keys = np.unique(following[before, self.state[entered]] * count + entered)
        node, own = np.divmod(keys, count)
        state, firsts = self.state[own], np.searchsorted(self.source, np.arange(count + 1))
        degrees = np.diff(firsts)[own]
        require_memory(int(degrees.sum()), 48, "{} moves between pairs of a node and a state")
        source = np.repeat(np.arange(len(keys)), degrees)
        entered = self.target[firsts[own[source]] + ranks_within(source)]
        after = following[node[source], self.state[entered]]
        if reads_runs:
            after = np.where(state[source] == self.state[entered], node[source], after)
        source, target = source[after != STUCK], keys.searchsorted((after * count + entered)[after != STUCK])
        first, last = self.first[own] & (following[0, state] == node), self.last[own] & accepts[node]
        useful = _reached(source, target, first) & _reached(target, source, last)
        kept, number = useful[source] & useful[target], useful.cumsum() - 1
        return Product(state[useful], first[useful], last[useful], number[source[kept]], number[target[kept]])

    def walk(self, states: Ids, is_first: Mask) -> Ids:
        """The pair of each visit, in sequences laid end to end; `STUCK` from a visit that is not allowed."""
        (first,) = np.nonzero(self.first)
        sources, targets = [None] * len(first) + self.source.tolist(), np.append(first, self.target)
        arcs = zip(sources, self.state[targets].tolist(), strict=True)
        following, pair, pairs = dict(zip(arcs, targets.tolist(), strict=True)), STUCK, []
        for state, starts in zip(states.tolist(), is_first.tolist(), strict=True):
            pairs.append(pair := following.get((None if starts else pair, state), STUCK))
        return np.array(pairs, np.int64)


def _reached(source: Ids, target: Ids, starts: Mask) -> Mask:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    if not starts.any():
        return starts
    moves = csr_array(
        (np.ones(len(source)), (source.astype(np.int32), target.astype(np.int32))), (len(starts),) * 2
    )
    return np.asarray(
        dijkstra(moves, indices=np.flatnonzero(starts), unweighted=True, min_only=True) < np.inf
    )
