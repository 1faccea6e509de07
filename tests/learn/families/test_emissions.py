import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import mixture

import hyperdp as hd
from hyperdp.learn import families as f

NAMES = ["gaussian", "gaussian-full", "categorical", "poisson", "gamma", "mixture"]


def started(name):
    rng = np.random.default_rng(0)
    X = 1.0 + rng.poisson(4, (200, 1 if name == "categorical" else 3))
    X[rng.random(X.shape) < 0.2] = X[0] = np.nan
    family = f.emissions_named(name).adapted(X)
    data = family.encode(X)
    return family.started(data, rng.dirichlet([1, 1, 1], 200)), X, data, rng.dirichlet([1, 1], 200)


@pytest.mark.parametrize("name", NAMES)
def test_updates_climb_and_keep_unvisited_states_and_frozen_parameters(name):
    free, _, data, weights = started(name)
    weights = np.column_stack([weights, np.zeros(200)])
    for frozen in [(), *zip(free.parameters)]:
        before = free.replace(frozen=frozen)
        after = before.updated(data, weights)
        assert (weights * (after.log_density(data) - before.log_density(data))).sum() >= 0
        assert not after.log_density(data)[0].any()
        for key, value in before.parameters.items():
            assert np.array_equal(after.parameters[key][2], value[2])
            assert np.array_equal(after.parameters[key], value) == (key in frozen)


@pytest.mark.parametrize("name", NAMES)
def test_a_record_restores_the_family(name):
    family, _, data, _ = started(name)
    header, arrays = f.to_record(family)
    restored = f.from_record(json.loads(json.dumps(header)), arrays)
    assert np.array_equal(restored.log_density(data), family.log_density(data))


@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma"])
def test_densities_are_those_of_scipy(name):
    family, X, data, _ = started(name)
    density = {
        "gaussian": lambda x: stats.norm.logpdf(x, family.mean, family.variance**0.5),
        "poisson": lambda x: stats.poisson.logpmf(x, family.rate),
        "gamma": lambda x: stats.gamma.logpdf(x, family.shape, scale=family.scale),
    }[name]
    assert_allclose(family.log_density(data), np.nansum(density(X[:, None]), axis=2))


def test_a_partly_missing_row_is_marginalised():
    family, X, data, _ = started("gaussian-full")
    for x, found in zip(X, family.log_density(data)[:, 1], strict=True):
        if (seen := ~np.isnan(x)).any():
            marginal = stats.multivariate_normal(family.mean[1, seen], family.variance[1][seen][:, seen])
            assert found == pytest.approx(marginal.logpdf(x[seen]))


@pytest.mark.parametrize(("covariance", "features"), [("diag", 2), ("full", 2), ("full", 14)])
def test_states_far_apart_lose_no_digits(covariance, features):
    X = np.random.default_rng(0).normal(size=(200, features)) + np.repeat([0, 1e8], 100)[:, None]
    family = f.Gaussian(covariance=covariance).adapted(X)
    data = family.encode(X)
    family = family.started(data, np.repeat(np.eye(2), 100, axis=0))
    spread = np.cov(X[:100].T, bias=True) if covariance == "full" else X[:100].var(axis=0)
    expected = stats.multivariate_normal(X[:100].mean(axis=0), spread).logpdf(X[:100])
    assert_allclose(family.log_density(data)[:100, 0], expected, rtol=1e-10)


def test_a_collapsed_variance_stops_at_the_floor():
    family = f.Gaussian([2, 20], [0.01, 1], min_variance=0.001)
    assert_allclose(
        family.updated(family.encode([2, 2, 19, 21]), np.eye(2)[[0, 0, 1, 1]]).variance, [[0.001], [1]]
    )


def test_gamma_recovers_what_scipy_fits_to_its_samples():
    X = f.Gamma([3], [2]).sample(np.zeros(5000, int), np.random.default_rng(0))
    fitted = f.Gamma().started(f.Gamma().encode(X), np.ones((5000, 1)))
    assert_allclose([fitted.shape.item(), 0, fitted.scale.item()], stats.gamma.fit(X, floc=0))
    assert fitted.shape.item() == pytest.approx(3, rel=0.1)


@pytest.mark.filterwarnings("ignore:Best performing")
def test_a_mixture_takes_the_step_of_scikit_learn():
    mean = [[0, 0], [2, 1]]
    family = f.GaussianMixture(
        weights=[[0.3, 0.7]], mean=[mean], variance=[[np.eye(2)] * 2], covariance="full"
    )
    X = family.sample(np.zeros(300, int), np.random.default_rng(0))
    start = {"weights_init": [0.3, 0.7], "means_init": mean, "precisions_init": [np.eye(2)] * 2}
    theirs = mixture.GaussianMixture(2, max_iter=1, reg_covar=0, random_state=0, **start).fit(X)
    ours = family.updated(family.encode(X), np.ones((300, 1)))
    assert_allclose(ours.log_density(ours.encode(X))[:, 0], theirs.score_samples(X))


def test_strings_are_counted_with_smoothing():
    X = ["b", np.nan, "a", "b", None]
    family = f.Categorical().adapted(X).replace(probabilities=[[0.5, 0.5]])
    assert_allclose(family.updated(family.encode(X), np.ones((5, 1)), 1).probabilities, [[0.4, 0.6]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: f.Gaussian([0], [-1]), "must be positive"),
        (lambda: f.Gaussian(frozen="mean"), "frozen but has no value"),
        (lambda: f.Poisson().encode([1, 0.5]), r"X\[1\] is 0.5"),
        (lambda: f.Categorical(symbols="ab").encode(["c"]), "not among the symbols"),
        (lambda: f.from_record(f.to_record(f.Poisson([1]))[0], {}), "must hold"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(hd.InputError, match=message):
        call()


def test_updates_with_partly_missing_rows_reach_the_numerical_optimum():
    X = np.random.default_rng(0).multivariate_normal([1, 2], [[1, 0.8], [0.8, 1]], 90)
    X[:20, 0] = X[20:50, 1] = np.nan

    def loss(x):
        root = np.array([[x[2], 0], [x[3], x[4]]])
        alone = stats.norm.logpdf(X[:50], x[:2], np.linalg.norm(root, axis=1))
        return -np.nansum(alone) - stats.multivariate_normal.logpdf(X[50:], x[:2], root @ root.T).sum()

    family = f.Gaussian([[0, 0]], [np.eye(2)], covariance="full")
    data = family.encode(X)
    for _ in range(60):
        family = family.updated(data, np.ones((90, 1)))
    assert -family.log_density(data).sum() == pytest.approx(optimize.minimize(loss, [1, 2, 1, 0.8, 0.6]).fun)


def test_a_family_of_ones_own_needs_two_methods():
    class Exponential(f.Emissions):
        def __init__(self, scale=None):
            self.scale = scale

        def log_density(self, data):
            return stats.expon.logpdf(data.reshape(-1, 1), scale=self.scale)

        def updated(self, data, weights, smoothing=0.0):
            return Exponential(data.ravel() @ weights / weights.sum(axis=0))

    X = np.random.default_rng(0).exponential(np.repeat([1, 10] * 5, 100))
    assert_allclose(
        np.sort(hd.HMM(2, Exponential(), random_state=0).fit(X).emissions_.scale), [1, 10], rtol=0.15
    )


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e10])
def test_a_narrow_gamma_keeps_its_spread_and_its_digits(offset):
    X = offset + np.random.default_rng(0).normal(size=500)
    data = (family := f.Gamma().adapted(X)).encode(X)
    family = family.started(data, np.ones((500, 1)))
    assert (family.shape * family.scale**2).item() == pytest.approx(X.var(), rel=1e-2)
    nearly = stats.norm.logpdf(X, X.mean(), X.std())
    assert_allclose(family.log_density(data)[:, 0], nearly, atol=max(30 / offset, 1e-4))


@pytest.mark.parametrize("step", [1e-6, 1, 250])
def test_the_floor_follows_the_rounding_of_the_data(step):
    X = step * np.append(np.random.default_rng(0).poisson(5, 300), 2.37)
    floor = f.Gaussian().adapted(X).min_variance.item()
    assert step * stats.norm.pdf(0, scale=floor**0.5) == pytest.approx(1)
