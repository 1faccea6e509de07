"""What the constituency parsers share: a tree as its labelled spans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Hypergraph
from hyperdp.graph.rows import Ids
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.distribution import Distribution, OnEmpty
from hyperdp.models.results import Result
from hyperdp.passes.queries.statistics import unmasked
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers, as_whole

Value = TypeVar("Value")
Names = Sequence[Any]


class Tree(Result):
    """`spans` has a row (first word, last word, label) for each node, parents first and left to right.

    In a batch a first column holds the sequence, and `tree[k]` is the tree of sequence k.
    """

    def __init__(
        self, score: Any, spans: Ids, sentences: Sequence[Names] = (), labels: Names | None = None
    ) -> None:
        super().__init__(score)
        self.spans, self._sentences, self._labels = spans, sentences, labels

    def select(self, sequence: int, score: float) -> Tree:
        start, stop = np.searchsorted(self.spans[:, 0], [sequence, sequence + 1])
        # Samples of one sentence share its words.
        words = self._sentences if len(self._sentences) < 2 else [self._sentences[sequence]]
        return Tree(score, self.spans[start:stop, 1:], words, self._labels)

    def bracketed(self, words: Names | None = None, labels: Names | None = None) -> str:
        """As a treebank writes it: `(S (NP stars) (VP shine))`. Without names, numbers stand in."""
        return self._fold(lambda *node: f"({' '.join(map(str, node))})", words, labels) or ""

    def to_nltk(self, words: Names | None = None, labels: Names | None = None) -> Any:
        """The same as an `nltk.Tree`, or None if there is no node."""
        import nltk

        return self._fold(lambda label, *children: nltk.Tree(label, children), words, labels)

    def _fold(self, make: Callable[..., Value], words: Names | None, labels: Names | None) -> Value | None:
        if np.ndim(self.score):
            raise InputError("this is a batch of trees; choose one, as in tree[0]")
        if not len(self.spans):
            return None
        length, highest = self.spans[0, 1] + 1, self.spans[:, 2].max()
        if words is None:
            words = self._sentences[0] if self._sentences else range(length)
        names = list((self._labels or range(highest + 1)) if labels is None else labels)
        if len(words) != length:
            raise InputError(f"words has {len(words)} entries, but the tree covers {length} words")
        if len(names) <= highest:
            raise InputError(f"labels has {len(names)} entries, but the tree uses label {highest}")
        return fold(self.spans, list(words), lambda label, *children: make(names[label], *children))

    def __repr__(self) -> str:
        if np.ndim(self.score):
            return f"<Tree for each of {len(self.score):,} sequences>"
        return f"Tree(score={self.score:.6g}, {self.bracketed() or 'empty'})"


class TreeModel(Distribution[Tree]):
    """A distribution over the constituency trees of a sentence."""

    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        """`[first word, last word, label]`: the posterior that the tree has this node. A batch is padded."""
        raise NotImplementedError

    def _best_under(self, graph: Hypergraph, tables: Arrays) -> Tree:
        """The best tree by a variant of the chart, which has the same items and more labels."""
        batch = batch_of(graph, tables, self.batch.lengths)
        return Distribution[Tree](batch, tables, codec=self.codec).best(on_empty="skip")


class TreeCodec(Codec):
    def tree(self, batch: Batch, score: Any, rows: Ids, *names: Any) -> Tree:
        """From rows of (sequence, first, last, label). Those of one span keep their order."""
        rows = in_preorder(rows)
        return Tree(score, rows if batch.is_batched else rows[:, 1:], *names)

    def read(self, batch: Batch, structure: Any, labels: int) -> tuple[Ids, Ids]:
        """The rows of a result or of its `spans`, with their sequence, and the sequences that it skipped."""
        is_result = isinstance(structure, Tree)
        skipped = np.flatnonzero(np.logical_not(structure.feasible if is_result else []))
        spans = structure.spans if is_result else structure
        return read_spans("spans", spans, batch, labels), skipped[skipped < batch.count]

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        return no_tree(tables["emission"], "has no label", sequence)


def no_tree(words: NDArray[Any], lack: str, sequence: int | None, first: int = 0) -> NoPathError:
    """`words` has a row of scores for each word, of which a tree needs one. They count from `first`."""
    which = "the sentence" if sequence is None else f"sequence {sequence}"
    for position in np.flatnonzero(~(unmasked(words) > -np.inf).any(axis=1)) + first:
        message = f"{which} has no tree: the word at position {position} {lack}"
        return NoPathError(message, sequence, int(position))
    return NoPathError(f"{which} has no tree: each one that covers all of its words is forbidden", sequence)


def lengths_of(batch: Batch) -> Ids:
    return np.full(batch.count, batch.longest[0]) if batch.lengths is None else batch.lengths[:, 0]


def by_ends(widths: Floats) -> Floats:
    """From `[..., width, start, label]` to `[..., first, last, label]`."""
    spans, (first, last) = np.zeros(widths.shape), np.triu_indices(widths.shape[-2])
    spans[..., first, last, :] = widths[..., last - first, first, :]
    return spans


def in_preorder(rows: Ids) -> Ids:
    return rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))]


def read_spans(name: str, spans: Any, batch: Batch, labels: int) -> Ids:
    """A user's rows, in preorder and with their sequence, if each lies within its sentence."""
    given, columns = as_numbers(name, spans), ("sequence, " * batch.is_batched + "first, last, label")
    width = 3 + batch.is_batched
    if given.size and (given.ndim != 2 or given.shape[1] != width):
        raise InputError(f"{name} has shape {given.shape}; it must hold rows of ({columns})")
    given = given.reshape(-1, width)
    whole = as_whole(given)
    rows = whole if batch.is_batched else np.insert(whole, 0, 0, axis=1)
    sequence, first, last, label = rows.T
    length = np.append(lengths_of(batch), 0)[sequence.clip(0, batch.count)]
    wrong = (whole < 0).any(axis=1) | (first > last) | (last >= length) | (label >= labels)
    if wrong.any():
        raise InputError(
            f"{name}[{wrong.argmax()}] is {given[wrong.argmax()].tolist()}; it must be ({columns}), "
            f"with first <= last within the sentence and a label from 0 to {labels - 1}"
        )
    return in_preorder(rows)


def binary_children(rows: Ids, batch: Batch, skipped: Ids) -> tuple[Ids, Ids, Ids]:
    """The row of each parent, and of its two children, if the spans of each sentence form a binary tree."""
    sequence, first, last, _ = rows.T
    lengths = lengths_of(batch)
    wanted, counts = np.maximum(2 * lengths - 1, 0), np.bincount(sequence, minlength=batch.count)
    wanted[skipped] = 0
    for k in np.flatnonzero(counts != wanted):
        raise InputError(
            f"spans has {counts[k]} rows for {lengths[k]} words{f' in sequence {k}' * batch.is_batched}; "
            f"a binary tree has {wanted[k]}, single words included"
        )
    # In preorder the left child comes next, and over m words it has 2m - 1 nodes.
    parent = np.flatnonzero(first < last)
    left = np.minimum(parent + 1, len(rows) - 1)
    right = np.minimum(parent + 2 * (last[left] - first[left] + 1), len(rows) - 1)
    wrong = np.diff(sequence, prepend=-1).astype(bool) & (last - first + 1 != lengths[sequence])
    wrong[parent] |= (first[left] != first[parent]) | (first[right] != last[left] + 1)
    wrong[parent] |= (last[right] != last[parent]) | (sequence[right] != sequence[parent])
    if wrong.any():
        row = rows[wrong.argmax(), int(not batch.is_batched) :].tolist()
        raise InputError(f"spans do not form a binary tree over the sentence, at {row}")
    return parent, left, right


def fold(spans: Ids, words: Names, make: Callable[..., Value]) -> Value:
    """Calls `make(label, *children)` for the nodes of one tree, bottom up. A child may be a word."""
    made: list[tuple[int, int, Value]] = []
    for first, last, label in spans[::-1].tolist():
        children, position = [], first
        while position <= last:
            is_node = made and made[-1][0] == position
            _, end, child = made.pop() if is_node else (position, position, words[position])
            children.append(child)
            position = end + 1
        if position > last + 1:
            raise InputError(f"spans do not form a tree: {[first, last, label]} crosses another")
        made.append((first, last, make(label, *children)))
    if [node[:2] for node in made] != [(0, len(words) - 1)]:
        raise InputError(f"spans do not form a tree: none covers all {len(words)} words")
    return made[0][2]
