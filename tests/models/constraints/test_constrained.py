import itertools
import re

import numpy as np
import pandas as pd
import pytest

import hyperdp as hd
from tests.models.contract import DistributionContract, assert_close, assert_marginals
from tests.models.oracles import Enumeration, enumerate_chain, enumerate_semi_markov

TAGS = ["O", "B-X", "I-X"]
HOLDS_A_ONE = hd.Automaton([(0, None, 0), (0, 1, 1), (1, None, 1)], start=0, accepting=[1])


def runs(states):
    return [state for state, _ in itertools.groupby(states)]


def is_bio(states):
    return not re.search("(^|0)2", "".join(map(str, states)))


def restricted(truth, tables, accepts):
    return Enumeration(tables, {x: factors for x, factors in truth.factors.items() if accepts(x)})


def chain_tables(rng, T=5):
    shapes = {"emission": (T, 3), "transition": (3, 3), "initial": 3, "final": 3}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def duration_tables(rng, T=5):
    return chain_tables(rng, T) | {"duration": rng.normal(size=(3, 2)), "tail": -rng.uniform(0.2, 1, 3)}


class ConstrainedContract(DistributionContract):
    @pytest.mark.parametrize("seed", range(3))
    def test_the_first_alternative_wins_a_tie(self, seed):
        """Alternatives are in the automaton's order, so any of the best structures may be the first."""
        tables = self.integers(seed)
        truth = self.enumerate(**tables)
        assert_close(float(truth.scores[self.structure(self.build(**tables).best())]), truth.best_score)

    def test_a_result_is_not_overwritten_by_a_later_query(self):
        tables = self.masked(0)
        truth, model = self.enumerate(**tables), self.build(**tables)
        best, marginals = model.best(), model.marginals()
        self.check({name: 3 * table[::-1] for name, table in tables.items()})
        assert_close(float(truth.scores[self.structure(best)]), truth.best_score)
        assert_marginals(marginals, truth.marginals)


class TestChainOfFewSegments(ConstrainedContract):
    def build(self, **tables):
        return hd.constrain(hd.chain(**tables, space="log"), hd.Automaton.at_most(3))

    def enumerate(self, **tables):
        return restricted(enumerate_chain(**tables), tables, lambda states: len(runs(states)) <= 3)

    def tables(self, rng):
        return chain_tables(rng)

    def structure(self, best):
        return tuple(best.states.tolist())

    def argument(self, structure):
        return np.array(structure)


class TestDurationsOfThreeSegments(ConstrainedContract):
    censor = None

    def build(self, **tables):
        return hd.constrain(
            hd.semi_markov(**tables, censor=self.censor, space="log"), hd.Automaton.exactly(3)
        )

    def enumerate(self, **tables):
        return restricted(enumerate_semi_markov(self.censor, **tables), tables, lambda x: len(x) == 3)

    def tables(self, rng):
        return duration_tables(rng)

    def structure(self, best):
        return tuple((state, stop - start) for start, stop, state in best.segments.tolist())

    def argument(self, structure):
        stops = np.cumsum([length for _, length in structure])
        return [[stop - length, stop, state] for stop, (state, length) in zip(stops, structure, strict=True)]


class TestCensoredDurationsOfThreeSegments(TestDurationsOfThreeSegments):
    censor = "both"


CASES = {
    "bio": ([hd.Automaton.bio(TAGS)], is_bio),
    "order": ([hd.Automaton.order([2, 0, 2])], lambda visits: visits == [2, 0, 2]),
    "nondeterministic": ([HOLDS_A_ONE], lambda visits: 1 in visits),
    "two": (
        [hd.Automaton.exactly(2), hd.Automaton.bio(TAGS)],
        lambda visits: len(visits) == 2 and is_bio(visits),
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("has_durations", [False, True], ids=["chain", "durations"])
def test_each_form_keeps_exactly_the_sequences_that_it_accepts(case, has_durations):
    (automata, accepts), rng = CASES[case], np.random.default_rng(0)
    if has_durations:
        tables, codec = duration_tables(rng), TestDurationsOfThreeSegments()
        model, free = hd.semi_markov(**tables), enumerate_semi_markov(**tables)
        truth = restricted(free, tables, lambda x: accepts([state for state, _ in x]))
    else:
        tables, codec = chain_tables(rng), TestChainOfFewSegments()
        model, free = hd.chain(**tables), enumerate_chain(**tables)
        truth = restricted(free, tables, lambda x: accepts(runs(x)))
    for automaton in automata:
        model = hd.constrain(model, automaton)
    codec.assert_agrees(model, truth)
    for structure in list(free.factors)[::11]:
        assert_close(model.log_prob(codec.argument(structure)), truth.log_prob(structure))


@pytest.mark.parametrize("padded", [False, True])
def test_a_batch_agrees_with_its_sequences(padded):
    rng, lengths, automaton = np.random.default_rng(0), [5, 2, 4], hd.Automaton.exactly(3)
    tables, emission, initial = duration_tables(rng), rng.normal(size=(3, 5, 3)), rng.normal(size=(3, 3))
    real = np.arange(5) < np.array(lengths)[:, None]
    emission[~real] = np.nan
    alone = [
        hd.constrain(hd.semi_markov(**tables | {"emission": x[:n], "initial": first}), automaton)
        for x, n, first in zip(emission, lengths, initial, strict=True)
    ]
    tables |= {"emission": emission if padded else emission[real], "initial": initial}
    batch = hd.constrain(hd.semi_markov(**tables, lengths=lengths), automaton)
    best, marginals = batch.best(on_empty="skip"), batch.marginals(on_empty="skip")
    each = [one.marginals(on_empty="skip") for one in alone]
    assert_close(batch.log_partition(), [one.log_partition() for one in alone])
    assert best.segments.tolist() == [[b, *row] for b in (0, 2) for row in alone[b].best().segments]
    assert_close(batch.log_prob(best), best.score - np.nan_to_num(batch.log_partition()))
    assert_close(
        marginals.emission[real] if padded else marginals.emission, np.vstack([x.emission for x in each])
    )
    assert_marginals(marginals, {"initial": [x.initial for x in each], "tail": sum(x.tail for x in each)})
    assert_close(batch[2].log_partition(), alone[2].log_partition())
    with pytest.raises(hd.NoPathError, match=r"sequence 1 .* position 2, its end"):
        batch.best()


def test_states_may_be_named_and_tables_be_probabilities():
    emission = pd.DataFrame(np.eye(3)[[1, 2, 2, 0, 0]] + 0.1, columns=["I-X", "O", "B-X"])
    model = hd.chain(emission, np.full((3, 3), 1 / 3), space="probability")
    assert hd.constrain(model, hd.Automaton.bio(TAGS)).best().states.tolist() == [1, 2, 2, 0, 0]
    assert hd.constrain(model, hd.Automaton.order(["O", "I-X"])).best().segments[:, 2].tolist() == [1, 0]


def test_only_useful_pairs_become_states():
    model = hd.chain(**chain_tables(np.random.default_rng(0)))
    dead_ends = hd.Automaton([(0, 0, 1), (0, 1, "dead"), ("lost", 2, 1)], start=0, accepting=[1])
    assert hd.constrain(model, dead_ends).expanded().state_names == [0]
    assert hd.constrain(model, hd.Automaton.order([2, 0, 2])).expanded().state_names == ["2 (1)", 0, "2 (2)"]


def test_divergence_needs_the_same_constraint():
    one, other = (hd.constrain(chain(), hd.Automaton.order(states)) for states in ([2, 0, 2], [2, 1, 2]))
    with pytest.raises(hd.InputError, match="same constraint"):
        one.kl(other)


def chain(T=5):
    return hd.chain(np.zeros((T, 3)), np.zeros((3, 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.Automaton([(0, 1)], start=0, accepting=[0]), r"arcs\[0\]"),
        (lambda: hd.Automaton([(0, 1, 1)], start=0, accepting=[2]), "accepting holds 2"),
        (lambda: hd.Automaton([], start=0, accepting=0), "list of nodes"),
        (lambda: hd.Automaton([], start=0, accepting=[0], per="run"), "per is 'run'"),
        (lambda: hd.Automaton.bio(["O", "S-X"]), "'S-X'"),
        (lambda: hd.Automaton.at_most(-1), "segments is -1"),
        (lambda: hd.constrain(chain(), hd.Automaton.bio(["O", "B"])), "2 tags, but the model 3"),
        (lambda: hd.constrain(chain(), hd.Automaton.order([0, 3])), "state 3"),
        (lambda: hd.constrain(chain(), hd.Automaton.order([0, 0])), "neighbouring segments"),
        (lambda: hd.constrain(chain(0), hd.Automaton.exactly(1)), "sequence 0 is empty"),
        (lambda: hd.Automaton.at_most(10**7), "0 to 1,000,000"),
        (lambda: hd.constrain(chain(), "OBI"), "hd.Automaton"),
        (lambda: hd.constrain(None, HOLDS_A_ONE), "chain or a duration model"),
        (
            lambda: hd.constrain(
                hd.semi_markov(**duration_tables(np.random.default_rng(0))),
                hd.Automaton([(0, None, 1), (1, None, 0)], start=0, accepting=[0]),
            ),
            "per='segment'",
        ),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(call, message):
    with pytest.raises(hd.InputError, match=message):
        call()


def test_states_that_are_named_by_numbers_go_by_name_only():
    model = hd.chain(pd.DataFrame(np.zeros((3, 3)), columns=[1, 2, 3]), np.zeros((3, 3)))
    assert hd.constrain(model, hd.Automaton.order([3, 1, 2])).best().states.tolist() == [2, 0, 1]
    with pytest.raises(hd.InputError, match=r"state 0; the model's states are named \[1, 2, 3\]"):
        hd.constrain(model, hd.Automaton.order([0, 2]))
