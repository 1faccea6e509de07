"""Constrained models with sparse moves, with an automaton for each sequence, and their segment queries."""

import collections
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import hyperdp as hd
from hyperdp.models.constraints import copies
from tests.models.contract import assert_close, assert_marginals
from tests.models.oracles import Enumeration, enumerate_chain, enumerate_semi_markov

ORDERS, LENGTHS = [[2, 0, 2], [1], [0, 1]], [5, 2, 4]
EVEN_ONES = hd.Automaton(
    [(0, 0, 0), (0, 2, 0), (0, 1, 1), (1, 1, 0), (1, 0, 1), (1, 2, 1)], start=0, accepting=[0]
)


@pytest.fixture(params=["dense", "sparse"], autouse=True)
def product_moves(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(copies, "_MOST_DENSE", 0)
        monkeypatch.setattr(copies, "_DENSITY", 0)


def tables_for(kind, rng, T=5):
    shapes = {
        "emission": (T, 3),
        "transition": (T,) * ("by frame" in kind) + (3, 3),
        "initial": 3,
        "final": 3,
    }
    if "durations" in kind:
        shapes["duration"] = (T,) * ("by frame" in kind) + (3, 2)
    tail = {"tail": -rng.uniform(0.2, 1, 3)} if "durations" in kind else {}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()} | tail


KINDS = {"chain": None, "chain by frame": None, "durations": "both", "durations by frame": "right"}


def model_for(kind, **tables):
    return hd.semi_markov(**tables, censor=KINDS[kind]) if "durations" in kind else hd.chain(**tables)


def segments_of(kind, structure):
    return (
        structure if "durations" in kind else [(s, len(list(run))) for s, run in itertools.groupby(structure)]
    )


def truth_for(kind, tables, accepts):
    free = enumerate_semi_markov(KINDS[kind], **tables) if "durations" in kind else enumerate_chain(**tables)
    return Enumeration(tables, {x: y for x, y in free.factors.items() if accepts(segments_of(kind, x))})


def assert_segments_agree(kind, model, truth, T):
    chances, starts = collections.Counter(), np.zeros((T, 3))
    for structure in truth.scores:
        start, chance = 0, math.exp(truth.log_prob(structure))
        for state, length in segments_of(kind, structure):
            chances[start, start + length, state] += chance
            starts[start, state] += chance
            start += length
    rows = [(*span, state) for span in itertools.combinations(range(T + 1), 2) for state in range(3)]
    assert_allclose(model.segment_starts(), starts, atol=1e-12)
    assert_allclose(model.segment_prob(rows), [chances[row] for row in rows], atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_segment_queries_agree_with_enumeration(kind):
    tables = tables_for(kind, np.random.default_rng(0))
    model = hd.constrain(model_for(kind, **tables), hd.Automaton.at_most(3))
    truth = truth_for(kind, tables, lambda segments: len(segments) <= 3)
    assert_marginals(model.marginals(), truth.marginals)
    assert_segments_agree(kind, model, truth, 5)
    assert model.boundary_intervals().frame.tolist() == model.best().segments[1:, 0].tolist()


def test_a_run_may_pass_through_several_copies_of_its_state():
    tables = tables_for("chain", np.random.default_rng(0))
    truth = truth_for("chain", tables, lambda segments: sum(n for s, n in segments if s == 1) % 2 == 0)
    assert_segments_agree("chain", hd.constrain(hd.chain(**tables), EVEN_ONES), truth, 5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_packed", [False, True])
def test_each_sequence_may_have_its_own_order(kind, is_packed):
    rng = np.random.default_rng(0)
    shared = tables_for(kind, rng)
    along = [k for k, x in shared.items() if len(x) == 5]
    each = [shared | {k: rng.normal(size=(n, *shared[k].shape[1:])) for k in along} for n in LENGTHS]

    def laid_out(parts, padding=np.nan):
        pad = [np.pad(x, [(0, 5 - len(x))] + [(0, 0)] * (x.ndim - 1), constant_values=padding) for x in parts]
        return np.concatenate(parts) if is_packed else np.stack(pad)

    free = model_for(kind, **shared | {k: laid_out([x[k] for x in each]) for k in along}, lengths=LENGTHS)
    batch = hd.constrain(free, [hd.Automaton.order(x) for x in ORDERS])
    truths = [
        truth_for(kind, x, lambda found, y=y: [s for s, _ in found] == y)
        for x, y in zip(each, ORDERS, strict=True)
    ]
    best = batch.best()
    assert [x.segments[:, 2].tolist() for x in best] == ORDERS
    assert_close(batch.log_partition(), [x.log_partition for x in truths])
    assert_close(batch.log_prob(best), [x.log_prob(x.best) for x in truths])
    for name in shared:
        parts = [x.marginals[name] for x in truths]
        assert_close(
            getattr(batch.marginals(), name), laid_out(parts, 0) if name in along else sum(parts), name
        )
    assert_segments_agree(kind, batch[2], truths[2], 4)
    assert_close(batch.segment_starts(), laid_out([batch[k].segment_starts() for k in range(3)], 0))
    assert_close(batch.filtered(), laid_out([batch[k].filtered() for k in range(3)], 0))
    assert_close(batch.segment_prob(best.segments)[-2:], batch[2].segment_prob(best[2].segments))


@pytest.mark.parametrize("kind", ["chain", "durations"])
def test_a_sparse_transition_may_be_constrained(kind):
    tables = tables_for(kind, np.random.default_rng(0))
    matrix = sparse.coo_array(np.triu(tables["transition"]))
    tables["transition"][np.tril_indices(3, -1)] = -np.inf
    truth = truth_for(kind, tables, lambda segments: len(segments) == 2)
    model = hd.constrain(model_for(kind, **tables | {"transition": matrix}), hd.Automaton.exactly(2))
    assert_close(model.log_prob(model.best()), truth.log_prob(truth.best))
    assert_close(model.marginals().transition.toarray(), truth.marginals["transition"])
    assert_segments_agree(kind, model, truth, 5)


def test_a_list_needs_an_automaton_for_each_sequence():
    batch = hd.chain(np.zeros((2, 3, 2)), np.zeros((2, 2)))
    for model, message in (batch, "has 2 sequences"), (batch[0], "takes no list"):
        with pytest.raises(hd.InputError, match=message):
            hd.constrain(model, [hd.Automaton.exactly(1)])
    with pytest.raises(hd.NoPathError, match="sequence 1"):
        hd.constrain(batch, [hd.Automaton.exactly(1), hd.Automaton.exactly(4)]).best()


def test_forced_alignment_to_ten_thousand_segments():
    rng = np.random.default_rng(0)
    order, lengths = rng.integers(1, 40, 10_000).cumsum() % 40, rng.choice([1, 2], 10_000, p=[0.9, 0.1])
    states = order.repeat(lengths)
    emission = np.where(states[:, None] == np.arange(40), 0, -1).astype(np.float32)
    best = hd.constrain(hd.chain(emission, np.zeros((40, 40))), hd.Automaton.order(order.tolist())).best()
    assert (best.score, best.states.tolist()) == (0, states.tolist())


def test_dense_and_sparse_moves_filter_and_fail_alike():
    moves = np.array([[0.5, 0.5, 0.5], [-np.inf, 0.5, -np.inf], [0.5, 0.5, 0.5]])
    for form in moves, sparse.coo_array(np.where(moves > -np.inf, moves, 0)):
        batch = hd.chain(np.zeros((2, 3, 3)), form)
        assert_close(hd.constrain(batch[0], hd.Automaton.order([None, 2])).filtered()[0], np.full(3, 1 / 3))
        orders = [hd.Automaton.order(np.array(x)) for x in ([0, 1], [1, 0])]
        assert hd.constrain(batch, orders).best(on_empty="skip").feasible.tolist() == [True, False]


def test_an_empty_sequence_may_have_an_empty_order():
    free = hd.chain(np.zeros((2, 4, 3)), np.zeros((3, 3)), lengths=[2, 0])
    batch = hd.constrain(free, [hd.Automaton.order([1]), hd.Automaton.order([])])
    assert (batch.best().states[:, 0].tolist(), batch[1].best().score) == ([1, -1], 0)
    assert free.log_prob(free.kbest(2)[1])[1] == -np.inf
