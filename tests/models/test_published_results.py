"""Results that textbooks and other packages have published; each data file names its source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hyperdp as hd


def stationary(transition):
    N = len(transition)
    return np.linalg.solve((np.eye(N) - transition + 1).T, np.ones(N))


def test_janet_is_tagged_as_in_the_textbook(reference):
    given, expected = reference("janet")
    assert expected["cases"]
    for case in expected["cases"]:
        emission = np.transpose(given["emission"])[
            [given["vocabulary"].index(word) for word in case["words"]]
        ]
        best = hd.chain(emission, given["transition"], given["initial"], space="probability").best()
        assert [given["tags"][state] for state in best.states] == case["viterbi_tags"]
        assert best.score == pytest.approx(np.log(case["viterbi_probability"]), abs=1e-10)


def ice_cream(given, tables):
    emission = np.transpose(tables["emission"])[[given["symbols"].index(x) for x in given["observations"]]]
    return hd.chain(emission, tables["transition"], tables["initial"], tables["stop"], space="probability")


def test_ice_cream_posteriors_match_the_spreadsheet(reference):
    given, expected = reference("eisner_ice_cream")
    model = ice_cream(given, given)
    assert model.log_partition() == pytest.approx(np.log(expected["likelihood"]), abs=1e-10)
    assert_allclose(model.marginals().emission, expected["state_posterior"], rtol=1e-10)
    assert_allclose(
        model.marginals().transition, np.sum(expected["transition_posterior"], axis=0), rtol=1e-10
    )


@pytest.mark.parametrize("updates", range(11))
def test_ice_cream_likelihoods_match_the_spreadsheet_after_each_update(reference, updates):
    given, expected = reference("eisner_ice_cream")
    tables = expected["em"][updates]
    assert ice_cream(given, tables).log_partition() == pytest.approx(np.log(tables["likelihood"]), abs=1e-10)


def earthquakes(given, name):
    model = given["models"][name]
    transition = model["transition"] / np.sum(model["transition"], axis=1, keepdims=True)
    initial = stationary(transition) if model["initial"] == "stationary" else np.array(model["initial"])
    emission = stats.poisson.logpmf(np.array(given["counts"])[:, None], model["rate"])
    return hd.chain(emission, np.log(transition), np.log(initial / initial.sum()))


@pytest.mark.parametrize("name", ["stationary_2", "stationary_3", "free_initial_3"])
def test_earthquake_likelihoods_match_the_book(reference, name):
    given, expected = reference("earthquakes")
    published = expected["neg_log_likelihood"][name]
    assert -earthquakes(given, name).log_partition() == pytest.approx(published, abs=1e-4)


def test_earthquake_decodings_match_the_book(reference):
    given, expected = reference("earthquakes")
    model = earthquakes(given, "unfitted_3")
    posterior = model.marginals().emission
    assert_array_equal(model.best().states, expected["viterbi_path"]["unfitted_3"])
    assert_array_equal(posterior.argmax(axis=1), expected["posterior_argmax_path"]["unfitted_3"])
    forecast = posterior[-1] @ given["models"]["unfitted_3"]["transition"]
    assert_allclose(forecast, expected["state_distribution_one_year_ahead"]["unfitted_3"], atol=1e-7)


def test_a_right_censored_path_matches_the_r_package_hsmm(reference):
    given, expected = reference("hsmm_r_viterbi")
    emission = stats.norm.pdf(
        np.array(given["observations"])[:, None], given["mean"], np.sqrt(given["variance"])
    )
    tables = (given[name] for name in ("transition", "duration", "initial"))
    best = hd.semi_markov(emission, *tables, censor="right", space="probability").best()
    assert_array_equal(best.states, expected["viterbi_path"])


def test_the_muskox_likelihood_matches_the_r_package_lama(reference):
    given, expected = reference("hsmm_muskox")
    steps, mean, sd = (np.array(given[name], float) for name in ("observations", "mean", "sd"))
    emission = stats.gamma.pdf(steps[:, None], (mean / sd) ** 2, scale=sd**2 / mean)
    emission[np.isnan(steps)] = 1

    # The published tables differ in length, so each is continued along its tail.
    ratios, heads = given["tail_ratio"], given["duration_head"]
    long = np.array(
        [
            [*head, *head[-1] * r ** np.arange(1, 201 - len(head))]
            for head, r in zip(heads, ratios, strict=True)
        ]
    )
    occupancy = stationary(np.array(given["transition"])) * (long @ np.arange(1, 201))
    model = hd.semi_markov(
        emission,
        given["transition"],
        long[:, : max(map(len, heads))],
        occupancy / occupancy.sum(),
        tail=ratios,
        censor="both",
        space="probability",
    )
    assert -model.log_partition() == pytest.approx(expected["neg_log_likelihood"], abs=1e-6)
