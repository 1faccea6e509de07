"""Large integer inputs are checked by a kernel, which must find what NumPy finds."""

import numpy as np
import pytest

import hyperdp as hd
from benchmarks.workloads import RECURRENCES
from examples import gallery
from hyperdp.passes.runtime import search


def outcome(arguments, lengths):
    try:
        return gallery.lattice(*arguments, lengths=lengths).log_partition().tolist()
    except hd.ChartError as error:
        return str(error)


def test_it_refuses_the_same_inputs_as_numpy(monkeypatch):
    rng, answers = np.random.default_rng(0), []
    have_no_solution = search.have_no_solution
    monkeypatch.setattr(
        search, "have_no_solution", lambda *x: answers.append(have_no_solution(*x)) or answers[-1]
    )
    refused = 0
    for _ in range(150):
        (arguments,), lengths, _ = RECURRENCES["lattice"].make(rng, 3, 12)
        table = arguments[rng.integers(3)]
        table[rng.integers(3), rng.integers(table.shape[1])] = rng.choice([*range(-2, 14), 8000, 10**5])
        monkeypatch.setattr(search, "FEW_ENTRIES", 10**9)
        expected = outcome(arguments, lengths)
        monkeypatch.setattr(search, "FEW_ENTRIES", 0)
        assert outcome(arguments, lengths) == expected
        refused += isinstance(expected, str)
    assert 20 < refused < 130
    assert sum(answers) > 20


@pytest.mark.parametrize("shift", [0, 1])
def test_one_arc_that_does_not_lead_forward_is_named_among_many(shift):
    (arguments,), lengths, _ = RECURRENCES["lattice"].make(np.random.default_rng(0), 400, 60)
    first, source = arguments[:2]
    source[377, first[377, 5]] = 5 + shift
    with pytest.raises(hd.ChartError, match=rf"sequence 377: .*A\[{5 + shift}\] is used before it is set"):
        gallery.lattice(*arguments, lengths=lengths)
