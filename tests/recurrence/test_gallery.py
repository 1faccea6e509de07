"""Each function of the gallery against a list of all its structures, and against plain Python."""

import collections
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax, logsumexp

import hyperdp as hd
from examples import gallery
from hyperdp.graph.grids import tables_of
from hyperdp.passes.compile.plan import plan_for
from hyperdp.passes.kernels.shapes import Dense, Sliding
from tests.recurrence.enumeration import structures_of
from tests.recurrence.inputs import COSTS, SMALL, arguments_for, reals_of, with_other_reals


class Case(NamedTuple):
    function: hd.Recurrence
    arguments: dict
    model: hd.Distribution
    structures: list
    sign: int

    @property
    def values(self):
        """The score or the cost of each structure."""
        return np.array([x.score.value for x in self.structures])

    @property
    def logs(self):
        return log_softmax(self.sign * self.values)

    @property
    def grids(self):
        return [name for name in tables_of(self.model.graph.items) if name.isidentifier()]

    def uses(self, path):
        """Its items, and the entries that its score reads."""
        items = [(k, tuple(row)) for k, name in enumerate(self.grids) for row in path.items(name).tolist()]
        entries = {
            (name, tuple(row)) for name in reals_of(self.arguments) for row in path.entries(name).tolist()
        }
        return tuple(items), frozenset(entries)

    def numbers(self, paths):
        """For each path, a structure with its items and entries. They must have the same score too."""
        known = collections.defaultdict(list)
        for k, x in enumerate(self.structures):
            known[tuple(sorted(x.items)), frozenset(x.score.slopes)].append(k)
        values = self.values
        return [min(known[self.uses(x)], key=lambda k: abs(values[k] - x.score)) for x in paths]

    def expected(self, name):
        """Of the derivative by each entry of an argument."""
        total = np.zeros(np.shape(self.arguments[name]))
        for chance, structure in zip(np.exp(self.logs), self.structures, strict=True):
            for (owner, index), slope in structure.score.slopes.items():
                if owner == name:
                    total[index] += chance * slope
        return total

    def item_marginals(self):
        totals = collections.Counter()
        for chance, structure in zip(np.exp(self.logs), self.structures, strict=True):
            for item in structure.items:
                totals[item] += chance
        return totals


def case_of(name, arguments):
    function = getattr(gallery, name)
    structures = structures_of(function, arguments)
    return Case(function, arguments, function(**arguments), structures, -1 if name in COSTS else 1)


@pytest.fixture(scope="module", params=SMALL)
def case(request):
    found = case_of(request.param, arguments_for(request.param, SMALL[request.param]))
    assert 5 < len(found.structures) < 5000
    return found


def test_the_best_structure_is_that_of_plain_python_and_of_the_list(case):
    best, wanted = case.model.best(), np.argmax(case.logs)
    assert case.numbers([best]) == [wanted]
    assert_allclose([best.score, case.function.python(**case.arguments)], case.values[wanted])
    assert_allclose(case.model.log_prob(best), case.logs[wanted])


def test_kbest_lists_every_structure_in_order(case):
    ranked = case.model.kbest(len(case.structures) + 1)
    assert_allclose([x.score for x in ranked], case.values[np.argsort(-case.logs)], atol=1e-12)
    assert_allclose(case.values[case.numbers(ranked[:100])], [x.score for x in ranked[:100]], atol=1e-12)


def test_totals(case):
    assert case.model.count() == len(case.structures)
    assert_allclose(case.model.log_partition(), logsumexp(case.sign * case.values))
    assert_allclose(case.model.entropy(), -np.exp(case.logs) @ case.logs)


def test_marginals_are_expected_derivatives(case):
    marginals, features = case.model.marginals(), with_other_reals(case.arguments)
    for name in reals_of(case.arguments):
        assert_allclose(getattr(marginals, name), case.expected(name), atol=1e-12)
        feature = np.nan_to_num(features[name], neginf=0)
        assert_allclose(
            case.model.expectation(**{name: feature}), np.sum(case.expected(name) * feature), atol=1e-12
        )


def test_item_marginals_are_in_the_users_coordinates(case):
    found, wanted = case.model.item_marginals(), case.item_marginals()
    assert list(found.by_name()) == case.grids
    for k, table in enumerate(found.by_name().values()):
        assert_allclose(table.ravel(), [wanted[k, index] for index in np.ndindex(table.shape)], atol=1e-12)


def test_max_marginals(case):
    found = case.model.max_marginals()
    for name in reals_of(case.arguments):
        wanted = np.full(np.shape(case.arguments[name]), -np.inf)
        for structure in case.structures:
            for index in (index for owner, index in structure.score.slopes if owner == name):
                wanted[index] = max(wanted[index], case.sign * structure.score.value)
        assert_allclose(getattr(found, name), case.sign * wanted)


def test_min_risk_has_the_most_items_expected_to_be_right(case):
    chances, path = case.item_marginals(), case.model.min_risk()
    most = max(sum(chances[item] for item in x.items) for x in case.structures)
    assert_allclose([path.score, sum(chances[item] for item in case.uses(path)[0])], most)


def test_samples_follow_the_distribution(case):
    drawn, chances = case.model.sample(2000, seed=0), case.item_marginals()
    some = list(drawn)[:20]
    assert_allclose(case.values[case.numbers(some)], drawn.score[:20], atol=1e-9)
    assert_allclose(case.model.log_prob(some), case.logs[case.numbers(some)], atol=1e-9)
    for k, name in enumerate(case.grids):
        counts = collections.Counter(map(tuple, drawn.items(name)[:, 1:].tolist()))
        for index in {index for grid, index in chances if grid == k} | counts.keys():
            assert stats.binomtest(counts[index], 2000, min(chances[k, index], 1 - 1e-12)).pvalue > 1e-5


def test_divergences_from_other_scores(case):
    other = case_of(case.function.__name__, with_other_reals(case.arguments))
    assert_allclose(case.model.cross_entropy(other.model), -np.exp(case.logs) @ other.logs)
    assert_allclose(case.model.kl(other.model), np.exp(case.logs) @ (case.logs - other.logs))


def test_models_results_and_functions_pickle(case):
    best = case.model.best()
    model, copy, function = pickle.loads(pickle.dumps((case.model, best, case.function)))
    assert function is case.function
    assert case.uses(model.best()) == case.uses(copy) == case.uses(best)
    assert model.log_prob(best) == case.model.log_prob(copy)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("n", [1, 2, 21, 38])
def test_other_sizes_agree_with_plain_python(name, n):
    function, arguments = getattr(gallery, name), arguments_for(name, n, seed=n)
    assert_allclose(function(**arguments).best(on_empty="skip").score, function.python(**arguments))


def test_divergences_where_a_condition_on_reals_differs():
    wide = case_of("mccaskill", arguments_for("mccaskill", 11))
    pair = with_other_reals(wide.arguments)["pair"]
    pair[1] = -np.inf
    narrow = case_of("mccaskill", wide.arguments | {"pair": pair})
    logs = dict(zip((x.items for x in wide.structures), wide.logs, strict=True))
    assert len(narrow.structures) < len(wide.structures) == len(logs)
    wanted = np.exp(narrow.logs) @ (narrow.logs - [logs[x.items] for x in narrow.structures])
    assert_allclose(narrow.model.kl(wide.model), wanted)
    assert wide.model.kl(narrow.model) == np.inf


@pytest.mark.parametrize(("frames", "states", "longest"), [(60, 3, 20), (700, 9, 150), (60_000, 4, 30)])
def test_the_sequence_models_equal_the_ready_ones_and_get_their_methods(frames, states, longest):
    rng = np.random.default_rng(0)
    shapes = (frames, states), (states, states), (states, longest), (states,)
    emission, transition, duration, initial = (3 * rng.normal(size=shape) for shape in shapes)
    for own, ready, grid, methods in [
        (gallery.hmm(emission, transition, initial), hd.chain(emission, transition, initial), "V", [Dense]),
        (
            gallery.hsmm(emission, transition, duration, initial),
            hd.semi_markov(emission, transition, duration, initial),
            "end",
            [Dense, Sliding],
        ),
    ]:
        assert_allclose(own.log_partition(), ready.log_partition())
        assert_allclose(own.marginals().emission, ready.marginals().emission, atol=1e-10)
        assert own.best().entries("emission")[:, 1].tolist() == ready.best().states.tolist()
        stages = plan_for(own.batch.graph, own.batch.sizes).stages
        assert [type(x.shortcut) for stage in stages for x in stage.shape.blocks if x.shortcut] == methods
        assert len(own.best().items(grid)) == (frames if grid == "V" else len(ready.best().segments))
