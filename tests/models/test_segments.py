"""Posteriors of segments, and intervals for boundaries."""

import collections
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from tests.models.sequence.test_input_tables import MODELS, model_of, truth_of
from tests.models.sequence.test_semi_markov import rows_of

T, N = 7, 2


def problem(kind, censor, seed):
    """Odd seeds forbid some entries, and seeds from 2 have tables by frame."""
    rng, by_frame = np.random.default_rng(seed), (T,) * (seed > 1)
    tables = {"emission": rng.normal(size=(T, N)), "transition": rng.normal(size=(*by_frame, N, N))}
    tables |= {"initial": rng.normal(size=N), "final": rng.normal(size=N)}
    if kind != "chain":
        tables["duration"] = rng.normal(size=(*by_frame * (censor != "both"), N, 3)) + np.arange(3)
        tables["tail"] = np.full(N, -0.7)
    if seed % 2:
        tables["emission"][3, 0] = -np.inf
    truth, chances = truth_of(kind, censor, **tables), {}
    for x in truth.scores:
        runs = [(state, len(list(run))) for state, run in itertools.groupby(x)] if kind == "chain" else x
        chances[tuple(map(tuple, rows_of(runs).tolist()))] = math.exp(truth.log_prob(x))
    return tables, chances


@pytest.mark.parametrize(("kind", "censor"), MODELS)
@pytest.mark.parametrize("seed", range(4))
def test_segments_agree_with_enumeration(kind, censor, seed):
    tables, chances = problem(kind, censor, seed)
    model, expected, starts = model_of(kind, censor, **tables), collections.Counter(), np.zeros((T, N))
    for segments, chance in chances.items():
        for start, stop, state in segments:
            expected[start, stop, state] += chance
            starts[start, state] += chance
    rows = [(*span, state) for span in itertools.combinations(range(T + 1), 2) for state in range(N)]
    assert_allclose(model.segment_starts(), starts, atol=1e-12)
    assert_allclose(model.segment_prob(rows), [expected[row] for row in rows], atol=1e-12)
    assert model.segment_prob(rows[5]) == pytest.approx(expected[rows[5]])


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["chain", "one state"])
def test_the_interval_of_a_lone_change_is_between_its_quantiles(kind, level):
    rng, frames = np.random.default_rng(0), np.arange(1, 200)
    if kind == "chain":
        emission = -0.5 * (rng.normal(np.arange(200) >= 90)[:, None] - [0, 1]) ** 2
        model = hd.chain(emission, [[0, 0], [-np.inf, 0]], [0, -np.inf], [-np.inf, 0])
        scores = np.array([emission[:t, 0].sum() + emission[t:, 1].sum() for t in frames])
    else:
        duration = np.where(abs(frames - 100) < 30, -(((frames - 90) / 9) ** 2), -np.inf)
        duration[95] += 0.5
        model, scores = hd.semi_markov(np.zeros((200, 1)), [[0]], [duration]), duration + duration[::-1]
    chances = np.exp(scores - np.logaddexp.reduce(scores))
    low, high = np.quantile(
        frames, [(1 - level) / 2, (1 + level) / 2], weights=chances, method="inverted_cdf"
    )
    found = model.boundary_intervals(level)
    low, high = min(low, *found.frame), max(high, *found.frame)
    assert (found.low.tolist(), found.high.tolist()) == ([low], [high])
    assert found.support == pytest.approx([chances[low - 1 : high].sum()])


@pytest.mark.parametrize(("kind", "censor"), MODELS)
@pytest.mark.parametrize("layout", ["packed", "padded", "own tables", "by frame", "by frame, for all"])
def test_a_batch_answers_as_its_sequences_do(kind, censor, layout):
    rng, (tables, _), lengths = np.random.default_rng(0), problem(kind, censor, 0), [9, 0, 6]
    real = np.arange(9) < np.c_[lengths]
    emission = np.where(real[..., None], 3 * rng.normal(size=(3, 9, N)), np.nan)
    tables["emission"] = emission[real] if layout == "packed" else emission
    if leading := {"own tables": (3, 1), "by frame": (3, 9), "by frame, for all": (1, 9)}.get(layout):
        varying = {"transition"} | ({"duration"} if censor != "both" or leading[1] == 1 else set())
        tables |= {name: rng.normal(size=leading + tables[name].shape) for name in varying & set(tables)}
        tables |= {name: rng.normal(size=(leading[0], N)) for name in ("initial", "final")}
    batch = model_of(kind, censor, **tables, lengths=lengths)
    first, last, starts = batch[0], batch[2], batch.segment_starts()
    assert_allclose(
        starts if layout == "packed" else starts[real],
        np.vstack([first.segment_starts(), last.segment_starts()]),
        atol=1e-12,
    )
    assert_allclose(
        batch.segment_prob([[2, 1, 6, 0], [0, 0, 2, 1], [2, 0, 6, 1]]),
        [last.segment_prob([1, 6, 0]), first.segment_prob([0, 2, 1]), last.segment_prob([0, 6, 1])],
    )
    found = batch.boundary_intervals()
    assert_allclose(np.array(found)[1:, found.sequence == 2], np.array(last.boundary_intervals())[1:])
    assert len(found.frame)


def test_intervals_cover_simulated_boundaries():
    rng = np.random.default_rng(0)
    lengths = rng.integers(30, 61, 400)
    x = rng.normal(np.repeat(np.arange(400) % 2, lengths) * 1.2)
    duration = np.where(np.arange(1, 61) >= 30, 0.0, -np.inf)[None].repeat(2, 0)
    model = hd.semi_markov(-0.5 * (x[:, None] - [0, 1.2]) ** 2, [[-np.inf, 0], [0, -np.inf]], duration)
    found, truth = model.boundary_intervals(0.9), np.cumsum(lengths)[:-1]
    assert 0.9 < np.mean((found.low <= truth) & (truth <= found.high)) < 0.98


@pytest.mark.parametrize("segment", [(2, 2, 0), (-1, 2, 0), (0, 4, 0), (0, 1, 2), (0.5, 2, 0), (0, 1)])
def test_a_bad_segment_is_named(segment):
    with pytest.raises(hd.InputError, match="segments"):
        hd.chain(np.zeros((3, 2)), np.zeros((2, 2))).segment_prob(segment)
