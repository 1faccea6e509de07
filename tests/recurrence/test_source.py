"""A recurrence is read wherever Python keeps its source."""

import doctest
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hyperdp as hd

CELLS = [
    """\
import hyperdp as hd
""",
    """\
def twice(value):
    return 2 * value
""",
    """\
@hd.recurrence(x="n")
def largest(x):
    return hd.max(twice(x[i]) for i in range(len(x)))
""",
    """\
@hd.recurrence(x="n")
def last(x):
    return x[-1]
""",
    """\
print(largest([1, 3, 2]).best().score)
""",
    """\
try:
    last([1])
except hd.ChartError as error:
    print(str(error).splitlines()[-1].strip())
""",
]


def printed_by(*arguments, folder):
    root = str(Path(hd.__file__).parent.parent)
    environment = os.environ | {"PYTHONPATH": root, "IPYTHONDIR": str(folder)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_it_works_in_a_script(tmp_path):
    (script := tmp_path / "script.py").write_text("".join(CELLS), encoding="utf-8")
    assert printed_by(script, folder=tmp_path) == ["6.0", "line 9: return x[-1]"]


def test_it_works_in_the_cells_of_ipython(tmp_path):
    code = f"""\
from IPython import InteractiveShell
for cell in {CELLS!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
"""
    assert printed_by("-c", code, folder=tmp_path) == ["6.0", "line 3: return x[-1]"]


def test_it_works_in_a_doctest():
    outputs = [""] * 4 + ["6.0\n", "line 3: return x[-1]\n"]
    examples = [doctest.Example(cell, output) for cell, output in zip(CELLS, outputs, strict=True)]
    test = doctest.DocTest(examples, {}, "cells", None, None, None)
    assert doctest.DocTestRunner(verbose=False).run(test) == (0, len(CELLS))


def test_source_that_cannot_be_had_is_named():
    scope = {}
    exec("".join(CELLS[:3]), scope)
    with pytest.raises(hd.ChartError, match=r"the source of largest cannot be read from <string>.*with def"):
        scope["largest"]([1.0])
    assert scope["largest"].python([1.0]) == 2


def test_a_helper_without_source_is_named():
    helper = eval("lambda value: value")

    @hd.recurrence(x="n")
    def first(x):
        return helper(x[0])

    with pytest.raises(hd.ChartError, match="the source of <lambda> cannot be read"):
        first([1.0])
