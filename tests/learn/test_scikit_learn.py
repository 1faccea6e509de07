"""scikit-learn's protocols: metadata routing, fitted state and nested parameters."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import hyperdp as hd
from hyperdp.learn.families import Categorical, Emissions, Gaussian

LENGTHS = [20, 30, 25, 15]
X = np.random.default_rng(0).normal(np.repeat([0, 2] * 4, [10, 10, 15, 15, 10, 15, 5, 10]))[:, None]
SEQUENCES = np.split(X, np.cumsum(LENGTHS)[:-1])
GIVEN = {
    "emissions": Gaussian(mean=[0, 2], variance=[1, 1]),
    "initial": [0.999, 0.001],
    "transition": [[0.9, 0.1], [0.001, 0.999]],
}


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def piped(model):
    return make_pipeline(FunctionTransformer(), model)


def test_lengths_reach_every_method_through_a_pipeline(routing):
    pipeline, alone = piped(hd.HMM(**GIVEN)).fit(X, lengths=LENGTHS), hd.HMM(**GIVEN).fit(SEQUENCES)
    assert_array_equal(pipeline[-1].transition_, alone.transition_)
    assert pipeline.score(X, lengths=LENGTHS) == pytest.approx(sum(map(alone.score, SEQUENCES)))
    assert pipeline.score(X) == alone.score(X) < pipeline.score(X, lengths=LENGTHS) - 1
    for method in "predict", "predict_proba":
        expected = np.concatenate([getattr(alone, method)(x) for x in SEQUENCES])
        assert_allclose(getattr(pipeline, method)(X, lengths=LENGTHS), expected, atol=1e-12)
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        pipeline.score(X, sample_weight=np.ones(len(X)))


def test_a_pipeline_that_would_drop_lengths_is_refused():
    model = hd.HMM(**GIVEN)
    for pipeline in piped(model), piped(piped(model)):
        assert pipeline.score(X) == model.score(X)
        for name in "lengths", "hmm__lengths":
            with pytest.raises(hd.InputError, match="enable_metadata_routing=True"):
                pipeline.score(X, **{name: LENGTHS})


def test_an_alias_for_lengths_survives_clone_and_fit(routing):
    model = hd.HMM(**GIVEN).set_fit_request(lengths="sizes").set_score_request(lengths="sizes")
    pipeline = clone(piped(model)).fit(X, sizes=LENGTHS)
    assert pipeline.score(X, sizes=LENGTHS) == hd.HMM(**GIVEN).fit(SEQUENCES).score(SEQUENCES)
    with pytest.raises(hd.InputError, match="takes no metadata named 'sample_weight'"):
        model.set_fit_request(sample_weight=True)


def test_cross_validation_splits_sequences_with_their_lengths(routing):
    folds = (SEQUENCES[2:], SEQUENCES[:2]), (SEQUENCES[:2], SEQUENCES[2:])
    expected = [hd.HMM(**GIVEN).fit(train).score(test) for train, test in folds]
    padded = np.stack([np.pad(x, [(0, 30 - len(x)), (0, 0)], constant_values=99) for x in SEQUENCES])
    for model in hd.HMM(**GIVEN), piped(hd.HMM(**GIVEN)):
        assert_allclose(cross_val_score(model, SEQUENCES, cv=2), expected)
        assert_allclose(cross_val_score(model, padded, cv=2, params={"lengths": LENGTHS}), expected)
        with pytest.raises(ValueError, match="give it a list of sequences"):
            cross_val_score(model, X, cv=2, params={"lengths": LENGTHS})
    with pytest.raises(hd.InputError, match="padded to 30 frames"):
        hd.HMM(**GIVEN).score(padded, lengths=[20, 31, 25, 15])


def test_cross_validation_never_takes_padding_for_data():
    padded = np.stack([np.pad(x, [(0, 30 - len(x)), (0, 0)]) for x in SEQUENCES])
    with pytest.raises(ValueError, match="gives score no lengths"):
        cross_val_score(hd.HMM(2), padded, cv=2, params={"lengths": LENGTHS})
    with pytest.raises(ValueError, match="gives score no lengths"):
        GridSearchCV(hd.HMM(), {"n_states": [1, 2]}, cv=2).fit(padded, lengths=LENGTHS)
    with pytest.raises(hd.InputError, match="gives predict no lengths"):
        cross_val_predict(hd.HMM(2), padded, cv=2, params={"lengths": LENGTHS})


def test_a_model_is_fitted_once_it_has_every_parameter():
    check_is_fitted(hd.HMM(**GIVEN))
    check_is_fitted(hd.HMM(2, n_init=1, random_state=0).fit(X))
    for model in hd.HMM(2), hd.HMM(**GIVEN | {"transition": None}), hd.HSMM(**GIVEN):
        assert not hasattr(model, "n_features_in_")
        with pytest.raises(NotFittedError):
            check_is_fitted(model)


def test_features_are_counted_for_every_kind_of_family():
    class Sides(Emissions):
        def log_density(self, data):
            return -((data[:, :1] - [0, 2]) ** 2)

        def updated(self, data, weights, smoothing=0.0):
            return self

    wide = np.hstack([X, X**2, -X])
    assert hd.HMM(2, n_init=1, random_state=0).fit(wide).n_features_in_ == 3
    assert hd.HMM(**GIVEN | {"emissions": Sides()}).fit(wide).n_features_in_ == 3
    assert piped(hd.HMM(**GIVEN))[-1].n_features_in_ == 1
    assert hd.HMM(**GIVEN | {"emissions": Categorical(np.eye(2))}).n_features_in_ == 1


def test_nested_parameters_change_a_copy_of_the_family():
    family = Gaussian()
    model = hd.HSMM(2, family).set_params(emissions__covariance="full", durations__cap=40)
    assert (model.get_params()["emissions__covariance"], model.durations.cap) == ("full", 40)
    assert family.covariance != "full"
    assert model.set_params(emissions__rate=[1, 2], emissions="poisson").emissions.n_states == 2
    with pytest.raises(hd.InputError, match="no setting 'emissions__mean'; Poisson has"):
        model.set_params(n_states=3, emissions__mean=[0, 1])
    assert model.n_states == 2


def test_a_grid_search_chooses_among_nested_parameters():
    noise = np.random.default_rng(1).normal(0, 0.05, X.shape)
    grid = {"hmm__emissions__covariance": [Gaussian().covariance, "full"]}
    search = GridSearchCV(piped(hd.HMM(1)), grid, cv=2).fit(np.hstack([X, X + noise]))
    assert search.best_estimator_[-1].emissions_.covariance == "full"
