"""Indexing the result for a batch gives the result for that sequence alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hyperdp as hd


def real(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


LENGTHS = [4, 2, 3]
BATCHES = {
    "chain": (lambda: hd.chain(real(3, 4, 2), real(2, 2), lengths=LENGTHS), ["states", "segments"]),
    "packed": (
        lambda: hd.semi_markov(real(9, 2), real(2, 2), real(2, 2), lengths=LENGTHS),
        ["states", "segments"],
    ),
    "constrained": (lambda: hd.constrain(BATCHES["packed"][0](), hd.Automaton.at_most(2)), ["segments"]),
    "eisner": (lambda: hd.eisner(real(3, 5, 5, 2), labelled=True, lengths=LENGTHS), ["heads", "labels"]),
    "cky": (lambda: hd.cky(real(3, 4, 4, 2), lengths=LENGTHS), ["spans"]),
    "ctc": (
        lambda: hd.ctc(real(3, 4, 3), [[1, 2], [1], []], lengths=LENGTHS),
        ["tokens", "positions", "segments"],
    ),
    "alignment": (lambda: hd.alignment(real(3, 4, 4), lengths=[[4, 3], [2, 4], [1, 1]]), ["columns"]),
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_sequence_of_a_result_is_the_result_of_that_sequence(name):
    batch, fields = BATCHES[name][0](), BATCHES[name][1]
    for k, (own, second) in enumerate(zip(batch.best(), batch.kbest(2)[-1], strict=True)):
        alone = batch[k].best()
        assert own.score == pytest.approx(alone.score)
        for field in fields:
            assert_array_equal(getattr(own, field), getattr(alone, field))
        assert batch[k].log_prob(second) == pytest.approx(second.score - batch[k].log_partition())
    assert k == 2
    assert batch.best()[-1].score == own.score


@pytest.mark.parametrize("name", BATCHES)
def test_samples_come_apart_too_and_one_result_does_not(name):
    model = BATCHES[name][0]()[0]
    drawn = model.sample(4, seed=0)
    assert [model.log_prob(x) for x in drawn] == pytest.approx(model.log_prob(drawn))
    with pytest.raises(hd.InputError, match="cannot be indexed"):
        model.best()[0]
    with pytest.raises(IndexError):
        drawn[4]
