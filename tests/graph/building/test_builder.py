import numpy as np
import pytest

import hyperdp as hd


def builder():
    c = hd.ChartBuilder(np.arange(8), np.arange(5))
    c.init([0, 1])
    return c


def finished(state):
    c = builder()
    state(c)
    return c.finish()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda c: [c.set_t(2, 0), c.set_t(2, 1)], "item 2 is set twice"),
        (lambda c: c.init(1), "item 1 is set twice"),
        (lambda c: c.set_t([2, 2], 0), "item 2 is set twice"),
        (lambda c: c.set_t(2, 2), "item 2 is used before it is set"),
        (lambda c: [c.set_t(2, 3), c.set_t(3, 0)], "item 3 is used before it is set, by item 2"),
        (lambda c: c.set_t([2, 3], [[0], [2]]), "item 2 is used before it is set"),
        (lambda c: c.set_t([2, 3, 5], [[0], [2], [1]]), "item 2 before it is set"),
        (lambda c: c.set_t(2, [0, 8]), "8, out of range for 8 items"),
        (lambda c: c.set_t(2, [0, -2]), "-2, out of range"),
        (lambda c: c.set_t(8, 0), "item 8 is set, out of range"),
        (lambda c: c.set_t(-1, 0), "item -1 is set, out of range"),
        (lambda c: c.set_t(2, [0, 1], labels=[0, 5]), "label 5, out of range for 5 labels"),
        (lambda c: c.set_t([2, 3], [[0, 1]], labels=[[0, 1], [2, 7]]), r"labels\[1, 1\] is 7"),
        (lambda c: c.set_t(2, [0, 1], labels=[0, 1, 2]), "does not broadcast"),
        (lambda c: c.set_t([2, 3], [0, 1]), r"\[:, None\].*\[None, :\]"),
        (lambda c: c.set_t(2, [0.0, 1.0]), "ids are integers"),
        (lambda c: c.set(2, [0, 1]), "one list of items for each alternative"),
        (lambda c: c.set(2, [[0], [1]], labels=[0]), "1 entries for 2 alternatives"),
        (lambda c: c.set(2, 0), "one list of items for each alternative"),
        (lambda c: [c.set_t(2, 0), c.set_t(2**70, np.int64(0))], "out of range"),
        (lambda c: np.arange(3)[hd.Axis(3)], "use hd.Index"),
        (lambda c: hd.Axis(3) // 2, "cannot divide"),
        (lambda c: hd.ChartBuilder(5), r"np.arange\(5\)"),
        (lambda c: c.finish(root=5), "the root, item 5, is never set"),
    ],
)
def test_a_faulty_chart_is_refused_with_its_cause(state, message):
    with pytest.raises(hd.ChartError, match=message):
        finished(state)


def test_an_array_that_the_caller_reuses_is_read_at_the_call():
    c, tails = builder(), np.array([0, 1])
    for item in (2, 3, 4):
        c.set_t(item, tails, labels=tails)
        tails += 1
    assert [edge.tail[0].id for edge in c.finish().edges] == [0, 1, 1, 2, 2, 3]


def test_an_item_left_with_no_alternative_weighs_zero():
    c = builder()
    c.set_t(2, [-1, -1])
    c.set_t(3, [])
    c.set(4, [])
    graph = c.finish()
    assert hd.inside(graph, hd.transform(graph, np.ones(5)), weight_type=hd.Real).tolist() == [1, 1, 0, 0, 0]


def test_an_item_of_a_chart_with_sizes_may_have_no_alternative():
    n = hd.Length("n")
    at = hd.Items(x=(n,))
    c = hd.ChartBuilder(at, hd.Labels(w=(n,)))
    c.set(at.x[0], [])
    assert hd.Distribution(c.finish(), w=np.zeros(3)).log_partition() == -np.inf


def test_labels_need_not_be_declared():
    c = hd.ChartBuilder(np.arange(2))
    c.init(0)
    c.set_t(1, [0, 0], labels=[2, 0])
    graph = c.finish()
    assert np.asarray(hd.transform(graph, [5.0, 6.0, 7.0, 8.0])).tolist() == [7.0, 5.0]


def test_an_edge_may_have_a_hundred_tails():
    c = hd.ChartBuilder(np.arange(202), np.arange(100))
    c.init(0)
    for k in range(100):
        c.set_t(k + 1, [0, 0], labels=k)
    c.set(201, [range(1, 101)])
    graph = c.finish()
    weights = hd.transform(graph, np.ones(100), weight_type=hd.Counting)
    assert hd.inside(graph, weights)[-1] == 2**100
    assert hd.outside(graph, weights)[1] == 2**99


def test_a_python_loop_is_stored_as_one_repeat():
    T, N, D = 300, 3, 20
    at, ids = hd.Items(x=(T, N)), hd.Labels(w=(N, D))
    c = hd.ChartBuilder(at, ids)
    c.init(at.x[0])
    for t in range(1, T):
        c.set_t(at.x[t], at.x[t - 1 :: -1][:D].T, labels=ids.w[:, :t])
    graph = c.finish()
    assert len(graph.program.stages) == 2
    assert len(graph.edges) == N * sum(min(t, D) for t in range(T))


def test_a_repeat_takes_the_slices_of_a_python_loop():
    def build(T, steps):
        at, ids = hd.Items(x=(T, 2)), hd.Labels(w=(2, 3), e=(T, 2))
        c = hd.ChartBuilder(at, ids)
        c.init(at.x[0])
        for t in steps(c):
            d = hd.least(t, 3)
            frames = hd.running(ids.e[t::-1][:d].T)
            c.set_t(at.x[t], at.x[t - 1 :: -1][:d].T, labels=hd.product(ids.w[:, :d], frames))
        return c.finish(root=at.x[-1, 0])

    def repeated(c):
        with c.repeat(1, length) as t:
            yield t

    def listed(graph):
        return [(edge.head.id, edge.tail[0].id, edge.label) for edge in graph.edges]

    length = hd.Length("T")
    assert listed(build(length, repeated).bind(T=6)) == listed(build(6, lambda c: range(1, 6)))


def symbolic(rule, start=1):
    T = hd.Length("T")
    at, ids = hd.Items(x=(T, 2)), hd.Labels(w=(T,), few=(9,))
    c = hd.ChartBuilder(at, ids)
    c.init(at.x[0])
    with c.repeat(start, T) as t:
        rule(c, at, ids, t, hd.Axis(2))
    return c.finish(root=at.x[-1, 0])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda c, at, ids, t, s: c.set_t(at.x[t, s], at.x[t, 1 - s]), r"x\[1, 1\] is used before it is set"),
        (lambda c, at, ids, t, s: c.set_t(at.x[t, s], at.x[t - 2, s]), r"x\[-1, 0\] is out of range.*T = 2"),
        (
            lambda c, at, ids, t, s: c.set_t(at.x[t, s], at.x[t - 1, s], labels=ids.w[t + 1]),
            r"w\[2\] is out of",
        ),
        (lambda c, at, ids, t, s: c.set_t(at.x[1, s], at.x[0, s]), "set twice"),
        (
            lambda c, at, ids, t, s: c.set_t(at.x[t, s], at.x[t - 1, hd.Index([0])[s]]),
            "1 entries is read at 1",
        ),
        (lambda c, at, ids, t, s: t == 0, "stands for many numbers"),
        (lambda c, at, ids, t, s: min(t, 3), "hd.least"),
        (lambda c, at, ids, t, s: c.repeat(s).__enter__(), "but no axis"),
    ],
)
def test_a_faulty_repeat_is_refused_with_its_cause(rule, message):
    with pytest.raises(hd.ChartError, match=message):
        symbolic(rule)


def test_a_chart_that_fails_only_when_long_is_checked_at_each_length():
    graph = symbolic(lambda c, at, ids, t, s: c.set_t(at.x[t, s], at.x[t - 1, s], labels=ids.few[t]))
    assert hd.Distribution(graph, w=np.zeros(9), few=np.ones(9)).log_partition() == pytest.approx(8)
    with pytest.raises(hd.ChartError, match=r"few\[9\] is out of range"):
        hd.Distribution(graph, w=np.zeros(10), few=np.ones(9)).log_partition()


def test_the_proof_accepts_no_chart_that_the_point_by_point_check_refuses():
    rng, proven = np.random.default_rng(0), 0
    for _ in range(400):
        T = hd.Length("T")
        at, ids = hd.Items(x=(T + 2, 3)), hd.Labels(w=(T + 1,))
        c, (a, b, d, e, f, g) = hd.ChartBuilder(at, ids), rng.integers(0, 3, 6).tolist()
        c.init(at.x[: 1 + a % 2])
        with c.repeat(1 + b % 2, T + d) as t:
            s, k = hd.Axis(3), hd.Axis(e, hd.least(t + f, 4))
            c.set_t(at.x[t, s], at.x[t - k - g % 2, 2 - s], labels=ids.w[t - rng.integers(2)])
        try:
            graph = c.finish(root=at.x[0, 0])
        except hd.ChartError:
            continue
        proven += graph.is_proven
        for length in range(1, 8) if graph.is_proven else ():
            graph.bind(T=length)._check()
    assert proven > 10


def all_but(stop, labels=None):
    at = hd.Items(x=(hd.Size("n"),), root=())
    c = hd.ChartBuilder(at)
    c.init(at.x)
    c.set_t(at.root, at.x[:stop], labels=labels)
    return c.finish().bind(n=4)


@pytest.mark.parametrize("stop", [-1, np.int64(-1), np.int8(-1)])
def test_a_negative_stop_counts_from_the_end_of_a_size(stop):
    assert [edge.tail[0].name for edge in all_but(stop).edges] == ["x[0]", "x[1]", "x[2]"]


def test_a_bound_chart_with_no_array_of_labels_takes_a_longer_table():
    weights = hd.transform(all_but(2, labels=1), [5.0, 6.0, 7.0], hd.Log)
    assert np.asarray(weights).tolist() == [6.0, 6.0]


def test_node_ids_takes_any_number_of_integers_and_nothing_else():
    graph = all_but(2)
    assert graph.node_ids([]).tolist() == []
    with pytest.raises(hd.InputError, match="ids are integers"):
        graph.node_ids([1.5])
