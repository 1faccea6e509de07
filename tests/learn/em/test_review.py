"""Degenerate starts rank last, and states that nothing names come in order."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from hyperdp.learn import DegenerateFitWarning
from hyperdp.learn.families import DiscreteGamma, Gaussian
from tests.learn.bags import assert_same_fit, bag_of

pytestmark = pytest.mark.filterwarnings("error")

Z = np.repeat(np.arange(40) % 2, 25)
IS_MIDDLE = np.arange(len(Z)) == 500
TRAPS = {
    "outlier": lambda rng: np.where(IS_MIDDLE, 100, rng.normal(4.0 * Z)),
    "positive outlier": lambda rng: np.where(IS_MIDDLE, 110, rng.normal(10 + 4.0 * Z)),
    "outlying count": lambda rng: np.where(IS_MIDDLE, 1000, rng.poisson(2 + 10 * Z)),
    "rare flag": lambda rng: np.column_stack([rng.normal(4.0 * Z), rng.random(len(Z)) < 0.01]),
    "constant column": lambda rng: np.column_stack([np.full(len(Z), 0.1), rng.normal(4.0 * Z)]),
    "small counts": lambda rng: rng.poisson(0.3 + 2 * Z),
    "far from 0": lambda rng: 10_000 + rng.normal(4.0 * Z),
    "no noise": lambda rng: 5.0 * Z,
}


@pytest.mark.parametrize(
    ("trap", "family"),
    [
        *(
            (trap, family)
            for trap in TRAPS
            for family in ("gaussian", "gaussian-full")
            if trap != "outlying count"
        ),
        ("positive outlier", "gamma"),
        ("far from 0", "gamma"),
    ],
)
def test_the_states_are_found_in_spite_of_a_trap(trap, family):
    X = TRAPS[trap](np.random.default_rng(0))
    assert np.mean(hd.HMM(2, family, random_state=0).fit(X).predict(X) == Z) > 0.9


def test_a_likelier_start_that_is_degenerate_loses_in_memory_on_a_bag_and_in_a_file(tmp_path):
    X = np.split(TRAPS["outlier"](np.random.default_rng(0)), 4)
    model = hd.HMM(2, n_init=4, random_state=0).fit(X)
    likeliest = max(model.reports_, key=lambda report: report.log_likelihood)
    assert likeliest.degeneracy == "state 1 has its variance on the floor in column 0"
    assert model.report_.degeneracy is None
    assert model.score(X) == pytest.approx(model.report_.log_likelihood)
    model.save(tmp_path / "model")
    assert hd.HMM.load(tmp_path / "model").report_ == model.report_
    with dask.config.set(scheduler="sync"):
        assert_same_fit(hd.HMM(2, n_init=4, random_state=0).fit(bag_of(X, [2])), model)


def test_a_duration_model_is_not_trapped_by_an_outlier():
    X = TRAPS["outlier"](np.random.default_rng(0))
    assert np.mean(hd.HSMM(2, n_init=3, tol=0.01, random_state=0).fit(X).predict(X) == Z) > 0.98


@pytest.mark.parametrize(
    ("family", "run"), [("gaussian", 4), ("gaussian-full", 4), ("gamma", 25), ("mixture", 25)]
)
def test_a_fit_whose_starts_are_all_degenerate_names_the_state_and_the_column(family, run):
    rng, z = np.random.default_rng(0), np.arange(200) // run % 2
    X = pd.DataFrame({"level": rng.normal(20 - 8.0 * z), "stuck": np.where(z, rng.normal(9, 1, 200), 9)})
    with pytest.warns(DegenerateFitWarning, match="state 1 has .* in column 'stuck'"):
        model = hd.HMM(2, family, n_init=3, tol=0.01, random_state=0).fit(X)
    assert_array_equal(model.predict(X), 1 - z)


@pytest.mark.parametrize("family", ["gaussian", "gaussian-full"])
@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_state_that_holds_one_value_for_long_stretches_is_found(family, n):
    z = np.repeat(np.arange(24) % n, 25)
    X = np.where(z == 0, 0, np.random.default_rng(5).normal(2 + 4.0 * z))
    assert np.mean(hd.HMM(n, family, n_init=10, random_state=0).fit(X).predict(X) == z) > 0.98


def test_a_lasting_state_does_not_excuse_another_that_has_collapsed():
    z = np.repeat(np.arange(24) % 2, 25)
    X = np.where(z == 0, 0, np.random.default_rng(0).normal(9, 1, len(z)))
    X[30] = 100
    with pytest.warns(DegenerateFitWarning, match="state 2 has its variance on the floor"):
        hd.HMM(3, Gaussian(mean=[0, 9, 100], variance=[1, 1, 1])).fit(X)


@pytest.mark.parametrize("step", [11, 75])
def test_a_few_labels_do_not_let_an_outlier_take_a_state(step):
    X, y = TRAPS["outlier"](np.random.default_rng(0)), np.full(len(Z), -1)
    y[12::step] = Z[12::step]
    assert np.mean(hd.HMM(2, random_state=0).fit(X, y).predict(X) == Z) > 0.98


def test_a_rare_state_whose_frames_are_all_labelled_is_not_degenerate():
    z = (np.arange(1000) // 10 == 50).astype(int)
    X = np.random.default_rng(0).normal(8.0 * z)
    assert_array_equal(hd.HMM(2, random_state=0).fit(X, np.where(z, 1, -1)).predict(X), z)


def test_a_state_of_a_few_frames_is_degenerate():
    X = TRAPS["outlying count"](np.random.default_rng(0))
    with pytest.warns(DegenerateFitWarning, match="state 1 has only 1.0 frames"):
        hd.HMM(2, hd.families.Poisson([7, 900])).fit(X)


def test_states_that_are_alike_are_degenerate():
    X = TRAPS["far from 0"](np.random.default_rng(0))
    with pytest.warns(DegenerateFitWarning, match="alone explains the data"):
        hd.HMM(2, Gaussian([10_002] * 2, [5] * 2), transition=np.full((2, 2), 0.5)).fit(X)


def test_a_quiet_state_keeps_its_small_variance():
    is_loud = np.arange(1000) % 200 >= 30
    X = np.random.default_rng(0).normal(0, np.where(is_loud, 1, 0.003))
    deviations = np.sort(hd.HMM(2, random_state=0).fit(X).emissions_.variance.ravel() ** 0.5)
    assert_allclose(deviations, [0.003, 1], rtol=0.15)


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
@pytest.mark.parametrize(
    "family", ["gaussian", "gaussian-full", "poisson", "gamma", "categorical", "mixture"]
)
def test_states_come_in_the_order_of_their_means(estimator, family):
    states = np.repeat([2, 0, 1] * 4, [20, 6, 12] * 4)
    X = np.array([1, 40, 200])[states] + np.random.default_rng(0).integers(6, size=len(states))
    for seed in range(3):
        model = estimator(3, family, n_init=1, n_iter=4, tol=0, random_state=seed).fit(X)
        assert model.score(X) == pytest.approx(model.report_.log_likelihood)
        if family == "categorical":
            assert (np.diff(model.emissions_.probabilities @ np.arange(len(set(X)))) > 0).all()
        else:
            assert_array_equal(model.predict(X), states)


def test_what_is_given_for_each_state_fixes_the_order():
    X, y = np.random.default_rng(0).normal(np.repeat([9, 0] * 4, [20, 3] * 4)), np.repeat([0, -1], [1, 91])
    brief = {"n_init": 4, "n_iter": 10, "tol": 0, "random_state": 0}
    for model in (
        hd.HMM(2, **brief).fit(X, y),
        hd.HMM(2, Gaussian(mean=[9, 0]), **brief).fit(X),
        hd.HMM(initial=[1, 0], **brief).fit(X),
        hd.HSMM(2, durations=DiscreteGamma(max_length=[None, 5]), **brief).fit(X),
    ):
        assert_allclose(model.emissions_.mean.ravel(), [9, 0], atol=1)


def test_a_duration_model_cuts_the_genome_of_phage_lambda_into_a_few_segments(data):
    lines = (data / "dna" / "lambda_virus.fa").read_text(encoding="utf-8").splitlines()
    bases = "".join(lines[1:])
    model = hd.HSMM(2, "categorical", DiscreteGamma(cap=100), n_init=2, tol=0.01, random_state=0).fit(bases)
    assert 3 <= len(model.posterior(bases).best().segments) <= 12
