"""Conditions on heads become bounds, and the same heads are set."""

import numpy as np
import pytest

import hyperdp as hd
from tests.passes.plans import plan_of


@hd.recurrence(x="n", y="m")
def common_subsequence(x, y):
    n, m = len(x), len(y)
    L = hd.grid(n + 1, m + 1)
    for i in range(n + 1):
        for j in range(m + 1):
            if i == 0 or j == 0:
                L[i, j] = 0
            elif x[i - 1] == y[j - 1]:
                L[i, j] = L[i - 1, j - 1] + 1
            else:
                L[i, j] = hd.max(L[i - 1, j], L[i, j - 1])
    return L[n, m]


def test_a_border_under_or_is_set_once_and_tested_nowhere():
    model = common_subsequence("ABCBDAB", "BDCABA")
    assert model.best().score == 4
    assert [len(rule.when) for rule in plan_of(model).program.rules] == [0, 0, 1, 1, 0]
    assert common_subsequence("A", "A").item_marginals().L.tolist() == [[1, 0], [0, 1]]


@hd.recurrence(score="n")
def only_when_long(score):
    n = len(score)
    A = hd.grid(n)
    for i in range(n):
        if i > 0 and (i < 1 or n > 3):
            A[i] = score[i]
    return hd.max(-1, hd.max(A[i] for i in range(n)))


@pytest.mark.parametrize(("n", "expected"), [(3, -1), (4, 3)])
def test_a_condition_on_a_size_is_kept(n, expected):
    assert only_when_long(np.arange(n)).best().score == expected
