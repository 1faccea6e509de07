"""Time in lanes gives the plain pass's answers, or leaves the chain to it."""

import numpy as np
import pytest
from hmmlearn import _hmmc

import hyperdp as hd
from examples import gallery
from hyperdp.passes.compile.plan import without_shortcuts
from hyperdp.passes.queries.long_chains import LongChain

T = 70_003


@pytest.fixture
def stood(monkeypatch):
    """For each query that was tried in pieces, whether they gave its answer."""
    found, answers = [], LongChain.answers
    monkeypatch.setattr(LongChain, "answers", lambda *x: found.append(answers(*x)) or found[-1])
    return found


def tables(kind, frames=T, N=3, seed=0):
    rng = np.random.default_rng(seed)
    emission, transition = 2 * rng.normal(size=(frames, N)), rng.normal(size=(N, N)) + 3 * np.eye(N)
    initial, final, step = *rng.normal(size=(2, N)), np.arange(N) - np.arange(N)[:, None]
    if kind == "weak evidence":
        emission /= 5
    elif kind == "thousands":
        emission *= 3000
    elif kind == "offsets":
        emission += 1e9 * rng.integers(-1, 2, (frames, 1))
    elif kind == "forbidden":
        emission[np.arange(frames), rng.integers(N, size=frames)] = rng.choice([-np.inf, -1e30], frames)
    elif kind == "fixed ends":
        initial[1:], final[:-1] = -np.inf, -np.inf
    elif kind == "unlikely start":
        initial[1:], emission[0, 0] = -np.inf, -2000
    elif kind == "unlikely end":
        final[1:], emission[-1, 0] = -np.inf, -2000
    elif kind == "left to right":
        transition[step < 0] = -np.inf
    elif kind == "closed classes":
        transition[0, 1:] = transition[1:, 0] = -np.inf
    elif kind == "periodic":
        transition[step % N != 1] = -np.inf
    elif kind in ("short gap", "long gap"):
        emission[30_000 : 30_200 if kind == "short gap" else 50_000] = 0
        transition = 11 * np.eye(N)
    elif kind == "symbols":
        emission = np.log(0.2 + 0.4 * np.eye(N))[rng.integers(N, size=frames)]
        transition = np.log(0.1 + 0.7 * np.eye(N))
    elif kind == "one late tie":
        emission[60_000:60_003] = [[50, 0, 0], [0.25, 0.25, -9], [0, 50, 0]]
        transition = np.log(0.1 + 0.7 * np.eye(N))
    return {"emission": emission, "transition": transition, "initial": initial, "final": final}


def assert_as_plain(model):
    best, log_z, marginals = model.best(), model.log_partition(), model.marginals()
    with without_shortcuts():
        plain_best, plain = model.best(), model.marginals()
    np.testing.assert_array_equal(best.states, plain_best.states)
    np.testing.assert_allclose(best.score, plain_best.score, rtol=1e-11)
    np.testing.assert_allclose([log_z, marginals.log_partition], [plain.log_partition] * 2, rtol=1e-13)
    for name, expected in plain.by_name().items():
        np.testing.assert_allclose(getattr(marginals, name), expected, rtol=1e-9, atol=1e-12)
    return marginals


@pytest.mark.parametrize(
    ("kind", "best_stands", "sums_stand"),
    [
        ("usual", True, True),
        ("weak evidence", True, True),
        ("thousands", True, True),
        ("offsets", False, True),
        ("forbidden", True, True),
        ("fixed ends", True, True),
        ("unlikely start", True, True),
        ("unlikely end", True, False),
        ("left to right", False, False),
        ("closed classes", False, False),
        ("periodic", False, False),
        ("short gap", True, True),
        ("long gap", False, False),
        ("symbols", False, True),
        ("one late tie", False, True),
    ],
)
def test_pieces_are_as_plain(stood, kind, best_stands, sums_stand):
    given = tables(kind)
    marginals = assert_as_plain(hd.chain(**given))
    assert stood == [best_stands, sums_stand, sums_stand]
    assert not marginals.emission[given["emission"] < -1e15].any()


@pytest.mark.parametrize("frames", range(2**16, 2**16 + 8))
def test_each_remainder_of_the_length(stood, frames):
    assert_as_plain(hd.chain(**tables("usual", frames, seed=frames)))
    assert stood == [True] * 3


@pytest.mark.parametrize(("N", "dtype"), [(2, np.float32), (6, np.float64)])
def test_hmmlearn_agrees(stood, N, dtype):
    emission, transition, initial, _ = (x.astype(dtype) for x in tables("usual", N=N).values())
    model, theirs = (
        hd.chain(emission, transition, initial),
        [np.exp(x, dtype=float) for x in (initial, transition)],
    )
    score, states = _hmmc.viterbi(*theirs, emission.astype(float))
    np.testing.assert_array_equal(model.best().states, states)
    assert model.best().score == pytest.approx(score, rel=1e-11)
    assert model.log_partition() == pytest.approx(
        _hmmc.forward_log(*theirs, emission.astype(float))[0], rel=1e-11
    )
    assert stood == [True] * 3


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_batch_of_long_sequences(stood, is_padded):
    given, lengths = tables("usual", 2 * T), [T, T - 3000 * is_padded]
    given["initial"] = np.array([given["initial"], given["final"]])
    given["emission"] = given["emission"].reshape((2, T, 3) if is_padded else (-1, 3))
    assert_as_plain(hd.chain(**given, lengths=lengths))
    assert stood == [True] * 3


@pytest.mark.parametrize("kind", ["usual", "symbols", "one late tie"])
def test_a_sequence_decodes_the_same_alone_in_a_batch_and_online(kind):
    emission, transition, initial, _ = tables(kind).values()
    alone = hd.chain(emission, transition, initial).best().states
    batch = hd.chain(np.vstack([emission, emission[:9]]), transition, initial, lengths=[T, 9]).best()
    decoder = hd.OnlineDecoder(transition, initial=initial)
    updates = [*map(decoder.feed, np.array_split(emission, 7)), decoder.finish()]
    np.testing.assert_array_equal(batch.states[:T], alone)
    np.testing.assert_array_equal(np.concatenate([x.states for x in updates]), alone)


def test_threads_change_no_bit(stood):
    model, results = hd.chain(**tables("weak evidence", 300_000)), []
    try:
        for count in 1, 3:
            hd.set_num_threads(count)
            results.append([model.best().score, model.log_partition(), *model.marginals().by_name().values()])
    finally:
        hd.set_num_threads(None)
    assert all(map(np.array_equal, *results))
    assert all(stood)


@pytest.mark.parametrize("frame", [0, 1, 40_000, T - 1])
@pytest.mark.parametrize("query", ["best", "log_partition", "marginals"])
def test_a_bad_score_is_named(query, frame):
    given = tables("usual")
    for fault in np.nan, np.inf:
        given["emission"][frame, 1] = fault
        with pytest.raises(hd.InputError, match=rf"emission\[{frame}, 1\] is {fault}"):
            getattr(hd.chain(**given), query)()


@pytest.mark.parametrize("frame", [0, 40_000, T - 1])
def test_a_forbidden_frame_leaves_no_path(frame):
    given = tables("usual")
    given["emission"][frame] = -np.inf
    model = hd.chain(**given)
    assert model.log_partition() == -np.inf
    assert not model.marginals(on_empty="skip").emission.any()
    assert (model.best(on_empty="skip").states == -1).all()


def test_large_offsets_cost_a_probability_no_digits():
    given = tables("usual") | {"emission": np.round(tables("usual")["emission"] * 64) / 64}
    states, offsets = hd.chain(**given).best().states, 1e12 * (-1) ** np.arange(T)[:, None]
    moved = hd.chain(**given | {"emission": given["emission"] + offsets})
    assert moved.log_prob(states) == pytest.approx(hd.chain(**given).log_prob(states), rel=1e-11)


@hd.recurrence(seen="T N", move="N N", last="N")
def backward_table(seen, move, last):
    T, N = seen.shape
    V = hd.grid(T, N)
    for s in range(N):
        V[0, s] = seen[0, s]
    for t in range(1, T):
        for s in range(N):
            V[t, s] = seen[t, s] + hd.max(move[s, r] + V[t - 1, r] for r in range(N))
    return hd.max(V[T - 1, s] + last[s] for s in range(N))


@pytest.mark.parametrize("function", [gallery.hmm, backward_table])
def test_a_recurrence_of_the_same_shape_runs_in_pieces(stood, function):
    model = function(*[*tables("usual").values()][:3])
    best, marginals = model.best(), model.marginals()
    with without_shortcuts():
        np.testing.assert_array_equal(best.choices, model.best().choices)
        for name, expected in model.marginals().by_name().items():
            np.testing.assert_allclose(getattr(marginals, name), expected, rtol=1e-9, atol=1e-12)
    assert stood == [True] * 2
