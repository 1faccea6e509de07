"""Common ways of writing a loop in Python, compiled and as `f.python` runs them."""

import numpy as np
import pytest

import hyperdp as hd


def score_of(function, *arguments):
    found = function(*arguments).best().score
    assert found == pytest.approx(function.python(*arguments))
    return found


@hd.recurrence(x="n", bonus="4")
def letters(x, bonus):
    strong = sum(letter in "GC" for letter in x)
    first = 10 * (x[0] == "G") + 100 * (x[0] != x[1]) + 1000 * (x[0] < "T")
    return hd.max(strong + first + bonus[(ord(x[i]) - 65) % 4] + (x[i] - 65) / 2 for i in range(len(x)))


def test_the_entries_of_a_string_are_letters_and_code_points():
    bonus = [0, 0, 0.25, 0]  # for C and G
    assert score_of(letters, "GACG", bonus) == 3 + 1110 + 0.25 + 3
    np.testing.assert_array_equal(letters.python(["GACG", "AA"], bonus), [1116.25, 1000])


@pytest.mark.parametrize("dtype", [int, float])
def test_a_code_point_equals_its_letter(dtype):
    @hd.recurrence(x="n")
    def count(x):
        return sum(x[i] == "G" for i in range(len(x)))

    assert score_of(count, np.array([71, 65, 71], dtype)) == 2


@pytest.mark.parametrize(("n", "m"), [(5, 5), (5, 3), (2, 6), (0, 2)])
def test_zip_stops_at_the_shortest(n, m):
    @hd.recurrence(x="n", y="m 2")
    def chosen(x, y):
        A = hd.grid(len(x) + 1)
        A[0] = 0
        for i, (a, row, k) in enumerate(zip(x, y, range(20, 0, -3))):  # noqa: B905
            A[i + 1] = A[i] + hd.max(a * k + row[side] * sign for side, sign in zip((0, 1), (1, -1)))  # noqa: B905
        return A[min(len(x), len(y))]

    rng = np.random.default_rng(n + m)
    x, y, count = rng.normal(size=n), rng.normal(size=(m, 2)), min(n, m)
    expected = x[:count] @ np.arange(20, 0, -3)[:count] + (y[:count] * [1, -1]).max(axis=1).sum()
    assert score_of(chosen, x, y) == pytest.approx(expected)


def test_a_grid_may_follow_an_early_return():
    @hd.recurrence(x="n")
    def robber(x):
        n = len(x)
        if n == 0:
            return -7
        A = hd.grid(n)
        for i in range(n):
            A[i] = hd.max(x[i], A[i - 1], A[i - 2] + x[i])
        return A[n - 1]

    assert score_of(robber, []) == -7
    assert score_of(robber, [2, 7, 9, 3, 1]) == 12
    np.testing.assert_array_equal(robber([np.zeros(0), np.array([1.0, 2])]).best().score, [-7, 2])


def test_a_comparison_that_wraps_round_guards_no_read():
    @hd.recurrence(x="n", z="1")
    def f(x, z):
        return x[z[0]] if z[0] * 2**40 < len(x) and z[0] >= 0 else 0

    assert f([5.0], [0]).best().score == 5
    with pytest.raises(hd.ChartError, match="is out of range"):
        f([5.0], [2**23])  # times 2**40, it is negative in int64
