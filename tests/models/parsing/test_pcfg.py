import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import assert_close
from tests.models.tree_contract import ParserContract, RiskBySpans, node_posteriors
from tests.models.tree_oracles import enumerate_dense


class TestDense(RiskBySpans, ParserContract):
    """Of three symbols, 0 only branches, 2 only emits, and 1 does both."""

    maskable = ("emission", "rule", "root")

    def build(self, emission, rule, root, lengths=None):
        return hd.pcfg(rule, emission, root, lengths=lengths)

    def enumerate(self, **tables):
        return enumerate_dense(**tables)

    def tables(self, rng, n=4):
        return {
            "emission": rng.normal(size=(n, 2)),
            "rule": rng.normal(size=(2, 3, 3)),
            "root": rng.normal(size=2),
        }

    def test_span_marginals_agree_with_enumeration(self):
        batch, sentences = self.batch()
        expected = [node_posteriors(self.enumerate(**tables), (4, 4, 3)) for tables in sentences]
        assert_close(self.build(**sentences[0]).span_marginals(), expected[0])
        assert_close(self.build(**batch).span_marginals(), expected)

    def test_concatenated_sentences_parse_as_padded_ones_do(self):
        batch, sentences = self.batch()
        padded = self.build(**batch)
        packed = self.build(**batch | {"emission": np.concatenate([x["emission"] for x in sentences])})
        assert self.each(packed.best()) == self.each(padded.best())
        assert_close(packed.log_prob(packed.best()), padded.log_prob(padded.best()))
        assert self.each(packed.min_risk()) == self.each(padded.min_risk())
        assert_close(packed.span_marginals(), padded.span_marginals())

    def test_each_sentence_may_have_its_own_rules(self):
        sentences = [self.masked(seed) for seed in (0, 2)]
        model = self.build(**{name: np.stack([x[name] for x in sentences]) for name in sentences[0]})
        truths = [self.enumerate(**tables) for tables in sentences]
        assert_close(model.marginals().rule, [truth.marginals["rule"] for truth in truths])
        assert_close(model.log_prob(model.best()), [truth.log_prob(truth.best) for truth in truths])
        self.assert_agrees(model[1], truths[1])

    def test_separate_preterminals_leave_one_word_without_a_parse(self):
        tables = self.masked(0)
        self.check(tables | {"emission": tables["emission"][:, :1]})
        self.check(tables | {"emission": tables["emission"][:1, :1]})

    @pytest.mark.parametrize("symbols", [(2, 1, 1), (0, 0, 1)])
    def test_a_symbol_out_of_its_place_has_no_probability(self, symbols):
        model = self.build(**self.tables(np.random.default_rng(0), 2))
        assert model.log_prob(np.column_stack([[0, 0, 1], [1, 0, 1], symbols])) == -np.inf

    @pytest.mark.parametrize(
        ("name", "shape"),
        [
            ("emission", (4, 4)),
            ("emission", (4,)),
            ("rule", (2, 3, 4)),
            ("rule", (5, 2, 3, 3)),
            ("root", (3,)),
        ],
    )
    def test_a_wrong_shape_is_refused_by_name(self, name, shape):
        with pytest.raises(ValueError, match=f"{name} has shape"):
            self.build(**self.masked(0) | {name: np.zeros(shape)})

    def test_the_chart_is_proven_for_every_length(self):
        assert self.build(**self.masked(0)).graph.is_proven
