"""A bag gives what the list of its sequences gives. These tests use Dask's local schedulers."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hyperdp as hd
from hyperdp.learn.families import AdditiveEmissions, Categorical, Emissions, Gaussian, GaussianMixture
from tests.learn.bags import assert_same_fit, bag_of
from tests.learn.simulation import STICKY, sequences

X, STATES = sequences()
QUICK = {"n_init": 2, "n_iter": 6, "tol": 0, "random_state": 0}


def pairs(rng, states):
    return rng.normal(size=(len(states), 2)) @ [[1, 0.8], [0, 0.6]] + 3 * states[:, None]


EMISSIONS = [
    ("gaussian", pairs),
    ("gaussian-full", pairs),
    ("mixture", pairs),
    (GaussianMixture(covariance="full"), pairs),
    (Gaussian(mean=[[0, 0], [3, 3]], frozen="mean"), pairs),
    ("categorical", lambda rng, s: rng.poisson(1 + 4 * s)),
    ("poisson", lambda rng, s: rng.poisson(2 + 6 * s)),
    ("gamma", lambda rng, s: rng.gamma(2 + 6 * s)),
]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def fit_both(model, X, y=None, cuts=(0, 2, 2, 3)):
    found = clone(model).fit(bag_of(X, cuts), None if y is None else bag_of(y, cuts))
    assert_same_fit(found, model.fit(X, y))
    return found


@pytest.mark.parametrize(("emissions", "draw"), EMISSIONS)
def test_each_family_fits_with_missing_values(emissions, draw):
    X, rng = [x.astype(float) for x in sequences(draw=draw)[0]], np.random.default_rng(1)
    for x in X:
        x[rng.random(x.shape) < 0.1] = np.nan
    X[2][:] = np.nan  # a whole partition
    fit_both(hd.HMM(2, emissions, **QUICK), X)


@pytest.mark.parametrize(
    "durations", ["negative-binomial", "poisson", "geometric", "lognormal", "nonparametric"]
)
def test_each_family_of_durations_fits(durations):
    """The lengths are Poisson, so the likelihood is nearly flat in the negative binomial's shape."""
    fit_both(hd.HSMM(2, durations=durations, n_init=1, random_state=0), X)


@pytest.mark.parametrize("cuts", [(), (1, 2, 3, 4, 5, 6, 7)])
def test_starts_that_tie_have_one_winner_in_any_partitions(cuts):
    fit_both(hd.HMM(2, random_state=1), [*X[:3], [], *X[3:]], cuts=cuts)


def test_many_partitions_are_added_in_a_tree():
    fit_both(hd.HMM(2, stop=[0.1, 0.1], **QUICK), sequences(40, 12)[0], cuts=range(40))


@pytest.mark.parametrize("emissions", ["gaussian", "gaussian-full"])
def test_data_far_from_zero_loses_no_digits(emissions):
    near = [np.round(x * 1024) / 1024 for x in sequences(draw=pairs)[0]]
    far = fit_both(hd.HMM(2, emissions, **QUICK), [x + 2.0**27 for x in near])
    assert_allclose(far.emissions_.variance, clone(far).fit(near).emissions_.variance, rtol=1e-6)


def test_large_data_is_sampled_alike_and_keeps_its_rare_symbols_and_labels():
    X, states = sequences(5, 60_000, draw=lambda rng, s: rng.poisson(1 + 8 * s))
    y = [np.full(len(x), None) for x in X]
    X[3][777] = 99
    for state, name in enumerate(["low", "high"]):
        y[4 - state][np.flatnonzero(states[4 - state] == state)[5000:5020]] = name
    model = fit_both(hd.HMM(emissions="categorical", **QUICK), X, y)
    assert (model.emissions_.symbols[-1], model.reports_[0].kind) == (99, "labels")
    assert np.mean(model.predict(X[0]) == np.array(["low", "high"])[states[0]]) > 0.95


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
def test_labels_may_differ_between_partitions(estimator):
    names = [np.array(["low", "high"], object)[each] for each in STATES]
    fit_both(estimator(**QUICK), X, STATES)
    some = [np.where(STATES[0] == 0, names[0], None), None, None, *names[3:]]
    assert fit_both(estimator(**QUICK), X, some).classes_.tolist() == ["high", "low"]


def test_data_frames_are_read_by_the_columns_of_the_first():
    frames = [pd.DataFrame(x, columns=["a", "b"]) for x in sequences(draw=pairs)[0]]
    frames[2:] = [frame[["b", "a"]] for frame in frames[2:]]
    assert fit_both(hd.HMM(2, **QUICK), frames).feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
def test_queries_give_an_answer_for_each_sequence(estimator):
    model = estimator().fit(X, [np.array(["low", "high"])[each] for each in STATES])
    given = [[], *X[:1], [], *X[1:]]
    bag = bag_of(given)
    for query in model.score, model.aic, model.bic:
        assert query(bag) == pytest.approx(query(given), rel=1e-12)
    lazy = model.predict(bag), model.predict_proba(bag), model.posterior(bag)
    expected = model.predict(given), model.predict_proba(given), model.posterior(given).log_partition()
    model.fit(X[0], 1 - STATES[0])
    for states, chances, posterior, *wanted in zip(*dask.compute(*lazy), *expected, strict=True):
        assert_array_equal(states, wanted[0])
        assert_allclose(chances, wanted[1], atol=1e-12)
        assert posterior.log_partition() == pytest.approx(wanted[2])


@pytest.mark.parametrize("scheduler", [None, "sync", "threads"])
def test_a_bag_is_read_once_by_a_fit_and_not_yet_by_a_query(scheduler):
    reads = []

    def read(index):
        reads.append(index)
        return X[index], STATES[index]

    both = dask.bag.range(len(X), 3).map(read)
    with dask.config.set(scheduler=scheduler):
        model = hd.HSMM(**QUICK).fit(both.pluck(0), both.pluck(1))
        model.predict(both.pluck(0))
    assert sorted(reads) == list(range(len(X)))


def replaced(items, index, item):
    return [*items[:index], item, *items[index + 1 :]]


@pytest.mark.parametrize(
    ("emissions", "arguments", "message"),
    [
        ("gaussian", (replaced(X, 4, [0, np.inf]),), r"in sequence 4, X\[1\] is inf"),
        ("poisson", ([[1], [2], [0.5], [3], [0.25]],), r"in sequence 2, X\[0\] is 0.5"),
        (Categorical(symbols="ab"), (["ab", "ba", "a", "b", "abc"],), r"in sequence 4, X\[2\] is 'c'"),
        ("gaussian", (replaced(X, 5, 1.0),), r"X\[5\] has shape \(\)"),
        ("gaussian", (replaced(X, 2, np.ones((3, 2))),), r"X\[0\] and X\[2\] have frames of the shapes"),
        ("gaussian", ([[], [], [], []],), "X has no frames"),
        ("gaussian", ([[None], [np.nan], [None]],), "every frame of X is missing"),
        ("gaussian", (X, replaced(STATES, 4, [0])), r"y\[4\] has shape"),
        ("gaussian", (X, replaced(STATES, 4, STATES[4] / 2)), "in sequence 4, y is 0.5"),
        ("gaussian", (X, replaced(STATES, 2, ["a"] * len(X[2]))), "only state numbers or only strings"),
        ("gaussian", (X, STATES[:-1]), "4 sequences in X and 3 in y"),
    ],
)
def test_bad_input_is_named_by_its_place_in_the_bag(emissions, arguments, message):
    with pytest.raises(hd.InputError, match=message):
        hd.HMM(2, emissions).fit(*map(bag_of, arguments))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((bag_of(X), STATES), "only one of X and y"),
        ((bag_of(X), bag_of(STATES, [1])), "y has 2 partitions and X has 5"),
        ((bag_of(X), None, [1, 2]), "leave lengths out"),
    ],
)
def test_arguments_that_do_not_suit_a_bag_are_refused(arguments, message):
    with pytest.raises(hd.InputError, match=message):
        hd.HMM(2).fit(*arguments)


def test_an_impossible_sequence_is_named_by_its_place_in_the_bag():
    model = hd.HMM(emissions=Categorical(np.eye(2)), initial=[1, 0], transition=STICKY)
    bag = bag_of([[0, 1]] * 4 + [[1, 0]])
    for call in lambda: model.fit(bag), model.predict(bag).compute, model.predict_proba(bag).compute:
        with pytest.raises(hd.NoPathError, match="sequence 4 has no path") as caught:
            call()
        assert (caught.value.sequence, caught.value.position) == (4, 0)
    assert model.score(bag) == -np.inf


class Levels(Emissions):
    def __init__(self, mean=None):
        self.mean = mean

    def log_density(self, data):
        return -np.square(data[:, None] - self.mean) / 2

    def updated(self, data, weights, smoothing=0.0):
        return Levels(data @ weights / weights.sum(axis=0))


class SummedLevels(AdditiveEmissions):
    __init__, log_density = Levels.__init__, Levels.log_density

    def statistics(self, data, weights):
        return weights.sum(axis=0), data @ weights

    def estimated(self, statistics, smoothing=0.0):
        return SummedLevels(statistics[1] / statistics[0])


class Shrunk(Gaussian):
    def updated(self, data, weights, smoothing=0.0):
        return super().updated(data, weights).replace(variance=[0.5, 0.5])


def test_a_family_of_ones_own_fits_a_bag_if_it_has_statistics():
    expected = hd.HMM(2, Levels(), **QUICK).fit(X).emissions_.mean
    assert_allclose(hd.HMM(2, SummedLevels(), **QUICK).fit(bag_of(X)).emissions_.mean, expected)
    assert (hd.HMM(2, Shrunk(), **QUICK).fit(X).emissions_.variance == 0.5).all()
    for family in Levels(), Shrunk():
        with pytest.raises(hd.InputError, match=r"cannot be fitted to a bag.*statistics"):
            hd.HMM(2, family).fit(bag_of(X))
    held = hd.HMM(2, Levels(expected), frozen="emissions", **QUICK)
    assert_allclose(clone(held).fit(bag_of(X)).transition_, held.fit(X).transition_)
