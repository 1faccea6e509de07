import itertools

import pytest

import hyperdp as hd

torch = pytest.importorskip("torch")
from hyperdp.torch import HSMM  # noqa: E402


def random_model(**options):
    torch.manual_seed(0)
    model = HSMM(3, 3, **options).double()
    for table in model.parameters():
        torch.nn.init.normal_(table, std=0.5)
    return model


def enumerated(model, x):
    """The joint log probability of x and each sequence of states."""
    seen = torch.distributions.Normal(model.emission.means, model.emission.scales).log_prob(x[:, None]).sum(2)
    lasts, moves, scores = model.dur_logits.softmax(1), model.trans_logits.exp() * (1 - torch.eye(3)), {}
    for states in itertools.product(range(3), repeat=len(x)):
        runs = [(state, len(list(run))) for state, run in itertools.groupby(states)]
        if max(size for _, size in runs) <= 3:
            last, size = runs[-1]
            p = lasts[last, size - 1 :].sum() if model.censor else lasts[last, size - 1]
            for (state, size), (following, _) in itertools.pairwise(runs):
                p = p * lasts[state, size - 1] * moves[state, following] / moves[state].sum()
            scores[states] = (p * model.pi_logits.softmax(0)[states[0]]).log() + seen[
                range(len(x)), states
            ].sum()
    return scores


@pytest.mark.parametrize("censor", ["right", None])
def test_likelihood_and_gradients_match_enumeration_whatever_the_padding_holds(censor):
    model, x = random_model(n_features=2, censor=censor), torch.randn(2, 4, 2, dtype=torch.float64)
    x[1, 2:] = torch.nan
    each = [torch.stack(list(enumerated(model, own).values())).logsumexp(0) for own in (x[0], x[1, :2])]
    found, expected = model(x, torch.tensor([4, 2])), torch.stack(each)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(model(x[0]), expected[0])
    gradients = (torch.autograd.grad(y.sum(), list(model.parameters())) for y in (found, expected))
    torch.testing.assert_close(*gradients)


def test_viterbi_decode_reads_the_model():
    model, x = random_model(n_features=2, censor=None), torch.randn(5, 2, dtype=torch.float64)
    scores = enumerated(model, x)
    assert hd.viterbi_decode(model, x) == list(max(scores, key=scores.get))


class Symbols(torch.nn.Embedding):
    def forward(self, x):
        return self.weight.log_softmax(0)[x]


def test_with_a_users_module_the_likelihoods_of_all_observations_sum_to_one():
    model = random_model(emission=Symbols(2, 3))
    every = torch.tensor(list(itertools.product(range(2), repeat=5)))
    assert model(every).exp().sum().item() == pytest.approx(1)
    padded = torch.tensor([[1, 0, 99]])
    torch.testing.assert_close(model(padded, [2])[0], model(padded[0, :2]))


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (5000, 200)])
def test_states_and_durations_are_learnt_without_labels_at_any_scale(centre, unit):
    torch.manual_seed(0)
    states = torch.tensor([0, 0, 0, 1, 1, 1, 1, 1] * 25)
    x = centre + unit * (2.0 * states + torch.randn(200))[:, None]
    model = HSMM(2, 6, n_features=1)
    model.emission.start_from(x)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(60):
        optimiser.zero_grad()
        (-model(x)).backward()
        optimiser.step()
    order = model.emission.means[:, 0].argsort()
    assert (model.dur_logits[order].argmax(1) + 1).tolist() == [3, 5]
    assert hd.viterbi_decode(model, x) == order[states].tolist()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: HSMM(1, 3, n_features=1), "n_states is 1"),
        (lambda _: HSMM(2, 0, n_features=1), "max_dur is 0"),
        (lambda _: HSMM(2, 3), "either n_features"),
        (lambda _: HSMM(2, 3, n_features=1, emission=Symbols(2, 2)), "either n_features"),
        (lambda _: HSMM(2, 3, n_features=1, censor="left"), "censor is 'left'"),
        (lambda _: HSMM(2, 3, emission=Symbols(2, 3))(torch.tensor([0, 1])), r"to \(2, 3\)"),
        (lambda model: model(torch.zeros(4, 1)), "n_features = 2"),
        (lambda model: model(torch.tensor([[0, torch.nan]])), r"x\[0, 1\] is NaN"),
        (lambda model: model(torch.zeros(2, 4, 2), [4]), "one length for each sequence"),
        (lambda model: model(torch.zeros(2, 4, 2), [4, 5]), "lengths"),
        (lambda model: model(torch.zeros(2, 2), [1, 1]), "takes no lengths"),
        (lambda model: model.emission.start_from(torch.zeros(2, 2)), "x has 2 frames"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(hd.InputError, match=cause):
        call(random_model(n_features=2))
