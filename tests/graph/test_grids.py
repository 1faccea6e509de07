import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

import hyperdp as hd

SHAPE = (3, 4, 5)
grid = hd.Items(before=(7,), x=SHAPE).x
ids = 7 + np.arange(60).reshape(SHAPE)


@settings(derandomize=True, deadline=None)
@given(basic_indices(SHAPE, allow_newaxis=True))
def test_a_grid_slices_like_an_array(key):
    np.testing.assert_array_equal(np.asarray(grid[key]), ids[key], strict=True)
    np.testing.assert_array_equal(np.asarray(grid[key].T), ids[key].T, strict=True)


def test_a_grid_takes_arrays_as_indices():
    np.testing.assert_array_equal(grid.transpose(1, 2, 0)[[2, 0], :, 1], ids.transpose(1, 2, 0)[[2, 0], :, 1])


def test_a_huge_grid_costs_nothing():
    at = hd.Items(first=(), x=(10**9, 10**9))
    assert int(at.x[-1, -1]) == 10**18
    assert at.locate(10**9 + 3) == ("x", (1, 2))


def test_an_index_beyond_the_grid_is_refused():
    with pytest.raises(hd.ChartError, match="index 4 is out of range for an axis of 4 in x"):
        grid[0, 4]
