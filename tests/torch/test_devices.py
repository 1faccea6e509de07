"""Tensors on an accelerator give the host's results, and float64 never goes there: MPS has none."""

import contextlib
import copy
import math

import numpy as np
import pytest

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

from hyperdp.torch import CRF, HSMM, SemiCRF  # noqa: E402

META, HOST = torch.device("meta"), torch.device("cpu")


def tensors_in(*values):
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]


class Accelerator(TorchDispatchMode):
    """Makes the meta device stand in for a real one, by keeping the values of its tensors on the host."""

    def __init__(self):
        super().__init__()
        self.on_host, self.on_device = {}, {}  # each storage's twin

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        is_there = any(x.is_meta for x in tensors_in(args, kwargs))
        target = kwargs.get("device") or (META if is_there else HOST)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": HOST}
        args, kwargs = tree_map_only(torch.Tensor, self.fetched, (args, kwargs))
        found = operator(*args, **kwargs)
        return tree_map_only(torch.Tensor, self.sent, found) if target == META else found

    def fetched(self, x):
        return self.view(self.on_host[x.untyped_storage()], x) if x.is_meta else x

    def sent(self, x):
        storage = x.untyped_storage()
        twin = self.on_device.setdefault(storage, torch.UntypedStorage(storage.nbytes(), device=META))
        self.on_host[twin] = storage
        return self.view(twin, x)

    @staticmethod
    def view(storage, like):
        blank = torch.empty(0, dtype=like.dtype, device=storage.device)
        return blank.set_(storage, like.storage_offset(), like.shape, like.stride())


class WithoutFloat64(TorchDispatchMode):
    """Fails any operator, a copy included, that has both a float64 tensor and one off the host."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        found = operator(*args, **(kwargs or {}))
        tensors = tensors_in(args, kwargs, found)
        if not all(x.is_cpu for x in tensors):
            assert all(x.dtype != torch.float64 for x in tensors), f"{operator} takes float64 to the device"
        return found


@pytest.fixture(params=["meta", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    torch.manual_seed(0)
    with Accelerator() if request.param == "meta" else contextlib.nullcontext(), WithoutFloat64():
        yield request.param


def with_two_derivatives(value, tables):
    first = torch.autograd.grad(value.square().sum(), tables, create_graph=True)
    return [value, *first, *torch.autograd.grad(sum(x.square().sum() for x in first), tables)]


def with_gradient(value, tables):
    return [value, *torch.autograd.grad(value.square().sum(), tables)]


def assert_agree(results_on, device):
    found = results_on(device)
    assert {x.device.type for x in found} == {device}
    torch.testing.assert_close(
        [x.cpu() for x in found], results_on("cpu"), rtol=1e-4, atol=1e-4, equal_nan=True
    )


def test_the_watch_sees_a_copy_that_casts_in_either_direction(device):
    with pytest.raises(AssertionError, match="takes float64 to the device"):
        torch.zeros(2, dtype=torch.float64).to(device, torch.float32)
    with pytest.raises(AssertionError, match="takes float64 to the device"):
        torch.zeros(2, device=device).to("cpu", torch.float64)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_gives_the_results_of_the_host(name, device):
    def results_on(device):
        tables = [torch.tensor(x).float().to(device).requires_grad_() for x in tables_of(name)]
        return with_two_derivatives(MODELS[name][0](*tables).log_partition(), tables)

    assert_agree(results_on, device)


@pytest.mark.parametrize(
    "query",
    [
        lambda model: model.marginals().emission,
        lambda model: model.entropy(),
        lambda model: model.best().score,
        lambda model: model.log_prob(model.best()),
    ],
)
def test_each_query_gives_the_results_of_the_host(query, device):
    def results_on(device):
        tables = [torch.tensor(x).float().to(device).requires_grad_() for x in tables_of("chain")]
        return with_gradient(query(hd.chain(*tables)), tables)

    assert_agree(results_on, device)


def test_float64_that_the_caller_has_on_the_host_stays_there(device):
    row, transition = torch.ones(2).to(device).requires_grad_(), torch.eye(2).double().requires_grad_()
    value = hd.chain([row, np.array([0.0, 1]), [2.0, 0.0]], transition, space="log").log_partition()
    expected = hd.chain([[1, 1], [0, 1], [2, 0]], np.eye(2), space="log").marginals()
    by_row, by_move = torch.autograd.grad(value, [row, transition], create_graph=True)
    assert value.item() == pytest.approx(expected.log_partition)
    assert by_move.detach().numpy() == pytest.approx(expected.transition)
    (curvature,) = torch.autograd.grad(by_row[0], row)
    assert curvature[0].item() == pytest.approx(expected.emission[0].prod())


TAGS, MASK = torch.tensor([[0, 0], [1, 0], [1, 1]]), torch.tensor([[1, 1], [1, 1], [1, 0]])
SEGMENTS = [[(0, 1, 0), (1, 3, 1)], [(0, 2, 0)]]
LAYERS = {
    "CRF": (lambda: CRF(2), lambda layer, x, mask: layer(x, TAGS, mask)),
    "bio": (lambda: CRF(2, bio=["B-X", "I-X"]), lambda layer, x, mask: layer(x, TAGS, mask, "none")),
    "partial tags": (lambda: CRF(2), lambda layer, x, mask: layer(x, TAGS - 1, mask, "token_mean")),
    "holes": (lambda: CRF(2), lambda layer, x, mask: layer.marginals(x, mask.flip(0))),
    "SemiCRF": (lambda: SemiCRF(2, 2), lambda layer, x, mask: layer(x, SEGMENTS, mask)),
    "spans": (lambda: SemiCRF(2, 2), lambda layer, x, mask: layer.marginals(x, mask, spans=x[:, :, None])),
    "HSMM": (lambda: HSMM(2, 3, n_features=2), lambda layer, x, mask: layer(x, [2, 1, 2])),
}


@pytest.mark.parametrize("score", [0.0, math.inf])
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_gives_the_results_of_the_host(name, score, device):
    (make, loss), x = LAYERS[name], torch.randn(3, 2, 2)
    layer, x[0, 0, 0] = make(), score

    def results_on(device):
        own, scores = copy.deepcopy(layer).to(device), x.clone().to(device).requires_grad_()
        return with_gradient(loss(own, scores, MASK.to(device)), [scores, *own.parameters()])

    assert_agree(results_on, device)


def test_the_layers_start_and_decode_as_on_the_host(device):
    def results_on(device):
        torch.manual_seed(0)
        x, hsmm = torch.randn(6, 2, 2).to(device), HSMM(2, 3, n_features=2).to(device)
        hsmm.emission.start_from(x)
        crf, semi = CRF(2).to(device), SemiCRF(2, 2).to(device)
        return crf.decode(x), semi.decode(x), crf.kbest(x, 2), hd.viterbi_decode(hsmm, x[:, 0])

    assert results_on(device) == results_on("cpu")
