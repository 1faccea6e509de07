"""What every model promises, checked against enumeration.

A model joins with a subclass named `Test...` that gives `build`, `enumerate`, `tables`, `structure` and
`argument`. Models over frames subclass `SequenceContract`, which adds batches.
"""

import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hyperdp as hd

SEEDS = range(12)


def assert_close(actual, expected, name=""):
    assert np.shape(actual) == np.shape(expected), name
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-10, equal_nan=False, err_msg=name)


def assert_marginals(marginals, expected):
    for name, table in expected.items():
        assert_close(getattr(marginals, name), table, name)


def weighted_uses(truth, structures, weights):
    expected = {name: np.zeros(shape) for name, shape in truth.shapes.items()}
    for structure, weight in zip(structures, weights, strict=True):
        for factor in truth.factors[structure] if weight else ():
            for name, index, amount in factor.uses:
                expected[name][index] += weight * amount
    return expected


def assert_gradient(model, structure, weights, expected):
    gradient = model._score_gradient(structure, np.array(weights))
    assert mapped(np.shape, gradient) == mapped(np.shape, model._given)
    for name, table in expected.items():
        assert gradient[name].dtype == np.float64
        assert_close(model._as_given(name, gradient[name]), table, name)


def mapped(function, tables):
    return {name: function(table) for name, table in tables.items()}


class DistributionContract:
    # The table with one row a position, and the tables whose entries may be -inf.
    main = "emission"
    maskable = ("emission", "transition", "duration", "initial", "final")

    def build(self, **tables):
        """The model under test."""
        raise NotImplementedError

    def enumerate(self, **tables):
        """Its `Enumeration`."""
        raise NotImplementedError

    def tables(self, rng):
        """Random finite tables, small enough to enumerate."""
        raise NotImplementedError

    def structure(self, best):
        """A result of `best()`, as the enumeration writes it."""
        raise NotImplementedError

    def argument(self, structure):
        """A structure of the enumeration, as `log_prob` takes it."""
        raise NotImplementedError

    def masked(self, seed, mask=-np.inf):
        """Random tables, in which odd seeds forbid a fifth of the entries."""
        rng = np.random.default_rng(seed)
        tables = self.tables(rng)
        for name in tables:
            if seed % 2 and name in self.maskable:
                tables[name][rng.random(tables[name].shape) < 0.2] = mask
        return tables

    def integers(self, seed):
        return mapped(np.floor, self.tables(np.random.default_rng(seed)))

    def assert_agrees(self, model, truth):
        assert_close(model.log_partition(), truth.log_partition)
        if truth.best is None:
            for query in (model.best, model.marginals):
                with pytest.raises(hd.NoPathError):
                    query()
            return
        best = model.best()
        assert_close(best.score, truth.best_score)
        assert_close(truth.log_prob(self.structure(best)), truth.log_prob(truth.best))
        assert_close(model.log_prob(best), truth.log_prob(truth.best))
        assert_marginals(model.marginals(), truth.marginals)

    def check(self, tables):
        self.assert_agrees(self.build(**tables), self.enumerate(**tables))

    @pytest.mark.parametrize("seed", SEEDS)
    def test_queries_agree_with_enumeration(self, seed):
        self.check(self.masked(seed))

    @pytest.mark.parametrize("seed", SEEDS[:6])
    def test_log_prob_of_any_structure_agrees_with_enumeration(self, seed):
        tables = self.masked(seed)
        model, truth = self.build(**tables), self.enumerate(**tables)
        structures = list(truth.factors)
        for i in np.random.default_rng(seed).permutation(len(structures))[:20]:
            assert_close(model.log_prob(self.argument(structures[i])), truth.log_prob(structures[i]))

    @pytest.mark.parametrize("seed", SEEDS[:4])
    def test_the_gradient_of_a_score_is_what_the_structure_uses(self, seed):
        tables, rng = self.masked(seed), np.random.default_rng(seed)
        model, truth = self.build(**tables), self.enumerate(**tables)
        structures = list(truth.factors)
        for i in rng.permutation(len(structures))[:20]:
            weights = rng.normal(size=1) * (structures[i] in truth.scores)
            expected = weighted_uses(truth, [structures[i]], weights)
            assert_gradient(model, self.argument(structures[i]), weights, expected)
        if truth.best is not None:
            assert_gradient(
                model, model.best(), [1.0], weighted_uses(truth, [self.structure(model.best())], [1.0])
            )
            # A sample is known by its score, unless another structure ties with it.
            drawn, weights = model.sample(5, seed=0), rng.normal(size=5)
            scores = np.array([float(x) for x in truth.scores.values()])
            nearest = np.abs(drawn.score[:, None] - scores) < 1e-9
            if (nearest.sum(axis=1) == 1).all():
                samples = [list(truth.scores)[k] for k in nearest.argmax(axis=1)]
                assert_gradient(model, drawn, weights, weighted_uses(truth, samples, weights))

    @pytest.mark.parametrize("seed", SEEDS[:4])
    def test_kbest_lists_the_best_structures_once_and_in_order(self, seed):
        tables = self.masked(seed)
        model, truth = self.build(**tables), self.enumerate(**tables)
        found, expected = model.kbest(40), sorted(map(float, truth.scores.values()), reverse=True)[:40]
        structures = list(map(self.structure, found))
        assert_close([x.score for x in found], expected)
        assert_close([float(truth.scores[x]) for x in structures], expected)
        assert len(set(structures)) == len(structures)
        assert list(map(self.structure, model.kbest(5))) == structures[:5]
        assert not found or structures[0] == self.structure(model.best())
        assert model.count() == len(truth.scores)

    def test_samples_follow_the_distribution(self):
        tables, n = self.masked(0), 4000
        model, truth = self.build(**tables), self.enumerate(**tables)
        drawn = model.sample(n, seed=0)
        assert_array_equal(model.sample(n, seed=0).score, drawn.score)
        few = model.sample(30, seed=1)
        assert_close(model.log_prob(few), few.score - truth.log_partition)
        # Random scores tell the structures apart.
        chances = collections.Counter()
        for structure, score in truth.scores.items():
            chances[float(score)] += np.exp(truth.log_prob(structure))
        scores = np.array(list(chances))
        assert (np.abs(drawn.score[:200, None] - scores).min(axis=1) < 1e-9).all()
        for score, _ in chances.most_common(10):
            chance = min(sum(chances[x] for x in scores[np.abs(scores - score) < 1e-9]), 1)
            assert stats.binomtest(int((np.abs(drawn.score - score) < 1e-9).sum()), n, chance).pvalue > 1e-4

    @pytest.mark.parametrize("seed", SEEDS[:4])
    def test_entropies_and_expectations_agree_with_enumeration(self, seed):
        tables, rng = self.masked(seed), np.random.default_rng(0)
        model, truth = self.build(**tables), self.enumerate(**tables)
        if truth.best is None:
            with pytest.raises(hd.NoPathError):
                model.entropy()
            return
        others = {name: 0.5 * table - 0.1 * rng.random(table.shape) for name, table in tables.items()}
        other, rival = self.build(**others), self.enumerate(**others)
        log_p, log_q = (np.array(list(map(x.log_prob, truth.scores))) for x in (truth, rival))
        assert_close(model.entropy(), -np.exp(log_p) @ log_p)
        assert_close(model.cross_entropy(other), -np.exp(log_p) @ log_q)
        assert_close(model.kl(other), np.exp(log_p) @ (log_p - log_q))
        features = mapped(lambda table: rng.normal(size=table.shape), truth.marginals)
        expected = sum((truth.marginals[name] * x).sum() for name, x in features.items())
        assert_close(model.expectation(**features), expected)

    @pytest.mark.parametrize("seed", SEEDS[:4:2])
    def test_max_marginals_and_minimum_risk_agree_with_enumeration(self, seed):
        tables = self.masked(seed)
        model, truth = self.build(**tables), self.enumerate(**tables)
        best, gains = mapped(lambda x: np.full(x.shape, -np.inf), truth.marginals), {}
        parts = model.parts or truth.marginals
        for structure, score in truth.scores.items():
            uses = [use for factor in truth.factors[structure] for use in factor.uses]
            for name, index, _ in uses:
                best[name][index] = max(best[name][index], score)
            gains[structure] = sum(
                n * truth.marginals[name][index] for name, index, n in uses if name in parts
            )
        for name in best.keys() - ({"duration", "tail"} if getattr(model, "censor", None) else set()):
            assert_close(getattr(model.max_marginals(), name), best[name], name)
        safest = model.min_risk()
        assert_close([safest.score, gains[self.structure(safest)]], [max(gains.values())] * 2)

    def test_each_marginal_can_be_asked_for_alone(self):
        tables = self.masked(0)
        model = self.build(**tables)
        for name, expected in self.enumerate(**tables).marginals.items():
            assert_close(getattr(model.marginals(name), name), expected, name)

    def test_marginals_are_the_gradient_of_the_log_partition(self):
        tables, rng, step = self.masked(2), np.random.default_rng(0), 1e-6
        marginals = self.build(**tables).marginals()
        for name, table in tables.items():
            direction = rng.normal(size=table.shape)
            ahead, behind = (
                self.build(**{**tables, name: table + h * direction}).log_partition() for h in (step, -step)
            )
            slope = (getattr(marginals, name) * direction).sum()
            assert slope == pytest.approx((ahead - behind) / (2 * step), abs=1e-6), name

    @pytest.mark.parametrize("seed", SEEDS)
    def test_the_first_alternative_wins_a_tie(self, seed):
        tables = mapped(lambda table: np.clip(table, -1, 0), self.integers(seed))
        assert self.structure(self.build(**tables).best()) == self.enumerate(**tables).best

    @pytest.mark.parametrize("mask", [-1e15, -1e30, np.finfo(float).min])
    def test_a_large_negative_score_forbids(self, mask):
        for seed in SEEDS[1:6:2]:
            self.assert_agrees(self.build(**self.masked(seed, mask)), self.enumerate(**self.masked(seed)))
        tables = self.masked(0)
        tables[self.main][-1] = mask
        assert self.build(**tables).log_partition() == -np.inf

    @pytest.mark.parametrize("offset", [1e3, -1e3, 1e9, -1e13])
    def test_a_large_offset_on_each_position_swallows_no_digits(self, offset):
        tables = self.masked(0)
        tables[self.main] += offset * np.arange(1, len(tables[self.main]) + 1)[:, None]
        self.check(tables)

    @pytest.mark.parametrize("scale", [300.0, 2.0**14])
    @pytest.mark.parametrize("seed", SEEDS[:4])
    def test_scores_far_apart_agree_with_exact_arithmetic(self, seed, scale):
        # Multiples of the scale leave many structures within a few units of the best one.
        tables = self.masked(seed)
        for name, table in self.integers(seed).items():
            if name in self.maskable:
                tables[name] += scale * table
        self.check(tables)

    @pytest.mark.parametrize("bad", [np.nan, np.inf])
    def test_nan_and_plus_infinity_are_refused_by_name_and_index(self, bad):
        for name in self.masked(0):
            tables = self.masked(0)
            index = tuple(size - 1 for size in tables[name].shape)
            tables[name][index] = bad
            for query in ("best", "log_partition", "marginals"):
                with pytest.raises(ValueError, match=name + r".*" + ", ".join(map(str, index))):
                    getattr(self.build(**tables), query)()

    def test_a_wrong_shape_is_refused_by_name(self):
        tables = self.masked(0)
        for name in tables.keys() - {self.main}:
            with pytest.raises(ValueError, match=name):
                self.build(**{**tables, name: np.concatenate([tables[name], tables[name][:1]])}).best()

    @pytest.mark.parametrize(
        "convert",
        [
            pytest.param(lambda table: table.astype(np.int8), id="int8"),
            pytest.param(lambda table: table.astype(np.float16), id="float16"),
            pytest.param(lambda table: table.astype(np.float32), id="float32"),
            pytest.param(lambda table: table.astype(">f8"), id="big-endian"),
            pytest.param(np.asfortranarray, id="column-major"),
            pytest.param(lambda table: np.flip(np.flip(table).copy()), id="reversed"),
            pytest.param(lambda table: np.repeat(table, 3, axis=-1)[..., ::3], id="strided"),
            pytest.param(lambda table: np.broadcast_to(table, table.shape), id="read-only"),
            pytest.param(np.ndarray.tolist, id="list"),
        ],
    )
    def test_any_dtype_and_layout_gives_the_same_answer(self, convert):
        tables = self.integers(0)
        model = self.build(**mapped(convert, tables))
        self.assert_agrees(model, self.enumerate(**tables))
        assert getattr(model.marginals(), self.main).dtype == np.float64

    def test_inputs_are_left_unchanged(self):
        tables = self.masked(3, -1e30)
        self.check(tables)
        for name, original in self.masked(3, -1e30).items():
            assert_array_equal(tables[name], original)

    def test_a_table_changed_between_queries_is_read_again(self):
        tables = self.masked(0)
        model = self.build(**tables)
        self.assert_agrees(model, self.enumerate(**tables))
        for table in tables.values():
            table *= 2
            self.assert_agrees(model, self.enumerate(**tables))

    def test_a_table_spoiled_between_queries_is_checked_again(self):
        for name in self.masked(0):
            tables = self.masked(0)
            model = self.build(**tables)
            model.log_partition()
            tables[name].flat[0] = np.nan
            with pytest.raises(ValueError, match=name):
                model.log_partition()

    def test_a_result_is_not_overwritten_by_a_later_query(self):
        tables = self.masked(0)
        truth, model = self.enumerate(**tables), self.build(**tables)
        best, marginals = model.best(), model.marginals()
        self.check(mapped(lambda table: 3 * table[::-1], tables))
        assert self.structure(best) == truth.best
        assert_marginals(marginals, truth.marginals)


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
