"""Operations on graphs with computed scores, integer inputs, conditions and gaps."""

import numpy as np
import pytest
from scipy.special import logsumexp

import hyperdp as hd
from tests.operations.derivations import described
from tests.operations.gallery import NAMES, coordinates, model_of, uses_and_scores

each_function = pytest.mark.parametrize("name", NAMES)


def scores_of(graph, tables):
    return np.sort(uses_and_scores(graph, hd.transform(graph, tables, hd.Log))[1])


@each_function
def test_a_loaded_graph_gives_the_models_answers(name, tmp_path):
    model = model_of(name)
    hd.save(model.graph, tmp_path / "graph.npz")
    graph = hd.load(tmp_path / "graph.npz")
    assert described(graph) == described(model.graph)
    loaded = hd.Distribution(graph, **model.tables)
    assert loaded.log_partition() == pytest.approx(model.log_partition())
    assert coordinates(loaded.best()) == coordinates(model.best())


@each_function
def test_a_beam_keeps_the_edges_of_good_paths_and_new_tables_weigh_them(name, tmp_path):
    model, tables = model_of(name), model_of(name, 1).tables
    uses, scores = uses_and_scores(model.graph, model.weights)
    beam = scores.max() - np.median(scores) + 1e-9
    kept = uses[scores >= scores.max() - beam].any(axis=0)
    remains = ~uses[:, ~kept].any(axis=1)
    expected = uses_and_scores(model.graph, hd.transform(model.graph, tables, hd.Log))[1][remains]

    hd.save(hd.prune(model.graph, model.weights, beam=beam), tmp_path / "pruned.npz")
    pruned = hd.load(tmp_path / "pruned.npz")
    assert len(pruned.edges) == kept.sum()
    assert scores_of(pruned, tables) == pytest.approx(np.sort(expected))
    assert hd.Distribution(pruned, **tables).log_partition() == pytest.approx(logsumexp(expected))
    assert coordinates(hd.Distribution(pruned, **model.tables).best()) == coordinates(model.best())


@each_function
def test_a_filtered_graph_has_the_gradient_of_its_derivations(name):
    model, rng = model_of(name), np.random.default_rng(0)
    uses, _ = uses_and_scores(model.graph, model.weights)
    graph = hd.filter(model.graph, uses[[0, len(uses) // 2, -1]].any(axis=0))
    direction = {k: rng.normal(size=x.shape) for k, x in model.tables.items()}
    above, below = (
        logsumexp(scores_of(graph, {k: x + step * direction[k] for k, x in model.tables.items()}))
        for step in (1e-6, -1e-6)
    )
    marginals = hd.Distribution(graph, **model.tables).marginals()
    slope = sum((getattr(marginals, k) * x).sum() for k, x in direction.items())
    assert slope == pytest.approx((above - below) / 2e-6, abs=1e-5)


@each_function
def test_binarizing_a_filtered_graph_keeps_every_score(name):
    model = model_of(name)
    graph = hd.binarize(hd.filter(model.graph, np.ones(len(model.graph.edges))))
    assert scores_of(graph, model.tables) == pytest.approx(scores_of(model.graph, model.tables))
    best = hd.best_path(graph, hd.transform(graph, model.tables, hd.LogViterbi))
    assert coordinates(best) == coordinates(model.best())


@each_function
def test_a_network_carries_the_computed_scores(name):
    model = model_of(name)
    imported = hd.from_networkx(hd.to_networkx(model.graph, model.weights))
    found = scores_of(imported.graph, imported.scores)
    assert found == pytest.approx(scores_of(model.graph, model.tables))


@each_function
def test_a_constrained_path_is_the_best_that_meets_its_count(name):
    model, rng = model_of(name), np.random.default_rng(0)
    graph, program = model.graph, model.graph.program
    coefficients = {k: rng.integers(9, size=model.tables[k].shape) for k in program.plain}
    by_label = np.concatenate(
        [coefficients.get(k, np.zeros(x.shape)).ravel() for k, x in model.tables.items()]
    )
    by_edge = [sum(by_label[x] for x in np.ravel(edge.label) if x >= 0) for edge in graph.edges]
    uses, scores = uses_and_scores(graph, model.weights)
    counts = uses @ by_edge
    wanted = counts[scores.argmin()]
    path = hd.constrained_path(graph, model.weights, hd.Count(coefficients, exactly=wanted), hd.LogViterbi)
    assert path.score == pytest.approx(scores[counts == wanted].max())
    assert hd.score(path, model.weights) == pytest.approx(path.score)


def test_a_count_of_entries_that_formulas_read_is_refused():
    model = model_of("banded_dtw")
    with pytest.raises(hd.InputError, match="computed scores read x"):
        hd.constrained_path(model.graph, model.weights, hd.Count({"x": 1}, at_most=5), hd.LogViterbi)


def test_wide_edges_keep_their_computed_scores_when_they_are_split():
    @hd.recurrence(x="n")
    def triples(x):
        A = hd.grid(len(x))
        for i in range(len(x)):
            A[i] = hd.max(x[i], A[i - 1] + A[i - 2] + A[i - 3] + x[i] * x[i - 1])
        return A[len(x) - 1]

    model = triples(np.array([0.5, -1, 2, 0.25, 1]))
    graph = hd.binarize(model.graph)
    assert max(len(edge.tail) for edge in graph.edges) == 2
    assert hd.Distribution(graph, **model.tables).log_partition() == pytest.approx(model.log_partition())


def test_a_pruned_graph_still_tests_the_tables_in_its_conditions():
    n = hd.Size("n")
    ids, at, i = hd.Labels(gate=n, frame=n), hd.Items(start=n, root=()), hd.Axis(n)
    c = hd.ChartBuilder(at, ids, unset="zero")
    with c.when(hd.value(ids.gate[i]) > 0):
        c.init(at.start[i])
    labels = hd.product(hd.running(ids.frame[i]), hd.when(hd.value(ids.gate[0]) < 5))
    c.set_t(at.root, at.start[i], labels=labels)
    graph = hd.filter(c.finish().bind(n=3, gate=np.ones(3)), [1, 0, 1])
    for gate, expected in ([1, 1, 1], np.logaddexp(1, 7)), ([1, 1, 0], 1), ([9, 1, 1], -np.inf):
        assert hd.Distribution(graph, gate=gate, frame=[1, 2, 4]).log_partition() == pytest.approx(expected)


def test_the_condition_of_a_running_product_is_not_among_a_paths_entries():
    ids, at, i = hd.Labels(gate=2, frame=3), hd.Items(end=2), hd.Axis(3)
    c = hd.ChartBuilder(at, ids)
    with c.repeat(2) as t:
        c.set_t(at.end[t], labels=hd.product(hd.running(ids.frame[i]), hd.when(hd.value(ids.gate[t]) > 0)))
    graph = hd.filter(c.finish(root=at.end[1]).bind(gate=[1, 1]), [1, 1, 1, 0, 1, 0])
    best = hd.Distribution(graph, gate=[0, 1], frame=[1, 2, 4]).best()
    assert (best.score, best.entries("gate").tolist(), best.entries("frame").tolist()) == (3, [], [[0], [1]])
    assert hd.Distribution(graph, gate=[1, 0], frame=[1, 2, 4]).log_partition() == -np.inf


def test_torch_differentiates_a_pruned_graph():
    torch = pytest.importorskip("torch")
    model = model_of("banded_dtw")
    pruned, x = hd.prune(model.graph, model.weights, beam=2.0), torch.tensor(model.tables["x"])

    def log_partition(x):
        return hd.Distribution(pruned, x=x, y=model.tables["y"]).log_partition()

    assert torch.autograd.gradcheck(log_partition, [x.requires_grad_()])
