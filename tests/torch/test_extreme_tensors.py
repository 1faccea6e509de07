"""The layers and the bridge on narrow dtypes, huge masks and unusual arrays."""

import math

import numpy as np
import pytest

import hyperdp as hd
from hyperdp.models.sequence.chain import ChainCodec

torch = pytest.importorskip("torch")

from hyperdp.torch import CRF, HSMM, SemiCRF  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")
close = torch.testing.assert_close
both = pytest.mark.parametrize("semi", [False, True])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def layer_and_gold(semi, steps):
    """For one sequence, of which every step has tag 0."""
    if semi:
        return SemiCRF(2, steps + 1), [[(t, t + 1, 0) for t in range(steps)]]
    return CRF(2), torch.zeros(steps, 1, dtype=torch.int64)


@pytest.mark.parametrize("tag_dtype", [torch.uint8, torch.int32, torch.int64])
@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integer_scores_and_tags_do_not_wrap_round(dtype, tag_dtype):
    layer = CRF(2, batch_first=True)
    tables = {"start_transitions": [0, -1], "transitions": [[0, -2], [-1, 1]], "end_transitions": [0, 0]}
    layer.load_state_dict({name: torch.tensor(x) for name, x in tables.items()})
    emissions = torch.tensor([[[100, 99], [100, 101], [100, 98]]], dtype=dtype)
    for reduction in "sum", "none":
        found = layer(emissions, torch.tensor([[0, 1, 1]], dtype=tag_dtype), reduction=reduction)
        assert found.item() == pytest.approx(-2.730175, abs=1e-6)
    assert layer.kbest(emissions, 1) == [[([0, 0, 0], 300)]]
    assert layer.double().distribution(emissions).log_partition().item() == pytest.approx(
        300.730175, abs=1e-6
    )


def test_huge_float32_scores_keep_the_digits_of_their_differences():
    arc = torch.tensor(
        [[-math.inf, 3000000.25, 3e6], [-math.inf, -math.inf, 3e6], [-math.inf, 3e6, -math.inf]]
    )
    trees = hd.eisner(arc, single_root=True)
    assert trees.log_prob(trees.best()).item() == pytest.approx(-0.575939, abs=1e-6)
    close(trees.marginals().arc[0, 1:], torch.tensor([0.562177, 0.437823]))


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_lowest_float_masks_as_minus_infinity_does(semi, dtype):
    (layer, gold), scores, found = layer_and_gold(semi, 3), torch.randn(3, 1, 2).to(dtype), []
    for low in -math.inf, torch.finfo(dtype).min:
        emissions = scores.clone()
        emissions[1, 0, 1] = low
        value = layer(emissions.requires_grad_(), gold)
        found.append([value, *torch.autograd.grad(value, [emissions, *layer.parameters()])])
    close(*found)


@both
@pytest.mark.parametrize("fill", [-math.inf, -1e30])
def test_padding_that_forbids_every_tag_asks_for_a_mask(semi, fill):
    (layer, gold), emissions = layer_and_gold(semi, 3), torch.zeros(3, 1, 2)
    emissions[2] = fill
    for query in layer.decode, layer.marginals, lambda x: layer(x, gold):
        with pytest.raises(hd.NoPathError, match=r"emissions\[2, 0\] forbids every tag.*pass a mask"):
            query(emissions)
    assert layer.decode(emissions, torch.tensor([[1], [1], [0]])) == layer.decode(emissions[:2])


@both
def test_a_half_precision_layer_does_not_overflow(semi):
    (layer, gold), emissions = layer_and_gold(semi, 9), torch.tensor([[[-3e4, 3e4]]] * 9).half()
    close(layer.half()(emissions, gold), layer.float()(emissions.float(), gold))


@both
def test_both_layers_check_their_inputs(semi):
    layer, emissions = layer_and_gold(semi, 3)[0], torch.zeros(3, 1, 2)
    for arguments, cause in [
        ([emissions.numpy()], "emissions is of type ndarray"),
        ([emissions + 0j], "must hold real numbers"),
        ([emissions, torch.full((3, 1), math.nan)], r"mask\[0, 0\] is nan"),
    ]:
        with pytest.raises(hd.InputError, match=cause):
            layer.decode(*arguments)


def test_a_value_that_float16_cannot_hold_is_refused():
    with pytest.raises(hd.InputError, match=r"-90000, which torch\.float16 cannot"):
        hd.chain(torch.full((3, 1), -3e4).half(), [[0]], space="log").log_partition()


def test_a_list_may_mix_tensors_with_any_arrays():
    rows = [torch.zeros(2), np.array([1, 2], ">f8"), np.array([4.0, 3])[::-1]]
    assert hd.chain(rows, torch.zeros(2, 2)).best().score == 6


def test_the_best_structure_is_decoded_once(monkeypatch):
    calls, best = [], ChainCodec.decode
    monkeypatch.setattr(ChainCodec, "decode", lambda *x, **options: calls.append(x) or best(*x, **options))
    found = hd.chain(torch.tensor([[0.0, 2]]), torch.zeros(2, 2)).best()
    assert (found.score, found.states.tolist(), len(calls)) == (2, [1], 1)


def test_an_estimator_says_why_it_cannot_read_a_tensor():
    with pytest.raises(hd.InputError, match=r"X cannot be read.*detach"):
        hd.HMM(2).fit(torch.ones(3, requires_grad=True))


def test_the_duration_layer_takes_lengths_in_any_array():
    layer, x = HSMM(2, 5, n_features=1), torch.randn(2, 3, 1)
    for lengths in np.array([2, 2], ">i4"), np.array([2, 2], "u4")[::-1], np.broadcast_to(2, 2):
        close(layer(x, lengths), layer(x[:, :2]))


def test_a_half_precision_duration_layer_does_not_overflow():
    layer, x = HSMM(2, 5, n_features=1).half(), torch.full((3, 1), 500.0)
    close(layer(x.half()), layer.float()(x), rtol=1e-2, atol=0)


def test_a_frame_too_far_from_every_mean_is_named():
    with pytest.raises(hd.InputError, match=r"x\[1, 0\] lies so far.*start_from"):
        HSMM(2, 5, n_features=1)(torch.tensor([[[0], [math.nan]], [[1e9], [0]]]), [1, 2])


@pytest.mark.parametrize("low", [-math.inf, -1e30, torch.finfo(torch.float32).min])
def test_a_row_of_masked_logits_forbids_all_of_it(low):
    layer, x = HSMM(2, 3, n_features=1, censor=None), torch.zeros(3, 1)
    layer.dur_logits.data[0] = low
    value = layer(x)
    close(value, layer.emission(x)[:, 1].sum() + math.log(1 / 2 * 1 / 3))
    assert all(each.isfinite().all() for each in torch.autograd.grad(value, [*layer.parameters()]))
    layer.pi_logits.data[0] = 50
    assert hd.viterbi_decode(layer, x) == [1, 1, 1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_compiler_stays_out_of_the_decoders():
    crf, semi, hsmm, x = CRF(2), SemiCRF(2, 2), HSMM(2, 3, n_features=2), torch.randn(4, 1, 2)

    def decoded(x):
        return crf.decode(2 * x), crf.kbest(x, 2), semi.kbest(x, 2), hd.viterbi_decode(hsmm, x[:, 0])

    assert torch.compile(decoded, backend="eager")(x) == decoded(x)
