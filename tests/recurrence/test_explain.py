import re

import numpy as np
import pytest

import hyperdp as hd
from examples import gallery
from tests.recurrence.inputs import SMALL, arguments_for


def about(name, start):
    """What is said of the last rule whose line starts so."""
    paragraphs = getattr(gallery, name).explain(**arguments_for(name, 30)).split("\n\n")
    return [x for x in paragraphs if re.match(rf"line \d+: {re.escape(start)}", x)][-1]


@pytest.mark.parametrize("name", SMALL)
def test_each_line_gets_an_order_lanes_storage_and_a_method(name):
    title, *paragraphs = getattr(gallery, name).explain(**arguments_for(name, 30)).split("\n\n")
    assert title.startswith(f"{name}, with ")
    assert len(paragraphs) > 1
    for paragraph in paragraphs:
        assert re.findall(r"^  (\w+):", paragraph, re.MULTILINE) == ["order", "lanes", "storage", "method"]


@pytest.mark.parametrize(
    ("name", "line", "phrases"),
    [
        ("hmm", "V[t, s]", ["t in range(1, T) in order; s in range(0, N) together", "every step reuses"]),
        ("hsmm", "end[t, s]", ["with the cut-off"]),
        ("transducer", "A[t, u]", ["(t + u) in range(1, T + U - 1) in order", "items at a time along t"]),
        ("nussinov", "S[i, j]", ["(j - i) in range(1, n + 1) in order", "items at a time along i"]),
        (
            "monotonic_alignment",
            "Q[i, j]",
            ["j in range(1, J) in order; i in range(1, I) together", "borders apart"],
        ),
        ("change_points", "F[t]", ["along the choices of s", "scores computed in the kernel"]),
        ("felsenstein", "L[n + v, a]", ["a in range(0, S) together"]),
    ],
)
def test_the_compiler_finds_the_order_that_a_specialist_would(name, line, phrases):
    said = about(name, line)
    assert [phrase for phrase in phrases if phrase not in said] == [], said


def test_it_says_why_a_line_is_not_vectorised():
    @hd.recurrence(value="n")
    def robber(value):
        A = hd.grid(len(value))
        for i in range(len(value)):
            A[i] = hd.max(A[i - 1], hd.max(0, A[i - 2]) + value[i])
        return A[len(value) - 1]

    assert "not vectorised, since each turn of i may need an item of an earlier one" in robber.explain(
        [1, 2, 3]
    )


def test_an_input_that_spoils_the_quick_order_gets_the_written_one():
    @hd.recurrence(parent="n", gain="n k")
    def along(parent, gain):
        n, k = gain.shape
        A = hd.grid(n, k)
        for v in range(n):
            for a in range(k):
                A[v, a] = hd.max(0, A[parent[v], a - 1]) + gain[v, a]
        return A[n - 1, k - 1]

    gain = np.ones((3, 20))
    for parent, score, is_in_order in ([-1, 0, 1], 3, False), ([0, 0, 1], 20, True):
        assert along(parent, gain).best().score == along.python(parent, gain) == score
        assert ("runs in order" in along.explain(parent, gain)) == is_in_order
