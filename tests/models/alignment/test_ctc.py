import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import Enumeration, entry


def enumerate_ctc(emission, target, blank=0):
    """Structures are tuples of tokens. From the end, a blank wins a tie, or else staying in a row."""
    tables = {"emission": np.asarray(emission, float)}
    T, V = tables["emission"].shape

    def spells(path):
        return [token for token, _ in itertools.groupby(path) if token != blank] == list(target)

    def preference(path):
        backwards = itertools.pairwise([blank, *path[::-1]])
        return [(token != later) + (token not in (later, blank)) for later, token in backwards]

    paths = sorted(filter(spells, itertools.product(range(V), repeat=T)), key=preference)
    return Enumeration(tables, {x: [entry(tables, "emission", *use) for use in enumerate(x)] for x in paths})


class TestCTC(DistributionContract):
    target, blank = (0, 2, 2), 1

    def build(self, emission):
        return hd.ctc(emission, self.target, blank=self.blank)

    def enumerate(self, emission):
        return enumerate_ctc(emission, self.target, self.blank)

    def tables(self, rng):
        return {"emission": rng.normal(size=(6, 3))}

    def structure(self, best):
        return tuple(best.tokens.tolist())

    def argument(self, structure):
        return np.array(structure)


def test_the_chart_is_proven_for_all_sizes():
    assert hd.ctc(np.zeros((6, 3)), [1, 2, 2]).batch.graph.is_proven


@pytest.mark.parametrize("padded", [False, True])
def test_a_ragged_batch_agrees_with_enumeration(padded):
    targets, lengths = [[1, 2, 2], [], [], [2], [1, 1], [1]], [6, 3, 0, 1, 2, 0]
    emission = np.random.default_rng(0).normal(size=(6, 6, 3))
    truths, expected = [], np.zeros_like(emission)
    for frames, own, target, length in zip(emission, expected, targets, lengths, strict=True):
        frames[length:] = np.nan
        truths.append(enumerate_ctc(frames[:length], target))
        own[:length] = truths[-1].marginals["emission"]
    if padded:
        rows = np.array([target + [-100] * (4 - len(target)) for target in targets])
        model = hd.ctc(emission, rows, lengths=lengths, target_lengths=[*map(len, targets)])
    else:
        model = hd.ctc(emission, targets, lengths=lengths)
    best = model.best(on_empty="skip")
    assert_close(model.loss(), [-truth.log_partition for truth in truths])
    assert best.tokens.tolist() == [[*(x.best or ()), *[-1] * 6][:6] for x in truths]
    assert best.segments[:, [0, 3]].tolist() == [[0, 1], [0, 2], [0, 2], [3, 2]]
    assert_close(model.log_prob(best), [truth.log_prob(truth.best) for truth in truths])
    assert_close(model.marginals(on_empty="skip").emission, expected)
    assert_close([model[b].loss() for b in range(6)], model.loss())
    assert model.count().tolist() == [len(truth.scores) for truth in truths]
    assert_close(model.entropy(on_empty="skip"), [model[b].entropy(on_empty="skip") for b in range(6)])
    assert_close(model.min_risk(on_empty="skip").score[0], model[0].min_risk().score)
    assert_close(model.max_marginals(on_empty="skip").emission[0], model[0].max_marginals().emission)
    for found in model.kbest(3) + model.sample(2, seed=0, on_empty="skip"):
        assert_close(model.log_prob(found)[:4], found.score[:4] + model.loss()[:4])
    with pytest.raises(hd.NoPathError, match=r"sequence 4 .* needs 3 frames"):
        model.best()


def test_losses_and_gradients_agree_with_torch():
    torch = pytest.importorskip("torch")
    rng, lengths, target_lengths = np.random.default_rng(0), [80, 55, 9, 70], [25, 0, 4, 11]
    logits, targets = (
        torch.tensor(rng.normal(0, 3, (4, 80, 6)), requires_grad=True),
        rng.integers(1, 6, (4, 25)),
    )
    emission = logits.log_softmax(-1)
    losses = torch.nn.functional.ctc_loss(
        emission.transpose(0, 1), torch.tensor(targets), lengths, target_lengths, reduction="none"
    )
    losses.sum().backward()
    emission = emission.detach().numpy()
    model = hd.ctc(emission, targets, lengths=lengths, target_lengths=target_lengths)
    posterior = model.marginals().emission
    assert_allclose(model.loss(), losses.detach(), rtol=1e-12)
    assert_allclose(np.exp(emission) * posterior.sum(-1, keepdims=True) - posterior, logits.grad, atol=1e-10)


def test_forced_alignment_gives_each_token_its_frames():
    best = hd.ctc(np.eye(3)[[1, 1, 2, 0, 2, 0]], [1, 2, 2]).best()
    assert best.positions.tolist() == [0, 0, 1, -1, 2, -1]
    assert best.segments.tolist() == [[0, 2, 1], [2, 3, 2], [4, 5, 2]]


@pytest.mark.parametrize("tokens", [[1, 2, 2, 0, 0, 0], [2, 1, 2, 0, 0, 0], [1, 2, 0, 2, 1, 0], [0] * 6])
def test_tokens_that_spell_something_else_have_no_probability(tokens):
    assert hd.ctc(np.zeros((6, 3)), [1, 2, 2]).log_prob(tokens) == -np.inf


def test_segments_of_a_batch_are_not_read_as_tokens():
    model = hd.ctc(np.zeros((1, 4, 3)), [[2]])
    with pytest.raises(hd.InputError, match="could be a token for each frame, or segments"):
        model.log_prob([[0, 0, 2, 2]])
    # One token has ten placements over four frames.
    assert_allclose(model.log_prob(states=[[0, 0, 2, 2]]), [-np.log(10)])
    assert_allclose(model.log_prob([[0, 2, 2, 0]]), [-np.log(10)])
    pair = hd.ctc(np.eye(5)[[[0, 1, 0, 0], [2, 2, 2, 2]]], [[1], [2]])
    with pytest.raises(hd.InputError, match="or segments"):
        pair.log_prob(pair.best().segments)


def test_tokens_given_as_states_have_a_gradient():
    torch = pytest.importorskip("torch")
    emission = torch.zeros((1, 4, 3), dtype=torch.float64, requires_grad=True)
    hd.ctc(emission, [[2]]).log_prob(states=[[0, 0, 2, 2]]).sum().backward()
    assert_allclose(emission.grad[0, :, 2], np.array([0, 0, 1, 1]) - np.array([4, 6, 6, 4]) / 10)


def test_divergence_needs_the_same_target():
    with pytest.raises(hd.InputError, match="same target"):
        hd.ctc(np.zeros((6, 3)), [1, 2, 2]).kl(hd.ctc(np.zeros((6, 3)), [1, 2, 1]))


def test_no_path_names_the_first_frame_that_nothing_reaches():
    emission = np.zeros((6, 3))
    emission[3] = -np.inf
    with pytest.raises(hd.NoPathError, match="position 3"):
        hd.ctc(emission, [1, 2, 2]).best()


@pytest.mark.parametrize(
    ("shape", "target", "options", "message"),
    [
        ((6,), [1], {}, "emission has shape"),
        ((6, 3), [1, 0], {}, r"target\[1\] is 0, the blank"),
        ((6, 3), [1, 3], {}, r"target\[1\] is 3"),
        ((6, 3), [1.5], {}, r"target\[0\] is 1.5"),
        ((6, 3), [[1]], {}, "target has shape"),
        ((6, 3), [1], {"blank": 3}, "blank is 3"),
        ((6, 3), [1], {"lengths": [6]}, "need a batch"),
        ((2, 6, 3), [1, 2], {}, "each of the 2 sequences"),
        ((2, 6, 3), [[1], [2]], {"lengths": [6, 7]}, r"lengths\[1\] is 7"),
        ((2, 6, 3), [[1, 2], [2]], {"target_lengths": [1, 2]}, r"target_lengths\[1\] is 2"),
    ],
)
def test_bad_arguments_are_refused_by_name(shape, target, options, message):
    with pytest.raises(hd.InputError, match=message):
        hd.ctc(np.zeros(shape), target, **options)


@pytest.mark.parametrize(("looks_up", "band"), [(True, None), (False, 1), (True, 1)])
def test_a_band_and_scores_that_are_looked_up_agree_with_enumeration(monkeypatch, looks_up, band):
    monkeypatch.setattr(sys.modules[hd.ctc.__module__], "_MOST_PAIRS", 0 if looks_up else np.inf)
    emission, target = np.random.default_rng(0).normal(size=(7, 3)), [1, 2, 2]
    free = enumerate_ctc(emission, target)

    def is_near(path):
        spelled = np.cumsum((np.diff(path, prepend=0) != 0) & (np.array(path) != 0))
        return band is None or (abs(spelled - np.arange(1, 8) * 3 / 7) <= band).all()

    truth = Enumeration({"emission": emission}, {x: y for x, y in free.factors.items() if is_near(x)})
    model = hd.ctc(emission, target, band=band)
    TestCTC().assert_agrees(model, truth)
    assert_close([model.log_prob(x) for x in free.factors], [truth.log_prob(x) for x in free.factors])
    batch = hd.ctc(np.stack([emission] * 2), [[2], target], band=band, lengths=[3, 7])
    assert batch.best()[1].positions.tolist() == model.best().positions.tolist()
    assert_close(batch.loss(), [batch[0].loss(), model.loss()])
    assert "<svg" in model.draw().svg()
