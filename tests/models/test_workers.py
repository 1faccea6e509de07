"""Models and results that travel between processes."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd


def sent(value):
    return pickle.loads(pickle.dumps(value))


def own(**tables):
    T = hd.Length("frames")
    ids, at = hd.Labels(e=(T, 2)), hd.Items(start=(), seen=(T,))
    c, k = hd.ChartBuilder(at, ids), hd.Axis(2)
    c.init(at.start)
    c.set_t(at.seen[0], at.start, labels=ids.e[0, k])
    with c.repeat(1, T) as t:
        c.set_t(at.seen[t], at.seen[t - 1], labels=ids.e[t, k])
    return hd.Distribution(c.finish(root=at.seen[T - 1]), **tables)


def test_paths_that_come_back_can_be_scored():
    e = np.random.default_rng(0).normal(size=(2, 3, 2))
    batch, single = own(e=e), own(e=e[0])
    for model, found in (batch, batch.best()), (single, single.best()), (single, single.sample(3, seed=0)):
        assert_allclose(model.log_prob(sent(found)), model.log_prob(found))
        assert_allclose(sent(model).log_prob(found), model.log_prob(found))


def test_a_model_from_another_process_compares_with_ours():
    made = "hd.chain([[0.0, 1.0]], np.zeros((2, 2)))"
    code = f"import sys, pickle, numpy as np, hyperdp as hd; pickle.dump({made}, sys.stdout.buffer)"
    theirs = pickle.loads(
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    )
    ours = hd.chain([[0.0, 0.0]], np.zeros((2, 2)))
    assert ours.kl(theirs) == pytest.approx(np.log((1 + np.e) / 2) - 0.5)


def test_an_empty_sequence_refuses_the_path_of_another():
    batch = own(e=np.zeros((2, 3, 2)), lengths=[3, 0])
    with pytest.raises(hd.InputError, match="another"):
        batch[1].log_prob(batch[0].best())


@pytest.mark.parametrize("seed", [-1, "a"])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(hd.InputError, match="seed is"):
        own(e=np.zeros((3, 2))).sample(1, seed)
