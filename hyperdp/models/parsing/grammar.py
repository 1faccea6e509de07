"""`Grammar`: sparse weighted rules of any length, and their binary form."""

from __future__ import annotations

import copy
import graphlib
import math
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hyperdp.errors import InputError
from hyperdp.semirings import Log
from hyperdp.semirings.semiring import as_numbers

FREE = -1
"""In place of a rule's number: a step that binarisation added, which weighs one."""

_FROM_NLTK: weakref.WeakKeyDictionary[Any, tuple[list[Any], Grammar]] = weakref.WeakKeyDictionary()
"""For each of NLTK's grammars: its start and rules when it was converted, and the result."""


@dataclass(frozen=True)
class Word:
    """A terminal among the children of a rule."""

    text: Hashable

    def __str__(self) -> str:
        return repr(self.text)


class Production(NamedTuple):
    parent: Hashable
    children: tuple[Hashable, ...]

    def __str__(self) -> str:
        return " ".join(map(str, [self.parent, "->", *self.children]))


class Grammar:
    """A weighted context-free grammar. The labels of a tree index its `symbols`.

    Parameters
    ----------
    rules : iterable of (parent, children, log score)
        A child is a symbol or a `Word`. No rule may be empty, and unary rules may form chains but no cycle.
    start : symbol, optional
        By default, the first rule's parent.

    Examples
    --------
    >>> Grammar([("S", ["N", Word("shine")], 0.0), ("N", [Word("stars")], -1.0)])
    <Grammar: 2 rules, 2 symbols, start S>
    """

    def __init__(
        self, rules: Iterable[tuple[Hashable, Sequence[Hashable], float]], start: Hashable = None
    ) -> None:
        numbers, scores = dict[Production, int](), []
        for number, rule in enumerate(rules):
            production = _production(number, rule)
            if numbers.setdefault(production, number) != number:
                raise InputError(
                    f"rules {numbers[production]} and {number} are both {production}; "
                    "list it once, with the weight that it should have in all"
                )
            scores.append(rule[2])
        self.rules, self.numbers = tuple(numbers), numbers
        if not self.rules:
            raise InputError("the grammar has no rules")
        self.start = self.rules[0].parent if start is None else start
        if all(rule.parent != self.start for rule in self.rules):
            raise InputError(f"start is {self.start!r}, which is the parent of no rule")
        levels = _unary_levels(self.rules)
        self.symbols = tuple(symbol for level in levels for symbol in level)
        self.scores = self._checked(scores)
        self.binarized = Binarized(self.rules, levels, self.start)

    @classmethod
    def from_nltk(cls, grammar: Any) -> Grammar:
        """From an `nltk.PCFG`, or an `nltk.CFG`, whose rules all score 0 and count once if repeated.

        A grammar is converted again only if it has changed.
        """
        from nltk.grammar import CFG

        if not isinstance(grammar, CFG):
            raise InputError(
                f"the grammar is a {type(grammar).__name__}; it must be an nltk.CFG or an nltk.PCFG, "
                "as nltk.induce_pcfg(start, tree.productions()) makes from a tree"
            )
        source = [grammar.start(), *grammar.productions()]
        if grammar not in _FROM_NLTK or _FROM_NLTK[grammar][0] != source:
            converted = cls(_nltk_rules(grammar.productions()), _nltk_symbol(grammar.start()))
            converted.scores.flags.writeable = False
            _FROM_NLTK[grammar] = source, converted
        return _FROM_NLTK[grammar][1]

    def with_scores(self, scores: ArrayLike) -> Grammar:
        """The same rules with other log scores, in the order of `rules`. It shares this grammar's chart."""
        other = copy.copy(self)
        other.scores = self._checked(scores)
        return other

    def _checked(self, scores: ArrayLike) -> Any:
        table = as_numbers("rule", scores)
        if table.shape != (len(self.rules),):
            raise InputError(f"rule scores have shape {table.shape}; there are {len(self.rules)} rules")
        Log.check("rule", table)
        return table

    def __repr__(self) -> str:
        return f"<Grammar: {len(self.rules):,} rules, {len(self.symbols):,} symbols, start {self.start}>"


class Binarized:
    """A grammar as a chart takes it, with a derivation for each tree and no more.

    The first `hidden` symbols stand for a word or a prefix within longer rules. The grammar's own follow,
    and those of one level, which ends at one of `stops`, have unary children in earlier levels only.
    `binary` has rows of (parent, left, right, rule) and `unary` of (parent, child, rule), sorted by parent.
    `lexicon` gives each word's rows of (symbol, rule).
    """

    def __init__(self, rules: Sequence[Production], levels: list[list[Hashable]], start: Hashable) -> None:
        long = [rule.children for rule in rules if len(rule.children) > 1]
        words = dict.fromkeys(x for children in long for x in children if isinstance(x, Word))
        prefixes = dict.fromkeys(_Prefix(x[:k]) for x in long for k in range(2, len(x)))
        names = [*words, *prefixes, *(symbol for level in levels for symbol in level)]
        number = {name: k for k, name in enumerate(names)}
        self.hidden, self.start = len(words) + len(prefixes), number[start]
        self.stops: list[int] = (self.hidden + np.cumsum([len(level) for level in levels])).tolist()

        binary, unary = [], []
        self.lexicon: dict[Hashable, list[tuple[int, int]]] = {x.text: [(number[x], FREE)] for x in words}
        for parent, children, rule in [
            *((prefix, prefix.children, FREE) for prefix in prefixes),
            *((*production, k) for k, production in enumerate(rules)),
        ]:
            first, last = children[0] if len(children) < 3 else _Prefix(children[:-1]), children[-1]
            if len(children) > 1:
                binary.append((number[parent], number[first], number[last], rule))
            elif isinstance(last, Word):
                self.lexicon.setdefault(last.text, []).append((number[parent], rule))
            else:
                unary.append((number[parent], number[last], rule))
        self.binary = np.array(sorted(binary), np.int64).reshape(-1, 4)
        self.unary = np.array(sorted(unary), np.int64).reshape(-1, 3)


@dataclass(frozen=True)
class _Prefix:
    children: tuple[Hashable, ...]


def _nltk_rules(productions: Sequence[Any]) -> Iterator[tuple[Hashable, list[Hashable], float]]:
    from nltk.grammar import is_terminal

    is_weighted = any(hasattr(rule, "prob") for rule in productions)
    for rule in productions if is_weighted else dict.fromkeys(productions):
        weight = rule.prob() if hasattr(rule, "prob") else None if is_weighted else 1.0
        if weight is None or weight < 0:
            raise InputError(f"the rule {rule} needs a probability of at least 0, as the others have")
        children = [Word(x) if is_terminal(x) else _nltk_symbol(x) for x in rule.rhs()]
        yield _nltk_symbol(rule.lhs()), children, math.log(weight) if weight else -math.inf


def _nltk_symbol(nonterminal: Any) -> Hashable:
    from nltk.featstruct import FeatStruct

    symbol: Hashable = nonterminal.symbol()
    if isinstance(symbol, FeatStruct):
        raise InputError(
            f"{symbol!r} is a feature structure, and the parser does not unify: write an nltk.CFG with "
            "a symbol for each combination of features, such as NP_sg and NP_pl"
        )
    return symbol


def _production(number: int, rule: Any) -> Production:
    try:
        parent, children, _ = rule
        production = Production(parent, tuple(children))
        hash(production)
    except (TypeError, ValueError):
        children = parent = ""
    if isinstance(children, str) or isinstance(parent, Word):
        raise InputError(
            f"rules[{number}] is {rule!r}; it must be (symbol, list of symbols and hd.Words, log score)"
        )
    if not production.children:
        raise InputError(
            f"rules[{number}] rewrites {parent} as nothing; every rule must have a child. Leave it out, "
            f"and for each rule that has {parent} as a child, add a copy without that child"
        )
    return production


def _unary_levels(rules: Sequence[Production]) -> list[list[Hashable]]:
    """The symbols, by the length of the longest chain of unary rules below them."""
    order: graphlib.TopologicalSorter[Hashable] = graphlib.TopologicalSorter()
    for parent, children in rules:
        below = [child for child in children if not isinstance(child, Word)]
        order.add(parent, *(below if len(children) == 1 else ()))
        for child in below:
            order.add(child)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(str, reversed(error.args[1])))
        raise InputError(
            f"the unary rules form a cycle, {cycle}, so a sentence could have infinitely many trees. "
            "Leave out one of these rules, or if they come from NLTK's trees, first call "
            "tree.collapse_unary(collapsePOS=True, collapseRoot=True) on each"
        ) from None
    levels = []
    while order.is_active():
        levels.append(list(order.get_ready()))
        order.done(*levels[-1])
    return levels
