"""Parsing with a `Grammar`: only its own rules are tried."""

from __future__ import annotations

import copy
import itertools
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from hyperdp.errors import InputError, NoPathError
from hyperdp.graph import Axis, ChartBuilder, Hypergraph, Index, Items, Labels, Length, product
from hyperdp.graph.rows import Ids
from hyperdp.models.core.feature_counts import Forbidden, Terms, Uses
from hyperdp.models.core.model import Gather, OnEmpty, is_below_infinity
from hyperdp.models.parsing.grammar import FREE, Binarized, Grammar, Production, Word
from hyperdp.models.parsing.trees import Tree, TreeModel, by_ends, fold, no_tree
from hyperdp.passes.queries.inference import Problem
from hyperdp.passes.queries.statistics import with_gains
from hyperdp.semirings import Log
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


class SparsePCFG(TreeModel):
    """Its one table, `rule`, has an entry for each of `grammar.rules`."""

    scores_given = True

    def __init__(self, grammar: Grammar, words: Any) -> None:
        self.grammar, self._form = grammar, grammar.binarized
        sentences, is_batched = _sentences(words, self._form.lexicon)
        self._steps = np.concatenate([self._form.binary[:, -1], self._form.unary[:, -1], [FREE]])
        self._look_up(sentences, is_batched)
        lengths = [len(sentence) for sentence in sentences] if is_batched else None
        self._hold(_chart(self._form), {"rule": grammar.scores}, lengths)

    @property
    def words(self) -> Any:
        """The sentence, or the list of them."""
        return self._sentences if self.batched else self._sentences[0]

    def span_marginals(self, *, on_empty: OnEmpty = "raise") -> Floats:
        return by_ends(self.item_marginals(on_empty=on_empty).tree.mT[..., self._form.hidden :])

    def min_risk(self, *, on_empty: OnEmpty = "raise") -> Tree:
        """The possible tree with the most labelled spans expected to be right; its `score` is that number."""
        gain = self.item_marginals(on_empty=on_empty).tree
        gain[..., : self._form.hidden, :] = 0.0
        tables = {**with_gains(self._problem(), {}).tables, "gain": gain}
        return self._best_under(_chart(self._form, has_gains=True), tables)

    def _look_up(self, sentences: list[list[Hashable]], is_batched: bool) -> None:
        """Finds the entries of `emission` that the lexicon fills, and the rule for each."""
        rows = [
            (sequence, position, *entry)
            for sequence, sentence in enumerate(sentences)
            for position, word in enumerate(sentence)
            for entry in self._form.lexicon.get(word, ())
        ]
        *where, self._lexical = np.array(rows, np.int64).reshape(-1, 4).T
        shape = (len(sentences), max(map(len, sentences), default=0), self._form.stops[-1])
        first = 0 if is_batched else 1
        self._sentences, self._where, self._shape = sentences, tuple(where[first:]), shape[first:]

    def _matched(self, tables: Arrays) -> Arrays:
        return self._derive(tables)

    def _derive(self, tables: Arrays) -> Arrays:
        scores, emission = np.append(as_float64(tables["rule"]), 0.0), np.full(self._shape, -np.inf)
        if not is_below_infinity(scores):
            Log.check("rule", scores)
        emission[self._where] = scores[self._lexical]
        return {"emission": emission, "step": scores[self._steps]}

    def _needed_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return ("emission", "step")

    def _vjp(self, counts: dict[str, Floats], tables: Arrays, gather: Gather) -> dict[str, Floats]:
        rule = np.full(len(self.grammar.rules) + 1, gather.zero, float)
        rule[self._steps] = counts["step"]
        gather.add.at(rule, self._lexical, counts["emission"][self._where])
        return {"rule": rule[:FREE]}

    def _select(self, sequence: int) -> Self:
        single = copy.copy(self)
        single._look_up([self._sentences[sequence]], is_batched=False)
        return single._alone(self._given)

    @property
    def _parses(self) -> tuple[Any, ...]:
        return self.words, self.grammar.rules, self.grammar.start

    def _alike(self, other: Self) -> Problem:
        if isinstance(other, SparsePCFG) and other._parses != self._parses:
            raise InputError("other must parse the same words, by a grammar with the same rules and start")
        return super()._alike(other)

    def _decode(self, score: Any, found: Any) -> Tree:
        rows = [np.zeros((0, 4), np.int64)]
        for sequence in np.flatnonzero(score > -np.inf):
            if len(items := (path := found.path(sequence, 0.0)).derivations.heads):
                width, symbol, first = np.unravel_index(np.sort(items)[::-1], path.graph.items.tree.shape)
                nodes = [np.full(len(items), sequence), first, first + width, symbol - self._form.hidden]
                rows.append(np.column_stack(nodes)[symbol >= self._form.hidden])
        return self._tree(score, np.concatenate(rows), self._sentences, self.grammar.symbols)

    def _scores_of(self, structure: Any) -> Iterator[Terms]:
        rows, skipped = self._read(structure, len(self.grammar.symbols))
        used = list[int]()

        def use(label: int, *children: Hashable) -> Hashable:
            parent = self.grammar.symbols[label]
            used.append(self.grammar.numbers.get(Production(parent, children), -1))
            return parent

        starts = np.searchsorted(rows[:, 0], np.arange(self._batch.count + 1))
        for sequence, sentence in zip(range(self._batch.count), itertools.cycle(self._sentences)):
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

    def _no_path(self, sequence: int | None) -> NoPathError:
        return no_tree(self._problem().tables["emission"], "is allowed by no rule", sequence)


def _sentences(words: Any, lexicon: Iterable[Hashable]) -> tuple[list[list[Hashable]], bool]:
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
