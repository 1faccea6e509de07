"""Arithmetic in a recurrence has the value that Python gives it."""

import math

import numpy as np
import pytest

import hyperdp as hd
from tests.recurrence.agreement import defined

PROGRAM = """\
STEPS = range(1, 3)

def among(k, values=(1, 2)):
    return k in values

@hd.recurrence(x="n")
def f(x, flag=True):
    return {}
"""


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("x[0] + 2**-1 + 1000000**4 / 1e24 + 2**70 / 2**69 + (1 << 64) / 2**64", 5.5),
        ("int(math.log10(x[2])) + math.ceil(math.log2(x[1] ** 29))", 32),
        ("(x[0] > 0) + (x[1] > 0) - (x[2] != x[1]) + ~(x[0] > 0)", -1),
        ("math.floor(x[2] * 1e27) / 1e30 + int(-x[0] / 2) + int(-1.5 * x[0])", 0),
        ("(() == ()) + ((1, 2) != (1,)) + (flag is True) + among(len(x) - 1) + ('a' in 'abc')", 5),
        ("sum((1, 2)[k + 1] for k in range(2) if k < 1) + sum(x[k] for k in STEPS)", 1004),
    ],
)
def test_an_expression_has_the_value_that_python_gives_it(expression, value, tmp_path):
    function, x = defined(PROGRAM.format(expression), tmp_path / "expression.py"), [1.0, 2.0, 1000.0]
    assert function(x).log_partition() == pytest.approx(value)
    assert function.python(x) == pytest.approx(value)


@pytest.mark.parametrize("rounded", [math.floor, round, np.sign])
def test_rounding_does_not_hide_nan(rounded):
    @hd.recurrence(x="n")
    def f(x):
        return rounded(x[0])

    with pytest.raises(hd.InputError, match=r"reads x\[0\] is NaN"):
        f([math.nan]).log_partition()


@pytest.mark.parametrize(
    "parts",
    [
        "hd.max(x[i - 1] + x[r] for r in range(n)) + hd.max(A[r] for r in range(i))",
        "hd.max(A[r] for r in range(i)) + hd.max(x[i - 1] + x[r] for r in range(n))",
    ],
)
def test_a_sum_of_long_choices_reads_nothing_where_one_has_no_alternative(parts, tmp_path):
    text = f"""\
@hd.recurrence(x="n")
def f(x):
    n = len(x)
    A = hd.grid(n)
    for i in range(n):
        A[i] = hd.max(0, {parts})
    return A[n - 1]
"""
    assert defined(text, tmp_path / "sum.py")([1.0, 2, 3]).best().score == (1 + 3) + (2 + 3)
