"""How the estimators are used: inputs, settings, reports, interrupts, streams and files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hyperdp as hd
from hyperdp.learn import ConvergenceWarning
from hyperdp.learn.families import Emissions, Gaussian
from tests.learn.simulation import STICKY, accuracy, two_levels

X, STATES = two_levels()
QUICK = {"n_init": 2, "random_state": 0}
both = pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])


class Levels(Emissions):
    """Unit variance. It presses Ctrl-C when its updates have run out."""

    def __init__(self, mean, updates=np.inf):
        self.mean, self.updates = np.array(mean), updates

    def log_density(self, data):
        return -np.square(np.reshape(data, (-1, 1)) - self.mean) / 2

    def updated(self, data, weights, smoothing=0.0):
        if not self.updates:
            raise KeyboardInterrupt
        return Levels(np.ravel(data) @ weights / weights.sum(axis=0), self.updates - 1)


def test_importing_loads_no_heavy_package():
    heavy = {"sklearn", "scipy", "pandas", "dask"}
    code = f"import sys, hyperdp; hyperdp.HSMM(2); assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@both
def test_a_clone_is_unfitted_and_fits_the_same(estimator):
    model = estimator(2, Gaussian(variance=[1, 1], frozen=("variance",)), **QUICK).fit(X)
    copy = clone(model)
    with pytest.raises(hd.InputError, match="not fitted"):
        copy.predict(X)
    assert not hasattr(copy, "n_parameters_")
    assert copy.fit(X).reports_ == model.reports_ == model.fit(X).reports_
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    assert repr(estimator(3, tol=0.5)) == f"{estimator.__name__}(n_states=3, tol=0.5)"


def test_pipelines_and_searches_take_an_estimator():
    pipeline = make_pipeline(StandardScaler(), hd.HMM(**QUICK))
    search = GridSearchCV(pipeline, {"hmm__n_states": [1, 2]}, cv=2).fit(X[:, None])
    assert search.best_params_ == {"hmm__n_states": 2}
    assert accuracy(search.predict(X[:, None]), STATES) > 0.97


@both
def test_every_layout_of_sequences_gives_one_fit(estimator):
    model = estimator(2, **QUICK).fit(X, lengths=[150, 150])
    halves = [X[:150], X[150:]]
    for given in halves, [pd.Series(x) for x in halves], X.reshape(2, 150, 1), [halves[0], [], halves[1]]:
        other = estimator(2, **QUICK).fit(given)
        assert other.score(given) == pytest.approx(model.score(X, lengths=[150, 150]))
        assert_array_equal(np.concatenate(other.predict(given)), model.predict(X, [150, 150]))
        assert list(map(len, other.predict_proba(given))) == list(map(len, given))
    assert model.score(X[:, None].tolist()) == model.score(X)


def test_columns_are_read_by_name():
    frame = pd.DataFrame({"level": X, "noise": np.random.default_rng(1).normal(50, 1, len(X))})
    model = hd.HMM(2, **QUICK).fit(frame)
    assert model.score(frame[["noise", "level"]].assign(note="x")) == model.score(frame.to_numpy())
    with pytest.raises(hd.InputError, match=r"lacks the columns \['noise'\]"):
        model.predict(frame[["level"]])
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_every_mark_of_a_missing_value_is_read():
    numbers = hd.HMM(2, **QUICK).fit(X)
    for given in [1, None, 4], pd.Series([1, pd.NA, 4], dtype="Int64"), np.ma.masked_equal([1, 9, 4], 9):
        assert numbers.score(given) == numbers.score([1, np.nan, 4])
    letters = hd.HMM(2, "categorical", **QUICK).fit("aaaabbbbaaaa")
    either = np.logaddexp(letters.score("aab"), letters.score("abb"))
    for given in ["a", None, "b"], ["a", np.nan, "b"], pd.Series(["a", pd.NA, "b"], dtype="string"):
        assert letters.score(given) == pytest.approx(either)


def test_a_sequence_may_have_no_labels():
    model = hd.HMM(**QUICK).fit([X[:100], X[100:]], [1 - STATES[:100], None])
    assert np.mean(model.predict(X) == 1 - STATES) > 0.97


def test_a_fitted_attribute_can_be_set_by_hand():
    model = hd.HMM(2, **QUICK).fit(X)
    model.initial_, model.transition_ = [0, 1], np.eye(2)
    assert model.predict(X).all()
    with pytest.raises(hd.InputError, match="set transition_"):
        model.transmat_ = STICKY


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (hd.HMM(), (X,), "n_states is needed"),
        (hd.HMM(0), (X,), "n_states is 0"),
        (hd.HSMM(1), (X,), "at least 2 states"),
        (hd.HSMM(2, censor="all"), (X,), "censor is 'all'"),
        (hd.HMM(2, "normal"), (X,), "normal"),
        (hd.HMM(2, n_iter=1.5), (X,), "n_iter is 1.5"),
        (hd.HMM(2, smoothing=-1), (X,), "smoothing is -1"),
        (hd.HMM(2, random_state="a"), (X,), "random_state is 'a'"),
        (hd.HMM(2, frozen=["means"]), (X,), "frozen holds 'means'"),
        (hd.HMM(2, frozen="transition"), (X,), "transition is frozen"),
        (hd.HMM(3, transition=STICKY), (X,), "2 in transition, 3 in n_states"),
        (hd.HMM(transition=np.log(STICKY)), (X,), r"transition\[0, 0\].*not a log"),
        (hd.HMM(transition=STICKY.T), (X,), "row 0 of transition sums to 1.05"),
        (hd.HMM(initial=[[1, 0]]), (X,), r"initial has shape \(1, 2\)"),
        (hd.HMM(stop=[0.5, 2]), (X,), r"stop\[1\] is 2"),
        (hd.HMM(transition=pd.DataFrame(STICKY, ["a", "b"])), (X,), "must name each state"),
        (hd.HMM(2), ([],), "no frames"),
        (hd.HMM(2), ([np.nan, None],), "every frame of X is missing"),
        (hd.HMM(2), (X, None, [100, 100]), "lengths sum to 200"),
        (hd.HMM(2), (X, None, [301, -1]), "not negative"),
        (hd.HMM(2), ([X, X], None, [300, 300]), "leave lengths out"),
        (hd.HMM(2), ([X, np.ones((3, 2))],), "frames of the shapes"),
        (hd.HMM(2), (X, [150, 150]), r"y has shape \(2,\).*lengths="),
        (hd.HMM(2), (X, STATES + 1), "y needs 3 states"),
        (hd.HMM(2), (X, STATES / 2), "y is 0.5"),
        (hd.HMM(2), ([1.0, 2.0], ["a", 1]), "only state numbers or only strings"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(hd.InputError, match=message):
        model.fit(*arguments)


def test_lengths_in_the_place_of_y_are_refused_by_score():
    with pytest.raises(hd.InputError, match="lengths="):
        hd.HMM(2, **QUICK).fit(X).score(X, [150, 150])


def test_a_fit_says_whether_it_converged():
    with pytest.warns(ConvergenceWarning, match="raise n_iter"):
        model = hd.HMM(3, n_iter=2, **QUICK).fit(X)
    assert (model.converged_, model.n_iter_) == (False, 2)
    assert model.score(X) == pytest.approx(model.report_.log_likelihood)
    assert model.set_params(n_iter=1000).fit(X).converged_


@both
def test_a_bar_is_shown_when_asked_or_when_the_fit_is_long(estimator, capsys, monkeypatch):
    for patience, progress, is_shown in (
        (1e9, None, False),
        (1e9, True, True),
        (0, None, True),
        (0, False, False),
    ):
        monkeypatch.setattr("hyperdp.learn.em.progress.PATIENCE", patience)
        estimator(2, progress=progress, **QUICK).fit(X)
        assert ("log-likelihood" in capsys.readouterr().err) == is_shown


def test_an_interrupted_fit_leaves_its_last_complete_iterate():
    tables = {"initial": [0.5, 0.5], "transition": STICKY, "n_init": 1, "tol": 0}
    model = hd.HMM(emissions=Levels([1, 2], updates=3), **tables)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    stopped = hd.HMM(emissions=Levels([1, 2]), n_iter=3, **tables).fit(X)
    assert model.reports_ == stopped.reports_
    assert model.score(X) == stopped.score(X)


@both
def test_a_stream_decodes_as_the_whole_recording_does(estimator):
    model = estimator(2, **QUICK).fit(X)
    decoder = model.online()
    decided = [decoder.feed(chunk).states for chunk in np.split(X, [1, 1, 50, 120])]
    assert_array_equal(np.concatenate([*decided, decoder.finish().states]), model.predict(X))
    assert decoder.log_likelihood == pytest.approx(model.score(X))


@both
def test_a_sample_is_seeded_and_carries_the_names_of_its_states(estimator):
    model = estimator().fit(X, np.array(["low", "high"])[STATES])
    drawn, names = model.sample(500, random_state=1)
    assert_array_equal(model.sample(500, random_state=1)[0], drawn)
    assert_allclose([drawn[names == name].mean() for name in ("low", "high")], [0, 4], atol=0.4)


@both
def test_a_saved_model_loads_as_it_was(estimator, tmp_path):
    frame, y = pd.DataFrame({"level": X}), np.array(["low", "high"])[STATES]
    model = estimator(initial=np.array([0.5, 0.5]), frozen=("initial",), **QUICK).fit(frame, y)
    model.save(tmp_path / "model")
    loaded = estimator.load(tmp_path / "model")
    assert (repr(loaded), loaded.reports_, loaded.bic(frame)) == (
        repr(model),
        model.reports_,
        model.bic(frame),
    )
    assert_array_equal(loaded.predict(frame.assign(other=0)), model.predict(frame))


def test_a_file_of_version_1_loads():
    model = hd.HSMM.load(Path(__file__).with_name("hsmm_v1.npz"))
    stays = [0.1, -0.3, 4.2, 3.9, 4.4]
    assert model.predict(stays).tolist() == ["low", "low", "high", "high", "high"]
    assert model.score(stays) == pytest.approx(-7.4220234)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model.npz", hd.HMM(2, **QUICK).fit(X)
    model.save(path)
    before = path.read_bytes()

    def full_disk(_):
        raise OSError("no space")

    with pytest.raises(hd.InputError, match="Levels"):
        hd.HMM(2, Levels([0, 4])).save(path)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"no space|model\.npz"):
        hd.HMM(3).save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model.npz"
    hd.HMM(2, **QUICK).fit(X).save(path)
    with pytest.raises(hd.InputError, match="holds an HMM, not an HSMM"):
        hd.HSMM.load(path)
    whole, arrays = path.read_bytes(), dict(np.load(path, allow_pickle=False))
    header = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 3})
    np.savez(path, **arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
    with pytest.raises(hd.InputError, match="format version 3"):
        hd.HMM.load(path)
    path.write_bytes(whole[:-40])
    with pytest.raises(hd.InputError, match="cut, damaged"):
        hd.HMM.load(path)
