import math

import nltk
import pytest
from nltk.grammar import FeatureGrammar, ProbabilisticProduction

import hyperdp as hd

S = nltk.Nonterminal("S")
TREE = nltk.Tree.fromstring("(S (NP (NP fish)) (VP eat (NP (NP fish) (PP with (NP fish)))))")


def test_a_feature_grammar_is_refused():
    grammar = FeatureGrammar.fromstring("""
        S -> NP[NUM=?n] VP[NUM=?n]
        NP[NUM=pl] -> 'stars'
        VP[NUM=pl] -> 'shine'
    """)
    assert nltk.FeatureChartParser(grammar).parse_one(["stars", "shine"])
    for given in grammar, nltk.CFG(grammar.start(), grammar.productions()):
        with pytest.raises(hd.InputError, match="does not unify"):
            hd.pcfg(given, ["stars", "shine"])


def test_a_repeated_rule_without_a_weight_counts_once_as_in_nltk():
    tree = nltk.Tree.fromstring("(S (S (S a) (S a)) (S a))")
    grammar, words = nltk.CFG(S, tree.productions()), ["a"] * 4
    parses = {parse.freeze() for parse in nltk.ChartParser(grammar).parse(words)}
    model = hd.pcfg(grammar, words)
    assert model.count() == len(parses) == 5
    assert {found.to_nltk().freeze() for found in model.kbest(9)} == parses


def test_a_repeated_rule_with_a_weight_is_refused():
    with pytest.raises(hd.InputError, match="both S -> 'a'; list it once"):
        hd.pcfg(nltk.PCFG.fromstring("S -> 'a' [0.5] | 'a' [0.5]"), ["a"])


def test_weights_on_only_some_rules_are_refused():
    rules = [ProbabilisticProduction(S, ["a"], prob=0.5), nltk.Production(S, ["b"])]
    with pytest.raises(hd.InputError, match="S -> 'b' needs a probability"):
        hd.pcfg(nltk.CFG(S, rules), ["a"])


def test_the_remedy_for_a_unary_cycle_works():
    with pytest.raises(
        hd.InputError, match=r"NP -> NP.*collapse_unary\(collapsePOS=True, collapseRoot=True\)"
    ):
        hd.pcfg(nltk.induce_pcfg(S, TREE.productions()), TREE.leaves())
    tree = TREE.copy(deep=True)
    tree.collapse_unary(collapsePOS=True, collapseRoot=True)
    assert hd.pcfg(nltk.induce_pcfg(S, tree.productions()), tree.leaves()).best().to_nltk() == tree


def test_the_refusal_of_an_empty_rule_has_a_remedy():
    with pytest.raises(hd.InputError, match=r"Det as nothing.*add a copy without that child"):
        hd.pcfg(nltk.CFG.fromstring("S -> Det 'fish'\nDet -> 'the' |"), ["fish"])


def test_a_tree_is_not_taken_for_a_grammar():
    with pytest.raises(hd.InputError, match=r"is a Tree; it must be an nltk\.CFG"):
        hd.pcfg(TREE, TREE.leaves())


def test_a_grammar_is_converted_again_once_it_has_changed():
    grammar = nltk.CFG.fromstring("S -> 'a'")
    assert hd.Grammar.from_nltk(grammar) is hd.Grammar.from_nltk(grammar)
    grammar.productions().append(nltk.Production(S, [S, S]))
    assert hd.pcfg(grammar, ["a"] * 3).count() == 2


def test_tagged_words_are_a_sentence_and_not_a_batch():
    words = [("stars", "N"), ("shine", "V")]
    grammar = hd.Grammar([("S", [*map(hd.Word, words)], -1.0)])
    assert hd.pcfg(grammar, words).log_partition() == pytest.approx(-1)
    assert hd.pcfg(grammar, [words, words[:1]]).log_partition() == pytest.approx([-1, -math.inf])


def test_a_sentence_may_be_spelled_in_the_grammars_own_words():
    assert hd.pcfg(hd.Grammar([("S", [hd.Word("go")], -1.0)]), [hd.Word("go")]).best().score == -1
