"""Observations in unusual forms and of extreme sizes."""

from decimal import Decimal
from math import lgamma, pi

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from hyperdp.learn.families import Categorical, Gaussian, Geometric, Poisson

pytestmark = pytest.mark.filterwarnings("error")

STATES = np.repeat([0, 1, 0, 1], 10)
X = np.random.default_rng(0).poisson(5 + 60 * STATES) + 1
BRIEF = {"n_init": 1, "n_iter": 8, "tol": 0, "random_state": 0, "progress": False}
GAUSSIANS = ["gaussian", "gaussian-full", "mixture"]
both = pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])


def log_factorial(k):
    if k < 5000:
        return Decimal(lgamma(k + 1))
    return k * k.ln() - k + (2 * Decimal(pi) * k).ln() / 2 + 1 / (12 * k)


@both
@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical"])
def test_every_form_of_an_array_gives_one_fit(estimator, family):
    forms = [X.astype(dtype) for dtype in ("f2", ">f8", ">i4", "i1", "u8", object)]
    forms += [np.repeat(X[::-1], 2)[::-2], np.broadcast_to(X, X.shape), pd.Series(X, dtype="Int64")]
    wanted = estimator(2, family, **BRIEF).fit(X).score(X)
    assert [estimator(2, family, **BRIEF).fit(x).score(x) for x in forms] == pytest.approx([wanted] * 9)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "i8", bool])
def test_labels_of_any_integer_type_are_counted(dtype):
    model = hd.HMM(smoothing=0, **BRIEF).fit(X, STATES.astype(dtype))
    assert_allclose(model.transition_, [[18 / 20, 2 / 20], [1 / 19, 18 / 19]])


@both
def test_sequences_of_no_frame_and_of_one_are_answered(estimator):
    model = estimator(2, **BRIEF).fit([X, X[:0], X[:1]])
    assert [len(states) for states in model.predict([X[:0], X[:1]])] == [0, 1]
    densities = model.emissions_.log_density(model.emissions_.encode(X[:1]))
    assert model.score([X[:0], X[:1]]) == pytest.approx(np.log(np.exp(densities[0]) @ model.initial_))


@pytest.mark.parametrize("rate", [2e4, 1e8, 1e12, 1e15])
def test_poisson_densities_keep_their_digits_at_large_rates(rate):
    counts = np.round([0, 7, 999, 1000, rate / 2, rate * 0.97, rate, rate + 3 * rate**0.5])
    wanted = [float(k * Decimal(rate).ln() - Decimal(rate) - log_factorial(k)) for k in map(Decimal, counts)]
    family = Poisson([rate])
    assert_allclose(family.log_density(family.encode([*counts, np.nan]))[:, 0], [*wanted, 0], rtol=1e-12)


def test_the_likelihood_of_huge_counts_never_falls():
    counts = np.random.default_rng(0).poisson(1e12 + 3e6 * STATES)
    assert np.diff(hd.HMM(2, "poisson", **BRIEF).fit(counts).report_.history).min() > -1e-9


@pytest.mark.parametrize("family", GAUSSIANS[:2])
@pytest.mark.parametrize("fill", [1e20, np.finfo(np.float32).min, 1e140])
def test_a_huge_fill_value_costs_the_other_frames_no_digits(family, fill):
    model = hd.HMM(emissions=family, **BRIEF).fit(np.append(X, [fill] * 3), np.append(STATES, [2] * 3))
    groups = X[STATES == 0], X[STATES == 1]
    assert_allclose(model.emissions_.mean.ravel(), [*map(np.mean, groups), fill])
    assert_allclose(model.emissions_.variance.ravel()[:2], [*map(np.var, groups)])


@pytest.mark.parametrize("family", [*GAUSSIANS, "gamma"])
def test_tiny_units_give_the_same_fit(family):
    plain, tiny = (hd.HMM(2, family, **BRIEF).fit(X * unit).score(X * unit) for unit in (1, 1e-140))
    assert tiny + len(X) * np.log(1e-140) == pytest.approx(plain)


@both
@pytest.mark.parametrize("family", [*GAUSSIANS, "gamma", "poisson"])
def test_a_frame_too_far_from_every_state_is_named(estimator, family):
    unit = 1 if family == "poisson" else 1e-140
    model = estimator(2, family, **BRIEF).fit(X * unit)
    again = estimator(2, model.emissions_, **BRIEF)
    for query in model.score, model.predict, model.predict_proba, again.fit:
        with pytest.raises(hd.NoPathError, match=r"sequence 1, X\[2\] is \[1e\+149\], so far"):
            query([X * unit, np.array([unit, unit, 1e149])])


def test_a_symbol_that_no_state_emits_has_no_likelihood():
    model = hd.HMM(emissions=Categorical([[1, 0]]), initial=[1], transition=[[1]])
    assert model.score([0, 1]) == -np.inf
    assert_array_equal(model.predict([0, 0]), [0, 0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hd.HMM(2).fit(X * 1e-170), "changes by about .e-170.*rescale it"),
        (lambda: hd.HMM(2).fit([10**400, 1, 2]), "X holds a number that is too large"),
        (lambda: hd.HMM().fit(X, STATES * 2**30), "largest label asks for 1,073,741,825 states"),
        (lambda: hd.HMM(2, frozen=3).fit(X), "frozen is 3"),
        (lambda: hd.HSMM(2, durations="Log-Normal").fit(X), "did you mean 'lognormal'"),
        (lambda: Gaussian(np.array([1j, 2])), "mean has dtype complex"),
        (lambda: Gaussian(np.ma.array([1, 2], mask=[0, 1])), "mean has masked entries"),
        (lambda: Categorical(symbols=[[1], [2]]), "each must be one string or number"),
        (lambda: Geometric([0.5], max_length=10**12), "would need 8,000,000,000,000 bytes"),
    ],
)
def test_what_has_no_answer_is_refused_with_its_cause(call, cause):
    with pytest.raises(hd.InputError, match=cause):
        call()
