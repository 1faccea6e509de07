"""Parsing with a `Grammar`: only its own rules are tried."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Index, Items, Labels, Length, product
from hyperdp.graph.rows import Ids
from hyperdp.models.core.distribution import OnEmpty
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.maps import Gather
from hyperdp.models.parsing.grammar import FREE, Binarized, Grammar, Production, Word
from hyperdp.models.parsing.trees import Tree, TreeCodec, TreeModel, by_ends, fold, no_tree
from hyperdp.passes.queries.statistics import with_gains
from hyperdp.passes.runtime.batch import Batch
from hyperdp.passes.runtime.matching import batch_of
from hyperdp.semirings.semiring import Arrays, Floats, as_float64

_CHARTS: weakref.WeakKeyDictionary[Binarized, dict[bool, Hypergraph]] = weakref.WeakKeyDictionary()


def _chart(grammar: Binarized, has_gains: bool = False) -> Hypergraph:
    """Kept for as long as its grammar is."""
    charts = _CHARTS.setdefault(grammar, {})
    if has_gains not in charts:
        charts[has_gains] = _build(grammar, has_gains)
    return charts[has_gains]


def _build(grammar: Binarized, has_gains: bool) -> Hypergraph:
    n, S = Length("words"), grammar.stops[-1]
    gains = {"gain": (n, S, n)} if has_gains else {}
    ids = Labels(emission=(n, S), step=(len(grammar.binary) + len(grammar.unary) + 1,), **gains)
    at = Items(tree=(n, S, n))  # by width less one, symbol and first word
    levels = list(itertools.pairwise([0, *grammar.stops]))

    def rules(rows: Ids, first: int, low: int, high: int, symbol: Axis) -> list[Any]:
        """The label and the children of each rule for `symbol`, which lies between these bounds."""
        starts = np.searchsorted(rows[:, 0], np.arange(low, high + 1))
        own, start = rows[starts[0] : starts[-1]], Index(starts - starts[0])
        r = Axis(start[symbol - low], start[symbol - low + 1])
        return [ids.step[first + int(starts[0]) + r], *(Index(column)[r] for column in own.T[1:-1])]

    def set_level(low: int, high: int, w: Any, i: Axis) -> None:
        s, k = Axis(low, high), Axis(w)
        tails: list[list[Any]]
        if isinstance(w, int):
            tails, labels = [[]], [ids.emission[i, s]]
        else:
            label, left, right = rules(grammar.binary, 0, low, high, s)
            tails, labels = [[at.tree[k, left, i], at.tree[w - 1 - k, right, i + k + 1]]], [label]
        if low:
            label, child = rules(grammar.unary, len(grammar.binary), low, high, s)
            tails, labels = [*tails, [at.tree[w, child, i]]], [*labels, label]
        c.set(
            at.tree[w, s, i],
            tails,
            labels=[product(x, ids.gain[w, s, i]) for x in labels] if has_gains else labels,
        )

    c = ChartBuilder(at, ids)
    for level in levels:
        set_level(*level, 0, Axis(n))
    with c.repeat(1, n) as width:
        for level in levels:
            set_level(*level, width, Axis(n - width))
    return c.finish(root=at.tree[n - 1, grammar.start, 0])


class RulesInUse(Gather):
    """Takes a rule's score for each `step` of the binary form, and for each word under each symbol."""

    sources = {"emission": "rule", "step": "rule"}

    def __init__(self, form: Binarized, sentences: list[list[Hashable]], is_batched: bool) -> None:
        rows = [
            (sequence, position, *entry)
            for sequence, sentence in enumerate(sentences)
            for position, word in enumerate(sentence)
            for entry in form.lexicon.get(word, ())
        ]
        *where, self._lexical = np.array(rows, np.int64).reshape(-1, 4).T
        shape, first = (
            (len(sentences), max(map(len, sentences), default=0), form.stops[-1]),
            int(not is_batched),
        )
        self._where, self._shape = tuple(where[first:]), shape[first:]
        self._steps = np.concatenate([form.binary[:, -1], form.unary[:, -1], [FREE]])

    def select(self, name: str, table: Floats) -> Floats:
        scores: Floats = np.append(as_float64(table), 0.0)
        if name == "step":
            return scores.take(self._steps)
        emission = np.full(self._shape, -np.inf)
        emission[self._where] = scores[self._lexical]
        return emission


class GrammarCodec(TreeCodec):
    encodes_given = True

    def __init__(self, grammar: Grammar, sentences: list[list[Hashable]]) -> None:
        self.grammar, self.sentences = grammar, sentences

    def decode(self, batch: Batch, score: Any, found: Any) -> Tree:
        rows, hidden = [np.zeros((0, 4), np.int64)], self.grammar.binarized.hidden
        for sequence in np.flatnonzero(score > -np.inf):
            if len(items := (path := found.path(sequence, 0.0)).derivations.heads):
                width, symbol, first = np.unravel_index(np.sort(items)[::-1], path.graph.items.tree.shape)
                nodes = [np.full(len(items), sequence), first, first + width, symbol - hidden]
                rows.append(np.column_stack(nodes)[symbol >= hidden])
        return self.tree(batch, score, np.concatenate(rows), self.sentences, self.grammar.symbols)

    def encode(self, batch: Batch, structure: Any) -> Iterator[Terms]:
        rows, skipped = self.read(batch, structure, len(self.grammar.symbols))
        used = list[int]()

        def use(label: int, *children: Hashable) -> Hashable:
            parent = self.grammar.symbols[label]
            used.append(self.grammar.numbers.get(Production(parent, children), -1))
            return parent

        starts = np.searchsorted(rows[:, 0], np.arange(batch.count + 1))
        for sequence, sentence in zip(range(batch.count), itertools.cycle(self.sentences)):
            spans = rows[starts[sequence] : starts[sequence + 1], 1:]
            used.clear()
            if sequence in skipped or (
                sentence and fold(spans, [*map(Word, sentence)], use) != self.grammar.start
            ):
                used.append(-1)
            if -1 in used:
                yield Forbidden(np.array([sequence]))
            else:
                yield Uses("rule", (np.array(used, np.int64),), np.full(len(used), sequence))

    def failure(self, batch: Batch, tables: Arrays, sequence: int | None) -> NoPathError:
        return no_tree(tables["emission"], "is allowed by no rule", sequence)

    def difference(self, other: GrammarCodec) -> str | None:
        mine, theirs = ((x.sentences, x.grammar.rules, x.grammar.start) for x in (self, other))
        return (
            None
            if mine == theirs
            else "other must parse the same words, by a grammar with the same rules and start"
        )


class SparsePCFG(TreeModel):
    """Its one table, `rule`, has an entry for each of `grammar.rules`. `words` is the sentence, or a list."""

    def __init__(self, grammar: Grammar, sentences: list[list[Hashable]], is_batched: bool) -> None:
        self.grammar = grammar
        self.words: list[Any] = sentences if is_batched else sentences[0]
        rules, tables = RulesInUse(grammar.binarized, sentences, is_batched), {"rule": grammar.scores}
        made = {name: rules.select(name, grammar.scores) for name in rules.sources}
        batch = batch_of(_chart(grammar.binarized), made, [*map(len, sentences)] if is_batched else None)
        super().__init__(batch, tables, rules, GrammarCodec(grammar, sentences))

    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        return by_ends(self.item_marginals(on_empty=on_empty).tree.mT[..., self.grammar.binarized.hidden :])

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Tree:
        """The possible tree with the most labelled spans expected to be right; its `score` is that number."""
        gain, form = self.item_marginals(on_empty=on_empty).tree, self.grammar.binarized
        gain[..., : form.hidden, :] = 0.0
        tables = {**with_gains(self.problem(), {}).tables, "gain": gain}
        return self._best_under(_chart(form, has_gains=True), tables)

    def select(self, sequence: int) -> SparsePCFG:
        return SparsePCFG(self.grammar, [self.words[sequence]], is_batched=False)


def read_sentences(words: Any, lexicon: Iterable[Hashable]) -> tuple[list[list[Hashable]], bool]:
    """Lists of words, and whether they came as a batch. A tuple is a word if the lexicon has such words."""
    if isinstance(words, str) or not hasattr(words, "__iter__"):
        raise InputError(f"the sentence is {words!r}; it must be a list of words, as str.split() gives")
    given = list(words)
    has_tuples = any(isinstance(x, tuple) for x in given) and any(isinstance(x, tuple) for x in lexicon)
    nested = [isinstance(x, list if has_tuples else list | tuple) or getattr(x, "ndim", 0) > 0 for x in given]
    if any(nested) and not all(nested):
        raise InputError(f"sentence {nested.index(False)} of the batch is not a list of words")
    sentences = given if any(nested) else [given]
    return [[x.text if isinstance(x, Word) else x for x in sentence] for sentence in sentences], any(nested)
