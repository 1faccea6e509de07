"""Bags with chosen partitions, and the comparison of two fits."""

import itertools

import dask
import dask.bag
from numpy.testing import assert_allclose, assert_array_equal


def bag_of(items, cuts=(0, 2, 2, 3)):
    """By default the first and the third partition are empty."""
    pairs = itertools.pairwise([0, *cuts, len(items)])
    return dask.bag.from_delayed([dask.delayed(list(items[a:b]), traverse=False) for a, b in pairs])


def assert_same_fit(found, expected):
    assert [(x.kind, x.n_iter) for x in found.reports_] == [(x.kind, x.n_iter) for x in expected.reports_]
    assert_allclose(found.report_.history, expected.report_.history, rtol=1e-9)
    assert_array_equal(found.classes_, expected.classes_)
    tables = [
        [model.initial_, model.transition_, *model.emissions_.parameters.values()]
        + (list(model.durations_.parameters.values()) if hasattr(model, "durations_") else [])
        for model in (found, expected)
    ]
    for ours, theirs in zip(*tables, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
