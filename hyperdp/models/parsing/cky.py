"""Span-based constituency parsing: binary trees whose spans are scored one by one."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length, Size
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.model import Gather, OnEmpty, is_below_infinity
from hyperdp.models.parsing.trees import Tree, TreeModel, binary_children
from hyperdp.semirings.semiring import Arrays, Floats, as_numbers


@takes_tensors()
def cky(span: ArrayLike, *, lengths: ArrayLike | None = None) -> CKY:
    """Distribution over the binary trees of n words, in which each of the 2n - 1 spans takes one label.

    `span[first word, last word, label]` holds log scores; entries with last < first are ignored.
    O(n³ + n² L) time, O(n² L) memory.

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


@functools.cache
def _chart() -> Hypergraph:
    n, L = Length("words"), Size("labels")
    ids = Labels(span=(n, n, L), emission=(n, L))
    at = Items(name=(n, n), tree=(n, n))  # by width less one, and first word
    i, label = Axis(n), Axis(L)

    c = ChartBuilder(at, ids)
    c.set_t(at.tree[0, i], labels=ids.emission[i, label])
    with c.repeat(1, n) as w:
        i, k = Axis(n - w), Axis(w)
        c.set_t(at.name[w, i], labels=ids.span[i, i + w, label])
        c.set_t(at.tree[w, i], at.tree[k, i], at.tree[w - 1 - k, i + k + 1], at.name[w, i])
    return c.finish(root=at.tree[n - 1, 0])


class CKY(TreeModel):
    """The chart reads the diagonal as a table of its own, `emission`, so that it can be centred."""

    centred = ("emission",)
    picks = ("span", "emission")
    parts = ("span",)

    def __init__(self, span: Floats, lengths: ArrayLike | None) -> None:
        self._hold(_chart(), {"span": span}, lengths)

    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        return self.marginals(on_empty=on_empty).span

    def _matched(self, tables: Arrays) -> Arrays:
        return {"span": tables["span"], "emission": tables["span"].diagonal(0, -3, -2).swapaxes(-1, -2)}

    def _derive(self, tables: Arrays) -> Arrays:
        span = tables["span"]
        if not is_below_infinity(span):
            span = np.where(np.tri(span.shape[-2], k=-1, dtype=bool)[..., None], 0, span)
        return self._matched({"span": span})

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return ("span", "emission")

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        span, i = counts["span"], np.arange(counts["span"].shape[-2])
        span[..., i, i, :] = counts["emission"]
        return {"span": span}

    def _decode(self, score: Any, found: Any) -> Tree:
        n = self._batch.longest[0]
        labels = found["span"].reshape(self._batch.count, n, n)
        labels[:, range(n), range(n)] = found["emission"]
        where = np.nonzero(labels >= 0)
        return self._tree(score, np.column_stack([*where, labels[where]]))

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        rows, skipped = self._read(structure, self._given["span"].shape[-1])
        parents, _, _ = binary_children(rows, self._batch, skipped)
        sequence, word, _, label = np.delete(rows, parents, axis=0).T
        yield Uses("emission", (word, label), sequence)
        yield Uses("span", tuple(rows[parents, 1:].T), rows[parents, 0])
        yield Forbidden(skipped)
