"""Models and checkpoints whose archive is whole, but whose contents are wrong."""

import functools
import json
import operator

import numpy as np
import pandas as pd
import pytest

import hyperdp as hd

pytestmark = pytest.mark.filterwarnings("error")

X = pd.DataFrame({"level": np.random.default_rng(0).normal(np.repeat([0, 5, 0, 5], 6))})
BRIEF = {"n_init": 1, "n_iter": 1, "tol": 0, "random_state": 0, "progress": False}


def rewrite(path, place, value):
    """Sets one entry of the header, named by its keys and indices."""
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    *way, last = (int(key) if key.isdigit() else key for key in place.split())
    functools.reduce(operator.getitem, way, header)[last] = value
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("initial_ array 1", [10**6, 10**6], "needs 8,000,000,000,000 bytes, but has 16"),
        ("initial_ array 1", [-1], "size of an axis is -1"),
        ("initial_ array 0", "a", "holds 'a', not numbers"),
        ("initial_ array 2", -1, "describes no value"),
        ("initial_ array 0", "<U2", "other than characters"),
        ("initial_", [10**400, 0], "initial holds a number that is too large"),
        ("durations_ family 0 options cap", 10**11, "would need 1,600,000,000,000 bytes"),
        ("durations_ family 0 options min_length", 10**400, "whole number of frames"),
        ("emissions_ family 1 dict mean", [1, None], "mean .*real numbers"),
        ("classes_", {"tuple": ["a", "b"]}, "classes_ is"),
        ("classes_", {"objects": ["a"]}, "at least 2 names"),
        ("feature_names_in_", {"objects": [[1, 2]]}, "feature_names_in_ is"),
        ("reports_", [], "a report for each start"),
        ("reports_ 0 report 1", [-1.0, float("nan")], "other than log-likelihoods"),
        ("predict", 1, "'predict' is not the name of a fitted attribute"),
    ],
)
def test_a_model_is_refused_with_the_cause(tmp_path, place, value, cause):
    hd.HSMM(2, durations="geometric", **BRIEF).fit(X).save(path := tmp_path / "model.npz")
    rewrite(path, f"fitted dict {place}", value)
    with pytest.raises(hd.InputError, match=f"cannot load .*{cause}"):
        hd.HSMM.load(path)


START = "searches dict main 0"


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("seed", -1, "its seed is -1"),
        (f"{START} 0", "first", "number of a start is 'first'"),
        (f"{START} 2", None, "lacks its report"),
        (f"{START} 1 dict initial", None, "some of its parameters"),
        (f"{START} 1 dict emissions", "gaussian", "some of its parameters"),
        (f"{START} 1 dict censor", "both", "of another model"),
        (f"{START} 1 dict censor", {"array": ["<f8", [2], 0]}, "some of its parameters"),
        (f"{START} 1 dict emissions family 0 options covariance", "full", "of another model"),
    ],
)
def test_a_checkpoint_is_refused_with_the_cause(tmp_path, place, value, cause):
    hd.HMM(2, **BRIEF).fit(X, checkpoint=(path := tmp_path / "fit.npz"))
    rewrite(path, place, value)
    with pytest.raises(hd.InputError, match=f"cannot resume .*{cause}"):
        hd.HMM(2, **BRIEF).fit(X, checkpoint=path)
