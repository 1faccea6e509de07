"""The part-of-speech example of PyDecode's tutorial, and the faults that PyDecode had."""

import numpy as np
import pytest

import hyperdp as hd

# Tags: START, D, N, V, END.
MOVES = np.array([[0, 4, 3, 3, 0], [0, 1, 8, 1, 0], [0, 1, 1, 6, 2], [0, 4, 3, 2, 1], [0, 0, 0, 0, 10]]) / 10
WORDS = {"the": [8, 1, 1], "dog": [1, 8, 1], "walked": [0, 0, 10], "in": [10, 0, 0], "park": [0, 1, 9]}
SENTENCE = ["the", "dog", "walked", "in", "the", "park"]


@pytest.fixture(scope="module")
def tagger():
    seen = np.array([[10, 0, 0, 0, 0], *([0, *WORDS[word], 0] for word in SENTENCE), [0, 0, 0, 0, 10]]) / 10
    items, outputs = np.arange(40).reshape(8, 5), np.arange(200).reshape(8, 5, 5)
    allowed = [[0], *[range(1, 4)] * 6, [4]]
    c = hd.ChartBuilder(items, outputs)
    c.init(items[0, allowed[0]])
    for i in range(1, 8):
        for tag in allowed[i]:
            c.set_t(items[i, tag], items[i - 1, allowed[i - 1]], labels=outputs[i, tag, allowed[i - 1]])
    graph = c.finish()
    return graph, hd.transform(graph, seen[:, :, None] * MOVES.T)


def test_the_tagger_finds_the_best_tags(tagger):
    graph, weights = tagger
    assert (len(graph.nodes), len(graph.edges), graph.root.id) == (20, 51, 19)
    path = hd.best_path(graph, weights, weight_type=hd.Viterbi)
    assert (path.node_labeling % 5).tolist() == [0, 1, 2, 3, 1, 2, 3, 4]
    assert path.score == pytest.approx(2.1233664e-4, rel=1e-12)


def test_marginals_are_indexed_by_node(tagger):
    graph, weights = tagger
    inside = hd.inside(graph, weights, weight_type=hd.Real)
    assert inside[graph.root.id] == pytest.approx(3.5005824e-4, rel=1e-12)
    posterior = hd.marginals(graph, weights, weight_type=hd.Real, inside_chart=inside) / inside[-1]
    expected = [
        [0.950933, 0.014052, 0.035015],
        [0.003609, 0.987791, 0.008600],
        [0, 0, 1],
        [1, 0, 0],
        [0.297619, 0.666667, 0.035714],
        [0, 0.223214, 0.776786],
    ]
    np.testing.assert_allclose(posterior[1:-1].reshape(6, 3), expected, atol=1e-6)


def test_the_semiring_has_no_default(tagger):
    with pytest.raises(hd.InputError, match="weight_type="):
        hd.best_path(*tagger)
    with pytest.raises(hd.InputError, match="selects none"):
        hd.best_path(*tagger, weight_type=hd.Real)


def test_weights_of_any_dtype_and_strides_read_alike(tagger):
    graph, _ = tagger
    weights = np.arange(102) % 7
    expected = hd.inside(graph, weights[::2].astype(float), weight_type=hd.Real)
    for kind in (np.int8, np.int64, np.float16, np.float32, ">f8"):
        np.testing.assert_array_equal(
            hd.inside(graph, weights.astype(kind)[::2], weight_type=hd.Real), expected
        )


@pytest.mark.parametrize(
    ("weights", "ring", "message"),
    [
        (np.ones(50), hd.Real, r"shape \(50,\).*must be \(51,\)"),
        (np.r_[np.ones(50), np.nan], hd.Log, r"weights\[50\] is nan"),
        (np.r_[np.ones(50), np.inf], hd.LogViterbi, r"weights\[50\] is inf"),
        (np.r_[-1, np.ones(50)], hd.Viterbi, r"weights\[0\] is -1.0.*use LogViterbi"),
        (np.r_[0.5, np.ones(50)], hd.Counting, "whole number"),
        (np.r_[2, np.ones(50)], hd.Boolean, "True, False"),
    ],
)
def test_bad_weights_are_refused(tagger, weights, ring, message):
    with pytest.raises(hd.InputError, match=message):
        hd.inside(tagger[0], weights, weight_type=ring)


def test_weights_follow_a_change_of_the_scores(tagger):
    graph, scores = tagger[0], np.ones((8, 5, 5))
    weights = hd.transform(graph, scores, weight_type=hd.Real)
    assert hd.inside(graph, weights)[-1] == 3**6
    scores *= 2
    assert hd.inside(graph, weights)[-1] == 3**6 * 2**7
    scores[3, 1, 2] = np.nan
    with pytest.raises(hd.InputError, match=r"scores\[3, 1, 2\] is nan"):
        hd.inside(graph, weights)


def test_counts_do_not_wrap_round():
    model = hd.chain(np.zeros((70, 2)), np.zeros((2, 2)))
    assert hd.inside(model.graph, np.ones(len(model.graph.edges)), weight_type=hd.Counting)[-1] == 2**70


def test_a_tail_used_twice_counts_twice():
    c = hd.ChartBuilder(np.arange(3), np.arange(2))
    c.init(0)
    c.set_t(1, 0, labels=0)
    c.set_t(2, 1, 1, labels=1)
    graph = c.finish()
    weights = hd.transform(graph, [0.2, 0.5])
    assert hd.inside(graph, weights, weight_type=hd.Real)[2] == pytest.approx(0.02)
    assert hd.outside(graph, weights, weight_type=hd.Real)[1] == pytest.approx(0.2)
    assert hd.score(hd.best_path(graph, weights, hd.Viterbi), weights, hd.Real) == pytest.approx(0.02)


def test_an_unlabelled_edge_weighs_one():
    c = hd.ChartBuilder(np.arange(3), np.arange(1))
    c.init(0)
    c.set_t(1, 0, labels=0)
    c.set_t(2, 1)
    graph = c.finish()
    assert hd.inside(graph, hd.transform(graph, [0.25]), weight_type=hd.Real)[2] == 0.25


def test_probabilities_that_underflow_still_give_the_best_path():
    rng = np.random.default_rng(0)
    model = hd.chain(np.log(rng.random((2000, 3)) / 100), np.log(rng.random((3, 3))))
    weights = hd.transform(model.graph, {name: np.exp(table) for name, table in model.tables.items()})
    path = hd.best_path(model.graph, weights, weight_type=hd.Viterbi)
    assert [
        model.graph.items.locate(item)[1][1] for item in path.node_labeling[1:-1]
    ] == model.best().states.tolist()


def test_no_path_names_the_first_item_that_nothing_reaches(tagger):
    graph, scores = tagger[0], np.ones((8, 5, 5))
    scores[3] = 0
    with pytest.raises(hd.NoPathError, match="nothing reaches item 16"):
        hd.best_path(graph, hd.transform(graph, scores), weight_type=hd.Viterbi)


@pytest.mark.parametrize("weights", [[2**63 + 1, 1], [2**53 + 1, 1.0], [3**90, 2]])
def test_counts_in_a_list_stay_exact(weights):
    c = hd.ChartBuilder(np.arange(2), np.arange(2))
    c.init(0)
    c.set_t(1, [0, 0], labels=[0, 1])
    graph = c.finish()
    for given in (weights, hd.transform(graph, weights)):
        assert hd.inside(graph, given, weight_type=hd.Counting)[1] == weights[0] + int(weights[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_infinity_is_refused_in_a_narrow_float(kind):
    emission = np.zeros((3, 2), kind)
    model = hd.chain(emission, np.zeros((2, 2)))
    assert model.count() == 8
    emission[1, 1] = np.inf
    with pytest.raises(hd.InputError, match=r"emission\[1, 1\] is inf"):
        model.log_partition()
