"""Models on JAX arrays, and the faults of other libraries through both bridges."""

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

jax = pytest.importorskip("jax")


@pytest.fixture(autouse=True)
def float64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("name", MODELS)
def test_compiled_gradients_agree_with_finite_differences(name):
    build, tables = MODELS[name][0], tables_of(name)
    best, rng = build(*tables).best(), np.random.default_rng(1)
    steps = [1e-6 * rng.normal(size=x.shape) for x in tables]

    def value(*tables):
        model = build(*tables)
        parts = model.log_partition(), model.entropy(), model.log_prob(best), model.best().score
        return sum(((k + part) ** 2).sum() for k, part in zip(np.arange(4.0), parts, strict=True))

    found, gradients = jax.jit(jax.value_and_grad(value, range(len(tables))))(*tables)
    ahead, behind = (value(*(x + sign * h for x, h in zip(tables, steps, strict=True))) for sign in (1, -1))
    assert_allclose(found, value(*tables), rtol=1e-12)
    assert_allclose(sum(map(np.vdot, gradients, steps)), (ahead - behind) / 2, rtol=1e-6)


def test_vmap_traces_lengths_and_labels_and_keeps_the_dtype():
    rng = np.random.default_rng(0)
    emission, transition = rng.normal(size=(2, 2, 4, 3)).astype("f"), rng.normal(size=(3, 3)).astype("f")
    lengths, tags = np.array([[4, 2], [1, 3]]), rng.integers(3, size=(2, 2, 4))

    def queries(emission, lengths, tags):
        model = hd.chain(emission, transition, lengths=lengths)
        return model.log_prob(tags), model.marginals().transition

    for k, found in enumerate(zip(*jax.jit(jax.vmap(queries))(emission, lengths, tags), strict=True)):
        for ours, exact in zip(found, queries(emission[k], lengths[k], tags[k]), strict=True):
            assert ours.dtype == np.float32
            assert_allclose(ours, exact, rtol=1e-6)


@pytest.mark.parametrize("blank", [0, 1])
def test_a_traced_target_and_list_of_lengths_serve_any_blank(blank):
    emission, target = np.random.default_rng(0).normal(size=(2, 4, 4)), np.array([[3, 2], [2, 3]])

    def posterior(emission, target, lengths):
        return hd.ctc(emission, target, blank=blank, lengths=lengths).marginals().emission

    assert_allclose(jax.jit(posterior)(emission, target, [4, 3]), posterior(emission, target, [4, 3]))


def test_the_hessian_is_the_covariance_of_the_states():
    emission, transition = jax.numpy.array([[0.3, -0.2]]), np.zeros((2, 2))
    hessian = jax.jacrev(jax.grad(lambda x: hd.chain(x, transition).log_partition()))(emission)
    p = np.exp([0.3, -0.2]) / np.exp([0.3, -0.2]).sum()
    assert_allclose(hessian[0, :, 0], np.diag(p) - np.outer(p, p))


@pytest.fixture(params=["jax", "torch"])
def differentiated(request):
    """The log partition of a chain, and the gradient of its sum for each table."""

    def by_jax(*tables, **options):
        value, back = jax.vjp(lambda *x: hd.chain(*x, **options).log_partition(), *map(np.array, tables))
        return value, *back(np.ones_like(value))

    def by_torch(*tables, **options):
        torch = pytest.importorskip("torch")
        tensors = [torch.tensor(np.array(x), requires_grad=True) for x in tables]
        value = hd.chain(*tensors, **options).log_partition()
        return value.detach(), *torch.autograd.grad(value.sum(), tensors)

    return by_jax if request.param == "jax" else by_torch


def test_a_cell_that_nothing_reaches_passes_no_nan(differentiated):
    moves = [[-1, -0.5, -inf], [-inf, -1, -0.5], [-inf, -inf, 0]]
    value, emission, transition, initial = differentiated(
        [[0, 1, 2], [1, 0, 2], [0, 0.5, 1]], moves, [0, -inf, -inf]
    )
    assert_allclose(value, 1.006409, atol=1e-6)
    assert_allclose(emission, [[1, 0, 0], [0.5, 0.5, 0], [0.134471, 0.5, 0.365529]], rtol=1e-5)
    assert_allclose(transition, [[0.634471, 0.865529, 0], [0, 0.134471, 0.365529], [0, 0, 0]], rtol=1e-5)
    assert_allclose(initial, [1, 0, 0])


TABLES = [[0.5, -1], [-2, 1]], [0.0, -1]


@pytest.mark.parametrize(("length", "expected"), [(1, 1.474077), (0, 0)])
def test_a_short_sequence_reads_no_padding(differentiated, length, expected):
    scores = [[[1, 0], [0, 2], [0.5, 0]], [[0.5, 2], [9, 9], [9, 9]]]
    value, emission, transition, _ = differentiated(scores, *TABLES, lengths=[3, length])
    assert_allclose(value, [4.050974, expected], rtol=1e-6)
    assert not emission[1, length:].any()
    assert_allclose(transition, differentiated(scores[0], *TABLES)[2])


def test_a_dropped_step_differs_from_a_missing_one(differentiated):
    assert_allclose(differentiated([[1.0, 0], [0, 3]], *TABLES)[0], 3.800031, rtol=1e-6)
    assert_allclose(differentiated([[1.0, 0], [0, 0], [0, 3]], *TABLES)[0], 5.013441, rtol=1e-6)


@pytest.mark.parametrize("structure", [[[0, 1, 1], [1, 3, 0]], [[0, 1, 1]] * 4], ids=["segments", "states"])
def test_a_traced_structure_over_three_frames_is_read_by_its_shape(structure):
    def log_prob(emission, structure):
        return hd.chain(emission, np.zeros((2, 2))).log_prob(structure)

    arguments = np.arange(6.0).reshape(3, 2), np.array(structure)
    found, expected = jax.jit(log_prob)(*arguments), log_prob(*arguments)
    assert found.shape == np.shape(expected)
    assert np.allclose(found, expected)


def test_a_value_that_float16_cannot_hold_is_refused():
    with pytest.raises(hd.InputError, match="-90000, which float16 cannot"):
        hd.chain(jax.numpy.full((3, 1), -3e4, "float16"), [[0]], space="log").log_partition()


def test_an_estimator_reads_bfloat16():
    X, model = np.array([1.0, 2, 1, 30, 32, 31]), hd.HMM(2, n_init=1, random_state=0)
    assert model.fit(jax.numpy.array(X, "bfloat16")).score(X) == model.fit(X).score(X)
