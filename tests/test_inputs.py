"""Data frames and series of pandas, polars and Arrow give what the same plain arrays give."""

import datetime
import decimal
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import hyperdp as hd
from hyperdp.inputs import as_array
from hyperdp.learn.families import Gaussian

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
}
EMISSION = {"A": [0.0, -2.0], "B": [-1.0, 0.0]}
MOVES = np.array([[0, -1.0], [-3, 0]])
MOVES_FROM_B = pd.DataFrame([[0, -3.0], [-1, 0]], ["B", "A"], ["B", "A"])
LEVELS = {"a": [0.1, 0.3, None, 5.2, 4.9, 5.5], "b": [1, 2, 0, 9, None, 7]}
ARRAY = np.array(list(LEVELS.values()), float).T


@pytest.fixture(params=FRAMES.values(), ids=FRAMES)
def frame(request):
    return request.param


@pytest.fixture
def series(frame):
    return lambda values: frame({"x": values})["x"]


def test_tables_are_aligned_by_their_labels(frame):
    paths = itertools.product("AB", repeat=2)
    expected = logsumexp([EMISSION[a][0] + MOVES_FROM_B.loc[a, b] + EMISSION[b][1] for a, b in paths])
    assert expected == pytest.approx(-0.135164, abs=1e-6)
    unnamed_rows = frame({"B": [0, -1], "A": [-3, 0]})
    named_rows = frame({"A": [-3, 0], "from": ["B", "A"], "B": [0, -1]})
    for transition in MOVES_FROM_B, unnamed_rows, named_rows:
        model = hd.chain(frame(EMISSION), transition)
        assert model.state_names == ["A", "B"]
        assert model.log_partition() == pytest.approx(expected)
        decoder = hd.OnlineDecoder(transition)
        decoder.feed(frame(EMISSION))
        assert decoder.state_names == ["B", "A"]
        assert decoder.log_likelihood == pytest.approx(expected)
    with pytest.raises(hd.InputError, match="must name each state of emission once"):
        hd.chain(frame({"A": [0.0], "C": [0.0]}), MOVES_FROM_B)


def test_durations_and_features_are_aligned(frame):
    duration = frame({"state": ["B", "A"], "1": [-2.0, 0.0], "2": [-0.5, -1.0]})
    emission = np.array(list(EMISSION.values())).T
    named, plain = (
        hd.semi_markov(frame(EMISSION), MOVES, duration),
        hd.semi_markov(emission, MOVES, [[0, -1], [-2, -0.5]]),
    )
    assert named.log_partition() == pytest.approx(plain.log_partition())
    found = named.expectation(emission=frame({"B": [1, 1], "A": [0, 0]}))
    assert found == pytest.approx(plain.marginals().emission[:, 1].sum())


def test_default_column_names_are_the_numbers_of_the_states():
    emission = np.array(list(EMISSION.values())).T
    model = hd.chain(pl.DataFrame(emission), pd.DataFrame(MOVES).iloc[::-1])
    assert model.log_partition() == hd.chain(emission, MOVES).log_partition()


def test_the_first_chunk_of_a_stream_orders_the_columns_of_the_rest(frame):
    decoder = hd.OnlineDecoder(MOVES)
    decoder.feed(frame({"A": [0.0], "B": [-1.0]}))
    decoder.feed(frame({"B": [0.0], "A": [-2.0]}))
    assert decoder.log_likelihood == pytest.approx(-0.135164, abs=1e-6)


def test_arcs_and_their_features_are_aligned(frame):
    arc, feature = np.random.default_rng(0).normal(size=(2, 3, 3))

    def labelled(table, rows):
        words = np.array(["root", "x", "y"])
        return frame({"head": words[rows].tolist()} | {words[k].item(): table[rows, k] for k in (2, 0, 1)})

    model = hd.eisner(labelled(arc, [0, 1, 2]))
    scores = np.array([arc[0, 1] + arc[1, 2], arc[0, 2] + arc[2, 1]])
    sums = [feature[0, 1] + feature[1, 2], feature[0, 2] + feature[2, 1]]
    assert model.log_partition() == pytest.approx(logsumexp(scores))
    for rows in [0, 1, 2], [1, 2, 0]:
        found = model.expectation(arc=labelled(feature, rows))
        assert found == pytest.approx(np.exp(scores - logsumexp(scores)) @ sums)


def test_letters_are_read_by_value(frame, series):
    x, y = series(list("kitten")), series(list("sitting"))
    best = hd.alignment(x, "sitting").best()
    assert best.score == -3
    assert best.spell(x, y) == (list("kitten-"), list("sitting"))
    assert hd.alignment(series(["ab", "b"]), ["ab", "a"], batch=True).best().score.tolist() == [0, -1]
    for table in {"b": [1, 2], "a": [3, 4]}, {"letter": ["a", "b"], "a": [4, 3], "b": [2, 1]}:
        assert hd.alignment("a", "b", substitution=frame(table)).best().score == 2
    assert hd.alignment([0], "a", substitution=frame({"b": [1, 2], "a": [3, 4]})).best().score == 3
    with pytest.raises(hd.InputError, match="x has missing letters"):
        hd.alignment(series(["a", None]), "ab")
    with pytest.raises(hd.InputError, match="x is a data frame"):
        hd.alignment(frame({"x": ["a"]}), "ab")


def test_letters_are_spelled_by_position_whatever_their_index():
    x = pd.Series(list("abc"), [2, 1, 0])
    assert hd.alignment(x, "abc").best().spell(x, "abc") == (list("abc"), "abc")


def test_an_estimator_reads_columns_by_name_and_nulls_as_missing(frame, series):
    y = ["low", "low", None, "high", "high", "high"]
    plain = hd.HMM(n_init=1, random_state=0).fit(ARRAY, y, lengths=[2, 4])
    model = hd.HMM(n_init=1, random_state=0).fit(frame(LEVELS), series(y), lengths=series([2, 4]))
    assert_allclose(model.emissions_.mean, plain.emissions_.mean)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    later = frame({"day": [datetime.date(2020, 1, 1)] * 6, "b": LEVELS["b"], "a": LEVELS["a"]})
    assert model.score([later, frame(LEVELS)]) == pytest.approx(2 * plain.score(ARRAY))
    assert_allclose(model.online().feed(later).filtered, plain.online().feed(ARRAY).filtered)
    with pytest.raises(hd.InputError, match=r"lacks the columns \['b'\]"):
        model.score(frame({"a": [1.0]}))


def test_a_family_refuses_labels_that_it_would_not_read(frame):
    with pytest.raises(hd.InputError, match="mean has labels"):
        Gaussian(mean=frame(EMISSION))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, None, False], [1.0, np.nan, 0.0]),
        ([decimal.Decimal("1.5"), None], [1.5, np.nan]),
        ([None, None], [np.nan, np.nan]),
        ([2**60 + 1, 0], [2**60 + 1, 0]),
    ],
)
def test_every_kind_of_number_is_read(frame, series, values, expected):
    for array in as_array(series(values), "X"), as_array(frame({"x": values}), "X")[:, 0]:
        assert_array_equal(array.astype(type(expected[-1])), expected)


def test_missing_categories_are_missing():
    values = ["b", None, "a"]
    for x in (
        pd.Categorical(values),
        pl.Series(values, dtype=pl.Categorical),
        pa.array(values).dictionary_encode(),
    ):
        first, gap, last = as_array(x, "X")
        assert (first, np.isnan(gap), last) == ("b", True, "a")


TIMES = [
    datetime.datetime(2020, 1, 1),
    datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC),
    datetime.date(2020, 1, 1),
    datetime.time(12),
    datetime.timedelta(hours=1),
]


@pytest.mark.parametrize("time", TIMES, ids=str)
def test_a_column_of_times_is_refused_by_name(frame, series, time):
    table = frame({"level": [0.0, 1.0], "when": [None, time]})
    calls = [
        hd.HMM(2).fit,
        hd.HSMM(2, "categorical").fit,
        lambda x: hd.HMM(2).fit([x, x]),
        lambda x: hd.chain(x, MOVES),
        hd.OnlineDecoder(MOVES).feed,
        hd.eisner,
        hd.alignment,
        Gaussian().adapted,
    ]
    for call in calls:
        with pytest.raises(hd.InputError, match=r"column 'when' of .* dates or times .* leave it out"):
            call(table)
    with pytest.raises(hd.InputError, match="y holds dates or times"):
        hd.HMM(2).fit([0.0, 1.0], series([time, time]))


def test_times_are_refused_in_every_container():
    days = pd.date_range("2020", periods=2)
    mixed = pd.DataFrame({"level": [0.0, 1.0], "when": days}).to_numpy()
    for X in days, days.to_numpy(), days.to_period(), pd.Categorical(days), list(days), mixed:
        with pytest.raises(hd.InputError, match="holds dates or times"):
            hd.HMM(2, "categorical").fit(X)


def test_lazy_frames_and_records_are_refused():
    with pytest.raises(hd.InputError, match="column 'pair' of X holds records"):
        hd.HMM(2).fit(pl.DataFrame({"pair": [{"level": 1.0, "when": TIMES[0]}]}))
    with pytest.raises(hd.InputError, match="lazy data frame; collect"):
        hd.HMM(2).fit(pl.LazyFrame(LEVELS))


def test_arrays_need_no_library_of_data_frames():
    libraries = "{'narwhals', 'pandas', 'polars', 'pyarrow', 'sklearn'}"
    code = "import sys, hyperdp as hd; hd.HMM(1).fit([0., 1.]).score([0.]); "
    code += f"print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_timestamp_is_refused_in_the_tables_of_any_model():
    frame = pl.DataFrame({"a": [0.0, -1.0], "when": [datetime.datetime(2020, 1, day) for day in (1, 2)]})
    with pytest.raises(hd.InputError, match=r"column 'when' of emission holds dates"):
        hd.ctc(frame, [1])


def test_a_saved_index_is_not_fitted_as_a_feature(tmp_path):
    frame = pd.DataFrame({"a": [0.0, 0.1, 5.0, 5.2]}, index=[0, 2, 3, 7])
    frame.to_csv(csv := tmp_path / "a.csv")
    frame.to_parquet(parquet := tmp_path / "a.parquet")
    for saved in pa.Table.from_pandas(frame), pl.read_parquet(parquet), pd.read_csv(csv), pl.read_csv(csv):
        with pytest.raises(hd.InputError, match="how a pandas index comes back"):
            hd.HMM(2).fit(saved)
    model = hd.HMM(1).fit(frame)
    assert model.score(pd.read_csv(csv)) == model.score(frame)
