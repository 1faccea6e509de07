import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd

BUILDS = {
    "chain": lambda emission, **options: hd.chain(emission, np.zeros((5, 5)), **options),
    "semi_markov": lambda emission, **options: hd.semi_markov(
        emission, np.where(np.eye(5), -np.inf, 0), np.zeros((5, 4)), **options
    ),
    "constrained": lambda emission, **options: hd.constrain(
        BUILDS["chain"](emission, **options), hd.Automaton.at_most(4)
    ),
}
each_model = pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)

EMISSION = np.full((2, 4, 5), -5.0)
EMISSION[0, :, 1] = EMISSION[1, :, 2] = 0
BOTH = np.array([[0, 0, 4, 1], [1, 0, 4, 2]])
BEST = -4 * np.log(1 + 4 * np.exp(-5))
"""All moves score 0, so the frames are independent. As states, `BOTH` misses three frames of each row."""


@each_model
def test_the_keyword_says_how_an_array_is_read(build):
    model = build(EMISSION)
    assert model.best().segments.tolist() == BOTH.tolist()
    assert_allclose(model.log_prob(segments=BOTH), [BEST, BEST])
    assert_allclose(model.log_prob(states=BOTH), [BEST - 15, BEST - 15])


@each_model
@pytest.mark.parametrize(
    ("emission", "array"),
    [(EMISSION, BOTH), (EMISSION[0], BOTH), (EMISSION[0, :3], [[0, 1, 2], [1, 3, 0]])],
    ids=["batch", "samples", "three frames"],
)
def test_a_bare_array_that_is_valid_both_ways_is_refused(build, emission, array):
    with pytest.raises(hd.InputError, match=r"valid both.*states=.*segments="):
        build(emission).log_prob(array)


@each_model
def test_a_bare_array_that_is_valid_one_way_is_read_that_way(build):
    assert_allclose(build(EMISSION).log_prob([[1] * 4, [2] * 4]), [BEST, BEST])
    narrow = hd.chain(EMISSION[..., :3], np.zeros((3, 3)))  # it has no state 4
    assert_allclose(narrow.log_prob(BOTH), [-4 * np.log(1 + 2 * np.exp(-5))] * 2)


@each_model
@pytest.mark.parametrize("frames", [2, 3, 4])
@pytest.mark.parametrize("form", ["states", "segments"])
def test_either_array_of_any_result_has_its_probability(build, frames, form):
    emission = np.random.default_rng(0).normal(size=(2, frames, 5))
    one, padded = build(emission[0]), build(emission, lengths=[frames, 1])
    packed = build(emission.reshape(-1, 5), lengths=[frames + 1, frames - 1])
    for model, result in (one, one.sample(3, seed=0)), *((x, x.best()) for x in (one, padded, packed)):
        found = model.log_prob(**{form: getattr(result, form).tolist()})
        assert_allclose(found, result.score - model.log_partition(), strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"states": [0] * 4, "segments": [[0, 4, 0]]}, "exactly one"),
        ({"states": [[0, 4, 0]]}, r"states has shape \(1, 3\)"),
        ({"segments": [0, 0, 0, 0]}, r"segments has shape \(4,\)"),
        ({"segments": [[7, 0, 4, 0]]}, "samples numbered from 0"),
        ({"segments": []}, "cover 0 frames"),
    ],
)
def test_a_named_array_is_never_read_the_other_way(arguments, message):
    with pytest.raises(hd.InputError, match=message):
        BUILDS["chain"](EMISSION[0]).log_prob(**arguments)


def gradient_of(form):
    states = BOTH if form == "states" else [[1] * 4, [2] * 4]
    return np.eye(5)[states] - np.exp(EMISSION + BEST / 4)


@each_model
@pytest.mark.parametrize(("form", "expected"), [("segments", BEST), ("states", BEST - 15)])
def test_the_keywords_serve_torch_tensors(build, form, expected):
    torch = pytest.importorskip("torch")
    for array in BOTH, torch.tensor(BOTH):
        emission = torch.tensor(EMISSION, requires_grad=True)
        found = build(emission).log_prob(**{form: array})
        found.sum().backward()
        assert_allclose(found.detach(), [expected] * 2)
        assert_allclose(emission.grad, gradient_of(form), atol=1e-12)
        with pytest.raises(hd.InputError, match="valid both"):
            build(emission).log_prob(array)


@pytest.mark.parametrize(("form", "expected"), [("segments", BEST), ("states", BEST - 15)])
def test_the_keywords_serve_traced_jax_arrays(form, expected):
    jax = pytest.importorskip("jax")

    def total(emission, array):
        return BUILDS["chain"](emission).log_prob(**{form: array}).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(EMISSION, BOTH)
    assert_allclose(value, 2 * expected, rtol=1e-6)
    assert_allclose(gradient, gradient_of(form), atol=1e-6)


def test_traced_rows_of_states_over_three_frames_give_a_value_each():
    jax = pytest.importorskip("jax")
    log_prob = jax.jit(lambda emission, rows: BUILDS["chain"](emission).log_prob(states=rows))
    found = log_prob(EMISSION[0, :3], np.array([[0, 1, 2], [1, 3, 0]]))
    assert_allclose(found, [0.75 * BEST - 10] * 2, rtol=1e-6)
