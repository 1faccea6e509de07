"""`.items` and `.entries` of paths from `ChartBuilder`, against the edges that the graph lists."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hyperdp as hd


@pytest.mark.parametrize("prune", [False, True])
def test_a_duration_models_path_lists_its_segments_and_frames(prune):
    rng = np.random.default_rng(0)
    ready = hd.semi_markov(*(rng.normal(size=x) for x in [(30, 3), (3, 3), (3, 6)]))
    graph = hd.prune(ready.graph, ready.weights, beam=5) if prune else ready.graph
    model = hd.Distribution(graph, **ready.tables)
    for path, wanted in zip(model.kbest(5), ready.kbest(5), strict=True):
        start, stop, state = wanted.segments.T
        assert_array_equal(path.items("begin"), np.c_[start, state])
        assert_array_equal(path.items(graph.items.end), np.c_[stop - 1, state])
        assert_array_equal(path.entries("emission"), np.c_[range(30), wanted.states])
        assert path.entries("duration").tolist() == sorted(np.c_[state, stop - start - 1].tolist())
        assert path.items("root").shape == (1, 0)
        assert path.node_labeling.tolist() == [node.label for node in path.nodes]
        assert path.labeling.tolist() == [edge.label for edge in path.edges]


def test_what_is_used_twice_has_two_rows():
    c = hd.ChartBuilder(np.array([10, 20, 30, 40]), np.arange(3))
    c.init(10)
    c.set_t(20, [10, 10], labels=[0, 1])
    c.set(30, [[20, 20]], labels=[2])
    c.set(40, [[30, 20]])
    model = hd.Distribution(c.finish(), scores=[0.0, 1.0, 0.5])
    best = model.best()
    assert best.items("item")[:, 0].tolist() == [10, 10, 10, 20, 20, 20, 30, 40]
    assert best.entries("scores")[:, 0].tolist() == [1, 1, 1, 2]
    assert best.node_labeling.tolist() == [10, 20, 30, 40]
    second = model.kbest(2)[1]
    assert second.entries("scores")[:, 0].tolist() == [0, 1, 1, 2]
    assert (second.labeling.tolist(), second.node_labeling.tolist()) == ([0, 1, 2, -1], [10, 20, 30, 40])


def test_a_batch_has_a_first_column_for_the_sequence():
    rng = np.random.default_rng(0)
    ready = hd.chain(rng.normal(size=(9, 3)), rng.normal(size=(3, 3)), lengths=[4, 0, 5])
    model = hd.Distribution(ready.batch.graph, lengths=[4, 0, 5], **ready.tables)
    wanted = np.c_[[0] * 4 + [2] * 5, [*range(4), *range(5)], ready.best().states]
    assert_array_equal(model.best().items("state"), wanted)
    assert_array_equal(model.best().entries("emission"), wanted)


def test_reading_a_path_does_not_number_the_graph():
    ready = hd.chain(np.zeros((50, 3)), np.zeros((3, 3)))
    path = hd.Distribution(ready.batch.graph, **ready.tables).best()
    assert len(path.items("state")) == len(path.entries("emission")) == len(path.labeling) - 1 == 50
    assert len(path.node_labeling) == 52
    assert "listing" not in vars(path.graph)


def test_an_unknown_name_is_refused_with_the_known_ones():
    ready = hd.chain(np.zeros((2, 3)), np.zeros((3, 3)))
    path = hd.best_path(ready.graph, ready.weights, hd.LogViterbi)
    with pytest.raises(hd.InputError, match="no grid of items is named 'V'; there are: start, state, root"):
        path.items("V")
    with pytest.raises(hd.InputError, match="there are: emission, transition"):
        path.entries("state")
