"""Projective dependency parsing with scores on arcs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph.rows import Ids
from hyperdp.inputs import is_tabular
from hyperdp.models.core.codec import Codec
from hyperdp.models.core.distribution import Distribution, takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.labelled_tables import in_order, is_reordered, read_labelled
from hyperdp.models.core.maps import Gather, blank
from hyperdp.models.core.two_lengths import whole_numbers
from hyperdp.models.parsing.recurrences import eisner_chart
from hyperdp.models.parsing.trees import lengths_of, no_tree
from hyperdp.models.results import Result
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_floats, as_numbers


@takes_tensors(lambda: Eisner)
def eisner(
    arc: ArrayLike, *, single_root: bool = True, labelled: bool = False, lengths: ArrayLike | None = None
) -> Eisner:
    """Distribution over the projective dependency trees of n words, by Eisner's algorithm. O(n³) time.

    Parameters
    ----------
    arc : array_like, (n + 1, n + 1) or (B, n + 1, n + 1)
        Log scores, as `[head, dependent]`, 0 being the root. Column 0 and the diagonal are ignored.
    single_root : bool
        Whether exactly one word depends on the root.
    labelled : bool
        Whether `arc` has a last axis over labels, of which each arc takes one.
    lengths : array_like, (B,), optional
        The words of each sentence in a padded batch.

    Returns
    -------
    Eisner
        A `Distribution` whose results have `heads`, and `labels` if the arcs are labelled.

    Examples
    --------
    >>> eisner([[0, 0, 2], [0, 0, 1], [0, 1, 0]]).best().heads
    array([2, 0])
    """
    words, arc = _by_word(arc, None) if is_tabular(arc) else (None, arc)
    table, labels = as_numbers("arc", arc), ", labels" * bool(labelled)
    shape = table.shape[:-1] if labelled and table.shape[-1:] != (0,) else () if labelled else table.shape
    if len(shape) not in ((2, 3) if lengths is None else (3,)) or not 0 < shape[-1] == shape[-2]:
        raise InputError(
            f"arc has shape {table.shape}; with the root, it must be (words + 1, words + 1{labels}), "
            f"or in a batch, which lengths needs, (sequences, words + 1, words + 1{labels})"
            + "; for a last axis over labels, pass labelled=True"
            * (not labelled and table.ndim > 2)
        )
    return Eisner(table, ArcCodec(bool(single_root), table.shape[-1] if labelled else None, words), lengths)


def _by_word(frame: Any, words: list[Any] | None) -> tuple[list[Any] | None, NDArray[Any]]:
    """The labels of the root and the words, and the arcs in that order: `words`, or that of the rows."""
    table = read_labelled("arc", frame, has_named_rows=True, is_square=True)
    order = words if is_reordered(table.axes[0], words) else table.axes[0]
    return order, in_order(table, [order, order])


class DependencyTree(Result):
    """`heads[i]` is the head of word i + 1, 0 being the root, and `labels[i]` the label of that arc, if any.

    Both are -1 in padding and in skipped sequences.
    """

    def __init__(self, score: Any, heads: Ids, labels: Ids | None = None, lengths: Ids | None = None) -> None:
        super().__init__(score)
        self.heads, self.labels, self._lengths = heads, labels, lengths

    def select(self, sequence: int, score: float) -> DependencyTree:
        at = sequence, slice(None if self._lengths is None else self._lengths[sequence, 0])
        return DependencyTree(score, self.heads[at], None if self.labels is None else self.labels[at])

    def __repr__(self) -> str:
        return self.describe(heads=self.heads, **({} if self.labels is None else {"labels": self.labels}))


class ByDependent(Gather):
    """A row for each word, with its heads and their labels: every tree then uses one entry of each row."""

    sources = {"arc": "arc"}

    def __init__(self, is_labelled: bool) -> None:
        self._is_labelled = is_labelled

    def view(self, table: Floats) -> Floats:
        """`[..., word, head, label]`."""
        return (table if self._is_labelled else table[..., None])[..., 1:, :].swapaxes(-2, -3)

    def select(self, name: str, table: Floats) -> Floats:
        arc = self.view(as_floats(table)).copy()
        word = np.arange(arc.shape[-3])
        arc[..., word, word + 1, :] = -np.inf
        return arc.reshape(*arc.shape[:-2], arc.shape[-2] * arc.shape[-1])

    def scatter(self, name: str, values: Floats, into: Floats, add: np.ufunc) -> None:
        arc, word = self.view(into), np.arange(values.shape[-2])
        loops = arc[..., word, word + 1, :]
        arc[...] = values.reshape(arc.shape)
        arc[..., word, word + 1, :] = loops


class ArcCodec(Codec):
    """`labels` is their number, or None for bare arcs. `words` names them, if `arc` was a data frame."""

    centred = picks = parts = ("arc",)

    def __init__(self, single_root: bool, labels: int | None, words: list[Any] | None) -> None:
        self.single_root, self.labels, self.words = single_root, labels, words

    def decode(self, batch: Batch, score: Any, found: Any) -> DependencyTree:
        if self.labels is None:
            return DependencyTree(score, found["arc"], None, batch.lengths)
        heads, labels = np.divmod(found["arc"], self.labels)
        return DependencyTree(score, heads, np.where(heads < 0, -1, labels), batch.lengths)

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        (heads, labels), lengths, count = (
            self.read("heads", batch, structure),
            lengths_of(batch),
            self.labels or 1,
        )
        is_word = np.arange(heads.shape[1]) < lengths[:, None]
        roots = ((heads == 0) & is_word).sum(axis=1)
        is_tree = (
            (heads >= 0).all(axis=1) & _is_projective(heads.clip(0)) & ((roots < 2) | (not self.single_root))
        )
        yield Forbidden(np.flatnonzero(~is_tree))
        sequence, word = np.nonzero(is_word & is_tree[:, None])
        column = (heads * count + labels)[sequence, word]
        yield Uses("arc", (word, column), sequence, width=(lengths[sequence] + 1) * count)

    def count_structures(self, batch: Batch, structure: Any) -> int | None:
        if isinstance(structure, DependencyTree):
            return super().count_structures(batch, structure)
        array = as_numbers("heads", structure)
        return len(array) if array.ndim == (2 if self.labels is None else 3) else None

    def read(self, name: str, batch: Batch, structure: Any) -> tuple[Ids, Ids]:
        """Heads and labels, with a row for each sequence. Padding becomes 0, and a skipped word is -1."""
        is_result, shape, pair = (
            isinstance(structure, DependencyTree),
            batch.rows_of("arc"),
            (2,) * bool(self.labels),
        )
        if is_result:
            heads, labels = structure.heads, structure.labels
            structure = heads if labels is None or not pair else np.stack([heads, labels], axis=-1)
        if (array := as_numbers(name, structure)).shape != shape + pair:
            each = "a (head, label)" if pair else "one head"
            raise InputError(
                f"{name} has shape {array.shape}; with {each} for each word it must be {shape + pair}"
            )
        lengths = lengths_of(batch).reshape(*shape[:-1], 1)
        is_word = np.arange(shape[-1]) < lengths
        heads = whole_numbers(name, array[..., 0] if pair else array, -is_result, lengths, is_word) * is_word
        labels = (
            whole_numbers("labels", array[..., 1], -is_result, self.labels - 1, is_word)
            if self.labels
            else 0 * heads
        )
        return heads.reshape(batch.count, shape[-1]), labels.reshape(batch.count, shape[-1])

    def encode_table(self, name: str, features: Any, shape: tuple[int, ...]) -> Floats:
        features = _by_word(features, self.words)[1] if is_tabular(features) else features
        return super().encode_table(name, features, shape)

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        return no_tree(tables["arc"], "has no head", sequence, first=1)


class Eisner(Distribution[DependencyTree]):
    codec: ArcCodec

    def __init__(self, arc: Floats, codec: ArcCodec, lengths: ArrayLike | None) -> None:
        by_dependent = ByDependent(codec.labels is not None)
        *rows, heads, labels = by_dependent.view(arc).shape
        batch = batch_of(
            eisner_chart(labels, codec.single_root), {"arc": blank((*rows, heads * labels))}, lengths
        )
        super().__init__(batch, {"arc": arc}, by_dependent, codec)

    def select(self, sequence: int) -> Eisner:
        size = lengths_of(self.batch)[sequence] + 1
        return Eisner(self.given["arc"][sequence, :size, :size], self.codec, None)


def _is_projective(heads: Ids) -> NDArray[np.bool_]:
    """For each row, whether no arcs cross and every word descends from the root."""
    words = np.arange(1, heads.shape[1] + 1)
    low, high = np.minimum(heads, words)[:, None], np.maximum(heads, words)[:, None]
    crossed = (low.mT < low) & (low < high.mT) & (high.mT < high)
    ancestors = np.insert(heads, 0, 0, axis=1)
    for _ in range(len(words).bit_length()):
        ancestors = np.take_along_axis(ancestors, ancestors, axis=1)
    return np.asarray(~crossed.any(axis=(1, 2)) & ~ancestors.any(axis=1))
