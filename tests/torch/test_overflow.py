"""Scores that overflow under mixed precision give NaN, so that the step is skipped."""

import math

import pytest

import hyperdp as hd
from tests.models.differentiable import MODELS, tables_of

torch = pytest.importorskip("torch")

from hyperdp.torch import CRF, HSMM, SemiCRF  # noqa: E402

close = torch.testing.assert_close
TAGS, MASK = torch.tensor([[0, 1, 1], [1, 0, 0]]), torch.tensor([[1, 1, 1], [1, 1, 0]]).bool()
PARTIAL, SEGMENTS = torch.tensor([[0, -1, 1], [1, -1, 0]]), [[(0, 1, 0), (1, 3, 1)], [(0, 1, 1), (1, 2, 0)]]
cuda = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))
overflows = pytest.mark.parametrize("overflow", [math.inf, math.nan])


def crf():
    return CRF(2, batch_first=True)


def semi():
    return SemiCRF(2, 2, batch_first=True)


def hsmm():
    return HSMM(2, 3, emission=torch.nn.Identity())


def constrained(layer, x):
    return hd.constrain(layer.distribution(x, MASK), hd.Automaton.at_most(2)).log_partition()


# A layer, and a value for each of two sequences from its scores [2, 3, 2].
LOSSES = {
    "CRF": (crf, lambda layer, x: layer(x, TAGS, MASK, "none")),
    "partial tags": (crf, lambda layer, x: layer(x, PARTIAL, MASK, "none")),
    "CRF.marginals": (crf, lambda layer, x: layer.marginals(x, MASK)[:, 0, 0]),
    "entropy": (crf, lambda layer, x: layer.distribution(x, MASK).entropy()),
    "constrained": (crf, constrained),
    "SemiCRF": (semi, lambda layer, x: layer(x, SEGMENTS, MASK.to(x.device), "none")),
    "SemiCRF.marginals": (semi, lambda layer, x: layer.marginals(x, MASK.to(x.device))[:, 0, 0]),
    "HSMM": (hsmm, lambda layer, x: layer(x, [3, 2])),
    "HSMM without lengths": (hsmm, lambda layer, x: layer(x)),
    "HSMM with labels": (hsmm, lambda layer, x: layer.distribution(x, [3, 2]).log_prob(TAGS)),
    "Gaussian": (lambda: HSMM(2, 3, n_features=2), lambda layer, x: layer(x, [3, 2])),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def value_and_gradient(loss, layer, x):
    x = x.clone().requires_grad_()
    layer.zero_grad()
    value = loss(layer, x)
    value.sum().backward()
    return value.detach(), x.grad


@pytest.mark.parametrize(
    ("scores", "dtype"),
    [([0, math.inf], torch.float32), ([math.nan, 0], torch.bfloat16), ([-math.inf] * 2, torch.float16)],
)
@pytest.mark.parametrize("name", LOSSES)
def test_only_the_sequence_that_overflowed_is_nan(name, scores, dtype):
    (make, loss), x = LOSSES[name], torch.randn(2, 3, 2).to(dtype)
    layer = make()
    expected, slopes = value_and_gradient(loss, layer, x)
    x[1, 1] = torch.tensor(scores)
    value, gradient = value_and_gradient(loss, layer, x)
    assert value[1].isnan()
    assert gradient[1, :2].isnan().all()
    assert all(table.grad.isnan().any() for table in layer.parameters())
    close([value[0], gradient[0]], [expected[0], slopes[0]])


@overflows
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_the_loss_is_nan_where_that_of_pytorch_crf_is(reduction, overflow):
    theirs, ours = pytest.importorskip("torchcrf").CRF(2, batch_first=True), crf()
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, 3, 2)
    x[1, 0, 1] = overflow
    found = [value_and_gradient(lambda f, x: f(x, TAGS, MASK, reduction), f, x) for f in (ours, theirs)]
    close(found[0][0], found[1][0], equal_nan=True)
    close(found[0][1][0], found[1][1][0])
    assert all(gradient[1].isnan().any() for _, gradient in found)


@pytest.mark.parametrize("name", ["CRF", "partial tags", "SemiCRF", "HSMM"])
def test_padding_does_not_count_as_an_overflow(name):
    (make, loss), x = LOSSES[name], torch.randn(2, 3, 2)
    layer = make()
    expected = loss(layer, x)[1]
    x[0, 0, 0] = x[1, 2] = math.inf
    value, gradient = value_and_gradient(loss, layer, x)
    close(value, torch.stack([torch.tensor(math.nan), expected]), equal_nan=True)
    assert not gradient[1, 2].any()


@overflows
@pytest.mark.parametrize("name", ["CRF", "partial tags", "SemiCRF", "HSMM"])
def test_a_parameter_that_overflowed_makes_every_sequence_nan(name, overflow):
    make, loss = LOSSES[name]
    layer = make()
    next(layer.parameters()).data[0] = overflow
    assert value_and_gradient(loss, layer, torch.randn(2, 3, 2))[0].isnan().all()


def test_spans_and_a_lone_sequence_may_overflow():
    spans = torch.zeros(2, 3, 1, 2)
    spans[0, 0, 0, 0] = math.inf
    value = semi()(torch.zeros(2, 3, 2), SEGMENTS, MASK, "none", spans=spans)
    assert value.isnan().tolist() == [True, False]
    close(hsmm()(torch.full((3, 2), math.inf)), torch.tensor(math.nan), equal_nan=True)


def test_mapped_calls_overflow_one_by_one():
    layer, x = crf(), torch.randn(2, 2, 3, 2)
    x[1, 0, 0, 0] = math.inf
    value = torch.vmap(lambda x: layer(x, TAGS, MASK, "none"))(x)
    assert value.isnan().tolist() == [[False, False], [True, False]]


def test_minus_infinity_in_float16_does_not_pass_for_a_breach_of_bio():
    layer, x = CRF(2, batch_first=True, bio=["B-X", "I-X"]), torch.zeros(1, 2, 2).half()
    x[0, 1, 1] = -math.inf
    assert layer(x, torch.tensor([[0, 1]])) == -math.inf
    with pytest.raises(hd.InputError, match="sequence 0 are impossible"):
        layer(x, torch.tensor([[1, 0]]))


@overflows
def test_decoders_and_bare_models_still_name_the_score(overflow):
    x = torch.full((2, 3, 2), overflow)
    for query in crf().decode, semi().decode, lambda x: hd.chain(x, torch.zeros(2, 2)).log_partition():
        with pytest.raises(hd.InputError, match=f"(?i)emission.*{overflow}"):
            query(x)


@overflows
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MODELS)
def test_each_model_passes_on_a_gradient_that_has_overflowed(name, overflow):
    tables = [torch.tensor(x, requires_grad=True) for x in tables_of(name)]
    model = MODELS[name][0](*tables)
    posteriors = torch.autograd.grad(model.log_partition().sum(), tables, create_graph=True)
    values = model.log_partition(), model.entropy(), model.log_prob(model.best())
    for value in *values, *(x.abs().flatten().max() for x in posteriors):
        gradients = torch.autograd.grad(value, tables, torch.full_like(value, overflow), retain_graph=True)
        assert not gradients[0].isfinite().all()


def test_a_nan_gradient_for_padding_or_a_forbidden_tag_is_not_read():
    layer, x = crf(), torch.randn(2, 3, 2)
    x[0, 0, 0] = -math.inf
    posterior = layer.marginals(x.requires_grad_(), MASK)
    slopes = [posterior.detach().masked_fill(posterior == 0, fill) for fill in (0, math.nan)]
    close(*(torch.autograd.grad(posterior, x, slope, retain_graph=True) for slope in slopes))


def test_an_overflow_hides_no_other_error():
    with pytest.raises(hd.InputError, match="on_empty is 'ignore'"):
        crf().distribution(torch.full((2, 3, 2), math.inf)).entropy(on_empty="ignore")


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("name", [*LOSSES, "CRF, summed"])
def test_a_scaler_skips_each_step_that_overflows_and_then_trains(name, device):
    make, loss = LOSSES.get(name, (crf, lambda layer, x: layer(x, TAGS, MASK)))
    encoder, layer = torch.nn.Linear(1, 2).to(device), make().to(device)
    encoder.weight.data = torch.tensor([[2.0], [0.5]], device=device)
    tables = [*encoder.parameters(), *layer.parameters()]
    optimiser = torch.optim.SGD(tables, lr=0.1)

    def moves(size, scale):
        scaler, before = torch.amp.GradScaler(device, init_scale=scale), [x.clone() for x in tables]
        optimiser.zero_grad()
        with torch.autocast(device, torch.float16):
            value = -loss(layer, encoder(torch.full((2, 3, 1), size, device=device))).sum()
        scaler.scale(value).backward()
        scaler.step(optimiser)
        return not all(map(torch.equal, tables, before))

    assert not moves(6e4, 1.0)  # the scores overflow
    assert not moves(1.0, 1e30)  # their gradient does
    assert moves(1.0, 8.0)
    assert all(x.isfinite().all() for x in tables)
