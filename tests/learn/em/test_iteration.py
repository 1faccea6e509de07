"""What EM computes: single steps, whole fits, labels and restarts."""

import tracemalloc

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hyperdp as hd
from hyperdp.learn.families import Categorical, Emissions, Gaussian, GaussianMixture, Geometric, Poisson
from tests.learn.simulation import ALTERNATE, STICKY, accuracy, alternating_states, markov_states, two_levels

ONE_STEP = {"n_iter": 1, "tol": 0, "smoothing": 0}
SYMBOLS = np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
EMISSIONS = {
    "gaussian": lambda rng, s: rng.normal(3.0 * s, 1 + s),
    "gaussian-full": lambda rng, s: rng.normal(size=(len(s), 2)) @ [[1, 0.8], [0, 0.6]] + 3 * s[:, None],
    "categorical": lambda rng, s: (rng.random((len(s), 1)) > SYMBOLS.cumsum(axis=1)[s]).sum(axis=1),
    "poisson": lambda rng, s: rng.poisson(2 + 6 * s),
    "gamma": lambda rng, s: rng.gamma(2 + 6 * s, 1.5),
    "mixture": lambda rng, s: rng.normal(10.0 * s + rng.choice([-2, 2], len(s))),
}
DURATIONS = {
    "nonparametric": lambda s: stats.randint(3 + 5 * s, 7 + 5 * s),
    "poisson": lambda s: stats.poisson(4 + 8 * s, loc=1),
    "negative-binomial": lambda s: stats.nbinom(3, 0.4 - 0.2 * s, loc=1),
    "geometric": lambda s: stats.geom(0.2 - 0.1 * s),
    "lognormal": lambda s: stats.lognorm(0.4, scale=8 + 8 * s),
    "gamma": lambda s: stats.gamma(30 - 26 * s, scale=0.2 + 3 * s),
    "weibull": lambda s: stats.weibull_min(5 - 3 * s, loc=0.5, scale=8 + 8 * s),
}


class Table(Emissions):
    """Observations that are their own log densities."""

    def log_density(self, data):
        return np.asarray(data, float)

    def updated(self, data, weights, smoothing=0.0):
        return self


def test_an_impossible_sequence_is_named_and_a_possible_one_is_counted():
    possible, impossible = np.array([[-1, -np.inf], [-1.5, -2], [-np.inf, -1]]), np.array([[-1, -np.inf]] * 2)
    transition = [[0.5, 0.5], [0, 0.5]]
    model = hd.HMM(emissions=Table(), initial=[1, 0], transition=transition, stop=[0, 0.5], **ONE_STEP)
    with pytest.raises(hd.NoPathError, match="sequence 1"):
        model.fit([possible, impossible])
    assert not hasattr(model, "transition_")
    counts = np.array([[0.622459, 1], [0, 0.377541]])
    assert_allclose(model.fit(possible).transition_, counts / [[1.622459], [1.377541]], atol=1e-6)


def test_an_unvisited_state_keeps_its_rows():
    model = hd.HMM(
        emissions=Categorical(probabilities=[[0.75, 0.25], [0.25, 0.75], [0.5, 0.5]]),
        initial=[0.5, 0.5, 0],
        transition=[[0.75, 0.25, 0], [0.5, 0.5, 0], [0.25, 0.25, 0.5]],
        **ONE_STEP,
    )
    best = model.posterior([0, 1, 1]).best()
    assert (best.states.tolist(), best.score) == ([0, 1, 1], pytest.approx(-3.635635, abs=1e-6))
    model.fit([0, 1, 1])
    assert model.report_.history[0] == pytest.approx(-2.398872, abs=1e-6)
    assert_allclose(model.initial_, [0.677419, 0.322581, 0], atol=1e-6)
    moves = [[0.453125, 0.546875, 0], [0.233333, 0.766667, 0], [0.25, 0.25, 0.5]]
    assert_allclose(model.transition_, moves, atol=1e-6)
    symbols = [[0.494118, 0.505882], [0.19802, 0.80198], [0.5, 0.5]]
    assert_allclose(model.emissions_.probabilities, symbols, atol=1e-6)


def test_a_variance_stops_at_its_floor():
    emissions = Gaussian(mean=[2, 20], variance=[0.01, 1], min_variance=0.001)
    model = hd.HMM(emissions=emissions, initial=[0.5, 0.5], transition=np.full((2, 2), 0.5), **ONE_STEP)
    model.fit([2, 2, 19, 21])
    assert_allclose(model.report_.history, [-2.843173, 0.845707], atol=1e-6)
    assert_allclose(np.hstack([model.emissions_.mean, model.emissions_.variance]), [[2, 0.001], [20, 1]])
    assert_allclose(model.transition_, [[0.5, 0.5], [0, 1]], atol=1e-6)


def test_a_missing_observation_keeps_its_step_and_adds_nothing_to_the_means():
    emissions, X = Gaussian(mean=[0, 3], variance=[1, 1]), [0.5, np.nan, 3]
    model = hd.HMM(emissions=emissions, initial=[0.5, 0.5], transition=[[0.9, 0.1], [0.2, 0.8]], **ONE_STEP)
    assert model.score(X) == pytest.approx(-4.20593, abs=1e-6)
    assert_allclose(model.predict_proba(X)[:, 0], [0.844312, 0.471543, 0.044324], atol=1e-6)
    best = model.posterior(X).best()
    assert (best.states.tolist(), best.score) == ([0, 0, 1], pytest.approx(-5.06397, abs=1e-6))
    assert model.bic(X) - model.aic(X) == pytest.approx(7 * (np.log(2) - 2))
    assert_allclose(np.ravel(model.fit(X).emissions_.mean), [0.624696, 2.649782], atol=1e-6)


def test_a_step_on_a_long_sequence_holds_a_few_tables_of_frames_by_states():
    T, N = 100_000, 64
    emissions = Categorical(probabilities=np.exp(np.eye(N)) / (N - 1 + np.e))
    model = hd.HMM(
        emissions=emissions, initial=np.full(N, 1 / N), transition=np.full((N, N), 1 / N), **ONE_STEP
    )
    X = np.arange(T) % N
    model.fit(X[:200])  # compiles
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.report_.history[0] + T * np.log(N * (N - 1 + np.e)) == pytest.approx(418537.714901, abs=1e-5)
    assert peak < 6 * T * N * 8


@pytest.mark.parametrize("durations", [None, *DURATIONS])
@pytest.mark.parametrize("emissions", EMISSIONS)
def test_the_likelihood_never_falls(emissions, durations):
    rng = np.random.default_rng(list(f"{emissions}{durations}".encode()))
    lengths, states = rng.integers([0, 1, 20], [3, 30, 90]), int(rng.integers(2, 4))
    X = EMISSIONS[emissions](rng, markov_states(rng, lengths.sum())).astype(float)
    X[rng.random(len(X)) < 0.1] = np.nan
    y = np.where(rng.random(len(X)) < rng.choice([0, 0.1]), rng.integers(states, size=len(X)), -1)
    options = {"n_init": 3, "n_iter": 10, "tol": 0, "smoothing": 0, "random_state": rng}
    model = (
        hd.HSMM(states, emissions, durations, **options)
        if durations
        else hd.HMM(states, emissions, **options)
    )
    for report in model.fit(X, y, lengths).reports_:
        assert np.diff(report.history).min() > -1e-8
        assert report.history[-1] > report.history[0]


@pytest.mark.parametrize("family", EMISSIONS)
def test_emissions_and_moves_are_recovered(family):
    rng = np.random.default_rng(1)
    states = markov_states(rng, 4000)
    X = EMISSIONS[family](rng, states)
    model = hd.HMM(2, family, n_init=3, tol=1e-2, random_state=0).fit(X)
    order = [0, 1] if np.mean(model.predict(X) == states) > 0.5 else [1, 0]
    assert_allclose(model.transition_[order][:, order], STICKY, atol=0.025)
    drawn, hidden = model.sample(20_000)
    for state, named in enumerate(order):
        truth = EMISSIONS[family](rng, np.full(10_000, state))
        assert stats.ks_2samp(np.ravel(drawn[hidden == named]), np.ravel(truth)).statistic < 0.06


@pytest.mark.parametrize("family", DURATIONS)
def test_durations_are_recovered(family):
    rng, truths = np.random.default_rng(2), [DURATIONS[family](state) for state in range(2)]
    draws = [iter(np.round(truth.rvs(3000, random_state=rng))) for truth in truths]
    X = rng.normal(3.0 * alternating_states(10_000, lambda state: next(draws[state])))
    model = hd.HSMM(2, durations=family, n_init=2, tol=0.05, random_state=0).fit(X)
    table = np.exp(model.durations_.tables()[0])[np.argsort(np.ravel(model.emissions_.mean))]
    for fitted, truth in zip(table, truths, strict=True):
        assert_allclose(fitted.cumsum()[:30], truth.cdf(np.arange(1, 31) + 0.5), atol=0.06)


def test_geometric_durations_give_an_hmm():
    X, _ = two_levels(gap=1.5)
    shared = {"emissions": Gaussian(mean=[0, 1], variance=[1, 2]), "initial": [0.3, 0.7], "smoothing": 0}
    lengths = [200, 100]
    chain = hd.HMM(transition=STICKY, tol=1e-10, **shared)
    segments = hd.HSMM(
        transition=ALTERNATE, durations=Geometric(stay=[0.95, 0.9], cap=5), tol=1e-10, **shared
    )
    assert segments.score(X, lengths=lengths) == pytest.approx(chain.score(X, lengths=lengths), abs=1e-9)
    assert_allclose(segments.predict_proba(X, lengths), chain.predict_proba(X, lengths), atol=1e-9)
    chain.fit(X, lengths=lengths)
    segments.fit(X, lengths=lengths)
    assert segments.report_.log_likelihood == pytest.approx(chain.report_.log_likelihood, abs=1e-7)
    assert_allclose(segments.durations_.mean, 1 / (1 - chain.transition_.diagonal()), rtol=1e-4)
    assert segments.n_parameters_ == chain.n_parameters_


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_an_hmm_follows_the_iterates_of_hmmlearn(covariance):
    rng, lengths = np.random.default_rng(3), [150, 1, 249]
    X = EMISSIONS["gaussian-full"](rng, markov_states(rng, 400))
    initial, transition, mean = rng.dirichlet([3] * 3), rng.dirichlet([3] * 3, 3), rng.normal(1, 1, (3, 2))
    variance = np.ones((3, 2)) if covariance == "diag" else np.tile(np.eye(2), (3, 1, 1))
    peer = hmm.GaussianHMM(3, covariance, covars_prior=0, n_iter=8, tol=-1, init_params="")
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = initial, transition, mean, variance
    emissions = Gaussian(covariance=covariance, mean=mean, variance=variance)
    model = hd.HMM(3, emissions, initial=initial, transition=transition, n_iter=8, tol=0, smoothing=0)
    model.fit(X, None, lengths)
    peer.fit(X, lengths)
    assert_allclose(model.report_.history[:-1], list(peer.monitor_.history), rtol=1e-10)
    assert_allclose(model.transition_, peer.transmat_, atol=1e-9)
    assert_allclose(model.emissions_.mean, peer.means_, atol=1e-9)
    assert_array_equal(model.predict(X, lengths), peer.predict(X, lengths))
    assert model.bic(X, lengths) == pytest.approx(peer.bic(X, lengths))


@pytest.mark.parametrize("smoothing", [0, 1])
def test_labels_are_counted(smoothing):
    words, tags = [["a", "b", "b"], ["b", "a"]], [["N", "V", "V"], ["N", "N"]]
    model = hd.HMM(emissions="categorical", smoothing=smoothing).fit(words, tags)
    counts = {"initial_": [2, 0], "transition_": [[1, 1], [0, 1]], "probabilities": [[2, 1], [0, 2]]}
    for name, count in counts.items():
        table = np.add(count, smoothing)
        found = getattr(model if name.endswith("_") else model.emissions_, name)
        assert_allclose(found[..., :2], table / table.sum(axis=-1, keepdims=True), atol=1e-12)
    assert model.classes_.tolist() == model.posterior(words).state_names == ["N", "V"]


def test_by_default_labels_forbid_nothing():
    model = hd.HMM(emissions="categorical").fit("aabb", [0, 0, 1, 1])
    assert model.predict("bbbaaa").tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("censor", "mean"), [("right", 1 + (3 + 5 + 4) / 2), (None, (4 + 6 + 5) / 3)])
def test_the_last_segment_is_censored(censor, mean):
    """Two stays of state 0 were seen to end, after 3 + 5 + 4 frames that went on."""
    y = np.repeat([0, 1, 0, 1, 0], [4, 2, 6, 2, 5])
    model = hd.HSMM(2, "poisson", "geometric", censor=censor, smoothing=0, tol=1e-12).fit(y, y)
    assert model.durations_.mean[0] == pytest.approx(mean, rel=1e-5)


@pytest.mark.parametrize("durations", DURATIONS)
def test_no_duration_is_impossible_by_default(durations):
    X, states = two_levels(100)
    model = hd.HSMM(2, durations=durations, random_state=0).fit(X, states)
    for length in 1, 2, 5, 31, 3000:
        posterior = model.posterior(np.zeros(length + 1))
        assert posterior.log_prob([0] * length + [1]) > -np.inf


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
@pytest.mark.parametrize("names", [("high", "low"), ("low", "high")])
def test_a_few_labels_name_the_states(estimator, names):
    X, states = two_levels()
    truth, y = np.array(names)[states], np.full(len(X), None)
    y[::25] = truth[::25]
    assert np.mean(estimator(n_init=3, random_state=0).fit(X, y).predict(X) == truth) > 0.97


def test_states_without_a_label_are_found_too():
    X, states = two_levels()
    y = np.where((states == 1) & (np.arange(len(X)) % 10 == 0), "seen", None)
    found = hd.HMM(2, random_state=0).fit(X, y).predict(X)
    assert np.mean(found == np.array(["#1", "seen"])[states]) > 0.97


def test_restarts_find_states_that_differ_in_time_alone():
    """The clusters in the values are not the states."""
    rng = np.random.default_rng(4)
    states = alternating_states(1000, lambda _: 100)
    X = (rng.random(1000) < 0.3 + 0.4 * states) + 2 * rng.integers(2, size=1000)
    model = hd.HMM(2, "categorical", random_state=0).fit(X)
    assert accuracy(model.predict(X), states) > 0.9
    assert model.reports_[0].log_likelihood < model.report_.log_likelihood - 10
    assert len({report.kind for report in model.reports_}) >= 8


def test_a_fit_does_not_depend_on_the_unit():
    X, _ = two_levels()
    scores = [hd.HMM(2, random_state=0).fit(X * k).score(X * k) + len(X) * np.log(k) for k in (1, 1e-9, 1e9)]
    assert_allclose(scores, scores[0], atol=1e-3)


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
@pytest.mark.parametrize("X", [[1.0], [3.0] * 20, [0.0, 1.0], [np.nan, 2.0, np.nan]])
def test_more_states_than_distinct_values_stay_valid(estimator, X):
    model = estimator(3, n_iter=5, tol=0, random_state=0).fit(X)
    assert_allclose(model.transition_.sum(axis=1), 1)
    assert np.isfinite(model.score([*X, 7.0]))


def test_frozen_parameters_and_given_zeros_stay():
    X = np.random.default_rng(5).poisson(np.repeat([2, 20, 8], 40))
    forward = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]
    model = hd.HMM(3, "poisson", initial=[1, 0, 0], transition=forward, smoothing=1, random_state=0).fit(X)
    assert_array_equal(model.transition_ > 0, np.array(forward) > 0)
    assert_allclose(np.ravel(model.emissions_.rate), [2, 20, 8], rtol=0.2)
    assert model.n_parameters_ == 2 + 3
    model.set_params(
        emissions=Poisson(rate=[3, 15, 9]), frozen=("transition", "emissions"), initial=None
    ).fit(X)
    assert_allclose(model.transition_, forward)
    assert_array_equal(np.ravel(model.emissions_.rate), [3, 15, 9])
    assert model.n_parameters_ == 2


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
def test_given_zeros_of_emissions_stay_and_are_not_counted(estimator):
    rng = np.random.default_rng(8)
    X = np.tile(np.repeat([0, 1], 20), 5) + rng.integers(2, size=200)
    given = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    model = estimator(2, Categorical(probabilities=given), random_state=0).fit(X)
    assert_array_equal(model.emissions_.probabilities > 0, given > 0)
    assert model.n_parameters_ == estimator(2, "categorical", random_state=0).fit(X).n_parameters_ - 2
    mixture = GaussianMixture(weights=[[1, 0], [0.5, 0.5]], mean=[[0, 1], [1, 2]], variance=np.ones((2, 2)))
    model = estimator(2, mixture, n_iter=5, tol=0).fit(X + rng.normal(size=200))
    assert_array_equal(model.emissions_.weights[0], [1, 0])


def test_a_duration_model_may_end_in_a_state_that_nothing_follows():
    states = np.repeat([0, 1, 2], [30, 50, 40])
    X = np.random.default_rng(6).normal(np.array([0, 8, -8])[states])
    model = hd.HSMM(initial=[1, 0, 0], transition=np.eye(3, k=1), n_iter=20, tol=0, random_state=0).fit(X)
    assert_array_equal(model.predict(X), states)


def test_default_durations_are_as_regular_or_as_varied_as_the_lengths():
    rng = np.random.default_rng(7)
    lengths = np.column_stack([rng.normal(5.9, 1.05, 300).round().astype(int), rng.geometric(0.2, 300)])
    y = np.repeat(np.arange(600) % 2, lengths.ravel())
    durations = hd.HSMM().fit(rng.normal(y), y).durations_
    drawn = durations.sample(np.tile([0, 1], (20_000, 1)), rng)
    assert_allclose(drawn.var(axis=0), lengths.var(axis=0), rtol=0.2)
