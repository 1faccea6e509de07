"""Projective dependency parsing with scores on arcs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length
from hyperdp.graph.rows import Ids
from hyperdp.graph.shown import Shown
from hyperdp.inputs import is_tabular
from hyperdp.models.autodiff.tensors import takes_tensors
from hyperdp.models.core.distribution import Distribution
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.labelled_tables import in_order, is_reordered, read_labelled
from hyperdp.models.core.model import Gather, OnEmpty, is_below_infinity
from hyperdp.models.core.two_lengths import whole_numbers
from hyperdp.models.parsing.trees import lengths_of, no_tree
from hyperdp.passes.runtime.batch import Batch
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import Arrays, Floats, as_floats, as_numbers


@takes_tensors()
def eisner(arc: ArrayLike, *, single_root: bool = True, lengths: ArrayLike | None = None) -> Eisner:
    """Distribution over the projective dependency trees of n words, by Eisner's algorithm.

    `arc[head, dependent]` holds log scores and is (n + 1, n + 1), 0 being the root; column 0 and the
    diagonal are ignored. With `single_root`, exactly one word depends on the root. O(n³) time, O(n²) memory.

    >>> eisner([[0, 0, 2], [0, 0, 1], [0, 1, 0]]).best().heads
    array([2, 0])
    """
    words, arc = _by_word(arc, None) if is_tabular(arc) else (None, arc)
    table = as_numbers("arc", arc)
    if table.ndim not in ((2, 3) if lengths is None else (3,)) or not 0 < table.shape[-1] == table.shape[-2]:
        raise InputError(
            f"arc has shape {table.shape}; with the root, it must be (words + 1, words + 1), "
            "or in a batch, which lengths needs, (sequences, words + 1, words + 1)"
        )
    return Eisner(table, bool(single_root), lengths, words)


def _by_word(frame: Any, words: list[Any] | None) -> tuple[list[Any] | None, NDArray[Any]]:
    """The labels of the root and the words, and the arcs in that order: `words`, or that of the rows."""
    table = read_labelled("arc", frame, has_named_rows=True, is_square=True)
    order = words if is_reordered(table.axes[0], words) else table.axes[0]
    return order, in_order(table, [order, order])


@functools.cache
def _chart(single_root: bool) -> Hypergraph:
    """Spans go by width less one, and first word. `right` has its head first, and `left` has it last."""
    n = Length("words")
    ids = Labels(arc=(n, n + 1))  # word i takes the head h, which is 0 for the root and j + 1 for word j
    spans = dict.fromkeys(["left", "right", "facing", "left_arc", "right_arc"], (n, n))
    at = Items(**spans, **({"root": ()} if single_root else {"rooted": (n,), "forest": (n + 1,)}))

    c = ChartBuilder(at, ids)
    c.init(at.left[0])
    c.init(at.right[0])
    with c.repeat(1, n) as w:
        i, k = Axis(n - w), Axis(w)
        c.set_t(at.facing[w, i], at.right[k, i], at.left[w - 1 - k, i + k + 1])
        c.set_t(at.left_arc[w, i], at.facing[w, i], labels=ids.arc[i, i + w + 1])
        c.set_t(at.right_arc[w, i], at.facing[w, i], labels=ids.arc[i + w, i + 1])
        c.set_t(at.left[w, i], at.left[k, i], at.left_arc[w - k, i + k])
        c.set_t(at.right[w, i], at.right_arc[k + 1, i], at.right[w - 1 - k, i + k + 1])
    if single_root:
        r = Axis(n)
        c.set_t(at.root, at.left[r, 0], at.right[n - 1 - r, r], labels=ids.arc[r, 0])
        return c.finish()
    c.init(at.forest[0])
    with c.repeat(n) as r:
        i = Axis(r + 1)
        c.set_t(at.rooted[r], at.forest[i], at.left[r - i, i], labels=ids.arc[r, 0])
        c.set_t(at.forest[r + 1], at.rooted[i], at.right[r - i, i])
    return c.finish(root=at.forest[n])


class DependencyTree(Shown):
    """`heads[i]` is the head of word i + 1, 0 being the root; -1 in padding and in skipped sequences."""

    def __init__(self, score: Any, heads: Ids) -> None:
        self.score, self.heads, self.feasible = score, heads, score > -np.inf

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            return f"DependencyTree(score={np.asarray(self.score)}, heads={self.heads})"


class Eisner(Distribution[DependencyTree]):
    """The chart reads `arc` by dependent: every tree then uses one entry of each row."""

    centred = picks = parts = ("arc",)

    def __init__(
        self, arc: Floats, single_root: bool, lengths: ArrayLike | None, words: list[Any] | None = None
    ) -> None:
        self.single_root, self._words = single_root, words
        self._hold(_chart(single_root), {"arc": arc}, lengths)

    def expectation(self, *, on_empty: OnEmpty = "raise", **features: ArrayLike) -> Any:
        """The expected sum of features over the arcs of a tree. A data frame is aligned as `arc` is."""
        if is_tabular(features.get("arc")):
            features["arc"] = _by_word(features["arc"], self._words)[1]
        return super().expectation(on_empty=on_empty, **features)

    def _matched(self, tables: Arrays) -> Arrays:
        return {"arc": tables["arc"][..., 1:].swapaxes(-1, -2)}

    def _derive(self, tables: Arrays) -> Arrays:
        arc = as_floats(self._matched(tables)["arc"]).copy()
        word = np.arange(arc.shape[-2])
        arc[..., word, word + 1] = -np.inf
        if not is_below_infinity(arc):
            Log.check("arc", _by_head(np.where(self._batch.used("arc", arc), arc, 0.0), 0.0))
        return {"arc": arc}

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        return {"arc": _by_head(counts["arc"], gather.zero)}

    def _select(self, sequence: int) -> Self:
        size = lengths_of(self._batch)[sequence] + 1
        return self._alone({"arc": self._given["arc"][sequence, :size, :size]})

    def _count_of(self, structure: Any) -> int | None:
        heads = as_numbers("heads", getattr(structure, "heads", structure))
        return len(heads) if heads.ndim == 2 else None

    def _decode(self, score: Any, found: Any) -> DependencyTree:
        return DependencyTree(score, found["arc"])

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        heads, lengths = read_heads("heads", structure, self._batch), lengths_of(self._batch)
        is_word = np.arange(heads.shape[1]) < lengths[:, None]
        roots = ((heads == 0) & is_word).sum(axis=1)
        is_tree = (
            (heads >= 0).all(axis=1) & _is_projective(heads.clip(0)) & ((roots < 2) | (not self.single_root))
        )
        yield Forbidden(np.flatnonzero(~is_tree))
        sequence, word = np.nonzero(is_word & is_tree[:, None])
        yield Uses("arc", (word, heads[sequence, word]), sequence, width=lengths[sequence] + 1)

    def _no_path(self, sequence: int | None) -> NoPathError:
        return no_tree(self._problem().tables["arc"], "has no head", sequence, first=1)


def read_heads(name: str, structure: Any, batch: Batch) -> Ids:
    """A row for each sequence, from a result or its `heads`. Padding becomes 0, and a skipped word is -1."""
    is_result = isinstance(structure, DependencyTree)
    heads, shape = as_numbers(name, structure.heads if is_result else structure), batch.rows_of("arc")
    if heads.shape != shape:
        raise InputError(f"{name} has shape {heads.shape}; with one head for each word it must be {shape}")
    lengths = lengths_of(batch).reshape(*shape[:-1], 1)
    is_word = np.arange(shape[-1]) < lengths
    heads = whole_numbers(name, heads, -is_result, lengths, is_word) * is_word
    return heads.reshape(batch.count, shape[-1])


def _by_head(table: Floats, root: float) -> Floats:
    """From the chart's layout to the user's, with this value in column 0."""
    arc = np.full((*table.shape[:-2], table.shape[-1], table.shape[-1]), root, float)
    arc[..., 1:] = table.swapaxes(-1, -2)
    return arc


def _is_projective(heads: Ids) -> NDArray[np.bool_]:
    """For each row, whether no arcs cross and every word descends from the root."""
    words = np.arange(1, heads.shape[1] + 1)
    low, high = np.minimum(heads, words)[:, None], np.maximum(heads, words)[:, None]
    crossed = (low.mT < low) & (low < high.mT) & (high.mT < high)
    ancestors = np.insert(heads, 0, 0, axis=1)
    for _ in range(len(words).bit_length()):
        ancestors = np.take_along_axis(ancestors, ancestors, axis=1)
    return np.asarray(~crossed.any(axis=(1, 2)) & ~ancestors.any(axis=1))
