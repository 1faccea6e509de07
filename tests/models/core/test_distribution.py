"""`hd.Distribution` on charts that a user wrote, whose structures are paths."""

import numpy as np
import pytest

import hyperdp as hd
from tests.models.contract import SEEDS, assert_close, assert_gradient, assert_marginals, weighted_uses
from tests.models.oracles import enumerate_semi_markov


def duration_chart(T, N, D):
    ids = hd.Labels(emission=(T, N), transition=(N, N), duration=(N, D), initial=(N,))
    at = hd.Items(start=(), begin=(T, N), end=(T, N), root=())
    c = hd.ChartBuilder(at, ids)
    c.init(at.start)
    c.set_t(at.begin[0], at.start, labels=ids.initial[:, None])
    for t in range(T):
        if t:
            c.set_t(at.begin[t], at.end[t - 1][None, :], labels=ids.transition.T)
        d = min(t + 1, D)
        frames = hd.running(ids.emission[t::-1][:d].T)
        c.set_t(at.end[t], at.begin[t::-1][:d].T, labels=hd.product(ids.duration[:, :d], frames))
    c.set_t(at.root, at.end[-1])
    return c.finish()


def random_tables(seed, T=5, N=3, D=3):
    rng = np.random.default_rng(seed)
    shapes = {"emission": (T, N), "transition": (N, N), "duration": (N, D), "initial": (N,)}
    tables = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    for table in tables.values():
        table[rng.random(table.shape) < 0.15 * (seed % 2)] = -np.inf
    return tables


def segmentation(path, T, N):
    """Reads (state, length) pairs off the `end` items of a path."""
    first_end = 1 + T * N
    ends = sorted(divmod(int(i) - first_end, N) for i in path.node_labeling if 0 <= i - first_end < T * N)
    lengths = np.diff([-1, *(t for t, _ in ends)])
    return tuple((state, int(length)) for (_, state), length in zip(ends, lengths, strict=True))


def assert_agrees(model, tables):
    truth = enumerate_semi_markov(**tables)
    assert_close(model.log_partition(), truth.log_partition)
    if truth.best is None:
        with pytest.raises(hd.NoPathError):
            model.best()
        return
    best = model.best()
    assert_close(best.score, truth.best_score)
    assert_close(truth.log_prob(segmentation(best, *tables["emission"].shape)), truth.log_prob(truth.best))
    assert_close(model.log_prob(best), truth.log_prob(truth.best))
    assert_marginals(model.marginals(), {name: truth.marginals[name] for name in tables})


@pytest.fixture(scope="module")
def graph():
    return duration_chart(5, 3, 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_queries_agree_with_enumeration(graph, seed):
    tables = random_tables(seed)
    assert_agrees(hd.Distribution(graph, **tables), tables)


@pytest.mark.parametrize(("T", "N", "D"), [(1, 2, 3), (2, 9, 1), (90, 5, 20), (40, 17, 60)])
def test_the_chart_agrees_with_the_built_in_model(T, N, D):
    tables = random_tables(0, T, N, D)
    ours, built_in = hd.Distribution(duration_chart(T, N, D), **tables), hd.semi_markov(**tables)
    assert_close(ours.log_partition(), built_in.log_partition())
    assert_close(ours.best().score, built_in.best().score)
    segments = built_in.best().segments.tolist()
    assert segmentation(ours.best(), T, N) == tuple((state, stop - start) for start, stop, state in segments)
    assert_marginals(ours.marginals(), {name: getattr(built_in.marginals(), name) for name in tables})


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_alternative_wins_a_tie(graph, seed):
    tables = {name: np.clip(np.floor(table), -1, 0) for name, table in random_tables(seed).items()}
    assert segmentation(hd.Distribution(graph, **tables).best(), 5, 3) == enumerate_semi_markov(**tables).best


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_log_prob_weighs_a_path_found_under_other_tables(graph, seed):
    path, tables = hd.Distribution(graph, **random_tables(100)).best(), random_tables(seed)
    expected = enumerate_semi_markov(**tables).log_prob(segmentation(path, 5, 3))
    assert_close(hd.Distribution(graph, **tables).log_prob(path), expected)


@pytest.mark.parametrize("offset", [1e3, -1e3, 1e9, -1e13])
def test_a_large_offset_on_each_frame_swallows_no_digits(graph, offset):
    tables = random_tables(0)
    tables["emission"] += offset * np.arange(1, 6)[:, None]
    assert_agrees(hd.Distribution(graph, **tables), tables)


@pytest.mark.parametrize("mask", [-np.inf, -1e15, -1e30])
def test_a_forbidden_frame_leaves_no_path(graph, mask):
    tables = random_tables(0)
    tables["emission"][2] = mask
    model = hd.Distribution(graph, **tables)
    assert model.log_partition() == -np.inf
    for query in (model.best, model.marginals):
        with pytest.raises(hd.NoPathError):
            query()
    marginals = model.marginals(on_empty="skip")
    assert not marginals.feasible
    assert_marginals(marginals, {name: np.zeros(table.shape) for name, table in tables.items()})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"duration": np.zeros((3, 4))}, r"duration.*\(3, 4\).*\(3, 3\)"),
        ({"initial": [0, np.nan, 0]}, r"initial.*1"),
        ({"initial": [0, 0, np.inf]}, r"initial.*2"),
        ({"final": np.zeros(3)}, "final"),
    ],
)
def test_a_bad_table_is_refused_by_name(graph, change, message):
    with pytest.raises(ValueError, match=message):
        hd.Distribution(graph, **{**random_tables(0), **change}).log_partition()


def test_a_missing_table_is_refused_by_name(graph):
    tables = random_tables(0)
    del tables["duration"]
    with pytest.raises(ValueError, match="duration"):
        hd.Distribution(graph, **tables).log_partition()


def test_the_marginals_of_an_unknown_table_are_refused(graph):
    with pytest.raises(ValueError, match="emissions"):
        hd.Distribution(graph, **random_tables(0)).marginals("emissions")


def test_a_table_changed_between_queries_is_read_and_checked_again(graph):
    tables = random_tables(0)
    model = hd.Distribution(graph, **tables)
    for table in tables.values():
        assert_agrees(model, tables)
        table *= 2
    tables["emission"][4, 1] = np.nan
    with pytest.raises(ValueError, match=r"emission.*4, 1"):
        model.best()


def test_the_gradient_of_paths_counts_their_running_labels(graph):
    tables, weights = random_tables(0), [0.5, -2.0, 3.0]
    model, truth = hd.Distribution(graph, **tables), enumerate_semi_markov(**tables)
    drawn = model.sample(3, seed=0)
    expected = weighted_uses(truth, [segmentation(path, 5, 3) for path in drawn], weights)
    assert_gradient(model, drawn, weights, {name: expected[name] for name in tables})


def test_the_gradient_counts_each_use_of_a_shared_node():
    ids, at = hd.Labels(leaf=(2,), join=()), hd.Items(level=(4,))
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.level[0], labels=ids.leaf)
    for k in range(1, 4):
        c.set_t(at.level[k], at.level[k - 1], at.level[k - 1], labels=ids.join)
    model = hd.Distribution(c.finish(), leaf=[0.0, 0.5], join=0.25)
    assert_gradient(model, model.best(), [2.0], {"leaf": [0.0, 16.0], "join": 14.0})
    for path in model.kbest(3):
        assert_close(model.log_prob(path), path.score - model.log_partition())
