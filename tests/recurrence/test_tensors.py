"""First and second derivatives in torch and JAX, against finite differences of the NumPy queries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import gallery
from tests.recurrence.inputs import COSTS, SMALL, arguments_for, reals_of
from tests.recurrence.test_batches import ragged

STEP = 1e-5


def flat(arguments, names):
    """The arrays of these arguments, in which those of a list follow each other."""
    return [
        np.asarray(x)
        for name in names
        for x in (arguments[name] if is_list(arguments[name]) else [arguments[name]])
    ]


def is_list(value):
    return isinstance(value, list)


def query_of(name, arguments, names, query):
    """A number, as a function of the arrays that `flat` gives."""
    function = getattr(gallery, name)
    model = function(**arguments)
    gold, weights = model.kbest(2)[1], np.array([0.5, -1.0, 2.0]) if model.batched else 1.0

    def value(*arrays):
        arrays = iter(arrays)
        given = {
            k: [next(arrays) for _ in arguments[k]] if is_list(arguments[k]) else next(arrays) for k in names
        }
        model = function(**arguments | given)
        found = {
            "log_partition": model.log_partition,
            "best": lambda: model.best().score,
            "log_prob": lambda: model.log_prob(gold),
            "entropy": model.entropy,
            "marginals": lambda: getattr(model.marginals(), names[0]),
        }[query]()
        if query == "marginals":
            return sum((x**2).sum() for x in (found if is_list(found) else [found]))
        return sum(w * x for w, x in zip(weights.tolist(), found, strict=True)) if model.batched else found

    return value


def along(function, point, direction):
    ends = [
        function(*(x + sign * STEP * d for x, d in zip(point, direction, strict=True))) for sign in (1, -1)
    ]
    return (np.asarray(ends[0]) - np.asarray(ends[1])) / (2 * STEP)


def dot(first, second):
    return sum((x * y).sum() for x, y in zip(first, second, strict=True))


def setting(name, layout):
    each, arguments = ragged(name) if layout == "ragged" else (None, arguments_for(name, SMALL[name] + 3))
    names, rng = reals_of(each[0] if each else arguments), np.random.default_rng(0)
    point = flat(arguments, names)
    return arguments, names, point, *([rng.normal(size=x.shape) for x in point] for _ in range(2))


@pytest.mark.parametrize("layout", ["alone", "ragged"])
@pytest.mark.parametrize("name", SMALL)
def test_torch(name, layout):
    torch = pytest.importorskip("torch")
    arguments, names, point, first, second = setting(name, layout)

    def slope(value, *arrays, create_graph=False):
        tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
        gradients = torch.autograd.grad(value(*tensors), tensors, create_graph=create_graph)
        return tensors, dot(gradients, map(torch.tensor, first))

    for query in "log_partition", "best", "log_prob", "entropy", "marginals":
        value = query_of(name, arguments, names, query)
        assert_allclose(value(*map(torch.tensor, point)), value(*point))
        tensors, found = slope(value, *point, create_graph=True)
        assert_allclose(found.detach(), along(value, point, first), rtol=1e-5, atol=1e-6, err_msg=query)
        if query not in ("entropy", "marginals"):
            bend = dot(torch.autograd.grad(found, tensors), map(torch.tensor, second))
            wanted = along(lambda *x, value=value: slope(value, *x)[1], point, second)
            assert_allclose(bend, wanted, rtol=1e-5, atol=1e-6, err_msg=query)


@pytest.mark.parametrize("layout", ["alone", "ragged"])
@pytest.mark.parametrize("name", SMALL)
def test_jax_under_jit(name, layout):
    jax = pytest.importorskip("jax")
    arguments, names, point, first, second = setting(name, layout)
    value = query_of(name, arguments, names, "log_partition")

    def slope(*arrays):
        return dot(jax.grad(lambda x: value(*x))(arrays), first)

    with jax.enable_x64():
        both = jax.jit(jax.value_and_grad(lambda x: slope(*x)))
        found, bend = both(point)
        assert_allclose(found, along(value, point, first), rtol=1e-5, atol=1e-6)
        assert_allclose(
            dot(bend, second), along(lambda *x: both([*x])[0], point, second), rtol=1e-5, atol=1e-6
        )


def test_integer_inputs_and_lengths_may_be_traced():
    jax = pytest.importorskip("jax")
    rng = np.random.default_rng(0)
    x, y, substitution = rng.integers(4, size=(3, 6)), rng.integers(4, size=(3, 5)), rng.normal(size=(4, 4))

    def total(substitution, x, y, n):
        return (
            gallery.affine_alignment(x, y, substitution, -1.0, -0.5, lengths={"n": n}).log_partition().sum()
        )

    n = np.array([6, 2, 0])
    wanted = (
        gallery.affine_alignment(x, y, substitution, -1.0, -0.5, lengths={"n": n}).marginals().substitution
    )
    assert_allclose(jax.jit(jax.grad(total))(substitution, x, y, n), wanted, rtol=1e-4)


def test_results_on_tensors_are_in_the_users_coordinates():
    torch = pytest.importorskip("torch")
    arguments = arguments_for("banded_dtw", 6)
    plain = gallery.banded_dtw(**arguments)
    model = gallery.banded_dtw(**arguments | {"x": torch.tensor(arguments["x"], dtype=torch.float32)})
    assert model.best().score.dtype == torch.float32
    assert model.best().items("D").tolist() == plain.best().items("D").tolist()
    assert_allclose([x.score for x in model.kbest(3)], [x.score for x in plain.kbest(3)], rtol=1e-5)
    assert_allclose(model.marginals().y, plain.marginals().y, atol=1e-5)
    assert_allclose(model.item_marginals().D, plain.item_marginals().D, atol=1e-5)


@pytest.mark.parametrize("name", ["affine_alignment", "banded_dtw", "transducer"])
def test_tensors_on_a_gpu_give_results_and_gradients_there(name):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    function, (each, arguments) = getattr(gallery, name), ragged(name)

    def on_device(value):
        if is_list(value) and np.ndim(value[0]):
            return [*map(on_device, value)]
        return torch.tensor(
            np.asarray(value), device="cuda", requires_grad=np.asarray(value).dtype.kind == "f"
        )

    tensors, plain = {key: on_device(x) for key, x in arguments.items()}, function(**arguments)
    found = function(**tensors).log_partition()
    found.sum().backward()
    assert found.is_cuda
    assert_allclose(found.detach().cpu(), plain.log_partition())
    key, sign = reals_of(each[0])[0], -1 if name in COSTS else 1
    given, wanted = tensors[key], getattr(plain.marginals(), key)
    for tensor, own in zip(given, wanted, strict=True) if is_list(given) else [(given, wanted)]:
        assert_allclose(tensor.grad.cpu(), sign * own, atol=1e-10)
