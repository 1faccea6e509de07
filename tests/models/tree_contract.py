"""What parsers promise beyond the contract of every model: short sentences, and ragged batches."""

import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close, assert_marginals, mapped


def assert_batch_is_its_sentences(contract, model, singles):
    assert model.count().tolist() == [x.count() for x in singles]
    assert_close(model.entropy(on_empty="skip"), [x.entropy(on_empty="skip") for x in singles])
    assert_close(model.min_risk(on_empty="skip").score, [x.min_risk(on_empty="skip").score for x in singles])
    lists = [[*map(contract.structure, x.kbest(4)), (), (), (), ()] for x in singles]
    assert [contract.each(found) for found in model.kbest(4)] == [
        [x[rank] for x in lists] for rank in range(4)
    ]
    for drawn in model.sample(2, seed=0, on_empty="skip"):
        assert_close(model.log_prob(drawn) + model.log_partition(), drawn.score)


def node_posteriors(truth, shape):
    expected = np.zeros(shape)
    for tree in truth.scores:
        for node in tree:
            expected[node] += np.exp(truth.log_prob(tree))
    return expected


class ParserContract(DistributionContract):
    """`tables` takes the number of words, and `main` is the one table that depends on it."""

    LENGTHS = (4, 1, 0, 3, 2, 4)

    def structure(self, best):
        return tuple(map(tuple, best.spans.tolist()))

    def argument(self, structure):
        return np.array(structure)

    def each(self, best):
        """The structure of each sequence of a batch."""
        return [self.structure(tree) for tree in best]

    def word(self, position):
        """The index into `main` of the entries of which each tree uses one, for this word."""
        return position

    def batch(self, rounding=np.asarray):
        rng = np.random.default_rng(0)
        shared = mapped(rounding, self.tables(rng, 4))
        padded = np.full((len(self.LENGTHS), *shared[self.main].shape), np.nan)
        sentences = [{**shared, self.main: rounding(self.tables(rng, n)[self.main])} for n in self.LENGTHS]
        for row, tables in zip(padded, sentences, strict=True):
            row[tuple(map(slice, tables[self.main].shape))] = tables[self.main]
        return {**shared, self.main: padded, "lengths": self.LENGTHS}, sentences

    @pytest.mark.parametrize("n", [0, 1, 2, 3])
    def test_a_short_sentence_agrees_with_enumeration(self, n):
        self.check(self.tables(np.random.default_rng(n), n))

    @pytest.mark.parametrize("offset", [1e3, 1e9, -1e13])
    def test_a_large_offset_on_each_position_swallows_no_digits(self, offset):
        tables = self.masked(0)
        for position in range(4):
            tables[self.main][self.word(position)] += offset * (position + 1)
        self.check(tables)

    def test_a_ragged_batch_agrees_with_enumeration(self):
        batch, sentences = self.batch()
        model, truths = self.build(**batch), [self.enumerate(**tables) for tables in sentences]
        best, marginals = model.best(on_empty="skip"), model.marginals(on_empty="skip")
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        assert_close(model.log_prob(best), [truth.log_prob(truth.best) for truth in truths])
        assert self.each(best) == [truth.best or () for truth in truths]
        for name in truths[0].marginals:
            expected = np.zeros(batch[name].shape)
            for k, truth in enumerate(truths):
                part = truth.marginals[name]
                expected[(k, *map(slice, part.shape)) if name == self.main else ...] += part
            assert_close(getattr(marginals, name), expected, name)

    def test_every_query_of_a_batch_is_that_of_its_sentences(self):
        batch, sentences = self.batch()
        assert_batch_is_its_sentences(self, self.build(**batch), [self.build(**x) for x in sentences])

    def test_tied_sentences_decode_the_same_alone_and_in_a_batch(self):
        batch, sentences = self.batch(lambda table: np.floor(table).clip(-1, 0))
        model = self.build(**batch)
        alone = [self.structure(self.build(**tables).best(on_empty="skip")) for tables in sentences]
        assert self.each(model.best(on_empty="skip")) == alone
        assert [self.structure(model[k].best(on_empty="skip")) for k in range(len(alone))] == alone

    def test_an_impossible_sentence_is_named_or_skipped(self):
        batch, _ = self.batch()
        batch[self.main][0][self.word(2)] = -np.inf
        model = self.build(**batch)
        with pytest.raises(hd.NoPathError, match=r"sequence 0 .* position [23] "):
            model.best()
        best = model.best(on_empty="skip")
        assert (best.feasible[0], self.each(best)[0], model.log_prob(best)[0]) == (False, (), -np.inf)

    def test_nan_in_a_batch_is_refused_at_the_users_index(self):
        batch, _ = self.batch()
        table = batch[self.main]
        table[3][self.word(2)] = np.nan
        index = np.argwhere(np.isnan(table) & ~np.isnan(self.batch()[0][self.main]))[0]
        with pytest.raises(ValueError, match=rf"{self.main}\[{', '.join(map(str, index))}\]"):
            self.build(**batch).log_partition()


class RiskBySpans:
    """For grammars of three symbols, whose tables score rules while their risk counts labelled spans."""

    @pytest.mark.parametrize("seed", [0, 2, 3])
    def test_max_marginals_and_minimum_risk_agree_with_enumeration(self, seed):
        tables = self.masked(seed)
        model, truth = self.build(**tables), self.enumerate(**tables)
        best = mapped(lambda table: np.full(table.shape, -np.inf), tables)
        for tree, score in truth.scores.items():
            for name, index, _ in (use for factor in truth.factors[tree] for use in factor.uses):
                best[name][index] = max(best[name][index], score)
        assert_marginals(model.max_marginals(), best)
        posterior, safest = node_posteriors(truth, (4, 4, 3)), model.min_risk()
        gains = {tree: sum(posterior[node] for node in tree) for tree in truth.scores}
        assert_close([safest.score, gains[self.structure(safest)]], [max(gains.values())] * 2)


class TiesInAnyOrder:
    """For enumerations that do not follow the chart's order."""

    @pytest.mark.parametrize("seed", range(4))
    def test_the_first_alternative_wins_a_tie(self, seed):
        tables = mapped(lambda table: np.clip(table, -1, 0), self.integers(seed))
        self.check(tables)
        model = self.build(**tables)
        assert self.structure(model.best()) == self.structure(model.kbest(3)[0])
