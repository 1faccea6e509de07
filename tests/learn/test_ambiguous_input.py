"""Input that could be read in two ways is refused, and names reach the online decoder."""

import numpy as np
import pandas as pd
import pytest

import hyperdp as hd

X, NAMES = [0.1, 0.0, 4.0, 4.2, 3.9, 0.2], ["low", "low", "high", "high", "high", "low"]


def test_a_few_long_lists_are_not_taken_for_frames():
    with pytest.raises(hd.InputError, match="ambiguous"):
        hd.HMM(2).fit([X, X])


def test_nan_that_numpy_has_spelled_out_is_not_a_state():
    with pytest.raises(hd.InputError, match="'nan'"):
        hd.HMM().fit(X, np.array([np.nan, *NAMES[1:]]))


def test_the_online_decoder_names_its_states():
    decoder = hd.HMM().fit(X, NAMES).online()
    states = [*decoder.feed(X).states, *decoder.finish().states]
    assert [decoder.state_names[state] for state in states] == NAMES


def test_reads_of_dna_are_not_taken_for_symbols():
    reads, model = ["ACGTAC", "GGGTCA", "TTACGA"], hd.HMM(2, "categorical", random_state=0)
    with pytest.raises(hd.InputError, match="3 long strings"):
        model.fit(reads)
    assert len(model.fit([list(x) for x in reads]).emissions_.symbols) == 4
    assert len(model.fit(np.array(reads)).emissions_.symbols) == 3
    assert len(model.fit(["the", "dog", "barks"]).emissions_.symbols) == 3


def test_labels_of_pandas_are_never_dropped_where_they_matter():
    pd = pytest.importorskip("pandas")
    X, y = pd.DataFrame({"a": [4.0, 0.0, 4.5, 0.5]}), pd.Series([1, 0, 1, 0])
    ordered = X.sort_values("a")
    for given in (ordered, y), ([ordered], [y]):
        with pytest.raises(hd.InputError, match="another order"):
            hd.HMM().fit(*given)
    means = hd.HMM().fit(ordered, y.loc[ordered.index]).emissions_.mean
    assert means.ravel() == pytest.approx([0.25, 4.25], rel=1e-12)
    with pytest.raises(hd.InputError, match="mean has labels"):
        hd.families.Gaussian(mean=X.groupby(y).mean())
    for lazy in X.groupby(y), iter([X]):
        with pytest.raises(hd.InputError, match="pass a list"):
            hd.HMM(2).fit(lazy)


def test_a_column_of_times_as_text_is_to_be_left_out():
    X = pd.DataFrame({"level": [0.0, 1.0, 5.0], "time": ["09:00", "09:01", "09:02"]})
    with pytest.raises(hd.InputError, match=r"'09:00'.*leave out column 1"):
        hd.HMM(2).fit(X)
