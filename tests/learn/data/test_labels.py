"""The order of named states, and labels that the tables forbid."""

import dask.bag
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hyperdp as hd
from hyperdp.learn.families import Gaussian

NAMES = ["S1", "systole", "S2", "diastole"]
STATES = np.tile(np.repeat(np.arange(4), 5), 4)
Y = np.array(NAMES)[STATES].tolist()
X = np.random.default_rng(0).normal(10.0 * STATES)
NEXT = np.roll(np.eye(4), 1, axis=1)
CYCLE = 0.7 * np.eye(4) + 0.3 * NEXT
MEANS = [X[k == STATES].mean() for k in range(4)]

ORDERED = {
    "pandas array": lambda y: pd.Categorical(y, NAMES, ordered=True),
    "pandas series": lambda y: pd.Series(pd.Categorical(y, NAMES, ordered=True)),
    "polars": lambda y: pl.Series(y, dtype=pl.Enum(NAMES)),
    "arrow": lambda y: pa.array(pd.Categorical(y, NAMES, ordered=True)),
    "arrow column": lambda y: pa.chunked_array([pa.array(pd.Categorical(y, NAMES, ordered=True))]),
}
COLUMNS = dict(zip(NAMES, CYCLE.T, strict=True))
TABLES = {
    "pandas": pd.DataFrame(CYCLE, NAMES, NAMES).iloc[:, ::-1],
    "pandas without an index": pd.DataFrame(COLUMNS),
    "polars": pl.DataFrame(COLUMNS),
    "polars with named rows": pl.DataFrame({"from": NAMES} | COLUMNS).select(["from", *NAMES[::-1]]),
    "arrow": pa.table(COLUMNS),
    "dict": {a: {a: 0.7, b: 0.3} for a, b in zip(NAMES, [*NAMES[1:], "S1"], strict=True)},
}


def check_counted(model):
    assert model.classes_.tolist() == NAMES
    assert_allclose(model.emissions_.mean.ravel(), MEANS)
    assert_allclose(model.transition_[:3], (0.8 * np.eye(4) + 0.2 * NEXT)[:3])
    assert model.predict(X).tolist() == Y


@pytest.mark.parametrize("ordered", ORDERED.values(), ids=ORDERED)
def test_an_ordered_categorical_sets_the_order_of_the_states(ordered):
    check_counted(hd.HMM(transition=CYCLE, smoothing=0).fit(X, ordered(Y)))
    some = [None if k % 5 == 2 else name for k, name in enumerate(Y)]
    halves = [ordered(some[:40]), ordered(some[40:])]
    model = hd.HMM(transition=CYCLE, n_init=1, random_state=0).fit([X[:40], X[40:]], halves)
    assert model.classes_.tolist() == NAMES
    assert model.predict(X).tolist() == Y


def test_unordered_categories_are_sorted():
    for y in pd.Categorical(Y, NAMES), pl.Series(Y, dtype=pl.Categorical), pa.array(Y).dictionary_encode():
        assert hd.HMM().fit(X, y).classes_.tolist() == sorted(NAMES)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_labelled_transition_sets_the_order_also_after_saving(table, tmp_path):
    model = hd.HMM(transition=table, smoothing=0).fit(X, Y)
    check_counted(model)
    model.save(tmp_path / "model.npz")
    loaded = hd.HMM.load(tmp_path / "model.npz")
    check_counted(loaded)
    check_counted(loaded.fit(X, Y))


def test_labelled_tables_are_aligned_and_name_the_states_without_a_fit(tmp_path):
    emissions = Gaussian(mean=MEANS, variance=np.ones(4))
    plain = hd.HMM(emissions=emissions, initial=[0.4, 0.3, 0.2, 0.1], transition=CYCLE)
    initial = pd.Series([0.1, 0.2, 0.3, 0.4], NAMES[::-1])
    hd.HMM(emissions=emissions, initial=initial, transition=TABLES["pandas"]).save(tmp_path / "given.npz")
    named = hd.HMM.load(tmp_path / "given.npz")
    assert named.score(X) == pytest.approx(plain.score(X))
    assert named.predict(X).tolist() == Y
    numbered = pd.DataFrame(CYCLE).iloc[::-1, [2, 0, 1, 3]]
    assert hd.HMM(**plain.get_params(deep=False) | {"transition": numbered}).score(X) == plain.score(X)


def test_a_labelled_table_that_is_assigned_to_a_fit_follows_its_classes(tmp_path):
    model = hd.HMM().fit(X, Y)
    model.transition_ = TABLES["polars"]
    model.save(tmp_path / "model.npz")
    expected = TABLES["pandas"].loc[sorted(NAMES), sorted(NAMES)]
    assert_array_equal(hd.HMM.load(tmp_path / "model.npz").transition_, expected)


def test_partitions_that_each_lack_some_labels_share_one_order():
    pieces = [slice(0, 10), slice(10, 80)]
    x, y = [X[piece] for piece in pieces], [ORDERED["polars"](Y[piece]) for piece in pieces]
    bags = [dask.bag.from_sequence([0, 1], npartitions=2).map(each.__getitem__) for each in (x, y)]
    with dask.config.set(scheduler="synchronous"):
        model = hd.HMM(transition=CYCLE).fit(*bags)
        with pytest.raises(hd.NoPathError, match="in sequence 0, y moves from 'S1' at frame 4 to 'systole'"):
            hd.HMM(transition=CYCLE.T).fit(*bags)
    assert model.classes_.tolist() == NAMES
    assert_allclose(model.emissions_.mean.ravel(), MEANS)


def test_a_checkpoint_does_not_resume_under_another_order(tmp_path):
    hd.HMM().fit(X, Y, checkpoint=tmp_path / "fit.npz")
    with pytest.raises(hd.InputError, match="differs in n_states"):
        hd.HMM().fit(X, ORDERED["polars"](Y), checkpoint=tmp_path / "fit.npz")


SKIPPING = np.where(np.isin(np.arange(80), [3, 5]), np.array([0, 0, 0, 0, 0, 3] + [0] * 74), -1)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (hd.HMM(transition=CYCLE), Y, "from 'S1' at frame 4 to 'systole' at frame 5, which transition forb"),
        (hd.HSMM(transition=NEXT), Y, r"from 'S1' at frame 4 to 'systole' .* order is \['S1', 'S2', 'dia"),
        (hd.HMM(transition=CYCLE, n_init=1), SKIPPING, "from state 0 at frame 3 to state 3 at frame 5"),
        (hd.HMM(initial=[0, 1, 0, 0]), Y, "starts with 'S1' at frame 0, which initial forbids"),
        (hd.HMM(stop=[0.1, 0, 0, 0]), Y, "ends in 'diastole' at frame 79, which stop forbids"),
    ],
)
def test_labels_that_need_a_forbidden_move_are_refused_with_its_name(model, y, message):
    with pytest.raises(hd.NoPathError, match=message):
        model.fit(X, y)


def test_a_forbidden_move_is_placed_in_its_sequence():
    with pytest.raises(hd.NoPathError, match="in sequence 1, y moves from 'S1' at frame 1 to") as caught:
        hd.HMM(transition=CYCLE).fit(X, Y, lengths=[3, 77])
    assert (caught.value.sequence, caught.value.position) == (1, 2)


def test_names_that_disagree_are_refused():
    with pytest.raises(hd.InputError, match="y holds 'murmur', which is not among the states"):
        hd.HMM(transition=TABLES["dict"]).fit(X, ["murmur", *Y[1:]])
    backwards = pd.Categorical(Y, NAMES[::-1], ordered=True)
    with pytest.raises(hd.InputError, match="all sequences must have the same"):
        hd.HMM().fit([X, X], [ORDERED["polars"](Y), backwards])
    with pytest.raises(hd.InputError, match="must be strings, or the numbers from 0 to 3"):
        hd.HMM(transition=pd.DataFrame(CYCLE, range(1, 5), range(1, 5))).fit(X)
    with pytest.raises(hd.InputError, match=r"transition\['a'\] is"):
        hd.HMM(transition={"a": {"b": 1.0}}).fit(X)
