"""Charts that are not chains, as blocks: each against its own enumeration, in space that does not grow."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp

import hyperdp as hd
from hyperdp import Axis, greatest, least, product

rng = np.random.default_rng(0)


def agrees(graph, tables, structures):
    """Each structure lists the (table, index) entries that it uses."""
    scores = np.array([sum(tables[name][index] for name, index in used) for used in structures])
    model = hd.Distribution(graph, **tables)
    assert model.log_partition() == pytest.approx(logsumexp(scores), rel=1e-12)
    best = model.best()
    assert best.score == pytest.approx(scores.max(), rel=1e-12)
    assert model.log_prob(best) == pytest.approx(scores.max() - logsumexp(scores), abs=1e-12)
    expected = {name: np.zeros(table.shape) for name, table in tables.items()}
    for used, probability in zip(structures, np.exp(scores - logsumexp(scores)), strict=True):
        for name, index in used:
            expected[name][index] += probability
    for name in tables:
        np.testing.assert_allclose(getattr(model.marginals(), name), expected[name], atol=1e-12)
    ones = hd.transform(model.graph, {name: np.ones(table.shape) for name, table in tables.items()})
    assert hd.inside(model.graph, ones, weight_type=hd.Counting)[model.graph.root.id] == len(structures)


def cky(n, labels):
    ids, at = hd.Labels(span=(n, n, labels)), hd.Items(name=(n, n), tree=(n, n))
    c, first, label = hd.ChartBuilder(at, ids), Axis(n), Axis(labels)
    c.set_t(at.tree[0, first], labels=ids.span[first, first, label])
    with c.repeat(1, n) as width:
        i, k = Axis(n - width), Axis(width)
        c.set_t(at.name[width, i], labels=ids.span[i, i + width, label])
        c.set_t(at.tree[width, i], at.tree[k, i], at.tree[width - 1 - k, i + k + 1], at.name[width, i])
    return c.finish(root=at.tree[n - 1, 0])


def pcfg(n, symbols):
    ids = hd.Labels(word=(n, symbols), rule=(symbols, symbols, symbols), top=(symbols,))
    at = hd.Items(tree=(n, n, symbols), pair=(n, n, symbols, symbols), root=())
    c, (a, left, right) = hd.ChartBuilder(at, ids), (Axis(symbols) for _ in range(3))
    c.set_t(at.tree[0], labels=ids.word[:, :, None])
    with c.repeat(1, n) as width:
        i, k = Axis(n - width), Axis(width)
        c.set_t(at.pair[width, i, left, right], at.tree[k, i, left], at.tree[width - 1 - k, i + k + 1, right])
        c.set_t(at.tree[width, i, a], at.pair[width, i, left, right], labels=ids.rule[a, left, right])
    c.set_t(at.root, at.tree[n - 1, 0], labels=ids.top)
    return c.finish()


def edit_distance(n, m):
    ids, at = hd.Labels(match=(n, m), delete=(n,), insert=(m,)), hd.Items(cell=(n + 1, m + 1))
    c = hd.ChartBuilder(at, ids)
    c.init(at.cell[0, 0])
    with c.repeat(n) as i:
        c.set_t(at.cell[i + 1, 0], at.cell[i, 0], labels=ids.delete[i])
    with c.repeat(m) as j:
        c.set_t(at.cell[0, j + 1], at.cell[0, j], labels=ids.insert[j])
    with c.repeat(n + m - 1) as diagonal:
        i = Axis(greatest(0, diagonal - m + 1), least(n, diagonal + 1))
        j = diagonal - i
        c.set(
            at.cell[i + 1, j + 1],
            [[at.cell[i, j]], [at.cell[i, j + 1]], [at.cell[i + 1, j]]],
            labels=[ids.match[i, j], ids.delete[i], ids.insert[j]],
        )
    return c.finish(root=at.cell[n, m])


def ctc(frames, tokens, target):
    spelled = [0, *itertools.chain(*((token, 0) for token in target))]
    reach = [min(s, 1 + (s > 1 and spelled[s] != spelled[s - 2])) + 1 for s in range(len(spelled))]
    token, reach = hd.Index(spelled), hd.Index(reach)
    ids, at = hd.Labels(emission=(frames, tokens)), hd.Items(state=(frames, len(spelled)), root=())
    c, s = hd.ChartBuilder(at, ids), Axis(len(spelled))
    c.set_t(at.state[0, s], labels=ids.emission[0, token[Axis(s, least(s + 1, 2))]])
    with c.repeat(1, frames) as t:
        c.set_t(
            at.state[t, s],
            at.state[t - 1, s - Axis(least(reach[s], s + 1))],
            labels=ids.emission[t, token[s]],
        )
    c.set_t(at.root, at.state[-1, -2:])
    return c.finish()


def sparse_chain(frames, allowed):
    """`allowed` is in CSC form, so a column lists the moves into one state."""
    first, source = hd.Index(allowed.indptr), hd.Index(allowed.indices)
    states = allowed.shape[0]
    ids, at = (
        hd.Labels(emission=(frames, states), move=(allowed.nnz,)),
        hd.Items(state=(frames, states), root=()),
    )
    c, s = hd.ChartBuilder(at, ids), Axis(states)
    c.set_t(at.state[0, s], labels=ids.emission[0, s])
    with c.repeat(1, frames) as t:
        k = Axis(first[s], first[s + 1])
        c.set_t(at.state[t, s], at.state[t - 1, source[k]], labels=product(ids.move[k], ids.emission[t, s]))
    c.set_t(at.root, at.state[-1])
    return c.finish()


@pytest.mark.parametrize("n", [1, 2, 4])
def test_cky_agrees_with_enumeration(n):
    def trees(i, j):
        below = [[]] if i == j else [a + b for k in range(i, j) for a in trees(i, k) for b in trees(k + 1, j)]
        return [[("span", (i, j, label)), *rest] for label in range(2) for rest in below]

    agrees(cky(hd.Length("words"), 2), {"span": rng.normal(size=(n, n, 2))}, trees(0, n - 1))


@pytest.mark.parametrize("n", [1, 4])
def test_a_factored_pcfg_agrees_with_enumeration(n):
    def trees(i, j, a):
        if i == j:
            return [[("word", (i, a))]]
        splits = itertools.product(range(i, j), range(2), range(2))
        return [
            [("rule", (a, b, c)), *x, *y]
            for k, b, c in splits
            for x in trees(i, k, b)
            for y in trees(k + 1, j, c)
        ]

    tables = {"word": rng.normal(size=(n, 2)), "rule": rng.normal(size=(2, 2, 2)), "top": rng.normal(size=2)}
    agrees(
        pcfg(hd.Length("words"), hd.Size("symbols")),
        tables,
        [[("top", a), *x] for a in range(2) for x in trees(0, n - 1, a)],
    )


@pytest.mark.parametrize(("n", "m"), [(1, 1), (3, 5), (10, 2)])
def test_edit_distance_agrees_with_enumeration(n, m):
    def scripts(i, j):
        moves = [(1, 1, ("match", (i - 1, j - 1))), (1, 0, ("delete", i - 1)), (0, 1, ("insert", j - 1))]
        return [
            [use, *rest] for a, b, use in moves if i >= a and j >= b for rest in scripts(i - a, j - b)
        ] or [[]]

    tables = {"match": rng.normal(size=(n, m)), "delete": rng.normal(size=n), "insert": rng.normal(size=m)}
    agrees(edit_distance(hd.Length("n"), hd.Length("m")), tables, scripts(n, m))


def test_ctc_agrees_with_enumeration():
    target, frames = [1, 2, 2], 6
    spellings = [
        [("emission", (t, token)) for t, token in enumerate(path)]
        for path in itertools.product(range(3), repeat=frames)
        if [token for token, _ in itertools.groupby(path) if token] == target
    ]
    agrees(ctc(hd.Length("frames"), 3, target), {"emission": rng.normal(size=(frames, 3))}, spellings)


def test_a_sparse_chain_agrees_with_enumeration():
    allowed = scipy.sparse.csc_array(np.array([[1, 1, 0, 0], [0, 0, 1, 0], [1, 1, 1, 0], [0, 1, 0, 0]]))
    number = {
        (a, b): k for b in range(4) for k in range(*allowed.indptr[b : b + 2]) for a in [allowed.indices[k]]
    }
    walks = [
        [("emission", use) for use in enumerate(path)]
        + [("move", number[move]) for move in itertools.pairwise(path)]
        for path in itertools.product(range(4), repeat=5)
        if all(move in number for move in itertools.pairwise(path))
    ]
    tables = {"emission": rng.normal(size=(5, 4)), "move": rng.normal(size=allowed.nnz)}
    agrees(sparse_chain(hd.Length("frames"), allowed), tables, walks)


@pytest.mark.parametrize(
    "build",
    [
        lambda: cky(10**4, 30),
        lambda: pcfg(10**3, 90),
        lambda: edit_distance(10**6, 10**6),
        lambda: ctc(10**10, 30, [1, 2, 2, 5]),
        lambda: sparse_chain(10**10, scipy.sparse.csc_array(np.tri(20))),
    ],
    ids=["cky", "pcfg", "edit_distance", "ctc", "sparse_chain"],
)
def test_a_chart_of_over_ten_billion_edges_stores_nothing_per_edge(build):
    tracemalloc.start()
    graph = build()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.is_proven
    assert peak < 10**6


def test_a_batch_of_two_lengths_pads_both():
    match, delete, insert = rng.normal(size=(3, 5, 6)), rng.normal(size=(3, 5)), rng.normal(size=(3, 6))
    graph, lengths = edit_distance(hd.Length("n"), hd.Length("m")), [[5, 2], [1, 6], [3, 3]]
    batch = hd.Distribution(graph, lengths=lengths, match=match, delete=delete, insert=insert)
    for k, (n, m) in enumerate(lengths):
        alone = hd.Distribution(graph, match=match[k, :n, :m], delete=delete[k, :n], insert=insert[k, :m])
        assert batch.log_partition()[k] == alone.log_partition()
        assert batch.best()[k].labeling.tolist() == alone.best().labeling.tolist()
        np.testing.assert_array_equal(batch.marginals().match[k, :n, :m], alone.marginals().match)
        assert not batch.marginals().match[k, n:].any()


def test_a_long_parse_counts_the_catalan_number_exactly():
    graph = cky(40, 1)
    counts = hd.inside(graph, hd.transform(graph, np.ones((40, 40, 1))), weight_type=hd.Counting)
    assert counts[graph.root.id] == math.comb(78, 39) // 40
