"""The CRF layer, against pytorch-crf, torch-struct and enumeration."""

import itertools
import math

import pytest

import hyperdp as hd

torch = pytest.importorskip("torch")

from hyperdp.torch import CRF  # noqa: E402

close = torch.testing.assert_close
INF = math.inf
BIO = ["I-A", "O", "B-A", "I-B", "B-B"]
HOLES = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 1, 0, 1], [1, 1, 1, 1, 0], [0, 0, 0, 1, 0]]).bool()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def torchcrf():
    return pytest.importorskip("torchcrf")


def randomised(layer):
    for table in layer.parameters():
        torch.nn.init.normal_(table)
    return layer.double()


def scores(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def gradients(value, layer, emissions):
    """Weighted, so that each entry of `value` has to get its own gradient right."""
    weights = torch.arange(1, value.numel() + 1).reshape(value.shape) % 7 - 2.5
    inputs = [emissions, layer.transitions, layer.start_transitions, layer.end_transitions]
    return torch.autograd.grad((value * weights).sum(), inputs, retain_graph=True, materialize_grads=True)


def enumerated(layer, emission):
    """Every allowed tagging of one sequence, and the scores."""
    paths = list(itertools.product(range(layer.num_tags), repeat=len(emission)))
    if layer.bio:
        pairs = {path: itertools.pairwise(["O", *(BIO[tag] for tag in path)]) for path in paths}
        paths = [path for path in paths if all(b[0] != "I" or a[2:] == b[2:] for a, b in pairs[path])]
    paths = torch.tensor(paths)
    inner = emission[range(len(emission)), paths].sum(1) + layer.transitions[paths[:, :-1], paths[:, 1:]].sum(
        1
    )
    return paths, inner + layer.start_transitions[paths[:, 0]] + layer.end_transitions[paths[:, -1]]


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("mask_type", [None, torch.bool, torch.uint8])
@pytest.mark.filterwarnings("ignore:where received a uint8")
def test_values_gradients_and_paths_are_those_of_pytorch_crf(torchcrf, batch_first, mask_type):
    theirs, ours = randomised(torchcrf.CRF(4, batch_first)), CRF(4, batch_first).double()
    ours.load_state_dict(theirs.state_dict())
    mask = torch.arange(7) < torch.tensor([[7], [1], [4]])
    mask = mask if batch_first else mask.T
    emissions, tags = scores(*mask.shape, 4), torch.randint(4, mask.shape)
    mask = mask_type and mask.to(mask_type)
    for reduction in "none", "sum", "mean", "token_mean":
        found, wanted = (layer(emissions, tags, mask, reduction) for layer in (ours, theirs))
        close(found, wanted)
        close(gradients(found, ours, emissions), gradients(wanted, theirs, emissions))
    close(ours(emissions, tags), theirs(emissions, tags))
    assert ours.decode(emissions, mask) == theirs.decode(emissions, mask)


def test_a_seed_gives_the_checkpoint_and_parameter_order_of_pytorch_crf(torchcrf):
    theirs = torchcrf.CRF(5)
    torch.manual_seed(0)
    ours = CRF(5, bio=BIO)
    close(ours.state_dict(), theirs.state_dict())
    close(list(ours.parameters()), list(theirs.parameters()))


@pytest.mark.filterwarnings("ignore:.*arg_constraints")
def test_likelihood_and_marginals_are_those_of_torch_struct():
    torch_struct = pytest.importorskip("torch_struct")
    layer, emissions, tags = randomised(CRF(3, True)), scores(2, 6, 3), torch.randint(3, (2, 6))
    edges = emissions[:, 1:, :, None] + layer.transitions.T  # [sequence, step, to, from]
    edges[:, 0] += (emissions[:, 0] + layer.start_transitions)[:, None]
    edges[:, -1] += layer.end_transitions[:, None]
    peer = torch_struct.LinearChainCRF(edges)
    gold = torch_struct.LinearChain.to_parts(tags, 3)
    found, wanted = layer(emissions, tags, reduction="none"), (edges * gold).sum((1, 2, 3)) - peer.partition
    close(found, wanted)
    close(gradients(found, layer, emissions), gradients(wanted, layer, emissions))
    close(layer.marginals(emissions)[:, 1:], peer.marginals.sum(-1))


def case(initial, transition, emission):
    layer = CRF(len(initial), batch_first=True).double()
    tables = {"start_transitions": initial, "transitions": transition, "end_transitions": [0] * len(initial)}
    layer.load_state_dict({name: torch.tensor(table) for name, table in tables.items()})
    return layer, torch.tensor(emission, dtype=torch.float64, requires_grad=True)


def near(found, wanted):
    close(found, torch.tensor(wanted, dtype=found.dtype), atol=1e-6, rtol=0)


def test_forbidden_moves_get_a_gradient_of_exactly_zero():
    moves = [[-1, -0.5, -INF], [-INF, -1, -0.5], [-INF, -INF, 0]]
    layer, emissions = case([0, -INF, -INF], moves, [[[0, 1, 2], [1, 0, 2], [0, 0.5, 1]]])
    loss = -layer(emissions, torch.tensor([[0, 1, 2]]))
    loss.backward()
    near(loss, 1.006409)
    near(emissions.grad[0] + torch.eye(3), [[1, 0, 0], [0.5, 0.5, 0], [0.134471, 0.5, 0.365529]])
    near(layer.start_transitions.grad, [0, 0, 0])
    near(layer.transitions.grad, [[0.634471, -0.134471, 0], [0, 0.134471, -0.634471], [0, 0, 0]])
    assert not layer.transitions.grad[layer.transitions.isinf()].any()


@pytest.mark.parametrize(("length", "log_prob", "best"), [(1, -0.474077, [1]), (0, 0, [])])
def test_the_shortest_sequences_read_no_padding(length, log_prob, best):
    padded = [[[1, 0], [0, 2], [0.5, 0]], [[0.5, 2], [9, math.nan], [9, 9]]]
    layer, emissions = case([0, -1], [[0.5, -1], [-2, 1]], padded)
    mask, tags = torch.arange(3) < torch.tensor([[3], [length]]), torch.tensor([[0, 1, 1], [1, 99, -7]])
    found = layer(emissions, tags, mask, "none")
    near(found, [3 - 4.050974, log_prob])
    close(layer(emissions, tags, mask), found.sum())
    found[1].backward()
    assert not layer.transitions.grad.any()
    assert not emissions.grad[~mask].any()
    assert layer.decode(emissions, mask)[1] == best
    near(layer(emissions[1:, :length], tags[1:, :length], reduction="token_mean"), log_prob)


def test_a_masked_step_is_dropped():
    layer, emissions = case([0, -1], [[0.5, -1], [-2, 1]], [[[1, 0], [7, -7], [0, 3]]])
    mask = torch.tensor([[1, 0, 1]])
    near(layer(emissions, torch.tensor([[0, -100, 1]]), mask), 3 - 3.800031)
    near(layer.distribution(emissions, mask).log_partition(), [3.800031])
    assert layer.decode(emissions, mask) == [[0, 1]]


@pytest.mark.parametrize("bio", [None, BIO])
@pytest.mark.parametrize("batch_first", [False, True])
class TestAgainstEnumeration:
    @pytest.fixture(autouse=True)
    def problem(self, seeded, bio, batch_first):
        self.layer, self.emissions = randomised(CRF(5, batch_first, bio=bio)), scores(4, 5, 5)
        self.turn = lambda x: x if batch_first else x.transpose(0, 1)
        self.given, self.mask = self.turn(self.emissions), self.turn(HOLES)
        self.all = [enumerated(self.layer, x[kept]) for x, kept in zip(self.emissions, HOLES, strict=True)]

    def agree(self, found, wanted):
        close(found, wanted)
        close(*(gradients(value, self.layer, self.emissions) for value in (found, wanted)))

    @pytest.mark.parametrize("hide", [False, True])
    def test_unknown_tags_are_summed_out(self, hide):
        tags = torch.full(HOLES.shape, -100)
        tags[HOLES] = torch.cat([paths[torch.randint(len(paths), ())] for paths, _ in self.all])
        if hide:
            tags[0, 2], tags[1], tags[2, 0] = -1, -100, -100
        wanted = [
            score.log_softmax(0)[((paths == own[kept]) | (own[kept] < 0)).all(1)].logsumexp(0)
            for (paths, score), own, kept in zip(self.all, tags, HOLES, strict=True)
        ]
        self.agree(self.layer(self.given, self.turn(tags), self.mask, "none"), torch.stack(wanted))
        self.agree(self.layer(self.given, self.turn(tags), self.mask), sum(wanted))

    def test_marginals_lie_at_their_steps_and_train(self):
        wanted = torch.zeros_like(self.emissions)
        wanted[HOLES] = torch.cat(
            [(torch.eye(5)[paths] * score.softmax(0)[:, None, None]).sum(0) for paths, score in self.all]
        )
        self.agree(self.turn(self.layer.marginals(self.given, self.mask)), wanted)

    def test_kbest_ranks_the_taggings_and_starts_with_decode(self):
        found = self.layer.kbest(self.given, 7, self.mask)
        for own, (paths, score) in zip(found, self.all, strict=True):
            top = score.argsort(descending=True)[:7]
            assert [x.tags for x in own] == paths[top].tolist()
            assert [x.score for x in own] == pytest.approx(score[top].tolist())
        assert self.layer.decode(self.given, self.mask) == [own[0].tags for own in found]


@pytest.mark.parametrize("last", [1, -1])
def test_half_precision_and_large_offsets_cost_no_digits(last):
    layer, tags = CRF(3), torch.tensor([[0], [2], [last]])
    emissions = torch.randint(4, (3, 1, 3)).float()
    close(layer(emissions.bfloat16(), tags), layer(emissions, tags))
    close(layer(emissions + 1e6, tags), layer(emissions, tags))
    assert layer.decode(emissions.bfloat16()) == layer.decode(emissions)


@pytest.mark.parametrize("last", [1, -1])
def test_tags_that_break_bio_are_refused(last):
    with pytest.raises(hd.InputError, match="sequence 1 are impossible"):
        CRF(5, True, bio=BIO)(torch.zeros(2, 3, 5), torch.tensor([[2, 0, 1], [2, 3, last]]))


def test_gradients_by_sample_compiled_and_under_autocast_are_the_plain_ones():
    layer, emissions, tags = CRF(3, True), torch.randn(4, 5, 3, requires_grad=True), torch.randint(3, (4, 5))

    def by_sample(emission, own, kept):
        return layer(emission[None], own[None], kept[None])

    def gradient(call):
        return torch.autograd.grad(call(emissions, tags, HOLES), emissions)[0]

    wanted = gradient(layer)
    close(torch.vmap(torch.func.grad(by_sample))(emissions, tags, HOLES), wanted)
    close(torch.func.grad(layer)(emissions, tags, HOLES), wanted)
    close(gradient(torch.compile(layer, backend="aot_eager")), wanted)
    with torch.autocast("cpu"):
        close(gradient(layer), wanted)


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
def test_second_derivatives_match_finite_differences(reduction):
    layer, tags = randomised(CRF(2, True)), torch.randint(2, (4, 5))
    layer.end_transitions.requires_grad_(False)

    def likelihood(emissions, transitions):
        return torch.func.functional_call(
            layer, {"transitions": transitions}, (emissions, tags, HOLES, reduction)
        )

    assert torch.autograd.gradgradcheck(likelihood, (scores(4, 5, 2), scores(2, 2)), fast_mode=True)


@pytest.mark.parametrize("forbidding", [-INF, -1e30])
def test_a_forbidden_gold_tag_has_no_likelihood(forbidding):
    emissions = torch.tensor([[[0.0, forbidding]]])
    assert CRF(2)(emissions, torch.tensor([[1]])) == -INF


EMISSIONS, TAGS = torch.zeros(3, 2, 4), torch.zeros(3, 2, dtype=torch.long)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: CRF(0), "num_tags is 0"),
        (lambda _: CRF(4, bio=BIO), "5 tags, but the model 4"),
        (lambda _: CRF(4, bio=True), "bio is True"),
        (lambda crf: crf.decode(EMISSIONS[0]), r"must be \(steps, batch, 4\)"),
        (lambda crf: crf.decode(EMISSIONS.numpy()), "emissions is of type ndarray"),
        (lambda crf: crf.decode(EMISSIONS, TAGS.T), r"mask has shape \(2, 3\)"),
        (lambda crf: crf.decode(EMISSIONS, TAGS - 1e4), r"mask\[0, 0\] is -10000"),
        (lambda crf: crf(EMISSIONS, TAGS.T), r"tags has shape \(2, 3\)"),
        (lambda crf: crf(EMISSIONS, TAGS.float()), "must hold integers"),
        (lambda crf: crf(EMISSIONS, TAGS + torch.tensor([0, 4])), r"tags\[0, 1\] is 4"),
        (lambda crf: crf(EMISSIONS, TAGS - 2), r"tags\[0, 0\] is -2"),
        (lambda crf: crf(EMISSIONS, TAGS, reduction="max"), "reduction is 'max'"),
        (lambda crf: crf.decode(EMISSIONS * math.nan), "(?i)emission.*nan"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hd.InputError, match=message):
        call(CRF(4))
