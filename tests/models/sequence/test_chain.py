import math

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GaussianHMM
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hyperdp as hd
from tests.models.oracles import enumerate_chain
from tests.models.sequence_contract import SequenceContract


def six_places(value):
    return pytest.approx(np.asarray(value), abs=1e-6)


class TestChain(SequenceContract):
    def build(self, space="log", **tables):
        return hd.chain(**tables, space=space)

    def enumerate(self, **tables):
        return enumerate_chain(**tables)

    def tables(self, rng, T=5, N=3):
        shapes = {"emission": (T, N), "transition": (N, N), "initial": N, "final": N}
        return {name: rng.normal(size=shape) for name, shape in shapes.items()}

    def structure(self, best):
        return tuple(best.states.tolist())

    def argument(self, structure):
        return np.array(structure)


@pytest.mark.parametrize("N", [2, 4, 17, 64])
def test_a_long_ragged_batch_agrees_with_hmmlearn(N):
    rng, lengths = np.random.default_rng(N), [700, 1, 250, 33]
    peer = GaussianHMM(N, init_params="", params="st", n_iter=1)
    peer.startprob_, peer.transmat_ = rng.dirichlet(np.ones(N)), rng.dirichlet(np.ones(N), N)
    peer.means_, peer.covars_ = rng.normal(size=(N, 1)), np.ones((N, 1))
    signal = rng.normal(0, 2, (sum(lengths), 1))
    emission = stats.norm.pdf(signal, peer.means_.T)
    model = hd.chain(emission, peer.transmat_, peer.startprob_, lengths=lengths, space="probability")
    best, marginals = model.best(), model.marginals()

    score, states = peer.decode(signal, lengths)
    assert best.score.sum() == pytest.approx(score, rel=1e-12)
    assert_array_equal(best.states, states)
    assert model.log_partition().sum() == pytest.approx(peer.score(signal, lengths), rel=1e-12)
    assert_allclose(marginals.emission, peer.predict_proba(signal, lengths), atol=1e-10)
    peer.fit(signal, lengths)
    counts = marginals.transition
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), peer.transmat_, atol=1e-9)
    assert_allclose(marginals.initial / len(lengths), peer.startprob_, atol=1e-9)


def test_segments_are_the_maximal_runs():
    best = hd.chain(np.eye(3)[[2, 2, 0, 1, 1, 1]], np.zeros((3, 3))).best()
    assert best.segments.tolist() == [[0, 2, 2], [2, 3, 0], [3, 6, 1]]


def test_data_frames_align_by_label():
    rng, names = np.random.default_rng(0), ["D", "N", "V"]
    emission = pd.DataFrame(rng.normal(size=(5, 3)), columns=names)
    transition = pd.DataFrame(rng.normal(size=(3, 3)), index=names, columns=names)
    initial = pd.Series(rng.normal(size=3), index=names)
    truth = enumerate_chain(emission=emission, transition=transition, initial=initial)
    model = hd.chain(emission, transition.loc[["V", "D", "N"], ["N", "V", "D"]], initial[::-1])
    assert model.log_partition() == pytest.approx(truth.log_partition)
    assert tuple(model.best().states) == truth.best
    with pytest.raises(ValueError, match="transition"):
        hd.chain(emission, transition.rename(index={"V": "X"})).best()


def test_a_dead_end_gives_no_path_and_no_finite_score():
    model = hd.chain([[-1, -1], [-inf, -2], [-1, -1]], [[-1, -inf], [-1, -1]], [0, -inf])
    assert model.log_partition() == model.log_prob([0, 1, 1]) == -inf
    assert (model.kbest(3), model.count()) == ([], 0)
    for query in (model.best, model.marginals, lambda: model.sample(1)):
        with pytest.raises(hd.NoPathError, match=r"(position|frame) 1\b"):
            query()


def test_an_impossible_sequence_adds_nothing_to_the_counts_of_its_batch():
    emission = [[-1, -inf], [-1, -2], [-inf, -1], [-1, -inf], [-2, -inf]]
    model = hd.chain(emission, [[-0.5, -1], [-inf, 0]], [0, -inf], [-inf, 0], lengths=[3, 2])
    assert model.count().tolist() == [2, 0]
    assert model.log_partition() == six_places([-4.025923, -inf])
    assert (model[0].best().score, model[0].best().states.tolist()) == (-4.5, [0, 0, 1])
    assert model.marginals(on_empty="skip").transition == six_places([[0.622459, 1], [0, 0.377541]])


def test_kbest_stops_when_the_paths_run_out():
    found = hd.chain([[0, 0], [0, 0.25]], [[0, -inf], [-0.5, 0]], [0, -1]).kbest(6)
    assert [(x.states.tolist(), x.score) for x in found] == [([0, 0], 0), ([1, 1], -0.75), ([1, 0], -1.5)]


def test_a_missing_observation_is_a_frame_of_zeros():
    model = hd.chain([[1, 0], [0, 0], [0, 3]], **TWO_STATES)
    assert (model.count(), model.best().score) == (8, 4)
    assert model.log_partition() == six_places(5.013441)


@pytest.mark.parametrize(
    ("T", "N", "log_z", "chance"), [(6, 3, 9.308668, 0.576117), (100_000, 64, 418537.714901, 0.041363)]
)
def test_independent_frames_agree_with_the_closed_form(T, N, log_z, chance):
    states = np.arange(T) % N
    model = hd.chain(np.eye(N)[states], np.zeros((N, N)))
    best, marginals = model.best(), model.marginals()
    assert marginals.log_partition == six_places(log_z)
    assert (best.score, best.states.tolist()) == (T, states.tolist())
    assert_allclose(marginals.emission[np.arange(T), states], chance, atol=1e-6)
    assert marginals.transition.sum() == six_places(T - 1)


@pytest.mark.parametrize(("T", "log_z", "score"), [(10, -12.016298, -12.75), (2000, -2376.005029, -2500.25)])
def test_a_long_sequence_does_not_underflow(T, log_z, score):
    model = hd.chain([[-1, -2]] * T, [[-0.25, -1.5], [-1, -0.5]], [-0.5, -1])
    best = model.best()
    assert model.log_partition() == six_places(log_z)
    assert (best.score, best.states.tolist()) == (score, [0] * T)
    assert_allclose(model.marginals().emission.sum(axis=1), 1, rtol=1e-12)


def test_a_path_far_behind_for_long_can_still_win():
    # Scaling each frame by its total would round state 1 to zero long before it overtakes.
    emission = [[0, -50]] * 100 + [[-50, 0]] * 100 + [[-1, 0]]
    model = hd.chain(emission, [[0, -inf], [-inf, 0]])
    assert model.log_partition() == pytest.approx(-5000 + math.log1p(math.exp(-1)), abs=1e-9)
    assert_allclose(model.marginals().emission[:, 1], 1 / (1 + math.exp(-1)), rtol=1e-9)


def test_a_score_just_above_the_mask_is_allowed():
    model = hd.chain([[0, -inf], [-inf, 0]], [[0, -9e14], [0, 0]])
    assert model.best().score == -9e14
    assert model.log_partition() == pytest.approx(-9e14, rel=1e-15)
    assert_allclose(model.marginals().transition, [[0, 1], [0, 0]], atol=1e-12)


def test_the_gradient_is_zero_at_forbidden_entries():
    transition = np.array([[-1, -0.5, -inf], [-inf, -1, -0.5], [-inf, -inf, 0]])
    model = hd.chain([[0, 1, 2], [1, 0, 2], [0, 0.5, 1]], transition, [0, -inf, -inf])
    best, marginals = model.best(), model.marginals()
    assert model.log_partition() == six_places(1.006409)
    assert (best.score, best.states.tolist()) == (0, [0, 0, 1])
    assert marginals.emission == six_places([[1, 0, 0], [0.5, 0.5, 0], [0.134471, 0.5, 0.365529]])
    assert marginals.initial == six_places([1, 0, 0])
    assert marginals.transition == six_places([[0.634471, 0.865529, 0], [0, 0.134471, 0.365529], [0, 0, 0]])
    assert_array_equal(marginals.transition[transition == -inf], 0)


TWO_STATES = {"transition": [[0.5, -1], [-2, 1]], "initial": [0, -1]}
THREE_FRAMES = [[1, 0], [0, 2], [0.5, 0]]


def test_length_one_is_the_same_alone_and_padded():
    alone = hd.chain([[0.5, 2]], **TWO_STATES)
    assert alone.log_partition() == six_places(1.474077)
    assert alone.log_prob(alone.best()) == six_places(-0.474077)
    assert_array_equal(alone.marginals().transition, 0)

    batch = hd.chain([THREE_FRAMES, [[0.5, 2], [9, 9], [9, 9]]], **TWO_STATES, lengths=[3, 1])
    best = batch.best()
    assert batch.log_partition() == six_places([4.050974, 1.474077])
    assert (best.score.tolist(), best.states.tolist()) == ([3, 1], [[0, 1, 1], [1, -1, -1]])
    assert batch.log_prob(best.states)[1] == six_places(-0.474077)


def test_length_zero_in_a_batch_reads_no_padding():
    batch = hd.chain([THREE_FRAMES, [[9, 9]] * 3], **TWO_STATES, lengths=[3, 0])
    best, marginals = batch.best(), batch.marginals()
    assert batch.log_partition() == six_places([4.050974, 0])
    assert (best.score.tolist(), best.states.tolist()) == ([3, 0], [[0, 1, 1], [-1, -1, -1]])
    assert_array_equal(marginals.emission[1], 0)
    assert_allclose(marginals.initial, hd.chain(THREE_FRAMES, **TWO_STATES).marginals().initial)


@pytest.mark.parametrize("samples", [0, 1, 2, 3, 20])
@pytest.mark.parametrize("frames", [2, 3, 4])
def test_log_prob_reads_rows_of_sampled_states(frames, samples):
    rng = np.random.default_rng(0)
    model = hd.chain(rng.normal(size=(frames, 3)), rng.normal(size=(3, 3)))
    drawn = model.sample(samples, seed=0)
    assert_allclose(model.log_prob(drawn.states), drawn.score - model.log_partition(), strict=True)


def test_rows_that_tile_three_frames_are_segments():
    rng = np.random.default_rng(0)
    model = hd.chain(rng.normal(size=(3, 4)), rng.normal(size=(4, 4)))
    assert model.log_prob(segments=[[0, 1, 2], [1, 3, 0]]) == model.log_prob([2, 0, 0])
    with pytest.raises(hd.InputError, match=r"segments\[1\]"):
        model.log_prob(np.array([[0, 1, 2], [1, 4, 0]]))


def test_more_states_than_a_byte_holds():
    initial, emission = np.full(300, -1.0), np.zeros((2, 300))
    initial[299], emission[1, 257] = 0, 2
    model = hd.chain(emission, np.zeros((300, 300)), initial)
    assert model.log_partition() == six_places(10.434349)
    assert model.best().states.tolist() == [299, 257]


@pytest.mark.parametrize("gold_type", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("score_type", [np.int8, np.int32, np.int64])
def test_integer_arrays_do_not_wrap_round(score_type, gold_type):
    tables = [[100, 99], [100, 101], [100, 98]], [[0, -2], [-1, 1]], [0, -1]
    model = hd.chain(*(np.array(table, score_type) for table in tables))
    best = model.best()
    assert model.log_partition() == six_places(300.730175)
    assert (best.score, best.states.tolist()) == (300, [0, 0, 0])
    assert model.log_prob(np.array([0, 1, 1], gold_type)) == six_places(-2.730175)
