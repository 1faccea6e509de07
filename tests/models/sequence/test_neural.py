import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax

import hyperdp as hd
from tests.models.oracles import enumerate_semi_markov, states_of


def random_logits(seed, T, N, D):
    rng = np.random.default_rng(seed)
    moves = rng.normal(size=(N, N))
    # Odd seeds mask self-transitions, with -inf or with the usual large negative number.
    if seed % 2:
        np.fill_diagonal(moves, -np.inf if seed % 4 == 1 else -1e9)
    return rng.normal(size=(T, N)), moves, 2 * rng.normal(size=(N, D)), rng.normal(size=N)


def decode(convert, emission, moves, durations, first):
    model = SimpleNamespace(
        n_states=len(first),
        max_dur=durations.shape[1],
        compute_emission_log_probs=lambda x: 2 * x,
        get_masked_transitions=lambda: convert(moves),
        dur_logits=convert(durations),
        pi_logits=convert(first),
    )
    return hd.viterbi_decode(model, convert(emission / 2))


def normalised(emission, moves, durations, first):
    logits = {"transition": moves, "duration": durations, "initial": first}
    return {"emission": emission, **{name: log_softmax(table, axis=-1) for name, table in logits.items()}}


def plain_viterbi(emission, transition, duration, initial):
    """The segmental recurrence, each cell holding its whole path. `max` keeps the first of equals."""
    (T, N), D = emission.shape, duration.shape[1]
    cells = {}

    def candidates(stop, state):
        for length in range(1, min(stop, D) + 1):
            start = stop - length
            entries = [(initial[state], [])]
            if start:
                entries = [(cells[start, s][0] + transition[s, state], cells[start, s][1]) for s in range(N)]
            score, path = max(entries, key=lambda entry: entry[0])
            yield (
                score + duration[state, length - 1] + emission[start:stop, state].sum(),
                path + [state] * length,
            )

    for stop in range(1, T + 1):
        for state in range(N):
            cells[stop, state] = max(candidates(stop, state), key=lambda cell: cell[0])
    return max((cells[T, state] for state in range(N)), key=lambda cell: cell[0])[1]


@pytest.fixture(params=["numpy", "torch"])
def convert(request):
    if request.param == "numpy":
        return np.asarray
    torch = pytest.importorskip("torch")
    return lambda array: torch.tensor(array, requires_grad=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_path_is_the_best_under_normalised_logits(convert, seed):
    logits = random_logits(seed, T=6, N=3, D=3)
    assert decode(convert, *logits) == list(states_of(enumerate_semi_markov(**normalised(*logits)).best))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("T", "N", "D"), [(1, 2, 3), (80, 4, 12), (30, 9, 50), (40, 3, 1)])
def test_the_path_is_that_of_the_plain_recurrence(convert, seed, T, N, D):
    logits = random_logits(seed, T, N, D)
    assert decode(convert, *logits) == plain_viterbi(**normalised(*logits))


def test_the_result_is_a_list_of_python_integers(convert):
    path = decode(convert, *random_logits(0, T=5, N=3, D=2))
    assert type(path) is list
    assert {type(state) for state in path} == {int}


def test_logits_that_look_like_probabilities_are_still_logits(convert):
    emission, _, durations, first = random_logits(0, T=20, N=2, D=3)
    logits = emission, np.array([[0.1, 0.9], [0.8, 0.2]]), durations, first
    assert decode(convert, *logits) == plain_viterbi(**normalised(*logits))


def test_no_path_is_an_error_and_not_an_empty_list(convert):
    emission, *tables = random_logits(1, T=5, N=2, D=2)
    emission[:, 1] = -np.inf
    with pytest.raises(hd.NoPathError):
        decode(convert, emission, *tables)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_narrow_tensors_are_decoded_in_float64(dtype):
    torch = pytest.importorskip("torch")

    def narrow(array):
        return torch.nn.Parameter(torch.tensor(array).to(getattr(torch, dtype)))

    logits = [narrow(table).detach().double().numpy() for table in random_logits(1, T=60, N=4, D=8)]
    assert decode(narrow, *logits) == plain_viterbi(**normalised(*logits))


def test_the_model_runs_without_gradients():
    torch = pytest.importorskip("torch")
    tracking = []

    def emissions(x):
        tracking.append(torch.is_grad_enabled())
        return x

    x, moves, durations, first = map(torch.tensor, random_logits(0, T=4, N=2, D=2))
    model = SimpleNamespace(n_states=2, max_dur=2, dur_logits=durations, pi_logits=first)
    model.compute_emission_log_probs, model.get_masked_transitions = emissions, lambda: moves
    hd.viterbi_decode(model, x)
    assert tracking == [False]


def test_decoding_arrays_does_not_import_torch():
    code = """
import sys, types, numpy as np, hyperdp as hd
model = types.SimpleNamespace(
    n_states=2, max_dur=2, dur_logits=np.zeros((2, 2)), pi_logits=np.zeros(2),
    compute_emission_log_probs=lambda x: x, get_masked_transitions=lambda: np.zeros((2, 2)))
print(hd.viterbi_decode(model, 9 * np.eye(2)), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[0, 1] False"
