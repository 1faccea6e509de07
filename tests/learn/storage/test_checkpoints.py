"""A fit that is stopped anywhere resumes to the same end, and no other file is touched."""

import shutil

import dask
import numpy as np
import pytest

import hyperdp as hd
from hyperdp.learn.families import Gaussian
from hyperdp.operations import archives
from tests.learn.bags import assert_same_fit, bag_of
from tests.learn.simulation import sequences

X, STATES = sequences(4, draw=lambda rng, states: rng.normal(1.5 * states))
QUICK = {"n_states": 2, "n_init": 2, "n_iter": 3, "tol": 0, "random_state": 0}


@pytest.fixture
def versions(monkeypatch, tmp_path):
    """A copy of each checkpoint that is written: what a kill at that moment would leave."""
    copies, write = [], archives.write

    def write_and_copy(path, *contents):
        write(path, *contents)
        copies.append(shutil.copy(path, tmp_path / f"version {len(copies)}"))

    monkeypatch.setattr(archives, "write", write_and_copy)
    monkeypatch.setattr("os.fsync", lambda _: None)
    return copies


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (hd.HMM(3, n_init=3, n_iter=24, tol=0), 2),
        (hd.HSMM(2, n_init=2, tol=0.02, random_state=np.random.default_rng(0)), 3),
    ],
)
def test_a_fit_resumes_from_any_iterate_and_repeats_none(model, step, versions, tmp_path):
    expected = type(model)(**model.get_params()).fit(X, checkpoint=tmp_path / "fit")
    written = list(versions)
    for done in *range(1, len(written), step), len(written):
        versions.clear()
        versions.extend(written)
        assert_same_fit(model.fit(X, checkpoint=written[done - 1]), expected)
        assert len(versions) - len(written) == len(written) - done


def test_a_checkpoint_does_not_change_the_fit_and_serves_any_layout_of_the_data(versions, tmp_path):
    words = [["a", "b", None, "b"], [1, 1, 2], [2.0, np.nan, 1.0], ["b", "a"]]
    y = [["x", None, None, "y"], None, ["y", "y", None], None]
    model = hd.HMM(emissions="categorical", **QUICK)
    expected = hd.HMM(emissions="categorical", **QUICK).fit(words, y)
    assert_same_fit(model.fit(words, y, checkpoint=tmp_path / "fit"), expected)
    with dask.config.set(scheduler="sync"):
        model.fit(bag_of(words, [1, 2, 3]), bag_of(y, [1, 2, 3]), checkpoint=versions[2])
    assert_same_fit(model, expected)


@pytest.mark.parametrize(
    ("model", "arguments", "difference"),
    [
        (hd.HMM(**QUICK), ([*X[:-1], X[-1] + 1e-12],), "data"),
        (hd.HMM(**QUICK), (X[::-1],), "data"),
        (hd.HMM(**QUICK), (np.concatenate(X),), "data"),
        (hd.HMM(**QUICK), (X, STATES), "data"),
        (hd.HMM(**QUICK | {"random_state": 1}), (X,), "random_state"),
        (hd.HMM(**QUICK | {"n_states": 3, "tol": 1}), (X,), "n_states, tol"),
        (hd.HMM(**QUICK, emissions=Gaussian(mean=[0, 1])), (X,), "emissions"),
        (hd.HSMM(**QUICK), (X,), "durations, censor"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(model, arguments, difference, tmp_path):
    path = tmp_path / "fit"
    hd.HMM(**QUICK).fit(X, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(hd.InputError, match=f"cannot resume.*differs in {difference}$"):
        model.fit(*arguments, checkpoint=path)
    assert path.read_bytes() == before


def test_other_files_are_refused_and_kept(tmp_path):
    path, model = tmp_path / "fit", hd.HMM(**QUICK)
    whole = model.fit(X, checkpoint=path) and path.read_bytes()
    model.save(path)
    for contents in path.read_bytes(), whole[:-40], b"notes", b"":
        path.write_bytes(contents)
        with pytest.raises(hd.InputError, match="not a checkpoint"):
            model.fit(X, checkpoint=path)
        assert path.read_bytes() == contents


def test_what_cannot_be_written_is_refused_before_the_fit(tmp_path):
    class Own(Gaussian):
        pass

    for path in tmp_path, tmp_path / "absent" / "fit":
        with pytest.raises(hd.InputError, match="a file in a folder that exists"):
            hd.HMM(2).fit(X, checkpoint=path)
    with pytest.raises(hd.InputError, match="cannot write a checkpoint: Own is not a built-in"):
        hd.HMM(2, Own()).fit(X, checkpoint=tmp_path / "fit")
