"""Recordings that start while the process is under way."""

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import hyperdp as hd
from hyperdp.learn.families import DiscreteGamma, Gaussian, Nonparametric, ShiftedPoisson
from tests.learn.bags import assert_same_fit, bag_of
from tests.learn.simulation import ALTERNATE, STICKY, alternating_states, sequences

EXACT = {"smoothing": 0, "tol": 1e-10}


def recording(rng, frames, first, cut=None):
    lengths = iter([cut or rng.poisson(60), *rng.poisson(60, frames // 30)])
    states = alternating_states(frames, lambda _: next(lengths)) ^ first
    return rng.normal(1.0 * states), states


@pytest.mark.parametrize(
    "settings", [{}, {"durations": "lognormal"}, {"initial": "stationary"}], ids=lambda x: str(x)
)
def test_a_fit_to_one_recording_decodes_those_that_start_otherwise(settings):
    rng = np.random.default_rng(0)
    model = hd.HSMM(2, n_init=1, random_state=0, **settings).fit(recording(rng, 2000, first=0)[0])
    for cut in None, 20:
        X, states = zip(*(recording(rng, 300, first=1, cut=cut) for _ in range(50)), strict=True)
        assert np.mean(np.array(model.predict(list(X)))[:, :60] == np.array(states)[:, :60]) > 0.93


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
def test_one_change_of_level_rules_out_no_first_state_and_no_return(estimator):
    X = np.random.default_rng(0).normal(np.repeat([1100, 850], [28, 72]), 125)
    model = estimator(2, n_init=2, tol=0.01, random_state=0).fit(X)
    assert model.predict_proba(X[40:])[0, 0] > 0.9
    assert np.mean(model.predict(X[::-1]) == np.repeat([0, 1], [72, 28])) > 0.95


def test_lengths_that_happen_to_agree_do_not_bind_the_next_recording():
    rng = np.random.default_rng(0)
    model = hd.HSMM(2, n_init=1, random_state=0).fit(rng.normal(4.0 * np.repeat(np.arange(8) % 2, 25)))
    states = np.repeat(np.arange(6) % 2, [25, 19, 31, 22, 28, 25])
    assert np.mean(model.predict(rng.normal(4.0 * states)) == states) > 0.99


def short_paths(states):
    rng = np.random.default_rng(states)
    steps = rng.integers(1, states, (12, 12))
    runs = [
        np.repeat(each.cumsum() % states, 1 + rng.poisson(2 + 2 * (each.cumsum() % states))) for each in steps
    ]
    return [run[3 : 3 + rng.integers(2, 20)] for run in runs]


def log_likelihood(paths, initial, transition, mass, is_left_censored):
    """Of known paths, by renewal theory. `mass[state, d - 1]` is the probability of length d."""
    survival, total = mass[:, ::-1].cumsum(axis=1)[:, ::-1], 0.0
    for path in paths:
        starts = np.flatnonzero(np.diff(path, prepend=-1))
        states, lengths = path[starts], np.diff(starts, append=len(path))
        total += np.log(initial[states[0]]) + np.log(transition[states[:-1], states[1:]]).sum()
        for k, (state, length) in enumerate(zip(states, lengths, strict=True)):
            law = survival[state] / survival[state].sum() if k == 0 and is_left_censored else mass[state]
            total += np.log(law[length - 1 :].sum() if k == len(states) - 1 else law[length - 1])
    return total


@pytest.mark.parametrize(
    ("initial", "censor"), [(None, "both"), ("stationary", "both"), ("stationary", "right")]
)
def test_a_duration_model_reaches_the_maximum_that_an_optimiser_finds(initial, censor):
    paths = short_paths(3)
    silent = Gaussian([0] * 3, [1] * 3)
    model = hd.HSMM(
        3, silent, ShiftedPoisson(cap=60), initial=initial, censor=censor, frozen="emissions", **EXACT
    )
    model.fit([np.zeros(len(path)) for path in paths], paths)

    def tables(x):
        onward = 1 / (1 + np.exp(-x[3:, None]))
        transition = onward * np.roll(np.eye(3), 1, axis=1) + (1 - onward) * np.roll(np.eye(3), 2, axis=1)
        first = np.linalg.matrix_power(transition, 500)[0] * (1 + np.exp(x[:3]) if censor == "both" else 1)
        first = first if initial else np.bincount([path[0] for path in paths])
        return first / first.sum(), transition, stats.poisson.pmf(np.arange(100), np.exp(x[:3, None]))

    best = optimize.minimize(lambda x: -log_likelihood(paths, *tables(x), censor == "both"), np.ones(6))
    assert_allclose(model.durations_.rate, np.exp(best.x[:3]), rtol=1e-3)
    assert_allclose(model.initial_, tables(best.x)[0], atol=1e-3)
    assert_allclose(model.transition_, tables(best.x)[1], atol=1e-3)


def test_a_table_of_durations_reaches_the_maximum_that_an_optimiser_finds():
    paths, initial = (
        [np.repeat([0, 1, 0, 1], n) for n in np.random.default_rng(0).integers(1, 4, (15, 4))],
        [1, 0],
    )
    model = hd.HSMM(2, "poisson", Nonparametric(max_length=3), **EXACT).fit(paths, paths)

    def mass(x):
        return np.exp(x.reshape(2, 3)) / np.exp(x.reshape(2, 3)).sum(axis=1, keepdims=True)

    best = optimize.minimize(lambda x: -log_likelihood(paths, initial, ALTERNATE, mass(x), True), np.zeros(6))
    assert_allclose(model.durations_.probabilities, mass(best.x), atol=1e-3)


@pytest.mark.parametrize("durations", [None, "gamma", "nonparametric"])
def test_a_stationary_fit_climbs_and_is_the_same_on_a_bag(durations):
    X, settings = sequences(6, 20)[0], {"initial": "stationary", "n_init": 2, "n_iter": 6, "tol": 0}
    settings |= {"smoothing": 0, "random_state": 0}
    model = hd.HSMM(3, durations=durations, **settings) if durations else hd.HMM(3, **settings)
    assert min(np.diff(report.history).min() for report in model.fit(X).reports_) > -1e-8
    with dask.config.set(scheduler="sync"):
        assert_same_fit(type(model)(**model.get_params(deep=False)).fit(bag_of(X, [3])), model)


def test_a_stationary_model_that_is_given_everything_needs_no_fit():
    given = {"emissions": Gaussian([0, 1], [1, 1]), "initial": "stationary"}
    segments = hd.HSMM(transition=ALTERNATE, durations=ShiftedPoisson([9, 4]), **given)
    for model in hd.HMM(transition=STICKY, **given), segments:
        assert_allclose(model.predict_proba(np.full(30, np.nan)), [[2 / 3, 1 / 3]] * 30, atol=1e-5)
        firsts = [model.sample(1, random_state=seed)[1][0] for seed in range(200)]
        assert np.mean(firsts) == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"initial": "uniform"}, "initial is 'uniform'"),
        ({"transition": [[0.5, 0.5], [0, 1]]}, "never leads from state 1 to state 0"),
        ({"stop": [0.1, 0.1]}, "with stop every sequence ends"),
        ({"frozen": "initial"}, "cannot be frozen"),
    ],
)
def test_what_has_no_equilibrium_is_refused(settings, cause):
    with pytest.raises(hd.InputError, match=cause):
        hd.HMM(2, **{"initial": "stationary"} | settings).fit([1.0, 2.0])


@pytest.mark.parametrize(
    "durations", [DiscreteGamma([5, 9], [8, 3], cap=6), ShiftedPoisson([3, 5], max_length=9)]
)
@pytest.mark.parametrize("seed", range(6))
def test_a_stream_that_starts_inside_a_segment_decodes_as_the_whole_recording_does(durations, seed):
    rng = np.random.default_rng(seed)
    model = hd.HSMM(2, Gaussian([0, 2], [1, 1]), durations, initial=[0.3, 0.7], transition=ALTERNATE)
    X = rng.normal(2.0 * np.repeat([0, 1, 0, 1, 0], [1 + 3 * seed, 9, 5, 8, 6]))
    decoder = model.online()
    updates = [decoder.feed(chunk) for chunk in np.array_split(X, [len(X), 4][seed % 2])]
    assert decoder.lag < len(X) - 3 * seed - 10  # the first two segments are decided
    assert decoder.log_likelihood == pytest.approx(model.score(X))
    filtered = [model.predict_proba(X[: t + 1])[-1] for t in range(len(X))]
    assert_allclose(np.vstack([update.filtered for update in updates]), filtered, atol=1e-9)
    segments = np.vstack([part.segments for part in (*updates, decoder.finish())])
    assert_array_equal(segments, model.posterior(X).best().segments)
