import itertools
import math

import numpy as np
import pandas as pd
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from numpy.testing import assert_array_equal

import hyperdp as hd
from hyperdp.graph.grids import count_of
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import Enumeration, entry


def spanning(i, j, top=0, left=0):
    """The alignments of x[top:i] with y[left:j]. From the end: a pair, then a deletion, then an insertion."""
    if (i, j) == (top, left):
        yield ()
    for a, b in (1, 1), (1, 0), (0, 1):
        if i - a >= top and j - b >= left:
            for before in spanning(i - a, j - b, top, left):
                yield (*before, (i - 1 if a else -1, j - 1 if b else -1))


def structures(mode, n, m):
    if mode == "global":
        return list(spanning(n, m))
    if mode == "dtw":
        walks = [x for x in spanning(n, m) if not x or x[0] == (0, 0)]
        return [tuple(map(tuple, np.maximum.accumulate(x).tolist())) if x else x for x in walks]
    found = [()]
    for i, j in sorted(itertools.product(range(n), range(m)), key=sum):
        for top, left in itertools.product(range(i, -1, -1), range(j, -1, -1)):
            found += [x for x in spanning(i + 1, j + 1, top, left) if -1 not in x[0] + x[-1]]
    return found


def enumerate_alignments(mode, **tables):
    def factors(columns):
        for before, (i, j) in itertools.pairwise([(0, 0), *columns]):
            side = int(i < 0)
            name = "extend" if "extend" in tables and before[1 - side] < 0 else "gap"
            if min(i, j) >= 0:
                yield entry(tables, "score", i, j)
            else:
                yield entry(tables, name, *[side] * tables[name].ndim)

    tables = {name: np.asarray(table, float) for name, table in tables.items()}
    return Enumeration(tables, {x: list(factors(x)) for x in structures(mode, *tables["score"].shape)})


class AlignmentContract(DistributionContract):
    main, maskable = "score", ("score", "gap", "extend")
    mode, gaps = "global", ("gap",)

    def build(self, score, **tables):
        return hd.alignment(score, mode=self.mode, **tables)

    def enumerate(self, **tables):
        return enumerate_alignments(self.mode, **tables)

    def tables(self, rng, shape=(3, 4)):
        return {"score": rng.normal(size=shape), **{name: rng.normal(size=2) for name in self.gaps}}

    def structure(self, best):
        return tuple((i, j) for i, j in best.columns.tolist() if max(i, j) >= 0)

    def argument(self, structure):
        return np.array(structure)

    @pytest.mark.parametrize("mask", [-1e15, -1e30])
    def test_a_large_negative_score_forbids(self, mask):
        for seed in 1, 3, 5:
            self.assert_agrees(self.build(**self.masked(seed, mask)), self.enumerate(**self.masked(seed)))

    # An alignment need not use a row of scores exactly once, so an offset changes the distribution.
    test_a_large_offset_on_each_position_swallows_no_digits = None

    def test_the_chart_is_proven_for_all_sizes(self):
        assert self.build(**self.masked(0)).batch.graph.is_proven

    @pytest.mark.parametrize("shape", [(0, 0), (0, 4), (3, 0)])
    def test_an_empty_sequence_agrees_with_enumeration(self, shape):
        self.check(self.tables(np.random.default_rng(0), shape))

    def test_a_long_first_sequence_agrees_with_enumeration(self):
        tables = self.tables(np.random.default_rng(0), (5, 2))
        self.check(tables)
        self.check({name: np.zeros_like(x) for name, x in tables.items()})

    def test_the_chart_grows_with_the_shorter_sequence(self):
        for shape in (1000, 3), (3, 1000):
            graph = self.build(**self.tables(np.random.default_rng(0), shape)).graph
            assert count_of(graph.items) < 20_000

    def test_one_gap_score_serves_both_sides(self):
        self.check({name: x if name == "score" else x[0] for name, x in self.masked(0).items()})

    def test_a_ragged_batch_agrees_with_enumeration(self):
        lengths = [(3, 4), (0, 0), (1, 4), (0, 2), (3, 1), (2, 2)]
        tables = self.tables(np.random.default_rng(0), (len(lengths), 3, 4))
        truths, pairs = [], np.zeros_like(tables["score"])
        for score, own, (n, m) in zip(tables["score"], pairs, lengths, strict=True):
            score[n:] = score[:, m:] = np.nan
            truths.append(self.enumerate(**{**tables, "score": score[:n, :m]}))
            own[:n, :m] = truths[-1].marginals["score"]
        model = self.build(**tables, lengths=lengths)
        best, marginals = model.best(on_empty="skip"), model.marginals(on_empty="skip")
        assert_close(model.log_partition(), [truth.log_partition for truth in truths])
        assert [self.structure(best[b]) for b in range(len(lengths))] == [x.best or () for x in truths]
        assert_close(model.log_prob(best), [truth.log_prob(truth.best) for truth in truths])
        assert_close(marginals.score, pairs)
        for name in self.gaps:
            assert_close(getattr(marginals, name), sum(truth.marginals[name] for truth in truths))
        self.assert_agrees(model[0], truths[0])
        assert model.count().tolist() == [len(truth.scores) for truth in truths]
        assert_close(model.entropy(on_empty="skip")[2], model[2].entropy())
        assert_close(model.min_risk(on_empty="skip").score[2], model[2].min_risk().score)
        for found in model.kbest(3) + model.sample(2, seed=0, on_empty="skip"):
            expected = [x.log_prob(self.structure(found[b])) for b, x in enumerate(truths)]
            assert_close(model.log_prob(found), np.where(found.feasible, expected, -np.inf))


class TestLinearGaps(AlignmentContract):
    pass


class TestAffineGaps(AlignmentContract):
    gaps = ("gap", "extend")


class TestLocal(AlignmentContract):
    mode, gaps = "local", ("gap", "extend")


class TestWarping(AlignmentContract):
    mode, gaps = "dtw", ()


@pytest.mark.parametrize("mode", ["global", "local"])
@pytest.mark.parametrize(("gap", "extend"), [(-11, -1), (-4, None), (-1, -3)])
def test_proteins_agree_with_biopython(mode, gap, extend):
    rng, blosum = np.random.default_rng(0), substitution_matrices.load("BLOSUM62")
    peer = PairwiseAligner(mode=mode, substitution_matrix=blosum)
    peer.open_gap_score, peer.extend_gap_score = gap, extend or gap
    xs, ys = (["".join(rng.choice(list("ACDEFW"), n)) for n in rng.integers(20, 60, 6)] for _ in range(2))
    best = hd.alignment(xs, ys, batch=True, mode=mode, substitution=blosum, gap=gap, extend=extend).best()
    for b, (x, y) in enumerate(zip(xs, ys, strict=True)):
        theirs = peer.align(x, y)
        assert best.score[b] == theirs.score
        if gap == -11:
            assert best[b].spell(x, y) in [tuple(one) for one in theirs]


def test_the_best_alignments_are_those_that_biopython_lists():
    x, y = "GAT", "GTTA"
    theirs = PairwiseAligner(match_score=0, mismatch_score=-1, gap_score=-1).align(x, y)
    *tied, worse = hd.alignment(x, y).kbest(len(theirs) + 1)
    assert sorted(one.spell(x, y) for one in tied) == sorted(tuple(one) for one in theirs)
    assert worse.score < theirs.score


def test_global_alignments_number_delannoy():
    delannoy = sum(math.comb(30, k) * math.comb(40, k) * 2**k for k in range(31))
    model = hd.alignment(np.zeros((30, 40)), gap=0, extend=0)
    assert model.log_partition() == pytest.approx(math.log(delannoy), rel=1e-13)


def test_empty_sequences_need_no_substitution_entries():
    blosum = substitution_matrices.load("BLOSUM62")
    for substitution in {}, blosum:
        assert hd.alignment(
            ["", ""], ["AC", ""], batch=True, substitution=substitution
        ).best().score.tolist() == [-2, 0]


def test_each_form_of_substitution_table_gives_the_same_scores():
    table = np.array([[0.1, -2], [-3, 4]])
    x, y, expected = "aba", "bbab", table[np.ix_([0, 1, 0], [1, 1, 0, 1])]
    entries = {(a, b): table[i, j] for i, a in enumerate("ab") for j, b in enumerate("ab")}
    for model in (
        hd.alignment(x, y, substitution=entries),
        hd.alignment(x, y, substitution=pd.DataFrame(table, list("ab"), list("ab")).iloc[::-1]),
        hd.alignment(np.array([0, 1, 0]), [1, 1, 0, 1], substitution=table),
    ):
        assert_array_equal(model.tables["score"], expected)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["abc"], {}, "y is missing"),
        (["ab", "c"], {"mode": "semi"}, "mode is 'semi'"),
        (["ab", "c"], {"mode": "dtw", "gap": -1}, "no gaps"),
        (["ab", "c"], {"substitution": {("a", "c"): 1}}, r"no entry \['b', 'c'\]"),
        ([[-1], [0]], {"substitution": np.eye(2)}, "no row for the letter -1"),
        ([[0], [1]], {"substitution": [[0, np.nan]]}, r"substitution\[0, 1\] is nan"),
        (["ab", "c"], {"substitution": {}, "match": 1}, "match cannot"),
        (["ab", "c"], {"match": np.nan}, "match is nan"),
        (["ab", "c"], {"gap": np.nan}, "gap is nan"),
        ([[[1], [2]], [[1]]], {}, "batch=True"),
        ([["a"], ["a", "b"]], {"batch": True}, "y holds 2"),
        ([np.zeros((3, 4))], {"match": 1}, "match cannot"),
        ([np.zeros(3)], {}, "score has shape"),
        ([np.zeros((3, 4))], {"lengths": [[3, 4]]}, "with lengths"),
        ([np.zeros((1, 3, 4))], {"lengths": [[3, 5]]}, r"lengths\[0, 1\] is 5.* 0 to 4"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, options, message):
    with pytest.raises(hd.InputError, match=message):
        hd.alignment(*arguments, **options)


@pytest.mark.parametrize(
    ("mode", "columns"),
    [
        ("global", [[0, 0], [1, 1], [2, 2]]),
        ("global", [[0, 0], [2, 1], [1, 2], [-1, 3]]),
        ("global", [[0, 0], [1, 1], [2, 2], [3, 3]]),
        ("local", [[0, -1], [1, 1]]),
        ("local", [[0, 0], [2, 1]]),
        ("dtw", [[0, 0], [1, 2], [2, 3]]),
        ("dtw", [[0, 0], [1, 1], [2, 2]]),
    ],
)
def test_log_prob_refuses_columns_that_are_no_alignment(mode, columns):
    with pytest.raises(hd.InputError, match="columns"):
        hd.alignment(np.zeros((3, 4)), mode=mode).log_prob(columns)


def test_what_is_no_sequence_of_letters_is_refused():
    frame = pytest.importorskip("pandas").DataFrame({"a": [0.5, 1.5], "b": [1.0, 2.0]})
    for cause, call in {
        "data frame": lambda: hd.alignment(frame, frame + 5),
        "signals": lambda: hd.alignment(frame.a, frame.a + 1e-9, mode="dtw"),
        "one string": lambda: hd.alignment("flaw", "lawn", batch=True),
        "too few": lambda: hd.alignment("kitten", "sitting").best().spell("sitting", "kitten"),
    }.items():
        with pytest.raises(hd.InputError, match=cause):
            call()
