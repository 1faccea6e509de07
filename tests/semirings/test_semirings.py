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


def _fussy_plus(x, y):
    if x == y == 3:
        raise OverflowError("too many paths")
    return x + y


def _fussy_times(x, y):
    if x == 7 or y == 7:
        raise ValueError(f"unlucky: {int(max(x, y))}")
    return x * y


_FACTORS = np.ones(3)
Fussy = hd.Semiring("Fussy", zero=0.0, one=1.0, plus=_fussy_plus, times=_fussy_times)
Stray = hd.Semiring("Stray", zero=0.0, one=1.0, plus=max, times=lambda x, y: _FACTORS[int(x * y)])


def _fork():
    c = hd.ChartBuilder(np.arange(3), np.arange(3))
    c.init(0)
    c.set_t(1, [0, 0], labels=[0, 1])
    c.set_t(2, 1, labels=2)
    return c.finish()


@pytest.mark.parametrize("run", [hd.inside, hd.outside, hd.edge_marginals])
def test_an_exception_in_a_semiring_reaches_the_caller(run):
    graph = _fork()
    with pytest.raises(OverflowError, match="too many paths"):
        run(graph, [3, 3, 1], weight_type=Fussy)
    with pytest.raises(ValueError, match="unlucky: 7"):
        run(graph, [1, 1, 7], weight_type=Fussy)
    assert hd.inside(graph, [1, 1, 1], Fussy).tolist() == [1, 2, 2]


def test_an_exception_in_a_semiring_is_not_lost_in_weighing_edges():
    with pytest.raises(ValueError, match="unlucky: 7"):
        np.asarray(hd.transform(_fork(), [1, 1, 7], Fussy))


def test_a_semiring_cannot_read_beyond_its_own_arrays():
    with pytest.raises(IndexError):
        hd.inside(_fork(), [1, 1, 50], Stray)
