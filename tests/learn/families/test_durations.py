import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from hyperdp.learn import families as f

NAMES = ["nonparametric", "poisson", "negative-binomial", "geometric", "lognormal", "gamma", "weibull"]


def counted(lengths, cap):
    counts = [np.bincount(np.minimum(row, cap) - 1, minlength=cap) for row in lengths]
    return np.array(counts, float), np.maximum(lengths - cap, 0).sum(axis=1)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (f.ShiftedPoisson([6], min_length=3, cap=12), stats.poisson(6, loc=3)),
        (f.NegativeBinomial([6], [2], cap=12), stats.nbinom(2, 0.25, loc=1)),
        (f.Geometric([0.9], cap=12), stats.geom(0.1)),
        (f.DiscreteGamma([-1 / np.log(0.9)], [1], cap=12), stats.geom(0.1)),
        (f.DiscreteWeibull([-1 / np.log(0.9)], [1], cap=12), stats.geom(0.1)),
    ],
)
def test_lengths_below_the_cap_and_the_mean_are_those_of_scipy(family, law):
    assert_allclose(np.exp(family.tables()[0][0, :-1]), law.pmf(np.arange(1, 12)), rtol=1e-3)
    assert_allclose(family.mean, law.mean(), rtol=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_are_recovered_from_samples_within_the_limits(name):
    blank = f.durations_named(name).replace(min_length=[1, 3], max_length=[None, 12])
    truth = blank.started([9, 6], 15)
    lengths = truth.sample(np.repeat([[0], [1]], 20_000, axis=1), np.random.default_rng(0))
    assert (lengths[1].min(), lengths[1].max(), lengths[0].max() > 15) == (3, 12, True)
    fitted = f.from_record(*f.to_record(blank.started([3, 9], 15).updated(*counted(lengths, 15))))
    assert_allclose(np.exp(fitted.tables()[0]), np.exp(truth.tables()[0]), atol=0.01)
    assert_allclose(fitted.mean, truth.mean, rtol=0.03)


@pytest.mark.parametrize("name", NAMES)
def test_an_update_climbs_keeps_unvisited_states_and_forbids_no_length(name):
    before = f.durations_named(name).started([5] * 4, 10)
    counts, beyond = counted(np.array([[1, 1, 1], [7, 7, 7], [1, 30, 400], [1, 1, 1]]), 10)
    counts[3] = 0
    (old, old_tail), (new, new_tail) = before.tables(), before.updated(counts, beyond).tables()
    assert ((counts * (new - old)).sum(axis=1) + beyond * (new_tail - old_tail) > 0)[:3].all()
    assert_allclose(new[3], old[3])
    assert np.isfinite([*new.flat, *new_tail]).all()


def test_the_negative_binomial_step_is_the_numerical_optimum():
    extra = np.random.default_rng(0).negative_binomial(3, 0.3, 500)

    def loss(x):
        return -stats.nbinom.logpmf(extra, x[1], x[1] / x.sum()).sum()

    fitted = f.NegativeBinomial().started([40], 100).updated(*counted(1 + extra[None], 100))
    best = optimize.minimize(loss, [7, 3], method="Nelder-Mead").x
    assert_allclose([*fitted.rate, *fitted.shape], best, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "mass"),
    [
        (f.DiscreteGamma([6], [30], cap=40), stats.gamma(30, scale=0.2).pdf),
        (f.DiscreteWeibull([6], [4], cap=40), lambda d: -np.diff(stats.weibull_min.sf([0, *d], 4, scale=6))),
    ],
)
def test_regular_lengths_are_those_of_scipy(family, mass):
    assert_allclose(np.exp(family.tables()[0][0]), mass(np.arange(1, 41)), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["gamma", "weibull", "lognormal"])
@pytest.mark.parametrize(("mean", "deviation"), [(5.9, 1.1), (1000, 5)])
def test_lengths_may_be_more_regular_than_poisson(name, mean, deviation):
    lengths = np.random.default_rng(0).normal(mean, deviation, (1, 500)).round().astype(int)
    family, cap = f.durations_named(name).started([mean], int(2 * mean)), int(2 * mean)
    shares = np.exp(family.updated(*counted(lengths, cap)).tables()[0][0])
    assert np.cov(np.arange(cap), aweights=shares, ddof=0) ** 0.5 == pytest.approx(lengths.std(), rel=0.3)


@pytest.mark.parametrize("name", ["gamma", "weibull"])
def test_lengths_cannot_split_into_a_spike_at_one_frame_and_a_long_tail(name):
    lengths = np.array([[1] * 100 + [5000] * 5])
    fitted = f.durations_named(name).started([50], 200).updated(*counted(lengths, 200))
    assert (fitted.shape.item(), fitted.at_bound()) == (1, None)
    assert fitted.mean.item() == pytest.approx(lengths.mean(), rel=0.01)


def test_a_bound_counts_only_where_it_holds_the_fit_back():
    assert f.NegativeBinomial([5, 20], [2, 1e4]).at_bound() is None
    wide = f.NegativeBinomial([5, 2e4], [2, 1e4], cap=30_000)
    assert wide.at_bound()[:2] == (1, "the shape of its durations at the bound 10000")
    assert wide.replace(frozen="shape").at_bound() is None
