"""Leaps and threads make a fit quicker, and leave its maximum as it was."""

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.learn.em import crew, iteration
from hyperdp.learn.families import Gaussian


def series(frames, seed=0):
    rng = np.random.default_rng(seed)
    states = np.repeat(np.arange(frames) % 2, rng.poisson(12, frames) + 1)[:frames]
    return states, rng


def observations(family):
    states, rng = series(900)
    normal = 0.9 * states[:, None] + rng.normal(size=(900, 2))
    counts = rng.poisson(2 + 1.5 * states)
    return {"poisson": counts, "categorical": counts.clip(max=4), "gamma": np.exp(normal / 3)}.get(
        family, normal
    )


def fitted(kind, family, **options):
    model = kind(2, family, n_init=1, smoothing=0, random_state=0, tol=1e-7, n_iter=5000, **options)
    return model.fit(observations(family))


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        *((hd.HMM, x) for x in ("gaussian", "gaussian-full", "poisson", "categorical", "gamma")),
        (hd.HSMM, "poisson"),
    ],
)
def test_leaps_reach_the_same_maximum_sooner_and_never_fall(monkeypatch, kind, family):
    quick = fitted(kind, family).report_
    monkeypatch.setattr(iteration, "step_length", lambda _: None)
    plain = fitted(kind, family).report_
    assert np.diff(quick.history).min() > -1e-9
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    assert quick.n_iter < 0.7 * plain.n_iter


def test_a_leap_keeps_zeros_frozen_values_and_floors():
    states, rng = series(900)
    X = np.where(states, rng.normal(size=900), 0.05 * rng.normal(size=900))
    family = Gaussian([0.01, 0.02, 0.03], [0.5, 1, 2], min_variance=0.02, frozen="mean")
    moves = np.array([[0.5, 0.5, 0], [0.3, 0.4, 0.3], [0.2, 0.2, 0.6]])
    model = hd.HMM(3, family, transition=moves, smoothing=0).fit(X)
    assert model.transition_[0, 2] == 0
    assert model.emissions_.mean.ravel().tolist() == [0.01, 0.02, 0.03]
    assert model.emissions_.variance.min() == 0.02
    assert np.diff(model.report_.history).min() > -1e-9


@pytest.mark.parametrize("kind", [hd.HMM, hd.HSMM])
def test_starts_side_by_side_give_the_same_bits(monkeypatch, tmp_path, kind):
    monkeypatch.setattr(crew, "FEWEST_CELLS", 0)
    X, reports = observations("poisson"), []
    for threads in 1, 3:
        monkeypatch.setattr(crew.threads, "get_num_threads", lambda threads=threads: threads)
        model = kind(2, "poisson", n_init=5, random_state=0).fit(X, checkpoint=tmp_path / f"{threads}.npz")
        reports.append(model.reports_)
    assert reports[0] == reports[1]
    assert model.fit(X, checkpoint=tmp_path / "3.npz").reports_ == reports[0]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_an_error_stops_every_start(monkeypatch, error):
    calls, e_step = [], iteration.e_step

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 9:
            raise error
        return e_step(*arguments)

    monkeypatch.setattr(crew, "FEWEST_CELLS", 0)
    monkeypatch.setattr(crew.threads, "get_num_threads", lambda: 3)
    monkeypatch.setattr(iteration, "e_step", failing)
    with pytest.raises(error):
        hd.HMM(2, "poisson", n_init=10, random_state=0).fit(observations("poisson"))
    assert len(calls) < 40
