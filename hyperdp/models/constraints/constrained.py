"""Chains and duration models whose states must satisfy an automaton."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.models.constraints.automaton import STUCK, Automaton, Deterministic
from hyperdp.models.constraints.copies import Copies, GatherCopies
from hyperdp.models.constraints.product_automaton import Product
from hyperdp.models.core.distribution import on_arrays
from hyperdp.models.core.feature_counts import Terms
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import IDENTITY, TableMap
from hyperdp.models.core.model import from_arrays
from hyperdp.models.results import StatePath
from hyperdp.models.segmented import Segmented
from hyperdp.models.sequence.censoring import SOURCES
from hyperdp.models.sequence.chain import Chain, ChainCodec
from hyperdp.models.sequence.codec import StateCodec
from hyperdp.models.sequence.input_tables import InputTables
from hyperdp.models.sequence.semi_markov import Censor, SemiMarkov
from hyperdp.models.sequence.transitions import DenseMoves
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings.semiring import Arrays, Floats

Constraint = tuple[Automaton, ...]
"""One automaton for all sequences, or one for each."""


def constrain(model: Segmented, automaton: Automaton | Sequence[Automaton]) -> Constrained:
    """The distribution of `model` over only those state sequences that `automaton` accepts.

    Parameters
    ----------
    model : result of `chain`, `semi_markov` or `constrain`
    automaton : Automaton or list of Automaton
        A list has one for each sequence of a batch, as forced alignment needs.

    Returns
    -------
    Constrained
        Its results and marginals are in terms of the model's own states and tables. It costs as much as
        a model with one state for each useful pair of a node and a state.

    Examples
    --------
    >>> from hyperdp import chain
    >>> model = chain([[0, -1], [-3, 0], [0, -2]], np.zeros((2, 2)))
    >>> model.best().states, constrain(model, Automaton.at_most(2)).best().states
    (array([0, 1, 0]), array([1, 1, 0]))
    """
    if not isinstance(model, Segmented):
        raise InputError(f"model must be a chain or a duration model, not {type(model).__name__}")
    automata = tuple(automaton) if isinstance(automaton, list | tuple) else (automaton,)
    for x in (x for x in automata if not isinstance(x, Automaton)):
        raise InputError(f"automaton must be an hd.Automaton, or a list of them, not {type(x).__name__}")
    if model.tensors:
        given: Any = automaton if isinstance(automaton, Automaton) else automata
        later = Constrained.on_tensors(model.tensors.then(functools.partial(constrain, automaton=given)))
        later.free = getattr(model, "free", model)  # type: ignore[arg-type]
        return later
    if not isinstance(automaton, Automaton) and (not model.batched or len(automata) != model.batch.count):
        has = f"{model.batch.count} sequences" if model.batched else "one sequence, which takes no list"
        raise InputError(f"there are {len(automata)} automata, but the model has {has}")
    free, earlier = (model.free, model.constraints) if isinstance(model, Constrained) else (model, ())
    return Constrained(free, (*earlier, automata) if automata else earlier)  # type: ignore[arg-type]


class Constrained(Segmented):
    """Runs the chart of the model `free` on copies of its states, one for each node that they can enter."""

    codec: ConstrainedCodec
    censor: Censor | None = from_arrays()
    copies: Copies = from_arrays()

    def __init__(
        self, free: Chain | SemiMarkov, constraints: Sequence[Constraint], is_open: bool = False
    ) -> None:
        """With `is_open`, a sequence may stop at any node of the automata."""
        self._is_open = is_open
        self.free, self.constraints, self.censor = free, constraints, getattr(free, "censor", None)
        rows = range(max(map(len, constraints), default=1))
        self.copies = copies = Copies(free, [self._product(row, len(rows) > 1) for row in rows])
        scores = free.log_scores()
        small = GatherCopies(copies, scores.keys() - {"emission"}).forward(scores)
        emission = np.broadcast_to(0.0, copies.takes["emission"].shape(scores["emission"]))
        shaped = self._plain({**small, "emission": emission})
        gather: TableMap = GatherCopies(copies, scores)
        if (
            shaped.map is not IDENTITY
        ):  # the large tables come last, so that a derivative need not gather them
            early, late = (
                GatherCopies(copies, x) for x in (scores.keys() & SOURCES, scores.keys() - SOURCES)
            )
            gather = early.then(shaped.map).then(late)
        codec = ConstrainedCodec(free.codec.given, shaped.codec, copies)
        super().__init__(shaped.batch, codec, free.space, gather)

    @on_arrays
    def expanded(self) -> Chain | SemiMarkov:
        """The same distribution as a plain model, with a copy of a state for each node that it can enter."""
        self.check_scores(scores := self.log_scores())
        names = self.copy_names(self.state_names or range(self.codec.given.count))
        return self._plain(GatherCopies(self.copies, scores).forward(scores), names)

    def copy_names(self, names: Sequence[Any]) -> list[Any] | None:
        """The name of each state of `expanded()`. Where a state has several copies, they are numbered."""
        if len(self.copies.originals) > 1:
            return None
        states = self.copies.originals[0].tolist()
        copies, numbers = Counter(states), defaultdict[int, Iterator[int]](lambda: itertools.count(1))
        return [f"{names[s]} ({next(numbers[s])})" if copies[s] > 1 else names[s] for s in states]

    def select(self, sequence: int) -> Constrained:
        return Constrained(self.free[sequence], [(x[sequence % len(x)],) for x in self.constraints])

    def forward_scores(self) -> Floats:
        if len(self.copies.products) > 1 and (lengths := Frames(self.batch).lengths).any():
            return np.concatenate([self.select(k).forward_scores() for k in np.flatnonzero(lengths).tolist()])
        prefixes = Constrained(self.free, self.constraints, is_open=True)
        return prefixes.by_state(prefixes.expanded().forward_scores(), np.logaddexp, -np.inf)

    def start_posteriors(self, _states: Ids) -> Floats:
        return self.by_state(self.expanded().start_posteriors(self.copies.originals), np.add, 0.0)

    def segment_log_probs(self, segments: Ids, _states: Ids) -> Floats:
        return self.expanded().segment_log_probs(segments, self.copies.originals)

    def by_state(self, values: Floats, add: np.ufunc, zero: float) -> Floats:
        """Adds up values by real frame and copy over the copies of each state."""
        frames = Frames(self.batch)
        found = np.full((*frames.shape, self.codec.given.count), zero)
        self.copies.takes["emission"].scatter(frames.laid_out(values, zero), found, add)
        return frames.flat(found)

    def _plain(self, tables: Arrays, names: list[Any] | None = None) -> Chain | SemiMarkov:
        free, lengths = self.free.codec.given, self.free.batch.lengths
        own = {
            "transition": tables["transition"].shape[-2:],
            "duration": np.shape(tables.get("duration", 0))[-2:],
        }
        is_alike = len(self.copies.products) == 1 and self.copies.ranks == [2, 2]
        shapes = {name: (*shape[:-2], *own[name]) for name, shape in free.shapes.items() if is_alike}
        given = InputTables(dict(tables), shapes, self.copies.moves, free.per_frame, names)
        if isinstance(self.free, Chain):
            return Chain(given, lengths, "log")
        return SemiMarkov(given, lengths, "log", self.censor)

    def _product(self, row: int, is_one_of_many: bool) -> Product:
        """The product of the model's states with the automata of the sequence `row`, or of all sequences."""
        given, is_chain, lengths = (
            self.free.codec.given,
            isinstance(self.free, Chain),
            Frames(self.free.batch).lengths,
        )
        product, sequences = (
            Product.free(given.count, given.moves),
            [row] if is_one_of_many else range(len(lengths)),
        )
        for automaton in (x[row % len(x)] for x in self.constraints):
            table, reads_runs = (
                automaton.determinised(given.count, given.state_names),
                automaton.per == "segment",
            )
            if not (reads_runs or is_chain):
                _check_ignores_repeats(table)
            if self._is_open:
                table = table._replace(accepts=np.ones_like(table.accepts))
            for k in (k for k in sequences if not (table.accepts[0] or lengths[k])):
                raise InputError(
                    f"sequence {k} is empty, and the automaton accepts no empty sequence; leave it out"
                )
            product = product.under(table, is_chain and reads_runs)
            # Where a sparse transition leaves no pair, the queries say so, as they do for a dense one.
            if not len(product.state) and lengths[sequences].any() and isinstance(given.moves, DenseMoves):
                raise InputError(
                    f"the automaton{f' for sequence {row}' * is_one_of_many} accepts no sequence of one or "
                    "more of this model's states"
                    + "; in a chain, neighbouring segments have different states"
                    * (is_chain and reads_runs and len(automaton.arcs) > 1)
                )
        return product


def _check_ignores_repeats(automaton: Deterministic) -> None:
    """Only then is reading a segment once the same as reading each of its frames."""
    once = automaton.following
    differs = (once != STUCK) & (np.take_along_axis(once, once, axis=0) != once)
    if differs.any():
        raise InputError(
            f"the automaton counts the frames of state {np.argwhere(differs)[0, 1]}, but a duration model "
            "moves a segment at a time: give it per='segment', and limit lengths with the duration table"
        )


class ConstrainedCodec(StateCodec):
    """Users see the states and the tables of `given`. `inner` is the codec of the chart, over copies."""

    def __init__(self, given: InputTables, inner: StateCodec, copies: Copies) -> None:
        self.given, self.inner, self.copies, self.picks = given, inner, copies, inner.picks

    def decode(self, batch: Batch, score: Any, found: Any) -> StatePath:
        originals, copies = (
            np.pad(self.copies.originals, [(0, 0), (0, 1)], constant_values=-1),
            found["emission"],
        )
        row: Any = 0
        if len(originals) > 1:
            row = Frames(batch).sequence if batch.is_packed else np.arange(batch.count)[:, None]
        return super().decode(batch, score, {**found, "emission": originals[row, copies]})

    def encode(self, batch: Batch, structure: Any) -> Iterable[Terms]:
        return self.inner.encode(batch, self.expand(batch, structure))

    def expand(self, batch: Batch, structure: Any) -> StatePath:
        """A structure over the copies: of score 0 if it meets the constraint, and otherwise -inf."""
        states, segments = self.read_segments(batch, frames := Frames(batch), structure)
        if isinstance(self.inner, ChainCodec):
            segments = frames.segments(states, np.ones(len(states), bool))
        (sequence, start, stop, state), products = segments.T, self.copies.products
        bounds = np.append(np.searchsorted(sequence, range(len(products))), len(sequence))
        copies, breaks = np.empty(len(state), np.int64), stop == frames.lengths[sequence]
        for product, own in zip(products, map(slice, bounds[:-1], bounds[1:]), strict=True):
            copies[own] = product.walk(state[own], start[own] == 0)
            breaks[own] &= ~np.append(product.last, False)[copies[own]]
        scores = np.where(np.bincount(sequence, breaks | (copies == STUCK), frames.count), -np.inf, 0.0)
        begins = np.where(frames.position == np.repeat(start, stop - start), 0, -1)
        path, begins = (frames.laid_out(x, -1) for x in (np.repeat(copies, stop - start), begins))
        return StatePath(scores if batch.is_batched else scores.item(), path, frames, begins)

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        return self.inner.failure(batch, tables, sequence)

    def difference(self, other: Any) -> str | None:
        mine, theirs = ([array for product in x.copies.products for array in product] for x in (self, other))
        is_same = len(mine) == len(theirs) and all(map(np.array_equal, mine, theirs))
        return super().difference(other) if is_same else "other must have the same constraint"
