"""The low-level passes on the graph and the weights of each function of the gallery, against enumeration."""

import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import hyperdp as hd
from tests.operations.derivations import described
from tests.operations.gallery import NAMES, coordinates, model_of, uses_and_scores

each_function = pytest.mark.parametrize("name", NAMES)


def plus(x, y):
    return x + y


def times(x, y):
    return x * y


Probability = hd.Semiring("Probability", zero=0.0, one=1.0, plus=plus, times=times)


@each_function
def test_charts_sum_over_the_derivations(name):
    model = model_of(name)
    graph, weights, root = model.graph, model.weights, model.graph.root.id
    uses, scores = uses_and_scores(graph, weights)
    total = logsumexp(scores)
    assert total == pytest.approx(model.log_partition())
    below, above = hd.inside(graph, weights), hd.outside(graph, weights)
    assert below[root] == pytest.approx(total)
    by_edge = softmax(scores) @ uses
    assert np.exp(hd.edge_marginals(graph, weights) - total) == pytest.approx(by_edge)
    by_node = np.bincount(graph.edge_table().heads, by_edge, len(graph.nodes))
    assert np.exp(hd.marginals(graph, weights) - total) == pytest.approx(by_node)
    assert np.exp(below + above - total) == pytest.approx(by_node)
    assert hd.count(graph) == len(scores)
    assert hd.count(graph, weights) == np.isfinite(scores).sum()
    assert hd.inside(graph, np.exp(weights), Probability)[root] == pytest.approx(np.exp(total))


@each_function
def test_paths_are_ranked_sampled_and_scored(name):
    model = model_of(name)
    graph, weights = model.graph, model.weights
    _, scores = uses_and_scores(graph, weights)
    paths = hd.kbest(graph, weights, 4, hd.LogViterbi)
    assert [path.score for path in paths] == pytest.approx(np.sort(scores)[::-1][:4])
    assert coordinates(hd.best_path(graph, weights, hd.LogViterbi)) == coordinates(model.best())
    for path in paths + hd.sample(graph, weights, 3, seed=0):
        assert hd.score(path, weights) == pytest.approx(path.score)
        assert weights[path.uses].sum() == pytest.approx(path.score)
        assert model.log_prob(path) == pytest.approx(path.score - logsumexp(scores))


@each_function
def test_measures_are_those_of_the_enumerated_distribution(name):
    model, rng = model_of(name), np.random.default_rng(0)
    graph, weights = model.graph, model.weights
    other = hd.transform(graph, model_of(name, 1).tables, hd.Log)
    uses, scores = uses_and_scores(graph, weights)
    p, q = softmax(scores), softmax(uses_and_scores(graph, other)[1])
    assert hd.entropy(graph, weights) == pytest.approx(-p @ np.log(p))
    assert hd.kl(graph, weights, other) == pytest.approx(p @ np.log(p / q))
    features = rng.normal(size=len(graph.edges))
    assert hd.expectation(graph, weights, features) == pytest.approx(p @ uses @ features)
    assert hd.min_risk(graph, np.asarray(weights), hd.Log).score == pytest.approx((uses @ (p @ uses)).max())

    gathered = hd.inverse_transform(graph, p @ uses, hd.Real)
    gathered = gathered if isinstance(gathered, dict) else dict.fromkeys(model.tables, gathered)
    tables = {k: rng.normal(size=x.shape) * (k in graph.program.plain) for k, x in model.tables.items()}
    expected = sum((gathered[k] * x).sum() for k, x in tables.items())
    assert hd.expectation(graph, weights, hd.transform(graph, tables)) == pytest.approx(expected)
    assert model.expectation(**tables) == pytest.approx(expected)


@each_function
def test_a_graph_its_weights_and_its_paths_can_be_pickled(name):
    model = model_of(name)
    graph, weights, best = pickle.loads(pickle.dumps((model.graph, model.weights, model.best())))
    assert described(graph) == described(model.graph)
    assert graph.is_like(model.graph)
    assert hd.entropy(graph, weights) == pytest.approx(model.entropy())
    assert coordinates(best) == coordinates(model.best())


def test_computed_log_scores_are_not_read_as_probabilities():
    model = model_of("banded_dtw")
    with pytest.raises(hd.InputError, match="one weight for each edge"):
        hd.inside(model.graph, hd.transform(model.graph, model.tables), hd.Real)
    with pytest.raises(hd.InputError, match="computed scores read x"):
        hd.expectation(model.graph, model.weights, model.weights)


def test_conditions_read_the_bound_table_in_every_semiring():
    ids, at, i = hd.Labels(gate=3, score=3), hd.Items(root=()), hd.Axis(3)
    c = hd.ChartBuilder(at, ids)
    c.set_t(at.root, labels=hd.product(ids.score[i], hd.when(hd.value(ids.gate[i]) < 0)))
    gate = np.array([-1.0, 2, -3])
    graph = c.finish().bind(gate=gate)
    weights = hd.transform(graph, {"gate": gate, "score": [0.25, 0.9, 0.5]})
    assert hd.count(graph) == 2
    assert hd.best_path(graph, weights, hd.Viterbi).score == 0.5
    assert hd.inside(graph, weights, Probability).tolist() == [0.75]
    assert hd.entropy(graph, weights, hd.Real) == pytest.approx(np.log(3) - 2 / 3 * np.log(2))
    assert hd.min_risk(graph, weights, hd.Real).entries("score").tolist() == [[2]]
    assert len(hd.prune(graph, weights, hd.Viterbi, beam=0.1).edges) == 1
