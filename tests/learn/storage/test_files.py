"""Files of each format version give the answers of the release that wrote them: 0.1.0 for version 1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from hyperdp.learn.em import iteration
from hyperdp.learn.em.iteration import Search
from tests.learn.stored.write import CHECKPOINTED, MODELS, answers

STORED = Path(__file__).parents[1] / "stored"
DEFAULTS_OF_VERSION_1 = {
    "HMM": {"smoothing": 0},
    "HSMM": {"smoothing": 0, "durations": "negative-binomial", "censor": "right"},
}


def stored(version, name):
    folder = STORED / f"version{version}"
    case = json.loads((folder / "answers.json").read_text(encoding="utf-8"))[name]
    return folder, case, getattr(hd, case["kind"]), np.array(case["X"])


@pytest.mark.parametrize(("version", "name"), [(k, name) for k in MODELS for name in MODELS[k]])
def test_a_saved_model_gives_the_answers_that_it_gave(version, name, tmp_path):
    folder, case, estimator, X = stored(version, name)
    model = estimator.load(folder / f"{name}.npz")
    model.save(tmp_path / "again")
    for each in model, estimator.load(tmp_path / "again"):
        for query, found in answers(each, X).items():
            assert_allclose(found, case[query], rtol=1e-9, atol=1e-12)


def test_a_saved_model_keeps_the_defaults_of_its_version():
    model = hd.HSMM.load(STORED / "version1" / "hsmm.npz")
    assert (model.censor, model.durations) == ("right", "negative-binomial")


@pytest.mark.parametrize("name", CHECKPOINTED)
@pytest.mark.parametrize("version", MODELS)
def test_a_checkpoint_resumes_to_the_fit_that_it_was_heading_for(version, name, tmp_path, monkeypatch):
    folder, case, estimator, X = stored(version, name)
    path = shutil.copy(folder / f"{name}.checkpoint.npz", tmp_path)
    steps, evaluate = [], Search._next
    monkeypatch.setattr(Search, "_next", lambda *args: steps.append(None) or evaluate(*args))
    monkeypatch.setattr(iteration, "step_length", lambda _: None)  # those fits made no leaps
    old = DEFAULTS_OF_VERSION_1[case["kind"]] if version == 1 else {}
    model = estimator(**case["settings"], **old).fit(X, checkpoint=path)
    assert len(steps) == 9
    for found, expected in zip(model.reports_, estimator.load(folder / f"{name}.npz").reports_, strict=True):
        assert_allclose(found.history, expected.history, rtol=1e-8)
    assert answers(model, X)["score"] == pytest.approx(case["score"], rel=1e-6)


def test_a_checkpoint_of_version_1_names_the_defaults_that_have_changed(tmp_path):
    folder, case, estimator, X = stored(1, "hsmm")
    path = shutil.copy(folder / "hsmm.checkpoint.npz", tmp_path)
    with pytest.raises(hd.InputError, match=r"differs in durations, censor, smoothing$"):
        estimator(**case["settings"]).fit(X, checkpoint=path)
