"""What every model over frames promises besides: lengths and batches."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hyperdp as hd
from tests.models.contract import (
    DistributionContract,
    assert_close,
    assert_gradient,
    assert_marginals,
    mapped,
    weighted_uses,
)


class SequenceContract(DistributionContract):
    """Adds lengths and batches, for models of `emission[T, N]` whose `tables` takes T and N."""

    LENGTHS = (4, 1, 0, 5, 2, 3, 0, 1, 5, 2, 4)

    def batch(self, layout, lengths=LENGTHS, seed=0):
        """Shared tables, each sequence's emission, and a function that lays per-frame arrays out."""
        rng = np.random.default_rng(seed)
        tables = self.tables(rng, T=sum(lengths), N=3)
        sequences = np.split(tables.pop("emission"), np.cumsum(lengths)[:-1])

        def lay_out(parts, padding):
            if layout == "packed":
                return np.concatenate(parts)
            padded = np.full((len(parts), max(lengths) + 1, *np.shape(parts[0])[1:]), padding)
            for row, part in zip(padded, parts, strict=True):
                row[: len(part)] = part
            return padded

        return tables, sequences, lay_out

    def assert_batch_marginals(self, marginals, truths, lay_out):
        expected = {name: [truth.marginals[name] for truth in truths] for name in truths[0].marginals}
        assert_close(marginals.emission, lay_out(expected.pop("emission"), 0.0))
        assert_marginals(marginals, mapped(sum, expected))

    @pytest.mark.parametrize(("T", "N"), [(1, 1), (1, 3), (6, 1), (8, 2), (2, 8), (3, 9), (2, 17)])
    def test_sizes_round_the_vector_width_agree_with_enumeration(self, T, N):
        self.check(self.tables(np.random.default_rng(T), T=T, N=N))

    def test_initial_and_final_default_to_zeros(self):
        tables = self.masked(0)
        del tables["initial"], tables["final"]
        self.check(tables)

    def test_an_empty_sequence_has_one_structure_of_score_zero(self):
        tables = self.tables(np.random.default_rng(0), T=0, N=3)
        self.check(tables)
        assert self.build(**tables).best().states.shape == (0,)

    def test_probabilities_give_what_their_logs_give(self):
        tables = self.masked(3)
        self.assert_agrees(
            self.build(**mapped(np.exp, tables), space="probability"), self.enumerate(**tables)
        )

    def test_a_negative_probability_is_refused(self):
        tables = mapped(np.exp, self.masked(0))
        tables["transition"][0, 1] = -0.5
        with pytest.raises(ValueError, match=r"transition.*0, 1"):
            self.build(**tables, space="probability").best()

    def test_a_stochastic_transition_needs_a_space(self):
        tables = self.masked(0)
        tables["transition"] = np.full_like(tables["transition"], 1 / len(tables["transition"]))
        with pytest.raises(ValueError, match=r"(?s)(?=.*probability)(?=.*log)"):
            self.build(**tables, space=None).best()
        self.assert_agrees(self.build(**tables, space="log"), self.enumerate(**tables))

    def test_no_path_names_the_first_position_that_nothing_reaches(self):
        tables = self.tables(np.random.default_rng(0), T=9, N=3)
        tables["emission"][[5, 7]] = -np.inf
        model = self.build(**tables)
        assert model.log_partition() == -np.inf
        for query in (model.best, model.marginals):
            with pytest.raises(hd.NoPathError, match=r"(position|frame) 5\b"):
                query()

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    def test_a_ragged_batch_agrees_with_enumeration(self, layout):
        tables, sequences, lay_out = self.batch(layout)
        truths = [self.enumerate(emission=emission, **tables) for emission in sequences]
        # NaN would be refused, or would spread, if the padding were read.
        model = self.build(emission=lay_out(sequences, np.nan), lengths=self.LENGTHS, **tables)
        best = model.best()
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        assert_close(best.score, [truth.best_score for truth in truths])
        assert_close(model.log_prob(best), [truth.log_prob(truth.best) for truth in truths])
        self.assert_batch_marginals(model.marginals(), truths, lay_out)

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    @pytest.mark.parametrize("rounding", [np.asarray, np.floor], ids=["distinct", "tied"])
    def test_a_sequence_decodes_the_same_alone_and_in_a_batch(self, layout, rounding):
        lengths = np.random.default_rng(0).integers(0, 40, 19).tolist()
        tables, sequences, lay_out = self.batch(layout, lengths)
        tables, sequences = mapped(rounding, tables), [rounding(emission) for emission in sequences]
        alone = [self.build(emission=emission, **tables).best() for emission in sequences]
        best = self.build(emission=lay_out(sequences, np.nan), lengths=lengths, **tables).best()
        assert_array_equal(best.score, [one.score for one in alone])
        assert_array_equal(best.states, lay_out([one.states for one in alone], -1))
        assert best.segments.tolist() == [[b, *row] for b, one in enumerate(alone) for row in one.segments]

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    def test_the_gradient_of_a_ragged_batch_weighs_each_sequence(self, layout):
        tables, sequences, lay_out = self.batch(layout)
        sequences[3][1] = -np.inf
        weights = np.random.default_rng(0).normal(size=len(sequences)) * (np.arange(len(sequences)) != 3)
        truths = [self.enumerate(emission=emission, **tables) for emission in sequences]
        each = [
            weighted_uses(x, [x.best], [w]) if w else weighted_uses(x, [], [])
            for x, w in zip(truths, weights, strict=True)
        ]
        expected = {name: sum(x[name] for x in each) for name in tables}
        expected["emission"] = lay_out([x["emission"] for x in each], 0.0)
        model = self.build(emission=lay_out(sequences, np.nan), lengths=self.LENGTHS, **tables)
        assert_gradient(model, model.best(on_empty="skip"), weights, expected)

    def test_a_batch_without_lengths_uses_every_frame(self):
        tables, sequences, _ = self.batch("padded", [3, 3])
        truths = [self.enumerate(emission=emission, **tables) for emission in sequences]
        model = self.build(emission=np.stack(sequences), **tables)
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        self.assert_batch_marginals(model.marginals(), truths, lambda parts, _: np.stack(parts))

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    def test_each_sequence_may_have_its_own_initial_and_final(self, layout):
        lengths = [3, 0, 1, 4]
        tables, sequences, lay_out = self.batch(layout, lengths)
        initial, final = np.random.default_rng(1).normal(size=(2, len(lengths), 3))
        truths = [
            self.enumerate(**{**tables, "emission": emission, "initial": first, "final": last})
            for emission, first, last in zip(sequences, initial, final, strict=True)
        ]
        tables.update(emission=lay_out(sequences, np.nan), initial=initial, final=final)
        model = self.build(lengths=lengths, **tables)
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        assert_close(model.best().score, [truth.best_score for truth in truths])
        for name in ("initial", "final"):
            assert_close(getattr(model.marginals(), name), [truth.marginals[name] for truth in truths], name)

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    def test_an_impossible_sequence_is_named_or_skipped(self, layout):
        lengths = [2, 3, 4, 1]
        tables, sequences, lay_out = self.batch(layout, lengths)
        sequences[2][1] = -np.inf
        truths = [self.enumerate(emission=emission, **tables) for emission in sequences]
        model = self.build(emission=lay_out(sequences, np.nan), lengths=lengths, **tables)
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        for query in (model.best, model.marginals):
            with pytest.raises(hd.NoPathError, match=r"(?=.*sequence 2\b)(?=.*(position|frame) 1\b)"):
                query()

        best, marginals = model.best(on_empty="skip"), model.marginals(on_empty="skip")
        assert best.feasible.tolist() == marginals.feasible.tolist() == [True, True, False, True]
        assert best.score[2] == model.log_prob(best)[2] == -np.inf
        states = [
            self.build(emission=emission, **tables).best().states
            if truth.scores
            else np.full(len(emission), -1)
            for emission, truth in zip(sequences, truths, strict=True)
        ]
        assert_array_equal(best.states, lay_out(states, -1))
        assert 2 not in best.segments[:, 0]
        self.assert_batch_marginals(marginals, truths, lay_out)

    @pytest.mark.parametrize(
        ("shape", "lengths"),
        [
            ((2, 4, 3), [4, 5]),
            ((2, 4, 3), [4, -1]),
            ((2, 4, 3), [4]),
            ((2, 4, 3), [4, 1.5]),
            ((6, 3), [4, 3]),
            ((6, 3), [4, 1]),
            ((6, 3), [7, -1]),
        ],
    )
    def test_lengths_that_do_not_fit_are_refused(self, shape, lengths):
        tables, _, _ = self.batch("packed")
        with pytest.raises(ValueError, match="lengths"):
            self.build(emission=np.zeros(shape), lengths=lengths, **tables).best()

    @pytest.mark.parametrize("states", [[0, 1], [0, 1, 2, 0], [0, 3, 1], [0, -2, 1], [0.5, 1, 1]])
    def test_log_prob_refuses_states_that_do_not_fit(self, states):
        model = self.build(**self.tables(np.random.default_rng(0), T=3, N=3))
        with pytest.raises(ValueError, match="states"):
            model.log_prob(states)

    @pytest.mark.parametrize("layout", ["padded", "packed"])
    def test_every_query_of_a_batch_is_that_of_its_sequences(self, layout):
        tables, sequences, lay_out = self.batch(layout)
        model = self.build(emission=lay_out(sequences, np.nan), lengths=self.LENGTHS, **tables)
        other = self.build(emission=lay_out([-x for x in sequences], np.nan), lengths=self.LENGTHS, **tables)
        singles, moves = [model[k] for k in range(len(sequences))], tables["transition"]
        assert_close(model.entropy(), [x.entropy() for x in singles])
        assert_close(model.kl(other), [x.kl(other[k]) for k, x in enumerate(singles)])
        assert_close(model.expectation(transition=moves), [x.expectation(transition=moves) for x in singles])
        assert_array_equal(model.count(), [x.count() for x in singles])
        assert_array_equal(model.min_risk().states, lay_out([x.min_risk().states for x in singles], -1))
        maxima = [x.max_marginals() for x in singles]
        assert_close(model.max_marginals().emission, lay_out([x.emission for x in maxima], -np.inf))
        assert_close(model.max_marginals().transition, np.max([x.transition for x in maxima], axis=0))
        lists = [x.kbest(5) for x in singles]
        for rank, found in enumerate(model.kbest(5)):
            assert_close(found.score, [x[rank].score if rank < len(x) else -np.inf for x in lists])
            rows = [
                x[rank].states if rank < len(x) else np.full(n, -1)
                for x, n in zip(lists, self.LENGTHS, strict=True)
            ]
            assert_array_equal(found.states, lay_out(rows, -1))
        for drawn in model.sample(3, seed=0):
            assert_close(model.log_prob(drawn), drawn.score - model.log_partition())
