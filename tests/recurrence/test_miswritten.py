"""A function outside the language is told the file, the line and a form that works."""

import random
import re
import textwrap
import warnings

import numpy as np
import pytest

import hyperdp as hd
from tests.recurrence.agreement import defined
from tests.recurrence.mutants import mutant, ones_for

PROGRAM = """\
TABLE, COSTS = np.zeros(3), dict(A=1)

def fill(A, k):
    A[k] = 0
    return 1

@hd.recurrence(x="n", z="n")
def f(x, z, c):
    n = len(x)
    A = hd.grid(n)
    A[0] = x[0]
    for i in range(1, n):
{}
    return A[n - 1]
"""
"""The body of the loop is filled in. Its last line is the one to blame."""

SLIPS = {
    # Arguments
    "A[i] = c[i]": "needs its shape in the decorator",
    "A[i] = len(c)": "give this argument's shape in the decorator",
    "A[i] = x": "give an index for each",
    "A[i] = x[i, 0]": "x has 1 axes, but got 2 indices",
    "A[i] = TABLE[i]": "make it an argument",
    "A[i] = COSTS[z[i]]": "number its keys, and pass an array",
    "A[i] = x[m]": "a size must be assigned too",
    "A[i] = x[i / 2]": "use // to divide",
    "x[i] = 0": "only the items of an hd.grid can be set",
    # Items
    "A[i] += x[i]": "in one assignment",
    "B = hd.grid(n)": "make a grid before the loops",
    "B = hd.grid(n, fill=0)": "set the base cases and no others",
    "B = np.zeros(n)": "hd.grid(...)",
    "B = {}": "keep items in hd.grid(...)",
    "A[i] = hd.grid(n)[0]": "assign hd.grid(...) to a variable of its own",
    # Choices
    "A[i] = max(A[i - 1], 0)": "use hd.max",
    "A[i] = min(x[r] for r in range(i))": "use hd.min",
    "A[i] = hd.max(A[i - 1], hd.min(0, 1))": "and not both",
    "A[i] = hd.max((A[r] for r in range(i)), default=0)": "hd.max(0, hd.max(... for ...))",
    "A[i] = hd.max([0] + [A[r] for r in range(i)])": "hd.max(0, hd.max(... for ...))",
    "[A[0]].append(A[i - 1])": "write the alternatives in one hd.max(...)",
    "A[i] = hd.max(*x)": "use a generator",
    "options = [A[r] for r in range(i)]": "must stand directly in hd.max(...)",
    # Scores
    "A[i] = 2 * A[i - 1]": "do the arithmetic on the inputs",
    "A[i] = x[i] - A[i - 1]": "can only be added",
    "A[i] = math.exp(A[i - 1])": "can only be added",
    "A[i] = sum(A[r] for r in range(i))": "keep the running total in a grid",
    "A[i] = x[:i].sum()": "sum(... for k in range(...))",
    "A[i] = x.mean()": "sum(... for k in range(...))",
    "A[i] = math.gamma(x[i])": "Work the rest out before the call",
    "A[i] = i.bit_count()": "work it out before the call",
    "A[i] = abs(x[i], 1)": "give it its usual arguments",
    "A[i] = x[np.where(i)]": "give it its usual arguments",
    "A[i] = None": "write a number",
    "v = fill(A, i) if i > 1 else 0": "on a line of its own",
    "v = sum(fill(A, r) for r in range(i))": "on a line of its own",
    # Control
    "while i: pass": "use `for ... in range(...)`",
    "break": "use if and continue",
    "return A[i]": "choose with hd.max(... for ...) after it",
    "for r in zip(x, (1, 2)): pass": "zip takes arrays and ranges, or only tuples",
    "for r in sorted(x): pass": "Work the rest out before the call",
    "for r in n: pass": "a loop runs over range(...)",
    "if A[i - 1] > 0: pass": "choose with hd.max or hd.min",
    "n = n + 1": "Keep it in a grid",
    "if i > 1: v = 1\nA[i] = v": "give it a value before the if",
    "for r in range(i): v = r\nA[i] = v": "keep it in a grid",
    "assert i": "check the arguments before the call",
    "print(i)": ".python(...)",
    "A[i] = (v := 1)": "assign the name on a line of its own",
    # Borders
    "A[i] = A[-1]": "as in n - 1",
    "A[i] = x[-2]": "as in n - 2",
    # Errors that depend on the arguments
    "A[i] = x[i + 1]": "x[3] is out of range: x has shape (3,), in setting A[2]",
    "A[i] = x[z[i] - 2]": "x[-1] is out of range",
    "A[i + 1] = 0": "A[3] is out of range",
    "A[i // 2] = 0": "A[0] is set twice; write all of its alternatives in one assignment",
    "A[i] = hd.max(A[i], A[i - 1])": "an item is set once, from all of its alternatives",
    "A[i] = A[i + 1]": "A[2] is used before it is set, by A[1]",
    "A[i] = x[n // (z[i] - 1) - 1]": "is undefined where the last operand is 0",
    "A[i] = math.log(x[i] - 2.5)": "a score that reads x[1] is NaN, in setting A[1]",
    "A[i] = hd.max(x[i + 1] + x[r] for r in range(n)) + hd.max(A[r] for r in range(i))": "in setting A[2]",
}


@pytest.mark.parametrize(("body", "advice"), SLIPS.items(), ids=SLIPS)
def test_a_slip_is_given_its_line_and_a_form_that_works(body, advice, tmp_path):
    text, file = PROGRAM.format(textwrap.indent(body, " " * 8)), tmp_path / "slip.py"
    with pytest.raises(hd.InputError, match=re.escape(advice)) as caught:
        defined(text, file)([1.0, 2, 3], [0, 1, 2], 1).log_partition()
    assert str(caught.value).startswith(f"{file}:{text.count(chr(10)) - 1}: ")
    assert str(caught.value).endswith(body.splitlines()[-1])


def test_a_helper_that_calls_itself_without_end_is_named():
    def endless(k):
        return endless(k + 1)

    @hd.recurrence
    def f(k):
        return endless(k)

    with pytest.raises(hd.ChartError, match=r"use @hd.memo\n.*return endless\(k \+ 1\)"):
        f(1)


def test_an_item_is_read_where_a_local_name_takes_it():
    @hd.recurrence(x="n")
    def within(x, back):
        A, B = hd.grid(len(x)), hd.grid(len(x))
        for i in range(len(x)):
            held = A[i - back]
            A[i] = x[i]
            B[i] = held + x[i]
        return B[len(x) - 1]

    @hd.recurrence(x="n")
    def before(x):
        A = hd.grid(len(x))
        held = A[1]
        for i in range(len(x)):
            A[i] = x[i]
        return hd.max(held, 0)

    assert within([1.0, 2], 1).best().score == 3
    assert before([1.0]).best().score == 0
    with pytest.raises(hd.ChartError, match=r"A\[0\] is used before it is set, by B\[0\].*\n.*held = "):
        within([1.0, 2], 0)
    with pytest.raises(hd.ChartError, match=r"A\[1\] is used before it is set.*\n.*held = "):
        before([1.0, 2])


def test_a_read_outside_an_input_is_found_in_the_extent_of_a_grid():
    @hd.recurrence(z="n")
    def f(z):
        A = hd.grid(z[len(z)])
        A[0] = 0
        return A[0]

    with pytest.raises(hd.ChartError, match=r"z\[2\] is out of range(.|\n)*A = hd.grid"):
        f([1, 1])


def test_an_index_that_is_too_large_to_be_exact_is_refused():
    @hd.recurrence(x="n", z="m")
    def quarter(x, z):
        return hd.max(x[z[i] * z[i] // 4] for i in range(len(z)))

    @hd.recurrence(x="n", z="m")
    def difference(x, z):
        return hd.max(x[z[i] * z[i] - z[i] * (z[i] - 1)] for i in range(len(z)))

    with pytest.raises(hd.ChartError, match="out of range"):
        quarter(np.zeros(3), [0, 2**21])
    with pytest.raises(hd.ChartError, match=r"must be within ±2\*\*40"):
        difference(np.zeros(3), [0, 2**21])


def test_a_mutant_of_the_gallery_is_accepted_or_given_its_line(tmp_path):
    errors = {}
    for seed in range(300):
        text, file = mutant(random.Random(seed)), tmp_path / f"mutant_{seed}.py"
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                function = defined(text, file)
        except SyntaxError:  # such as a break outside any loop
            continue
        try:
            function(**ones_for(text))
        except hd.InputError as error:
            errors[file] = str(error)
    assert 200 < len(errors) < 290
    for file, message in errors.items():
        assert re.match(rf"{re.escape(str(file))}:\d+: ", message), message


def test_plain_python_reports_an_early_read_only_in_an_alternative_that_exists():
    @hd.recurrence(x="n")
    def f(x, far):
        A = hd.grid(len(x))
        for i in range(len(x)):
            A[i] = hd.max(x[i], A[i + 1] + A[i - far])
        return A[len(x) - 1]

    assert f.python([1.0, 2, 3], 2) == f([1.0, 2, 3], 2).best().score == 3
    with pytest.raises(hd.ChartError, match=r"A\[2\] is used before it is set"):
        f.python([1.0, 2, 3], 1)
