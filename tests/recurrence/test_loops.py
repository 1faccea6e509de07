"""The gallery against the hand-written numba loops of the benchmarks."""

import pytest

from benchmarks import loops
from examples import gallery
from tests.recurrence.inputs import SMALL, arguments_for


@pytest.mark.parametrize("name", [name for name in SMALL if hasattr(loops, name)])
def test_a_recurrence_agrees_with_its_loop(name):
    arguments = arguments_for(name, 45)
    model = getattr(gallery, name)(**arguments)
    found = model.log_partition() if name == "felsenstein" else model.best().score
    assert found == pytest.approx(getattr(loops, name).py_func(**arguments)[0])
