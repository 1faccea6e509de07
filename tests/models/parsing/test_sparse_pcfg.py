import math

import nltk
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close
from tests.models.tree_contract import (
    ParserContract,
    RiskBySpans,
    TiesInAnyOrder,
    assert_batch_is_its_sentences,
    node_posteriors,
)
from tests.models.tree_oracles import enumerate_sparse

# Unary chains of two lengths, long rules that share a prefix, and words among symbols.
RULES = [
    (parent, children)
    for parent, *children in map(
        str.split,
        [
            "S A",
            "S B",
            "S S A",
            "A B",
            "A a",
            "A B b A",
            "A B b B B",
            "B a",
            "B b",
            "B A b",
            "B a b",
            "S S c",
        ],
    )
]
GRAMMAR = hd.Grammar(
    [(a, [hd.Word(x) if x.islower() else x for x in children], 0.0) for a, children in RULES]
)
WORDS = ["a", "b", "a", "b"]


class TestSparse(RiskBySpans, TiesInAnyOrder, DistributionContract):
    main, maskable = "rule", ("rule",)
    structure, argument, each = ParserContract.structure, ParserContract.argument, ParserContract.each

    def build(self, rule, words=WORDS):
        return hd.pcfg(GRAMMAR.with_scores(rule), words)

    def enumerate(self, rule, words=WORDS):
        return enumerate_sparse(RULES, GRAMMAR.symbols, words, rule)

    def tables(self, rng):
        return {"rule": rng.normal(size=len(RULES))}

    @pytest.mark.parametrize("mask", [-1e15, -1e30, np.finfo(float).min])
    def test_a_large_negative_score_forbids(self, mask):
        for seed in 1, 3, 5:
            self.assert_agrees(self.build(**self.masked(seed, mask)), self.enumerate(**self.masked(seed)))

    @pytest.mark.parametrize("offset", [1e3, -1e3, -1e5])
    def test_a_large_offset_on_each_position_swallows_no_digits(self, offset):
        rule = self.masked(0)["rule"] + [offset * sum(map(str.islower, children)) for _, children in RULES]
        self.check({"rule": rule})

    def test_a_ragged_batch_agrees_with_enumeration(self):
        tables, sentences = self.masked(0), [WORDS, [], ["a"], ["c", "a"], ["a", "b", "c"], ["a", "z"]]
        model, truths = (
            self.build(**tables, words=sentences),
            [self.enumerate(**tables, words=x) for x in sentences],
        )
        best = model.best(on_empty="skip")
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        assert_close(model.log_prob(best), [truth.log_prob(truth.best) for truth in truths])
        assert [self.structure(tree) for tree in best] == [truth.best or () for truth in truths]
        assert_close(model.marginals(on_empty="skip").rule, sum(truth.marginals["rule"] for truth in truths))
        assert_batch_is_its_sentences(self, model, [self.build(**tables, words=x) for x in sentences])
        assert best[4].bracketed().endswith(" c)")
        self.assert_agrees(model[4], truths[4])
        with pytest.raises(hd.NoPathError, match="sequence 3 has no tree"):
            model.best()
        with pytest.raises(hd.NoPathError, match="position 1 is allowed by no rule"):
            model[5].best()

    def test_span_marginals_agree_with_enumeration(self):
        tables = self.masked(0)
        assert_close(
            self.build(**tables).span_marginals(), node_posteriors(self.enumerate(**tables), (4, 4, 3))
        )

    def test_log_prob_forbids_a_tree_outside_the_grammar_and_refuses_what_is_no_tree(self):
        model, (S, A, B) = self.build(**self.masked(0)), map(GRAMMAR.symbols.index, "SAB")
        assert model.log_prob([[0, 3, S]]) == -np.inf
        assert model.log_prob([[0, 3, A], [0, 0, B], [2, 2, B], [3, 3, B]]) == -np.inf
        for spans in [[0, 2, S]], [[0, 3, S], [0, 1, A], [1, 2, A]]:
            with pytest.raises(ValueError, match="do not form a tree"):
                model.log_prob(spans)

    def test_kl_refuses_another_sentence(self):
        with pytest.raises(ValueError, match="same words"):
            self.build(**self.masked(0)).kl(self.build(**self.masked(0), words=WORDS[::-1]))

    def test_the_chart_is_proven_for_every_length(self):
        assert self.build(**self.masked(0)).graph.is_proven


def test_astronomers_saw_stars_as_in_the_textbook(reference):
    given, expected = reference("astronomers_pcfg")
    rules = [(a, [b, c], math.log(p)) for a, b, c, p in given["binary_rules"]]
    rules += [(a, [hd.Word(word)], math.log(p)) for a, word, p in given["lexical_rules"]]
    grammar = hd.Grammar(rules, given["start"])
    model, parses = hd.pcfg(grammar, given["words"]), expected["parses"]
    assert math.exp(model.log_partition()) == pytest.approx(expected["sentence_probability"], rel=1e-10)
    assert model.best().bracketed() == expected["viterbi_tree"]
    assert [tree.bracketed() for tree in model.kbest(5)] == [parse["tree"] for parse in parses]
    assert_allclose(
        np.exp([tree.score for tree in model.kbest(5)]), [x["probability"] for x in parses], rtol=1e-10
    )

    number = grammar.symbols.index
    rule, emission, root = np.zeros((6, 6, 6)), np.zeros((5, 6)), np.eye(6)[number("S")]
    for a, b, c, p in given["binary_rules"]:
        rule[number(a), number(b), number(c)] = p
    for a, word, p in given["lexical_rules"]:
        emission[np.equal(given["words"], word), number(a)] = p
    with np.errstate(divide="ignore"):
        dense = hd.pcfg(np.log(rule), np.log(emission), np.log(root))
    assert dense.best().bracketed(given["words"], grammar.symbols) == expected["viterbi_tree"]
    assert_close(dense.span_marginals(), model.span_marginals())
    assert dense.span_marginals()[2, 4, number("NP")] == pytest.approx(
        parses[0]["probability"] / expected["sentence_probability"]
    )


ENGLISH = nltk.PCFG.fromstring("""
    S -> NP VP [0.83] | VP [0.1] | S 'and' S [0.07]
    NP -> 'the' N [0.37] | N [0.29] | NP PP [0.23] | NP 'and' NP [0.11]
    VP -> V [0.19] | V NP [0.41] | V NP PP [0.27] | VP PP [0.13]
    PP -> 'with' NP [0.6] | 'next' 'to' NP [0.4]
    N -> 'fish' [0.5] | 'people' [0.3] | 'nets' [0.2]
    V -> 'fish' [0.7] | 'people' [0.3]
""")


@pytest.mark.parametrize(
    "sentence",
    ["fish", "people fish with nets", "the people fish the fish next to nets and fish people with the nets"],
)
def test_an_nltk_grammar_parses_as_in_nltk(sentence):
    words = sentence.split()
    model, (viterbi,) = hd.pcfg(ENGLISH, words), nltk.ViterbiParser(ENGLISH).parse(words)
    parses = {
        nltk.Tree.convert(tree).freeze(): tree.prob() for tree in nltk.InsideChartParser(ENGLISH).parse(words)
    }
    assert math.exp(model.best().score) == pytest.approx(viterbi.prob(), rel=1e-12)
    assert math.exp(model.log_partition()) == pytest.approx(sum(parses.values()), rel=1e-12)
    ours = {tree.to_nltk().freeze(): math.exp(tree.score) for tree in model.kbest(len(parses) + 1)}
    assert ours == pytest.approx(parses, rel=1e-12)


def test_a_grammar_without_weights_counts_parses():
    grammar = nltk.CFG.fromstring("S -> S S | 'S'")
    assert hd.pcfg(grammar, ["S"] * 4).log_partition() == pytest.approx(math.log(5))


def test_a_grammar_of_one_word_needs_no_other_rule():
    grammar = hd.Grammar([("S", [hd.Word("w")], -1.0)])
    assert_close(hd.pcfg(grammar, [["w"], ["w", "w"]]).log_partition(), [-1, -np.inf])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([("X", ["Y"], -0.5), ("Y", ["X"], -0.25), ("X", [hd.Word("w")], -1)], "cycle, X -> Y -> X"),
        ([("X", ["Y"], 0), ("Y", ["Z"], 0), ("Z", ["X"], 0)], "cycle, X -> Y -> Z -> X"),
        ([("X", ["X"], 0)], "cycle, X -> X"),
        ([("X", [], 0)], "X as nothing"),
        ([("X", "Y Z", 0)], r"rules\[0\].*list of symbols"),
        ([("X", ["Y"])], r"rules\[0\]"),
        ([("X", ["Y", hd.Word("w")], 0)] * 2, "0 and 1 are both X -> Y 'w'"),
        ([("X", ["Y"], np.nan)], r"rule\[0\] is nan"),
        ([("Y", ["X"], 0)], "start is 'X'"),
        ([], "no rules"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_cause(rules, cause):
    with pytest.raises(ValueError, match=cause):
        hd.Grammar(rules, "X")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((GRAMMAR, "a b"), "list of words"),
        ((GRAMMAR, [["a"], "b"]), "sentence 1"),
        ((GRAMMAR, WORDS, [0.0]), "dense tables"),
        ((RULES, WORDS), "hd.Grammar"),
    ],
)
def test_arguments_of_the_wrong_kind_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        hd.pcfg(*arguments)
