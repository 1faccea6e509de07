"""Every table map's derivatives agree with each other, and with finite differences."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import hyperdp as hd
from hyperdp.models.core.maps import Composed, copied
from hyperdp.models.core.spaces import Logs, Negation
from tests.models.contract import assert_close
from tests.models.differentiable import MODELS, tables_of

STEP = 1e-6


class Normalised(hd.TableMap):
    """A user's map that is not linear, and leaves `hvp` to the default."""

    def forward(self, tables):
        return {"e": special.log_softmax(tables["logits"], axis=-1)}

    def jvp(self, tables, tangents):
        weights, change = special.softmax(tables["logits"], axis=-1), tangents["logits"]
        return {"e": change - (weights * change).sum(axis=-1, keepdims=True)}

    def vjp(self, tables, cotangents):
        counts = cotangents["e"]
        return {
            "logits": counts - special.softmax(tables["logits"], axis=-1) * counts.sum(axis=-1, keepdims=True)
        }


class Tied(hd.Gather):
    sources = {"logits": "half"}

    def select(self, name, table):
        return np.concatenate([table, table[::-1]])


@hd.recurrence(e="T N")
def rising(e):
    T, N = e.shape
    V = hd.grid(T, N)
    for t in range(T):
        for s in range(N):
            V[t, s] = (0 if t == 0 else hd.max(V[t - 1, r] for r in range(s + 1))) + e[t, s]
    return hd.max(V[T - 1, s] for s in range(N))


def own_model(half):
    return hd.Distribution(rising.chart("T"), {"half": half}, Tied().then(Normalised()))


def cases():
    rng = np.random.default_rng(0)
    words = hd.Grammar(
        [("S", ["S", "S"], -1.0), ("S", [hd.Word("a"), "S", "S"], -2.0), ("S", [hd.Word("a")], 0.5)]
    )
    moves = sparse.coo_array(([0.3, -0.2, 0.1], ([0, 0, 1], [0, 1, 1])))
    models = {name: build(*tables_of(name)) for name, (build, _) in MODELS.items()} | {
        "grammar": hd.pcfg(words, ["a"] * 3),
        "sparse constrained": hd.constrain(hd.chain(rng.normal(size=(3, 2)), moves), hd.Automaton.at_most(2)),
        "own map": own_model(rng.normal(size=(2, 3))),
    }
    positive = {"x": rng.uniform(0.5, 1, (2, 3))}
    spaces = {"logs": (Logs(), positive), "costs": (Negation(), positive)}
    return {name: (x.map, dict(x.log_scores())) for name, x in models.items()} | spaces


CASES = cases()


def finite(tables):
    return {name: np.where(np.isfinite(x), x, 0.0) for name, x in tables.items()}


def dot(first, second):
    return sum(np.vdot(first[name], second[name]) for name in first.keys() & second.keys())


def difference(function, tables, tangents):
    ahead, behind = (
        finite(function({name: np.asarray(x + h * tangents[name]) for name, x in tables.items()}))
        for h in (STEP, -STEP)
    )
    return {name: (ahead[name] - behind[name]) / (2 * STEP) for name in ahead}


@pytest.mark.parametrize("name", CASES)
def test_the_derivatives_agree(name):
    (table_map, tables), rng = CASES[name], np.random.default_rng(1)
    tangents = {k: rng.normal(size=x.shape) for k, x in tables.items()}
    cotangents = {k: np.array(rng.normal(size=x.shape)) for k, x in table_map.forward(tables).items()}
    pushed, pulled = table_map.jvp(tables, tangents), table_map.vjp(tables, copied(cotangents))

    for k, expected in difference(table_map.forward, tables, tangents).items():
        assert_allclose(pushed.get(k, 0.0), expected, atol=1e-7, err_msg=k)
    assert dot(pulled, tangents) == pytest.approx(dot(cotangents, pushed), abs=1e-10)
    bent = table_map.hvp(tables, copied(cotangents), tangents)
    for k, expected in difference(lambda x: table_map.vjp(x, copied(cotangents)), tables, tangents).items():
        assert_allclose(bent.get(k, 0.0), expected, atol=1e-6, err_msg=k)
    for k in tables:
        if (outputs := table_map.outputs((k,))) is not None:
            alone = table_map.jvp(tables, {x: tangents[x] * (x == k) for x in tables})
            assert {x for x, change in alone.items() if change.any()} <= set(outputs)


def test_every_map_of_the_package_is_among_the_cases():
    def descendants(kind):
        return {y for x in kind.__subclasses__() for y in (x, *descendants(x))}

    def kinds(x):
        return (
            {Composed, *kinds(x.first), *kinds(x.second)} if isinstance(x, Composed) else {*type(x).__mro__}
        )

    for module in pkgutil.walk_packages(hd.models.__path__, "hyperdp.models."):
        importlib.import_module(module.name)
    ours = {x for x in descendants(hd.TableMap) if x.__module__.startswith("hyperdp")}
    assert ours <= {kind for table_map, _ in CASES.values() for kind in kinds(table_map)}


def test_a_users_map_gives_the_distribution_of_the_tables_that_it_makes():
    half = np.random.default_rng(0).normal(size=(2, 3))
    plain = rising(special.log_softmax(np.concatenate([half, half[::-1]]), axis=-1))
    assert_close(own_model(half).log_partition(), plain.log_partition())
    assert_close(own_model(half).entropy(), plain.entropy())
    with pytest.raises(hd.InputError, match="Normalised computes scores"):
        own_model(half).max_marginals()
    half[1, 2] = np.nan
    with pytest.raises(hd.InputError, match=r"half\[1, "):
        own_model(half).best()


def test_a_users_map_has_two_derivatives_on_tensors():
    torch = pytest.importorskip("torch")
    half = torch.tensor(np.random.default_rng(0).normal(size=(2, 3)), requires_grad=True)

    def queries(x):
        return own_model(x).log_partition(), own_model(x).best().score

    assert torch.autograd.gradcheck(queries, half)
    assert torch.autograd.gradgradcheck(queries, half)


def test_a_subclass_keeps_its_methods_and_its_own_arithmetic_on_tensors():
    torch = pytest.importorskip("torch")

    class Tempered(hd.Distribution):
        def __init__(self, e, heat):
            super().__init__(rising.chart("T"), e=e / heat)

        def top_state(self):
            return self.marginals().e[:, -1].sum()

    e, heat = (
        torch.tensor(np.random.default_rng(0).normal(size=(3, 2))),
        torch.tensor(2.0, dtype=torch.float64),
    )
    assert torch.autograd.gradcheck(
        lambda *x: Tempered(*x).top_state(), (e.requires_grad_(), heat.requires_grad_())
    )
