"""Bands and free ends, from a matrix and from letters, against enumeration and Biopython."""

import itertools

import numpy as np
import pytest
from Bio.Align import PairwiseAligner

import hyperdp as hd
from hyperdp.models.alignment import pairwise
from tests.models.alignment.test_pairwise import enumerate_alignments, structures
from tests.models.contract import DistributionContract, assert_close
from tests.models.oracles import Enumeration, entry

OPTIONS = [
    ("global", ["gap"], 1, None),
    ("global", ["gap"], None, "both"),
    ("global", ["gap", "extend"], 2, "y"),
    ("local", ["gap", "extend"], 1, None),
    ("dtw", [], 1, None),
    ("dtw", [], None, "both"),
    ("dtw", [], 2, "y"),
]


def cells(columns):
    """The letters of each sequence that have been read after each column."""
    return np.maximum.accumulate(np.reshape(columns, (-1, 2))) + 1


def warps(n, m, free):
    """Each part of the grid that reaches a side at both of its ends, warped from corner to corner."""
    for (top, bottom), (left, right) in itertools.product(
        *(itertools.combinations(range(k + 1), 2) for k in (n, m))
    ):
        left_over = [(top, left), (n - bottom, m - right)]
        if all(
            not (i and j) and (not i or free in ("x", "both")) and (not j or free in ("y", "both"))
            for i, j in left_over
        ):
            yield from (
                tuple((i + top, j + left) for i, j in x)
                for x in structures("dtw", bottom - top, right - left)
            )


def enumerate_within(mode, band, free, **tables):
    n, m = tables["score"].shape
    if mode == "dtw":
        factors = {x: [entry(tables, "score", *cell) for cell in x] for x in warps(n, m, free)}
    else:
        factors = enumerate_alignments(mode, **tables).factors
        for columns, each in factors.items():
            is_free = [
                (j < 0 and free in ("x", "both") and b in (0, m))
                or (i < 0 and free in ("y", "both") and a in (0, n))
                for (i, j), (a, b) in zip(columns, cells(columns), strict=True)
            ]
            each[:] = itertools.compress(each, np.logical_not(is_free))
    far = {x for x in factors if band is not None and (abs(np.diff(cells(x))) > band).any()}
    return Enumeration(tables, {x: each for x, each in factors.items() if x not in far}), far


class Reader:
    def structure(self, best):
        return tuple(map(tuple, best.columns.tolist()))


@pytest.mark.parametrize(("mode", "gaps", "band", "free"), OPTIONS)
def test_a_matrix_agrees_with_enumeration(mode, gaps, band, free):
    rng = np.random.default_rng(0)
    for shape in (3, 4), (4, 3), (1, 4), (4, 1):
        tables = {"score": rng.normal(size=shape), **{name: rng.normal(size=2) for name in gaps}}
        truth, far = enumerate_within(mode, band, free, **tables)
        model = hd.alignment(
            tables["score"], mode=mode, band=band, free_ends=free, **{k: tables[k] for k in gaps}
        )
        DistributionContract.assert_agrees(Reader(), model, truth)
        for columns in [*truth.scores][::7] + [*far][:5]:
            assert_close(model.log_prob(np.reshape(columns, (-1, 2))), truth.log_prob(columns))


@pytest.mark.parametrize(("mode", "gaps", "band", "free"), [("global", ["gap"], None, None), *OPTIONS[2:4]])
def test_letters_that_are_looked_up_give_what_their_matrix_gives(monkeypatch, mode, gaps, band, free):
    x, y = ["GATTACA", "", "CAT"], ["GCATGCTA", "A", "TAC"]
    options = {"mode": mode, "band": band, "free_ends": free, "match": 1, "batch": True}
    model = hd.alignment(x, y, **options, **dict(zip(gaps, [-2, -1], strict=False)))
    expected = model.best().columns.tolist(), model.log_partition()
    monkeypatch.setattr(pairwise, "_MOST_PAIRS", 0)
    assert model.best().columns.tolist() == expected[0]
    assert_close(model.log_partition(), expected[1])
    assert model[0].best().columns.tolist() == model.best()[0].columns.tolist()


def test_a_read_is_found_inside_a_reference():
    x, y = "GATTACAGGC", "CCCCCCTATTACAGGACCCCCC"
    for free in "y", "both":
        assert hd.alignment(x, y, match=1, mismatch=-2, gap=-3, free_ends=free).best().score == 4


def test_long_sequences_with_free_ends_score_as_biopython_does():
    rng = np.random.default_rng(0)
    y = "".join(rng.choice(list("ACGT"), 3000))
    x = "".join(letter if rng.random() < 0.9 else "AC"[: rng.integers(3)] for letter in y[400:2200])
    peer = PairwiseAligner(match_score=1, mismatch_score=-2, open_gap_score=-2, extend_gap_score=-1)
    peer.end_insertion_score = 0
    model = hd.alignment(x, y, match=1, mismatch=-2, gap=-2, extend=-1, free_ends="y", band=2500)
    best = model.best()
    assert best.score == peer.score(x, y)
    assert [row.replace("-", "") for row in best.spell(x, y)] == [x, y]
    assert "score: (" in repr(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band": -1}, "band"),
        ({"band": 1.5}, "band"),
        ({"free_ends": True}, "free_ends is True"),
        ({"free_ends": "x", "mode": "local"}, "leaves out the ends already"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(hd.InputError, match=message):
        hd.alignment("ab", "abc", **options)


def test_a_band_that_is_too_narrow_is_named():
    with pytest.raises(hd.NoPathError, match="differ by more than the band, 1"):
        hd.alignment("a", "abcd", band=1).best()
