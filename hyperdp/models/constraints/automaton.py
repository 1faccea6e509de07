"""Finite automata over the states of a sequence model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError
from hyperdp.graph.rows import Ids
from hyperdp.limits import require_memory

Arc = tuple[Hashable, Hashable, Hashable]
Unit = Literal["frame", "segment"]

STUCK = -1
_MOST_SEGMENTS = 10**6
_MOST_NODES = 8192
"""The subset construction can take exponential time, so it stops here, or at one node for each arc."""


class Deterministic(NamedTuple):
    """`following[node, state]` is the next node, or `STUCK`. Node 0 is the start."""

    following: Ids
    accepts: NDArray[np.bool_]


class Automaton:
    """The sequences of states that spell a walk from `start` to one of the `accepting` nodes.

    The automaton may be nondeterministic: a sequence counts once, however many walks spell it.

    Parameters
    ----------
    arcs : iterable of (source node, state, target node)
        A node is any hashable value. A state is its number, its name, or None for every state.
    start : node
    accepting : iterable of nodes
    per : {"frame", "segment"}
        What the walk takes one arc for.

    Examples
    --------
    >>> Automaton([("before", 0, "before"), ("before", 1, "after"), ("after", None, "after")],
    ...           start="before", accepting=["after"])
    Automaton(3 arcs, one per frame)
    """

    def __init__(
        self, arcs: Iterable[Arc], *, start: Hashable, accepting: Iterable[Hashable], per: Unit = "frame"
    ) -> None:
        if per not in ("frame", "segment"):
            raise InputError(f"per is {per!r}; it must be 'frame' or 'segment'")
        nodes = None if isinstance(accepting, str) or not isinstance(accepting, Iterable) else list(accepting)
        if nodes is None or not all(isinstance(node, Hashable) for node in nodes):
            raise InputError(f"accepting is {accepting!r}; it must be a list of nodes")
        self.arcs = tuple(_arc(number, arc) for number, arc in enumerate(arcs))
        self.start, self.accepting, self.per = start, frozenset(nodes), per
        self._state_names: list[Any] | None = None
        known = {start, *(target for _, _, target in self.arcs)}
        for node in self.accepting - known:
            raise InputError(f"accepting holds {node!r}, which is neither the start nor the target of an arc")

    @classmethod
    def bio(cls, tags: Iterable[str]) -> Automaton:
        """`I-X` may only follow `B-X` or `I-X`. `tags` names all the model's states: `O`, `B-X` or `I-X`."""
        tags = list(tags)
        for tag in tags:
            if not isinstance(tag, str) or not (tag in ("O", "B", "I") or tag[:2] in ("B-", "I-")):
                raise InputError(f"tags holds {tag!r}; each must be 'O', or start with 'B-' or 'I-'")
            if tags.count(tag) > 1:
                raise InputError(f"tags holds {tag!r} twice")
        open_after = {tag: None if tag == "O" else tag[2:] for tag in tags}
        nodes = dict.fromkeys([None, *open_after.values()])
        arcs = [
            (node, tag, kind)
            for node in nodes
            for tag, kind in open_after.items()
            if tag[0] != "I" or node == kind
        ]
        automaton = cls(arcs, start=None, accepting=nodes)
        automaton._state_names = tags
        return automaton

    @classmethod
    def order(cls, states: Iterable[Hashable]) -> Automaton:
        """One segment of each of these states, in this order: forced alignment."""
        if not isinstance(states, Iterable):
            raise InputError(f"states is {states!r}; it must be a list of states")
        plain = (x.tolist() if hasattr(x, "tolist") else x for x in states)  # no two tensors are one key
        arcs = [(done, state, done + 1) for done, state in enumerate(plain)]
        return cls(arcs, start=0, accepting=[len(arcs)], per="segment")

    @classmethod
    def exactly(cls, segments: int) -> Automaton:
        """This many segments, of any states."""
        return cls.order([None] * _count(segments))

    @classmethod
    def at_most(cls, segments: int) -> Automaton:
        """No more than this many segments."""
        return cls(cls.exactly(segments).arcs, start=0, accepting=range(segments + 1), per="segment")

    def __repr__(self) -> str:
        return f"Automaton({len(self.arcs):,} arcs, one per {self.per})"

    def determinised(self, count: int, names: Sequence[Any] | None = None) -> Deterministic:
        """The subset construction, over a model's `count` states and their `names`."""
        leaving = self._leaving(count, names)
        require_memory(len(leaving) * count, 16, "{} pairs of a node and a state")
        subsets = [frozenset([self.start])]
        numbers, rows = {subsets[0]: 0}, []

        def number(targets: set[Hashable]) -> int:
            if targets and (subset := frozenset(targets)) not in numbers:
                numbers[subset] = len(subsets)
                subsets.append(subset)
            return numbers[subset] if targets else STUCK

        for subset in subsets:
            if len(subsets) > (most := max(_MOST_NODES, len(self.arcs) + 1)):
                raise InputError(f"made deterministic, the automaton has over {most:,} nodes")
            targets = defaultdict[int | None, set[Hashable]](set)
            for node in subset:
                for state, target in leaving[node]:
                    targets[state].add(target)
            anywhere = targets.pop(None, set())
            rows.append([number(anywhere)] * count)
            for state in sorted(x for x in targets if x is not None):
                rows[-1][state] = number(targets[state] | anywhere)
        return Deterministic(np.array(rows), np.array([bool(x & self.accepting) for x in subsets]))

    def _leaving(
        self, count: int, names: Sequence[Any] | None
    ) -> dict[Hashable, list[tuple[int | None, Hashable]]]:
        """Each node's arcs, with states as numbers. States that are named by numbers go by name only."""
        if self._state_names is not None and len(self._state_names) != count:
            raise InputError(f"the automaton has {len(self._state_names)} tags, but the model {count} states")
        names = names or self._state_names or []
        by_number = not any(isinstance(name, Real) for name in names)
        numbers: dict[Hashable, int | None] = {state: state for state in range(count) if by_number}
        numbers |= {name: state for state, name in enumerate(names)} | {None: None}
        leaving = defaultdict(list)
        for source, state, target in self.arcs:
            if state not in numbers:
                known = ", ".join([f"0 to {count - 1}"] * by_number + [f"named {list(names)}"] * bool(names))
                raise InputError(f"the automaton reads the state {state!r}; the model's states are {known}")
            leaving[source].append((numbers[state], target))
        return leaving


def _arc(number: int, arc: Any) -> Arc:
    try:
        source, state, target = arc
        hash((source, state, target))
    except (TypeError, ValueError):
        raise InputError(
            f"arcs[{number}] is {arc!r}; it must be (source, state, target), all hashable"
        ) from None
    return source, state, target


def _count(segments: Any) -> int:
    if not isinstance(segments, int | np.integer) or not 0 <= segments <= _MOST_SEGMENTS:
        raise InputError(f"segments is {segments!r}; it must be a whole number from 0 to {_MOST_SEGMENTS:,}")
    return int(segments)
