"""Every shortcut against the plain method, on the scores that could break it."""

import numpy as np
import pytest
from scipy import stats

import hyperdp as hd
from hyperdp.passes.compile.plan import plan_for, without_shortcuts

KINDS = ["usual", "flat", "sharp", "thousands", "forbidden", "masked", "banded", "left_to_right", "tied"]


def scores(kind, rng, *shape):
    values = rng.normal(size=shape) * {"flat": 0.01, "sharp": 40, "thousands": 3000}.get(kind, 2)
    if kind == "tied":
        return -rng.integers(0, 2, shape).astype(float)
    gap = {"forbidden": -np.inf, "masked": -1e30}.get(kind)
    return values if gap is None else np.where(rng.random(shape) < 0.15, gap, values)


def tables(kind, seed, T, N, D=0):
    rng = np.random.default_rng(seed)
    found = {
        "emission": scores(kind, rng, T, N),
        "transition": scores(kind, rng, N, N),
        "initial": scores(kind, rng, N),
    }
    step = np.arange(N) - np.arange(N)[:, None]
    if kind in ("banded", "left_to_right"):
        found["emission"] *= 30
        found["transition"][(abs(step) > 2) | ((step < 0) & (kind == "left_to_right"))] = -np.inf
        found["final"] = np.where(np.arange(N) == N - 1, 0, -5000)
    if D:
        # Runs of one favoured state, so that long segments matter and the cut-off fires late.
        favoured = np.repeat(rng.integers(N, size=T), rng.integers(1, D, T))[:T]
        found["emission"][np.arange(T), favoured] = (
            np.abs(found["emission"][np.isfinite(found["emission"]) & (found["emission"] > -1e15)])
            .mean()
            .round()
        )
        found["transition"] -= (
            0 if seed == 1 else 4 * np.median(np.abs(found["initial"][:3].clip(-9e3))).round() + 9
        )
        found["duration"] = scores(kind, rng, N, D)
        if kind == "sharp":
            found["duration"] = stats.poisson.logpmf(np.arange(D), rng.uniform(0.01, D, (N, 1)))
            found["duration"][0, : D // 2] = -np.inf
    return found


def answers(model):
    return model.best(on_empty="skip"), model.log_partition(), model.marginals(on_empty="skip")


def assert_as_plain(model, names, shortcuts):
    problem = model.problem()
    stages = plan_for(problem.batch.graph, problem.batch.sizes, problem.picks, problem.centred).stages
    used = {
        type(block.shortcut).__name__ for stage in stages for block in stage.shape.blocks if block.shortcut
    }
    assert used >= shortcuts
    best, log_z, marginals = answers(model)
    with without_shortcuts():
        plain_best, plain_log_z, plain_marginals = answers(model)
    np.testing.assert_array_equal(best.segments, plain_best.segments)
    np.testing.assert_allclose(best.score, plain_best.score, rtol=1e-12 if "Window" in shortcuts else 0)
    np.testing.assert_allclose(log_z, plain_log_z, rtol=1e-12)
    for name in names:
        found, expected = getattr(marginals, name), getattr(plain_marginals, name)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        if not getattr(model, "censor", None):
            assert not found[model.tables[name] <= -1e15].any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("T", "N"), [(150, 2), (150, 3), (150, 7), (900, 4), (150, 9), (70, 24), (70, 64), (140, 67), (70, 203)]
)
def test_chains_are_as_plain(kind, T, N):
    for seed in range(3):
        given = tables(kind, seed, T, N)
        assert_as_plain(hd.chain(**given, space="log"), given, {"Dense"})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("T", "N", "D"), [(200, 2, 16), (300, 3, 37), (400, 11, 130), (50, 11, 130)])
def test_duration_models_are_as_plain(kind, T, N, D):
    for seed in range(3):
        given = tables(kind, seed, T, N, D)
        assert_as_plain(hd.semi_markov(**given, space="log"), given, {"Sliding"})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("censor", [None, "both"])
def test_tails_and_censoring_in_a_ragged_batch_are_as_plain(kind, censor):
    given = tables(kind, 0, 500, 11, 90) | {"tail": np.full(11, -0.25)}
    given["duration"] = given["duration"][:, :20]
    given["transition"] -= {"thousands": 10**5, "banded": 10**3}.get(kind, 0)  # so that long segments win
    model = hd.semi_markov(**given, censor=censor, lengths=[1, 19, 20, 21, 0, 22, 300, 117], space="log")
    assert_as_plain(model, given, {"Dense", "Sliding", "Window"})
    assert model.marginals(on_empty="skip").tail.sum() > 1


def test_the_cut_off_breaks_ties_in_rounded_scores_as_the_plain_method_does():
    rng = np.random.default_rng(0)
    for _ in range(20):
        emission = np.log([[0.7, 0.1, 0.1], [0.1, 0.7, 0.1], [0.1, 0.1, 0.7]])[
            np.repeat(rng.integers(3, size=60), 9)
        ]
        geometric = np.log(0.9) * np.arange(1, 38) + np.zeros((3, 1))
        model = hd.semi_markov(emission, np.zeros((3, 3)), geometric)
        with without_shortcuts():
            plain = model.best()
        np.testing.assert_array_equal(model.best().segments, plain.segments)


@pytest.mark.parametrize("kind", ["usual", "thousands", "forbidden"])
def test_a_looped_chart_with_a_table_for_each_sequence_is_as_plain(kind):
    """Its stage starts late, reads items from before it, and has two reused tables in one sum."""
    T, N, D = 90, 10, 25
    ids, at = hd.Labels(e=(T, N), a=(N, N), u=(N, D), v=(D,)), hd.Items(x=(T, N), y=(T, N), root=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.x[:40])
    for t in range(40, T):
        frames = hd.running(ids.e[t::-1][:D].T)
        c.set_t(at.y[t], at.x[t - 1 :: -1][:D].T, labels=hd.product(ids.u, ids.v[None, :], frames))
        c.set_t(at.x[t], at.y[t][None, :], labels=ids.a)
    c.set_t(at.root, at.x[-1])
    rng, shapes = np.random.default_rng(0), {"e": (3, T, N), "a": (3, N, N), "u": (3, N, D), "v": (D,)}
    model = hd.Distribution(c.finish(), **{name: scores(kind, rng, *shape) for name, shape in shapes.items()})
    best, log_z, marginals = answers(model)
    with without_shortcuts():
        plain_best, plain_log_z, plain_marginals = answers(model)
    assert [path.edge_ids.tolist() for path in best] == [path.edge_ids.tolist() for path in plain_best]
    np.testing.assert_allclose(log_z, plain_log_z, rtol=1e-12)
    for name in shapes:
        np.testing.assert_allclose(getattr(marginals, name), getattr(plain_marginals, name), atol=1e-11)


@pytest.mark.parametrize(
    "ring", [hd.Viterbi, hd.Real, hd.Tropical, hd.MinMax, hd.Boolean, hd.Counting], ids=repr
)
def test_other_semirings_are_as_plain(ring):
    model = hd.semi_markov(**tables("banded", 0, 12, 19, 3), tail=np.zeros(19))
    rng = np.random.default_rng(0)
    values = {
        name: np.where(x > -np.inf, rng.random(x.shape) < 0.9, ring.zero) for name, x in model.tables.items()
    }
    found = hd.inside(model.graph, hd.transform(model.graph, values), ring)
    with without_shortcuts():
        np.testing.assert_array_equal(found, hd.inside(model.graph, hd.transform(model.graph, values), ring))
