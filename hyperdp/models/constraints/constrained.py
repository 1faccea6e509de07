"""Chains and duration models whose states must satisfy an automaton."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError
from hyperdp.limits import require_memory
from hyperdp.models.autodiff.tensors import Differentiable
from hyperdp.models.constraints.automaton import STUCK, Automaton, Deterministic
from hyperdp.models.constraints.product_automaton import Pairs
from hyperdp.models.core.feature_counts import Terms
from hyperdp.models.core.model import Gather
from hyperdp.models.core.scatter import scatter_add
from hyperdp.models.results import StatePath
from hyperdp.models.sequence.base import SequenceModel
from hyperdp.models.sequence.chain import Chain
from hyperdp.models.sequence.semi_markov import SemiMarkov
from hyperdp.models.sequence.transitions import SparseMoves
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats

_STATE_AXES = {"transition": (-1, -2), "duration": (-2,), "survival": (-2,), "excess": (-2,)}
"""Any other table has the states on its last axis."""


def constrain(model: Chain | SemiMarkov | Constrained, automaton: Automaton) -> Constrained:
    """The distribution of `model` over only those state sequences that `automaton` accepts.

    Results and marginals are in terms of the model's own states and tables. The cost is that of a model
    with one state for each useful pair of a node and a state.

    >>> from hyperdp import chain
    >>> model = chain([[0, -1], [-3, 0], [0, -2]], np.zeros((2, 2)))
    >>> model.best().states, constrain(model, Automaton.at_most(2)).best().states
    (array([0, 1, 0]), array([1, 1, 0]))
    """
    if isinstance(model, Differentiable):
        return model.then(lambda free: constrain(free, automaton))
    if not isinstance(model, Chain | SemiMarkov | Constrained):
        raise InputError(f"model must be a chain or a duration model, not {type(model).__name__}")
    if not isinstance(automaton, Automaton):
        raise InputError(f"automaton must be an hd.Automaton, not {type(automaton).__name__}")
    if isinstance(model._moves, SparseMoves):
        raise InputError("a constraint needs a dense transition, with -inf for each move that is forbidden")
    count = model._given["emission"].shape[-1]
    free, pairs = (model.free, model._pairs) if isinstance(model, Constrained) else (model, Pairs.free(count))
    table, is_chain = automaton.determinised(count, model.state_names), isinstance(free, Chain)
    if automaton.per == "frame" and not is_chain:
        _check_ignores_repeats(table)
    if not table.accepts[0] and not (lengths := model._frames.lengths).all():
        raise InputError(
            f"sequence {lengths.argmin()} is empty, and the automaton accepts no empty sequence; leave it out"
        )
    pairs = pairs.under(table, reads_runs=is_chain and automaton.per == "segment")
    if not len(pairs.state):
        hint = "; in a chain, neighbouring segments have different states" * (
            is_chain and automaton.per == "segment"
        )
        raise InputError(f"the automaton accepts no sequence of one or more of this model's states{hint}")
    return Constrained(free, pairs)


def _check_ignores_repeats(automaton: Deterministic) -> None:
    """Only then is reading a segment once the same as reading each of its frames."""
    once = automaton.following
    differs = (once != STUCK) & (np.take_along_axis(once, once, axis=0) != once)
    if differs.any():
        raise InputError(
            f"the automaton counts the frames of state {np.argwhere(differs)[0, 1]}, but a duration model "
            "moves a segment at a time: give it per='segment', and limit lengths with the duration table"
        )


class Constrained(SequenceModel):
    """Runs the chart of the model `free` with a state for each pair, on tables gathered from the model's."""

    def __init__(self, free: Chain | SemiMarkov, pairs: Pairs) -> None:
        self.free, self._pairs, self.state_names = free, pairs, free.state_names
        self.censor = getattr(free, "censor", None)
        self.picks = free.picks  # type: ignore[misc]
        self._given, self._space, batch = free._given, free._space, free._batch
        shapes = {name: np.broadcast_to(0.0, self._shape(name, x.shape)) for name, x in self._given.items()}
        self._shapes, self._moves, self._per_frame = free._shapes, free._moves, free._per_frame
        self._batch = dataclasses.replace(batch_of(batch.graph, shapes, batch.lengths), modes=batch.modes)

    def expanded(self) -> Chain | SemiMarkov:
        """The same distribution as a plain model, with a copy of a state for each node that it can enter."""
        model = copy.copy(self.free)
        vars(model).pop("graph", None)
        model._given, model._batch, model._space = self._restricted(self._log_scores()), self._batch, "log"
        model._shapes = {name: tuple(self._shape(name, shape)) for name, shape in self._shapes.items()}
        model.state_names = self.copy_names(self.state_names or range(self._given["emission"].shape[-1]))
        return model

    def copy_names(self, names: Sequence[Any]) -> list[Any]:
        """The name of each state of `expanded()`. Where a state has several copies, they are numbered."""
        states = self._pairs.state.tolist()
        copies, numbers = Counter(states), defaultdict[int, Iterator[int]](lambda: itertools.count(1))
        return [f"{names[s]} ({next(numbers[s])})" if copies[s] > 1 else names[s] for s in states]

    def expand(self, structure: Any) -> StatePath:
        """A structure over the states of `expanded()`: of score 0 if it meets the constraint, else -inf."""
        frames = self._frames
        states, segments = self._read(structure, frames)
        if isinstance(self.free, Chain):
            segments = frames.segments(states, np.ones(len(states), bool))
        sequence, start, stop, state = segments.T
        pairs = self._pairs.spelling(state, start == 0)
        breaks = (pairs == STUCK) | ((stop == frames.lengths[sequence]) & ~self._pairs.last[pairs])
        scores = np.where(np.bincount(sequence, breaks, frames.count), -np.inf, 0.0)
        copies, begins = np.full((2, *frames.shape), -1)
        real = (frames.sequence, frames.position) if len(frames.shape) == 2 else slice(None)
        copies[real] = np.repeat(pairs, stop - start)
        begins[real] = np.where(frames.position == np.repeat(start, stop - start), 0, -1)
        return StatePath(scores if self.batched else scores.item(), copies, frames, begins)

    def _log_scores(self) -> Arrays:
        return self.free._log_scores()

    def _derive(self, tables: Arrays) -> Arrays:
        self.free._check(tables)
        return self._restricted(self.free._derive(tables))

    def _jvp(self, features: Arrays) -> Arrays:
        return self._gathered(self.free._jvp(features))

    def _alike(self, other: Self) -> Problem:
        if isinstance(other, Constrained) and not all(map(np.array_equal, self._pairs, other._pairs)):
            raise InputError("other must have the same constraint")
        return super()._alike(other)

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return self.free._needed_for(names)

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        state, own = self._pairs.state, self.free._derive(self._log_scores())
        for name, table in counts.items():
            for axis in _STATE_AXES.get(name, (-1,)):
                table = scatter_add(table, state, own[name].shape[axis], axis, gather)
            counts[name] = table
        return self.free._vjp(counts, own, gather)

    def _hvp(self, direction: Arrays, counts: Callable[[Any], dict[str, Floats]]) -> dict[str, Floats]:
        return self.free._hvp(direction, lambda moved: counts(Constrained(moved, self._pairs)))

    def _select(self, sequence: int) -> Constrained:
        return Constrained(self.free[sequence], self._pairs)

    def _decode(self, score: Any, found: Any) -> StatePath:
        return super()._decode(
            score, {**found, "emission": np.append(self._pairs.state, -1)[found["emission"]]}
        )

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        return self.expanded()._scores_of(self.expand(structure))

    def _can_reach(self, frames: int) -> bool:
        return self.expanded()._can_reach(frames)

    def _shape(self, name: str, shape: tuple[int, ...]) -> list[int]:
        axes = [axis % len(shape) for axis in _STATE_AXES.get(name, (-1,))]
        return [len(self._pairs.state) if axis in axes else extent for axis, extent in enumerate(shape)]

    def _gathered(self, tables: Arrays) -> Arrays:
        gathered = dict(tables)
        for name in tables:
            for axis in _STATE_AXES.get(name, (-1,)):
                count = gathered[name].size // gathered[name].shape[axis] * len(self._pairs.state)
                require_memory(count, 8, f"{{}} entries of the constrained {name}")
                gathered[name] = gathered[name].take(self._pairs.state, axis)
        return gathered

    def _restricted(self, tables: Arrays) -> Arrays:
        allowed = {"transition": self._pairs.moves, "initial": self._pairs.first, "final": self._pairs.last}
        return {
            name: np.where(allowed[name], table, -np.inf) if name in allowed else table
            for name, table in self._gathered(tables).items()
        }
