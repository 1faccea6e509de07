"""Random recurrences agree with plain Python. `agreement.py` says how to run many more."""

import numpy as np
import pytest

from tests.recurrence.agreement import QUERIES, Trial, sizes_for
from tests.recurrence.programs import Writer


@pytest.mark.parametrize("form", range(13))
def test_a_random_program_agrees_with_plain_python_or_is_refused(form, tmp_path):
    """Each query compiles kernels, so each program takes one, on many arguments."""
    text, rng = Writer(form, 0).text(), np.random.default_rng(form)
    trial = Trial(text, tmp_path / "program.py", [QUERIES[form % len(QUERIES)]])
    trial.run(rng, [(0, 0), *sizes_for(text, rng, 20)], alone=form % 3 == 0)
    assert trial.tally.total() > 10  # few are doubtful


@pytest.mark.parametrize("form", [35, 37, 53, 107, 141, 200, 302, 385])
def test_a_program_whose_loops_are_skewed_or_swapped_agrees_with_plain_python(form, tmp_path):
    text, rng = Writer(form, 0, is_short=True).text(), np.random.default_rng(form)
    trial = Trial(text, tmp_path / "program.py", ["log_partition"])
    trial.run(rng, sizes_for(text, rng, 20), alone=0)
    assert trial.tally["with paths"]
