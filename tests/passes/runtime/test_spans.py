"""Sums in spans are those of one serial pass, whether or not the spans join."""

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from hyperdp.passes.compile import timeline
from hyperdp.passes.runtime import schedule, spans
from tests.passes.compile.test_shortcuts import tables


@pytest.fixture
def reruns(monkeypatch):
    """Runs every chart by stretches, and lists for each forward run of a span whether it was a second one."""
    found, run_forward = [], spans._Span.run_forward
    monkeypatch.setattr(timeline, "_FLOATS_A_STRETCH", 1)
    monkeypatch.setattr(schedule, "_plan", lambda batch, whole, *_: schedule.by_stretches(batch.graph, whole))
    monkeypatch.setattr(
        spans._Span,
        "run_forward",
        lambda span, after=None: found.append(bool(after)) or run_forward(span, after),
    )
    return found


def sums(monkeypatch, model, fewest, threads=2):
    monkeypatch.setattr(spans, "FEWEST_STRETCHES", fewest)
    monkeypatch.setattr(spans.threads, "get_num_threads", lambda: threads)
    found = model.marginals(on_empty="skip")
    return [model.log_partition(), found.log_partition, *found.by_name().values()]


def assert_as_serial(monkeypatch, model):
    model.batch.routines.clear()
    serial, one, two = (sums(monkeypatch, model, *x) for x in ((10**9, 1), (2, 1), (2, 2)))
    model.batch.routines.clear()
    np.testing.assert_allclose(one[:2], serial[:2], rtol=1e-13)
    for found, expected in zip(one[2:], serial[2:], strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)
    assert all(map(np.array_equal, one, two))


@pytest.mark.parametrize("kind", ["usual", "flat", "sharp", "thousands", "forbidden", "left_to_right"])
def test_duration_models(monkeypatch, reruns, kind):
    given = tables(kind, 1, 20_011, 11, 150) | {"tail": np.full(11, -3.0)}
    given |= {"duration": given["duration"][:, :63]}
    assert_as_serial(monkeypatch, hd.semi_markov(**given, censor="both"))
    assert reruns.count(False) == 4 * 8  # four queries, of eight spans each
    assert any(reruns) == (kind == "left_to_right")


def test_a_duration_model_with_closed_classes(monkeypatch, reruns):
    given = tables("flat", 1, 20_011, 11, 150) | {"tail": np.full(11, -3.0)}
    given |= {"duration": given["duration"][:, :63]}
    given["transition"][:5, 5:] = given["transition"][5:, :5] = -np.inf
    assert_as_serial(monkeypatch, hd.semi_markov(**given, censor="both"))
    assert any(reruns)


@pytest.mark.parametrize("kind", ["usual", "closed classes", "periodic", "flat stretch", "forbidden frame"])
def test_chains(monkeypatch, reruns, kind):
    given, step = tables("usual", 0, 20_011, 24), np.arange(24) - np.arange(24)[:, None]
    if kind in ("closed classes", "periodic"):
        given["transition"][step % 2 == (kind == "closed classes")] = -np.inf
    elif kind == "flat stretch":
        given["emission"][6000:14_000], given["transition"] = 0, 19.0 * (step == 0)
    elif kind == "forbidden frame":
        given["emission"][7000] = -np.inf
    assert_as_serial(monkeypatch, hd.chain(**given))
    assert reruns.count(False) == 4 * 8  # four queries, of eight spans each
    assert any(reruns) == (kind != "usual")


def test_a_recurrence_of_your_own(monkeypatch, reruns):
    given = tables("usual", 1, 20_011, 11, 20)
    assert_as_serial(monkeypatch, gallery.hsmm(**given))
    assert reruns.count(False) == 4 * 8  # four queries, of eight spans each
    assert not any(reruns)


@hd.recurrence(score="T")
def best_suffix(score):
    """A path may start afresh at any frame, so scaling a row does not scale the rows after it."""
    S = hd.grid(len(score) + 1)
    S[0] = 0
    for t in range(len(score)):
        S[t + 1] = hd.max(0, S[t] + score[t])
    return S[len(score)]


def test_a_chart_that_is_not_linear_in_its_rows_is_not_cut(monkeypatch, reruns):
    assert_as_serial(monkeypatch, best_suffix(np.random.default_rng(0).normal(size=300_000)))
    assert not reruns
