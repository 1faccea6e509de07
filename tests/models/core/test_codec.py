"""A user's codec or map gives right answers, or is refused with the cause."""

from types import SimpleNamespace

import numpy as np
import pytest

import hyperdp as hd


@hd.recurrence(emission="T 2")
def tags(emission, scale, penalty):
    T = len(emission)
    a = hd.grid(T)
    for t in range(T):
        best = hd.max((emission[t, j] if scale is None else scale * emission[t, j]) for j in range(2))
        a[t] = (0 if t == 0 else a[t - 1]) + best + (0 if penalty is None else penalty * t)
    return a[T - 1]


class Tags(hd.Codec):
    picks = parts = ("emission",)

    def decode(self, batch, score, found):
        return SimpleNamespace(score=score, tags=found["emission"])

    def encode(self, batch, result):
        yield hd.Frames(batch).uses(np.asarray(getattr(result, "tags", result)))


class Squashed(hd.TableMap):
    def forward(self, tables):
        return {"emission": np.tanh(tables["emission"])}


def model(scale=None, penalty=None, codec=None, **options):
    chart = tags.chart("T", scale=scale, penalty=penalty)
    return hd.Distribution(chart, emission=[[0, 2], [1, 0]], codec=codec or Tags(), **options)


def test_minimum_risk_counts_the_charts_entries_under_a_map_that_computes():
    safest = model(map=Squashed()).min_risk()
    assert safest.tags.tolist() == [1, 0]
    assert safest.score == pytest.approx(sum(1 / (1 + np.exp(-np.tanh(x))) for x in (2, 1)))


def test_computed_scores_leave_decoding_right_and_log_prob_refused():
    penalised = model(penalty=-0.5)
    assert (penalised.best().score, penalised.best().tags.tolist()) == (2.5, [1, 0])
    assert penalised.min_risk().tags.shape == (2,)
    with pytest.raises(hd.InputError, match="score that the chart computes"):
        penalised.log_prob([1, 0])


@pytest.mark.parametrize("fields", [{"picks": "emission"}, {"picks": ("emision",)}, {"centred": ("a",)}])
def test_a_codec_must_name_the_charts_tables(fields):
    with pytest.raises(hd.InputError, match="must be a tuple of some of"):
        model(codec=type("Wrong", (Tags,), fields)())


def test_a_table_that_arithmetic_reads_cannot_be_picked():
    with pytest.raises(hd.InputError, match="no other arithmetic"):
        model(scale=2.0)


@pytest.mark.parametrize("given", [[-1, 0], [2, 0], [0], [0.0, 1.0]])
def test_an_entry_that_the_table_lacks_is_refused(given):
    with pytest.raises(hd.InputError, match="emission"):
        model().log_prob(given)


@pytest.mark.parametrize("select", [np.negative, lambda x: x + x.T, lambda x: np.where(np.eye(2), 1.0, x)])
def test_a_gather_that_computes_is_refused(select):
    wrong = type(
        "Wrong", (hd.Gather,), {"sources": {"emission": "emission"}, "select": lambda *x: select(x[2])}
    )
    for query in (lambda x: x.marginals(), lambda x: x.expectation(emission=1.0)):
        with pytest.raises(hd.InputError, match="must only copy"):
            query(model(map=wrong()))
