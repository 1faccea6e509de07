"""A tracer cannot record the passes, so each is refused before it freezes a result."""

import io

import pytest

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from hyperdp.torch import CRF, HSMM, SemiCRF  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
REFUSED = "hyperdp cannot be traced by"
TAGS, PARTIAL = torch.tensor([[0], [1], [1]]), torch.tensor([[0], [-1], [1]])


class Network(torch.nn.Module):
    def __init__(self, query):
        super().__init__()
        self.query, self.crf, self.semi = query, CRF(2), SemiCRF(2, 3)
        self.hsmm = HSMM(2, 3, n_features=2)

    def forward(self, x):
        return torch.as_tensor(self.query(self, x)) + 0 * x.sum()


def chain(x):
    return hd.chain(x[:, 0], [[0.0, -1], [-2, 0]], space="log")


QUERIES = {
    "CRF": lambda net, x: net.crf(x, TAGS),
    "CRF, partial tags": lambda net, x: net.crf(x, PARTIAL),
    "CRF.decode": lambda net, x: net.crf.decode(x),
    "CRF.kbest": lambda net, x: net.crf.kbest(x, 2)[0][1].score,
    "CRF.marginals": lambda net, x: net.crf.marginals(x),
    "CRF.distribution": lambda net, x: net.crf.distribution(x).entropy(),
    "SemiCRF": lambda net, x: net.semi(x, [[(0, 3, 1)]]),
    "SemiCRF.decode": lambda net, x: net.semi.decode(x),
    "SemiCRF.kbest": lambda net, x: net.semi.kbest(x, 2)[0][1].score,
    "SemiCRF.marginals": lambda net, x: net.semi.marginals(x),
    "HSMM": lambda net, x: net.hsmm(x[:, 0]),
    "viterbi_decode": lambda net, x: hd.viterbi_decode(net.hsmm, x[:, 0]),
    "log_partition": lambda net, x: chain(x).log_partition(),
    "log_prob": lambda net, x: chain(x).log_prob([0, 1, 1]),
    "entropy": lambda net, x: chain(x).entropy(),
    "marginals": lambda net, x: chain(x).marginals().emission,
    "best": lambda net, x: chain(x).best().states,
    "kbest": lambda net, x: chain(x).kbest(2)[1].states,
    "sample": lambda net, x: chain(x).sample(2, seed=0).states,
    "numpy": lambda net, x: chain(x).numpy().max_marginals().emission,
}
TRACERS = {
    "jit.trace": lambda net, x: torch.jit.trace(net, x),
    "export": lambda net, x: torch.export.export(net, (x,), strict=False),
    "make_fx": lambda net, x: make_fx(net)(x),
    "make_fx before dispatch": lambda net, x: make_fx(net, pre_dispatch=True)(x),
    "onnx": lambda net, x: torch.onnx.export(net, (x,), io.BytesIO(), dynamo=False),
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("query", QUERIES)
def test_each_tracer_is_refused_by_each_query(query, tracer):
    with pytest.raises(hd.InputError, match=REFUSED):
        TRACERS[tracer](Network(QUERIES[query]), torch.zeros(3, 1, 2))


@pytest.mark.parametrize("name", MODELS)
def test_each_model_refuses_a_trace(name):
    with pytest.raises(hd.InputError, match=REFUSED):
        torch.jit.trace(lambda *x: MODELS[name][0](*x).log_partition(), [*map(torch.tensor, tables_of(name))])


def test_a_trace_of_the_backward_pass_alone_is_refused():
    x = torch.zeros(3, 1, 2, requires_grad=True)
    value = chain(x).log_partition()
    with pytest.raises(hd.InputError, match=REFUSED):
        make_fx(lambda weight: torch.autograd.grad(value, x, weight))(torch.ones(()))


def test_a_strict_export_fails_too():
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.export.export(Network(QUERIES["log_partition"]), (torch.zeros(3, 1, 2),), strict=True)


def test_the_onnx_exporter_that_rests_on_export_is_refused():
    pytest.importorskip("onnxscript")
    with pytest.raises(torch.onnx.OnnxExporterError, match=REFUSED):
        torch.onnx.export(Network(QUERIES["CRF.decode"]), (torch.zeros(3, 1, 2),), dynamo=True)


@pytest.mark.parametrize("query", ["CRF", "CRF.decode", "SemiCRF", "HSMM", "viterbi_decode", "best"])
def test_a_compiled_network_follows_its_input(query):
    torch.manual_seed(0)
    torch.compiler.reset()
    net, x = Network(QUERIES[query]), 3 * torch.randn(3, 1, 2)
    compiled = torch.compile(net, backend="eager")
    assert not torch.equal(net(x), net(-x))
    torch.testing.assert_close([compiled(x), compiled(-x)], [net(x), net(-x)])


def test_a_traced_encoder_feeds_a_layer():
    encoder, crf, x = torch.nn.Linear(2, 2), CRF(2), torch.randn(3, 1, 2)
    traced = torch.jit.trace(encoder, torch.zeros(3, 1, 2))
    torch.testing.assert_close(crf(traced(x), TAGS), crf(encoder(x), TAGS))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("query", ["CRF.decode", "log_partition"])
def test_a_cuda_graph_is_refused(query):
    net, x = Network(QUERIES[query]).cuda(), torch.zeros(3, 1, 2, device="cuda")
    with (
        pytest.raises(hd.InputError, match=f"{REFUSED} a CUDA graph"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        net(x)
