"""Fits that textbooks and other packages have published; each data file names its source."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import hyperdp as hd
from hyperdp.learn.families import Categorical, Durations, Emissions, Gaussian, Poisson


@pytest.mark.parametrize("name", ["em_start_2", "em_start_3"])
def test_em_on_earthquakes_takes_the_steps_of_the_book(reference, name):
    given, expected = reference("earthquakes")
    start, published = given["models"][name], expected["em_neg_log_likelihood"][name]
    model = hd.HMM(
        emissions=Poisson(rate=start["rate"]),
        initial=start["initial"],
        transition=start["transition"],
        tol=1e-9,
        smoothing=0,
    ).fit(given["counts"])
    assert_allclose(model.report_.history[:3], [-published[k] for k in "012"], rtol=0, atol=1e-5)
    assert model.score(given["counts"]) == pytest.approx(-published["converged"], abs=1e-5)


@pytest.mark.parametrize("states", [2, 3])
def test_a_plain_fit_to_earthquakes_finds_the_maximum_of_the_book(reference, states):
    given, expected = reference("earthquakes")
    model, counts = (
        hd.HMM(states, "poisson", smoothing=0, random_state=0).fit(given["counts"]),
        given["counts"],
    )
    published = expected["em_neg_log_likelihood"][f"em_start_{states}"]["converged"]
    free = states**2 + states - 1
    assert model.aic(counts) == pytest.approx(2 * published + 2 * free, abs=2e-3)
    assert model.bic(counts) == pytest.approx(2 * published + np.log(107) * free, abs=2e-3)


@pytest.mark.parametrize("states", [2, 3])
def test_a_stationary_fit_to_earthquakes_finds_the_maximum_of_the_book(reference, states):
    given, expected = reference("earthquakes")
    model = hd.HMM(states, "poisson", initial="stationary", smoothing=0, tol=1e-7, random_state=0)
    published = expected["neg_log_likelihood"][f"stationary_{states}"]
    assert model.fit(given["counts"]).score(given["counts"]) == pytest.approx(-published, abs=1e-4)
    assert model.n_parameters_ == states**2


@pytest.mark.parametrize("updates", range(12))
def test_em_on_ice_creams_takes_the_steps_of_the_spreadsheet(reference, updates):
    given, expected = reference("eisner_ice_cream")
    emissions = Categorical(probabilities=given["emission"], symbols=given["symbols"])
    tables = {name: given[name] for name in ("initial", "transition", "stop")}
    model = hd.HMM(emissions=emissions, **tables, n_iter=updates, tol=0, smoothing=0).fit(
        given["observations"]
    )
    published = expected["em"][updates]
    for name in tables:
        assert_allclose(getattr(model, f"{name}_"), published[name], rtol=1e-9)
    assert_allclose(model.emissions_.probabilities, published["emission"], rtol=1e-9)


class WholeMinutes(Emissions):
    """A normal variable, rounded to the nearest whole number."""

    def __init__(self, mean, sd):
        self.mean, self.sd = np.array(mean), np.array(sd)

    def log_density(self, data):
        distance = -np.abs(np.reshape(data, (-1, 1)) - self.mean)
        mass = special.ndtr((distance + 0.5) / self.sd) - special.ndtr((distance - 0.5) / self.sd)
        return np.log(mass + 1e-300)

    def updated(self, data, weights, smoothing=0.0):
        raise AssertionError("these models are only scored")


def stationary_geyser(transition, mean, sd):
    initial = np.linalg.solve((np.eye(len(mean)) - transition + 1).T, np.ones(len(mean)))
    return hd.HMM(emissions=WholeMinutes(mean, sd), transition=transition, initial=initial.clip(0))


def test_the_likelihood_of_old_faithful_matches_the_book(reference):
    given, expected = reference("old_faithful")
    printed = given["models"]["stationary_3"]
    model = stationary_geyser(np.array(printed["transition"]), printed["mean"], printed["sd"])
    assert_allclose(model.initial, expected["stationary_distribution"]["stationary_3"], atol=1e-3)
    published = expected["neg_log_likelihood"]["stationary_3"]
    assert -model.score(given["waiting"]) == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize("n", [2, 3])
def test_a_plain_fit_to_old_faithful_leads_to_the_minimum_of_the_book(reference, n):
    """The book's model is stationary and rounded, unlike ours, so an optimiser takes the last step."""
    given, expected = reference("old_faithful")
    waiting = np.array(given["waiting"], float)
    fit = hd.HMM(n, smoothing=0, random_state=0).fit(waiting)

    def loss(x):
        weights = np.square(x[2 * n :]).reshape(n, n)
        transition = weights / weights.sum(axis=1, keepdims=True)
        return -stationary_geyser(transition, 10 * x[:n], np.exp(x[n : 2 * n])).score(waiting)

    start = [fit.emissions_.mean / 10, np.log(fit.emissions_.variance) / 2, np.sqrt(fit.transition_)]
    found = optimize.minimize(loss, np.concatenate(start, axis=None), tol=1e-2)
    assert found.fun == pytest.approx(expected["minimum_neg_log_likelihood"][str(n)], abs=1e-3)


class Logarithmic(Durations):
    lengths = np.arange(1, 1001)

    def __init__(self, p):
        self.p = np.array(p)

    def tables(self):
        return stats.logser.logpmf(self.lengths, self.p[:, None]), None

    def updated(self, counts, tail_counts, smoothing=0.0):
        means = counts @ self.lengths / counts.sum(axis=1)
        return Logarithmic(
            [optimize.brentq(lambda p, m: p / (p - 1) / np.log1p(-p) - m, 0.001, 0.999, m) for m in means]
        )


def test_em_with_a_censored_segment_ends_where_the_r_package_hsmm_does(reference):
    given, expected = reference("hsmm_r_em")
    model = hd.HSMM(
        emissions=Gaussian(mean=given["mean"], variance=given["variance"]),
        durations=Logarithmic(given["duration_p"]),
        initial=given["initial"],
        transition=given["transition"],
        n_iter=expected["updates"],
        tol=0,
        censor="right",
        smoothing=0,
    ).fit(given["observations"])
    assert model.report_.history[0] == pytest.approx(-2679.873528182133, abs=1e-6)
    assert model.report_.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-4)
    assert_allclose(model.transition_, expected["transition"], atol=5e-4)
    assert_allclose(model.durations_.p, expected["duration_p"], atol=5e-4)
    assert_allclose(np.ravel(model.emissions_.mean), expected["mean"], atol=5e-4)
    assert_allclose(np.ravel(model.emissions_.variance), expected["variance"], atol=5e-4)


@pytest.mark.parametrize(
    ("example", "series", "family", "states"),
    [
        ("earthquakes", "counts", "poisson", 4),
        ("earthquakes", "counts", "poisson", 5),
        ("old_faithful", "waiting", "gaussian", 3),
        ("old_faithful", "waiting", "gaussian", 4),
    ],
)
def test_a_plain_fit_is_as_good_as_the_best_of_ten_by_hmmlearn(reference, example, series, family, states):
    X = np.array(reference(example)[0][series])[:, None]
    peer = {"poisson": hmm.PoissonHMM, "gaussian": hmm.GaussianHMM}[family]
    fits = [peer(states, n_iter=200, random_state=seed, implementation="scaling") for seed in range(10)]
    best = max(fit.fit(X).score(X) for fit in fits)
    assert hd.HMM(states, family, smoothing=0, random_state=0).fit(X).score(X) > best - 0.1
