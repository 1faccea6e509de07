"""What every model promises, checked against enumeration.

A model joins with a subclass named `Test...` that gives `build`, `enumerate`, `tables`, `structure` and
`argument`. Models over frames subclass the one in `sequence_contract.py`, which adds batches.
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
    gradient = model.score_gradient(structure, np.array(weights))
    assert mapped(np.shape, gradient) == mapped(np.shape, model.given)
    for name, table in expected.items():
        assert gradient[name].dtype == np.float64
        assert_close(model.codec.decode_table(name, gradient[name]), table, name)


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
        parts = model.codec.parts or truth.marginals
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

    def test_marginals_go_into_the_callers_array(self):
        tables = self.masked(0)
        model = self.build(**tables)
        for name, expected in self.enumerate(**tables).marginals.items():
            out = np.full(expected.shape, np.nan)
            assert getattr(model.marginals(name, out=out), name) is out
            assert_close(out, expected, name)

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
