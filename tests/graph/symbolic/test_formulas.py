"""Charts with nested repeats, conditions, computed scores, inputs and gaps, against plain loops."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp

import hyperdp as hd

rng = np.random.default_rng(0)


def bracketings():
    """A downward repeat around an upward one."""
    n = hd.Length("n")
    ids, at = hd.Labels(span=(n, n)), hd.Items(tree=(n, n))
    c = hd.ChartBuilder(at, ids)
    with c.repeat(n - 1, -1, -1) as i:
        c.set_t(at.tree[i, i], labels=ids.span[i, i])
        with c.repeat(i + 1, n) as j:
            k = hd.Axis(i, j)
            c.set_t(at.tree[i, j], at.tree[i, k], at.tree[k + 1, j], labels=ids.span[i, j])
    return c.finish(root=at.tree[0, n - 1])


def edits():
    """Conditions on items and on alternatives, integer inputs, and sizes that may be 0."""
    n, m = hd.Length("n", least=0), hd.Length("m", least=0)
    ids, at, given = hd.Labels(gap=()), hd.Items(cell=(n + 1, m + 1)), hd.Inputs(x=n, y=m)
    c = hd.ChartBuilder(at, ids, given)
    with c.repeat(n + 1) as i, c.repeat(m + 1) as j:
        with c.when(hd.value(i + j) == 0):
            c.init(at.cell[i, j])
        with c.when(hd.value(i + j) > 0):
            down, right = hd.when(hd.value(i) > 0), hd.when(hd.value(j) > 0)
            swap = np.where(given.x[i - 1] == given.y[j - 1], 0.0, -1.0)
            tails = [[at.cell[i - 1, j - 1]], [at.cell[i - 1, j]], [at.cell[i, j - 1]]]
            labels = [hd.product(down, right, swap), hd.product(down, ids.gap), hd.product(right, ids.gap)]
            c.set(at.cell[i, j], tails, labels)
    return c.finish(root=at.cell[n, m])


def edit_scores(x, y, gap):
    if not len(x) or not len(y):
        return [gap * (len(x) + len(y))]
    steps = [(1, 1, -float(x[0] != y[0])), (1, 0, gap), (0, 1, gap)]
    return [score + rest for a, b, score in steps for rest in edit_scores(x[a:], y[b:], gap)]


def segments():
    """NumPy's functions, and a sum whose bounds depend on the alternative."""
    n = hd.Length("n")
    ids, at = hd.Labels(x=n), hd.Items(end=n + 1)
    c = hd.ChartBuilder(at, ids)
    c.init(at.end[0])
    with c.repeat(1, n + 1) as t:
        s = hd.Axis(t)
        u = hd.Axis(s, t)
        c.set_t(at.end[t], at.end[s], labels=np.tanh(hd.value(ids.x[u]).sum(u)) / np.sqrt(hd.value(t - s)))
    return c.finish(root=at.end[n])


def segment_scores(x):
    cuts = itertools.chain(*(itertools.combinations(range(1, len(x)), k) for k in range(len(x))))
    return [sum(np.tanh(part.sum()) / math.sqrt(len(part)) for part in np.split(x, own)) for own in cuts]


def test_nested_and_downward_repeats_state_cky():
    span = rng.normal(size=(2, 5, 5))
    mine, ready = (
        hd.Distribution(bracketings(), span=span, lengths=[5, 3]),
        hd.cky(span[..., None], lengths=[5, 3]),
    )
    assert mine.log_partition() == pytest.approx(ready.log_partition())
    assert mine.marginals().span == pytest.approx(ready.marginals().span[..., 0])
    names = [node.name for node in bracketings().bind(n=2).nodes]
    assert names == ["tree[1, 1]", "tree[0, 0]", "tree[0, 1]"]


def test_each_sequence_has_its_own_inputs_and_may_be_empty():
    x, y = rng.integers(2, size=(2, 4, 3))
    lengths = {"n": [3, 0, 2, 0], "m": [3, 2, 1, 0]}
    model = hd.Distribution(edits(), x=x, y=y, gap=-0.7, lengths=lengths)
    scores = [edit_scores(a[:n], b[:m], -0.7) for a, b, n, m in zip(x, y, *lengths.values(), strict=True)]
    assert model.log_partition() == pytest.approx([logsumexp(own) for own in scores])
    assert model.best().score == pytest.approx([max(own) for own in scores])
    assert model.count().tolist() == [len(own) for own in scores]


@pytest.mark.parametrize("x", [[1, 0, 1], []])
def test_bind_takes_the_inputs(x):
    graph = edits().bind(n=len(x), m=2, x=x, y=[1, 1])
    scores = edit_scores(x, [1, 1], -0.7)
    assert hd.count(graph) == len(scores)
    assert hd.Distribution(graph, gap=-0.7).log_partition() == pytest.approx(logsumexp(scores))
    best = hd.best_path(graph, hd.transform(graph, {"gap": -0.7}), hd.LogViterbi)
    assert best.score == pytest.approx(max(scores))


def test_a_computed_score_has_a_value_and_a_gradient():
    x = rng.normal(size=5)
    model = hd.Distribution(segments(), x=x)
    assert model.log_partition() == pytest.approx(logsumexp(segment_scores(x)))
    slopes = [
        (logsumexp(segment_scores(x + h)) - logsumexp(segment_scores(x - h))) / 2e-6 for h in np.eye(5) / 1e6
    ]
    assert model.marginals().x == pytest.approx(slopes, abs=1e-6)
    assert np.sort([path.score for path in model.kbest(20)]) == pytest.approx(np.sort(segment_scores(x)))


def test_inputs_index_grids_and_bound_slices_and_repeats():
    given, ids, at = hd.Inputs(word=4, width=(), steps=()), hd.Labels(score=(3, 3)), hd.Items(end=5)
    c = hd.ChartBuilder(at, ids, given, unset="zero")
    c.init(at.end[0])
    with c.repeat(given.steps) as t:
        c.set_t(at.end[t + 1], at.end[t], labels=ids.score[given.word[t], : given.width])
    graph, score = c.finish(root=at.end[2]), rng.normal(size=(3, 3))
    model = hd.Distribution(graph, score=score, word=[2, 0, 9, 9], width=2, steps=2)
    assert model.log_partition() == pytest.approx(logsumexp(score[[2, 0], :2], axis=1).sum())
    with pytest.raises(hd.ChartError, match=r"score\[9, 0\] is out of range"):
        hd.Distribution(graph, score=score, word=[2, 0, 9, 9], width=2, steps=3).best()


@pytest.mark.parametrize("tails", [[0, 1, 2], [2, 0, 1]], ids=["strided", "irregular"])
def test_an_item_that_is_never_set_weighs_zero_only_on_request(tails):
    def chart(**options):
        c = hd.ChartBuilder(np.arange(4), np.arange(3), **options)
        c.init([0, 2])
        c.set_t(3, tails, labels=tails)
        return c.finish()

    graph = chart(unset="zero")
    assert len(graph.edges) == 2
    assert hd.inside(graph, hd.transform(graph, [1, 2, 4]), hd.Real)[-1] == 5
    assert hd.Distribution(graph, scores=[1.0, 9, 4]).best().score == 4
    with pytest.raises(hd.ChartError, match="used before it is set"):
        chart()


def test_a_root_that_is_never_set_is_named():
    ids, at = hd.Labels(score=1), hd.Items(state=2)
    c = hd.ChartBuilder(at, ids, unset="zero")
    c.set_t(at.state[0], labels=ids.score[0])
    model = hd.Distribution(c.finish(root=at.state[1]), score=[0.0])
    assert model.log_partition() == -np.inf
    with pytest.raises(hd.NoPathError, match=r"the root, state\[1\], is never set"):
        model.best()


def test_an_item_that_is_set_later_is_no_gap():
    at = hd.Items(state=3)
    c = hd.ChartBuilder(at, unset="zero")
    with c.repeat(1, -1, -1) as t:
        c.set_t(at.state[t + 1], at.state[t])
    with pytest.raises(hd.ChartError, match=r"state\[1\] is used before it is set"):
        c.finish(root=at.state[2])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (lambda ids, given, i: given.word[i], "integer input, and no label"),
        (lambda ids, given, i: ids.x[given.word], "read one entry"),
        (lambda ids, given, i: ids.x[hd.value(ids.x[i])], "not an integer"),
        (lambda ids, given, i: hd.value(ids.x), "takes one label"),
        (lambda ids, given, i: hd.when(True), "made with hd.value"),
        (lambda ids, given, i: 1.0 if hd.value(i) > 0 else 0.0, "cannot test it"),
        (lambda ids, given, i: hd.running(hd.value(ids.x[i])), r"\.sum\(axis\)"),
        (
            lambda ids, given, i: hd.product(hd.running(ids.x[i]), hd.when(hd.value(i) > 0)),
            "bound their axis",
        ),
        (lambda ids, given, i: hd.value(ids.x[i]).sum(i) * hd.value(i), "of its own"),
        (lambda ids, given, i: hd.product(ids.x[i], hd.value(ids.x[i]).sum(i)), "of its own"),
        (lambda ids, given, i: hd.value(ids.x[i]).sum(i).sum(i), "of its own"),
        (lambda ids, given, i: hd.value(hd.Labels(y=3).y[i]), "not among this chart's labels"),
        (lambda ids, given, i: hd.value(ids.x[i + 1]), r"x\[3\] is out of range"),
        (lambda ids, given, i: hd.value(hd.Index([4, 5])[i]), "Index of 2 entries is read at 2"),
        (lambda ids, given, i: hd.value(i) // given.word[i], "undefined"),
    ],
)
def test_a_miswritten_label_is_named(labels, message):
    def bound():
        ids, at, given = hd.Labels(x=3), hd.Items(root=()), hd.Inputs(word=3)
        c = hd.ChartBuilder(at, ids, given)
        c.set_t(at.root, labels=labels(ids, given, hd.Axis(3)))
        return c.finish().bind(word=[0, 1, 2])

    with pytest.raises(hd.ChartError, match=message):
        bound()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: hd.ChartBuilder(hd.Items(a=1), unset="skip"), "'error' or 'zero'"),
        (lambda: hd.ChartBuilder(hd.Items(a=1), None, hd.Labels(x=1)), "must be Inputs"),
        (lambda: hd.ChartBuilder(hd.Items(a=1)).repeat(0, 4, 2).__enter__(), "step cannot be 2"),
        (lambda: hd.ChartBuilder(hd.Items(a=1)).repeat(hd.Axis(3)).__enter__(), "but no axis"),
        (lambda: hd.Size("n", least=2), "0 or 1"),
        (lambda: edits().bind(n=1, m=1, x=[0]), "sizes and inputs"),
        (lambda: edits().bind(n=1, m=1, x=[0], y=[0, 1]), r"y has shape \(2,\)"),
        (lambda: edits().bind(n=1, m=1, x=[0], y=[0.5]), "must hold integers"),
        (lambda: segments().bind(n=0), "at least 1"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(hd.InputError, match=message):
        misuse()
