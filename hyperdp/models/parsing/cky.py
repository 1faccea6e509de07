"""Span-based constituency parsing: binary trees whose spans are scored one by one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.models.core.distribution import OnEmpty, takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.maps import Gather
from hyperdp.models.core.spaces import is_below_infinity
from hyperdp.models.parsing.recurrences import cky_chart
from hyperdp.models.parsing.trees import Tree, TreeCodec, TreeModel, binary_children
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers


@takes_tensors(lambda: CKY)
def cky(span: ArrayLike, *, lengths: ArrayLike | None = None) -> CKY:
    """Distribution over the binary trees of n words, in which each of the 2n - 1 spans takes one label.

    O(n³ + n² L) time, O(n² L) memory.

    Parameters
    ----------
    span : array_like, (n, n, L) or (B, n, n, L)
        Log scores, as `[first word, last word, label]`. Entries with last < first are ignored.
    lengths : array_like, (B,), optional
        The words of each sentence in a padded batch.

    Returns
    -------
    CKY
        A `Distribution` whose results are `Tree` objects.

    Examples
    --------
    >>> span = np.zeros((3, 3, 2))
    >>> span[1, 2, 1] = 1.0
    >>> cky(span).best().bracketed(["stars", "shine", "brightly"], ["X", "VP"])
    '(X (X stars) (VP (X shine) (X brightly)))'
    """
    table = as_numbers("span", span)
    if table.ndim not in ((3, 4) if lengths is None else (4,)) or table.shape[-3] != table.shape[-2]:
        raise InputError(
            f"span has shape {table.shape}; it must be (words, words, labels), "
            "or in a batch, which lengths needs, (sequences, words, words, labels)"
        )
    return CKY(table, lengths)


class Diagonal(Gather):
    """The chart reads the spans of one word as a table of their own, so that it can be centred."""

    sources = {"emission": "span"}

    def select(self, name: str, table: Floats) -> Floats:
        return table.diagonal(0, -3, -2).swapaxes(-1, -2)

    def scatter(self, name: str, values: Floats, into: Floats, add: np.ufunc) -> None:
        word = np.arange(into.shape[-2])
        into[..., word, word, :] = add(into[..., word, word, :], values)

    def forward(self, tables: Arrays) -> Arrays:
        if is_below_infinity(span := tables["span"]):
            return super().forward(tables)
        is_ignored = np.tri(span.shape[-2], k=-1, dtype=bool)[..., None]
        return super().forward({"span": np.where(is_ignored, 0, span)})


class SpanCodec(TreeCodec):
    centred = ("emission",)
    picks = ("span", "emission")
    parts = ("span",)

    def __init__(self, labels: int) -> None:
        self.labels = labels

    def decode(self, batch: Batch, score: Any, found: Any) -> Tree:
        n = batch.longest[0]
        labels = found["span"].reshape(batch.count, n, n)
        labels[:, range(n), range(n)] = found["emission"]
        where = np.nonzero(labels >= 0)
        return self.tree(batch, score, np.column_stack([*where, labels[where]]))

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        rows, skipped = self.read(batch, structure, self.labels)
        parents, _, _ = binary_children(rows, batch, skipped)
        sequence, word, _, label = np.delete(rows, parents, axis=0).T
        yield Uses("emission", (word, label), sequence)
        yield Uses("span", tuple(rows[parents, 1:].T), rows[parents, 0])
        yield Forbidden(skipped)


class CKY(TreeModel):
    def __init__(self, span: Floats, lengths: ArrayLike | None) -> None:
        diagonal = Diagonal()
        batch = batch_of(cky_chart(), {"span": span, "emission": diagonal.select("emission", span)}, lengths)
        super().__init__(batch, {"span": span}, diagonal, SpanCodec(span.shape[-1]))

    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        return self.marginals(on_empty=on_empty).span

    def select(self, sequence: int) -> CKY:
        return CKY(self.batch.select(self.given, sequence)["span"], None)
