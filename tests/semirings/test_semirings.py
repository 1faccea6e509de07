import math

import numpy as np
import pytest

import hyperdp as hd
from hyperdp import jit
from hyperdp.semirings.arrays import accumulate
from tests.passes.plain import ALGEBRAS


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=lambda algebra: algebra.ring.name)
def test_each_semiring_keeps_the_laws(algebra):
    assert hd.check_semiring(algebra.ring) is None


@pytest.mark.parametrize(
    ("changes", "law"),
    [
        ({"zero": 1.0}, r"a \+ zero = a"),
        ({"one": 2.0}, r"a \* one = a"),
        ({"plus": lambda x, y: x + y + x * y}, r"a \* \(b \+ c\)"),
        ({"selective": True}, "selective"),
    ],
)
def test_a_broken_law_is_named(changes, law):
    parts = {"zero": 0.0, "one": 1.0, "plus": lambda x, y: x + y, "times": lambda x, y: x * y}
    with pytest.raises(hd.InputError, match=law):
        hd.check_semiring(hd.Semiring("Broken", **parts | changes))


def soft_maximum(x, y):
    top = max(x, y)
    return top if top == -math.inf else top + math.log1p(math.exp(-abs(x - y)))


@pytest.mark.parametrize(
    ("parts", "reference"),
    [
        ({"plus": lambda x, y: soft_maximum(x, y)}, hd.Log),
        ({"plus": np.logaddexp}, hd.Log),
        ({"plus": jit.maximum, "lanes": True}, hd.LogViterbi),
    ],
    ids=["calls a helper", "ufunc", "on lanes"],
)
def test_semirings_of_one_name_each_run_their_own_code(parts, reference):
    ring = hd.Semiring("Mine", zero=-math.inf, one=0, times=lambda x, y: x + y, **parts)
    rng = np.random.default_rng(0)
    model = hd.semi_markov(rng.normal(size=(9, 11)), rng.normal(size=(11, 11)), rng.normal(size=(11, 3)))
    found, expected = (hd.marginals(model.graph, model.weights, weight_type=x) for x in (ring, reference))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_function_that_numba_cannot_compile_is_named():
    ring = hd.Semiring("Odd", zero=0.0, one=1.0, plus=lambda x, y: str(x), times=lambda x, y: x * y)
    with pytest.raises(hd.InputError, match=r"Odd.*plus"):
        hd.check_semiring(ring)


@pytest.mark.parametrize(
    ("ring", "values"),
    [
        (hd.Real, [0.0, 5e-324, -3e-310, 1e-300, -1.5, 1.7e308]),
        (hd.Log, [-math.inf, -9e14, -5000.25, -1e-3, 0.0, 0.3465, 710.0, 1e300]),
    ],
)
def test_values_survive_storage_as_pairs(ring, values):
    np.testing.assert_allclose(
        accumulate(ring, "plus", values, [], []), values, rtol=4e-16, atol=0 if ring is hd.Real else 2e-16
    )
