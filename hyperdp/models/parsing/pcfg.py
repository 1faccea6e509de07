"""Weighted context-free grammars: `pcfg`, and its form for dense tables of binary rules."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Items, Labels, Length, greatest, product
from hyperdp.models.core.distribution import OnEmpty, on_arrays, takes_tensors
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.frames import Frames
from hyperdp.models.core.maps import Gather
from hyperdp.models.parsing.grammar import Grammar
from hyperdp.models.parsing.sparse_pcfg import SparsePCFG, read_sentences
from hyperdp.models.parsing.trees import Tree, TreeCodec, TreeModel, binary_children, by_ends
from hyperdp.passes.queries.statistics import with_gains
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_floats, as_numbers

_RANKS = {"rule": 3, "root": 1}


@takes_tensors(lambda: DensePCFG, grammar="rule", sentence="emission")
def pcfg(
    grammar: Any, sentence: Any, root: ArrayLike | None = None, *, lengths: ArrayLike | None = None
) -> DensePCFG | SparsePCFG:
    """Distribution over the parses of a sentence, or of each in a batch, under a weighted grammar.

    Parameters
    ----------
    grammar : Grammar, NLTK grammar, or array_like (N, S, S)
        With R rules it takes O(n³ R) time. An array holds dense log scores, as `[parent, left, right]`,
        for the first N of S symbols, and takes O(n³ N² + n² N S²) time.
    sentence : list of words, list of such lists, or array_like (n, P)
        Beside an array, the log score of each word under each of the last P symbols, which may overlap
        with the first N.
    root : array_like, (N,), optional
        With arrays, the log score of each symbol at the top.
    lengths : array_like, (B,), optional
        With arrays, the words of each sentence in a batch.

    Returns
    -------
    A `Distribution` whose results are `Tree` objects. A `Grammar` gives it one table, `rule`.

    Examples
    --------
    >>> from hyperdp import Word
    >>> grammar = Grammar([("S", ["N", Word("shine")], 0.0), ("N", [Word("stars")], -1.0)])
    >>> pcfg(grammar, ["stars", "shine"]).best()
    Tree(score=-1, (S (N stars) shine))
    """
    if isinstance(grammar, Grammar) or hasattr(grammar, "productions"):
        if root is not None or lengths is not None:
            raise InputError(
                "root and lengths go with dense tables; a grammar and its sentences give their own"
            )
        grammar = grammar if isinstance(grammar, Grammar) else Grammar.from_nltk(grammar)
        return SparsePCFG(grammar, *read_sentences(sentence, grammar.binarized.lexicon))
    if root is None:
        raise InputError(
            "pcfg takes (grammar, words) with an hd.Grammar or NLTK's, or (rule, emission, root)"
        )
    tables = {"emission": sentence, "rule": grammar, "root": root}
    return DensePCFG({name: as_numbers(name, table) for name, table in tables.items()}, lengths)


@functools.cache
def _chart(N: int, P: int, has_gains: bool = False) -> Hypergraph:
    """Pairs of children are summed over their splits first, so that the rules are one matrix product.

    A child is a word, under one of P symbols, or a tree, under one of N; other pairs are never formed.
    Items go by width less one, and first word.
    """
    n, pairs = Length("words"), 2 * P * N + N * N
    gains = {"gain": (n, n, N)} if has_gains else {}
    ids = Labels(emission=(n, P), lowest=(N, P * P), higher=(N, pairs), root=(N,), lone=(P,), **gains)
    at = Items(word=(n, P), twin=(n, P * P), pair=(n, n, pairs), tree=(n, n, N), root=())
    i, a, b, p, q = Axis(n), Axis(N), Axis(N), Axis(P), Axis(P)

    def rewrite(w: Any, i: Axis, children: Any, rule: Any) -> None:
        c.set_t(at.tree[w, i, a], children, labels=product(rule, ids.gain[w, i, a]) if has_gains else rule)

    c = ChartBuilder(at, ids)
    c.set_t(at.word[i, p], labels=ids.emission[i, p])
    i, both = Axis(n - 1), Axis(P * P)
    c.set_t(at.twin[i, p * P + q], at.word[i, p], at.word[i + 1, q])
    rewrite(1, i, at.twin[i, both], ids.lowest[a, both])
    with c.repeat(2, n) as w:
        i, k, both = Axis(n - w), Axis(1, w - 1), Axis(pairs)
        c.set_t(at.pair[w, i, p * N + b], at.word[i, p], at.tree[w - 1, i + 1, b])
        c.set_t(at.pair[w, i, P * N + a * N + b], at.tree[k, i, a], at.tree[w - 1 - k, i + k + 1, b])
        c.set_t(at.pair[w, i, P * N + N * N + a * P + q], at.tree[w - 1, i, a], at.word[i + w, q])
        rewrite(w, i, at.pair[w, i, both], ids.higher[a, both])
    whole, alone = Axis(greatest(1, n - 1), n), Axis(n - 1, 1)  # one of these is empty
    c.set(at.root, [[at.tree[whole, 0, a]], [at.word[alone, p]]], labels=[ids.root[a], ids.lone[p]])
    return c.finish()


class RuleBlocks(Gather):
    """The chart reads `rule` as `lowest`, over two words, and `higher`; `lone` is `root` over one word."""

    sources = {"lowest": "rule", "higher": "rule", "lone": "root"}

    def __init__(self, N: int, P: int, S: int) -> None:
        self._trees, self._words, self._P = slice(N), slice(S - P, S), P

    def select(self, name: str, table: Floats) -> Floats:
        table, trees, words = as_floats(table), self._trees, self._words
        if name == "lone":
            lone, shared = np.full((*table.shape[:-1], self._P), -np.inf), table[..., words]
            lone[..., : shared.shape[-1]] = shared
            return lone
        children = [(words, words)] if name == "lowest" else [(words, trees), (trees, trees), (trees, words)]
        return np.concatenate([_merged(table[..., left, right]) for left, right in children], axis=-1)


class RuleCodec(TreeCodec):
    centred = ("emission",)
    picks = ("emission", "tree")
    encodes_given = True

    def __init__(self, N: int, P: int, S: int) -> None:
        self.symbols = N, P, S

    def decode(self, batch: Batch, score: Any, found: Any) -> Tree:
        frames, (_, P, S) = Frames(batch), self.symbols
        words, trees = frames.flat(found["emission"]), frames.flat(found["tree"])
        leaves = np.column_stack([frames.sequence, frames.position, frames.position, words + S - P])
        row, first = np.nonzero(trees >= 0)
        nodes = np.column_stack(
            [frames.sequence[row], first, first + frames.position[row], trees[row, first]]
        )
        return self.tree(batch, score, np.concatenate([leaves[words >= 0], nodes]))

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        N, P, S = self.symbols
        rows, skipped = self.read(batch, structure, S)
        parent, left, right = binary_children(rows, batch, skipped)
        sequence, first, last, symbol = rows.T
        top, leaf = np.flatnonzero(np.diff(sequence, prepend=-1)), np.flatnonzero(first == last)
        branching, emitting = symbol.clip(max=N - 1), (symbol - S + P).clip(0)
        misplaced = [parent[symbol[parent] >= N], top[symbol[top] >= N]]
        misplaced.append(leaf[symbol[leaf] < S - P])
        yield Forbidden(np.concatenate([skipped, sequence[np.concatenate(misplaced)]]))

        word = first + batch.starts[sequence] if batch.is_packed else first
        yield Uses("root", (branching[top],), sequence[top])
        yield Uses("rule", (branching[parent], symbol[left], symbol[right]), sequence[parent])
        yield Uses("emission", (word[leaf], emitting[leaf]), sequence[leaf])


class DensePCFG(TreeModel):
    codec: RuleCodec

    def __init__(self, tables: Arrays, lengths: ArrayLike | None) -> None:
        N, P, S = _symbols(tables, lengths)
        blocks, chart = RuleBlocks(N, P, S), _chart(N, P)
        made = blocks.forward(tables)
        batch = batch_of(chart, {name: made[name] for name in chart.program.tables}, lengths)
        super().__init__(batch, tables, blocks, RuleCodec(N, P, S))

    @on_arrays
    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        found, (N, P, S) = self.item_marginals("word", "tree", on_empty=on_empty), self.codec.symbols
        trees = self._padded(found.tree)
        spans = np.zeros((*trees.shape[:-1], S))
        spans[..., :N] = trees
        spans[..., :1, :, S - P :] = self._padded(found.word)[..., None, :, :]
        return by_ends(spans)

    @on_arrays
    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Tree:
        """The possible tree with the most labelled spans expected to be right; its `score` is that number."""
        found = self.item_marginals("word", "tree", on_empty=on_empty)
        tables = with_gains(self.problem(), {"emission": found.word}).tables
        padded = {"emission": self._padded(tables["emission"]), "gain": self._padded(found.tree)}
        return self._best_under(_chart(*self.codec.symbols[:2], has_gains=True), {**tables, **padded})

    def select(self, sequence: int) -> DensePCFG:
        tables = self.batch.select({"emission": self.given["emission"]}, sequence)
        for name, rank in _RANKS.items():
            table = self.given[name]
            tables[name] = table[sequence % len(table)] if table.ndim > rank else table
        return DensePCFG(tables, None)

    def _padded(self, rows: Floats) -> Floats:
        if not self.batch.is_packed:
            return rows
        frames = Frames(self.batch)
        padded = np.zeros((frames.count, *self.batch.longest, *rows.shape[1:]))
        padded[frames.sequence, frames.position] = rows
        return padded


def _merged(block: Floats) -> Floats:
    return block.reshape(*block.shape[:-2], block.shape[-2] * block.shape[-1])


def _symbols(tables: Arrays, lengths: ArrayLike | None) -> tuple[int, int, int]:
    """How many symbols branch, how many emit words, and how many there are."""
    emission, rule, root = (tables[name].shape for name in ("emission", "rule", "root"))
    if len(emission) not in (2, 3) or not emission[-1]:
        raise InputError(f"emission has shape {emission}; it must be (words, symbols), or a batch of these")
    if len(rule) not in (3, 4) or not 0 < rule[-3] <= rule[-2] == rule[-1]:
        raise InputError(f"rule has shape {rule}; it must be (parents, symbols, symbols), parents <= symbols")
    N, P, S = rule[-3], emission[-1], rule[-1]
    if len(root) not in (1, 2) or root[-1] != N:
        raise InputError(f"root has shape {root}; rule has {N} parents, so it must be ({N},)")
    if not S - N <= P <= S:
        raise InputError(
            f"emission has shape {emission}; rule has {S} symbols and {N} parents, "
            f"so it must score the last {max(S - N, 1)} to {S} symbols"
        )
    count = np.size(lengths) if lengths is not None else emission[0] if len(emission) == 3 else None
    for name, rank in _RANKS.items():
        if len(shape := tables[name].shape) > rank and (count is None or shape[0] not in (1, count)):
            have = "is one sentence" if count is None else f"has {count}"
            raise InputError(f"{name} has shape {shape}, for {shape[0]} sequences; emission {have}")
    return N, P, S
