import pytest

import hyperdp as hd

torch = pytest.importorskip("torch")
from hyperdp.torch import SemiCRF  # noqa: E402

T, N, D, LENGTHS = 5, 2, 3, [5, 3, 1]
GOLD = [[(0, 2, 1), (2, 3, 1), (3, 5, 0)], [(0, 3, 0)], [(0, 1, 1)]]


def problem(tags_of_spans=N):
    torch.manual_seed(0)
    layer = SemiCRF(N, D, batch_first=True).double()
    for table in layer.parameters():
        torch.nn.init.normal_(table)
    emissions = torch.randn(3, T, N, dtype=torch.float64, requires_grad=True)
    spans = torch.randn(3, T, tags_of_spans, D, dtype=torch.float64, requires_grad=True)
    return layer, emissions, torch.arange(T) < torch.tensor(LENGTHS)[:, None], spans


def segmentations(start, length):
    if start == length:
        yield ()
    for stop in range(start + 1, min(start + D, length) + 1):
        yield from (((start, stop, tag), *rest) for tag in range(N) for rest in segmentations(stop, length))


def enumerated(layer, emissions, spans, b):
    def score(segments):
        tags = [tag for *_, tag in segments]
        total = layer.start_transitions[tags[0]] + layer.end_transitions[tags[-1]]
        for start, stop, tag in segments:
            lasting = layer.durations if spans is None else layer.durations + spans[b, start]
            total = total + emissions[b, start:stop, tag].sum() + lasting[tag, stop - start - 1]
        return total + layer.transitions[tags[:-1], tags[1:]].sum()

    every = [list(segments) for segments in segmentations(0, LENGTHS[b])]
    return every, torch.stack([score(segments) for segments in every])


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    weights = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, weights) for x in (ours, theirs)))


@pytest.mark.parametrize("tags_of_spans", [0, 1, N])
def test_likelihood_and_gradients_match_enumeration(tags_of_spans):
    layer, emissions, mask, spans = problem(tags_of_spans)
    spans = spans if tags_of_spans else None
    listed = [enumerated(layer, emissions, spans, b) for b in range(3)]
    expected = [scores.log_softmax(0)[every.index(GOLD[b])] for b, (every, scores) in enumerate(listed)]
    inputs = [emissions, *layer.parameters(), *([spans] if tags_of_spans else [])]
    assert_same_with_gradients(
        layer(emissions, GOLD, mask, "none", spans=spans), torch.stack(expected), inputs
    )


def test_decode_kbest_and_marginals_match_enumeration():
    layer, emissions, mask, spans = problem()
    best, top = layer.decode(emissions, mask, spans=spans), layer.kbest(emissions, 4, mask, spans=spans)
    total = 0
    for b in range(3):
        every, scores = enumerated(layer, emissions, spans, b)
        order = scores.argsort(descending=True)[:4].tolist()
        assert best[b] == every[order[0]]
        assert top[b] == [(every[i], pytest.approx(scores[i].item())) for i in order]
        total = total + scores.logsumexp(0)
    (expected,) = torch.autograd.grad(total, emissions, create_graph=True)
    found = layer.marginals(emissions, mask, spans=spans)
    assert_same_with_gradients(found, expected, [emissions, spans, layer.transitions])


@pytest.mark.filterwarnings("ignore:.*arg_constraints")
def test_likelihood_and_gradients_match_torch_struct():
    torch_struct = pytest.importorskip("torch_struct")
    layer, emissions, _, spans = problem()
    with torch.no_grad():
        layer.end_transitions.zero_()
    edge = torch.full((1, T, D + 1, N, N), -1e9, dtype=torch.float64)  # [start, length, tag, previous tag]
    for t in range(T):
        for d in range(1, min(D, T - t) + 1):
            own = emissions[0, t : t + d].sum(0) + layer.durations[:, d - 1] + spans[0, t, :, d - 1]
            if t:
                edge[0, t, d] = own[:, None] + layer.transitions.T
            else:
                edge[0, 0, d, :, 0] = own + layer.start_transitions
    gold = sum(edge[0, a, b - a, tag, p] for (a, b, tag), p in zip(GOLD[0], [0, 1, 1], strict=True))
    expected = gold - torch_struct.SemiMarkov().sum(edge)
    found = layer(emissions[:1], GOLD[:1], reduction="none", spans=spans[:1])
    assert_same_with_gradients(found, expected, [emissions, spans, layer.transitions, layer.durations])


def test_frames_come_first_by_default_and_padding_is_never_read():
    layer, emissions, mask, spans = problem()
    each, marginals = layer(emissions, GOLD, mask, "none", spans=spans), layer.marginals(emissions, mask)
    other = SemiCRF(N, D).double()
    other.load_state_dict(layer.state_dict())
    emissions, spans = (x.detach().index_put((~mask,), x.new_tensor(torch.nan)) for x in (emissions, spans))
    emissions, mask, spans = (x.transpose(0, 1) for x in (emissions, mask.byte(), spans))
    gold = [torch.tensor(segments) for segments in GOLD]
    for reduction, divisor in ("sum", 1), ("mean", 3), ("token_mean", sum(LENGTHS)):
        torch.testing.assert_close(other(emissions, gold, mask, reduction, spans=spans), each.sum() / divisor)
    torch.testing.assert_close(other.marginals(emissions, mask), marginals.transpose(0, 1))


def test_segments_shaped_like_a_batch_of_tags_are_read_as_segments():
    torch.manual_seed(0)
    layer, emissions = SemiCRF(5, 4), torch.randn(4, 1, 5)
    ranked = layer.kbest(emissions, 2000)[0]
    chances = torch.tensor([score for _, score in ranked]).log_softmax(0)
    whole = [segments for segments, _ in ranked].index([(0, 4, 2)])
    torch.testing.assert_close(layer(emissions, [[(0, 4, 2)]]), chances[whole])


def test_an_empty_sequence_has_no_segments_and_is_certain():
    layer, emissions, mask, _ = problem()
    mask[1] = False
    best = layer.decode(emissions, mask)
    assert best[1] == []
    assert layer(emissions, best, mask, "none")[1] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"emissions": torch.zeros(3, T, 4)}, r"emissions has shape \(3, 5, 4\)"),
        ({"mask": torch.ones(T, 3)}, r"mask has shape \(5, 3\)"),
        ({"mask": torch.tensor([[1, 0, 1, 1, 1]] * 3)}, "leaves out frame 1 of sequence 0"),
        ({"spans": torch.zeros(3, T, D)}, r"spans has shape \(3, 5, 3\)"),
        ({"segments": GOLD[:2]}, "segments is for 2 sequences"),
        ({"segments": torch.zeros(3, T)}, r"rows of \(start, stop, tag\)"),
        ({"segments": [[(0, 1, 0), (1, 5, 0)], *GOLD[1:]]}, r"\[0\]\[1\] lasts 4 frames.*max_duration is 3"),
        ({"segments": [[(0, 3, 0)], *GOLD[1:]]}, "covers 3 frames, but there are 5"),
        ({"segments": [[(0, 3, 0), (2, 4, 0)], *GOLD[1:]]}, "must start where the one before stops"),
        ({"segments": [*GOLD[:2], [(0, 1, 2)]]}, "state from 0 to 1"),
        ({"reduction": "average"}, "reduction"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    layer, emissions, mask, _ = problem()
    with pytest.raises(hd.InputError, match=cause):
        layer(**{"emissions": emissions, "segments": GOLD, "mask": mask, **change})


@pytest.mark.parametrize(("sizes", "cause"), [((0, 3), "num_tags"), ((2, 1.5), "max_duration")])
def test_bad_sizes_are_refused(sizes, cause):
    with pytest.raises(hd.InputError, match=cause):
        SemiCRF(*sizes)
