import itertools
import math
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp

import hyperdp as hd
from examples.gallery import lines

WIDTHS = (3, 5, 2, 6, 4, 1, 7, 3)


def breakings(widths, room):
    """Every way to break the words into lines that fit: its cost, by the ends of its lines."""
    found = {}
    for cuts in itertools.product([False, True], repeat=len(widths) - 1):
        ends = (0, *(k + 1 for k, is_cut in enumerate(cuts) if is_cut), len(widths))
        used = [sum(widths[a:b]) + b - a - 1 for a, b in itertools.pairwise(ends)]
        if max(used) <= room:
            found[ends] = sum((room - x) ** 2 for x in used)
    return found


def test_every_query_agrees_with_enumeration():
    costs, model = breakings(WIDTHS, 12), lines.chart(WIDTHS, len(WIDTHS), room=12)
    log_partition = logsumexp([-x for x in costs.values()])
    chances = {ends: math.exp(-cost - log_partition) for ends, cost in costs.items()}
    assert lines(WIDTHS, len(WIDTHS), 12) == model.best().score == min(costs.values())
    assert model.count() == len(costs)
    assert model.log_partition() == pytest.approx(log_partition)
    assert model.entropy() == pytest.approx(-sum(p * math.log(p) for p in chances.values()))
    assert {tuple(call[1] for call in x.calls): x.score for x in model.kbest(1000)} == costs
    for call, marginal in zip(model.calls, model.item_marginals().call, strict=True):
        assert marginal == pytest.approx(sum(p for ends, p in chances.items() if call[1] in ends))
    drawn = model.sample(20, seed=0)
    assert [costs[tuple(call[1] for call in x)] for x in drawn.calls] == pytest.approx(drawn.score)
    assert model.log_prob(drawn) == pytest.approx(-drawn.score - log_partition)


def test_calls_have_their_defaults_and_name_the_nodes():
    model = lines.chart((3, 4), 2)
    assert model.best().calls == [((3, 4), 0, 60), ((3, 4), 2, 60)]
    assert model.graph.root.name == "lines((3, 4), 2, 60)"


def test_depth_has_no_limit():
    @hd.memo
    def walk(n):
        return hd.max(walk(n - 1) + 1, walk(n - 2) + 1.5) if n > 1 else 0

    assert walk(30_001) == 30_000.5  # one jump of 1.5 from the start, then steps


def test_choices_that_are_added_do_not_multiply():
    @hd.memo
    def both(n):
        return sum(hd.max(range(n)) for _ in range(6)) + leaf("a") - 1

    @hd.memo
    def leaf(letter):
        return hd.max(1, 2)

    model = both.chart(50)
    assert (model.count(), model.best().score) == (2 * 50**6, 6 * 49 + 1)
    assert len(model.graph.edges) < 1000
    assert model.best().calls == [("a",), (50,)]


def test_a_call_that_is_used_twice_is_listed_twice():
    @hd.memo
    def fibonacci(n):
        return fibonacci(n - 1) + fibonacci(n - 2) if n > 1 else n

    assert fibonacci(70) == 190392490709135
    assert fibonacci.chart(4).best().calls == [(1,), (1,), (1,), (0,), (0,), (2,), (2,), (3,), (4,)]


def test_a_choice_with_no_alternative_is_infinitely_bad():
    assert lines((70,), 1) == math.inf
    with pytest.raises(hd.NoPathError):
        lines.chart((70,), 1).best()


def test_a_cycle_is_named():
    @hd.memo
    def ring(k):
        return hd.max(0, ring((k + 1) % 3) + 1)

    with pytest.raises(hd.ChartError, match=r"ring\(0\) -> ring\(1\) -> ring\(2\) -> ring\(0\)"):
        ring(0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda f: max(f(0), 1), "can only be added"),
        (lambda f: np.maximum(f(0), 2), "can only be added"),
        (lambda f: f(0) * 2, "can only be added"),
        (lambda f: 1 if f(0) else 2, "can only be added"),
        (lambda f: 1 - f(0), "can only be added"),
        (lambda f: hd.max(hd.min(1, 2), 3), "not both"),
        (lambda f: None, r"in f\(1\): None is no score"),
        (lambda f: f([0]), "must be hashable"),
        (lambda f: f(0) + math.nan, r"f\(1\) adds nan"),
    ],
)
def test_a_fault_is_named_and_leaves_nothing_behind(body, message):
    @hd.memo
    def f(n):
        return body(f) if n else 0

    with pytest.raises(hd.InputError, match=message):
        f(1)
    assert f(0) == 0


def test_it_serves_as_a_method():
    class Stairs:
        steps = (1, 2)

        @hd.memo
        def climb(self, n):
            return hd.max(self.climb(n - k) for k in self.steps if k <= n) if n else 0

    assert Stairs().climb.chart(10).count() == 89


def test_a_model_and_its_function_pickle():
    model = lines.chart(WIDTHS, len(WIDTHS), 12)
    copy, function = pickle.loads(pickle.dumps((model, lines)))
    assert (copy.best().calls, function) == (model.best().calls, lines)


def test_scores_may_be_tensors():
    torch = pytest.importorskip("torch")

    def log_partition(price):
        @hd.memo
        def cut(n):
            return hd.min(price[k] + cut(n - k - 1) for k in range(min(n, 3))) if n else 0

        return cut.chart(6).log_partition()

    price = torch.tensor([0.3, 0.5, 1.1], dtype=torch.float64, requires_grad=True)
    assert float(log_partition(price).detach()) == pytest.approx(log_partition(np.array([0.3, 0.5, 1.1])))
    assert torch.autograd.gradcheck(log_partition, price)


def test_the_best_score_of_tensors_has_a_gradient():
    torch = pytest.importorskip("torch")
    gain = torch.tensor([1.0, 2.0], requires_grad=True)

    @hd.memo
    def twice(n):
        return hd.max(twice(n - 1) + gain[0], gain[1] + twice(n - 1)) if n else 0

    twice(2).backward()
    assert (twice.chart(2).best().calls, gain.grad.tolist()) == ([(0,), (1,), (2,)], [0, 2])


def test_a_call_that_reaches_no_choice_still_has_costs():
    @hd.memo
    def costs(n):
        return hd.min(costs(n - k) + 1 for k in (1, 2)) if n > 0 else 2

    @hd.memo
    def scores(n):
        return hd.max(scores(n - 1), min(n, 1)) if n else 2

    assert (costs.chart(0).log_partition(), scores.chart(0).log_partition()) == pytest.approx((-2, 2))
