"""A stream, however it is cut into chunks, gives the answers of enumeration and of the offline models."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import hyperdp as hd
from hyperdp.models.sequence.recurrences import chain_chart, stream_chart
from hyperdp.models.sequence.transitions import FIXED
from tests.models.oracles import enumerate_chain, enumerate_semi_markov, states_of

KINDS = ["chain", "capped", "tail"]
STICKY = np.log([[0.9, 0.1], [0.2, 0.8]])
ALTERNATE = np.array([[-np.inf, 0], [0, -np.inf]])
SCORES = {
    "real": lambda rng, shape: 2 * rng.normal(size=shape),
    "whole": lambda rng, shape: -1.0 * rng.integers(3, size=shape),
    "rounded ties": lambda rng, shape: np.log(rng.choice([0.1, 0.3, 0.7], size=shape)),
}


def random_problem(rng, kind, T, N, D, scores="real", holes=0.1):
    def table(*shape):
        return np.where(rng.random(shape) < holes, -np.inf, SCORES[scores](rng, shape))

    tables = {"transition": table(N, N), "initial": table(N)}
    if kind != "chain":
        tables["duration"] = table(N, D)
        if holes and D > 2:
            tables["duration"][0, :2] = tables["duration"][-1, -1] = -np.inf  # a least and a greatest length
    if kind == "tail":
        tables["tail"] = -abs(table(N)) - (1 if scores == "whole" else 0.2)
    emission = table(T, N)
    emission[:, 1] = SCORES[scores](rng, T)
    return emission, tables


def offline(emission, tables, final=None, censor="right"):
    if "duration" in tables:
        return hd.semi_markov(emission, **tables, final=final, censor=censor, space="log")
    return hd.chain(emission, **tables, final=final, space="log")


def enumerated(emission, tables, censor="right"):
    if "duration" in tables:
        return enumerate_semi_markov(censor, emission=emission, **tables)
    return enumerate_chain(emission=emission, **tables)


def chunks(rng, emission):
    cuts = rng.integers(len(emission) + 1, size=rng.choice([1, len(emission) // 8, len(emission)]))
    return np.split(emission, np.sort(cuts))


def joined(parts, name):
    return np.concatenate([getattr(part, name) for part in parts])


def test_the_charts_are_proven_for_all_sizes():
    assert all(
        chart.is_proven
        for chart in (chain_chart(FIXED), stream_chart(FIXED, True), stream_chart(FIXED, False))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_prefix_is_filtered_as_enumeration_does(kind):
    rng, checked = np.random.default_rng(0), 0
    for _ in range(8):
        emission, tables = random_problem(rng, kind, 5, 2, 3)
        truths = [enumerated(emission[: t + 1], tables) for t in range(5)]
        if not truths[-1].scores:
            continue
        decoder, parts = hd.OnlineDecoder(**tables, space="log"), []
        for chunk in chunks(rng, emission):
            parts.append(decoder.feed(chunk))
            expected = truths[decoder.frames - 1].log_partition if decoder.frames else 0
            assert decoder.log_likelihood == pytest.approx(expected, abs=1e-11)
        expected = [truth.marginals["emission"][-1] for truth in truths]
        np.testing.assert_allclose(joined(parts, "filtered"), expected, atol=1e-11)
        best = truths[-1].best if kind == "chain" else states_of(truths[-1].best)
        assert tuple(joined([*parts, decoder.finish()], "states")) == best
        checked += 1
    assert checked >= 4


@pytest.mark.parametrize("kind", ["capped", "tail"])
def test_remaining_duration_is_that_of_enumeration(kind):
    emission, tables = random_problem(np.random.default_rng(1), kind, 5, 2, 2, holes=0)
    beyond = tables.get("tail", np.full(2, -np.inf))[:, None] * np.arange(1, 400)
    weights = np.exp(np.hstack([tables["duration"], tables["duration"][:, -1:] + beyond]))
    remaining = hd.OnlineDecoder(**tables).feed(emission).remaining
    for t in range(5):
        truth, expected = enumerated(emission[: t + 1], tables), 0
        for segments in truth.scores:
            state, seen = segments[-1]
            later = weights[state, seen - 1 :]
            expected += math.exp(truth.log_prob(segments)) * np.average(range(len(later)), weights=later)
        assert remaining[t] == pytest.approx(expected, abs=1e-10)


def test_a_chain_stays_for_a_geometric_time():
    update = hd.OnlineDecoder(STICKY).feed([[0, -np.inf], [-np.inf, 0]])
    np.testing.assert_allclose(update.remaining, [9, 4])
    absorbing = hd.OnlineDecoder([[0.5, 0.5], [0, 1]], initial=[1, 0], space="probability")
    assert absorbing.feed(np.ones((2, 2))).remaining.tolist() == [1, np.inf]


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize(
    ("kind", "N", "D"),
    [("chain", 3, 0), ("chain", 11, 0), ("capped", 3, 4), ("tail", 3, 1), ("tail", 3, 4), ("tail", 3, 20)],
)
def test_any_chunking_gives_the_offline_answer(kind, N, D, scores):
    rng, checked = np.random.default_rng(2), 0
    for trial in range(16):
        emission, tables = random_problem(rng, kind, 120, N, D, scores, holes=0.1 * (trial % 2))
        if kind != "chain" and trial % 4 < 2:
            emission = np.repeat(emission[:10], 12, axis=0)  # long segments
            np.fill_diagonal(tables["transition"], -np.inf)
        final, censor = SCORES[scores](rng, N), ("right", None)[trial % 3 == 0]
        model = offline(emission, tables, final, censor)
        if model.log_partition() == -np.inf:
            continue
        decoder = hd.OnlineDecoder(**tables, space="log")
        parts = [decoder.feed(chunk) for chunk in chunks(rng, emission)]
        censored = offline(emission, tables)
        assert decoder.log_likelihood == pytest.approx(censored.log_partition(), abs=1e-9)
        np.testing.assert_allclose(
            joined(parts, "filtered")[-1], censored.marginals().emission[-1], atol=1e-10
        )
        parts.append(decoder.finish(final, censor=censor))
        np.testing.assert_array_equal(joined(parts, "states"), model.best().states)
        np.testing.assert_array_equal(joined(parts, "segments"), model.best().segments)
        assert [part.start for part in parts[1:]] == np.cumsum([len(x.states) for x in parts[:-1]]).tolist()
        assert not joined(parts, "forced").any()
        checked += 1
    assert checked >= 8


def test_a_chain_decides_all_that_the_best_paths_to_its_states_share():
    emission, tables = random_problem(np.random.default_rng(3), "chain", 7, 3, 0, holes=0)
    decoder = hd.OnlineDecoder(**tables)
    for t in range(7):
        decoder.feed(emission[t : t + 1])
        scores = enumerated(emission[: t + 1], tables).scores
        paths = np.array([max((x for x in scores if x[-1] == s), key=scores.get) for s in range(3)])
        assert decoder.lag == (paths != paths[0]).any(axis=0).sum()


def test_clear_frames_are_decided_long_before_the_cap_on_lengths():
    duration = np.log(0.1) + np.log(0.9) * np.arange(200) * np.ones((2, 1))
    decoder = hd.OnlineDecoder(ALTERNATE, duration, tail=np.log([0.9, 0.9]))
    decoder.feed(np.repeat([[0, -6], [-6, 0]], 50, axis=0))
    assert decoder.lag <= 3


@pytest.mark.parametrize("max_lag", [0, 1, 6])
@pytest.mark.parametrize("kind", KINDS)
def test_forced_decisions_bound_the_lag_and_leave_a_valid_path(kind, max_lag):
    rng, forced = np.random.default_rng(4), 0
    for _ in range(5):
        emission, tables = random_problem(rng, kind, 80, 3, 4, holes=0)
        emission, tables["transition"][[0, 1], [1, 2]] = emission / 8, -np.inf
        tables["transition"] += 6 * np.eye(3) * (kind == "chain")
        if kind != "chain":
            tables["duration"][0, :2] = -np.inf
        decoder, parts = hd.OnlineDecoder(**tables, max_lag=max_lag), []
        for chunk in chunks(rng, emission):
            parts.append(decoder.feed(chunk))
            assert decoder.lag <= max_lag
        parts.append(decoder.finish())
        states, flags, model = joined(parts, "states"), joined(parts, "forced"), offline(emission, tables)
        segments = joined(parts, "segments")
        np.testing.assert_array_equal(np.repeat(segments[:, 2], segments[:, 1] - segments[:, 0]), states)
        assert model.log_prob(segments) > -np.inf
        assert decoder.log_likelihood == pytest.approx(model.log_partition())
        free = flags.argmax() if flags.any() else len(flags)
        np.testing.assert_array_equal(states[:free], model.best().states[:free])
        forced += flags.sum()
    assert forced


@pytest.mark.parametrize("kind", KINDS)
def test_the_path_after_a_forced_decision_is_the_best_that_continues_it(kind):
    rng = np.random.default_rng(5)
    for _ in range(10):
        emission, tables = random_problem(rng, kind, 30, 3, 3, holes=0)
        np.fill_diagonal(tables["transition"], 3 if kind == "chain" else -np.inf)
        decoder = hd.OnlineDecoder(**tables, max_lag=1)
        early = decoder.feed(emission[:15]).states
        np.testing.assert_array_equal(early[:14], offline(emission[:15], tables).best().states[:14])
        late = decoder.feed(emission[15:]).states
        emission[: len(early)][np.arange(3) != early[:, None]] = -np.inf
        np.testing.assert_array_equal(
            late, offline(emission, tables).best().states[len(early) :][: len(late)]
        )


def test_a_forced_decision_that_leads_nowhere_is_named():
    decoder = hd.OnlineDecoder([[0, -np.inf], [-np.inf, 0]], max_lag=0)
    assert decoder.feed([[0, -1]]).forced.tolist() == [True]
    with pytest.raises(hd.NoPathError, match="max_lag"):
        decoder.feed([[-np.inf, 0]])
    assert decoder.frames == 1


@pytest.mark.parametrize("segment", [20, 20_000])
@pytest.mark.parametrize("kind", ["chain", "tail"])
def test_memory_does_not_grow_with_the_stream(kind, segment):
    rng = np.random.default_rng(6)
    tables = (STICKY,) if kind == "chain" else (ALTERNATE, np.log(np.full((2, 8), 0.1)))
    decoder = hd.OnlineDecoder(*tables, tail=None if kind == "chain" else np.log([0.9, 0.9]))
    emission = rng.normal(size=(20_000, 2)) + 3 * np.eye(2)[np.arange(20_000) // segment % 2]
    for chunk in np.split(emission, 100):
        decoder.feed(chunk)
        assert len(pickle.dumps(decoder)) < 5000


@pytest.mark.parametrize("duration", [None, np.zeros((2, 1))])
def test_long_streams_and_large_scores_cost_no_digits(duration):
    """Every move costs the same, so the frames are independent."""
    rng = np.random.default_rng(7)
    small = rng.integers(-2, 3, size=(6000, 2)) * 2.0**-20
    offsets = np.tile([2.0**30, -(2.0**30)], 3000)[:, None]
    decoder = hd.OnlineDecoder(np.full((2, 2), -(2.0**22)), duration)
    parts = [decoder.feed(chunk) for chunk in np.split(small + offsets, 300)]
    np.testing.assert_array_equal(joined([*parts, decoder.finish()], "states"), small.argmax(axis=1))
    np.testing.assert_allclose(
        joined(parts, "filtered")[:, 0], 1 / (1 + np.exp(np.diff(small)[:, 0])), atol=2e-8
    )
    exact = sum(map(Fraction, np.logaddexp(*small.T))) - 5999 * 2**22
    assert decoder.log_likelihood == pytest.approx(float(exact), rel=1e-15)


@pytest.mark.parametrize("kind", KINDS)
def test_one_large_chunk_is_filtered_like_small_ones(kind):
    emission, tables = random_problem(np.random.default_rng(8), kind, 5000, 3, 20, holes=0)
    whole, cut = hd.OnlineDecoder(**tables).feed(emission), hd.OnlineDecoder(**tables)
    parts = [cut.feed(chunk) for chunk in np.split(emission, 50)]
    for name in ("filtered", "remaining", "states"):
        np.testing.assert_allclose(getattr(whole, name), joined(parts, name), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_call_leaves_the_decoder_as_it_was(kind):
    emission, tables = random_problem(np.random.default_rng(9), kind, 40, 2, 3, holes=0)
    decoder = hd.OnlineDecoder(**tables)
    first, before = decoder.feed(emission[:20]), pickle.dumps(decoder)
    with pytest.raises(hd.InputError, match=r"chunk\[1, 0\] is nan"):
        decoder.feed([[0, 0], [np.nan, 0]])
    with pytest.raises(hd.InputError, match=r"must be \(frames, 2\)"):
        decoder.feed([0, 0])
    with pytest.raises(hd.NoPathError) as error:
        decoder.feed([[0, 0], [-np.inf, -1e30], [0, 0]])
    assert error.value.position == 21
    with pytest.raises(hd.NoPathError, match="its end"):
        decoder.finish([-np.inf, -np.inf])
    with pytest.raises(hd.InputError, match="final has shape"):
        decoder.finish([0])
    with pytest.raises(hd.InputError, match="censor is 'left'"):
        decoder.finish(censor="left")
    assert pickle.dumps(decoder) == before
    parts = [first, decoder.feed(emission[20:]), decoder.finish()]
    np.testing.assert_array_equal(joined(parts, "states"), offline(emission, tables).best().states)
    with pytest.raises(hd.InputError, match="finished"):
        decoder.feed(emission)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transition": np.zeros((2, 3))}, "transition has shape"),
        ({"transition": np.exp(STICKY)}, "ambiguous"),
        ({"tail": [-1, -1]}, "tail extends duration"),
        ({"duration": np.zeros((2, 2)), "tail": [0, -1]}, r"tail\[0\]"),
        ({"duration": np.zeros((3, 2))}, "duration has shape"),
        ({"initial": [0, np.nan]}, r"initial\[1\]"),
        ({"max_lag": -1}, "max_lag"),
        ({"emissions": "gaussian"}, "emissions is"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(hd.InputError, match=message):
        hd.OnlineDecoder(**{"transition": STICKY} | arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sparse_transition_decodes_as_the_dense_one_does(kind):
    rng = np.random.default_rng(0)
    emission, tables = random_problem(rng, kind, 60, 4, 3, holes=0)
    tables["transition"][[0, 1, 2, 3, 3], [2, 3, 0, 1, 3]] = -np.inf
    allowed = np.nonzero(tables["transition"] > -np.inf)
    moves = sparse.coo_array((tables["transition"][allowed], allowed))
    decoder, dense = (
        hd.OnlineDecoder(**tables | {"transition": moves}),
        hd.OnlineDecoder(**tables).feed(emission),
    )
    updates = [decoder.feed(chunk) for chunk in np.split(emission, 6)]
    assert (
        joined([*updates, decoder.finish()], "states").tolist()
        == offline(emission, tables).best().states.tolist()
    )
    np.testing.assert_allclose(joined(updates, "filtered"), offline(emission, tables).filtered(), atol=1e-12)
    np.testing.assert_allclose(joined(updates, "remaining"), dense.remaining)


def test_an_empty_stream_has_an_empty_path():
    decoder = hd.OnlineDecoder(STICKY)
    assert decoder.feed([]).filtered.shape == (0, 2)
    assert (decoder.finish().segments.shape, decoder.log_likelihood) == ((0, 3), 0)


def test_probabilities_observations_and_data_frames_give_the_same_answer():
    pandas = pytest.importorskip("pandas")
    table, seen = np.array([[0.7, 0.1], [0.3, 0.9]]), [0, 0, 1, 1, 0]
    expected = hd.OnlineDecoder(STICKY).feed(np.log(table[seen])).filtered
    named = pandas.DataFrame(STICKY, ["a", "b"], ["a", "b"])
    updates = [
        hd.OnlineDecoder(np.exp(STICKY), space="probability").feed(table[seen]),
        hd.OnlineDecoder(np.exp(STICKY), space="probability", emissions=lambda x: np.log(table[x])).feed(
            seen
        ),
        hd.OnlineDecoder(named).feed(pandas.DataFrame(np.log(table[seen]), columns=["a", "b"])[["b", "a"]]),
    ]
    for update in updates:
        np.testing.assert_allclose(update.filtered, expected)
    with pytest.raises(hd.InputError, match=r"chunk\[0, 1\] is -1"):
        hd.OnlineDecoder(np.exp(STICKY), space="probability").feed([[1, -1]])
