"""Long sequences run a stretch at a time, with the answers that they have in one piece."""

import tracemalloc

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from hyperdp.models.alignment import pairwise
from hyperdp.passes.compile import lowering, timeline
from hyperdp.passes.compile.plan import without_shortcuts
from hyperdp.passes.runtime import checkpointing, routine, schedule
from hyperdp.passes.runtime.checkpointing import Stretched
from tests.passes.compile.test_shortcuts import answers, tables


def both_ways(monkeypatch, make):
    """The answers in one piece, and then by stretches."""
    results = []
    for choose in (
        (lambda batch, whole, *_: whole),
        lambda batch, whole, *_: schedule.by_stretches(batch.graph, whole),
    ):
        monkeypatch.setattr(schedule, "_plan", choose)
        model = make()
        model.batch.routines.clear()
        results.append([*answers(model), model.sample(3, seed=0, on_empty="skip")])
    assert all(isinstance(routine, Stretched) for routine in model.batch.routines.values())
    model.batch.routines.clear()
    return results


def assert_same(results, names):
    (best, log_z, marginals, samples), (other_best, other_log_z, other_marginals, other_samples) = results
    for one, other in zip(
        *(x if isinstance(x, list) else [x] for x in (samples, other_samples)), strict=True
    ):
        np.testing.assert_array_equal(other.segments, one.segments)
        np.testing.assert_allclose(other.score, one.score, rtol=1e-12)
    np.testing.assert_array_equal(other_best.segments, best.segments)
    np.testing.assert_array_equal(other_best.score, best.score)
    np.testing.assert_allclose(other_log_z, log_z, rtol=1e-13)
    for name in names:
        np.testing.assert_allclose(
            getattr(other_marginals, name), getattr(marginals, name), rtol=1e-10, atol=1e-12
        )


@pytest.mark.parametrize("kind", ["usual", "thousands", "forbidden", "left_to_right", "tied"])
@pytest.mark.parametrize(("T", "N"), [(20_000, 3), (4500, 24), (400, 203)])
def test_chains(monkeypatch, kind, T, N):
    given = tables(kind, 0, T, N)
    assert_same(both_ways(monkeypatch, lambda: hd.chain(**given, space="log")), given)


@pytest.mark.parametrize("kind", ["usual", "flat", "sharp", "forbidden"])
@pytest.mark.parametrize("censor", [None, "both"])
@pytest.mark.parametrize("D", [20, 70])
def test_duration_models_in_a_ragged_batch(monkeypatch, kind, censor, D):
    lengths = [5, 0, 9200, 4544, 17, 4545, 3]
    given = tables(kind, 0, sum(lengths), 11, 150) | {"tail": np.full(11, -0.25)}
    given |= {"duration": given["duration"][:, :D], "initial": np.tile(given["initial"], (len(lengths), 1))}
    assert_same(
        both_ways(monkeypatch, lambda: hd.semi_markov(**given, lengths=lengths, censor=censor)), given
    )


def test_a_padded_batch(monkeypatch):
    given = tables("usual", 0, 3 * 3000, 24)
    given["emission"] = given["emission"].reshape(3, -1, 24)
    assert_same(both_ways(monkeypatch, lambda: hd.chain(**given, lengths=[3000, 9, 2816])), given)


def test_a_bad_score_in_a_late_stretch_is_named():
    emission = np.zeros((10**6, 3))
    model = hd.chain(emission, np.zeros((3, 3)))
    emission[-5, 1] = np.nan
    with pytest.raises(hd.InputError, match=r"emission\[999995, 1\] is nan"):
        model.log_partition()


def test_the_total_of_a_long_sequence_needs_storage_for_one_stretch(request):
    request.addfinalizer(lambda: hd.set_num_threads(None))
    hd.set_num_threads(1)  # each thread keeps a stretch of its own
    model = hd.semi_markov(np.zeros((10**6, 11)), np.zeros((11, 11)), np.zeros((11, 20)))
    model.log_partition()
    tracemalloc.start()
    model.log_partition()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_frame_is_estimated_alike_in_one_piece_and_by_stretches():
    model = hd.chain(np.zeros((1024, 300)), np.zeros((300, 300)))
    whole = schedule.plan_for(model.batch.graph, model.batch.sizes)
    stretched = schedule.by_stretches(model.batch.graph, whole)
    assert stretched.nanoseconds_a_frame == pytest.approx(whole.nanoseconds_a_frame, rel=0.01)


def real(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def letters(count):
    return np.random.default_rng(count).integers(4, size=count)


GRIDS = {
    "global": lambda: hd.alignment(letters(300), letters(410), gap=-2, extend=-1, free_ends="y", band=2500),
    "tall local": lambda: hd.alignment(letters(700), letters(70), gap=-2, extend=-1, mode="local"),
    "local band": lambda: hd.alignment(letters(500), letters(520), gap=-2, extend=-1, mode="local", band=40),
    "band": lambda: hd.dtw(real(900), real(905), band=20),
    "ragged": lambda: hd.dtw(
        real(3, 200, 3), real(3, 330, 3), free_ends="y", lengths=[[200, 330], [3, 9], [9, 300]]
    ),
    "ctc": lambda: hd.ctc(real(500, 3), 1 + letters(120) % 2, band=30),
    "gaps": lambda: gallery.monotonic_alignment(real(90, 400)),
    "knapsack": lambda: gallery.knapsack(1 + letters(1700), real(1700), 100),
}


@pytest.mark.parametrize("name", GRIDS)
def test_grids_with_two_lengths(monkeypatch, name):
    monkeypatch.setattr(pairwise, "_MOST_PAIRS", 0)
    monkeypatch.setattr(timeline, "_FLOATS_A_STRETCH", 1)
    monkeypatch.setattr(timeline, "_FLOATS_A_SLAB", 1)
    results, plans = [], []

    def by_stretches(batch, whole, *_):
        plans.append(schedule.by_stretches(batch.graph, whole))
        return plans[-1]

    for choose in (lambda batch, whole, *_: whole), by_stretches:
        monkeypatch.setattr(schedule, "_plan", choose)
        model = GRIDS[name]()
        model.batch.graph.batches.clear()
        model = GRIDS[name]()
        best = model.best()
        path = next(getattr(best, x) for x in ("columns", "tokens", "choices") if hasattr(best, x))
        sums = [] if name in ("global", "tall local", "local band") else model.marginals().by_name().values()
        results.append([best.score, path, model.log_partition(), *sums])
    assert all(plan.timeline.stretch < plan.sizes.range_of(plan.timeline.end)[1] / 2 for plan in plans)
    assert len(plans) > 1
    for whole, stretched in zip(*results, strict=True):
        np.testing.assert_allclose(stretched, whole, rtol=1e-10, atol=1e-12)


@hd.recurrence(x="n", score="m 4")
def zigzag(x, score):
    """A path may move two columns to one side, or one to the other."""
    n, m = len(x), len(score)
    A = hd.grid(n + 1, m)
    for j in range(m):
        A[0, j] = 0
    for i in range(n):
        for j in range(m):
            A[i + 1, j] = hd.max(A[i, j - 2], A[i, j], A[i, j + 1]) + score[j, x[i]]
    return hd.max(A[n, j] for j in range(m))


@pytest.mark.parametrize("slope", [0, 5, -5])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_path_along_the_edge_of_its_cone_on_a_team(monkeypatch, slope, threads):
    monkeypatch.setattr(lowering, "_LANES_TO_SHARE", 1000)
    monkeypatch.setattr(checkpointing, "_CORNER", 0)
    monkeypatch.setattr(routine.threads, "get_num_threads", lambda: threads)
    monkeypatch.setattr(routine.threads, "cores_are_busy", lambda: False)
    score = real(4000, 4) + slope * np.arange(4000)[:, None]
    score[2000, 3] = 1e9  # the path starts there, and then runs uphill as fast as it can
    model = zigzag(np.r_[3, letters(1500) % 3], score)
    best = model.best()
    (used,) = [x for x in model.batch.routines.values() if isinstance(x, Stretched)]
    assert used.is_shared
    assert used.timeline.cone == (2, 1)
    with without_shortcuts():
        np.testing.assert_array_equal(best.items("A"), model.best().items("A"))
