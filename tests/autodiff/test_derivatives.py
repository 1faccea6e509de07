"""`kl`, `cross_entropy` and `expectation` on tensors: NumPy's values, and gradients by both sides."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

torch = pytest.importorskip("torch")


def both_tables(name):
    mine = tables_of(name)
    return mine, [np.array(0.5 * x + np.random.default_rng(1).normal(size=x.shape)) for x in mine]


def tensors(arrays):
    return [torch.tensor(x, requires_grad=True) for x in arrays]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("query", ["kl", "cross_entropy"])
def test_a_comparison_has_gradients_for_both_models(name, query):
    build, (mine, theirs) = MODELS[name][0], both_tables(name)

    def value(*x):
        return getattr(build(*x[: len(mine)]), query)(build(*x[len(mine) :]))

    assert isinstance(build(*tensors(mine)), hd.Distribution)
    assert_allclose(value(*tensors(mine + theirs)).detach(), value(*mine, *theirs), rtol=1e-12)
    assert torch.autograd.gradcheck(value, tensors(mine + theirs), fast_mode=True)


@pytest.mark.parametrize("name", MODELS)
def test_an_expectation_has_gradients_for_the_tables_and_the_features(name):
    build, mine, rng = MODELS[name][0], tables_of(name), np.random.default_rng(1)
    features = {k: rng.normal(size=x.shape[-1:]) for k, x in build(*mine).marginals().by_name().items()}

    def value(*x):
        return build(*x[: len(mine)]).expectation(**dict(zip(features, x[len(mine) :], strict=True)))

    arrays = [*mine, *map(np.array, features.values())]
    assert_allclose(value(*tensors(arrays)).detach(), value(*arrays), rtol=1e-12)
    assert torch.autograd.gradcheck(value, tensors(arrays), fast_mode=True)


def test_either_side_may_be_on_arrays_and_share_other_tables():
    rng = np.random.default_rng(0)
    teacher = hd.chain(rng.normal(size=(2, 4, 3)), rng.normal(size=(2, 1, 3, 3)), lengths=[4, 2])

    def both_ways(emission, transition):
        student = hd.chain(emission, transition, lengths=[4, 2])
        return teacher.kl(student), student.kl(teacher)

    assert torch.autograd.gradcheck(both_ways, tensors([rng.normal(size=(2, 4, 3)), rng.normal(size=(3, 3))]))


def test_an_infinite_divergence_has_no_gradient():
    mine, theirs = tensors([np.zeros((2, 2)), np.array([[0, -np.inf], [0, 0]])])
    found = hd.chain(mine, np.zeros((2, 2))).kl(hd.chain(theirs, np.zeros((2, 2))))
    found.backward()
    assert found.item() == np.inf
    assert not mine.grad.any()
    assert not theirs.grad.any()


def test_computed_scores_give_a_divergence_but_refuse_its_gradient():
    from examples.gallery import banded_dtw

    x, y = np.arange(3.0), np.array([0.5, 2.0])
    found = banded_dtw(*tensors([x, y]), 2).kl(banded_dtw(2 * x, y, 2))
    assert found.item() == pytest.approx(banded_dtw(x, y, 2).kl(banded_dtw(2 * x, y, 2)))
    with pytest.raises(hd.InputError, match="scores are computed"):
        found.backward()


def test_jax_gives_the_same_gradients_under_jit():
    jax = pytest.importorskip("jax")
    mine, theirs = both_tables("chain")

    def value(first, second):
        return hd.chain(*first).kl(hd.chain(*second)) + hd.chain(*first).expectation(emission=second[0])

    leaves = tensors(mine + theirs)
    expected = torch.autograd.grad(value(leaves[:4], leaves[4:]), leaves)
    found = jax.jit(jax.grad(value, (0, 1)))(*([*map(jax.numpy.array, x)] for x in (mine, theirs)))
    for ours, truth in zip([*found[0], *found[1]], expected, strict=True):
        assert_allclose(ours, truth, atol=1e-5)


def test_features_have_a_gradient_on_a_model_of_arrays():
    model, (features,) = hd.chain(*tables_of("chain")), tensors([np.ones((4, 3))])
    model.expectation(emission=features).backward()
    assert_allclose(features.grad, model.marginals().emission)


def test_a_model_on_tensors_has_the_attributes_of_that_on_arrays():
    free = hd.chain(*tensors(tables_of("chain")))
    model = hd.constrain(free, hd.Automaton.order(torch.tensor([0, 1])))
    assert (model.free, model.censor, model.is_cost, model.batch.count) == (free, None, False, 1)
    assert model.best().segments[:, 2].tolist() == [0, 1]
