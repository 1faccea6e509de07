"""Each model once, against enumeration or a closed form. `.ci/platforms` runs this on other systems.

It needs nothing but hyperdp's own dependencies and pytest.
"""

import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp

import hyperdp as hd

FRAMES, STATES = 5, 3
RNG = np.random.default_rng(0)
EMISSION, TRANSITION = RNG.normal(size=(FRAMES, STATES)), RNG.normal(size=(STATES, STATES))
DURATION = RNG.normal(size=(STATES, FRAMES))
PATHS = np.array(list(itertools.product(range(STATES), repeat=FRAMES)))
EMITTED = EMISSION[np.arange(FRAMES), PATHS].sum(axis=1)
CHAIN_SCORES = EMITTED + TRANSITION[PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1)


def runs(path):
    return [(state, len(list(frames))) for state, frames in itertools.groupby(path)]


def assert_enumerates(model, scores):
    """`scores` has one for each of `PATHS`."""
    total = logsumexp(scores)
    posterior = np.tensordot(np.exp(scores - total), np.eye(STATES)[PATHS], 1)
    assert model.log_partition() == pytest.approx(total, abs=1e-10)
    assert model.best().score == pytest.approx(scores.max(), abs=1e-10)
    assert model.marginals().emission == pytest.approx(posterior, abs=1e-10)


def test_a_chain_agrees_with_enumeration():
    model = hd.chain(EMISSION, TRANSITION)
    assert_enumerates(model, CHAIN_SCORES)
    assert [path.score for path in model.kbest(4)] == pytest.approx(sorted(CHAIN_SCORES)[:-5:-1])


def test_a_batch_of_wide_chains_agrees_with_the_forward_algorithm():
    rng = np.random.default_rng(1)
    emission, transition = rng.normal(size=(4, 200, 37)), rng.normal(size=(37, 37))
    forward = emission[:, 0]
    for frame in range(1, 200):
        forward = logsumexp(forward[:, :, None] + transition, axis=1) + emission[:, frame]
    assert hd.chain(emission, transition).log_partition() == pytest.approx(logsumexp(forward, axis=1))


def test_a_duration_model_agrees_with_enumeration():
    transition = np.where(np.eye(STATES), -np.inf, TRANSITION)
    scores = EMITTED + [
        sum(DURATION[state, length - 1] for state, length in segments)
        + sum(transition[a, b] for (a, _), (b, _) in itertools.pairwise(segments))
        for segments in map(runs, PATHS)
    ]
    assert_enumerates(hd.semi_markov(EMISSION, transition, DURATION), scores)


def test_a_constrained_chain_agrees_with_enumeration():
    model = hd.constrain(hd.chain(EMISSION, TRANSITION), hd.Automaton.exactly(2))
    assert_enumerates(model, np.where([len(runs(path)) == 2 for path in PATHS], CHAIN_SCORES, -np.inf))


def test_ctc_agrees_with_enumeration():
    spells = [[token for token, _ in runs(path) if token] == [1, 2] for path in PATHS]
    assert_enumerates(hd.ctc(EMISSION, [1, 2]), np.where(spells, EMITTED, -np.inf))


def test_a_stream_is_decoded_to_the_best_path():
    decoder = hd.OnlineDecoder(TRANSITION)
    parts = [decoder.feed(EMISSION[:2]), decoder.feed(EMISSION[2:]), decoder.finish()]
    assert np.concatenate([part.states for part in parts]).tolist() == PATHS[CHAIN_SCORES.argmax()].tolist()
    assert decoder.log_likelihood == pytest.approx(logsumexp(CHAIN_SCORES))


def test_alignment_finds_the_edit_distance():
    assert hd.alignment("kitten", "sitting").best().score == -3


def test_cky_counts_the_labelled_binary_trees():
    catalan, spans = 14, 9
    assert hd.cky(np.zeros((5, 5, 2))).log_partition() == pytest.approx(math.log(catalan * 2**spans))


def test_eisner_counts_the_projective_trees():
    words = 5
    trees = math.comb(3 * words - 2, words - 1) / words
    assert hd.eisner(np.zeros((words + 1, words + 1))).log_partition() == pytest.approx(math.log(trees))


def test_sparse_and_dense_grammars_sum_over_the_parses():
    expected = math.log(14 * 0.4**4 * 0.6**5)
    grammar = hd.Grammar([("S", ["S", "S"], math.log(0.4)), ("S", [hd.Word("a")], math.log(0.6))])
    assert hd.pcfg(grammar, ["a"] * 5).log_partition() == pytest.approx(expected)
    assert hd.pcfg(np.log([[[0.4]]]), np.log([[0.6]] * 5), [0.0]).log_partition() == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [hd.HMM, hd.HSMM])
def test_a_fit_finds_two_levels_and_is_saved(estimator, tmp_path):
    rng = np.random.default_rng(2)
    truth = np.repeat([0, 1] * 5, 8 + rng.poisson(8, 10))
    signal = rng.normal(10.0 * truth)
    estimator(2, random_state=0).fit(signal).save(tmp_path / "model.npz")
    states = estimator.load(tmp_path / "model.npz").predict(signal)
    assert (states != states[0]).tolist() == truth.tolist()


def test_a_lattice_is_drawn_with_its_legend_in_each_format():
    drawing = hd.chain([[0.9, 0.1]], np.ones((2, 2)), space="probability").draw(states=["naïve", "sun"])
    for text in "naïve", "0.90", "best path":
        assert f">{text}</text>" in drawing.svg()
    assert drawing.pipe("png").startswith(b"\x89PNG")
    assert drawing.pipe("pdf").startswith(b"%PDF")
