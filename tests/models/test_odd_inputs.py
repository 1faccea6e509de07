"""Odd arrays and extreme scores, for every model and query: the exact answer, or an error with the cause."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import hyperdp as hd
from tests.models.contract import assert_close, mapped

A = hd.Word("a")
GRAMMAR = hd.Grammar([("S", ["S", "S"], 0), ("S", ["N"], 0), ("N", [A], 0), ("S", [A], 0)])
FRAMES = {"emission": (3, 2), "transition": (2, 2), "initial": (2,)}
LONGEST = np.finfo(np.longdouble)
needs_long_doubles = pytest.mark.skipif(LONGEST.maxexp <= 1024, reason="a long double is a float64 here")


def constrained(**tables):
    return hd.constrain(hd.chain(**tables), hd.Automaton.at_most(2))


def dense_pcfg(emission, rule, root, lengths=None):
    return hd.pcfg(rule, emission, root, lengths=lengths)


def sparse_pcfg(rule):
    return hd.pcfg(GRAMMAR.with_scores(rule), ["a"] * 3)


def aligner(score, gap, lengths=None):
    return hd.alignment(score, gap=gap, lengths=None if lengths is None else np.column_stack([lengths] * 2))


def ctc(emission, lengths=None):
    return hd.ctc(emission, [1] if lengths is None else [[1]] * len(lengths), lengths=lengths)


# The first table is the one that a batch repeats.
SHAPES = {
    hd.chain: FRAMES,
    hd.semi_markov: FRAMES | {"duration": (2, 5)},
    constrained: FRAMES,
    hd.eisner: {"arc": (4, 4)},
    hd.cky: {"span": (3, 3, 2)},
    dense_pcfg: {"emission": (3, 2), "rule": (2, 2, 2), "root": (2,)},
    sparse_pcfg: {"rule": (4,)},
    aligner: {"score": (3, 3), "gap": (2,)},
    ctc: {"emission": (3, 2)},
}
each_model = pytest.mark.parametrize("build", SHAPES, ids=lambda build: build.__name__)
each_batch = pytest.mark.parametrize(
    "build", [x for x in SHAPES if x is not sparse_pcfg], ids=lambda build: build.__name__
)


def tables_for(build, sequences=None):
    rng, shapes = np.random.default_rng(0), dict(SHAPES[build])
    if sequences is not None:
        shapes[first(shapes)] = (sequences, *shapes[first(shapes)])
    return mapped(lambda shape: -rng.integers(1, 5, shape).astype(float), shapes)


def first(tables):
    return next(iter(tables))


def answers(model):
    """Of every query, as one vector."""
    name, best = first(model.tables), model.best()
    found = [best.score, model.log_partition(), model.log_prob(best), model.count(), model.min_risk().score]
    found += [model.entropy(), model.kl(model), model.expectation(**{name: 1})]
    found += [getattr(x, name) for x in (model.marginals(), model.max_marginals())]
    found += [model.log_prob(x) for x in (model.kbest(3), model.sample(2, seed=0))]
    return np.concatenate([np.ravel(x).astype(float) for x in found])


def unaligned(table):
    shifted = np.zeros(table.nbytes + 1, np.uint8)[1:].view(float).reshape(table.shape)
    shifted[...] = table
    return shifted


def nullable(table):
    return pd.DataFrame(table, dtype="Float64") if table.ndim == 2 else table


def matrix(table):
    return table.view(np.matrix) if table.ndim == 2 else table


@each_model
def test_every_query_reads_any_kind_of_array_alike(build):
    tables = tables_for(build)
    expected = answers(build(**tables))
    casts = [lambda x, kind=kind: x.astype(kind) for kind in ("f2", "i1", ">f4", np.longdouble, object)]
    for convert in (*casts, np.ma.array, unaligned, nullable, matrix):
        assert_close(answers(build(**mapped(convert, tables))), expected)


@each_model
def test_a_mask_forbids_even_beyond_the_range_of_float64(build):
    def masked(mask, kind):
        tables = mapped(lambda x: x.astype(kind), tables_for(build))
        for table in tables.values():
            table.flat[1 if build is aligner else table.size // 2] = mask
        return answers(build(**tables))

    for mask, kind in (LONGEST.min, np.longdouble), (-(10**400), object), (-(2**63), np.int64):
        assert_close(masked(mask, kind), masked(-np.inf, float))


@each_model
def test_what_is_no_real_number_is_refused_by_name(build):
    tables = tables_for(build)
    name, table = first(tables), tables[first(tables)]
    hidden, missing = np.ma.array(table, mask=True), table.astype(object)
    missing.flat[1] = pd.NA
    cases = [(table.astype(complex), "complex"), (table.astype(str), "dtype"), (missing, r"1\] is <NA>")]
    cases += [([table, table[:1]], "not an array"), (hidden, "masked"), ([hidden, hidden], "masked")]
    for bad, cause in cases:
        with pytest.raises(hd.InputError, match=f"{name}.*{cause}"):
            build(**tables | {name: bad})


@each_batch
def test_any_padding_and_any_type_of_lengths_give_the_same_answers(build):
    tables = tables_for(build, sequences=2)
    name, expected = first(tables), answers(build(**tables, lengths=[3, 2]))
    for rubbish, kind, of_lengths in (np.nan, object, "f2"), (LONGEST.max, "g", "u8"), (np.inf, "f2", object):
        table = tables[name].astype(kind)
        table[1, -1] = rubbish
        model = build(**tables | {name: table}, lengths=np.array([3, 2], of_lengths))
        assert_close(answers(model), expected)


@each_batch
def test_a_batch_of_no_sequences_has_empty_answers(build):
    model = build(**tables_for(build, sequences=0), lengths=[])
    for found in model.best().score, model.log_partition(), model.entropy(), model.count():
        assert found.shape == (0,)


@each_batch
def test_log_prob_takes_the_samples_of_a_batch(build):
    model = build(**tables_for(build, sequences=2), lengths=[3, 2])
    drawn = model.sample(3, seed=0)
    assert_close(model.log_prob(drawn), [x.score - model.log_partition() for x in drawn])
    with pytest.raises(hd.InputError, match="call it for each"):
        model.score_gradient(drawn, np.ones(6))


@each_model
@pytest.mark.parametrize("bad", [np.nan, 0.5, 1e30, 10**400], ids=["nan", "half", "1e30", "1e400"])
def test_a_structure_of_other_than_whole_numbers_is_refused(build, bad):
    model = build(**tables_for(build))
    best = model.best()
    form = next(x for x in ("tokens", "segments", "heads", "spans", "columns") if hasattr(best, x))
    array = getattr(best, form).astype(object)
    assert model.log_prob(array) == model.log_prob(best)
    array.flat[0] = bad
    with pytest.raises(hd.InputError, match=rf"{form}\[0"):
        model.log_prob(array)


@each_model
def test_entropy_and_kl_keep_their_digits_under_huge_scores(build):
    tables = tables_for(build)
    plain = build(**tables)
    structures = plain.kbest(10**4)
    uses, log_q = [plain.score_gradient(x, [1.0]) for x in structures], plain.log_prob(structures)
    for name in tables:
        far = tables | {name: tables[name] - 1e12}
        scores = [
            sum(Fraction(x) * int(n) for k in far for x, n in zip(far[k].flat, used[k].flat, strict=True))
            for used in uses
        ]
        top = max(scores)
        log_p = np.array([float(x - top) for x in scores])
        log_p -= np.logaddexp.reduce(log_p)
        model = build(**far)
        assert_close(model.entropy(), -np.exp(log_p) @ log_p, name)
        assert_close(model.kl(plain), np.exp(log_p) @ (log_p - log_q), name)
        assert_close(plain.kl(model), np.exp(log_q) @ (log_q - log_p), name)


def test_each_sequence_of_a_batch_keeps_the_digits_of_its_entropy():
    tables, lengths = tables_for(hd.chain, sequences=3), [3, 0, 2]
    plain = hd.chain(**tables, lengths=lengths)
    far = hd.chain(**tables | {"initial": tables["initial"] - [[0], [0], [1e12]]}, lengths=lengths)
    assert_close(far.entropy(), plain.entropy())
    assert_close(plain.kl(far), np.zeros(3))


@pytest.mark.parametrize("build", [hd.chain, hd.semi_markov])
def test_the_posterior_of_a_segment_is_refused_once_it_has_lost_its_digits(build):
    tables = tables_for(build)
    with pytest.raises(hd.InputError, match="too few digits"):
        build(**tables | {"initial": tables["initial"] - 1e13}).segment_prob([0, 1, 0])
    masked, forbidden = (build(**tables | {"initial": [0, x]}) for x in (-1e13, -np.inf))
    assert_close(masked.segment_prob([0, 1, 0]), forbidden.segment_prob([0, 1, 0]))


def test_scores_whose_sums_overflow_are_refused():
    huge = np.full((2, 2), 1.7e308)
    model = hd.chain(np.zeros((3, 2)), huge)
    others = [lambda: model.log_prob([0, 0, 0]), lambda: hd.OnlineDecoder(huge)]
    for query in model.best, model.log_partition, model.entropy, *others:
        with pytest.raises(hd.InputError, match="too large"):
            query()


def test_one_huge_score_costs_the_later_frames_of_a_chunk_no_digits():
    chunk, transition = np.random.default_rng(0).normal(size=(9, 2)), [[0.3, -1], [-2, 0.1]]
    far, plain = (hd.OnlineDecoder(transition, initial=[x, -np.inf]).feed(chunk) for x in (-1e13, 0))
    assert_close(far.filtered, plain.filtered)


@needs_long_doubles
def test_a_probability_below_the_range_of_float64_is_not_zero():
    tiny = np.full((1, 1), LONGEST.tiny)
    assert_close(hd.chain(tiny, [[1]], space="probability").log_partition(), float(np.log(LONGEST.tiny)))
    decoder = hd.OnlineDecoder([[1]], space="probability")
    decoder.feed(tiny)
    assert_close(decoder.log_likelihood, float(np.log(LONGEST.tiny)))


def test_a_pickled_sparse_pcfg_compares_with_its_original():
    model, other = sparse_pcfg([-1, -2, 0, -1]), sparse_pcfg([0, 0, 0, -3])
    assert model.kl(pickle.loads(pickle.dumps(other))) == model.kl(other) > 0


def test_sentences_may_be_series_and_letters_may_not_be_masked():
    assert hd.pcfg(GRAMMAR, [pd.Series(["a", "a"])]).count().tolist() == [4]
    with pytest.raises(hd.InputError, match="y has masked letters"):
        hd.alignment([1, 2], np.ma.array([1, 2], mask=[0, 1]))


class TestDataFrames:
    emission = pd.DataFrame([[0, -1.0], [-3, 0]], columns=["a", "b"])
    transition = pd.DataFrame([[0, -1.0], [-2, -0.5]], ["a", "b"], ["a", "b"])

    def test_features_align_by_label(self):
        model = hd.chain(self.emission, self.transition)
        expected = (model.marginals().transition * self.transition.to_numpy()).sum()
        assert_close(model.expectation(transition=self.transition.iloc[::-1, ::-1]), expected)

    def test_kl_refuses_states_in_another_order(self):
        model, other = (hd.chain(x, self.transition) for x in (self.emission, self.emission[["b", "a"]]))
        with pytest.raises(hd.InputError, match=r"in this order: \['a', 'b'\]"):
            model.kl(other)

    def test_the_dependents_of_arcs_align_with_their_heads(self):
        arc = pd.DataFrame(tables_for(hd.eisner)["arc"], list("rxyz"), list("rxyz"))
        assert_close(answers(hd.eisner(arc[list("zrxy")])), answers(hd.eisner(arc.to_numpy())))

    def test_chunks_align_with_the_first(self):
        decoder = hd.OnlineDecoder(self.transition.to_numpy())
        decoder.feed(self.emission)
        decoder.feed(self.emission[["b", "a"]])
        whole = hd.chain(pd.concat([self.emission] * 2), self.transition)
        assert_close(decoder.log_likelihood, whole.log_partition())
