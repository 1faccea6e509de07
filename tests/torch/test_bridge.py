"""Every model on torch tensors: derivatives against finite differences, and torch's transforms."""

import os

import numpy as np
import pytest
from numpy import inf

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def tensors_of(name):
    return [torch.tensor(x, requires_grad=True) for x in tables_of(name)]


@pytest.mark.parametrize("query", ["log_partition", "log_prob", "best"])
@pytest.mark.parametrize("name", MODELS)
def test_two_derivatives_agree_with_finite_differences(name, query):
    build, tables = MODELS[name][0], tensors_of(name)
    other = build(*tables).kbest(2)[1] if name != "packed" else build(*tables).best()

    def value(*tables):
        model = build(*tables)
        return (
            model.best().score if query == "best" else getattr(model, query)(*[other] * (query == "log_prob"))
        )

    assert torch.autograd.gradcheck(value, tables, atol=1e-7, rtol=1e-6, fast_mode=True)
    assert torch.autograd.gradgradcheck(value, tables, atol=1e-7, rtol=1e-6, fast_mode=True)


@pytest.mark.parametrize("name", MODELS)
def test_marginals_and_entropy_have_a_gradient(name):
    def values(*tables):
        model = MODELS[name][0](*tables)
        marginals = model.marginals()
        return model.entropy(), *(getattr(marginals, table) for table in marginals._tables)

    assert torch.autograd.gradcheck(values, tensors_of(name), atol=1e-7, rtol=1e-6, fast_mode=True)


@pytest.mark.parametrize(("query", "orders"), [("log_partition", 2), ("entropy", 1)])
def test_a_higher_derivative_raises(query, orders):
    emission, *rest = tensors_of("chain")
    value = getattr(hd.chain(emission, *rest), query)()
    for _ in range(orders):
        (value,) = torch.autograd.grad(value.square().sum(), emission, create_graph=True)
    with pytest.raises(hd.InputError, match="not implemented"):
        value.sum().backward()


def test_forbidden_entries_and_padding_get_zero_to_second_order():
    emission = torch.randn(3, 3, 2, generator=torch.Generator().manual_seed(0))
    emission[1, 1:], emission[2, 0] = torch.nan, -inf
    transition = torch.tensor([[0.5, -inf], [-1, 0]])
    tables = [emission.requires_grad_(), transition.requires_grad_()]
    model = hd.chain(*tables, lengths=torch.tensor([3, 1, 2]))
    values = model.log_partition(), model.log_prob(torch.tensor([[1, 0, 0]] * 3))
    first = torch.autograd.grad(values, tables, [torch.tensor([1.0, 2, 3])] * 2, create_graph=True)
    second = torch.autograd.grad(model.marginals(on_empty="skip").emission.square().sum(), tables)
    for of_emission, of_transition in first, second:
        assert torch.cat([of_emission.ravel(), of_transition.ravel()]).isfinite().all()
        assert of_emission[0].any()
        assert not torch.cat([of_emission[1, 1:], of_emission[2], of_transition[:1, 1:].expand(1, 2)]).any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_results_keep_the_dtype_under_autocast(dtype):
    emission, transition = (x.detach().to(dtype).requires_grad_() for x in tensors_of("chain")[:2])
    with torch.autocast("cpu"):
        value = hd.chain(emission, transition).log_partition()
    value.backward()
    exact = hd.chain(emission.double(), transition.double())
    close(value, exact.log_partition().to(dtype), rtol=0, atol=0)
    close(emission.grad, exact.marginals().emission.to(dtype), rtol=0, atol=0)


def loss(emission, transition, tags):
    model = hd.chain(2 * emission, transition)
    return model.marginals("emission").emission.square().sum() - model.log_prob(tags) + model.best().score


@pytest.mark.parametrize("how", ["vmap", "compile"])
def test_transforms_give_what_eager_code_gives(how):
    emission, transition = tensors_of("batch")[:2]
    tags = torch.tensor([[0, 1, 1], [1, 0, 1], [0, 0, 0]])

    def gradients(function):
        return torch.stack(
            [
                torch.autograd.grad(function(x, transition, y), transition)[0]
                for x, y in zip(emission, tags, strict=True)
            ]
        )

    if how == "vmap":
        found = torch.func.vmap(torch.func.grad(loss, 1), (0, None, 0))(emission, transition, tags)
    else:
        found = gradients(torch.compile(loss, backend="aot_eager"))
    close(found, gradients(loss))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_loader_workers_answer_as_the_parent_does():
    emissions = list(torch.randn(2, 64, 400, 9, generator=torch.Generator().manual_seed(0)))

    def partition(emission):
        return hd.chain(emission, np.eye(9) - 2).log_partition()

    expected = [*map(partition, emissions)]
    options = {"num_workers": 2, "collate_fn": partition, "multiprocessing_context": "fork", "timeout": 100}
    close(list(torch.utils.data.DataLoader(emissions, None, **options)), expected)


def test_a_query_without_a_gradient_gives_an_array_and_no_constant_tensor():
    model = hd.chain(*tensors_of("chain"))
    for query in "filtered", "segment_starts":
        assert isinstance(getattr(model, query)(), np.ndarray)
        close(getattr(model, query)(), getattr(model.numpy(), query)())


def test_arguments_that_are_refilled_before_the_backward_pass_change_nothing():
    emission, transition = tensors_of("batch")[0], np.array([[0.0, -1], [-2, 0]])
    lengths, tags = [3, 2, 1], np.zeros((3, 3), int)
    first, second = (hd.chain(emission, transition, lengths=lengths).log_prob(tags).sum() for _ in range(2))
    expected = torch.autograd.grad(first, emission)
    lengths[2], tags[0], transition[0] = 3, 1, 5
    close(torch.autograd.grad(second, emission), expected)


def test_a_list_of_tensors_keeps_its_gradient():
    tables = emission, transition, initial = tensors_of("chain")[:3]
    listed = hd.chain(list(emission), transition, list(initial)).log_partition()
    close(torch.autograd.grad(listed, tables), torch.autograd.grad(hd.chain(*tables).log_partition(), tables))
    with pytest.raises(hd.InputError, match="differ in shape"):
        hd.chain([emission, emission[1:]], transition)
    with pytest.raises(hd.InputError, match="sparse tensor"):
        hd.chain(emission, transition.to_sparse()).log_partition()


def test_the_gaussian_layer_gives_each_recording_its_gradient_under_vmap():
    from hyperdp.torch import HSMM

    layer, x = HSMM(3, 2, n_features=2), torch.randn(2, 4, 2, generator=torch.Generator().manual_seed(0))
    gradient = torch.func.grad(lambda x: layer(x).sum())
    close(torch.vmap(gradient)(x), torch.stack([*map(gradient, x)]))


@pytest.mark.parametrize("outer", [torch.sum, lambda x: x.sin().sum()], ids=["sum", "nonlinear"])
@pytest.mark.parametrize("name", ["batch", "censored", "probabilities"])
def test_a_hessian_times_a_vector_is_the_same_from_either_side(name, outer):
    tables = tuple(tensors_of(name))
    direction = tuple(map(torch.randn_like, tables))

    def loss(*given):
        return outer(MODELS[name][0](*given).log_partition())

    products = (
        f(loss, tables, direction)[1] for f in (torch.autograd.functional.hvp, torch.autograd.functional.vhp)
    )
    torch.testing.assert_close(*products, rtol=1e-6, atol=1e-6)


def test_what_cannot_be_done_on_tensors_is_named():
    emission, transition = torch.zeros(2, 3, 2), torch.zeros(2, 2)
    with pytest.raises(hd.InputError, match="jacrev"):
        torch.autograd.functional.jacobian(
            lambda x: hd.chain(x, transition).log_partition(), emission, vectorize=True
        )
    with pytest.raises(hd.InputError, match="numpy"):
        hd.chain(emission, transition)[0]


def test_tokens_that_are_tensors_match_by_value():
    tokens = torch.tensor([1, 2, 3])
    assert hd.alignment(list(tokens), list(tokens.clone())).best().score == 0
