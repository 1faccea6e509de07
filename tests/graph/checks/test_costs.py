"""A check refuses only what is wrong, and costs no more than the chart does."""

import tracemalloc

import numpy as np
import pytest

import hyperdp as hd


def test_a_chart_that_sets_few_of_its_items_is_checked_in_little_memory():
    n = 10_000
    at, order = hd.Items(cell=(n, n)), hd.Index(np.random.default_rng(0).permutation(n))
    c = hd.ChartBuilder(at)
    tracemalloc.start()
    c.init(at.cell[0, order[0]])
    with c.repeat(1, n) as i:
        c.set_t(at.cell[i, order[i]], at.cell[i - 1, order[i - 1]])
    graph = c.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not graph.is_proven
    assert peak < 10**7
    assert graph.root.id == n - 1
    assert [node.id for node in graph.root.edges[0].tail] == [n - 2]


def from_size(least):
    """It reads `score[least - 1]`."""
    n = hd.Size("n")
    at, labels = hd.Items(root=1), hd.Labels(score=n)
    c = hd.ChartBuilder(at, labels)
    c.set_t(at.root[0], labels=labels.score[least - 1])
    return c.finish()


@pytest.mark.parametrize("least", [2, 3, 7, 20])
def test_a_chart_may_be_valid_only_from_some_size_up(least):
    graph = from_size(least)
    assert hd.Distribution(graph, score=np.arange(least)).best().score == least - 1
    with pytest.raises(hd.ChartError, match="out of range"):
        hd.Distribution(graph, score=np.arange(least - 1)).best()


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_bad_score_is_refused_only_where_a_rule_reads_it(fault):
    model = hd.Distribution(from_size(2), score=[fault, 1.5, fault])
    assert model.log_partition() == pytest.approx(1.5)
    assert model.marginals().score.tolist() == [0, 1, 0]
    with pytest.raises(hd.InputError, match=r"score\[1\]"):
        hd.Distribution(from_size(2), score=[0, fault, 0]).best()
